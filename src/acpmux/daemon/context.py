"""What a handler is, and what it works with."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, cast

import msgspec

from acpmux.chats.chat import Chat, in_progress
from acpmux.chats.family import Parent
from acpmux.daemon import callers
from acpmux.daemon.connection import Connection
from acpmux.machines.directory import AnyChat
from acpmux.store.variables import Shell
from acpmux.wire import framing
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods import Access, Method
from acpmux.wire.peer import Call, Inner

P = TypeVar("P", bound=msgspec.Struct)
R = TypeVar("R")

Handler = Callable[["Context", P], R | Awaitable[R | None] | None]
"""Returns the result, or None when it answers `Context.call` itself."""
Hook = Callable[["Context", Any], None]


class Handlers(dict[str, Handler[Any, Any]]):
    def __init__(self) -> None:
        super().__init__()
        self.hooks: list[tuple[str, Hook]] = []

    def before(self, *hooked: Method[Any, Any]) -> Callable[[Hook], Hook]:
        """Run this at every daemon that a call passes, whichever machine then answers it."""

        def register(hook: Hook) -> Hook:
            self.hooks += [(method.name, hook) for method in hooked]
            return hook

        return register

    def add(self, method: Method[P, R]) -> Callable[[Handler[P, R]], None]:
        return lambda handler: self.__setitem__(method.name, handler)


class Context:
    """What a handler works with."""

    def __init__(self, connection: Connection, call: Call, access: Access) -> None:
        self.connection = connection
        self.call = call
        self.services = connection.services
        self.host = connection.services.host
        self.roster = connection.services.roster
        self.directory = connection.directory
        self._access = access

    @property
    def by_person(self) -> bool:
        return isinstance(self.connection.caller, callers.Person)

    @property
    def agent(self) -> Parent | None:
        """The chat of the calling agent, here or on the machine that dialed."""
        match self.connection.caller:
            case callers.Agent(chat):
                return Parent.of(chat)
            case callers.DistantAgent(named):
                return named
            case callers.DialedMachine(machine, str(chat_id)):
                return Parent(chat_id, "deny-all", 1, machine.daemon_id)
        return None

    @property
    def own_chat(self) -> Chat | None:
        """The same, when it is on this machine."""
        return caller.chat if isinstance(caller := self.connection.caller, callers.Agent) else None

    async def shell(self) -> Shell | None:
        """The variables that the caller has named on this connection."""
        return await self.host.shell_of(self.connection.shell)

    async def ask(self, method: Method[Any, R], **params: Any) -> R:
        """Another call by the same caller, checked and routed like any."""
        inner = Inner(self.connection.peer, params)
        self.call.on_done(inner.withdraw)
        self.connection.called(inner, method.name, params)
        return cast(R, await inner.result())

    def say(self, text: str, done: int = 0, total: int = 0) -> None:
        """Report progress. A caller that has left, or does not read, misses it."""
        if not self.call.done and not self.connection.peer.congested:
            progress = {"text": text, "done": done, "total": total}
            self.connection.peer.write(framing.notification("_acpmux/progress", progress))

    def reaches(self, chat: AnyChat) -> bool:
        if isinstance(caller := self.connection.caller, callers.DialedMachine):
            return caller.chat_id in self.services.families.recorded_line(chat)[1:]
        return callers.reaches(caller, self._access, chat, self.directory)

    def any_chat(self, reference: str) -> AnyChat:
        """The chat that a parameter names, if this method reaches it for this caller."""
        if reference == "@" and not self.agent:
            raise AcpmuxError("chat.not_found", "@ is the caller's own chat, and this is not inside one.")
        try:
            chat = self.directory.find(self.agent.id if self.agent and reference == "@" else reference)
            if self.reaches(chat):
                return chat
        except AcpmuxError:
            if not isinstance(self.connection.caller, callers.DialedMachine):  # it may not learn what exists
                raise
        whose = "its descendants" if self._access is Access.DESCENDANTS else "its own chat and its descendants"
        raise callers.refused(f"An agent may do this only to {whose}, not to {reference}.")

    def chat(self, reference: str) -> Chat:
        """The same, for a handler. It meets another machine's chat only if that left after the call was routed."""
        if not isinstance(chat := self.any_chat(reference), Chat):
            raise in_progress(chat.name)
        return chat
