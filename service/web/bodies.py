"""Receiving a request's body within its limit, whatever its framing and compression."""

import contextlib
import gzip
import tempfile
import zlib
from typing import IO, Any
from urllib.parse import parse_qsl
from wsgiref.types import WSGIEnvironment

from werkzeug.wsgi import get_input_stream

from bpserve.models.errors import InputError, quote
from bpserve.service.settings import MIB, Settings

BODY_RECEIVED = "bpserve.body_size"
"""Set by the server's ASGI app, which has then put the whole body in a seekable `wsgi.input`."""
BODY_FAULT = "bpserve.body_fault"
"""Why the ASGI app stopped receiving the body."""
ABANDONED = "bpserve.abandoned"
"""An event that the ASGI app sets when the caller has gone."""


def body_limit(environ: WSGIEnvironment, settings: Settings) -> int:
    is_training = environ["PATH_INFO"].endswith(("/train", "/import", "/preview"))
    return settings.max_train_bytes if is_training else settings.max_body_bytes


def too_large(limit: int) -> InputError:
    return InputError(
        "body_too_large",
        f"The body is over the limit of {limit:,} bytes after decompression "
        "(BPSERVE_MAX_TRAIN_BYTES for training, otherwise BPSERVE_MAX_BODY_BYTES).",
    )


class _Spool(tempfile.SpooledTemporaryFile[bytes]):
    def __del__(self) -> None:
        self.close()  # it lives as long as its request, like a body held in memory


def spool(settings: Settings) -> IO[bytes]:
    return _Spool(MIB, dir=str(settings.folder("spool")))


def _copy(stream: Any, limit: int, settings: Settings) -> tuple[IO[bytes], int]:
    with contextlib.ExitStack() as on_failure:
        file = on_failure.enter_context(spool(settings))
        while chunk := stream.read(MIB):
            file.write(chunk)
            if file.tell() > limit:
                raise too_large(limit)
        on_failure.pop_all()
    size = file.tell()
    file.seek(0)
    return file, size


def unzipped(file: IO[bytes], size: int, limit: int, settings: Settings) -> tuple[IO[bytes], int]:
    is_gzip = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    if not is_gzip:
        return file, size
    try:
        with file:
            return _copy(gzip.open(file), limit, settings)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(
            "malformed_body", f"The gzip data is damaged or cut short: {error}"
        ) from None


def receive(environ: WSGIEnvironment, settings: Settings) -> tuple[IO[bytes], int]:
    """The decompressed body and its size."""
    limit = body_limit(environ, settings)
    encoding = environ.get("HTTP_CONTENT_ENCODING", "gzip")
    if encoding.lower() not in ("gzip", "x-gzip", "identity"):
        raise InputError("unsupported_format", f"Compress with gzip, not {quote(encoding)}.")
    if BODY_RECEIVED in environ:
        return unzipped(environ["wsgi.input"], environ[BODY_RECEIVED], limit, settings)
    # Counted here because Werkzeug's own limit cuts a chunked body short without an error.
    return unzipped(*_copy(get_input_stream(environ), limit, settings), limit, settings)


def receive_bytes(environ: WSGIEnvironment, settings: Settings) -> bytes:
    return receive(environ, settings)[0].read()


def receive_form(environ: WSGIEnvironment, settings: Settings) -> dict[str, str]:
    return dict(parse_qsl(receive_bytes(environ, settings).decode(errors="replace"), True))
