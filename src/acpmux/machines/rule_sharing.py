"""Gives each dialed machine the rules for its chats, which it keeps and follows while this machine is off.

A machine is sent all of its rules at once, in place of those that it had. So a removal is no special case, and nothing
is queued while a link is down. It gets a project's rules only if it shows that it has a copy of that project, and they
name its own folder. Nothing that a machine answers here adds a rule.
"""

from __future__ import annotations

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import PurePath

import msgspec
from msgspec.structs import replace

from acpmux.chats.host import Host
from acpmux.chats.projects import project_file
from acpmux.chats.roster import Roster
from acpmux.folders import projects
from acpmux.folders.projects import SyncedFolder
from acpmux.machines.fleet import Fleet
from acpmux.machines.link.lanes import Link
from acpmux.machines.machine import Machine
from acpmux.machines.retries import Retries
from acpmux.store.rules import covers
from acpmux.store.trust import TrustedFiles
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods import rules as methods
from acpmux.wire.methods.projects import TrustedFile
from acpmux.wire.methods.rules import Share, StoredRule

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 5
"""A command waits this long for a machine to take a change. The sharing goes on after that."""


async def synced_folders(host: Host, roster: Roster) -> list[SyncedFolder]:
    """This machine's synced folders. A chat's own worktree has the project that the chat has."""
    records = [chat.record for chat in (*roster.chats.values(), *roster.away.values())]
    known = {record.worktree[0]: record.project for record in records if record.worktree and record.project}
    return await asyncio.to_thread(projects.synced_folders, host.home.folders, known)


class RuleSharer:
    """Keeps the dialed machines' rules up to date, with one exchange at a time for each machine."""

    def __init__(self, host: Host, roster: Roster, fleet: Fleet) -> None:
        self._host = host
        self._roster = roster
        self._fleet = fleet
        self._locks: dict[Machine, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._sent: dict[Machine, tuple[Link | None, Share]] = {}
        self._attempts: set[asyncio.Task[bool]] = set()
        self._retries: Retries[Machine] = Retries(self._retry)

    def on_linking(self) -> None:
        """Share with every machine whose link is new."""
        for machine in self._fleet.machines.values():
            link, _ = self._sent.get(machine, (None, None))
            if machine.unconfirmed is not None or link is not machine.link:
                self._start(machine)

    async def share_all(self) -> list[Machine]:
        """Share with every machine. Returns those that lack something now, which get it as soon as they can."""
        attempts = {machine: self._start(machine) for machine in self._fleet.machines.values() if machine.daemon_id}
        if attempts:
            await asyncio.wait(attempts.values(), timeout=_PATIENCE_SECONDS)
        return [machine for machine, attempt in attempts.items() if not (attempt.done() and attempt.result())]

    async def share_with(self, *daemon_ids: str) -> None:
        """Share with those of these daemons that this one dials, or raise why that failed."""
        for machine in filter(None, map(self._fleet.with_id, daemon_ids)):
            if machine.can(methods.SHARE.capability):
                await self._exchange(machine)

    def _start(self, machine: Machine) -> asyncio.Task[bool]:
        attempt = asyncio.create_task(self._attempt(machine))
        self._attempts.add(attempt)
        attempt.add_done_callback(self._attempts.discard)
        return attempt

    def _retry(self, machine: Machine) -> None:
        self._start(machine)

    async def _attempt(self, machine: Machine) -> bool:
        """Share with a machine if its link is up. Returns whether it has all its rules."""
        if not machine.link or not machine.can(methods.SHARE.capability):
            _, sent = self._sent.get(machine, (None, None))
            return sent == self._share_for(machine)
        try:
            await self._exchange(machine)
        except AcpmuxError as error:
            log.warning("%s did not take its rules: %s", machine.name, error.message)
            self._retries.failed(machine)
            return False
        self._retries.forget(machine)
        return True

    async def _exchange(self, machine: Machine) -> None:
        async with self._locks[machine]:
            if machine.record.copies or machine.mirror.chats:
                await self._send(machine)  # first, so that it arrives before the prompts that waited for the link
            copies = await machine.ask(methods.COPIES, {})
            self._note_copies(machine, copies["copies"], await synced_folders(self._host, self._roster))
            await self._send(machine)

    async def _send(self, machine: Machine) -> None:
        sending = machine.link, self._share_for(machine)
        if self._sent.get(machine) != sending:
            self._sent.pop(machine, None)  # if the answer is lost, it is not known what the machine has
            await machine.ask(methods.SHARE, msgspec.to_builtins(sending[1]))
            self._sent[machine] = sending

    def _note_copies(self, machine: Machine, copies: list[tuple[str, str]], own: list[SyncedFolder]) -> None:
        """Store which of a machine's projects are copies of which here."""
        counterparts: dict[str, str] = {}
        landed: dict[str, str] = {}
        # Of several copies here, the person's own folder counts.
        by_key = {folder.key: folder for folder in sorted(own, key=lambda f: (bool(f.project), not f.is_landing))}
        for key, far_root in copies:
            folder = by_key.get(key)
            if not folder:
                continue
            # A worktree that has been removed no longer shows whose it was.
            root = folder.project or machine.record.projects.get(far_root)
            if root:
                counterparts.setdefault(far_root, root)
            if root and folder.is_landing:
                landed[far_root] = root
        # A rule for a project that was only on that machine follows it into the copy that acpmux has made here. It
        # never follows into a folder of the person's own, or the machine could choose where its rules hold.
        far_rules = [rule for rule in self._host.rules.own() if rule.daemon_id == machine.daemon_id]
        moved = [
            replace(rule, project=landed[rule.project], daemon_id=None) for rule in far_rules if rule.project in landed
        ]
        if moved:
            self._host.rules.put(moved)
        if not machine.removed:
            machine.update(copies=copies, projects=counterparts)

    def _roots_for(self, rule: StoredRule, machine: Machine) -> Iterable[str]:
        """The roots of the projects on a machine in which a project's rule holds."""
        if rule.daemon_id is None:
            return [far_root for far_root, root in machine.record.projects.items() if covers(rule, root)]
        if rule.daemon_id == machine.daemon_id:
            return [str(rule.project)]
        home = self._fleet.with_id(rule.daemon_id)
        keys = {key for key, root in home.record.copies if root == rule.project} if home else set()
        return sorted({far_root for key, far_root in machine.record.copies if key in keys})

    def _rules_for(self, machine: Machine, chat_ids: set[str]) -> Iterator[StoredRule]:
        for rule in self._host.rules.own():
            if rule.project:
                yield from (replace(rule, project=root, daemon_id=None) for root in self._roots_for(rule, machine))
            elif not rule.chat or rule.chat in chat_ids:
                yield rule

    def _trusted_for(self, machine: Machine) -> Iterator[TrustedFile]:
        """The trusted files of the projects that a machine has, and of those around them."""
        for file in TrustedFiles(self._host.db).all():
            for far_root, root in machine.record.projects.items():
                if PurePath(root).is_relative_to(file.project):
                    yield TrustedFile(far_root, project_file.NAME, file.text, only_restricts=root != file.project)

    def _share_for(self, machine: Machine) -> Share:
        moved = {*self._fleet.sent_to(machine), *self._fleet.bound_for(machine)}
        return Share(
            rules=list(self._rules_for(machine, {*moved, *machine.mirror.chats})),
            chats=sorted(moved),
            trusted=list(self._trusted_for(machine)),
        )
