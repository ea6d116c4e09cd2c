"""Makes the text of one paragraph, heading or table row inert.

Only a code span may hold live characters, so no other construct may be able to take one of its backticks. A span is let
out whole or not at all, a backtick with no partner is escaped, and a link passes only in a form with none in it.
"""

from __future__ import annotations

import re
import string
from urllib.parse import quote

_LONGEST_SPAN = 16_384
_LONGEST_LINK = 2048
_MOST_BACKTICKS = 32  # parsers give up on a run of backticks at different lengths

_SPECIAL = re.compile(r"[\\<`]|(?<=!)\[|(?<=\])[(:]")
_BACKTICKS = re.compile(r"`+")
_LETTER = r"""[^\s<>`\\()\[\]|"]"""
_HARMLESS_ANGLE = re.compile(rf"<(?=[ \t\n<(])|<U\+[0-9A-F]{{4}}>|<(?i:https?://|mailto:){_LETTER}+>")
_UNFINISHED_ANGLE = re.compile(r"<(?:[UhHmM][^\s<>]*)?")
_TARGET = re.compile(
    rf"""\((?: (?P<bare> (?: {_LETTER} | (?<!\])\({_LETTER}*\) | (?<!!)\[[\w.-]+\](?!:) )*+ )
             | <(?P<angled> (?:{_LETTER}|[ ])+ )> )
         (?P<title> [ ]"(?:{_LETTER}|[ ])*" )? \)""",
    re.VERBOSE,
)
# A link's target is safe if it has a known scheme, is a file with its line, or has no scheme. An entity could spell a
# colon, and two slashes name a host.
_SAFE_TARGET = re.compile(r"(?i:https?://|mailto:)|(?:file://)?/(?![/&%])|[\w-]*\.[\w.-]+:\d+$|(?!/)[^:&]*(?:$|[/?#])")
_BARE_PIPE = re.compile(r"(?<!\\)((?:\\\\)*)\|")
_FORMATTING = re.compile(r"[\\`*_\[\]<>#|~&]")
_ENTITIES = str.maketrans({"<": "&lt;", "[": "&#91;", "]": "&#93;", "`": "&#96;", "~": "&#126;"})


def anywhere(text: str) -> str:
    """Escape text whose surroundings are unknown. It then has no bracket or fence, so it is inert anywhere, and has no
    code."""
    return text.translate(_ENTITIES)


def literal(text: str) -> str:
    """Markdown that shows one line of plain text just as it is."""
    return _FORMATTING.sub(r"\\\g<0>", text)


def safe_target(uri: str) -> str:
    """A URI quoted so that it cannot end its link. One with an unsafe scheme becomes a relative path."""
    return quote(uri, safe="%/:?#@&=+$,;~" if _SAFE_TARGET.match(uri) else "")


class Inline:
    def __init__(self) -> None:
        self.held = ""
        self.tail = ""
        """The end of what was let out since the last code span."""
        self.in_table = False
        self.fears_table = False
        """Whether the text has a code span that would be cut apart if the text turned out to be a table's row."""

    def feed(self, more: str, *, last: bool = False) -> str:
        # These tests are several times as fast as a pattern, and every chunk passes here.
        if not (self.held or "`" in more or "<" in more or "\\" in more or "[" in more or "(" in more or ":" in more):
            self.tail = (self.tail + more)[-_LONGEST_LINK:]
            return more
        text, at = self.tail[-1:] + self.held + more, len(self.tail[-1:])
        shown: list[str] = []
        while at < len(text):
            found = _SPECIAL.search(text, at)
            if not found or found.start() > at:
                end = found.start() if found else len(text)
                step: tuple[str, int] | None = text[at:end], end
            else:
                step = self._take(text, at, last)
            if not step:
                break
            piece, at = step
            shown.append(piece)
            self.tail = "`" if piece.startswith(("`", " `")) else (self.tail + piece)[-_LONGEST_LINK:]
        self.held = text[at:]
        return "".join(shown)

    def _take(self, text: str, at: int, last: bool) -> tuple[str, int] | None:
        """What to show for the special character at `at`, and where that ends. None until more text decides it."""
        may_grow = not last and len(text) - at < _LONGEST_LINK
        match text[at]:
            case "`":
                return self._span(text, at, last)
            case "\\":
                if not (escaped := text[at + 1 : at + 2]):
                    return None if may_grow else ("\\", at + 1)
                end = at + 1 + (escaped in string.punctuation)
                return "&lt;" if escaped == "<" else text[at:end], end
            case "<":
                if found := _HARMLESS_ANGLE.match(text, at, at + _LONGEST_LINK):
                    return found[0], found.end()
                # An entity escapes it, since a bare URL before it would take a backslash for its own last character.
                return None if may_grow and _UNFINISHED_ANGLE.fullmatch(text, at) else ("&lt;", at + 1)
            case "(":
                if found := _TARGET.match(text, at, at + _LONGEST_LINK):
                    target = found["angled"].replace(" ", "%20") if found["angled"] else found["bare"]
                    if _SAFE_TARGET.match(target):
                        return f"({target}{found['title'] or ''})", found.end()
                elif may_grow and text.find("\n", at) < 0:
                    return None
        return "\\" + text[at], at + 1

    def _span(self, text: str, at: int, last: bool) -> tuple[str, int] | None:
        runs = _BACKTICKS.finditer(text, at, limit := at + _LONGEST_SPAN)
        opener = next(runs)[0]
        end = next((run.end() for run in runs if run[0] == opener), limit)
        # At the end of the text so far, one more backtick could still undo the closing run.
        is_closed = end < limit and (last or end < len(text))
        if not is_closed and not last and len(text) < limit:
            return None
        if not is_closed or len(opener) > _MOST_BACKTICKS:
            return "\\`" * len(opener), at + len(opener)
        span = text[at:end]
        if self.in_table:
            span = _BARE_PIPE.sub(r"\1\\|", span)
        self.fears_table |= "|" in span or "\n" in span
        if self.may_be_in_url():
            span = " " + span
        return span, end

    def may_be_in_url(self) -> bool:
        """Whether the text so far may end inside a bare URL, which GitHub's Markdown makes a link of up to the next
        space."""
        word = self.tail[max(map(self.tail.rfind, " \t\n")) + 1 :]
        return "://" in word or "www." in word.lower() or len(word) == _LONGEST_LINK
