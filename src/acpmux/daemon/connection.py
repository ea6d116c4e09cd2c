"""One client's connection: each call is checked against the method table, and given to its handler or its machine."""

from __future__ import annotations

import asyncio
import json
import logging
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec

from acpmux.chats.attention import needs
from acpmux.chats.feed import Subscription
from acpmux.daemon import callers, following
from acpmux.daemon.context import Context
from acpmux.daemon.editors.viewer import Editor
from acpmux.daemon.remote import routing
from acpmux.daemon.remote.forward import Forward
from acpmux.daemon.services import Services
from acpmux.daemon.terminal import Terminal
from acpmux.machines.directory import Directory
from acpmux.machines.link.lanes import Lane
from acpmux.machines.machine import Machine
from acpmux.store.recovery import damage
from acpmux.wire import methods
from acpmux.wire.errors import AcpmuxError, invalid, unknown_method
from acpmux.wire.framing import Json
from acpmux.wire.methods import Method
from acpmux.wire.methods import mail as mail_methods
from acpmux.wire.methods.environment import FromShell
from acpmux.wire.peer import Call, Peer

log = logging.getLogger(__name__)

_HIGH_WATER = 1 << 20
"""More than one read of a flood, or a client that keeps up would count as lagging, and be fed from the store."""


class Connection:
    def __init__(
        self,
        services: Services,
        peer: Peer,
        caller: callers.Caller,
        *,
        over_link: bool = False,
        origin: str | None = None,
    ) -> None:
        self.services = services
        self.peer = peer
        self.caller = caller
        self.over_link = self.greeted = over_link
        self.origin = origin
        """The daemon that dialed this one, on a lane of its link."""
        self.directory = Directory(services.roster, None if over_link else services.fleet)
        self.default_agent: str | None = None
        self.shell: FromShell | None = None
        self.editor = Editor(peer)
        self.attachments: dict[str, Subscription] = {}
        self.attached: dict[str, Callable[[], None]] = {}
        """The chats that it is attached to on any machine, each with what ends the news of its descendants."""
        self.forwards: dict[Machine, Forward] = {}
        self.terminal: Terminal | None = None
        self.on_close: list[Callable[[], object]] = []
        services.fleet.followers.add(self._follow)

    def _follow(self, chat_id: str) -> None:
        following.follow(self, chat_id)

    def called(self, call: Call, name: str, params: Any) -> None:
        try:
            result = self._dispatch(call, name, {} if params is None else params)
        except Exception as error:
            self._fail(call, name, error)
            return
        if asyncio.iscoroutine(result):
            # It runs on if the caller leaves: a stop or a removal must not end halfway.
            self.services.run(self._complete(call, name, result))
        elif result is not None:
            call.answer(result)

    async def _complete(self, call: Call, name: str, work: Awaitable[Any]) -> None:
        try:
            if (result := await work) is not None:
                call.answer(result)
        except Exception as error:
            self._fail(call, name, error)

    def _fail(self, call: Call, name: str, error: Exception) -> None:
        if isinstance(error, AcpmuxError):
            call.fail(error)
        elif damage.is_damage(error):
            call.fail(self.services.host.db.note_damage(error))
        elif isinstance(error, json.JSONDecodeError | UnicodeDecodeError):  # as a spoiled value in the store gives
            self.services.run(self._blame_store(call, name, error))
        else:
            call.fail(_bug(name, error))

    async def _blame_store(self, call: Call, name: str, error: Exception) -> None:
        db = self.services.host.db
        problem = await asyncio.to_thread(damage.find, db.path)
        call.fail(db.note_damage(problem) if problem else _bug(name, error))

    def _dispatch(self, call: Call, name: str, params: Any) -> Any:
        if not self.greeted and name not in (methods.INITIALIZE.name, methods.HELLO.name):
            raise AcpmuxError("frame.invalid", "Send initialize first.")
        if not (method := methods.METHODS.get(name)):
            raise unknown_method(name)
        if method is mail_methods.APP_REPLY and not isinstance(self.caller, callers.Person):
            raise AcpmuxError("reply.origin_refused", "Only the person may reply in a chat's place.")
        callers.check_method(self.caller, method, over_link=self.over_link)
        try:
            typed = msgspec.convert(params, method.params)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise invalid(f"Wrong parameters for {name}: {error}.") from None
        ctx = Context(self, call, method.access)
        if isinstance(self.caller, callers.DialedMachine) and getattr(typed, "session_id", None):
            ctx.directory = Directory(self.services.roster, self.services.fleet)  # a descendant may be on a third
        if (seconds := routing.startup_wait(ctx, method, typed)) is None:
            return self._route(ctx, method, params, typed)
        return self._route_once_dialed(seconds, ctx, method, params, typed)

    async def _route_once_dialed(self, seconds: float, *call: Any) -> Any:
        await self.services.fleet.first_dials(seconds)
        return await result if asyncio.iscoroutine(result := self._route(*call)) else result

    def _route(self, ctx: Context, method: Method[Any, Any], params: Json, typed: Any) -> Any:
        for hook in self.services.hooks.get(method.name, ()):
            hook(ctx, typed)
        if elsewhere := routing.elsewhere(ctx, method, typed):
            return routing.forward(ctx, method, params, elsewhere)
        return self.services.handlers[method.name](ctx, typed)

    def answered(self, message: Json) -> None:
        if isinstance(self.caller, callers.Person):
            self.editor.answered(message)
            for forward in self.forwards.values():
                forward.answered(message)

    def closed(self) -> None:
        self.services.fleet.followers.discard(self._follow)
        self.editor.close()
        for subscription in self.attachments.values():
            subscription.cancel()
        if isinstance(lane := self.peer.transport, Lane) and lane.cut_since and isinstance(self.caller, callers.Person):
            for chat in filter(None, map(self.services.roster.chats.get, {*self.attachments, *self.editor.viewers})):
                needs.lose_watcher(chat, lane.cut_since)
        for forward in self.forwards.values():
            forward.close()
        while self.attached:
            self.attached.popitem()[1]()
        while self.on_close:
            self.on_close.pop()()


def serve_socket(services: Services) -> Peer:
    def accept(peer: Peer) -> Connection:
        connected = peer.transport.get_extra_info("socket")
        peer.transport.set_write_buffer_limits(_HIGH_WATER)
        with suppress(OSError):  # macOS refuses once the client has gone
            connected.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _HIGH_WATER)
        return Connection(services, peer, callers.identify(connected, services.roster, services.terminals))

    return Peer(accept)


def serve_dialing(services: Services, daemon_id: str) -> Peer:
    nobody = callers.Stranger("The machine that dialed has named no caller.")
    return Peer(lambda peer: Connection(services, peer, nobody, over_link=True, origin=daemon_id))


def serve_dialed(services: Services, machine: Machine) -> Peer:
    return Peer(lambda peer: Connection(services, peer, callers.DialedMachine(machine), over_link=True))


def _bug(name: str, error: Exception) -> AcpmuxError:
    log.error("%s failed", name, exc_info=error)
    return AcpmuxError("internal", f"{name} failed: {error!r}. This is a bug; the daemon's log has more.")
