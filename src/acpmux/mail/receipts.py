"""Telling a sender what became of its messages: always its mailbox, and its agent when they will not be read soon."""

from __future__ import annotations

from acpmux.chats.change import Change
from acpmux.chats.chat import Chat
from acpmux.mail import holds, letters
from acpmux.store.mail import MailEntry
from acpmux.wire.methods.mail import Letter

MOST_AT_ONCE = 100

_FAILURES = {
    "removed": "That chat was removed.",
    "abandoned": "That chat was lost in a move, and the person goes on with a new one.",
    "cancelled": "Its turn was cancelled before the agent had started.",
}


def _trouble(entry: MailEntry) -> str | None:
    """What to tell the sending agent of a message that is held or has failed. None for any other."""
    if entry.letter.by_person:
        return None
    if entry.state == "held":
        return holds.advice(entry.letter, str(entry.reason))
    if entry.state == "failed":
        return _FAILURES.get(str(entry.reason), f"It was refused ({entry.reason}).")
    return None


def write(entries: list[MailEntry], *, quietly: bool = False) -> Letter:
    """A receipt for messages from one sender to one recipient. With `quietly`, no agent is told."""
    sender, recipient = letters.ends(entries[0].letter)
    troubles: dict[str, list[str]] = {}
    for entry in entries:
        trouble = _trouble(entry)
        if trouble and not quietly:
            troubles.setdefault(trouble, []).append(entry.letter.id)
    body = "\n".join(f"Your mail has not reached it: {', '.join(ids)}. {why}" for why, ids in troubles.items())
    receipts = tuple((entry.letter.id, entry.state, entry.reason) for entry in entries)
    return letters.notice(recipient, sender, body, receipts=receipts)


def take(chat: Chat, change: Change, letter: Letter) -> bool:
    """Update the sender's mailbox from a receipt. False if it had no news, as after a link was cut."""
    is_news = False
    for message_id, state, reason in letter.receipts:
        entry = chat.rows.mail.get(message_id, sent=True)
        if entry and entry.letter.to == letter.sender and (entry.state, entry.reason) != (state, reason):
            change.settle(entry, state, reason)
            is_news = True
    return is_news
