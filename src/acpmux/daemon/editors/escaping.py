"""Escapes the Markdown in a chat's chunks as they stream to an editor, one message after another."""

from __future__ import annotations

from acpmux.store.log import Event, Log
from acpmux.wire import acp
from acpmux.wire.events import Kind
from acpmux.wire.framing import Json, dig
from acpmux.wire.markdown.blocks import Message
from acpmux.wire.text import Mender, update_of, visible

CHUNKS: tuple[Kind, ...] = ("agent_message_chunk", "agent_thought_chunk", "user_message_chunk")
BREAKS: tuple[Kind, ...] = ("turn_started", "steered", "turn_ended", "tool_call", "plan", "request_opened", "note")
"""The events at which an editor may begin a new message."""

_FIRST_WINDOW = 1000


class OpenMessage:
    """The message that is being written, with the text that cannot be sent until what follows it is known.

    This state follows from the log alone, so a new daemon can take it up again with `rebuilt`.
    """

    def __init__(self) -> None:
        self._message = Message()
        self._mender = Mender()
        self._return = ""
        """A CR at the end of the last chunk, which is kept back because it may be half of a CRLF."""
        self.kind = ""
        self.message_id: object = None
        self._before: dict[str, Message] = {}
        """The last message of each kind, since an editor may gather thoughts in a place of their own."""

    @property
    def holds_text(self) -> bool:
        return bool(self._mender.half or self._return) or self._message.holds_text

    def begin(self, kind: str, message_id: object) -> list[Json]:
        """Call this before feeding a chunk's text. If the chunk starts a message, returns the end of the one before."""
        if kind == self.kind and message_id in (None, self.message_id):
            return []
        rest = self.end()
        self.kind = kind
        self.message_id = message_id
        self._message = Message(self._before.get(kind))
        return rest

    def feed(self, text: str) -> str:
        """Take a chunk's text, and return the escaped text that can be sent now."""
        if self._mender.half or self._return or not text.isprintable():
            text = self._return + self._mender.feed(text)
            self._return = "\r" if text.endswith("\r") else ""
            text = visible(text.removesuffix("\r"))
        return self._message.feed(text)

    def _flush(self) -> str:
        kept_back = self._return + self._mender.flush()
        self._return = ""
        return visible(kept_back)

    def end(self) -> list[Json]:
        """End the message. Returns an update with the text that was still kept back, if there is any."""
        if not self.kind:
            return []
        return self._close(self._message.feed(self._flush()) + self._message.end(), self._message)

    def abandon(self) -> list[Json]:
        """End the message at a place where the editor may already have begun a new one."""
        return self._close(self._message.abandon() + self._flush(), Message.unknown())

    def end_after_aside(self) -> list[Json]:
        """End the message after acpmux has put a paragraph of its own in the middle of it."""
        rest = self.abandon()
        if not rest:
            self._before.pop("agent_message_chunk", None)
        return rest

    def _close(self, rest: str, left: Message) -> list[Json]:
        update: Json = {"sessionUpdate": self.kind, "content": {"type": "text", "text": rest}}
        if self.message_id is not None:
            update["messageId"] = self.message_id
        self._before[self.kind] = left
        self.kind = ""
        return [update] if rest else []

    def take(self, event: Event) -> tuple[list[Json], str | None]:
        """Take an event of CHUNKS or BREAKS. Returns the updates that go before it, and its escaped text, if any."""
        update = update_of(event.data) if event.kind in CHUNKS else {}
        text = dig(update, "content", "text")
        if isinstance(text, str):
            return self.begin(event.kind, update.get("messageId") or None), self.feed(text)
        rest = self.end() if not update or acp.is_whole(update) else []
        if event.kind == "turn_started":
            self._before.clear()
        return rest, None

    @classmethod
    def rebuilt(cls, log: Log, origin: int, seq: int) -> OpenMessage:
        """The stream as it was at event `seq`, for a client that has had every event after `origin`."""
        stream = cls()
        start = seq
        window = _FIRST_WINDOW
        # Search backwards, in growing windows, for the start of the turn. Nothing before that matters.
        while start > origin:
            last = start
            start = max(origin, start - window)
            window *= 4
            if turns := [event.seq for event in log.scan(start + 1, last, ["turn_started"])]:
                start = turns[-1] - 1
                break
        if origin:
            stream._before = dict.fromkeys(CHUNKS, Message.unknown())
        for event in log.scan(start + 1, seq, CHUNKS + BREAKS):
            stream.take(event)
        return stream
