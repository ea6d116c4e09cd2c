"""The daemon's environment: its starter's, less the project and the agent that it was started in. It is never stored.

chat_environment.py works out each chat's from it.
"""

from __future__ import annotations

import asyncio
import logging
import os
import pwd
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress

from acpmux.agents import catalog
from acpmux.agents.environment import project_layers
from acpmux.wire.errors import invalid

log = logging.getLogger(__name__)

_CHAT_IDENTITY = {"ACPMUX_SESSION_ID", "ACPMUX_SESSION_NAME", "ACPMUX_SOCKET", "ACPMUX_CHAT_KEY"}
_SHELL_STATE = {"PWD", "OLDPWD", "_"}
_MARK = "acpmux-path"
# One plain command, which every kind of shell reads in the same way.
_PRINT_PATH = f"/bin/sh -c 'echo; echo {_MARK}; printenv PATH'"


def _folders(path: str) -> list[str]:
    return [folder for folder in path.split(os.pathsep) if folder]


def path_of(env: Mapping[str, str]) -> list[str]:
    return _folders(env.get("PATH", os.defpath))


def check_usable(env: Mapping[str, str]) -> None:
    for name, value in env.items():
        with suppress(UnicodeError):
            if name and "=" not in name and b"\0" not in os.fsencode(name + value):
                continue
        raise invalid(f"No process can have this variable: {name!r}")


def unnested(env: Mapping[str, str]) -> dict[str, str]:
    """Without what would make a new agent take itself for a command of the agent that this came from."""
    dropped = _CHAT_IDENTITY | catalog.nesting_variables(env) | _SHELL_STATE
    return {name: value for name, value in env.items() if name not in dropped}


def without_virtualenv(env: Mapping[str, str]) -> dict[str, str]:
    return project_layers.without_virtualenv(dict(env))


def cleaned(env: Mapping[str, str]) -> dict[str, str]:
    """The daemon's environment, given that of the command that started it."""
    return unnested(project_layers.taken_off(env, env.get("PWD")))


def filled_path(own: list[str], login: list[str]) -> str:
    """The login shell's order wins, or ssh's /usr/bin would hide a newer Node."""
    extra = [folder for folder in own if folder not in login]
    return os.pathsep.join(dict.fromkeys([*extra, *login]))


def _ask_for_path(command: list[str], env: dict[str, str]) -> list[str]:
    # A file, because a job that a profile leaves in the background would hold a pipe open.
    with tempfile.TemporaryFile() as output:
        subprocess.run(
            command,
            env=env,
            input=f"{_PRINT_PATH}\n".encode(),
            stdout=output,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            timeout=10,
        )
        output.seek(0)
        return _folders(os.fsdecode(output.read()).partition(f"\n{_MARK}\n")[2].partition("\n")[0])


def _login_path(env: dict[str, str]) -> list[str]:
    """The command is given on stdin too, for a profile that ends by starting another shell, and for csh and tcsh,
    which read .login only when -l is their one argument.
    """
    shell = env.get("SHELL") or pwd.getpwuid(os.getuid()).pw_shell
    # Interactive, because nvm and its kind install themselves in .bashrc.
    return _ask_for_path([shell, "-l", "-i", "-c", _PRINT_PATH], env) or _ask_for_path([shell, "-l"], env)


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
        self._env["PATH"] = filled_path(path_of(self._env), login)
