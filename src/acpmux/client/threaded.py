"""The asyncio client. Each call runs the blocking one on its own thread and connection, so they cannot differ."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from acpmux.client.blocking import Client
from acpmux.client.calls import Path

if TYPE_CHECKING:
    from acpmux.wire.results import Event

P = ParamSpec("P")
R = TypeVar("R")


def _lift(
    method: Callable[Concatenate[Client, P], R],
) -> Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, R]]:
    async def lifted(self: AsyncClient, /, *args: P.args, **kwargs: P.kwargs) -> R:
        with self._worker() as (client, thread):
            return await asyncio.wrap_future(thread.submit(method, client, *args, **kwargs))

    functools.update_wrapper(lifted, method)
    return lifted


class AsyncClient:
    """Calls may run at once. Cancelling one closes its connection, and never cancels a turn."""

    def __init__(self, home: Path | None = None, *, start: bool = True, env: Mapping[str, str] | None = None) -> None:
        self._home = home
        self._start = start
        self._env = env

    @contextmanager
    def _worker(self) -> Iterator[tuple[Client, ThreadPoolExecutor]]:
        # Not the default pool: it has a few threads, and thirty turns can be awaited at once.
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

    call = _lift(Client.call)
    new = _lift(Client.new)
    submit = _lift(Client.submit)
    send = _lift(Client.send)
    wait = _lift(Client.wait)
    chats = _lift(Client.chats)
    info = _lift(Client.info)
    needs_me = _lift(Client.needs_me)
    mark_read = _lift(Client.mark_read)
    search = _lift(Client.search)
    family_usage = _lift(Client.family_usage)
    history = _lift(Client.history)
    pending = _lift(Client.pending)
    allow = _lift(Client.allow)
    deny = _lift(Client.deny)
    answer = _lift(Client.answer)
    cancel = _lift(Client.cancel)
    resume = _lift(Client.resume)
    queue = _lift(Client.queue)
    dequeue = _lift(Client.dequeue)
    reorder = _lift(Client.reorder)
    set_draft = _lift(Client.set_draft)
    stop = _lift(Client.stop)
    give_variables = _lift(Client.give_variables)
    remove = _lift(Client.remove)
    rename = _lift(Client.rename)
    set = _lift(Client.set)
    tag = _lift(Client.tag)
    agents = _lift(Client.agents)
    daemon = _lift(Client.daemon)
    message = _lift(Client.message)
    reply = _lift(Client.reply)
    unsend = _lift(Client.unsend)
    inbox = _lift(Client.inbox)
    children = _lift(Client.children)
    take_over = _lift(Client.take_over)
    hand_back = _lift(Client.hand_back)
    doctor = _lift(Client.doctor)
    back_up_store = _lift(Client.back_up_store)
    restore_store = _lift(Client.restore_store)
    machines = _lift(Client.machines)
    add_machine = _lift(Client.add_machine)
    update_machine = _lift(Client.update_machine)
    create_machine = _lift(Client.create_machine)
    remove_machine = _lift(Client.remove_machine)
    destroy_machine = _lift(Client.destroy_machine)
    move = _lift(Client.move)
    adoptable = _lift(Client.adoptable)
    adopt = _lift(Client.adopt)
    fork = _lift(Client.fork)
    steer = _lift(Client.steer)
    export = _lift(Client.export)
    import_bundle = _lift(Client.import_bundle)
    abandon_move = _lift(Client.abandon_move)
    sync = _lift(Client.sync)
    diff = _lift(Client.diff)
    gc = _lift(Client.gc)
    restore = _lift(Client.restore)
    discard = _lift(Client.discard)
    web_link = _lift(Client.web_link)
    sign_ins = _lift(Client.sign_ins)
    revoke_sign_in = _lift(Client.revoke_sign_in)
