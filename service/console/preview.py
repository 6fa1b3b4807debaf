"""What training would make of a file's columns."""

from dataclasses import replace

from bpserve.models.errors import Findings, InputError
from bpserve.models.fields.field import FieldReport
from bpserve.models.fields.schema import Schema
from bpserve.models.limits import Limits
from bpserve.models.training.dataset import infer_fields
from bpserve.service.formats.parsed import Expected
from bpserve.service.formats.reading import Body
from bpserve.service.formats.upload import Upload
from bpserve.service.options import TrainRequest, validate
from bpserve.service.settings import MIB

_MOST_BYTES = 8 * MIB


def preview_fields(upload: Upload, limits: Limits) -> list[FieldReport]:
    if upload.size > _MOST_BYTES:
        raise InputError("body_too_large", "This file is too large to preview. Type its target.")
    limits = replace(limits, unpacked_bytes=4 * _MOST_BYTES, cells=5_000_000)
    body = Body(upload.source, upload.read(), limits)
    options = validate(TrainRequest, body.options)
    parsed = body.table(options, Expected.for_training(options))
    fields = infer_fields(parsed.table.flattened(limits), options, limits, Findings(), {})
    return Schema(fields).describe()
