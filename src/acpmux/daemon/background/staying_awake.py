"""Keeps a Mac from going to sleep while any of its chats works. Closing the lid still puts it to sleep."""

from __future__ import annotations

import asyncio
import logging
import os
import shutil
from asyncio.subprocess import DEVNULL
from contextlib import suppress

from acpmux.chats.chat import Chat
from acpmux.chats.host import Host
from acpmux.chats.roster import Roster

log = logging.getLogger(__name__)


class StayingAwake:
    """Runs `caffeinate` while a chat works. It does nothing on a machine that lacks that program."""

    def __init__(self, host: Host, roster: Roster) -> None:
        self._host = host
        self._roster = roster
        self._has_program = False
        self._working: set[str] = set()

    def on_change(self, chat: Chat) -> None:
        if not self._has_program:
            return
        # A chat that waits for the person is not working, and could otherwise keep a laptop awake all night.
        if chat.status == "running" and not chat.removed:
            self._working.add(chat.id)
        else:
            self._working.discard(chat.id)

    async def run(self) -> None:
        env = await self._host.environment.get()
        program = shutil.which("caffeinate", path=env["PATH"])
        if not program:
            return
        self._has_program = True
        for chat in self._roster.chats.values():
            self.on_change(chat)
        while True:
            await self._roster.watchers.until(lambda: bool(self._working))
            await self._stay_awake(program)

    async def _stay_awake(self, program: str) -> None:
        """Run the program until no chat works. Its option `-w` also ends it if the daemon dies."""
        command = (program, "-i", "-w", str(os.getpid()))
        process = None
        try:
            process = await asyncio.create_subprocess_exec(*command, stdin=DEVNULL, stdout=DEVNULL)
        except OSError as error:
            log.warning("This machine may sleep during a turn: %s", error)
        try:
            await self._roster.watchers.until(lambda: not self._working)
        finally:
            if process:
                with suppress(ProcessLookupError):
                    process.terminate()
                await process.wait()
