"""An ordered list of rules in the user's own fields and units, and how it classifies."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NotRequired

import numpy as np
from typing_extensions import TypedDict

from bpserve.models.arrays import Floats, Ints
from bpserve.models.encoding.values import Values
from bpserve.models.fields.schema import Schema
from bpserve.models.network.network import Network
from bpserve.models.options import RuleMethod
from bpserve.models.report import RulesReport
from bpserve.models.rules.conditions import Condition, first_match
from bpserve.models.rules.derivation import Derivation, DerivationDocument
from bpserve.models.table.cells import Label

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
    method: RuleMethod
    derivation: NotRequired[DerivationDocument]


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
    method: RuleMethod = "search"
    derivation: Derivation | None = None

    def first_match(self, schema: Schema, values: Values) -> Ints:
        """For each row, the index of the rule that fires; one past the last means the default."""
        return first_match([rule.conditions for rule in self.rules], schema, values)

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
        document: RulesDocument = {
            "rules": self.documents(classes)[:-1],
            "default": classes[self.default.then],
            "fidelity": self.fidelity,
            "balanced_fidelity": self.balanced_fidelity,
            "accuracy": self.accuracy,
            "evaluated_on": self.evaluated_on,
            "method": self.method,
        }
        if self.derivation is not None:
            document["derivation"] = self.derivation.document(classes)
        return document

    def summary(self) -> RulesReport:
        return {
            "count": len(self.rules),
            "conditions": sum(len(rule.conditions) for rule in self.rules),
            "fidelity": self.fidelity,
            "accuracy": self.accuracy,
            "method": self.method,
        }

    def check(self, schema: Schema, network: Network, classes: int, values: Values) -> None:
        """Raises ValueError, TypeError or LookupError unless these rules can be run and shown."""
        self.first_match(schema, values)
        if self.derivation is not None:
            self.derivation.check(schema, network, classes, values)
        for rule in [*self.rules, self.default]:
            counts = rule.class_counts
            if not (0 <= rule.then < classes == len(counts) and min(counts) >= 0):
                raise ValueError("a rule does not fit the classes")
            if bool(rule.conditions) == (rule is self.default):
                raise ValueError("only the default rule has no conditions")
