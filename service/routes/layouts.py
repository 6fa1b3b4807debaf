"""POST /predict/layout"""

from flask import Blueprint, Response, request
from typing_extensions import TypedDict

from bpserve.models.formats.source import Format
from bpserve.models.formats.text import to_utf8
from bpserve.models.options import Layout
from bpserve.models.validation import validate
from bpserve.service.options import PredictRequest, ScoringQuery
from bpserve.service.web.openapi import documented
from bpserve.service.web.replies import current_service, json_reply
from bpserve.service.web.uploads import receive_upload

blueprint = Blueprint("layouts", __name__)


class FileStart(TypedDict):
    format: Format
    layout: Layout | None


@blueprint.post("/predict/layout")
@documented({200: FileStart}, body=bytes, query=ScoringQuery)
def find_layout() -> Response:
    """Say how /predict would read a file, from its first lines.

    To send a CSV file in parts, start each with the file's first `header_lines` lines, and give
    the `layout` as an option. It is null for other formats, and where the lines hold no record.
    """
    service = current_service()
    upload = receive_upload(request.environ, service.settings)
    options, layout = validate(PredictRequest, upload.source.options), None
    if upload.source.format == "csv":
        # Imported on first use: a worker that only sees JSON saves Arrow's time and memory.
        from bpserve.models.formats.delimited import read_layout

        version = service.model_cache.get(options.model, options.version)
        expected = version.expected.keeping(options.keep)
        layout = read_layout(to_utf8(upload.read(), options.charset), options, expected)
    return json_reply(FileStart(format=upload.source.format, layout=layout))
