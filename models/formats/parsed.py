"""What a reader is told beforehand, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from types import TracebackType

from bpserve.models.errors import InputError, Notice, RecordError
from bpserve.models.fields.live_schema import LiveSchema
from bpserve.models.fields.numeric import NumericField
from bpserve.models.fields.schema import Schema
from bpserve.models.limits import Limits
from bpserve.models.options import TrainOptions, remembering
from bpserve.models.table.cells import loose_name
from bpserve.models.table.columns import Column, Table
from bpserve.models.table.nesting import OTHER_KEYS, parents
from bpserve.models.table.numbers import Notation


@dataclass(frozen=True, eq=False)
class Expected:
    """Loose column names that help to read a file whose cells are all text."""

    names: frozenset[str] = frozenset()
    """The header should hold some of these."""
    text: frozenset[str] = frozenset()
    """These are never numbers, whatever they look like."""
    wanted: frozenset[str] | None = None
    """If given, no other column matters."""
    kept: frozenset[str] = frozenset()
    """These are also needed just as they were written."""
    keeps_all: bool = False
    """So is every other column, for a model that remembers its records."""
    target: str = ""
    notations: dict[str, Notation] = field(default_factory=dict)
    """How the numeric fields were written in training."""
    gatherers: frozenset[str] = frozenset()
    """The fields that take any column under their names."""

    def keeps(self, name: str) -> bool:
        return self.keeps_all or loose_name(name) in self.kept

    def wants(self, name: str) -> bool:
        loose = loose_name(name)
        if self.wanted is None or loose in self.wanted:
            return True
        return bool(self.gatherers) and not self.gatherers.isdisjoint([OTHER_KEYS, *parents(loose)])

    @classmethod
    def for_training(
        cls, options: TrainOptions, live_schema: LiveSchema | None = None
    ) -> "Expected":
        kinds = {} if live_schema is None else dict(live_schema.kinds)
        if (remember := remembering(options.remember)) and remember.id_field:
            kinds[loose_name(remember.id_field)] = "ignored"
        kinds |= {loose_name(name): kind for name, kind in options.fields.items()}
        text = [name for name, kind in kinds.items() if kind not in ("numeric", "")]
        return cls(
            _loose([options.target, *options.fields]),
            _loose(text),
            target=loose_name(options.target),
        )

    @classmethod
    def for_schema(cls, schema: Schema, target: str, keeps_all: bool = False) -> "Expected":
        """For predicting, which reads no target."""
        numeric = [field for field in schema.used_fields if isinstance(field, NumericField)]
        used = _loose(schema.used_names) | schema.object_names
        notations = {loose_name(one.name): one.notation for one in numeric}
        gatherers = _loose([field.name for field in schema.used_fields if field.gathers])
        return cls(
            names=used | {loose_name(target)},
            text=used.difference(notations),
            wanted=used,
            keeps_all=keeps_all,
            target=loose_name(target),
            notations=notations,
            gatherers=gatherers,
        )

    def keeping(self, names: Sequence[str]) -> "Expected":
        return replace(self, kept=_loose(names)) if names else self

    def with_target(self) -> "Expected":
        return replace(self, wanted=self.names)


def _loose(names: Sequence[str]) -> frozenset[str]:
    return frozenset(map(loose_name, names))


@dataclass(slots=True)
class Parsed:
    """As a context manager, it adds the file's line numbers to errors about records."""

    table: Table
    notes: list[Notice] = field(default_factory=list)
    lines: Sequence[int] | None = None
    as_written: dict[str, Column] | None = None
    sheet: str | None = None

    def passable_columns(self, limits: Limits) -> dict[str, Column]:
        return self.table.flattened(limits).columns if self.as_written is None else self.as_written

    def whole_table(self) -> Table:
        """With the columns that a sheet's reader left out, if it was told to keep them all."""
        return replace(self.table, columns=self.as_written) if self.as_written else self.table

    def add_lines(self, errors: list[RecordError]) -> None:
        if self.lines is not None:
            for fault in errors:
                fault["line"] = int(self.lines[fault["record"]])

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, _kind: object, error: BaseException | None, _traceback: TracebackType | None
    ) -> None:
        if isinstance(error, InputError) and error.errors and self.lines is not None:
            self.add_lines(error.errors)
            if error.place == f"Record {error.errors[0]['record']}":
                error.place = f"Line {error.errors[0]['line']}"


def unreadable(message: str, line: int | None = None) -> InputError:
    return InputError("unreadable_file", message if line is None else f"Line {line}: {message}")
