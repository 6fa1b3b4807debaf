"""Who may call what. The rules read only the WSGI environ, so they apply before a body is read."""

import hmac
import re
from functools import lru_cache
from hashlib import sha256
from urllib.parse import urlsplit
from wsgiref.types import WSGIEnvironment

from itsdangerous import BadSignature, TimestampSigner
from pydantic import SecretStr
from werkzeug.http import parse_cookie

from bpserve.models.errors import InputError
from bpserve.service.settings import Settings, is_loopback

SESSION_COOKIE = "bpserve_session"
SESSION_SECONDS = 12 * 3600

PROBES = frozenset(
    {"/healthz", "/readyz", "/ping", "/health", "/v2/health/live", "/v2/health/ready"}
)
_PUBLIC = re.compile(r"/openapi\.json|/docs(/.*)?|/console/(static/.*|sign-in)")
_PREDICTING = re.compile(r"/predict(/layout)?|/invocations|/version|/v2(/.*)?")


def is_console(path: str) -> bool:
    return path == "/" or path.startswith("/console/")


def denial(environ: WSGIEnvironment, settings: Settings) -> InputError | None:
    path = environ["PATH_INFO"]
    if path in PROBES:
        return None
    if not settings.has_keys:
        host = environ.get("HTTP_HOST")
        is_rebound = _is_loopback(settings.host) and not _is_ours(host, settings.public_hosts)
        return _foreign() if is_rebound or _is_cross_origin(environ) else None
    offered = _offered_key(environ)
    if is_key(offered, settings.api_key):
        return None
    if is_console(path) and _is_cross_origin(environ):
        return _foreign()
    may_predict = is_key(offered, settings.predict_key)
    if (may_predict and _PREDICTING.fullmatch(path)) or _PUBLIC.fullmatch(path):
        return None
    if may_predict:
        return InputError("forbidden", "This key may only predict.")
    if is_console(path) and session_of(environ, settings):
        return None
    return InputError("unauthorized", "Send a valid key as: Authorization: Bearer KEY")


def only_predicts(environ: WSGIEnvironment, settings: Settings) -> bool:
    """Such a caller is told nothing of other models, or of other records."""
    offered = _offered_key(environ)
    return is_key(offered, settings.predict_key) and not is_key(offered, settings.api_key)


def _offered_key(environ: WSGIEnvironment) -> bytes:
    scheme, _, key = str(environ.get("HTTP_AUTHORIZATION", "")).partition(" ")
    return key.strip().encode("latin-1") if scheme.lower() == "bearer" else b""


def is_key(offered: bytes, key: SecretStr | None) -> bool:
    return key is not None and hmac.compare_digest(offered, key.get_secret_value().encode())


def session_signer(key: SecretStr) -> TimestampSigner:
    """A browser keeps a signed, expiring token, and never the key."""
    return TimestampSigner(key.get_secret_value(), salt="console", digest_method=sha256)


def session_of(environ: WSGIEnvironment, settings: Settings) -> str | None:
    """The id in a cookie that this server signed. The console checks that it has not ended."""
    if settings.api_key is None:
        return None
    token = parse_cookie(environ).get(SESSION_COOKIE, "")
    try:
        return session_signer(settings.api_key).unsign(token, max_age=SESSION_SECONDS).decode()
    except BadSignature:
        return None


def _foreign() -> InputError:
    return InputError(
        "foreign_origin",
        "The Origin or Host header shows that another site's page sent this request. "
        "To call from elsewhere, set BPSERVE_API_KEY and send the key. Behind a proxy, "
        "you may instead name its public host in BPSERVE_ALLOWED_HOSTS.",
    )


def _is_cross_origin(environ: WSGIEnvironment) -> bool:
    origin = environ.get("HTTP_ORIGIN")
    if origin is None or environ.get("HTTP_SEC_FETCH_SITE") == "same-origin":
        return False
    # A page cannot add X-Forwarded-Host to a request for another site.
    host = environ.get("HTTP_X_FORWARDED_HOST") or environ.get("HTTP_HOST", "?")
    return bool(origin.partition("://")[2].lower() != host.lower())


_is_loopback = lru_cache(maxsize=4)(is_loopback)


@lru_cache(maxsize=64)
def _is_ours(host: str | None, public: frozenset[str]) -> bool:
    """False for a page whose own domain name has been pointed at this machine."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return False
    return host is None or is_loopback(name) or not public.isdisjoint([name, host.lower()])
