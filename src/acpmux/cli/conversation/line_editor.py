"""A line editor at the foot of the terminal, with the chat's output scrolling above it.

It runs in a thread of its own, so typing goes on while the caller waits for the daemon. A prompt and an answer have a
buffer each: a request then neither discards a half-typed prompt nor takes it for a yes.
"""

from __future__ import annotations

import asyncio
import io
import os
import select
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Self

from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.data_structures import Size
from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import BufferControl, ConditionalContainer, FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.layout.processors import BeforeInput
from prompt_toolkit.output.vt100 import Vt100_Output

from acpmux.cli.conversation.keyboard import TypedLine

_PAUSE_SECONDS = 1.0
"""While keys follow each other faster than this, they go on into the prompt, even if a request has appeared."""
_ANSWER = "answer> "


def _size() -> Size:
    columns, rows = os.get_terminal_size(1)
    return Size(rows or 24, columns or 80)


class _Screen(Vt100_Output):
    """The editor's output, which can leave bracketed paste on while the input is erased."""

    keeps_paste = False
    """Set while the input is erased. Erasing would turn bracketed paste off, and a paste before the next draw would be
    sent."""

    def disable_bracketed_paste(self) -> None:
        if not self.keeps_paste:
            super().disable_bracketed_paste()


class LineEditor(io.StringIO):
    """A Keyboard, and the stream on which to print above it."""

    def __init__(self) -> None:
        super().__init__()
        self.fd, self._bell = os.pipe()
        self._lines: deque[tuple[str, int | None]] = deque()
        """The lines that were entered, each with the number of the request that it answers, or None for a prompt."""
        self._requests = 0
        self._asking: int | None = None
        self._typed_at = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._unfinished = ""
        self._prompt, self._answer = Buffer(), Buffer()
        self._screen = _Screen(sys.stdout, _size, os.environ.get("TERM"), enable_cpr=False)
        self._app: Application[None] = Application(
            self._layout(), key_bindings=self._keys(), output=self._screen, erase_when_done=True
        )
        self._app.key_processor.before_key_press += self._note_key
        self._thread = ThreadPoolExecutor(1)

    def _layout(self) -> Layout:
        def line(buffer: Buffer, label: str) -> Window:
            control = BufferControl(buffer, [BeforeInput(label, "bold")])
            return Window(control, wrap_lines=True, dont_extend_height=True)

        def text(words: Callable[[], str], style: str = "") -> ConditionalContainer:
            window = Window(FormattedTextControl(words), wrap_lines=True, dont_extend_height=True, style=style)
            return ConditionalContainer(window, Condition(lambda: bool(words())))

        answering, prompt = Condition(self._is_answering), line(self._prompt, "> ")
        rows = [
            text(lambda: self._unfinished.replace("\t", "    ")),
            text(self._hint, "italic"),
            ConditionalContainer(prompt, ~answering),
            ConditionalContainer(line(self._answer, _ANSWER), answering),
        ]
        return Layout(HSplit(rows), prompt)

    def _is_answering(self) -> bool:
        return self._app.current_buffer is self._answer

    def _hint(self) -> str:
        if self._is_answering():
            return "Your prompt is kept. Tab goes back to it." if self._prompt.text else ""
        return "This line is a prompt. Tab answers the request." if self._asking else ""

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()
        keys.add("enter")(self._enter)
        keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
        keys.add("c-c")(self._interrupt)
        keys.add("c-z")(lambda event: event.app.suspend_to_background())
        keys.add("c-d", filter=Condition(lambda: not self._app.current_buffer.text))(lambda event: event.app.exit())
        keys.add("tab")(self._tab)
        return keys

    def _note_key(self, _: object) -> None:
        if not self._is_answering():
            self._typed_at = time.monotonic()

    def _enter(self, event: KeyPressEvent) -> None:
        buffer, answering = event.current_buffer, self._is_answering()
        if not answering and any(key.data.isprintable() for key in event.key_processor.input_queue):
            # More keys came with this Enter, so it is part of a paste from a terminal that does not bracket pastes.
            buffer.insert_text("\n")
            return
        self._lines.append((buffer.text, self._asking if answering else None))
        buffer.reset(append_to_history=not answering)
        os.write(self._bell, b".")

    def _tab(self, event: KeyPressEvent) -> None:
        if self._asking and not event.key_processor.input_queue:
            event.app.layout.focus(self._prompt if self._is_answering() else self._answer)
            self._cancel_timer()
        else:
            event.current_buffer.insert_text("\t")

    def _interrupt(self, event: KeyPressEvent) -> None:
        if event.current_buffer.text:
            event.current_buffer.reset(append_to_history=not self._is_answering())
        else:
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)

    def __enter__(self) -> Self:
        started: Future[None] = Future()
        self._running = self._thread.submit(
            self._app.run, lambda: started.set_result(None), set_exception_handler=False, handle_sigint=False
        )
        self._running.add_done_callback(lambda _: os.write(self._bell, b"."))
        wait([started, self._running], return_when=FIRST_COMPLETED)
        return self

    def __exit__(self, *exc: object) -> None:
        self.flush()
        self._in_editor(lambda: None if self._app.is_done else self._app.exit())
        self._thread.shutdown()
        os.close(self.fd)
        os.close(self._bell)
        if self._unfinished:
            print(self._unfinished)

    def _in_editor(self, work: Callable[[], None]) -> bool:
        """Run `work` in the editor's thread, and wait for it. Returns False if the editor ended first."""

        async def run() -> None:
            work()

        if not (loop := self._app.loop):
            wait([self._running])
            return False
        try:
            done = asyncio.run_coroutine_threadsafe(job := run(), loop)
        except RuntimeError:  # the loop closed just now
            job.close()
            return False
        wait([done, self._running], return_when=FIRST_COMPLETED)
        return done.done() and not done.cancelled() and done.result() is None

    def isatty(self) -> bool:
        return True

    def flush(self) -> None:
        if text := self.getvalue():
            self.seek(0)
            self.truncate()
            if not self._in_editor(lambda: self._print(text)):
                self._unfinished += text

    def _print(self, text: str) -> None:
        """Print whole lines above the input. An unfinished line is drawn with the input, where it can grow."""
        whole, newline, rest = (self._unfinished + text).rpartition("\n")
        whole += newline
        rows, columns = _size()
        if len(rest) > rows * columns // 4:  # so long an unfinished line would crowd the input out
            row_end = len(rest) // columns * columns or len(rest)
            cut = rest.rfind(" ", max(0, row_end - columns // 2), row_end) + 1 or row_end
            whole, rest = f"{whole}{rest[:cut]}\n", rest[cut:]
        self._unfinished = rest
        if whole:
            # `run_in_terminal` would leave raw mode, and keys that come meanwhile would be echoed and cut.
            self._screen.keeps_paste = True
            self._app.renderer.erase()
            self._screen.keeps_paste = False
            self._screen.write_raw(whole)
            self._screen.flush()
        self._app.invalidate()

    def next_line(self) -> TypedLine | None:
        if select.select([self.fd], [], [], 0)[0]:
            os.read(self.fd, 1)
            if not self._lines:
                self._running.result()
                raise EOFError
            text, request = self._lines.popleft()
            if request is None:
                return TypedLine(text, is_answer=False)
            if request == self._asking:
                return TypedLine(text, is_answer=True, echo=_ANSWER + text)
        return None

    def ask(self) -> None:
        self._in_editor(self._begin_request)

    def _begin_request(self) -> None:
        self._end_request()
        while select.select([0], [], [], 0)[0] and not self._app.input.closed:
            self._app.key_processor.feed_multiple(self._app.input.read_keys())
        self._app.key_processor.process_keys()
        self._asking = self._requests = self._requests + 1
        self._answer_after_pause()

    def _answer_after_pause(self) -> None:
        left = self._typed_at + _PAUSE_SECONDS - time.monotonic()
        if self._prompt.text and left > 0:
            self._timer = asyncio.get_running_loop().call_later(min(left, 0.1), self._answer_after_pause)
        else:
            self._app.layout.focus(self._answer)
        self._app.invalidate()

    def stop_asking(self) -> None:
        self._in_editor(self._end_request)

    def _end_request(self) -> None:
        self._cancel_timer()
        self._asking = None
        self._answer.reset()
        self._app.layout.focus(self._prompt)
        self._app.invalidate()

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
