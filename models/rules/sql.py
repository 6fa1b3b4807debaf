"""Rules as one SQL expression that holds however the engine has typed its columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

import numpy as np

from bpserve.models.encoding.values import FIRST_CATEGORY
from bpserve.models.errors import InputError, quote
from bpserve.models.fields.categorical import CategoricalField
from bpserve.models.fields.date import DateField
from bpserve.models.fields.field import Feature
from bpserve.models.fields.schema import Schema
from bpserve.models.rules.conditions import Condition, named_codes, place_of
from bpserve.models.rules.rule_list import RuleList
from bpserve.models.table.cells import Label

Dialect = Literal["standard", "postgresql", "sqlite", "mysql"]

_WHOLE_IN_FLOAT32 = 2**24


def as_sql(
    rules: RuleList, schema: Schema, classes: Sequence[Label], dialect: Dialect = "standard"
) -> str:
    writer, branches = _Writer(dialect), []
    features = {}
    for rule in rules.rules:
        tests = []
        for condition in rule.conditions:
            feature = features[condition["field"]] = schema.features[place_of(condition, schema)]
            tests += writer.tests(condition, feature)
        branches.append((" AND ".join(dict.fromkeys(tests)), writer.literal(classes[rule.then])))
    if dialect == "standard" and (unknown := writer.unknown_columns(list(features.values()))):
        branches.insert(0, (" OR ".join(unknown), "NULL"))
    default = writer.literal(classes[rules.default.then])
    lines = ["CASE /* Categories match as spelt in training; missing values are NULL or empty. */"]
    lines += [f"  WHEN {test} THEN {then}" for test, then in branches]
    lines.append(f"  ELSE {default}" if branches else f"  WHEN 1 = 1 THEN {default}")
    return "\n".join([*lines, "END\n"])


@dataclass(frozen=True)
class _Writer:
    dialect: Dialect

    def name(self, name: str) -> str:
        mark = "`" if self.dialect in ("sqlite", "mysql") else '"'
        return mark + name.replace(mark, 2 * mark) + mark

    def literal(self, value: Any) -> str:
        if not isinstance(value, str):
            return str(value).upper() if isinstance(value, bool) else repr(value)
        if self.dialect == "mysql" and "\\" in value:  # whether it escapes is a server's setting
            return f"_utf8mb4 X'{value.encode().hex()}'"
        return "'" + value.replace("'", "''") + "'"

    def text(self, name: str) -> str:
        return f"CAST({self.name(name)} AS CHAR(255))"  # the one text type that every engine has

    def unknown_columns(self, features: list[Feature]) -> list[str]:
        """SQLite reads a double-quoted name that is no column's as a string."""
        return [
            f"{self.text(field.name)} = {self.literal(field.name)}"
            for field in (feature.field for feature in features)
            if not (
                isinstance(field, CategoricalField) and field.code_of(field.name) >= FIRST_CATEGORY
            )
        ]

    def tests(self, condition: Condition, feature: Feature) -> list[str]:
        """All of which must hold."""
        field = feature.field
        if not field.is_portable or feature.name != field.name:
            raise InputError(
                "rules_unsupported",
                f"SQL cannot express the test of {quote(feature.name)}, from a {field.kind} field. "
                'Use the rules as JSON, or train with "portable": true.',
            )
        op, value = condition["op"], condition.get("value")
        is_filled = f"{self.text(field.name)} <> ''"
        if value is None:
            is_empty = f"COALESCE({self.text(field.name)}, '') = ''"
            return [is_empty if op == "is_missing" else is_filled]
        if isinstance(value, list):
            test = self._among(named_codes(feature), value, "IN" if op == "in" else "NOT IN")
            return [test] if op == "in" else [is_filled, test]
        if isinstance(field, DateField) and field.numbering:
            value = field.as_number(value)
        if isinstance(value, str):
            return [is_filled, self._compared_in_time(field.name, op, value)]
        return [is_filled, self._compared(field.name, op, value)]

    def _among(self, field: CategoricalField, values: list[Any], op: str) -> str:
        codes, column = list(map(field.code_of, values)), self.name(field.name)
        cells = [field.categories[code - FIRST_CATEGORY] for code in codes]
        if all(isinstance(cell, bool) for cell in field.categories):
            column = f"LOWER({self.text(field.name)})"
            cells = [text for cell in cells for text in (str(cell).lower(), str(int(cell)))]
        cells += [text for text, code in field.spellings.items() if code in codes]
        if self.dialect == "mysql" and any(isinstance(cell, str) for cell in cells):
            # Its usual collations take "é" for "e", and any word for the number 0.
            column = f"CONVERT({column} USING utf8mb4) COLLATE utf8mb4_bin"
            cells = list(map(str, cells))
        return f"{column} {op} ({', '.join(map(self.literal, dict.fromkeys(cells)))})"

    def _compared(self, name: str, op: str, value: float) -> str:
        number = f"{self.name(name)} + 0"  # SQLite would compare a TEXT column as text
        test = f"{number} {op} {value!r}"
        if abs(value) >= _WHOLE_IN_FLOAT32:
            return test
        # A single-precision column holds 0.7 as 0.699999988, on the wrong side of a 0.7.
        single = np.float32(value)
        is_across = float(single) < value if op in ("<", ">=") else float(single) > value
        if not is_across or float(str(single)) != value:
            return test
        if "=" in op:
            return f"({test} OR {number} = {float(single)!r})"
        return f"{test} AND {number} <> {float(single)!r}"

    def _compared_in_time(self, name: str, op: str, value: str) -> str:
        """With literals that suit a date, a timestamp with or without a zone, and ISO text."""
        column, moment = self.name(name), datetime.fromisoformat(value)
        if self.dialect == "mysql":
            return f"CAST({column} AS DATETIME(6)) {op} '{moment}'"
        if self.dialect == "sqlite":
            return f"julianday({column}) {op} julianday('{moment}')"
        last = moment - timedelta(microseconds=op in ("<", ">="))
        day, time = last.isoformat(timespec="microseconds").split("T")
        # Text with a space sorts before all of that day's text with a T; a timestamp does neither.
        is_after = (
            f"({column} > '{day}T{time}Z' OR {column} > '{day} {time}Z' "
            f"AND {column} < '{day}T00:00:00Z' AND {self.text(name)} NOT LIKE '%T%')"
        )
        return is_after if ">" in op else f"NOT {is_after}"
