"""A chat's shared draft, kept in step between the composer and the daemon."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress

from acpmux.tui.connection import Connection
from acpmux.wire.errors import AcpmuxError

_PAUSE_SECONDS = 0.3
_RETRY_SECONDS = 2


def joined(*texts: str) -> str:
    return "\n".join(filter(None, texts))


class Draft:
    """One chat's draft. What is typed is saved after a pause, and other clients' edits are merged in."""

    def __init__(self, daemon: Connection, chat_id: str, hear: Callable[[str], None]) -> None:
        """`hear` is called with a draft that was read from the daemon. It passes that to `reported` and the
        composer."""
        self._daemon = daemon
        self._chat_id = chat_id
        self._hear = hear
        self.text = ""
        self._stored = self._written = ""
        self._echoes: list[str] = []
        """Earlier texts that the daemon may still report from before our last write. They are no other client's
        edit."""
        self._is_known = False
        self._saving: asyncio.Task[None] | None = None

    @property
    def is_saved(self) -> bool:
        return self.text == self._stored

    @property
    def _is_saving(self) -> bool:
        return bool(self._saving and not self._saving.done())

    def lose_sight(self) -> None:
        """Note that the daemon may now have a text which the person has not seen, so it must be read before the next
        write."""
        self._is_known = False
        if not self._is_saving:
            self._echoes.clear()

    def typed(self, text: str) -> None:
        self.text = text
        if not self.is_saved and not self._is_saving:
            self._saving = asyncio.create_task(self._keep_saving())

    def reported(self, text: str) -> bool:
        """Take the draft as the daemon reports it, and return whether that changed `text`.

        Unsaved typing wins over another client's edit, unless the daemon's draft had not been seen here. Then both are
        kept.
        """
        was_known, self._is_known = self._is_known, True
        if text == self._stored:
            self._echoes.clear()
        if text in (self._stored, self._written, *self._echoes) or (was_known and not self.is_saved):
            return False
        merged = self.text if text and text in self.text else joined(text, self.text.removeprefix(self._stored))
        if self.is_saved:
            merged = text
        self._stored = self._written = text
        self._echoes.clear()
        self.typed(merged)
        return True

    async def _save(self) -> None:
        if not self._is_known:
            page = (await self._daemon.ask("transcript", sessionId=self._chat_id, limit=1))["page"]
            self._hear(page["session"]["draft"])
        if not self.is_saved:
            self._echoes.append(self._stored)
            text = self._written = self.text
            await self._daemon.ask("set_draft", sessionId=self._chat_id, text=text)
            self._stored = text

    async def _keep_saving(self) -> None:
        while not self.is_saved:
            await asyncio.sleep(_PAUSE_SECONDS)
            try:
                await self._save()
            except AcpmuxError as error:
                self.lose_sight()
                if not error.retryable:
                    return
                await asyncio.sleep(_RETRY_SECONDS)

    async def close(self) -> None:
        if self._saving:
            self._saving.cancel()
        if not self.is_saved:
            with suppress(AcpmuxError, TimeoutError):
                async with asyncio.timeout(_RETRY_SECONDS):
                    await self._save()
