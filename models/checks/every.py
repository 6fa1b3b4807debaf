"""Running the checks, in the order in which their warnings are listed."""

from bpserve.models.checks import baseline, leaks, new_groups, rare_classes, time_order
from bpserve.models.checks.evidence import Check, Evidence, Finding

_CHECKS: list[Check] = [
    rare_classes.check,
    baseline.check,
    time_order.check,
    new_groups.check,
    leaks.check,
]


def run_checks(evidence: Evidence) -> list[Finding]:
    return [finding for check in _CHECKS for finding in check(evidence)]
