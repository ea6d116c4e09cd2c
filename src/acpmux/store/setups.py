"""The new folders of this machine whose set-up has not run to its end."""

from __future__ import annotations

import os
from pathlib import PurePath

from msgspec import Struct

from acpmux.store.database import Database
from acpmux.store.record_table import RecordTable


class UnfinishedSetup(Struct, frozen=True):
    """How far a new folder's set-up has got."""

    path: str
    given: list[str] | None = None
    """The `setup_command` of the machine that sent the folder, which comes before this machine's own."""
    config_done: bool = False
    """The `setup_command` has run, or there was none. What is left is the project's own `setup`."""
    started: list[str] | None = None
    """The command of the run whose end has not been taken note of."""
    project_tried: bool = False
    """The project's `setup` has been started, so an edit of its file must not let a chat go on without it."""


class UnfinishedSetups:
    """The table of those folders. Each write is synced."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._table = RecordTable(db.connection, "landings", UnfinishedSetup)

    def all(self) -> list[UnfinishedSetup]:
        return self._table.all()

    def around(self, folder: str) -> UnfinishedSetup | None:
        """The innermost of them that is `folder`, or has it inside."""
        outer = [setup for setup in self.all() if PurePath(os.path.realpath(folder)).is_relative_to(setup.path)]
        return max(outer, key=lambda setup: len(setup.path), default=None)

    def get(self, path: str) -> UnfinishedSetup | None:
        return self._table.get(os.fsencode(path).hex())

    def put(self, setup: UnfinishedSetup) -> None:
        with self._db.transaction(synced=True):
            self._table.put(os.fsencode(setup.path).hex(), setup)

    def remove(self, path: str) -> None:
        with self._db.transaction(synced=True):
            self._table.remove(os.fsencode(path).hex())
