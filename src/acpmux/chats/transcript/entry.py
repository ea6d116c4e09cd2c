"""The base class of entries. An entry gathers events cheaply, and makes its row only when that is to be sent."""

from __future__ import annotations

from typing import TypedDict

from acpmux.chats.transcript.clip import Clip
from acpmux.store.log import Event
from acpmux.wire.display.rows import Row


class Common(TypedDict):
    """The fields that every row has."""

    id: int
    at: float
    clipped: bool


class Entry:
    """What becomes one row of a transcript. Its id is the number of its first event."""

    ALLOWANCE = 100_000
    """How many characters the row may have before it is clipped."""

    def __init__(self, event: Event) -> None:
        self.event = event
        self.id = event.seq
        self.changed = event.seq
        """The number of the last event that changed the entry."""

    def row(self, chat_id: str, *, whole: bool = False) -> Row:
        clip = Clip(None if whole else self.ALLOWANCE)
        row = self._make(chat_id, clip, {"id": self.id, "at": self.event.at, "clipped": False})
        row.clipped = clip.clipped
        return row

    def _make(self, chat_id: str, clip: Clip, common: Common) -> Row:
        raise NotImplementedError
