"""When an agent that has reached a limit can go on. Times are in seconds since the epoch."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime
from typing import Any

from acpmux.wire.framing import dig

UPDATE = "quota/status_update"

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_AMOUNT = r"(\d{1,5}(?:\.\d{1,12})?) ?(ms|d(?:ays?)?|h(?:ours?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)(?![a-z])"
_WAIT = re.compile(rf"(?:retry|again|resets?) (?:in|after) ((?:{_AMOUNT}(?:,? and |,? )?)+)")


def time_of(stamp: Any) -> float | None:
    with suppress(TypeError, ValueError, OverflowError):
        return datetime.fromisoformat(stamp).timestamp()
    return None


def seconds_of(milliseconds: Any) -> float | None:
    """An agent's time or wait in seconds, or None for anything that is no date that can be shown."""
    if type(milliseconds) in (int, float) and 0 < milliseconds < 1e14:
        return float(milliseconds) / 1000
    return None


def time_in_text(text: str, now: float) -> float | None:
    """The time that is meant by words such as "Please retry in 34.5s" or "try again in 2 hours 5 minutes"."""
    found = _WAIT.search(text.lower())
    if not found:
        return None
    parts = re.findall(_AMOUNT, found[1])
    return now + sum(float(amount) * _UNITS[unit if unit == "ms" else unit[0]] for amount, unit in parts)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def has_meters(params: Any) -> bool:
    """Whether a quota update says anything. Codex follows a refusal with one that has no meters."""
    return any(_listed(dig(pool, "meters")) for pool in _listed(dig(params, "pools")))


def reset_in_update(params: Any) -> float | None:
    """When the first of the exhausted pools in a quota update can be used again.

    A pool can be used when the last of its full meters resets.
    """
    resets = []
    for pool in _listed(dig(params, "pools")):
        full = [meter for meter in _listed(dig(pool, "meters")) if dig(meter, "status") == "exceeded"]
        times = list(filter(None, (time_of(meter.get("resetsAt")) for meter in full)))
        if times:
            resets.append(max(times))
    return min(resets, default=None)
