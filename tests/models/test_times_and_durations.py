"""Times of day and durations: their spellings, telling them apart, and rules about them."""

from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bpserve.models.errors import InputError
from bpserve.models.fields.duration import DurationField
from bpserve.models.fields.time_of_day import TimeField, since_midnight
from bpserve.models.table.durations import duration_seconds, to_clock
from tests.support import QUICK, accuracy, codes, fit, read

TIMES = {
    47_100: ["13:05", "1:05 PM", "1:05p.m.", "13:05:00Z", "15:05+02:00", "8:05 am EST", 47_100],
    47_109.5: ["13:05:09.5", "13:05:09,500", "2024-01-05T13:05:09.5", "47109.5"],
    0: ["12 AM", "24:00", "0:00:00", "19:00:00-05:00", "午前0時"],
}
DURATIONS = {
    4406: ["1:13:26", "73:26", "0 days 01:13:26", "PT1H13M26S", "1h 13m 26s", "1h13m26s", "4406"],
    93_600: ["1 day, 2:00:00", "26:00:00", "P1DT2H", "1.02:00:00", "1 day and 2 hours", 93_600],
    -4380: [
        "-1:13:00",
        "-1 day, 22:47:00",
        "-1 days +22:47:00",
        "-PT1H13M",
        "PT-1H-13M",
        "-1h 13m",
    ],
    0.25: ["0:00.25", "250ms", "250000µs", "PT0,25S", "P0DT0H0M0.25S"],
}


def trained_on(cells, name="x", **options):
    records = [{name: cell, "n": at % 3, "label": at % 2} for at, cell in enumerate(cells)]
    return fit(records, **QUICK, **options)


def test_spellings():
    for meaning, spellings in ((since_midnight, TIMES), (duration_seconds, DURATIONS)):
        for seconds, cells in spellings.items():
            assert {cell: meaning(cell) for cell in cells} == dict.fromkeys(cells, seconds)


def test_refusals():
    for cell in ("25:00", "13:60", "noonish", "2024-01-05", -1, 10**400, True, [1]):
        with pytest.raises(ValueError, match="not a time of day"):
            since_midnight(cell)
    for cell in ("1:60", "P1M", "P", "3 months", "1:05 PM", "inf", 10**400, True, "9" * 70 + "h"):
        with pytest.raises(ValueError, match="not a duration"):
            duration_seconds(cell)


@pytest.mark.parametrize(
    ("name", "write", "kind"),
    [
        ("x", lambda at: f"{at % 24}:{at:02}", "time"),
        ("x", lambda at: f"{1 + at % 3}:{at:02} AM", "time"),
        ("wokeAt", lambda at: f"0{at % 4}:{at:02}:00", "time"),
        ("x", lambda at: f"0{at % 4}:{at:02}:00", "duration"),
        ("time_spent", lambda at: f"{6 + at % 4}:{at:02}:00", "duration"),
        ("x", lambda at: f"{at}:{at:02}", "duration"),
        ("x", lambda at: f"{at}{'smh'[at % 3]}", "duration"),
        ("x", lambda at: f"{at * 7 % 31} min", "numeric"),
        ("x", lambda at: f"{at % 3}{'DH'[at % 2]}", "categorical"),
        ("x", lambda at: f"0{at % 4}:00-0{at % 4 + 1}:00", "categorical"),
    ],
)
def test_kinds(name, write, kind):
    assert trained_on(map(write, range(40)), name).report["fields"][0]["kind"] == kind


@pytest.mark.parametrize(
    ("name", "cells", "seconds", "is_guess"),
    [
        ("x", ["45:10", "1:13:26"], 90, False),
        ("x", ["45:10", "3:07"], 90, True),
        ("x", ["37:30", "8:15"], 5400, True),
        ("hours_worked", ["37:31", "8:12"], 5400, False),
    ],
)
def test_a_version_keeps_what_two_parts_mean(name, cells, seconds, is_guess):
    model = trained_on(cells * 10, name)
    assert ("ambiguous_duration" in codes(model.report)) == is_guess
    assert seconds in read(model, [{name: "1:30", "n": 0}]).numbers[0]
    with pytest.raises(InputError, match="not a duration"):
        read(model, [{name: "soon", "n": 0}])


@pytest.mark.parametrize(
    ("write", "step", "edge", "shown"),
    [(to_clock, 211, 21_600, "06:00:00"), (lambda s: str(timedelta(0, s)), 13, 2700, "00:45:00")],
)
def test_learning_and_rules(write, step, edge, shown):
    records = [{"x": write(at * step), "label": at * step >= edge} for at in range(400)]
    records = [records[at * 151 % 400] for at in range(400)]
    model = fit(records, rules=True)
    assert accuracy(model, records) > 0.98
    assert [test["value"] for rule in model.rules.rules for test in rule.conditions] == [shown]


@given(st.floats(0, 86_399), st.floats(0, 86_399), st.sampled_from([1e-6, 1, -1e4]))
def test_a_threshold_reads_back_as_itself(one, other, scale):
    for field, ends in (
        (TimeField(name="x"), map(since_midnight, (one, other))),
        (DurationField(name="x"), map(duration_seconds, (one * scale, other * scale))),
    ):
        low, high = sorted(ends)
        if low < high:
            value, _ = field.threshold(low, high)
            assert low < field.from_rule(field.shown(value)) == value <= high
