"""Everything that a version holds."""

from dataclasses import dataclass

from bpserve.models.classifier import Classifier
from bpserve.models.fields.profile import Profile
from bpserve.models.report import Report
from bpserve.models.rules.rule_list import RuleList


@dataclass(frozen=True, kw_only=True)
class Model(Classifier):
    target: str
    baseline: list[float]
    """The mean of each of the network's dense inputs in training, from which explanations start."""
    profiles: list[Profile]
    """One for each used field."""
    rules: RuleList | None
    report: Report
