"""Bounds the text that goes into a row, and makes it safe to show."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from acpmux.wire.display.rows import Part, Picture
from acpmux.wire.framing import dig
from acpmux.wire.text import PICTURE_TYPES, visible

_LINE_CHARS = 500


def is_picture(block: Any) -> bool:
    """Whether a content block is an image of a type that is safe to show."""
    return (
        dig(block, "type") == "image" and dig(block, "mimeType") in PICTURE_TYPES and isinstance(block.get("data"), str)
    )


class Clip:
    """Spends one row's allowance of characters, and notes whether anything was cut. None allows any length."""

    def __init__(self, allowance: int | None) -> None:
        self.left = allowance
        self.clipped = False

    def _cut(self, text: str, limit: int) -> str:
        if len(text) <= limit:
            return text
        self.clipped = True
        ends_in_half_an_emoji = limit > 0 and "\ud800" <= text[limit - 1] <= "\udbff"
        return text[: limit - 1] if ends_in_half_an_emoji else text[:limit]

    def text(self, text: str) -> str:
        """As much of a text as the allowance still covers."""
        if self.left is not None:
            text = self._cut(text, self.left)
            self.left -= len(text)
        return visible(text)

    def line(self, text: object) -> str:
        """A title or a label, which is shown even when the allowance is spent."""
        line = " ".join(str(text).split())
        return visible(line if self.left is None else self._cut(line, _LINE_CHARS))

    def has_room(self) -> bool:
        """Whether one more item of a list can be shown. If not, the row counts as clipped."""
        self.clipped |= self.left == 0
        return self.left != 0

    def parts(self, parts: Iterable[Part]) -> list[Part]:
        return [
            {"kind": part["kind"], "label": self.text(part["label"]), "text": self.text(part["text"])}
            for part in parts
            if self.has_room()
        ]

    def picture(self, block: Any) -> Picture:
        """A picture is sent whole, or with no data."""
        fits = self.left is None or len(block["data"]) <= self.left
        self.clipped |= not fits
        return {"mimeType": block["mimeType"], "data": self.text(block["data"]) if fits else None}
