"""The environment that agents get: the daemon's starter's, less what would mislead them. It is never stored."""

from __future__ import annotations

import asyncio
import logging
import os
import pwd
import subprocess
import tempfile
from collections.abc import Mapping

from acpmux.agents import catalog

log = logging.getLogger(__name__)

_CHAT_IDENTITY = {"ACPMUX_SESSION_ID", "ACPMUX_SESSION_NAME", "ACPMUX_SOCKET", "ACPMUX_CHAT_KEY"}
_SHELL_STATE = {"VIRTUAL_ENV", "VIRTUAL_ENV_PROMPT", "_OLD_VIRTUAL_PATH", "PWD", "OLDPWD", "_"}
_MARK = "acpmux-path"


def _folders(path: str) -> list[str]:
    return [folder for folder in path.split(os.pathsep) if folder]


def cleaned(env: Mapping[str, str]) -> dict[str, str]:
    dropped = _CHAT_IDENTITY | catalog.nesting_variables() | _SHELL_STATE
    kept = {name: value for name, value in env.items() if name not in dropped}
    folders = _folders(env.get("PATH", os.defpath))
    if venv := env.get("VIRTUAL_ENV"):
        folders = [folder for folder in folders if os.path.normpath(folder) != os.path.normpath(f"{venv}/bin")]
    return kept | {"PATH": os.pathsep.join(folders)}


def _login_path(env: dict[str, str]) -> list[str]:
    shell = env.get("SHELL") or pwd.getpwuid(os.getuid()).pw_shell
    # Interactive, because nvm and its kind install themselves in .bashrc. A file, because a job that a
    # profile leaves in the background would hold a pipe open.
    with tempfile.TemporaryFile() as output:
        subprocess.run(
            [shell, "-l", "-i", "-c", f"echo; echo {_MARK}; printenv PATH"],
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            timeout=10,
        )
        output.seek(0)
        return _folders(os.fsdecode(output.read()).partition(f"\n{_MARK}\n")[2].partition("\n")[0])


class Environment:
    def __init__(self, starter: Mapping[str, str], *, use_login_shell: bool) -> None:
        self._env = cleaned(starter)
        self._ask_shell = use_login_shell
        self._lock = asyncio.Lock()
        self.settled = asyncio.Event()
        """Clear while the daemon's starter may yet hand another environment over."""
        self.settled.set()

    async def hand_on(self) -> tuple[dict[str, str], bool]:
        """The arguments with which `replace` makes another daemon's the same."""
        async with self._lock:
            return self._env, self._ask_shell

    async def replace(self, starter: Mapping[str, str], use_login_shell: bool) -> None:
        async with self._lock:
            self._env, self._ask_shell = cleaned(starter), use_login_shell
        self.settled.set()

    async def get(self) -> dict[str, str]:
        await self.settled.wait()
        async with self._lock:
            if self._ask_shell:
                self._ask_shell = False
                await self._fill_path()
        return self._env

    async def _fill_path(self) -> None:
        try:
            login = await asyncio.to_thread(_login_path, self._env)
        except (OSError, KeyError, subprocess.TimeoutExpired) as error:
            log.warning("The login shell gave no PATH: %s", error)
            return
        # The login shell's order wins, or ssh's /usr/bin would hide a newer Node.
        extra = [folder for folder in _folders(self._env["PATH"]) if folder not in login]
        self._env["PATH"] = os.pathsep.join(dict.fromkeys([*extra, *login]))
