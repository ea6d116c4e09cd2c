"""Reaching the daemon, and starting it when none answers: connect, lock, connect again, and only then start."""

from __future__ import annotations

import fcntl
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, BinaryIO

from acpmux.client.channel import Channel, Disconnected
from acpmux.wire import framing
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json
from acpmux.wire.home import Home

if TYPE_CHECKING:
    from acpmux.client.service import Launchd, Systemd
    from acpmux.wire.methods.recovery import RestoredStore
    from acpmux.wire.results import Daemon

_RESTART_SECONDS = 10
_SERVICE_SECONDS = 30
_LOG_BYTES = 5 << 20


def wants_login_shell() -> bool:
    """Whether a new daemon should take its variables from a login shell.

    Under ssh, an editor or a service, this process's PATH is not the one that the person knows.
    """
    return "SSH_CONNECTION" in os.environ or not any(map(os.isatty, (0, 1, 2)))


class Connector:
    """Connects to one home's daemon, and starts, stops or replaces it. An agent's connector only connects."""

    def __init__(self, home: str | os.PathLike[str] | None = None, *, start: bool = True) -> None:
        self.home = Home(home)
        given = os.environ.get("ACPMUX_SOCKET")
        self._socket = given if given and not self.home.chosen else self.home.socket
        self.in_chat = self._socket == given and "ACPMUX_SESSION_ID" in os.environ
        self._may_start = start and self._socket == self.home.socket and not self.in_chat
        self._was_connected = False
        self.hello: Json = {"chatKey": os.environ.get("ACPMUX_CHAT_KEY")} if self.in_chat else {}
        self.daemon: Daemon

    def connect(self) -> Channel | None:
        """A greeted channel to the running daemon, if there is one."""
        try:
            if os.stat(self._socket).st_uid != os.getuid():
                raise AcpmuxError("home.unusable", f"Another user owns the daemon's socket: {self._socket}")
            channel = Channel(self._socket)
        except (FileNotFoundError, NotADirectoryError, ConnectionError):
            return None
        except OSError as error:
            raise AcpmuxError("daemon.unreachable", f"Cannot reach {self._socket}: {error.strerror}.") from None
        try:
            self.daemon = channel.call("_acpmux/hello", self.hello)
        except AcpmuxError as error:
            channel.close()
            if isinstance(error, Disconnected):
                return None
            raise
        self._was_connected = True
        return channel

    def open(self, *, reconnecting: bool = False) -> Channel:
        """Return a channel to the daemon, and start one if none answers.

        A daemon that was stopped on purpose is not started when `reconnecting`, or once this connector has been
        connected.
        """
        self._was_connected |= reconnecting
        deadline = time.monotonic() + _RESTART_SECONDS
        while not (channel := self.connect()):
            self._respect_stop()
            if time.monotonic() > deadline or not (self._may_start or self._was_connected):
                who = "An agent cannot start it; the person can," if self.in_chat else "Start it"
                raise AcpmuxError("daemon.not_running", f"The daemon is not running. {who} with `acpmux daemon start`.")
            if not self._may_start:
                time.sleep(0.05)
                continue
            with self._turn_to_start():
                if channel := self.connect():
                    break
                self._respect_stop()
                self._start()
        return channel

    def _respect_stop(self) -> None:
        if self._was_connected and os.path.exists(self.home.stop_mark):
            raise AcpmuxError("daemon.stopped", "The daemon was stopped. `acpmux daemon start` starts it again.")

    @contextmanager
    def _turn_to_start(self) -> Iterator[None]:
        self.home.prepare()
        try:
            lock = os.open(self.home.start_lock, os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise AcpmuxError("home.unusable", f"Cannot write {error.filename}: {error.strerror}.") from None
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        finally:
            os.close(lock)

    def _start(self, kept: Json | None = None) -> None:
        """Start a daemon of this build, with the environment `kept` or else this process's. The caller has the start
        lock."""
        from acpmux.client import service  # imported late, since most commands do not need it

        if manager := service.installed(self.home):
            self._start_service(manager)
            kept = kept or {"env": dict(os.environ), "loginShell": wants_login_shell()}
        else:
            self._spawn()
        if kept:
            self._call("_acpmux/set_environment", kept)

    def _call(self, method: str, params: Json) -> Json | None:
        """Make one call on a connection of its own. Returns None if no daemon runs."""
        if not (channel := self.connect()):
            return None
        try:
            return dict(channel.call(method, params))
        finally:
            channel.close()

    @contextmanager
    def _log(self) -> Iterator[BinaryIO]:
        with open(self.home.log, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as log:
            if log.tell() > _LOG_BYTES:
                log.truncate(0)
            yield log

    def _start_service(self, manager: Systemd | Launchd) -> None:
        from acpmux.client import service

        try:
            self.home.write_shim()
            with self._log() as log:
                since = log.seek(0, os.SEEK_END)
        except OSError as error:
            raise AcpmuxError("home.unusable", f"Cannot write in {self.home.state}: {error.strerror}.") from None
        manager.start()
        deadline = time.monotonic() + _SERVICE_SECONDS
        while not (channel := self.connect()):
            if complaint := manager.complaint(since):
                raise complaint
            if time.monotonic() > deadline:
                raise service.failed(f"The service's daemon does not answer. Its log is {self.home.log}.")
            time.sleep(0.02)
        channel.close()

    def _run(self, module: str, *flags: str) -> bytes:
        import subprocess  # imported late, since most commands do not need it

        with self._log() as log:
            return subprocess.run(
                [sys.executable, "-P", "-m", module, *flags],
                env=os.environ | ({"ACPMUX_HOME": self.home.chosen} if self.home.chosen else {}),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            ).stdout

    def _spawn(self) -> None:
        complaint = self._run("acpmux.daemon", *(["--login-shell"] if wants_login_shell() else []))
        if complaint and (error := AcpmuxError.from_wire(framing.load(complaint))).reason != "daemon.running":
            raise error

    def shut_down(self, *, keep_agents: bool) -> bool:
        """End the daemon and wait until it is gone. Returns False if none was running."""
        if not (channel := self.connect()):
            return False
        with suppress(Disconnected):
            channel.call("_acpmux/shutdown", {"keepAgents": keep_agents})
            while True:
                channel.fill()
        channel.close()
        return True

    def stop(self) -> bool:
        """End the daemon and its agents. Returns False if none was running."""
        from acpmux.client import service

        if self.shut_down(keep_agents=False):
            return True
        if self._may_start and (manager := service.installed(self.home)):
            manager.stop()  # the service may be about to restart a daemon that crashed
        return False

    @contextmanager
    def _turn_to_replace(self) -> Iterator[None]:
        if not self._may_start:
            raise AcpmuxError("caller.refused", "Only the person may replace the daemon, from outside any chat.")
        # Keep the lock throughout. Otherwise a client that reconnects would start the next daemon with its own
        # environment.
        with self._turn_to_start():
            yield

    def _environment(self) -> Json | None:
        """The running daemon's environment, or None. The daemon refuses an agent, so ask this before changing
        anything."""
        try:
            return self._call("_acpmux/environment", {})
        except AcpmuxError as error:
            if error.reason != "method.unknown":
                raise
            message = "The running daemon is too old to hand its environment on. Run `acpmux daemon restart` first."
            raise AcpmuxError("daemon.too_old", message) from None

    def restart(self, *, keep_env: bool = False) -> None:
        """Replace the daemon with this build, which gets this process's environment or the old one's. Agents go on."""
        with self._turn_to_replace():
            kept = self._environment() if keep_env else None
            self.shut_down(keep_agents=True)
            self._start(kept)

    def restore(self) -> RestoredStore:
        """Mend a damaged store, and start a daemon on it. A sound one is left as it is."""
        with self._turn_to_replace():
            if not (result := self._run_restore("--check"))["damage"]:
                return result
            self.shut_down(keep_agents=True)
            result = self._run_restore()
            self._start()
            return result

    def _run_restore(self, *flags: str) -> RestoredStore:
        if not (printed := self._run("acpmux.daemon.restore", *flags)):
            raise AcpmuxError("internal", f"The restore failed. This is a bug; {self.home.log} has more.")
        if "error" in (answer := framing.load(printed)):
            raise AcpmuxError.from_wire(answer["error"])
        result: RestoredStore = answer["result"]
        return result

    def install(self, manager: Systemd | Launchd) -> None:
        """Move the daemon into a service, with its environment. If that fails, the daemon runs on outside any
        service."""
        with self._turn_to_replace():
            kept = self._persons_environment()
            self.shut_down(keep_agents=True)
            try:
                manager.install()
                self._start(kept)
            except AcpmuxError as error:
                manager.uninstall()
                if kept:
                    self._start(kept)
                raise AcpmuxError(error.reason, f"No service is installed now. {error.message}") from None

    def uninstall(self, manager: Systemd | Launchd) -> None:
        """Remove the service. A daemon that was running goes on outside it."""
        with self._turn_to_replace():
            kept = self._persons_environment()
            self.shut_down(keep_agents=True)
            manager.uninstall()
            if kept:
                self._start(kept)

    def _persons_environment(self) -> Json | None:
        if not (kept := self._environment()) and os.listdir(self.home.keepers):
            # Agents outlive a killed daemon, and only a daemon can tell whether this process is one of them or the
            # person.
            self._spawn()
            return self._environment()
        return kept
