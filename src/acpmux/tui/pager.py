"""Long plain text that scrolls: a diff, a command, a row that was too large."""

from __future__ import annotations

from collections.abc import Iterable
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.selection import Selection
from textual.strip import Strip

from acpmux.tui.lines import Passage, filled, marked, wrapped


class Pager(ScrollView):
    """A scrolling view of passages, wrapped to its width."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("k", "scroll_up"),
        Binding("j", "scroll_down"),
        Binding("b", "page_up"),
        Binding("space", "page_down"),
        Binding("g", "scroll_home"),
        Binding("G", "scroll_end"),
    ]

    def __init__(self, passages: Iterable[Passage] = ()) -> None:
        super().__init__()
        self._passages = list(passages)
        self._wrapped: list[Strip] = []
        self._wrapped_at = 0

    def show(self, passages: Iterable[Passage]) -> None:
        self._passages, self._wrapped_at = list(passages), 0
        self.scroll_to(y=0, animate=False)
        self.refresh(layout=True)

    def _fit(self, width: int) -> None:
        if width != self._wrapped_at:
            # one column is the scroll bar's
            self._wrapped, self._wrapped_at = wrapped(self._passages, width - 1), width
            self.virtual_size = Size(width - 1, len(self._wrapped))

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        self._fit(width)
        return len(self._wrapped)

    def render_line(self, y: int) -> Strip:
        self._fit(self.size.width)
        y += self.scroll_offset.y
        line = self._wrapped[y] if y < len(self._wrapped) else Strip([])
        line = marked(line, self.text_selection.get_span(y) if self.text_selection else None)
        return filled(line, self.size.width).apply_offsets(0, y)

    def get_selection(self, selection: Selection) -> tuple[str, str]:
        """The selected text. This avoids Textual's `extract`, which fails on a selection that lies below the text."""
        spans = ((line.text, span) for y, line in enumerate(self._wrapped) if (span := selection.get_span(y)))
        return "\n".join(text[begin : None if end < 0 else end] for text, (begin, end) in spans), "\n"

    @property
    def lines_below(self) -> int:
        return max(len(self._wrapped) - self.size.height - self.scroll_offset.y, 0)
