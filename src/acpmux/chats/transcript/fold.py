"""Folds a stretch of a log into entries, which are the same wherever the stretch begins.

A stretch begins at an anchor. Anchors are the start of a turn, a tool call, and an event whose number is a multiple of
STRIDE if the STRIDE events before it have neither. No reply or thought runs across an anchor. An event that is about a
row from before the stretch, such as a tool call's result, finds that row by a search of the log.
"""

from __future__ import annotations

from typing import Any

from msgspec import UNSET

from acpmux.chats.transcript import tools
from acpmux.chats.transcript.asking import RequestEntry
from acpmux.chats.transcript.clip import is_picture
from acpmux.chats.transcript.entries import Image, Mail, Note, PlanUpdate, Prompt, TurnEnd
from acpmux.chats.transcript.entry import Entry
from acpmux.chats.transcript.passage import Passage, dangling
from acpmux.store.log import Event, StoredEvent
from acpmux.store.log_search import LogSearch
from acpmux.wire import chunk
from acpmux.wire.display import tool_calls
from acpmux.wire.events import Kind, MessageChanged, RequestClosed
from acpmux.wire.text import block_text, update_of

ANCHORS: tuple[Kind, ...] = ("turn_started", "tool_call")
STRIDE = 16_384

_CHUNKS: tuple[Kind, ...] = ("agent_message_chunk", "agent_thought_chunk")


def anchor(log: LogSearch, seq: int, count: int = 1) -> int:
    """The number of an anchor at or before `seq`. It is up to `count` anchors back, where those are near."""
    stride = seq - seq % STRIDE
    found = log.latest(stride, seq, ANCHORS, count) or log.latest(stride - STRIDE + 1, stride, ANCHORS)
    if found:
        return found[-1]
    return max(stride, 1)


def _said(event: Event) -> tuple[str | None, object]:
    """A chunk's text, or None for a picture, and its message's id."""
    text_chunk = chunk.read(event.raw)  # the quick way, which reads most chunks
    if text_chunk:
        message_id = text_chunk.update.message_id
        return text_chunk.update.content.text, None if message_id is UNSET else message_id
    update = update_of(event.data)
    content = update.get("content")
    text = None if is_picture(content) else block_text(content)
    return text, update.get("messageId")


class Fold:
    """Takes the events of a stretch in order, from the anchor `start`, and gives their entries."""

    def __init__(self, log: LogSearch, start: int, since: int | None = None) -> None:
        """With `since`, the fold also finds the rows from before `start` that events after `since` change."""
        self._log = log
        self._start = start
        self._since = since
        self._anchor = start - STRIDE
        self._made: list[Entry] = []
        self._tools = tools.Tools()
        self._requests: dict[str, RequestEntry] = {}
        self._mail: dict[str, list[Mail]] = {}
        self._carried = ""
        """Half a character that an anchor cut from the last passage, and that starts the next."""
        self.open: Entry | None = None
        """The last entry, while the next event may extend it."""

    def __len__(self) -> int:
        return len(self._made) + len(self._tools.all)

    def entries(self) -> list[Entry]:
        """The entries that have a row, in the order of their rows."""
        shown = [entry for entry in self._made if not (isinstance(entry, RequestEntry) and entry.was_allowed_at_once)]
        shown += [tool for tool in self._tools.all if tool.is_announced]
        return sorted(shown, key=lambda entry: entry.id)

    def _begin(self, entry: Entry) -> None:
        self._made.append(entry)
        self.open = entry

    def add(self, event: Event) -> None:
        kind = event.kind
        if kind in ANCHORS:
            self._anchor = event.seq
            self.open = None
        elif event.seq % STRIDE == 0 and event.seq - self._anchor >= STRIDE:
            before = self._log.get(event.seq - 1)
            self._carried = ""
            if before.kind == kind and kind in _CHUNKS:
                text, _ = _said(before)
                self._carried = dangling(text or "")
            self.open = None
        if kind in _CHUNKS:
            self._chunk(event)
        else:
            self._other(event, is_news=self._since is not None and event.seq > self._since)

    def _chunk(self, event: Event) -> None:
        text, message = _said(event)
        if text is None:
            self._begin(Image(event))
        elif text:
            last = self.open
            opening = self._carried
            self._carried = ""
            # A chunk continues the last passage, unless both name their message and the names differ.
            if type(last) is Passage and last.event.kind == event.kind and message in (None, last.message or message):
                if not last.is_full():
                    last.add(event.seq, text)
                    return
                opening = last.carried_over()
            passage = Passage(event, message, opening)
            self._begin(passage)
            passage.add(event.seq, text)

    def _other(self, event: Event, *, is_news: bool) -> None:
        """Add an event that is no chunk. If it `is_news`, any earlier row that it changes is looked up."""
        if event.kind in tools.KINDS:
            self._tools.recall(self._log, event, self._start)
            if event.kind in tool_calls.ENDINGS and is_news:
                self._tools.recall_turn(self._log, event, self._start)
            self._tools.see(event)
        if event.kind == "turn_started" and event.data.get("own"):
            self._begin(Note(event))
        elif event.kind == "steered" or (event.kind == "turn_started" and not event.data.get("messages")):
            self._begin(Prompt(event))
        elif event.kind == "turn_ended":
            self._begin(TurnEnd(event))
        elif event.kind == "plan":
            if isinstance(self.open, PlanUpdate):
                self.open.replace(event)
            else:
                self._begin(PlanUpdate(event))
        elif event.kind == "request_opened":
            self._begin(self._requests.setdefault(event.data["requestId"], RequestEntry(event)))
        elif event.kind == "request_closed":
            self._close_request(event, is_news=is_news)
        elif event.kind in Mail.KINDS:
            self._keep_mail(Mail(event))  # mail can come in the middle of a reply, which goes on above it
        elif event.kind == "message_changed":
            self._change_mail(event, is_news=is_news)
        elif event.kind in Note.KINDS:
            note = Note(event)
            if note.said():
                self._made.append(note)

    def _close_request(self, event: StoredEvent[Any, RequestClosed], *, is_news: bool) -> None:
        request_id = event.data["requestId"]
        if request_id not in self._requests and is_news:
            opening = self._log.get(int(request_id[1:]))  # an id is "r" and the number of the event that opened it
            self._requests[request_id] = RequestEntry(opening)
            self._made.append(self._requests[request_id])
        if request_id in self._requests:
            self._requests[request_id].close(event)

    def _keep_mail(self, mail: Mail) -> None:
        self._made.append(mail)
        self._mail.setdefault(mail.message["id"], []).append(mail)

    def _change_mail(self, event: StoredEvent[Any, MessageChanged], *, is_news: bool) -> None:
        message_id = event.data["id"]
        if message_id not in self._mail and is_news:
            for found in self._log.find(1, self._start - 1, Mail.KINDS, message_id, back=True):
                earlier = Mail(found)
                if earlier.message["id"] == message_id:
                    self._keep_mail(earlier)
                    break
        for mail in self._mail.get(message_id, ()):
            mail.change(event)

    def bring_up_to_date(self, first: int, last: int) -> None:
        """Apply what the events from `first` to `last`, which were not added, say of the entries so far."""
        if self._tools.all:
            for event in self._log.scan(first, min(last, first + tools.HORIZON), tools.KINDS):
                self._tools.see(event)
        for request_id, asking in self._requests.items():
            if not asking.closing:
                for event in self._log.find(first, last, ["request_closed"], f'"{request_id}"'):
                    if event.kind == "request_closed" and event.data["requestId"] == request_id:
                        asking.close(event)
                        break
        if self._mail:
            for event in self._log.scan(first, last, ["message_changed"]):
                if event.kind == "message_changed":
                    self._change_mail(event, is_news=False)
