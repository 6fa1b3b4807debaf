"""The OpenAPI document, made from the same classes that validate requests and type replies."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any, TypeVar

from flask import Flask
from pydantic import TypeAdapter

from bpserve.service.problems import Problem
from bpserve.service.web.uploads import MEDIA_TYPES

View = TypeVar("View", bound=Callable[..., Any])
Schema = dict[str, Any]

_BINARY = {"type": "string", "format": "binary"}
_RECORDS = {"type": "array", "items": {"type": "object"}}
_EXAMPLES = {"name": "default", "version": "live", "alias": "live"}


@dataclass(frozen=True)
class Operation:
    replies: dict[int, Any]
    """Status to the type of its JSON body, or to None."""
    body: Any = None
    """The type of the JSON body; `bytes` for a raw one."""
    records: Any = None
    """The options that go with records, in a route that takes records or files."""
    takes_files: bool = False
    query: Any = None
    other_media: tuple[str, ...] = ()
    error: Any = Problem
    headers: dict[str, str] = field(default_factory=dict)


_OPERATIONS: dict[Callable[..., Any], Operation] = {}


def documented(replies: dict[int, Any], **details: Any) -> Callable[[View], View]:
    def register(view: View) -> View:
        _OPERATIONS[view] = Operation(replies, **details)
        return view

    return register


def document(app: Flask) -> Schema:
    components: Schema = {}

    def schema_of(kind: Any) -> Schema:
        schema = TypeAdapter(kind).json_schema(ref_template="#/components/schemas/{model}")
        components.update(schema.pop("$defs", {}))
        return schema

    paths: Schema = {}
    for rule in app.url_map.iter_rules():
        view = app.view_functions[rule.endpoint]
        if view in _OPERATIONS:
            path = re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", rule.rule)
            for method in (rule.methods or set()) - {"HEAD", "OPTIONS"}:
                paths.setdefault(path, {})[method.lower()] = _describe(view, path, schema_of)
    return {
        "openapi": "3.1.0",
        "info": {"title": "bpserve", "version": version("bpserve")},
        "paths": paths,
        "security": [{"key": []}, {}],
        "components": {
            "schemas": components,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _describe(view: Callable[..., Any], path: str, schema_of: Callable[[Any], Schema]) -> Schema:
    operation = _OPERATIONS[view]
    summary, _, description = (inspect.getdoc(view) or "").partition("\n\n")
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        | ({"example": _EXAMPLES[name]} if name in _EXAMPLES else {})
        for name in re.findall(r"{(\w+)}", path)
    ]
    for name, meaning in operation.headers.items():
        header = {"name": name, "in": "header", "schema": {"type": "string"}}
        parameters.append({**header, "description": meaning})
    for kind in filter(None, (operation.query, operation.records)):
        for name, schema in schema_of(kind)["properties"].items():
            scalar = next(iter(schema.get("anyOf", [schema])))
            if scalar.get("type") not in (None, "object"):
                meaning = schema.get("description", "")
                parameters.append(
                    {"name": name, "in": "query", "schema": scalar, "description": meaning}
                )
    error_type = "application/problem+json" if operation.error is Problem else "application/json"
    responses: Schema = {
        "default": {
            "description": "An error",
            "content": {error_type: {"schema": schema_of(operation.error)}},
        }
    }
    for status, kind in operation.replies.items():
        content: Schema = {media: {} for media in operation.other_media}
        if kind is not None:
            content = {"application/json": {"schema": schema_of(kind)}, **content}
        responses[str(status)] = {"description": "Success", "content": content}
    described = {
        "tags": [view.__module__.rpartition(".")[2]],
        "summary": summary,
        "description": description,
        "parameters": parameters,
        "responses": responses,
    }
    if content := _request_content(operation, schema_of):
        described["requestBody"] = {"required": True, "content": content}
    return described


def _request_content(operation: Operation, schema_of: Callable[[Any], Schema]) -> Schema:
    if operation.body is bytes:
        return {"application/octet-stream": {"schema": _BINARY}}
    if operation.body is not None:
        files = {media: {"schema": _BINARY} for media in MEDIA_TYPES if operation.takes_files}
        return files | {"application/json": {"schema": schema_of(operation.body)}}
    if operation.records is None:
        return {}
    envelope = schema_of(operation.records)
    envelope["properties"] = {"records": _RECORDS, **envelope["properties"]}
    envelope["required"] = ["records"]
    parts = {"file": _BINARY, "options": {"type": "string", "description": "A JSON object."}}
    return {
        **{media: {"schema": _BINARY} for media in MEDIA_TYPES},
        "application/json": {"schema": {"anyOf": [envelope, _RECORDS]}},
        "multipart/form-data": {
            "schema": {"type": "object", "properties": parts, "required": ["file"]}
        },
    }
