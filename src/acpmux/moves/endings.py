"""How each move has ended at this machine. An ending is kept for good, so that a step which comes late does nothing."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from acpmux.store.database import Database
from acpmux.store.record_table import RecordTable
from acpmux.wire.errors import AcpmuxError


class MoveEnding(Struct, frozen=True):
    """A destination records that it adopted or refused a move, and a source that it thawed the move's chats."""

    outcome: Literal["adopted", "refused", "thawed"]


def endings(db: Database) -> RecordTable[MoveEnding]:
    """The endings, by move id."""
    return RecordTable(db.connection, "marks", MoveEnding)


def stale() -> AcpmuxError:
    """The error for a step that comes too late."""
    return AcpmuxError("move.stale", "That step is of a move that has ended or was overtaken.", retryable=True)
