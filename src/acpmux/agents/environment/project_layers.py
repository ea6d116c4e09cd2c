"""Takes off an environment what a tool put on it for one project: direnv, a virtualenv, conda, mise and npm.

Each tool leaves marks from which its changes can be told, so none of them is run. A layer stays on when the folder that
the environment is wanted for belongs to that layer's project.
"""

from __future__ import annotations

import base64
import json
import os
import re
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from acpmux.agents.environment import direnv

Env = dict[str, str]

_VIRTUALENV = {"VIRTUAL_ENV", "VIRTUAL_ENV_PROMPT", "_OLD_VIRTUAL_PATH"}
_CONDA = re.compile(r"CONDA_(PREFIX(_\d+)?|STACKED_\d+|DEFAULT_ENV|PROMPT_MODIFIER|SHLVL)")
_NPM_SCRIPT = ("npm_package_", "npm_lifecycle_", "npm_config_local_prefix")


class _Layer(NamedTuple):
    projects: list[str | None]
    """The folders in which the layer belongs."""
    without: Env
    """The environment without the layer."""


class _MiseDiff(msgspec.Struct):
    """What mise keeps in __MISE_DIFF: the variables that it changed, and the folders that it put on PATH."""

    old: Env = {}
    new: Env = {}
    path: list[str] = []


class _MiseSession(msgspec.Struct):
    """What mise keeps in __MISE_SESSION: the folder that the shell was in, and the files that it read there."""

    dir: str
    loaded_configs: list[str]


def is_in(folder: str, parent: str | None) -> bool:
    """Whether the real path `folder` is `parent` or below it."""
    return parent is not None and Path(folder).is_relative_to(os.path.realpath(parent))


def _path(env: Env) -> list[str]:
    return [folder for folder in env.get("PATH", os.defpath).split(os.pathsep) if folder]


def _less(env: Env, names: Iterable[str], folders: Iterable[str]) -> Env:
    """The environment without these variables, and without these folders on its PATH."""
    unset = set(names)
    dropped = set(map(os.path.normpath, folders))
    path = [folder for folder in _path(env) if os.path.normpath(folder) not in dropped]
    return {name: value for name, value in env.items() if name not in unset} | {"PATH": os.pathsep.join(path)}


def _is_project(folder: str, env: Env) -> bool:
    """What is set up in the home folder or above it is the person's own, in every project."""
    return not is_in(os.path.realpath(env.get("HOME", os.sep)), folder)


def _direnv(env: Env, shell_folder: str | None) -> _Layer:
    return _Layer([direnv.loaded_folder(env)], direnv.unloaded(env))


def without_virtualenv(env: Env) -> Env:
    venv = env.get("VIRTUAL_ENV")
    return _less(env, _VIRTUALENV, [f"{venv}/bin"] if venv else [])


def _virtualenv(env: Env, shell_folder: str | None) -> _Layer | None:
    venv = env.get("VIRTUAL_ENV")
    if not venv:
        return None
    return _Layer([shell_folder, os.path.dirname(venv)], without_virtualenv(env))


def _conda_variables(prefix: str) -> list[str]:
    """The names that `conda env config vars set` gave this environment."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        state = Path(prefix, "conda-meta/state")
        if state.is_file():
            return list(json.loads(state.read_bytes())["env_vars"])
    return []


def _conda(env: Env, shell_folder: str | None) -> _Layer | None:
    prefix = env.get("CONDA_PREFIX")
    if not prefix or env.get("CONDA_DEFAULT_ENV") == "base":
        return None
    names = [*filter(_CONDA.fullmatch, env), *_conda_variables(prefix)]
    without = _less(env, names, [f"{prefix}/bin"])
    path = _path(without)
    base = env.get("CONDA_PREFIX_1")
    if base and os.path.isdir(f"{base}/condabin"):  # activating another environment took the base off PATH
        path.insert(0, f"{base}/bin")
    if os.path.exists(f"{prefix}/bin/node"):  # the agents may be installed nowhere else
        path.append(f"{prefix}/bin")
    return _Layer([shell_folder, os.path.dirname(prefix)], without | {"PATH": os.pathsep.join(path)})


def _unpacked(text: str) -> bytes:
    return zlib.decompress(base64.b64decode(f"{text}=="))


def _mise(env: Env, shell_folder: str | None) -> _Layer | None:
    try:
        diff = msgspec.msgpack.decode(_unpacked(env["__MISE_DIFF"]), type=_MiseDiff)
        session = msgspec.msgpack.decode(_unpacked(env["__MISE_SESSION"]), type=_MiseSession)
        folders = [os.path.commonpath([session.dir, file]) for file in session.loaded_configs]
    except (KeyError, ValueError, zlib.error):
        return None
    projects = [folder for folder in folders if _is_project(folder, env)]
    if not projects:
        return None
    # The tools that mise installed stay on PATH, since Node and the agents may be among them.
    own = [folder for folder in diff.path if any(is_in(os.path.realpath(folder), top) for top in projects)]
    without = _less(env, [*diff.new, "__MISE_DIFF", "__MISE_SESSION"], own)
    return _Layer([max(projects, key=len)], diff.old | without)


def _npm(env: Env, shell_folder: str | None) -> _Layer | None:
    if not shell_folder:
        return None
    here = Path(shell_folder)
    around = {str(top / "node_modules/.bin"): str(top) for top in (here, *here.parents) if _is_project(str(top), env)}
    found = [folder for folder in _path(env) if os.path.normpath(folder) in around]
    if not found:
        return None
    names = [name for name in env if name.startswith(_NPM_SCRIPT)]
    return _Layer([around[os.path.normpath(folder)] for folder in found], _less(env, names, found))


# direnv is first, since an .envrc often activates one of the others.
_LAYERS: tuple[Callable[[Env, str | None], _Layer | None], ...] = (_direnv, _virtualenv, _conda, _mise, _npm)


def taken_off(env: Mapping[str, str], shell_folder: str | None, wanted_in: Sequence[str] = ()) -> Env:
    """The environment of a shell in `shell_folder`, less each layer that belongs in none of the folders `wanted_in`."""
    result = dict(env)
    for find in _LAYERS:
        layer = find(result, shell_folder)
        if layer and not any(is_in(folder, project) for folder in wanted_in for project in layer.projects):
            result = layer.without
    return result
