"""Rows without names mean the same to a new live version as to the one before."""

from itertools import permutations, product

import pytest

from bpserve.models.errors import InputError
from bpserve.models.fields.kinds import KINDS
from bpserve.models.fields.schema import Schema
from bpserve.models.table.columns import cells_of
from bpserve.service.formats.positional import by_position
from bpserve.service.store.field_order import rebinding
from tests.support import unique_name


def records(*names):
    rows = [{"low": a, "high": b, "site": "x"} for a, b in permutations(range(7), 2)]
    return [{**{n: row[n] for n in names}, "label": row["low"] < row["high"]} for row in rows]


def answers(service, model):
    rows = [[0, 6], [6, 0]]
    tensor = {"name": "x", "shape": [2, 2], "datatype": "FP32", "data": rows}
    inferred = service.post(f"/v2/models/{model}/infer", {"inputs": [tensor]}).json()
    invoked = service.post(f"/invocations?model={model}", {"inputs": rows}).json()
    assert inferred["outputs"][0]["data"] == invoked["predictions"]
    return invoked["predictions"]


def test_a_retrain_keeps_the_order(service):
    model = service.train(records("low", "high"))["model"]
    again = service.train(records("site", "high", "low"), model=model)
    assert again["promoted"]
    assert [field["name"] for field in again["fields"]] == ["low", "high", "site"]
    assert answers(service, model) == [True, False]
    bundle = service.get(f"/models/{model}/versions/2/export").content
    assert service.post(f"/models/{unique_name()}/import", data=bundle).ok


def test_the_default_model_follows_its_columns(service):
    for names in (["low", "high"], ["high", "low"]):
        fields = service.train(records(*names), model="default")["fields"]
        assert [field["name"] for field in fields] == names


def test_an_import_in_another_order_is_held_back(service):
    model, other = (
        service.train(records(*names))["model"] for names in permutations(["low", "high"])
    )
    bundle = service.get(f"/models/{other}/versions/1/export").content
    held = service.post(f"/models/{model}/import", data=bundle).json()
    assert not held["promoted"]
    assert "value 1 would be 'high', not 'low'" in held["warnings"][-1]["message"]
    assert answers(service, model) == [True, False]


def field(name, kind, **details):
    return KINDS[kind](name=name, **details, **({"reason": "a test"} if kind == "ignored" else {}))


def described(fields):
    return Schema(fields).describe()


def bound(fields, width):
    try:
        columns = by_position(Schema(fields), [list(range(width))]).columns
    except InputError:
        return None
    return {name: cells_of(column)[0] for name, column in columns.items()}


def test_the_gate_agrees_with_how_rows_are_bound():
    schemas = [
        list(map(field, names, kinds))
        for size in (2, 3)
        for names in permutations("abcd", size)
        for kinds in product(["numeric", "ignored"], repeat=size)
        if kinds.count("numeric") > 1
    ]
    for live, new in product([one for one in schemas if one[0].name == "a"], schemas):
        moved = False
        for width in (2, 3):
            if (before := bound(live, width)) and (after := bound(new, width)):
                for one, other, fields in ((before, after, live), (after, before, new)):
                    used = Schema(fields).used_names
                    moved |= any(one[name] != other.get(name) for name in used)
        assert bool(rebinding(described(live), described(new))) == moved, (live, new)


A, B, V = field("a", "numeric"), field("b", "numeric"), field("v", "vector", length=2)


@pytest.mark.parametrize(
    ("live", "new", "is_held"),
    [
        ([V], [V, A], True),
        ([V], [field("id", "ignored"), V], False),
        ([A], [A, B], True),
        ([A, B], [field("A ", "numeric"), B], False),
        ([A, field("A", "numeric")], [field("A", "numeric"), A], True),
    ],
)
def test_vectors_flat_tensors_and_spellings(live, new, is_held):
    assert bool(rebinding(described(live), described(new))) == is_held
