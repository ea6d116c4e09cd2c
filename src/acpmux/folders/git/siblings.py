"""Telling whether a folder is another worktree of the same repository.

This reads git's own small files and runs no git, since it is asked on the event loop, about paths that an agent names.
"""

from __future__ import annotations

import os
from pathlib import Path

from acpmux.folders.git.repository import is_work_tree

_LONGEST_PATH = 4096


def top_of(path: str) -> str | None:
    """The real path of the working copy around `path`."""
    real = Path(os.path.realpath(path))
    return next(filter(is_work_tree, map(str, (real, *real.parents))), None)


def _target(file: str) -> str | None:
    """The real path that one of git's pointer files holds."""
    if not os.path.isfile(file):  # opening a pipe would block
        return None
    try:
        with open(file, "rb") as opened:
            text = os.fsdecode(opened.read(_LONGEST_PATH)).removeprefix("gitdir: ").rstrip("\r\n")
        return os.path.realpath(os.path.join(os.path.dirname(file), text))
    except (OSError, ValueError):
        return None


def _shared_folder(top: str) -> str | None:
    """The git folder that all worktrees of the repository share."""
    dot_git = os.path.join(top, ".git")
    own = _target(dot_git) or dot_git
    shared = _target(os.path.join(own, "commondir"))
    if not shared:
        return own
    # Any folder can be given a .git file. The repository must point back at it.
    is_listed = Path(own).parent == Path(shared, "worktrees") and _target(os.path.join(own, "gitdir")) == dot_git
    return shared if is_listed else None


def are_siblings(top: str, other: str) -> bool:
    """Whether these are the tops of two worktrees of one repository. `top` must be a real path."""
    if top == other or top_of(top) != top:
        return False
    shared = _shared_folder(top)
    return shared is not None and shared == _shared_folder(other)
