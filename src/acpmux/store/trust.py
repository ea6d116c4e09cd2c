"""The project files that the person has trusted on this machine. Each is kept whole, and is what takes effect."""

from __future__ import annotations

import os

from acpmux.store.database import Database
from acpmux.store.record_table import RecordTable
from acpmux.wire.methods.projects import TrustedFile


def _key(file: TrustedFile) -> str:
    return os.fsencode(f"{file.project}\0{file.path}").hex()


class TrustedFiles:
    """The table of trusted files. Each write is synced."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._table = RecordTable(db.connection, "trusted", TrustedFile)

    def all(self) -> list[TrustedFile]:
        return self._table.all()

    def of(self, project: str) -> list[TrustedFile]:
        return [file for file in self.all() if file.project == project]

    def add(self, file: TrustedFile, *, alone: bool) -> None:
        """Trust a content in place of the last one at its path, or if `alone` of all others of its project."""
        with self._db.transaction(synced=True):
            if alone:
                self._remove(file.project)
            self._table.put(_key(file), file)

    def forget(self, project: str) -> None:
        with self._db.transaction(synced=True):
            self._remove(project)

    def _remove(self, project: str) -> None:
        for file in self.of(project):
            self._table.remove(_key(file))
