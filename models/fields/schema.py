"""A model's fields, and how any table is bound to them by name and read."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple, cast

import numpy as np

from bpserve.models.arrays import Floats, Ints
from bpserve.models.encoding.values import FORMS, Values
from bpserve.models.errors import Diagnostics, nearest, quote
from bpserve.models.fields.crosses import Cross, Source
from bpserve.models.fields.field import Feature, Field, FieldReport, Reading
from bpserve.models.fields.kinds import AnyField
from bpserve.models.fields.sentences import SentenceEncoder, no_sentence_encoder
from bpserve.models.limits import Limits
from bpserve.models.table.calendar import CYCLES
from bpserve.models.table.cells import ABSENT, loose_name
from bpserve.models.table.columns import (
    Column,
    Conventions,
    Table,
    cells_of,
    fill_absent,
    find_column,
    has_absent,
)
from bpserve.models.table.nesting import OTHER_KEYS, gathered, parents, with_objects_parsed

_SPELLING_HINTS = 10  # each compares a name with the unknown ones


class _Group(NamedTuple):
    """The used fields of one kind, which are read together."""

    fields: list[Field]
    columns: list[int]
    features: list[int]
    """Where each of the features that they give stands in `Schema.features`."""


@dataclass(frozen=True)
class Schema:
    fields: list[AnyField]
    defaults: dict[str, Any] = field(default_factory=dict)
    earlier_orders: list[list[str]] = field(default_factory=list)
    """How earlier versions bound rows without names, for widths that this one has no use for."""
    crosses: list[Cross] = field(default_factory=list)

    @cached_property
    def _features_by_name(self) -> dict[str, list[Feature]]:
        """Sorted, so that the order of keys or columns cannot change the model."""
        ordered = sorted(self.fields, key=lambda field: (loose_name(field.name), field.name))
        by_name = {field.name: features for field in ordered if (features := field.features())}
        for cross in self.crosses:
            own = by_name[cross.sources[0][0]]
            own.append(Feature(own[0].field, "code", cross.code_count, cross=cross))
        return by_name

    @cached_property
    def features(self) -> list[Feature]:
        features = [feature for own in self._features_by_name.values() for feature in own]
        return sorted(features, key=lambda feature: FORMS.index(feature.form))

    @cached_property
    def used_fields(self) -> list[Field]:
        return list({feature.field.name: feature.field for feature in self.features}.values())

    @cached_property
    def used_names(self) -> tuple[str, ...]:
        return tuple(field.name for field in self.used_fields)

    @cached_property
    def positional_fields(self) -> list[Field]:
        return [field for field in self.fields if field.kind != "ignored"]

    @cached_property
    def names_by_width(self) -> dict[int, list[str]]:
        """For a row without names, which has all of the ignored fields or none."""
        orders = self.positional_fields, self.fields
        own = [[field.name for field in fields] for fields in orders]
        return {len(names): names for names in [*self.earlier_orders, *own]}

    @cached_property
    def reading_cost(self) -> int:
        return sum(field.reading_cost for field in self.used_fields)

    @cached_property
    def places(self) -> list[list[int]]:
        """For each used field, where its features stand in `features`, in its own order."""
        place = {id(feature): index for index, feature in enumerate(self.features)}
        by_name = self._features_by_name
        return [[place[id(feature)] for feature in by_name[name]] for name in self.used_names]

    @cached_property
    def owners(self) -> Ints:
        """For each feature, the index of its field in `used_fields`."""
        index = {name: at for at, name in enumerate(self.used_names)}
        return np.array([index[feature.field.name] for feature in self.features], np.intp)

    @cached_property
    def places_by_rule_name(self) -> dict[str, dict[str, int]]:
        """For each name that rules use, the place of its feature of each form."""
        places: dict[str, dict[str, int]] = {}
        for place, feature in enumerate(self.features):
            if feature.name is not None:
                places.setdefault(feature.name, {})[feature.form] = place
        return places

    def main_place(self, places: list[int]) -> int:
        """Of a field's features, the one that is missing when the field is."""
        return max(places, key=lambda place: self.features[place].form in ("tags", "text"))

    def blanked(self, values: Values, names: Collection[str]) -> Values:
        """As if no record had these fields."""
        if not names:
            return values
        nulls = [(None,)] * len(self.used_fields)
        nothing = self.read_bound(nulls, Reading(1, Conventions(), Diagnostics())).columns()
        parts = [
            blank.repeat(len(values), axis=0)
            if feature.field.name in names or any(name in names for name in feature.sources)
            else column
            for feature, column, blank in zip(self.features, values.columns(), nothing, strict=True)
        ]
        return self.values_of(parts, len(values))

    def by_field(self, per_feature: Sequence[Any]) -> list[list[Any]]:
        """Something that each feature has, gathered for each used field."""
        return [[per_feature[place] for place in places] for places in self.places]

    def field_named(self, name: str) -> Field | None:
        """The exact match, or else the only field that differs just in case and spaces."""
        candidates = self._by_loose_name.get(loose_name(name), {})
        found = find_column(name, candidates)
        return None if found is None else candidates[found]

    @cached_property
    def _by_loose_name(self) -> dict[str, dict[str, Field]]:
        fields: dict[str, dict[str, Field]] = defaultdict(dict)
        for one in self.fields:
            fields[loose_name(one.name)][one.name] = one
        return dict(fields)

    def is_required(self, field: Field) -> bool:
        is_used = field.name in self._features_by_name
        may_lack = field.is_optional or field.has_missing or field.name in self.defaults
        return is_used and not may_lack

    def describe(self) -> list[FieldReport]:
        return [
            cast(
                FieldReport,
                {"name": one.name, "kind": one.kind, "required": self.is_required(one)}
                | one.details(),
            )
            for one in self.fields
        ]

    def read(
        self,
        table: Table,
        diagnostics: Diagnostics,
        limits: Limits,
        sentence_encoder: Callable[[], SentenceEncoder] = no_sentence_encoder,
    ) -> Values:
        """Read a table's cells. A bad one goes to `diagnostics` and is read as missing."""
        reading = Reading(table.rows, table.conventions, diagnostics, sentence_encoder)
        return self.read_bound(self.bind(table, diagnostics, limits), reading)

    @cached_property
    def _groups(self) -> list[_Group]:
        ordered = sorted(enumerate(self.used_fields), key=lambda pair: pair[1].kind)
        groups = []
        for _, pairs in groupby(ordered, lambda pair: pair[1].kind):
            columns, fields = map(list, zip(*pairs, strict=True))
            places = [
                place
                for column in columns
                for place in self.places[column]
                if not self.features[place].sources
            ]
            groups.append(_Group(fields, columns, places))
        return groups

    @cached_property
    def _counts(self) -> tuple[int, int, int]:
        """The numbers and the codes among the features, and the cells in a record."""
        forms = [feature.form for feature in self.features]
        cells = sum(feature.size if feature.form == "vector" else 1 for feature in self.features)
        return forms.count("number"), forms.count("code"), cells

    @cached_property
    def _computed(self) -> list[tuple[int, list[tuple[int, float]]]]:
        first = {name: places[0] for name, places in zip(self.used_names, self.places, strict=True)}
        return [
            (place, [(first[name], factor) for name, factor in feature.terms])
            for place, feature in enumerate(self.features)
            if feature.terms
        ]

    @cached_property
    def _crossed(self) -> list[tuple[int, Cross, list[int]]]:
        first: dict[Source, int] = {}
        for place, feature in enumerate(self.features):
            if not feature.sources:
                first.setdefault((feature.field.name, feature.form), place)
        return [
            (place, feature.cross, [first[source] for source in feature.cross.sources])
            for place, feature in enumerate(self.features)
            if feature.cross
        ]

    def read_bound(self, columns: Sequence[Column], reading: Reading) -> Values:
        block, numbers = None, self._counts[0]
        parts: list[Any] = [None] * len(self.features)
        for fields, places, features in self._groups:
            own = columns if len(places) == len(columns) else [columns[at] for at in places]
            read = fields[0].read_all(fields, own, reading)
            if isinstance(read, np.ndarray) and len(read) == numbers:
                block = read  # taking it apart and stacking it again would double the time
            else:
                for place, part in zip(features, read, strict=True):
                    parts[place] = part
        for place, terms in self._computed:
            total: Any = sum(factor * np.asarray(parts[source]) for source, factor in terms)
            cycle = self.features[place].cycle
            parts[place] = total if cycle is None else CYCLES[cycle].place(total)
        for place, cross, sources in self._crossed:
            columns = [
                block[at] if block is not None and at < numbers else parts[at] for at in sources
            ]
            parts[place] = cross.codes(columns)
        return self.values_of(parts, reading.rows, block)

    def values_of(self, parts: list[Any], rows: int, block: Floats | None = None) -> Values:
        """From a column for each feature. `block` holds all the numbers, if they are in one."""
        numbers, codes, _ = self._counts
        if block is None:
            block = np.array(parts[:numbers], np.float64).reshape(numbers, rows)
        coded = np.array(parts[numbers : numbers + codes], np.int32).reshape(codes, rows)
        return Values(block.T, coded.T, parts[numbers + codes :])

    @cached_property
    def _leaves(self) -> frozenset[str]:
        """The loose names of the used fields that have no field nested in them."""
        nesting = {parent for name in self._by_loose_name for parent in parents(name)}
        return frozenset(map(loose_name, self.used_names)) - nesting

    @cached_property
    def object_names(self) -> frozenset[str]:
        """The loose names of the objects that used fields lie in. A cell may hold one as JSON."""
        above = {parent for name in self.used_names for parent in parents(loose_name(name))}
        return frozenset(
            above - {loose_name(one.name) for one in self.used_fields if not one.gathers}
        )

    @cached_property
    def _is_flat(self) -> bool:
        """Whether a table that has each used field's exact name needs no further look."""
        names = map(loose_name, self.used_names)
        return self._leaves.issuperset(names) and OTHER_KEYS not in self.used_names

    def bind(self, table: Table, diagnostics: Diagnostics, limits: Limits) -> Sequence[Column]:
        """The column of each used field."""
        limits.check("records", table.rows, "records")
        limits.check("cells", table.rows * self._counts[2], "cells (records times fields)")
        if table.strays:
            table.reject_strays(diagnostics)
        if not table.ragged and self._is_flat:
            try:
                return list(map(table.columns.__getitem__, self.used_names))
            except KeyError:
                pass
        if self.object_names:
            names = [name for name in table.columns if loose_name(name) in self.object_names]
            table = with_objects_parsed(table, names)
        table = table.flattened(limits, self._leaves)
        columns = dict(table.columns)
        strangers = []
        for name in sorted(table.columns.keys() - self._features_by_name.keys()):
            meant = self.field_named(name)
            if meant is None:
                strangers.append(name)
            elif meant.name not in columns:
                columns[meant.name] = columns[name]
            elif meant.name != name:
                columns[meant.name] = fill_absent(columns[meant.name], columns[name])
        if self._gatherers:
            strangers = self._gather(strangers, columns, table)
        nothing = (ABSENT,) * table.rows
        bound, hints = [], _SPELLING_HINTS
        for used in self.used_fields:
            column = columns.get(used.name, nothing)
            if has_absent(column):
                hints -= 1
                column = self._without_absent(
                    used, column, table, strangers * (hints > 0), diagnostics
                )
            bound.append(column)
        return bound

    @cached_property
    def _gatherers(self) -> dict[str, str]:
        return {loose_name(field.name): field.name for field in self.used_fields if field.gathers}

    def _gather(self, strangers: list[str], columns: dict[str, Column], table: Table) -> list[str]:
        """Give each unknown key to the nearest field above it that gathers. Returns the others."""
        taken: dict[str | None, list[str]] = {
            name: [] for name in (*self._gatherers.values(), None)
        }
        for name in strangers:
            above = (
                self._gatherers.get(one) for one in (*parents(loose_name(name))[::-1], OTHER_KEYS)
            )
            taken[next(filter(None, above), None)].append(name)
        for into, names in taken.items():
            if into is not None and (names or into not in columns):
                objects = gathered(columns, names, table.rows, into)
                columns[into] = fill_absent(columns[into], objects) if into in columns else objects
        return taken[None]

    def _without_absent(
        self,
        field: Field,
        column: Column,
        table: Table,
        strangers: list[str],
        diagnostics: Diagnostics,
    ) -> Column:
        stranger = nearest(field.name, strangers, cutoff=0.75) if strangers else None
        hint = "" if stranger is None else f" Is {quote(stranger)} a misspelling of it?"
        cells = cells_of(column)
        if self.is_required(field):
            message = f"this field is required; send null if its value is unknown.{hint}"
            null = _rows_with_null_parent(table, field.name)
            absent = (row for row, cell in enumerate(cells) if cell is ABSENT and row not in null)
            diagnostics.reject(field.name, ((row, message) for row in absent))
        elif not (field.has_missing or field.name in self.defaults or hint):
            message = f"Field {quote(field.name)} is absent, which it never was in training."
            diagnostics.warn("absent_field", message)
        elif hint and not _rows_with_null_parent(table, field.name):
            diagnostics.warn("misspelt_field", f"Field {quote(field.name)} is absent.{hint}")
        default = self.defaults.get(field.name)
        return tuple([default if cell is ABSENT else cell for cell in cells])


def _rows_with_null_parent(table: Table, name: str) -> set[int]:
    """{"address": null} says that address.country is unknown, as plainly as a null of its own."""
    columns: dict[str, Column] = table.columns | table.objects
    found = filter(None, (find_column(parent, columns) for parent in parents(name)))
    return {row for one in found for row, cell in enumerate(cells_of(columns[one])) if cell is None}
