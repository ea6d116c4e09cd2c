"""Every chat that a connection can name, on this machine and on those that it dials."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from acpmux.chats import family
from acpmux.chats.chat import Chat, not_found
from acpmux.chats.requests import open_requests
from acpmux.chats.roster import Roster
from acpmux.chats.summary import summary
from acpmux.machines.fleet import Fleet
from acpmux.machines.machine import Machine
from acpmux.machines.mirror import RemoteChat
from acpmux.wire import link, results
from acpmux.wire.errors import AcpmuxError, invalid

AnyChat = Chat | RemoteChat

_SHORTEST_PREFIX = 4
"""A shorter start of an id names no chat, so that a slip such as `rm a` removes nothing."""


def shown(chat: AnyChat) -> results.Chat:
    return summary(chat) if isinstance(chat, Chat) else chat.summary()


def pending(chat: AnyChat) -> list[results.Request]:
    return open_requests.pending(chat) if isinstance(chat, Chat) else chat.pending()


def machine_of(chat: AnyChat) -> str:
    return link.LOCAL if isinstance(chat, Chat) else chat.machine.name


def is_record(chat: AnyChat) -> bool:
    """Whether this is only the record that a chat left here when it moved to another machine."""
    return isinstance(chat, Chat) and not chat.whereabouts.is_owned


class Directory:
    """Finds the chat that a name, MACHINE/NAME, an id or the start of an id means."""

    def __init__(self, roster: Roster, fleet: Fleet | None) -> None:
        """A connection from another machine gets no fleet, so that its calls cannot go on to a third machine."""
        self._roster = roster
        self.fleet = fleet

    def __iter__(self) -> Iterator[AnyChat]:
        yield from self._roster.chats.values()
        if self.fleet:
            yield from self.fleet.chats()
            others: list[AnyChat] = [*self.fleet.relatives(), *self._roster.away.values()]
            yield from (chat for chat in others if self.get(chat.id) is chat)

    def get(self, chat_id: str) -> AnyChat | None:
        """The chat where it runs, or failing that the record that it left here."""
        if (chat := self._roster.chats.get(chat_id)) or not self.fleet:
            return chat
        kept = self._roster.away.get(chat_id)
        elsewhere = self.fleet.chat(chat_id) or self.fleet.relative(chat_id)
        return elsewhere or (kept if kept and kept.progress.last_seq else None)

    def find(self, reference: str) -> AnyChat:
        if chat := self.get(reference.lower()):
            return chat
        if kept := self._roster.away.get(reference):
            raise kept.transferred()
        where, _, name = reference.casefold().rpartition("/")

        def there(chats: Iterable[AnyChat]) -> list[AnyChat]:
            return [chat for chat in chats if not where or machine_of(chat).casefold() == where]

        found = there(self._named(name)) or there(chat for chat in self if chat.name.casefold() == name)
        if not found and len(name) >= _SHORTEST_PREFIX:
            found = there(chat for chat in self if chat.id.startswith(name))
        if len(found) > 1:
            addresses = ", ".join(chat.id if is_record(chat) else f"{machine_of(chat)}/{chat.name}" for chat in found)
            raise AcpmuxError("chat.ambiguous", f"{reference} could mean several chats. Name one: {addresses}")
        if not found:
            raise self._not_found(reference, where)
        return found[0]

    def _named(self, name: str) -> list[AnyChat]:
        """The live chats with this name. The records of chats that moved away are not among them."""
        found: list[AnyChat] = list(filter(None, [self._roster.named(name)]))
        if fleet := self.fleet:
            found += (chat for machine in fleet.machines.values() for chat in machine.mirror.named(name))
            relatives = (chat for dialer in fleet.dialers.values() for chat in dialer.mirror.named(name))
            found += (chat for chat in relatives if self.get(chat.id) is chat)
        return found

    def _not_found(self, reference: str, where: str) -> AcpmuxError:
        if where == link.LOCAL or not self.fleet:
            return not_found(reference)
        if not where or any(where == dialer.name.casefold() for dialer in self.fleet.dialers.values()):
            down = ", ".join(machine.name for machine in self.fleet.machines.values() if not machine.link)
            unless = f" It may be on a machine that does not answer: {down}." if down else ""
            return AcpmuxError("chat.not_found", not_found(reference).message + unless, sessionId=reference)
        try:
            machine = self.fleet.find(where)
        except AcpmuxError as error:
            return AcpmuxError("chat.not_found", error.message, sessionId=reference)
        return not_found(reference) if machine.link else machine.unreachable()

    def machine(self, name: str) -> Machine:
        if not self.fleet:
            raise invalid("A call from another machine cannot go on to a third.")
        return self.fleet.find(name)

    def ancestors(self, chat: AnyChat) -> list[str]:
        return family.ancestors(self.get, chat)

    def descendants(self, chat_id: str) -> list[AnyChat]:
        return [chat for chat in self if chat.parent and chat_id in self.ancestors(chat)]
