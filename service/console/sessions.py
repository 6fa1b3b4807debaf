"""Signing in and out."""

import re
import secrets
from urllib.parse import urlsplit

from flask import Response, redirect, request, url_for
from werkzeug.wrappers import Response as AnyResponse

from bpserve.models.errors import InputError
from bpserve.service.console.common import blueprint, form, go, page
from bpserve.service.store import sessions
from bpserve.service.web import access
from bpserve.service.web.replies import current_service

_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


@blueprint.before_request
def _refuse_ended_session() -> None:
    service = current_service()
    session = access.session_of(request.environ, service.settings)
    is_open = request.endpoint in ("console.static", "console.sign_in")
    if session and not is_open and sessions.has_ended(service.database, session):
        raise InputError("unauthorized", "This session has ended.")


def sign_in_page(onward: str | None = None) -> Response:
    """Afterwards, a visitor goes back to the page that they asked for, or that sent the form."""
    is_wrong = onward is not None
    if onward is None:
        place = urlsplit(request.url if request.method == "GET" else request.referrer or "")
        onward = f"{place.path}?{place.query}".removesuffix("?")
    return page("sign_in.html", 401, onward=onward, is_wrong=is_wrong)


@blueprint.post("/console/sign-in")
def sign_in() -> AnyResponse:
    key, typed = current_service().settings.api_key, form()
    onward = typed.get("next", "")
    if key is None or not access.is_key(typed.get("key", "").strip().encode(), key):
        return sign_in_page(onward)
    is_ours = _OWN_PATH.fullmatch(onward) and not onward.endswith("/sign-in")
    response = redirect(onward if is_ours else url_for("console.home"), 303)
    response.set_cookie(
        access.SESSION_COOKIE,
        access.session_signer(key).sign(secrets.token_hex(16)).decode(),
        max_age=access.SESSION_SECONDS,
        path=f"{request.script_root}/",
        httponly=True,
        samesite="Lax",  # so that a link from elsewhere arrives signed in; forms check the Origin
        secure=request.is_secure or request.headers.get("Origin", "").startswith("https:"),
    )
    return response


@blueprint.post("/console/sign-out")
def sign_out() -> AnyResponse:
    service = current_service()
    if session := access.session_of(request.environ, service.settings):
        sessions.end(service.database, session, access.SESSION_SECONDS)
    response = go("home")
    response.delete_cookie(access.SESSION_COOKIE, path=f"{request.script_root}/")
    return response
