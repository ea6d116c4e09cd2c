"""The agents' sessions that were made for chats. They outlast their chats, and are not the person's to adopt."""

from __future__ import annotations

from sqlite3 import Connection

from msgspec import Struct

from acpmux.store.record_table import RecordTable


class _Session(Struct):
    id: str


class OwnSessions:
    def __init__(self, db: Connection) -> None:
        self._table = RecordTable(db, "own_sessions", _Session)

    def add(self, session: str) -> None:
        """Inside a transaction."""
        self._table.put(ascii(session), _Session(session))  # SQLite takes no lone surrogate

    def all(self) -> set[str]:
        return {each.id for each in self._table.all()}
