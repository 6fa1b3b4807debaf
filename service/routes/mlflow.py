"""MLflow's scoring protocol."""

from importlib import metadata
from typing import Any, NotRequired
from wsgiref.types import WSGIEnvironment

import msgspec
from flask import Blueprint, Response
from typing_extensions import TypedDict

from bpserve.models.answers.predicting import Predictions
from bpserve.models.errors import InputError
from bpserve.models.fields.schema import Schema
from bpserve.models.formats.jsontext import check_containers, parse_json
from bpserve.models.formats.parsed import Parsed
from bpserve.models.formats.reading import Body
from bpserve.models.limits import Limits
from bpserve.models.table.cells import Label
from bpserve.models.table.columns import Table
from bpserve.service.formats.positional import by_position, table_of_columns
from bpserve.service.options import PredictRequest, ScoringQuery, validate_often
from bpserve.service.problems import Problem
from bpserve.service.web.calls import Call, Context, Reply, answer
from bpserve.service.web.openapi import documented
from bpserve.service.web.replies import json_reply
from bpserve.service.web.uploads import receive_upload

blueprint = Blueprint("mlflow", __name__)

_FORMATS = ("dataframe_records", "dataframe_split", "instances", "inputs")
_ERROR_CODES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "RESOURCE_DOES_NOT_EXIST",
    500: "INTERNAL_ERROR",
    503: "TEMPORARILY_UNAVAILABLE",
}
_PLAIN = PredictRequest()


class Scoring(TypedDict, total=False):
    dataframe_records: list[dict[str, Any]]
    dataframe_split: dict[str, list[Any]]
    instances: list[Any]
    inputs: list[Any] | dict[str, Any]


class Labels(TypedDict):
    predictions: list[Label]
    sure: NotRequired[list[bool]]
    id: NotRequired[list[str]]


class MlflowError(TypedDict):
    error_code: str
    message: str


def error_reply(problem: Problem) -> Response:
    code = _ERROR_CODES.get(problem["status"], "BAD_REQUEST")
    status = 400 if problem["status"] == 422 else problem["status"]
    return json_reply(MlflowError(error_code=code, message=problem["detail"]), status)


@blueprint.get("/ping")
@documented({200: None}, other_media=("text/plain",))
def ping() -> Response:
    """MLflow's health probe."""
    return Response("\n", mimetype="text/plain")


@blueprint.get("/health")
@documented({200: None}, other_media=("text/plain",))
def health() -> Response:
    """MLflow's other name for its health probe."""
    return ping()


@blueprint.get("/version")
@documented({200: None}, other_media=("text/plain",))
def release() -> Response:
    """The release of bpserve, where MLflow gives its own."""
    return Response(metadata.version("bpserve"), mimetype="text/plain")


@blueprint.post("/invocations")
@documented({200: Labels}, body=Scoring, query=ScoringQuery, error=MlflowError)
def invocations() -> Response:
    """Classify records sent in one of MLflow's formats, or as CSV."""
    return answer(read_call)


def read_call(context: Context, environ: WSGIEnvironment) -> Call:
    settings, limits, find = context
    upload = receive_upload(environ, settings)
    options = validate_often(ScoringQuery, upload.source.options)
    version, data = find(options.model, options.version), upload.read()
    if upload.source.format == "json":
        check_containers(data, limits)
        parsed = Parsed(_table(parse_json(data), version.model.schema, limits))
    else:
        parsed = Body(upload.source, data, limits).table(options, version.expected)
    return Call(version, _PLAIN, parsed, _reply)


def _reply(made: Predictions) -> Reply:
    reply = Reply(msgspec.json.encode({"predictions": made.labels(), **made.marks()}))
    return reply.with_warnings(made.diagnostics.warnings)


def _table(document: Any, schema: Schema, limits: Limits) -> Table:
    keys = [key for key in _FORMATS if key in document] if isinstance(document, dict) else []
    if len(keys) != 1:
        raise _malformed(f"Send an object with exactly one of {', '.join(_FORMATS)}.")
    content: Any = document[keys[0]]
    names = None
    if keys[0] == "dataframe_split" and isinstance(content, dict):
        names, content = content.get("columns"), content.get("data")
    elif isinstance(content, dict):
        if all(isinstance(cells, list) for cells in content.values()):
            return table_of_columns({name: tuple(cells) for name, cells in content.items()})
        content = [content]
    if not isinstance(content, list):
        raise _malformed(f"{keys[0]} must hold a list of rows.")
    if not content or (isinstance(content[0], dict) and names is None):
        return Table.from_records(content, limits)
    if set(map(type, content)) != {list} or len(set(map(len, content))) != 1:
        raise _malformed("Each row must be an object, or a list as long as the others.")
    if names is None or names == list(range(len(content[0]))):
        return by_position(schema, content)
    width = len(content[0])
    if not isinstance(names, list) or not len(set(map(str, names))) == len(names) == width:
        raise _malformed("columns must hold one distinct name for each value in a row.")
    return Table(len(content), dict(zip(map(str, names), zip(*content, strict=True), strict=True)))


def _malformed(message: str) -> InputError:
    return InputError("malformed_body", message)
