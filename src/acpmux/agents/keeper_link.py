"""The daemon's end of one keeper: launching it or reattaching, talking to it, and ending its tree."""

from __future__ import annotations

import asyncio
import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import cast

import psutil

from acpmux.agents import keeper, processes, spool
from acpmux.agents.launch import Launch
from acpmux.agents.reports import jobs
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.home import Home

log = logging.getLogger(__name__)

_EXIT_SECONDS = 2.0
"""How long an agent has to save its memory after stdin closes, and a tree to heed SIGTERM."""
_KILL_SECONDS = 10.0


async def _briefly(event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_EXIT_SECONDS):
            await event.wait()


class KeeperFolder:
    """The files of one chat's keeper. A chat has one keeper at a time."""

    def __init__(self, home: Home, chat_key: int) -> None:
        self.lock = home.lock
        self.path = Path(home.keepers, str(chat_key))
        self.socket = os.path.join(home.sockets, f"keeper-{chat_key}")

    def clear(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        Path(self.socket).unlink(missing_ok=True)


class KeeperLink(asyncio.Protocol):
    def __init__(self, keeper_folder: KeeperFolder) -> None:
        self.keeper_folder = keeper_folder
        self.process: psutil.Process | None = None
        self.agent: psutil.Process | None = None
        self.taken = 0
        self.out_of_space = False
        self.status = spool.exit_status(keeper_folder.path)
        self.on_news: Callable[[], None] = lambda: None
        self.exited = asyncio.Event()
        """The agent has exited, or nothing more will be heard of it."""
        self._gone = asyncio.Event()
        self._transport: asyncio.Transport | None = None
        self._child: subprocess.Popen[bytes] | None = None
        self._received = b""

    @classmethod
    async def launch(cls, keeper_folder: KeeperFolder, launch: Launch, cwd: str) -> KeeperLink:
        """Start a keeper. It runs nothing until `start`, so the caller can first note whose it is."""
        keeper_folder.clear()
        keeper_folder.path.mkdir(mode=0o700)
        link = cls(keeper_folder)
        with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as connection:
            listener.bind(keeper_folder.socket)
            listener.listen()
            # Connected first, so that a keeper whose daemon dies at any point from here sees that and exits.
            connection.connect(keeper_folder.socket)
            link._spawn(listener.fileno(), launch.env, cwd)
            await asyncio.get_running_loop().create_unix_connection(lambda: link, sock=connection.dup())
        return link

    def _spawn(self, listener: int, env: dict[str, str], cwd: str) -> None:
        self._child = subprocess.Popen(
            [sys.executable, "-I", "-S", keeper.__file__, self.keeper_folder.path, self.keeper_folder.lock],
            env=env,
            cwd=cwd,
            stdin=listener,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.process = psutil.Process(self._child.pid)
        (self.keeper_folder.path / "keeper").write_text(f"{keeper.PROTOCOL} {self._child.pid}")

    @classmethod
    async def reattach(cls, keeper_folder: KeeperFolder) -> KeeperLink:
        """Reconnect to an earlier daemon's keeper. If it is gone, the link says so, and its spool can be read."""
        link = cls(keeper_folder)
        try:
            protocol, pid = map(int, (keeper_folder.path / "keeper").read_text().split()[:2])
            if protocol > keeper.PROTOCOL:
                raise AcpmuxError("keeper.too_new", "A newer acpmux is running agents here. Update acpmux.")
            process = psutil.Process(pid)
            await asyncio.get_running_loop().create_unix_connection(lambda: link, keeper_folder.socket)
            link.process = process
        except (ValueError, FileNotFoundError, ConnectionRefusedError, psutil.Error):
            link.connection_lost(None)
        if link.status is not None:
            link.exited.set()
        return link

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        *lines, self._received = (self._received + data).rsplit(b"\n", 2)
        if lines:
            taken, agent, status, held = lines[-1].split()[:4]
            self.taken, self.out_of_space = int(taken), held != b"0"
            if status != b"-":
                self.status = int(status)
                self.exited.set()
            elif not self.agent and int(agent):
                with suppress(psutil.Error):
                    self.agent = psutil.Process(int(agent))
            self.on_news()

    def connection_lost(self, exc: Exception | None) -> None:
        self._transport = None
        if self.status is None:
            self.status = spool.exit_status(self.keeper_folder.path)
        self.exited.set()
        self._gone.set()
        self.out_of_space = False
        self.on_news()

    def _write(self, data: bytes) -> None:
        if self._transport and not self._transport.is_closing():
            self._transport.write(data)

    def start(self, command: list[str]) -> None:
        self._write(b"start %s\n" % b"\0".join(map(os.fsencode, command)).hex().encode())

    def send(self, frame: bytes, number: int = 0) -> None:
        """Pass a frame to the agent. A numbered one can be sent again, and arrives once."""
        self._write(b"%d %s" % (number, frame))

    def _tree(self) -> set[psutil.Process]:
        # The agent is a root too, for when its keeper was killed.
        agent = {self.agent} if self.agent and processes.is_alive(self.agent) else set()
        roots = [root for root in (self.process, self.agent) if root]
        return agent.union(*map(processes.descendants, roots))

    def note_helpers(self) -> None:
        """Call this before the first prompt, when all that runs is the agent's own."""
        jobs.note_helpers(self.keeper_folder.path, self._tree())

    def background_jobs(self) -> list[str]:
        return jobs.commands(self.keeper_folder.path, self._tree(), self.agent.pid) if self.agent else []

    async def end(self) -> None:
        """End the agent and all that it started, and wait for the keeper to exit."""
        # Noted first: with no subreaper, the agent's exit cuts its children loose.
        tree = self._tree()
        self._write(b"close\n")
        await _briefly(self.exited)
        clock = asyncio.get_running_loop().time
        kill_at = clock() + _EXIT_SECONDS
        warned: set[psutil.Process] = set()
        while tree := set(filter(processes.is_alive, tree)) | self._tree():
            if clock() > kill_at + _KILL_SECONDS:
                log.warning("These processes could not be ended: %s", tree)
                break
            if clock() > kill_at:
                processes.signal_all(tree, signal.SIGKILL)
            else:
                processes.signal_all(tree - warned, signal.SIGTERM)
                warned |= tree
            await asyncio.sleep(0.02)
        await _briefly(self._gone)
        if self.process and not self._gone.is_set():
            processes.signal_all([self.process], signal.SIGKILL)
        if self._child:
            await asyncio.to_thread(self._child.wait)

    def describe_exit(self) -> str:
        if self.status is None:
            return "lost its keeper, which was killed or whose machine restarted"
        if self.status < 0:
            return f"was killed by signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"exited with status {self.status}"
