"""What a version reports must be what new rows get, on tables that are not clean and shuffled."""

from datetime import datetime, timedelta

import numpy as np
import pytest

from bpserve.models.encoding.encoder import Budget
from bpserve.models.errors import Diagnostics
from bpserve.models.limits import Limits
from bpserve.models.options import TrainOptions
from bpserve.models.pruning import rounds
from bpserve.models.training.dataset import read_dataset
from bpserve.models.training.encoding import FittedEncoding
from bpserve.models.training.splits import choose_splitter
from tests.support import QUICK, accuracy, codes, fit, table


def shuffled(rng, records):
    return [records[at] for at in rng.permutation(len(records))]


def short_lived_promotions(rng, part):
    """Each promotion has one class, and new rows are of new promotions."""
    classes = rng.integers(2, size=120).tolist()
    return [
        {
            "t": 1800 * part + at + 0.5,
            "promotion": f"p{part}-{at // 15}",
            "x": rng.normal(),
            "label": classes[at // 15],
        }
        for at in range(1800)
    ]


def quadrupled_noise(rng, _):
    rows = [
        {"c": f"c{rng.integers(200)}", "x": rng.normal(), "label": int(rng.integers(2))}
        for _ in range(600)
    ]
    return shuffled(rng, rows * 4)


def quadrupled_categories(rng, _):
    rows = [{"c": f"c{rng.integers(150)}", "label": int(rng.integers(2))} for _ in range(600)]
    return shuffled(rng, rows * 4)


def rare_products(rng, _):
    products = rng.integers(700, size=1800).tolist()
    return [{"product": f"k{one}", "x": rng.normal(), "label": one % 3 == 0} for one in products]


def machine_log(rng, part):
    """Slow signals that say nothing of a state that changes slowly too."""
    signals, state, records = rng.normal(size=5), False, []
    for _ in range(2400):
        signals = 0.96 * signals + rng.normal(size=5) * 0.28
        state ^= bool(rng.random() < 0.04)
        records.append(
            {f"s{at}": one for at, one in enumerate(signals.tolist())} | {"label": state}
        )
    return records


def shuffled_log_with_a_clock(rng, part):
    start = datetime(2024, 1 + part, 1)
    log = machine_log(rng, part)
    return shuffled(
        rng, [{**one, "at": str(start + timedelta(minutes=at))} for at, one in enumerate(log)]
    )


def sorted_with_rising_ids(rng, part):
    ids = 50_000 * (1 + part) + rng.integers(1, 9, size=500).cumsum()
    return [
        {"ref": int(one), "score": rng.normal(1.4 * (at >= 250)), "label": at >= 250}
        for at, one in enumerate(ids)
    ]


def sorted_by_a_real_signal(rng, _):
    scores = np.sort(rng.normal(size=1200)).tolist()
    return [
        {"score": x, "y": rng.normal(), "label": bool(2 * x + rng.logistic() > 0)} for x in scores
    ]


def sorted_by_shop(rng, _):
    shops = np.sort(rng.integers(100, size=1200)).tolist()
    return [{"shop": f"s{one}", "x": rng.normal(), "label": one**2 % 7 < 2} for one in shops]


FAMILIES = [
    (short_lived_promotions, {}),
    (short_lived_promotions, {"split": {"time": "t"}}),
    (
        short_lived_promotions,
        {"split": {"group": "promotion"}, "fields": {"promotion": "categorical"}},
    ),
    (quadrupled_noise, {}),
    (quadrupled_categories, {}),
    (rare_products, {}),
    (machine_log, {}),
    (shuffled_log_with_a_clock, {}),
    (sorted_with_rising_ids, {}),
    (sorted_by_a_real_signal, {}),
    (sorted_by_shop, {}),
]
FEW_CASES = {short_lived_promotions, machine_log, shuffled_log_with_a_clock}


def outcome(family, options, seed):
    rng = np.random.default_rng(seed)
    model = fit(family(rng, 0), seed=seed, **options)
    new = [record for part in (1, 2, 3) for record in family(rng, part)]
    return model.report, accuracy(model, new)


@pytest.mark.parametrize(("family", "options"), FAMILIES)
def test_the_reported_accuracy_is_that_of_new_rows(family, options):
    outcomes = [outcome(family, options | QUICK, seed) for seed in range(3)]
    gaps = [report["metrics"]["accuracy"] - new for report, new in outcomes]
    # A split that leaks flatters these tables by 0.2 or more. Those with few separate cases, such
    # as 120 promotions, leave chance more room.
    assert abs(np.mean(gaps)) < (0.1 if family in FEW_CASES else 0.04)


def test_the_report_says_what_was_done():
    rng = np.random.default_rng(0)
    log = fit(machine_log(rng, 0), **QUICK).report
    assert log["metrics"]["split"].startswith("Contiguous runs of rows")
    assert "no_better_than_baseline" in codes(log)
    records = sorted_with_rising_ids(rng, 0)
    (warning,) = fit(records, **QUICK).report["warnings"]
    assert '"fields": {"ref": "numeric"}' in warning["message"]
    assert fit(records, fields={"ref": "numeric"}, **QUICK).schema.used_names == ("ref", "score")


def test_a_large_field_is_learnt_from_its_rare_values():
    assert outcome(rare_products, QUICK, 0)[1] > 0.93


def test_a_repeated_customer_gets_a_figure_for_new_ones():
    rng = np.random.default_rng(0)
    people = rng.normal(size=(200, 3))
    records = [
        {
            **{f"x{at}": x + rng.normal() / 100 for at, x in enumerate(person)},
            "customer_id": f"c{number}",
            "label": number % 2,
        }
        for number, person in enumerate(people.tolist())
        for _ in range(6)
    ]
    records = shuffled(rng, records)
    report = fit(records, **QUICK).report
    assert report["metrics"]["roc_auc"] > 0.95
    assert report["metrics"]["new_groups"]["field"] == "customer_id"
    assert report["metrics"]["new_groups"]["roc_auc"] < 0.7
    assert "grouped_rows" in codes(report)
    assert fit(records, split={"group": "customer_id"}, **QUICK).report["metrics"]["accuracy"] < 0.7


def test_no_held_out_label_shapes_a_members_inputs():
    rng = np.random.default_rng(0)
    records = [
        {
            "shop": f"s{rng.integers(150)}",
            "x": (x := rng.normal()),
            "label": int(x > rng.normal() / 4),
        }
        for _ in range(900)
    ]
    data = read_dataset(table(records), TrainOptions(), Limits(), Diagnostics())
    splitter = choose_splitter(data, Limits())
    folds = splitter.folds(3, 0.3, rng)

    def seen_by_the_first():
        fitted = FittedEncoding(
            data, folds, splitter.groups, Budget(8, 0), np.random.default_rng(0)
        )
        view = fitted.views(1)[0]
        return np.delete(view.inputs(np.arange(900)).dense, view.withheld, axis=1)

    before = seen_by_the_first()
    held_out = folds[0].held_out
    data.target.labels[held_out] = data.values.numbers[held_out, 0] > 0.6
    np.testing.assert_array_equal(seen_by_the_first(), before)


def test_a_pruned_score_comes_from_a_round_that_its_row_did_not_choose(monkeypatch):
    """A chooser that cheats as hard as it can gets its own rows right, and no others."""

    def cheat(judge, chosen, *_):
        scores, rows = np.zeros_like(chosen.scores), np.flatnonzero(judge.heeded)
        scores[rows, judge.held_out.target.labels[rows]] = 5
        return judge(chosen.fit, scores)

    monkeypatch.setattr(rounds, "_drop_fields", cheat)
    rng = np.random.default_rng(0)
    records = [{"x": rng.normal(), "label": int(rng.integers(2))} for _ in range(300)]
    assert fit(records, prune=True, **QUICK).report["pruning"]["after"]["accuracy"] < 0.65
