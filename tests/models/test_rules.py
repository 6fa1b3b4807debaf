import operator
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bpserve.models.errors import InputError
from bpserve.models.evaluation.explanations import explain
from bpserve.models.fields.numeric import roundest_number
from bpserve.models.rules.rendering import as_text
from bpserve.models.rules.sql import as_sql
from tests.support import QUICK, XOR, accuracy, customers, fit, probabilities, read

AMOUNT, KIND = 'the "amount"', "it's a kind"
KINDS = ["o'clock", 'say "hi"', "x'); DROP TABLE t; --", "平", "e", "f"]
START = datetime(2024, 1, 1)


def by_rules(model, records):
    fired = model.rules.first_match(model.schema, read(model, records))
    return [model.classes[index] for index in model.rules.answers(fired)[0]]


@pytest.fixture(scope="module")
def churn():
    noise = np.random.default_rng(1).normal(size=1600)
    records = [{**one, "noise": x} for one, x in zip(customers(1600), noise.tolist(), strict=True)]
    return fit(records, rules=True)


@pytest.fixture(scope="module")
def awkward():
    rng = np.random.default_rng(0)
    records = []
    for _ in range(2000):
        amount = None if rng.random() < 0.15 else round(rng.uniform(-5, 5), 1)
        kind = None if rng.random() < 0.15 else KINDS[rng.integers(6)]
        hours = int(rng.integers(100))
        label = "gap" if amount is None else "l'ate" if hours >= 61 else "plain"
        if kind is None or (kind not in KINDS[:2] and amount is not None and 1 <= amount < 3.5):
            label = "odd"
        records.append(
            {AMOUNT: amount, KIND: kind, "at": str(START + timedelta(hours=hours)), "label": label}
        )
    return fit(records, rules=True)


def test_pruning_leaves_a_small_network_that_is_as_good(churn):
    before, after = churn.report["pruning"].values()
    assert after["links"] == churn.network.links <= before["links"] / 4 / 10
    assert after["units"] == sum(churn.network.hidden_layers) < 128
    assert [field.name for field in churn.schema.used_fields] == ["age", "spend", "plan"]
    assert accuracy(churn, customers(2000, seed=5)) > 0.99


def test_rules_recover_the_truth_in_round_numbers(churn):
    assert sorted(
        line[3:].partition("  (")[0]
        for line in as_text(churn.rules, churn.classes).splitlines()[:2]
    ) == [
        'IF age < 40 AND plan is "free" THEN true',
        "IF spend >= 90 THEN true",
    ]
    assert churn.rules.fidelity > 0.99
    assert sum(rule["support"] for rule in churn.rules.documents(churn.classes)) == 1600


@pytest.mark.parametrize("recipe", ["auto", "classic"])
def test_xor_takes_two_rules(recipe):
    model = fit(XOR, rules=True, recipe=recipe)
    assert len(model.rules.rules) == 2
    assert by_rules(model, XOR) == [False, True, True, False]


def test_max_rules():
    assert len(fit(customers(200), rules={"max_rules": 1}, **QUICK).rules.rules) == 1


def test_pruning_survives_a_table_with_nothing_to_learn():
    rng = np.random.default_rng(0)
    records = [
        {"x": rng.normal(), "c": "abc"[at % 3], "label": rng.random() < 0.1} for at in range(300)
    ]
    model = fit(records, rules=True, **QUICK)
    assert set(by_rules(model, records)) == {False}
    with closing(sqlite3.connect(":memory:")) as database:
        assert database.execute(
            f"SELECT {as_sql(model.rules, model.schema, model.classes)}"
        ).fetchone() == (0,)


def test_vectors_are_refused():
    with pytest.raises(InputError, match="vector field 'v'"):
        fit([{"v": [at, 1], "label": at % 2} for at in range(10)], rules=True)


def interpret(document, record):
    """The JSON rules, read as their documentation says."""
    compare = {
        "<": operator.lt,
        ">=": operator.ge,
        "in": lambda x, y: x in y,
        "not_in": lambda x, y: x not in y,
    }

    def holds(field, op, value=None):
        cell = record[field]
        if op.startswith("is_") or cell is None:
            return op == ("is_missing" if cell is None else "is_present")
        if field == "at":
            cell, value = datetime.fromisoformat(cell), datetime.fromisoformat(value)
        return compare[op](cell, value)

    fired = (
        rule["then"] for rule in document["rules"] if all(holds(**part) for part in rule["if"])
    )
    return next(fired, document["default"])


def test_the_awkward_rules_use_every_kind_of_field(awkward):
    used = {(part["field"], part["op"]) for rule in awkward.rules.rules for part in rule.conditions}
    assert {field for field, _ in used} == {AMOUNT, KIND, "at"}
    assert "is_missing" in {op for _, op in used}
    assert awkward.rules.accuracy > 0.97


@settings(max_examples=200)
@given(
    st.none() | st.integers(-60, 60).map(lambda tenths: tenths / 10),
    st.none() | st.sampled_from([*KINDS, "unseen"]),
    st.none()
    | st.builds(
        lambda hours, mark: (START + timedelta(hours=hours)).isoformat(mark),
        st.integers(55, 65),
        st.sampled_from("T "),
    ),
)
def test_json_sql_and_the_service_agree(awkward, amount, kind, moment):
    record = {AMOUNT: amount, KIND: kind, "at": moment}
    sql = as_sql(awkward.rules, awkward.schema, awkward.classes)
    row = 'SELECT ? AS "the ""amount""", ? AS "it\'s a kind", ? AS at'
    with closing(sqlite3.connect(":memory:")) as database:
        (by_sql,) = database.execute(f"SELECT {sql} FROM ({row})", list(record.values())).fetchone()
    assert (
        [by_sql]
        == [interpret(awkward.rules.document(awkward.classes), record)]
        == by_rules(awkward, [record])
    )


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=2, unique=True)
)
def test_a_threshold_always_separates_its_neighbours(pair):
    low, high = sorted(pair)
    assert low < roundest_number(low, high)[0] <= high


@pytest.mark.parametrize(
    "options",
    [
        QUICK,
        {"params": {"activation": "tanh", "epochs": 20}},
        {"recipe": "classic", "params": {"hidden_layers": [3], "epochs": 5}},
    ],
)
def test_contributions_add_up_to_the_change_in_log_odds(options):
    model, records = fit(customers(), **options), customers(300, seed=1)
    answers = probabilities(model, records)
    explanation = explain(model, read(model, records), answers.argmax(axis=1))
    np.testing.assert_allclose(
        explanation.scores, np.log(answers.max(axis=1) / answers.min(axis=1)), atol=1e-3
    )
    change = explanation.scores - explanation.baseline_scores
    np.testing.assert_allclose(explanation.contributions.sum(axis=1), change, atol=1e-3)


def test_the_deciding_field_contributes_most(churn):
    values = read(churn, [{"age": 60, "plan": "pro", "spend": 97}])
    explanation = explain(churn, values, np.array([1]))
    assert explanation.fields[explanation.contributions[0].argmax()] == "spend"
