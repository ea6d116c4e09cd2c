"""How an agent is started on this machine, or what is missing and the command that mends it."""

from __future__ import annotations

import asyncio
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from acpmux.agents import catalog
from acpmux.agents.catalog import Spec
from acpmux.store.config import Config
from acpmux.wire.errors import AcpmuxError, advised

_GET_NODE = "Install it, for example with `nvm install --lts`, then run `acpmux daemon restart`."


@dataclass(frozen=True)
class Launch:
    """The command line and the variables with which an agent is started."""

    program: list[str]
    """The program alone, or npx and its package."""
    arguments: list[str]
    env: dict[str, str]
    wrapper: list[str] = field(default_factory=list)
    """The words that put it in a sandbox."""

    @property
    def command(self) -> list[str]:
        return [*self.wrapper, *self.program, *self.arguments]

    @property
    def downloads(self) -> bool:
        return len(self.program) > 1


def merged(own: Any, ours: Any) -> Any:
    """Our settings laid over the person's, at every depth."""
    if isinstance(own, dict) and isinstance(ours, dict):
        return own | {key: merged(own.get(key), value) for key, value in ours.items()}
    return own if own == "deny" else ours  # What the person denies stays denied.


def with_json(spec: Spec, env: dict[str, str], name: str, ours: Any) -> dict[str, str]:
    """The environment with `ours` merged into the JSON object that the variable `name` holds."""
    try:
        own = json.loads(env.get(name) or "{}")
    except ValueError:
        advice = "Mend or unset it. For a chat that exists, then run `acpmux env CHAT`."
        raise advised("config.invalid", f"{spec.name} needs {name} to be plain JSON.", advice) from None
    return env | {name: json.dumps(merged(own, ours))}


def _environment(spec: Spec, base: dict[str, str]) -> dict[str, str]:
    env = base | spec.env
    # A password from the person's shell is replaced, since every other chat from that shell knows it.
    if spec.password_variable and not spec.env.get(spec.password_variable):
        env[spec.password_variable] = secrets.token_urlsafe()
    for name, value in spec.asking_env.items():
        env = with_json(spec, env, name, json.loads(value))
    return env


def _which(program: str, env: dict[str, str], cwd: str) -> str | None:
    return shutil.which(os.path.join(cwd, program) if os.sep in program else program, path=env.get("PATH"))


def _runs_on_node(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return re.match(rb"#!.*env .*node", file.readline(200)) is not None
    return False


async def _check_node(spec: Spec, env: dict[str, str]) -> None:
    needs = f"{spec.name} needs Node {spec.node} or newer" if spec.node else f"{spec.name} needs Node"
    node = shutil.which("node", path=env.get("PATH"))
    if not node:
        raise advised("agent.node_missing", f"{needs}, and there is no node on PATH.", _GET_NODE)
    # If Node does not even say its version, starting the agent shows why.
    with suppress(OSError, subprocess.TimeoutExpired):
        shown = await asyncio.to_thread(subprocess.run, [node, "--version"], env=env, capture_output=True, timeout=10)
        version = re.match(rb"v(\d+)\S*", shown.stdout)
        if version and int(version[1]) < spec.node:
            raise advised("agent.node_too_old", f"{needs}, and {node} is {version[0].decode()}.", _GET_NODE)


def _missing(spec: Spec, program: str, install: str | None) -> AcpmuxError:
    fix = f"Install it: `{install}`." if install else f"Install it, or mend agents.{spec.name}.command in config.toml."
    where = "is not a program that can be run" if os.sep in program else "is not on the daemon's PATH"
    restart = "" if os.sep in program else " If your shell finds it, run `acpmux daemon restart`."
    return advised("agent.not_installed", f"{program} {where}.", fix + restart)


def _scrubbing(spec: Spec, env: dict[str, str]) -> dict[str, str]:
    needs = {"bwrap": "bubblewrap", "socat": "socat"} if sys.platform == "linux" else {}
    missing = [package for program, package in needs.items() if not _which(program, env, "/")]
    if missing:
        raise advised(
            "agent.scrub_unavailable",
            f"Started from another machine, {spec.name} hides its key from its commands, which needs "
            f"{' and '.join(missing)}.",
            f"Install that, for example with `sudo apt install {' '.join(missing)}`. Or turn "
            f'it off in config.toml there: env = {{ {spec.scrub_variable} = "0" }} under [agents.{spec.name}].',
        )
    return {str(spec.scrub_variable): "1"}


async def resolve(spec: Spec, base_env: dict[str, str], cwd: str, *, remote_origin: bool = False) -> Launch:
    env = _environment(spec, base_env)
    name, *arguments = (os.path.expanduser(word) for word in spec.command)
    if spec.unique_program and _which(spec.unique_program, env, cwd):
        name = spec.unique_program
    if path := _which(name, env, cwd):
        program = [path]
    elif spec.package and (npx := _which("npx", env, cwd)):
        program = [npx, "--yes", spec.package]
    elif spec.package:
        problem = f"Neither {name} nor npx, which comes with Node and would fetch it, is on PATH."
        raise advised("agent.not_installed", problem, _GET_NODE)
    else:
        raise _missing(spec, name, spec.install)
    for needed, install in spec.needs.items():
        if not _which(needed, env, cwd):
            raise _missing(spec, needed, install)
    if _runs_on_node(program[0]):
        await _check_node(spec, env)
    return Launch(program, arguments, env | (_scrubbing(spec, env) if remote_origin and spec.scrubs else {}))


def _keys_in(spec: Spec, env: dict[str, str]) -> list[str]:
    return [name for name in spec.login_env if env.get(name)]


def seems_logged_in(spec: Spec, env: dict[str, str]) -> bool:
    """Only a hint: the agent itself has the last word."""
    if not spec.login_env or (_keys_in(spec, env) and not spec.key_login_method):
        return True
    return has_login_file(spec, env)


def has_login_file(spec: Spec, env: dict[str, str]) -> bool:
    for file, pattern in spec.login_files.items():
        with suppress(OSError):
            if re.search(pattern.encode(), Path(catalog.expanded(file, env)).read_bytes()):
                return True
    return False


def no_login(spec: Spec) -> AcpmuxError:
    return advised("agent.login_required", "No login was found.", f"Run `acpmux login {spec.name}`.")


async def check(
    spec: Spec, base_env: dict[str, str], *, remote_origin: bool = False
) -> tuple[Launch | None, AcpmuxError | None]:
    """The agent's launch and what keeps it from being ready, found without starting it."""
    try:
        launch = await resolve(spec, base_env, base_env.get("HOME", "/"), remote_origin=remote_origin)
    except AcpmuxError as problem:
        return None, problem
    if seems_logged_in(spec, launch.env):
        return launch, None
    keys = _keys_in(spec, launch.env)
    if keys:
        unused = f"No login was found, and {spec.title} ignores {keys[0]} until it has stored it."
        advice = (
            f"To use that key, run `acpmux login {spec.name} --method {spec.key_login_method}`. "
            f"To sign in, run `acpmux login {spec.name}`."
        )
        return launch, advised("agent.login_required", unused, advice)
    return launch, no_login(spec)


async def default_agent(config: Config, base_env: dict[str, str]) -> str | None:
    """`default_agent`, or else the first agent that is ready and either installed or known to be logged in."""
    if config.default_agent:
        return config.default_agent.lower()
    last_resort = None
    for spec in catalog.specs(config).values():
        launch, problem = await check(spec, base_env)
        if not launch:
            continue
        is_known = bool(spec.login_env) and not spec.needs_login_for_session
        if not problem and (is_known or not launch.downloads):
            return spec.name
        # Such an agent takes more kinds of login than the catalog has signs for, and says at once if it has none.
        if spec.needs_login_for_session and not launch.downloads:
            last_resort = last_resort or spec.name
    return last_resort
