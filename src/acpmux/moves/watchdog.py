"""Giving up on an action of a move, or on a sync, that makes no progress."""

from __future__ import annotations

import asyncio

from acpmux.chats.host import Host
from acpmux.wire.errors import AcpmuxError


class Watchdog:
    """A timeout that each sign of progress starts again."""

    def __init__(self, host: Host) -> None:
        self._seconds = host.config.last_good().move_timeout_seconds
        self._timeout = asyncio.timeout(self._seconds)

    def feed(self) -> None:
        """Note progress, which starts the time again."""
        if not self._timeout.expired():
            self._timeout.reschedule(asyncio.get_running_loop().time() + self._seconds)

    def expire(self) -> None:
        """Time out now."""
        if not self._timeout.expired():
            self._seconds = 0
            self.feed()

    async def __aenter__(self) -> Watchdog:
        await self._timeout.__aenter__()
        return self

    async def __aexit__(self, *exc: object) -> None:
        try:
            await self._timeout.__aexit__(*exc)  # type: ignore[arg-type]
        except TimeoutError:
            raise AcpmuxError("move.timeout", f"It made no progress for {self._seconds:g} s.", retryable=True) from None
