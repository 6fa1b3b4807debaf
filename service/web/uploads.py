"""Working out a body's format and the options that come with it."""

import contextlib
from functools import lru_cache
from typing import IO, Any
from urllib.parse import parse_qs
from wsgiref.types import WSGIEnvironment

from werkzeug.formparser import MultiPartParser
from werkzeug.http import parse_options_header

from bpserve.models.errors import InputError, quote
from bpserve.models.formats.jsontext import parse_json
from bpserve.models.formats.source import Format, Source, format_by_content, format_by_name
from bpserve.service.formats.upload import Upload
from bpserve.service.settings import MIB, Settings
from bpserve.service.web.bodies import body_limit, receive, spool, unzipped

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

_PACKED = (b"\x1f\x8b", b"PA", b"PK")  # gzip, Parquet and zip

_content_type = lru_cache(maxsize=64)(parse_options_header)


def query_options(environ: WSGIEnvironment) -> dict[str, Any]:
    """The query string, with `params.epochs=5` as {"params": {"epochs": "5"}}."""
    options: dict[str, Any] = {}
    if query := environ.get("QUERY_STRING"):
        text = query.encode("latin-1").decode(errors="replace")
        for key, values in parse_qs(text, keep_blank_values=True).items():
            _add_option(options, key, ",".join(values))
    return options


def _add_option(options: dict[str, Any], key: str, text: str) -> None:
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
        with file:
            return _from_parts(file, parameters.get("boundary", ""), options, environ, settings)
    if media_type in _VAGUE_TYPES:
        kind = format_by_content(file)
    elif media_type in _FORMATS or media_type.endswith("+json"):
        kind = _FORMATS.get(media_type, "json")
    else:
        raise InputError(
            "unsupported_format",
            f"Cannot read {quote(media_type)}. Send one of {', '.join(MEDIA_TYPES)}.",
        )
    return Upload(Source(kind, _with_charset(options, parameters)), file, size)


def is_packed(environ: WSGIEnvironment) -> bool:
    """Whether a body that is held in memory may unpack to much more than its size."""
    start = environ["wsgi.input"].getvalue()[:2]
    return start in _PACKED or environ.get("CONTENT_TYPE", "")[:9].lower() == "multipart"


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
        lambda *_, **__: spool(settings), max_form_memory_size=4 * MIB, max_form_parts=100
    )
    try:
        form, files = parser.parse(body, boundary.encode(), None)
    except ValueError as error:
        raise InputError("malformed_body", f"The multipart body is damaged: {error}") from None
    if len(files.getlist("file")) != 1:
        raise InputError("malformed_body", 'A multipart upload needs one file, in the part "file".')
    for key, value in form.items():
        if key != "options" and value:
            _add_option(options, key, value)
    text = (
        files["options"].read(4 * MIB) if "options" in files else form.get("options", "").encode()
    )
    given = parse_json(text or b"{}", 'The part "options"')
    if not isinstance(given, dict):
        raise InputError("invalid_option", 'The part "options" must be a JSON object.')
    part = files["file"]
    size = part.stream.seek(0, 2)
    part.stream.seek(0)
    file, size = unzipped(part.stream, size, body_limit(environ, settings), settings)
    kind = (
        format_by_name(part.filename or "")
        or MEDIA_TYPES.get(part.mimetype)
        or format_by_content(file)
    )
    source = Source(kind, _with_charset(options | given, part.mimetype_params))
    return Upload(source, file, size, part.filename or "")
