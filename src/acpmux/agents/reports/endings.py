"""How a turn really ended, for agents that answer `end_turn` when their model has failed.

Each of them notes the failure only in a file of its own, which has one JSON object on each line. The catalog's key
`endings` names the class that reads it.
"""

from __future__ import annotations

import glob
import json
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from acpmux.wire.framing import Json, dig

_TAIL_BYTES = 1 << 20


class TurnEnding(NamedTuple):
    error: Json | None = None
    """In the shape of an ACP error, with the HTTP status as its code. None for a turn that went well."""


def _newest_first(file: Path) -> Iterator[Json]:
    # A sandboxed agent could have put a link or a pipe there.
    with suppress(OSError), open(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as opened:
        found = os.fstat(opened.fileno())
        if not stat.S_ISREG(found.st_mode):
            return
        opened.seek(max(0, found.st_size - _TAIL_BYTES))
        for line in reversed(opened.read(_TAIL_BYTES).splitlines()):
            with suppress(ValueError, RecursionError):  # the first and the last line can be incomplete
                if isinstance(entry := json.loads(line), dict):
                    yield entry


class Endings:
    files: str
    """A glob below the agent's own folder, in which {} is the session's id."""

    def time_of(self, entry: Json) -> float:
        return datetime.fromisoformat(entry["timestamp"]).timestamp()

    def ending_in(self, entry: Json) -> TurnEnding | None:
        """None for an entry that does not end a turn."""
        raise NotImplementedError

    def since(self, began: float, folder: Path, session: str) -> TurnEnding | None:
        """The ending of the turn that began at this time, or None if the agent has not written it yet."""
        for file in folder.glob(self.files.format(glob.escape(session))):
            for entry in _newest_first(file):
                with suppress(KeyError, TypeError, ValueError):
                    if self.time_of(entry) < began:
                        break
                    if ending := self.ending_in(entry):
                        return ending
        return None


class Copilot(Endings):
    files = "session-state/{}/events.jsonl"

    def ending_in(self, entry: Json) -> TurnEnding | None:
        data = entry["data"]
        if entry["type"] == "session.error":
            is_limit = dig(data, "errorType") in ("rate_limit", "quota")
            return TurnEnding({"code": 429 if is_limit else dig(data, "statusCode"), "message": dig(data, "message")})
        if entry["type"] == "assistant.message" and not dig(data, "toolRequests"):
            return TurnEnding()
        return None


class Kimi(Endings):
    files = "sessions/*/{}/agents/main/wire.jsonl"

    def time_of(self, entry: Json) -> float:
        return float(entry["time"]) / 1000

    def ending_in(self, entry: Json) -> TurnEnding | None:
        if entry["type"] != "turn.ended":
            return None
        if entry["reason"] != "failed":
            return TurnEnding()
        error = entry.get("error")
        return TurnEnding({"code": dig(error, "details", "statusCode"), "message": dig(error, "message")})


class Pi(Endings):
    files = "sessions/*/*_{}.jsonl"

    def ending_in(self, entry: Json) -> TurnEnding | None:
        message = entry["message"]
        if dig(message, "role") != "assistant":
            return None
        if dig(message, "stopReason") != "error":
            return TurnEnding()
        return TurnEnding({"message": dig(message, "errorMessage")})


BY_NAME = {each.__name__: each() for each in (Copilot, Kimi, Pi)}
