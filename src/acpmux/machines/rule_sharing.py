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
from contextlib import suppress
from pathlib import PurePath

import msgspec
from msgspec.structs import replace

from acpmux.chats.host import Host
from acpmux.chats.projects import project_file, renaming
from acpmux.chats.requests import inheritance
from acpmux.chats.roster import Roster
from acpmux.folders import projects
from acpmux.folders.projects import SyncedFolder
from acpmux.machines.fleet import Fleet
from acpmux.machines.link.lanes import Link
from acpmux.machines.machine import Machine
from acpmux.machines.retries import Retries
from acpmux.store.elders import Elder, Elders
from acpmux.store.project_roots import rebased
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
    folders = await asyncio.to_thread(projects.synced_folders, host.home.folders, known)
    for root in filter(None, {folder.project for folder in folders}):
        renaming.root_of(host, root)  # otherwise the copies of a renamed folder would be sent no rules
    return folders


def _only_restricting(share: Share) -> Share:
    """A share without its allow rules, and without the trust that lets a set-up run."""
    rules = [rule for rule in share.rules if rule.effect != "allow"]
    return replace(share, rules=rules, trusted=[replace(file, only_restricts=True) for file in share.trusted])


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
        self._parents: dict[Machine, set[str]] = defaultdict(set)
        """The chats of this machine that have set out to start a child on each machine."""

    def on_linking(self) -> None:
        """Share with every machine whose link is new."""
        for machine in self._fleet.machines.values():
            link, _ = self._sent.get(machine, (None, None))
            if machine.unconfirmed is not None or link is not machine.link:
                self._start(machine)

    def on_project_renamed(self, old: str, new: str) -> None:
        """Keep the copies and children on other machines in a project whose rules are now under the new path."""
        elders = Elders(self._host.db)
        for elder in elders.all().values():
            around = [rebased(root, old, new) for root in elder.elder_projects]
            project = elder.project and rebased(elder.project, old, new)
            elders.put(replace(elder, project=project, elder_projects=around))
        for machine in self._fleet.machines.values():
            counterparts = {far_root: rebased(root, old, new) for far_root, root in machine.record.projects.items()}
            if counterparts != machine.record.projects:
                machine.update(projects=counterparts)

    async def share_for_child(self, machine: Machine, parent_id: str) -> None:
        """Give a machine the rules that a chat's child inherits, before that child is started there."""
        self._parents[machine].add(parent_id)
        parent = self._roster.chats.get(parent_id)
        if parent:
            Elders(self._host.db).put(Elder.of(parent.record))
        if machine.can(methods.SHARE.capability):
            async with self._locks[machine]:
                await self._send(machine)

    async def withdraw(self, machine: Machine) -> None:
        """Leave a machine that is being removed only the deny and ask rules, if it answers in time."""
        if not machine.link or not machine.can(methods.SHARE.capability):
            return
        with suppress(AcpmuxError, TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS), self._locks[machine]:
                self._sent.pop(machine, None)
                await machine.ask(methods.SHARE, msgspec.to_builtins(_only_restricting(self._share_for(machine))))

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
            self._note_copies(machine, copies, await synced_folders(self._host, self._roster))
            await self._send(machine)

    async def _send(self, machine: Machine) -> None:
        sending = machine.link, self._share_for(machine)
        if self._sent.get(machine) != sending and not machine.removed:
            self._sent.pop(machine, None)  # if the answer is lost, it is not known what the machine has
            await machine.ask(methods.SHARE, msgspec.to_builtins(sending[1]))
            self._sent[machine] = sending

    def _note_copies(self, machine: Machine, listed: methods.Copies, own: list[SyncedFolder]) -> None:
        """Store which of a machine's projects are copies of which here."""
        counterparts: dict[str, str] = {}
        landed: dict[str, str] = {}
        # Of several copies here, the person's own folder counts.
        by_key = {folder.key: folder for folder in sorted(own, key=lambda f: (bool(f.project), not f.is_landing))}
        copies = [*listed["copies"], *listed["former"]]
        for key, far_root in copies:
            folder = by_key.get(key)
            if not folder:
                continue
            # A worktree that has been removed no longer shows whose it was.
            root = folder.project or machine.record.projects.get(far_root)
            if root and (key, far_root) not in listed["former"]:
                counterparts.setdefault(far_root, root)
            if root and folder.is_landing:
                landed[far_root] = root
        # The rules and trust of a project that was only on that machine follow it into the copy that acpmux has made
        # here. They never follow into a folder of the person's own, or the machine could choose where they hold.
        far_rules = [rule for rule in self._host.rules.own() if rule.daemon_id == machine.daemon_id]
        moved = [
            replace(rule, project=landed[rule.project], daemon_id=None) for rule in far_rules if rule.project in landed
        ]
        if moved:
            self._host.rules.put(moved)
        trusted = TrustedFiles(self._host.db)
        for file in trusted.all():
            if file.daemon_id == machine.daemon_id and file.project in landed:
                trusted.add(replace(file, project=landed[file.project], daemon_id=None), alone=False)
                trusted.remove([file])
        if not machine.removed:
            machine.update(copies=copies, projects=counterparts)

    def _roots_for(self, rule: StoredRule, machine: Machine) -> Iterable[str]:
        """The roots of the projects on a machine in which a project's rule holds."""
        if rule.daemon_id is None:
            return [far_root for far_root, root in machine.record.projects.items() if covers(rule, root)]
        return self.copies_on(machine, str(rule.project), rule.daemon_id)

    def copies_on(self, machine: Machine, project: str, daemon_id: str) -> list[str]:
        """The roots that a machine has for a project which is not here, but on the machine `daemon_id`."""
        if daemon_id == machine.daemon_id:
            return [project]
        home = self._fleet.with_id(daemon_id)
        keys = {key for key, root in home.record.copies if root == project} if home else set()
        return sorted({far_root for key, far_root in machine.record.copies if key in keys})

    def _rules_for(self, machine: Machine, chat_ids: set[str]) -> Iterator[StoredRule]:
        for rule in self._host.rules.own():
            if rule.project:
                yield from (replace(rule, project=root, daemon_id=None) for root in self._roots_for(rule, machine))
            elif not rule.chat or rule.chat in chat_ids:
                yield rule

    def _inherited_on(self, machine: Machine, chat_ids: set[str]) -> Iterator[StoredRule]:
        """The deny and ask rules that the chats on a machine inherit. Their elders may be anywhere, or removed."""
        elders = set(self._parents[machine])
        records = inheritance.known_elders(self._host.db, [*self._roster.chats.values(), *self._roster.away.values()])
        for chat_id in chat_ids:
            remote = self._fleet.chat(chat_id)
            if remote:
                elders.update(remote.last_seen.get("elders", []))
            if chat_id in records:
                elders.update(records[chat_id].elders)
        absent = elders - chat_ids
        yield from (rule for rule in self._host.rules.own() if rule.chat in absent and rule.effect != "allow")
        for chat_id in sorted(records.keys() & (elders | chat_ids)):
            record = records[chat_id]
            if chat_id in absent or record.elder_projects:
                yield from inheritance.for_elsewhere(self._host.db, record, with_own_project=chat_id in absent)

    def _trusted_for(self, machine: Machine) -> Iterator[TrustedFile]:
        """The trusted files of the projects that a machine has, and of those around them."""
        for file in TrustedFiles(self._host.db).all():
            if file.daemon_id:
                for far_root in self.copies_on(machine, file.project, file.daemon_id):
                    yield TrustedFile(far_root, project_file.NAME, file.text)
                continue
            for far_root, root in machine.record.projects.items():
                if PurePath(root).is_relative_to(file.project):
                    yield TrustedFile(far_root, project_file.NAME, file.text, only_restricts=root != file.project)

    def _share_for(self, machine: Machine) -> Share:
        moved = {*self._fleet.sent_to(machine), *self._fleet.bound_for(machine)}
        chat_ids = {*moved, *machine.mirror.chats}
        return Share(
            rules=[*self._rules_for(machine, chat_ids), *self._inherited_on(machine, chat_ids)],
            chats=sorted(moved),
            trusted=list(self._trusted_for(machine)),
        )
