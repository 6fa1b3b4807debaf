"""The options of each request, and their validation."""

import dataclasses
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    TypeAdapter,
    ValidationError,
)

from bpserve.models import options as core
from bpserve.models.errors import InputError, did_you_mean, quote
from bpserve.models.rules.sql import Dialect

DEFAULT_MODEL = "default"
LIVE = "live"

_LONGEST_REMEMBERED = 200

Options = TypeVar("Options")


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


def _listed(names: object) -> object:
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else names


Name = Annotated[str, AfterValidator(checked_name)]
Reference = Annotated[int | str, BeforeValidator(checked_reference)]
Names = Annotated[list[str], BeforeValidator(_listed)]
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
Checks = Annotated[list[Check], BeforeValidator(_listed)]


class Request:
    __pydantic_config__ = ConfigDict(
        extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )


@dataclass(frozen=True)
class Layout(Request):
    """What the start of a CSV file shows about the rest."""

    separator: Literal[",", ";", "\t", "|"]
    header_lines: Annotated[int, Field(ge=0)]
    """The lines before the first record."""
    width: Annotated[int, Field(ge=1)]
    """The cells in a record."""


@dataclass(frozen=True, kw_only=True)
class FileOptions(Request):
    """How to read a CSV or xlsx file, where the file alone does not say."""

    charset: str | None = None
    """The text encoding, if it is not UTF-8."""
    decimal: Literal["point", "comma"] | None = None
    """Whether 1,234 is a thousand and more (point) or one and a bit (comma)."""
    columns: Names | None = None
    """The column names, for a file with no header."""
    sheet: str | None = None
    """The worksheet to read."""
    layout: Layout | None = None
    """From /predict/layout, so that each part of a CSV file is read as the whole would be."""


@dataclass(frozen=True, kw_only=True)
class TrainRequest(FileOptions, core.TrainOptions):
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
class PredictRequest(ScoringQuery):
    using: Literal["network", "rules"] = "network"
    explain: bool = False
    """Add each field's contribution, and the rule that fired."""
    activations: bool = False
    """Add each hidden layer's activations. The network must have one member."""
    top_k: Annotated[int, Field(ge=1)] | None = None
    """Only this many probabilities, the likeliest first."""
    on_error: Literal["request", "record"] = "request"
    """With "record", a bad record gets an error in its place and the rest are scored."""
    keep: Names = field(default_factory=list)
    """Input columns to repeat in each answer."""
    remember: bool = True
    """With false, a model that remembers does not keep these records."""

    @property
    def shows_rules(self) -> bool:
        return self.explain or self.using == "rules"


@dataclass(frozen=True)
class AliasRequest(Request):
    version: Reference


@dataclass(frozen=True)
class WaitQuery(Request):
    wait: Annotated[float, Field(ge=0, le=86_400)] = 50
    """Seconds to wait for the job to end."""


@dataclass(frozen=True)
class JobQuery(Request):
    wait: Annotated[float, Field(ge=0, le=86_400)] = 0
    """Seconds to wait for the job to end."""


@dataclass(frozen=True)
class CancelQuery(Request):
    erase: bool = False
    """Also delete the job with its result or error, even if it has finished."""


@dataclass(frozen=True)
class PageQuery(Request):
    limit: Annotated[int, Field(ge=1, le=1000)] = 100
    after: Annotated[str, Field(pattern=r"^[^\x00]{0,64}$")] | None = None
    """The `next` of the page before."""


@dataclass(frozen=True)
class JobsQuery(PageQuery):
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"] | None = None


@dataclass(frozen=True)
class CompareQuery(Request):
    first: Reference
    second: Reference


@dataclass(frozen=True)
class RulesQuery(Request):
    format: Literal["json", "text", "sql"] = "json"
    dialect: Dialect = "standard"
    """Of the SQL."""
    derivation: bool = False
    """Start the text with the hidden units' clusters and rules, and the class table."""


@dataclass(frozen=True)
class ExportQuery(Request):
    format: Literal["bundle", "onnx"] = "bundle"


@dataclass(frozen=True)
class ImportQuery(Request):
    promote: bool | Literal["auto"] = "auto"
    allow: Checks = field(default_factory=list)


@dataclass(frozen=True)
class RecordsQuery(PageQuery):
    after: Annotated[str, Field(pattern=r"^-?[0-4]?[0-9]{1,18}(_[0-9]{1,9}){2}$")] | None = None
    """The `next` of the page before."""
    order: Literal["newest", "unsure", "labelled"] = "newest"


@dataclass(frozen=True)
class ExplainQuery(Request):
    explain: bool = False


@dataclass(frozen=True)
class IdQuery(Request):
    id: Annotated[str, Field(min_length=1)]


@dataclass(frozen=True)
class RecordQuery(ExplainQuery, IdQuery):
    pass


@dataclass(frozen=True)
class ReplayQuery(Request):
    version: Reference
    against: Reference = LIVE
    limit: Annotated[int, Field(ge=1, le=20_000)] = 5_000
    """How many of the latest predictions to replay."""


@dataclass(frozen=True)
class RenameRequest(Request):
    map: Annotated[
        dict[str, Annotated[str, Field(max_length=200)] | StrictBool | int | float],
        Field(min_length=1),
    ]
    """Each class to rename, with its new name. A name that exists merges the two."""


@dataclass(frozen=True)
class PerformanceQuery(Request):
    by: Literal["day", "week", "month"] = "day"


_NESTED = {
    "layout": Layout,
    "params": core.Params,
    "split": core.Split,
    "decision": core.Decision,
    "rules": core.RuleOptions,
    "remember": core.Remember,
    "assume": core.Assume,
}


@cache
def adapter(kind: type[Options]) -> TypeAdapter[Options]:
    return TypeAdapter(kind)


def validate(kind: type[Options], given: Mapping[str, Any]) -> Options:
    try:
        options: Options = adapter(kind).validator.validate_python(given)  # type: ignore[arg-type]
    except ValidationError as error:
        raise _explained(kind, error) from None
    return options


def validate_training(given: Mapping[str, Any]) -> TrainRequest:
    """A null is the default, which is how a retrain declines to inherit an option."""
    known = TrainRequest.__dataclass_fields__
    return validate(
        TrainRequest,
        {key: value for key, value in given.items() if value is not None or key not in known},
    )


def validate_often(kind: type[Options], given: Mapping[str, Any]) -> Options:
    """`validate`, remembering the few short options that a caller sends with every request."""
    for value in given.values():
        if type(value) is not str or len(value) > _LONGEST_REMEMBERED:
            return validate(kind, given)
    options: Options = _remembered(kind, tuple(given.items()))  # type: ignore[arg-type]
    return options


@lru_cache(maxsize=1024)
def _remembered(kind: Any, items: tuple[tuple[str, str], ...]) -> Any:
    return validate(kind, dict(items))


def _explained(kind: Any, error: ValidationError) -> InputError:
    faults = error.errors()
    for fault in faults:
        if fault["type"] == "unexpected_keyword_argument":
            *parents, key = map(str, fault["loc"])
            named = [name for name in parents if name in _NESTED]
            owner = _NESTED[named[-1]] if parents else kind
            known = [item.name for item in dataclasses.fields(owner)]
            hint = did_you_mean(key, [*known, *([] if parents else ["records"])])
            if not parents and kind is TrainRequest and key in core.Params.__annotations__:
                hint = ' It belongs in "params".'
            place = f" in {'.'.join(named)}" if parents else ""
            hint = hint or f" The keys are {', '.join(known)}."
            return InputError("unknown_key", f"Unknown key {quote(key)}{place}.{hint}")
    fault = max(faults, key=lambda fault: len(fault["loc"]))
    # pydantic names the branches of a union in the path; they mean nothing to a caller.
    branches = ("bool", "int", "str", "RuleOptions", "Remember")
    path = map(str, fault["loc"])
    place = ".".join(part for part in path if part not in branches and "[" not in part)
    message = fault["msg"].removeprefix("Value error, ")
    found = "" if fault["type"] == "missing" else f" (got {quote(fault['input'])})"
    return InputError("invalid_option", f"{place}: {message}{found}.")
