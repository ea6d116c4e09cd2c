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
from acpmux.wire.rows import Answer, RequestRow

SETTLING_SECONDS = 0.5
"""A key this soon after a request appears was meant for something else."""
_KINDS = {"allow_once": "Allow", "allow_always": "Always allow", "reject_once": "Deny", "reject_always": "Always deny"}
_SCROLLS = {"up": -1, "down": 1}


def _choices(answers: list[Answer], width: int) -> Text:
    """By kind, since a name is only the agent's word. The name is added where it tells two apart, or says how far."""
    kinds, choices = [each["kind"] for each in answers], []
    for number, answer in enumerate(answers, 1):
        label = _KINDS.get(answer["kind"], answer["name"])
        is_telling = kinds.count(answer["kind"]) > 1 or ("always" in answer["kind"] and len(answer["name"].split()) > 2)
        label += f" ({answer['name']})" * is_telling
        choices.append(Text.assemble((f" {number} ", "reverse"), f" {label}", meta={"answer": number}))
    line = Text("   ").join(choices)
    return line if line.cell_len <= width else Text("\n").join(choices)


class RequestCard(Widget, can_focus=True):
    @dataclass
    class Decided(Message):
        request: RequestRow
        answer: Answer

    def __init__(self, composer: PromptBox) -> None:
        super().__init__()
        self._composer = composer
        self.request: RequestRow | None = None
        self._since = 0.0
        self._details, self._keys = Pager(), Static()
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
        """The end of a command that is out of view is the part to know of."""
        if not self.request:
            return
        below = self._details.lines_below
        more = "This is not all of it" if self.request.clipped else f"↓ {counted(below, 'more line')}" * bool(below)
        keys = "^G to answer" if self.screen.focused is not self else "Enter shows all" * bool(more)
        self.border_subtitle = Text(" · ".join(filter(None, [more, keys])), "bold")
        if (choices := _choices(self.request.answers, self.size.width or self.app.size.width)) != self._keys.content:
            self._keys.update(choices)

    def show(self, requests: list[RequestRow]) -> bool:
        """Whether that is another request than before."""
        before, self.request = self.request, requests[0] if requests else None
        self.display = bool(requests)
        if not (request := self.request):
            return False
        count = f" 1 of {len(requests)}" * (len(requests) > 1)
        self.border_title = Text(f"{request.asks.title()}{count}", "bold")
        if request == before:
            return False
        self._since = time.monotonic()
        self._details.show(drawing.whole(request))
        self._keys.update(_choices(request.answers, self.size.width or self.app.size.width))
        self.call_after_refresh(self._guide)
        return True

    def grow(self, spare: int) -> None:
        """By at most that many lines. Less than none shrinks it."""
        self._details.styles.max_height = max(1, min(self._details.size.height + spare, self.app.size.height * 2 // 5))

    def _decide(self, number: int) -> None:
        is_settled = time.monotonic() - self._since >= SETTLING_SECONDS
        if self.request and is_settled and 1 <= number <= len(self.request.answers):
            self._since = time.monotonic()  # a key that bounces answers once
            self.post_message(self.Decided(self.request, self.request.answers[number - 1]))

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
