"""Bounds on the size of tables and networks."""

from dataclasses import dataclass

from bpserve.models.errors import InputError

_KEYS_FOR_A_FIELD = 40
_BYTES_FOR_A_CONTAINER = 16  # in JSON; as a Python object it takes four times that


@dataclass(frozen=True)
class Limits:
    fields: int = 5_000
    vector_length: int = 10_000
    classes: int = 1_000
    nesting: int = 16
    weights: int = 50_000_000
    cells: int = 150_000_000
    records: int = 150_000_000
    answers: int = 10_000_000
    reply_bytes: int = 256 << 20
    unpacked_bytes: int = 256 << 20
    cells_setting: str = "cells"
    """Training and scoring each have a setting for `cells`."""

    def check(self, limit: str, found: int, what: str) -> None:
        allowed = getattr(self, limit)
        if found > allowed:
            setting = self.cells_setting if limit == "cells" else limit
            raise InputError(
                "limit_exceeded",
                f"Too many {what}: {found:,}, where the limit is {allowed:,} "
                f"(BPSERVE_MAX_{setting.upper()}).",
            )

    def check_keys(self, found: int) -> None:
        """Keys that few records have may end up as one field, so there may be more of them."""
        if found > _KEYS_FOR_A_FIELD * self.fields:
            self.check("fields", found, "fields")

    @property
    def containers(self) -> int:
        """The most JSON objects and lists in a body."""
        return max(self.unpacked_bytes // _BYTES_FOR_A_CONTAINER, 1 << 14)

    def check_unpacked(self, size: int, allowance: int = 1) -> None:
        """For a format that is compressed inside."""
        if size > (most := allowance * self.unpacked_bytes):
            raise InputError(
                "body_too_large",
                f"The file unpacks to {size:,} bytes, where the limit is {most:,}.",
            )
