"""A request's id, and its line in the log."""

import random
import re
from wsgiref.types import WSGIEnvironment

from werkzeug.wsgi import get_path_info

from bpserve.service.logs import log

_REQUEST_ID = re.compile(r"[\w.:=-]{1,128}", re.ASCII)


def request_id(environ: WSGIEnvironment) -> str:
    given: str = environ.get("HTTP_X_REQUEST_ID", "")
    return given if given and _REQUEST_ID.fullmatch(given) else f"{random.getrandbits(64):016x}"


def log_request(environ: WSGIEnvironment, request_id: str, status: int, seconds: float) -> None:
    log(
        "request",
        request_id=request_id,
        method=environ["REQUEST_METHOD"],
        path=get_path_info(environ)[:200],
        status=status,
        seconds=round(seconds, 6),
    )
