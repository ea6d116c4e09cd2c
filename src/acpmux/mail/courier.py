"""Hands stored mail to its recipient, wherever that is by now.

A message stays due in its sender's mailbox until the recipient has acknowledged it, and the recipient takes an id only
once. So any attempt may be cut short and made again, by this daemon or by the one that the sender has moved to.
"""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Iterator
from typing import Literal

import msgspec
from msgspec.structs import replace

from acpmux.chats import family
from acpmux.chats.chat import Chat, not_found
from acpmux.chats.host import Host
from acpmux.chats.roster import Roster
from acpmux.chats.summary import summary
from acpmux.machines.dialer import Dialer
from acpmux.machines.fleet import Fleet
from acpmux.machines.machine import Machine
from acpmux.machines.retries import Retries
from acpmux.mail import delivery, receipts
from acpmux.store import mail
from acpmux.store.mail import Mailbox, MailEntry
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods import mail as mail_methods
from acpmux.wire.methods.mail import Hand, Handed

_PATIENCE_SECONDS = 5
_PASSING = ("machine.outdated", "machine.error", "chat.transferred", "internal")
_NOT_THEIRS = ("chat.not_found", "caller.refused")


def is_final(error: AcpmuxError) -> bool:
    return not error.retryable and error.reason not in _PASSING


class Courier:
    def __init__(self, host: Host, roster: Roster, fleet: Fleet) -> None:
        self._host = host
        self._roster = roster
        self._fleet = fleet
        self._rounds: dict[str, asyncio.Task[None]] = {}
        self._again: set[str] = set()
        self._stuck: dict[str, AcpmuxError] = {}
        self._listening: dict[str, asyncio.Future[Handed | AcpmuxError]] = {}
        self._retries = Retries(self._start)

    def on_local_change(self, chat: Chat) -> None:
        if chat.owes_mail or chat.removed:
            chat.clear_mail_flag()
            self.send_due()
        self.on_change(chat.id)

    def on_change(self, chat_id: str) -> None:
        if chat_id in self._stuck:
            self._start(chat_id)

    def send_due(self) -> None:
        """Try all that is due."""
        for chat_id in mail.awaited(self._host.db.connection):
            self._start(chat_id)

    def _start(self, chat_id: str) -> None:
        self._again.add(chat_id)
        if chat_id not in self._rounds:
            self._rounds[chat_id] = asyncio.create_task(self._serve(chat_id))

    async def outcome(self, entry: MailEntry) -> Handed | AcpmuxError | None:
        """Try a message now. None if that takes long: its sender then hears of trouble by a notice."""
        message_id = entry.letter.id
        heard = self._listening.setdefault(message_id, asyncio.get_running_loop().create_future())
        self._start(str(entry.letter.to))
        await asyncio.wait([heard], timeout=_PATIENCE_SECONDS)
        self._listening.pop(message_id, None)
        return heard.result() if heard.done() else None

    def _tell(self, message_id: str, outcome: Handed | AcpmuxError) -> None:
        if heard := self._listening.pop(message_id, None):
            heard.set_result(outcome)

    def due_to(self, chat_id: str, *, sent: bool = True) -> Iterator[tuple[Mailbox, MailEntry]]:
        """Messages for a chat, or else those that it is to hear of. Less those of chats that left or are in doubt."""
        due = [each for each in mail.due_to(self._host.db.connection, chat_id) if each[2] == sent]
        gone = {chat.rows.key for chat in self._roster.away.values()} if due else set()
        doubted = {chat.rows.key for chat in self._roster.chats.values() if chat.state.doubted} if due else set()
        for box, message_id, _ in due:
            if box.key not in gone | doubted and (entry := box.get(message_id, sent=sent)) and entry.due:
                yield box, entry

    async def _serve(self, chat_id: str) -> None:
        try:
            while chat_id in self._again:
                self._again.discard(chat_id)
                self._stuck.pop(chat_id, None)
                try:
                    for box, entry in self.due_to(chat_id):
                        await self._carry(box, entry)
                    while await self._send_receipts(chat_id):
                        pass
                    self._retries.forget(chat_id)
                except AcpmuxError as error:
                    self._wait(chat_id, error)
        finally:
            del self._rounds[chat_id]

    def _wait(self, chat_id: str, error: AcpmuxError) -> None:
        self._stuck[chat_id] = error
        for _, message_id, _ in mail.due_to(self._host.db.connection, chat_id):
            self._tell(message_id, error)
        if error.details.get("linkDown") is None:  # a link that comes back says so itself
            self._retries.failed(chat_id)

    async def _carry(self, box: Mailbox, entry: MailEntry) -> None:
        letter = entry.letter
        if entry.due == "waits" and letter.to not in self._roster.chats and self.can_reach(str(letter.to)):
            with self._host.db.transaction(synced=True):  # or an unsend could call it unsent after it had arrived
                box.put(replace(entry, due="in_doubt"))
        outcome: Handed | AcpmuxError
        try:
            outcome = await self.hand(Hand(letter))
            done = replace(entry, state=outcome["state"], reason=outcome["reason"], due=None)
        except AcpmuxError as error:
            if not is_final(error):
                raise
            key = entry.key if letter.kind == "notice" else None  # a message may be tried again under its key
            outcome, done = error, replace(entry, state="failed", reason=error.reason, due=None, key=key)
        if not (now := box.get(letter.id, sent=True)):  # its sender was removed meanwhile
            self._again.add(str(letter.to))
            return
        # Trouble reaches the sender's mailbox by a receipt, which also puts it in its log.
        is_trouble = done.state in ("held", "failed") and letter.kind == "message" and letter.sender is not None
        with self._host.db.transaction(synced=False):
            box.put(replace(now, due=None, key=done.key) if is_trouble or now.state != "queued" else done)
            if is_trouble:
                receipt = receipts.write([done], quietly=letter.id in self._listening)
                Mailbox(self._host.db.connection, mail.PERSON).put(MailEntry(receipt, True, "queued", due="waits"))
        self._tell(letter.id, outcome)
        if is_trouble:
            self.send_due()

    async def _send_receipts(self, chat_id: str) -> bool:
        """Those of one recipient. False when there were none."""
        if not (owed := list(itertools.islice(self.due_to(chat_id, sent=False), receipts.MOST_AT_ONCE))):
            return False
        owed = [(box, entry) for box, entry in owed if entry.letter.to == owed[0][1].letter.to]
        try:
            await self.hand(Hand(receipts.write([entry for _, entry in owed])))
        except AcpmuxError as error:
            if not is_final(error):
                raise
        with self._host.db.transaction(synced=False):
            for box, entry in owed:
                if box.get(entry.letter.id, sent=False) == entry:  # or it has changed again
                    box.put(replace(entry, due=None))
        return True

    def _machines(self, chat_id: str) -> list[Machine]:
        """Those that may have the chat. A machine that dials this one knows of more chats than it has told."""
        if chat := self._fleet.chat(chat_id) or self._fleet.relative(chat_id):
            return [chat.machine]
        return [machine] if (machine := self._fleet.addressee(chat_id)) else [*self._fleet.dialers.values()]

    def can_reach(self, chat_id: str) -> bool:
        return any(machine.link for machine in self._machines(chat_id))

    def hand_here(self, chat: Chat, hand: Hand) -> Handed:
        letter, seq = hand.letter, chat.progress.last_seq + 1
        if hand.if_known and not ((peer := chat.rows.mail.peer(str(letter.sender))) and peer.name):
            raise AcpmuxError("caller.refused", "From another machine, a chat mails only its family and its threads.")
        if hand.withdraw:
            entry = delivery.withdraw(chat, letter)
        else:
            if chat.state.phase == "off" and letter.body and not letter.by_person:
                family.check_room(self._roster.chats, chat.id)
            with chat.change(synced=bool(letter.body)) as change:
                entry = delivery.admit(chat, change, letter, self._host.config.last_good().guard)
        prompt = chat.rows.prompts.get(letter.id)
        seq = prompt.queued_seq if prompt else seq
        return {"state": entry.state, "reason": entry.reason, "seq": seq, "session": summary(chat)}

    async def hand(self, hand: Hand, onward: Literal["anywhere", "dialed", "nowhere"] = "anywhere") -> Handed:
        """One attempt. It never dials, since nobody asked for that machine. `onward` keeps it from going in a ring."""
        chat_id = str(hand.letter.to)
        if chat := self._roster.chats.get(chat_id):
            return self.hand_here(chat, hand)
        kept = self._roster.away.get(chat_id)
        trouble = kept.transferred() if kept else not_found(hand.letter.to_name or chat_id)
        for machine in self._machines(chat_id) if onward != "nowhere" else ():
            if isinstance(machine, Dialer) and onward == "dialed":
                continue
            if not machine.link:
                trouble = AcpmuxError(**machine.unreachable().summary(), linkDown=True)
                continue
            try:
                handed = await machine.ask(mail_methods.HAND, msgspec.to_builtins(hand))
            except AcpmuxError as error:
                if error.reason not in _NOT_THEIRS:
                    raise
                trouble = trouble if trouble.retryable else error
            else:
                if isinstance(machine, Dialer) and handed["session"]:  # so that a wait which follows sees the turn
                    machine.refresh(handed["session"])
                return handed
        raise trouble
