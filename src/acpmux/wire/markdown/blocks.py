"""Makes one message's lines inert. It follows CommonMark's quotes and lists, which decide where a code block ends.

An editor renders after every chunk, so each prefix of the output must be inert too: the start of a line waits until it
is known what the line is. Where parsers would disagree about that, a backslash or an empty line settles it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Literal

from acpmux.wire.markdown.inline import Inline, anywhere

_LONGEST_START = 16_384
_DEEPEST = 8
_QUOTE = 0
"""Stands for a block quote in a message's list of open containers. A list item stands there as its indent's width."""
_END_OF_LISTS = "\n\n[//]: #\n\n"
"""Text that ends every open list. Only a block at the margin does that, and a link definition is one that is not
shown."""

_MARKS = r"(?:[ \t>+*_=#|:-]|[0-9]{1,9}[.)])*+"
_START = re.compile(_MARKS)
_UNDECIDED = re.compile(_MARKS + r"(?:[0-9]{0,9}|``?|~~?|```+[^`]*|~~~.*)")
_QUOTE_MARK = re.compile(r" {0,3}> ?")
_ITEM_MARK = re.compile(r" {0,3}(?:[-+*]|([0-9]{1,9})[.)])(?: {1,4}(?=[^ ])| |$)")
_RULE = re.compile(r" {0,3}([-*_])(?: *\1){2,}+ *")
_UNDERLINE = re.compile(r" {0,3}(?:-+|=+) *")
_HEADING = re.compile(r" {0,3}#{1,6}(?: |$)")
_FENCE = re.compile(r" {0,3}(`{3,}+(?!.*`)|~{3,})")
_DELIMITER_ROW = re.compile(r"(?=.*-)(?=.*[|:])[ |:-]+")
_LEADING_EMPTY_LINES = re.compile(r"\A(?:[ \t]*\n)+")
_DASHES = re.compile(r" *--+ *")
# Matches a line up to the character that could make some parser start a block there.
_BEFORE_MARK = re.compile(r" *(?:[0-9]{1,9}(?=[.)](?: |$))|(?=>|~~~|[-+*](?: |$)|#+(?: |$)|[-=*_][-=*_ ]*$))")


def _as_text(line: str, at: int) -> str:
    if _DELIMITER_ROW.fullmatch(line, at):
        at = len(line) - len(line[at:].lstrip(" "))
    elif found := _BEFORE_MARK.match(line, at):
        at = found.end()
    else:
        return line
    return f"{line[:at]}\\{line[at:]}"


class Message:
    def __init__(self, after: Message | None = None) -> None:
        """`after` is the message before this one. An editor may show the two apart, or join them."""
        self._has_begun: bool = False
        self._after: Message | None = after if not after or after._has_begun else after._after
        self._start = ""
        self._line: Literal["code", "text"] | None = None
        self._leaf: Literal["paragraph", "table", "gap", "opening", "other"] = "opening"
        """The kind of the current block. An editor may trim a message's `opening`, so an indent there does not make
        code."""
        self._inline = Inline()
        self._containers: list[int] = []
        self._fence = ""
        self._item_is_empty = self._can_head_table = self._has_pipe = False

    @classmethod
    def unknown(cls) -> Message:
        """A stand-in for an earlier message whose text is unknown, so that it may have ended anywhere, even in a
        list."""
        (message := cls()).feed("- text")
        return message

    @classmethod
    def below_empty_line(cls) -> Message:
        """A message in a file, whose start no editor trims, so that an indent there makes code."""
        message = cls()
        message._has_begun = True
        message._leaf = "gap"
        return message

    @property
    def holds_text(self) -> bool:
        return bool(self._start or self._inline.held)

    @property
    def is_nested(self) -> bool:
        return bool(self._containers)

    def feed(self, text: str) -> str:
        """Take more text, whose only line end must be LF, and return what can be shown so far."""
        if self._line and "\n" not in text and "|" not in text:
            return text if self._line == "code" else self._inline.feed(text)
        *whole, rest = text.split("\n")
        shown = [self._go_on(line + "\n") if self._line else self._begin(line, "\n") for line in whole]
        if rest:
            shown.append(self._go_on(rest) if self._line else self._begin(rest, ""))
        return "".join(shown)

    def end(self) -> str:
        """End the message, and return the text that still waited.

        An open code block gets its closing fence, or it would take in a message that is joined on.
        """
        cut_short = bool(self._start)
        shown = self._begin("", "\n") if cut_short else ""
        shown += self._inline.feed("", last=True)
        if cut_short:
            shown = shown.removesuffix("\n")
        if self._fence and not self._containers:
            if cut_short or self._line:
                shown += "\n"
            shown += self._fence + "\n"
        if cut_short:
            self._leaf = "other"
        return shown

    def abandon(self) -> str:
        """Like `end`, for when other words came between, so that the editor may or may not still be in this message."""
        shown = anywhere(self._inline.held + self._start)
        if self._fence and not self._containers:  # these two lines close a block that is open, and leave none open
            shown += f"\n{self._fence}…\n{self._fence}\n"
        return shown

    def _go_on(self, text: str) -> str:
        is_code = self._line == "code"
        if "|" in text:
            self._has_pipe = True
        if text[-1:] == "\n":
            self._line = None
            return text if is_code else self._inline.feed(text, last=self._leaf != "paragraph")
        return text if is_code else self._inline.feed(text)

    def _begin(self, more: str, ending: str) -> str:
        line, self._start = self._start + more, ""
        if not ending and _UNDECIDED.fullmatch(line):
            if len(line) < _LONGEST_START:
                self._start = line
                return ""
            ending = "\n"
        before = self._seam(line) if line.strip(" \t") and not self._has_begun else ""
        shown, line = self._classify(line)
        self._has_begun |= bool(line.strip(" \t"))
        self._has_pipe = False
        return before + shown + self._go_on(line + ending)

    def _seam(self, line: str) -> str:
        """The text to put before this message, so that it means the same when an editor joins it to the one before."""
        after, self._after = self._after, None
        if not after:
            return ""
        if after.is_nested:
            return _END_OF_LISTS if line[0] in " \t" else "\n\n"
        is_prose = after._leaf == "paragraph" and not after._inline.fears_table and not after._has_pipe
        is_in_url = after._inline.may_be_in_url()
        return "" if is_prose and not is_in_url and line[0].isalnum() and not _ITEM_MARK.match(line) else "\n\n"

    def _continued(self, line: str) -> tuple[int, int]:
        """How many containers the line stays in, and where their marks end."""
        at, end = 0, len(line.rstrip(" "))
        for depth, width in enumerate(self._containers):
            if width == _QUOTE:
                if not (found := _QUOTE_MARK.match(line, at)):
                    return depth, at
                at = found.end()
            elif at >= end:
                if self._item_is_empty and depth == len(self._containers) - 1:
                    return depth, at
            elif line.startswith(" " * width, at):
                at += width
            else:
                return depth, at
        return len(self._containers), at

    def _classify(self, raw: str) -> tuple[str, str]:
        """Work out what block a line belongs to. Returns the text to put before the line, and the line, escaped as
        needed."""
        marks = found.end() if (found := _START.match(raw)) else 0
        line = raw[:marks].expandtabs(4) + raw[marks:]
        depth, at = self._continued(line)
        stays, rest = depth == len(self._containers), line[at:]
        if self._fence and stays:
            self._line = "code"
            if re.fullmatch(rf" {{0,3}}{self._fence}+[ \t]*", rest):
                self._fence = ""
            return "", raw
        self._fence, self._line = "", "text"
        if not rest.strip(" "):
            line = line.rstrip(" ") if self._item_is_empty else line  # for cmark, spaces would keep the item open
            return self._close(depth, "gap" if self._has_begun else "opening"), line
        is_indented, is_open = rest.startswith("    "), self._leaf in ("paragraph", "table")
        is_marked = bool(_BEFORE_MARK.match(rest) or _FENCE.match(rest))
        if (
            (self._leaf == "table" and (is_marked or is_indented or not stays))
            or (self._has_pipe and _DASHES.fullmatch(rest))
            or (is_indented and not stays and not is_open and self._leaf != "gap")
            # markdown-it would stay in the quote
            or (is_indented and not is_open and _QUOTE in self._containers[depth:])
        ):
            shown = self._close(depth, "gap") + line[:at] + "\n"
            self._has_pipe = False
            more, line = self._classify(raw)
            return shown + more, line
        if is_open and not self._interrupts(rest, stays):
            return self._continue_text(line, at, stays)
        if is_open and stays and _UNDERLINE.fullmatch(rest):
            return self._close(depth, "other"), line
        if is_indented and self._leaf == "opening":
            return "", line
        if is_indented:
            self._line = "code"
            return self._close(depth, "gap"), raw
        return self._close(depth, "other"), self._open(line, at, raw)

    def _interrupts(self, rest: str, stays: bool) -> bool:
        if _QUOTE_MARK.match(rest) or _HEADING.match(rest) or _FENCE.match(rest) or _RULE.fullmatch(rest):
            return True
        if stays and _UNDERLINE.fullmatch(rest):
            return True
        item = _ITEM_MARK.match(rest)
        return bool(item and (not stays or (rest[item.end() :].strip(" ") and int(item[1] or 1) == 1)))

    def _continue_text(self, line: str, at: int, stays: bool) -> tuple[str, str]:
        shown, can_head, self._can_head_table = "", self._can_head_table, stays and not line.startswith("    ", at)
        # Left as it is inside a code span, this line would start a block.
        if line[at:].lstrip(" ").startswith(("<", "```")):
            shown = self._inline.feed("", last=True)
            if not stays and _FENCE.match(line[at:].lstrip(" ")):  # markdown-it would end a quote here
                return shown, line.replace("`", "\\`")
        elif can_head and self._can_head_table and _DELIMITER_ROW.fullmatch(line, at):
            shown = self._inline.feed("", last=True)
            if self._leaf == "table" or not self._inline.fears_table:
                self._leaf, self._inline.in_table = "table", True
                return shown, line
        return shown, _as_text(line, at)

    def _close(self, depth: int, leaf: Literal["gap", "opening", "other"]) -> str:
        shown = self._inline.feed("", last=True)
        del self._containers[depth:]
        self._leaf, self._inline, self._item_is_empty = leaf, Inline(), False
        return shown

    def _open(self, line: str, at: int, raw: str) -> str:
        depth = len(self._containers)
        while len(self._containers) < _DEEPEST and not _RULE.fullmatch(line, at):
            if found := _QUOTE_MARK.match(line, at):
                self._containers.append(_QUOTE)
            elif found := _ITEM_MARK.match(line, at):
                self._item_is_empty = not line[found.end() :].strip(" ")
                self._containers.append(len(found[0].rstrip(" ")) + 1 if self._item_is_empty else len(found[0]))
            else:
                break
            at = found.end()
        rest = line[at:]
        if found := _FENCE.match(rest):
            self._fence, self._line = found[1], "code"
            return line.replace("|", "&#124;")  # otherwise the line could head a table
        if not rest.strip(" ") or _HEADING.match(rest) or _RULE.fullmatch(rest):
            return line
        if rest.startswith("    "):
            self._line = "code"
            return raw
        self._leaf, self._can_head_table = "paragraph", depth == len(self._containers)
        return _as_text(line, at)


def whole(text: str) -> str:
    if "<" not in text and "[" not in text:
        return text
    message = Message()
    return message.feed(text) + message.end()


def aside(text: str) -> str:
    """Paragraphs to put between two messages, which leave no list or code block open."""
    message = Message()
    shown = message.feed(text) + message.end()
    return "\n\n" + shown + (_END_OF_LISTS if message.is_nested else "\n\n")


def document(passages: Iterable[str]) -> Iterator[str]:
    """The pieces of a file that has these passages in order. Each is inert, and none takes in the one after it."""
    separator = ""
    in_list = False
    for passage in passages:
        text = _LEADING_EMPTY_LINES.sub("", passage.rstrip())
        if not text:
            continue
        if in_list and text[0] in " \t":
            separator = _END_OF_LISTS.removeprefix("\n")
        message = Message.below_empty_line()
        shown = message.feed(text + "\n") + message.end()
        yield separator + shown
        separator = "\n"
        in_list = message.is_nested
