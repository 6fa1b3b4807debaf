"""How figures are shown."""

from typing import SupportsFloat


def round_metric(value: SupportsFloat) -> float:
    return round(float(value), 6)
