"""Following one turn for `send`."""

from __future__ import annotations

import os
import sys
import time
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from acpmux.cli.conversation.asker import Asker
from acpmux.cli.output import describe, display
from acpmux.cli.output.printer import Printer
from acpmux.client import Client
from acpmux.client.blocking import watching
from acpmux.client.channel import remaining
from acpmux.client.turn import Sent, unwatched

if TYPE_CHECKING:
    from acpmux.cli.conversation.keyboard import PlainKeyboard
    from acpmux.wire.results import Accepted


def on_terminal() -> bool:
    """Whether stdin is the person's terminal. A job in the background would be stopped for reading."""
    try:
        return os.isatty(2) and os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False


def person() -> AbstractContextManager[PlainKeyboard | None]:
    """The keyboard on which the person answers, if there is one."""
    if not os.isatty(2):
        return nullcontext()
    from acpmux.cli.conversation import keyboard  # imported late, since no script needs it

    return keyboard.controlling()


class Silence:
    """Says that a running agent has been quiet, at doubling intervals."""

    def __init__(self, printer: Printer) -> None:
        self._printer = printer
        self.reset()

    def reset(self) -> None:
        self._since, self._allowed = time.monotonic(), describe.SILENT_SECONDS

    def left(self) -> float:
        return max(0.0, self._since + self._allowed - time.monotonic())

    def check(self, status: str) -> None:
        if status != "running":
            self.reset()
        elif not self.left():
            self._printer.aside(f"· the agent has been silent for {display.span(self._allowed)}")
            self._allowed *= 2


def follow_turn(client: Client, accepted: Accepted, deadline: float | None, *, stream: bool, quiet: bool) -> Sent:
    printer = Printer(sys.stdout if stream else None, None if quiet else sys.stderr)
    if sent := unwatched(accepted):
        printer.aside(sent["advice"], "yellow")
        return sent
    asking = Printer(None, sys.stderr) if quiet and os.isatty(2) else printer
    with watching(client, accepted, deadline) as (events, watch), person() as keyboard:
        asker, silence = Asker(client, accepted["sessionId"], asking, keyboard), Silence(printer)
        events.on_link = asker.link_changed
        status = events.chat["status"]
        if accepted["ahead"]:
            printer.aside(f"· queued, behind {accepted['ahead']}")
        # A request that opens after the prompt comes with its events, so only one that was open before must be fetched.
        if status == "waiting" and (accepted["ahead"] or accepted.get("joined")):
            asker.refresh()
        try:
            while True:
                wait = silence.left() if (left := remaining(deadline)) is None else min(left, silence.left())
                batch = events.read(wait, wake=keyboard.fd if keyboard and asker.is_asking else None)
                for event in batch:
                    if watch.started or event["kind"] == "note":
                        printer.see(event)
                    if sent := watch.see(event):
                        if "advice" in sent:
                            printer.aside(sent["advice"], "yellow")
                        return sent
                    status = event["data"]["status"] if event["kind"] == "status_changed" else status
                    silence.reset()
                printer.flush()
                asker.see(batch)
                silence.check(status)
                asker.listen()
                if remaining(deadline) == 0:
                    raise watch.timeout()
        finally:
            printer.end_line()
