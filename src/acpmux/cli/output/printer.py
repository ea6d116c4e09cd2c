"""Prints a chat's events as they happen: the reply on one stream, and all else as asides on another."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, TextIO

from acpmux.cli.output import describe, display
from acpmux.wire.framing import Json, dig
from acpmux.wire.text import Paragraphs, block_text, prompt_text, update_of, visible

if TYPE_CHECKING:
    from acpmux.wire.events import Event, RequestClosed, RequestOpened, StatusChanged

_PLAN_MARKS = {"completed": "[x]", "in_progress": "[>]"}
_NAMING = ("title", "kind", "status", "rawInput", "locations", "content")


def _has_input(call: Json) -> bool:
    """Agents announce a call before they have its input, under a title such as "Terminal" or "bash"."""
    given = call.get("rawInput")
    return not isinstance(given, dict) or bool(given.keys() - {"cwd"})


def _read_together(reply: TextIO, asides: TextIO) -> bool:
    """As on a terminal, or in a log that is written with `2>&1`."""
    return reply is asides or reply.isatty() or os.path.sameopenfile(reply.fileno(), asides.fileno())


class Printer:
    def __init__(self, reply: TextIO | None, asides: TextIO | None) -> None:
        self._reply = reply
        self._asides = asides
        self._text = display.PlainStream()
        self._mid_line = False
        self._paragraphs = Paragraphs()
        self._thinking = False
        self._tools: dict[str, Json] = {}
        self._requests: dict[str, RequestOpened] = {}

    def end_line(self) -> None:
        self._write(self._text.flush())
        if self._mid_line:
            self._write("\n")
        self.flush()

    def flush(self) -> None:
        if self._reply:
            self._reply.flush()

    def aside(self, text: str, style: str | None = "dim") -> None:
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
        elif event["kind"] in ("tool_call", "tool_call_update"):
            self._paragraphs.due |= event["kind"] == "tool_call"
            self._tool(update_of(event["data"]))
        elif event["kind"] == "request_opened" and "toolCall" in event["data"]:
            self._asked(event["data"])
        elif event["kind"] == "request_closed" and (request := self._requests.pop(event["data"]["requestId"], None)):
            self._answered(request, event["data"])
        elif event["kind"] == "plan" and isinstance(entries := update_of(event["data"]).get("entries"), list):
            for entry in entries:
                self.aside(f"· {_PLAN_MARKS.get(str(dig(entry, 'status')), '[ ]')} {dig(entry, 'content')}")
        elif event["kind"] == "notice":
            self.aside(
                f"! {update_of(event['data']).get('title')} {update_of(event['data']).get('description') or ''}",
                "yellow",
            )
        elif event["kind"] == "note":
            self.aside(f"! {event['data']['message']}", "yellow")

    def _chunk(self, chunk: Json) -> None:
        if text := block_text(chunk.get("content")):
            if self._paragraphs.starts_at(chunk) and self._mid_line:
                self._write("\n\n")
            self._thinking = False
            self._write(self._text.feed(text))

    def _tool(self, update: Json) -> None:
        call = self._tools.setdefault(call_id := str(update.get("toolCallId")), {})
        call.update({key: update[key] for key in _NAMING if update.get(key) not in (None, [])})
        status = call.get("status", "pending")
        if status == "failed":
            if "denied" not in call:
                self.aside(f"✗ {describe.tool_title(call)} failed", "red")
        elif "shown" not in call and (status != "pending" or _has_input(call)):
            call["shown"] = True
            self.aside(f"● {describe.tool_title(call)}", "cyan")
        if status in ("completed", "failed"):
            del self._tools[call_id]
        self._thinking = False

    def _asked(self, request: RequestOpened) -> None:
        self._requests[request["requestId"]] = request
        # OpenCode gives a command's text in the request first.
        if str(request["toolCall"].get("toolCallId")) in self._tools:
            self._tool(request["toolCall"])

    def _answered(self, request: RequestOpened, closing: RequestClosed) -> None:
        """Agents report a denied call as one that failed, or not at all."""
        chosen = dig(closing, "result", "outcome", "optionId")
        if any(each["optionId"] == chosen and each["kind"].startswith("reject") for each in request["options"]):
            call = self._tools.setdefault(str(request["toolCall"].get("toolCallId")), {})
            call["denied"] = call["shown"] = True
            by = " by the chat's policy" if closing["by"] == "policy" else ""
            self.aside(f"✗ {describe.tool_title(request['toolCall'])} was denied{by}", "red")


class TranscriptPrinter(Printer):
    """Also shows prompts and how turns ended, for someone who did not send them."""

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
