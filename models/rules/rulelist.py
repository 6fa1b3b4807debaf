"""An ordered list of rules in the user's own fields and units, and how it classifies."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NotRequired

import numpy as np
from typing_extensions import TypedDict

from bpserve.models.arrays import Bools, Floats, Ints
from bpserve.models.fields.field import MISSING, Field
from bpserve.models.fields.schema import Schema, Values
from bpserve.models.options import Label
from bpserve.models.report import RulesReport
from bpserve.models.table.cells import Scalar, category_key
from bpserve.models.table.dates import to_seconds

Operator = Literal["<", "<=", ">", ">=", "in", "not_in", "is_missing", "is_present"]

_COMPARISONS: dict[str, Any] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Condition(TypedDict):
    field: str
    op: Operator
    value: NotRequired[int | float | str | list[Scalar]]


RuleDocument = TypedDict(
    "RuleDocument",
    {"index": int | None, "if": list[Condition], "then": Label, "support": int, "precision": float},
)


class RulesDocument(TypedDict):
    rules: list[RuleDocument]
    default: Label
    fidelity: float
    balanced_fidelity: float
    accuracy: float
    evaluated_on: str


@dataclass(frozen=True)
class Rule:
    conditions: list[Condition]
    then: int
    class_counts: list[int]
    """The true classes of the training rows for which this rule is the first to match."""


@dataclass(frozen=True)
class RuleList:
    rules: list[Rule]
    default: Rule
    fidelity: float = 0.0
    balanced_fidelity: float = 0.0
    accuracy: float = 0.0
    evaluated_on: str = "training"

    def first_match(self, schema: Schema, values: Values) -> Ints:
        """For each row, the index of the rule that fires; one past the last means the default."""
        columns = columns_by_name(schema, values)
        fired = np.full(len(values), len(self.rules))
        for index in reversed(range(len(self.rules))):
            matches = np.ones(len(values), bool)
            for condition in self.rules[index].conditions:
                matches &= holds(condition, *columns[condition["field"]])
            fired[matches] = index
        return fired

    def answers(self, fired: Ints) -> tuple[Ints, Floats]:
        """Each row's class, and the shares of the classes among its rule's training rows."""
        rules = [*self.rules, self.default]
        classes = np.array([rule.then for rule in rules])
        counts = np.array([rule.class_counts for rule in rules], np.float64)
        counts[np.arange(len(rules)), classes] += counts.sum(axis=1) == 0
        return classes[fired], (counts / counts.sum(axis=1, keepdims=True))[fired]

    def documents(self, classes: Sequence[Label]) -> list[RuleDocument]:
        """Each rule, then the default as a rule with no index and no conditions."""
        return [
            {
                "index": None if rule is self.default else index,
                "if": rule.conditions,
                "then": classes[rule.then],
                "support": sum(rule.class_counts),
                "precision": round(
                    rule.class_counts[rule.then] / max(sum(rule.class_counts), 1), 4
                ),
            }
            for index, rule in enumerate([*self.rules, self.default])
        ]

    def document(self, classes: Sequence[Label]) -> RulesDocument:
        return {
            "rules": self.documents(classes)[:-1],
            "default": classes[self.default.then],
            "fidelity": self.fidelity,
            "balanced_fidelity": self.balanced_fidelity,
            "accuracy": self.accuracy,
            "evaluated_on": self.evaluated_on,
        }

    def summary(self) -> RulesReport:
        return {
            "count": len(self.rules),
            "conditions": sum(len(rule.conditions) for rule in self.rules),
            "fidelity": self.fidelity,
            "accuracy": self.accuracy,
        }

    def check(self, schema: Schema, classes: int) -> None:
        """Raises ValueError or LookupError unless these rules can be run and shown."""
        fields = {field.name: field for field in schema.number_fields + schema.category_fields}
        for rule in [*self.rules, self.default]:
            counts = rule.class_counts
            if not (0 <= rule.then < classes == len(counts) and min(counts) >= 0):
                raise ValueError("a rule does not fit the classes")
            if bool(rule.conditions) == (rule is self.default):
                raise ValueError("only the default rule has no conditions")
            for condition in rule.conditions:
                field, value = fields[condition["field"]], condition.get("value")
                wanted: Any = {"categorical": list, "date": str}.get(field.kind, int | float)
                is_listing = condition["op"] in ("in", "not_in")
                if not condition["op"].startswith("is_") and (
                    not isinstance(value, wanted) or is_listing != (wanted is list) or value == []
                ):
                    raise ValueError("a rule does not fit its field")
                holds(condition, field, np.zeros(1, np.int32))


def columns_by_name(schema: Schema, values: Values) -> dict[str, tuple[Field, Any]]:
    columns = [*values.numbers.T, *values.codes.T]
    return {
        field.name: (field, column)
        for field, column in zip(schema.used_fields, columns, strict=False)
    }


def codes_of(field: Field, categories: Any) -> list[int]:
    return [field.code_of_key[category_key(cell, field.fold_case)] for cell in categories]


def holds(condition: Condition, field: Field, column: Any) -> Bools:
    """As in SQL, a missing value satisfies only `is_missing`."""
    op, value = condition["op"], condition.get("value")
    result: Bools
    if op in _COMPARISONS:
        result = _COMPARISONS[op](
            column, to_seconds(value, None) if field.kind == "date" else value
        )
    elif op in ("in", "not_in"):
        allowed = np.full(len(field.code_of_key) + 1, op == "not_in")
        allowed[codes_of(field, value)] = op == "in"
        allowed[MISSING] = False
        result = allowed[column]
    else:
        missing: Bools = column == MISSING if field.kind == "categorical" else np.isnan(column)
        result = missing if op == "is_missing" else ~missing
    return result
