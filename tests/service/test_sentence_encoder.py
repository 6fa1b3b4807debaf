"""The real default encoder, and each way in which one can be unavailable."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import huggingface_hub
import numpy as np
import pytest

from bpserve.models.errors import InputError
from bpserve.models.pretrained.encoder import MOST_TOKENS
from bpserve.models.pretrained.files import find_encoder_files
from bpserve.service.problems import problem_of
from bpserve.service.settings import Settings

TEXTS = ["My card has not arrived", "Still waiting for the new card", "Penguins eat krill", ""]


@pytest.fixture(scope="module")
def settings(request):
    """Its data folder outlives the run, so that the model is downloaded once."""
    default = Settings.model_fields["text_encoder"].default
    settings = Settings(data_dir=request.config.cache.mkdir("encoder"), text_encoder=default)
    try:
        find_encoder_files(settings.text_encoder, settings.data_dir / "huggingface")
    except InputError as error:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(error.message)
    return settings


@pytest.fixture
def offline(monkeypatch):
    def download(*_arguments, **_options):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)


def refusal(**given):
    with pytest.raises(InputError) as caught:
        Settings(**given).sentence_encoder()
    return problem_of(caught.value)


def test_embeddings_carry_meaning(settings):
    encoder = settings.sentence_encoder()
    vectors = encoder.embed([*TEXTS, "\ud800"])
    assert (vectors.shape, vectors.dtype, encoder.width) == ((5, 384), np.float32, 384)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert vectors[0] @ vectors[1] > 0.5 > 0.2 > vectors[0] @ vectors[2]
    assert encoder.embed([]).shape == (0, 384)


def test_a_text_is_embedded_alike_in_any_batch_or_thread(settings):
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(lambda text: settings.sentence_encoder().embed([text]), TEXTS))
    assert settings.sentence_encoder() is settings.sentence_encoder()
    assert np.array_equal(settings.sentence_encoder().embed(TEXTS * 2), np.vstack(alone * 2))


def test_long_texts_are_cut(settings):
    start = "word " * MOST_TOKENS
    assert np.array_equal(*settings.sentence_encoder().embed([start, start + "more " * 10**5]))


@pytest.mark.usefixtures("offline")
def test_a_folder_with_the_cached_files_is_the_same_encoder(settings, tmp_path):
    files = find_encoder_files(settings.text_encoder, settings.data_dir / "huggingface")
    for name, ending in (("same", b""), ("edited", b" ")):
        (tmp_path / name).mkdir()
        shutil.copy(files.model, tmp_path / name / "model.onnx")
        (tmp_path / name / "tokenizer.json").write_bytes(files.tokenizer.read_bytes() + ending)
        encoder = Settings(text_encoder=str(tmp_path / name)).sentence_encoder()
        assert encoder.name == name
        assert (encoder.checksum == settings.sentence_encoder().checksum) == (name == "same")


@pytest.mark.usefixtures("offline")
@pytest.mark.parametrize(
    ("name", "cause"),
    [("a/b", "pinned"), ("a/b@main", "pinned"), ("a/b@" + "0" * 40, "could not be downloaded")],
)
def test_hub_names_that_fail(tmp_path, name, cause):
    problem = refusal(text_encoder=name, data_dir=tmp_path)
    assert (problem["status"], problem["code"]) == (503, "encoder_unavailable")
    assert cause in problem["detail"]


def test_folders_that_fail(tmp_path):
    for lacking in ("tokenizer.json", "model.onnx"):
        assert lacking in refusal(text_encoder=str(tmp_path))["detail"]
        (tmp_path / lacking).write_text("damaged")
    assert "cannot be run" in refusal(text_encoder=str(tmp_path))["detail"]


def test_without_the_extra(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert refusal(data_dir=tmp_path)["code"] == "missing_extra"
