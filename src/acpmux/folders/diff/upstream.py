"""Keeps other people's commits out of a chat's diff, once its branch has been rebased on its base or has merged it.

The baseline gets the same changes as the base has brought in, so that they cancel out. All of it blocks.
"""

from __future__ import annotations

import re
from contextlib import suppress
from typing import NamedTuple

from acpmux.folders.git import trees
from acpmux.folders.git.plumbing import Git
from acpmux.git_runner import GitError, lines_of

_USUAL_BASES = ("origin/HEAD", "main", "master")
_MADE_HERE = re.compile(r"(commit|cherry-pick|revert|am)\b|(rebase|pull)\b[^:]*\((?!start|finish|abort)\w+\):")


class TakenIn(NamedTuple):
    """The commits of the branch `base` that a chat's branch has gained: those after `before`, up to `now`."""

    base: str
    before: str
    now: str


def taken_in(git: Git, began_at: str, base: str | None) -> TakenIn | None:
    """What HEAD has gained from the base since it was the commit `began_at`, or None if nothing.

    A chat with no recorded base goes by the repository's default branch.
    """
    with suppress(GitError):  # git may no longer have `began_at`, or only part of the history.
        return _taken_in(git, began_at, base)
    return None


def _taken_in(git: Git, began_at: str, base: str | None) -> TakenIn | None:
    refs = _refs_of(git, base)
    if not refs:
        return None
    now = git.run("merge-base", "HEAD", *refs).strip()
    gained = git.run("rev-list", "--topo-order", now, f"^{began_at}", "--").split()
    if not gained:
        return None
    # After a fast-forward the base has the chat's own commits too, and those must still show.
    made_here = {commit for commit, message in git.reflog() if _MADE_HERE.match(message)}
    own = [commit for commit in gained if commit in made_here]
    if own:
        now = git.run("rev-parse", "--verify", f"{own[-1]}^").strip()
    before = git.run("merge-base", began_at, now).strip()
    return None if before == now else TakenIn(refs[0].split("/", 2)[2], before, now)


def _refs_of(git: Git, base: str | None) -> list[str]:
    """The base's full name, with those of the same branch on the other side of the remote.

    There are none while HEAD is on that branch itself, where nothing tells the chat's commits from others.
    """
    refs = git.run("for-each-ref", "--format=%(refname) %(symref)", "refs/heads", "refs/remotes").splitlines()
    targets = {line.split()[0]: line.split()[-1] for line in refs}
    named = (f"refs/{kind}/{name}" for name in ([base] if base else _USUAL_BASES) for kind in ("heads", "remotes"))
    ref = next((targets[name] for name in named if name in targets), None)
    if not ref or _branch_in(ref) == git.run("branch", "--show-current").strip():
        return []
    return [ref, *(name for name in targets if name != ref and _branch_in(name) == _branch_in(ref))]


def _branch_in(ref: str) -> str:
    return re.sub(r"^refs/(heads|remotes/[^/]+)/", "", ref)


def applied_to(git: Git, tree: str, taken: TakenIn) -> str:
    """The baseline's `tree` with the changes that were taken in. Where they clash, a file is as the base has it.

    This overwrites the index of `git`.
    """
    own = trees.compare(git, taken.before, tree)
    if not own:
        return taken.now
    theirs = trees.compare(git, taken.before, taken.now)
    entries = []
    for path, change in own.items():
        if path not in theirs:
            entries.append(f"{change.new}\t{path}")
            continue
        merged = trees.merged_lines(git, change.old, change.new, theirs[path].new)
        if merged is not None:
            blob = git.run("hash-object", "-w", "--stdin", given=merged).strip()
            entries.append(f"{change.new.split()[0]} {blob}\t{path}")
    git.run("read-tree", taken.now)
    git.run("update-index", "--add", "--replace", "-z", "--index-info", given=lines_of(entries, "\0"))
    return git.run("write-tree", "--missing-ok").strip()
