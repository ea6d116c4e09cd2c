"""Which project a folder belongs to. On one machine, a project is named by the real path of its root folder.

Rules follow the project, so a file in a folder must not be able to claim another project. That is why git is not asked:
it believes any `.git` file or `commondir`. A worktree counts only if its repository names it in return.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from acpmux.folders import ledger, places
from acpmux.folders.git.repository import is_git_folder, is_work_tree

_POINTER_BYTES = 8192


def top_of(folder: str) -> str:
    """The top of the working copy around a folder, or outside git the folder itself."""
    real = Path(os.path.realpath(folder))
    home = Path(os.path.realpath(os.path.expanduser("~")))
    for top in (real, *real.parents):
        # A home folder that is under git, for its dotfiles, does not make one project out of everything in it.
        if home.is_relative_to(top):
            break
        if is_work_tree(str(top)):
            return str(top)
    return str(real)


def root_of(folder: str) -> str:
    """The root of a folder's project: its repository's main checkout, or outside git the folder itself."""
    return str(_main_checkout(Path(top_of(folder))))


def _pointed_at(file: Path, prefix: bytes = b"") -> Path | None:
    """The path that one of git's one-line files names. A link is not followed, since it could borrow another's file."""
    with suppress(OSError, ValueError):
        if file.is_file() and not file.is_symlink():
            with file.open("rb") as opened:
                named = os.fsdecode(opened.read(_POINTER_BYTES).removeprefix(prefix).rstrip(b"\r\n"))
            return Path(os.path.realpath(file.parent / named))
    return None


def _main_checkout(top: Path) -> Path:
    """The checkout or bare repository that `top` is a linked worktree of, or else `top` itself."""
    git_folder = _pointed_at(top / ".git", b"gitdir: ")
    if not git_folder or git_folder.parent.name != "worktrees":
        return top
    repository = git_folder.parent.parent
    if not is_git_folder(str(repository)) or _pointed_at(git_folder / "gitdir") != top / ".git":
        return top
    # The repository is a checkout's `.git`, or a folder such as `.bare` that the `.git` file beside it names.
    if repository.name == ".git" or _pointed_at(repository.parent / ".git", b"gitdir: ") == repository:
        return repository.parent
    return repository


class SyncedFolder(NamedTuple):
    """A folder that has a copy on another machine."""

    key: str
    """This is the same for all copies of the folder, and nobody can make it who has none."""
    project: str | None
    """The root of its project, or None if the folder is gone."""
    is_landing: bool
    """acpmux made it, as a copy of another machine's folder."""


def synced_folders(state: str, known: Mapping[str, str]) -> list[SyncedFolder]:
    """This machine's synced folders. This blocks.

    `known` has the projects of some folders, by their paths.
    """
    found = []
    for record in ledger.records(state):
        if not record["id"] or not record["ancestors"]:
            continue
        path = record["path"]
        project = known.get(path) or (root_of(path) if os.path.isdir(path) else None)
        # The key is not the id itself, since whoever knows that can ask to sync with the folder.
        key = ledger.short_hash(f"project:{record['id']}")
        found.append(SyncedFolder(key, project, places.is_landing(record)))
    return found
