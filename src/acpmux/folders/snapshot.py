"""A folder's state, as sections of string keys and values, so that one delta and one digest serve them all.

files       path -> "MODE ID". ID is git's SHA-1 for the bytes on disk, before any filter.
folders     the empty folders
included    the untracked files that travel because they were named; `grants.py` knows for which machines
modes       permissions, as `permissions.py` describes. Missing where they are not known.
hidden      files that once travelled and now stay behind, which is not being deleted
dropped     only if there are any: the repositories and stashes that were deleted here, and that a receiver keeps.
            "PREFIX.git" -> the digest of its work, and "PREFIX.git/stash/ID" -> ""

Each repository adds these, named with its prefix, which is "" for the top and otherwise ends in a slash:

head:       "HEAD", the "commit" that it leads to, and the files of an operation in progress
index:      path -> "MODE ID[ FLAGS]", joined by commas when unmerged. Flags: the stage, Skip, Assume, iNtent to add.
refs:       name -> id, or "ref: TARGET"
held:       (`LAGGING`) branches that lag behind commits under refs/acpmux/, and so say nothing about the other side's
stash:      position, oldest first -> "ID MESSAGE"
config:     the settings that may travel
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from itertools import compress
from operator import ne

Section = dict[str, str]
Snapshot = dict[str, Section]
Delta = dict[str, dict[str, str | None]]

FILE = "100644"
EXECUTABLE = "100755"
LINK = "120000"
SUBMODULE = "160000"
OF_FOLDER = ("files", "folders", "included", "hidden")
LAGGING = "held"
"""The stored name of a repository's section of lagging branches."""
OF_REPOSITORY = ("head", "index", "refs", LAGGING, "stash", "config")
NOTHING: Snapshot = {kind: {} for kind in OF_REPOSITORY}


def empty() -> Snapshot:
    return {name: {} for name in OF_FOLDER}


def blob_of(entry: str) -> str:
    """The id in an entry of the `files` section."""
    return entry[7:]


def paths_with(files: Section, blobs: Iterable[str]) -> dict[str, str]:
    """For each of the blobs that is the contents of a file, the path of one such file."""
    wanted = {f"{mode} {blob}" for blob in blobs for mode in (FILE, EXECUTABLE, LINK)}
    paths = compress(files, map(wanted.__contains__, files.values())) if wanted else ()
    return {blob_of(files[path]): path for path in paths}


def prefixes(snapshot: Snapshot) -> list[str]:
    """The prefixes of the snapshot's repositories, outer ones first."""
    return sorted(name[5:] for name in snapshot if name.startswith("head:"))


def repository_of(snapshot: Snapshot, prefix: str) -> Snapshot:
    """One repository's sections, named without its prefix. They are empty if the snapshot lacks it."""
    return {kind: snapshot.get(f"{kind}:{prefix}", {}) for kind in OF_REPOSITORY}


def sections_of(repository: Snapshot, prefix: str) -> Snapshot:
    """The reverse of `repository_of`."""
    return {f"{kind}:{prefix}": section for kind, section in repository.items()}


def stashes(section: Section) -> list[str]:
    """The entries of a `stash` section, oldest first."""
    return [section[key] for key in sorted(section)]


def stash_section(entries: Iterable[str]) -> Section:
    return {f"{position:06}": entry for position, entry in enumerate(entries)}


def stash_ids(section: Section) -> set[str]:
    return {entry.partition(" ")[0] for entry in section.values()}


def work_of(repository: Snapshot) -> Snapshot:
    """The sections of a repository that the person's work is in."""
    return {kind: repository[kind] for kind in ("head", "index", "refs", "stash")}


def dropped_since(ancestors: Iterable[Snapshot], now: Snapshot) -> Section:
    """The `dropped` section for `now`. A marker lasts until its item is back, since another copy may have it."""
    dropped: Section = {}
    for old in ancestors:
        dropped |= old.get("dropped", {})
        for prefix in prefixes(old):
            if f"head:{prefix}" not in now:
                dropped[f"{prefix}.git"] = digest(work_of(repository_of(old, prefix)))
            elif old[f"stash:{prefix}"] != now[f"stash:{prefix}"]:
                dropped |= {f"{prefix}.git/stash/{commit}": "" for commit in stash_ids(old[f"stash:{prefix}"])}
    for prefix in prefixes(now) if dropped else ():
        dropped.pop(f"{prefix}.git", None)
        for commit in stash_ids(now[f"stash:{prefix}"]):
            dropped.pop(f"{prefix}.git/stash/{commit}", None)
    return dropped


def parents(path: str) -> Iterator[str]:
    """The folders above a path, innermost first."""
    while path := path.rpartition("/")[0]:
        yield path


def all_parents(paths: Iterable[str]) -> set[str]:
    nearest = {path.rpartition("/")[0] for path in paths} - {""}
    return nearest.union(*map(parents, nearest))


def differing(one: Section, other: Section) -> list[str]:
    """The sorted keys that only one section has, or whose values differ."""
    if one is other or one == other:
        return []
    found = list(compress(other, map(ne, other.values(), map(one.get, other))))  # This is twice as fast as a loop.
    if len(one) + sum(key not in one for key in found) > len(other):  # The counts show that some keys are gone.
        found += [key for key in one if key not in other]
    return sorted(found)


def is_tracked(snapshot: Snapshot, path: str) -> bool:
    around = (*(parent + "/" for parent in parents(path)), "")
    return any(path[len(prefix) :] in snapshot.get(f"index:{prefix}", ()) for prefix in around)


def indexed_in(snapshot: Snapshot, path: str) -> str | None:
    """The prefix of the repository whose index has exactly this file's bytes, so that they can be read from git."""
    for prefix in (*(parent + "/" for parent in parents(path)), ""):
        if (index := snapshot.get(f"index:{prefix}")) is not None:
            return prefix if index.get(path[len(prefix) :], "")[7:47] == blob_of(snapshot["files"][path]) else None
    return None


def digest(snapshot: Snapshot) -> str:
    total = hashlib.sha256()
    for name, section in sorted(snapshot.items()):
        keys = sorted(section)
        values = list(map(section.__getitem__, keys))
        total.update("\0".join([name, str(len(keys)), *keys, *values, ""]).encode(errors="surrogatepass"))
    return total.hexdigest()


def delta(old: Snapshot, new: Snapshot) -> Delta:
    """The changes that `patched` needs to make `new` out of `old`. None stands for a removed key."""
    changes: Delta = {}
    for name, section in new.items():
        start = _start(old, name, new["files"])
        changes[name] = {key: section.get(key) for key in differing(start, section)} if start else {**section}
    return changes


def patched(old: Snapshot, changes: Delta) -> Snapshot:
    """The snapshot that results from applying a `delta` to `old`."""
    new: Snapshot = {}
    for name in sorted(changes, key=lambda name: name != "files"):
        section = {**_start(old, name, new.get("files", {})), **changes[name]}
        for key in [key for key, value in changes[name].items() if value is None]:
            del section[key]
        new[name] = section  # type: ignore[assignment]  # the Nones are gone
    return new


def _start(old: Snapshot, name: str, files: Section) -> Section:
    """The section that a delta starts from. A new top index starts from the list of files, which it nearly equals."""
    return old.get(name, files if name == "index:" else {})
