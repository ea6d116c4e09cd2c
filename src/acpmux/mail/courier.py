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
from acpmux.wire.methods.mail import Hand, Handed, Letter
from acpmux.wire.methods.moves import SYNC_FORMAT

_OUTCOME_SECONDS = 5
_PASSING = ("machine.outdated", "machine.error", "chat.transferred", "internal")
_NOT_THEIRS = ("chat.not_found", "caller.refused")


def is_final(error: AcpmuxError) -> bool:
    """Whether an error means that the message has failed for good, as opposed to being worth another try."""
    if error.details.get("final"):
        return True
    return not error.retryable and error.reason not in _PASSING


def _cannot_hold(machine: Machine) -> AcpmuxError:
    """The refusal of a sandboxed chat's mail for a machine that would deliver it at once."""
    problem = f"The acpmux on {machine.name} is too old to hold mail from a sandbox, so this was not sent."
    way_out = f"The person can run `acpmux machine update {machine.name}`."
    if isinstance(machine, Dialer):
        way_out = "The person can update it there."
    return AcpmuxError("machine.outdated", f"{problem} {way_out}", final=True)


def has_written_with(chat: Chat, other_id: str) -> bool:
    """Whether a chat has that other chat among its named contacts."""
    peer = chat.rows.mail.peer(other_id)
    return bool(peer and peer.name)


class Courier:
    """Delivers what is due, with one task for each recipient, so that a recipient's mail arrives in order."""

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
        """Try again for a recipient that could not take its mail, now that it has changed."""
        if chat_id in self._stuck:
            self._start(chat_id)

    def send_due(self) -> None:
        """Try to deliver everything that is due, to every recipient."""
        for chat_id in mail.awaited(self._host.db.connection):
            self._start(chat_id)

    def _start(self, chat_id: str) -> None:
        self._again.add(chat_id)
        if chat_id not in self._rounds:
            self._rounds[chat_id] = asyncio.create_task(self._serve(chat_id))

    async def outcome(self, entry: MailEntry) -> Handed | AcpmuxError | None:
        """Try to deliver a message now. Returns None if that takes long, and a notice then reports any trouble."""
        message_id = entry.letter.id
        heard = self._listening.setdefault(message_id, asyncio.get_running_loop().create_future())
        self._start(str(entry.letter.to))
        await asyncio.wait([heard], timeout=_OUTCOME_SECONDS)
        self._listening.pop(message_id, None)
        return heard.result() if heard.done() else None

    def _tell(self, message_id: str, outcome: Handed | AcpmuxError) -> None:
        heard = self._listening.pop(message_id, None)
        if heard:
            heard.set_result(outcome)

    def due_to(self, chat_id: str, *, sent: bool = True) -> Iterator[tuple[Mailbox, MailEntry]]:
        """The messages that are due to a chat or, with `sent=False`, the received ones that it is owed a receipt for.

        The mailboxes of chats that have moved away or are in doubt after a restore are left out.
        """
        due = [
            (box, message_id)
            for box, message_id, is_sent in mail.due_to(self._host.db.connection, chat_id)
            if is_sent == sent
        ]
        if not due:
            return
        gone = {chat.rows.key for chat in self._roster.away.values()}
        doubted = {chat.rows.key for chat in self._roster.chats.values() if chat.state.doubted}
        for box, message_id in due:
            if box.key in gone or box.key in doubted:
                continue
            entry = box.get(message_id, sent=sent)
            if entry and entry.due:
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
        """Give up on a recipient for now, tell those who wait for its messages why, and arrange a retry."""
        self._stuck[chat_id] = error
        for _, message_id, _ in mail.due_to(self._host.db.connection, chat_id):
            self._tell(message_id, error)
        if error.details.get("linkDown") is None:  # a link that comes back causes a retry anyway
            self._retries.failed(chat_id)

    async def _carry(self, box: Mailbox, entry: MailEntry) -> None:
        """Hand one message over, and store how that went. Raises if it is worth trying again."""
        letter = entry.letter
        if entry.due == "waits" and letter.to not in self._roster.chats and self.can_reach(str(letter.to)):
            # Store that it may have left. Otherwise an unsend after a crash could call a delivered message unsent.
            with self._host.db.transaction(synced=True):
                box.put(replace(entry, due="in_doubt"))
        outcome: Handed | AcpmuxError
        try:
            outcome = await self.hand(Hand(letter))
            done = replace(entry, state=outcome["state"], reason=outcome["reason"], due=None)
        except AcpmuxError as error:
            if not is_final(error):
                raise
            key = entry.key if letter.kind == "notice" else None  # a message may be tried again under its key
            outcome = error
            done = replace(entry, state="failed", reason=error.reason, due=None, key=key)
        now = box.get(letter.id, sent=True)
        if not now:  # its sender was removed meanwhile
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
        """Send a chat one batch of receipts, all from one recipient. Returns False if none were owed."""
        owed = list(itertools.islice(self.due_to(chat_id, sent=False), receipts.MOST_AT_ONCE))
        if not owed:
            return False
        _, first = owed[0]
        owed = [(box, entry) for box, entry in owed if entry.letter.to == first.letter.to]
        try:
            await self.hand(Hand(receipts.write([entry for _, entry in owed])))
        except AcpmuxError as error:
            if not is_final(error):
                raise
        with self._host.db.transaction(synced=False):
            for box, entry in owed:
                if box.get(entry.letter.id, sent=False) == entry:  # if it has changed again, another receipt is due
                    box.put(replace(entry, due=None))
        return True

    def _machines(self, chat_id: str) -> list[Machine]:
        """The machines that may have a chat. One that dials this machine knows of more chats than it has told."""
        chat = self._fleet.chat(chat_id) or self._fleet.relative(chat_id)
        if chat:
            return [chat.machine]
        machine = self._fleet.addressee(chat_id)
        if machine:
            return [machine]
        return list(self._fleet.dialers.values())

    def can_reach(self, chat_id: str) -> bool:
        return any(machine.link for machine in self._machines(chat_id))

    def hand_here(self, chat: Chat, hand: Hand) -> Handed:
        """Give a message to a chat of this machine, or withdraw it from there."""
        letter = hand.letter
        seq = chat.progress.last_seq + 1
        if hand.if_known and not has_written_with(chat, str(letter.sender)):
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

    def _must_be_held(self, letter: Letter) -> bool:
        """Whether a letter comes from a sandbox, and is not known here to answer one from its recipient."""
        if not letter.confined:
            return False
        sender = self._roster.chats.get(str(letter.sender))
        asked = sender.rows.mail.get(letter.parent, sent=False) if sender and letter.parent else None
        return not (asked and asked.letter.sender == letter.to)

    async def hand(self, hand: Hand, onward: Literal["anywhere", "dialed", "nowhere"] = "anywhere") -> Handed:
        """Make one attempt to hand a message to its recipient, over the links that are up. It never dials.

        `onward` says which machines it may be passed on to, which keeps it from going round in a ring.
        """
        chat_id = str(hand.letter.to)
        chat = self._roster.chats.get(chat_id)
        if chat:
            return self.hand_here(chat, hand)
        kept = self._roster.away.get(chat_id)
        trouble = kept.transferred() if kept else not_found(hand.letter.to_name or chat_id)
        if onward == "nowhere":
            raise trouble
        for machine in self._machines(chat_id):
            if isinstance(machine, Dialer) and onward == "dialed":
                continue
            if not machine.link:
                trouble = AcpmuxError(**machine.unreachable().summary(), linkDown=True)
                continue
            # Holding such mail has no capability of its own. It came in the same release as this sync format.
            if not hand.withdraw and not machine.can(SYNC_FORMAT) and self._must_be_held(hand.letter):
                if not trouble.retryable:
                    trouble = _cannot_hold(machine)
                continue
            try:
                handed = await machine.ask(mail_methods.HAND, msgspec.to_builtins(hand))
            except AcpmuxError as error:
                if error.reason not in _NOT_THEIRS:
                    raise
                if not trouble.retryable:
                    trouble = error
            else:
                if isinstance(machine, Dialer) and handed["session"]:  # so that a wait which follows sees the turn
                    machine.refresh(handed["session"])
                return handed
        raise trouble
