"""Trying again after trouble whose end nothing announces, such as a full disk: soon at first, and then more rarely."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Generic, TypeVar

from acpmux.machines.machine import pause_after

K = TypeVar("K")


class Retries(Generic[K]):
    """Calls `attempt` again for each key that failed. Each key has its own backoff, so a stuck one delays no other."""

    def __init__(self, attempt: Callable[[K], None]) -> None:
        self._attempt = attempt
        self._waiting: dict[K, tuple[int, asyncio.TimerHandle]] = {}

    def failed(self, key: K) -> None:
        failures, timer = self._waiting.get(key, (0, None))
        if not timer or timer.cancelled():
            loop = asyncio.get_running_loop()
            self._waiting[key] = failures + 1, loop.call_later(pause_after(failures + 1), self._again, key)

    def _again(self, key: K) -> None:
        self._waiting[key][1].cancel()  # a cancelled timer tells `failed` that no attempt is due
        self._attempt(key)

    def forget(self, key: K) -> None:
        if waiting := self._waiting.pop(key, None):
            waiting[1].cancel()
