"""The list of kinds, and the choice of one for a training column."""

from typing import TYPE_CHECKING, Literal, cast, get_args

from bpserve.models.errors import InputError, quote
from bpserve.models.fields.categorical import CategoricalField
from bpserve.models.fields.column_stats import ColumnStats, UselessFieldError
from bpserve.models.fields.date import DateField
from bpserve.models.fields.duration import DurationField
from bpserve.models.fields.field import Field
from bpserve.models.fields.ignored import IgnoredField
from bpserve.models.fields.items import ItemsField
from bpserve.models.fields.numeric import NumericField
from bpserve.models.fields.tags import TagsField
from bpserve.models.fields.text import TextField
from bpserve.models.fields.time_of_day import TimeField
from bpserve.models.fields.vector import VectorField

AnyField = (
    VectorField
    | TagsField
    | ItemsField
    | DateField
    | TimeField
    | DurationField
    | NumericField
    | TextField
    | CategoricalField
    | IgnoredField
)
"""Every kind. A column gets the first that recognises it."""

KINDS: dict[str, type[Field]] = {kind.__struct_config__.tag: kind for kind in get_args(AnyField)}

if TYPE_CHECKING:
    Kind = str
else:
    Kind = Literal[tuple(KINDS)]


def infer_field(stats: ColumnStats, named: Kind | None) -> AnyField:
    kind = KINDS[named] if named else next(one for one in KINDS.values() if one.recognises(stats))
    try:
        if stats.is_portable and not kind.is_portable:
            kind = _portable_instead(stats, kind)
        return cast(AnyField, kind.fit(stats))
    except UselessFieldError as reason:
        return IgnoredField(name=stats.name, reason=str(reason))


def _portable_instead(stats: ColumnStats, kind: type[Field]) -> type[Field]:
    reason = f"{kind.__struct_config__.tag}, which ONNX and SQL cannot carry"
    if stats.is_given:
        raise InputError("invalid_option", f'"portable" rules out {quote(stats.name)} as {reason}.')
    counts = stats.distinct.counts()
    if stats.types & {list, dict} or counts[counts > 1].sum() < stats.rows / 2:
        stats.diagnostics.warn(
            "ignored_field", f"Field {quote(stats.name)} is ignored: it is {reason}."
        )
        raise UselessFieldError(reason)
    return CategoricalField
