"""One JSON object a line on stderr. A line never holds a record's values or a key."""

import logging
import sys
import traceback
from datetime import UTC, datetime
from typing import Any

import msgspec

logger = logging.getLogger("bpserve")


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "pid": record.process,
            "message": record.getMessage(),
            **getattr(record, "details", {}),
        }
        if record.exc_info and record.exc_info[1] is not None:
            # An exception's own message may quote a record, so only its type and place are kept.
            line["exception"] = type(record.exc_info[1]).__name__
            line["traceback"] = traceback.format_tb(record.exc_info[2])
        return msgspec.json.encode(line).decode()


def configure() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logger.setLevel(logging.INFO)
    for name in ("dbos", "gunicorn.error", "uvicorn.error"):
        library = logging.getLogger(name)
        library.handlers, library.propagate = [handler], False
        library.setLevel(logging.WARNING)


def log(message: str, **details: Any) -> None:
    logger.info(message, extra={"details": details})


def log_warning(message: str, **details: Any) -> None:
    logger.warning(message, extra={"details": details})


def log_fault(message: str, error: BaseException, **details: Any) -> None:
    logger.error(message, exc_info=error, extra={"details": details})
