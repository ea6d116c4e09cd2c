"""A provider's plan, and running its commands. Plans are stored with their machines, so a new field needs a default."""

from __future__ import annotations

import asyncio
import os
import re
import shlex
import signal
import subprocess
import tempfile
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress

from msgspec import Struct

from acpmux.wire.errors import AcpmuxError, ProgramError

_TAIL_LINES = 12
_LONGEST_LINE = 4096
_READ_SIZE = 1 << 16
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class ProviderCommand(Struct, frozen=True, omit_defaults=True):
    """One command of a provider's plan, with what to say when it fails."""

    command: list[str]
    # This text is written to a temporary file, whose path becomes the command's last word.
    document: str | None = None
    # How to get the program, for when it is missing.
    install: str = ""
    # A line of output that matches this pattern fails the command with `refusal`, whatever the exit status.
    forbidden: str | None = None
    refusal: str = ""
    # Where to look when the command fails without saying why.
    hint: str = ""


class ProviderPlan(Struct, frozen=True):
    """The commands that make, reach and destroy one machine.

    Exactly one of `destination` (for ssh) and `connect` (a prefix that runs a command there) is set.
    """

    provider: str
    create: list[ProviderCommand]
    destroy: list[ProviderCommand]
    destination: str | None = None
    connect: list[str] | None = None


class _Output:
    """A pipe that the event loop reads as plain lines.

    asyncio's own pipes make `wait` last until the end of the output. That never comes from a command which leaves a
    server behind, such as a VM's process or SkyPilot's API server.
    """

    def __init__(self, take: Callable[[str], None]) -> None:
        self._take: Callable[[str], None] | None = take
        self._rest = b""
        self._loop = asyncio.get_running_loop()
        reader, self.writer = os.pipe()
        os.set_blocking(reader, False)
        self._pipe = os.fdopen(reader, "rb", buffering=0)
        self._loop.add_reader(self._pipe, self._read)

    def _read(self) -> bool:
        data = self._pipe.read(_READ_SIZE)
        if data == b"":
            self._loop.remove_reader(self._pipe)
            self._pipe.close()
        elif data:
            *lines, rest = re.split(rb"[\r\n]", self._rest + data)
            self._rest = rest[:_LONGEST_LINE]
            for line in lines:
                self._pass(line)
        return bool(data)

    def _pass(self, line: bytes) -> None:
        if self._take and (text := _ESCAPES.sub("", line[:_LONGEST_LINE].decode(errors="replace")).rstrip()):
            self._take(text)

    def finish(self) -> None:
        """Pass on what the command wrote. Later output is read and dropped, since a closed pipe kills its writer."""
        os.close(self.writer)
        for _ in range(16):  # 16 reads empty the largest pipe
            if not self._read():
                break
        self._pass(self._rest)
        self._take = None


async def run(commands: Iterable[ProviderCommand], env: dict[str, str], say: Callable[[str], None]) -> None:
    """Run the commands in order, and stop at the first that fails."""
    for planned in commands:
        await _run_one(planned, env, say)


async def _run_one(planned: ProviderCommand, env: dict[str, str], say: Callable[[str], None]) -> None:
    tail: deque[str] = deque(maxlen=_TAIL_LINES)
    forbidden: deque[str] = deque(maxlen=_TAIL_LINES)

    def take(line: str) -> None:
        tail.append(line)
        if planned.forbidden and re.search(planned.forbidden, line):
            forbidden.append(line)
        say(line)

    command = [os.path.expanduser(word) for word in planned.command]
    try:
        with ExitStack() as stack:
            if planned.document is not None:
                file = stack.enter_context(tempfile.NamedTemporaryFile(prefix="acpmux-", suffix=".yaml"))
                file.write(planned.document.encode())
                file.flush()
                command.append(file.name)
            status = await _execute(command, env, take)
    except OSError as error:
        if isinstance(error, FileNotFoundError) and error.filename == command[0]:
            raise AcpmuxError(
                "provider.program_missing",
                f"{command[0]} was not found. {planned.install} If it is there, run `acpmux daemon restart` in a shell "
                "that finds it.",
            ) from None
        raise AcpmuxError("provider.failed", f"{command[0]} cannot be run: {error.strerror}.") from None
    if status:
        ended = f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
        said = "".join(f"\n  {line}" for line in tail) + (planned.hint and f"\n{planned.hint}")
        message = f"`{shlex.join(command)}` {ended}{':' if said else '.'}{said}"
        raise ProgramError("provider.failed", message, "\n".join(tail))
    if forbidden:
        raise AcpmuxError("provider.failed", "\n  ".join([planned.refusal, *forbidden]))


async def _execute(command: list[str], env: dict[str, str], take: Callable[[str], None]) -> int:
    output = _Output(take)
    # In a session of its own the command has no terminal to ask questions on, and one signal reaches its children too.
    starting = asyncio.create_task(
        asyncio.create_subprocess_exec(
            *command,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output.writer,
            stderr=output.writer,
            start_new_session=True,
        )
    )
    try:
        # The start is shielded, because on a cancel asyncio would kill only the command, and not the children that it
        # has by then.
        process = await asyncio.shield(starting)
        return await process.wait()
    except asyncio.CancelledError:
        with suppress(OSError):
            process = await starting
            os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
        raise
    finally:
        output.finish()
