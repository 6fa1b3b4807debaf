"""The list of kinds, and the choice of one for a training column."""

from typing import TYPE_CHECKING, Literal, cast, get_args

from bpserve.models.fields.categorical import CategoricalField
from bpserve.models.fields.date import DateField
from bpserve.models.fields.duration import DurationField
from bpserve.models.fields.field import Field
from bpserve.models.fields.ignored import IgnoredField
from bpserve.models.fields.numeric import NumericField
from bpserve.models.fields.survey import Survey, UselessFieldError
from bpserve.models.fields.time_of_day import TimeField
from bpserve.models.fields.vector import VectorField

AnyField = (
    VectorField
    | DateField
    | TimeField
    | DurationField
    | NumericField
    | CategoricalField
    | IgnoredField
)
"""Every kind. A column gets the first that recognises it."""

KINDS: dict[str, type[Field]] = {kind.__struct_config__.tag: kind for kind in get_args(AnyField)}

if TYPE_CHECKING:
    Kind = str
else:
    Kind = Literal[tuple(KINDS)]


def infer_field(survey: Survey, given: Kind | None) -> AnyField:
    kind = KINDS[given] if given else next(one for one in KINDS.values() if one.recognises(survey))
    try:
        return cast(AnyField, kind.fit(survey))
    except UselessFieldError as reason:
        return IgnoredField(name=survey.name, reason=str(reason))
