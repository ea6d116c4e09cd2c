"""A chat's rows: what it is, how far it has got, and what its agent offers."""

from __future__ import annotations

import os
from sqlite3 import Connection
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from acpmux.store.log import Log, Outbox
from acpmux.store.mail import Mailbox
from acpmux.store.marks import Mark, Spent
from acpmux.store.prompts import Prompts
from acpmux.wire import framing
from acpmux.wire.framing import Json
from acpmux.wire.results import Memory, Policy

TAKEN_OVER = "taken_over"


class Freeze(Struct, frozen=True, omit_defaults=True):
    """The move that froze a chat. It stays after the chat has left, until its `late_prompts` have followed."""

    move_id: str
    destination: str
    root: str
    at: float
    sealed: bool = False
    late_prompts: list[str] = msgspec.field(default_factory=list, name="outbox")
    """The prompts that came since it was sealed."""


class Away(Struct, frozen=True):
    """Where a chat went. With no daemon it has never been here, and its log is being staged."""

    daemon_id: str | None
    host: str = ""
    root: str | None = None
    """The folder that left with it, and that it comes back to."""


class Fingerprint(Struct, frozen=True, array_like=True):
    """Finds a secret in a text, without holding the secret. chats/secrets.py makes and uses them."""

    length: Annotated[int, Meta(ge=1)]
    hint: Annotated[int, Meta(ge=0, le=255)]
    salt: str
    digest: str


class Record(Struct, frozen=True, omit_defaults=True):
    """What a chat is. It is stored as JSON, so a new field with a default needs no migration.

    A field travels with a chat that moves, unless `_KEPT_FOR_RETURN` or `_VOID_AFTER_MOVE` below lists it.
    """

    id: str
    name: str
    agent: str
    cwd: str
    policy: Policy
    created_at: float
    creation_key: str | None = None
    spawned_by: str | None = None
    started_by: str | None = None
    delegator: str | None = None
    """The chat whose message gave it its first work."""
    holds: dict[str, dict[str, int]] = {}
    """How many messages are held, by sender and reason."""
    depth: int = 1
    """Its place in its family, counting ancestors on other machines."""
    origin: str | None = None
    """The daemon that started it or an ancestor, when that is another machine's."""
    project: str | None = None
    """The root of its project on this machine. The roster sets it once, so no file that the agent writes changes it."""
    dialers: list[str] = []
    """The dialing daemons whose rules it has inherited, from its parent or from the chat that it is a fork of."""
    elders: list[str] = []
    """The ids of the chats that it descends from or is a fork of. Their deny and ask rules hold for it too."""
    elder_projects: list[str] = []
    """The roots of its elders' projects on this machine, whose deny and ask rules hold for it too."""
    scratch: bool = False
    """`cwd` is a temporary folder that was made for it."""
    sandboxed: bool = False
    sandbox_folder: str | None = None
    """The real path that its sandbox writes on this machine: its parent's, or else `cwd` as of its first start."""
    title: str | None = None
    draft: str = ""
    tags: dict[str, str] = {}
    settings: dict[str, str | bool] = {}
    """The mode, model and options to set again at every start."""
    shown_mode: str | None = None
    shown_model: str | None = None
    """As the agent last reported them, so that a list need not read each offer."""
    always_allowed: list[str] = []
    """What the person allowed for good when the agent had no such option."""
    mcp_servers: list[dict[str, Any]] = []
    """Their `env` can hold keys, so these go to the agent and nowhere else."""
    additional_directories: list[str] = []
    has_started: bool = False
    agent_session: str | None = None
    continued_in: str | None = None
    """The session that its running agent has gone on in, while it still answers to `agent_session`."""
    entered: str | None = None
    """Another worktree of its repository, which its agent has gone into. Read it through `real_session.folder`."""
    bound_to: str | None = None
    """The folder that its agent has moved its session to, and outside which it would not open that session."""
    agent_has_memory: bool = False
    """A turn reached `agent_session`, so failing to load it is a loss."""
    fork_of: str | None = None
    """The agent's session that its first start is to copy."""
    memory: Memory = "native"
    recap: str | None = None
    """A transcript that goes before each prompt until a turn completes."""
    notice: str | None = None
    """Goes before the next prompt, once."""
    marks: dict[str, Mark] = {}
    """By why each wants the person."""
    alert_error: str | None = None
    spent: Spent = Spent()
    epoch: int = 0
    """How often it has moved."""
    freeze: Freeze | None = None
    away: Away | None = None
    """This and `freeze` are read and set only through chats/whereabouts.py."""
    worktree: tuple[str, str] | None = None
    """The path and branch of the worktree that was made for it on this machine."""
    base: str | None = None
    """The branch that its worktree began from, such as main or origin/main. Its work is meant to end up there."""
    next_cwd: str | None = None
    """The folder that the person has pointed it at, until its agent's memory is filed there."""
    began_here: bool = msgspec.field(default=False, name="born_here")
    """Whether it was created on this machine. This is set when it first comes back."""
    memory_left: str | None = None
    """The digest of its agent's memory, as that was when the chat last left this machine."""
    secrets: list[Fingerprint] = []
    """Those that its agents were given here, and those from other machines that are in its history."""
    knows_all_secrets: bool = False
    """`secrets` has been kept since its history began."""

    @property
    def real_session(self) -> str | None:
        """The one that holds the agent's memory."""
        return self.continued_in or self.agent_session

    @property
    def held_mail(self) -> int:
        return sum(sum(reasons.values()) for reasons in self.holds.values())

    @property
    def guarded(self) -> list[str]:
        """The senders whose mail the guard holds."""
        return [sender for sender, reasons in self.holds.items() if reasons.keys() - {TAKEN_OVER}]


# These fields are about one machine: they name its programs, folders and keys, or say what the person allowed there.
# A move neither sends them nor takes them from another machine. A chat that comes back has the first group again.
_KEPT_FOR_RETURN = (
    "freeze",
    "away",
    "began_here",
    "worktree",
    "mcp_servers",
    "additional_directories",
    "elder_projects",
)
_VOID_AFTER_MOVE = (
    "always_allowed",
    "project",
    "dialers",
    "scratch",
    "sandbox_folder",
    "next_cwd",
    "entered",
    "bound_to",
    "continued_in",
    "memory_left",
)


def portable(record: Record) -> Record:
    """The record without what it says about one machine."""
    fields = msgspec.structs.asdict(record)
    for name in (*_KEPT_FOR_RETURN, *_VOID_AFTER_MOVE):
        del fields[name]
    return Record(**fields)


def localized(came: Record, before: Record) -> Record:
    """A record from another machine, with this machine's own fields from `before`, the record that it had here."""
    own = {name: getattr(before, name) for name in _KEPT_FOR_RETURN}
    elders = list(dict.fromkeys([*before.elders, *came.elders]))  # another machine must not lift an inherited rule
    return msgspec.structs.replace(portable(came), elders=elders, **own)


class ChatProgress(Struct):
    """The part of a chat that changes with nearly every commit: its turn's state, and its counters."""

    state: bytes
    last_seq: int = 0
    active_at: float = 0.0
    spool_offset: int = 0
    """Where in the keeper's spool the logged output ends."""
    last_frame: int = 0
    """The number of the last frame for the agent."""


def pack(value: Struct) -> bytes:
    # Through the standard library, which can carry a lone surrogate.
    return framing.dump(msgspec.to_builtins(value))


class ChatRows:
    """Everything that the store has of one chat."""

    def __init__(self, db: Connection, key: int) -> None:
        self._db = db
        self.key = key
        self.log = Log(db, key)
        self.outbox = Outbox(db, key)
        self.prompts = Prompts(db, key)
        self.mail = Mailbox(db, key)

    @classmethod
    def create(cls, db: Connection, record: Record, progress: ChatProgress) -> ChatRows:
        key = db.execute("INSERT INTO chats (id, record) VALUES (?, ?)", (record.id, pack(record))).lastrowid
        assert key is not None
        db.execute("INSERT INTO progress VALUES (?, ?, ?, ?, ?, ?)", (key, *msgspec.structs.astuple(progress)))
        return cls(db, key)

    @classmethod
    def all(cls, db: Connection) -> list[ChatRows]:
        return [cls(db, key) for (key,) in db.execute("SELECT key FROM chats ORDER BY key").fetchall()]

    def read(self) -> tuple[Record, ChatProgress]:
        query = """SELECT record, state, last_seq, active_at, spool_offset, last_frame
                   FROM chats JOIN progress ON chat = key WHERE key = ?"""
        record, *progress = self._db.execute(query, (self.key,)).fetchone()
        return msgspec.convert(framing.load(record), Record), ChatProgress(*progress)

    def set_id(self, chat_id: str) -> None:
        self._db.execute("UPDATE chats SET id = ? WHERE key = ?", (chat_id, self.key))

    @classmethod
    def removed(cls, db: Connection) -> list[ChatRows]:
        return [cls(db, key) for (key,) in db.execute("SELECT key FROM removed_chats").fetchall()]

    def save_record(self, record: Record) -> None:
        self._db.execute("UPDATE chats SET record = ? WHERE key = ?", (pack(record), self.key))

    def save_progress(self, progress: ChatProgress) -> None:
        self._db.execute(
            "UPDATE progress SET state = ?, last_seq = ?, active_at = ?, spool_offset = ?, last_frame = ?"
            " WHERE chat = ?",
            (*msgspec.structs.astuple(progress), self.key),
        )

    def offer(self) -> Json:
        row = self._db.execute("SELECT offer FROM chats WHERE key = ?", (self.key,)).fetchone()
        return framing.load(row[0]) if row and row[0] else {}

    def save_offer(self, offer: Json) -> None:
        self._db.execute("UPDATE chats SET offer = ? WHERE key = ?", (framing.dump(offer), self.key))

    @staticmethod
    def past_folders(db: Connection) -> list[str]:
        return [os.fsdecode(path) for (path,) in db.execute("SELECT path FROM past_folders")]

    def remember_folder(self, cwd: str) -> None:
        """Note a folder that the chat has left, where it may have left work or a worktree."""
        self._db.execute("INSERT OR IGNORE INTO past_folders VALUES (?)", (os.fsencode(cwd),))

    def remove(self, cwd: str | None, *, owes_mail: bool = False) -> None:
        """Delete the chat. Its log can be long, so `purge_some` deletes that in slices."""
        if cwd:
            self.remember_folder(cwd)
        self._db.execute("DELETE FROM chats WHERE key = ?", (self.key,))
        self._db.execute("INSERT INTO removed_chats VALUES (?)", (self.key,))
        self.outbox.discard()
        if owes_mail:
            self.mail.close("removed")
        self.mail.clear()

    def purge_some(self) -> bool:
        if self.log.purge_some():
            return True
        self._db.execute("DELETE FROM removed_chats WHERE key = ?", (self.key,))
        return False
