"""The record that a store is older than it was, kept until every machine has been asked what happened meanwhile."""

from __future__ import annotations

from sqlite3 import Connection

from msgspec import Struct
from msgspec.structs import replace

from acpmux.store.record_table import RecordTable

_KEY = "last"


class Rollback(Struct, frozen=True):
    is_new: bool = False
    """The chats have yet to be paused."""
    unasked: list[str] = []
    """The ids of the daemons that may have taken over a chat."""
    strangers: int = 0
    """How many more machines there were, which this store does not know."""
    revived: list[str] = []
    """Chats that the machine they had moved to has lost, and that go on from the history they left here."""

    @property
    def is_open(self) -> bool:
        """Whether a chat may have moved, for all that is known."""
        return bool(self.unasked or self.strangers)


def read(db: Connection) -> Rollback:
    return RecordTable(db, "rollbacks", Rollback).get(_KEY) or Rollback()


def save(db: Connection, rollback: Rollback) -> None:
    """Inside a transaction."""
    RecordTable(db, "rollbacks", Rollback).put(_KEY, rollback)


def note(db: Connection, strangers: int = 0) -> None:
    """Inside a transaction."""
    before = read(db)
    save(db, replace(before, is_new=True, strangers=max(before.strangers, strangers)))
