"""The project files that the person has trusted on this machine. Each is kept whole, and is what takes effect."""

from __future__ import annotations

import os
from collections.abc import Iterable

from acpmux.store.database import Database
from acpmux.store.record_table import RecordTable
from acpmux.wire.methods.projects import TrustedFile


def _key(file: TrustedFile) -> str:
    return os.fsencode(f"{file.project}\0{file.path}{file.daemon_id or ''}").hex()


class TrustedFiles:
    """The table of trusted files. Each write is synced."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._table = RecordTable(db.connection, "trusted", TrustedFile)

    def all(self) -> list[TrustedFile]:
        return self._table.all()

    def here(self) -> list[TrustedFile]:
        """The trusted files of the projects that this machine has."""
        return [file for file in self.all() if not file.daemon_id]

    def of(self, project: str, daemon_id: str | None = None) -> list[TrustedFile]:
        return [file for file in self.all() if (file.project, file.daemon_id) == (project, daemon_id)]

    def add(self, file: TrustedFile, *, alone: bool) -> None:
        """Trust a content in place of the last one at its path, or if `alone` of all others of its project."""
        with self._db.transaction(synced=True):
            if alone:
                for other in self.of(file.project, file.daemon_id):
                    self._table.remove(_key(other))
            self._table.put(_key(file), file)

    def remove(self, files: Iterable[TrustedFile]) -> None:
        with self._db.transaction(synced=True):
            for file in files:
                self._table.remove(_key(file))
