"""Remembers that the other side's work was landed in a worktree, and notices when the person has merged it by hand.

git records a merge of commits. It has no record of an uncommitted edit that was copied over, or of a squash. Without
this one, the other machine would still hold its version, and every later sync would meet the same conflict.
"""

from __future__ import annotations

import json
import os
from typing import NamedTuple, TypedDict

from acpmux.folders import descent, disk
from acpmux.folders.descent import Ancestors
from acpmux.folders.git import Git
from acpmux.folders.ledger import Ledger
from acpmux.folders.snapshot import Section, Snapshot, differing

_MOST_REMEMBERED = 5


class Settled(NamedTuple):
    files: dict[str, str | None]
    """The other side's version of each file that the person has merged. None for one that it had deleted."""
    commit: str
    """The other side's commit at that time."""
    by_receiver: bool
    """Whether the person merged in the folder that now receives."""


class _Landing(TypedDict):
    ancestors: list[str]
    """The snapshots that the two sides had in common. After any sync that succeeds they are others."""
    seen: dict[str, int]
    """What the other side descended from, which tells it from a third copy."""
    worktree: str
    branch: str
    commit: str
    files: dict[str, tuple[str | None, str | None]]
    """Where the two differed: the folder's entry, and the other side's."""


def _file(ledger: Ledger) -> str:
    return f"{ledger.folder}/worktrees.json"


def _landings(ledger: Ledger) -> list[_Landing]:
    landings: list[_Landing] = json.loads(disk.read_or_none(_file(ledger)) or b"[]")
    return landings


def remember(ledger: Ledger, ours: Section, landed: Snapshot, offered: Ancestors, worktree: str, branch: str) -> None:
    """`ledger` and `ours` are of the original folder, and `offered` are the ancestors of what landed."""
    theirs = landed["files"]
    landing: _Landing = {
        "ancestors": descent.common(ledger.record["ancestors"], offered),
        "seen": descent.seen_by(offered),
        "worktree": worktree,
        "branch": branch,
        "commit": landed["head:"]["commit"],
        "files": {path: (ours.get(path), theirs.get(path)) for path in differing(ours, theirs)},
    }
    landings = [*_landings(ledger), landing][-_MOST_REMEMBERED:]
    disk.write_whole(_file(ledger), json.dumps(landings).encode())


def find(
    ledger: Ledger, files: Section, ancestors: list[str], seen: dict[str, int], *, by_receiver: bool
) -> Settled | None:
    """What the person has dealt with of the other side's last worktree. `seen` is what that side descends from."""

    def is_current(landing: _Landing) -> bool:
        is_from_there = all(seen.get(origin, 0) >= number for origin, number in landing["seen"].items())
        return is_from_there and landing["ancestors"] == ancestors

    if not (landing := next(filter(is_current, reversed(_landings(ledger))), None)):
        return None
    is_done = not os.path.isdir(landing["worktree"]) or _is_merged(Git(ledger.root), landing)
    settled = {path: theirs for path, (ours, theirs) in landing["files"].items() if is_done or files.get(path) != ours}
    return Settled(settled, landing["commit"], by_receiver)


def _is_merged(git: Git, landing: _Landing) -> bool:
    """Whether the worktree's uncommitted work was committed there, and then merged."""
    has_commits = not git.succeeds("merge-base", "--is-ancestor", landing["branch"], landing["commit"])
    return has_commits and git.succeeds("merge-base", "--is-ancestor", landing["branch"], "HEAD")
