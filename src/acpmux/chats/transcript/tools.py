"""The rows of tool calls. wire/display/tool_calls.py folds each call, and this finds the events that belong to it."""

from __future__ import annotations

import re

from acpmux.chats.transcript.clip import Clip, is_picture
from acpmux.chats.transcript.entry import Common, Entry
from acpmux.store.log import Event
from acpmux.store.log_search import LogSearch
from acpmux.wire.display import tool_calls, tool_text
from acpmux.wire.display.rows import Row, ToolRow
from acpmux.wire.events import Kind
from acpmux.wire.framing import Json

HORIZON = 20_000
"""How many events apart a call and its update are still joined."""
BOUNDS: tuple[Kind, ...] = ("turn_started", *tool_calls.ENDINGS)
"""The events that say which turn a call belongs to, and whether it was cut off."""
KINDS: tuple[Kind, ...] = (*tool_calls.ABOUT, *BOUNDS)
"""Every kind of event that bears on a call's row."""


class Tool(Entry):
    """One tool call."""

    ALLOWANCE = 16_000

    def __init__(self, event: Event) -> None:
        super().__init__(event)
        self._call: Json = {}
        self._printed: list[str] = []
        self.is_announced = False
        """False while only a request has named the call. The request has a row, so the call needs none yet."""

    def update(self, event: Event) -> None:
        if event.kind != "request_opened" and not self.is_announced:
            self.event = event
            self.id = event.seq
            self.is_announced = True
        self._call = tool_calls.folded(self._call, event.kind, event.data)
        printed = tool_calls.printed_in(event.kind, event.data)
        if printed:
            self._printed.append(printed)
        self.changed = event.seq

    def see_ending(self, event: Event) -> None:
        """Cancel the call, if this end of its turn or its agent cuts it off."""
        cancelled = tool_calls.after_ending(self._call, event.data)
        if cancelled:
            self._call = cancelled
            self.changed = event.seq

    def _make(self, chat_id: str, clip: Clip, common: Common) -> Row:
        call = self._call
        items = tool_text.contents(call)
        pictures = [item["content"] for item in items if is_picture(item.get("content"))]
        rest = [item for item in items if not is_picture(item.get("content"))]
        printed = "".join(self._printed)
        parts = tool_calls.parts_with_result(call | {"content": rest}, printed, has_pictures=bool(pictures))
        signs = [line[:1] for part in parts if part["kind"] == "diff" for line in part["text"].split("\n")]
        return ToolRow(
            title=clip.line(tool_text.title_of(call)),
            tool=clip.line(call.get("kind", "other")),
            status=tool_calls.status_of(call),
            parts=clip.parts(parts),
            images=[clip.picture(picture) for picture in pictures if clip.has_room()],
            added=signs.count("+"),
            removed=signs.count("-"),
            **common,
        )


class Tools:
    """The tool calls in a stretch of the log, and the earlier ones that events in that stretch are about."""

    def __init__(self) -> None:
        self.all: list[Tool] = []
        self._by_id: dict[str, Tool] = {}
        """The latest call with each id. An agent may use an id again."""
        self._of_turn: list[Tool] = []

    def see(self, event: Event) -> None:
        """Take in an event of one of `KINDS`."""
        if event.kind == "turn_started":
            self._of_turn = []
        elif event.kind in tool_calls.ENDINGS:
            for tool in self._of_turn:
                tool.see_ending(event)
        else:
            self._update(event)

    def _update(self, event: Event) -> None:
        call_id = tool_calls.id_in(event.kind, event.data)
        if call_id is None:
            return
        if call_id not in self._by_id or event.kind == "tool_call":
            tool = Tool(event)
            self._by_id[call_id] = tool
            self.all.append(tool)
            self._of_turn.append(tool)
        self._by_id[call_id].update(event)

    def _take_in(self, earlier: Tools) -> None:
        """Add the calls of an earlier stretch that are not known yet."""
        known = {tool.id for tool in self.all}
        self.all += [tool for tool in earlier.all if tool.id not in known]
        self._of_turn += [tool for tool in earlier._of_turn if tool.id not in known]
        self._by_id = {key: tool for key, tool in earlier._by_id.items() if tool.id not in known} | self._by_id

    def recall(self, log: LogSearch, event: Event, start: int) -> None:
        """Find the call that an update or a request is about, if it was made before `start`, where the fold began."""
        if event.kind != "tool_call_update" and event.kind != "request_opened":
            return
        call_id = tool_calls.id_in(event.kind, event.data)
        if call_id is None or call_id in self._by_id:
            return
        # The search reads raw JSON, where agents escape other characters as they like, so it takes a plain word.
        word = max(re.findall(r"[\w-]+", call_id, re.ASCII), key=len, default='"')
        history = []
        for found in log.find(event.seq - HORIZON, start - 1, tool_calls.ABOUT, word, back=True):
            if tool_calls.id_in(found.kind, found.data) == call_id:
                history.append(found)
                if found.kind == "tool_call":
                    break
        if not history:
            return
        history += log.scan(history[-1].seq, event.seq - 1, BOUNDS)
        earlier = Tools()
        for past in sorted(history, key=lambda past: past.seq):
            earlier.see(past)
        self._take_in(earlier)

    def recall_turn(self, log: LogSearch, event: Event, start: int) -> None:
        """Find the calls that an ending may cancel, if their turn began before `start`."""
        first = max(event.seq - HORIZON, 1, *log.latest(event.seq - HORIZON, event.seq, ["turn_started"]))
        if first < start:
            earlier = Tools()
            for past in log.scan(first, event.seq - 1, KINDS):
                earlier.recall(log, past, first)
                earlier.see(past)
            self._take_in(earlier)
