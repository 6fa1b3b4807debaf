"""What every kind of field can do. Each kind is a subclass, in a module of its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NotRequired, Self

import msgspec
import numpy as np
from typing_extensions import TypedDict

from bpserve.models.arrays import Bools, Floats
from bpserve.models.encoding.encoder import Budget, Encoding
from bpserve.models.encoding.values import MISSING, Form
from bpserve.models.errors import Diagnostics
from bpserve.models.fields.column_stats import ColumnStats
from bpserve.models.fields.crosses import Cross
from bpserve.models.fields.profile import Profile, Shift
from bpserve.models.fields.sentences import SentenceEncoder, no_sentence_encoder
from bpserve.models.table.calendar import CycleName
from bpserve.models.table.cells import Scalar
from bpserve.models.table.columns import Column, Conventions


class FieldReport(TypedDict):
    name: str
    kind: str
    required: bool
    reason: NotRequired[str]
    length: NotRequired[int]
    category_count: NotRequired[int]
    categories: NotRequired[list[Scalar]]
    decimal: NotRequired[str]
    unit: NotRequired[str]
    keys: NotRequired[list[str]]
    encoder_checksum: NotRequired[str]
    also_categorical: NotRequired[bool]
    short_form: NotRequired[str]
    date_order: NotRequired[str]
    two_digit_years: NotRequired[list[int]]


@dataclass(slots=True)
class Reading:
    """What reading a column may need besides its cells."""

    rows: int
    conventions: Conventions
    diagnostics: Diagnostics
    sentence_encoder: Callable[[], SentenceEncoder] = no_sentence_encoder
    already_read: dict[str, Any] | None = None
    """For the training rows, the columns that were read when their fields were fitted."""

    @property
    def warns(self) -> bool:
        """Nothing in the training rows is unexpected."""
        return self.already_read is None


class Field(msgspec.Struct, frozen=True, dict=True, kw_only=True, tag_field="kind"):
    """What a version remembers of one column: enough to read new cells exactly as in training."""

    name: str
    has_missing: bool = False

    datatype: ClassVar[str] = "BYTES"
    """In the Open Inference Protocol, and in ONNX."""
    example: ClassVar[str] = ""
    """What to type for it in a form."""
    is_optional: ClassVar[bool] = False
    """Whether a record may leave it out, even if no training record did."""
    is_portable: ClassVar[bool] = True
    """Whether the option `portable` allows it."""

    @property
    def reading_cost(self) -> int:
        """The time that its slowest cells take to read, roughly, in microseconds."""
        return 60

    @property
    def gathers(self) -> bool:
        """Whether it takes the keys under its name that are no fields of their own."""
        return False

    @property
    def needs(self) -> set[str]:
        """The other fields that its features are computed from."""
        return set()

    @cached_property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def width(self) -> int:
        """How many values it takes in a tensor's row."""
        return 1

    @classmethod
    def recognises(cls, stats: ColumnStats) -> bool:
        """Whether a training column is of this kind, given that no kind listed earlier took it."""
        raise NotImplementedError

    @classmethod
    def fit(cls, stats: ColumnStats) -> Self:
        """Raises UselessFieldError for a column that has nothing to teach."""
        raise NotImplementedError

    def related(self, others: Sequence["Field"], numbers: dict[str, Any]) -> Self:
        """The same field, with any features that it has together with others. `numbers` holds the
        training values of the fields that are one number."""
        return self

    def features(self) -> list["Feature"]:
        raise NotImplementedError

    def read(self, column: Column, reading: Reading) -> Sequence[Any]:
        """A column of values for each feature. A bad cell is reported, and is missing."""
        raise NotImplementedError

    @classmethod
    def read_all(
        cls, fields: Sequence[Self], columns: Sequence[Column], reading: Reading
    ) -> Sequence[Any]:
        """`read` for all of a schema's fields of this kind, which a kind may do in one step."""
        pairs = zip(fields, columns, strict=True)
        return [part for field, column in pairs for part in field.read(column, reading)]

    def fit_encoding(self, feature: "Feature", column: Any, budget: Budget) -> Encoding:
        """How a feature enters the network. This sees no label."""
        raise NotImplementedError

    def tokens(self, value: Any) -> list[str]:
        """The words or tags in one record's text or bag."""
        raise NotImplementedError

    def token_from_rule(self, value: Any) -> str:
        """What a rule's `contains` looks for there."""
        raise NotImplementedError

    def strongest_tokens(
        self, value: Any, encoding: Any, inputs: Any, amounts: Any
    ) -> dict[str, float] | None:
        """One record's words or tags, with their shares of an amount for each of its inputs. A
        feature's dense inputs are numbered before its sparse ones."""
        return None

    def profile(self, columns: Sequence[Any]) -> Profile:
        """A histogram of the training rows' features, for `shift` to compare with."""
        raise NotImplementedError

    def shift(self, profile: Profile, columns: Sequence[Any], cells: Column) -> Shift:
        """How new rows fall into the profile's bins."""
        raise NotImplementedError

    @staticmethod
    def allowing_for_time(old: Floats, new: Floats) -> Floats:
        """New rows' shares, without any shift that the mere passing of time brings."""
        return new

    def details(self) -> dict[str, Any]:
        """What the version's report says of it, besides its name and kind."""
        return {}

    def to_onnx(self, graph: Any, encodings: Sequence[Any]) -> list[str] | None:
        """The nodes that hold each feature's inputs, or None if ONNX cannot read this field."""
        return None

    def check(self) -> None:
        """Raises ValueError unless a field from outside is consistent."""


@dataclass(frozen=True)
class Feature:
    """One value that a field gives each record."""

    field: Field
    form: Form
    size: int = 1
    """A vector's length, or how many codes there are."""
    name: str | None = None
    """What rules call it; None if they cannot test it."""
    terms: tuple[tuple[str, float], ...] = ()
    """For a number that is not read but computed: the fields to add up, each with a factor."""
    cycle: CycleName | None = None
    """Makes it that sum's place in a cycle of the calendar."""
    cross: Cross | None = None
    """For a code that is not read but looked up."""

    @property
    def sources(self) -> list[str]:
        """The fields that it is computed from, if it is."""
        return [name for name, _ in (self.terms if self.cross is None else self.cross.sources)]

    def is_missing(self, column: Any) -> Bools:
        if column.dtype == object:
            return ~np.fromiter(map(bool, column), bool, len(column))
        missing: Any = column == MISSING if self.form == "code" else np.isnan(column)
        is_missing: Bools = missing if missing.ndim == 1 else missing.all(axis=1)
        return is_missing
