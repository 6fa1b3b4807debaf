"""Rules as readable text and as SQL."""

import json
from collections.abc import Sequence
from typing import Any

from bpserve.models.errors import InputError, quote
from bpserve.models.fields.categorical import CategoricalField
from bpserve.models.fields.date import DateField
from bpserve.models.fields.field import Feature
from bpserve.models.fields.schema import Schema
from bpserve.models.fields.values import FIRST_CATEGORY
from bpserve.models.rules.conditions import Condition, named_codes, place_of
from bpserve.models.rules.rule_list import RuleList
from bpserve.models.table.cells import Label, Scalar


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def condition_text(condition: Condition) -> str:
    name, op, value = condition["field"], condition["op"], condition.get("value")
    name = name if name.isprintable() else _shown(name)
    if op == "contains":
        return f"{name} contains {_shown(value)}"
    if not isinstance(value, list):
        return f"{name} {op.replace('_', ' ')}" if value is None else f"{name} {op} {value}"
    if len(value) == 1:
        return f"{name} {'is' if op == 'in' else 'is not'} {_shown(value[0])}"
    return f"{name} is {'one' if op == 'in' else 'none'} of {', '.join(map(_shown, value))}"


def as_text(rules: RuleList, _schema: Schema, classes: Sequence[Label]) -> str:
    lines = []
    for number, rule in enumerate(rules.documents(classes), 1):
        outcome = f"{_shown(rule['then'])}  ({rule['support']} rows, {rule['precision']:.0%} right)"
        conditions = " AND ".join(map(condition_text, rule["if"]))
        lines.append(
            f"{number}. IF {conditions} THEN {outcome}" if conditions else f"ELSE {outcome}"
        )
    return "\n".join(lines) + (
        f"\n\nThe first rule that matches wins. The rules agree with the network on "
        f"{rules.fidelity:.1%} of rows and are right on {rules.accuracy:.1%} "
        f"({rules.evaluated_on.replace('_', ' ')}).\n"
    )


def as_sql(rules: RuleList, schema: Schema, classes: Sequence[Label]) -> str:
    """One expression in standard SQL."""
    lines = ["CASE /* Categories match as they were spelt in training; missing values are NULL. */"]
    for rule in rules.rules:
        tests = [_sql_test(one, schema.features[place_of(one, schema)]) for one in rule.conditions]
        lines.append(f"  WHEN {' AND '.join(tests)} THEN {_literal(classes[rule.then])}")
    default = _literal(classes[rules.default.then])
    lines.append(f"  ELSE {default}" if rules.rules else f"  WHEN 1 = 1 THEN {default}")
    return "\n".join([*lines, "END\n"])


def _literal(value: Any) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return str(value).upper() if isinstance(value, bool) else repr(value)


def _sql_test(condition: Condition, feature: Feature) -> str:
    field = feature.field
    if not field.is_portable or feature.name != field.name:
        raise InputError(
            "rules_unsupported",
            f"SQL cannot express the test of {quote(feature.name)}, from a {field.kind} field. "
            'Use the rules as JSON, or train with "portable": true.',
        )
    column = '"' + field.name.replace('"', '""') + '"'
    op, value = condition["op"], condition.get("value")
    if op in ("is_missing", "is_present"):
        return f"{column} IS {'NULL' if op == 'is_missing' else 'NOT NULL'}"
    if isinstance(field, DateField) and field.numbering:
        value = field.as_number(value)
    if isinstance(value, list):
        field = named_codes(feature)
        listed = ", ".join(map(_literal, _spellings(field, list(map(field.code_of, value)))))
        return f"{column} {'IN' if op == 'in' else 'NOT IN'} ({listed})"
    if isinstance(value, str) and "T" in value:  # timestamps are kept with either separator
        column, value = f"REPLACE(CAST({column} AS TEXT), 'T', ' ')", value.replace("T", " ")
    return f"{column} {op} {_literal(value)}"


def _spellings(field: CategoricalField, codes: list[int]) -> list[Scalar]:
    shown = [field.categories[code - FIRST_CATEGORY] for code in codes]
    spelt = [text for text, code in field.spellings.items() if code in codes]
    return list(dict.fromkeys([*shown, *spelt]))
