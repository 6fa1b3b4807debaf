"""From a training table to a schema, typed values and class indices."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from bpserve.models.arrays import NO_ROWS, Bools, Ints
from bpserve.models.encoding.values import Values
from bpserve.models.errors import (
    Diagnostics,
    InputError,
    did_you_mean,
    invalid_option,
    nearest,
    quote,
    quote_some,
)
from bpserve.models.fields.column_stats import ColumnStats, MixedUnitsError
from bpserve.models.fields.field import Reading
from bpserve.models.fields.kinds import AnyField, infer_field
from bpserve.models.fields.live_schema import LiveSchema
from bpserve.models.fields.schema import Schema
from bpserve.models.fields.sentences import SentenceEncoder, no_sentence_encoder
from bpserve.models.limits import Limits
from bpserve.models.options import Split, TrainOptions, remembering
from bpserve.models.table.cells import ABSENT, Label, is_missing, loose_name, plain
from bpserve.models.table.columns import (
    Column,
    Table,
    cells_of,
    dense,
    fill_absent,
    find_column,
    has_absent,
)
from bpserve.models.table.nesting import flattened_for_training, with_sparse_keys_gathered
from bpserve.models.targets.labels import (
    MOST_UNLABELLED,
    UNLABELLED,
    class_index,
    find_classes,
    read_labels,
)
from bpserve.models.targets.target import Target


class History(NamedTuple):
    """What a retrain knows that a first training does not."""

    live: LiveSchema | None = None
    first_sent_row: int = 0
    """The table's rows before it were remembered, and not sent with this request."""
    chosen_rows: Ints = NO_ROWS
    """These got a label because live was unsure or wrong, so they cannot judge a version."""


_NO_HISTORY = History()


@dataclass(frozen=True)
class Dataset:
    """The labelled rows of a training table."""

    target: Target
    schema: Schema
    values: Values
    table: Table
    options: TrainOptions
    """With every field name spelt as the table spells it."""
    source: Table
    """As it was sent."""
    source_rows: Ints
    history: History = _NO_HISTORY
    unsent: frozenset[str] = frozenset()
    """Fields that every training record has, but that live's callers need not send."""
    is_led_by_columns: bool = False
    """Whether its other fields say more of the class than its text and rare tags add."""

    def __len__(self) -> int:
        return len(self.target)

    @property
    def are_sent(self) -> Bools:
        return self.source_rows >= self.history.first_sent_row

    @property
    def are_fair(self) -> Bools:
        """Whether each row stands for the records that the model will be asked about."""
        return ~np.isin(self.source_rows, self.history.chosen_rows)

    def take(self, rows: Ints) -> "Dataset":
        return replace(
            self,
            target=self.target.take(rows),
            values=self.values.take(rows),
            table=self.table.take(rows),
            source_rows=self.source_rows[rows],
        )


def read_dataset(
    table: Table,
    options: TrainOptions,
    limits: Limits,
    diagnostics: Diagnostics,
    sentence_encoder: Callable[[], SentenceEncoder] = no_sentence_encoder,
    history: History | None = None,
) -> Dataset:
    source, history = table, history or _NO_HISTORY
    live_schema = history.live
    if not table.rows:
        raise InputError("no_records", "There are no records to train on.")
    table.reject_strays(diagnostics)
    diagnostics.raise_errors()
    table = flattened_for_training(table, options.target, options.fields, limits)
    if table.ragged and not options.portable:
        split = options.split or Split()
        named = [
            options.target,
            *options.fields,
            *options.defaults,
            split.time or "",
            split.group or "",
            _id_field(options) or "",
        ]
        table = with_sparse_keys_gathered(table, set(map(loose_name, named)))
    limits.check("fields", len(table.columns), "fields")
    limits.check("cells", len(table.columns) * table.rows, "cells (records times fields)")
    columns = {name: dense(column) for name, column in table.columns.items()}
    columns = _merge_spellings(columns) if table.ragged else columns
    for name in options.defaults:  # a field that only ever has its default is in no record
        if nearest(name, columns, cutoff=0.85) is None and find_column(name, columns) is None:
            columns[name] = (ABSENT,) * table.rows
    options = _respell(options, columns)
    for name, default in options.defaults.items():
        columns[name] = fill_absent(columns[name], (default,) * table.rows)
    target_column = columns.pop(options.target)
    classes = find_classes(target_column, options, limits, diagnostics)
    labels = read_labels(options.target, target_column, classes, diagnostics)
    diagnostics.raise_errors()
    labelled = _labelled_rows(labels, classes, options, diagnostics)
    options = _with_assumed_class(options, classes)
    table = Table(table.rows, columns, table.ragged, conventions=table.conventions)
    if len(labelled) < table.rows:
        table, labels = table.take(labelled), labels[labelled]

    already_read: dict[str, Any] = {}
    encoder = sentence_encoder() if options.pretrained else None
    fields = infer_fields(table, options, limits, diagnostics, already_read, encoder, live_schema)
    unsent: frozenset[str] = frozenset()
    if live_schema is not None:
        unsent = frozenset(one.name for one in fields if live_schema.may_lack(one)).difference(
            options.defaults
        )
        fields = [_optional(one) if one.name in unsent else one for one in fields]
    schema = Schema(fields, options.defaults)
    if not diagnostics.errors:
        reading = Reading(
            table.rows, table.conventions, diagnostics, sentence_encoder, already_read
        )
        values = schema.read_bound(schema.bind(table, diagnostics, limits), reading)
    for error in diagnostics.errors:
        error["record"] = int(labelled[error["record"]])
    diagnostics.raise_errors()
    _check_schema(schema, limits, sentence_encoder)
    target = Target.of(classes, labels, options)
    return Dataset(target, schema, values, table, options, source, labelled, history, unsent)


def _optional(field: AnyField) -> AnyField:
    return field if field.is_optional else structs.replace(field, has_missing=True)


def _with_assumed_class(options: TrainOptions, classes: list[Label]) -> TrainOptions:
    """With `remember.assume.label` spelt as its class is."""
    remember = remembering(options.remember)
    if remember is None or remember.assume is None or remember.assume.label is None:
        return options
    label = classes[class_index(remember.assume.label, classes, "remember.assume.label")]
    return replace(
        options, remember=replace(remember, assume=replace(remember.assume, label=label))
    )


def _id_field(options: TrainOptions) -> str | None:
    remember = remembering(options.remember)
    return None if remember is None else remember.id_field


def infer_fields(
    table: Table,
    options: TrainOptions,
    limits: Limits,
    diagnostics: Diagnostics,
    already_read: dict[str, Any],
    sentence_encoder: SentenceEncoder | None = None,
    live_schema: LiveSchema | None = None,
) -> list[AnyField]:
    """The field for each column of a flattened table."""
    fold_case = options.letter_case != "keep"
    shared = table.conventions, fold_case, options.date_order, limits, diagnostics, already_read
    fields, mixed, kinds = [], [], {} if live_schema is None else live_schema.kinds
    for name, column in table.columns.items():
        given = options.fields.get(name)
        try:
            stats = ColumnStats(
                name, dense(column), given is not None, *shared, options.portable, sentence_encoder
            )
            fields.append(infer_field(stats, given or kinds.get(loose_name(name))))
        except MixedUnitsError as error:
            mixed.append(str(error))
    if mixed:
        raise InputError(
            "mixed_units",
            f"Numbers in different units or currencies cannot be compared: {'; '.join(mixed)}. "
            'Convert each column to one unit, or name another kind for it in "fields".',
        )
    return fields if options.portable else [one.related(fields, already_read) for one in fields]


def _merge_spellings(columns: dict[str, Column]) -> dict[str, Column]:
    """Join columns such as "Age" and "age " where no record has both."""
    merged: dict[str, Column] = {}
    first_spelling: dict[str, str] = {}
    for name, column in columns.items():
        first = first_spelling.setdefault(loose_name(name), name)
        if first != name and has_absent(column):
            pairs = zip(cells_of(merged[first]), cells_of(column), strict=True)
            if all(ABSENT in pair for pair in pairs):
                merged[first] = fill_absent(merged[first], column)
                continue
        merged[name] = column
    return merged


def _respell(options: TrainOptions, columns: dict[str, Column]) -> TrainOptions:
    def spelt(name: str, option: str) -> str:
        found = find_column(name, columns)
        if found is None:
            complaint = (
                f"names the field {quote(name)}, which no record has."
                f"{did_you_mean(name, columns)} The fields are {quote_some(list(columns), 12)}."
            )
            raise invalid_option(option, complaint, "unknown_field")
        return found

    target = spelt(options.target, "target")
    fields = {spelt(name, "fields"): kind for name, kind in options.fields.items()}
    if (id_field := _id_field(options)) is not None:
        if (name := spelt(id_field, "remember.id_field")) == target:
            raise invalid_option("remember.id_field", "cannot be the target.")
        fields.setdefault(name, "ignored")
    split = options.split
    if split is not None:
        named = [name for name in (split.time, split.group) if name is not None]
        if len(named) != 1 or (name := spelt(named[0], "split")) == target:
            raise invalid_option("split", 'takes one of "time" and "group", and not the target.')
        split = Split(time=name) if split.group is None else Split(group=name)
        if split.group is not None:
            fields.setdefault(name, "ignored")
    return replace(
        options,
        target=target,
        fields=fields,
        defaults={
            spelt(name, "defaults"): _default(cell) for name, cell in options.defaults.items()
        },
        split=split,
    )


def _default(cell: Any, may_be_vector: bool = True) -> Any:
    if isinstance(cell, list) and may_be_vector:
        return [_default(item, may_be_vector=False) for item in cell]
    if isinstance(cell, list | dict):
        raise invalid_option("defaults", "takes plain values, under dotted names.")
    return None if is_missing(cell) else plain(cell)


def _labelled_rows(
    labels: Ints, classes: list[Label], options: TrainOptions, diagnostics: Diagnostics
) -> Ints:
    labelled = np.flatnonzero(labels != UNLABELLED)
    left_out = len(labels) - len(labelled)
    counted = f"{left_out} of {len(labels)} records have no {quote(options.target)}"
    if left_out > MOST_UNLABELLED * len(labels) and not options.drop_unlabelled:
        raise InputError(
            "unlabelled_records",
            f'{counted}. Send "drop_unlabelled": true to leave them out, or "defaults" to say '
            "which class an absent label means.",
        )
    if len(classes) < 2:
        raise InputError(
            "one_class",
            f"Training needs at least two classes, and {quote(options.target)} holds "
            + (f"only one class, {quote(classes[0])}." if classes else "none."),
        )
    if left_out:
        diagnostics.warn("unlabelled_records", f"{counted} and were left out.")
    return labelled


def _check_schema(
    schema: Schema, limits: Limits, sentence_encoder: Callable[[], SentenceEncoder]
) -> None:
    if not schema.used_fields:
        reasons = "".join(
            f" {quote(one['name'])}: {one['reason']}." for one in schema.describe()[:8]
        )
        raise InputError(
            "no_usable_field",
            f'There is no usable field to learn from.{reasons} "fields" can set a field\'s kind.',
        )
    diagnostics = Diagnostics()
    record = {field.name: schema.defaults.get(field.name) for field in schema.used_fields}
    schema.read(Table.from_records([record], limits), diagnostics, limits, sentence_encoder)
    for error in diagnostics.errors:
        raise invalid_option(
            "defaults", f"gives {quote(error['field'])} a bad value: {error['message']}"
        )
