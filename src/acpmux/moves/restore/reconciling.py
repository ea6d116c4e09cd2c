"""Settling which machine has each chat after a store was restored from an older copy.

The daemon that dials does this, whichever end of a link was restored. It collects every machine's replica of each chat,
has `replicas` rule on them, and tells each machine what to do (see `recovery`).
"""

from __future__ import annotations

import asyncio
import logging
import socket
from typing import Any

import msgspec

from acpmux.chats import doubt
from acpmux.chats.roster import Roster
from acpmux.machines.fleet import Fleet
from acpmux.machines.link.lanes import Link
from acpmux.machines.machine import Machine
from acpmux.machines.retries import Retries
from acpmux.machines.witnesses import Witnesses
from acpmux.moves.mover import Mover
from acpmux.moves.restore import replicas
from acpmux.moves.restore.recovery import Recovery
from acpmux.store.tombstones import EVERYWHERE
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods import recovery as methods
from acpmux.wire.methods.recovery import Replica, Verdict

log = logging.getLogger(__name__)


class Reconciler:
    """Compares chats with the dialed machines whenever a link comes up, or this store turns out to be older."""

    def __init__(self, roster: Roster, fleet: Fleet, mover: Mover, recovery: Recovery, witnesses: Witnesses) -> None:
        self._roster = roster
        self._fleet = fleet
        self._mover = mover
        self._recovery = recovery
        self._witnesses = witnesses
        self._own_id = mover.here.daemon_id
        self._greeted: dict[str, Link] = {}
        """For each dialed daemon, the last link over which stamps were exchanged."""
        self._restored: set[str] = set()
        """The dialed daemons that have said that they were restored, and are not settled yet."""
        self._task: asyncio.Task[None] | None = None
        self._is_due = False
        self._retries: Retries[None] = Retries(lambda _: self.start())

    def start(self) -> None:
        """Run a round soon. If one is running, another follows it."""
        self._is_due = True
        if not self._task:
            self._task = asyncio.create_task(self._run())

    def _linked(self) -> dict[str, Machine]:
        """The machines that are linked now and can take part, by daemon id."""
        able = (machine for machine in self._fleet.machines.values() if machine.can(methods.CAPABILITY.name))
        return {str(machine.daemon_id): machine for machine in able if machine.link}

    async def _run(self) -> None:
        try:
            while self._is_due:
                self._is_due = False
                try:
                    is_done = await self._round()
                except AcpmuxError as error:
                    log.warning("Comparing chats with the other machines is tried again: %s", error.message)
                    is_done = False
                if is_done:
                    self._retries.forget(None)
                else:
                    self._retries.failed(None)
        finally:
            self._task = None

    async def _round(self) -> bool:
        """Ask each machine whether it was restored, and compare if any was. False means that this must be repeated."""
        machines = self._linked()
        await asyncio.gather(*(self._greet(daemon_id, machine) for daemon_id, machine in machines.items()))
        if machines.keys().isdisjoint({*self._restored, *self._recovery.rollback.unasked}):
            return True
        return await self._compare(machines)

    async def _greet(self, daemon_id: str, machine: Machine) -> None:
        """Exchange stamps once on each link. They show either daemon whether its store is older than it was."""
        link = machine.link
        if not link or self._greeted.get(daemon_id) is link:
            return
        shown = await machine.ask(methods.WITNESS, {"stamp": self._witnesses.heard_from(daemon_id)})
        self._recovery.hear(daemon_id, shown["stamp"])
        if shown["restored"]:
            self._restored.add(daemon_id)
        self._witnesses.add(link)
        self._greeted[daemon_id] = link

    def _is_moving(self, chat_id: str) -> bool:
        driver = self._mover.latest(chat_id)
        return bool(driver and driver.move.state.affects_chats)

    async def _compare(self, machines: dict[str, Machine]) -> bool:
        """Rule on each chat that a restore has touched. False means that a move got in the way of that."""
        accounts = {self._own_id: self._recovery.replicas(None)}
        for daemon_id, machine in machines.items():
            accounts[daemon_id] = await machine.ask(methods.REPLICAS, {})
        restored = {daemon_id for daemon_id, account in accounts.items() if account["restored"]}
        unasked = set(self._recovery.rollback.unasked)
        if unasked:
            restored.add(self._own_id)
        dialed = {machine.daemon_id for machine in self._fleet.machines.values() if machine.daemon_id}
        silent = dialed - machines.keys()
        by_chat: dict[str, dict[str, Replica]] = {}
        for daemon_id, account in accounts.items():
            for chat_id, replica in account["copies"].items():
                by_chat.setdefault(chat_id, {})[daemon_id] = replica
        # Only a daemon that was restored itself can be wrong about where it has sent chats.
        may_be_anywhere = bool(unasked & silent or self._recovery.rollback.strangers)
        # A restore makes a machine's replicas older. One that calls a replica newer than this machine knows could take
        # any chat over, so that counts only while this machine is asking because of a restore of its own.
        believed = {self._own_id, *unasked}
        unsettled: set[str] = set()
        is_done = True
        for chat_id, found in by_chat.items():
            addressee = self._fleet.addressee(chat_id)
            is_out_of_reach = bool(addressee and addressee.daemon_id in silent)
            ruling = replicas.rule(found, restored, all_answered=not (may_be_anywhere or is_out_of_reach))
            if not ruling:
                continue
            if self._is_moving(chat_id) or self._recovery.replica(chat_id) != found.get(self._own_id):
                unsettled |= found.keys()  # the accounts may be from different steps of a move
                is_done = False
                continue
            claimed = (
                replicas.known_epoch(replica) for daemon_id, replica in found.items() if daemon_id not in believed
            )
            if max(claimed, default=0) > self._fleet.epoch_of(chat_id):
                continue
            if is_out_of_reach and addressee and addressee.daemon_id != ruling.owner:
                unsettled |= found.keys() - {self._own_id}
                continue
            await self._enforce(chat_id, found, ruling, restored, machines)
        for daemon_id, machine in machines.items():
            if daemon_id in restored and daemon_id not in unsettled and not may_be_anywhere:
                await machine.ask(methods.SETTLED, {})
                self._restored.discard(daemon_id)
            if self._own_id not in unsettled:
                self._recovery.answered(daemon_id)
        return is_done

    async def _enforce(
        self,
        chat_id: str,
        found: dict[str, Replica],
        ruling: replicas.Ruling,
        restored: set[str],
        machines: dict[str, Machine],
    ) -> None:
        """Have each daemon do what the ruling says with its replica of one chat."""
        actions = ruling.actions
        is_removed = self._roster.tombstones.has(chat_id, EVERYWHERE)
        if is_removed:
            actions = dict.fromkeys(found.keys() & restored, "remove")
        for daemon_id, action in actions.items():
            verdict = Verdict(chat_id, action, found[daemon_id]["epoch"], ruling.epoch, ruling.owner)
            if action == "yield":
                is_own = ruling.owner == self._own_id
                verdict.host = socket.gethostname() if is_own else self._mover.name_of(ruling.owner)
                verdict.shared = await self._shared(chat_id, machines.get(daemon_id), machines.get(ruling.newest))
            if machine := machines.get(daemon_id):
                await machine.ask(methods.VERDICT, msgspec.to_builtins(verdict))
            else:
                await self._recovery.obey(verdict)
        if ruling.epoch and not is_removed:
            self._fleet.readdress(chat_id, ruling.owner, ruling.epoch)

    async def _shared(self, chat_id: str, older: Machine | None, newer: Machine | None) -> int:
        """The last event that the logs of two machines' replicas have in common. A machine of None is this one."""
        own = self._roster.replica_of(chat_id)
        asked: dict[str, Any] = {"chatId": chat_id}
        events = doubt.landmarks(own) if own else []
        if older:
            events = (await older.ask(methods.LANDMARKS, asked))["events"]
        if newer:
            return (await newer.ask(methods.FORK, asked | {"events": events}))["shared"]
        return doubt.shared_until(own, events) if own else 0
