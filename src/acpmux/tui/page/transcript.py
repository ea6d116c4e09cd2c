"""The widget that shows a chat's rows, and takes the keys and clicks for them."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import takewhile
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region
from textual.message import Message
from textual.selection import Selection
from textual.strip import Strip
from textual.widget import Widget

from acpmux.tui.lines import filled, marked, one_line
from acpmux.tui.page import drawing
from acpmux.tui.page.viewport import Place, Viewport
from acpmux.tui.page.window import Window
from acpmux.wire.display.rows import Row

_LINE_BITS = 20
_MARGINS = 2
_NEAR_TOP_ROWS = 15
_WHEEL_LINES = 3


def _ordinal(place: Place) -> int:
    """A line's number in a selection, which stays the same while rows arrive."""
    return (place.row_id << _LINE_BITS) + place.line + 1


class Transcript(Widget, can_focus=True):
    """Draws the lines that its `Viewport` has in view, with a cursor on one row."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "step(-1)"),
        Binding("down,j", "step(1)"),
        Binding("home,g", "home"),
        Binding("end,G", "end"),
        Binding("enter,space", "press('fold')"),
        Binding("r", "press('reply')"),
        Binding("u", "press('unsend')"),
        Binding("v", "press('view')"),
        Binding("c", "press('copy')"),
    ]

    class NearTop(Message):
        """The view is near the first loaded row, so earlier rows should be loaded."""

    @dataclass
    class Pressed(Message):
        """The person pressed one of a row's buttons, by key or by click."""

        button: str
        row: Row

    def __init__(self) -> None:
        super().__init__()
        self.port = Viewport(Window([], None))
        self.empty_text = ""
        self._places: list[Place] | None = None
        self._cursor: int | None = None

    def show(self, window: Window, empty_text: str = "") -> None:
        unfold_all, self.port = self.port.unfold_all, Viewport(window)
        self.port.unfold_all, self.empty_text, self._cursor = unfold_all, empty_text, None
        self.redraw()

    def redraw(self) -> None:
        self._places = None
        self.refresh()

    def places(self) -> list[Place]:
        size = max(self.size.width - _MARGINS, 10), max(self.size.height, 1)
        if self._places is None or size != (self.port.width, self.port.height):
            self.port.width, self.port.height = size
            self._places, window = self.port.shown(), self.port.window
            is_near = not self._places or window.index(self._places[0].row_id) < _NEAR_TOP_ROWS
            if window.before and is_near and (self.port.top or len(self._places) < self.port.height):
                self.post_message(self.NearTop())
        return self._places

    def render_lines(self, crop: Region) -> list[Strip]:
        self.places()
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        places, width = self._places or self.places(), self.port.width + _MARGINS
        if y >= len(places):
            text = self.empty_text if y == 1 and not places else ""
            return filled(one_line(Text(f" {text}", "dim"), width), width)
        place = places[y]
        selection = self.text_selection
        line = marked(self.port.line(place), selection.get_span(_ordinal(place)) if selection else None)
        has_cursor = self.has_focus and place.row_id == self._cursor and place.line >= 0
        gutter = Strip([Segment("▌" if has_cursor else " ", Style(color="cyan"))]).apply_offsets(0, _ordinal(place))
        line = Strip.join([gutter, line.apply_offsets(0, _ordinal(place))])
        if self.port.top and y == len(places) - 1:
            more = one_line(Text.assemble((" ↓ more below ", "reverse"), meta={"button": "end"}), width)
            line = Strip.join([filled(line, width - more.cell_length), more])
        return filled(line, width)

    def get_selection(self, selection: Selection) -> tuple[str, str] | None:
        if not (shown := self.places()):
            return None
        first, last = (
            _ordinal(place) if end is None else end.y
            for place, end in zip((shown[0], shown[-1]), selection, strict=True)
        )
        start, texts = Place(first >> _LINE_BITS, first % (1 << _LINE_BITS) - 1), []
        for place in takewhile(lambda each: _ordinal(each) <= last, self.port.downward(start)):
            begin, end = selection.get_span(_ordinal(place)) or (0, 0)
            texts.append(self.port.line(place).text[begin : None if end < 0 else end].rstrip())
        return "\n".join(texts), "\n"

    def scroll_lines(self, count: int) -> None:
        self.port.scroll(count)
        self.redraw()

    def turn_page(self, direction: int) -> None:
        self.scroll_lines(direction * max(self.size.height - 2, 1))

    def go_to(self, seq: int) -> None:
        if window := self.port.window:
            self._cursor = window.ids[window.index(seq)]
            self.port.top = Place(self._cursor, -1)
            self.redraw()

    def action_home(self) -> None:
        self.go_to(0)

    def action_end(self) -> None:
        self.port.top = self._cursor = None
        self.redraw()

    def toggle_all(self) -> None:
        self.port.unfold_all = not self.port.unfold_all
        self.port.toggled.clear()
        self.redraw()

    def _current(self) -> Row | None:
        """The row under the cursor. If that has scrolled out of view, the cursor first goes to the last row in view."""
        in_view = [place.row_id for place in self.places() if place.line >= 0]
        if self._cursor not in in_view:
            self._cursor = in_view[-1] if in_view else None
        return None if self._cursor is None else self.port.window.rows[self._cursor]

    def action_step(self, direction: int) -> None:
        if not (row := self._current()):
            return
        window, places = self.port.window, self.places()
        if Place(row.id, 0 if direction < 0 else len(self.port.lines(row)) - 1) not in places:
            self.scroll_lines(direction * _WHEEL_LINES)
            return
        beyond = (window[i] for i in range(window.index(row.id), -1 if direction < 0 else len(window), direction))
        if following := next((each for each in beyond if each is not row and self.port.lines(each)), None):
            self._cursor = following.id
            self.port.reveal(following)
            self.redraw()

    def action_press(self, button: str) -> None:
        if not (row := self._current()):
            return
        if button in ("copy", "view", *self.port.buttons(row)):
            self.post_message(self.Pressed(button, row))
        elif button == "fold" and drawing.is_foldable(row):
            self.port.toggled ^= {row.id}
            self.port.top = min(self.places()[0], Place(row.id, 0))  # pin the top, so that the row unfolds downward
        self.redraw()

    def on_focus(self) -> None:
        self._current()
        self.redraw()

    def on_blur(self) -> None:
        self.redraw()

    def focus_on_click(self) -> bool:
        """A click does not take the focus, so what is typed next still goes to the composer."""
        return False

    def on_click(self, event: events.Click) -> None:
        event.prevent_default()  # a double click would select every row
        places = self.places()
        if event.style.meta.get("button") == "end":
            self.action_end()
        elif event.button == 1 and event.y < len(places) and places[event.y].line >= 0 and not self.text_selection:
            self._cursor = places[event.y].row_id
            self.action_press(event.style.meta.get("button", "fold"))

    def on_mouse_scroll_up(self) -> None:
        self.scroll_lines(-_WHEEL_LINES)

    def on_mouse_scroll_down(self) -> None:
        self.scroll_lines(_WHEEL_LINES)
