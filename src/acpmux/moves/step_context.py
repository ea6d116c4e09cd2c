"""What a step of a move or a sync is given besides its parameters."""

from __future__ import annotations

import socket
from collections.abc import Callable
from dataclasses import dataclass

from acpmux.wire.errors import invalid

Say = Callable[[str, int, int], None]
"""Reports progress: what is being done, and how much of how much. The total is 0 when it is not known."""


def say_nothing(doing: str, done: int, total: int) -> None:
    """The `Say` for a step whose progress nobody watches."""


@dataclass(frozen=True)
class StepContext:
    """Who asks for a step, where its progress goes, and the stream that carries its bytes."""

    say: Say
    own_person: bool
    """Whether this machine drives the move, so that the one who asks is this machine's own person."""
    given_stream: socket.socket | None = None

    @property
    def stream(self) -> socket.socket:
        """The connection to the matching step at the other end."""
        if not self.given_stream:
            raise invalid("This step needs a stream.")
        return self.given_stream
