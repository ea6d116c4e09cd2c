"""One blocking connection to the daemon."""

from __future__ import annotations

import select
import socket
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from acpmux.wire import framing, limits
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json, LineSplitter

if TYPE_CHECKING:
    from acpmux.wire.results import Progress

_GRACE_SECONDS = 1.0


class Disconnected(AcpmuxError):
    """The connection to the daemon was lost. `sent` says whether the call may have reached it."""

    def __init__(self, *, sent: bool) -> None:
        message = "The daemon went away before it answered. Check whether this took effect, then try again."
        super().__init__("daemon.disconnected", message, retryable=True)
        self.sent = sent


def deadline_in(seconds: float | None) -> float | None:
    return None if seconds is None else time.monotonic() + seconds


def remaining(deadline: float | None) -> float | None:
    return None if deadline is None else max(0.0, deadline - time.monotonic())


def with_grace(deadline: float | None) -> float | None:
    """The deadline, but at least a second from now, so that a healthy daemon always has time to answer."""
    return None if deadline is None else max(deadline, time.monotonic() + _GRACE_SECONDS)


def timed_out() -> AcpmuxError:
    message = "Timed out before the daemon answered. Check whether this took effect."
    return AcpmuxError("timeout", message, retryable=True)


class Channel:
    """A socket to the daemon, which carries one call at a time. `lines` has the frames that are read but not yet
    taken."""

    def __init__(self, path: str) -> None:
        """Connect to the socket at `path`. Raises OSError when nothing listens there."""
        self.socket = socket.socket(socket.AF_UNIX)
        try:
            self.socket.connect(path)
        except OSError:
            self.socket.close()
            raise
        self._splitter = LineSplitter(sys.maxsize)  # a whole history can pass the limit on one frame
        self._calls = 0
        self.lines: deque[bytes] = deque()

    def write(self, frames: bytes) -> None:
        try:
            self.socket.sendall(frames)
        except OSError:
            raise Disconnected(sent=False) from None

    def fill(self, timeout: float | None = None, wake: int | None = None) -> bool:
        """Read more frames into `lines`. Returns False if the time ran out first, or the descriptor `wake` became
        readable."""
        try:
            if timeout is not None or wake is not None:
                watched = [self.socket.fileno()] if wake is None else [self.socket.fileno(), wake]
                readable = select.select(watched, [], [], None if timeout is None else min(timeout, 86400))[0]
                if not readable or wake in readable:
                    return False
            data = self.socket.recv(1 << 18)
        except (OSError, ValueError):
            data = b""
        if not data:
            raise Disconnected(sent=True)
        self.lines.extend(self._splitter.feed(data))
        return True

    def call(
        self,
        method: str,
        params: Json,
        on_progress: Callable[[Progress], None] | None = None,
        deadline: float | None = None,
    ) -> Any:
        """Send a call, and return its result. Raises TimeoutError at the deadline.

        Notifications that come before the response are dropped, except those of progress.
        """
        self._calls += 1
        frame = framing.request(self._calls, method, params)
        if len(frame) > limits.FRAME_BYTES + 1:
            raise AcpmuxError("limit.frame", f"The request is past the limit of {limits.FRAME_BYTES >> 20} MiB.")
        self.write(frame)
        while True:
            while not self.lines:
                if not self.fill(remaining(deadline)) and remaining(deadline) == 0:
                    raise TimeoutError
            message = framing.load(self.lines.popleft())
            if on_progress and message.get("method") == "_acpmux/progress":
                on_progress(message["params"])
            if "method" not in message and message["id"] in (self._calls, None):
                if "error" in message:
                    raise AcpmuxError.from_wire(message["error"])
                return message["result"]

    def close(self) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)  # wakes a thread that is reading
        self.socket.close()
