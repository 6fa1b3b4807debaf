"""What a web worker can learn of a job without reading its records."""

from typing import Any, NamedTuple

from bpserve.models.formats.reading import Body
from bpserve.models.limits import Limits
from bpserve.models.options import Params
from bpserve.service.formats.upload import Upload
from bpserve.service.options import validate_training

_QUICK_BYTES = 1 << 20
_QUICK_EPOCHS = 1_000


class JobHints(NamedTuple):
    model: str | None
    is_quick: bool
    """Whether it should take seconds at most, and so may overtake other jobs."""


def hints_of(upload: Upload, limits: Limits) -> JobHints:
    """Checks the options, unless they are inside a JSON body too large for a web worker. The
    model is then None, unless the query names it."""
    options, is_small = upload.source.options, upload.size <= _QUICK_BYTES
    if upload.source.format == "json":
        if not is_small:
            return JobHints(model_in(options) if "model" in options else None, False)
        options = Body(upload.source, upload.read(), limits).options
    request = validate_training(options)
    params = request.params
    is_usual = params == Params(epochs=params.epochs) and (params.epochs or 0) <= _QUICK_EPOCHS
    return JobHints(
        request.model, is_small and is_usual and request.recipe != "best" and not request.add
    )


def model_in(options: dict[str, Any]) -> str:
    return validate_training({"model": options.get("model")}).model
