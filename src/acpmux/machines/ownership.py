"""Whose machine this is: the person's, a team's, or one whose records cannot be trusted."""

from __future__ import annotations

import os
import shlex
import stat
import sys
from typing import Literal

from acpmux.store.config import Config

Kind = Literal["personal", "team", "unverified"]

_ADMINISTRATOR = 0
# On macOS /etc is itself a symlink.
_RECORD = "private/etc/acpmux/vm-kind" if sys.platform == "darwin" else "etc/acpmux/vm-kind"
_LONGEST = 4096


class _Untrusted(Exception):
    """A record of who owns this machine cannot be trusted. The message says why."""


def judge(state_folder: str, config: Config, root: str = "/") -> tuple[Kind, str | None]:
    """Whose machine this is, and for any kind but `personal` a sentence that says why."""
    if config.machine.kind == "team":
        return "team", 'Its config.toml has kind = "team" under [machine].'
    record = os.path.join(root, _RECORD)
    try:
        _check_writers(state_folder, os.stat(state_folder), os.geteuid())
        word = _read_record(root)
    except _Untrusted as why:
        return "unverified", str(why)
    except OSError as error:
        return "unverified", f"{error.filename or record} cannot be read: {error.strerror}."
    if word in (None, "owner"):
        return "personal", None
    if word == "team":
        return "team", f"{record} says team."
    return "unverified", f"{record} must hold the one word owner or team."


def _check_writers(path: str, found: os.stat_result, owner: int) -> None:
    if found.st_uid not in (owner, _ADMINISTRATOR):
        wanted = "root" if owner == _ADMINISTRATOR else f"user {owner}"
        raise _Untrusted(f"{path} must belong to {wanted}, not to user {found.st_uid}.")
    if found.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise _Untrusted(f"Others can write to {path}. To stop that, run there: chmod go-w {shlex.quote(path)}")


def _read_record(root: str) -> str | None:
    try:
        os.lstat(os.path.join(root, _RECORD))
    except (FileNotFoundError, NotADirectoryError):
        return None
    # Check from the top down: once only root can write a folder, nobody else can swap what the next check finds in it.
    path = root
    _check_writers(path, found := os.stat(path), _ADMINISTRATOR)
    for name in _RECORD.split("/"):
        found = os.lstat(path := os.path.join(path, name))
        if stat.S_ISLNK(found.st_mode):
            raise _Untrusted(f"{path} must not be a symlink.")
        _check_writers(path, found, _ADMINISTRATOR)
    if not stat.S_ISREG(found.st_mode):
        raise _Untrusted(f"{path} must be a regular file.")
    with open(path, "rb") as file:
        data = file.read(_LONGEST + 1)
    encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    return data.decode(encoding, "replace").strip().lower() if len(data) <= _LONGEST else ""
