"""Tells a parent that its child has finished, has failed, or needs the person.

The news follows from the child's stored state and is sent under a key, so a restart or a move repeats and loses none.
"""

from __future__ import annotations

import asyncio
from typing import NamedTuple

from acpmux.chats import managers
from acpmux.chats.chat import Chat
from acpmux.chats.requests import open_requests
from acpmux.chats.roster import Roster
from acpmux.machines.retries import Retries
from acpmux.mail import letters, work
from acpmux.mail.courier import Courier
from acpmux.mail.letters import Correspondent
from acpmux.store.database import StoreUnavailable
from acpmux.store.mail import MailEntry
from acpmux.store.prompts import Prompt, is_own
from acpmux.wire.text import Reply, visible

_QUOTED_CHARS = 2000
_QUOTED_EVENTS = 2000


class _News(NamedTuple):
    """Something that a parent is to hear of its child. The key makes sure that it is sent once."""

    key: str
    seq: int
    text: str
    turn: Prompt | None = None


def _news(chat: Chat) -> _News | None:
    """What a child's present state has to tell its parent, if anything."""
    state = chat.state
    if state.requests:  # only once a turn, since each notice costs the parent a turn of its own
        request = state.requests[0]
        title = open_requests.shown(chat, request)["title"][:200]
        text = f"needs the person, and waits until they answer. You cannot answer for them. It asks: {title}"
        return _News(f"asks:{state.turn.prompt_id if state.turn else request.seq}", request.seq, text)
    if state.busy:
        return None
    turn = next(chat.rows.prompts.turns(), None)
    if state.failure and (turn or state.queue):
        key = f"failed:{turn and turn.last_seq}:{state.failure['reason']}"
        text = f"has failed, and waits for the person: {state.failure['message'][:_QUOTED_CHARS]}"
        return _News(key, chat.progress.last_seq, text)
    if not turn or not turn.last_seq or turn.status not in ("completed", "cancelled"):
        return None
    if is_own(turn.id) and turn.status == "completed":
        text = "has finished a turn that it began by itself."
        return _News(f"ended:{turn.last_seq}", turn.last_seq, text, turn if turn.sender else None)
    if not turn.sender:
        return _News(f"ended:{turn.last_seq}", turn.last_seq, "has finished a turn that the person began.")
    text = "has finished." if turn.status == "completed" else "had its turn cancelled."
    return _News(f"ended:{turn.last_seq}", turn.last_seq, text, turn)


def _quote(chat: Chat, turn: Prompt | None) -> str:
    """The end of a turn's reply, as the last part of a notice."""
    if not turn or not turn.first_seq or not turn.last_seq:
        return ""
    reply = Reply()
    first = max(turn.first_seq, turn.last_seq - _QUOTED_EVENTS)
    for event in chat.rows.log.scan(first, turn.last_seq, Reply.KINDS):
        reply.add(event.kind, event.data)
    text = reply.text.strip()
    if not text:
        return ""
    is_whole = first == turn.first_seq and len(text) <= _QUOTED_CHARS
    heading = "Its reply" if is_whole else "The end of its reply (`get_session` has more)"
    return f" {heading}:\n{text[-_QUOTED_CHARS:]}"


class ParentNotifier:
    """Puts a notice in a child's mailbox whenever its state has news, for the courier to deliver."""

    def __init__(self, roster: Roster, courier: Courier) -> None:
        self._roster = roster
        self._courier = courier
        self._retries = Retries(self.on_change)

    def begin(self) -> None:
        for chat in self._roster.chats.values():
            self.on_change(chat)

    def on_change(self, chat: Chat) -> None:
        if not chat.parent or chat.removed or not chat.whereabouts.accepts("work") or chat.state.closed:
            return
        if chat.state.doubted:  # doubt after a restore is for the person to settle, and often ends by itself
            return
        if managers.is_taken_over(chat):
            return
        news = _news(chat)
        if news and not chat.rows.mail.with_key(news.key):
            asyncio.get_running_loop().call_soon(self._send, chat, news)  # later, since a listener must not write

    def _send(self, chat: Chat, news: _News) -> None:
        if chat.removed or not chat.whereabouts.accepts("change") or chat.rows.mail.with_key(news.key):
            return
        hops, length, _ = work.chain(chat)  # a loop through notices is a loop too
        body = visible(f"Your child {chat.name} {news.text}{_quote(chat, news.turn)}")
        ends = Correspondent(chat.id, chat.name), Correspondent(chat.parent, None)
        notice = letters.notice(*ends, body, news=news.seq, hops=hops, length=length)
        try:
            with chat.db.transaction(synced=True):
                chat.rows.mail.put(MailEntry(notice, True, "queued", due="waits", key=news.key))
        except StoreUnavailable:  # a child that has finished may never change again
            self._retries.failed(chat)
        else:
            self._retries.forget(chat)
            self._courier.send_due()
