"""What this machine keeps of a chat that started a child elsewhere, so that the child's rules outlast that chat."""

from __future__ import annotations

from msgspec import Struct

from acpmux.store.chats import Record
from acpmux.store.database import Database
from acpmux.store.record_table import RecordTable


class Elder(Struct, frozen=True):
    """The fields of a chat's record that say which rules it passes on."""

    id: str
    project: str | None
    elders: list[str]
    elder_projects: list[str]

    @classmethod
    def of(cls, record: Record) -> Elder:
        return cls(record.id, record.project, record.elders, record.elder_projects)


class Elders:
    """The table of those chats. Each write is synced."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._table = RecordTable(db.connection, "elders", Elder)

    def all(self) -> dict[str, Elder]:
        return {elder.id: elder for elder in self._table.all()}

    def put(self, elder: Elder) -> None:
        if self._table.get(elder.id) != elder:
            with self._db.transaction(synced=True):
                self._table.put(elder.id, elder)
