"""Tells each dialed machine how its chats' relatives on other machines stand, and of no other chat."""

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
from acpmux.wire.framing import Json
from acpmux.wire.methods import mail as mail_methods
from acpmux.wire.summaries import for_outsiders


class _Told:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.lane: Lane = link.open(dialing.LaneClient(lambda _: None, lambda: None))
        self.lane.write(framing.notification(methods.ACT_FOR.name, {}))
        self.chats: dict[str, FamilyFields] = {}
        self.tags: Json | None = None


class FamilyReporter:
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
        families, now = self._families, self._families.known.get(chat_id)
        if chat_id in families.children or any(each and (each.parent or each.tags) for each in (before, now)):
            self._soon(always=False)

    def _soon(self, *, always: bool) -> None:
        self._always |= always
        if not self._due and self._fleet.machines:
            self._due = asyncio.get_running_loop().call_soon(self._tell_all)

    def _grouped(self) -> list[list[AnyChat]]:
        families = self._families
        by_root: dict[str, list[AnyChat]] = {}
        members = families.children.keys() | {each for children in families.children.values() for each in children}
        for chat in filter(None, map(families.directory.get, members)):
            if not directory.is_record(chat):
                by_root.setdefault(families.recorded_line(chat)[-1], []).append(chat)
        return list(by_root.values())

    def _tell_all(self) -> None:
        always, self._always, self._due = self._always, False, None
        families, before, self._told = self._grouped(), self._told, {}
        for machine in self._fleet.machines.values():
            if (link := machine.link) and machine.can(mail_methods.KIN.capability):
                told = before[machine] if machine in before and before[machine].link is link else _Told(link)
                self._told[machine] = told
                self._tell(machine, told, families, always)

    def _tell(self, machine: Machine, told: _Told, families: list[list[AnyChat]], always: bool) -> None:
        theirs = machine.mirror.chats
        related = (family for family in families if any(chat.id in theirs for chat in family))
        kin = {chat.id: chat for family in related for chat in family if chat.id not in theirs}
        now = {chat_id: self._families.known[chat_id] for chat_id in kin}
        changed = [for_outsiders(directory.shown(kin[each])) for each in now if now[each] != told.chats.get(each)]
        homes = self._families.homes(machine=machine.name)
        chiefs = self._roster.chiefs.items()
        tags = {
            "chiefs": {each: its for each, its in chiefs if any(managers.presides(its, home) for home in homes)},
            "heldHomes": sorted(self._families.homes(held=True)),
        }
        removed = list(told.chats.keys() - now.keys())
        if always or changed or removed or tags != told.tags:
            params = {"host": socket.gethostname(), "changed": changed, "removed": removed, **tags}
            told.lane.write(framing.notification(mail_methods.KIN.name, params))
            told.chats, told.tags = now, tags
