"""Choosing the reader for a body, and joining the options that came with it."""

from dataclasses import replace
from typing import Any

from bpserve.models.errors import InputError, did_you_mean, quote
from bpserve.models.extras import require
from bpserve.models.formats.jsontext import check_containers, parse_json, read_json_lines
from bpserve.models.formats.parsed import Expected, Parsed
from bpserve.models.formats.short_sheet import read_short_sheet
from bpserve.models.formats.source import Source
from bpserve.models.formats.text import Bytes, occurrences, to_utf8
from bpserve.models.formats.uniform import read_uniform
from bpserve.models.limits import Limits
from bpserve.models.options import FileOptions
from bpserve.models.table.columns import Conventions, Table


class Body:
    """Reading takes two steps, because the options say which model's fields to expect."""

    def __init__(self, source: Source, data: Bytes, limits: Limits, key: str = "records") -> None:
        self._format, self._data, self._limits = source.format, data, limits
        self.options: dict[str, Any] = source.options
        self._records: list[Any] | Table | None = None
        if not data and "add" in source.options:
            self._records = []
        if source.format != "json" or self._records is not None:
            return
        if "charset" in source.options or not data.startswith((b'{"', b"{\n", b"[{")):
            data = to_utf8(data, str(source.options.get("charset", "")))
        self._data = b""
        check_containers(data, limits)
        if uniform := read_uniform(data):
            self.options, self._records = uniform[0] | source.options, uniform[1]
            return
        document = parse_json(data)
        if type(document) is dict:
            self.options = document | source.options
            if key not in document and "add" not in self.options:
                raise _no_records(document, key)
            self._records = document.get(key, [])
            self.options.pop(key, None)
        else:
            self._records = document
        if type(self._records) is not list:
            # Not quoted: a job that fails here has no model yet, whose deletion would clear it.
            raise InputError("invalid_option", f'"{key}" must be a list of objects.')

    def table(self, options: FileOptions, expected: Expected) -> Parsed:
        """It can be called once: the body is let go, so that it is not held twice."""
        parsed = self._parsed(options, expected, self._limits)
        parsed.table = with_decimal(parsed.table, options)
        return parsed

    def _parsed(self, options: FileOptions, expected: Expected, limits: Limits) -> Parsed:
        records, data, self._records, self._data = self._records, self._data, None, b""
        if records is not None:
            if not isinstance(records, Table):
                return Parsed(Table.from_records(records, limits))
            limits.check("fields", len(records.columns), "fields")
            return Parsed(records)
        # Imported on first use: a worker that only sees JSON saves their time and memory.
        if self._format == "parquet":
            from bpserve.models.formats.parquet import read_parquet

            return read_parquet(data, expected, limits)
        if self._format == "xlsx":
            require("openpyxl", extra="xlsx")
            from bpserve.models.formats.workbook import read_workbook

            return read_workbook(data, options, expected, limits)
        data = to_utf8(data, options.charset)
        if len(data) > limits.records:
            lines = max(occurrences(data, b"\n"), occurrences(data, b"\r"))
            limits.check("records", lines - 1, "lines")
        if self._format == "jsonl":
            return read_json_lines(data, limits)
        if short := read_short_sheet(data, options, expected):
            limits.check("fields", len(short.table.columns), "columns")
            return short
        from bpserve.models.formats.delimited import read_delimited

        return read_delimited(data, options, expected, limits)


def with_decimal(table: Table, options: FileOptions) -> Table:
    """A sheet's reader has already seen to the option."""
    if options.decimal and not table.conventions.is_sheet:
        return replace(table, conventions=Conventions(options.decimal))
    return table


def _no_records(document: dict[str, Any], key: str) -> InputError:
    for other in list(document)[:50]:
        if hint := did_you_mean(other, [key]):
            return InputError("unknown_key", f"Unknown key {quote(other)}.{hint}")
    return InputError("invalid_option", f'The body needs "{key}": a list of objects.')
