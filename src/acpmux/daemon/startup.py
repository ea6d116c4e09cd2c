"""The daemon process from start to exit: it takes the lock, loads the chats, and serves until told to leave."""

from __future__ import annotations

import asyncio
import fcntl
import gc
import logging
import os
import resource
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from acpmux import __version__
from acpmux.agents import processes
from acpmux.agents.environment.daemon_environment import Environment
from acpmux.agents.sandbox import bubblewrap
from acpmux.chats.host import Host
from acpmux.chats.roster import Roster
from acpmux.daemon import accepting, wiring
from acpmux.moves.restore import recovery
from acpmux.store.config import ConfigFile
from acpmux.store.database import Database, StoreDamaged, StoreUnavailable
from acpmux.store.recovery import backups, damage
from acpmux.wire import framing
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.home import Home

log = logging.getLogger(__name__)

_LOCK_SECONDS = 20
_HANDOVER_SECONDS = 10
_OPEN_FILES = 10240
"""The highest limit on open files that every version of macOS grants."""


def _is_serving(home: Home) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(home.socket) == 0


def take_lock(home: Home) -> None:
    """Take the lock that allows one daemon for each home, and keep it until the process ends.

    The daemon that has the lock may be about to exit, so this waits for it unless it still serves.
    """
    lock = os.open(home.lock, os.O_RDWR | os.O_CREAT, 0o600)
    deadline = time.monotonic() + _LOCK_SECONDS
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        holder = os.pread(lock, 20, 0).decode(errors="replace").strip()
        if _is_serving(home):
            raise AcpmuxError("daemon.running", f"A daemon already serves this home, with pid {holder}.")
        if time.monotonic() > deadline:
            raise AcpmuxError("daemon.stuck", f"The daemon does not answer. Its chats survive `kill {holder}`.")
        time.sleep(0.02)
    # Keepers obey only the process named here. The pid is overwritten in place, so this works on a full disk.
    os.pwrite(lock, b"%-20d" % os.getpid(), 0)


def _allow_more_files() -> None:
    """Raise the limit on open files. macOS allows 256 at first, and each live chat and client takes some."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < _OPEN_FILES:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(_OPEN_FILES, hard), hard))


def _wait_for_starter(home: Home) -> None:
    with suppress(OSError), open(home.start_lock) as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)


async def _settle(home: Home, environment: Environment) -> None:
    """Let agents start, as soon as the client that started this daemon has handed over its environment.

    That client keeps the start lock until it has done so.
    """
    with suppress(TimeoutError):
        await asyncio.wait_for(asyncio.to_thread(_wait_for_starter, home), _HANDOVER_SECONDS)
    environment.settled.set()


def _on_stray_error(db: Database, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Handle an error from a task or callback that no caller waits for. It may be a sign of a damaged store."""
    error = context.get("exception")
    if damage.is_damage(error):
        log.error("%s", db.note_damage(error).message)
    else:
        loop.default_exception_handler(context)


async def _serve(home: Home, use_login_shell: bool, on_ready: Callable[[], None]) -> None:
    environment = Environment(os.environ, use_login_shell=use_login_shell)
    environment.settled.clear()
    host = Host(home, backups.open_store(home), ConfigFile(home.config), environment)
    loop = asyncio.get_running_loop()
    loop.set_exception_handler(partial(_on_stray_error, host.db))
    restored = await recovery.prepare(host)
    roster = Roster(host)
    await roster.load(restored=restored)
    ancestors = set(processes.ancestry(os.getpid()) or ())
    if any(pid in ancestors for pid, _ in roster.keepers()):
        raise AcpmuxError("caller.refused", "An agent cannot start its own daemon. Ask the person to run `acpmux ls`.")
    home.write_shim()
    leaving = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        loop.add_signal_handler(number, leaving.set)
    services = wiring.start(host, roster, leaving)
    # asyncio replaces a stale socket, which is safe under the lock.
    server = await loop.create_unix_server(partial(accepting.from_socket, services), home.socket, backlog=512)
    os.chmod(home.socket, 0o600)
    with suppress(OSError):  # a full disk must not keep the person out
        bubblewrap.share_socket(home)
    Path(home.stop_mark).unlink(missing_ok=True)
    log.info("acpmux %s serves %s with pid %d", __version__, home.socket, os.getpid())
    gc.freeze()  # what exists by now is never garbage, so later collections need not walk it
    on_ready()
    services.tasks.start(_settle(home, environment))
    await leaving.wait()
    server.close()
    Path(home.socket).unlink(missing_ok=True)
    await services.fleet.end()
    # An empty synced commit gives the store one more stamp. A copy of the store that lacks only the last streamed
    # output can then be recognised as older too.
    with suppress(StoreUnavailable), host.db.transaction(synced=True):
        pass
    host.db.close()
    log.info("Left")
    # Every task's progress is in the store, so leaving is the same as being killed, and that path is tested.
    os._exit(0)


def run(*, use_login_shell: bool, on_ready: Callable[[], None] = lambda: None) -> None:
    """Serve until told to leave. Raises AcpmuxError when the daemon cannot start."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    home = Home()
    home.prepare()
    if home.chosen:
        os.environ["ACPMUX_HOME"] = home.chosen  # as an absolute path, since agents run in other folders
    os.chdir("/")
    _allow_more_files()
    try:
        take_lock(home)
        asyncio.run(_serve(home, use_login_shell, on_ready))
    except OSError as error:
        raise StoreUnavailable(home.state, error) from None
    except AcpmuxError:
        raise
    except Exception:  # damage can show as any error at all, in whatever first reads the spoiled bytes
        if problem := damage.find(home.store):
            raise StoreDamaged(home.store, problem) from None
        raise


def run_in_background(*, use_login_shell: bool) -> None:
    """Serve as a client's detached child, and tell that client through stdout whether the start worked."""
    try:
        run(use_login_shell=use_login_shell, on_ready=_close_stdout)
    except AcpmuxError as error:
        os.write(1, framing.dump(error.to_wire()))
        sys.exit(1)
    except Exception as error:
        bug = AcpmuxError("internal", f"The daemon failed to start: {error!r}. This is a bug; {Home().log} has more.")
        os.write(1, framing.dump(bug.to_wire()))
        raise


def _close_stdout() -> None:
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
