"""Fitting the encoding, once the rows are split.

The members share one layout of inputs, so that they can answer together. Whatever depends on a
label or on a count is fitted to each member's own training rows: its steps, its one-hot inputs and
its target encoding. So no held-out row shapes the inputs of the member that is judged on it.
"""

from dataclasses import replace
from itertools import cycle, islice

import numpy as np

from bpserve.models.arrays import NO_ROWS, Floats, Ints
from bpserve.models.encoding.categories import NO_INPUT, CategoryEncoding, is_large
from bpserve.models.encoding.encoder import Budget, Encoder
from bpserve.models.encoding.numbers import NumberEncoding, Piece
from bpserve.models.encoding.steps import find_steps
from bpserve.models.encoding.target import INNER_FOLDS, TargetEncoder
from bpserve.models.encoding.values import FIRST_CATEGORY
from bpserve.models.table.privacy import fewest_to_name
from bpserve.models.training.dataset import Dataset
from bpserve.models.training.examples import PARTS, EncodedExamples, Examples, Fold

_SAMPLE_ROWS = 50_000  # place a quantile or a step closely enough, and sort quickly
_NEARLY_ALL = 0.9  # with this share held out by nobody, one search for steps can serve every member


class FittedEncoding:
    def __init__(
        self,
        data: Dataset,
        folds: list[Fold],
        groups: Ints,
        budget: Budget,
        rng: np.random.Generator,
    ) -> None:
        """Rows in one of `groups` do not encode each other."""
        self._data = data
        rows, features = len(data), data.schema.features
        sample = np.sort(rng.permutation(rows)[:_SAMPLE_ROWS])
        pairs = zip(features, data.values.columns(), strict=True)
        encoder = Encoder.of(
            [
                _without_one_hot(feature.size)
                if feature.cross
                else feature.field.fit_encoding(
                    feature, column[sample] if feature.form == "number" else column, budget
                )
                for feature, column in pairs
            ]
        )
        self._target_encoder = TargetEncoder(data.target.labels, len(data.target.classes), rng)
        self._inner_folds = (rng.permutation(groups.max() + 1) % INNER_FOLDS)[groups]
        self._steps: list[list[tuple[int, int]]] = [[] for _ in folds]
        """For each fold, the steps that only other folds found, as (feature, piece)."""
        self.encoder = replace(
            encoder,
            numbers=self._with_steps(encoder.numbers, folds, sample)
            if budget.bins
            else encoder.numbers,
            categories=list(map(self._with_target, encoder.categories, data.values.codes.T)),
        )
        self._examples = EncodedExamples(self.encoder, data.values, data.schema.owners, data.target)
        self._examples.groups, self._examples.parts = groups, self._inner_folds % PARTS
        if names := data.unsent.intersection(data.schema.used_names):
            owners = [data.schema.used_names.index(name) for name in names]
            inputs = np.flatnonzero(np.isin(self._examples.owners, owners))
            blank = self.encoder.dense(data.schema.blanked(data.values.take(slice(1)), names))
            self._examples.unsent = inputs, blank[0, inputs]
        self._views = list(map(self._view, folds, self._steps))

    def views(self, members: int) -> list[Examples]:
        """One for each member. Where folds are fewer, members share them."""
        return list(islice(cycle(self._views), members))

    def whole(self) -> Examples:
        """The view of a member that trains on every row."""
        return self._view(self._examples.fold, [])

    def _with_steps(
        self, encodings: list[NumberEncoding], folds: list[Fold], sample: Ints
    ) -> list[NumberEncoding]:
        labels = self._data.target.labels
        row_sets = [np.bincount(fold.training, minlength=len(labels))[sample] > 0 for fold in folds]
        shared = np.logical_and.reduce(row_sets)
        row_sets = [shared] if shared.mean() >= _NEARLY_ALL else row_sets
        stepped = []
        for feature, encoding in enumerate(encodings):
            numbers = self._data.values.numbers[sample, feature]
            order = np.argsort(numbers)[: np.count_nonzero(~np.isnan(numbers))]
            found: list[set[Piece]] = [set()]
            if encoding.pieces:
                ordered, sets = numbers[order], [rows[order] for rows in row_sets]
                found = [
                    _pieces_between(encoding, ordered[places - 1], ordered[places])
                    for places in find_steps(ordered, labels[sample[order]], sets)
                ]
            steps = sorted(set.union(*found))
            for others, own in zip(self._steps, found, strict=False):
                places = enumerate(steps, len(encoding.pieces))
                others += [(feature, at) for at, step in places if step not in own]
            stepped.append(replace(encoding, pieces=encoding.pieces + steps))
        return stepped

    def _with_target(self, encoding: CategoryEncoding, codes: Ints) -> CategoryEncoding:
        """What is served comes from every row. No figure is measured with it."""
        if not is_large(count := len(encoding.one_hot)) and encoding.one_hot_count:
            return encoding
        table = self._target_encoder.table(codes, count, np.arange(len(codes)))
        return replace(encoding, target=table)

    def _view(self, fold: Fold, others_steps: list[tuple[int, int]]) -> Examples:
        encoder, rows = self.encoder, fold.training
        withheld = [[encoder.first_input("pieces", feature) + at for feature, at in others_steps]]
        targets = []
        pairs = zip(encoder.categories, self._data.values.codes.T, strict=True)
        for feature, (encoding, codes) in enumerate(pairs, len(encoder.numbers)):
            count = len(encoding.one_hot)
            fewest = np.where(np.arange(count) < FIRST_CATEGORY, 1, fewest_to_name(len(codes)))
            scarce = encoding.one_hot[np.bincount(codes[rows], minlength=count) < fewest]
            withheld.append(encoder.first_input("one_hot", feature) + scarce[scarce != NO_INPUT])
            if encoding.target.size:
                cross, inner = self._data.schema.features[feature].cross, self._inner_folds
                if cross and cross.is_whole_row:  # which only its copies can say anything of
                    inner = np.random.default_rng(0).integers(INNER_FOLDS, size=len(codes))
                targets.append(self._target_encoder.by_row(codes, count, rows, inner))
        target = (encoder.blocks["target"], np.hstack(targets)) if targets else None
        return self._examples.within(fold, np.concatenate([NO_ROWS, *withheld]).astype(int), target)


def _without_one_hot(code_count: int) -> CategoryEncoding:
    return CategoryEncoding(
        np.full(code_count, NO_INPUT, np.int32), np.zeros((code_count, 0), np.float32)
    )


def _pieces_between(encoding: NumberEncoding, lows: Floats, highs: Floats) -> set[Piece]:
    ends = zip(encoding.scaled(lows), encoding.scaled(highs), strict=True)
    return {(low, high) for low, high in ends if low < high} - set(encoding.pieces)
