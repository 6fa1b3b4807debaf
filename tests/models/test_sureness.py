"""Knowing when an answer is sure, and when a field or a record is not to be trusted."""

import numpy as np
import onnxruntime
import pytest
from sklearn.datasets import load_iris, load_wine

from bpserve.models.encoding.values import Values
from bpserve.models.errors import Diagnostics
from bpserve.models.export import bundle
from bpserve.models.export.onnx_graph import to_onnx
from bpserve.models.targets.sureness import RISK, find_sure, most_promising
from tests.support import QUICK, ROOT, codes, customers, fit, read


def test_the_promise_holds_as_often_as_it_says():
    """Confidence is uniform on [0.5, 1] and true, so above t the accuracy is (1 + t) / 2."""
    kept, coverages = [], []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        confidence = rng.uniform(0.5, 1, (2, 1000))
        right = rng.random((2, 1000)) < confidence
        start = most_promising(0.9, confidence[0], right[0], 1000)
        sure = find_sure(0.9, start, confidence[1], right[1], np.arange(1000))
        kept.append(sure is None or (1 + sure["min_confidence"]) / 2 >= 0.9)
        coverages.append(sure["coverage"] if sure else 0)
    assert np.mean(kept) >= 1 - RISK
    assert np.mean(coverages) > 0.25  # of the 0.4 that there is


@pytest.mark.parametrize(
    ("rows", "noise", "words"), [(200, 0, "too few"), (2000, 0.3, "out of reach")]
)
def test_a_target_that_cannot_be_proved_is_said(rows, noise, words):
    rng = np.random.default_rng(0)
    records = [{**one, "label": one["label"] ^ (rng.random() < noise)} for one in customers(rows)]
    report = fit(records, target_accuracy=0.98, **QUICK).report
    assert "sure" not in report
    assert words in report["warnings"][codes(report).index("target_not_reached")]["message"]


def test_every_output_says_what_is_sure(service):
    version = service.train(customers(1500), target_accuracy=0.9, rules=True, portable=True)
    model, usual = version["model"], {"age": 70, "plan": "pro", "spend": 10.0}
    records = [usual, usual | {"age": 70 * 86_400}, dict.fromkeys(usual)]
    reply, expected = service.predict(model, records, top_k=1), [True, False, False]
    assert (version["rows"], sorted(codes(reply))) == (1500, ["empty_record", "out_of_range"])
    assert [one["sure"] for one in reply["predictions"]] == expected
    assert list(reply["predictions"][0]["probabilities"]) == ["false"]
    assert [
        one["sure"] for one in service.predict(model, records, using="rules")["predictions"]
    ] == expected
    assert (
        service.post(f"/invocations?model={model}", {"instances": records}).json()["sure"]
        == expected
    )
    sheet = service.post(
        "/predict", {"model": model, "records": records, "top_k": 1}, headers={"Accept": "text/csv"}
    )
    assert sheet.text.startswith("label,sure,class_1,probability_1\r\nfalse,true,false,")
    inputs = [
        {"name": name, "datatype": "BYTES", "shape": [3], "data": [one[name] for one in records]}
        for name in usual
    ]
    assert (
        service.post(f"/v2/models/{model}/infer", {"inputs": inputs}).json()["outputs"][2]["data"]
        == expected
    )
    loaded = bundle.loads(service.get(f"/models/{model}/versions/1/export").content)
    feed = {name: np.array([[one[name]] for one in records], float) for name in ("age", "spend")}
    feed["plan"] = np.array([["pro"], ["pro"], [""]], object)
    assert onnxruntime.InferenceSession(to_onnx(loaded)).run(["sure"], feed)[0].tolist() == expected


def test_a_version_of_the_first_release_warns_too():
    model = bundle.loads((ROOT / "tests/fixtures/format_1.bpserve").read_bytes())
    name = next(field.name for field in model.schema.used_fields if field.kind == "numeric")
    record = dict.fromkeys(model.schema.used_names) | {name: 1e9}
    diagnostics = Diagnostics()
    assert model.range_check.unusual(read(model, [record]), diagnostics).tolist() == [True]
    assert [one["code"] for one in diagnostics.warnings] == ["out_of_range"]


@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_an_honestly_strong_field_raises_no_alarm_but_a_copy_does(load):
    records = load(as_frame=True).frame.to_dict("records")
    assert "leaks" not in fit(records, target="target", **QUICK).report
    copied = [{**one, "code": "abc"[one["target"]]} for one in records]
    assert fit(copied, target="target", **QUICK).report["leaks"] == ["code"]


def test_digests_never_change():
    texts, bags = np.array(["a b"], object), np.array([{"x": 1.0}], object)
    arrays = [np.ones((1, 2), np.float32), bags, texts]
    assert Values(np.array([[1.5, np.nan]]), np.array([[3]]), arrays).digests().tolist() == [
        10464008775622000945
    ]
