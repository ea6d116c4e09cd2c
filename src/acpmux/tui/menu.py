"""A list with a cursor, of which only the lines in view are drawn."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from acpmux.tui.lines import filled, one_line


class Menu(ScrollView, can_focus=False):
    """A scrolling list of one-line items. A subclass may make its items on demand, in `item`."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("up,k", "step(-1)"), Binding("down,j", "step(1)")]

    @dataclass
    class Clicked(Message):
        """The item at `index` was clicked with this mouse button."""

        index: int
        button: int

    def __init__(self) -> None:
        super().__init__()
        self.items: Sequence[Text] = ()
        self.count = self.cursor = self._width = 0

    def show(self, items: Sequence[Text], cursor: int = 0) -> None:
        self.items = items
        self.resize_to(len(items))
        self.move_to(cursor)

    def resize_to(self, count: int) -> None:
        self.count, self.virtual_size = count, Size(0, count)
        self.refresh()

    def move_to(self, cursor: int) -> None:
        self.cursor = cursor
        self.scroll_to_region(Region(0, cursor, 1, 1), animate=False)
        self.refresh()

    def on_resize(self) -> None:
        self.move_to(self.cursor)

    def action_step(self, step: int) -> None:
        self.move_to((self.cursor + step) % max(self.count, 1))

    def action_page(self, direction: int) -> None:
        self.move_to(max(min(self.cursor + direction * self.size.height, self.count - 1), 0))

    def item(self, index: int, width: int) -> Text:
        return self.items[index]

    def render_lines(self, crop: Region) -> list[Strip]:
        self._width = self.scrollable_content_region.width  # read once here, since it is too slow to read for each line
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        index, width = y + round(self.scroll_y), self._width
        text = self.item(index, width) if index < self.count else Text()
        # the cursor's line has one colour, since several in reverse look patchy
        if index == self.cursor and self.count:
            text = Text(text.plain, "reverse")
            text.pad_right(width - text.cell_len)
        return filled(one_line(text, width), width)

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) and (index := offset.y + self.scroll_offset.y) < self.count:
            event.stop()
            self.post_message(self.Clicked(index, event.button))
