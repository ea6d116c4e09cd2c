"""The two ends of a move or a sync. Either may be this machine or a linked one, and the driver need not know which."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import nullcontext
from typing import Any, Protocol, TypeVar, cast

import msgspec

from acpmux.chats.host import Host
from acpmux.chats.roster import Roster
from acpmux.machines.fleet import Fleet
from acpmux.machines.link import streams
from acpmux.machines.machine import Machine
from acpmux.moves.destination import Destination
from acpmux.moves.folder_steps import FolderSteps
from acpmux.moves.source import Source
from acpmux.moves.steps import Say, StepContext
from acpmux.store.database import StoreUnavailable
from acpmux.wire import link
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json
from acpmux.wire.methods import OWNERSHIP, Method
from acpmux.wire.methods import moves as methods
from acpmux.wire.methods.moves import ReceivedFolder

R = TypeVar("R")
S = TypeVar("S")

_BLOCKED = {"team": "agent_session.team_vm_blocked", "unverified": "agent_session.host_unverified"}


def _quiet(doing: str, done: int, total: int) -> None:
    pass


class End(Protocol):
    name: str
    daemon_id: str

    async def call(
        self, method: Method[Any, R], params: Json, say: Say = _quiet, stream: socket.socket | None = None
    ) -> R:
        """It closes `stream`."""

    async def check_ownership(self) -> None: ...


class LocalEnd:
    name = link.LOCAL

    def __init__(self, host: Host, roster: Roster) -> None:
        self._host = host
        self.daemon_id = host.db.meta("daemon_id")
        self.folders = folders = FolderSteps(host, roster)
        source, destination = Source(host, roster), Destination(host, roster, folders)
        self._steps: dict[Method[Any, Any], Callable[[Any, StepContext], Awaitable[Any]]] = {
            methods.FOLDER_SEND: folders.send,
            methods.FOLDER_RECEIVE: destination.receive_folder,
            methods.FOLDER_UNDO: folders.undo,
            methods.OFFER: source.offer,
            methods.CHECK: destination.check,
            methods.FREEZE: source.freeze,
            methods.INTERRUPT: source.interrupt,
            methods.SEND_CHATS: source.send,
            methods.TAKE_CHATS: destination.take,
            methods.LOAD: destination.load,
            methods.ADOPT: destination.adopt,
            methods.VERDICT: destination.verdict,
            methods.THAW: source.thaw,
            methods.RELEASE: source.release,
            methods.DELIVER: destination.deliver,
            methods.DELIVERED: source.delivered,
        }

    async def run(self, method: Method[Any, R], params: Any, io: StepContext) -> R:
        with io.given_stream or nullcontext():
            try:
                # A task of its own, which a discard can end without ending its caller.
                result: R = await asyncio.ensure_future(self._steps[method](params, io))
            except OSError as error:
                raise StoreUnavailable(error.filename or self._host.home.state, error) from None
        return result

    async def call(
        self, method: Method[Any, R], params: Json, say: Say = _quiet, stream: socket.socket | None = None
    ) -> R:
        try:
            typed = msgspec.convert(params, method.params)
        except msgspec.ValidationError as error:  # they hold what the other end said
            raise AcpmuxError("machine.error", f"The other machine's answer is unreadable: {error}.") from None
        return await self.run(method, typed, StepContext(say, own_person=True, given_stream=stream))

    async def check_ownership(self) -> None:
        """The person is at this one."""


class RemoteEnd:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.name = machine.name
        self.daemon_id = machine.daemon_id or ""

    async def call(
        self, method: Method[Any, R], params: Json, say: Say = _quiet, stream: socket.socket | None = None
    ) -> R:
        if not stream:
            return await self._machine.ask(method, params, say)
        async with streams.carried(self._machine, stream) as stream_id:
            result = await self._machine.ask(method, params | {"streamId": stream_id}, say)
        if method is methods.FOLDER_RECEIVE:
            folder = cast(ReceivedFolder, result)
            folder["warnings"] = [link.advice_for(self.name, each) for each in folder["warnings"]]
        return result

    async def check_ownership(self) -> None:
        await self._machine.reach()
        self._machine.check_capability(methods.SYNC_FORMAT)
        said = await self._machine.ask(OWNERSHIP, {})
        if reason := _BLOCKED.get(said["kind"]):
            what = "is a team's" if said["kind"] == "team" else "cannot be verified as yours"
            message = f"{self.name} {what}, so no chat or folder is copied to or from it. {said['why'] or ''}"
            raise AcpmuxError(reason, message.strip())


def choose(fleet: Fleet, name: str | None) -> RemoteEnd:
    """The machine that is named, or else a personal one with a live link, in the order in which they were added."""
    if name:
        return RemoteEnd(fleet.find(name))

    def rank(machine: Machine) -> tuple[bool, bool]:
        linked = machine.record.linked
        return not linked or linked["ownership"]["kind"] != "personal", not machine.link

    if not fleet.machines:
        raise AcpmuxError("machine.none", "There is no other machine. `acpmux machine add` adds one.")
    return RemoteEnd(min(fleet.machines.values(), key=rank))


async def joined(
    sender: Callable[[socket.socket], Coroutine[Any, Any, S]],
    receiver: Callable[[socket.socket], Coroutine[Any, Any, R]],
) -> tuple[S, R]:
    """Run two steps with a stream between them. If both fail, the one that knows why is raised."""
    first, second = socket.socketpair()
    sent, received = await asyncio.gather(sender(first), receiver(second), return_exceptions=True)
    if isinstance(sent, BaseException) or isinstance(received, BaseException):
        errors = [each for each in (received, sent) if isinstance(each, BaseException)]
        raise min(errors, key=lambda error: isinstance(error, AcpmuxError) and error.reason == "sync.cut")
    return sent, received
