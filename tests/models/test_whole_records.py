"""Lists, objects, times, money and codes, as systems hold them."""

import json
import sqlite3
import tracemalloc
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import onnxruntime
import pytest

from bpserve.models.errors import InputError
from bpserve.models.export import bundle
from bpserve.models.export.onnx_graph import to_onnx
from bpserve.models.limits import Limits
from bpserve.models.rules.rendering import as_text
from bpserve.models.rules.sql import as_sql
from tests.support import QUICK, accuracy, codes, drifted, fit, labels, probabilities, read

DAY, START = 86_400, 1_650_000_000
COLOURS = ["red", "green", "blue", "black", "white", "pink", "grey"]


def drawn(draw, rows=400, seed=0):
    rng = np.random.default_rng(seed)
    return [dict(zip(("x", "label"), draw(rng), strict=True)) for _ in range(rows)]


def colours(write):
    def draw(rng):
        chosen = rng.choice(COLOURS, rng.integers(1, 4), replace=False).tolist()
        return write(chosen), "red" in chosen

    return draw


def choices(rng):
    chosen = sorted(rng.choice(6, rng.integers(1, 3), replace=False) + 1)
    return ",".join(map(str, chosen)), 3 in chosen


def basket(rng):
    lines = [
        {"price": rng.uniform(1, 30), "n": int(rng.integers(1, 6))} for _ in range(rng.integers(4))
    ]
    return lines, sum(line["price"] * line["n"] for line in lines) > 60


def coloured_lines(rng):
    chosen = rng.choice(COLOURS, rng.integers(1, 4)).tolist()
    return [{"item": {"colour": one}} for one in chosen], "red" in chosen


def readings(rng):
    values = rng.normal(size=rng.integers(1, 9)).tolist()
    return values, max(values) > 1


def counts(rng):
    keys = rng.choice(60, 3, replace=False).tolist()
    return {f"k{key}": 1 + key % 3 for key in keys}, min(keys) < 10


def nights(write):
    def draw(rng):
        moment = START + int(rng.integers(400 * DAY))
        return write(moment), moment % DAY < 8 * 3600

    return draw


def weekends(rng):
    day = datetime.fromtimestamp(START + int(rng.integers(400 * DAY)), UTC)
    return int(f"{day:%Y%m%d}"), day.weekday() > 4


def amounts(write):
    return lambda rng: (write(amount := round(rng.uniform(-3000, 3000), 2)), amount > 500)


def postcodes(rng):
    return 10_007 + 613 * (code := int(rng.integers(40))), code**2 % 11 < 4


KINDS = {
    "list": (colours(list), "tags"),
    "JSON list": (colours(json.dumps), "tags"),
    "bars": (colours("|".join), "tags"),
    "commas": (colours(", ".join), "tags"),
    "choices": (choices, "tags"),
    "counts": (counts, "tags"),
    "basket": (basket, "items"),
    "basket as JSON": (lambda rng: (json.dumps((one := basket(rng))[0]), one[1]), "items"),
    "coloured lines": (coloured_lines, "items"),
    "readings": (readings, "items"),
    "seconds": (nights(int), "date"),
    "milliseconds as text": (nights(lambda moment: f"{moment}123"), "date"),
    "nanoseconds": (nights(lambda moment: moment * 10**9), "date"),
    "yyyymmdd": (weekends, "date"),
    "brackets": (amounts(lambda x: f"${x:,.2f}" if x > 0 else f"(${-x:,.2f})"), "numeric"),
    "euros": (amounts(lambda x: f"{x:.2f} €".replace(".", ",")), "numeric"),
    "postcodes": (postcodes, "numeric"),
}


@pytest.mark.parametrize(("draw", "kind"), KINDS.values(), ids=KINDS)
def test_it_is_learnt_as_it_is_posted(draw, kind):
    model = bundle.loads_untrusted(bundle.dumps(fit(drawn(draw), **QUICK)), Limits())
    (field,) = model.report["fields"]
    assert (field["name"], field["kind"]) == ("x", kind)
    assert not (field["required"] and kind in ("tags", "items"))
    new = drawn(draw, seed=1)
    assert accuracy(model, new) > 0.95
    assert drifted(model, new) == []
    alone = [probabilities(model, [record])[0] for record in new[:20]]
    np.testing.assert_allclose(alone, probabilities(model, new)[:20], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("list", 'x contains "red"'),
        ("basket", "sum(x.n * x.price)"),
        ("seconds", "hour(x)"),
        ("postcodes", " of 1"),
    ],
)
def test_rules_speak_of_it(name, words):
    model = fit(drawn(KINDS[name][0], 1600), rules=True, **QUICK)
    assert words in as_text(model.rules, model.classes)
    assert model.rules.fidelity > 0.97


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        ("１２.５", 12.5),
        ("(1,200.50)", -1200.5),
        ("$(3)", -3),
        ("USD 1,234", 1234),
        ("5-", -5),
        ("#DIV/0!", np.nan),
    ],
)
def test_spellings_of_a_sum(cell, number):
    model = fit(drawn(amounts("${}".format), 30), params={"epochs": 1})
    np.testing.assert_equal(read(model, [{"x": cell}]).numbers, [[number]])


def test_units_must_agree():
    mixed = [
        {
            "cost": f"{'$€'[at % 2]}{at}.50",
            "mass": f"{at}.5 {['kg', 'lb'][at % 2]}",
            "label": at % 3,
        }
        for at in range(40)
    ]
    with pytest.raises(InputError, match=r"'cost' \('\$', '€'\); 'mass' \('kg', 'lb'\)"):
        fit(mixed)
    model = fit(drawn(amounts("{}%".format), 30), params={"epochs": 1})
    assert read(model, [{"x": "7.1%"}, {"x": 0.071}]).numbers.tolist() == [[0.071]] * 2
    with pytest.raises(InputError, match="is in 'kg', but this field is in '%'"):
        read(model, [{"x": "3 kg"}])


@pytest.mark.parametrize(
    ("name", "cell", "kind"),
    [
        ("x", lambda at: f"{2000 + at % 20}{'AB'[at % 2]}", "categorical"),
        ("x", lambda at: "12345-6789" if at == 7 else 12_000 + at % 30, "categorical"),
        ("x", lambda at: "07" if at == 7 else at * 37 % 1009, "numeric"),
        ("part_number", lambda at: at * 7919 % 100_003, "numeric"),
        ("x", lambda at: f"{1 + at % 5},5" if at % 2 else str(1 + at % 5), "numeric"),
        ("x", lambda at: f"https://shop{at % 7}.example.org/p/{at}", "text"),
        ("user_id", lambda at: START + at * 7919 % 100_003 * 100, "ignored"),
    ],
)
def test_look_alikes(name, cell, kind):
    records = [{name: cell(at), "y": at % 2, "label": at % 2} for at in range(90)]
    assert fit(records, params={"epochs": 1}).report["fields"][0]["kind"] == kind


def test_a_dropped_field_that_a_person_might_miss_gets_a_warning():
    records = [
        {"batch": f"x{at * 7919}", "uuid": f"u{at}", "y": at % 2, "label": at % 2}
        for at in range(60)
    ]
    (warning,) = fit(records, **QUICK).report["warnings"]
    assert "'batch'" in warning["message"]


def test_memory_follows_the_filled_cells():
    keys = np.random.default_rng(0).integers(4_000, size=(6_000, 5)).tolist()
    records = [{f"k{key}": 1 for key in own} | {"label": min(own) < 400} for own in keys]
    tracemalloc.start()
    model = fit(records[:5_500], **QUICK)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # a cell for each key of each record would take 176 MB
    assert model.schema.used_names == ("*",)
    assert accuracy(model, records[5_500:]) > 0.8  # against 0.59, from seven rows a key


def test_an_objects_keys_may_come_as_columns():
    model = fit(drawn(counts), **QUICK)
    nested, dotted = [{"x": {"k3": 1, "k40": 2}}], [{"x.k3": "1", "x.k40": 2, "x.k5": ""}]
    np.testing.assert_array_equal(probabilities(model, nested), probabilities(model, dotted))


def signups(rows, year, seed):
    rng, records = np.random.default_rng(seed), []
    for _ in range(rows):
        seen, age = START + int((year + rng.random()) * 365 * DAY), rng.exponential(90)
        is_flagged = rng.random() < (0.7 if age < 30 else 0.1)
        records.append({"seen_at": seen, "joined_at": int(seen - age * DAY), "label": is_flagged})
    return records


def test_gaps_are_learnt_and_the_calendar_moving_on_changes_nothing():
    model = fit(signups(3000, 0, 0), decision={"positive": True, "flag_rate": 0.1}, **QUICK)
    later = signups(3000, 3, 1)
    truth = np.mean([record["label"] for record in later])
    assert probabilities(model, later)[:, 1].mean() == pytest.approx(truth, abs=0.03)
    assert np.mean(labels(model, later)) == pytest.approx(0.1, abs=0.03)
    assert model.report["metrics"]["roc_auc"] > 0.76
    assert drifted(model, later) == []


def test_a_real_trend_stops_at_the_last_training_date():
    def draw(rng):
        return START + (day := int(rng.integers(1000))) * DAY, rng.random() < day / 1500

    model = fit(drawn(draw, 2000), **QUICK)
    early, last, far = probabilities(
        model, [{"x": START + day * DAY} for day in (0, 999, 999 + 10_227)]
    )[:, 1]
    assert early < 0.25 < last == pytest.approx(far, abs=0.02)


def test_a_gap_counts_the_times_in_columns_of_their_own():
    records = [
        {
            "start_date": f"2024-01-{1 + at % 9:02}",
            "start_time": f"{8 + at % 5}:00",
            "end_date": "2024-02-01" if at % 2 else "2024-02-02",
            "end_time": f"{13 + at % 4}:30",
            "label": at % 2,
        }
        for at in range(40)
    ]
    model = fit(records, params={"epochs": 1})
    place = model.schema.places_by_rule_name["days(end_date - start_date)"]["number"]
    assert read(model, records[:1]).numbers[0, place] == pytest.approx(32 + 5.5 / 24)


def test_onnx_knows_whole_numbers_as_codes_too():
    model = fit(drawn(postcodes), **QUICK)
    assert model.report["fields"][0]["also_categorical"]
    cells = [10_007, 10_620, 10_620.5, 5, None]
    feed = {"x": np.array(cells, float)[:, None]}
    (answers,) = onnxruntime.InferenceSession(to_onnx(model)).run(["probabilities"], feed)
    np.testing.assert_allclose(answers, probabilities(model, [{"x": x} for x in cells]), atol=1e-4)


def test_portable_keeps_onnx_and_sql_within_reach():
    rng = np.random.default_rng(0)
    records = [
        {
            "at": START + int(rng.integers(400 * DAY)),
            "shop": f"s{rng.zipf(1.3)}",
            "slot": f"{9 + at % 3}:00",
            "note": f"call {at} back",
            "tags": ["a"] * (at % 2),
            "label": at % 3 == 0,
        }
        for at in range(600)
    ]
    model = fit(records, portable=True, rules=True, **QUICK)
    assert to_onnx(model)
    assert "ignored_field" in codes(model.report)
    sql = as_sql(model.rules, model.schema, model.classes)
    with closing(sqlite3.connect(":memory:")) as database:
        assert database.execute(f"SELECT {sql} FROM (SELECT '9:00' AS slot)").fetchone() == (1,)
    assert to_onnx(fit(records, portable=True, params={"epochs": 1}))
    with pytest.raises(InputError, match="portable"):
        fit(records, portable=True, fields={"note": "text"})


def test_a_count_with_many_zeros_is_not_taken_for_codes():
    rng = np.random.default_rng(0)
    counts = (rng.integers(1, 17, 1500) * (rng.random(1500) < 0.5)).tolist()
    model = fit([{"x": count, "label": count > 0} for count in counts], **QUICK)
    assert [feature.form for feature in model.schema.features] == ["number"]
