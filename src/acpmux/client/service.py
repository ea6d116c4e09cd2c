"""A home's service: its unit or plist, and the commands that systemd or launchd takes for it."""

from __future__ import annotations

import os
import plistlib
import pwd
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from acpmux.wire import framing, service
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.home import Home

_COMMAND_SECONDS = 30
_RETRY_SECONDS = 2


def _run(*command: str) -> None:
    env = os.environ | ({} if sys.platform == "darwin" else {"XDG_RUNTIME_DIR": service.runtime_folder()})
    try:
        done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_COMMAND_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise failed(f"Cannot run {command[0]}: {error}.") from None
    if done.returncode:
        raise failed(f"`{shlex.join(command)}` failed: {done.stderr.decode(errors='replace').strip().rstrip('.')}.")


def _succeeds(*command: str) -> bool:
    with suppress(AcpmuxError):
        _run(*command)
        return True
    return False


def failed(why: str) -> AcpmuxError:
    way_out = "`acpmux daemon install` sets the service up again, and `acpmux daemon uninstall` does without it."
    return AcpmuxError("service.failed", f"{why} {way_out}")


class Service:
    """What a systemd service and a launchd job share: their name, file, command and variables."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.name = service.name(home)
        self.file = Path(service.definition(home))
        # The command goes through sh, since systemd takes no quote or backslash in a program's path, and no newline in
        # a log's.
        script = 'exec "$0" daemon run --json >>"$1" 2>&1'
        self.command = ["/bin/sh", "-c", script, os.path.join(home.bin, "acpmux"), home.log]
        # The service gets only the variables that tell the daemon which home is its own. None means that one must be
        # unset.
        self.places: dict[str, str | None] = {"ACPMUX_HOME": home.chosen}
        if not home.chosen:
            self.places |= {name: os.environ.get(name) or None for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME")}
            self.places["HOME"] = os.path.expanduser("~")

    def _write(self, text: bytes) -> None:
        draft = self.file.with_suffix(".draft")
        try:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(text)
            draft.chmod(0o644)
            draft.replace(self.file)
        except OSError as error:
            raise AcpmuxError("service.failed", f"Cannot write {self.file}: {error.strerror}.") from None

    def complaint(self, since: int) -> AcpmuxError | None:
        """Why the daemon would not start, if it has said so in its log after this offset."""
        with suppress(OSError), open(self.home.log, "rb") as log:
            log.seek(since)
            for line in log:
                if line.startswith(b'{"error"') and line.endswith(b"\n"):
                    error = AcpmuxError(**framing.load(line)["error"])
                    if error.reason != "daemon.running":
                        return error
        return None


def _quoted(word: str) -> str:
    """One word of a unit file, as systemd.syntax(7) and systemd.unit(5) read it."""
    escaped = re.sub(rb'[^ -~]|["\\]', lambda found: b"\\x%02x" % found[0][0], os.fsencode(word)).decode()
    return f'"{escaped.replace("%", "%%")}"'


class Systemd(Service):
    """The daemon as a systemd user service."""

    def text(self) -> bytes:
        lines = [
            "# Written by `acpmux daemon install`. Put changes in a drop-in, with `systemctl --user edit`.",
            "[Unit]",
            "Description=acpmux daemon",
            "# A full disk may be mended hours later, with nobody logged in to start it again.",
            "StartLimitIntervalSec=0",
            "",
            "[Service]",
            f"ExecStart={' '.join(map(_quoted, self.command)).replace('$', '$$')}",
            *(
                f"Environment={_quoted(f'{name}={value}')}" if value else f"UnsetEnvironment={name}"
                for name, value in self.places.items()
            ),
            "Restart=on-failure",
            f"RestartSec={_RETRY_SECONDS}",
            "# Agents outlive the daemon, and the daemon outlives an agent's command that runs out of memory.",
            "KillMode=process",
            "OOMPolicy=continue",
            "",
            "[Install]",
            "WantedBy=default.target",
        ]
        return "\n".join([*lines, ""]).encode()

    def install(self) -> None:
        self._write(self.text())
        _run("systemctl", "--user", "enable", str(self.file))

    def uninstall(self) -> None:
        # Stop the unit first: a running unit whose file is gone has the default KillMode, which would end the agents.
        self.stop()
        _succeeds("systemctl", "--user", "disable", self.file.name)
        self.file.unlink(missing_ok=True)

    def start(self) -> None:
        # `start` would do nothing until systemd has seen the last daemon exit, and would wait out RestartSec.
        _run("systemctl", "--user", "restart", self.file.name)

    def stop(self) -> None:
        _succeeds("systemctl", "--user", "stop", self.file.name)

    def outlast_logins(self) -> str | None:
        """Make the service independent of logins. Returns None, or if that cannot be done a warning for the person."""
        try:
            user = pwd.getpwuid(os.getuid()).pw_name
        except KeyError:
            user = str(os.getuid())
        if os.path.exists(f"/var/lib/systemd/linger/{user}"):
            return None
        if _succeeds("loginctl", "--no-ask-password", "enable-linger", user):
            return None
        return (
            "The service and its agents still end at your last logout, and start at login, not at boot. "
            f"To mend that, run: sudo loginctl enable-linger {shlex.quote(user)}"
        )

    def holds(self, pid: int) -> bool:
        with suppress(OSError):
            return os.fsencode(f"/{self.file.name}") in Path(f"/proc/{pid}/cgroup").read_bytes()
        return False


class Launchd(Service):
    """The daemon as a launchd agent, on macOS."""

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self._domain = f"gui/{os.getuid()}"
        self._target = f"{self._domain}/{self.name}"

    def text(self) -> bytes:
        job = {
            "Label": self.name,
            "ProgramArguments": self.command,
            "EnvironmentVariables": {name: value for name, value in self.places.items() if value},
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ThrottleInterval": _RETRY_SECONDS,
            "AbandonProcessGroup": True,
            "ProcessType": "Interactive",  # otherwise launchd throttles the CPU and disk, for the agents too
        }
        try:
            return plistlib.dumps(job)
        except ValueError:
            message = f"A plist cannot hold this path. Set ACPMUX_HOME to a plainer one: {self.home.state!r}"
            raise AcpmuxError("home.unusable", message) from None

    def install(self) -> None:
        self._write(self.text())
        _run("launchctl", "enable", self._target)

    def uninstall(self) -> None:
        self.stop()
        self.file.unlink(missing_ok=True)

    def start(self) -> None:
        if _succeeds("launchctl", "print", self._target):
            _run("launchctl", "kickstart", "-k", self._target)
        else:
            _run("launchctl", "bootstrap", self._domain, str(self.file))

    def stop(self) -> None:
        _succeeds("launchctl", "bootout", self._target)

    def outlast_logins(self) -> str | None:
        return (
            "macOS runs the service only while you are logged in at the screen; ssh logins do not matter. "
            "For it to start after a reboot, turn on automatic login."
        )

    def holds(self, pid: int) -> bool:
        return False  # launchd does not say which processes belong to a job


def of(home: Home) -> Systemd | Launchd:
    return Launchd(home) if sys.platform == "darwin" else Systemd(home)


def installed(home: Home) -> Systemd | Launchd | None:
    return of(home) if service.state(home) == "installed" else None


def available(home: Home) -> Systemd | Launchd:
    if service.state(home) != "unavailable":
        return of(home)
    if sys.platform == "darwin":
        why = "launchd runs a user's services only while that user is logged in at the screen. Log in there first."
    else:
        why = (
            "No systemd user manager runs for this account. In a container, make `acpmux daemon run` its command. "
            f"Where systemd is the init, `sudo loginctl enable-linger {os.getuid()}` starts one."
        )
    raise AcpmuxError("service.unavailable", f"{why} Nothing was changed, and the daemon still starts on demand.")
