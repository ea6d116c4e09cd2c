"""Copies one checkout's uncommitted work to a new worktree of the same commit, for a fork. Everything here blocks."""

from __future__ import annotations

import os
import shlex
from contextlib import suppress

from acpmux.folders import disk
from acpmux.folders.git import trees
from acpmux.folders.git.plumbing import Git
from acpmux.folders.git.repository import Repository, is_work_tree
from acpmux.folders.worktrees import checkout
from acpmux.folders.worktrees.checkout import git
from acpmux.git_runner import GitError, lines_of


def _remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        disk.remove_tree(path)
    else:
        disk.remove(path)


def copy(source: Repository, path: str) -> list[str]:
    """Give the worktree at `path` the staged, changed and untracked files of `source`, in submodules too.

    `source` is only read. Returns notes on what was left out.
    """
    reader = Git(source.path)
    if reader.run("ls-files", "--unmerged"):
        command = f"git -C {shlex.quote(source.path)} status"
        raise GitError(f"it has unresolved conflicts, which `{command}` lists. Resolve them or abort, and fork again")
    staged = trees.parse(reader.run("diff-index", "--cached", "--ita-invisible-in-index", *trees.RAW, "HEAD"))
    entries = [f"{change.new}\t{name}" for name, change in staged.items()]
    git(path, "update-index", "--add", "--replace", "-z", "--index-info", given=lines_of(entries, "\0"))

    changed = {name for code, name in source.status() if code not in ("??", "!!")}
    changed.update(source.beyond_status()[0], source.untracked("--exclude-standard"))
    inner = checkout.submodules(source.path)
    names = sorted(changed - inner.keys())
    for name in names:
        if not disk.blocker(path, name):
            _remove(os.path.join(path, name))
    notes = []
    for name in names:
        original = os.path.join(source.path, name)
        if is_work_tree(original):
            notes.append(f"The repository at {original} is not a submodule, and was not copied.")
        elif not disk.blocker(source.path, name) and (os.path.isfile(original) or os.path.islink(original)):
            with suppress(FileNotFoundError):  # The original's agent may be at work.
                checkout.copy_files([name], source.path, path)

    for folder in inner:
        original = f"{source.path}/{folder}"
        ours = f"{path}/{folder}"
        if not is_work_tree(original):
            continue
        if is_work_tree(ours):
            git(ours, "checkout", "--quiet", "--detach", git(original, "rev-parse", "HEAD"))
            notes += copy(Repository(original), ours)
        else:
            os.makedirs(ours, exist_ok=True)
            notes.append(f"The submodule {folder} is not committed yet, and is empty in the fork.")
    return notes
