"""Rules and their derivation as readable text."""

import json
from collections.abc import Sequence

from bpserve.models.rules.conditions import Condition
from bpserve.models.rules.rule_list import RuleList
from bpserve.models.table.cells import Label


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


def as_text(rules: RuleList, classes: Sequence[Label]) -> str:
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
        f"({rules.evaluated_on.replace('_', ' ')}). Method: {rules.method}.\n"
    )


def derivation_text(rules: RuleList, classes: Sequence[Label]) -> str:
    if (derivation := rules.derivation) is None:
        return "These rules have no derivation: they come from the search alone.\n"
    lines = []
    for unit in derivation.units:
        source = "enumerated" if unit["exact"] else "searched for"
        lines.append(f"Unit {unit['unit']} of hidden layer {derivation.layer} (rules {source})")
        for index, centre in enumerate(unit["centres"]):
            low, high = [None, *unit["edges"], None][index : index + 2]
            span = (f"from {low}, " if low is not None else "") + (
                f"below {high}, " if high is not None else ""
            )
            lines.append(f"  cluster {index}: activations {span}taken as {centre:.3g}")
        for rule in unit["rules"]:
            conditions = " AND ".join(map(condition_text, rule["if"]))
            lines.append(f"  IF {conditions} THEN cluster {rule['then']}")
        lines += [f"  ELSE cluster {unit['default']}", ""]
    lines.append(f"Classes, which agree with the network on {derivation.fidelity:.1%} of rows")
    for clusters, then in derivation.table.rows:
        tests = (
            f"unit {at} is in cluster {one}" for at, one in enumerate(clusters) if one is not None
        )
        lines.append(f"  IF {' AND '.join(tests)} THEN {_shown(classes[then])}")
    lines += [f"  ELSE {_shown(classes[derivation.table.default])}", ""]
    if rules.method == "search":
        lines += ["The search found a better list than the one that follows from these.", ""]
    return "\n".join(lines)
