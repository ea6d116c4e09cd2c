"""What the source and the destination of a move share: how a step is run, and how each move has ended for good."""

from __future__ import annotations

import socket
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from acpmux.store.database import Database
from acpmux.store.record_table import RecordTable
from acpmux.wire.errors import AcpmuxError, invalid

Say = Callable[[str, int, int], None]
"""Reports progress: what is being done, and how much of how much. The total is 0 when it is not known."""


@dataclass(frozen=True)
class StepContext:
    say: Say
    own_person: bool
    """This machine drives, so it is its own person who asks."""
    given_stream: socket.socket | None = None

    @property
    def stream(self) -> socket.socket:
        if not self.given_stream:
            raise invalid("This step needs a stream.")
        return self.given_stream


class MoveEnding(Struct, frozen=True):
    outcome: Literal["adopted", "refused", "thawed"]


def endings(db: Database) -> RecordTable[MoveEnding]:
    """Kept for good, so that no late step of a move that has ended does anything."""
    return RecordTable(db.connection, "marks", MoveEnding)


def stale() -> AcpmuxError:
    return AcpmuxError("move.stale", "That step is of a move that has ended or was overtaken.", retryable=True)
