"""The two ends of a move or a sync. Either may be this machine or a linked one, and the driver need not know which."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Callable, Coroutine
from contextlib import nullcontext
from functools import partial
from typing import Any, Protocol, TypeVar

import msgspec

from acpmux.chats.host import Host
from acpmux.chats.roster import Roster
from acpmux.machines.fleet import Fleet
from acpmux.machines.link import streams
from acpmux.machines.machine import Machine
from acpmux.moves import steps
from acpmux.moves.destination import Destination
from acpmux.moves.folder_steps import FolderSteps
from acpmux.moves.source import Source
from acpmux.moves.step_context import Say, StepContext, say_nothing
from acpmux.moves.steps import Step
from acpmux.store.database import StoreUnavailable
from acpmux.wire import link
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods import OWNERSHIP
from acpmux.wire.methods import moves as methods

P = TypeVar("P", bound=msgspec.Struct)
R = TypeVar("R")
S = TypeVar("S")

_BLOCKED = {
    "team": ("agent_session.team_vm_blocked", "is a team's"),
    "unverified": ("agent_session.host_unverified", "cannot be verified as yours"),
}


class End(Protocol):
    """A machine that takes steps."""

    name: str
    daemon_id: str

    async def call(self, step: Step[P, R], params: P, say: Say = say_nothing, stream: socket.socket | None = None) -> R:
        """Take a step at this end. `stream` is closed when the step is over."""

    async def check_ownership(self) -> None:
        """Refuse a machine that is not known to be the person's own."""


class LocalEnd:
    """This machine as an end."""

    name = link.LOCAL

    def __init__(self, host: Host, roster: Roster) -> None:
        self._host = host
        self.daemon_id = host.db.meta("daemon_id")
        self.folders = FolderSteps(host, roster)
        self._roles = steps.Roles(Source(host, roster), Destination(host, roster, self.folders), self.folders)

    async def run(self, step: Step[P, R], params: P, context: StepContext) -> R:
        """Take a step whose parameters have been validated, for this daemon's driver or for another's."""
        function = step.function_of(self._roles)
        with context.given_stream or nullcontext():
            try:
                # The step gets a task of its own, so that a discard can cancel it without cancelling its caller.
                return await asyncio.ensure_future(function(params, context))
            except OSError as error:
                raise StoreUnavailable(error.filename or self._host.home.state, error) from None

    async def call(self, step: Step[P, R], params: P, say: Say = say_nothing, stream: socket.socket | None = None) -> R:
        # The parameters repeat what the other end said, and ids in them become paths. Making a struct checks
        # nothing, so they are validated here as they would be if they had come over a link.
        try:
            checked = msgspec.convert(msgspec.to_builtins(params), step.method.params)
        except msgspec.ValidationError as error:
            raise AcpmuxError("machine.error", f"The other machine's answer is unreadable: {error}.") from None
        return await self.run(step, checked, StepContext(say, own_person=True, given_stream=stream))

    async def check_ownership(self) -> None:
        """This machine needs no check, since the person is at it."""


class RemoteEnd:
    """A linked machine as an end."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.name = machine.name
        self.daemon_id = machine.daemon_id or ""

    async def call(self, step: Step[P, R], params: P, say: Say = say_nothing, stream: socket.socket | None = None) -> R:
        sent = msgspec.to_builtins(params)
        if not stream:
            return await self._machine.ask(step.method, sent, say)
        async with streams.carried(self._machine, stream) as stream_id:
            return await self._machine.ask(step.method, sent | {"streamId": stream_id}, say)

    async def check_ownership(self) -> None:
        await self._machine.reach()
        self._machine.check_capability(methods.SYNC_FORMAT)
        ownership = await self._machine.ask(OWNERSHIP, {})
        if ownership["kind"] in _BLOCKED:
            reason, what = _BLOCKED[ownership["kind"]]
            message = f"{self.name} {what}, so no chat or folder is copied to or from it. {ownership['why'] or ''}"
            raise AcpmuxError(reason, message.strip())


def choose(fleet: Fleet, name: str | None) -> RemoteEnd:
    """The machine that is named. With no name, the first that was added, preferring a personal one and a live link."""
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
    """Run two steps with a stream between them.

    When one fails, the other usually sees only that the stream was cut. The error with the true cause is raised.
    """
    first, second = socket.socketpair()
    sent, received = await asyncio.gather(sender(first), receiver(second), return_exceptions=True)
    if isinstance(sent, BaseException) or isinstance(received, BaseException):
        errors = [result for result in (received, sent) if isinstance(result, BaseException)]
        raise min(errors, key=lambda error: isinstance(error, AcpmuxError) and error.reason == "sync.cut")
    return sent, received


async def copy_folder(
    sender: End, send: methods.SendFolder, receiver: End, receive: methods.ReceiveFolder, say: Say
) -> tuple[methods.SentFolder, methods.ReceivedFolder]:
    """Copy a folder between two ends. The commands in the receiver's warnings are reworded to work from here."""
    sent, received = await joined(
        partial(sender.call, steps.FOLDER_SEND, send, say),
        partial(receiver.call, steps.FOLDER_RECEIVE, receive, say),
    )
    if isinstance(receiver, RemoteEnd):
        received["warnings"] = [link.advice_for(receiver.name, warning) for warning in received["warnings"]]
    return sent, received


def left_behind(sent: methods.SentFolder, received: methods.ReceivedFolder) -> list[methods.Left]:
    """The files that either end left out of a copy, each once."""
    return sent["left"] + [file for file in received["left"] if file not in sent["left"]]
