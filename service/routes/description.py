"""The API's own description, and a page for trying it."""

from functools import cache
from importlib.resources import files

import msgspec
from flask import Blueprint, Flask, Response, current_app, render_template, request

from bpserve.service.web import openapi

blueprint = Blueprint(
    "description",
    __name__,
    static_folder=str(files("flask_swagger_ui") / "dist"),
    static_url_path="/docs/static",
)


@cache
def _document(app: Flask) -> openapi.Schema:
    return openapi.document(app)


@blueprint.get("/openapi.json")
def document() -> Response:
    app: Flask = current_app._get_current_object()  # type: ignore[attr-defined]
    servers = {"servers": [{"url": request.script_root or "/"}]}
    return Response(msgspec.json.encode(_document(app) | servers), content_type="application/json")


@blueprint.get("/docs/", strict_slashes=False)
def page() -> str:
    return render_template("api.html")
