"""Models, versions and aliases."""

from urllib.parse import quote

from flask import Blueprint, Response, request, url_for
from typing_extensions import TypedDict

from bpserve.models.export.network_document import NetworkDocument, network_document
from bpserve.models.extras import require
from bpserve.models.formats.reading import Body
from bpserve.models.options import FileOptions
from bpserve.models.rules.rendering import as_text, derivation_text
from bpserve.models.rules.rule_list import RulesDocument
from bpserve.models.rules.sql import as_sql
from bpserve.models.validation import validate
from bpserve.service.operations.evaluating import Evaluation, evaluate
from bpserve.service.operations.predicting import rules_of
from bpserve.service.options import AliasRequest, ExportQuery, ImportQuery, PageQuery, RulesQuery
from bpserve.service.store.registry import ModelDetail, ModelPage, Version
from bpserve.service.web.bodies import receive_bytes
from bpserve.service.web.openapi import documented
from bpserve.service.web.replies import current_service, json_body, json_reply, no_content, query
from bpserve.service.web.uploads import receive_upload

blueprint = Blueprint("models", __name__, url_prefix="/models")

_VERSION = "/<name:name>/versions/<version:version>"
_ALIAS = "/<name:name>/aliases/<name:alias>"
_RAW = "application/octet-stream"


class Alias(TypedDict):
    model: str
    alias: str
    version: int


@blueprint.get("")
@documented({200: ModelPage}, query=PageQuery)
def list_models() -> Response:
    """List models by name."""
    page = query(PageQuery)
    return json_reply(current_service().registry.page(page.after, page.limit))


@blueprint.get("/<name:name>")
@documented({200: ModelDetail})
def get_model(name: str) -> Response:
    """Show a model's versions and aliases."""
    return json_reply(current_service().registry.detail(name))


@blueprint.delete("/<name:name>")
@documented({204: None})
def delete_model(name: str) -> Response:
    """Delete a model with its versions, aliases and jobs' outcomes, and cancel its jobs."""
    current_service().delete_model(name)
    return no_content()


@blueprint.get(_VERSION)
@documented({200: Version})
def get_version(name: str, version: int | str) -> Response:
    """Show a version, by number or alias, with its learning curve."""
    return json_reply(current_service().registry.version(name, version))


@blueprint.delete(_VERSION)
@documented({204: None})
def delete_version(name: str, version: int | str) -> Response:
    """Delete a version that no alias points to."""
    current_service().delete_version(name, version)
    return no_content()


@blueprint.put(_ALIAS)
@documented({200: Alias}, body=AliasRequest)
def set_alias(name: str, alias: str) -> Response:
    """Point an alias at a version: promote, or roll back."""
    number = current_service().set_alias(name, alias, json_body(AliasRequest).version)
    return json_reply(Alias(model=name, alias=alias, version=number))


@blueprint.delete(_ALIAS)
@documented({204: None})
def delete_alias(name: str, alias: str) -> Response:
    """Delete an alias."""
    current_service().delete_alias(name, alias)
    return no_content()


@blueprint.post(f"{_VERSION}/evaluate")
@documented({200: Evaluation}, records=FileOptions)
def evaluate_version(name: str, version: int | str) -> Response:
    """Measure drift on new records, and accuracy where they have labels."""
    service = current_service()
    loaded = service.model_cache.get(name, version)
    upload = receive_upload(request.environ, service.settings)
    body = Body(upload.source, upload.read(), service.limits)
    parsed = body.table(validate(FileOptions, body.options), loaded.expected.with_target())
    with parsed:
        evaluation = evaluate(loaded, parsed.table, service.limits)
    evaluation["warnings"] += parsed.notes
    return json_reply(evaluation)


@blueprint.get(f"{_VERSION}/rules")
@documented({200: RulesDocument}, query=RulesQuery, other_media=("text/plain",))
def get_rules(name: str, version: int | str) -> Response:
    """Show a version's rules as JSON, as text, or as one SQL CASE expression."""
    asked = query(RulesQuery)
    loaded = current_service().model_cache.get(name, version)
    rules, model = rules_of(loaded), loaded.model
    if asked.format == "json":
        return json_reply(rules.document(model.classes))
    if asked.format == "sql":
        text = as_sql(rules, model.schema, model.classes, asked.dialect)
    else:
        text = as_text(rules, model.classes)
        if asked.derivation:
            text = f"{derivation_text(rules, model.classes)}\n{text}"
    response = Response(text, mimetype="text/plain")
    response.headers["X-Content-Type-Options"] = "nosniff"
    return response


@blueprint.get(f"{_VERSION}/network")
@documented({200: NetworkDocument})
def get_network(name: str, version: int | str) -> Response:
    """Show a version's weights, and how each input is computed from its field."""
    return json_reply(network_document(current_service().model_cache.get(name, version).model))


@blueprint.get(f"{_VERSION}/export")
@documented({200: None}, query=ExportQuery, other_media=(_RAW,))
def export_version(name: str, version: int | str) -> Response:
    """Download a version as a bundle for another bpserve, or as an ONNX graph."""
    service, kind = current_service(), query(ExportQuery).format
    loaded = service.model_cache.get(name, version)  # which refuses one that would not open again
    number = loaded.number
    if kind == "bundle":
        data, extension = service.export_bundle(name, number), "bpserve"
    else:
        require("onnx", extra="onnx")
        from bpserve.models.export.onnx_graph import to_onnx

        data, extension = to_onnx(loaded.model), "onnx"
    disposition = f"attachment; filename*=UTF-8''{quote(name)}-{number}.{extension}"
    return Response(data, content_type=_RAW, headers={"Content-Disposition": disposition})


@blueprint.post("/<name:name>/import")
@documented({201: Version}, body=bytes, query=ImportQuery)
def import_version(name: str) -> Response:
    """Store an exported bundle as a new version."""
    service, asked = current_service(), query(ImportQuery)
    if request.mimetype == "multipart/form-data":
        packed = receive_upload(request.environ, service.settings).read()
    else:
        packed = receive_bytes(request.environ, service.settings)
    version = service.import_bundle(name, packed, asked.promote, asked.allow)
    response = json_reply(version, 201)
    response.location = url_for("models.get_version", name=name, version=version["version"])
    return response
