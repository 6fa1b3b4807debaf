"""Printing results as Markdown."""

import numpy as np


def table(header: list[str], rows: list[list]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def geometric_mean(ratios) -> float:
    return float(np.exp(np.mean(np.log(ratios))))
