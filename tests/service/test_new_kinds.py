"""Text, tags, items, times and durations give the same answers through every interface."""

import csv
import io
import json
import os

import pandas as pd
import pytest

from bpserve.models.errors import Diagnostics, InputError
from bpserve.models.export import bundle
from bpserve.models.limits import Limits
from bpserve.service.settings import Settings
from tests.support import table


def orders(rows):
    return [
        {
            "note": f"{'refund' if at % 2 else 'thanks'} for order {at}",
            "tags": ["new", "vip", "bulk"][at % 3 :],
            "lines": [{"price": 1.5 * (at % 7), "kind": "ab"[at % 2]}] * (1 + at % 3),
            "opened": f"{9 + at % 9}:15 AM" if at % 9 < 3 else f"{9 + at % 9}:15",
            "took": f"PT{at % 50}M",
            "label": ["keep", "refund"][at % 2],
        }
        for at in range(rows)
    ]


@pytest.fixture(scope="module")
def version(service):
    return service.train(orders(90))


def test_every_interface(service, version):
    model, records = version["model"], orders(6)
    assert [one["kind"] for one in version["fields"]] == [
        "text",
        "tags",
        "items",
        "time",
        "duration",
    ]
    explained = service.predict(model, records, explain=True)["predictions"]
    assert set(explained[1]["contributions"]) == set(records[0]) - {"label"}
    assert set(explained[1]["words"]) == {"note", "tags"}
    expected = [one["probabilities"]["refund"] for one in explained]

    texts = [
        {name: cell if isinstance(cell, str) else json.dumps(cell) for name, cell in one.items()}
        for one in records
    ]
    csv.writer(file := io.StringIO()).writerows([list(texts[0]), *map(dict.values, texts)])
    for body in (file.getvalue(), pd.DataFrame(records).to_parquet()):
        reply = service.post(f"/predict?model={model}", files={"file": ("rows", body)}).json()
        assert [one["probabilities"]["refund"] for one in reply["predictions"]] == pytest.approx(
            expected, abs=1e-5
        )

    inputs = [
        {"name": name, "datatype": "BYTES", "shape": [6], "data": [one[name] for one in texts]}
        for name in texts[0]
    ]
    outputs = service.post(f"/v2/models/{model}/infer", {"inputs": inputs}).json()["outputs"]
    assert outputs[1]["data"][1::2] == pytest.approx(expected, abs=1e-5)
    answers = service.post(f"/invocations?model={model}", {"dataframe_records": records}).json()
    assert answers["predictions"] == [one["label"] for one in explained]

    form = {f"field{at}": cell for at, cell in enumerate(texts[1].values())}
    page = service.post(f"/console/models/{model}/versions/1", data=form).text
    assert f"{expected[1]:.1%}" in page
    evaluation = service.post(f"/models/{model}/versions/1/evaluate", orders(90)).json()
    assert not any(entry["drifted"] for entry in evaluation["drift"])


def test_pretrained_knows_words_that_training_never_saw(server):
    try:
        encoder = Settings(data_dir=server.folder / "bpserve-data").sentence_encoder()
    except InputError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))
    words = {
        "animal": "dog cat horse cow sheep goat rabbit fox",
        "vehicle": "car bus train bike boat van tram ship",
    }
    records = [
        {"text": f"{start} {word}", "label": label}
        for label, own in words.items()
        for word in own.split()
        for start in ("I saw a", "look at that", "where is the")
    ]
    version = server.train(records, pretrained=True)
    assert version["fields"][0]["encoder_checksum"] == encoder.checksum
    asked = [{"text": f"I saw a {word}"} for word in ("wolf", "deer", "lorry", "taxi")]
    answers = server.predict(version["model"], asked)["predictions"]
    assert [one["label"] for one in answers] == ["animal", "animal", "vehicle", "vehicle"]

    model = bundle.loads(server.get(f"/models/{version['model']}/versions/1/export").content)
    another = type("Another", (), {"name": "another", "checksum": "0" * 64})
    with pytest.raises(InputError, match="needs the sentence encoder"):
        model.schema.read(table(asked), Diagnostics(), Limits(), another)
