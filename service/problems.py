"""The one mapping from exceptions to RFC 9457 problems."""

import contextlib
import errno
from collections.abc import Iterator
from http import HTTPStatus
from typing import NotRequired

from sqlalchemy.exc import DBAPIError, InterfaceError, InternalError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from typing_extensions import TypedDict

from bpserve.models.errors import InputError, RecordError
from bpserve.service.logs import log_fault

DATABASE_FAULTS = (OperationalError, InterfaceError, InternalError, PoolTimeoutError)
NO_DATABASE = "The database does not answer. Try again shortly."

# Any other code is about the content of a well-formed request: 422.
_STATUSES = {
    "malformed_body": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "foreign_origin": 403,
    "model_not_found": 404,
    "version_not_found": 404,
    "job_not_found": 404,
    "record_not_found": 404,
    "no_rules": 404,
    "request_timeout": 408,
    "version_in_use": 409,
    "not_remembering": 409,
    "job_finished": 409,
    "job_cancelled": 409,
    "outcome_deleted": 410,
    "body_too_large": 413,
    "unsupported_format": 415,
    "queue_full": 429,
    "headers_too_large": 431,
    "internal_error": 500,
    "damaged_version": 500,
    "missing_extra": 415,
    "database_unavailable": 503,
    "encoder_unavailable": 503,
    "shutting_down": 503,
    "storage_full": 507,
}


class Problem(TypedDict):
    title: str
    status: int
    detail: str
    code: str
    errors: NotRequired[list[RecordError]]


def problem(code: str, detail: str, status: int | None = None) -> Problem:
    status = status or _STATUSES.get(code, 422)
    return {"title": HTTPStatus(status).phrase, "status": status, "detail": detail, "code": code}


def is_disk_full(error: BaseException) -> bool:
    if isinstance(error, DBAPIError):
        codes = getattr(error.orig, "sqlite_errorname", ""), getattr(error.orig, "sqlstate", "")
        return bool(
            {"SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE", "53100"} & {*codes}
        )
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def problem_of(error: BaseException) -> Problem:
    if isinstance(error, InputError):
        described = problem(error.code, error.message)
        if error.errors:
            described["errors"] = error.errors
        return described
    if is_disk_full(error):
        return problem(
            "storage_full",
            "The server's disk is full, so nothing was stored. Stored models are unharmed. "
            "Free some space and try again.",
        )
    if isinstance(error, DATABASE_FAULTS):
        return problem("database_unavailable", NO_DATABASE)
    if isinstance(error, MemoryError):
        return problem("out_of_memory", "The server has too little memory for this input.")
    return problem("internal_error", "The service failed unexpectedly. Its log has the details.")


@contextlib.contextmanager
def surviving(task: str) -> Iterator[None]:
    """For one round of a background thread, whose end nobody would notice."""
    try:
        yield
    except DATABASE_FAULTS:
        pass
    except Exception as error:
        log_fault(f"{task} failed", error)
