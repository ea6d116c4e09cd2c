"""The agents' sessions that a move set aside instead of replacing, until the person adopts them."""

from __future__ import annotations

from sqlite3 import Connection

from msgspec import Struct

from acpmux.store.record_table import Shelf


class KeptSession(Struct, frozen=True):
    agent: str
    id: str
    cwd: str
    title: str
    at: float


def kept_sessions(db: Connection) -> Shelf[KeptSession]:
    """By id."""
    return Shelf(db, "kept_sessions", KeptSession)
