"""What `doctor` finds on this machine. A lack is a problem when a chat or the config counts on it, else a warning."""

from __future__ import annotations

import asyncio
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from acpmux import __version__, git_runner
from acpmux.agents import catalog, launch, probe
from acpmux.agents.catalog import Spec
from acpmux.agents.sandbox import bubblewrap
from acpmux.chats.host import Host
from acpmux.chats.roster import Roster
from acpmux.machines.install import build, over_shell
from acpmux.machines.logout import Logind
from acpmux.wire import link, macos, service
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods.doctor import Finding, State

_SECONDS = 10
_FULL_BYTES, _LOW_BYTES = 100 << 20, 1 << 30


def finding(check: str, state: State, detail: str, fix: str | None = None) -> Finding:
    return {"machine": link.LOCAL, "check": check, "state": state, "detail": detail, "fix": fix}


def from_error(check: str, state: State, error: AcpmuxError, otherwise: str | None = None) -> Finding:
    """The finding that reports an error. `otherwise` is its fix if the error has no advice."""
    return finding(check, state, error.problem.removesuffix("."), error.advice or otherwise)


def _version(program: str, env: dict[str, str]) -> str | None:
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run([program, "--version"], env=env, input=b"", capture_output=True, timeout=_SECONDS)
        if not done.returncode and (found := re.search(rb"\d+\.[\w.]+", done.stdout)):
            return found[0].decode()
    return None


def _size(size: int) -> str:
    return f"{size / (1 << 30):.1f} GiB" if size >= 1 << 30 else f"{size >> 20} MiB"


class Checkup:
    def __init__(self, host: Host, roster: Roster, env: dict[str, str], *, is_remote: bool) -> None:
        self._host = host
        self._env = env
        self._is_remote = is_remote
        self._records = [chat.record for chat in roster.chats.values()]
        self._keepers = {pid: chat.name for pid, chat in roster.keepers()}

    async def findings(self, running_build: str) -> list[Finding]:
        agents, *rest = await asyncio.gather(
            self._agents(),
            asyncio.to_thread(self._acpmux, running_build),
            asyncio.to_thread(self._program, "node", "warning"),  # an agent that needs it has a row of its own
            asyncio.to_thread(self._program, "git", "problem"),
            self._sandbox(),
            asyncio.to_thread(self._disk),
            asyncio.to_thread(self._logout),
            asyncio.to_thread(self._privacy),
            asyncio.to_thread(self._keychain),
        )
        return [*rest[0], *agents, *(each for part in rest[1:] for each in part)]

    def _acpmux(self, running_build: str) -> list[Finding]:
        detail = f"{__version__}, on Python {sys.version.split()[0]}"
        if running_build == build.identify():
            return [finding("acpmux", "ok", detail)]
        fix = "Run `acpmux daemon restart`. Turns go on."
        return [finding("acpmux", "warning", f"{detail}; another build was installed since the daemon started", fix)]

    async def _agents(self) -> list[Finding]:
        try:
            specs = catalog.specs(config := self._host.config.read())
        except AcpmuxError as error:
            return [from_error("config", "problem", error, "Mend that line. No restart is needed.")]
        default = await launch.default_agent(config, self._env)
        needed = {*filter(None, [default]), *config.agents, *(record.agent for record in self._records)}
        rows = await asyncio.gather(*(self._agent(spec, needed=name in needed) for name, spec in specs.items()))
        found = list(filter(None, rows))
        for name in sorted(needed - specs.keys()):
            detail, fix = "it is the default or has chats, and is not defined", f"Add [agents.{name}] to {self._config}"
            found.append(finding(f"agent {name}", "problem", detail, fix))
        if not default:
            found.append(finding("agents", "problem", "none is ready", "`acpmux agents` shows what each one needs."))
        return found

    @property
    def _config(self) -> str:
        return self._host.config.path

    async def _agent(self, spec: Spec, *, needed: bool) -> Finding | None:
        """None for one that the person shows no sign of using."""
        how, problem = await probe.readiness(spec, self._env, remote_origin=self._is_remote)
        check, installed = f"agent {spec.name}", shutil.which(spec.command[0], path=self._env["PATH"])
        if problem:
            if not (needed or installed):
                return None
            return from_error(check, "problem" if needed else "warning", problem)
        assert how  # an agent that cannot be launched has a problem
        if not (needed or installed or spec.login_env):
            return None
        login = "a login was found" if spec.login_env else "its login is not checked"
        return finding(check, "ok", f"{'fetched by npx' if how.downloads else 'installed'}, and {login}")

    def _program(self, name: str, if_missing: State) -> list[Finding]:
        if version := _version(name, self._env):
            if name == "git" and git_runner.is_too_old(version):
                fix = f"Install git {git_runner.OLDEST} or newer. Then run `acpmux daemon restart`."
                return [finding(name, "problem", f"{version} is too old for moves, syncs and diffs", fix)]
            return [finding(name, "ok", version)]
        detail = "it does not run" if shutil.which(name, path=self._env["PATH"]) else "not on the daemon's PATH"
        fix = f"{over_shell.HOW_TO_INSTALL[name]} Then run `acpmux daemon restart`."
        return [finding(name, if_missing, detail, fix)]

    async def _sandbox(self) -> list[Finding]:
        try:
            program = await bubblewrap.check(self._env)
        except AcpmuxError as error:
            state: State = "problem" if any(record.sandboxed for record in self._records) else "warning"
            return [from_error("bubblewrap", state, error, "Install bubblewrap again.")]
        version = await asyncio.to_thread(_version, program, self._env)
        return [finding("bubblewrap", "ok", f"{version}, and it can make a sandbox")]

    def _disk(self) -> list[Finding]:
        """The store's, and any other that holds a chat's folder and is low."""
        disks: dict[int, tuple[str, int]] = {}
        for folder in (self._host.home.state, str(Path.home()), *(record.cwd for record in self._records)):
            with suppress(OSError):
                if not (usage := os.statvfs(folder)).f_flag & os.ST_RDONLY and usage.f_blocks:
                    disks.setdefault(os.stat(folder).st_dev, (folder, usage.f_bavail * usage.f_frsize))
        found = []
        for folder, free in disks.values():
            if free < _LOW_BYTES:
                state: State = "problem" if free < _FULL_BYTES else "warning"
                found.append(finding("disk", state, f"{_size(free)} free for {folder}", "Free some space there."))
            elif folder == self._host.home.state:
                found.append(finding("disk", "ok", f"{_size(free)} free"))
        return found

    def _privacy(self) -> list[Finding]:
        """Only the chats' folders, since looking into any other could make macOS ask the person about it."""
        if not macos.IS_MAC:
            return []
        try:
            for folder in sorted({record.cwd for record in self._records}):
                macos.check_privacy(folder)
        except AcpmuxError as error:
            return [from_error("privacy", "problem", error)]
        return [finding("privacy", "ok", "every chat's folder can be read")]

    def _keychain(self) -> list[Finding]:
        if not macos.IS_MAC:
            return []
        # At the screen, a locked keychain has this wait for its password. Over ssh it fails at once.
        with suppress(OSError, subprocess.TimeoutExpired):
            command = ["security", "show-keychain-info"]
            if not subprocess.run(command, env=self._env, input=b"", capture_output=True, timeout=_SECONDS).returncode:
                return [finding("keychain", "ok", "unlocked")]
        detail = "locked for the daemon, so an agent that keeps its login there is logged out"
        return [finding("keychain", "warning", detail, macos.UNLOCK_KEYCHAIN)]

    def _logout(self) -> list[Finding]:
        if macos.IS_MAC:
            return [finding("logout", "ok", "chats outlive an ssh login, and may end at a logout at the screen")]
        logind, state = Logind(self._env), service.state(self._host.home)
        linger = f"`sudo loginctl enable-linger {shlex.quote(logind.user)}`"
        fixes = {
            "available": "Run `acpmux daemon install`.",
            "unavailable": f"Run {linger}, and then `acpmux daemon install`.",
            "installed": "Run `acpmux daemon restart`, which moves the daemon into its service.",
        }
        fate = logind.fate(os.getpid())
        if fate == "ends_with_its_login":
            return [finding("logout", "problem", "systemd ends chats with the login that started them", fixes[state])]
        if fate == "ends_with_the_last_login":
            # Nobody stays logged in on a server, and nearly everybody does on a laptop.
            grade: State = "problem" if self._is_remote else "warning"
            fix = f"Run {linger}." if state == "installed" else fixes[state]
            return [finding("logout", grade, "systemd ends chats at your last logout", fix)]
        if outside := [name for pid, name in self._keepers.items() if logind.fate(pid) != "stays"]:
            fix = "Run `acpmux stop CHAT` when each is idle. Its next prompt starts it beside the daemon."
            return [finding("logout", "warning", f"these still end with their login: {', '.join(outside)}", fix)]
        return [finding("logout", "ok", "chats outlive it" + (", in the service" if state == "installed" else ""))]
