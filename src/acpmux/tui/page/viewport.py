"""Which lines of a transcript are on the screen.

Its place is a row and a line in it, not a distance from the top. So only the rows in view are ever drawn, and nothing
that arrives above or below them moves it.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from textual.strip import Strip

from acpmux.tui.page import drawing
from acpmux.tui.page.window import Window
from acpmux.wire.display.rows import MailRow, Row

_GAP = -1
_DRAWN_ROWS = 500


class Place(NamedTuple):
    """One line of the transcript: its row, and its number in that row. Line -1 is the gap above the row."""

    row_id: int
    line: int


class Viewport:
    """The part of a `Window` that is in view, and which of its rows are unfolded."""

    def __init__(self, window: Window) -> None:
        self.window = window
        self.width = self.height = 1
        self.top: Place | None = None
        """The first line in view, or None while the view follows the end."""
        self.unfold_all = self.hurried = False
        self.toggled: set[int] = set()
        self.being_read: list[str] = []
        self._drawn: dict[int, tuple[object, list[Strip]]] = {}

    def buttons(self, row: Row) -> tuple[str, ...]:
        """The buttons that a row offers. Only a message has any."""
        if not isinstance(row, MailRow):
            return ()
        message = row.message
        takes_reply = bool(row.reply) or (message["to"] is None and message["kind"] == "message")
        can_unsend = row.can_unsend or (message["state"] == "delivered" and message["id"] in self.being_read)
        offered = {"reply": takes_reply, "unsend": can_unsend}
        return tuple(button for button, applies in offered.items() if applies)

    def lines(self, row: Row) -> list[Strip]:
        unfolded = self.unfold_all != (row.id in self.toggled)
        key = row, (look := drawing.Look(self.width, unfolded, self.buttons(row), self.hurried))
        if (known := self._drawn.get(row.id)) and known[0] == key:
            return known[1]
        if len(self._drawn) > _DRAWN_ROWS:
            self._drawn.clear()
        self._drawn[row.id] = key, (drawn := drawing.draw(row, look))
        return drawn

    def line(self, place: Place) -> Strip:
        return Strip([]) if place.line == _GAP else self.lines(self.window.rows[place.row_id])[place.line]

    def _numbers(self, index: int) -> range:
        row = self.window[index]
        is_joined = drawing.is_step(row) and index > 0 and drawing.is_step(self.window[index - 1])
        count = len(self.lines(row))
        return range(0 if is_joined or not count else _GAP, count)

    def downward(self, start: Place) -> Iterator[Place]:
        for index in range(self.window.index(start.row_id), len(self.window)):
            places = (Place(self.window.ids[index], line) for line in self._numbers(index))
            yield from (place for place in places if place >= start)

    def _upward(self, end: Place | None) -> Iterator[Place]:
        """The places of the lines above `end`, nearest first. With None, they begin at the last line."""
        for index in reversed(range(len(self.window))[: end and self.window.index(end.row_id) + 1]):
            places = (Place(self.window.ids[index], line) for line in reversed(self._numbers(index)))
            yield from (place for place in places if end is None or place < end)

    def shown(self) -> list[Place]:
        if self.top:
            places = list(islice(self.downward(self.top), self.height + 1))
            if len(places) > self.height:
                return places[:-1]
            self.top = None
        return list(islice(self._upward(None), self.height))[::-1]

    def scroll(self, count: int) -> None:
        if shown := self.shown():
            steps = self._upward(shown[0]) if count < 0 else islice(self.downward(shown[0]), 1, None)
            self.top = [shown[0], *islice(steps, abs(count))][-1]

    def reveal(self, row: Row) -> None:
        """Scroll so that as much of a row as fits is in view, from its top."""
        first, last, shown = Place(row.id, 0), Place(row.id, len(self.lines(row)) - 1), self.shown()
        if first < shown[0]:
            self.top = first
        elif last > shown[-1]:
            self.top = min(first, [last, *islice(self._upward(last), self.height - 1)][-1])
