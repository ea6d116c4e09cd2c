"""How `AsyncClient` works. Each call runs the blocking client on a thread and connection of its own."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from acpmux.client.blocking import Client, Path

if TYPE_CHECKING:
    from acpmux.wire.events import Event

P = ParamSpec("P")
R = TypeVar("R")


def lift(
    method: Callable[Concatenate[Client, P], R],
) -> Callable[Concatenate[Threaded, P], Coroutine[Any, Any, R]]:
    """Make a coroutine of a method of the blocking client, with the same signature."""

    async def lifted(self: Threaded, /, *args: P.args, **kwargs: P.kwargs) -> R:
        with self._worker() as (client, thread):
            return await asyncio.wrap_future(thread.submit(method, client, *args, **kwargs))

    functools.update_wrapper(lifted, method)
    return lifted


class Threaded:
    """The hand-written base of `AsyncClient`. `make docs` writes the subclass, with a line for each method."""

    def __init__(self, home: Path | None = None, *, start: bool = True, env: Mapping[str, str] | None = None) -> None:
        self._home = home
        self._start = start
        self._env = env

    @contextmanager
    def _worker(self) -> Iterator[tuple[Client, ThreadPoolExecutor]]:
        # The default pool has only a few threads, and thirty turns can be awaited at once.
        thread = ThreadPoolExecutor(1)
        try:
            with closing(Client(self._home, start=self._start, env=self._env)) as client:
                yield client, thread
        finally:
            thread.shutdown(wait=False)

    async def attach(self, chat: str, *, since: int | None = None, tail: int = 0) -> AsyncIterator[Event]:
        """The chat's events after number `since`, or else from its last `tail` events on."""
        with self._worker() as (client, thread):
            stream = await asyncio.wrap_future(thread.submit(client.attach, chat, since=since, tail=tail))
            while True:
                for event in await asyncio.wrap_future(thread.submit(stream.read)):
                    yield event
