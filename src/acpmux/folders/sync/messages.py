"""The shape of each message between two workers. What its values may be is for `vetting`.

A shape is a type, a list of one shape, a dictionary of the keys that must be there, or a function that judges. Not
msgspec, which a worker would take longer to import than a small sync takes to run.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

Shape = Any


def fits(value: Any, shape: Shape) -> bool:
    if isinstance(shape, dict):
        return isinstance(value, dict) and all(key in value and fits(value[key], shape[key]) for key in shape)
    if isinstance(shape, list):
        return isinstance(value, list) and all(fits(each, shape[0]) for each in value)
    return isinstance(value, shape) if isinstance(shape, type) else bool(shape(value))


def _count(value: Any) -> bool:
    return type(value) is int and 0 <= value < 1 << 63


def _text(value: Any) -> bool:
    """It stands for some bytes, as every name and setting that was read from a disk does."""
    try:
        str.encode(value, errors="surrogateescape")
    except (TypeError, UnicodeError):
        return False
    return True


def _matching(pattern: str) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, str) and bool(re.fullmatch(pattern, value))


def _maybe(shape: Shape) -> Callable[[Any], bool]:
    return lambda value: value is None or fits(value, shape)


def _table(shape: Shape) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, dict) and all(_text(key) and fits(value[key], shape) for key in value)


def _section(value: Any) -> bool:
    """A table of text or None, without a call for each of a million entries."""
    if not isinstance(value, dict) or not set(map(type, value.values())) <= {str, type(None)}:
        return False
    return _text("".join(value)) and _text("".join(filter(None, value.values())))


def _listing(value: Any) -> bool:
    """Files' entries or None. Their blobs become file names, so nothing else will do."""
    return _section(value) and all(re.fullmatch(r"\d{6} [0-9a-f]{40}", each) for each in filter(None, value.values()))


VERSIONED = {"version": _count}
SENDER_HELLO = {"id": str, "name": _text}
RECEIVER_HELLO = {"dry": bool, "empty": bool, "old_includes": [_text]}
OFFER = {
    "digest": str,
    "size": _count,
    "ancestors": _table({"digest": str, "seen": _table(_count)}),
    "included": _table({"to": [_text], "versions": [str]}),
    "filters": _table(lambda names: fits(names, _table(bool)) and fits([*names], [_matching(r"[^\s\0]+")])),
}

_LFS_IDS = [_matching("[0-9a-f]{64}")]
_RANGE = {"prefix": str, "wants": list, "haves": list, "lfs": _LFS_IDS}
QUESTIONS: dict[str, Shape] = {
    "snapshot": {"digest": str, "known": [str]},
    "needs": {"prefix": str},
    "descends": {"prefix": str, "old": str},
    "settled": {"ancestors": [str], "seen": _table(_count)},
    "reaches": {"prefix": str, "tips": list, "known": list, "commits": list, "blobs": list},
    "measure": {"packs": [_RANGE], "blobs": list},
    "pack": {**_RANGE, "whole": bool, "shallow": list},
    "blobs": {"blobs": list, "base": _maybe(str)},
    "lfs": {"prefix": str, "lfs": _LFS_IDS},
    "stored": {"prefix": str},
    "done": {"estimate": _count},
}
ANSWERS: dict[str, Shape] = {
    "snapshot": _maybe({"start": _maybe(str), "delta": _table(_section)}),
    "needs": {"needs": list, "shallow": list, "key": _text, "lfs": _LFS_IDS},
    "stored": _table(_matching("[0-9a-f]{40,64}")),
    "descends": bool,
    "settled": _maybe(
        {"own": _listing, "far": _listing, "commit": str, "is_merged": bool, "is_removed": bool, "by_receiver": bool}
    ),
    "reaches": [str],
    "measure": {"packs": _count, "blobs": _count},
}


def is_question(value: Any) -> bool:
    return fits(value, {"ask": str}) and value["ask"] in QUESTIONS and fits(value, QUESTIONS[value["ask"]])
