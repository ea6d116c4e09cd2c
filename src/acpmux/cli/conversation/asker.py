"""Puts a chat's open requests to the person, one at a time, while its output goes on and others may answer first."""

from __future__ import annotations

from typing import TYPE_CHECKING

from acpmux.cli.output import describe
from acpmux.cli.output.printer import Printer
from acpmux.client import AcpmuxError, Client

if TYPE_CHECKING:
    from acpmux.cli.conversation.dialogues import Dialogue
    from acpmux.cli.conversation.keyboard import Keyboard
    from acpmux.wire.events import Event
    from acpmux.wire.results import Request


class Asker:
    """Keeps the request that is being asked about in step with the daemon, and passes typed lines to its dialogue."""

    def __init__(self, client: Client, chat: str, printer: Printer, keyboard: Keyboard | None) -> None:
        """With no keyboard, the person is only told which commands answer each request."""
        self._client = client
        self._chat = chat
        self._printer = printer
        self._told: set[str] = set()
        self._current: str | None = None
        self._dialogue: Dialogue | None = None
        self._keyboard = keyboard

    @property
    def is_asking(self) -> bool:
        return self._dialogue is not None

    def see(self, events: list[Event]) -> None:
        if any(event["kind"] == "request_opened" or event["kind"] == "request_closed" for event in events):
            self.refresh()

    def link_changed(self, up: bool) -> None:
        self._printer.aside("· the link is back" if up else "· the link is down; the chat goes on there", "yellow")
        if up:
            self.refresh()

    def refresh(self) -> None:
        try:
            still_open = self._client.pending(self._chat)
        except AcpmuxError as error:
            if error.reason != "machine.unreachable":
                raise
            return  # `link_changed` refreshes again when the link is back
        if self._dialogue and all(request["requestId"] != self._current for request in still_open):
            self._printer.aside("· it was answered elsewhere, or cancelled")
            self._end()
        if not self._keyboard:
            for request in still_open:
                self._tell(request)
        elif still_open and not self._dialogue:
            self.begin(still_open[0])

    def _tell(self, request: Request) -> None:
        from acpmux.cli.output import request_text  # imported late, since most turns have no request

        if request["requestId"] not in self._told:
            self._told.add(request["requestId"])
            self._printer.aside(f"? {describe.heading(request)}", "yellow")
            if details := request_text.details(request, whole=False):
                self._printer.aside(details, None)
            self._printer.aside("\n    ".join(["  Waiting for one of:", *request_text.commands(request)]), "yellow")

    def begin(self, request: Request) -> None:
        from acpmux.cli.conversation import dialogues  # imported late, since most turns have no request

        assert self._keyboard
        self._keyboard.ask()
        self._printer.aside(f"? {describe.heading(request)}", "yellow")
        self._current, self._dialogue = request["requestId"], dialogues.about(request, self._client, self._printer)
        next(self._dialogue)

    def _end(self) -> None:
        assert self._keyboard
        self._keyboard.stop_asking()
        self._dialogue = None

    def listen(self) -> None:
        """Take a line if one is typed. After the end of input, requests are left to other clients."""
        try:
            if self._dialogue and self._keyboard and (line := self._keyboard.next_line()):
                self.take(line.text)
        except EOFError:
            self._end()
            self._keyboard = None
            self.refresh()

    def take(self, line: str) -> None:
        assert self._dialogue
        try:
            self._dialogue.send(line.strip())
            return
        except StopIteration:
            pass
        except AcpmuxError as error:
            self._printer.aside(f"✗ {error.message}", "red")
        self._end()
        self.refresh()
