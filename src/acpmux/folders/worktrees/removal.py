"""Removes a chat's worktree and branch, but only once their work is saved elsewhere. Everything here blocks."""

from __future__ import annotations

import fcntl
import hashlib
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from acpmux.folders.cleanup.unsaved import UnsavedFinder, up_to_date
from acpmux.folders.git import hooks
from acpmux.folders.git.plumbing import Git
from acpmux.folders.git.repository import OWN_REFS, Repository, is_work_tree
from acpmux.folders.kept import keeping
from acpmux.folders.kept.losses import Tip
from acpmux.folders.worktrees import making, rewritten
from acpmux.folders.worktrees.checkout import git
from acpmux.git_runner import GitError

_UNFINISHED = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_LOG": "bisect",
}


class Judgement(NamedTuple):
    """Whether a worktree may go."""

    reasons_to_keep: list[str]
    originals: list[str]
    """The tips of commits that would go with it, and whose work lives on in rewritten commits."""


class Removal(NamedTuple):
    """What became of a worktree."""

    why_kept: str | None
    """None if it was removed."""
    kept_id: str | None = None
    """The id by which `acpmux restore` brings back its commits as they were before a squash, rebase or amend."""

    @property
    def way_back(self) -> str:
        """A sentence with that command, or "" if no commits were rewritten."""
        if not self.kept_id:
            return ""
        return f"`acpmux restore {self.kept_id}` brings back its commits as they were before they were rewritten."


def _digest(path: str) -> str | None:
    with suppress(OSError):
        if os.path.islink(path):
            return f"link to {os.readlink(path)}"
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def _other_checkouts(repository: Repository) -> list[str]:
    """The repository's other working copies, with the main one first if it is known."""
    found = list(repository.work_trees())
    # git does not record where the main one is if its git folder lies elsewhere, as a submodule's does.
    source = (making.read_mark(repository) or {}).get("source")
    with suppress(GitError, OSError):
        if source and source not in found and Git(source).shared_folder == repository.shared_folder:
            found.insert(0, source)
    return [path for path in found if path != repository.path]


class _Losses(UnsavedFinder):
    """The work in one linked worktree. What it shares with the others, such as stashes, outlives it."""

    def __init__(self, repository: Repository, branch: str, gone: Mapping[str, str], pushed: set[str] | None) -> None:
        super().__init__([repository.path], strictly=True, pushed=pushed)
        self.originals: list[str] = []
        self._top = repository.path
        self._others = [path for path in _other_checkouts(repository) if path not in gone]
        self.judge_files(repository)
        self.walk([os.path.join(repository.git_folder, "modules")], prune=False)
        self.finish()
        self._judge_branch(repository, branch, [gone[path] for path in repository.work_trees() if path in gone])
        for warning in repository.warnings[:1]:
            self.add(self._top, f"cannot be checked in full: {warning.removeprefix('warning: ')}")

    def _judge_branch(self, repository: Repository, branch: str, gone: list[str]) -> None:
        """Judge the worktree's own commits. One that was rewritten counts as the commit that has its work now."""
        own = ["HEAD", f"refs/heads/{branch}"] if branch else ["HEAD"]
        tips = repository.tips(*own, "--glob=refs/worktree/*")
        visited = repository.visited(*own)
        kept_tips = repository.tips(*(f"--exclude={name}" for name in (branch, *gone)), "--branches", "--tags")
        elsewhere = kept_tips | repository.tips("--remotes")
        lost = repository.commits(tips | visited, but=elsewhere)
        if lost:
            reader = Git(repository.path)
            replaced = rewritten.replaced(reader) - tips
            # The tips come first, so that a restore gives the branch's name to its last state.
            for commit in sorted(lost, key=lambda commit: commit not in tips):
                if commit not in tips | visited:  # It belongs to the history of one that is accounted for.
                    continue
                successor = None if commit in replaced else rewritten.landed_as(reader, commit, elsewhere)
                if successor or commit in replaced:
                    self.originals.append(commit)
                    visited = visited - set(repository.commits([commit], but=elsewhere))
                if successor:
                    tips = (tips - {commit}) | {successor}
                elif commit not in replaced:
                    break  # The worktree stays, whatever the older commits are.
        self._judge_commits(repository, tips, visited, kept_tips)

    def _judge_commits(self, repository: Repository, tips: set[str], visited: set[str], kept_tips: set[str]) -> None:
        count = len(repository.commits(tips, but=kept_tips | repository.tips("--remotes")))
        if count:
            noun = "commits" if count > 1 else "commit"
            self.add(repository.path, f"{count:,} {noun} that no other branch or remote has")
        else:
            self.judge_pushed(repository, tips, visited, kept_tips)

    def _twins(self, repository: Repository) -> list[Repository]:
        """For a submodule of the worktree, the separate repositories at the same path in the other working copies."""
        name = os.path.relpath(repository.path, self._top)
        if name.startswith("../"):
            return []
        paths = [os.path.join(tree, name) for tree in self._others]
        twins = [Repository(path) for path in paths if os.path.realpath(path) == path and is_work_tree(path)]
        return [twin for twin in twins if twin.shared_folder != repository.shared_folder]

    def untrusted_programs(self, repository: Repository) -> list[str]:
        """A submodule's filter is trusted if the main checkout's copy of that submodule has the very same one."""
        keys = repository.programs()
        main = self._others[0] if self._others else ""
        original = os.path.join(main, os.path.relpath(repository.path, self._top))
        if not keys or original not in [twin.path for twin in self._twins(repository)]:
            return keys

        def values(path: str, key: str) -> str:
            return Git(path).run("config", "-z", "--get-all", key, allow=1)

        return [key for key in keys if values(repository.path, key) != values(original, key)]

    def judge_history(self, repository: Repository) -> None:
        """Judge a repository inside the worktree. What another working copy's copy of it has too is no loss."""
        twins = self._twins(repository)
        if not twins:
            super().judge_history(repository)
            return
        tips = repository.tips("--exclude=refs/stash", *OWN_REFS)
        visited = repository.visited()
        saved: set[str] = set()
        for twin in twins:
            known = twin.existing(tips | visited)
            saved |= known - set(twin.commits(known, but=twin.tips("--all") | twin.visited()))
        self._judge_commits(repository, tips, visited, saved)
        self.count(repository.path, repository.stashes(), "stash{es}")

        def only_here(paths: list[str]) -> list[str]:
            names = [os.path.relpath(path, repository.shared_folder) for path in paths]
            return [
                os.path.basename(name)
                for name, path in zip(names, paths, strict=True)
                if _digest(path) not in (_digest(f"{twin.shared_folder}/{name}") for twin in twins)
            ]

        own_hooks = [f"{repository.shared_folder}/hooks/{name}" for name in hooks.own(repository.shared_folder)]
        self.count(repository.path, only_here(own_hooks), "hook{s}")
        self.count(repository.path, only_here(repository.lfs_objects()), "LFS object{s} that a server may lack")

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


def judge(repository: Repository, branch: str, gone: Mapping[str, str] | None = None) -> Judgement:
    """What would be lost if this worktree were removed, together with `branch`, which may be empty.

    `gone` has the branch of each worktree that counts as removed already, as in a dry run, by its path.
    """
    path = repository.path
    losses = up_to_date(lambda pushed: _Losses(repository, branch, gone or {}, pushed))
    reasons = []
    for row in losses.rows:
        reasons.append(row.reason if row.path == path else f"in {os.path.relpath(row.path, path)}, {row.reason}")
    reasons += [f"an unfinished {operation}" for file, operation in _UNFINISHED.items() if repository.has_marker(file)]
    if os.path.lexists(os.path.join(repository.git_folder, "locked")):
        reasons.append("it is locked")
    user = branch and git(path, "for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}")
    if user and os.path.realpath(user) != path:
        reasons.append(f"{branch} is checked out in {user}")
    return Judgement(reasons, losses.originals)


@contextmanager
def _one_at_a_time(repository: Repository) -> Iterator[None]:
    """Lock the repository for a removal. Otherwise two worktrees could each go because the other has its work."""
    descriptor = os.open(repository.shared_folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _keep_originals(state: str, repository: Repository, branch: str, commits: Collection[str]) -> str:
    """Save commits outside the repository, since their messages and steps exist nowhere else. Returns the id."""
    # They are restored to a working copy. If none is left, a restore makes a repository beside this path.
    root = next(filter(is_work_tree, _other_checkouts(repository)), repository.path)
    tips = [Tip("", f"refs/heads/{branch}" if branch else "HEAD", commit) for commit in commits]
    return keeping.keep_commits(state, root, Git(repository.path), tips, "the removal of a worktree")


def remove(state: str, path: str, branch: str, user_of: Callable[[str], str | None] = lambda _: None) -> Removal:
    """Remove the worktree and its branch, or change nothing and say why they are kept."""
    path = os.path.realpath(path)
    if user := user_of(path):
        return Removal(user)
    if not os.path.lexists(path):
        return Removal(f"its folder is gone, so the branch {branch} was not looked at")
    try:
        repository = Repository(path) if is_work_tree(path) else None
        if not repository or repository.git_folder == repository.shared_folder:
            return Removal("it is not a linked worktree")
        with _one_at_a_time(repository):
            reasons, originals = judge(repository, branch)
            if reasons:
                return Removal("; ".join(reasons))
            if user := user_of(path):  # again, since judging takes a while
                return Removal(user)
            # A worktree that a bring-back made can be on a branch of the person's, such as main.
            is_own = branch.startswith("acpmux/") or branch == making.own_branch(repository)
            kept_id = _keep_originals(state, repository, branch, originals) if originals else None
            # git's own check is coarser: it refuses any submodule, and any cache that is not ignored.
            git(repository.shared_folder, "--git-dir=.", "worktree", "remove", "--force", path)
            if is_own and branch in making.branches(repository.shared_folder):
                git(repository.shared_folder, "--git-dir=.", "branch", "-D", "--", branch)
    except (GitError, OSError) as error:
        return Removal(str(error).partition("\n")[0])
    return Removal(None, kept_id)
