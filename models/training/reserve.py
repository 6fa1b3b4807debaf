"""For `target_accuracy`: rows that training never sees, and that only the final model scores."""

import math
from dataclasses import dataclass

import numpy as np

from bpserve.models.arrays import Floats, Ints
from bpserve.models.errors import Findings
from bpserve.models.evaluation.sureness import Sure, fewest_rows, find_sure, most_promising
from bpserve.models.limits import Limits
from bpserve.models.model import Model
from bpserve.models.table.columns import Table
from bpserve.models.training.dataset import Dataset
from bpserve.models.training.loop import Runtime
from bpserve.models.training.splits import choose_splitter

_MOST_SHARE = 0.25
_EXPECTED_ERRORS = 40  # among the reserved rows at the target; more prove a wider coverage
_USUAL_ROWS = 2_000


@dataclass(frozen=True)
class Reserve:
    target: float
    table: Table
    labels: Ints
    groups: Ints

    def sure(
        self,
        model: Model,
        held_out: tuple[Floats, Ints],
        limits: Limits,
        runtime: Runtime,
        findings: Findings,
    ) -> Sure | None:
        """`held_out` has training's own probabilities and labels, which say where to start."""
        ignored = Findings(every_error=True)
        values = model.schema.read(self.table, ignored, limits, runtime.sentence_encoder)
        probabilities = model.probabilities(values)
        answers = model.decide(probabilities)
        confidence = probabilities[np.arange(len(answers)), answers]
        if (unusual := model.watch.unusual(values, ignored)) is not None:
            confidence[unusual] = 0
        guide, guide_labels = held_out
        guide_answers = model.decide(guide)
        guide_confidence = guide[np.arange(len(guide)), guide_answers]
        start = most_promising(
            self.target, guide_confidence, guide_answers == guide_labels, len(answers)
        )
        right = answers == self.labels
        sure = find_sure(self.target, start, confidence, right, self.groups)
        if sure is None:
            surest = np.argsort(-confidence)[: math.ceil(start * len(right))]
            findings.warn(
                "target_not_reached",
                f"target_accuracy {self.target:g} is out of reach, or too few rows can prove it: "
                f"of {len(right):,} reserved rows, the surest {len(surest):,} were "
                f"{right[surest].mean():.1%} right. No answer will be marked as sure or unsure. "
                "Lower the target, or send more rows.",
            )
        return sure


def with_reserve(
    data: Dataset, limits: Limits, findings: Findings
) -> tuple[Dataset, Reserve | None]:
    target, rows = data.options.target_accuracy, len(data.labels)
    if target is None:
        return data, None
    share = min(max(_EXPECTED_ERRORS / (1 - target), _USUAL_ROWS) / rows, _MOST_SHARE)
    splitter = choose_splitter(data, limits)
    (fold,) = splitter.folds(1, share, np.random.default_rng([data.options.seed, 1]))
    reserved = fold.held_out[np.unique(splitter.duplicates[fold.held_out], return_index=True)[1]]
    keeps_classes = len(np.unique(data.labels[fold.training])) == len(data.classes)
    if len(reserved) < fewest_rows(target) or not keeps_classes:
        findings.warn(
            "target_not_reached",
            f"There are too few rows for target_accuracy {target:g}: it takes at least "
            f"{math.ceil(fewest_rows(target) / _MOST_SHARE):,} distinct ones, with every class "
            "among the earlier ones. No answer will be marked as sure or unsure.",
        )
        return data, None
    table = data.source.take(data.source_rows[reserved])
    reserve = Reserve(target, table, data.labels[reserved], splitter.groups[reserved])
    return data.take(fold.training), reserve
