"""How a turn really ended, for agents that answer `end_turn` when their model has failed.

Each of them notes the failure only in a file of its own, which has one JSON object on each line. The catalog's table
`endings` says where that file is, and which of its entries end a turn.
"""

from __future__ import annotations

import glob
import json
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from acpmux.agents.reports import quota
from acpmux.wire.framing import Json, dig

_TAIL_BYTES = 1 << 20


class TurnEnding(NamedTuple):
    error: Json | None = None
    """The failure, in the shape of an ACP error with the HTTP status as its code. None for a turn that went well."""


def _value_at(entry: Json, place: str | None) -> Any:
    return dig(entry, *place.split(".")) if place else None


def _newest_first(file: Path) -> Iterator[Json]:
    # A sandboxed agent could have put a link or a pipe there.
    with suppress(OSError), open(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as opened:
        found = os.fstat(opened.fileno())
        if not stat.S_ISREG(found.st_mode):
            return
        opened.seek(max(0, found.st_size - _TAIL_BYTES))
        for line in reversed(opened.read(_TAIL_BYTES).splitlines()):
            with suppress(ValueError, RecursionError):  # the first and the last line can be incomplete
                entry = json.loads(line)
                if isinstance(entry, dict):
                    yield entry


class Endings(Struct, frozen=True, forbid_unknown_fields=True):
    """How to read an agent's session file. Each place in an entry is given as keys joined by dots."""

    files: str
    """A glob below the agent's own folder, in which {} is the session's id."""
    time: str
    """The place of an entry's time, which is an ISO date or milliseconds since the epoch."""
    failed: dict[str, str]
    """The values by which the entry that ends a failed turn is known."""
    ended: dict[str, str]
    """The values by which the entry that ends any other turn is known."""
    message: str
    """The place of a failure's words."""
    status: str | None = None
    """The place of a failure's HTTP status."""
    kind: str | None = None
    """The place of the agent's own name for a failure."""
    goes_on: str | None = None
    """An entry that has something in this place does not end the turn, though it matches `ended`."""

    def since(self, began: float, folder: Path, session: str) -> TurnEnding | None:
        """The ending of the turn that began at this time, or None if the agent has not written it yet."""
        for file in folder.glob(self.files.format(glob.escape(session))):
            for entry in _newest_first(file):
                written = self._time_of(entry)
                if written is None:
                    continue
                if written < began:
                    break
                ending = self._ending_in(entry)
                if ending:
                    return ending
        return None

    def _time_of(self, entry: Json) -> float | None:
        stamp = _value_at(entry, self.time)
        return quota.time_of(stamp) or quota.seconds_of(stamp)

    def _ending_in(self, entry: Json) -> TurnEnding | None:
        def has(values: dict[str, str]) -> bool:
            return all(_value_at(entry, place) == value for place, value in values.items())

        if has(self.failed):
            error = {"code": _value_at(entry, self.status), "message": _value_at(entry, self.message)}
            return TurnEnding(error | {"data": {"errorKind": _value_at(entry, self.kind)}})
        if has(self.ended) and not _value_at(entry, self.goes_on):
            return TurnEnding()
        return None
