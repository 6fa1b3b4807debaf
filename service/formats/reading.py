"""Choosing the reader for a body, and joining the options that came with it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from bpserve.models.errors import InputError, did_you_mean, quote
from bpserve.models.limits import Limits
from bpserve.models.table.columns import Conventions, Table
from bpserve.service.blocking import leave_the_loop
from bpserve.service.extras import require
from bpserve.service.formats.jsontext import parse_json, read_json_lines
from bpserve.service.formats.parsed import Expected, Parsed
from bpserve.service.formats.text import Bytes, to_utf8
from bpserve.service.formats.uniform import read_uniform
from bpserve.service.formats.upload import Source, Upload
from bpserve.service.options import DEFAULT_MODEL, FileOptions, TrainRequest, validate

_CHECKED_AT_ONCE_BYTES = 256 << 10
_INLINE_RECORDS = 2_000


class Body:
    """Reading takes two steps, because the options say which model's fields to expect."""

    def __init__(self, source: Source, data: Bytes) -> None:
        self._format, self._data = source.format, data
        self.options: dict[str, Any] = source.options
        self._records: list[Any] | Table | None = None
        if source.format != "json":
            return
        if "charset" in source.options or not data.startswith((b'{"', b"{\n", b"[{")):
            data = to_utf8(data, str(source.options.get("charset", "")))
        self._data = b""
        if uniform := read_uniform(data):
            self.options, self._records = uniform[0] | source.options, uniform[1]
            return
        document = parse_json(data)
        if type(document) is dict:
            if "records" not in document:
                raise _no_records(document)
            self._records = document.pop("records")
            self.options = document | source.options
        else:
            self._records = document
        if type(self._records) is not list:
            # Not quoted: a job that fails here has no model yet, whose deletion would clear it.
            raise InputError("invalid_option", '"records" must be a list of objects.')

    def table(self, options: FileOptions, expect: Callable[[], Expected], limits: Limits) -> Parsed:
        """It can be called once: the body is let go, so that it is not held twice."""
        records = self._records
        if records is None or (isinstance(records, list) and len(records) > _INLINE_RECORDS):
            leave_the_loop()
        del records
        parsed = self._parsed(options, expect, limits)
        if options.decimal and not parsed.table.conventions.is_sheet:
            parsed.table = replace(parsed.table, conventions=Conventions(options.decimal))
        return parsed

    def _parsed(
        self, options: FileOptions, expect: Callable[[], Expected], limits: Limits
    ) -> Parsed:
        records, data, self._records, self._data = self._records, self._data, None, b""
        if records is not None:
            if not isinstance(records, Table):
                return Parsed(Table.from_records(records, limits))
            limits.check("fields", len(records.columns), "fields")
            return Parsed(records)
        if self._format == "jsonl":
            return read_json_lines(to_utf8(data, options.charset), limits)
        # Imported on first use: a worker that only sees JSON saves their time and memory.
        if self._format == "parquet":
            from bpserve.service.formats.parquet import read_parquet

            return read_parquet(data, expect(), limits)
        if self._format == "xlsx":
            require("openpyxl", extra="xlsx")
            from bpserve.service.formats.workbook import read_workbook

            return read_workbook(data, options, expect(), limits)
        from bpserve.service.formats.delimited import read_delimited

        return read_delimited(to_utf8(data, options.charset), options, expect(), limits)


def _no_records(document: dict[str, Any]) -> InputError:
    for key in list(document)[:50]:
        if hint := did_you_mean(key, ["records"]):
            return InputError("unknown_key", f"Unknown key {quote(key)}.{hint}")
    return InputError("invalid_option", 'The body needs "records": a list of objects.')


def model_to_train(upload: Upload) -> str | None:
    """Checks the options, unless they are inside a JSON body too large for a web worker. The
    model is then None, unless the query names it."""
    options = upload.source.options
    if upload.source.format != "json":
        return validate(TrainRequest, options).model
    if upload.size <= _CHECKED_AT_ONCE_BYTES:
        return validate(TrainRequest, Body(upload.source, upload.read()).options).model
    return _model_in(options) if "model" in options else None


def read_training(
    source: Source, data: Bytes, limits: Limits, on_model: Callable[[str], None] | None = None
) -> tuple[TrainRequest, Parsed]:
    """`on_model` hears the model's name before any error can quote an option or a record."""
    body = Body(source, data)
    if on_model is not None:
        on_model(_model_in(body.options))
    request = validate(TrainRequest, body.options)
    return request, body.table(request, lambda: Expected.for_training(request), limits)


def _model_in(options: dict[str, Any]) -> str:
    return validate(TrainRequest, {"model": options.get("model", DEFAULT_MODEL)}).model
