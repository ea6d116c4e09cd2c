"""What a daemon does with its own chats when its store turns out to be older than it was.

A chat is then in doubt, and runs nothing, for as long as it may have moved or has work waiting that may have been done.
The machines can settle the first (see `reconciling`). Only the person can settle the second.
"""

from __future__ import annotations

import asyncio
import logging
import os
from contextlib import suppress

from msgspec.structs import replace

from acpmux.agents import strays
from acpmux.chats import creation, doubt, freezing, whereabouts
from acpmux.chats import roster as rosters
from acpmux.chats.chat import Chat
from acpmux.chats.host import Host
from acpmux.chats.roster import Roster
from acpmux.folders import places
from acpmux.machines.fleet import Fleet
from acpmux.moves import adoption
from acpmux.moves.destination import stored_arrivals
from acpmux.moves.stored_move import stored_moves
from acpmux.store import mail
from acpmux.store.recovery import rollbacks
from acpmux.store.search import search_index
from acpmux.wire import link
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods.recovery import Replica, Replicas, Verdict
from acpmux.wire.signals import Signal

log = logging.getLogger(__name__)

_LOST_THERE = "The machine that it had moved to was restored from an older copy, and has lost it."
_PARTLY_LOST = "The chat's own machine was restored from an older copy, and lost some of this history."


async def prepare(host: Host) -> bool:
    """Find out whether the store is older than it was, and if so drop what would mislead the daemon.

    This runs before any chat is read from the store, and before any keeper is taken over.
    """
    db = host.db
    stamps = db.stamps
    witness = stamps.witness
    if witness:
        is_lost = stamps.is_lost(witness.stamp)
        if is_lost or witness.was_copied or not stamps.is_own(witness.stamp):
            with db.transaction(synced=True):
                rollbacks.note(db.connection, witness.machines - stamps.machines() if is_lost else 0)
    if not rollbacks.read(db.connection).is_new:
        return False
    log.warning("The store is older than it was")
    # No running agent can be taken over, since the store's place in its spool and its count of frames are out of date.
    await strays.end_all(host.home)
    search_index.delete(os.path.join(host.home.state, "search.db"))
    # Moves that the store shows as unfinished have ended since. Taking one back could undo an arrived chat's folder.
    moves = stored_moves(db)
    arrivals = stored_arrivals(db)
    with db.transaction(synced=True):
        for move in moves.all():
            if move.state.todo:
                moves.remove(move.id)
        for arrival in arrivals.all():
            arrivals.remove(arrival.id)
    return True


class Recovery:
    """Keeps this machine's chats in doubt for as long as need be, and carries out the dialer's verdicts on them."""

    def __init__(self, host: Host, roster: Roster, fleet: Fleet) -> None:
        self._db = host.db
        self._roster = roster
        self._fleet = fleet
        self.rollback = rollbacks.read(host.db.connection)
        self.rolled_back: Signal[[]] = Signal()
        """A linked machine has shown that the store may be older than it was."""
        self._doubted: set[str] = set()

    def begin(self) -> None:
        """Put every chat in doubt if the restore is new. This is called before any chat runs."""
        self._doubted = {chat.id for chat in self._roster.chats.values() if chat.state.doubted}
        if self.rollback.is_new:
            for kept in list(self._roster.away.values()):
                self._roster.stop_expecting(kept.id)
            self._pause_all()
        self.review()

    def on_change(self, chat: Chat) -> None:
        if chat.id in self._doubted:  # its queue may have been emptied
            asyncio.get_running_loop().call_soon(self._review_quietly, chat)  # a listener may not write

    def _save(self, **fields: object) -> None:
        """Change and store what is known of the rollback."""
        rollback = replace(self.rollback, **fields)
        with self._db.transaction(synced=True):
            rollbacks.save(self._db.connection, rollback)
        self.rollback = rollback

    def _pause_all(self) -> None:
        """Put every chat in doubt, note the machines that must be asked about them, and sign every browser out."""
        linked = (machine.daemon_id for machine in (*self._fleet.machines.values(), *self._fleet.dialers.values()))
        earlier = self.rollback.unasked if self._doubted else []
        self._save(is_new=True, unasked=sorted({*earlier, *filter(None, linked)}))
        for chat in self._roster.chats.values():
            doubt.pause(chat, self._why(chat) or "The store was restored from an older copy.")
            self._doubted.add(chat.id)
        with self._db.transaction(synced=True):  # a browser may have been signed out since
            self._db.connection.execute("DELETE FROM shelves WHERE shelf IN ('sign_ins', 'web_links')")
        self._save(is_new=False)

    def hear(self, daemon_id: str, stamp: str | None) -> None:
        """Take the last stamp that a linked daemon had from this one. If the store lacks it, the store is older."""
        is_lost = self._db.stamps.is_lost(stamp)
        strangers = self.rollback.strangers
        if not is_lost and not strangers:
            return
        if daemon_id in self.rollback.unasked:
            pass  # this is the rollback that is known already
        elif strangers:  # the store has forgotten some machines, and a lost stamp proves that this is one
            self._save(unasked=[*self.rollback.unasked, daemon_id], strangers=strangers - 1 if is_lost else strangers)
        else:
            log.warning("A linked machine shows that the store is older than it was")
            self._pause_all()
            for dialer in self._fleet.dialers.values():
                if dialer.daemon_id != daemon_id:  # a dialer asks about a restore only when it links
                    dialer.cut("the store is older than it was")
        if stamp and is_lost:
            with self._db.transaction(synced=True):
                self._db.stamps.write_off(stamp)
        self.review()
        self.rolled_back.emit()

    def answered(self, daemon_id: str) -> None:
        """Note that every chat has been compared with that daemon's replica."""
        if daemon_id in self.rollback.unasked:
            self._save(unasked=[other for other in self.rollback.unasked if other != daemon_id])
            self.review()

    def _name_of(self, daemon_id: str) -> str:
        machine = self._fleet.with_id(daemon_id) or self._fleet.dialers.get(daemon_id)
        return machine.name if machine else "a machine that was removed"

    def _has_work(self, chat: Chat) -> bool:
        """Whether prompts or mail wait for the chat, or mail from it waits to be sent."""
        db = self._db.connection
        is_awaited = any(is_message for _, _, is_message in mail.due_to(db, chat.id))
        return bool(chat.state.queue) or is_awaited or mail.is_sending(db, chat.rows.key)

    def _why(self, chat: Chat) -> str | None:
        """Why a chat stays in doubt, with the way out, or None if it need not. The gist comes first, for lists."""
        # A machine that is silent may have last reported this very chat, and its bare name then means both.
        name = f"{link.LOCAL}/{chat.name}" if self._fleet.chat(chat.id) else chat.name
        resume = f"`acpmux resume {name}`"
        waiting = f"`acpmux queue {name}` shows them and removes those that did"
        if chat.id in self.rollback.revived:
            text = f"{_LOST_THERE} {resume} goes on from when it left here."
            return f"{text} Its queued prompts may have run there: {waiting}." if chat.state.queue else text
        if self.rollback.is_open:
            names = [self._name_of(daemon_id) for daemon_id in self.rollback.unasked]
            how = "It waits until that is reachable and up to date."
            if self.rollback.strangers:
                names.append("a machine that was added later")
                how = "Add that again with `acpmux machine add`, and it is asked."
            text = f"The store was restored, and this chat may since have moved to {' or '.join(names)}. {how}"
            text += f" If it did not move, {resume} goes on here."
            return f"{text} Its queued prompts may have run already: {waiting}." if chat.state.queue else text
        if chat.state.queue:
            text = "The store was restored, so its queued prompts may have run already."
            return f"{text} {waiting}, and {resume} runs the rest."
        if self._has_work(chat):
            return (
                f"The store was restored, so mail to or from it may have been dealt with already. {resume} lets it go."
            )
        return None

    def review(self) -> None:
        """Lift each doubt that no longer has a cause, and bring the explanations of the others up to date."""
        for chat in filter(None, map(self._roster.chats.get, list(self._doubted))):
            self._review(chat)

    def _review_quietly(self, chat: Chat) -> None:
        with suppress(AcpmuxError):  # it stays in doubt, and its next change tries again
            self._review(chat)

    def _review(self, chat: Chat) -> None:
        if self._roster.chats.get(chat.id) is not chat:
            return
        if not chat.state.doubted:
            self._doubted.discard(chat.id)
            if chat.id in self.rollback.revived:
                self._save(revived=[other for other in self.rollback.revived if other != chat.id])
            if self.rollback.strangers and not self._doubted:  # a forgotten machine still shows itself by its stamp
                self._save(strangers=0)
            chat.flag_mail()  # the courier skipped its mailbox while it was in doubt
        elif why := self._why(chat):
            doubt.explain(chat, why)
        else:
            doubt.lift(chat)

    def replica(self, chat_id: str) -> Replica | None:
        """What this machine knows of where a chat is, or None if it has never had the chat."""
        chat = self._roster.replica_of(chat_id)
        if not chat or chat.whereabouts.state == "arriving":
            return None
        return {"epoch": chat.record.epoch, "wentTo": chat.whereabouts.went_to}

    def replicas(self, asker: str | None) -> Replicas:
        """This machine's replicas of all chats, and whether it has been restored since it last settled with `asker`."""
        found = {}
        for chat_id in (*self._roster.chats, *self._roster.away):
            if replica := self.replica(chat_id):
                found[chat_id] = replica
        return {"restored": asker in self.rollback.unasked, "copies": found}

    async def obey(self, verdict: Verdict) -> None:
        """Do what a verdict says, as `replicas.Action` describes. One for another epoch of the chat does nothing."""
        chat = self._roster.chats.get(verdict.chat_id)
        kept = self._roster.away.get(verdict.chat_id)
        if chat and chat.record.epoch == verdict.was:
            if verdict.action == "yield":
                await self._yield(chat, verdict)
            elif verdict.action == "advance":
                with chat.change() as change:
                    change.update(epoch=verdict.epoch)
            elif verdict.action == "remove" and chat.state.doubted:  # one that the person has resumed is wanted
                await creation.remove(self._roster, chat, everywhere=True)
        elif kept and kept.record.epoch == verdict.was:
            if verdict.action == "split":
                self._split(kept, _PARTLY_LOST)
            elif verdict.action == "revive":
                self._save(revived=[*self.rollback.revived, kept.id])
                self._doubted.add(kept.id)
                doubt.revive(self._roster, kept, verdict.epoch, _LOST_THERE)

    async def _yield(self, chat: Chat, verdict: Verdict) -> None:
        """Give a chat up to the machine that turns out to own it. Work that was done only here becomes a new chat."""
        root = None
        with suppress(AcpmuxError, OSError):
            root = os.path.realpath(await asyncio.to_thread(places.root_of, chat.record.cwd))
        if chat.whereabouts.is_frozen:
            with chat.change(of_move=True) as change:
                change.apply(doubt.doubted(f"It has moved to {verdict.host}."))
                freezing.thaw(chat, change)
        while chat.state.phase != "off":
            await rosters.stop(chat)
        if self._roster.chats.get(chat.id) is not chat:
            return
        if doubt.last_work(chat) > verdict.shared:
            self._split(chat, f"The chat had moved to {verdict.host}, and went on here too after a restore.")
        else:
            yielded = whereabouts.Yielded(verdict.owner or "", verdict.host, root, max(verdict.epoch - 1, 0))
            doubt.become_record(self._roster, chat, yielded, min(verdict.shared, chat.progress.last_seq))

    def _split(self, chat: Chat, why: str) -> None:
        """Keep a history that no other replica has, as a new chat."""
        name = self._roster.free_name(f"{chat.name}-restored", ())
        fresh, dropped = adoption.start_anew(self._roster, chat, chat.record.policy)
        self._roster.rename(fresh, name)
        with fresh.change() as change:
            change.note("store.restored", f"{why} So this copy is kept as a chat of its own.")
            for prompt in dropped:
                change.note("store.restored", f"This prompt was waiting, and is not run here: {prompt}")
