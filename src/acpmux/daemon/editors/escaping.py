"""A chat's chunks as a row of messages. Its state follows from the log alone, so a new daemon can take it up again."""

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


class Stream:
    def __init__(self) -> None:
        self._message = Message()
        self._mender = Mender()
        self._return = ""
        """A last CR, which may be half of a CRLF."""
        self.kind = ""
        self.message_id: object = None
        self._before: dict[str, Message] = {}
        """The last message of each kind, since an editor may gather thoughts in a place of their own."""

    @property
    def holds_text(self) -> bool:
        return bool(self._mender.half or self._return) or self._message.holds_text

    def begin(self, kind: str, message_id: object) -> list[Json]:
        """Call before a chunk's text is fed. Gives the update that ends the message before it, if it starts one."""
        if kind == self.kind and message_id in (None, self.message_id):
            return []
        rest = self.end()
        self.kind, self.message_id, self._message = kind, message_id, Message(self._before.get(kind))
        return rest

    def feed(self, text: str) -> str:
        if self._mender.half or self._return or not text.isprintable():
            text = self._return + self._mender.feed(text)
            self._return = "\r" * text.endswith("\r")
            text = visible(text.removesuffix("\r"))
        return self._message.feed(text)

    def _flush(self) -> str:
        held, self._return = self._return + self._mender.flush(), ""
        return visible(held)

    def end(self) -> list[Json]:
        """The update with what the message still held, if there is any."""
        if not self.kind:
            return []
        return self._close(self._message.feed(self._flush()) + self._message.end(), self._message)

    def abandon(self) -> list[Json]:
        """`end`, where the editor may already have begun a new message."""
        return self._close(self._message.abandon() + self._flush(), Message.unknown())

    def end_after_aside(self) -> list[Json]:
        """`end`, where a paragraph of acpmux's own has come between."""
        if not (rest := self.abandon()):
            self._before.pop("agent_message_chunk", None)
        return rest

    def _close(self, rest: str, left: Message) -> list[Json]:
        update: Json = {"sessionUpdate": self.kind, "content": {"type": "text", "text": rest}}
        if self.message_id is not None:
            update["messageId"] = self.message_id
        self._before[self.kind], self.kind = left, ""
        return [update] if rest else []

    def take(self, event: Event) -> tuple[list[Json], str | None]:
        """For one of CHUNKS or BREAKS: the updates that go before it, and its text if it has some."""
        update = update_of(event.data) if event.kind in CHUNKS else {}
        if isinstance(text := dig(update, "content", "text"), str):
            return self.begin(event.kind, update.get("messageId") or None), self.feed(text)
        rest = self.end() if not update or acp.is_whole(update) else []
        if event.kind == "turn_started":
            self._before.clear()
        return rest, None

    @classmethod
    def rebuilt(cls, log: Log, origin: int, seq: int) -> Stream:
        """As it was at `seq`, for a client that has had every event after `origin`."""
        stream, start, window = cls(), seq, _FIRST_WINDOW
        while start > origin:
            last, start, window = start, max(origin, start - window), window * 4
            if turns := [event.seq for event in log.scan(start + 1, last, ["turn_started"])]:
                start = turns[-1] - 1
                break
        if origin:
            stream._before = dict.fromkeys(CHUNKS, Message.unknown())
        for event in log.scan(start + 1, seq, CHUNKS + BREAKS):
            stream.take(event)
        return stream
