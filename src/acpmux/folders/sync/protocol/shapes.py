"""Checks that a decoded message has the type that `messages` declares for it.

msgspec could do this, but a worker would take longer to import it than a small sync takes to run.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, is_typeddict


def fits(value: Any, shape: Any) -> bool:
    """Whether `value` has the type `shape`. A TypedDict allows extra keys.

    In `Annotated[T, check]`, the function `check` alone decides, so it must make sure that the value is a T.
    """
    if is_typeddict(shape):
        fields = shape.__annotations__
        return isinstance(value, dict) and all(key in value and fits(value[key], fields[key]) for key in fields)
    origin = get_origin(shape)
    parts = get_args(shape)
    if origin is Annotated:
        return bool(parts[1](value))
    if origin is list:
        return isinstance(value, list) and _all_fit(value, parts[0])
    if origin is dict:
        return isinstance(value, dict) and _all_fit(value.keys(), parts[0]) and _all_fit(value.values(), parts[1])
    if origin in (Union, UnionType):
        return any(fits(value, part) for part in parts)
    return isinstance(value, shape)


def _all_fit(values: Iterable[Any], shape: Any) -> bool:
    if get_origin(shape) is Annotated:  # A list can have 100,000 ids, so their check is looked up only once.
        return all(map(get_args(shape)[1], values))
    return all(fits(value, shape) for value in values)


def is_count(value: Any) -> bool:
    """Whether it is an integer from 0 up that fits in 64 bits."""
    return type(value) is int and 0 <= value < 1 << 63


def is_text(value: Any) -> bool:
    """Whether it is a string that stands for some bytes, as every name and setting read from a disk does."""
    try:
        str.encode(value, errors="surrogateescape")
    except (TypeError, UnicodeError):
        return False
    return True


def matching(pattern: str) -> Callable[[Any], bool]:
    """A check for text that matches the whole pattern."""
    return lambda value: is_text(value) and bool(re.fullmatch(pattern, value))


def is_section(value: Any) -> bool:
    """Whether it maps text to text or None. It makes no call for each entry, since there can be a million."""
    if not isinstance(value, dict) or not set(map(type, value.values())) <= {str, NoneType}:
        return False
    return is_text("".join(value)) and is_text("".join(filter(None, value.values())))
