"""Removing a chat from every machine that has its history.

A removal leaves a tombstone. The dialer does the rest from those and from what each machine reports when it links, so
nothing is queued, and it works through restarts, restores and updates.
"""

from __future__ import annotations

import asyncio
import logging
from contextlib import suppress

from acpmux.chats import creation, freezing
from acpmux.chats.chat import Chat, in_progress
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
from acpmux.wire.results import Removed

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 5
_RECOVERY = recovery_methods.CAPABILITY.name


class Remover:
    def __init__(self, host: Host, roster: Roster, fleet: Fleet, mover: Mover) -> None:
        self._db = host.db
        self._roster = roster
        self._fleet = fleet
        self._mover = mover
        self._tombstones = roster.tombstones
        self._rounds: dict[Machine, asyncio.Task[None]] = {}
        self._again: set[Machine] = set()
        self._removing: set[str] = set()
        self._retries = Retries(self.catch_up_with)

    def on_change(self, chat: Chat) -> None:
        if chat.removed and chat.id in self._tombstones:
            self.catch_up()

    async def remove(self, chat: AnyChat) -> Removed:
        """For the person. The result names the machines that drop it only later."""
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
        if rounds := [self._rounds[each] for each in self._holders(chat.id) if each in self._rounds]:
            await asyncio.wait(rounds, timeout=_PATIENCE_SECONDS)
        later = [each.name for each in self._holders(chat.id)]
        if isinstance(chat, Chat) and chat.record.epoch:  # any machine that dials this one may have sent it
            later += [each.name for each in self._fleet.dialers.values() if not each.link]
        if still_on := sorted({*removed.get("stillOn", ()), *later}):
            removed["stillOn"] = still_on
            later_on = "still has its history, and deletes it once it is reachable and its acpmux is up to date."
            removed["advice"] = "\n".join(f"{name} {later_on}" for name in still_on)
        return removed

    def _holders(self, chat_id: str) -> list[Machine]:
        return [each for each in self._fleet.machines.values() if self._fleet.holders.has(chat_id, str(each.daemon_id))]

    async def _remove_here(self, chat: Chat) -> Removed:
        removed: Removed = {"sessionId": chat.id, "name": chat.name}
        if why := await creation.remove(self._roster, chat):
            removed["worktreeKept"] = why
        return removed

    async def _remove_there(self, chat: RemoteChat) -> Removed:
        machine, kept = chat.machine, self._roster.away.get(chat.id)
        if isinstance(machine, Dialer):  # it takes no such order from a machine that it dials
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
        self._tombstones.add(chat.id, EVERYWHERE)
        creation.forget_files(self._roster, chat.id)
        if kept and (why := await self._drop_record(kept)):
            removed["worktreeKept"] = why
        return removed

    async def _drop_record(self, kept: Chat) -> str | None:
        freezing.forget_waiting(kept)  # they have no chat left to follow
        return await creation.remove(self._roster, kept, everywhere=True)

    async def forget(self, chat_ids: list[str]) -> None:
        """Drop the records of chats that were removed elsewhere. A chat that this machine owns is never touched."""
        for chat_id in chat_ids:
            if kept := self._roster.away.get(chat_id):
                await self._drop_record(kept)
        self._forget_moves()

    def _forget_moves(self) -> None:
        moves = stored_moves(self._db)
        ended = (move for move in moves.all() if not move.state.todo)
        if gone := [move for move in ended if all(each in self._tombstones for each in move.chats)]:
            with suppress(AcpmuxError), self._db.transaction(synced=False):  # the next removal tries again
                for move in gone:
                    moves.remove(move.id)

    def catch_up(self) -> None:
        for machine in self._fleet.machines.values():
            self.catch_up_with(machine)

    def catch_up_with(self, machine: Machine) -> None:
        if machine.link:
            self._again.add(machine)
            if machine not in self._rounds:
                self._rounds[machine] = asyncio.create_task(self._serve(machine))

    async def _serve(self, machine: Machine) -> None:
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
        """Of the chats that were removed here."""
        daemon_id = str(machine.daemon_id)
        for chat_id in [*machine.mirror.chats, *machine.mirror.claims]:
            if self._tombstones.has(chat_id, daemon_id):
                await machine.ask(methods.REMOVE, {"sessionId": chat_id})
        due = [each for each in self._fleet.holders.chats_at(daemon_id) if self._tombstones.has(each, EVERYWHERE)]
        if due and machine.can(_RECOVERY):
            await machine.ask(recovery_methods.FORGET, {"chatIds": due})
            self._fleet.holders.discard(due, daemon_id)

    async def _ask(self, machine: Machine) -> None:
        """About the chats that it owned and lists no longer. Its word counts for no other chat."""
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
        erased = [each for each in missing.intersection(answer["chatIds"]) if self._fleet.addressee(each) is machine]
        await self.forget(erased)
        for chat_id in erased:
            self._tombstones.add(chat_id, EVERYWHERE)
            creation.forget_files(self._roster, chat_id)
        if erased:
            self.catch_up()
