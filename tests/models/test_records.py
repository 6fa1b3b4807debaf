"""Each kind of cell and field, in training and at prediction."""

import random
import tracemalloc
from datetime import date, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bpserve.models.errors import Diagnostics, InputError
from bpserve.models.export import bundle
from bpserve.models.fields.kinds import KINDS
from tests.support import QUICK, accuracy, codes, customers, fit, labels, probabilities, read

RECORD = {"age": 30, "plan": "free", "spend": 12.5}


@pytest.fixture(scope="module")
def model():
    return fit(customers(), **QUICK)


def with_column(cells, **options):
    records = [
        {**record, "x": cell} for record, cell in zip(customers(len(cells)), cells, strict=True)
    ]
    return fit(records, **QUICK, **options)


def field_x(model):
    return next(field for field in model.report["fields"] if field["name"] == "x")


def refusal(call, *arguments, **options):
    with pytest.raises(InputError) as raised:
        call(*arguments, **options)
    return raised.value


@pytest.mark.parametrize(
    "same",
    [
        {"spend": 12.5, "plan": "free", "age": 30},
        {**RECORD, "extra": [1, {"a": 2}]},
        {" AGE ": 30, "Plan": "free", "spend": 12.5},
        {**RECORD, "AGE": 70},
        *({**RECORD, "age": age} for age in (30.0, "30", " 30 ", "3e1")),
        *({**RECORD, "plan": plan} for plan in ("FREE", " free\u00a0", "ｆｒｅｅ")),
    ],
)
def test_spellings_of_one_record_agree(model, same):
    np.testing.assert_array_equal(probabilities(model, [same]), probabilities(model, [RECORD]))
    first, second = probabilities(model, [RECORD, same])
    np.testing.assert_allclose(first, second, atol=1e-6)


@pytest.mark.parametrize("gap", [float("nan"), "", " ", "NA", "n/a", "?"])
def test_spellings_of_missing_agree(model, gap):
    absent = probabilities(model, [{"age": 30, "plan": "free"}])
    np.testing.assert_array_equal(probabilities(model, [{**RECORD, "spend": gap}]), absent)


def test_key_order_in_training_changes_nothing(model):
    shuffler = random.Random(0)
    shuffled = [dict(shuffler.sample(list(record.items()), 4)) for record in customers()]
    np.testing.assert_array_equal(
        fit(shuffled, **QUICK).network.weights[0], model.network.weights[0]
    )


def test_a_misspelt_field_is_never_silently_imputed(model):
    error = refusal(read, model, [RECORD, {"agee": 30, "plan": "free"}])
    assert (error.errors[0]["record"], error.errors[0]["field"]) == (1, "age")
    assert "agee" in error.message
    diagnostics = Diagnostics()
    read(model, [{"age": 30, "plan": "free", "spends": 3}], diagnostics)
    assert "spends" in diagnostics.warnings[0]["message"]


def test_an_unseen_category_is_predicted_with_a_warning(model):
    diagnostics = Diagnostics()
    values = read(model, [{**RECORD, "plan": "gold"}], diagnostics)
    assert np.isfinite(model.probabilities(values)).all()
    assert "'plan' holds 'gold'" in diagnostics.warnings[0]["message"]


@pytest.mark.parametrize("bad", ["old", float("inf"), "-inf", [1], {"a": 1}, 10**400, "1_0"])
def test_a_bad_number_names_its_record_and_field(model, bad):
    error = refusal(read, model, [RECORD] * 3 + [{**RECORD, "age": bad}] * 30)
    assert [(item["record"], item["field"]) for item in error.errors] == [
        (at, "age") for at in range(3, 23)
    ]


cells = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=6),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=3,
)


@given(st.lists(st.fixed_dictionaries({}, optional=dict.fromkeys(RECORD, cells)), max_size=20))
def test_any_record_gets_probabilities_or_a_refusal(model, records):
    try:
        answers = probabilities(model, records)
    except InputError:
        return
    np.testing.assert_allclose(answers.sum(axis=1), np.ones(len(records)))


@settings(max_examples=200)
@given(
    st.lists(cells, min_size=2, max_size=25),
    st.sampled_from([None, *KINDS]),
)
def test_any_column_trains_or_is_refused(column, kind):
    records = [{"x": cell, "y": at % 3, "label": at % 2} for at, cell in enumerate(column)]
    try:
        trained = fit(
            records, params={"epochs": 1, "members": 1}, fields={"x": kind} if kind else {}
        )
    except InputError:
        return
    assert np.isfinite(probabilities(bundle.loads(bundle.dumps(trained)), records)).all()


@pytest.mark.parametrize(
    ("column", "kind"),
    [
        (list(range(100)), "ignored"),
        ([f"u{at}" for at in range(100)], "ignored"),
        ([7] * 100, "ignored"),
        ([None] * 100, "ignored"),
        ([7, None] * 50, "numeric"),
        (["yes", None] * 50, "categorical"),
        (["02134", "90210"] * 50, "categorical"),
        (["NA", "EU", "None", "US"] * 25, "categorical"),
        ([True, False] * 50, "categorical"),
        (["1.5", 2, "NA", "3"] * 25, "numeric"),
        ([at * at % 9973 * (-1) ** at for at in range(100)], "numeric"),
        ([at * at for at in range(100)], "ignored"),
        (sorted(at % 30 for at in range(100)), "numeric"),
        ([12345678901234567000 + at % 5 for at in range(100)], "categorical"),
        ([f"2024-01-{1 + at % 28:02}" for at in range(100)], "date"),
        ([f"{1 + at % 28}/02/2024 10:30" for at in range(100)], "date"),
        ([f"March {1 + at % 28}, 2024" for at in range(100)], "date"),
        ([[at, 1.5, 2] for at in range(100)], "vector"),
        ([["a", "b"]] * 100, "ignored"),
    ],
)
def test_kinds(column, kind):
    field = field_x(with_column(column))
    assert field["kind"] == kind
    assert ("reason" in field) == (kind == "ignored")


def test_mixed_fields_are_warned_of():
    assert "mixed_field" in codes(with_column([2, 3, 4, "5more"] * 25).report)


def test_a_stray_word_among_numbers_names_the_override():
    column = [1.5, 2.5] * 49 + ["many", 3]
    error = refusal(with_column, column)
    assert error.errors[0]["record"] == 98
    assert '"fields": {"x": "categorical"}' in error.message
    assert field_x(with_column(column, fields={"x": "categorical"}))["kind"] == "categorical"


def test_a_few_stray_cells_in_a_large_column_are_missing():
    trained = with_column([1.5, 2.5] * 150 + ["many", "few"])
    assert field_x(trained)["kind"] == "numeric"
    assert "2 cell(s)" in trained.report["warnings"][0]["message"]


def test_dates_that_could_be_swapped_need_an_order():
    column = [f"{1 + at % 12:02}/03/2024" for at in range(100)]
    assert "date_order" in refusal(with_column, column).message
    trained = with_column(column, date_order="day_first")
    first, second = read(
        trained, [{**RECORD, "x": "01/02/2024"}, {**RECORD, "x": "2024-02-01"}]
    ).numbers
    np.testing.assert_array_equal(first, second)


def test_weekends_are_learnt_from_dates():
    days = [date(2023, 1, 1) + timedelta(at) for at in range(800)]
    records = [{"on": day.isoformat(), "label": day.weekday() >= 5} for day in days]
    assert accuracy(fit(records[:700]), records[700:]) > 0.97


def test_missing_is_learnt_from():
    records = [
        {"x": None if at % 3 == 0 else at % 17 / 2, "label": at % 3 == 0} for at in range(150)
    ]
    assert labels(fit(records), [{"x": None}, {"x": 4}]) == [True, False]


def test_nested_objects_and_vectors():
    rng = np.random.default_rng(0)
    records = [
        {
            "user": {"plan": {"name": one["plan"]}},
            "v": (rng.normal(size=8) + 3 * one["label"]).tolist(),
            "label": one["label"],
        }
        for one in customers(300)
    ]
    trained = fit(records, **QUICK)
    assert [field["name"] for field in trained.report["fields"]] == ["user.plan.name", "v"]
    assert labels(trained, [{"user.plan.name": "pro", "v": [3] * 8}]) == [True]
    assert "8 numbers" in refusal(read, trained, [{**records[0], "v": [1, 2]}]).message


def test_defaults_stand_for_absent_keys():
    records = [{"n": 1 + at % 4, "label": True} if at % 2 else {} for at in range(100)]
    trained = fit(records, defaults={"n": 0, "unsent": 10**30, "label": False}, **QUICK)
    assert labels(trained, [{}, {"n": 0}, {"n": 3}]) == [False, False, True]


@pytest.mark.parametrize(
    ("column", "secret"),
    [
        (["a", "b"] * 1000 + ["Ada Quill"] * 3, "Quill"),
        (["a", "b"] * 40 + ["Ada Quill"], "Quill"),
        ([1, 2, 3, "many"] * 20 + ["ada@example.org"], "ada@"),
        (["ada@example.org", 1, 2, 3] * 20, "ada@"),
        ([1.5, 2.5] * 200 + ["ada@example.org"], "ada@"),
        (["Ada <ada@example.org>", "b"] * 50, "ada@"),
        *(
            ([phone, "b"] * 50, "0199")
            for phone in ("+1 202 555 0199", "(202) 555-0199", "020 7946 0199")
        ),
        ([f"k{at % 300}" for at in range(700)] + ["Ada Quill"], "Quill"),
    ],
)
def test_rare_and_personal_values_are_not_stored(column, secret):
    assert secret.encode() not in bundle.dumps(with_column(column))


def test_personal_values_are_still_learnt_from():
    records = [{"from": f"user{at % 6}@example.org", "label": at % 6 < 3} for at in range(90)]
    trained = bundle.loads(bundle.dumps(fit(records, **QUICK)))
    assert accuracy(trained, records) == 1


def test_thousands_of_categories_stay_small_and_useful():
    shops = np.random.default_rng(0).integers(3000, size=24_000).tolist()
    records = [
        {"shop": f"s{shop}", "n": at % 97 / 2, "label": shop % 2} for at, shop in enumerate(shops)
    ]
    tracemalloc.start()
    trained = fit(records[:22_000], **QUICK)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # one-hot inputs alone would take 260 MB
    assert accuracy(trained, records[22_000:]) > 0.9


def test_letter_case_can_be_kept():
    records = [{"x": x, "label": x == "a"} for x in "aA" * 30]
    assert labels(fit(records, letter_case="keep"), [{"x": "a"}, {"x": "A"}]) == [True, False]


@pytest.mark.parametrize("classes", [[False, True], [0, 1], ["0", "1"], [3, "x"]])
def test_labels_keep_their_type(classes):
    trained = fit([{"x": at % 2, "label": classes[at % 2]} for at in range(10)], **QUICK)
    assert repr(labels(trained, [{"x": 0}, {"x": 1}])) == repr(classes)


def test_labels_that_differ_in_case_must_be_settled():
    records = [{"x": at % 3, "label": ["yes", "Yes", "no"][at % 3]} for at in range(30)]
    assert "'yes'" in refusal(fit, records).message
    assert len(fit(records, letter_case="fold", **QUICK).classes) == 2
    assert len(fit(records, letter_case="keep", **QUICK).classes) == 3


@pytest.mark.parametrize(
    ("records", "code"),
    [
        ([], "no_records"),
        ([{"x": at % 5, "label": "a"} for at in range(30)], "one_class"),
        ([{"x": at % 5, "label": at / 7} for at in range(30)], "continuous_target"),
        ([{"x": at % 5, "label": at * 37} for at in range(300)], "continuous_target"),
        ([{"id": at, "c": 1, "label": at % 2} for at in range(30)], "no_usable_field"),
        ([{"x": 1, "lable": 2}], "unknown_field"),
        ([{"x": 1, "label": 2}, 5], "invalid_records"),
    ],
)
def test_tables_that_cannot_be_learnt(records, code):
    assert refusal(fit, records).code == code


def test_unlabelled_records():
    records = customers(100)
    few, many = (
        [{**one, "label": None} for one in records[:count]] + records[count:] for count in (10, 30)
    )
    report = fit(few, **QUICK).report
    assert (report["rows"], "unlabelled_records" in codes(report)) == (90, True)
    assert refusal(fit, many).code == "unlabelled_records"
    assert fit(many, drop_unlabelled=True, **QUICK).report["rows"] == 70
    assert refusal(fit, [*few, {**records[0], "age": "x"}]).errors[0]["record"] == 100
