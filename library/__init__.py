"""Train a neural classifier on records, and use it in this process.

Nothing is imported until it is used, so that `bpserve.client` stays free of NumPy.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bpserve.in_process import Model, load, train
    from bpserve.models.errors import InputError

__all__ = ["InputError", "Model", "load", "train"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'bpserve' has no attribute {name!r}")
    home = "bpserve.models.errors" if name == "InputError" else "bpserve.in_process"
    return getattr(importlib.import_module(home), name)


def __dir__() -> list[str]:
    return __all__
