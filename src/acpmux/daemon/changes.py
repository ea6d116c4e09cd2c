"""Which chats changed, on any machine, so that what follows all of them looks again only at those."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from acpmux.chats.chat import Chat
from acpmux.daemon.services import Services


class ChangedChats:
    def __init__(self, services: Services, first: Iterable[str] = ()) -> None:
        self._services = services
        self._due = set(first)
        self._unsettled: set[str] = set()
        services.roster.listeners.add(self._changed_here)
        services.fleet.listeners.add(self.add)

    def _changed_here(self, chat: Chat) -> None:
        self._due.add(chat.id)

    def add(self, chat_id: str) -> None:
        self._due.add(chat_id)

    def take(self) -> set[str]:
        """The ids since the last call. A move's steps are no change to its chats, so those count until it is over."""
        before, self._unsettled = self._unsettled, self._services.mover.unsettled()
        due, self._due = self._due, set()
        return due | before | self._unsettled

    def close(self) -> None:
        self._services.roster.listeners.discard(self._changed_here)
        self._services.fleet.listeners.discard(self.add)


class Selection:
    """The chats that pass a test, which takes an id and must depend only on that chat and its move."""

    def __init__(self, services: Services, first: Iterable[str], test: Callable[[str], object]) -> None:
        self._changes = ChangedChats(services, first)
        self._test = test
        self._passing: set[str] = set()
        self.close = self._changes.close

    def now(self) -> set[str]:
        for chat_id in self._changes.take():
            (self._passing.add if self._test(chat_id) else self._passing.discard)(chat_id)
        return self._passing
