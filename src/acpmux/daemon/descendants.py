"""Pushes a chat's descendants to a client that is attached to it: all of them at once, and then each change."""

from __future__ import annotations

import asyncio

from acpmux.daemon.context import Context
from acpmux.machines import directory
from acpmux.machines.families import FamilyFields
from acpmux.wire import framing


class Descendants:
    """Keeps one client up to date with one chat's descendants, until it is stopped."""

    def __init__(self, ctx: Context, chat_id: str) -> None:
        self._ctx = ctx
        self._peer = ctx.connection.peer
        self._chat_id = chat_id
        self._families = ctx.services.families
        self._told: set[str] = set()
        self._due = dict.fromkeys(chat.id for chat in self._families.descendants(chat_id))
        self._draining: asyncio.Task[None] | None = None
        self._families.changed.connect(self._changed)
        self._send()

    def stop(self) -> None:
        self._families.changed.disconnect(self._changed)
        if self._draining:
            self._draining.cancel()

    def _changed(self, chat_id: str, before: FamilyFields | None) -> None:
        now = self._families.known.get(chat_id)
        if chat_id in self._told or (now and now.parent):
            self._due[chat_id] = None
            old_parent = before.parent if before else None
            new_parent = now.parent if now else None
            if old_parent != new_parent:  # its own children may have been reported before it was
                self._due |= dict.fromkeys(chat.id for chat in self._families.descendants(chat_id))
            self._send()

    def _send(self) -> None:
        """Push the descendants that are due. A client that is not reading gets only the latest of each, later."""
        while self._due and not self._peer.congested:
            chat_id = next(iter(self._due))
            del self._due[chat_id]
            chat = self._ctx.directory.get(chat_id)
            if chat and self._chat_id in self._ctx.directory.ancestors(chat) and self._ctx.reaches(chat):
                self._told.add(chat_id)
                self._push({"session": directory.shown(chat)})
            elif chat_id in self._told:
                self._told.discard(chat_id)
                self._push({"removed": chat_id})
        if self._due and not self._draining:
            self._draining = asyncio.create_task(self._send_when_drained())

    def _push(self, news: dict[str, object]) -> None:
        self._peer.write(framing.notification("_acpmux/descendant", {"sessionId": self._chat_id, **news}))

    async def _send_when_drained(self) -> None:
        await self._peer.drained()
        self._draining = None
        self._send()
