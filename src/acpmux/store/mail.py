"""Each chat's mailbox: what it sent, what it received, and whom it has written with. Writes belong in a transaction.

A message has a row in both mailboxes, so that either chat can move with all of its mail. The recipient's row is the
truth about its delivery.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from sqlite3 import Connection
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from acpmux.wire import framing
from acpmux.wire.methods.mail import Inbox, Letter
from acpmux.wire.results import Delivery, Message

PERSON = 0
"""The key of the person's mailbox, which also keeps what removed chats still owed."""

Due = Literal["waits", "in_doubt"]


class MailEntry(Struct, frozen=True, omit_defaults=True):
    """A message as one mailbox has it, with how far its delivery has got."""

    letter: Letter
    sent: bool
    state: Delivery
    reason: str | None = None
    due: Due | None = None
    """Set while another chat is owed something. A sent message has yet to be handed to its recipient, who may have it
    already if this is `in_doubt`. The sender of a received message has yet to hear of its state."""
    read_at: int | None = None
    """The event with which it reached the agent."""
    key: str | None = None
    """What makes sending it repeatable."""

    def settled(self, state: Delivery, reason: str | None = None) -> MailEntry:
        """This entry in a new state. If another chat sent the message, that chat is then owed a receipt."""
        is_owed = not self.sent and self.letter.sender and self.letter.kind == "message"
        return replace(self, state=state, reason=reason, due="waits" if is_owed else self.due)

    def shown(self) -> Message:
        """The message as clients see it."""
        letter = self.letter
        return {
            "id": letter.id,
            "threadId": letter.thread,
            "replyTo": letter.parent,
            "kind": letter.kind,
            "from": letter.sender,
            "fromName": letter.sender_name,
            "to": letter.to,
            "toName": letter.to_name,
            "body": letter.body,
            "byPerson": letter.by_person,
            "createdAt": letter.at,
            "state": self.state,
            "reason": self.reason,
        }


class Contact(Struct, frozen=True, omit_defaults=True):
    """A chat that this one has written with."""

    id: str
    name: str | None = None
    counts: dict[str, Any] | None = None
    """What the guard has counted of the mail between the two, since the person last prompted this chat."""
    seen: int = 0
    """How far this chat's agent has itself looked at that chat's log."""


def _entries(db: Connection, where: str, *values: object) -> list[MailEntry]:
    rows = db.execute(f"SELECT entry FROM mail WHERE {where}", values)
    return [msgspec.convert(framing.load(entry), MailEntry) for (entry,) in rows]


class Mailbox:
    """The mail of one chat, or of the person."""

    def __init__(self, db: Connection, chat: int) -> None:
        self._db = db
        self.key = chat

    def get(self, message_id: str, *, sent: bool) -> MailEntry | None:
        return next(iter(_entries(self._db, "id = ? AND chat = ? AND sent = ?", message_id, self.key, sent)), None)

    def with_key(self, key: str) -> MailEntry | None:
        return next(iter(_entries(self._db, "chat = ? AND retry_key = ?", self.key, key)), None)

    def held(self) -> list[MailEntry]:
        """The received messages that wait for the person, in the order in which they came."""
        return _entries(self._db, "chat = ? AND held ORDER BY key", self.key)

    def read_since(self, seq: int) -> list[MailEntry]:
        """The messages that reached the agent with the event `seq` or a later one."""
        return _entries(self._db, "chat = ? AND read_at >= ?", self.key, seq)

    def put(self, entry: MailEntry) -> None:
        letter = entry.letter
        fixed = self.key, letter.id, entry.sent, letter.thread, letter.at, letter.kind == "notice"
        held = entry.state == "held" and not entry.sent
        due_to = entry.due and (letter.to if entry.sent else letter.sender)
        self._db.execute(
            "INSERT INTO mail (chat, id, sent, thread, at, notice, held, due_to, read_at, retry_key, entry)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id, chat, sent) DO UPDATE SET held = excluded.held,"
            " due_to = excluded.due_to, read_at = excluded.read_at, retry_key = excluded.retry_key,"
            " entry = excluded.entry",
            (*fixed, held, due_to, entry.read_at, entry.key, framing.dump(msgspec.to_builtins(entry))),
        )

    def update(self, entry: MailEntry) -> None:
        """Store an entry's new state.

        If the person sent it, their own copy changes too, since no receipt reaches that.
        """
        self.put(entry)
        persons = Mailbox(self._db, PERSON)
        own = None if entry.letter.sender else persons.get(entry.letter.id, sent=True)
        if own:
            persons.put(own.settled(entry.state, entry.reason))

    def peer(self, chat_id: str) -> Contact | None:
        return next(self._peers("AND peer = ?", chat_id), None)

    def peers(self) -> Iterator[Contact]:
        return self._peers("")

    def _peers(self, only: str, *values: str) -> Iterator[Contact]:
        query = f"SELECT peer, name, counts, seen FROM mail_peers WHERE chat = ? {only}"
        for peer, name, counts, seen in self._db.execute(query, (self.key, *values)).fetchall():
            yield Contact(peer, name, counts and framing.load(counts), seen)

    def put_peer(self, peer: Contact) -> None:
        row = self.key, peer.id, peer.name, framing.dump(peer.counts) if peer.counts else None, peer.seen
        self._db.execute("INSERT OR REPLACE INTO mail_peers VALUES (?, ?, ?, ?, ?)", row)

    def reset_counts(self) -> None:
        self._db.execute("UPDATE mail_peers SET counts = NULL WHERE chat = ? AND counts NOT NULL", (self.key,))

    def export(self) -> Iterator[bytes]:
        """The whole mailbox as lines of JSON, each of which is a `MailboxLine` for `restore`."""
        for (entry,) in self._db.execute("SELECT entry FROM mail WHERE chat = ? ORDER BY key", (self.key,)).fetchall():
            yield b'{"entry":%s}\n' % entry
        for peer in self.peers():
            yield framing.dump({"peer": msgspec.to_builtins(peer)}) + b"\n"

    def restore(self, lines: Sequence[MailboxLine]) -> None:
        self.clear()
        for line in lines:
            if line.entry:
                self.put(line.entry)
            if line.peer:
                self.put_peer(line.peer)

    def unread(self) -> list[MailEntry]:
        received = _entries(self._db, "chat = ? AND NOT sent AND read_at IS NULL ORDER BY key", self.key)
        return [entry for entry in received if entry.state in ("queued", "held")]

    def close(self, why: str) -> None:
        """Fail what has not been read, and leave all that is owed to the person's mailbox."""
        for entry in self.unread():
            self.update(entry.settled("failed", why))
        query = "UPDATE OR REPLACE mail SET chat = ?, retry_key = NULL WHERE chat = ? AND due_to NOT NULL"
        self._db.execute(query, (PERSON, self.key))
        self.clear()

    def clear(self) -> None:
        self._db.execute("DELETE FROM mail WHERE chat = ?", (self.key,))
        self._db.execute("DELETE FROM mail_peers WHERE chat = ?", (self.key,))


class MailboxLine(Struct):
    """One line of an exported mailbox. Exactly one of its fields is set."""

    entry: MailEntry | None = None
    peer: Contact | None = None


def awaited(db: Connection) -> list[str]:
    """The chats that mail has yet to be handed to."""
    return [chat_id for (chat_id,) in db.execute("SELECT DISTINCT due_to FROM mail WHERE due_to NOT NULL")]


def is_sending(db: Connection, mailbox: int) -> bool:
    """Whether a message of that chat's has yet to be handed on."""
    query = "SELECT 1 FROM mail WHERE due_to NOT NULL AND +chat = ? AND sent AND NOT notice"
    return db.execute(query, (mailbox,)).fetchone() is not None


def due_to(db: Connection, chat_id: str) -> list[tuple[Mailbox, str, bool]]:
    """What is owed to a chat, as a mailbox, a message's id and a flag.

    The flag is true if the chat is to get the message, and false if it is to get a receipt for it.
    """
    rows = db.execute("SELECT chat, id, sent FROM mail WHERE due_to = ? ORDER BY key", (chat_id,))
    return [(Mailbox(db, chat), message_id, bool(sent)) for chat, message_id, sent in rows]


def search(db: Connection, asked: Inbox, mailbox: int | None, left_out: list[int]) -> list[MailEntry]:
    """The latest messages, in one mailbox or in all but those left out. One whose ends are both here comes twice."""
    conditions = {
        "chat = ?": mailbox,
        "sent = ?": False if mailbox is not None and not asked.sent else None,
        "chat NOT IN (SELECT value FROM json_each(?))": json.dumps(left_out),
        "thread = ?": asked.thread_id,
        "id = ?": asked.id,
        "at < ?": asked.before,
    }
    given = {condition: value for condition, value in conditions.items() if value is not None}
    if asked.held:
        which = "held"
    elif asked.id:
        which = "TRUE"
    else:
        which = "NOT notice"
    where = " AND ".join([*given, which])
    return _entries(db, f"{where} ORDER BY at DESC LIMIT ?", *given.values(), 2 * asked.limit + 2)
