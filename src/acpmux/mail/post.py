"""The sender's side of a message: writing it, storing it exactly once, and taking it back."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from acpmux.chats import family, managers
from acpmux.chats.change import Change
from acpmux.chats.chat import Chat, changing, in_progress
from acpmux.chats.host import Host
from acpmux.chats.requests import policies
from acpmux.chats.roster import Roster
from acpmux.machines.directory import Directory
from acpmux.machines.families import FamilyFields
from acpmux.machines.fleet import Fleet
from acpmux.mail import delivery, guard, holds, letters, work
from acpmux.mail.courier import Courier, has_written_with, is_final
from acpmux.mail.letters import Correspondent
from acpmux.store import mail
from acpmux.store.database import StoreUnavailable
from acpmux.store.mail import Contact, Mailbox, MailEntry
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.methods.mail import Hand, Letter, Unsent
from acpmux.wire.results import Message


class Sender(NamedTuple):
    """Who sends a message."""

    address: Correspondent
    chat: Chat | None = None
    """The sender's chat. It is None for the person, and for an agent on the machine that dialed this one."""
    sandboxed: bool = False

    @classmethod
    def of(cls, chat: Chat) -> Sender:
        return cls(Correspondent(chat.id, chat.name), chat, chat.record.sandboxed)


class Posted(NamedTuple):
    """How a message stands just after it was sent."""

    message: Message
    seq: int | None
    """Where the message's events begin in its recipient's log, or None if it has not arrived."""


class Post:
    """Stores the messages that are sent from this machine. The courier delivers those that cannot arrive at once."""

    def __init__(self, host: Host, roster: Roster, fleet: Fleet, courier: Courier) -> None:
        self._host = host
        self._roster = roster
        self._fleet = fleet
        self._courier = courier
        self.persons = Mailbox(host.db.connection, mail.PERSON)

    def on_family_change(self, chat_id: str, before: FamilyFields | None) -> None:
        """Make a new child on another machine a contact of its parent.

        The parent then takes what the child wrote, even if the child is removed before that arrives.
        """
        if before or not self._fleet.chat(chat_id):
            return
        child = Directory(self._roster, self._fleet).get(chat_id)
        parent = self._roster.chats.get(child.parent or "") if child else None
        if child and parent and not parent.rows.mail.peer(chat_id):
            with suppress(StoreUnavailable), self._host.db.transaction(synced=False):
                parent.rows.mail.put_peer(Contact(chat_id, child.name))

    def mailbox(self, sender: Sender) -> Mailbox:
        return sender.chat.rows.mail if sender.chat else self.persons

    def earlier(self, sender: Sender, key: str | None) -> MailEntry | None:
        """The message that this sender has already stored under that key, if any."""
        return self.mailbox(sender).with_key(f"{sender.address.id}:{key}") if key else None

    def write(
        self, sender: Sender, to: Correspondent, body: str, parent: Letter | None = None, *, typed: bool = False
    ) -> Letter:
        """Make a letter, without storing it. `typed` means that the person has typed it in the sender's place."""
        letters.check_body(body)
        if to.id == sender.address.id:
            raise invalid("A message goes to another chat than its sender.")
        letter = letters.write(sender.address, to, body, parent, by_person=typed or not sender.address.id)
        if sender.sandboxed and to.id and not typed:
            letter = replace(letter, confined=not self._may_direct(sender, to.id))
        chat = sender.chat
        if not chat or typed:
            return letter
        hops, length, worked = work.chain(chat)
        tally = len(delivery.counts_of(chat.rows.mail.peer(str(to.id)) or Contact("")).times)
        chief = chat.record.tags.get(managers.CHIEF_TAG)
        return replace(letter, hops=hops + 1, length=length + 1, worked=worked, tally=tally, chief=chief)

    def _may_direct(self, sender: Sender, to: str) -> bool:
        """Whether a sandboxed sender's recipient is its ancestor or descendant, or can do nothing that it cannot."""
        directory = Directory(self._roster, self._fleet)
        author = sender.chat or directory.get(str(sender.address.id))
        recipient = directory.get(to)
        if author and to in directory.ancestors(author):
            return True
        if recipient and sender.address.id in directory.ancestors(recipient):
            return True
        if not sender.chat or to not in self._roster.chats:
            return False
        own = sender.chat.record
        other = self._roster.chats[to].record
        shares_sandbox = bool(other.sandbox_folder) and other.sandbox_folder == own.sandbox_folder
        return shares_sandbox and not policies.is_wider(other.policy, own.policy)

    def _keep(self, chat: Chat, change: Change, entry: MailEntry) -> None:
        """File a message in its sender's mailbox and log, and count it for the guard."""
        letter = entry.letter
        change.file(entry)
        change.log("message_sent", {"message": entry.shown()})
        if letter.to:
            peer = chat.rows.mail.peer(letter.to) or Contact(letter.to)
            counts, _ = guard.step(
                self._host.config.last_good().guard, delivery.counts_of(peer), guard.Wrote(letter.at)
            )
            delivery.remember(chat, change, peer, letter.to_name, guard.Counts() if letter.by_person else counts)
        if letter.by_person:
            holds.release(chat, change, letter.to)

    def _direct(self, letter: Letter) -> Chat | None:
        """The letter's recipient, if that is on this machine, can take it now, and is owed no older message."""
        chat = self._roster.chats.get(letter.to or "")
        if not chat or not chat.whereabouts.accepts("change") or next(self._courier.due_to(chat.id), None):
            return None
        return chat

    def _check_follows(self, author: Chat | None, to: str) -> None:
        """Refuse a message that could never reach its recipient, before it is acknowledged.

        Mail leaves a dialed machine only if it is from a chat, and stays within that chat's family or threads.
        """
        directory = Directory(self._roster, self._fleet)
        chat = directory.get(to)
        if not author and chat and chat is self._fleet.relative(to):
            raise AcpmuxError("caller.refused", f"{chat.name} is on the machine that dials this one. Write from there.")
        if not self._fleet.dialers or not isinstance(chat, Chat) or chat.whereabouts.accepts("change"):
            return
        is_family = author and {author.id, *directory.ancestors(author)} & {to, *directory.ancestors(chat)}
        if not is_family and not (author and has_written_with(author, to)):
            chat.check_accepts("change")

    def store(self, sender: Sender, letter: Letter, key: str | None) -> MailEntry:
        """Store the sender's copy and, if the recipient can take it at once, the recipient's, in one transaction."""
        recipient = self._direct(letter)
        config = self._host.config.last_good().guard
        if letter.to and (sender.chat or not letter.sender):
            self._check_follows(sender.chat, letter.to)
        if recipient and recipient.state.phase == "off" and not letter.by_person:
            family.check_room(self._roster.chats, recipient.id)
        entry = MailEntry(letter, True, "queued", due="waits", key=key and f"{sender.address.id}:{key}")
        with changing(self._host.db, *filter(None, (recipient, sender.chat))) as (changes, writes):
            if recipient:
                got = delivery.admit(recipient, changes[recipient], letter, config)
                entry = replace(entry, state=got.state, reason=got.reason, due=None)
            elif not letter.to:
                entry = replace(entry, state="delivered", due=None)
                writes.append(lambda: self.persons.put(MailEntry(letter, False, "delivered")))
            if sender.chat:
                self._keep(sender.chat, changes[sender.chat], entry)
            else:
                writes.append(lambda: self.persons.put(entry))
        return entry

    def store_now(self, sender: Sender, letter: Letter, key: str | None) -> MailEntry:
        """Store a message for a caller that cannot wait for the courier. Raises if it cannot arrive at once."""
        if not self._direct(letter):
            raise in_progress(str(letter.to_name))
        return self.store(sender, letter, key)

    async def follow_up(self, entry: MailEntry) -> Posted:
        """Say how a stored message stands, after one attempt to deliver it if it is still due."""
        letter = entry.letter
        seq = None
        advice = None
        if chat := self._roster.chats.get(letter.to or ""):
            entry = chat.rows.mail.get(letter.id, sent=False) or entry
            if prompt := chat.rows.prompts.get(letter.id):
                seq = prompt.queued_seq
        if entry.due:
            outcome = await self._courier.outcome(entry)
            if isinstance(outcome, AcpmuxError) and is_final(outcome):
                raise AcpmuxError(**outcome.summary(), id=letter.id)
            if isinstance(outcome, dict):
                entry = replace(entry, state=outcome["state"], reason=outcome["reason"])
                seq = outcome["seq"]
            else:
                entry = replace(entry, reason=outcome.reason if outcome else "machine.unreachable")
                advice = (
                    f"{letter.to_name} cannot take it now. It is stored, and goes on by itself: do not send it again."
                )
        if entry.state == "held":
            advice = holds.advice(letter, str(entry.reason))
        if chat and entry.state == "queued" and not advice and chat.state.paused:
            advice = f"{chat.name} has failed, so its queue waits for the person. This is stored: do not send it again."
        return Posted({**entry.shown(), "advice": advice} if advice else entry.shown(), seq)

    async def unsend(self, letter: Letter) -> Unsent:
        """Take a message back if its recipient has not read it, and say how it stands then."""
        chat = self._roster.chats.get(letter.sender or "")
        entry = (chat and chat.rows.mail.get(letter.id, sent=True)) or self.persons.get(letter.id, sent=True)
        if entry and entry.state == "delivered" and not self._is_anywhere(letter):
            return delivery.as_unsent(entry)
        if not letter.to:
            return delivery.as_unsent(MailEntry(letter, True, "delivered"))
        if entry and (entry.state == "failed" or entry.due == "waits") and not self._has(letter):
            after = MailEntry(letter, True, "unsent", key=entry.key)
        elif entry and entry.state == "unsent":
            after = entry
        else:
            handed = await self._courier.hand(Hand(letter, withdraw=True))
            after = MailEntry(letter, True, handed["state"], key=entry.key if entry else None)
        if entry and after.state != entry.state:
            self._settle(chat, after)
        return delivery.as_unsent(after)

    def _is_anywhere(self, letter: Letter) -> bool:
        """Whether the letter's recipient may still exist on some machine."""
        return letter.to in self._roster.chats or bool(self._fleet.chat(letter.to or "") or self._fleet.dialers)

    def _has(self, letter: Letter) -> bool:
        """Whether a recipient on this machine has the letter. After a crash, the sender's copy may not say so yet."""
        chat = self._roster.chats.get(letter.to or "")
        return bool(chat and chat.rows.mail.get(letter.id, sent=False))

    def _settle(self, chat: Chat | None, entry: MailEntry) -> None:
        if chat and chat.rows.mail.get(entry.letter.id, sent=True):
            with chat.change() as change:
                change.settle(entry, entry.state)
        else:
            with self._host.db.transaction(synced=True):
                self.persons.put(entry)
