"""Works out when a timer is due, for an agent that reports only the timer's cron expression."""

from __future__ import annotations

import re
from datetime import datetime, timedelta

_FIELD_RANGES = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 7))
_PART = re.compile(r"(?:\*|(\d{1,2})(?:-(\d{1,2}))?)(?:/([1-9]\d?))?")
_DAYS_AHEAD = 4 * 366


def _values(field: str, lowest: int, highest: int) -> set[int]:
    """The numbers that one field stands for. A field that cannot be read has none."""
    values: set[int] = set()
    for part in field.split(","):
        found = _PART.fullmatch(part)
        if not found:
            return set()
        first, last, step = found.groups()
        if first and not last and not step:
            last = first
        values.update(range(int(first or lowest), int(last or highest) + 1, int(step or 1)))
    return {value for value in values if lowest <= value <= highest}


def next_time(expression: str, now: float) -> float | None:
    """The first time after `now` that five cron fields match in local time, or None if there is none."""
    fields = expression.split()
    if len(fields) != len(_FIELD_RANGES):
        return None
    minutes, hours, days, months, weekdays = (
        _values(field, *limits) for field, limits in zip(fields, _FIELD_RANGES, strict=True)
    )
    if 0 in weekdays:
        weekdays.add(7)  # both are Sunday
    # When both the day of the month and the day of the week are given, cron takes either.
    combine = all if "*" in (fields[2], fields[4]) else any
    today = datetime.fromtimestamp(now).replace(second=0, microsecond=0)
    for ahead in range(_DAYS_AHEAD):
        day = today + timedelta(days=ahead)
        if day.month not in months or not combine([day.day in days, day.isoweekday() in weekdays]):
            continue
        times = [day.replace(hour=hour, minute=minute).timestamp() for hour in hours for minute in minutes]
        due = min((time for time in times if time > now), default=None)
        if due:
            return due
    return None
