"""Folds a chat's events into the passages that are searched: prompts, messages, and stretches of a reply."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

from acpmux.store.log import Event
from acpmux.wire import chunk, events
from acpmux.wire.framing import dig
from acpmux.wire.text import block_text

Kind = Literal["prompt", "reply", "received", "sent"]

_PASSAGE_CHARS = 8000
_LAST_BREAK = re.compile(r".*\s|.*\W", re.DOTALL)
_ENDS_A_REPLY: tuple[events.Kind, ...] = ("tool_call", "turn_ended", "turn_started")
_MAIL: dict[events.Kind, Kind] = {"message_received": "received", "message_sent": "sent"}
KINDS: tuple[events.Kind, ...] = ("agent_message_chunk", *_ENDS_A_REPLY, "steered", *_MAIL)


class IndexedPassage(Struct):
    """A stretch of text that is one row of the search index, with the event at which it begins."""

    kind: Kind
    seq: int
    at: float
    text: str
    message_id: str | None = None
    """For mail this is acpmux's id of the message, and for a reply it is the agent's."""


def _cut(passage: IndexedPassage, goes_on_at: Event) -> Iterator[IndexedPassage]:
    """Take pieces off the start of a passage, between words, until the rest is short enough."""
    text = passage.text
    start = 0
    while len(text) - start > _PASSAGE_CHARS:
        found = _LAST_BREAK.match(text, start + _PASSAGE_CHARS // 2, start + _PASSAGE_CHARS)
        end = found.end() if found else start + _PASSAGE_CHARS
        yield IndexedPassage(passage.kind, passage.seq, passage.at, text[start:end], passage.message_id)
        start = end
        passage.seq = goes_on_at.seq
        passage.at = goes_on_at.at
    passage.text = text[start:]


def _chunk(event: Event) -> tuple[str, str | None]:
    """The text of a reply's chunk, and the agent's id for that message."""
    plain = chunk.read(event.raw)
    if plain:
        return plain.update.content.text, plain.update.message_id or None
    update = dig(event.data, "params", "update")
    message_id = dig(update, "messageId")
    return block_text(dig(update, "content")), message_id if isinstance(message_id, str) else None


def _whole(event: Event) -> IndexedPassage | None:
    """The passage of a prompt or a message.

    A log can come from another machine or a bundle, so no shape is taken for granted.
    """
    body = dig(event.data, "message", "body") if event.kind in _MAIL else None
    if isinstance(body, str):
        return IndexedPassage(_MAIL[event.kind], event.seq, event.at, body, str(dig(event.data, "message", "id")))
    if event.kind != "turn_started" and event.kind != "steered":
        return None
    # A turn that mail started has only the envelopes of messages that were indexed as they came.
    if event.data.get("own") or event.data.get("messages"):
        return None
    blocks = event.data.get("prompt")
    if type(blocks) is list:
        return IndexedPassage("prompt", event.seq, event.at, "\n".join(map(block_text, blocks)))
    return None


def fold(reply: IndexedPassage | None, new: Iterable[Event]) -> tuple[list[IndexedPassage], IndexedPassage | None]:
    """The passages that are complete, and the reply that later chunks may extend, even in the middle of a word."""
    done: list[IndexedPassage] = []
    for event in new:
        if event.kind == "agent_message_chunk":
            text, message_id = _chunk(event)
            if reply and message_id and reply.message_id not in (None, message_id):
                done.append(reply)
                reply = None
            reply = reply or IndexedPassage("reply", event.seq, event.at, "")
            reply.text += text
            reply.message_id = message_id or reply.message_id
            if len(reply.text) > _PASSAGE_CHARS:
                done += _cut(reply, event)
            continue
        if reply and event.kind in _ENDS_A_REPLY:
            done.append(reply)
            reply = None
        passage = _whole(event)
        if passage:
            done += [*_cut(passage, event), passage]
    return done, reply
