"""What the app needs besides its screen: background work, its messages, keys typed ahead, and the clipboard."""

from __future__ import annotations

import asyncio
import os
import subprocess
import time
from collections import deque
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from textual import events
from textual.app import App
from textual.reactive import Reactive
from textual.screen import ModalScreen
from textual.timer import Timer
from textual.widgets import TextArea

from acpmux.wire.errors import AcpmuxError
from acpmux.wire.text import visible

T = TypeVar("T")

_HOLD_SECONDS = 4
_KEY_SECONDS = 0.2
_WAYS_OUT = ("escape", "ctrl+c", "ctrl+q")


def _letter(event: events.Event) -> str | None:
    return event.character if isinstance(event, events.Key) and event.is_printable and "+" not in event.key else None


def _is_text(event: events.Event) -> bool:
    return isinstance(event, events.Paste) or bool(_letter(event))


class Closed(Exception):
    """The person closed a dialog, which ends what it was part of."""


class Chassis(App[None]):
    ENABLE_COMMAND_PALETTE = False
    theme = Reactive("ansi-dark")

    def __init__(self) -> None:
        super().__init__(ansi_color=True)  # or NO_COLOR would turn the terminal's own colours into black
        self.animation_level = "none"
        self.doing: list[str] = []
        self._typed_ahead: deque[events.Event] = deque()
        self._hold: Timer | None = None
        self._latest: object = None
        self._awaited: asyncio.Task[Any] | None = None
        self.last_key_at = time.monotonic()

    def show_doing(self) -> None:
        raise NotImplementedError

    def hold_keys(self) -> None:
        """Until the next dialog is open. What is typed for it must not be sent to an agent as a prompt."""
        self._hold = self._hold or self.set_timer(_HOLD_SECONDS, self.release_keys)

    def release_keys(self) -> None:
        if self._hold and not self._awaited:
            self._hold.stop()
            self._hold = None
            self.call_later(self._replay)

    @property
    def holds_keys(self) -> bool:
        return bool(self._hold or self._typed_ahead)

    def _next_typed(self) -> events.Event:
        """Letters that came together go into a text as one, or each would wait for the screen to be painted."""
        letters = ""
        if isinstance(self.focused, TextArea) and self.focused.text:
            while self._typed_ahead and (letter := _letter(self._typed_ahead[0])):
                letters += letter
                self._typed_ahead.popleft()
        return events.Paste(letters) if letters else self._typed_ahead.popleft()

    async def _replay(self) -> None:
        """Each key is handled before the next is read, which ssh may have sent with it.

        Textual would run the app's own keys first, and so switch to another chat before an Enter that came earlier.
        """
        # What follows a quit was meant for the shell.
        while self._typed_ahead and not self._hold and self.is_running and self.return_code is None:
            target, handled = self.focused or self.screen, asyncio.Event()
            await super().on_event(self._next_typed())
            if target.post_message(events.Callback(handled.set)):
                with suppress(TimeoutError):  # the key may have closed it
                    await asyncio.wait_for(handled.wait(), _KEY_SECONDS)

    def _is_gone(self, press: events.MouseDown) -> bool:
        """Textual fails on a press of what was just removed, such as a toast, until the screen is laid out again."""
        widget, _ = self.screen.get_widget_and_offset_at(press.x, press.y)
        return widget is not None and widget.parent is None

    async def on_event(self, event: events.Event) -> None:
        if not isinstance(event, events.Key | events.Paste) or event.is_forwarded:
            if isinstance(event, events.MouseEvent) and not event.is_forwarded:
                await self._replay()  # a click may open another chat
                if isinstance(event, events.MouseDown) and self._is_gone(event):
                    return
            await super().on_event(event)
        elif self._awaited and isinstance(event, events.Key) and event.key in _WAYS_OUT:
            self._typed_ahead.clear()
            self._awaited.cancel()
        else:
            self.last_key_at = time.monotonic()
            self._typed_ahead.append(event)
            self.call_later(self._replay)  # when those that came with it are here too

    async def ask(self, dialog: ModalScreen[T | None]) -> T:
        dialog.call_after_refresh(self.release_keys)
        if (result := await self.push_screen_wait(dialog)) is None:
            raise Closed
        return result

    def attempt(self, work: Coroutine[Any, Any, object]) -> None:
        """In the background. A refusal is shown, and ends nothing else."""

        async def guarded() -> None:
            try:
                with suppress(Closed):
                    await work
            except AcpmuxError as error:
                self.tell(error.message, failed=True)
                if self._latest is work:  # what was typed for a window that never opened is kept, and not sent
                    self._typed_ahead = deque(each for each in self._typed_ahead if _is_text(each))
            finally:
                if self._latest is work:  # or it has begun another, as a palette's entry does
                    self.release_keys()

        self._latest = work
        self.hold_keys()
        self.run_worker(guarded())

    @contextmanager
    def working(self, what: str) -> Iterator[None]:
        """For a call that can take long. The keys work meanwhile, except in `wait_for`."""
        self.doing.append(visible(what))
        self.show_doing()
        self.release_keys()
        try:
            yield
        finally:
            self.doing.remove(visible(what))
            if self.is_running:
                self.show_doing()

    async def wait_for(self, what: str, call: Coroutine[Any, Any, T]) -> T:
        """For a call that opens a chat or a dialog. What is typed meanwhile is for that, however long it takes."""
        self.hold_keys()
        task = asyncio.create_task(call)
        self._awaited = task
        try:
            with self.working(f"{what} (Esc goes back)"):
                await asyncio.wait([task])
        finally:
            self._awaited = None
            task.cancel()
        if task.cancelled():
            raise Closed
        return task.result()

    def tell(self, message: str, *, failed: bool = False, seconds: float = 3) -> None:
        if failed:
            self.notify(visible(message), severity="error", timeout=10, markup=False)
        else:
            self.notify(visible(message), timeout=seconds, markup=False)

    def copy_to_clipboard(self, text: str) -> None:
        super().copy_to_clipboard(text)
        if "TMUX" in os.environ:  # which by default takes a clipboard from its own commands only
            with suppress(OSError):
                subprocess.run(["tmux", "load-buffer", "-w", "-"], input=text.encode(), capture_output=True)
        self.tell("Copied.")
