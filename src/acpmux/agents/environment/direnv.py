"""A project's own variables, as direnv gives them to a shell that enters its folder."""

from __future__ import annotations

import base64
import os
import shutil
import subprocess
import tempfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import msgspec

_SECONDS = 300
"""`use nix` may build a whole toolchain."""


class NotLoaded(Exception):
    """A folder has an .envrc that direnv did not load. The message names the folder."""


class _Diff(msgspec.Struct):
    """What direnv keeps in DIRENV_DIFF: the variables that it changed, before and after."""

    before: dict[str, str] = msgspec.field(name="p")
    after: dict[str, str] = msgspec.field(name="n")


def _diff(env: Mapping[str, str]) -> _Diff:
    try:
        return msgspec.json.decode(zlib.decompress(base64.urlsafe_b64decode(env["DIRENV_DIFF"])), type=_Diff)
    except (KeyError, ValueError, zlib.error):
        return _Diff({}, {})


def names_set(env: Mapping[str, str]) -> set[str]:
    """The variables that a project has set in this environment."""
    return set(_diff(env).after)


def loaded_folder(env: Mapping[str, str]) -> str | None:
    """The folder whose .envrc this environment has."""
    return env.get("DIRENV_DIR", "").removeprefix("-") or None


def unloaded(env: Mapping[str, str]) -> dict[str, str]:
    """The environment as it is after its shell leaves the project. This does not need direnv to be on PATH."""
    diff = _diff(env)
    state = {"DIRENV_DIFF", "DIRENV_DIR", "DIRENV_FILE", "DIRENV_WATCHES"}
    outside = {name: value for name, value in env.items() if name not in diff.after} | diff.before
    return {name: value for name, value in outside.items() if name not in state}


def loaded(env: dict[str, str], folder: str) -> dict[str, str] | None:
    """The environment after its shell enters `folder`, or None if direnv has nothing to add there. It blocks."""
    program = shutil.which("direnv", path=env.get("PATH"))
    above = (Path(folder), *Path(folder).parents)
    if not program or not any(os.path.isfile(each / name) for each in above for name in (".envrc", ".env")):
        return None
    try:
        changes = _export(program, env, folder)
    except (OSError, ValueError, subprocess.SubprocessError):
        # direnv's own words are left out, since an .envrc can print its secrets.
        raise NotLoaded(f"direnv did not load the .envrc of {folder}, which is not allowed or fails.") from None
    entered = {name: value for name, value in (env | changes).items() if value is not None}
    return entered if loaded_folder(entered) else None


def _export(program: str, env: dict[str, str], folder: str) -> dict[str, str | None]:
    # A file, because a job that the .envrc leaves in the background would hold a pipe open.
    with tempfile.TemporaryFile() as output:
        subprocess.run(
            [program, "export", "json"],
            env=env | {"PWD": folder},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            timeout=_SECONDS,
            check=True,
        )
        output.seek(0)
        return msgspec.json.decode(output.read() or b"{}", type=dict[str, str | None])
