"""The entries of the method table for backups, and for what two daemons settle after a restore or a removal."""

from typing import Annotated, Literal, TypedDict

from msgspec import Meta, field

from acpmux.wire.params import Count, Key, OnMachine, Params
from acpmux.wire.results import Empty
from acpmux.wire.table import Access, Capability, Repeat

ChatId = Annotated[str, Meta(pattern=r"^[0-9a-f-]{36}$(?!\n)")]


class BackedUp(TypedDict):
    path: str
    at: float


class RestoredStore(TypedDict):
    """What `acpmux daemon restore` did. The lists hold the names of chats."""

    damage: str | None
    """None when the store was sound, and nothing was done."""
    backupAt: float | None
    damagedStore: str | None
    """The folder in which the damaged files are kept."""
    whole: list[str]
    olderSettings: list[str]
    """These chats have their whole history, but the names, policies and other settings of the backup."""
    older: list[str]
    """These chats are as the backup has them."""
    lost: list[str | None]
    """The chats that are lost. None stands for one whose name is unreadable too."""
    unreadable: list[str]
    """In words: what else is as the backup has it."""


class Stamp(Params):
    stamp: Key | None = None


class Witnessed(TypedDict):
    stamp: Key | None
    """The last stamp that this daemon has heard from the caller."""
    restored: bool
    """Whether this daemon's store was restored, and the caller has yet to settle its chats."""


class Replica(TypedDict):
    epoch: Count
    wentTo: Key | None
    """None if this daemon owns the chat, and otherwise the daemon that the chat left for."""


class Replicas(TypedDict):
    restored: bool
    copies: dict[ChatId, Replica]


class OnReplica(Params):
    chat_id: ChatId


class Landmarks(TypedDict):
    events: list[tuple[Count, float]]
    """The numbers and times of some late events of a log."""


class FindFork(OnReplica):
    events: list[tuple[Count, float]]


class Fork(TypedDict):
    shared: Count
    """The last of the events in the request that this replica has too, or 0."""


class Verdict(OnReplica):
    action: Literal["yield", "advance", "split", "revive", "remove"]
    was: Count
    """The replica's epoch. At any other, the verdict does nothing."""
    epoch: Count = 0
    """The chat's true epoch."""
    owner: Key | None = None
    host: str = ""
    shared: Count = 0


class OnChats(Params):
    chat_ids: list[ChatId] = field(default_factory=list)


class ChatIds(TypedDict):
    chatIds: list[str]


CAPABILITY = Capability("recovery-v1")
_add = CAPABILITY.for_person
BACKUP = _add("backup", OnMachine, BackedUp, "Back up the store now.", repeat=Repeat.SAFE)
WITNESS = _add("witness", Stamp, Witnessed, "Show each other the last stamp heard, which reveals a restore.")
STAMP = CAPABILITY.add("stamp", Stamp, Empty, Access.LINK, "Tell a linked machine how far this store has got.")
REPLICAS = _add("copies", Params, Replicas, "List the chats here, and the records of those that left.")
LANDMARKS = _add("copy_landmarks", OnReplica, Landmarks, "Describe the end of a chat's log.")
FORK = _add("copy_fork", FindFork, Fork, "Say how far another replica's log is this one's too.")
VERDICT = _add("copy_verdict", Verdict, Empty, "Bring a replica into line with the newest, after a restore.")
SETTLED = _add("copies_settled", Params, Empty, "Say that every verdict has been given.")
FORGET = _add("forget", OnChats, Empty, "Delete the records of chats that were removed elsewhere.")
ERASED = _add("erased", OnChats, ChatIds, "Say which of these chats were removed here.")
