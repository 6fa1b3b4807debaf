"""The Open Inference Protocol, over REST."""

from functools import partial
from importlib.metadata import version as package_version
from typing import Any, NotRequired
from wsgiref.types import WSGIEnvironment

import msgspec
import numpy as np
from flask import Blueprint, Response
from typing_extensions import TypedDict

from bpserve.models.answers.predicting import Predictions
from bpserve.models.errors import InputError, quote
from bpserve.models.fields.field import Field
from bpserve.models.formats.parsed import Parsed
from bpserve.models.model import Model
from bpserve.service.formats.tensors import InferenceRequest, Requested, read_request, to_binary
from bpserve.service.operations.model_cache import Loaded
from bpserve.service.options import LIVE, PredictRequest
from bpserve.service.problems import Problem
from bpserve.service.web.bodies import receive_bytes
from bpserve.service.web.calls import Call, Context, Reply, answer
from bpserve.service.web.openapi import documented
from bpserve.service.web.replies import current_service, json_reply

blueprint = Blueprint("inference", __name__, url_prefix="/v2")

_MODEL = "/models/<name:name>"
_VERSION = f"{_MODEL}/versions/<version:version>"
_PLAIN = PredictRequest()


class Tensor(TypedDict):
    name: str
    datatype: str
    shape: list[int]
    data: NotRequired[list[Any]]
    parameters: NotRequired[dict[str, Any]]


class Inputs(TypedDict):
    inputs: list[Tensor]


class Outputs(TypedDict):
    model_name: str
    model_version: str
    id: NotRequired[str]
    outputs: list[Tensor]


class ModelMetadata(TypedDict):
    name: str
    versions: list[str]
    platform: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    parameters: dict[str, Any]


class InferenceError(TypedDict):
    error: str


def error_reply(problem: Problem) -> Response:
    status = 400 if problem["status"] == 422 else problem["status"]
    return json_reply(InferenceError(error=problem["detail"]), status)


@blueprint.get("")
@documented({200: dict[str, Any]}, error=InferenceError)
def server_metadata() -> Response:
    """Describe the server."""
    extensions = ["binary_tensor_data"]
    return json_reply(
        {"name": "bpserve", "version": package_version("bpserve"), "extensions": extensions}
    )


@blueprint.get("/health/live")
@documented({200: dict[str, bool]}, error=InferenceError)
def live() -> Response:
    """Whether the process answers."""
    return json_reply({"live": True})


@blueprint.get("/health/ready")
@documented({200: dict[str, bool]}, error=InferenceError)
def ready() -> Response:
    """Whether the database answers too."""
    current_service().check_ready()
    return json_reply({"ready": True})


@blueprint.get(f"{_MODEL}/ready")
@blueprint.get(f"{_VERSION}/ready")
@documented({200: dict[str, Any]}, error=InferenceError)
def model_ready(name: str, version: int | str = LIVE) -> Response:
    """Whether a model can predict."""
    return json_reply(
        {"name": current_service().model_cache.get(name, version).name, "ready": True}
    )


@blueprint.get(_MODEL)
@blueprint.get(_VERSION)
@documented({200: ModelMetadata}, error=InferenceError)
def model_metadata(name: str, version: int | str = LIVE) -> Response:
    """Describe a model's inputs and outputs."""
    service = current_service()
    model = service.model_cache.get(name, version).model
    metadata: ModelMetadata = {
        "name": name,
        "versions": [str(entry["version"]) for entry in service.registry.detail(name)["versions"]],
        "platform": "bpserve",
        "inputs": [_input(field) for field in model.schema.positional_fields],
        "outputs": list(_outputs(model, -1).values()),
        "parameters": {"classes": msgspec.json.encode(model.classes).decode()},
    }
    return json_reply(metadata)


def _input(field: Field) -> Tensor:
    return {"name": field.name, "datatype": field.datatype, "shape": [-1, field.width]}


def _outputs(model: Model, rows: int) -> dict[str, Tensor]:
    datatype = {bool: "BOOL", int: "INT64", float: "FP64", str: "BYTES"}[model.label_type]
    classes = len(model.classes)
    outputs: dict[str, Tensor] = {
        "predict": {"name": "predict", "datatype": datatype, "shape": [rows, 1]},
        "predict_proba": {"name": "predict_proba", "datatype": "FP64", "shape": [rows, classes]},
    }
    if "sure" in model.report:
        outputs["sure"] = {"name": "sure", "datatype": "BOOL", "shape": [rows, 1]}
    if model.remember is not None:
        outputs["id"] = {"name": "id", "datatype": "BYTES", "shape": [rows, 1]}
    return outputs


@blueprint.post(f"{_MODEL}/infer")
@blueprint.post(f"{_VERSION}/infer")
@documented(
    {200: Outputs}, body=Inputs, error=InferenceError, other_media=("application/octet-stream",)
)
def infer(name: str, version: int | str = LIVE) -> Response:
    """Classify tensors: one input for each field, or one `[N, F]` in the order of `fields`."""
    return answer(read_call, name=name, version=version)


def read_call(
    context: Context, environ: WSGIEnvironment, name: str, version: int | str = LIVE
) -> Call:
    loaded = context.find(name, version)
    body = receive_bytes(environ, context.settings)
    header_length = environ.get("HTTP_INFERENCE_HEADER_CONTENT_LENGTH")
    asked, table = read_request(body, header_length, loaded.model.schema, context.limits)
    outputs, names = _outputs(loaded.model, table.rows), [one.name for one in asked.outputs or ()]
    for at, wanted in enumerate(names):
        if wanted not in outputs or wanted in names[:at]:
            raise InputError(
                "invalid_option",
                f"The outputs are {', '.join(outputs)}, once each; not {quote(wanted)}.",
            )
    return Call(loaded, _PLAIN, Parsed(table), partial(_reply, loaded, asked, outputs))


def _reply(
    loaded: Loaded, asked: InferenceRequest, available: dict[str, Tensor], made: Predictions
) -> Reply:
    all_binary = (asked.parameters or {}).get("binary_data_output", False)
    outputs, blobs = [], []
    for wanted in asked.outputs or _unasked_outputs(asked, list(available)):
        tensor = available[wanted.name]
        cells: Any = made.probabilities.ravel()
        if wanted.name == "predict":
            cells = loaded.model.typed_labels[made.classes]
        elif wanted.name != "predict_proba":
            cells = np.array(made.marks()[wanted.name], object)
        if (wanted.parameters or {}).get("binary_data", all_binary):
            blobs.append(to_binary(tensor["datatype"], cells))
            tensor["parameters"] = {"binary_data_size": len(blobs[-1])}
        else:
            tensor["data"] = cells.tolist()
            if tensor["datatype"] == "BYTES":
                tensor["parameters"] = {"content_type": "str"}  # how MLServer's codecs know text
        outputs.append(tensor)
    reply = Outputs(model_name=loaded.name, model_version=str(loaded.number), outputs=outputs)
    if asked.id is not None:
        reply["id"] = asked.id
    header = msgspec.json.encode(reply)
    if not blobs:
        return Reply(header).with_warnings(made.diagnostics.warnings)
    length = "Inference-Header-Content-Length", str(len(header))
    binary = Reply(b"".join([header, *blobs]), "application/octet-stream", (length,))
    return binary.with_warnings(made.diagnostics.warnings)


def _unasked_outputs(asked: InferenceRequest, names: list[str]) -> list[Requested]:
    """MLServer's codecs mark their requests, and can decode only a reply of one column."""
    return list(map(Requested, names[:1] if "content_type" in (asked.parameters or ()) else names))
