"""Finding the sentence encoder's files, in a folder or on the Hugging Face hub."""

import logging
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bpserve.models.errors import InputError
from bpserve.models.extras import require

DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2@751bff37182d3f1213fa05d7196b954e230abad9"

_PINNED = re.compile(r"(?P<repository>[\w.-]+(?:/[\w.-]+)?)@(?P<commit>[0-9a-f]{40})", re.ASCII)
_TOKENIZER = "tokenizer.json"
_MODELS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
"""The first that is there is used: int8 takes half the time and a quarter of the memory."""


class EncoderFiles(NamedTuple):
    name: str
    model: Path
    tokenizer: Path


def unavailable(cause: str, error: Exception | None = None) -> InputError:
    """The error itself goes only to the log: it may hold paths or a proxy's address."""
    if error is not None:
        logging.getLogger("bpserve").error("the sentence encoder is unavailable", exc_info=error)
        cause += f" ({type(error).__name__})"
    return InputError(
        "encoder_unavailable",
        f"The sentence encoder, BPSERVE_TEXT_ENCODER, is unavailable: {cause}.",
    )


def find_encoder_files(name: str, downloads: Path | None) -> EncoderFiles:
    """With no folder for `downloads`, the hub's client uses its own."""
    folder = Path(name)
    find: Callable[[str], Path | None]
    if pinned := _PINNED.fullmatch(name):
        find = partial(_from_hub, downloads, pinned["repository"], pinned["commit"])
    elif os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises where it may not look)
        name, find = folder.resolve().name, partial(_from_folder, folder)
    else:
        raise unavailable(
            "it is neither a folder nor a hub name that is pinned to a commit, as in "
            "owner/model@COMMIT with the commit's 40 digits"
        )
    if (tokenizer := find(_TOKENIZER)) is None:
        raise unavailable(f"{name} has no {_TOKENIZER}")
    if (model := next(filter(None, map(find, _MODELS)), None)) is None:
        raise unavailable(f"{name} has none of {', '.join(_MODELS)}")
    return EncoderFiles(name, model, tokenizer)


def _from_folder(folder: Path, file: str) -> Path | None:
    return folder / file if os.access(folder / file, os.R_OK) else None


def _from_hub(downloads: Path | None, repository: str, commit: str, file: str) -> Path | None:
    """The cache also remembers which files a commit lacks, so the hub is asked only once."""
    hub = require("huggingface_hub", extra="pretrained")
    errors = require("huggingface_hub.errors", extra="pretrained")
    require("huggingface_hub.utils", extra="pretrained").disable_progress_bars()  # logs are JSON
    try:
        has_own_cache = os.environ.get("HF_HOME") or os.environ.get("HF_HUB_CACHE")
        cache = None if has_own_cache or downloads is None else downloads / "hub"
        path = hub.try_to_load_from_cache(repository, file, cache_dir=cache, revision=commit)
        if path is None:
            path = hub.hf_hub_download(repository, file, cache_dir=cache, revision=commit)
    except errors.RemoteEntryNotFoundError:
        return None
    except Exception as error:  # the hub's client, its HTTP library and the disk each have theirs
        raise unavailable(
            f"{repository}@{commit} could not be downloaded. Check the name and this machine's "
            "access to the hub, or name a folder that holds the model",
            error,
        ) from None
    return Path(path) if isinstance(path, str) else None
