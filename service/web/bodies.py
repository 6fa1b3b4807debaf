"""Receiving a request's body within its limit, whatever its framing and compression."""

import contextlib
import gzip
import tempfile
import zlib
from functools import lru_cache
from pathlib import PurePath
from typing import IO, Any
from urllib.parse import parse_qs, parse_qsl
from wsgiref.types import WSGIEnvironment

from werkzeug.formparser import MultiPartParser
from werkzeug.http import parse_options_header
from werkzeug.wsgi import get_input_stream

from bpserve.models.errors import InputError, quote
from bpserve.service.blocking import leave_the_loop
from bpserve.service.formats.jsontext import parse_json
from bpserve.service.formats.upload import Format, Source, Upload
from bpserve.service.settings import MIB, Settings

BODY_RECEIVED = "bpserve.body_size"
"""Set by the bridge, which has then put the whole body in a seekable `wsgi.input`."""
BODY_FAULT = "bpserve.body_fault"
"""Why the bridge stopped receiving the body."""

MEDIA_TYPES: dict[str, Format] = {
    "application/json": "json",
    "text/csv": "csv",
    "text/tab-separated-values": "csv",
    "application/x-ndjson": "jsonl",
    "application/vnd.apache.parquet": "parquet",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
}
_FORMATS: dict[str, Format] = {
    **MEDIA_TYPES,
    **dict.fromkeys(("", "application/x-www-form-urlencoded", "text/json"), "json"),
    **dict.fromkeys(("application/csv", "text/tsv"), "csv"),
    **{
        f"application/{x}{name}": "jsonl"
        for x in ("", "x-")
        for name in ("jsonl", "jsonlines", "ndjson")
    },
    **dict.fromkeys(("application/parquet", "application/x-parquet"), "parquet"),
}
# These say nothing of the format. Browsers on Windows send a CSV file as the last.
_VAGUE_TYPES = (
    "application/octet-stream",
    "text/plain",
    "application/gzip",
    "application/x-gzip",
    "application/vnd.ms-excel",
)
_EXTENSIONS: dict[str, Format] = {
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".csv": "csv",
    ".tsv": "csv",
}

_content_type = lru_cache(maxsize=64)(parse_options_header)


def body_limit(environ: WSGIEnvironment, settings: Settings) -> int:
    is_training = environ["PATH_INFO"].endswith(("/train", "/import"))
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


def _spool(settings: Settings) -> IO[bytes]:
    return _Spool(MIB, dir=str(settings.folder("spool")))


def _copy(stream: Any, limit: int, settings: Settings) -> tuple[IO[bytes], int]:
    with contextlib.ExitStack() as on_failure:
        file = on_failure.enter_context(_spool(settings))
        while chunk := stream.read(MIB):
            file.write(chunk)
            if file.tell() > limit:
                raise too_large(limit)
        on_failure.pop_all()
    size = file.tell()
    file.seek(0)
    return file, size


def _unzipped(file: IO[bytes], size: int, limit: int, settings: Settings) -> tuple[IO[bytes], int]:
    is_gzip = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    if not is_gzip:
        return file, size
    leave_the_loop()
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
        return _unzipped(environ["wsgi.input"], environ[BODY_RECEIVED], limit, settings)
    # Counted here because Werkzeug's own limit cuts a chunked body short without an error.
    return _unzipped(*_copy(get_input_stream(environ), limit, settings), limit, settings)


def receive_bytes(environ: WSGIEnvironment, settings: Settings) -> bytes:
    return receive(environ, settings)[0].read()


def receive_form(environ: WSGIEnvironment, settings: Settings) -> dict[str, str]:
    return dict(parse_qsl(receive_bytes(environ, settings).decode(errors="replace"), True))


def query_options(environ: WSGIEnvironment) -> dict[str, Any]:
    """The query string, with `params.epochs=5` as {"params": {"epochs": "5"}}."""
    options: dict[str, Any] = {}
    if query := environ.get("QUERY_STRING"):
        text = query.encode("latin-1").decode(errors="replace")
        for key, values in parse_qs(text, keep_blank_values=True).items():
            add_option(options, key, ",".join(values))
    return options


def add_option(options: dict[str, Any], key: str, text: str) -> None:
    group, dot, inner = key.partition(".")
    value: Any = text
    if (
        text[:1] in ("[", "{")
        or text == "null"
        or (group == "defaults" and text in ("true", "false"))
    ):
        with contextlib.suppress(InputError):  # a column may be called "[x]"
            value = parse_json(text.encode())
    if not dot:
        options[key] = value
    elif isinstance(options.setdefault(group, {}), dict):
        options[group][inner] = value
    else:
        options[group] = {inner: value}


def receive_upload(environ: WSGIEnvironment, settings: Settings) -> Upload:
    options = query_options(environ)
    file, size = receive(environ, settings)
    media_type, parameters = _content_type(environ.get("CONTENT_TYPE", ""))
    media_type = media_type.lower()
    if media_type == "multipart/form-data":
        leave_the_loop()
        with file:
            return _from_parts(file, parameters.get("boundary", ""), options, environ, settings)
    if media_type in _VAGUE_TYPES:
        kind = _format_by_content(file)
    elif media_type in _FORMATS or media_type.endswith("+json"):
        kind = _FORMATS.get(media_type, "json")
    else:
        raise InputError(
            "unsupported_format",
            f"Cannot read {quote(media_type)}. Send one of {', '.join(MEDIA_TYPES)}.",
        )
    return Upload(Source(kind, _with_charset(options, parameters)), file, size)


def _with_charset(options: dict[str, Any], parameters: dict[str, str]) -> dict[str, Any]:
    charset = parameters.get("charset", "utf-8")
    return options if charset.lower() == "utf-8" else {"charset": charset, **options}


def _from_parts(
    body: IO[bytes],
    boundary: str,
    options: dict[str, Any],
    environ: WSGIEnvironment,
    settings: Settings,
) -> Upload:
    parser = MultiPartParser(
        lambda *_, **__: _spool(settings), max_form_memory_size=4 * MIB, max_form_parts=100
    )
    try:
        form, files = parser.parse(body, boundary.encode(), None)
    except ValueError as error:
        raise InputError("malformed_body", f"The multipart body is damaged: {error}") from None
    if len(files.getlist("file")) != 1:
        raise InputError("malformed_body", 'A multipart upload needs one file, in the part "file".')
    for key, value in form.items():
        if key != "options" and value:
            add_option(options, key, value)
    text = (
        files["options"].read(4 * MIB) if "options" in files else form.get("options", "").encode()
    )
    given = parse_json(text or b"{}", 'The part "options"')
    if not isinstance(given, dict):
        raise InputError("invalid_option", 'The part "options" must be a JSON object.')
    part = files["file"]
    size = part.stream.seek(0, 2)
    part.stream.seek(0)
    file, size = _unzipped(part.stream, size, body_limit(environ, settings), settings)
    extension = PurePath((part.filename or "").lower().removesuffix(".gz")).suffix
    kind = _EXTENSIONS.get(extension) or MEDIA_TYPES.get(part.mimetype) or _format_by_content(file)
    return Upload(Source(kind, _with_charset(options | given, part.mimetype_params)), file, size)


def _format_by_content(file: IO[bytes]) -> Format:
    head = file.read(MIB)
    file.seek(0)
    if head.startswith(b"PAR1"):
        return "parquet"
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "xlsx"
    first, _, rest = head.lstrip(b"\xef\xbb\xbf \t\r\n").partition(b"\n")
    if first.startswith(b"{") and first.rstrip().endswith(b"}"):
        return "jsonl" if rest.strip() or b'"records"' not in first else "json"
    return (
        "json"
        if first[:1] == b"{" or first.replace(b" ", b"")[:2].strip() in (b"[", b"[{", b"[]")
        else "csv"
    )
