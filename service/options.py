"""The options that only a server's requests have."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StrictBool,
)

from bpserve.models.options import (
    CommaSeparated,
    FileOptions,
    Options,
    PredictOptions,
    TrainOptions,
)
from bpserve.models.rules.sql import Dialect
from bpserve.models.validation import validate, without_nulls

DEFAULT_MODEL = "default"
LIVE = "live"

_LONGEST_REMEMBERED = 200

Kind = TypeVar("Kind")


def checked_name(name: str) -> str:
    # Normalising takes quadratic time, and joins at most four characters into one.
    name = unicodedata.normalize("NFC", name[: 4 * 64 + 1])
    # Marks count as letters: Hindi and Thai cannot be written without them.
    letters = "".join("a" if unicodedata.category(char)[0] == "M" else char for char in name[1:65])
    if len(name) > 64 or not re.fullmatch(r"[^\W_][\w.-]*", name[:1] + letters):
        raise ValueError(
            "a name is 1 to 64 letters, digits, '_', '-' or '.', and starts with a letter or digit"
        )
    return name


def checked_reference(version: object) -> int | str:
    """A version number, or else an alias."""
    if isinstance(version, str):
        if not (version.isascii() and version.isdigit() and len(version) < 10):
            return checked_name(version)
        version = int(version)
    if type(version) is not int or not 0 <= version < 2**31:
        raise ValueError("a version is a number or an alias")
    return version


Name = Annotated[str, AfterValidator(checked_name)]
Reference = Annotated[int | str, BeforeValidator(checked_reference)]
Check = Literal[
    "target_changed",
    "classes_changed",
    "fields_changed",
    "too_few_rows",
    "worse_than_live",
    "labels_disagree",
    "likely_leak",
    "feature_lost",
    "live_moved",
]
Checks = Annotated[list[Check], CommaSeparated()]


@dataclass(frozen=True, kw_only=True)
class TrainRequest(FileOptions, TrainOptions):
    model: Name = DEFAULT_MODEL
    promote: bool | Literal["auto"] = "auto"
    """Whether `live` moves to the new version; "auto" moves it unless that would hurt callers."""
    allow: Checks = field(default_factory=list)
    """Promotion checks to waive."""
    add: bool = False
    """Train on what the model remembers, plus `records`, which may then be left out."""


@dataclass(frozen=True, kw_only=True)
class ScoringQuery(FileOptions):
    model: Name = DEFAULT_MODEL
    version: Reference = LIVE


@dataclass(frozen=True, kw_only=True)
class PredictRequest(PredictOptions, ScoringQuery):
    remember: bool = True
    """With false, a model that remembers does not keep these records."""


@dataclass(frozen=True)
class AliasRequest(Options):
    version: Reference


@dataclass(frozen=True)
class WaitQuery(Options):
    wait: Annotated[float, Field(ge=0, le=86_400)] = 50
    """Seconds to wait for the job to end."""


@dataclass(frozen=True)
class JobQuery(Options):
    wait: Annotated[float, Field(ge=0, le=86_400)] = 0
    """Seconds to wait for the job to end."""


@dataclass(frozen=True)
class CancelQuery(Options):
    erase: bool = False
    """Also delete the job with its result or error, even if it has finished."""


@dataclass(frozen=True)
class PageQuery(Options):
    limit: Annotated[int, Field(ge=1, le=1000)] = 100
    after: Annotated[str, Field(pattern=r"^[^\x00]{0,64}$")] | None = None
    """The `next` of the page before."""


@dataclass(frozen=True)
class JobsQuery(PageQuery):
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"] | None = None


@dataclass(frozen=True)
class CompareQuery(Options):
    first: Reference
    second: Reference


@dataclass(frozen=True)
class RulesQuery(Options):
    format: Literal["json", "text", "sql"] = "json"
    dialect: Dialect = "standard"
    """Of the SQL."""
    derivation: bool = False
    """Start the text with the hidden units' clusters and rules, and the class table."""


@dataclass(frozen=True)
class ExportQuery(Options):
    format: Literal["bundle", "onnx"] = "bundle"


@dataclass(frozen=True)
class ImportQuery(Options):
    promote: bool | Literal["auto"] = "auto"
    allow: Checks = field(default_factory=list)


@dataclass(frozen=True)
class RecordsQuery(PageQuery):
    after: Annotated[str, Field(pattern=r"^-?[0-4]?[0-9]{1,18}(_[0-9]{1,9}){2}$")] | None = None
    """The `next` of the page before."""
    order: Literal["newest", "unsure", "labelled"] = "newest"


@dataclass(frozen=True)
class ExplainQuery(Options):
    explain: bool = False


@dataclass(frozen=True)
class IdQuery(Options):
    id: Annotated[str, Field(min_length=1)]


@dataclass(frozen=True)
class RecordQuery(ExplainQuery, IdQuery):
    pass


@dataclass(frozen=True)
class ReplayQuery(Options):
    version: Reference
    against: Reference = LIVE
    limit: Annotated[int, Field(ge=1, le=20_000)] = 5_000
    """How many of the latest predictions to replay."""


@dataclass(frozen=True)
class RenameRequest(Options):
    map: Annotated[
        dict[str, Annotated[str, Field(max_length=200)] | StrictBool | int | float],
        Field(min_length=1),
    ]
    """Each class to rename, with its new name. A name that exists merges the two."""


@dataclass(frozen=True)
class PerformanceQuery(Options):
    by: Literal["day", "week", "month"] = "day"


def validate_training(given: Mapping[str, Any]) -> TrainRequest:
    return validate(TrainRequest, without_nulls(TrainRequest, given))


def validate_often(kind: type[Kind], given: Mapping[str, Any]) -> Kind:
    """`validate`, remembering the few short options that a caller sends with every request."""
    for value in given.values():
        if type(value) is not str or len(value) > _LONGEST_REMEMBERED:
            return validate(kind, given)
    options: Kind = _remembered(kind, tuple(given.items()))  # type: ignore[arg-type]
    return options


@lru_cache(maxsize=1024)
def _remembered(kind: Any, items: tuple[tuple[str, str], ...]) -> Any:
    return validate(kind, dict(items))
