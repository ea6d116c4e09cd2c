"""One move as the daemon that drives it stores it."""

from __future__ import annotations

from msgspec import Struct

from acpmux.moves.state import State
from acpmux.store.database import Database
from acpmux.store.record_table import RecordTable
from acpmux.wire.methods.moves import Left, Offered, ReceivedFolder, When
from acpmux.wire.results import Memory


class Move(Struct):
    """A move of chats that share a folder, and so freeze together. After it has begun, only its driver changes it."""

    id: str
    chats: dict[str, Offered]
    """How the source described each chat, by chat id."""
    source: str
    destination: str
    """This and `source` are the ids of daemons."""
    when: When = "refuse"
    includes: list[str] = []
    into: str | None = None
    """The folder of this machine in which a bring-back lands."""
    worktree: str | None = None
    """The name of a new worktree in which a bring-back lands."""
    state: State = State()
    host: str = ""
    """What the chats' logs and records call the destination."""
    have: dict[str, int] = {}
    """The last event of each chat's log that the destination has."""
    bytes_sent: int = 0
    left: list[Left] = []
    """The files that were not copied."""
    folder: ReceivedFolder | None = None
    memory: dict[str, Memory] = {}
    stopped: dict[str, list[str]] = {}
    """The background work that ended with each chat's agent."""
    warnings: list[str] = []
    paths: list[str] = []
    """The paths that conflicted."""
    told: bool = False
    """Whether the person has heard that the move stopped."""
    conflict_in: str | None = None
    """The folder that had the conflict."""
    chose_path: bool = False
    """Whether the person named `into`."""
    receipt_unread: bool = False
    """Whether no command has printed its receipt, and nobody has dismissed its bulletin."""

    @property
    def root(self) -> str:
        """The folder that travels, as a path at the source."""
        return next(iter(self.chats.values()))["root"]

    @property
    def epochs(self) -> dict[str, int]:
        """The epoch that each chat has at the source."""
        return {chat_id: chat["epoch"] for chat_id, chat in self.chats.items()}

    @property
    def has_untold_stop(self) -> bool:
        """Whether the move stopped, and the person has not heard of that."""
        return self.state.stop is not None and not self.told

    @property
    def has_unread_changes(self) -> bool:
        """Whether the move arrived and did something out of the ordinary, of which the person has not yet read."""
        if not (self.receipt_unread and self.state.adopted and self.folder):
            return False
        return bool(self.worktree or self.folder.get("removed") or self.folder.get("merged") or self.warnings)


def stored_moves(db: Database) -> RecordTable[Move]:
    return RecordTable(db.connection, "moves", Move)
