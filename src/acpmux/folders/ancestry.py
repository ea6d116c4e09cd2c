"""Which snapshot two copies of a folder both descend from. Pure.

Each copy numbers the snapshots that it sends. A folder descends from all that it sent, and from all that it applied.
So it keeps one stamp for each copy, the latest, and of two folders' stamps for one copy the older is common to both.
A sender needs no acknowledgement, and a sync that is cut or aborted leaves no wrong ancestor.
"""

from __future__ import annotations

from typing import TypedDict

from acpmux.folders.snapshot import Snapshot, differing

UNKNOWN = "?"


class SnapshotStamp(TypedDict):
    digest: str
    seen: dict[str, int]
    """The latest number from each copy that this snapshot descends from, its own included."""


Ancestors = dict[str, SnapshotStamp]


def seen_by(ancestors: Ancestors) -> dict[str, int]:
    """The number of the latest snapshot from each copy that a folder descends from."""
    return {origin: stamp["seen"][origin] for origin, stamp in ancestors.items()}


def after_sending(ancestors: Ancestors, copy: str, digest: str) -> Ancestors:
    seen = seen_by(ancestors)
    if ancestors.get(copy) == {"digest": digest, "seen": seen}:
        return ancestors
    return {**ancestors, copy: {"digest": digest, "seen": {**seen, copy: seen.get(copy, 0) + 1}}}


def after_applying(ours: Ancestors, theirs: Ancestors) -> Ancestors:
    return ours | {o: stamp for o, stamp in theirs.items() if o not in ours or stamp["seen"][o] > ours[o]["seen"][o]}


def common(ours: Ancestors, theirs: Ancestors) -> list[str]:
    """The digests of the latest shared snapshots. There are several only after syncs that crossed."""
    return latest(shared(ours, theirs))


def shared(ours: Ancestors, theirs: Ancestors) -> Ancestors:
    """The last snapshot from each copy that both descend from."""
    return {o: min(ours[o], theirs[o], key=lambda stamp: stamp["seen"][o]) for o in ours if o in theirs}


def latest(ancestors: Ancestors) -> list[str]:
    def is_superseded(origin: str) -> bool:
        number = ancestors[origin]["seen"][origin]
        return any(stamp["seen"].get(origin, 0) >= number for other, stamp in ancestors.items() if other != origin)

    return sorted({stamp["digest"] for origin, stamp in ancestors.items() if not is_superseded(origin)})


def agreed(first: Snapshot, *others: Snapshot) -> Snapshot:
    """One ancestor out of several. Where they differ it matches neither side, so any difference there conflicts."""
    result = dict(first)
    for other in others:
        for name in {*result, *other}:
            section = result.get(name, {})
            result[name] = section | dict.fromkeys(differing(section, other.get(name, {})), UNKNOWN)
    return result
