"""Times as whole microseconds since 1970."""

import time
from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
HOUR = 3_600 * SECOND
DAY = 24 * HOUR


def now() -> int:
    return time.time_ns() // 1_000


def as_text(moment: int) -> str:
    """Exact, so that it can be sent back as an outcome's `at`."""
    exact = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=moment)
    return exact.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
