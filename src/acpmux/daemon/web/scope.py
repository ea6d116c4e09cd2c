"""What a scoped browser sees of the chats."""

from __future__ import annotations

from collections.abc import Iterator

from acpmux.chats.chat import not_found
from acpmux.chats.roster import Roster
from acpmux.machines.directory import AnyChat, Directory
from acpmux.machines.fleet import Fleet


class ScopedDirectory(Directory):
    """A directory of only one chat and its descendants, so that no list or error can reveal another chat."""

    def __init__(self, roster: Roster, fleet: Fleet, chat_id: str) -> None:
        super().__init__(roster, fleet)
        self._whole = Directory(roster, fleet)
        self._top = chat_id

    def _includes(self, chat: AnyChat) -> bool:
        return chat.id == self._top or self._top in self._whole.ancestors(chat)

    def __iter__(self) -> Iterator[AnyChat]:
        return filter(self._includes, self._whole)

    def get(self, chat_id: str) -> AnyChat | None:
        chat = self._whole.get(chat_id)
        return chat if chat and self._includes(chat) else None

    def find(self, reference: str) -> AnyChat:
        """Find a chat by its whole id, which is the only kind of reference that the page sends."""
        chat = self.get(reference)
        if not chat:
            raise not_found(reference)
        return chat
