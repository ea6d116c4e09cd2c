"""Recognises commits whose work lives on in other commits, after a squash, a rebase or an amend. All of it blocks."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection

from acpmux.folders.git import trees
from acpmux.folders.git.plumbing import Git
from acpmux.git_runner import lines_of

_MOST_CANDIDATES = 100
_CLOCK_SLACK_SECONDS = 24 * 3600
_REWRITING = re.compile(r"rebase\b|pull\b[^:]*\(\w+\):|commit \(amend\):")


def replaced(git: Git) -> set[str]:
    """The commits that this worktree's HEAD left because a rebase or an amend made new versions of them."""
    steps = itertools.pairwise(git.reflog())
    return {left for (_, message), (left, _) in steps if _REWRITING.match(message)}


def landed_as(git: Git, tip: str, others: Collection[str]) -> str | None:
    """A commit in the history of `others` that has every change of the branch at `tip`, or None.

    Contents decide, and not messages or patch ids: a squash may have left something out, and a patch id ignores
    indentation. The commit need not be the newest, since later ones may have changed the same lines again.
    """
    own = lines_of([tip, *(f"^{other}" for other in others)])
    times = git.run("log", "--stdin", "--no-show-signature", "--format=%at", given=own).split()
    touched = git.run("log", "--stdin", "--no-show-signature", "--format=", "--name-only", "-z", given=own)
    paths = {f":(literal){path}" for path in touched.split("\0") if path and "\n" not in path}
    if not paths:
        return None
    since = max(0, min(map(int, times)) - _CLOCK_SLACK_SECONDS)
    wanted = lines_of([*others, f"^{tip}", "--", *paths])
    newest_first = git.run("rev-list", "--stdin", "--full-history", f"--max-age={since}", given=wanted).split()
    # The oldest come first, since a branch is mostly merged soon after its work.
    for candidate in newest_first[::-1][:_MOST_CANDIDATES]:
        if _has_changes(git, candidate, tip):
            return candidate
    return None


def _has_changes(git: Git, candidate: str, tip: str) -> bool:
    """Whether merging `tip` into `candidate` would change nothing, although `tip` has changes of its own."""
    fork_point = git.run("merge-base", candidate, tip, allow=1).strip()
    if not fork_point:
        return False
    wanted = trees.compare(git, fork_point, tip)
    theirs = trees.compare(git, fork_point, candidate)
    if not wanted or not wanted.keys() <= theirs.keys():
        return False
    return all(_includes(git, theirs[path].new, change) for path, change in wanted.items())


def _includes(git: Git, entry: str, change: trees.Change) -> bool:
    """Whether a file's `entry` has this change, perhaps among others."""
    if entry == change.new:
        return True
    old_mode, new_mode, mode = (text.split()[0] for text in (change.old, change.new, entry))
    if new_mode not in (old_mode, mode):
        return False
    merged = trees.merged_lines(git, change.old, entry, change.new)
    return merged is not None and merged == trees.contents(git, entry)
