"""Importing a library that comes with one of the package's extras."""

import importlib
from types import ModuleType

from bpserve.models.errors import InputError


def require(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            "missing_extra",
            f"This installation lacks {extra} support. In bpserve's folder, install it with: "
            f'pip install ".[{extra}]"',
        ) from None
