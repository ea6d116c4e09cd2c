"""The oldest open permission request or question, with a number for each way to decide it."""

from __future__ import annotations

import time
from dataclasses import dataclass

from rich.text import Text
from textual import events, on
from textual.app import ComposeResult
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Static

from acpmux.tui.page import drawing
from acpmux.tui.page.banners import counted
from acpmux.tui.page.composer import PromptBox
from acpmux.tui.pager import Pager
from acpmux.wire.display import choices
from acpmux.wire.display.rows import Answer, RequestRow

SETTLING_SECONDS = 0.5
"""A key this soon after a request appears was meant for something else."""
_LABELS = {"allow_once": "Allow", "allow_always": "Always allow", "reject_once": "Deny", "reject_always": "Always deny"}
_SCROLLS = {"up": -1, "down": 1}


def _label(answer: Answer, answers: list[Answer]) -> str:
    """An answer is labelled by its kind, since its name is only the agent's word.

    The name is added where it tells two of one kind apart, or where it says how far "always" goes.
    """
    label = _LABELS.get(answer["kind"], answer["name"])
    has_twin = sum(other["kind"] == answer["kind"] for other in answers) > 1
    says_how_far = "always" in answer["kind"] and len(answer["name"].split()) > 2
    return f"{label} ({answer['name']})" if has_twin or says_how_far else label


def _numbered_answers(request: RequestRow, width: int) -> Text:
    """The answers on one line if they fit, and otherwise one to a line. Those that cannot be chosen yet are dim."""
    numbered = []
    for number, answer in enumerate(request.answers, 1):
        label = _label(answer, request.answers)
        text = Text.assemble((f" {number} ", "reverse"), f" {label}", meta={"answer": number})
        if not choices.can_choose(answer, clipped=request.clipped):
            text.stylize("dim strike")
        numbered.append(text)
    if request.asks == "permission":
        number = len(numbered) + 1
        numbered.append(Text.assemble((f" {number} ", "reverse"), " Deny, and say why", meta={"answer": number}))
    line = Text("   ").join(numbered)
    return line if line.cell_len <= width else Text("\n").join(numbered)


class RequestCard(Widget, can_focus=True):
    """Shows a request above the composer, and posts `Decided` when the person presses or clicks a number."""

    @dataclass
    class Decided(Message):
        """The person chose this answer to the request."""

        request: RequestRow
        answer: Answer
        with_reason: bool = False

    def __init__(self, composer: PromptBox) -> None:
        super().__init__()
        self._composer = composer
        self.request: RequestRow | None = None
        self._since = 0.0
        self._details = Pager()
        self._keys = Static()
        self._details.can_focus = False

    def compose(self) -> ComposeResult:
        yield self._details
        yield self._keys

    def on_mount(self) -> None:
        for name in ("scroll_y", "virtual_size"):
            self.watch(self._details, name, self._guide, init=False)

    @on(events.Resize)
    @on(events.Focus)
    @on(events.Blur)
    def _guide(self) -> None:
        """Say in the border what is out of view, since the end of a command can matter most, and which key helps."""
        if not self.request:
            return
        hints = []
        if self.request.clipped:
            hints.append("Loading the rest of it")
        elif self._details.lines_below:
            hints.append(f"↓ {counted(self._details.lines_below, 'more line')}")
        if self.screen.focused is not self:
            hints.append("^G to answer")
        elif hints:
            hints.append("Enter shows all")
        self.border_subtitle = Text(" · ".join(hints), "bold")
        answers = _numbered_answers(self.request, self.size.width or self.app.size.width)
        if answers != self._keys.content:
            self._keys.update(answers)

    def show(self, requests: list[RequestRow]) -> bool:
        """Show the first of the open requests. Returns whether that is a request which was not shown before."""
        before = self.request
        self.display = bool(requests)
        if not requests:
            self.request = None
            return False
        request = self.request = requests[0]
        count = f" 1 of {len(requests)}" if len(requests) > 1 else ""
        self.border_title = Text(f"{request.asks.title()}{count}", "bold")
        if request == before:
            return False
        self._since = time.monotonic()
        self._details.show(drawing.whole(request))
        self._keys.update(_numbered_answers(request, self.size.width or self.app.size.width))
        self.call_after_refresh(self._guide)
        return before is None or request.id != before.id

    def grow(self, spare: int) -> None:
        """Let the details take up to `spare` more lines. A negative number shrinks them."""
        self._details.styles.max_height = max(1, min(self._details.size.height + spare, self.app.size.height * 2 // 5))

    def _decide(self, number: int) -> None:
        is_settled = time.monotonic() - self._since >= SETTLING_SECONDS
        if not self.request or not is_settled:
            return
        answers = self.request.answers
        with_reason = self.request.asks == "permission" and number == len(answers) + 1
        if with_reason:
            answer = next((answer for answer in answers if not choices.KINDS[answer["kind"]].agrees), None)
        else:
            answer = answers[number - 1] if 1 <= number <= len(answers) else None
        if not answer:
            return
        if choices.can_choose(answer, clipped=self.request.clipped):
            self._since = time.monotonic()  # a key that bounces answers once
            self.post_message(self.Decided(self.request, answer, with_reason))

    def on_key(self, event: events.Key) -> None:
        if event.key in tuple("123456789") and self.screen.focused is self:
            self._decide(int(event.key))
        elif event.key in _SCROLLS:
            self._details.scroll_relative(y=_SCROLLS[event.key], animate=False)
        elif event.key == "enter" and self.request:
            self.call_later(self.app.run_action, f"view({self.request.id})")
        elif event.is_printable and event.character and event.key != "question_mark":
            self.screen.set_focus(self._composer)  # text that is no answer starts a prompt
            self._composer.type_in(event.character)
        else:
            return
        event.stop()

    def on_click(self, event: events.Click) -> None:
        if event.button == 1 and not self.screen.get_selected_text():
            self._decide(event.style.meta.get("answer", 0))
