"""The network and its derivation, as a person would check them from the documents alone."""

import math
import subprocess
import sys

import numpy as np
import pytest

from tests.support import ROOT, XOR, clean_environment, customers, problem

ACTIVATIONS = {"logistic": lambda sums: 1 / (1 + np.exp(-sums)), "relu": lambda sums: sums.clip(0)}


def input_of(described, record):
    """As docs/rules.md says."""
    cell, kind = record[described["field"]], described["kind"]
    if kind in ("one_hot", "missing", "unknown"):
        return float(kind != "unknown" and cell == described.get("category"))
    scaled = 0 if cell is None else (cell - described["centre"]) / described["scale"]
    if kind == "scaled":
        return scaled / math.sqrt(1 + scaled**2 / 9)
    low, high = described["low"], described["high"]
    return np.clip((scaled - low) / (high - low), 0, 1) - 0.5


def by_hand(network, record):
    outputs = [np.array([input_of(described, record) for described in network["inputs"]])]
    for layer in network["members"][0]:
        sums = outputs[-1] @ layer["weights"] + layer["biases"]
        is_softmax = layer["activation"] == "softmax"
        outputs.append(
            np.exp(sums) / np.exp(sums).sum()
            if is_softmax
            else ACTIVATIONS[layer["activation"]](sums)
        )
    return outputs[1:]


def recomputed(service, model, records):
    network = service.get(f"/models/{model}/versions/live/network").json()
    answers = service.predict(model, records, activations=True)["predictions"]
    for record, answer in zip(records, answers, strict=True):
        *hidden, outputs = by_hand(network, record)
        for own, served in zip(hidden, answer["activations"], strict=True):
            assert own == pytest.approx(served, abs=1e-4)
        assert outputs[-1] == pytest.approx(list(answer["probabilities"].values())[-1], abs=1e-4)
    return answers


def test_a_classic_answer_can_be_worked_out_by_hand(service):
    model = service.train(XOR, recipe="classic", params={"learning_rate": 0.11}, seed=0)["model"]
    assert [answer["label"] for answer in recomputed(service, model, XOR)] == [0, 1, 1, 0]


def test_the_served_activations_give_the_class_through_the_derivation(service, churn_with_rules):
    answers = recomputed(service, churn_with_rules, customers(200, seed=3))
    derivation = service.get(f"/models/{churn_with_rules}/versions/live/rules").json()["derivation"]
    agreed = 0
    for answer in answers:
        layer = answer["activations"][derivation["layer"]]
        clusters = [
            sum(edge <= layer[unit["unit"]] for edge in unit["edges"])
            for unit in derivation["units"]
        ]
        matches = (
            row["then"]
            for row in derivation["classes"]
            if all(
                wanted in (None, own) for wanted, own in zip(row["clusters"], clusters, strict=True)
            )
        )
        agreed += next(matches, derivation["default"]) == answer["label"]
    assert agreed >= 196


def test_every_kind_of_input_is_described(service):
    records = [
        {
            **one,
            "v": [at % 3, at / 7],
            "tags": ["ab"[at % 2], "c"],
            "shop": f"s{at % 70}",
            "note": f"sent in box {at % 5} of lot {at}",
        }
        for at, one in enumerate(customers())
    ]
    fields = {"v": "vector", "tags": "tags", "shop": "categorical", "note": "text"}
    model = service.train(records, fields=fields, params={"epochs": 1, "members": 2})["model"]
    network = service.get(f"/models/{model}/versions/live/network").json()
    assert [len(layers[0]["weights"]) for layers in network["members"]] == [
        len(network["inputs"])
    ] * 2
    assert {one["field"] for one in network["inputs"] + network["hashed_inputs"]} >= {*fields}
    refused = service.post("/predict", {"model": model, "records": records, "activations": True})
    assert "one member" in problem(refused, 422, "invalid_option")["detail"]


def test_the_textbook_script_runs(server, tmp_path):
    command, environment = (
        [sys.executable, ROOT / "examples/textbook.py"],
        clean_environment(url=server.url),
    )
    shown = subprocess.check_output(command, env=environment, cwd=tmp_path, text=True)
    assert all(f"{a} XOR {b} = {a ^ b}," in shown for a in (0, 1) for b in (0, 1))
    assert "is in cluster" in shown
    assert "Method: clusters" in shown
    assert int(shown.split()[-4]) > 325
