"""The OpenAPI document, made from the same classes that validate requests and type replies."""

import inspect
import json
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

_REFERENCE = "#/components/schemas/{model}"
_BINARY = {"type": "string", "format": "binary"}
_RECORDS = {"type": "array", "items": {"type": "object", "additionalProperties": True}}
_FILES = {media: {"schema": _BINARY} for media in MEDIA_TYPES if media != "application/json"}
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
    example: Any = None
    """A JSON body that works as it is."""
    other_media: tuple[str, ...] = ()
    error: Any = Problem
    headers: dict[str, str] = field(default_factory=dict)


_OPERATIONS: dict[Callable[..., Any], Operation] = {}


def documented(replies: dict[int, Any], **details: Any) -> Callable[[View], View]:
    def register(view: View) -> View:
        _OPERATIONS[view] = Operation(replies, **details)
        return view

    return register


class _Components:
    """Schemas under their names, which generated clients give to their classes."""

    def __init__(self) -> None:
        self.schemas: Schema = {}

    def inline(self, kind: Any) -> Schema:
        schema = TypeAdapter(kind).json_schema(ref_template=_REFERENCE)
        self.schemas.update(schema.pop("$defs", {}))
        return schema

    def named(self, schema: Schema) -> Schema:
        if "title" not in schema:
            return schema
        self.schemas[schema["title"]] = schema
        return {"$ref": _REFERENCE.format(model=schema["title"])}

    def of(self, kind: Any) -> Schema:
        return self.named(self.inline(kind))


def document(app: Flask) -> Schema:
    components = _Components()
    paths: Schema = {}
    for rule in app.url_map.iter_rules():
        view = app.view_functions[rule.endpoint]
        if view in _OPERATIONS:
            path = re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", rule.rule)
            for method in (rule.methods or set()) - {"HEAD", "OPTIONS"}:
                paths.setdefault(path, {})[method.lower()] = _describe(view, path, components) | {
                    "operationId": _operation_id(rule.endpoint, path)
                }
    return {
        "openapi": "3.1.0",
        "info": {"title": "bpserve", "version": version("bpserve")},
        "paths": paths,
        "security": [{"key": []}, {}],
        "components": {
            "schemas": components.schemas,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation_id(endpoint: str, path: str) -> str:
    """The view's name. A protocol's are prefixed, and one view may serve two paths."""
    group, _, name = endpoint.partition(".")
    name = f"{group}_{name}" if group in ("inference", "mlflow") else name
    return f"{name}_of_version" if group == "inference" and "{version}" in path else name


def _without_defaults(schema: Schema) -> Schema:
    """Tools send a published default as if it had been chosen. It would then override the body's
    own value, or what a retrain inherits."""
    if (default := schema.pop("default", None)) is not None:
        told = f"{schema.get('description', '')} By default, {json.dumps(default)}."
        schema["description"] = told.strip()
    return schema


def _describe(view: Callable[..., Any], path: str, components: _Components) -> Schema:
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
        for name, schema in components.inline(kind)["properties"].items():
            scalar = next(iter(_without_defaults(schema).get("anyOf", [schema])))
            if scalar.get("type") not in (None, "object"):
                meaning = schema.get("description", "")
                if kind is operation.records:
                    meaning = f"{meaning} For a file; a JSON body holds its own options.".strip()
                parameters.append(
                    {"name": name, "in": "query", "schema": scalar, "description": meaning}
                )
    error_type = "application/problem+json" if operation.error is Problem else "application/json"
    responses: Schema = {
        "default": {
            "description": "An error",
            "content": {error_type: {"schema": components.of(operation.error)}},
        }
    }
    for status, kind in operation.replies.items():
        content: Schema = {media: {} for media in operation.other_media}
        if kind is not None:
            content = {"application/json": {"schema": components.of(kind)}, **content}
        responses[str(status)] = {"description": "Success", "content": content}
    described = {
        "tags": [view.__module__.rpartition(".")[2]],
        "summary": summary,
        "description": description,
        "parameters": parameters,
        "responses": responses,
    }
    if content := _request_content(operation, components):
        described["requestBody"] = {"required": True, "content": content}
    return described


def _request_content(operation: Operation, components: _Components) -> Schema:
    if operation.body is bytes:
        return {"application/octet-stream": {"schema": _BINARY}}
    if operation.body is not None:
        files = _FILES if operation.takes_files else {}
        return {"application/json": {"schema": components.of(operation.body)}, **files}
    if operation.records is None:
        return {}
    envelope = components.inline(operation.records)
    options = {name: _without_defaults(one) for name, one in envelope["properties"].items()}
    envelope |= {
        "properties": {"records": _RECORDS, **options},
        "required": ["records"] * ("add" not in options),
        "description": "A bare list of records will also do.",
    }
    example = {} if operation.example is None else {"example": operation.example}
    parts = {"file": _BINARY, "options": {"type": "string", "description": "A JSON object."}}
    return {
        "application/json": {"schema": components.named(envelope), **example},
        "multipart/form-data": {
            "schema": {"type": "object", "properties": parts, "required": ["file"]}
        },
        **_FILES,
    }
