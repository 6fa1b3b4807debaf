"""For `target_accuracy`: rows that training never sees, and that only the final model scores."""

import math
from dataclasses import dataclass

import numpy as np

from bpserve.models.arrays import Ints
from bpserve.models.errors import Diagnostics
from bpserve.models.fields.ranges import RangeCheck, ranges_of
from bpserve.models.limits import Limits
from bpserve.models.table.columns import Table
from bpserve.models.targets.sureness import Sure, fewest_rows, find_sure, most_promising
from bpserve.models.targets.target import Target
from bpserve.models.training.calibration import Calibrated
from bpserve.models.training.dataset import Dataset
from bpserve.models.training.splits import choose_splitter
from bpserve.models.training.trainer import Trainer

_MOST_SHARE = 0.25
_EXPECTED_ERRORS = 40  # among the reserved rows at the target; more prove a wider coverage
_USUAL_ROWS = 2_000


@dataclass(frozen=True)
class CalibrationSet:
    target: float
    table: Table
    truth: Target
    groups: Ints

    def sure(self, final: Calibrated, trainer: Trainer, diagnostics: Diagnostics) -> Sure | None:
        classifier, ignored = final.classifier, Diagnostics(every_error=True)
        schema, guide = classifier.schema, final.out_of_fold
        values = schema.read(self.table, ignored, trainer.limits, trainer.runtime.sentence_encoder)
        confidence, right = self.truth.judge(classifier.probabilities(values), classifier.cutoff)
        check = RangeCheck.over(schema, ranges_of(schema, final.values))
        if (unusual := check.unusual(values, ignored)) is not None:
            confidence[unusual] = 0
        # Training's own held-out rows say where to start.
        judged = guide.target.judge(guide.probabilities, classifier.cutoff)
        start = most_promising(self.target, *judged, len(right))
        sure = find_sure(self.target, start, confidence, right, self.groups)
        if sure is None:
            surest = np.argsort(-confidence)[: math.ceil(start * len(right))]
            diagnostics.warn(
                "target_not_reached",
                f"target_accuracy {self.target:g} is out of reach, or too few rows can prove it: "
                f"of {len(right):,} reserved rows, the surest {len(surest):,} were "
                f"{right[surest].mean():.1%} right. No answer will be marked as sure or unsure. "
                "Lower the target, or send more rows.",
            )
        return sure


def with_calibration_set(
    data: Dataset, limits: Limits, diagnostics: Diagnostics
) -> tuple[Dataset, CalibrationSet | None]:
    target, rows = data.options.target_accuracy, len(data)
    if target is None:
        return data, None
    share = min(max(_EXPECTED_ERRORS / (1 - target), _USUAL_ROWS) / rows, _MOST_SHARE)
    splitter = choose_splitter(data, limits)
    (fold,) = splitter.folds(1, share, np.random.default_rng([data.options.seed, 1]))
    reserved = fold.held_out[np.unique(splitter.duplicates[fold.held_out], return_index=True)[1]]
    keeps_classes = data.target.take(fold.training).counts.all()
    if len(reserved) < fewest_rows(target) or not keeps_classes:
        diagnostics.warn(
            "target_not_reached",
            f"There are too few rows for target_accuracy {target:g}: it takes at least "
            f"{math.ceil(fewest_rows(target) / _MOST_SHARE):,} distinct ones, with every class "
            "among the earlier ones. No answer will be marked as sure or unsure.",
        )
        return data, None
    table = data.source.take(data.source_rows[reserved])
    calibration_set = CalibrationSet(
        target, table, data.target.take(reserved), splitter.groups[reserved]
    )
    return data.take(fold.training), calibration_set
