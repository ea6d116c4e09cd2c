"""Tool calls, each folded from its updates."""

from __future__ import annotations

import re
from typing import Any

from acpmux.chats.transcript.clip import Clip, is_picture
from acpmux.chats.transcript.entry import Common, Entry
from acpmux.store.log import Event
from acpmux.store.log_search import LogSearch
from acpmux.wire import tool_text
from acpmux.wire.events import Kind
from acpmux.wire.framing import Json, dig
from acpmux.wire.rows import Part, Row, ToolRow
from acpmux.wire.text import update_of

HORIZON = 20_000
"""How many events apart a call and its update are still joined."""
ABOUT: tuple[Kind, ...] = ("tool_call", "tool_call_update", "request_opened")
BOUNDS: tuple[Kind, ...] = ("turn_started", "turn_ended", "agent_ended")

_STATUSES = ("pending", "in_progress", "completed", "failed", "cancelled")
_FENCED = re.compile(r"(`{3,})\w*\n(.*)\n\1\s*", re.DOTALL)
_OUTPUTS = ("output", "formatted_output", "aggregated_output", "stdout", "error")


def _fields(event: Event) -> Json:
    return event.data.get("toolCall", {}) if event.kind == "request_opened" else update_of(event.data)


def call_id(event: Event) -> str | None:
    return None if (given := _fields(event).get("toolCallId")) is None else str(given)


def _raw_output(raw: Any) -> str:
    """For an agent that gives a result in no other way."""
    texts = [text for key in _OUTPUTS if isinstance(text := dig(raw, key), str)]
    return next(filter(None, texts), "") if texts or not raw else tool_text.as_text(raw)


def _diffs(call: Json) -> list[Json]:
    return [item for item in tool_text.contents(call) if item.get("type") == "diff"]


def _unfenced(part: Part) -> Part:
    """Claude wraps output in a Markdown code block, and a part is plain text."""
    fenced = _FENCED.fullmatch(part["text"]) if part["kind"] == "output" else None
    return {**part, "text": fenced[2]} if fenced else part


class Tool(Entry):
    ALLOWANCE = 16_000

    def __init__(self, event: Event) -> None:
        super().__init__(event)
        self.call: Json = {"status": "pending"}
        self._printed: list[str] = []
        self.is_announced = False
        """Gemini CLI names a call in its request first, which has a row of its own."""

    def update(self, event: Event) -> None:
        given = {key: value for key, value in _fields(event).items() if value is not None}
        if event.kind == "request_opened":
            given.pop("status", None)
        elif not self.is_announced:
            self.event, self.id, self.is_announced = event, event.seq, True
        # OpenCode ends an edit with a remark in place of its diff.
        if "content" in given and not _diffs(given):
            given["content"] = _diffs(self.call) + tool_text.contents(given)
        if isinstance(printed := dig(given, "_meta", "terminal_output_delta", "data"), str):  # Codex
            self._printed.append(printed)
        self.call |= given
        self.changed = event.seq

    def _make(self, chat_id: str, clip: Clip, common: Common) -> Row:
        call, items = self.call, tool_text.contents(self.call)
        pictures = [item["content"] for item in items if is_picture(item.get("content"))]
        rest = [item for item in items if not is_picture(item.get("content"))]
        parts = list(map(_unfenced, tool_text.parts(call | {"content": rest})))
        is_bare = all(item.get("type") == "terminal" for item in items)
        if is_bare and (output := "".join(self._printed) or _raw_output(call.get("rawOutput"))):
            parts.append({"kind": "output", "label": "", "text": output})
        signs = [line[:1] for part in parts if part["kind"] == "diff" for line in part["text"].split("\n")]
        return ToolRow(
            title=clip.line(tool_text.title_of(call)),
            tool=clip.line(call.get("kind", "other")),
            status=call["status"] if call["status"] in _STATUSES else "in_progress",
            parts=clip.parts(parts),
            images=[clip.picture(each) for each in pictures if clip.has_room()],
            added=signs.count("+"),
            removed=signs.count("-"),
            **common,
        )


class Tools:
    def __init__(self) -> None:
        self.by_id: dict[str, Tool] = {}
        self.all: list[Tool] = []
        self.of_turn: list[Tool] = []

    def see(self, event: Event) -> None:
        if event.kind == "turn_started":
            self.of_turn = []
        elif event.kind in BOUNDS:
            completed = event.kind == "turn_ended" and event.data["status"] == "completed"
            # ACP has no status for a cancelled call, so agents leave those open. A running one may outlast its turn.
            for tool in self.of_turn:
                status = tool.call["status"]
                if status == "pending" or (status == "in_progress" and not completed):
                    tool.call["status"], tool.changed = "cancelled", event.seq
        elif (key := call_id(event)) is not None:
            known = self.by_id.get(key)
            if not known or event.kind == "tool_call":
                known = self.by_id[key] = Tool(event)
                self.all.append(known)
                self.of_turn.append(known)
            known.update(event)

    def _take_in(self, earlier: Tools) -> None:
        known = {tool.id for tool in self.all}
        self.all += [tool for tool in earlier.all if tool.id not in known]
        self.of_turn += [tool for tool in earlier.of_turn if tool.id not in known]
        self.by_id = {key: tool for key, tool in earlier.by_id.items() if tool.id not in known} | self.by_id

    def recall(self, log: LogSearch, event: Event, start: int) -> None:
        """Find the call that an update or a request is about, if it was made before `start`, where the fold began."""
        if event.kind not in ABOUT[1:] or (key := call_id(event)) is None or key in self.by_id:
            return
        # Agents escape other characters as they like.
        word, history = max(re.findall(r"[\w-]+", key, re.ASCII), key=len, default='"'), []
        for each in log.find(event.seq - HORIZON, start - 1, ABOUT, word, back=True):
            if call_id(each) == key:
                history.append(each)
                if each.kind == "tool_call":
                    break
        if history:
            earlier = Tools()
            for each in sorted([*history, *log.scan(history[-1].seq, event.seq - 1, BOUNDS)], key=lambda e: e.seq):
                earlier.see(each)
            self._take_in(earlier)

    def recall_turn(self, log: LogSearch, event: Event, start: int) -> None:
        """Find the calls that an ending may cancel, if their turn began before `start`."""
        first = max(event.seq - HORIZON, 1, *log.latest(event.seq - HORIZON, event.seq, ["turn_started"]))
        if first < start:
            earlier = Tools()
            for each in log.scan(first, event.seq - 1, (*ABOUT, *BOUNDS)):
                earlier.recall(log, each, first)
                earlier.see(each)
            self._take_in(earlier)
