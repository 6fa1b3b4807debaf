"""How a network's answers follow from its fields, by way of one hidden layer's clusters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from typing_extensions import TypedDict

from bpserve.models.arrays import Ints
from bpserve.models.encoding.values import Values
from bpserve.models.errors import require
from bpserve.models.fields.schema import Schema
from bpserve.models.network.network import Network
from bpserve.models.rules.conditions import Condition, first_match
from bpserve.models.table.cells import Label

UnitRule = TypedDict("UnitRule", {"if": list[Condition], "then": int})


class Unit(TypedDict):
    unit: int
    edges: list[float]
    centres: list[float]
    rules: list[UnitRule]
    default: int
    exact: bool
    """Whether its rules come from enumerating its fields' values, not from the search."""


class ClassRow(TypedDict):
    clusters: list[int | None]
    then: Label


class DerivationDocument(TypedDict):
    layer: int
    units: list[Unit]
    classes: list[ClassRow]
    default: Label
    fidelity: float


@dataclass(frozen=True)
class ClassTable:
    rows: list[tuple[list[int | None], int]]
    """One cluster for each unit, or None for any; and the class. The first match wins."""
    default: int

    def answers(self, clusters: Ints) -> Ints:
        answers = np.full(len(clusters), self.default)
        for wanted, then in reversed(self.rows):
            units = [unit for unit, cluster in enumerate(wanted) if cluster is not None]
            tested: Any = [wanted[unit] for unit in units]
            answers[(clusters[:, units] == tested).all(axis=1)] = then
        return answers


@dataclass(frozen=True)
class Derivation:
    layer: int
    units: list[Unit]
    table: ClassTable
    fidelity: float = 0.0
    """Of the class table, given the true clusters."""

    def document(self, classes: Sequence[Label]) -> DerivationDocument:
        return {
            "layer": self.layer,
            "units": self.units,
            "classes": [{"clusters": row, "then": classes[then]} for row, then in self.table.rows],
            "default": classes[self.table.default],
            "fidelity": self.fidelity,
        }

    def check(self, schema: Schema, network: Network, classes: int, values: Values) -> None:
        """Raises ValueError, TypeError or LookupError unless it can be shown."""
        misfit = "its derivation does not fit its network"
        require(self.layer >= 0 and len(self.units) == network.hidden_layers[self.layer], misfit)
        for unit in self.units:
            first_match([rule["if"] for rule in unit["rules"]], schema, values)
            clusters = [unit["default"], *(rule["then"] for rule in unit["rules"])]
            require(0 <= min(clusters) <= max(clusters) < len(unit["centres"]), misfit)
            require(len(unit["edges"]) == len(unit["centres"]) - 1, misfit)
        require(0 <= self.table.default < classes, misfit)
        for row, then in self.table.rows:
            require(len(row) == len(self.units) and 0 <= then < classes, misfit)
