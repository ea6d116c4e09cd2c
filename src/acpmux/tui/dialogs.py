"""The windows that ask the person one thing. Escape closes each with None."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, NamedTuple, TypeVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Static

from acpmux.tui.lines import Passage
from acpmux.tui.menu import Menu
from acpmux.tui.page.composer import PromptBox
from acpmux.tui.pager import Pager
from acpmux.wire.text import visible

T = TypeVar("T")

_STEPS = {"up": -1, "down": 1, "ctrl+p": -1, "ctrl+n": 1, "shift+tab": -1, "tab": 1}
_FILTER_CHARS = 200


class Dialog(ModalScreen[T | None]):
    """A box over the screen with a title, an optional note, its parts, and a line that names its keys."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,ctrl+c", "close", priority=True)]

    def __init__(self, title: str, note: str, keys: str, *parts: Widget) -> None:
        super().__init__()
        notes = [Static(Text(visible(note)), id="note")] if note else []
        self._box = Vertical(*notes, *parts, id="box")
        self._box.border_title = Text(visible(title), "bold")
        self._box.border_subtitle = Text(keys, "dim")
        self.before_result: Callable[[], None] = lambda: None
        """Called when the dialog has a result, before it closes and before any further key is handled."""

    def compose(self) -> ComposeResult:
        yield self._box

    def finish(self, result: T | None) -> None:
        if self.is_active:  # otherwise a second Enter would close the window below
            if result is not None:
                self.before_result()
            self.dismiss(result)

    def action_close(self) -> None:
        self.finish(None)

    def on_click(self, event: events.Click) -> None:
        if event.widget is self:
            self.finish(None)


class MenuChoice(NamedTuple):
    """One entry of a menu. Its detail is shown dimly after its label."""

    label: str | Text
    detail: str = ""


class _Options(Menu):
    """The entries of a `Pick`. Only those in view are made into text, since there may be one for every chat."""

    def __init__(self, options: Sequence[MenuChoice]) -> None:
        super().__init__()
        self.options = options
        self.fitting: Sequence[int] = ()
        """The indexes of the options that fit what was typed, in the order shown."""

    def item(self, index: int, width: int) -> Text:
        label, detail = self.options[self.fitting[index]]
        return Text.assemble(" ", label, (visible(f"  {detail}"), "dim"))


class Pick(Dialog[int]):
    """A menu that typing narrows. Its result is the index of the chosen entry."""

    def __init__(self, title: str, options: Sequence[MenuChoice], cursor: int = 0, note: str = "") -> None:
        self._filter = Static(id="filter")
        self._menu = _Options(options)
        super().__init__(title, note, "Enter picks · Esc closes", self._filter, self._menu)
        self._texts = [f"{label} {detail}".casefold() for label, detail in options]
        self._typed = ""
        self._first = cursor

    def on_mount(self) -> None:
        self._narrow("", self._first)

    def _narrow(self, typed: str, cursor: int = 0) -> None:
        """Show the entries that have every typed word, and first those that begin with the typed text."""
        self._typed = typed
        folded = typed.casefold()
        texts = self._texts
        fitting: Sequence[int] = range(len(texts))
        for word in folded.split():
            fitting = [number for number in fitting if word in texts[number]]
        self._menu.fitting = sorted(fitting, key=lambda number: not texts[number].startswith(folded))
        self._menu.resize_to(len(fitting))
        self._menu.move_to(cursor)
        hint = "" if typed else "Type to narrow the list"
        self._filter.update(Text.assemble(" > ", typed, (hint if fitting else "  Nothing fits.", "dim")))

    def on_key(self, event: events.Key) -> None:
        menu = self._menu
        if event.key in _STEPS:
            menu.action_step(_STEPS[event.key])
        elif event.key in ("pageup", "pagedown"):
            menu.action_page(-1 if event.key == "pageup" else 1)
        elif event.key == "enter" and menu.fitting:
            self.finish(menu.fitting[menu.cursor])
        elif event.key == "backspace":
            self._narrow(self._typed[:-1])
        elif event.key in ("ctrl+u", "ctrl+w"):
            self._narrow("")
        elif event.is_printable:
            self._narrow(self._typed + (event.character or ""))
        else:
            return
        event.stop()

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        self._narrow(self._typed + visible(" ".join(event.text.split()))[:_FILTER_CHARS])

    def on_menu_clicked(self, event: Menu.Clicked) -> None:
        self.finish(self._menu.fitting[event.index])


class Write(Dialog[str]):
    """A box to type in. Its result is the text."""

    def __init__(self, title: str, initial: str = "", note: str = "") -> None:
        self.editor = PromptBox(self.finish, initial)
        super().__init__(title, note, "Enter accepts · Esc closes", self.editor)


class Read(Dialog[None]):
    """Text to read and scroll through. It has no result."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("q,question_mark,enter", "close")]

    def __init__(self, title: str, passages: Iterable[Passage]) -> None:
        safe = [(visible(text), style) for text, style in passages]
        super().__init__(title, "", "↑↓ PgUp PgDn scroll · Esc closes", Pager(safe))
