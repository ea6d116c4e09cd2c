"""A chat's append-only log, and the frames that wait for its keeper. Both are numbered within the chat."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from itertools import chain
from sqlite3 import Connection
from typing import Any, Generic, Literal, TypeVar, cast

from msgspec import Struct

from acpmux.wire import events, framing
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


K = TypeVar("K")
D = TypeVar("D")


class StoredEvent(Struct, Generic[K, D], gc=False):
    """An event of the kind K with data D. Its JSON is kept as bytes, and parsed only if someone reads it."""

    seq: int
    at: float
    kind: K
    raw: bytes
    """The data as JSON. For an agent's frame, these are the bytes as they came."""
    parsed: D | None = None

    @property
    def data(self) -> D:
        data = self.parsed
        if data is None:
            data = self.parsed = framing.load(self.raw)
        return data

    @property
    def frame(self) -> Json:
        """The data of an event that the caller knows to be an agent's frame."""
        return cast(Json, self.data)


Event = (
    StoredEvent[events.FrameKind, Json]
    | StoredEvent[Literal["agent_started"], events.AgentStarted]
    | StoredEvent[Literal["agent_ended"], events.AgentEnded]
    | StoredEvent[Literal["agent_noise"], events.AgentNoise]
    | StoredEvent[Literal["prompt_queued"], events.PromptQueued]
    | StoredEvent[Literal["prompt_removed"], events.PromptRemoved]
    | StoredEvent[Literal["queue_reordered"], events.QueueReordered]
    | StoredEvent[Literal["turn_started"], events.TurnStarted]
    | StoredEvent[Literal["turn_ended"], events.TurnEnded]
    | StoredEvent[Literal["cancel_sent"], events.CancelSent]
    | StoredEvent[Literal["steer_sent"], events.SteerSent]
    | StoredEvent[Literal["steered"], events.Steered]
    | StoredEvent[Literal["request_opened"], events.RequestOpened]
    | StoredEvent[Literal["request_closed"], events.RequestClosed]
    | StoredEvent[Literal["message_received"], events.MessageReceived]
    | StoredEvent[Literal["message_sent"], events.MessageSent]
    | StoredEvent[Literal["message_changed"], events.MessageChanged]
    | StoredEvent[Literal["mail_held"], events.MailHeld]
    | StoredEvent[Literal["hold_changed"], events.HoldChanged]
    | StoredEvent[Literal["status_changed"], events.StatusChanged]
    | StoredEvent[Literal["setting_changed"], events.SettingChanged]
    | StoredEvent[Literal["renamed"], events.Renamed]
    | StoredEvent[Literal["tags_changed"], events.TagsChanged]
    | StoredEvent[Literal["draft_changed"], events.DraftChanged]
    | StoredEvent[Literal["freeze_begun"], events.FreezeBegun]
    | StoredEvent[Literal["moved"], events.Moved]
    | StoredEvent[Literal["note"], events.Note]
)
"""The daemon's counterpart of `wire.events.Event`. After `if event.kind == "note"`, mypy knows the keys of its data."""


def unchecked_event(seq: int, at: float, kind: str, raw: bytes, data: Mapping[str, object] | None = None) -> Event:
    """An event that is copied from another log, where mypy cannot know that its data fits its kind."""
    event: StoredEvent[Any, Any] = StoredEvent(seq, at, kind, raw, data)
    return event


class Log:
    """One chat's events. A row's id is the chat's key in the high bits, and the event's number in the low ones."""

    def __init__(self, db: Connection, chat: int) -> None:
        self._db = db
        self._base = chat << _SHIFT

    def append(self, added: list[Event]) -> None:
        base = self._base
        rows = [(base + event.seq, event.at, event.kind, event.raw) for event in added]
        whole = len(rows) - len(rows) % _BATCH
        for start in range(0, whole, _BATCH):
            self._db.execute(_INSERT_BATCH, [*chain.from_iterable(rows[start : start + _BATCH])])
        self._db.executemany(_INSERT, rows[whole:])

    def get(self, seq: int) -> Event:
        (event,) = self.scan(seq, seq)
        return event

    def turn_started(self, seq: int) -> events.TurnStarted:
        """The data of the event that a prompt's `first_seq` names."""
        return cast(events.TurnStarted, self.get(seq).data)

    def request_opened(self, seq: int) -> events.RequestOpened:
        """The data of the event that an open request's `seq` names."""
        return cast(events.RequestOpened, self.get(seq).data)

    def scan(
        self, first: int, last: int | None = None, kinds: Sequence[events.Kind] = (), *, backwards: bool = False
    ) -> Iterator[Event]:
        """The events from `first` to `last`, both included. If `kinds` is not empty, only events of those kinds."""
        order = "DESC" if backwards else ""
        only = f"AND kind IN ({','.join('?' * len(kinds))})" if kinds else ""
        query = f"SELECT id - ?, at, kind, data FROM events WHERE id BETWEEN ? AND ? {only} ORDER BY id {order}"
        bounds = (self._base, self._base + first, self._base + (_LAST if last is None else last))
        with closing(self._db.execute(query, (*bounds, *kinds))) as rows:
            for row in rows:
                event: StoredEvent[Any, Any] = StoredEvent(*row)
                yield event

    def page(self, since: int) -> list[Event]:
        """The next events after `since`, bounded in number and size."""
        page = []
        size = 0
        for event in self.scan(since + 1, since + _PAGE_EVENTS):
            page.append(event)
            size += len(event.raw)
            if size > _PAGE_BYTES:
                break
        return page

    def tail_start(self, last: int, count: int) -> int:
        """The number to attach from for the last `count` events, or as many of them as make one page's bytes."""
        query = "SELECT length(data) FROM events WHERE id BETWEEN ? AND ? ORDER BY id DESC LIMIT ?"
        since = last
        size = 0
        with closing(self._db.execute(query, (self._base, self._base + last, count))) as rows:
            for (length,) in rows:
                since -= 1
                size += length
                if size > _PAGE_BYTES:
                    break
        return since

    def last_seq(self) -> int:
        """The number of the last stored event.

        It is past the chat's own count while a move stages another machine's events.
        """
        query = "SELECT max(id) FROM events WHERE id BETWEEN ? AND ?"
        return int(self._db.execute(query, (self._base, self._base + _LAST)).fetchone()[0] or self._base) - self._base

    def truncate(self, last: int) -> None:
        """Delete the events after `last`."""
        self._db.execute("DELETE FROM events WHERE id > ? AND id <= ?", (self._base + last, self._base + _LAST))

    def purge_some(self) -> bool:
        """Delete a slice of a removed chat's log. False when none was left."""
        query = "SELECT id, length(data) FROM events WHERE id BETWEEN ? AND ? ORDER BY id LIMIT 5000"
        last = self._base
        size = 0
        for row_id, length in self._db.execute(query, (self._base, self._base + _LAST)).fetchall():
            last = row_id
            size += length
            if size > _PAGE_BYTES:  # what is deleted is overwritten, which takes as long as writing it did
                break
        return self._db.execute("DELETE FROM events WHERE id BETWEEN ? AND ?", (self._base, last)).rowcount > 0


class Outbox:
    """The frames for one chat's agent that its keeper is not yet known to have taken."""

    def __init__(self, db: Connection, chat: int) -> None:
        self._db = db
        self._base = chat << _SHIFT

    def add(self, frames: list[tuple[int, bytes]]) -> None:
        self._db.executemany("INSERT INTO outbox VALUES (?, ?)", [(self._base + n, frame) for n, frame in frames])

    def frames(self) -> list[tuple[int, bytes]]:
        query = "SELECT id - ?, frame FROM outbox WHERE id BETWEEN ? AND ? ORDER BY id"
        return self._db.execute(query, (self._base, self._base, self._base + _LAST)).fetchall()

    def discard(self, through: int = _LAST) -> None:
        """Delete the frames up to the number `through`, or all of them."""
        self._db.execute("DELETE FROM outbox WHERE id BETWEEN ? AND ?", (self._base, self._base + through))
