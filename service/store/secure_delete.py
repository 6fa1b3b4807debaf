"""Column types for users' data, which must leave SQLite's file when it is deleted.

`secure_delete` overwrites a deleted row, but not the copies that SQLite leaves in a page's free
space when it moves rows between pages. Only a row's first page is ever moved, so a page of padding
keeps the data out of those copies. VACUUM would do too, but rewrites every model at each deletion.
"""

from collections.abc import Callable
from typing import Any

import msgspec
import sqlalchemy as sa

_PAGE_BYTES = 4096
_JSON_PADDING = " " * _PAGE_BYTES
_BYTES_PADDING = b"\0padding" * (_PAGE_BYTES // 8)


class _PaddedJson(sa.TypeDecorator[Any]):
    impl = sa.JSON
    cache_ok = True

    def bind_processor(self, dialect: sa.Dialect) -> Callable[[Any], str | None]:
        return lambda value: (
            None if value is None else _JSON_PADDING + msgspec.json.encode(value).decode()
        )


class _PaddedBytes(sa.TypeDecorator[bytes]):
    impl = sa.LargeBinary
    cache_ok = True

    def process_bind_param(self, value: bytes | None, dialect: sa.Dialect) -> bytes | None:
        return value and _BYTES_PADDING + value

    def process_result_value(self, value: bytes | None, dialect: sa.Dialect) -> bytes | None:
        return value and value.removeprefix(_BYTES_PADDING)


SECURE_DELETE_JSON = sa.JSON().with_variant(_PaddedJson(), "sqlite")
SECURE_DELETE_BYTES = sa.LargeBinary().with_variant(_PaddedBytes(), "sqlite")
