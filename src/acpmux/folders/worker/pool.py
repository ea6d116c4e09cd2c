"""Starts folder workers. A spare one can be started early, since starting Python takes a fifth of a small sync."""

from __future__ import annotations

import asyncio
import socket
import sys
from typing import NamedTuple

from acpmux.wire.errors import AcpmuxError

COMMAND = (sys.executable, "-P", "-m", "acpmux.folders.worker")
_LONGEST_ANSWER = 64 << 20


class Worker(NamedTuple):
    """A worker process that has not been given its job yet."""

    process: asyncio.subprocess.Process
    control: socket.socket
    """The worker's stdin. The worker ends when this closes, so it never outlives the daemon."""
    env: dict[str, str]


async def start(env: dict[str, str], *flags: str) -> Worker:
    control, theirs = socket.socketpair()
    try:
        with theirs:
            process = await asyncio.create_subprocess_exec(
                *COMMAND,
                *flags,
                stdin=theirs.fileno(),
                stdout=asyncio.subprocess.PIPE,
                env=env,
                cwd="/",
                start_new_session=True,
                limit=_LONGEST_ANSWER,
            )
    except OSError as error:
        control.close()
        raise AcpmuxError("sync.failed", f"The sync could not start: {error.strerror}.", retryable=True) from None
    control.setblocking(False)
    return Worker(process, control, dict(env))


class Spare:
    """Keeps at most one worker ready for the next sync."""

    def __init__(self) -> None:
        self._waiting: Worker | None = None
        self._starting = asyncio.Lock()

    async def keep_ready(self, env: dict[str, str]) -> None:
        async with self._starting:
            self._waiting = self._waiting or await start(env, "--ahead")

    async def take(self, env: dict[str, str]) -> Worker:
        """The waiting worker if it is alive and has this environment, and otherwise a new one."""
        waiting, self._waiting = self._waiting, None
        if waiting and waiting.env == env and waiting.process.returncode is None:
            return waiting
        if waiting:
            waiting.control.close()
        return await start(env)
