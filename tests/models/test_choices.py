"""What a table chooses for itself: crosses, a linear path, and the penalty on weak fields."""

import os

import numpy as np
import pytest

from bpserve.models.errors import InputError
from bpserve.models.evaluation.explanations import explain
from bpserve.models.export import bundle
from bpserve.models.export.network_document import network_document
from bpserve.models.export.onnx_graph import to_onnx
from bpserve.models.limits import Limits
from bpserve.models.training import parallel
from tests.support import accuracy, customers, fit, probabilities, read


def test_a_pair_of_large_categories_is_crossed():
    rng = np.random.default_rng(0)
    allowed = rng.random((40, 40)) < 0.5
    pairs = rng.integers(40, size=(9000, 2)).tolist()
    records = [{"user": f"u{a}", "door": f"d{b}", "label": bool(allowed[a, b])} for a, b in pairs]
    model = bundle.loads_untrusted(bundle.dumps(fit(records[:8000])), Limits())
    assert accuracy(model, records[8000:]) > 0.97
    assert model.report["metrics"]["accuracy"] == pytest.approx(
        accuracy(model, records[8000:]), abs=0.02
    )
    assert probabilities(model, records[:1]) == pytest.approx(
        probabilities(model, records)[:1], abs=1e-5
    )
    values = read(model, records[:5])
    shares = explain(model, values, model.answers(values))
    assert shares.contributions.sum(axis=1) == pytest.approx(
        shares.scores - shares.baseline_scores, abs=1e-3
    )
    assert ["door", "user"] in [one.get("cross") for one in network_document(model)["inputs"]]
    with pytest.raises(InputError, match="portable"):
        to_onnx(model)
    assert not fit(records[:1000], portable=True).schema.crosses


def test_rows_that_recur_are_known_again_without_flattering_the_figure():
    rng = np.random.default_rng(0)
    cases = [
        {"a": a, "b": b, "label": bool(c > 0)} for a, b, c in rng.normal(size=(500, 3)).tolist()
    ]
    model = fit([cases[at] for at in rng.integers(500, size=900)])
    assert accuracy(model, [cases[at] for at in rng.integers(500, size=900)]) > 0.8
    assert model.report["metrics"]["accuracy"] < 0.6


def test_many_faint_fields_get_a_linear_path():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(3400, 40))
    labels = (0.4 * rows.sum(axis=1) + rng.logistic(size=3400) > 0).tolist()
    records = [
        {**{f"x{at}": cell for at, cell in enumerate(row)}, "label": label}
        for row, label in zip(rows.tolist(), labels, strict=True)
    ]
    model, plain = fit(records[:400]), fit(records[:400], params={"members": 4})
    assert model.network.hidden_layers == [units + 4 for units in plain.network.hidden_layers]
    assert accuracy(model, records[400:]) > accuracy(plain, records[400:]) + 0.01


def test_a_second_core_gives_the_same_weights_and_the_same_errors(monkeypatch):
    monkeypatch.setattr(parallel, "_FORK_WORTHY", 0)
    forks, fork = [], os.fork
    monkeypatch.setattr(os, "fork", lambda: forks.append(1) or fork())
    one, two = (fit(customers(), cores=cores, recipe="fast") for cores in (1, 2))
    assert forks == [1]
    assert all(map(np.array_equal, one.network.weights, two.network.weights))
    assert one.report["history"] == two.report["history"]
    with pytest.raises(InputError, match="diverged"):
        fit(customers(), cores=2, params={"learning_rate": 1e9})


def test_a_few_rows_that_are_all_right_do_not_prove_certainty():
    rng = np.random.default_rng(0)
    records = [{"x": rng.normal(6 * (row % 2)), "label": row % 2} for row in range(100)]
    metrics = fit(records).report["metrics"]
    assert metrics["accuracy"] == 1
    assert metrics["log_loss"] > 0.005
