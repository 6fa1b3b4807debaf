import random
from datetime import date, timedelta

import numpy as np
import pytest
from sklearn import metrics as reference

from bpserve.models.errors import InputError
from bpserve.models.targets.metrics import Cutoff, measure
from bpserve.models.training import examples
from tests.support import QUICK, XOR, accuracy, codes, customers, fit, labels, probabilities


def noisy(rows, seed, offset=0.0, fields=4):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, fields))
    y = 2 * x[:, 0] + x[:, 1] * x[:, 2] + offset + rng.logistic(size=rows) > 0
    return [
        {**{f"x{at}": cell for at, cell in enumerate(row)}, "label": label}
        for row, label in zip(x.tolist(), y.tolist(), strict=True)
    ]


@pytest.mark.parametrize("recipe", ["fast", "auto", "best", "classic"])
def test_xor_needs_no_options(recipe):
    model = fit(XOR, recipe=recipe)
    assert labels(model, XOR) == [False, True, True, False]
    assert model.report["metrics"]["evaluated_on"] == "training"


def test_reported_metrics_hold_on_new_rows():
    model, new = fit(noisy(6000, 0)), noisy(6000, 1)
    truth = np.array([record["label"] for record in new], int)
    answers = probabilities(model, new)
    measured = measure(answers, truth, model.classes, Cutoff(1), "given_records")
    assert model.report["metrics"]["accuracy"] == pytest.approx(measured["accuracy"], abs=0.025)
    assert model.report["metrics"]["log_loss"] == pytest.approx(measured["log_loss"], abs=0.03)
    assert measured["calibration_error"] < 0.03


def test_a_table_of_few_combinations_is_learnt_whole():
    answers = np.random.default_rng(0).integers(2, size=(5, 5, 5))
    records = [
        {"a": f"a{a}", "b": f"b{b}", "c": f"c{c}", "label": int(label)}
        for (a, b, c), label in np.ndenumerate(answers)
    ]
    assert accuracy(fit(records * 10), records) == 1


def test_a_class_of_one_row_is_kept():
    model = fit([*customers(), {"age": 99, "plan": "pro", "spend": 1, "label": "odd"}], **QUICK)
    assert model.classes == [False, True, "odd"]
    assert "scarce_class" in codes(model.report)


def test_only_the_seed_decides():
    def weights(global_seed, **options):
        np.random.seed(global_seed)
        random.seed(global_seed)
        return fit(noisy(500, 0), **QUICK, **options).network.weights[0]

    np.testing.assert_array_equal(weights(1), weights(2))
    assert not np.array_equal(weights(1), weights(1, seed=1))


def test_encoding_on_each_use_gives_the_same_model(monkeypatch):
    cached = fit(customers(), **QUICK)
    monkeypatch.setattr(examples, "_MOST_CACHED_CELLS", 0)
    np.testing.assert_array_equal(
        fit(customers(), **QUICK).network.weights[0], cached.network.weights[0]
    )


def test_params_are_obeyed():
    params = {
        "hidden_layers": [7, 5],
        "members": 3,
        "numeric_bins": 0,
        "epochs": 60,
        "activation": "tanh",
    }
    report = fit(noisy(300, 0), params=params).report
    assert report["network"] == {
        "hidden_layers": [7, 5],
        "members": 3,
        "inputs": 4,
        "links": 3 * (28 + 35 + 10),
        "activation": "tanh",
    }
    assert report["training"]["epochs"] == 60


@pytest.mark.parametrize(("recipe", "rate"), [("auto", 1e9), ("auto", 100), ("classic", 1e9)])
def test_divergence_is_a_failure(recipe, rate):
    with pytest.raises(InputError, match="diverged"):
        fit(customers(), recipe=recipe, params={"learning_rate": rate})


def test_irrelevant_fields_matter_least():
    ranked = [entry["field"] for entry in fit(noisy(3000, 0, fields=30)).report["importance"]]
    assert (ranked[0], set(ranked[1:3])) == ("x0", {"x1", "x2"})


class TestRarePositives:
    records, new = noisy(8000, 0, -7), noisy(8000, 1, -7)

    def caught(self, model):
        return np.mean(labels(model, [record for record in self.new if record["label"]]))

    def test_the_report_warns(self):
        assert "rare_class" in codes(fit(self.records, **QUICK).report)

    def test_class_weight_catches_them(self):
        assert self.caught(fit(self.records, class_weight="balanced", **QUICK)) > 0.6
        assert self.caught(fit(self.records, class_weight={"true": 50}, **QUICK)) > 0.5

    def test_flag_rate_holds_on_new_rows(self):
        model = fit(self.records, decision={"positive": True, "flag_rate": 0.1}, **QUICK)
        assert np.mean(labels(model, self.new)) == pytest.approx(0.1, abs=0.015)

    @pytest.mark.parametrize("rule", [{"flag_rate": 0.05}, {"flag_rate": 0.03}, {"threshold": 0.1}])
    def test_every_figure_describes_the_decisions_answers(self, rule):
        report = fit(self.records[:3000], decision={"positive": True, **rule}, **QUICK).report
        metrics, threshold = report["metrics"], report["decision"]["threshold"]
        (row,) = [row for row in metrics["by_flag_rate"] if row["threshold"] == threshold]
        flagged = sum(counts[1] for counts in metrics["confusion"]) / metrics["rows"]
        assert row["flag_rate"] == pytest.approx(flagged, abs=1 / metrics["rows"])
        assert row["flag_rate"] == rule.get("flag_rate", row["flag_rate"])
        for key in ("precision", "recall"):
            assert row[key] == metrics["per_class"][1][key]
        right = sum(part["accuracy"] * part["rows"] for part in metrics["calibration"])
        assert right / metrics["rows"] == pytest.approx(metrics["accuracy"], abs=1e-5)
        assert report["options"]["decision"] == {"positive": True, **rule}

    def test_threshold(self):
        model = fit(self.records, decision={"positive": True, "threshold": 0.05}, **QUICK)
        assert labels(model, self.new) == (probabilities(model, self.new)[:, 1] >= 0.05).tolist()


def test_a_time_split_holds_out_the_latest_rows():
    records = [
        {
            **one,
            "on": str(date(2020, 1, 1) + timedelta(at)),
            "label": one["x0"] > 0 if at < 800 else one["x1"] > 0,
        }
        for at, one in enumerate(noisy(1000, 0))
    ]
    flattered, honest = fit(records).report, fit(records, split={"time": "on"}).report
    assert "time_order" in codes(flattered)
    assert honest["metrics"]["rows"] == 200
    assert honest["metrics"]["accuracy"] < 0.7 < 0.88 < flattered["metrics"]["accuracy"]
    random.Random(0).shuffle(records)
    assert "time_order" not in codes(fit(records, **QUICK).report)


def test_metrics_match_scikit_learn():
    rng = np.random.default_rng(0)
    chance = rng.uniform(0.1, 0.9, 500).round(1)
    truth, said = (rng.random(500) < chance).astype(int), (chance > 0.5).astype(int)
    ours = measure(np.column_stack([1 - chance, chance]), truth, ["a", "b"], Cutoff(1), "held_out")
    expected = {
        "roc_auc": reference.roc_auc_score(truth, chance),
        "average_precision": reference.average_precision_score(truth, chance),
        "log_loss": reference.log_loss(truth, chance),
        "macro_f1": reference.f1_score(truth, said, average="macro"),
    }
    assert {key: ours[key] for key in expected} == pytest.approx(expected, abs=1e-6)
    assert ours["confusion"] == reference.confusion_matrix(truth, said).tolist()
