"""When a sandboxed chat's private git folders are brought into step with the person's repositories.

That happens before the agent gets a prompt, before the end of its turn is stored, every few seconds in between, and
when the agent has ended.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

from acpmux.agents.sandbox import bubblewrap
from acpmux.agents.sandbox.git.repositories import Repositories
from acpmux.chats.change import Change
from acpmux.chats.chat import Chat
from acpmux.chats.host import Host

log = logging.getLogger(__name__)

_POLL_SECONDS = 2


class SandboxGit:
    """Runs a chat's exchanges, and puts what they report in its log. It does nothing for a chat with no sandbox."""

    def __init__(self, chat: Chat, host: Host) -> None:
        self._chat = chat
        self._host = host
        self._told: list[str] = []

    @property
    def is_needed(self) -> bool:
        return bool(self._chat.record.sandbox_folder)

    async def exchange(self, *, disarm: bool = False) -> None:
        """Pass `disarm` when the agent is not at work, since that changes the repositories which it has made."""
        await self._run(self._chat.record.sandbox_folder, partial(Repositories.exchange, disarm=disarm))

    async def leave(self, folder: str | None = None) -> None:
        """Make the last exchange, after the agent has ended, or a set-up whose sandbox wrote `folder`."""
        folder = folder or self._chat.record.sandbox_folder
        await self._run(folder, lambda repositories, notes: repositories.leave(self._chat.id, notes))

    async def poll(self) -> None:
        """Exchange for as long as the agent runs. This also covers the work that it begins by itself."""
        was_working = False
        while self.is_needed:
            await asyncio.sleep(_POLL_SECONDS)
            is_working = bool(self._chat.state.turn)
            await self.exchange(disarm=was_working and not is_working)
            was_working = is_working

    async def _run(self, folder: str | None, step: Callable[[Repositories, list[str]], None]) -> None:
        if not folder:
            return
        notes: list[str] = []
        try:
            repositories = bubblewrap.repositories(self._host.home, Path(folder), await self._host.environment.get())
            await asyncio.to_thread(step, repositories, notes)
        except Exception as error:  # Otherwise whatever the agent left in its folder could keep its turn from ending.
            log.exception("Exchanging with the sandbox of %s failed", self._chat.name)
            notes.append(f"The sandbox's commits could not be brought across: {error!r}. See {self._host.home.log}.")
        await self.tell(notes)

    async def tell(self, notes: list[str]) -> None:
        """Log the notes, but for those of the last exchange: a lasting problem is told once."""
        new = [note for note in notes if note not in self._told]
        self._told = notes

        def add(change: Change) -> None:
            for note in new:
                change.note("sandbox.git", note)

        if new and not self._chat.removed and self._chat.whereabouts.accepts("change"):
            await self._chat.change_until_stored(add)
