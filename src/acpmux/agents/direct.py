"""A short run of an agent for one errand, with no keeper and no chat."""

from __future__ import annotations

import asyncio
import os
import signal
import subprocess
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import IO

import psutil

from acpmux.agents import processes
from acpmux.agents.reports import faults
from acpmux.wire import framing
from acpmux.wire.errors import AcpmuxError, ProgramError, unknown_method
from acpmux.wire.framing import BadFrame, Json, LineSplitter

_EXIT_SECONDS, _TERM_SECONDS, _KILL_SECONDS = 0.2, 2, 5
_POLL_SECONDS = 0.01
_STDERR_TAIL = 2000


class Errand:
    """An agent process that the daemon talks to directly, one call at a time."""

    def __init__(self, name: str, process: asyncio.subprocess.Process, stderr: IO[bytes]) -> None:
        self.name = name
        self.process = process
        self._stderr = stderr
        self._splitter = LineSplitter()
        self._calls = 0
        self.on_update: Callable[[Json], None] = lambda message: None

    async def call(self, method: str, params: Json) -> Json:
        """Make a call, and return the whole response.

        What the agent asks meanwhile is refused, and its updates go to `on_update`.
        """
        stdin, stdout = self.process.stdin, self.process.stdout
        assert stdin and stdout
        self._calls += 1
        call_id = f"call-{self._calls}"
        stdin.write(framing.request(call_id, method, params))
        while data := await stdout.read(1 << 16):
            response = None
            for line in self._splitter.feed(data):
                with suppress(BadFrame):
                    message = framing.parse(line)
                    if "method" in message and "id" in message:
                        stdin.write(framing.refusal(message["id"], unknown_method(message["method"])))
                    elif message.get("id") == call_id:
                        response = message
                    elif message.get("method") == "session/update":
                        self.on_update(message)
            if response:
                return response
        raise self.fault("agent.crashed", f"exited before it answered {method}.")

    async def ask(self, method: str, params: Json) -> Json:
        """Make a call, and return its result or raise its error."""
        return faults.result_of(self.name, await self.call(method, params))

    def stderr_tail(self) -> str:
        file = self._stderr.fileno()
        data = os.pread(file, _STDERR_TAIL, max(0, os.fstat(file).st_size - _STDERR_TAIL))
        return data.decode(errors="replace").strip()

    def fault(self, reason: str, what: str) -> ProgramError:
        """An error that says what the agent did, and quotes the end of its stderr."""
        said = self.stderr_tail()
        message = f"{self.name} {what}"
        if said:
            message += f"\nThe end of its stderr:\n{said}"
        return ProgramError(reason, message, said)


def _tree(leader: int, *, jobs: bool) -> set[psutil.Process]:
    """The processes in the leader's Unix session, where orphans stay too. With `jobs`, also their descendants."""
    found = set()
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if os.getsid(pid) != leader:
                continue
            process = psutil.Process(pid)
            if processes.is_alive(process):
                found |= {process} | (processes.descendants(process) if jobs else set())
    return found


async def _end(process: asyncio.subprocess.Process, *, jobs: bool) -> None:
    """End an agent and its processes, gently at first, so that it can give up its locks."""
    tree = _tree(process.pid, jobs=jobs)  # This comes first, since its exit cuts its children loose.
    try:
        assert process.stdin
        process.stdin.close()
        for number, seconds in ((0, _EXIT_SECONDS), (signal.SIGTERM, _TERM_SECONDS), (signal.SIGKILL, _KILL_SECONDS)):
            processes.signal_all(tree, number)
            for _ in range(int(seconds / _POLL_SECONDS)):  # Most are not our children, so we must poll.
                if not any(map(processes.is_alive, tree)):
                    break
                await asyncio.sleep(_POLL_SECONDS)
            tree = set(filter(processes.is_alive, tree)) | _tree(process.pid, jobs=jobs)
        with suppress(TimeoutError):
            async with asyncio.timeout(_TERM_SECONDS):
                await (process.communicate() if process.stdout else process.wait())
    finally:
        processes.signal_all(tree, signal.SIGKILL)


@asynccontextmanager
async def running(
    name: str,
    command: list[str],
    env: dict[str, str],
    cwd: str | None,
    *,
    output: IO[bytes] | None = None,
    end_jobs: bool = True,
) -> AsyncIterator[Errand]:
    """Run an agent for the length of the block.

    Without `end_jobs`, what it has started in a Unix session of its own lives on.
    """
    with tempfile.TemporaryFile() as stderr:
        try:
            process = await asyncio.create_subprocess_exec(
                *command,
                env=env,
                cwd=cwd,
                stdin=subprocess.PIPE,
                stdout=output or subprocess.PIPE,
                stderr=stderr,
                start_new_session=True,
            )
        except OSError as error:
            if cwd and error.filename == cwd:
                raise AcpmuxError("folder.missing", f"Cannot enter the folder for {name}: {error}") from None
            raise AcpmuxError("agent.crashed", f"{name} could not be started: {error}") from None
        try:
            yield Errand(name, process, stderr)
        finally:
            await _end(process, jobs=end_jobs)
