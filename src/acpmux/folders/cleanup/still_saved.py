"""Whether a folder still has what an earlier snapshot had. All of it blocks.

That a folder descends from a snapshot proves nothing: `git clean` or `git reset --hard` may have come since. Nor does
an object that only a reflog or a remote-tracking ref leads to, since git drops those unasked.
"""

from __future__ import annotations

from collections.abc import Generator, Iterable
from contextlib import closing

from acpmux.folders.git import read_state
from acpmux.folders.git.plumbing import Git
from acpmux.folders.git.repository import OWN_REFS
from acpmux.folders.snapshot import SUBMODULE, Snapshot, blob_of, prefixes, repository_of
from acpmux.git_runner import lines_of

_AT_REST = {"HEAD", "commit", "info/sparse-checkout"}
_LISTING = ("rev-list", "--objects", "--no-object-names", "--missing=allow-any")


def _history(git: Git) -> Generator[str]:
    """The id of every object that a branch, tag, HEAD or stash reaches."""
    stashes = read_state.read_stash(git) if git.run("for-each-ref", "refs/stash") else []
    listing = (*_LISTING, *OWN_REFS, "--stdin")
    with git.started(*listing, given=lines_of(entry.partition(" ")[0] for entry in stashes)) as (_, output):
        yield from (line.decode().rstrip() for line in output)


def uncommitted(gits: Iterable[Git], objects: Iterable[str]) -> set[str]:
    """The objects, among those given, that no branch, tag, HEAD or stash of these repositories reaches."""
    missing = set(objects)
    for git in gits:
        stored = set(git.existing(missing))  # Looking for an absent object would walk all history in vain.
        with closing(_history(git)) as listing:
            while stored and (found := next(listing, None)):
                stored.discard(found)
                missing.discard(found)
    return missing


def reached(
    git: Git, tips: Iterable[str], known: Iterable[str], commits: Iterable[str], blobs: Iterable[str]
) -> set[str]:
    """The commits, tags and blobs, among those given, that `tips` reach. Blobs are not looked for in what `known`
    reach.
    """
    commits, blobs = set(git.existing(commits)), set(git.existing(blobs))
    if not commits and not blobs:
        return set()
    tips = git.existing(tips)
    found = set()
    if commits:
        given = lines_of([*commits, *(f"^{tip}" for tip in tips)])
        found |= commits.difference(git.run(*_LISTING, "--filter=tree:0", "--stdin", given=given).split())
    if blobs:
        given = lines_of([*tips, *(f"^{tip}" for tip in git.existing(known))])
        found |= blobs.intersection(git.run(*_LISTING, "--stdin", given=given).split())
    return found


def staged_blobs(entries: str) -> list[str]:
    """The objects behind one path of an index. An unmerged path has several, and `git add -N` makes none."""
    staged = (entry for entry in entries.split(",") if entry and not entry.startswith(SUBMODULE) and "N" not in entry)
    return [entry.split(" ")[1] for entry in staged]


def _objects(snapshot: Snapshot) -> set[str]:
    found = set(map(blob_of, snapshot["files"].values()))
    for state in (repository_of(snapshot, prefix) for prefix in prefixes(snapshot)):
        own = {name: tip for name, tip in state["refs"].items() if not name.startswith("refs/remotes/")}
        found |= read_state.tips({**state, "refs": own})
        found.update(blob for entries in state["index"].values() for blob in staged_blobs(entries))
    return found


def has_all(now: Snapshot, gits: Iterable[Git], earlier: Snapshot) -> bool:
    """Whether `now` has each file, staged version, commit and stash of `earlier`, under any name.

    `gits` are the repositories in `now`.
    """
    for name in (f"head:{prefix}" for prefix in prefixes(earlier)):
        if earlier[name].keys() - _AT_REST and earlier[name] != now.get(name):  # An unfinished merge is work too.
            return False
    return not uncommitted(gits, _objects(earlier) - _objects(now))
