"""What a reader is told beforehand, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from types import TracebackType

from bpserve.models.errors import InputError, Notice
from bpserve.models.fields.numeric import NumericField
from bpserve.models.fields.schema import Schema
from bpserve.models.limits import Limits
from bpserve.models.options import TrainOptions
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
    target: str = ""
    notations: dict[str, Notation] = field(default_factory=dict)
    """How the numeric fields were written in training."""
    gatherers: frozenset[str] = frozenset()
    """The fields that take any column under their names."""

    def wants(self, name: str) -> bool:
        loose = loose_name(name)
        if self.wanted is None or loose in self.wanted:
            return True
        return bool(self.gatherers) and not self.gatherers.isdisjoint([OTHER_KEYS, *parents(loose)])

    @classmethod
    def for_training(cls, options: TrainOptions) -> "Expected":
        text = [name for name, kind in options.fields.items() if kind != "numeric"]
        return cls(
            _loose([options.target, *options.fields]),
            _loose(text),
            target=loose_name(options.target),
        )

    @classmethod
    def for_schema(cls, schema: Schema, target: str) -> "Expected":
        """For predicting, which reads no target."""
        numeric = [field for field in schema.used_fields if isinstance(field, NumericField)]
        used, notations = (
            _loose(schema.used_names),
            {loose_name(one.name): one.notation for one in numeric},
        )
        gatherers = _loose([field.name for field in schema.used_fields if field.gathers])
        names, target = used | {loose_name(target)}, loose_name(target)
        return cls(
            names, used.difference(notations), used, frozenset(), target, notations, gatherers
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

    def passable_columns(self, limits: Limits) -> dict[str, Column]:
        return self.table.flattened(limits).columns if self.as_written is None else self.as_written

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, _kind: object, error: BaseException | None, _traceback: TracebackType | None
    ) -> None:
        if isinstance(error, InputError) and error.errors and self.lines is not None:
            for fault in error.errors:
                fault["line"] = int(self.lines[fault["record"]])
            first = error.errors[0]
            record = f"Record {first['record']}"
            error.message = error.message.replace(record, f"Line {first['line']}", 1)


def unreadable(message: str, line: int | None = None) -> InputError:
    return InputError("unreadable_file", message if line is None else f"Line {line}: {message}")
