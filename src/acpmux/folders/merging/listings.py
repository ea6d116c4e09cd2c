"""A three-way merge of listings: sections that map each path to "MODE ID", such as the files or an index.

It reads nothing itself. What depends on a file's contents it asks of `Texts`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from enum import Enum, auto
from typing import NamedTuple, Protocol

from acpmux.folders.snapshot import EXECUTABLE, FILE, Section, blob_of, differing

Versions = tuple[str, str, str]
"""The blobs of a file in the ancestor, at the receiver and at the sender."""
_Entries = tuple[str | None, str | None, str | None]


class Texts(Protocol):
    """What a merge needs to know about the contents of files."""

    def merge(self, wanted: Collection[Versions]) -> Mapping[Versions, str | None]:
        """The merged blob of each file's versions, or None where lines clash. A file that is not text is left out."""

    def renames(self, gone: Section, added: Section) -> Mapping[str, str]:
        """The new name of each file that went, if an added one is much like it."""


class Clash(Enum):
    """Why the two sides' versions of a file cannot be merged."""

    SAME_LINES = auto()
    NOT_TEXT = auto()
    BOTH_ADDED = auto()
    DELETED_BY_RECEIVER = auto()
    DELETED_BY_SENDER = auto()


class Sides(NamedTuple):
    """One listing in three versions: the ancestor's, the receiver's and the sender's."""

    base: Section
    ours: Section
    theirs: Section

    def only(self, paths: Collection[str]) -> Sides:
        return Sides(*(part(side, paths) for side in self))

    def changed(self) -> set[str]:
        return {*differing(self.base, self.ours), *differing(self.base, self.theirs)}


class Merged(NamedTuple):
    """The merged listing, and the paths that could not be merged."""

    result: Section
    clashes: dict[str, Clash]
    renames: list[tuple[str, str]]
    """Old and new names. The two were merged as one file, so neither's result holds without the other's."""


def part(section: Section, paths: Iterable[str]) -> Section:
    return {path: section[path] for path in paths if path in section}


def put(section: Section, key: str, value: str | None) -> None:
    """Set a key, or remove it if `value` is None."""
    if value is None:
        section.pop(key, None)
    else:
        section[key] = value


def with_partners(paths: Iterable[str], renames: Collection[tuple[str, str]]) -> set[str]:
    """The paths, and every path that a chain of renames ties to one of them."""
    found = set(paths)
    while more := {path for pair in renames if not found.isdisjoint(pair) for path in pair} - found:
        found |= more
    return found


def merge(sides: Sides, texts: Texts) -> Merged:
    merged = Merged(dict(sides.ours), {}, [])
    contested: dict[str, _Entries] = {}
    for path in differing(sides.base, sides.theirs):
        old, here, there = (side.get(path) for side in sides)
        if here in (old, there):
            put(merged.result, path, there)
        else:
            contested[path] = old, here, there

    for old_name, new_name in _renames(sides, contested, texts):
        old, here, there = contested.pop(old_name)
        contested[new_name] = old, here or sides.ours[new_name], there or sides.theirs[new_name]
        merged.result.pop(old_name, None)
        merged.renames.append((old_name, new_name))

    versions = {path: found for path, entries in contested.items() if (found := _versions(entries))}
    blobs = texts.merge({three for three in versions.values() if not _one_sided(*three)})
    for path, (old, here, there) in contested.items():
        if path not in versions:
            merged.clashes[path] = _clash(old, here, there)
            continue
        blob = _one_sided(*versions[path]) or blobs.get(versions[path])
        if blob:
            mode = _one_sided(*(str(entry)[:6] for entry in (old, here, there)))
            merged.result[path] = f"{mode} {blob}"
        elif versions[path] in blobs:
            merged.clashes[path] = Clash.SAME_LINES
        else:
            merged.clashes[path] = Clash.NOT_TEXT
    return merged


def is_plain_file(entry: str | None) -> bool:
    """Whether an entry is an ordinary file.

    Links, submodules, unknown versions, and index entries that are unmerged or only intended are not.
    """
    return entry is not None and entry.startswith((FILE, EXECUTABLE)) and entry.count(" ") == 1


def _versions(entries: _Entries) -> Versions | None:
    if not all(map(is_plain_file, entries)):
        return None
    old, here, there = (blob_of(str(entry)) for entry in entries)
    return old, here, there


def _one_sided(old: str, here: str, there: str) -> str | None:
    """The merged value if at most one side changed it, or both in the same way. Otherwise None."""
    if here in (old, there):
        return there
    return here if there == old else None


def _clash(old: str | None, here: str | None, there: str | None) -> Clash:
    if here is None:
        return Clash.DELETED_BY_RECEIVER
    if there is None:
        return Clash.DELETED_BY_SENDER
    return Clash.BOTH_ADDED if old is None else Clash.NOT_TEXT


def _renames(sides: Sides, contested: Collection[str], texts: Texts) -> list[tuple[str, str]]:
    """The files that one side changed, and that the other no longer has because it renamed them."""
    found = []
    for side, other in ((sides.ours, sides.theirs), (sides.theirs, sides.ours)):
        if all(path in side for path in contested):
            continue
        changes = differing(sides.base, side)
        # Every file that went takes part, or a new name could be matched to the wrong one of two alike files.
        gone = {path: sides.base[path] for path in changes if path not in side and is_plain_file(sides.base[path])}
        new = (path for path in changes if path not in sides.base and path not in other)
        added = {path: side[path] for path in new if is_plain_file(side[path])}
        if gone and added:
            found += [(old, new) for old, new in texts.renames(gone, added).items() if old in contested]
    return found
