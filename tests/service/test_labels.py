"""Fractions as classes, and labels such as NA."""

import numpy as np
import onnxruntime
import pytest

from bpserve.models.errors import InputError
from bpserve.models.export.onnx_graph import to_onnx
from tests.support import QUICK, codes, fit


def records(classes, rows=120):
    return [
        {"x": at % len(classes) + at % 7 / 100, "label": classes[at % len(classes)]}
        for at in range(rows)
    ]


def note(model):
    return "".join(one["message"] for one in model.report["warnings"] if one["code"] == "na_labels")


def test_a_few_fractions_are_classes(service):
    stars = [3, 3.5, 4]
    version = service.train(records(stars), recipe="auto", rules=True)
    assert version["classes"] == stars
    name, asked = version["model"], [{"x": 0}, {"x": 1}]
    assert [one["label"] for one in service.predict(name, asked)["predictions"]] == [3, 3.5]
    tensor = {"name": "x", "datatype": "FP64", "shape": [2, 1], "data": [0, 1]}
    output = service.post(f"/v2/models/{name}/infer", {"inputs": [tensor]}).json()["outputs"][0]
    assert (output["datatype"], output["data"]) == ("FP64", [3, 3.5])
    sheet = {"data": "x;label\n0;3,0\n1;3,50\n", "headers": {"Content-Type": "text/csv"}}
    reply = service.post(f"/models/{name}/versions/1/evaluate", **sheet).json()
    assert reply["metrics"]["accuracy"] == 1


def test_fractions_in_onnx():
    session = onnxruntime.InferenceSession(to_onnx(fit(records([3, 3.5]))))
    assert session.run(["label"], {"x": np.array([[0.0], [1.0]])})[0].tolist() == [3, 3.5]


@pytest.mark.parametrize(
    "classes", [[at / 10 for at in range(30)], [0] * 110 + [at + 0.37 for at in range(10)]]
)
def test_measurements_are_still_refused(classes):
    with pytest.raises(InputError, match="continuous"):
        fit(records(classes), **QUICK)


@pytest.mark.parametrize("plain", [["No", "Yes"], [False, True], [1, 2, 3], [0.5, 1]])
def test_na_beside_plain_classes_is_no_label(plain):
    model = fit(records([*plain * 6, "NA", "?"]), **QUICK)
    assert model.classes == plain
    assert "'NA', '?'" in note(model)
    assert "taken for no label" in note(model)


@pytest.mark.parametrize("others", [["EU", "APAC"], ["yes"], ["yes", "no", "maybe"]])
def test_na_beside_other_classes_is_one(others):
    model = fit(records([*others, "NA"]), **QUICK)
    assert "NA" in model.classes
    assert "taken for a class" in note(model)


def test_many_na_need_a_choice():
    thirds = records(["yes", "no", "N/A"])
    with pytest.raises(InputError, match=r"'N/A'.*drop_unlabelled.*categorical"):
        fit(thirds, **QUICK)
    assert fit(thirds, drop_unlabelled=True, **QUICK).classes == ["no", "yes"]
    assert "N/A" in fit(thirds, fields={"label": "categorical"}, **QUICK).classes


@pytest.mark.parametrize(("others", "warned"), [(["yes", "no"], True), (["EU", "APAC"], False)])
def test_evaluation_agrees(service, others, warned):
    rows = records([*others * 4, "NA"])
    name = service.train(rows)["model"]
    reply = service.post(f"/models/{name}/versions/1/evaluate", {"records": rows}).json()
    assert codes(reply) == ["unlabelled_records"] * warned
