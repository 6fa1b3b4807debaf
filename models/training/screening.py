"""Yes-or-no tests of what a field adds to the others, which settle the features that it gives.

Each is set at a bar that chance seldom clears, so none can fit the rows that are held out later.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs

from bpserve.models.arrays import Floats, Ints
from bpserve.models.encoding.tags import has_long_tail
from bpserve.models.encoding.target import leave_one_out_means
from bpserve.models.errors import Diagnostics, quote
from bpserve.models.fields.categorical import CategoricalField
from bpserve.models.fields.column_stats import ColumnStats
from bpserve.models.fields.date import DateField
from bpserve.models.fields.field import Field
from bpserve.models.fields.ignored import IgnoredField
from bpserve.models.fields.numeric import NumericField
from bpserve.models.fields.text import TextField
from bpserve.models.limits import Limits
from bpserve.models.targets.target import Target
from bpserve.models.training.dataset import Dataset
from bpserve.models.training.groups import copies
from bpserve.models.training.linear_probe import BAR, LEAST_GAIN, LinearProbe

_FEWEST_ROWS = 100  # under this the tests see nothing, so every field keeps what it has
_MOST_ROWS = 4_000
_MOST_CODE_ROWS = 30_000  # a code's evidence is its repeats, which a small sample would lose
_ROWS_FOR_EVERY_CYCLE = 30_000  # so many shrug off an idle one, and learn one too faint to test
_FEWEST_CODES = 10  # between the ends; fewer each get a piecewise-linear input anyway


def screened(data: Dataset, limits: Limits, diagnostics: Diagnostics) -> Dataset:
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(data))[:_MOST_CODE_ROWS]
    duplicates = copies(data.schema, data.values.take(rows), data.target.labels[rows])
    rows = rows[np.sort(np.unique(duplicates, return_index=True)[1])]
    if len(rows) < _FEWEST_ROWS:
        return data
    changed: dict[str, Field] = {}
    new_codes: dict[str, Any] = {}
    for field, columns in zip(
        data.schema.used_fields, data.schema.by_field(data.values.columns()), strict=True
    ):
        is_inferred = field.name not in data.options.fields
        if (
            isinstance(field, NumericField)
            and is_inferred
            and _are_codes(columns[0], data.target, rows)
        ):
            changed[field.name], new_codes[field.name] = _with_codes(
                field, columns[0], data, limits
            )
    is_led_by_columns = False
    hashed = hashed_features(data)
    has_columns = len({data.schema.owners[feature] for feature in hashed}) < len(
        data.schema.used_fields
    )
    if (hashed and len(data.schema.used_fields) > 1) or any(
        isinstance(field, DateField) for field in data.schema.used_fields
    ):
        probe = LinearProbe(data, hashed, rows[:_MOST_ROWS], rng)
        changed |= probe.without_idle_parts(keeps_cycles=len(data) >= _ROWS_FOR_EVERY_CYCLE)
        gains = {feature: probe.gain_from(feature) for feature in hashed}
        is_led_by_columns = has_columns and probe.explained() > sum(gains.values())
        if has_columns or any(gains.values()):
            changed |= _without_silent_text(data, gains, diagnostics)
    data = replace(data, is_led_by_columns=is_led_by_columns)
    return _rebuilt(data, changed, new_codes) if changed else data


def hashed_features(data: Dataset) -> list[int]:
    """The features that will have sparse inputs."""
    pairs = enumerate(zip(data.schema.features, data.values.columns(), strict=True))
    return [
        index
        for index, (feature, column) in pairs
        if feature.form == "text" or (feature.form == "tags" and has_long_tail(column))
    ]


def _without_silent_text(
    data: Dataset, gains: dict[int, float], diagnostics: Diagnostics
) -> dict[str, Field]:
    ignored: dict[str, Field] = {}
    for feature, gain in gains.items():
        field = data.schema.features[feature].field
        if not gain and isinstance(field, TextField) and field.name not in data.options.fields:
            reason = "text that adds nothing to the other fields"
            ignored[field.name] = IgnoredField(name=field.name, reason=reason)
            diagnostics.warn(
                "ignored_field",
                f"Field {quote(field.name)} is ignored: it is {reason}. Keep it with "
                f'"fields": {{"{field.name}": "text"}}.',
            )
    return ignored


def _are_codes(numbers: Floats, classes: Target, rows: Ints) -> bool:
    """Whether a row's class is told better by rows of its very value than by nearby values."""
    if (numbers[rows[:50]] % 1 > 0).any():
        return False
    # A pile at either end, such as a count's zeros, is no sign: a piece's input tells it apart.
    rows = rows[
        (numbers[rows] > np.fmin.reduce(numbers)) & (numbers[rows] < np.fmax.reduce(numbers))
    ]
    values, places, counts = np.unique(numbers[rows], return_inverse=True, return_counts=True)
    if (
        not _FEWEST_CODES <= len(values) <= len(rows) / 1.5
        or (numbers % 1 > 0).any()
        or np.abs(values).max() >= 2**53
    ):
        return False
    targets, gains, total = classes.take(rows).indicators(), np.zeros(len(rows)), 0.0
    for target in targets.T:
        sums = np.bincount(places, target)
        # The rows of the values on either side: a trend or a step would show there too.
        window = np.ones(2 * max(len(values) // 40, 1) + 1)
        nearby = (np.convolve(sums, window, "same") - sums) / (
            np.convolve(counts, window, "same") - counts + 3
        )
        left = target - nearby[places]
        own = leave_one_out_means(places, left[:, None])[:, 0]
        gains += left**2 - (left - own) ** 2
        total += float(left @ left)
    is_clear = gains.sum() > BAR * math.sqrt(len(gains)) * gains.std()
    return bool(is_clear and gains.sum() > 4 * LEAST_GAIN * total)


def _with_codes(
    field: NumericField, numbers: Floats, data: Dataset, limits: Limits
) -> tuple[Field, Any]:
    conventions, portable = data.table.conventions, data.options.portable
    stats = ColumnStats(
        field.name, numbers, True, conventions, True, None, limits, Diagnostics(), {}, portable
    )
    codes = CategoricalField.beside(stats)
    return structs.replace(field, codes=codes), codes.codes_of(numbers)


def _rebuilt(data: Dataset, changed: dict[str, Field], new_codes: dict[str, Any]) -> Dataset:
    fields: Any = [changed.get(field.name, field) for field in data.schema.fields]
    schema = replace(data.schema, fields=fields)
    pairs = zip(data.schema.features, data.values.columns(), strict=True)
    columns = {(one.field.name, one.form, one.name): column for one, column in pairs}
    columns |= {(name, "code", name): codes for name, codes in new_codes.items()}
    parts = [columns[one.field.name, one.form, one.name] for one in schema.features]
    return replace(data, schema=schema, values=schema.values_of(parts, len(data)))
