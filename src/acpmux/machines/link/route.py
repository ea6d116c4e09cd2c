"""The way to another machine: a command whose stdin and stdout reach it.

What acpmux has that command run is always the one word `sh`, with the script on stdin. ssh splits its arguments again
and `docker exec` does not, and the login shell may be fish, so no quoting of a longer command would be right for all.
"""

from __future__ import annotations

import asyncio
import os
import re
import shlex
import signal
import socket
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from acpmux.store.machines import DialTarget
from acpmux.wire import link, macos
from acpmux.wire.errors import AcpmuxError, ProgramError, advised

_TAIL = 2000
_LONGEST_LINE = 1 << 20
_EXIT_SECONDS = 1
_LOGGED_IN = "acpmux-logged-in"
"""Each script first prints this on stderr. What came before it was the login's noise, and explains no later failure."""
_SSH_REFUSALS = {
    "Host key verification failed": "Run `ssh {0}` in a terminal to check its key",
    "Permission denied (": "The daemon connects unattended, so it needs a key: `ssh-copy-id {0}`. If the key is in an "
    "ssh-agent, run `acpmux daemon restart` in a shell that has that agent",
}

MISSING = "acpmux-is-missing"
INSTALLED = "$HOME/.local/share/acpmux/current"
# sed quits once it has the PATH, since a job that a profile leaves in the background would keep the pipe open for ever.
LOGIN_PATH = """\
$("${SHELL:-sh}" -l -i -c 'echo; echo acpmux-path; printenv PATH' </dev/null 2>/dev/null |
  LC_ALL=C sed -n '/^acpmux-path$/{n;p;q;}')"""
FIND_ACPMUX = f"""\
for acpmux in "{INSTALLED}" "$(command -v acpmux)" "$HOME/.local/bin/acpmux"; do [ -x "$acpmux" ] && break; done
[ -x "$acpmux" ] || acpmux=$(PATH={LOGIN_PATH}; command -v acpmux)
[ -x "$acpmux" ] || {{ echo; echo {MISSING}; exit 127; }}
"""


def unreachable(name: str, why: str, advice: str | None = None) -> AcpmuxError:
    return advised("machine.unreachable", f"{name} is unreachable: {why.rstrip('.')}.", advice, retryable=True)


def is_refused_login(error: AcpmuxError) -> bool:
    return isinstance(error, ProgramError) and any(words in error.output for words in _SSH_REFUSALS)


def describe(route: DialTarget) -> str:
    return route.destination or shlex.join(route.command)


def runs_link_itself(route: DialTarget) -> bool:
    """Whether the machine's command ends in `acpmux link`. Such a command gives no shell to run scripts in."""
    return len(route.command) > 1 and re.search(r"(^|\s)link$", route.command[-1]) is not None


class RemoteCommand:
    """One running command on another machine."""

    def __init__(self, process: asyncio.subprocess.Process, connection: socket.socket, destination: str | None) -> None:
        self._process = process
        self._destination = destination
        self.socket = connection
        self.unread = b""
        self._printed = self._complained = b""
        self._listening = asyncio.create_task(self._listen())

    async def _listen(self) -> None:
        assert self._process.stderr
        while data := await self._process.stderr.read(1 << 16):
            self._complained = (self._complained + data).rpartition(_LOGGED_IN.encode())[2][-_TAIL:]

    async def write(self, data: bytes) -> None:
        with suppress(OSError):  # the next read finds that the command has ended, and why
            await asyncio.get_running_loop().sock_sendall(self.socket, data)

    async def line(self) -> str | None:
        """The command's next line of output, or None at the end of its output."""
        while b"\n" not in self.unread:
            data = b""
            with suppress(OSError):
                data = await asyncio.get_running_loop().sock_recv(self.socket, 1 << 16)
            if not data or len(self.unread) > _LONGEST_LINE:
                return None
            self.unread += data
        line, _, self.unread = self.unread.partition(b"\n")
        return line.decode(errors="replace")

    async def skip_to(self, *marks: str) -> str | None:
        """Skip output, such as a login's banner, up to a line that ends in one of the marks. Return that mark, or
        None."""
        while (line := await self.line()) is not None:
            if found := next((mark for mark in marks if line.endswith(mark)), None):
                self._printed = b""
                return found
            self._printed = (self._printed + line.encode() + b"\n")[-_TAIL:]
            await asyncio.sleep(0)  # a command that never stops printing must still time out
        return None

    @property
    def last_words(self) -> str:
        return self._last_lines(4)

    def _last_lines(self, count: int) -> str:
        lines = (self._complained.strip() or self._printed.strip()).decode(errors="replace").splitlines()
        return " ".join(line.strip() for line in lines[-count:])

    async def why_it_ended(self) -> str:
        await asyncio.wait([self._listening], timeout=_EXIT_SECONDS)
        for words, way_out in _SSH_REFUSALS.items():
            if self._destination and words in self._last_lines(1):
                return f"{self._last_lines(2)} {way_out.format(self._destination)}"
        if macos.may_block_network(self.last_words):
            return f"{self.last_words.rstrip('.')}. {macos.ALLOW_NETWORK}"
        return self.last_words or "the connection closed"

    def unreachable(self, name: str, why: str) -> ProgramError:
        """The error for a machine that this command did not reach, with the command's last output."""
        error = unreachable(name, why)
        return ProgramError(error.reason, error.message, self.last_words, retryable=error.retryable)

    def kill(self) -> None:
        if self._process.returncode is None:
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)

    async def end(self) -> None:
        self.kill()
        self._listening.cancel()
        self.socket.close()
        await asyncio.wait([asyncio.ensure_future(self._process.wait())], timeout=_EXIT_SECONDS)


@asynccontextmanager
async def running(name: str, route: DialTarget, script: str, env: dict[str, str]) -> AsyncIterator[RemoteCommand]:
    """Run a script on the machine, and end the command afterwards.

    The caller must write nothing until the script has printed a mark, because sh reads ahead and would swallow it.
    """
    command = link.ssh(route.destination) if route.destination else list(map(os.path.expanduser, route.command))
    whole = runs_link_itself(route)
    ours, theirs = socket.socketpair()
    try:
        process = await asyncio.create_subprocess_exec(
            *(command if whole else [*command, "sh"]),
            env=env,
            stdin=theirs.fileno(),
            stdout=theirs.fileno(),
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        ours.close()
        way_out = "If your shell finds it, run `acpmux daemon restart`."
        raise unreachable(name, f"cannot run {command[0]}: {error.strerror}", way_out) from None
    finally:
        theirs.close()
    ours.setblocking(False)
    remote = RemoteCommand(process, ours, route.destination)
    try:
        if not whole:
            await remote.write(f"{{\necho {_LOGGED_IN} >&2\n{script}\nexit\n}}\n".encode())
        yield remote
    finally:
        await remote.end()
