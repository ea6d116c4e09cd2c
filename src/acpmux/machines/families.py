"""An index of who is whose child, and of the Chiefs, across all machines.

It is updated as chats change, so that nothing has to walk every chat. chats/managers.py says what a Chief is.
"""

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
    """The facts about a chat whose change its relatives are told of at once."""

    parent: str | None
    status: str
    name: str
    machine: str
    tags: dict[str, str]
    policy: Policy
    held_mail: int


def _family_fields(chat: AnyChat) -> FamilyFields:
    if isinstance(chat, Chat):
        tags = chat.record.tags
        policy = chat.record.policy
        held_mail = chat.record.held_mail
    else:
        tags = chat.last_seen["tags"]
        policy = chat.last_seen["policy"]
        held_mail = chat.last_seen.get("heldMail", 0)
    return FamilyFields(chat.parent, chat.status, chat.name, directory.machine_of(chat), tags, policy, held_mail)


class Families:
    """The parent links and Chief tags of every chat that this daemon knows of."""

    def __init__(self, roster: Roster, fleet: Fleet) -> None:
        self._roster = roster
        self._fleet = fleet
        self.directory = Directory(roster, fleet)
        self.known: dict[str, FamilyFields] = {}
        self.children: dict[str, set[str]] = {}
        self.holding: set[str] = set()
        """The ids of the chats for which mail is held."""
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
        """Bring the index up to date with one chat, and announce the change if it matters to its relatives."""
        chat = self.directory.get(chat_id)
        before = self.known.get(chat_id)
        now = _family_fields(chat) if chat else None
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
        if now and now.held_mail:
            self.holding.add(chat_id)
        else:
            self.holding.discard(chat_id)
        was_tagged = self._tagged.pop(chat_id, None) is not None
        if now and (managers.CHIEF_TAG in now.tags or managers.UNDER_TAG in now.tags):
            self._tagged[chat_id] = now.tags
        if was_tagged or chat_id in self._tagged:
            self.gather_chiefs()
        self.changed.emit(chat_id, before)

    def gather_chiefs(self) -> None:
        """Give the roster every known Chief: the tagged chats, and those that dialing machines have told of."""
        chiefs: dict[str, str] = {}
        for dialer in self._fleet.dialers.values():
            for chat_id, group in dialer.record.chiefs.items():
                if chat_id not in self._roster.chats:
                    chiefs[chat_id] = group
        for chat_id, tags in self._tagged.items():
            if managers.CHIEF_TAG in tags:
                chiefs[chat_id] = tags[managers.CHIEF_TAG]
        self._roster.set_chiefs(chiefs, affected=list(self._tagged))

    def groups(self, *, machine: str | None = None, taken_over: bool = False) -> set[str]:
        """The groups whose Chiefs manage some chat. The options count only a machine's chats, or those taken over."""
        tagged = (tags for chat_id, tags in self._tagged.items() if machine in (None, self.known[chat_id].machine))
        found = {managers.group_of(tags) for tags in tagged if not taken_over or managers.TAKE_OVER_TAG in tags}
        return {group for group in found if group is not None}

    def is_needed_chief(self, chief: str | None) -> bool:
        """Whether a chat with this Chief tag manages one that is taken over, on any machine."""
        told = (group for dialer in self._fleet.dialers.values() for group in dialer.record.held_homes)
        return any(managers.presides(chief, group) for group in (*self.groups(taken_over=True), *told))

    def descendants(self, chat_id: str) -> list[AnyChat]:
        """A chat's descendants, oldest generation first. Each is listed once, even if parent links loop."""
        line = [chat_id]
        seen = {chat_id}
        for parent_id in line:  # the list grows while it is walked
            children = self.children.get(parent_id, set())
            line += sorted(children - seen)
            seen |= children
        return list(filter(None, map(self.directory.get, line[1:])))

    def _is_recorded(self, child: AnyChat, parent: AnyChat) -> bool:
        """Whether this daemon can trust that parent link, as opposed to having only one machine's word for it."""
        if isinstance(parent, Chat) or self._fleet.addressee(parent.id) is parent.machine:
            return True
        if isinstance(child, Chat):
            return child.record.origin == parent.machine.daemon_id
        return child.machine is parent.machine

    def recorded_line(self, chat: AnyChat) -> list[str]:
        """The ids of a chat and its ancestors, up to the first parent link that this daemon cannot trust."""
        line = [chat.id]
        while (parent := self.directory.get(chat.parent or "")) and parent.id not in line:
            if not self._is_recorded(chat, parent):
                break
            line.append(parent.id)
            chat = parent
        return line

    def are_family(self, first: AnyChat, second: AnyChat) -> bool:
        return not set(self.recorded_line(first)).isdisjoint(self.recorded_line(second))
