"""A chat's append-only log, and the frames that wait for its keeper. Both are numbered within the chat."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain
from sqlite3 import Connection

from msgspec import Struct

from acpmux.wire import framing
from acpmux.wire.framing import Json

_SHIFT = 40
_LAST = (1 << _SHIFT) - 1
_PAGE_EVENTS = 1000
_PAGE_BYTES = 1 << 20
_BATCH = 50
"""Rows in one statement, which takes a third off what a flood costs to insert."""
_INSERT = "INSERT INTO events VALUES (?, ?, ?, ?)"
_INSERT_BATCH = _INSERT + ", (?, ?, ?, ?)" * (_BATCH - 1)


def id_range(chat: int) -> tuple[int, int]:
    """The first and last row ids that a chat's events can have."""
    return chat << _SHIFT, (chat << _SHIFT) + _LAST


class Event(Struct, gc=False):
    seq: int
    at: float
    kind: str
    raw: bytes
    """JSON. For an agent's frame, the bytes as they came."""
    parsed: Json | None = None

    @property
    def data(self) -> Json:
        if self.parsed is None:
            self.parsed = framing.load(self.raw)
        return self.parsed


class Log:
    def __init__(self, db: Connection, chat: int) -> None:
        self._db = db
        self._base = chat << _SHIFT

    def append(self, events: list[Event]) -> None:
        base = self._base
        rows = [(base + event.seq, event.at, event.kind, event.raw) for event in events]
        whole = len(rows) - len(rows) % _BATCH
        for start in range(0, whole, _BATCH):
            self._db.execute(_INSERT_BATCH, [*chain.from_iterable(rows[start : start + _BATCH])])
        self._db.executemany(_INSERT, rows[whole:])

    def get(self, seq: int) -> Event:
        (event,) = self.scan(seq, seq)
        return event

    def scan(
        self, first: int, last: int | None = None, kinds: Sequence[str] = (), *, backwards: bool = False
    ) -> Iterator[Event]:
        order = "DESC" if backwards else ""
        only = f"AND kind IN ({','.join('?' * len(kinds))})" if kinds else ""
        query = f"SELECT id - ?, at, kind, data FROM events WHERE id BETWEEN ? AND ? {only} ORDER BY id {order}"
        bounds = (self._base, self._base + first, self._base + (_LAST if last is None else last))
        with closing(self._db.execute(query, (*bounds, *kinds))) as rows:
            for row in rows:
                yield Event(*row)

    def page(self, since: int) -> list[Event]:
        """The next events after `since`, bounded in number and size."""
        events, size = [], 0
        for event in self.scan(since + 1, since + _PAGE_EVENTS):
            events.append(event)
            size += len(event.raw)
            if size > _PAGE_BYTES:
                break
        return events

    def tail_start(self, last: int, count: int) -> int:
        """The number to attach from for the last `count` events, or as many of them as make one page's bytes."""
        query = "SELECT length(data) FROM events WHERE id BETWEEN ? AND ? ORDER BY id DESC LIMIT ?"
        since, size = last, 0
        with closing(self._db.execute(query, (self._base, self._base + last, count))) as rows:
            for (length,) in rows:
                since -= 1
                size += length
                if size > _PAGE_BYTES:
                    break
        return since

    def last_seq(self) -> int:
        """Past a chat's own count while another machine's events are being staged."""
        query = "SELECT max(id) FROM events WHERE id BETWEEN ? AND ?"
        return int(self._db.execute(query, (self._base, self._base + _LAST)).fetchone()[0] or self._base) - self._base

    def truncate(self, last: int) -> None:
        self._db.execute("DELETE FROM events WHERE id > ? AND id <= ?", (self._base + last, self._base + _LAST))

    def purge_some(self) -> bool:
        """Delete a slice of a removed chat's log. False when none was left."""
        query = "SELECT id, length(data) FROM events WHERE id BETWEEN ? AND ? ORDER BY id LIMIT 5000"
        last, size = self._base, 0
        for row_id, length in self._db.execute(query, (self._base, self._base + _LAST)).fetchall():
            last, size = row_id, size + length
            if size > _PAGE_BYTES:  # what is deleted is overwritten, which takes as long as writing it did
                break
        return self._db.execute("DELETE FROM events WHERE id BETWEEN ? AND ?", (self._base, last)).rowcount > 0


class Outbox:
    def __init__(self, db: Connection, chat: int) -> None:
        self._db = db
        self._base = chat << _SHIFT

    def add(self, frames: list[tuple[int, bytes]]) -> None:
        self._db.executemany("INSERT INTO outbox VALUES (?, ?)", [(self._base + n, frame) for n, frame in frames])

    def frames(self) -> list[tuple[int, bytes]]:
        query = "SELECT id - ?, frame FROM outbox WHERE id BETWEEN ? AND ? ORDER BY id"
        return self._db.execute(query, (self._base, self._base, self._base + _LAST)).fetchall()

    def discard(self, through: int = _LAST) -> None:
        self._db.execute("DELETE FROM outbox WHERE id BETWEEN ? AND ?", (self._base, self._base + through))
