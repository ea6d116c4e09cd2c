"""Text as the lines of a screen. Nothing here reads markup, so brackets are shown as typed."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from rich.theme import Theme
from textual.strip import Strip

if TYPE_CHECKING:
    from acpmux.wire.display.rows import Part

Passage = tuple[str, str]
"""A piece of text, and its style. Styles use only the terminal's own colours, so that they suit its background."""

_MARKDOWN = {
    "markdown.code": "cyan",
    "markdown.code_block": "none",
    "markdown.block_quote": "dim",
    "markdown.h2": "bold",
    "markdown.h3": "bold",
    "markdown.h4": "bold italic",
    "markdown.table.header": "bold",
    "markdown.table.border": "dim",
}
CONSOLE = Console(theme=Theme(_MARKDOWN), markup=False, emoji=False, highlight=False, height=1000)
_OWN_COLOURS = Style.parse("default on default")
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


@cache
def _filling(width: int) -> re.Pattern[str]:
    return re.compile(rf"(.{{1,{width}}})(?: |$)|(.{{{width}}})")


def _split(line: str, width: int) -> list[str]:
    """Break a line to fit a width, between words where possible.

    Rich takes a hundred times as long, so it is used only where wide characters make a piece too long.
    """
    pieces = [line] if len(line) <= width else [words or piece for words, piece in _filling(width).findall(line)]
    if line.isascii() or all(cell_len(piece) <= width for piece in pieces):
        return pieces
    return [piece.plain for piece in Text(line).wrap(CONSOLE, width, overflow="fold")]


def wrapped(passages: Iterable[Passage], width: int) -> list[Strip]:
    width = max(width, 2)
    return [
        Strip([Segment(piece, Style.parse(style or "none"))])
        for text, style in passages
        for line in text.expandtabs(4).split("\n")
        for piece in _split(line, width)
    ]


def one_line(text: Text, width: int) -> Strip:
    text = text.copy()
    text.plain = text.plain.replace("\n", " ").replace("\t", " ")
    text.truncate(max(width, 1), overflow="ellipsis")
    return Strip(Segment.apply_style(text.render(CONSOLE), CONSOLE.get_style(text.style or "none")))


def marked(line: Strip, span: tuple[int, int] | None) -> Strip:
    """The line with its selected characters in reverse video. A span that ends at -1 reaches the end of the line."""
    if not span:
        return line
    text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
    text.stylize("reverse", span[0], None if span[1] < 0 else span[1])
    return one_line(text, line.cell_length)


def filled(line: Strip, width: int) -> Strip:
    return line.adjust_cell_length(width, _OWN_COLOURS).apply_style(_OWN_COLOURS)


def led(lines: Iterable[Strip], first: str, rest: str | None = None, style: str = "none") -> list[Strip]:
    """The lines with `first` before the first of them, and `rest`, or else as many spaces, before each other."""
    leads = [Segment(each, Style.parse(style)) for each in (first, " " * len(first) if rest is None else rest)]
    return [Strip([leads[number > 0], *line]) for number, line in enumerate(lines)]


def diff(patch: str) -> Iterator[Passage]:
    return ((line, _DIFF_STYLES.get(line[:1], "")) for line in patch.split("\n"))


def of_parts(parts: Iterable[Part]) -> Iterator[Passage]:
    for part in parts:
        kind, label, text = part["kind"], part["label"], part["text"]
        if kind == "diff":
            yield label, "bold"
            yield from diff(text)
        elif kind == "command":
            yield f"$ {text}", "bold"
        elif kind == "output":
            yield text.rstrip("\n"), "dim"
        else:
            yield f"{label}: {text}".replace("\n", "\n  ") if label else text, ""
