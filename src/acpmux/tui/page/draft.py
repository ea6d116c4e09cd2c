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
    def __init__(self, daemon: Connection, chat_id: str, hear: Callable[[str], None]) -> None:
        """`hear` takes a draft that was read from the daemon to `reported`, and to the composer."""
        self._daemon = daemon
        self._chat_id = chat_id
        self._hear = hear
        self.text = ""
        self._stored = self._written = ""
        self._echoes: list[str] = []
        """What the daemon may still report from before our last write, which is no other client's edit."""
        self._is_known = False
        self._saving: asyncio.Task[None] | None = None

    @property
    def is_saved(self) -> bool:
        return self.text == self._stored

    @property
    def _is_saving(self) -> bool:
        return bool(self._saving and not self._saving.done())

    def lose_sight(self) -> None:
        """From now on the daemon may have a text that the person has not seen here, so it is read before a write."""
        self._is_known = False
        if not self._is_saving:
            self._echoes.clear()

    def typed(self, text: str) -> None:
        self.text = text
        if not self.is_saved and not self._is_saving:
            self._saving = asyncio.create_task(self._keep_saving())

    def reported(self, text: str) -> bool:
        """Whether that changed `text`. What is being typed here wins over another client's edit, if it was seen."""
        was_known, self._is_known = self._is_known, True
        if text == self._stored:
            self._echoes.clear()
        if text in (self._stored, self._written, *self._echoes) or (was_known and not self.is_saved):
            return False
        merged = self.text if text and text in self.text else joined(text, self.text.removeprefix(self._stored))
        merged, self._stored, self._written = text if self.is_saved else merged, text, text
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
