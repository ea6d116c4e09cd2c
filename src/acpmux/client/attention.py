"""The client's methods for what needs the person, search and usage."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, cast

from acpmux.client.calls import Calls
from acpmux.wire.text import mend

if TYPE_CHECKING:
    from acpmux.wire import results
    from acpmux.wire.methods import attention as attention_methods


class AttentionCalls(Calls):
    def needs_me(self, *, tags: Mapping[str, str] | None = None) -> list[results.Chat]:
        """The chats that are blocked, failed, held or finished unread, longest wait first. `needs` says why."""
        return cast("list[results.Chat]", self._repeat("needs_me", tags=dict(tags or {}))["sessions"])

    def mark_read(self, chat: str, seq: int | None = None) -> results.Chat:
        """Say that the person has seen a chat, as far as event `seq`."""
        return cast("results.Chat", self._repeat("mark_read", sessionId=chat, seq=seq))

    def search(self, words: str, *, chats: Sequence[str] = (), limit: int = 20) -> attention_methods.Found:
        """The newest prompts, replies and messages that have all these words, on every machine."""
        return cast("attention_methods.Found", self._repeat("search", words=mend(words), chats=chats, limit=limit))

    def family_usage(self, chat: str) -> attention_methods.FamilyUsage:
        """The tokens and cost of a chat and its descendants, on every machine."""
        return cast("attention_methods.FamilyUsage", self._repeat("usage", chat=chat))
