"""A model as bytes.

    "BPSERVE\\0" | format version (4 bytes, big-endian) | SHA-256 of the rest | MessagePack

The MessagePack document is the `Model` dataclass, so a change to any class in it is a change of
format. An array is [dtype, shape, little-endian bytes]. Nothing in a bundle is ever executed.
"""

import hashlib
import struct
from typing import Any

import msgspec
import numpy as np

from bpserve.models.errors import InputError
from bpserve.models.export.consistency import check_model
from bpserve.models.export.format_1 import completed, upgrade
from bpserve.models.limits import Limits
from bpserve.models.model import Model

FORMAT_VERSION = 2

_MAGIC = b"BPSERVE\0"
_HEADER = struct.Struct(">8sI32s")
_DTYPES = ("<f2", "<f4", "<f8", "<i4", "<u4")


def _pack_array(array: Any) -> tuple[str, tuple[int, ...], bytes]:
    little = array.astype(array.dtype.newbyteorder("<"), copy=False)
    return little.dtype.str, little.shape, little.tobytes()


def _unpack_array(_kind: type, packed: Any) -> Any:
    dtype, shape, data = packed
    if dtype not in _DTYPES:
        raise ValueError(f"an array has the type {dtype!r}")
    array = np.frombuffer(data, dtype).reshape(shape).copy()
    if not np.isfinite(array).all():
        raise ValueError("an array holds a number that is not finite")
    return array


def dumps(model: Model) -> bytes:
    payload = msgspec.msgpack.encode(model, enc_hook=_pack_array)
    return _HEADER.pack(_MAGIC, FORMAT_VERSION, hashlib.sha256(payload).digest()) + payload


def loads(data: bytes) -> Model:
    if len(data) < _HEADER.size or not data.startswith(_MAGIC):
        raise _invalid("it is not a bpserve bundle")
    _, version, checksum = _HEADER.unpack_from(data)
    if not 1 <= version <= FORMAT_VERSION:
        raise _invalid(f"its format is {version}, and this release reads up to {FORMAT_VERSION}")
    payload = memoryview(data)[_HEADER.size :]
    if hashlib.sha256(payload).digest() != checksum:
        raise _invalid("its checksum does not match, so it is damaged or cut short")
    try:
        if version == 1:
            payload = memoryview(msgspec.msgpack.encode(upgrade(msgspec.msgpack.decode(payload))))
        return completed(msgspec.msgpack.decode(payload, type=Model, dec_hook=_unpack_array))
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise _invalid(str(error)) from None


def loads_untrusted(data: bytes, limits: Limits) -> Model:
    """Anyone can compute a checksum, so a bundle from outside must also make sense."""
    model = loads(data)
    try:
        check_model(model, limits)
    except (ValueError, LookupError, TypeError, ArithmeticError) as error:
        raise _invalid(str(error)) from None
    return model


def size(model: Model, packed: bytes) -> int:
    """About how much memory a loaded model takes."""
    categories = sum(one.size for one in model.schema.features if one.form == "code")
    sparse = model.network.sparse_weights
    return (
        len(packed)
        + (0 if sparse is None else 4 * sparse.size)
        + 400 * categories
        + 2_000 * len(model.schema.fields)
        + 20_000
    )


def _invalid(reason: str) -> InputError:
    return InputError("invalid_bundle", f"The bundle cannot be used: {reason}.")
