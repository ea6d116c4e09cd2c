"""Which variables one chat's agent gets. They are worked out at each start, in this order:

1. Those of the shell that the chat was made from, or else the daemon's.
2. If the chat works in another folder than that shell did, that folder's direnv in place of the shell's project.
3. What has changed since in the daemon's: a newer login key, more folders on PATH, a new ssh agent.
4. The variables that say where the agent's memory is, as they were when that memory began.
"""

from __future__ import annotations

import asyncio
import hashlib
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from acpmux.agents import launch
from acpmux.agents.catalog import Spec
from acpmux.agents.environment import daemon_environment, direnv, project_layers
from acpmux.agents.environment.project_layers import is_in
from acpmux.store.variables import Shell, Variables

# Each names a file or folder that goes when the person logs out, while the chat lives on.
_OF_ONE_LOGIN = ("SSH_AUTH_SOCK", "TMPDIR", "XAUTHORITY", "XDG_RUNTIME_DIR")


@dataclass(frozen=True)
class ChatEnvironment:
    env: dict[str, str]
    memory_places: dict[str, str | None]
    problem: str | None
    """Why it lacks its project's variables."""


def _digest(value: str) -> str:
    return hashlib.sha256(os.fsencode(value)).hexdigest()


def from_shell(env: Mapping[str, str], folder: str, daemon: dict[str, str], keys: set[str], *, bare: bool) -> Shell:
    """What is kept of a shell. `keys` are the names of all agents' login keys."""
    digests = {name: _digest(daemon[name]) for name in keys & daemon.keys()}
    return Shell(daemon_environment.unnested(env), os.path.realpath(folder), bare, digests)


def memory_names(spec: Spec) -> set[str]:
    """The variables that decide where this agent keeps its memory."""
    named = re.findall(r"\$\{(\w+):-", " ".join([spec.folder, *spec.memory]))
    return {*named, "HOME", "XDG_DATA_HOME"}


def _in_main_checkout(folder: str) -> str:
    """For a folder in a linked worktree, the same folder in the main checkout. Any other folder is given back."""
    path = Path(os.path.realpath(folder))
    for top in (path, *path.parents):
        with suppress(OSError, UnicodeError):
            own = top / (top / ".git").read_text().removeprefix("gitdir:").strip()
            # The repository must name this worktree too, or an agent could claim another project's variables.
            if (own / (own / "gitdir").read_text().strip()).resolve() == top / ".git":
                return str((own / (own / "commondir").read_text().strip()).resolve().parent / path.relative_to(top))
    return str(path)


def _entering(env: dict[str, str], shell_folder: str | None, cwd: str) -> tuple[dict[str, str], str | None]:
    """The variables of a shell that goes from `shell_folder` to `cwd`, and why direnv added none. It blocks.

    A worktree has the variables of its main checkout, unless its own .envrc is allowed: direnv allows by path.
    """
    folders = list(dict.fromkeys([os.path.realpath(cwd), _in_main_checkout(cwd)]))
    if shell_folder in folders:
        return env, None
    env = project_layers.taken_off(env, shell_folder, folders)
    problem = None
    for folder in folders:
        try:
            if entered := direnv.loaded(env, folder):
                return entered, None
        except direnv.NotLoaded as error:
            problem = str(error)
    return env, problem


def _for_sandbox(env: dict[str, str], spec: Spec, keys: set[str], cwd: str) -> dict[str, str]:
    """No project's variables but the agent's login. They name files that a sandboxed agent can write, such as a folder
    on PATH, and acpmux would run those outside the sandbox. For the same reason direnv is never run for it.
    """
    outside = project_layers.taken_off(env, None)
    if is_in(_in_main_checkout(cwd), direnv.loaded_folder(env)):
        own = keys | memory_names(spec)
        outside |= {name: value for name, value in env.items() if name in own or name.endswith("_BASE_URL")}
    return outside


def _without_path_into(env: dict[str, str], writable: str) -> dict[str, str]:
    """Or a sandboxed agent could put its own `bwrap` or `node` on PATH."""
    if is_in(os.path.realpath(env.get("HOME", os.sep)), writable):
        return env  # the sandbox refuses such a folder, which is a truer cause than a program that is not found
    folders = filter(os.path.isabs, daemon_environment.path_of(env))
    kept = [folder for folder in folders if not is_in(os.path.realpath(folder), writable)]
    return env | {"PATH": os.pathsep.join(kept)}


def _with_path(env: dict[str, str], shell: Shell, daemon: dict[str, str]) -> dict[str, str]:
    own, known = daemon_environment.path_of(env), daemon_environment.path_of(daemon)
    if shell.bare_path:
        return env | {"PATH": daemon_environment.filled_path(own, known)}
    return env | {"PATH": os.pathsep.join(dict.fromkeys([*own, *known]))}


def _newer_keys(
    env: dict[str, str], shell: Shell, daemon: dict[str, str], spec: Spec, keys: set[str]
) -> dict[str, str]:
    """The daemon's login keys that take the place of the shell's. A project's own account is never changed."""
    from_shells_project = {name for name in direnv.names_set(shell.env) if env.get(name) == shell.env.get(name)}
    if keys & (direnv.names_set(env) | from_shells_project):
        return {}
    offered = {name: daemon[name] for name in keys & daemon.keys()}
    if not launch.seems_logged_in(spec, env | spec.env):
        return offered
    return {name: value for name, value in offered.items() if _digest(value) != shell.daemon_keys.get(name)}


def _replaced(env: dict[str, str], values: Mapping[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in {**env, **values}.items() if value is not None}


def for_listing(shell: Shell | None, daemon: dict[str, str], keys: set[str]) -> dict[str, str]:
    """The variables by which to tell what agents and sessions a chat from this shell would find."""
    if not shell:
        return daemon
    return {name: daemon[name] for name in keys & daemon.keys()} | _with_path(shell.env, shell, daemon)


async def for_chat(
    saved: Variables | None, daemon: dict[str, str], spec: Spec, keys: set[str], cwd: str, sandbox: str | None
) -> ChatEnvironment:
    """`sandbox` is the folder that a sandboxed chat writes.

    `keys` are the names of all agents' login keys, which stand in for those of an agent that the catalog gives none.
    """
    keys = set(spec.login_env) or keys
    shell = saved.shell if saved else None
    env, problem = _with_path(shell.env, shell, daemon) if shell else daemon, None
    if sandbox:
        env = _for_sandbox(env, spec, keys, cwd)
    else:
        env, problem = await asyncio.to_thread(_entering, env, shell.folder if shell else None, cwd)
    if shell:
        env = _with_path(env, shell, daemon)  # again, since leaving a project puts back the PATH from before it
        env = env | _newer_keys(env, shell, daemon, spec, keys)
        gone = [name for name in _OF_ONE_LOGIN if env.get(name) and not os.path.exists(env[name])]
        env = _replaced(env, {name: daemon.get(name) for name in (*gone, "ACPMUX_HOME")})
    if sandbox:
        env = _without_path_into(env, sandbox)
    names = memory_names(spec)
    # The memory of a chat from another machine, or from 0.1.0, was filed by the daemon's variables.
    places = saved.memory_places if saved else {name: daemon.get(name) for name in names}
    as_before = _replaced(env, {name: value for name, value in places.items() if name in names})
    # If that folder is gone, the person has moved it, and the present variables say where to.
    if not saved or os.path.exists(Path(cwd, spec.own_folder(as_before | spec.env))):
        env = as_before
    return ChatEnvironment(env, {name: env.get(name) for name in names}, problem)
