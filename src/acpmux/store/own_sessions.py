"""The agents' sessions that were made for chats. They outlast their chats, and are not the person's to adopt."""

from __future__ import annotations

from sqlite3 import Connection

from msgspec import Struct

from acpmux.store.record_table import RecordTable


class _Session(Struct):
    """A stored row, which holds only the session's id."""

    id: str


class OwnSessions:
    """The stored set of the ids of the sessions that were made for chats."""

    def __init__(self, db: Connection) -> None:
        self._table = RecordTable(db, "own_sessions", _Session)

    def add(self, session: str) -> None:
        """Remember a session. Call this inside a transaction."""
        self._table.put(ascii(session), _Session(session))  # SQLite takes no lone surrogate

    def all(self) -> set[str]:
        return {session.id for session in self._table.all()}
