"""The daemon's life: take the lock, adopt the keepers, serve, and leave."""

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
from acpmux.moves import recovery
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
"""The most that every macOS grants."""


def _is_serving(home: Home) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(home.socket) == 0


def take_lock(home: Home) -> None:
    """Held until the process ends. Its holder may be on the way out, so this waits for it."""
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
    # Keepers obey only this pid. It is written in place, which needs no free space.
    os.pwrite(lock, b"%-20d" % os.getpid(), 0)


def _allow_more_files() -> None:
    """macOS starts a process with 256, and each live chat and each client takes some."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < _OPEN_FILES:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(_OPEN_FILES, hard), hard))


def _wait_for_starter(home: Home) -> None:
    with suppress(OSError), open(home.start_lock) as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)


async def _settle(home: Home, environment: Environment) -> None:
    """A starter holds its lock until it has handed its environment over, and no agent may start without that."""
    with suppress(TimeoutError):
        await asyncio.wait_for(asyncio.to_thread(_wait_for_starter, home), _HANDOVER_SECONDS)
    environment.settled.set()


def _on_stray_error(db: Database, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """For an error that no caller waits on."""
    if damage.is_damage(error := context.get("exception")):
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
    if not set(processes.ancestry(os.getpid()) or ()).isdisjoint(pid for pid, _ in roster.keepers()):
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
    gc.freeze()
    on_ready()
    services.tasks.start(_settle(home, environment))
    await leaving.wait()
    server.close()
    Path(home.socket).unlink(missing_ok=True)
    await services.fleet.end()
    with suppress(StoreUnavailable), host.db.transaction(synced=True):
        pass  # one more stamp, so that a copy which lacks only the last streamed output is known to be older too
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
        os.environ["ACPMUX_HOME"] = home.chosen  # absolute, for agents in other folders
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
