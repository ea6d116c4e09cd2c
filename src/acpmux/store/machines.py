"""The machines that this daemon dials, and the chats that each last reported."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from sqlite3 import Connection
from typing import Any

import msgspec
from msgspec import Struct

from acpmux.store.chats import pack
from acpmux.wire import framing
from acpmux.wire.results import Linked, Reported


class DialTarget(Struct, frozen=True, omit_defaults=True):
    """How a machine is dialed: by an ssh destination, or by a command. Exactly one of the two is set."""

    destination: str | None = None
    command: list[str] = []


class MachineRecord(Struct, frozen=True, omit_defaults=True):
    """What is stored of another machine."""

    name: str
    route: DialTarget
    plan: dict[str, Any] | None = None
    """How its provider made it and destroys it."""
    created: bool = True
    """False until its provider has made it."""
    linked: Linked | None = None
    """What it last said of itself. The first link pins its daemon's id."""
    starts: dict[str, str] = {}
    """The parent of each chat that an agent here started there, by creation key."""
    copies: list[tuple[str, str]] = []
    """Its synced folders, as it last listed them: a key that a folder's copies share, and its project's root there."""
    projects: dict[str, str] = {}
    """For the root of each of its projects that this machine has too, the root here."""
    dials_us: bool = False
    """Whether that machine dials this one. Its mirror then has the relatives of this machine's chats, and it also
    reports `chiefs` and `held_homes`."""
    chiefs: dict[str, str] = {}
    held_homes: list[str] = []


class MachineRows:
    """One machine's record in the store, and the mirror of its chats."""

    def __init__(self, db: Connection, key: int) -> None:
        self._db = db
        self._key = key

    @classmethod
    def create(cls, db: Connection, record: MachineRecord) -> MachineRows:
        key = db.execute("INSERT INTO machines (record) VALUES (?)", (pack(record),)).lastrowid
        assert key is not None
        return cls(db, key)

    @classmethod
    def all(cls, db: Connection) -> Iterator[tuple[MachineRows, MachineRecord]]:
        for key, record in db.execute("SELECT key, record FROM machines ORDER BY key").fetchall():
            yield cls(db, key), msgspec.convert(framing.load(record), MachineRecord)

    def save(self, record: MachineRecord) -> None:
        self._db.execute("UPDATE machines SET record = ? WHERE key = ?", (pack(record), self._key))

    def remove(self) -> None:
        self._db.execute("DELETE FROM machines WHERE key = ?", (self._key,))

    def chats(self) -> list[Reported]:
        rows = self._db.execute("SELECT report FROM mirrored WHERE machine = ?", (self._key,))
        return [framing.load(report) for (report,) in rows]

    def save_chats(self, reports: Iterable[Reported], removed: Iterable[str]) -> None:
        rows = [(self._key, report["chat"]["sessionId"], framing.dump(report)) for report in reports]
        self._db.executemany("INSERT OR REPLACE INTO mirrored VALUES (?, ?, ?)", rows)
        self._db.executemany("DELETE FROM mirrored WHERE machine = ? AND id = ?", [(self._key, id) for id in removed])
