"""Lines of input as the terminal or a pipe gives them, with no editor."""

from __future__ import annotations

import os
import select
import termios
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple, Protocol


class TypedLine(NamedTuple):
    """One line of input. `is_answer` says that it was typed for a request, and not as a prompt."""

    text: str
    is_answer: bool
    echo: str = ""
    """What to print for this line, if what was typed is no longer on the screen."""


class Keyboard(Protocol):
    """Where lines of input come from: a terminal or a pipe, or the line editor."""

    fd: int
    """This descriptor is readable when `next_line` has something."""

    def next_line(self) -> TypedLine | None:
        """The next line, or None when no line is whole yet. Raises EOFError at the end of input."""

    def ask(self) -> None:
        """A request is about to be shown. Nothing that was typed so far is an answer to it."""

    def stop_asking(self) -> None: ...


class PlainKeyboard:
    """A `Keyboard` that reads a file descriptor."""

    def __init__(self, fd: int) -> None:
        self.fd = fd
        self._asking = False

    def next_line(self) -> TypedLine | None:
        """The next input, or None. Lines that arrive together, as in a paste, are returned as one."""
        if not select.select([self.fd], [], [], 0)[0]:
            return None
        data = more = os.read(self.fd, 1 << 16)
        while more and (not data.endswith(b"\n") or select.select([self.fd], [], [], 0.01)[0]):
            data += (more := os.read(self.fd, 1 << 16))
        if not data:
            raise EOFError
        return TypedLine(data.decode("utf-8-sig", errors="replace"), self._asking)

    def ask(self) -> None:
        termios.tcflush(self.fd, termios.TCIFLUSH)
        self._asking = True

    def stop_asking(self) -> None:
        self._asking = False


@contextmanager
def controlling() -> Iterator[PlainKeyboard | None]:
    """Open the person's terminal, whatever stdin is. Gives None if there is none, or this job is in the background."""
    with ExitStack() as stack:
        keyboard = None
        with suppress(OSError):
            stack.callback(os.close, fd := os.open(os.ctermid(), os.O_RDONLY))
            if os.isatty(2) and os.tcgetpgrp(fd) == os.getpgrp():
                keyboard = PlainKeyboard(fd)
        yield keyboard
