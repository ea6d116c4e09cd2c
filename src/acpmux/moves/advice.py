"""The commands that a conflict or a receipt suggests to the person."""

from __future__ import annotations

import os
import shlex

from acpmux.wire.way_out import WayOut


def way_out(folder: str, name: str, *, as_worktree: bool) -> WayOut:
    """A place beside `folder`, which had a conflict. `name` is the chat's or the machine's, and goes into its name."""
    if as_worktree:
        return {"worktree": name, "path": None}
    path, number = f"{folder}-{name}", 1
    while os.path.lexists(path):
        number += 1
        path = f"{folder}-{name}-{number}"
    return {"worktree": None, "path": path}


def for_bring_back(way: WayOut, names: list[str]) -> str:
    command = ["acpmux", "bring-back", *names]
    if way["path"]:
        return f"`{shlex.join([*command, '--path', way['path']])}` lands its work in a new folder, for you to merge."
    return f"`{shlex.join([*command, '--worktree'])}` lands its work in a new worktree, for you to merge."


def for_pull(way: WayOut, folder: str, machine: str, copy: str | None) -> str:
    command = ["acpmux", "sync", "pull", folder, "--machine", machine]
    if copy:
        command += ["--copy", copy]
    if way["path"]:
        command += ["--path", way["path"]]
    else:
        command += ["--worktree", str(way["worktree"])]
    return f"`{shlex.join(command)}` brings its side here, for you to merge."


def undo_command(folder: str, machine: str) -> str:
    """`folder` is on this machine, and `machine` is the other end of the sync."""
    return shlex.join(["acpmux", "sync", "undo", folder, "--machine", machine])
