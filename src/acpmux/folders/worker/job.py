"""What a folder worker can be asked, and what it answers.

A worker is a process of its own, so that hashing and git cost the daemon neither memory nor time. A Send and a Receive
talk to each other over one stream of bytes, which the daemons only carry. Neither trusts what the other says.
"""

from __future__ import annotations

from typing import Literal

from msgspec import Struct


class Job(Struct, frozen=True, tag=True, kw_only=True):
    state: str
    """A private folder for this machine's folder ids, ancestors, staging and undo snapshots."""


class Send(Job, frozen=True):
    folder: str
    """The top of a working copy, or a plain folder. `places.root_of` gives it."""
    includes: list[str] = []
    """Globs for ignored files that travel too."""
    to: str = ""
    """The id of the daemon that receives."""
    sender: str = ""
    """The id of this daemon, to which the receiver may send included files back."""


class Receive(Job, frozen=True):
    mode: Literal["dry", "prepare", "apply"]
    """`dry` only plans. `prepare` also takes all the bulk into private staging, so that a later `apply` is quick."""
    token: str
    """Names this sync for Undo."""
    own_person: bool = False
    """This machine's person asked, so the folder may land where it first came from. Otherwise only under ~/work."""
    into: str | None = None
    """With `own_person`: land here."""
    worktree: str | None = None
    """With `own_person`: land in a new worktree of this name, beside the folder, which stays as it is."""
    folder_id: str | None = None
    """Refuse any other folder than this one."""
    alone: bool = False
    """It carries no chat, so if it changes nothing, nothing relies on it and it is not kept for Undo."""
    chat_folders: list[str] | None = None
    """Given when a chat is to work in what lands: the folders that this machine's chats work in now.

    The folder then lands in a copy of its own, rather than conflict with an existing one or take in its work.
    """


class Undo(Job, frozen=True):
    """Take back what the sync `token` wrote, and its ancestor.

    It refuses with `sync_conflict` rather than lose a later change, or take away what a later sync relies on.
    """

    token: str
    dry_run: bool = False
    aborted: bool = False
    """The sync was of a move that did not happen. Its source still has everything, so nothing is kept."""
    chats: dict[str, str] = {}
    """The name of each chat on this machine, with its folder. No such folder is removed."""


class Restore(Job, frozen=True):
    """Put back what a sync or an undo kept under `id`. It overwrites nothing."""

    id: str
    to: str | None = None
    """Into this folder, instead of the one that it was taken from."""


class Left(Struct, frozen=True):
    path: str
    reason: str


class Sent(Struct, frozen=True):
    folder_id: str
    bytes_sent: int
    """For a `dry` receiver, an estimate of what would be."""
    left: list[Left]
    warnings: list[str] = []


class Received(Struct, frozen=True):
    """After `apply`, this is given only if the folder's digest is the plan's."""

    folder_id: str
    path: str
    first: bool
    """The folder was made by this sync, or would be."""
    changed: int
    digest: str
    left: list[Left]
    lacks_git_identity: bool
    removed: list[Left] = []
    """Each file, uncommitted edit and branch of this side's that the sync deletes or reverts."""
    kept: str | None = None
    """The id under which the only copies of what it deleted or replaced are kept."""
    merged: list[str] = []
    """A sentence for each branch whose commits from the two sides were joined."""
    warnings: list[str] = []


class Undone(Struct, frozen=True):
    path: str | None
    """None if that sync wrote nothing, or is undone already."""
    changed: int
    removed: list[Left] = []
    kept: list[str] = []
    """The ids under which the only copies of what it took out are kept."""
    rescued: list[str] = []
    """The folders of those."""


class PutBack(Struct, frozen=True):
    name: str
    path: str
    """Where the file is now, or for commits the repository."""
    ref: str
    """The ref that leads to the commits. Empty for a file."""


class Restored(Struct, frozen=True):
    path: str
    restored: list[PutBack]


class Progress(Struct, frozen=True):
    doing: str
    done: int
    total: int
    """0 when it is not known."""
