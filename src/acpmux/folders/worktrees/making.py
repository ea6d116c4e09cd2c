"""Makes a chat's own branch and worktree. Everything here blocks."""

from __future__ import annotations

import itertools
import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from acpmux.folders.failures import examples, printable
from acpmux.folders.git.repository import Repository, is_git_folder, is_work_tree
from acpmux.folders.worktrees import checkout, uncommitted
from acpmux.folders.worktrees.checkout import git
from acpmux.git_runner import GitError
from acpmux.wire.errors import AcpmuxError

# This file is in the git folder of each worktree that was made here. It names the branch, which HEAD may leave, and
# the checkout that the worktree was made from.
_MARK = "acpmux-included.json"


class Worktree(NamedTuple):
    """A worktree that was made for a chat."""

    path: str
    branch: str
    cwd: str
    """The folder that it was made from, in the new tree."""
    base: str | None
    """The branch that it began from, such as main or origin/main. None if it began from a tag or a bare commit."""
    notes: list[str]
    """What it lacks, for the person."""


def create(
    cwd: str, name: str, *, base: str | None = None, branch: str | None = None, with_uncommitted: bool = False
) -> Worktree:
    """Make a worktree at ~/work/REPOSITORY-NAME, on a new branch. If that fails, nothing of it stays.

    The branch is `acpmux/NAME` unless one is given, and begins at `base` or else at HEAD.
    """
    here = Path(os.path.realpath(cwd))
    top = _top_of(here)
    try:
        source = Repository(top)
        commit, base_branch = _start(source, base)
        if branch is not None:
            _check_branch(source, branch)
        path, branch = _claim(source, name, branch, commit)
        try:
            git(top, "worktree", "add", "--quiet", "--no-checkout", path, branch)
            Path(Repository(path).git_folder, _MARK).write_text(json.dumps({"branch": branch, "source": top}))
            notes = checkout.fill(source, path)
            checkout.run_hook(source, path, commit)
            if with_uncommitted:
                notes += uncommitted.copy(source, path)
            notes += checkout.missing_ignored(source, path)
            inside = Path(path, here.relative_to(top)) if source.has_files else Path(path)
            inside.mkdir(parents=True, exist_ok=True)  # git may not track this folder.
        except (GitError, OSError):
            discard(top, path, branch)
            raise
    except (GitError, OSError) as error:
        raise AcpmuxError("worktree.failed", f"No worktree of {top} could be made: {error}.") from None
    return Worktree(path, branch, str(inside), base_branch, [printable(note) for note in notes])


def discard(cwd: str, path: str, branch: str) -> None:
    """Take back a worktree that was just made from `cwd`, and in which nobody has worked."""
    with suppress(GitError):
        git(cwd, "worktree", "remove", "--force", path)
    shutil.rmtree(path, ignore_errors=True)
    with suppress(GitError):
        git(cwd, "branch", "-D", "--", branch)


def _top_of(here: Path) -> str:
    """The working copy around a folder, or else the bare repository."""
    if not here.is_dir():
        raise AcpmuxError("folder.missing", f"There is no folder at {here}.")
    folders = [str(folder) for folder in (here, *here.parents)]
    for folder in folders:
        if is_work_tree(folder) or (is_git_folder(folder) and os.path.basename(folder) != ".git"):
            return folder
    message = f"A worktree needs a git working copy, and {here} is in none. Run `git init`, or do without one."
    raise AcpmuxError("worktree.not_git", message)


def _start(source: Repository, base: str | None) -> tuple[str, str | None]:
    """The commit that a worktree begins at, and the branch that names it, if one does."""
    top = source.path
    wanted = "HEAD" if base is None else base
    remotes = git(top, "remote").splitlines()
    # A fresh clone has most branches only as origin/NAME, and `git switch NAME` finds them there too.
    in_remotes = [f"refs/remotes/{remote}/{base}" for remote in sorted(remotes, key=lambda name: name != "origin")]
    for ref in [wanted] if base is None else [f"refs/heads/{base}", base, *in_remotes]:
        commit = _resolve(top, f"{ref}^{{commit}}")
        if commit:
            full_name = _resolve(top, ref, "--symbolic-full-name")
            is_branch = full_name.startswith(("refs/heads/", "refs/remotes/"))
            return commit, full_name.split("/", 2)[2] if is_branch else None
    known = git(top, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads", "refs/remotes").splitlines()
    if base is None or not known:
        way_out = "Name a branch with --base" if known else "Commit"
        message = f"A worktree starts from a commit, and {top} has none yet. {way_out}, or do without one."
        raise AcpmuxError("worktree.no_commit", message)
    message = f"The base {base} is no branch, tag or commit in {top}. Its branches are {examples(known)}."
    if remotes:
        message += " If only a remote has it so far, fetch it first."
    raise AcpmuxError("worktree.no_base", printable(message))


def _resolve(top: str, ref: str, *options: str) -> str:
    """What `git rev-parse` makes of a name that the person typed, or "" if it names nothing."""
    if ref.startswith(("-", "^")) or ".." in ref or "\0" in ref:  # an option or a range
        return ""
    return git(top, "rev-parse", "--quiet", "--verify", *options, ref, allow=(1, 128))


def _check_branch(source: Repository, branch: str) -> None:
    """Refuse a name that the person chose for the new branch, if it is not valid or not free."""
    # git prints the name only if it is valid, and prints another for a shorthand such as @{-1}.
    is_plain = branch not in ("", "@") and "\0" not in branch and not branch.startswith("refs/")
    if not is_plain or git(source.path, "check-ref-format", "--branch", branch, allow=(128,)) != branch:
        message = (
            f"This cannot be a branch's name: {branch!r}. Use letters, digits, dashes and slashes, as in fix/cart."
        )
        raise AcpmuxError("worktree.bad_branch", printable(message))
    other = _in_the_way(source, branch)
    if other == branch:
        way_out = f"Choose another name. To begin from its commits, give --base {shlex.quote(branch)}."
        raise AcpmuxError("worktree.branch_taken", printable(f"The branch {branch} exists already. {way_out}"))
    if other:
        message = f"The branch {branch} cannot exist beside the branch {other}. Choose another name."
        raise AcpmuxError("worktree.branch_taken", printable(message))


def branches(git_folder: str) -> list[str]:
    return git(git_folder, "--git-dir=.", "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").splitlines()


def _in_the_way(source: Repository, branch: str) -> str | None:
    """A branch that has this name in any letter case, or that would have to be both a file and a folder with it."""
    wanted = f"{branch}/".lower()
    for name in branches(source.shared_folder):
        known = f"{name}/".lower()
        if known.startswith(wanted) or wanted.startswith(known):
            return name
    return None


def _names(name: str) -> Iterator[str]:
    stem = re.sub(r"[^\w.-]+|\.\.+|\.(?=lock$)", "-", name[:60]).strip("-.") or "chat"
    return itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))


def _claim(source: Repository, name: str, chosen: str | None, commit: str) -> tuple[str, str]:
    """Make an empty folder with a free name, and the `chosen` branch or one with a free name. Return both.

    Making them is the test for whether the name is free, since two chats may ask at once.
    """
    shared = Path(source.shared_folder)
    project = shared.parent.name if shared.name.startswith(".") else shared.name.removesuffix(".git")
    work = Path(os.path.realpath(Path.home() / "work"))
    work.mkdir(parents=True, exist_ok=True)
    known = set(source.work_trees())  # git remembers one whose folder was deleted
    prefix = "acpmux-" if "acpmux" in map(str.lower, branches(source.shared_folder)) else "acpmux/"
    names = _names(name)
    while True:
        unique = next(names)
        path = str(work / f"{project}-{unique}")
        branch = chosen or prefix + unique
        if path in known:
            continue
        try:
            os.mkdir(path)
        except FileExistsError:
            continue
        try:
            git(source.path, "branch", "--no-track", branch, commit)
            return path, branch
        except GitError:
            os.rmdir(path)
            if chosen or not _in_the_way(source, branch):
                raise


def read_mark(repository: Repository) -> dict[str, str] | None:
    """The `branch` and `source` that were noted when a chat's worktree was made. Older marks lack one or both."""
    with suppress(FileNotFoundError, ValueError):
        mark: dict[str, str] = json.loads(Path(repository.git_folder, _MARK).read_bytes())
        return mark
    return None


def own_branch(repository: Repository) -> str | None:
    """The branch that was made with a chat's worktree. Empty if that is not known, and None for anyone else's."""
    branch = branch_of(repository.path)
    current = branch if branch.startswith("acpmux/") else None
    mark = read_mark(repository)
    if mark is None:
        return current
    return mark.get("branch") or current or ""


def branch_of(path: str) -> str:
    return git(path, "branch", "--show-current").strip()
