"""A chat's log as a Markdown document. Replies keep their formatting, and wire/markdown/ makes them inert."""

from __future__ import annotations

import itertools
import re
import time
from collections.abc import Iterable, Iterator

from acpmux.store.chats import Record
from acpmux.store.log import Event
from acpmux.wire.display import tool_calls, tool_text
from acpmux.wire.events import Kind
from acpmux.wire.framing import Json, dig
from acpmux.wire.markdown import blocks, inline
from acpmux.wire.text import Reply, prompt_text, visible

KINDS: tuple[Kind, ...] = ("turn_started", "note", *Reply.KINDS, *tool_calls.ABOUT, *tool_calls.ENDINGS)
"""The kinds of event that the document is made from."""


def _plain(text: object) -> str:
    """Text as one line that is shown as it was typed."""
    return inline.literal(visible(" ".join(str(text).split())))


def _prompt(heading: str, prompt: list[Json], at: float) -> str:
    """A heading, and the prompt in a code block whose fence is longer than any in the prompt."""
    text = visible(prompt_text(prompt))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    when = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(at))
    return f"{heading}, {when}\n\n{fence}text\n{text}\n{fence}"


def _own_passage(event: Event) -> str | None:
    """What the document says for an event that is neither a piece of a reply nor about a tool call."""
    if event.kind == "turn_started":
        if event.data.get("own"):
            return "## The agent went on by itself"
        is_mail = event.data["sender"] or event.data.get("messages")
        return _prompt("## Mail" if is_mail else "## Prompt", event.data["prompt"], event.at)
    if event.kind == "steered":
        return _prompt("### Steered", event.data["prompt"], event.at)
    if event.kind == "note":
        return f"> {_plain(event.data['message'])}"
    if event.kind == "turn_ended" and event.data["status"] != "completed":
        why = dig(event.data, "error", "message") or ""
        return f"> The turn ended: {_plain(event.data['status'])}. {_plain(why)}"
    return None


def _tool_line(call: Json) -> str:
    line = f"- Tool: {_plain(tool_text.title_of(call))}"
    status = tool_calls.status_of(call)
    return f"{line} ({status})" if status in ("failed", "cancelled") else line


class _Passages:
    """Gathers the document a turn at a time, since a later event may still change a tool call's line."""

    def __init__(self) -> None:
        self._passages: list[list[str]] = []
        """Each passage as its lines. Only a list of tool calls has more than one."""
        self._tool_list: list[str] | None = None
        """The last passage, if it is a list of tool calls."""
        self._reply = Reply()
        self._calls = tool_calls.OpenToolCalls()
        self._listed: set[str] = set()
        self._places: dict[str, tuple[list[str], int]] = {}
        """For each listed call that is still open, its passage and the index of its line there."""

    def see(self, event: Event) -> None:
        for call_id, call in self._calls.fold(event.kind, event.data).items():
            is_first_news = call_id not in self._listed and event.kind in tool_calls.UPDATES
            if event.kind == "tool_call" or is_first_news:
                self._add_tool_line(call_id)
            if call_id in self._places:
                lines, index = self._places[call_id]
                lines[index] = _tool_line(call)
            if tool_calls.is_over(call):
                self._places.pop(call_id, None)
        if event.kind == "agent_message_chunk":
            self._reply.add(event.kind, event.data)
        elif passage := _own_passage(event):
            self._end_reply()
            self._add(passage)

    def take(self) -> list[str]:
        """The passages so far, which later events then no longer change."""
        self._end_reply()
        passages = ["\n".join(lines) for lines in self._passages]
        self._passages = []
        self._tool_list = None
        return passages

    def _add(self, passage: str) -> None:
        self._passages.append([passage])
        self._tool_list = None

    def _end_reply(self) -> None:
        text = self._reply.text
        self._reply = Reply()
        if text.strip():
            self._add(visible(text))

    def _add_tool_line(self, call_id: str) -> None:
        self._end_reply()
        if self._tool_list is None:
            self._tool_list = []
            self._passages.append(self._tool_list)
        self._listed.add(call_id)
        self._places[call_id] = self._tool_list, len(self._tool_list)
        self._tool_list.append("")


def _passages(events: Iterable[Event]) -> Iterator[str]:
    gathered = _Passages()
    for event in events:
        if event.kind == "turn_started":
            yield from gathered.take()
        gathered.see(event)
    yield from gathered.take()


def document(record: Record, events: Iterable[Event]) -> Iterator[str]:
    """The document's text, in pieces."""
    agent = ", ".join(filter(None, [record.agent, record.shown_model]))
    head = [f"# {_plain(record.title or record.name)}", _plain(f"Chat {record.name} ({agent}), in {record.cwd}")]
    return blocks.document(itertools.chain(head, _passages(events)))
