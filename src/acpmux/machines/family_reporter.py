"""Tells each dialed machine about the relatives that its chats have on other machines, and about no other chat."""

from __future__ import annotations

import asyncio
import socket

from acpmux.chats import managers
from acpmux.chats.roster import Roster
from acpmux.machines import directory
from acpmux.machines.directory import AnyChat
from acpmux.machines.families import Families, FamilyFields
from acpmux.machines.fleet import Fleet
from acpmux.machines.link import dialing
from acpmux.machines.link.lanes import Lane, Link
from acpmux.machines.machine import Machine
from acpmux.wire import framing, methods
from acpmux.wire.display.summaries import for_outsiders
from acpmux.wire.framing import Json
from acpmux.wire.methods import mail as mail_methods


class _Told:
    """What one machine has been told over its present link."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self.lane: Lane = link.open(dialing.LaneClient(lambda _: None, lambda: None))
        self.lane.write(framing.notification(methods.ACT_FOR.name, {}))
        self.chats: dict[str, FamilyFields] = {}
        self.tags: Json | None = None


class FamilyReporter:
    """Sends each linked machine what has changed, at most once for each turn of the event loop."""

    def __init__(self, roster: Roster, fleet: Fleet, families: Families) -> None:
        self._roster = roster
        self._fleet = fleet
        self._families = families
        self._told: dict[Machine, _Told] = {}
        self._due: asyncio.Handle | None = None
        self._always = False

    def report_anew(self) -> None:
        """Report even if nothing is new, because mail that waits there for a third machine may now get through."""
        self._soon(always=True)

    def on_family_change(self, chat_id: str, before: FamilyFields | None) -> None:
        now = self._families.known.get(chat_id)
        has_parent_or_tags = any(fields and (fields.parent or fields.tags) for fields in (before, now))
        if has_parent_or_tags or chat_id in self._families.children:
            self._soon(always=False)

    def _soon(self, *, always: bool) -> None:
        self._always |= always
        if not self._due and self._fleet.machines:
            self._due = asyncio.get_running_loop().call_soon(self._tell_all)

    def _grouped(self) -> list[list[AnyChat]]:
        """The chats that have a parent or a child, as one list for each family."""
        families = self._families
        by_root: dict[str, list[AnyChat]] = {}
        members = families.children.keys() | {child for children in families.children.values() for child in children}
        for chat in filter(None, map(families.directory.get, members)):
            if not directory.is_record(chat):
                by_root.setdefault(families.recorded_line(chat)[-1], []).append(chat)
        return list(by_root.values())

    def _tell_all(self) -> None:
        always = self._always
        self._always = False
        self._due = None
        families = self._grouped()
        before = self._told
        self._told = {}
        for machine in self._fleet.machines.values():
            link = machine.link
            if link and machine.can(mail_methods.KIN.capability):
                told = before[machine] if machine in before and before[machine].link is link else _Told(link)
                self._told[machine] = told
                self._tell(machine, told, families, always)

    def _tell(self, machine: Machine, told: _Told, families: list[list[AnyChat]], always: bool) -> None:
        theirs = machine.mirror.chats
        related = (family for family in families if any(chat.id in theirs for chat in family))
        kin = {chat.id: chat for family in related for chat in family if chat.id not in theirs}
        now = {chat_id: self._families.known[chat_id] for chat_id in kin}
        changed = [
            for_outsiders(directory.shown(chat)) for chat in kin.values() if now[chat.id] != told.chats.get(chat.id)
        ]
        groups = self._families.groups(machine=machine.name)
        chiefs = {
            chat_id: tag
            for chat_id, tag in self._roster.chiefs.items()
            if any(managers.presides(tag, group) for group in groups)
        }
        tags = {
            "chiefs": chiefs,
            "heldHomes": sorted(self._families.groups(taken_over=True)),
        }
        removed = list(told.chats.keys() - now.keys())
        if always or changed or removed or tags != told.tags:
            params = {"host": socket.gethostname(), "changed": changed, "removed": removed, **tags}
            told.lane.write(framing.notification(mail_methods.KIN.name, params))
            told.chats = now
            told.tags = tags
