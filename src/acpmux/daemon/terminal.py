"""A terminal that the person has opened over a connection. It ends with the call that opened it, as under ssh."""

from __future__ import annotations

import asyncio
import base64
import os
import pwd
import signal
import sys
import termios
from contextlib import suppress

from acpmux.wire import framing, params
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.peer import Peer

# This script makes the terminal the controlling one of the program. `preexec_fn` is unsafe in a process with threads.
_TAKE_TERMINAL = """
import os, signal, sys
os.login_tty(0)
for ignored in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGQUIT):
    signal.signal(ignored, signal.SIG_DFL)
try:
    os.execvp(sys.argv[1], sys.argv[1:])
except OSError as error:
    sys.exit(f"{sys.argv[1]}: {error.strerror}")
"""
_READ = 1 << 16
_UNREAD_INPUT = 1 << 22


class Terminal:
    """A pseudo-terminal and the program in it.

    While the program runs, its pid is in `pids`. That is how the daemon knows that its commands are the person's.
    """

    def __init__(self, peer: Peer, pids: set[int]) -> None:
        self._peer = peer
        self._pids = pids
        self._loop = asyncio.get_running_loop()
        self._typed = bytearray()
        self._waiting: asyncio.Task[None] | None = None
        self._master, self._slave = os.openpty()
        os.set_blocking(self._master, False)

    async def run(self, asked: params.Terminal, env: dict[str, str]) -> int:
        """Run the program to its end, and return its exit status as a shell would give it."""
        command = asked.command or [env.get("SHELL") or pwd.getpwuid(os.getuid()).pw_shell, "-l"]
        cwd = os.path.expanduser(asked.cwd)
        self.resize(asked.rows, asked.columns)
        try:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-I", "-S", "-c", _TAKE_TERMINAL, *command),
                cwd=cwd,
                env=env | asked.env | {"PWD": cwd},
                stdin=self._slave,
            )
        except OSError as error:
            raise AcpmuxError("folder.missing", f"Cannot enter {cwd}: {error.strerror}.") from None
        except ValueError as error:
            raise invalid(f"Cannot run that: {error}.") from None
        self._pids.add(process.pid)
        self._show(b"")  # tells the client that it may send input
        self._loop.add_reader(self._master, self._read)
        try:
            status = await process.wait()
            # Read the program's last output. The bound keeps a background job that goes on printing from delaying this.
            for _ in range(64):
                self._read()
            return status if status >= 0 else 128 - status
        finally:
            self._pids.discard(process.pid)
            if process.returncode is None:
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGHUP)

    def _show(self, data: bytes) -> None:
        self._peer.write(framing.notification("_acpmux/terminal_output", {"data": base64.b64encode(data).decode()}))

    def _read(self) -> None:
        with suppress(OSError):
            self._show(os.read(self._master, _READ))
        if self._peer.congested and self._loop.remove_reader(self._master):
            self._waiting = asyncio.create_task(self._read_when_drained())

    async def _read_when_drained(self) -> None:
        await self._peer.drained()
        self._loop.add_reader(self._master, self._read)

    def type(self, data: bytes) -> None:
        if len(self._typed) + len(data) > _UNREAD_INPUT:
            raise AcpmuxError("limit.terminal", f"A terminal holds {_UNREAD_INPUT >> 20} MiB of unread input at most.")
        self._typed += data
        self._loop.add_writer(self._master, self._write)

    def _write(self) -> None:
        with suppress(BlockingIOError):
            written = os.write(self._master, self._typed)
            del self._typed[:written]
        if not self._typed:
            self._loop.remove_writer(self._master)

    def resize(self, rows: int, columns: int) -> None:
        termios.tcsetwinsize(self._master, (rows, columns))

    def close(self) -> None:
        if self._waiting:
            self._waiting.cancel()
        self._loop.remove_reader(self._master)
        self._loop.remove_writer(self._master)
        os.close(self._master)
        os.close(self._slave)
