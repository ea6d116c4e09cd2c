"""Removing a chat from every machine that has its history.

A removal leaves a tombstone. The daemon that dials works out the rest from its tombstones and from what each machine
reports when it links. So nothing is queued, and a removal gets through restarts, restores and updates.
"""

from __future__ import annotations

import asyncio
import logging
from contextlib import suppress

from acpmux.chats import creation, freezing
from acpmux.chats.chat import Chat, in_progress
from acpmux.chats.folder import own_worktree
from acpmux.chats.host import Host
from acpmux.chats.roster import Roster
from acpmux.machines.dialer import Dialer
from acpmux.machines.directory import AnyChat
from acpmux.machines.fleet import Fleet
from acpmux.machines.machine import Machine
from acpmux.machines.mirror import RemoteChat
from acpmux.machines.retries import Retries
from acpmux.moves.mover import Mover
from acpmux.moves.stored_move import stored_moves
from acpmux.store.tombstones import EVERYWHERE
from acpmux.wire import methods
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods import recovery as recovery_methods
from acpmux.wire.results import Removed, WorktreeFate

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 5
_RECOVERY = recovery_methods.CAPABILITY.name


def _with_fate(removed: Removed, fate: WorktreeFate) -> Removed:
    return {**removed, **fate}


class Remover:
    """Removes chats, and passes each removal on to the dialed machines that have a copy."""

    def __init__(self, host: Host, roster: Roster, fleet: Fleet, mover: Mover) -> None:
        self._db = host.db
        self._roster = roster
        self._fleet = fleet
        self._mover = mover
        self._tombstones = roster.tombstones
        self._rounds: dict[Machine, asyncio.Task[None]] = {}
        self._again: set[Machine] = set()
        """The machines that are due another round of telling and asking."""
        self._removing: set[str] = set()
        self._retries = Retries(self.catch_up_with)

    def on_change(self, chat: Chat) -> None:
        if chat.removed and chat.id in self._tombstones:
            self.catch_up()

    async def remove(self, chat: AnyChat) -> Removed:
        """Remove a chat at the person's request. The result names the machines that will drop their copy only later."""
        self._removing.add(chat.id)
        try:
            if isinstance(chat, RemoteChat):
                removed = await self._remove_there(chat)
            else:
                removed = await self._remove_here(chat)
        finally:
            self._removing.discard(chat.id)
        self._forget_moves()
        if not self._tombstones.has(chat.id, EVERYWHERE):
            return removed
        self.catch_up()
        rounds = [self._rounds[machine] for machine in self._holders(chat.id) if machine in self._rounds]
        if rounds:
            await asyncio.wait(rounds, timeout=_PATIENCE_SECONDS)
        later = [machine.name for machine in self._holders(chat.id)]
        if isinstance(chat, Chat) and chat.record.epoch:  # any machine that dials this one may have sent it
            later += [dialer.name for dialer in self._fleet.dialers.values() if not dialer.link]
        still_on = sorted({*removed.get("stillOn", ()), *later})
        if still_on:
            removed["stillOn"] = still_on
            later_on = "still has its history, and deletes it once it is reachable and its acpmux is up to date."
            removed["advice"] = "\n".join(f"{name} {later_on}" for name in still_on)
        return removed

    def _holders(self, chat_id: str) -> list[Machine]:
        """The dialed machines that have a copy of the chat."""
        machines = self._fleet.machines.values()
        return [machine for machine in machines if self._fleet.holders.has(chat_id, str(machine.daemon_id))]

    async def _remove_here(self, chat: Chat) -> Removed:
        fate = await creation.remove(self._roster, chat)
        return _with_fate({"sessionId": chat.id, "name": chat.name}, fate)

    async def _remove_there(self, chat: RemoteChat) -> Removed:
        """Remove another machine's chat. If that machine is unreachable, a tombstone has it removed later."""
        machine = chat.machine
        kept = self._roster.away.get(chat.id)
        if isinstance(machine, Dialer):  # a machine takes no such order from one that it dials
            raise AcpmuxError("caller.refused", f"{chat.name} is on {machine.name}. Run `acpmux rm` there.")
        driver = self._mover.latest(chat.id)
        if driver and driver.move.state.affects_chats:
            raise in_progress(chat.name)
        try:
            removed = await machine.ask(methods.REMOVE, {"sessionId": chat.id})
        except AcpmuxError as error:
            if error.reason != "machine.unreachable":
                raise
            self._tombstones.add(chat.id, str(machine.daemon_id))
            self._fleet.disown(chat.id)
            removed = {"sessionId": chat.id, "name": chat.name, "stillOn": [machine.name]}
        else:
            self._fleet.holders.discard([chat.id], str(machine.daemon_id))
            if "worktreeRemoved" in removed:
                removed["worktreeRemoved"] = own_worktree.said_of(machine.name, removed["worktreeRemoved"])
        self._tombstones.add(chat.id, EVERYWHERE)
        creation.forget_files(self._roster, chat.id)
        return _with_fate(removed, await self._drop_record(kept)) if kept else removed

    async def _drop_record(self, kept: Chat) -> WorktreeFate:
        """Delete the record that a chat left here. Returns what became of its worktree."""
        freezing.forget_waiting(kept)  # its waiting prompts have no chat left to follow
        return await creation.remove(self._roster, kept, everywhere=True)

    async def forget(self, chat_ids: list[str]) -> None:
        """Drop the records of chats that were removed elsewhere. A chat that this machine owns is never touched."""
        for chat_id in chat_ids:
            if kept := self._roster.away.get(chat_id):
                await self._drop_record(kept)
        self._forget_moves()

    def _forget_moves(self) -> None:
        """Delete the finished moves whose chats have all been removed."""
        moves = stored_moves(self._db)
        ended = (move for move in moves.all() if not move.state.todo)
        gone = [move for move in ended if all(chat_id in self._tombstones for chat_id in move.chats)]
        if gone:
            with suppress(AcpmuxError), self._db.transaction(synced=False):  # the next removal tries again
                for move in gone:
                    moves.remove(move.id)

    def catch_up(self) -> None:
        """Exchange news of removals with every machine that is linked."""
        for machine in self._fleet.machines.values():
            self.catch_up_with(machine)

    def catch_up_with(self, machine: Machine) -> None:
        """Exchange news of removals with one machine, in the background, if it is linked."""
        if machine.link:
            self._again.add(machine)
            if machine not in self._rounds:
                self._rounds[machine] = asyncio.create_task(self._serve(machine))

    async def _serve(self, machine: Machine) -> None:
        """Tell and ask a machine until nothing is due. After a failure, a timer begins this again."""
        try:
            while machine in self._again and machine.link:
                self._again.discard(machine)
                await self._tell(machine)
                await self._ask(machine)
            self._retries.forget(machine)
        except AcpmuxError as error:
            log.warning("Removing chats on %s is tried again: %s", machine.name, error.message)
            self._retries.failed(machine)
        finally:
            del self._rounds[machine]

    async def _tell(self, machine: Machine) -> None:
        """Have a machine remove its copies of the chats that were removed here."""
        daemon_id = str(machine.daemon_id)
        for chat_id in [*machine.mirror.chats, *machine.mirror.claims]:
            if self._tombstones.has(chat_id, daemon_id):
                await machine.ask(methods.REMOVE, {"sessionId": chat_id})
        known_there = self._fleet.holders.chats_at(daemon_id)
        due = [chat_id for chat_id in known_there if self._tombstones.has(chat_id, EVERYWHERE)]
        if due and machine.can(_RECOVERY):
            await machine.ask(recovery_methods.FORGET, {"chatIds": due})
            self._fleet.holders.discard(due, daemon_id)

    async def _ask(self, machine: Machine) -> None:
        """Ask a machine whether it removed the chats that it owned and lists no longer, and if so drop them here.

        Its answer counts for no other chat.
        """
        missing = {
            chat_id
            for chat_id in self._fleet.sent_to(machine)
            if chat_id not in machine.mirror.chats
            and chat_id not in self._roster.chats
            and chat_id not in self._removing
            and not self._tombstones.has(chat_id, EVERYWHERE)
        }
        if not missing or not machine.can(_RECOVERY):
            return
        answer = await machine.ask(recovery_methods.ERASED, {"chatIds": sorted(missing)})
        confirmed = missing.intersection(answer["chatIds"])
        erased = [chat_id for chat_id in confirmed if self._fleet.addressee(chat_id) is machine]
        await self.forget(erased)
        for chat_id in erased:
            self._tombstones.add(chat_id, EVERYWHERE)
            creation.forget_files(self._roster, chat_id)
        if erased:
            self.catch_up()
