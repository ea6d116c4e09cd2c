"""Finds arriving commits, stashes and staged files in which a filter that works on this side was not applied."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from acpmux.folders.git import filters, lfs, read_state
from acpmux.folders.git.plumbing import Git
from acpmux.folders.snapshot import Snapshot, differing
from acpmux.folders.sync.blobs import objects
from acpmux.git_runner import lines_of

_ENCRYPTED = b"\0GITCRYPT\0"
_CHANGE = re.compile(r"\n?:.* 100\d{3} (?:[0-9a-f]{40,64} )+([0-9a-f]{40,64}) \w+")


class Version(NamedTuple):
    """One arriving version of a file."""

    path: str
    blob: str
    commit: str
    """The commit that has it, or empty for a version that is only staged."""


def is_git_crypt(name: str) -> bool:
    return name == "git-crypt" or name.startswith("git-crypt-")


def find(
    git: Git, ours: Snapshot, theirs: Snapshot, working: Collection[str], missing_there: Collection[str]
) -> dict[Version, str]:
    """The arriving versions that were stored unfiltered, oldest first, each with its filter's name.

    `working` names the filters that work on this side, and `missing_there` those that the sender lacks. What git-crypt
    and LFS store can be recognised. For any other filter this goes by whether the sender could run it.
    """
    known = {entry.split(" ")[1] for entry in ours["index"].values()}
    versions = [version for version in _arriving(git, ours, theirs) if version.blob not in known]
    names = filters.filter_of(git, sorted({version.path for version in versions}))
    versions = [version for version in versions if names.get(version.path) in working]
    starts = {}
    for blob, _, chunks in objects(git, git.existing({version.blob for version in versions})):
        starts[blob] = next(chunks, b"")[: lfs.LARGEST_POINTER]
        for _ in chunks:
            pass

    def is_unfiltered(name: str, start: bytes) -> bool:
        if is_git_crypt(name):
            return not start.startswith(_ENCRYPTED)
        return not lfs.pointed_at(start) if name == "lfs" else name in missing_there

    filled = [version for version in versions if starts.get(version.blob)]
    return {each: names[each.path] for each in filled if is_unfiltered(names[each.path], starts[each.blob])}


def _arriving(git: Git, ours: Snapshot, theirs: Snapshot) -> list[Version]:
    """The file versions in the arriving commits and index. Those that a git remote has are published, and left out."""
    published = {tip for name, tip in theirs["refs"].items() if name.startswith("refs/remotes/")}
    tips = read_state.tips(theirs)
    old = read_state.tips(ours) | (tips & published)
    options = ("--reverse", "--root", "-c", "--raw", "--no-renames", "--no-abbrev", "-z", "--no-show-signature")
    given = lines_of([*(tips - old), *(f"^{tip}" for tip in old)])
    log = git.run("log", *options, "--format=%H", "--ignore-missing", "--stdin", given=given) if tips - old else ""
    versions, commit = [], ""
    for word in (words := iter(log.split("\0"))):
        if word.lstrip("\n").startswith(":"):
            path = next(words)
            if change := _CHANGE.fullmatch(word):
                versions.append(Version(path, change[1], commit))
        elif word.strip():
            commit = word.strip()
    if staged := [path for path in differing(ours["index"], theirs["index"]) if path in theirs["index"]]:
        committed = read_state.tree_of(git, theirs["head"]["commit"])
        for path in staged:
            mode, blob = theirs["index"][path].split(" ")[:2]
            if mode.startswith("100") and blob not in committed.get(path, ""):
                versions.append(Version(path, blob, ""))
    return versions
