"""A run of streamed chunks: a reply or a thought."""

from __future__ import annotations

import re

from acpmux.chats.transcript.clip import Clip
from acpmux.chats.transcript.entry import Common, Entry
from acpmux.store.log import Event
from acpmux.wire.display.rows import ReplyRow, Row, ThoughtRow

_SPLITS = ((8_000, "\n\n"), (16_000, "\n"), (24_000, ""))
"""A row is full once it has one of these lengths and ends as that pair says.

Each change to a row sends all of it again, so a row must stay small.
"""
_FENCE = re.compile(r"^ {0,3}(`{3,}(?=[^`\n]*$)|~{3,})(.*)$", re.MULTILINE)


def dangling(text: str) -> str:
    """The last character, if the next chunk completes it: half an emoji, or of a CRLF."""
    last = text[-1:]
    return last if last == "\r" or "\ud800" <= last <= "\udbff" else ""


def _open_fence(text: str) -> tuple[str, str]:
    """The fence and the language of the code block in which the text ends, or two empty strings."""
    marks = language = ""
    for found, rest in _FENCE.findall(text):
        if not marks:
            marks = found
            language = rest
        elif found.startswith(marks) and not rest.strip():
            marks = language = ""
    return marks, language


class Passage(Entry):
    """One row's worth of a reply or a thought. `opening` is what the row before it carried over."""

    def __init__(self, event: Event, message: object, opening: str = "") -> None:
        super().__init__(event)
        self.message = message
        self._chunks = [opening]
        self._size = 0
        self._ending = ""

    def add(self, seq: int, text: str) -> None:
        self._chunks.append(text)
        self._size += len(text)
        self._ending = text[-2:] if len(text) > 1 else self._ending[-1:] + text
        self.changed = seq

    def is_full(self) -> bool:
        return self._size >= _SPLITS[0][0] and any(
            self._size >= size and self._ending.endswith(ending) for size, ending in _SPLITS
        )

    def carried_over(self) -> str:
        """What the next row starts with, so that a code block or an emoji goes on there."""
        text = "".join(self._chunks)
        marks, language = _open_fence(text)
        fence = f"{marks[:100]}{language[:100]}\n" if marks else ""
        return fence + dangling(text)

    def _make(self, chat_id: str, clip: Clip, common: Common) -> Row:
        text = "".join(self._chunks)
        kind = ReplyRow if self.event.kind == "agent_message_chunk" else ThoughtRow
        return kind(text=clip.text(text.removesuffix(dangling(text))), **common)
