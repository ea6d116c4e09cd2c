"""A message at its recipient: queued or held as it arrives, read from the inbox, or taken back."""

from __future__ import annotations

from functools import partial
from typing import cast

import msgspec
from msgspec.structs import replace

from acpmux.chats import turn_events as on
from acpmux.chats.change import Change
from acpmux.chats.chat import Chat
from acpmux.chats.prompts import queue
from acpmux.mail import guard, holds, letters, receipts, work
from acpmux.store.config import GuardConfig
from acpmux.store.mail import Contact, MailEntry
from acpmux.wire import limits
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods.mail import Letter, Unsent
from acpmux.wire.results import Message


def counts_of(peer: Contact) -> guard.Counts:
    return msgspec.convert(peer.counts or {}, guard.Counts)


def remember(chat: Chat, change: Change, peer: Contact, name: str | None, counts: guard.Counts) -> None:
    kept = replace(peer, name=name, counts=msgspec.to_builtins(counts))
    change.writes.append(partial(chat.rows.mail.put_peer, kept))


def _answers(chat: Chat, letter: Letter) -> bool:
    """Whether the letter replies to one that this chat wrote to its sender."""
    asked = chat.rows.mail.get(letter.parent, sent=True) if letter.parent else None
    return bool(asked and asked.letter.to == letter.sender)


def _hold_reason(chat: Chat, change: Change, letter: Letter, config: GuardConfig) -> str | None:
    if not letter.sender:
        return None
    peer = chat.rows.mail.peer(letter.sender) or Contact(letter.sender)
    counts = counts_of(peer)
    reason = None
    if holds.is_from_manager(chat, change, letter):
        reason = holds.TAKEN_OVER
    elif letter.by_person:
        counts = guard.Counts()
    elif letter.confined and not _answers(chat, letter):
        reason = holds.SANDBOXED
    elif config.enabled and letter.kind == "message":
        # If an earlier message of this sender's is held, this one waits too, so that their order is kept.
        reason = holds.guard_reason(change.record, letter.sender)
        if not reason:
            counts, reason = guard.step(config, counts, guard.Arrived(letter, work.last_progress(chat)))
    if letter.kind == "message":
        remember(chat, change, peer, letter.sender_name, counts)
    return reason


def _is_stale(chat: Chat, letter: Letter) -> bool:
    """Whether it is news of what the agent has already seen for itself."""
    if not letter.news:
        return False
    peer = chat.rows.mail.peer(str(letter.sender))
    return peer is not None and letter.news <= peer.seen


def admit(chat: Chat, change: Change, letter: Letter, config: GuardConfig) -> MailEntry:
    """Store a message, and queue or hold it. One that it has had before changes nothing."""
    known = chat.rows.mail.get(letter.id, sent=False)
    if known:
        return known
    is_known = letter.receipts and not receipts.take(chat, change, letter)
    if is_known or not letter.body or _is_stale(chat, letter):
        return MailEntry(letter, False, "delivered")
    if letter.by_person:
        holds.release(chat, change, letter.sender)
    reason = _hold_reason(chat, change, letter, config)
    if reason and sum(change.record.holds.get(str(letter.sender), {}).values()) >= limits.HELD_MESSAGES:
        message = f"{chat.name} is at the limit of {limits.HELD_MESSAGES} held messages from one sender. Stop writing."
        raise AcpmuxError("limit.held", message)
    if not reason:
        queue.check_room(chat)
    entry = MailEntry(letter, False, "held" if reason else "queued", reason)
    change.file(entry)
    change.log("message_received", {"message": entry.shown()})
    if reason:
        holds.count(chat, change, entry)
        return entry
    if letter.kind == "message" and letter.sender and not holds.is_taken_over(change) and chat.rows.prompts.is_empty():
        change.update(delegator=letter.sender)
    change.queue_mail(letter, letters.envelope(letter))
    now = change.message(letter.id)
    if now and now.due:  # Its turn has begun. The answer tells the sender so, and no receipt is needed.
        entry = replace(now, due=None)
        change.file(entry)
    return entry


def _waiting(chat: Chat) -> list[MailEntry]:
    found = (chat.rows.mail.get(queued.prompt_id, sent=False) for queued in chat.state.queue if queued.joins)
    return list(filter(None, found))


def _read(chat: Chat, entries: list[MailEntry]) -> None:
    if entries and chat.whereabouts.accepts("change"):
        with chat.change() as change:
            for entry in entries:
                change.settle(entry, "delivered")
                change.apply(on.Dequeued(entry.letter.id))


def collect(chat: Chat, limit: int, *, notices: bool = True) -> list[Message]:
    """What waits for an agent that looks into its inbox. It is then delivered, and starts no turn."""
    entries = [entry for entry in _waiting(chat) if notices or entry.letter.kind == "message"][:limit]
    _read(chat, entries)
    return [replace(entry, state="delivered").shown() for entry in entries]


def note_seen(chat: Chat, child: str, seq: int) -> None:
    """The agent has looked at a child itself, so news up to there would only cost it a turn."""
    peer = chat.rows.mail.peer(child) or Contact(child)
    with chat.db.transaction(synced=False):
        chat.rows.mail.put_peer(replace(peer, seen=max(seq, peer.seen)))
    _read(chat, [entry for entry in _waiting(chat) if _is_stale(chat, entry.letter)])


def _is_being_read(chat: Chat, entry: MailEntry) -> bool:
    start = chat.turn_start()
    return bool(start and entry.read_at and entry.read_at >= start)


def _retract(change: Change, letter: Letter) -> None:
    sender, recipient = letters.ends(letter)
    body = f"Message {letter.id} was taken back after you got it. Do nothing more for it, and say what you have done."
    told = MailEntry(letters.notice(sender, recipient, body), False, "queued")
    change.file(told)
    change.log("message_received", {"message": told.shown()})
    change.queue_mail(told.letter, letters.envelope(told.letter))
    change.apply(on.Reordered(told.letter.id, sum(queued.by_person for queued in change.state.queue)))


def withdraw(chat: Chat, letter: Letter) -> MailEntry:
    """Take a message back as far as that is possible. One that has not come yet never will."""
    entry = chat.rows.mail.get(letter.id, sent=False)
    with chat.change() as change:
        if not entry:
            after = MailEntry(letter, False, "unsent")
            change.file(after)
        elif entry.state in ("queued", "held"):
            holds.count(chat, change, entry, -1)
            after = change.settle(entry, "unsent")
            change.apply(on.Dequeued(letter.id))
        elif entry.state == "delivered" and _is_being_read(chat, entry):
            after = change.settle(entry, "retracted")
            _retract(change, entry.letter)
        else:
            return entry
    return after


def as_unsent(entry: MailEntry) -> Unsent:
    state = {"unsent": "unsent", "failed": "unsent", "retracted": "retracted"}.get(entry.state, "too_late")
    return cast(Unsent, {**entry.shown(), "state": state})
