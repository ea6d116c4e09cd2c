"""Prints a chat's events as they happen: the reply on one stream, and all else as asides on another."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, TextIO

from acpmux.cli.output import describe, display
from acpmux.wire.display import tool_calls
from acpmux.wire.framing import Json, dig
from acpmux.wire.text import Paragraphs, block_text, prompt_text, update_of, visible

if TYPE_CHECKING:
    from acpmux.wire.events import Event, RequestClosed, RequestOpened, StatusChanged

_PLAN_MARKS = {"completed": "[x]", "in_progress": "[>]"}


def _read_together(reply: TextIO, asides: TextIO) -> bool:
    """Whether both streams end up in one place: a terminal, or a log that is written with `2>&1`."""
    return reply is asides or reply.isatty() or os.path.sameopenfile(reply.fileno(), asides.fileno())


class Printer:
    """Shows the agent's side of a turn. A stream that is None is not written."""

    def __init__(self, reply: TextIO | None, asides: TextIO | None) -> None:
        self._reply = reply
        self._asides = asides
        self._text = display.PlainStream()
        self._mid_line = False
        self._paragraphs = Paragraphs()
        self._thinking = False
        self._calls = tool_calls.OpenToolCalls()
        self._shown_calls: set[str] = set()
        self._denied_calls: set[str] = set()
        self._requests: dict[str, RequestOpened] = {}

    def end_line(self) -> None:
        """Finish the reply's last line, so that what is printed next starts a line of its own."""
        self._write(self._text.flush())
        if self._mid_line:
            self._write("\n")
        self.flush()

    def flush(self) -> None:
        if self._reply:
            self._reply.flush()

    def aside(self, text: str, style: str | None = "dim") -> None:
        """Print a line that is no part of the reply."""
        if not self._asides:
            return
        # A reply that goes to a file must not be broken up by what goes to the terminal.
        if self._reply and _read_together(self._reply, self._asides):
            self.end_line()
            self._paragraphs.due = False
        print(display.styled(visible(text), style, self._asides), file=self._asides, flush=True)

    def _write(self, text: str) -> None:
        if text and self._reply:
            self._reply.write(text)
            self._mid_line = not text.endswith("\n")

    def see(self, event: Event) -> None:
        if event["kind"] == "agent_message_chunk":
            self._chunk(update_of(event["data"]))
        elif event["kind"] == "agent_thought_chunk" and not self._thinking:
            self._thinking = True
            self.aside("· thinking")
        elif event["kind"] == "tool_call" or event["kind"] == "tool_call_update":
            self._tool_event(event)
        elif event["kind"] == "request_opened" and "toolCall" in event["data"]:
            self._requests[event["data"]["requestId"]] = event["data"]
            self._tool_event(event)  # a request can be the first to give a call's input
        elif event["kind"] == "request_closed":
            self._answered(event["data"])
        elif event["kind"] == "plan":
            self._plan(update_of(event["data"]).get("entries"))
        elif event["kind"] == "notice":
            notice = update_of(event["data"])
            self.aside(f"! {notice.get('title')} {notice.get('description') or ''}", "yellow")
        elif event["kind"] == "note":
            self.aside(f"! {event['data']['message']}", "yellow")

    def _chunk(self, chunk: Json) -> None:
        if text := block_text(chunk.get("content")):
            if self._paragraphs.starts_at(chunk) and self._mid_line:
                self._write("\n\n")
            self._thinking = False
            self._write(self._text.feed(text))

    def _plan(self, entries: object) -> None:
        if isinstance(entries, list):
            for entry in entries:
                mark = _PLAN_MARKS.get(str(dig(entry, "status")), "[ ]")
                self.aside(f"· {mark} {dig(entry, 'content')}")

    def _tool_event(self, event: Event) -> None:
        if event["kind"] == "tool_call":
            self._paragraphs.due = True
            call_id = str(tool_calls.id_in(event["kind"], event["data"]))
            if call_id not in self._calls or call_id in self._denied_calls:  # an earlier call may have had this id
                self._shown_calls.discard(call_id)
                self._denied_calls.discard(call_id)
        for call_id, call in self._calls.fold(event["kind"], event["data"]).items():
            self._show_call(call_id, call)
            self._thinking = False

    def _show_call(self, call_id: str, call: Json) -> None:
        """A call gets a line as soon as its title says what it does, and another if it fails."""
        if call_id in self._denied_calls:
            return
        status = tool_calls.status_of(call)
        if status == "failed":
            self.aside(f"✗ {describe.tool_title(call)} failed", "red")
        elif call_id not in self._shown_calls and (status != "pending" or tool_calls.has_input(call)):
            self._shown_calls.add(call_id)
            self.aside(f"● {describe.tool_title(call)}", "cyan")

    def _answered(self, closing: RequestClosed) -> None:
        """Say that a call was denied, since agents report such a call as one that failed, or not at all."""
        request = self._requests.pop(closing["requestId"], None)
        if not request:
            return
        chosen = dig(closing, "result", "outcome", "optionId")
        if any(option["optionId"] == chosen and option["kind"].startswith("reject") for option in request["options"]):
            self._denied_calls.add(str(request["toolCall"].get("toolCallId")))
            by = " by the chat's policy" if closing["by"] == "policy" else ""
            why = f": {closing['reason']}" if "reason" in closing else ""
            self.aside(f"✗ {describe.tool_title(request['toolCall'])} was denied{by}{why}", "red")
        elif closing["by"] == "rule" and "reason" in closing:
            self.aside(f"· {closing['reason']}")


class TranscriptPrinter(Printer):
    """A printer that also shows prompts and how turns ended, for someone who did not send them."""

    def __init__(self, output: TextIO) -> None:
        super().__init__(output, output)

    def see(self, event: Event) -> None:
        if event["kind"] == "turn_started" and event["data"].get("own"):
            self.aside("\n· the agent went on by itself")
        elif event["kind"] == "turn_started" or event["kind"] == "steered":
            prompt = prompt_text(event["data"]["prompt"])
            self.aside(f"\n{display.indented(prompt, '> ')}", "bold")
        elif event["kind"] == "turn_ended":
            self.end_line()
            stop_reason = event["data"]["stopReason"]
            if stop_reason not in ("end_turn", None):
                self.aside(f"· the turn ended: {stop_reason}", "yellow")
        elif event["kind"] == "status_changed":
            self._status(event["data"])
        else:
            super().see(event)

    def _status(self, changed: StatusChanged) -> None:
        if changed["status"] == "failed" and changed["error"]:
            self.aside(f"✗ {changed['error']['message']}", "red")
        elif changed["status"] in ("asleep", "closed"):
            self.aside(f"· {changed['status']}; a prompt wakes it")
