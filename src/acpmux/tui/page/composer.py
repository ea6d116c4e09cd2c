"""Where a prompt is typed, with earlier prompts and the agent's slash commands at hand."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from rich.text import Text
from textual import events
from textual._ansi_sequences import ANSI_SEQUENCES_KEYS
from textual.binding import Binding
from textual.geometry import Offset
from textual.keys import Keys
from textual.widgets import TextArea

from acpmux.tui.menu import Menu
from acpmux.wire.text import visible

if TYPE_CHECKING:
    from acpmux.wire.methods.views import SlashCommand

_NEW_LINE = ("ctrl+j", "alt+enter", "shift+enter")
_EDITS = {binding.key: binding.action for binding in Binding.make_bindings(TextArea.BINDINGS)}

# Map Alt-Enter, as tmux and most terminals send it, to Ctrl-J. Textual would read a plain Enter, which would send half
# a prompt.
cast(dict[str, Any], ANSI_SEQUENCES_KEYS)["\x1b\r"] = (Keys.ControlJ,)


class PromptBox(TextArea):
    """A box to type in, where Enter submits the text and a paste never does."""

    def __init__(self, accept: Callable[[str], None], text: str = "") -> None:
        super().__init__(highlight_cursor_line=False)
        self._accept = accept
        self.cursor_blink = False  # blinking would wake the terminal twice a second for ever
        self.put(text)

    def put(self, text: str) -> None:
        self.text = visible(text)
        self.move_cursor(self.document.end)

    def type_in(self, text: str) -> None:
        text = visible(text.replace("\r\n", "\n").replace("\r", "\n"))
        self.replace(text, *self.selection, maintain_selection_offset=False)
        self.call_after_refresh(self.scroll_cursor_visible)  # Textual scrolls before the text has grown

    def scroll_cursor_visible(self, center: bool = False, animate: bool = False) -> Offset:
        """Scroll only if the cursor's line exists. Textual calls this in the middle of an undo, and would fail
        there."""
        if self.cursor_location[0] >= self.document.line_count:
            return Offset()
        return super().scroll_cursor_visible(center, animate)

    def submit(self) -> None:
        self._accept(self.text)

    def take_key(self, key: str) -> bool:
        """Handle Enter and the keys for a new line. Returns whether the key was one of those."""
        if key == "enter":
            self.submit()
        elif key in _NEW_LINE:
            self.type_in("\n")
        else:
            return False
        return True

    async def on_key(self, event: events.Key) -> None:
        # Editing keys are run here. Textual runs a binding only after the letters that came with it, which garbles keys
        # that ssh has batched.
        if self.take_key(event.key) or (event.key in _EDITS and await self.app.run_action(_EDITS[event.key], self)):
            event.stop()
            event.prevent_default()

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        event.prevent_default()
        self.type_in(event.text)


class Composer(PromptBox):
    """The prompt box of a chat's page, which also recalls earlier prompts and completes slash commands."""

    def __init__(self, send: Callable[[str], None], completions: Menu, history: Callable[[], list[str]]) -> None:
        super().__init__(send)
        self.commands: list[SlashCommand] = []
        self._completions = completions
        self._earlier = history
        self._matches: list[SlashCommand] = []
        self._back = 0
        """How many prompts back the recalled text is. It is 0 when nothing is recalled."""

    def on_text_area_changed(self) -> None:
        typed = self.text[1:].casefold() if self.text[:1] == "/" and not self._is_recalled() else None
        matches = [] if typed is None else [each for each in self.commands if typed in each["name"].casefold()]
        self._offer(sorted(matches, key=lambda each: (not each["name"].startswith(typed or ""), each["name"])))

    def _offer(self, matches: list[SlashCommand]) -> None:
        self._matches, self._completions.display = matches, bool(matches)
        items = [
            Text.assemble(f" /{m['name']} {m['hint']}".rstrip(), (f"  {m['description']}", "dim")) for m in matches
        ]
        self._completions.show(items)

    def complete(self, index: int) -> None:
        self.put(f"/{self._matches[index]['name']} ")

    def _is_recalled(self) -> bool:
        return self._back > 0 and self._earlier()[-self._back :][:1] == [self.text]

    def _recall(self, step: int) -> bool:
        """Recall an earlier or later prompt, and return whether the key was used for that.

        Only an empty composer, or a recalled prompt that was not edited, is replaced.
        """
        if not self._is_recalled():
            self._back = 0
            if self.text:
                return False
        history = self._earlier()
        if 0 <= self._back + step <= len(history):
            self._back += step
            self.put(history[-self._back] if self._back else "")
        return True

    def submit(self) -> None:
        self._accept(self.take())

    def take(self) -> str:
        """Return the text and empty the box at once, so that the keys after Enter start the next prompt."""
        text = self.text
        self.put("")
        return text

    def take_key(self, key: str) -> bool:
        if self._matches and self.text[:1] == "/" and " " not in self.text:
            is_typed_out = self.text == f"/{self._matches[self._completions.cursor]['name']}"
            if key in ("up", "down"):
                self._completions.action_step(-1 if key == "up" else 1)
            elif key == "tab" or (key == "enter" and not is_typed_out):
                self.complete(self._completions.cursor)
            elif key == "escape":
                self._offer([])
            else:
                return super().take_key(key)
            return True
        if key == "question_mark" and not self.text:
            self.call_later(self.app.run_action, "help")
            return True
        return (key in ("up", "down") and self._recall(1 if key == "up" else -1)) or super().take_key(key)
