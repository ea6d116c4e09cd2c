"""`attach`: showing all of a chat's turns, and sending it what is typed or piped."""

from __future__ import annotations

import os
import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING, TextIO

from acpmux.cli.conversation.asker import Asker
from acpmux.cli.conversation.keyboard import Keyboard, PlainKeyboard, TypedLine
from acpmux.cli.conversation.live import Silence, on_terminal
from acpmux.cli.output import describe
from acpmux.cli.output.printer import TranscriptPrinter
from acpmux.client import AcpmuxError, Client
from acpmux.client.turn import never_ran

if TYPE_CHECKING:
    from acpmux.client.stream import EventStream
    from acpmux.wire.events import Event

_TAIL_EVENTS = 1000
_HELP = "· Enter sends, Alt-Enter adds a line, /cancel ends the turn, and Ctrl-D leaves."


def attach(client: Client, chat: str) -> None:
    """Show a chat, and send it each line of input.

    Piped input is followed until its turns are done. This raises if one of them failed or did not run.
    """
    interactive = on_terminal()
    with client.attach(chat, tail=_TAIL_EVENTS) as events, ExitStack() as stack:
        keyboard: Keyboard | None = PlainKeyboard(0) if interactive or not os.isatty(0) else None
        output: TextIO = sys.stdout
        if interactive and os.isatty(1) and os.environ.get("TERM") != "dumb":
            from acpmux.cli.conversation.line_editor import LineEditor  # slow to import

            keyboard = output = stack.enter_context(LineEditor())
        _Attached(client, events, TranscriptPrinter(output), keyboard, interactive=interactive).run()


class _Attached:
    """The loop of `attach`, which waits for the chat's events and for lines of input at once."""

    def __init__(
        self,
        client: Client,
        events: EventStream,
        printer: TranscriptPrinter,
        keyboard: Keyboard | None,
        *,
        interactive: bool,
    ) -> None:
        self._client = client
        self._events = events
        self._printer = printer
        self._keyboard = keyboard
        self._interactive = interactive
        self._chat, self._name = events.chat["sessionId"], describe.address(events.chat)
        self._status = events.chat["status"]
        self._asker = Asker(client, self._chat, printer, keyboard if interactive else None)
        self._silence = Silence(printer)
        self._unfinished: set[str] = set()
        self._failures: list[AcpmuxError] = []
        events.on_link = self._asker.link_changed

    def run(self) -> None:
        self._introduce()
        keyboard, last_needed = self._keyboard, None
        while last_needed is None or self._events.cursor < last_needed or self._status in ("running", "waiting"):
            self._show(self._events.read(self._silence.left(), wake=keyboard.fd if keyboard else None))
            try:
                if keyboard and (line := keyboard.next_line()):
                    self._take(line)
            except EOFError:
                if self._interactive:
                    self._printer.aside(f"· the chat goes on: `acpmux attach {self._name}`")
                    return
                keyboard, last_needed = None, self._client.info(self._chat)["lastSeq"]
        self._printer.end_line()
        if self._failures:
            raise self._failures[0]
        if self._unfinished:
            message = f"{self._name} failed or was stopped. The prompts stay queued: `acpmux resume {self._name}`."
            raise AcpmuxError("chat.needs_person", message)

    def _introduce(self) -> None:
        shown, printer = self._events.chat, self._printer
        if self._events.cursor:
            printer.aside(f"· earlier turns: `acpmux history {self._name}`")
        for event in self._events.past():
            printer.see(event)
        printer.aside(f"· {self._name}: {shown['agent']} in {describe.folder(shown)}, {describe.status(shown)}")
        if self._interactive:
            printer.aside(_HELP)
        if shown["draft"]:
            printer.aside(f"· draft: {shown['draft']}")
        self._asker.refresh()

    def _show(self, batch: list[Event]) -> None:
        for event in batch:
            self._printer.see(event)
            self._silence.reset()
            if event["kind"] == "status_changed":
                self._status = event["data"]["status"]
            elif (event["kind"] == "turn_ended" or event["kind"] == "prompt_removed") and event["data"][
                "promptId"
            ] in self._unfinished:
                self._unfinished.remove(event["data"]["promptId"])
                if event["kind"] == "prompt_removed":
                    self._failures.append(never_ran(self._chat, event["data"]["promptId"]))
                elif error := event["data"]["error"]:
                    self._failures.append(AcpmuxError(error["reason"], f"A turn failed: {error['message']}"))
        self._printer.flush()
        self._asker.see(batch)
        self._silence.check(self._status)

    def _take(self, line: TypedLine) -> None:
        if line.echo:
            self._printer.aside(line.echo, None)
        if line.is_answer and self._asker.is_asking and line.text.strip() != "/cancel":
            self._asker.take(line.text)
            return
        # A paste is one prompt, and a script's lines are one each.
        for text in [line.text.strip("\n")] if self._interactive else map(str.strip, line.text.split("\n")):
            try:
                self._obey(text)
            except AcpmuxError as error:
                self._failures.append(error)
                self._printer.aside(f"✗ {error.message}", "red")

    def _obey(self, text: str) -> None:
        if text.strip() == "/cancel":
            self._client.cancel(self._chat)
        elif text.strip():
            accepted = self._client.submit(self._chat, text)
            self._unfinished.add(accepted["promptId"])
            if accepted["ahead"]:
                self._printer.aside(f"· queued, behind {accepted['ahead']}")
