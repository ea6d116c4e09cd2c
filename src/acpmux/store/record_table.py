"""Small typed records by id: moves, verdicts and forwarding addresses. Writes belong inside a transaction."""

from __future__ import annotations

from sqlite3 import Connection
from typing import Generic, TypeVar

import msgspec

from acpmux.store.chats import pack
from acpmux.wire import framing

T = TypeVar("T", bound=msgspec.Struct)


class RecordTable(Generic[T]):
    """The records of one type, stored under `name`. All such tables share one SQL table, called `shelves`."""

    def __init__(self, db: Connection, name: str, kind: type[T]) -> None:
        self._db = db
        self._name = name
        self._kind = kind

    def get(self, key: str) -> T | None:
        row = self._db.execute("SELECT record FROM shelves WHERE shelf = ? AND id = ?", (self._name, key)).fetchone()
        return msgspec.convert(framing.load(row[0]), self._kind) if row else None

    def all(self) -> list[T]:
        """All records, oldest first."""
        rows = self._db.execute("SELECT record FROM shelves WHERE shelf = ? ORDER BY rowid", (self._name,))
        return [msgspec.convert(framing.load(record), self._kind) for (record,) in rows]

    def put(self, key: str, record: T) -> None:
        query = "INSERT INTO shelves VALUES (?, ?, ?) ON CONFLICT (shelf, id) DO UPDATE SET record = excluded.record"
        self._db.execute(query, (self._name, key, pack(record)))

    def remove(self, key: str) -> None:
        self._db.execute("DELETE FROM shelves WHERE shelf = ? AND id = ?", (self._name, key))
