"""The paths that a sync leaves behind, and why."""

from __future__ import annotations

from enum import StrEnum

from acpmux.folders.failures import printable
from acpmux.folders.worker.job import Left

_MOST_ROWS = 1000


class Omitted(StrEnum):
    """The reasons for leaving a path out of a snapshot that code acts on. A value is what the person reads.

    Any other reason is a plain string, which is only shown.
    """

    IGNORED = "ignored by git"
    REBUILDABLE = "can be rebuilt"
    WITHHELD = "included for another machine; name it with --include to send it to this one"
    PLACEHOLDER = "an empty placeholder"


def that_may_be_work(left: dict[str, str]) -> list[str]:
    """The left paths whose removal could lose something."""
    return [path for path, reason in left.items() if reason not in (Omitted.REBUILDABLE, Omitted.PLACEHOLDER)]


def rows(left: dict[str, str]) -> list[Left]:
    """The rows for a receipt, by path. If there are too many, those that can be rebuilt are cut first."""
    paths = sorted(left)
    if len(paths) > _MOST_ROWS:
        paths.sort(key=lambda path: left[path] is Omitted.REBUILDABLE)
    listed = [Left(printable(path), printable(left[path])) for path in paths[:_MOST_ROWS]]
    if len(paths) > _MOST_ROWS:
        listed.append(Left(".", f"{len(paths) - _MOST_ROWS:,} more paths stayed behind"))
    return listed
