"""Remembers that the other side's work was landed in a worktree, and notices when the person has merged it by hand.

git records a merge of commits. It has no record of an uncommitted edit that was copied over, or of a squash. Without
this one, the other machine would still hold its version, and every later sync would meet the same conflict.

To have looked at the worktree is not to have merged it, and neither is an edit elsewhere in the file.
"""

from __future__ import annotations

import json
import os
from typing import NamedTuple, Protocol, TypedDict

from acpmux.folders import ancestry, disk
from acpmux.folders.ancestry import Ancestors
from acpmux.folders.git.plumbing import Git
from acpmux.folders.ledger import Ledger
from acpmux.folders.merging.listings import Versions, is_plain_file
from acpmux.folders.snapshot import Section, Snapshot, blob_of, differing
from acpmux.folders.sync.blobs import Blobs

_MOST_REMEMBERED = 5

Listing = dict[str, str | None]
"""A file's entry by its path. None for one that a side does not have."""


class Resolver(Protocol):
    """What it takes to find out whether the person has resolved the clashes in a text."""

    def conflicts(self, versions: Versions) -> set[str] | None:
        """The second version's lines in each place where it clashes with the third. None unless all are text."""

    def prefer(self, versions: Versions) -> str:
        """The merged blob, with the second version's lines wherever they clash."""


class Settled(NamedTuple):
    """What is known of a worktree landing. "Own" is the person's folder, and "far" the side that landed."""

    own: Listing
    far: Listing
    """`own` and `far` have the files in which the two sides differed at the landing."""
    commit: str
    """The far side's commit at that time."""
    is_merged: bool
    """The worktree's uncommitted work was committed there, and git has merged that."""
    is_removed: bool
    by_receiver: bool
    """Whether the person's folder is the one that now receives."""

    def resolution(self, path: str, base: str | None, now: str | None, texts: Resolver) -> tuple[bool, str | None]:
        """Whether the person has dealt with the far version of a file, and if so, the entry that includes it."""
        if path not in self.far:
            return False, None
        then, far = self.own.get(path), self.far[path]
        if self.is_merged or now == then:
            return self.is_merged, now
        if not all(map(is_plain_file, (base, now, far))):
            return self.is_removed, now
        old, new, other = (blob_of(str(entry)) for entry in (base, now, far))
        remaining = texts.conflicts((old, new, other))
        if remaining is None:
            return self.is_removed, now
        if not self.is_removed:
            earlier = texts.conflicts((old, blob_of(then), other)) if then else None
            if earlier is None or earlier & remaining:  # a place that clashed is still as it was
                return False, None
        return True, f"{str(now)[:6]} {texts.prefer((old, new, other))}"


class _Landing(TypedDict):
    """A worktree landing as the original folder's ledger stores it."""

    ancestors: list[str]
    """The snapshots that the two sides had in common. Any sync that succeeds replaces them."""
    seen: dict[str, int]
    """What the other side descended from, which tells it from a third copy."""
    worktree: str
    branch: str
    commit: str
    own: Listing
    far: Listing


def _file(ledger: Ledger) -> str:
    return f"{ledger.folder}/worktrees.json"


def _landings(ledger: Ledger) -> list[_Landing]:
    landings: list[_Landing] = json.loads(disk.read_or_none(_file(ledger)) or b"[]")
    return landings


def remember(ledger: Ledger, ours: Section, landed: Snapshot, offered: Ancestors, worktree: str, branch: str) -> None:
    """Store a landing in a worktree.

    `ledger` and `ours` are the original folder's record and files, and `offered` are the ancestors of what landed.
    """
    theirs = landed["files"]
    ancestors = ancestry.common(ledger.record["ancestors"], offered)
    paths = differing(ours, theirs)
    landing: _Landing = {
        "ancestors": ancestors,
        "seen": ancestry.seen_by(offered),
        "worktree": worktree,
        "branch": branch,
        "commit": landed["head:"]["commit"],
        "own": {path: ours.get(path) for path in paths},
        "far": {path: theirs.get(path) for path in paths},
    }
    blobs = Blobs(ledger.texts, ledger.folder)
    for base in filter(None, map(ledger.snapshot, ancestors)):
        for path in paths:
            if path in ours and base["files"].get(path) not in (ours[path], theirs.get(path)):
                blobs.add_file(blob_of(ours[path]), f"{ledger.root}/{path}", only_text=True)
    landings = [*_landings(ledger), landing][-_MOST_REMEMBERED:]
    disk.write_whole(_file(ledger), json.dumps(landings).encode())


def find(ledger: Ledger, ancestors: list[str], seen: dict[str, int], *, by_receiver: bool) -> Settled | None:
    """The other side's last worktree since those ancestors. `seen` is what that side descends from."""

    def is_current(landing: _Landing) -> bool:
        is_from_there = all(seen.get(origin, 0) >= number for origin, number in landing["seen"].items())
        return is_from_there and landing["ancestors"] == ancestors

    landing = next(filter(is_current, reversed(_landings(ledger))), None)
    if not landing:
        return None
    git = Git(ledger.root)
    branch = landing["branch"]
    has_commits = not git.succeeds("merge-base", "--is-ancestor", branch, landing["commit"])
    is_merged = has_commits and git.succeeds("merge-base", "--is-ancestor", branch, "HEAD")
    is_removed = not os.path.isdir(landing["worktree"])
    return Settled(landing["own"], landing["far"], landing["commit"], is_merged, is_removed, by_receiver)
