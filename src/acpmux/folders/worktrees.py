"""A chat's own branch and worktree. Everything here blocks."""

from __future__ import annotations

import fcntl
import hashlib
import itertools
import json
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from acpmux import git_runner
from acpmux.folders.cleanup.unsaved import UnsavedFinder, up_to_date
from acpmux.folders.git import includes
from acpmux.folders.git.repository import Repository, is_work_tree
from acpmux.git_runner import GitError
from acpmux.wire.errors import AcpmuxError

# This file is in the git folder of each worktree that was made here. It names the branch, which HEAD may leave.
_MARK = "acpmux-included.json"
_UNFINISHED = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_LOG": "bisect",
}


class Worktree(NamedTuple):
    """A worktree that was made for a chat."""

    path: str
    branch: str
    cwd: str
    """The folder that it was made from, in the new tree."""


def _git(folder: str, *arguments: str) -> str:
    return git_runner.run(git_runner.CHECKOUT, folder, *arguments).stdout.removesuffix("\n")


def _branches(git_folder: str) -> list[str]:
    return _git(git_folder, "--git-dir=.", "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").splitlines()


def _digest(path: str) -> str | None:
    with suppress(OSError):
        if os.path.islink(path):
            return f"link to {os.readlink(path)}"
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def create(cwd: str, name: str) -> Worktree:
    """Branch `acpmux/NAME` from HEAD, at ~/work/REPOSITORY-NAME. If that fails, nothing of it stays."""
    here = Path(os.path.realpath(cwd))
    if not here.is_dir():
        raise AcpmuxError("folder.missing", f"There is no folder at {cwd}.")
    top = next(filter(is_work_tree, map(str, (here, *here.parents))), None)
    if not top:
        message = f"A worktree needs a git working copy, and {cwd} is in none. Run `git init`, or do without one."
        raise AcpmuxError("worktree.not_git", message)
    try:
        repository = Repository(top)
        head = _git(top, "rev-list", "--max-count=1", "--ignore-missing", "HEAD", "--")
        if not head:
            message = f"A worktree starts from a commit, and {top} has none yet. Commit, or do without one."
            raise AcpmuxError("worktree.no_commit", message)
        files = includes.included(top)
        path, branch = _claim(repository, name, head)
        try:
            _git(top, "worktree", "add", "--quiet", path, branch)
            _copy(files, top, path)
            Path(Repository(path).git_folder, _MARK).write_text(json.dumps({"branch": branch}))
            inside = Path(path, here.relative_to(top))
            inside.mkdir(parents=True, exist_ok=True)  # git may not track this folder.
        except (GitError, OSError):
            with suppress(GitError):
                _git(top, "worktree", "remove", "--force", path)
            shutil.rmtree(path, ignore_errors=True)
            with suppress(GitError):
                _git(top, "branch", "-D", branch)
            raise
    except (GitError, OSError) as error:
        raise AcpmuxError("worktree.failed", f"No worktree of {top} could be made: {error}.") from None
    return Worktree(path, branch, str(inside))


def _names(name: str) -> Iterator[str]:
    stem = re.sub(r"[^\w.-]+|\.\.+|\.(?=lock$)", "-", name[:60]).strip("-.") or "chat"
    return itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))


def _claim(repository: Repository, name: str, head: str) -> tuple[str, str]:
    """Make an empty folder and a branch with a free name, and return both.

    Making them is the test for whether the name is free, since two chats may ask at once.
    """
    shared = Path(repository.shared_folder)
    project = shared.parent.name if shared.name.startswith(".") else shared.name.removesuffix(".git")
    work = Path(os.path.realpath(Path.home() / "work"))
    work.mkdir(parents=True, exist_ok=True)
    known = set(repository.work_trees())  # git remembers one whose folder was deleted
    names = _names(name)
    while True:
        unique = next(names)
        path = str(work / f"{project}-{unique}")
        branch = f"acpmux/{unique}"
        if path in known:
            continue
        try:
            os.mkdir(path)
        except FileExistsError:
            continue
        try:
            _git(repository.path, "branch", "--no-track", branch, head)
            return path, branch
        except GitError:
            os.rmdir(path)
            if not any(
                f"{each}/".lower().startswith(f"{branch}/".lower()) for each in _branches(repository.shared_folder)
            ):
                raise


def _copy(files: list[str], top: str, path: str) -> None:
    for name in files:
        copy = os.path.join(path, name)
        # HEAD may have a file or a link where the working copy has an ignored one, or a folder.
        if not os.path.lexists(copy) and os.path.realpath(copy) == copy:
            os.makedirs(os.path.dirname(copy), exist_ok=True)
            shutil.copy2(os.path.join(top, name), copy, follow_symlinks=False)


class _Losses(UnsavedFinder):
    """The work in one linked worktree. What it shares with the others, such as stashes, outlives it."""

    def __init__(
        self, repository: Repository, branch: str, gone: Collection[Worktree], pushed: set[str] | None
    ) -> None:
        super().__init__([repository.path], strictly=True, pushed=pushed)
        self._top = repository.path
        self._others = set(repository.work_trees()) - {self._top, *(tree.path for tree in gone)}
        self.judge_files(repository)
        self.walk([os.path.join(repository.git_folder, "modules")], prune=False)
        self.finish()
        self._judge_commits(repository, branch, [tree.branch for tree in gone if tree.path in repository.work_trees()])
        for warning in repository.warnings[:1]:
            self.add(self._top, f"cannot be checked in full: {warning.removeprefix('warning: ')}")

    def _judge_commits(self, repository: Repository, branch: str, gone: list[str]) -> None:
        own = ["HEAD", f"refs/heads/{branch}"] if branch else ["HEAD"]
        tips = repository.tips(*own, "--glob=refs/worktree/*")
        kept_tips = repository.tips(*(f"--exclude={name}" for name in (branch, *gone)), "--branches", "--tags")
        if count := len(repository.commits(tips, but=kept_tips | repository.tips("--remotes"))):
            noun = "commits" if count > 1 else "commit"
            self.add(self._top, f"{count:,} {noun} that no other branch or remote has")
        else:
            self.judge_pushed(repository, tips, repository.visited(*own), kept_tips)

    def is_work(self, path: str, mode: int, ignored: bool) -> bool:
        return super().is_work(path, mode, ignored) and not (ignored and self._is_copy(path))

    def _is_copy(self, path: str) -> bool:
        """Whether another worktree has the same file at the same path."""
        name = os.path.relpath(path, self._top)
        if name.startswith("../") or not (digest := _digest(path)):
            return False
        twins = (Path(tree, name) for tree in self._others)
        return any(
            not twin.parent.resolve().is_relative_to(self._top) and _digest(str(twin)) == digest for twin in twins
        )


def reasons_to_keep(repository: Repository, branch: str, gone: Collection[Worktree] = ()) -> Iterator[str]:
    """What would be lost if this worktree were removed, together with `branch`, which may be empty.

    The worktrees in `gone` count as removed already, as in a dry run.
    """
    path = repository.path
    for row in up_to_date(partial(_Losses, repository, branch, gone)):
        yield row.reason if row.path == path else f"in {os.path.relpath(row.path, path)}, {row.reason}"
    for file, operation in _UNFINISHED.items():
        if repository.has_marker(file):
            yield f"an unfinished {operation}"
    if os.path.lexists(os.path.join(repository.git_folder, "locked")):
        yield "it is locked"
    user = branch and _git(path, "for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}")
    if user and os.path.realpath(user) != path:
        yield f"{branch} is checked out in {user}"


def own_branch(repository: Repository) -> str | None:
    """The branch that was made with a chat's worktree. Empty if that is not known, and None for anyone else's."""
    branch = branch_of(repository.path)
    current = branch if branch.startswith("acpmux/") else None
    with suppress(FileNotFoundError, ValueError):
        return json.loads(Path(repository.git_folder, _MARK).read_bytes()).get("branch") or current or ""
    return current


def branch_of(path: str) -> str:
    return _git(path, "branch", "--show-current").strip()


@contextmanager
def _one_at_a_time(repository: Repository) -> Iterator[None]:
    """Lock the repository for a removal. Otherwise two worktrees could each go because the other has its work."""
    descriptor = os.open(repository.shared_folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def remove(path: str, branch: str, user_of: Callable[[str], str | None] = lambda _: None) -> str | None:
    """Remove the worktree and its branch, or change nothing and say why they are kept."""
    path = os.path.realpath(path)
    if user := user_of(path):
        return user
    if not os.path.lexists(path):
        return f"its folder is gone, so the branch {branch} was not looked at"
    try:
        if not is_work_tree(path) or (repository := Repository(path)).git_folder == repository.shared_folder:
            return "it is not a linked worktree"
        with _one_at_a_time(repository):
            if reasons := list(reasons_to_keep(repository, branch)):
                return "; ".join(reasons)
            if user := user_of(path):  # again, since judging takes a while
                return user
            # git's own check is coarser: it refuses any submodule, and any cache that is not ignored.
            _git(repository.shared_folder, "--git-dir=.", "worktree", "remove", "--force", path)
            # A worktree that a bring-back made can be on a branch of the person's, such as main.
            if branch.startswith("acpmux/") and branch in _branches(repository.shared_folder):
                _git(repository.shared_folder, "--git-dir=.", "branch", "-D", "--", branch)
    except (GitError, OSError) as error:
        return str(error).partition("\n")[0]
    return None
