"""The Open Inference Protocol's tensors, as JSON or with its binary extension."""

import base64
import math
import struct
from itertools import chain
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from bpserve.models.errors import InputError, quote
from bpserve.models.fields.schema import Schema
from bpserve.models.formats.jsontext import check_containers, parse_json
from bpserve.models.limits import Limits
from bpserve.models.table.columns import Column, Table
from bpserve.service.formats.positional import by_position, table_of_columns

DTYPES = {
    "BOOL": "?",
    **{f"INT{8 * size}": f"<i{size}" for size in (1, 2, 4, 8)},
    **{f"UINT{8 * size}": f"<u{size}" for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": f"<f{size}" for size in (2, 4, 8)},
}
_FEW_VALUES = 256  # up to here, plain cells are quicker than an array, and join other requests
_LENGTH = struct.Struct("<I")


class Input(msgspec.Struct):
    name: str
    shape: Annotated[list[Annotated[int, msgspec.Meta(ge=0, le=2**31)]], msgspec.Meta(max_length=8)]
    datatype: str
    data: Any = None
    parameters: dict[str, Any] | None = None


class Requested(msgspec.Struct):
    name: str
    parameters: dict[str, Any] | None = None


class InferenceRequest(msgspec.Struct):
    inputs: list[Input]
    id: str | None = None
    outputs: list[Requested] | None = None
    parameters: dict[str, Any] | None = None


_decode_request = msgspec.json.Decoder(InferenceRequest).decode


def _malformed(message: str) -> InputError:
    return InputError("malformed_body", message)


def read_request(
    body: bytes, header_length: str | None, schema: Schema, limits: Limits
) -> tuple[InferenceRequest, Table]:
    offset = len(body)
    if header_length is not None:
        if not (header_length.isascii() and header_length.isdigit() and len(header_length) < 12):
            raise _malformed("Inference-Header-Content-Length is not a number.")
        offset = int(header_length)
    check_containers(header := body[:offset], limits)
    request = _decoded(header)
    limits.check("fields", len(request.inputs), "inputs")
    tensors: dict[str, Any] = {}
    for tensor in request.inputs:
        size = (tensor.parameters or {}).get("binary_data_size")
        if tensor.name in tensors or (tensor.datatype not in DTYPES and tensor.datatype != "BYTES"):
            raise _malformed(f"The input {quote(tensor.name)} repeats, or has an unknown datatype.")
        if size is None:
            cells = _from_json(tensor)
        elif type(size) is int and 0 <= size <= len(body) - offset:
            cells = _from_binary(tensor, memoryview(body)[offset : offset + size])
            offset += size
        else:
            raise _malformed(f"binary_data_size of {quote(tensor.name)} does not fit the body.")
        if len(cells) != math.prod(tensor.shape) or 0 in tensor.shape[1:]:
            raise _malformed(
                f"The input {quote(tensor.name)} has {len(cells)} values, which does not fit its "
                f"shape {tensor.shape}."
            )
        if tensor.parameters and tensor.parameters.get("content_type") == "base64":
            cells = _from_base64(tensor.name, cells)
        limits.check("cells", len(cells), "values")
        tensors[tensor.name] = cells
    return request, _table(request.inputs, tensors, schema)


def _decoded(header: bytes) -> InferenceRequest:
    try:
        return _decode_request(header)
    except (ValueError, RecursionError):  # the general parser takes NaN, and names other faults
        document = parse_json(header)
    try:
        return msgspec.convert(document, InferenceRequest)
    except msgspec.ValidationError as error:
        raise _malformed(f"This is not an inference request: {error}.") from None


def _from_base64(name: str, cells: Any) -> list[Any]:
    try:
        return [cell and base64.b64decode(cell, validate=True).decode() for cell in cells]
    except (ValueError, TypeError):
        raise _malformed(f"The input {quote(name)} is not UTF-8 text in base64.") from None


def _from_json(tensor: Input) -> NDArray[Any] | list[Any]:
    cells = tensor.data if isinstance(tensor.data, list) else [tensor.data]
    while cells and type(cells[0]) is list and set(map(type, cells)) == {list}:
        cells = list(chain.from_iterable(cells))
    if tensor.datatype.startswith("FP") and len(cells) > _FEW_VALUES:
        try:
            return np.frombuffer(struct.Struct(f"{len(cells)}d").pack(*cells))
        except struct.error:  # nulls or text, which the schema reads or refuses cell by cell
            pass
    return cells


def _from_binary(tensor: Input, data: memoryview) -> NDArray[Any] | list[Any]:
    try:
        if tensor.datatype != "BYTES":
            return np.frombuffer(data, DTYPES[tensor.datatype])
        cells, offset = [], 0
        while offset < len(data):
            start = offset + _LENGTH.size
            offset = start + _LENGTH.unpack_from(data, offset)[0]
            if offset > len(data):
                raise ValueError("a string is cut short")
            cells.append(str(data[start:offset], "utf-8"))
    except (ValueError, struct.error) as error:
        raise _malformed(f"The binary data of {quote(tensor.name)} is wrong: {error}.") from None
    return cells


def _table(inputs: list[Input], tensors: dict[str, Any], schema: Schema) -> Table:
    columns: dict[str, Column] = {}
    for tensor in inputs:
        cells, width = tensors[tensor.name], math.prod(tensor.shape[1:])
        field = schema.field_named(tensor.name)
        is_anonymous = len(inputs) == 1 and field is None
        if len(tensor.shape) == 1 and (is_anonymous or field) and len(cells) > 1:
            is_one_row = field.width == len(cells) if field else len(schema.used_fields) > 1
            width = len(cells) if is_one_row else 1
        if not len(cells):
            columns[tensor.name] = ()
        elif width == 1 and not is_anonymous and not (field and field.kind == "vector"):
            columns[tensor.name] = cells if isinstance(cells, np.ndarray) else tuple(cells)
        else:
            rows: Any = (
                cells.reshape(-1, width)
                if isinstance(cells, np.ndarray)
                else [cells[start : start + width] for start in range(0, len(cells), width)]
            )
            if is_anonymous:
                return by_position(schema, rows)
            columns[tensor.name] = rows if isinstance(rows, np.ndarray) else tuple(rows)
    return table_of_columns(columns)


def to_binary(datatype: str, cells: Any) -> bytes:
    if datatype != "BYTES":
        return np.asarray(cells, DTYPES[datatype]).tobytes()
    packed = {cell: _LENGTH.pack(len(cell.encode())) + cell.encode() for cell in set(cells)}
    return b"".join(map(packed.__getitem__, cells))
