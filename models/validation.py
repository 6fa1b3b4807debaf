"""Checking a caller's options, and saying plainly what is wrong with them."""

import dataclasses
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from bpserve.models import options
from bpserve.models.errors import InputError, did_you_mean, quote

Kind = TypeVar("Kind")

_NESTED = {
    "layout": options.Layout,
    "params": options.Params,
    "split": options.Split,
    "decision": options.Decision,
    "rules": options.RuleOptions,
    "remember": options.Remember,
    "assume": options.Assume,
}
# pydantic names the branches of a union in a path, where they mean nothing to a caller.
_BRANCHES = {
    "bool",
    "int",
    "float",
    "str",
    "constrained-str",
    *(one.__name__ for one in _NESTED.values()),
}


@cache
def adapter(kind: type[Kind]) -> TypeAdapter[Kind]:
    return TypeAdapter(kind)


def validate(kind: type[Kind], given: Mapping[str, Any]) -> Kind:
    try:
        checked: Kind = adapter(kind).validator.validate_python(given)  # type: ignore[arg-type]
    except ValidationError as error:
        raise _explained(kind, error) from None
    return checked


def without_nulls(kind: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """A null is the default, which is how a retrain declines to inherit an option."""
    known = kind.__dataclass_fields__
    return {key: value for key, value in given.items() if value is not None or key not in known}


def _explained(kind: Any, error: ValidationError) -> InputError:
    faults = error.errors()
    for fault in faults:
        if fault["type"] == "unexpected_keyword_argument":
            *path, key = map(str, fault["loc"])
            parents = [name for name in path if name in _NESTED]
            known = [
                item.name for item in dataclasses.fields(_NESTED[parents[-1]] if parents else kind)
            ]
            hint = did_you_mean(key, [*known, *([] if parents else ["records"])])
            if "params" in known and key in options.Params.__annotations__:
                hint = ' It belongs in "params".'
            place = f" in {'.'.join(parents)}" if parents else ""
            hint = hint or f" The keys are {', '.join(known)}."
            return InputError("unknown_key", f"Unknown key {quote(key)}{place}.{hint}")
    fault = max(faults, key=lambda fault: len(fault["loc"]))
    path = [part for part in map(str, fault["loc"]) if part not in _BRANCHES and "[" not in part]
    place, message = ".".join(path), fault["msg"].removeprefix("Value error, ")
    found = "" if fault["type"] == "missing" else f" (got {quote(fault['input'])})"
    return InputError("invalid_option", f"{place}: {message}{found}.", option=place)
