"""The text in ACP content. Node agents cut strings by UTF-16 unit, so a chunk can end in half an emoji."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from acpmux.wire.framing import Json, dig

if TYPE_CHECKING:
    from acpmux.wire.events import Kind

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]")

PICTURE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
"""The types of image that are embedded and shown. SVG is not among them, since it can hold a script."""


def mend(text: str) -> str:
    """Join surrogate pairs, and replace a half that has no partner."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _sign(found: re.Match[str]) -> str:
    code = ord(found[0])
    if code < 0x20:
        return chr(0x2400 + code)
    return "\u2421" if code == 0x7F else f"<U+{code:04X}>"


def visible(text: str) -> str:
    """The text with each terminal or bidi control replaced by a visible sign.

    That needs no parser for escape sequences, so one that is split over two chunks, or that some terminal reads
    differently, cannot get through.
    """
    return text if text.isprintable() else _CONTROLS.sub(_sign, mend(text).replace("\r\n", "\n"))


class Mender:
    """`mend` for a stream: a chunk's trailing half waits for the next chunk."""

    def __init__(self) -> None:
        self.half = ""

    def feed(self, text: str) -> str:
        text = self.half + text
        self.half = text[-1] if text and "\ud800" <= text[-1] <= "\udbff" else ""
        return mend(text[:-1] if self.half else text)

    def flush(self) -> str:
        half, self.half = self.half, ""
        return mend(half)


def block_text(block: Any) -> str:
    """A content block's text, or a short label for one that has none."""
    if isinstance(text := dig(block, "text"), str):
        return text
    uri = dig(block, "uri") or dig(block, "resource", "uri")
    return f"[{dig(block, 'type')}: {uri}]" if uri else f"[{dig(block, 'type')}]"


def prompt_text(blocks: Iterable[Json]) -> str:
    return mend("\n".join(map(block_text, blocks)))


def update_of(frame: Mapping[str, Any]) -> Json:
    """The update in a logged `session/update` frame."""
    update: Json = frame["params"]["update"]
    return update


class Paragraphs:
    """Finds where a reply starts a new paragraph: after a tool call, and at a new `messageId`."""

    def __init__(self) -> None:
        self.due = False
        self._message: object = None

    def starts_at(self, chunk: Json) -> bool:
        due, self.due = self.due, False
        if (message := chunk.get("messageId")) is not None:
            due |= self._message not in (None, message)
            self._message = message
        return due


class Reply:
    """Folds one turn's events into its reply."""

    KINDS: tuple[Kind, ...] = ("agent_message_chunk", "tool_call", "steered")

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._paragraphs = Paragraphs()

    def add(self, kind: Kind, frame: Mapping[str, Any]) -> None:
        if kind == "tool_call" or kind == "steered":
            self._paragraphs.due = True
        elif kind == "agent_message_chunk" and (text := block_text((chunk := update_of(frame)).get("content"))):
            if self._paragraphs.starts_at(chunk) and self._parts and not self._parts[-1].endswith("\n"):
                self._parts.append("\n\n")
            self._parts.append(text)

    @property
    def text(self) -> str:
        return mend("".join(self._parts))
