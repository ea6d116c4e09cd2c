"""Lines of input as the terminal or a pipe gives them, with no editor."""

from __future__ import annotations

import os
import select
import termios
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple, Protocol


class TypedLine(NamedTuple):
    text: str
    is_answer: bool
    echo: str = ""
    """What to print in its place, if it is no longer on the screen."""


class Keyboard(Protocol):
    fd: int
    """Readable when `next_line` has something."""

    def next_line(self) -> TypedLine | None:
        """None when no line is whole yet. Raises EOFError at the end of input."""

    def ask(self) -> None:
        """A request is about to be shown. Nothing that was typed so far is an answer to it."""

    def stop_asking(self) -> None: ...


class PlainKeyboard:
    def __init__(self, fd: int) -> None:
        self.fd = fd
        self._asking = False

    def next_line(self) -> TypedLine | None:
        """Lines that come together are given together."""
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
    """The person's terminal, whatever stdin is. None for a job in the background, which a read would stop."""
    with ExitStack() as stack:
        keyboard = None
        with suppress(OSError):
            stack.callback(os.close, fd := os.open(os.ctermid(), os.O_RDONLY))
            if os.isatty(2) and os.tcgetpgrp(fd) == os.getpgrp():
                keyboard = PlainKeyboard(fd)
        yield keyboard
