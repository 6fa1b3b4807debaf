"""Target encoding: what a category's rows say of the classes, as a few inputs."""

import numpy as np

from bpserve.models.arrays import Floats, Ints

INNER_FOLDS = 10
"""A training row is encoded from the other folds; more of them lose fewer rows, but take longer."""

_MOST_INPUTS = 32  # more classes than this are projected down
_PRIOR_ROWS = 3  # pulls a rare category's evidence towards none
_HALF_TRUSTED_ROWS = 10


class TargetEncoder:
    def __init__(self, labels: Ints, class_count: int, rng: np.random.Generator) -> None:
        self._labels, self._class_count = labels, class_count
        self._projection: Floats = np.eye(class_count)[:, 1 if class_count == 2 else 0 :]
        if class_count > _MOST_INPUTS:
            self._projection = rng.normal(size=(class_count, _MOST_INPUTS))
        self.width = self._projection.shape[1] + 1

    def table(self, codes: Ints, code_count: int, rows: Ints) -> Floats:
        """[codes, width], from these rows: how much likelier than usual each class is, and on how
        many rows that rests."""
        return _inputs(self._tally(codes[rows], code_count, rows, self._targets(rows)))

    def by_row(self, codes: Ints, code_count: int, rows: Ints, inner_folds: Ints) -> Floats:
        """[all rows, width], from these rows. Each of them is encoded without its own inner fold,
        or the network would learn to read its label there."""
        targets = self._targets(rows)
        tallies = self._tally(codes[rows], code_count, rows, targets)
        encoded = _inputs(tallies).astype(np.float16)[codes]
        for fold in range(INNER_FOLDS):
            own = rows[inner_folds[rows] == fold]
            present, places = np.unique(codes[own], return_inverse=True)
            others = tallies[present] - self._tally(places, len(present), own, targets)
            encoded[own] = _inputs(others)[places]
        return encoded

    def _targets(self, rows: Ints) -> Floats:
        """[classes, inputs], centred on these rows' mean."""
        prior = (np.bincount(self._labels[rows], minlength=self._class_count) + 0.01) / len(rows)
        prior /= prior.sum()
        targets: Floats = self._projection - prior @ self._projection
        return (
            targets if self._class_count > _MOST_INPUTS else targets / np.sqrt(prior @ targets**2)
        )

    def _tally(self, codes: Ints, code_count: int, rows: Ints, targets: Floats) -> Floats:
        labels = self._labels[rows]
        sums = [np.bincount(codes, column[labels], code_count) for column in targets.T]
        return np.column_stack([*sums, np.bincount(codes, minlength=code_count)])


def _inputs(tallies: Floats) -> Floats:
    counts = tallies[:, -1:]
    evidence = np.arcsinh(2 * tallies[:, :-1] / (counts + _PRIOR_ROWS))
    return np.hstack([evidence, counts / (counts + _HALF_TRUSTED_ROWS)]).astype(np.float32)


def leave_one_out_means(codes: Ints, targets: Floats) -> Floats:
    """For each row, the mean target of the other rows with its code, drawn towards zero."""
    sums = np.column_stack([np.bincount(codes, target) for target in targets.T])
    means: Floats = (sums[codes] - targets) / (np.bincount(codes)[codes, None] + 2)
    return means
