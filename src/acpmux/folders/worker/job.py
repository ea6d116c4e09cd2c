"""The jobs that a daemon gives to a folder worker, and the worker's replies. Both sides use these types.

A Send and a Receive run on two machines and talk over one stream of bytes, which the daemons only carry. Neither trusts
what the other says.

These are named tuples, which JSON carries as arrays. A worker would take longer to import msgspec than a small sync
takes to run. The first field of each job, `state`, is the private folder that has this machine's folder ids, ancestors,
staging and undo snapshots.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypedDict, get_args

Mode = Literal["dry", "prepare", "apply"]
"""`dry` only plans. `prepare` also takes all the bulk into private staging, so that a later `apply` is quick."""


class Send(NamedTuple):
    """Offer a folder to another machine's worker, and send what it asks for."""

    state: str
    folder: str
    """The top of a working copy, or a plain folder. `places.root_of` gives it."""
    includes: Sequence[str] = ()
    """Globs for ignored files that travel too."""
    to: str = ""
    """The id of the daemon that receives."""
    sender: str = ""
    """The id of this daemon, to which the receiver may send included files back."""


class Receive(NamedTuple):
    """Take the folder that another machine's worker offers."""

    state: str
    mode: Mode
    token: str
    """The name of this sync, by which Undo finds it."""
    own_person: bool = False
    """This machine's person asked, so the folder may land where it first came from. Otherwise only under ~/work."""
    into: str | None = None
    """The folder to land in. It needs `own_person`."""
    worktree: str | None = None
    """The name of a new worktree to land in, beside the folder, which stays as it is. It needs `own_person`."""
    folder_id: str | None = None
    """If given, any other folder is refused."""
    alone: bool = False
    """The sync carries no chat. So if it changes nothing, nothing relies on it, and it is not kept for Undo."""
    chat_folders: list[str] | None = None
    """Given when a chat is to work in what lands: the folders that this machine's chats work in now.

    The folder then lands in a copy of its own, rather than conflict with an existing one or take in its work.
    """


class Undo(NamedTuple):
    """Take back what the sync `token` wrote, and its ancestor.

    It refuses with `sync_conflict` rather than lose a later change, or take away what a later sync relies on.
    """

    state: str
    token: str
    dry_run: bool = False
    aborted: bool = False
    """The sync was part of a move that did not happen. Its source still has everything, so nothing is kept."""
    chats: Mapping[str, str] = {}
    """The name of each chat on this machine, with its folder. No such folder is removed."""


class Restore(NamedTuple):
    """Put back what a sync or an undo kept under `id`. It overwrites nothing."""

    state: str
    id: str
    to: str | None = None
    """The folder to restore into, instead of the one that the things were taken from."""


Job = Send | Receive | Undo | Restore


def encode(job: Job) -> bytes:
    """The line that gives a job to a worker."""
    return json.dumps([type(job).__name__, job]).encode() + b"\n"


def decode(line: bytes) -> Job:
    """The job in a line that `encode` made."""
    name, fields = json.loads(line)
    job_type = next(known for known in get_args(Job) if known.__name__ == name)
    job: Job = job_type(*fields)
    return job


class Left(NamedTuple):
    """One row of a receipt: a path that stayed behind or was removed, and why."""

    path: str
    reason: str


class Sent(NamedTuple):
    """The result of a Send."""

    folder_id: str
    bytes_sent: int
    """If the receiver made a dry run, this includes an estimate of what it would have fetched."""
    left: list[Left]


class Received(NamedTuple):
    """The result of a Receive. An `apply` gives one only if the folder now matches the plan."""

    folder_id: str
    path: str
    first: bool
    """The folder was made by this sync, or would be."""
    changed: int
    digest: str
    left: list[Left]
    lacks_git_identity: bool
    removed: list[Left]
    """Each file, uncommitted edit and branch of this side's that the sync deletes or reverts."""
    kept: str | None
    """The id under which the only copies of what it deleted or replaced are kept."""
    merged: list[str]
    """A sentence for each branch whose commits from the two sides were joined."""
    warnings: list[str]
    worktree_of: str | None
    """If the folder landed in a new worktree, the original folder beside it."""


class Undone(NamedTuple):
    """The result of an Undo."""

    path: str | None
    """None if that sync wrote nothing, or is undone already."""
    changed: int
    removed: list[Left]
    kept: list[str]
    """The ids under which the only copies of what it took out are kept."""
    rescued: list[str]
    """The folder in which each id of `kept` is stored."""


class PutBack(NamedTuple):
    """One file or ref that a Restore put back."""

    name: str
    path: str
    """Where the file is now, or for commits the repository."""
    ref: str
    """The ref that leads to the commits. Empty for a file."""


class Restored(NamedTuple):
    """The result of a Restore."""

    path: str
    restored: list[PutBack]


class Progress(NamedTuple):
    """What a worker is doing, and how many bytes or files of that are done."""

    doing: str
    done: int
    total: int
    """0 when it is not known."""


Result = Sent | Received | Undone | Restored


class Report(TypedDict, total=False):
    """One line of a worker's output. It has exactly one of these keys, and a result or an error is the last line."""

    progress: Progress
    result: Result
    error: dict[str, Any]
    """An AcpmuxError in its wire form."""
