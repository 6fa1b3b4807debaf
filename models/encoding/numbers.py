"""Fitting an encoder to training rows."""

import numpy as np

from bpserve.models.arrays import Floats, Ints
from bpserve.models.encoding.encoder import (
    FARTHEST,
    NO_SLOT,
    CategoryCoding,
    Encoder,
    NumberCoding,
    VectorCoding,
)
from bpserve.models.encoding.steps import class_cuts
from bpserve.models.fields.field import FIRST_CATEGORY, Field
from bpserve.models.training.dataset import Dataset

_SAMPLE_ROWS = 50_000
_MOST_SLOTS = 64
_SLOTS_BESIDE_RATES = 16
_MOST_RATES = 32
_RATE_FOLDS = 10
_DAY = 86_400.0
_YEAR = 365.2425 * _DAY
_CYCLES = {_DAY: 3, 7 * _DAY: 3, _YEAR / 12: 1, _YEAR: 2}  # period: harmonics


def fit_encoder(data: Dataset, bins: int, rng: np.random.Generator) -> tuple[Encoder, Floats]:
    """The encoder, and the "rates" inputs of the training rows.

    A row's rates come from other rows alone, or the network would learn to read its label there.
    """
    rows, class_count = len(data.labels), len(data.classes)
    sample = np.sort(rng.permutation(rows)[:_SAMPLE_ROWS])
    numbers = [
        _number_coding(field, column[sample], data.labels[sample], bins)
        for field, column in zip(data.schema.number_fields, data.values.numbers.T, strict=True)
    ]
    categories, row_rates = [], [np.zeros((rows, 0), np.float32)]
    for field, codes in zip(data.schema.category_fields, data.values.codes.T, strict=True):
        counts = np.bincount(codes, minlength=FIRST_CATEGORY + len(field.categories))
        slotted = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        rates: Floats = np.zeros((len(counts), 0), np.float32)
        if len(slotted) > _MOST_SLOTS:
            rates, own_rates = _class_rates(codes, len(counts), data.labels, class_count, rng)
            row_rates.append(own_rates)
            slotted = slotted[:_SLOTS_BESIDE_RATES]
        slots = np.full(len(counts), NO_SLOT, np.int32)
        slots[slotted] = np.arange(len(slotted))
        categories.append(CategoryCoding(slots, rates))
    vectors = [
        _vector_coding(block[sample[:: 1 + len(sample) // 10_000]]) for block in data.values.vectors
    ]
    return Encoder(numbers, categories, vectors), np.hstack(row_rates)


def _number_coding(field: Field, numbers: Floats, labels: Ints, bins: int) -> NumberCoding:
    order = np.argsort(numbers)[: np.count_nonzero(~np.isnan(numbers))]
    if not len(order):
        return NumberCoding(0.0, 1.0, field.has_gaps)
    ordered = numbers[order].clip(-1e150, 1e150)

    def quantiles(shares: Floats) -> Floats:
        return np.take(ordered, np.round(shares * (len(ordered) - 1)).astype(np.intp))

    low, lower, centre, upper, high = quantiles(np.array([0.01, 0.25, 0.5, 0.75, 0.99])).tolist()
    span = float(ordered[-1] - ordered[0])
    if low == lower and upper == high:  # two values, such as 0 and 1
        centre, scale = (low + high) / 2, (high - low) / 2 or span / 2
    else:
        scale = (upper - lower) / 1.35 or (high - low) / 3
    scale = scale if scale > 1e-150 else 1.0

    knots: Floats = np.zeros(0)
    if bins and np.count_nonzero(np.diff(ordered)) >= 2:
        knots = quantiles(np.linspace(0.002, 0.998, bins + 1))
        cuts = class_cuts(ordered, labels[order])
        knots = np.concatenate([knots, ordered[cuts - 1], ordered[cuts]])
        scaled = ((knots - centre) / scale).clip(-FARTHEST, FARTHEST)
        knots = np.unique(scaled.round(5).astype(np.float32))
    periods = _periods(ordered) if field.kind == "date" else []
    return NumberCoding(centre, scale, field.has_gaps, knots.tolist(), periods)


def _periods(ordered: Floats) -> list[float]:
    """The calendar cycles that these moments go round, and not in lock step."""
    return [
        period / harmonic
        for period, harmonics in _CYCLES.items()
        if ordered[-1] - ordered[0] >= 0.9 * period and np.ptp(ordered % period) > 0
        for harmonic in range(1, harmonics + 1)
    ]


def _vector_coding(vectors: Floats) -> VectorCoding:
    """Pixels and embeddings share one scale; a list of unlike measurements gets one for each."""
    known = ~np.isnan(vectors)
    counts = np.maximum(known.sum(axis=0), 1)
    centre = vectors.sum(axis=0, where=known, dtype=np.float64) / counts
    spread = np.sqrt(np.square(vectors - centre).sum(axis=0, where=known) / counts)
    scale = np.maximum(spread, np.median(spread)) if len(spread) > 32 else spread
    scale = np.where(scale > 1e-30, scale, 1)
    return VectorCoding(centre.astype(np.float32), scale.astype(np.float32))


def _class_rates(
    codes: Ints, code_count: int, labels: Ints, class_count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """For each code, then for each row: how much likelier than usual each class is, and on how
    many rows that rests. Many classes are projected down to a few numbers."""
    prior = np.bincount(labels, minlength=class_count) / len(labels)
    if class_count <= _MOST_RATES:
        targets = (np.eye(class_count) - prior) / np.sqrt(prior * (1 - prior))
        targets = targets[:, 1:] if class_count == 2 else targets
    else:
        targets = rng.normal(size=(class_count, _MOST_RATES))
        targets -= prior @ targets

    def tally(rows: Ints) -> Floats:
        sums = [np.bincount(codes[rows], column[labels[rows]], code_count) for column in targets.T]
        return np.column_stack([*sums, np.bincount(codes[rows], minlength=code_count)])

    def rates(tallies: Floats) -> Floats:
        counts = tallies[:, -1:]
        evidence = np.arcsinh(2 * tallies[:, :-1] / (counts + 3))
        return np.hstack([evidence, counts / (counts + 10)]).astype(np.float32)

    everything = tally(np.arange(len(codes)))
    row_rates = np.empty((len(codes), targets.shape[1] + 1), np.float32)
    for fold in np.array_split(rng.permutation(len(codes)), _RATE_FOLDS):
        row_rates[fold] = rates((everything - tally(fold))[codes[fold]])
    return rates(everything), row_rates
