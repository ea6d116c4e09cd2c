"""How a chat's folder was when the chat began, as a git tree that is kept outside the repository. All of it blocks.

A baseline is one file: a line of JSON, and then a pack of the tree's objects that HEAD's own tree lacks. So it needs no
ref, `git gc` cannot prune what was uncommitted, and a move carries it as it is.
"""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from acpmux.folders import disk, places
from acpmux.folders.diff.scratch_index import Budget, OverBudget, ScratchIndex
from acpmux.folders.git.repository import is_work_tree
from acpmux.git_runner import GitError
from acpmux.wire import framing, macos
from acpmux.wire.errors import AcpmuxError

_AT_START = Budget(files=5000, size=64 << 20)
_LARGEST_PACK = 96 << 20

ObjectId = Annotated[str, Meta(pattern=r"^[0-9a-f]{40,64}$(?!\n)")]


class Baseline(Struct, frozen=True):
    """The first line of a baseline's file: the commit and the tree of working files that the chat began with."""

    in_git: bool
    head: ObjectId | None
    tree: ObjectId | None
    """None when the folder had too much to keep."""
    large: list[str] = []
    """The files of which the tree has only a fingerprint."""


def path_of(state: str, chat_id: str) -> str:
    return os.path.join(state, "baselines", chat_id)


def root_of(cwd: str) -> tuple[str, bool]:
    """The folder that a diff covers, and whether that is a working copy."""
    macos.check_privacy(cwd)
    if not os.path.isdir(cwd):
        raise AcpmuxError("folder.missing", f"The chat's folder is gone: {cwd}")
    try:
        root = places.root_of(cwd)
    except AcpmuxError:
        message = f"A diff needs a project's folder, and this chat works in {cwd}."
        raise AcpmuxError("diff.no_baseline", message) from None
    return root, is_work_tree(root)


@contextmanager
def scratch_index(state: str, root: str, *, in_git: bool) -> Iterator[ScratchIndex]:
    """A temporary `ScratchIndex` for the folder at `root`."""
    folder = os.path.join(state, "baselines", "scratch")
    os.makedirs(folder, mode=0o700, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        yield ScratchIndex(root, scratch, in_git=in_git)


def take(state: str, chat_id: str, cwd: str) -> None:
    """Record a chat's baseline, unless it has one. If that fails, the chat starts without one, and its diff says so."""
    if os.path.exists(path_of(state, chat_id)):
        return
    with suppress(AcpmuxError, GitError, OSError):
        root, in_git = root_of(cwd)
        with scratch_index(state, root, in_git=in_git) as index:
            head = index.head()
            try:
                tree, large = index.tree_of_files(_AT_START)
            except OverBudget:
                _write(state, chat_id, Baseline(in_git, head, None), b"")
            else:
                _write(state, chat_id, Baseline(in_git, head, tree, large), index.pack(tree))


def take_from_history(state: str, name: str, root: str, at: float) -> None:
    """Record the baseline of a worktree that the agent went into: its commit at the time `at`, or else its first."""
    forget(state, name)
    with suppress(GitError, OSError), scratch_index(state, root, in_git=True) as index:
        head = index.git.run("rev-parse", "--quiet", "--verify", f"HEAD@{{{int(at)}}}").strip()
        tree = index.git.run("rev-parse", f"{head}^{{tree}}").strip()
        _write(state, name, Baseline(True, head, tree), index.pack(tree))


def follow(state: str, chat_id: str, old: str, new: str) -> None:
    """Follow a chat from the folder `old` to `new`. It keeps its baseline, unless that is of another project."""
    found = read(state, chat_id)
    if found and _describes(state, found[0], old, new):
        return
    forget(state, chat_id)
    take(state, chat_id, new)


def _describes(state: str, baseline: Baseline, old: str, new: str) -> bool:
    with suppress(AcpmuxError, GitError, OSError):
        root, in_git = root_of(new)
        if in_git and baseline.head:
            with scratch_index(state, root, in_git=True) as index:
                return bool(index.git.existing([baseline.head]))
        # With no commit to go by, a folder that is gone is taken to have been renamed.
        return in_git == baseline.in_git and (not os.path.isdir(old) or root_of(old)[0] == root)
    return False


def _write(state: str, chat_id: str, baseline: Baseline, pack: bytes) -> None:
    put(state, chat_id, framing.dump(msgspec.to_builtins(baseline)) + b"\n" + pack)


def put(state: str, chat_id: str, data: bytes) -> None:
    """Store a baseline's file as it is."""
    path = path_of(state, chat_id)
    os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
    disk.write_whole(path, data, durable=False)


def read(state: str, chat_id: str) -> tuple[Baseline, bytes] | None:
    """A chat's baseline and its pack. None if it has none, or a damaged one."""
    line, _, pack = (disk.read_or_none(path_of(state, chat_id)) or b"").partition(b"\n")
    try:
        return msgspec.convert(framing.load(line), Baseline), pack
    except (ValueError, RecursionError):
        return None


def for_travel(state: str, chat_id: str, cwd: str) -> bytes:
    """The baseline's file for a move.

    If HEAD no longer descends from the first commit, as after an amend, that commit stays behind. The pack is then made
    again, with all that the present HEAD lacks.
    """
    baseline, pack = read(state, chat_id) or (None, b"")
    if baseline and baseline.in_git and baseline.tree:
        with suppress(AcpmuxError, GitError, OSError), scratch_index(state, root_of(cwd)[0], in_git=True) as index:
            index.unpack(pack)
            if not index.descends_from(baseline.head):
                pack = index.pack(baseline.tree)
                if len(pack) < _LARGEST_PACK:
                    _write(state, chat_id, baseline, pack)
    return disk.read_or_none(path_of(state, chat_id)) or b""


def forget(state: str, chat_id: str) -> None:
    disk.remove(path_of(state, chat_id))


def forget_others(state: str, chat_ids: set[str]) -> None:
    """Remove the baselines of all other chats. Call it only while no diff runs, since it clears their scratch folder
    too.
    """
    shutil.rmtree(path_of(state, "scratch"), ignore_errors=True)
    for name in set(disk.names_in(os.path.join(state, "baselines"))) - chat_ids - {"scratch"}:
        forget(state, name)
