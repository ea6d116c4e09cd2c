"""A reply's Markdown as lines. Blocks are drawn one by one and remembered, so a stream draws only its last again."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, MarkdownElement, TableElement
from rich.syntax import Syntax
from rich.table import Table
from textual.strip import Strip

from acpmux.tui.lines import CONSOLE, wrapped
from acpmux.wire.text import visible

_HIGHLIGHTED_CHARS = 10_000
_AS_TYPED = ["html_block", "html_inline", "reference", "entity"]
"""These rules are off, so their text is shown as typed. Rich would drop the first three, and an entity can spell a bidi
control."""
_PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"]).disable(_AS_TYPED)
_SPLITTER = MarkdownIt("commonmark").enable("table").disable([*_AS_TYPED, "inline"])
_INLINE_MARKS = re.compile(r"[\\`*_~\[<]")


class _Code(CodeBlock):
    """A code block in the terminal's own colours."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = self.text.plain.rstrip("\n")
        yield Syntax(code, self.lexer_name, theme="ansi_dark", word_wrap=True, padding=(0, 0, 0, 2))


class _Heading(Heading):
    """A heading as plain styled text, which Rich would otherwise centre."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _Table(TableElement):
    """A table whose cells wrap."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"  # otherwise a long word, such as a path, would lose its end
            yield table


def _all(tokens: list[Token]) -> Iterator[Token]:
    for token in tokens:
        yield token
        yield from _all(token.children or [])


class _Block(Markdown):
    """One top-level block of Markdown, which loads no image and keeps its line breaks."""

    elements: ClassVar[dict[str, type[MarkdownElement]]] = Markdown.elements | {
        "fence": _Code,
        "code_block": _Code,
        "heading_open": _Heading,
        "table_open": _Table,
    }

    def __init__(self, source: str) -> None:
        super().__init__("", hyperlinks=False)  # a link's address is shown, and the terminal is not told to open it
        self.parsed = _PARSER.parse(source)
        for token in _all(self.parsed):
            if token.type == "image":
                token.type, token.tag, token.children = "text", "", None
                token.content = f"[image: {token.content}] ({token.attrs['src']})"
            token.content = visible(token.content)  # the parser has decoded a link's %1B into a control character
            if token.type == "softbreak":
                token.type = "hardbreak"


@lru_cache(maxsize=256)
def _block(kind: str, source: str, width: int) -> list[Strip]:
    if len(source) > _HIGHLIGHTED_CHARS or (kind == "paragraph_open" and not _INLINE_MARKS.search(source)):
        return wrapped([(source.strip("\n"), "")], width)
    drawn = CONSOLE.render_lines(_Block(source), CONSOLE.options.update(width=width, height=None), pad=False)
    lines = [Strip(line) for line in drawn]
    filled = [number for number, line in enumerate(lines) if line.text.strip()]
    return lines[filled[0] : filled[-1] + 1] if filled else []


def lines_of(text: str, width: int) -> list[Strip]:
    source, lines = text.split("\n"), list[Strip]()
    for token in _SPLITTER.parse(text):
        if token.level == 0 and token.map:
            block = _block(token.type, "\n".join(source[token.map[0] : token.map[1]]), width)
            lines += [Strip([]), *block] if lines and block else block
    return lines
