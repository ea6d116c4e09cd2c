"""How a handler is declared, and the `Context` that it is called with."""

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
"""A handler returns the call's result, or None if it answers `Context.call` itself."""
Hook = Callable[["Context", Any], None]


class Handlers(dict[str, Handler[Any, Any]]):
    """One module's handlers, by the name of their method, and its hooks."""

    def __init__(self) -> None:
        super().__init__()
        self.hooks: list[tuple[str, Hook]] = []

    def before(self, *hooked: Method[Any, Any]) -> Callable[[Hook], Hook]:
        """Register a hook, which runs on every daemon that a call passes, whichever machine then answers it."""

        def register(hook: Hook) -> Hook:
            self.hooks += [(method.name, hook) for method in hooked]
            return hook

        return register

    def add(self, method: Method[P, R]) -> Callable[[Handler[P, R]], None]:
        """Register the handler of a method. It runs only on the machine that answers the call."""
        return lambda handler: self.__setitem__(method.name, handler)


class Context:
    """One call in progress: who is calling, what the caller may reach, and the daemon's objects."""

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
        """The chat of the calling agent, on whichever machine, or None if the caller is not an agent."""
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
        """The chat of the calling agent, if it is on this machine."""
        caller = self.connection.caller
        return caller.chat if isinstance(caller, callers.Agent) else None

    async def shell(self) -> Shell | None:
        """The shell variables that the caller has sent on this connection, if any."""
        return await self.host.shell_of(self.connection.shell)

    async def ask(self, method: Method[Any, R], **params: Any) -> R:
        """Make another call as the same caller. It is checked and routed like a call from the client."""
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
        """Whether the caller may use this method on that chat."""
        caller = self.connection.caller
        if isinstance(caller, callers.DialedMachine):
            return caller.chat_id in self.services.families.recorded_line(chat)[1:]
        return callers.reaches(caller, self._access, chat, self.directory)

    def any_chat(self, reference: str) -> AnyChat:
        """Find the chat that a parameter names, on any machine. Refuses one that the caller does not reach."""
        if reference == "@" and not self.agent:
            raise AcpmuxError("chat.not_found", "@ is the caller's own chat, and this is not inside one.")
        try:
            chat = self.directory.find(self.agent.id if self.agent and reference == "@" else reference)
            if self.reaches(chat):
                return chat
        except AcpmuxError:
            # A dialed machine gets the refusal below instead, so that it cannot learn which chats exist.
            if not isinstance(self.connection.caller, callers.DialedMachine):
                raise
        whose = "its descendants" if self._access is Access.DESCENDANTS else "its own chat and its descendants"
        raise callers.refused(f"An agent may do this only to {whose}, not to {reference}.")

    def chat(self, reference: str) -> Chat:
        """Like `any_chat`, for a handler that needs the chat to be on this machine.

        A call about another machine's chat is routed there, so this meets one only if the chat has just moved.
        """
        chat = self.any_chat(reference)
        if not isinstance(chat, Chat):
            raise in_progress(chat.name)
        return chat
