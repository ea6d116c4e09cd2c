"""Keeps the search index up with this machine's chats, in a thread, and a slice at a time.

Storing an event does no work for the index. The indexer reads the logs a moment later, and a search first catches up.
"""

from __future__ import annotations

import asyncio
import logging
import os
import sqlite3
import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import NamedTuple, TypeVar

from acpmux.chats.chat import Chat
from acpmux.chats.host import Host
from acpmux.chats.roster import Roster
from acpmux.store.log import Log
from acpmux.store.recovery import damage
from acpmux.store.search import search_index
from acpmux.store.search.search_index import Match, SearchIndex
from acpmux.wire.errors import AcpmuxError

log = logging.getLogger(__name__)

T = TypeVar("T")
Goal = list[tuple[str, int]]
"""The ids of chats, each with the event to index up to. The chat that lags least is last in the list and is done first,
so that one long log does not keep new text out of the index.
"""

CATCH_UP_SECONDS = 3
_LAG_SECONDS = 1
_BUSY_REST = 9
"""While chats work, the indexer rests this many times as long as it ran, since its thread slows the event loop."""


class _End(NamedTuple):
    """Where a chat's log is in the store, and the number of its last event."""

    key: int
    seq: int


def _end_of(chat: Chat | None) -> _End | None:
    return _End(chat.rows.key, chat.progress.last_seq) if chat else None


class Indexer:
    """Owns the search index, and the one thread that uses it."""

    def __init__(self, host: Host, roster: Roster) -> None:
        self._db = host.db
        self._roster = roster
        self._path = os.path.join(host.home.state, "search.db")
        self._thread = ThreadPoolExecutor(1, "index")
        self._index: SearchIndex | None = None
        self._changed = asyncio.Event()
        self._news = set(roster.chats)
        """The chats that changed since the thread was last told."""
        # Only the thread uses these two.
        self._ends: dict[str, _End] = {}
        self._unchecked: set[str] = set()

    def on_change(self, chat: Chat) -> None:
        """Note that a chat has changed or gone, so that the next round looks at it."""
        self._news.add(chat.id)
        self._changed.set()

    async def run(self) -> None:
        """Index in rounds for as long as the daemon runs, each a moment after a change."""
        while True:
            await asyncio.sleep(_LAG_SECONDS)
            try:
                await self._work_off()
            except AcpmuxError as error:
                log.warning("%s", error.message)
            await self._changed.wait()

    async def _work_off(self) -> None:
        """Index the logs as far as they reach now.

        Events that come meanwhile wait for the next round. Otherwise a stream would be indexed a chunk at a time.
        """
        self._changed.clear()
        goal = cache(partial(self._goal, None))  # cached for each index, since a damaged one is replaced
        while True:
            began = time.monotonic()
            if not await self._do(lambda index: self._extend(goal(index), index) or index.purge_some()):
                return
            if self._news:
                await asyncio.sleep(min(_BUSY_REST * (time.monotonic() - began), _LAG_SECONDS))

    async def search(self, words: str, chat_ids: Collection[str] | None, limit: int) -> tuple[list[Match], bool]:
        """Return the matches, and whether the index had caught up with all the logs that were searched."""
        deadline = time.monotonic() + CATCH_UP_SECONDS
        goal = cache(partial(self._goal, chat_ids))

        def attempt(index: SearchIndex) -> tuple[list[Match], bool] | None:
            was_behind = self._extend(goal(index), index)
            if was_behind and time.monotonic() < deadline:
                return None
            return index.find(words, chat_ids, limit), not was_behind

        while not (found := await self._do(attempt)):
            self._changed.set()  # if the search runs out of time, the rest is indexed in the background
        return found

    async def compact(self) -> None:
        """Drop removed chats from the index, and give back its unused space."""

        def work(index: SearchIndex) -> None:
            self._goal((), index)  # this forgets the chats that are gone
            index.compact()

        await self._do(work)

    async def _do(self, work: Callable[[SearchIndex], T]) -> T:
        """Tell the thread which chats have changed, and then run `work` there."""
        news = {chat_id: _end_of(self._roster.chats.get(chat_id)) for chat_id in self._news}
        self._news = set()
        self._thread.submit(self._learn, news)  # a job of its own, so that a cancelled search cannot lose the news
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._with_index, work)

    # The rest runs in the thread.

    def _learn(self, news: dict[str, _End | None]) -> None:
        """Take in where the changed logs now end. None stands for a chat that is gone."""
        self._unchecked |= news.keys()
        for chat_id, end in news.items():
            if end:
                self._ends[chat_id] = end
            else:
                self._ends.pop(chat_id, None)

    def _goal(self, chat_ids: Collection[str] | None, index: SearchIndex) -> Goal:
        """List which of these chats, or of all, the index lags behind. It also forgets logs that are gone or cut."""
        lags = {}
        for chat_id in self._unchecked:
            # A log can be shorter than it was, as after a restore from a backup.
            end = self._ends.get(chat_id)
            if not end or end.seq < index.reached(chat_id):
                index.forget(chat_id)
            lag = end.seq - index.reached(chat_id) if end else 0
            if lag:
                lags[chat_id] = lag
        self._unchecked = set(lags)
        wanted = (chat_id for chat_id in lags if chat_ids is None or chat_id in chat_ids)
        return [(chat_id, self._ends[chat_id].seq) for chat_id in sorted(wanted, key=lags.__getitem__, reverse=True)]

    def _extend(self, goal: Goal, index: SearchIndex) -> bool:
        """Index one more slice of a log. Return False if the goal had already been reached."""
        while goal:
            chat_id, seq = goal[-1]
            end = self._ends.get(chat_id)
            if end and index.reached(chat_id) < min(seq, end.seq):
                with self._db.reader() as store:
                    index.extend(chat_id, Log(store, end.key), end.seq)
                return True
            goal.pop()
        return False

    def _with_index(self, work: Callable[[SearchIndex], T], *, may_rebuild: bool = True) -> T:
        """Run `work` on the index, which is opened if need be. A damaged index is deleted and built anew, once."""
        try:
            if not self._index:
                self._index = SearchIndex(self._path)
                self._unchecked = self._index.chat_ids() | self._ends.keys()
            return work(self._index)
        except (sqlite3.Error, OSError, ValueError) as error:
            if self._index:
                self._index.close()
                self._index = None
            # The damage may be in the store whose log was being read, and not in the index.
            if damage.is_damage(error) or isinstance(error, ValueError):
                if known := self._db.known_damage():
                    raise known from None
                if problem := damage.find(self._db.path):
                    raise self._db.note_damage(problem) from None
            if isinstance(error, ValueError):
                raise
            if type(error) is not sqlite3.DatabaseError or not may_rebuild:
                message = f"Cannot use the search index {self._path}: {error}. Free some disk space, or delete it."
                raise AcpmuxError("search.unavailable", message, retryable=True) from None
            log.warning("The search index is built anew: %s", error)
        search_index.delete(self._path)
        return self._with_index(work, may_rebuild=False)
