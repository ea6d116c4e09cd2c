"""Folds a stretch of a log into entries, which are the same wherever the stretch begins.

It may begin at any anchor: a turn's start, a tool call, or in a run of STRIDE events with neither, a multiple of
STRIDE. No text runs across an anchor. A later event about an earlier row, such as a result, finds that row by a search.
"""

from __future__ import annotations

from typing import Any

from msgspec import UNSET

from acpmux.chats.transcript import tools
from acpmux.chats.transcript.asking import Asking
from acpmux.chats.transcript.clip import is_picture
from acpmux.chats.transcript.entries import Image, Mail, Note, PlanUpdate, Prompt, TurnEnd
from acpmux.chats.transcript.entry import Entry
from acpmux.chats.transcript.passage import Passage, dangling
from acpmux.store.log import Event, StoredEvent
from acpmux.store.log_search import LogSearch
from acpmux.wire import chunk
from acpmux.wire.events import Kind, MessageChanged, RequestClosed
from acpmux.wire.text import block_text, update_of

ANCHORS: tuple[Kind, ...] = ("turn_started", "tool_call")
STRIDE = 16_384

_CHUNKS: tuple[Kind, ...] = ("agent_message_chunk", "agent_thought_chunk")


def anchor(log: LogSearch, seq: int, count: int = 1) -> int:
    """An anchor at or before `seq`, up to `count` back."""
    stride = seq - seq % STRIDE
    if found := log.latest(stride, seq, ANCHORS, count) or log.latest(stride - STRIDE + 1, stride, ANCHORS):
        return found[-1]
    return max(stride, 1)


def _said(event: Event) -> tuple[str | None, object]:
    """A chunk's text, or None for a picture, and its message's id."""
    if usual := chunk.read(event.raw):
        return usual.update.content.text, None if usual.update.message_id is UNSET else usual.update.message_id
    update = update_of(event.data)
    return None if is_picture(content := update.get("content")) else block_text(content), update.get("messageId")


class Fold:
    def __init__(self, log: LogSearch, start: int, since: int | None = None) -> None:
        """With `since`, it also finds the rows from before `start` that events after `since` change."""
        self._log = log
        self._start = start
        self._since = since
        self._anchor = start - STRIDE
        self._made: list[Entry] = []
        self._tools = tools.Tools()
        self._requests: dict[str, Asking] = {}
        self._mail: dict[str, list[Mail]] = {}
        self._carried = ""
        self.open: Entry | None = None
        """The last entry, while the next event may extend it."""

    def __len__(self) -> int:
        return len(self._made) + len(self._tools.all)

    def entries(self) -> list[Entry]:
        shown = [each for each in self._made if not (isinstance(each, Asking) and each.was_waved_through)]
        return sorted([*shown, *(tool for tool in self._tools.all if tool.is_announced)], key=lambda each: each.id)

    def _begin(self, entry: Entry) -> None:
        self._made.append(entry)
        self.open = entry

    def add(self, event: Event) -> None:
        kind = event.kind
        if kind in ANCHORS:
            self._anchor, self.open = event.seq, None
        elif event.seq % STRIDE == 0 and event.seq - self._anchor >= STRIDE:
            before = self._log.get(event.seq - 1)
            self._carried = dangling(_said(before)[0] or "") if before.kind == kind and kind in _CHUNKS else ""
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
            last, opening, self._carried = self.open, self._carried, ""
            if type(last) is Passage and last.event.kind == event.kind and message in (None, last.message or message):
                if not last.is_full():
                    last.add(event.seq, text)
                    return
                opening = last.carried_over()
            self._begin(passage := Passage(event, message, opening))
            passage.add(event.seq, text)

    def _other(self, event: Event, *, is_news: bool) -> None:
        if event.kind in tools.ABOUT or event.kind in tools.BOUNDS:
            self._tools.recall(self._log, event, self._start)
            if event.kind in tools.BOUNDS[1:] and is_news:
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
            self._begin(self._requests.setdefault(event.data["requestId"], Asking(event)))
        elif event.kind == "request_closed":
            self._close_request(event, is_news=is_news)
        elif event.kind in Mail.KINDS:
            self._keep_mail(Mail(event))  # it can come in the middle of a reply, which goes on above it
        elif event.kind == "message_changed":
            self._change_mail(event, is_news=is_news)
        elif event.kind in Note.KINDS and (note := Note(event)).said():
            self._made.append(note)

    def _close_request(self, event: StoredEvent[Any, RequestClosed], *, is_news: bool) -> None:
        if (request_id := event.data["requestId"]) not in self._requests and is_news:
            self._made.append(self._requests.setdefault(request_id, Asking(self._log.get(int(request_id[1:])))))
        if asking := self._requests.get(request_id):
            asking.close(event)

    def _keep_mail(self, mail: Mail) -> None:
        self._made.append(mail)
        self._mail.setdefault(mail.message["id"], []).append(mail)

    def _change_mail(self, event: StoredEvent[Any, MessageChanged], *, is_news: bool) -> None:
        if (message_id := event.data["id"]) not in self._mail and is_news:
            found = map(Mail, self._log.find(1, self._start - 1, Mail.KINDS, message_id, back=True))
            if earlier := next((each for each in found if each.message["id"] == message_id), None):
                self._keep_mail(earlier)
        for mail in self._mail.get(message_id, ()):
            mail.change(event)

    def bring_up_to_date(self, first: int, last: int) -> None:
        """Apply what the events from `first` to `last`, which were not added, say of the entries so far."""
        if self._tools.all:
            for event in self._log.scan(first, min(last, first + tools.HORIZON), (*tools.ABOUT, *tools.BOUNDS)):
                self._tools.see(event)
        for request_id, asking in self._requests.items():
            if not asking.closing:
                for event in self._log.find(first, last, ["request_closed"], f'"{request_id}"'):
                    if event.kind == "request_closed" and event.data["requestId"] == request_id:
                        asking.close(event)
                        break
        for event in self._log.scan(first, last, ["message_changed"]) if self._mail else ():
            if event.kind == "message_changed":
                self._change_mail(event, is_news=False)
