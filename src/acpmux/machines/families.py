"""Families and Chiefs across machines, kept up as chats change, so that nothing has to walk every chat."""

from __future__ import annotations

from typing import NamedTuple

from acpmux.chats import managers
from acpmux.chats.chat import Chat
from acpmux.chats.roster import Roster
from acpmux.machines import directory
from acpmux.machines.directory import AnyChat, Directory
from acpmux.machines.fleet import Fleet
from acpmux.wire.results import Policy
from acpmux.wire.signals import Signal


class FamilyFields(NamedTuple):
    """What a chat's relatives are told of at once."""

    parent: str | None
    status: str
    name: str
    machine: str
    tags: dict[str, str]
    policy: Policy
    held_mail: int


def _essence(chat: AnyChat) -> FamilyFields:
    if isinstance(chat, Chat):
        tags, policy, held = chat.record.tags, chat.record.policy, chat.record.held_mail
    else:
        tags, policy, held = chat.last_seen["tags"], chat.last_seen["policy"], chat.last_seen.get("heldMail", 0)
    return FamilyFields(chat.parent, chat.status, chat.name, directory.machine_of(chat), tags, policy, held)


class Families:
    def __init__(self, roster: Roster, fleet: Fleet) -> None:
        self._roster = roster
        self._fleet = fleet
        self.directory = Directory(roster, fleet)
        self.known: dict[str, FamilyFields] = {}
        self.children: dict[str, set[str]] = {}
        self.holding: set[str] = set()
        """The chats for which mail is held."""
        self._tagged: dict[str, dict[str, str]] = {}
        """The tags of Chiefs and of the chats that they manage."""
        self.changed: Signal[str, FamilyFields | None] = Signal()
        """The chat with this id has changed. The second argument is how it was before, or None if it is new."""
        for chat in self.directory:
            self.on_change(chat.id)
        self.gather_chiefs()

    def on_local_change(self, chat: Chat) -> None:
        self.on_change(chat.id)

    def on_change(self, chat_id: str) -> None:
        chat = self.directory.get(chat_id)
        before, now = self.known.get(chat_id), _essence(chat) if chat else None
        if now == before:
            return
        if before and before.parent and not (now and now.parent == before.parent):
            self.children[before.parent].discard(chat_id)
            if not self.children[before.parent]:
                del self.children[before.parent]
        if now and now.parent:
            self.children.setdefault(now.parent, set()).add(chat_id)
        if now:
            self.known[chat_id] = now
        else:
            del self.known[chat_id]
        (self.holding.add if now and now.held_mail else self.holding.discard)(chat_id)
        tags = now.tags if now and not now.tags.keys().isdisjoint((managers.CHIEF_TAG, managers.UNDER_TAG)) else None
        if tags != self._tagged.pop(chat_id, None) or tags:
            self._tagged |= {chat_id: tags} if tags else {}
            self.gather_chiefs()
        self.changed.emit(chat_id, before)

    def gather_chiefs(self) -> None:
        chiefs = {each: home for dialer in self._fleet.dialers.values() for each, home in dialer.record.chiefs.items()}
        chiefs = {each: home for each, home in chiefs.items() if each not in self._roster.chats}
        chiefs |= {each: tags[managers.CHIEF_TAG] for each, tags in self._tagged.items() if managers.CHIEF_TAG in tags}
        self._roster.set_chiefs(chiefs, affected=list(self._tagged))

    def homes(self, *, machine: str | None = None, held: bool = False) -> set[str]:
        """Those whose Chiefs manage a chat: one on that machine, or one that is taken over."""
        tagged = (tags for each, tags in self._tagged.items() if machine in (None, self.known[each].machine))
        found = {managers.home_of(tags) for tags in tagged if not held or managers.HOLD_TAG in tags}
        return {home for home in found if home is not None}

    def is_needed_chief(self, chief: str | None) -> bool:
        """Whether a chat with this Chief tag manages one that is taken over, on any machine."""
        told = (home for dialer in self._fleet.dialers.values() for home in dialer.record.held_homes)
        return any(managers.presides(chief, home) for home in (*self.homes(held=True), *told))

    def descendants(self, chat_id: str) -> list[AnyChat]:
        """Oldest generation first. A loop of links ends."""
        line, seen = [chat_id], {chat_id}
        for each in line:
            line += sorted(self.children.get(each, set()) - seen)
            seen |= self.children.get(each, set())
        return list(filter(None, map(self.directory.get, line[1:])))

    def _is_recorded(self, child: AnyChat, parent: AnyChat) -> bool:
        """Whether this daemon has more than another machine's word that its chat is this one's parent."""
        if isinstance(parent, Chat) or self._fleet.addressee(parent.id) is parent.machine:
            return True
        if isinstance(child, Chat):
            return child.record.origin == parent.machine.daemon_id
        return child.machine is parent.machine

    def recorded_line(self, chat: AnyChat) -> list[str]:
        """The chat and its ancestors, as far as a dialed machine may build on them."""
        line = [chat.id]
        while (parent := self.directory.get(chat.parent or "")) and parent.id not in line:
            if not self._is_recorded(chat, parent):
                break
            line.append((chat := parent).id)
        return line

    def are_family(self, first: AnyChat, second: AnyChat) -> bool:
        return not set(self.recorded_line(first)).isdisjoint(self.recorded_line(second))
