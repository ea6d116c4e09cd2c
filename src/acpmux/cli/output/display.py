"""Putting other people's text on a terminal."""

from __future__ import annotations

import os
import re
import sys
import time
import unicodedata
from collections.abc import Sequence
from typing import TextIO

from acpmux.wire.text import Mender, visible

_STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}


def one_line(text: str, limit: int = 0) -> str:
    line = visible(" ".join(text.split()))
    return f"{line[: limit - 1]}…" if 0 < limit < len(line) else line


class PlainStream:
    """Makes text `visible` as it streams in chunks, which can end halfway through an emoji or a CRLF."""

    def __init__(self) -> None:
        self._mender = Mender()
        self._held = ""

    def feed(self, chunk: str) -> str:
        text = self._held + self._mender.feed(chunk)
        self._held = "\r" if text.endswith("\r") else ""
        return visible(text.removesuffix("\r"))

    def flush(self) -> str:
        held, self._held = self._held, ""
        return visible(held + self._mender.flush())


def styled(text: str, style: str | None, stream: TextIO) -> str:
    """The text in a style, if the stream shows styles. The caller must have made the text `visible`."""
    if not style or not text or not stream.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return text
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m"


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    spacing = (character for character in text if not unicodedata.combining(character))
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in spacing)


def print_table(
    rows: Sequence[Sequence[str]], styles: dict[str, str] | None = None, column: int = 0, leads: Sequence[str] = ()
) -> None:
    """Print rows in aligned columns. The first row is the heading.

    `styles` gives the style of a cell in `column` by its first word. `leads` has text to put before each row.
    """
    cells = [[one_line(cell) for cell in row] for row in rows]
    for row, lead in zip(cells, leads, strict=False):
        row[0] = lead + row[0]
    widths = [max(map(_width, each)) for each in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        padded = [cell + " " * (width - _width(cell)) for cell, width in zip(row[:-1], widths, strict=False)] + row[-1:]
        padded[column] = styled(padded[column], (styles or {}).get(row[column].partition(" ")[0]), sys.stdout)
        print(styled("  ".join(padded).rstrip(), None if number else "dim", sys.stdout))


def columns() -> int:
    """The terminal's width, or 0 when stdout is not a terminal."""
    return os.get_terminal_size(1).columns if os.isatty(1) else 0


def wrapped(text: str, width: int) -> list[str]:
    """Lines broken only between words, and never inside `a command`, which must survive being copied."""
    lines: list[str] = []
    for word in re.findall(r"(?:`[^`]*`|\S)+", one_line(text)):
        if lines and _width(f"{lines[-1]} {word}") <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


def span(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= size:
            return f"{int(seconds // size)}{unit}"
    return f"{max(0, int(seconds))}s"


def since(moment: float) -> str:
    return span(time.time() - moment)


def folder(path: str) -> str:
    home = os.path.expanduser("~")
    return f"~{path[len(home) :]}" if f"{path}/".startswith(f"{home}/") else path


def indented(text: str, prefix: str = "  ") -> str:
    return "\n".join(prefix + line for line in text.split("\n"))
