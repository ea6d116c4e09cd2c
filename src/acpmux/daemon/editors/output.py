"""The frames of one chat on their way to an editor, each marked with the place that the editor can resume from."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from acpmux.chats.chat import Chat
from acpmux.daemon.editors import shapes
from acpmux.daemon.editors.escaping import CHUNKS, OpenMessage
from acpmux.daemon.editors.shapes import plain
from acpmux.store.log import Event
from acpmux.wire import acp, chunk, framing
from acpmux.wire.editor_resume import TEXT
from acpmux.wire.framing import Json, dig
from acpmux.wire.markdown import blocks
from acpmux.wire.peer import Call

if TYPE_CHECKING:
    from acpmux.daemon.editors.viewer import Editor

_QUIET_SECONDS = 1.0
"""Output that comes after a turn has no event that ends it, so a pause this long is taken for its end."""


class Output:
    """Turns one chat's events into `session/update` frames, and gathers them until `flush` writes them."""

    def __init__(self, editor: Editor, chat: Chat) -> None:
        self._editor = editor
        self._chat = chat
        self._id = chat.id.encode()
        self._frames: list[bytes] = []
        self._stream = OpenMessage()
        self._quiet: asyncio.TimerHandle | None = None
        self.seq = 0
        """The last event that was shown."""
        self.origin = 0
        """The event in this turn after which the client began a message of its own accord, if it did."""
        self.replay_end = 0
        """The last event that counts as a replay of the past."""

    def begin_after(self, seq: int) -> None:
        """Start afresh, for a client that is to get the events after `seq`."""
        is_inside_message = seq and (self._chat.state.turn or self._chat.rows.log.get(seq).kind in CHUNKS)
        self._stream = OpenMessage()
        self.seq = seq
        self.origin = seq if is_inside_message else 0
        self.replay_end = 0

    def stop(self) -> None:
        if self._quiet:
            self._quiet.cancel()

    def take_up(self, call: Call) -> None:
        """Restore the state of the escaping for a client that resumes from an event.

        Such a client has the text up to that event, except for what was kept back at the time.
        """
        if dig(call.params, "_meta", "acpmux", "since") is not None:
            origin = dig(call.params, "_meta", TEXT, "origin")
            self.origin = origin if type(origin) is int and 0 <= origin <= self.seq else 0
            self._stream = OpenMessage.rebuilt(self._chat.rows.log, self.origin, self.seq)
            self.watch_quiet()

    def end_after_aside(self) -> None:
        self._cut(self._stream.end_after_aside)

    def break_at(self, event: Event) -> None:
        """End the open message, if an event of BREAKS does so."""
        rest, _ = self._stream.take(event)
        self._end_message(rest, event.seq)
        if event.kind == "turn_started":
            self.origin = 0

    def add(self, frame: bytes) -> None:
        self._frames.append(frame)

    def interrupt(self) -> None:
        """End the message at a place that the log does not show, such as where the editor put its own prompt."""
        self._cut(self._stream.abandon)

    def _cut(self, end: Callable[[], list[Json]]) -> None:
        if self._stream.kind:
            self.origin = self.seq
            self._end_message(end(), self.seq + 1)
            self.flush()

    def watch_quiet(self) -> None:
        """Outside a turn, arrange to send the text that is kept back if no more follows soon."""
        self.stop()
        if not self._chat.state.turn and self._stream.holds_text:
            self._quiet = asyncio.get_running_loop().call_later(_QUIET_SECONDS, self._end_if_read)

    def _end_if_read(self) -> None:
        if self.seq == self._chat.feed.last_seq:
            self._cut(self._stream.end)

    def mark(self, seq: int) -> Json:
        """The place that a client can resume from, once it has event `seq`."""
        return {"seq": seq, "origin": self.origin} if self.origin else {"seq": seq}

    def flush(self) -> None:
        self._editor.peer.write(b"".join(self._frames))
        self._frames.clear()

    def update(self, update: Json, seq: int = 0, params: Json | None = None, *, more: bool = False) -> None:
        """Add an update for event `seq`. `more` says that further updates for the same event follow."""
        params = {**(params or {}), "sessionId": self._chat.id, "update": update}
        if seq:
            mark: Json = {"more": True} if more else self.mark(seq)
            if seq <= self.replay_end:
                mark["replay"] = True
            meta = params.get("_meta")
            params["_meta"] = {**(meta if isinstance(meta, dict) else {}), "acpmux": mark}
        self._frames.append(framing.notification("session/update", params))

    def _end_message(self, rest: list[Json], seq: int) -> None:
        """Send the end of a message, which event `seq` has let out.

        A client that has this end resumes from just before that event, with no message open.
        """
        for update in rest:
            self.origin = seq - 1
            self.update(update, seq - 1)

    def show_chunk(self, event: Event) -> None:
        # Nearly every chunk is plain text, which takes this quick path.
        if text_chunk := chunk.read(event.raw):
            update = text_chunk.update
            stream = self._stream
            if rest := stream.begin(event.kind, update.message_id or None):
                self._end_message(rest, event.seq)
            update.content.text = stream.feed(update.content.text)
            replay = event.seq <= self.replay_end
            self._frames.append(chunk.for_client(update, self._id, event.seq, self.origin, replay=replay))
            return
        rest, text = self._stream.take(event)
        self._end_message(rest, event.seq)
        params = shapes.inert_update(event.frame["params"])
        if acp.is_whole(params["update"]):
            if text is not None:
                params["update"]["content"]["text"] = text
            self.update(params["update"], event.seq, params)

    def takes(self, kind: acp.UpdateKind, *, live: bool) -> bool:
        """Whether this editor is to get an update of that kind, as it happens (`live`) or in a replay."""
        if not live and kind in ("notice", "available_commands_update"):
            return False
        return kind not in acp.OPT_IN_UPDATES or shapes.offers(self._editor.capabilities, *acp.OPT_IN_UPDATES[kind])

    def tell(self, severity: str, message: str, seq: int, *, live: bool) -> None:
        """Show a notice from acpmux itself. An editor that has no notices gets it as a paragraph in the reply."""
        message = plain(message)
        self.interrupt()
        if self.takes("notice", live=live):
            self.update({"sessionUpdate": "notice", "severity": severity, "title": blocks.whole(message)}, seq)
        else:
            content = {"type": "text", "text": blocks.aside(f"[acpmux] {message}")}
            self.update({"sessionUpdate": "agent_message_chunk", "content": content}, seq)
