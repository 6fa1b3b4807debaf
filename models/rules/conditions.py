"""One test on one feature, in the user's own fields and units."""

import operator
from collections.abc import Sequence
from typing import Any, Literal, NotRequired

import numpy as np
from typing_extensions import TypedDict

from bpserve.models.arrays import Bools, Ints
from bpserve.models.encoding.values import FIRST_CATEGORY, MISSING, Values
from bpserve.models.errors import require
from bpserve.models.fields.categorical import CategoricalField
from bpserve.models.fields.field import Feature
from bpserve.models.fields.numeric import NumericField
from bpserve.models.fields.ordered import OrderedField
from bpserve.models.fields.schema import Schema
from bpserve.models.table.cells import Scalar

Operator = Literal["<", "<=", ">", ">=", "in", "not_in", "is_missing", "is_present", "contains"]

_COMPARISONS: dict[str, Any] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_FORMS = {"in": "code", "not_in": "code", **dict.fromkeys(_COMPARISONS, "number")}
_PLAIN_NUMBER = NumericField(name="")


class Condition(TypedDict):
    field: str
    op: Operator
    value: NotRequired[int | float | str | list[Scalar]]


def place_of(condition: Condition, schema: Schema) -> int:
    """Which feature a condition tests. Raises LookupError if there is none."""
    places = schema.places_by_rule_name[condition["field"]]
    if condition["op"] == "contains":
        return places["text"] if "text" in places else places["tags"]
    return places[_FORMS[condition["op"]]] if condition["op"] in _FORMS else min(places.values())


def scale_of(feature: Feature) -> OrderedField:
    """What says how a number's thresholds are written: a summary or a gap is a plain number."""
    field = feature.field
    return (
        field if isinstance(field, OrderedField) and feature.name == field.name else _PLAIN_NUMBER
    )


def named_codes(feature: Feature) -> CategoricalField:
    field = feature.field
    codes = field.codes if isinstance(field, NumericField) else field
    assert isinstance(codes, CategoricalField)
    return codes


def contains(column: Any, token: str) -> Bools:
    """A substring of each text, or a member of each bag."""
    return np.fromiter([token in value for value in column], bool, len(column))


def holds(condition: Condition, schema: Schema, columns: list[Any]) -> Bools:
    """As in SQL, a missing value satisfies only `is_missing`."""
    place, op, value = place_of(condition, schema), condition["op"], condition.get("value")
    feature, column = schema.features[place], columns[place]
    result: Bools
    if op in _COMPARISONS:
        result = _COMPARISONS[op](column, scale_of(feature).from_rule(value))
    elif op == "contains":
        require(isinstance(value, str) and value, "a rule looks for no word")
        result = contains(column, feature.field.token_from_rule(value))
    elif op in ("in", "not_in"):
        codes = list(map(named_codes(feature).code_of, value)) if isinstance(value, list) else []
        require(codes and min(codes) >= FIRST_CATEGORY, "a rule names no category of its field")
        allowed = np.full(feature.size, op == "not_in")
        allowed[codes], allowed[MISSING] = op == "in", False
        result = allowed[column]
    else:
        result = feature.is_missing(column) ^ (op == "is_present")
    return result


def first_match(rules: Sequence[list[Condition]], schema: Schema, values: Values) -> Ints:
    """For each row, the first rule whose conditions all hold; one past the last if none does."""
    columns, fired = values.columns(), np.full(len(values), len(rules))
    for index in reversed(range(len(rules))):
        matches = np.ones(len(values), bool)
        for condition in rules[index]:
            matches &= holds(condition, schema, columns)
        fired[matches] = index
    return fired
