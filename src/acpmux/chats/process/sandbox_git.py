"""When a sandboxed chat's private git folders are brought into step with the person's repositories.

That happens before the agent gets a prompt, before the end of its turn is stored, every few seconds while it works or
has a background job, and when it has ended. An idle agent costs nothing.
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
from acpmux.wire.errors import AcpmuxError

log = logging.getLogger(__name__)

_POLL_SECONDS = 2


def _refuse_for(obstacles: list[str]) -> None:
    if obstacles:
        raise AcpmuxError("sandbox.git_blocked", " ".join(obstacles))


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

    async def check_in_step(self) -> None:
        """Exchange, and raise if commits stay in the sandbox. A chat must not leave its folder without them."""
        _refuse_for(await self._run(self._chat.record.sandbox_folder, partial(Repositories.exchange, disarm=False)))

    async def check_nothing_stranded(self) -> None:
        """Raise if commits stay in the sandbox, and no other chat's agent runs there to bring them across later."""
        _refuse_for(await self._run(self._chat.record.sandbox_folder, Repositories.settle))

    def _is_working(self) -> bool:
        state = self._chat.state
        return bool(state.turn) or any(work.kind in ("job", "subagent") for work in state.background)

    async def poll(self) -> None:
        """Exchange while the agent has a turn or background work, and once more after that.

        This runs while the agent is ready. The last exchange covers a job that ended before anyone looked for it.
        """
        chat = self._chat
        settled_at = 0.0

        def is_due() -> bool:
            return self._is_working() or chat.progress.active_at != settled_at

        while self.is_needed:
            if not is_due():
                await chat.watchers.until(is_due)
                if chat.state.turn and chat.state.turn.own:  # No prompt has brought in what the person did meanwhile.
                    await self.exchange()
            active_at = chat.progress.active_at
            await asyncio.sleep(_POLL_SECONDS)
            has_just_ended = not chat.state.turn and active_at != settled_at
            await self.exchange(disarm=has_just_ended)
            if has_just_ended:
                settled_at = active_at

    async def _run(self, folder: str | None, step: Callable[[Repositories, list[str]], None]) -> list[str]:
        """Take a step with the repositories in `folder`. Returns what kept commits in the sandbox."""
        if not folder:
            return []
        notes: list[str] = []
        obstacles: list[str] = []
        try:
            repositories = bubblewrap.repositories(self._host.home, Path(folder), await self._host.environment.get())
            await asyncio.to_thread(step, repositories, notes)
            obstacles = repositories.obstacles
        except Exception as error:  # Otherwise whatever the agent left in its folder could keep its turn from ending.
            log.exception("Exchanging with the sandbox of %s failed", self._chat.name)
            notes.append(f"The sandbox's commits could not be brought across: {error!r}. See {self._host.home.log}.")
        await self.tell(notes)
        return obstacles

    async def tell(self, notes: list[str]) -> None:
        """Log the notes, but for those of the last exchange: a lasting problem is told once."""
        new = [note for note in notes if note not in self._told]
        self._told = notes

        def add(change: Change) -> None:
            for note in new:
                change.note("sandbox.git", note)

        if new and not self._chat.removed and self._chat.whereabouts.accepts("change"):
            await self._chat.change_until_stored(add)
