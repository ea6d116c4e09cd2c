"""The entries of the method table that remove what a machine no longer needs, and restore what it kept."""

from typing import Literal, NotRequired, TypedDict

from msgspec import field

from acpmux.wire.params import Count, Params
from acpmux.wire.table import Access, Capability, add

Kind = Literal["copy", "worktree", "undo", "kept", "build", "space", "backup"]


class Collect(Params):
    target: str | None = None
    """The machine. This one by default."""
    dry_run: bool = False
    undo_days: Count = 7
    """Undo snapshots that are younger than this many days are kept."""
    saved: list[str] = field(default_factory=list)
    """From the machine that dialed: the digests of the snapshots that its own folders still have all of."""


class Item(TypedDict):
    kind: Kind
    path: str
    reason: str
    """Why it can go, or why it stays."""
    id: NotRequired[str]
    names: NotRequired[list[str]]
    restore: NotRequired[str]
    discard: NotRequired[str]
    """For the kind "kept": its id, the files and refs in it, and the commands that restore and discard it."""


class Collected(TypedDict):
    machine: str
    dryRun: bool
    removed: list[Item]
    kept: list[Item]


class Restore(Params):
    id: str
    target: str | None = None
    to: str | None = None
    """A folder on this machine, instead of the one that it was taken from."""


class PutBack(TypedDict):
    name: str
    path: str
    """Where the file is now, or for commits the repository."""
    ref: str | None


class Restored(TypedDict):
    machine: str
    path: str
    restored: list[PutBack]


class Discard(Params):
    ids: list[str]
    """The id "all" stands for everything that is kept."""
    target: str | None = None
    dry_run: bool = False


_kept = Capability("kept-v1").for_person
RESTORE = _kept("restore", Restore, Restored, "Put back what a sync or an undo kept. It overwrites nothing.")
DISCARD = _kept("discard", Discard, Collected, "Delete what syncs and undos kept, for good.")
GC = add("_acpmux/gc", Collect, Collected, Access.PERSON, "Remove what is saved elsewhere, or used no more.", "gc-v1")
