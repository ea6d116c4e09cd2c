"""A transcript's pages and patches. Each reads a bounded stretch of the log, whatever the chat's length."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from acpmux.chats.chat import Chat
from acpmux.chats.transcript.asking import RequestEntry
from acpmux.chats.transcript.entry import Entry
from acpmux.chats.transcript.fold import ANCHORS, Fold, anchor
from acpmux.store.log_search import LogSearch
from acpmux.wire.display.rows import RequestRow, Row
from acpmux.wire.errors import AcpmuxError

T = TypeVar("T")

_PAGE_CHARS = 250_000
_STEP_BYTES = 4 << 20
_STEP_ROWS = 200
# A client that is further behind than any of these starts again from the transcript's tail.
_BEHIND_EVENTS = 400_000
_BEHIND_ANCHORS = 1000
_BEHIND_BYTES = 64 << 20


class Reading:
    """A chat's rows as of the event `last`."""

    def __init__(self, log: LogSearch, chat_id: str, last: int) -> None:
        self._log = log
        self._chat_id = chat_id
        self.last = last

    def _between(self, start: int, before: int) -> list[Entry]:
        """The entries that begin from the anchor `start` up to `before`, as they are now."""
        fold = Fold(self._log, start)
        for event in self._log.scan(start, self.last):
            if event.seq >= before and not (fold.open and fold.open.id < before):
                fold.bring_up_to_date(event.seq, self.last)
                break
            fold.add(event)
        return [entry for entry in fold.entries() if start <= entry.id < before]

    def page(self, before: int, limit: int) -> tuple[list[Row], int | None]:
        """Up to `limit` rows that begin before the event `before`.

        Also returns the `before` that gives the page above these, or None at the start of the chat.
        """
        rows: list[Row] = []
        size = 0
        before = min(before, self.last + 1)
        while before > 1:
            start = anchor(self._log, before - 1, (limit - len(rows)) // 3 + 2)
            for entry in reversed(self._between(start, before)):
                if len(rows) == limit or size > _PAGE_CHARS:
                    return rows[::-1], rows[-1].id
                rows.append(entry.row(self._chat_id))
                size += len(repr(rows[-1]))
            before = start
        return rows[::-1], None

    def is_far_behind(self, since: int) -> bool:
        """Whether a client that has seen the events up to `since` should start again from the tail."""
        if not 0 <= self.last - since <= _BEHIND_EVENTS:  # it is ahead if a power cut took back streamed output
            return True
        anchors, size = self._log.measure(since + 1, self.last, ANCHORS)
        return anchors > _BEHIND_ANCHORS or size > _BEHIND_BYTES

    def patch(self, since: int) -> tuple[list[Row], int]:
        """The rows that events after `since` changed, and the last event that they cover, which may not be `last`."""
        if since == self.last:
            return [], since
        start = anchor(self._log, since + 1)
        fold = Fold(self._log, start, since)
        size = 0
        known = 0
        seq = since
        for event in self._log.scan(start, self.last):
            if event.seq <= since:
                fold.add(event)
                known = len(fold)
                continue
            # Never stop between a request and the policy's answer, or the request would show as open for a moment.
            if (size > _STEP_BYTES or len(fold) - known >= _STEP_ROWS) and event.kind != "request_closed":
                break
            fold.add(event)
            size += len(event.raw)
            seq = event.seq
        return [entry.row(self._chat_id) for entry in fold.entries() if entry.changed > since], seq

    def whole(self, row_id: int) -> Row:
        """One row, with nothing clipped."""
        if 0 < row_id <= self.last:
            for entry in self._between(anchor(self._log, row_id), row_id + 1):
                if entry.id == row_id:
                    return entry.row(self._chat_id, whole=True)
        raise AcpmuxError("resource.not_found", f"The chat has no row {row_id}.")

    def request(self, seq: int) -> RequestRow:
        """The row of the request that event `seq` opened, as it is while open."""
        row = RequestEntry(self._log.get(seq)).row(self._chat_id)
        assert isinstance(row, RequestRow)
        return row


async def read(chat: Chat, take: Callable[[Reading], T]) -> T:
    """Run `take` in a thread, on the chat's rows as they are now."""
    last = chat.feed.last_seq
    return await chat.read(lambda store: take(Reading(LogSearch(store, chat.rows.key), chat.id, last)))
