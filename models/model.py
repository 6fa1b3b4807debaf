"""Everything that a version holds."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bpserve.models.arrays import Bools, Floats, Ints
from bpserve.models.classifier import Classifier
from bpserve.models.encoding.values import Values
from bpserve.models.fields.drift import profile
from bpserve.models.fields.profile import Profile
from bpserve.models.fields.ranges import RangeCheck, Ranges, ranges_of
from bpserve.models.options import Remember, remembering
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
    ranges: Ranges | None = None
    seen: np.ndarray | None = None
    """The sorted digests of its training rows, by which a retrain's comparison leaves them out."""

    @classmethod
    def of(
        cls,
        classifier: Classifier,
        values: Values,
        baseline: Floats,
        rules: RuleList | None,
        report: Report,
    ) -> Self:
        """With what it must know of its training rows, `values`."""
        model = cls(
            **{field.name: getattr(classifier, field.name) for field in fields(classifier)},
            target=report["target"],
            baseline=baseline.tolist(),
            profiles=profile(classifier.schema, values),
            rules=rules,
            report=report,
            ranges=ranges_of(classifier.schema, values),
        )
        digests = np.unique(model.digests(values))
        # Where few rows are possible, new ones repeat them, and a digest would tell nothing.
        return replace(model, seen=digests) if len(digests) > len(values) / 4 else model

    @cached_property
    def range_check(self) -> RangeCheck:
        return RangeCheck.over(self.schema, self.ranges or {})

    @cached_property
    def remember(self) -> Remember | None:
        return remembering(self.report.get("options", {}).get("remember"))

    def are_sure(self, probabilities: Floats, answers: Ints, unusual: Bools | None) -> Bools:
        confidence = probabilities[np.arange(len(answers)), answers]
        sure: Bools = confidence >= self.report["sure"]["min_confidence"]
        sure &= answers == self.decide(probabilities)
        return sure if unusual is None else sure & ~unusual

    def digests(self, values: Values) -> Any:
        """Without its leaks, which a repaired table no longer has."""
        return self.schema.blanked(values, self.report.get("leaks", [])).digests().astype(np.uint32)

    def has_seen(self, values: Values) -> Bools | None:
        """None where it cannot tell."""
        return None if self.seen is None else np.isin(self.digests(values), self.seen)
