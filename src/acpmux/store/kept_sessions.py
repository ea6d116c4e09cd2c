"""The agents' sessions that a move set aside instead of replacing, until the person adopts them."""

from __future__ import annotations

from sqlite3 import Connection

from msgspec import Struct

from acpmux.store.record_table import RecordTable


class KeptSession(Struct, frozen=True):
    """A session that was set aside, as `acpmux adopt` lists it."""

    agent: str
    id: str
    cwd: str
    title: str
    at: float


def kept_sessions(db: Connection) -> RecordTable[KeptSession]:
    """The table of kept sessions, whose keys are their ids."""
    return RecordTable(db, "kept_sessions", KeptSession)
