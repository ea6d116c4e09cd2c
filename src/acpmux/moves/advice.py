"""The commands that a conflict or a receipt suggests to the person."""

from __future__ import annotations

import os
import shlex

from acpmux.wire.way_out import WayOut


def way_out(folder: str, name: str, *, as_worktree: bool) -> WayOut:
    """A new place beside `folder`, which had a conflict, to land in. It is named after `name`, a chat or machine."""
    if as_worktree:
        return {"worktree": name, "path": None}
    path = f"{folder}-{name}"
    number = 1
    while os.path.lexists(path):
        number += 1
        path = f"{folder}-{name}-{number}"
    return {"worktree": None, "path": path}


def for_bring_back(way: WayOut, names: list[str]) -> str:
    """The sentence that suggests bringing these chats back to that other place."""
    command = ["acpmux", "bring-back", *names]
    if way["path"]:
        return f"`{shlex.join([*command, '--path', way['path']])}` lands its work in a new folder, for you to merge."
    return f"`{shlex.join([*command, '--worktree'])}` lands its work in a new worktree, for you to merge."


def for_pull(way: WayOut, folder: str, machine: str, copy: str | None) -> str:
    """The sentence that suggests pulling a folder to that other place."""
    command = ["acpmux", "sync", "pull", folder, "--machine", machine]
    if copy:
        command += ["--copy", copy]
    if way["path"]:
        command += ["--path", way["path"]]
    else:
        command += ["--worktree", str(way["worktree"])]
    return f"`{shlex.join(command)}` brings its side here, for you to merge."


def undo_command(folder: str, machine: str) -> str:
    """The command that undoes the last sync of `folder`, which is on this machine, with `machine`."""
    return shlex.join(["acpmux", "sync", "undo", folder, "--machine", machine])
