"""Tracks which chats have changed, on any machine, so that whatever follows all chats looks again only at those."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from acpmux.chats.chat import Chat
from acpmux.moves.mover import Mover


class ChatChanges:
    """Hears of every change to a chat, and notes it in each open `ChangedChats`."""

    def __init__(self, mover: Mover) -> None:
        self._mover = mover
        self._open: set[ChangedChats] = set()

    def track(self, first: Iterable[str] = ()) -> ChangedChats:
        """Collect changes from now on, until the result is closed. The chats in `first` count as changed already."""
        changed = ChangedChats(self._mover, first, self._open.discard)
        self._open.add(changed)
        return changed

    def on_local_change(self, chat: Chat) -> None:
        self.on_change(chat.id)

    def on_change(self, chat_id: str) -> None:
        for changed in self._open:
            changed.add(chat_id)


class ChangedChats:
    """The ids of the chats that have changed since one reader last looked."""

    def __init__(self, mover: Mover, first: Iterable[str], on_close: Callable[[ChangedChats], None]) -> None:
        self._mover = mover
        self._on_close = on_close
        self._due = set(first)
        self._unsettled: set[str] = set()

    def add(self, chat_id: str) -> None:
        self._due.add(chat_id)

    def take(self) -> set[str]:
        """Return the ids collected since the last call.

        The steps of a move do not change its chats, so a chat with an unsettled move is included every time,
        and once more after the move is settled.
        """
        was_unsettled = self._unsettled
        self._unsettled = self._mover.unsettled()
        due = self._due
        self._due = set()
        return due | was_unsettled | self._unsettled

    def close(self) -> None:
        self._on_close(self)


class Selection:
    """The chats that pass a test. The test takes a chat's id, and must depend only on that chat and its move."""

    def __init__(self, changed: ChangedChats, test: Callable[[str], object]) -> None:
        self._changed = changed
        self._test = test
        self._passing: set[str] = set()

    def now(self) -> set[str]:
        """Return the ids of the chats that pass, after testing again those that have changed."""
        for chat_id in self._changed.take():
            if self._test(chat_id):
                self._passing.add(chat_id)
            else:
                self._passing.discard(chat_id)
        return self._passing

    def close(self) -> None:
        self._changed.close()
