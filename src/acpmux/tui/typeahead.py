"""Hands keys to the app one at a time, and keeps back those that are typed for a dialog that is not open yet."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from textual import events
from textual.app import App
from textual.timer import Timer
from textual.widgets import TextArea

_LONGEST_PAUSE_SECONDS = 4
_KEY_SECONDS = 0.2
_WAYS_OUT = ("escape", "ctrl+c", "ctrl+q")


def _letter(event: events.Event) -> str | None:
    """The character that a key types, if it types one."""
    if isinstance(event, events.Key) and event.is_printable and "+" not in event.key:
        return event.character
    return None


def _is_text(event: events.Event) -> bool:
    return isinstance(event, events.Paste) or bool(_letter(event))


class Typeahead:
    """Every event passes through `take` on its way to `deliver`, which is Textual's own handling of it."""

    def __init__(self, app: App[None], deliver: Callable[[events.Event], Awaitable[None]]) -> None:
        self._app = app
        self._deliver = deliver
        self._waiting: deque[events.Event] = deque()
        self._pause: Timer | None = None
        self._awaited: asyncio.Task[Any] | None = None
        self.last_key_at = time.monotonic()

    def pause(self) -> None:
        """Keep keys back until the next dialog is open. What is typed for it must not go to an agent as a prompt."""
        if not self._pause:
            self._pause = self._app.set_timer(_LONGEST_PAUSE_SECONDS, self.resume)

    def resume(self) -> None:
        """Let the keys through again, unless they are paused for a task."""
        if self._pause and not self._awaited:
            self._pause.stop()
            self._pause = None
            self._app.call_later(self._replay)

    @contextmanager
    def paused_for(self, task: asyncio.Task[Any]) -> Iterator[None]:
        """Keep keys back for as long as a task takes. Escape, Ctrl-C and Ctrl-Q cancel it, and drop those keys."""
        self.pause()
        self._awaited = task
        try:
            yield
        finally:
            self._awaited = None

    def keep_only_text(self) -> None:
        """Drop the waiting keys that are not text. After a dialog failed to open, no Enter may send its text as a
        prompt."""
        self._waiting = deque(event for event in self._waiting if _is_text(event))

    async def take(self, event: events.Event) -> None:
        if event.is_forwarded:
            await self._deliver(event)
        elif isinstance(event, events.Key | events.Paste):
            self._take_typed(event)
        elif isinstance(event, events.MouseEvent):
            await self._replay()  # a click may open another chat, and earlier keys were meant for this one
            if not (isinstance(event, events.MouseDown) and self._is_on_removed_widget(event)):
                await self._deliver(event)
        else:
            await self._deliver(event)

    def _take_typed(self, event: events.Key | events.Paste) -> None:
        if self._awaited and isinstance(event, events.Key) and event.key in _WAYS_OUT:
            self._waiting.clear()
            self._awaited.cancel()
            return
        self.last_key_at = time.monotonic()
        self._waiting.append(event)
        self._app.call_later(self._replay)  # by then, the keys that came with this one are here too

    def _is_on_removed_widget(self, press: events.MouseDown) -> bool:
        """Whether a press is on a widget that was just removed. Textual fails on that until the screen is laid out
        again."""
        widget, _ = self._app.screen.get_widget_and_offset_at(press.x, press.y)
        return widget is not None and widget.parent is None

    def _next_typed(self) -> events.Event:
        """The next waiting event. Letters that came together become one paste, or each would wait for a paint of the
        screen."""
        letters = ""
        focused = self._app.focused
        if isinstance(focused, TextArea) and focused.text:
            while self._waiting and (letter := _letter(self._waiting[0])):
                letters += letter
                self._waiting.popleft()
        return events.Paste(letters) if letters else self._waiting.popleft()

    async def _replay(self) -> None:
        """Deliver the waiting keys. Each is handled before the next is read, although ssh may send several at once.

        Textual would run the app's own keys first, and so switch to another chat before an Enter that came earlier.
        """
        app = self._app
        # Keys that follow a quit were meant for the shell.
        while self._waiting and not self._pause and app.is_running and app.return_code is None:
            target = app.focused or app.screen
            handled = asyncio.Event()
            await self._deliver(self._next_typed())
            if target.post_message(events.Callback(handled.set)):
                with suppress(TimeoutError):  # the key may have closed its target
                    await asyncio.wait_for(handled.wait(), _KEY_SECONDS)
