"""The whole screen: the tree of chats beside the open one, and the keys that work anywhere."""

from __future__ import annotations

import asyncio
import gc
import time
from typing import TYPE_CHECKING, ClassVar

from rich.text import Text
from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal

from acpmux.client.connector import Connector
from acpmux.tui import answering, flows, guide, messages, palette, toasts
from acpmux.tui.chassis import Chassis
from acpmux.tui.chats import Chats
from acpmux.tui.connection import Connection
from acpmux.tui.dialogs import Read
from acpmux.tui.new_chat import NewChat
from acpmux.tui.page.pane import RETRY_SECONDS, ChatPane, OptionalLine
from acpmux.tui.page.request_card import RequestCard
from acpmux.tui.page.transcript import Transcript
from acpmux.tui.page.unsent_drafts import Leftovers
from acpmux.tui.sidebar import Sidebar
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.rows import MailRow
from acpmux.wire.text import visible

if TYPE_CHECKING:
    from acpmux.tui.opening import Opening
    from acpmux.wire.methods.views import MoveNotice

_ROOM_FOR_BOTH = 60
_WATCHING_SECONDS = 30
_ANYWHERE = {
    "ctrl+p": "palette",
    "ctrl+g": "next_in_need",
    "alt+up,ctrl+up": "beside(-1)",
    "alt+down,ctrl+down": "beside(1)",
    "ctrl+n": "new",
    "ctrl+f": "search",
    "pageup": "page(-1)",
    "pagedown": "page(1)",
    "ctrl+o": "unfold",
    "ctrl+t": "tree",
    "ctrl+r": "go_on",
    "ctrl+l": "dismiss_move",
    "ctrl+s": "steer",
    "ctrl+c": "interrupt",
    "f1": "help",
}


class Tui(Chassis):
    CSS_PATH = "app.tcss"
    AUTO_FOCUS = "PromptBox, Read Pager"
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(keys, action, priority=True) for keys, action in _ANYWHERE.items()),
        Binding("question_mark", "help"),
        Binding("escape", "escape"),
        Binding("enter", "back"),
    ]

    def __init__(self, dialer: Connector, chat_id: str | None = None, opening: Opening | None = None) -> None:
        super().__init__()
        self.daemon = Connection(dialer, opening.channel if opening else None)
        self.chats, self.selected = opening.chats if opening else Chats(), chat_id
        self._replies = messages.Replies(self)
        self.answers: dict[tuple[str, str, str], str] = {}
        """What was typed into each field of a question, for when its window is opened again."""
        self._first_rows = opening.transcript if opening else None
        self.sidebar, self.pane = Sidebar(self.chats), ChatPane(self.daemon, self.chats, Leftovers(dialer.home))
        self._welcome, self._toasts, self._footer = (
            OptionalLine(id="welcome"),
            OptionalLine(id="toasts"),
            OptionalLine(id="footer"),
        )
        self._outage = ""
        self._was_listed = False

    def compose(self) -> ComposeResult:
        yield Horizontal(self.sidebar, self.pane, self._welcome)
        yield from (self._toasts, self._footer)

    def on_mount(self) -> None:
        self.sidebar.set_class(self.size.width < _ROOM_FOR_BOTH, "hidden")
        if self.chats.cursor:
            self._choose_among([])
            self._show()
            self.pane.transcript.port.hurried = True
        self.call_after_refresh(self._go_live)
        self.watch(self, "app_focus", self.pane.mark_read, init=False)

    def _go_live(self) -> None:
        self.pane.transcript.port.hurried = False
        self.pane.transcript.redraw()
        gc.freeze()
        gc.enable()
        self.run_worker(self._follow_list())

    async def on_unmount(self) -> None:
        await self.pane.writing.close()
        await self.daemon.close()

    async def _follow_list(self) -> None:
        while True:
            try:
                answer = await self.daemon.call("_acpmux/chat_list", {"cursor": self.chats.cursor})
            except AcpmuxError as error:
                is_restart = error.reason == "daemon.disconnected"
                self._outage = "Reconnecting to the daemon…" if is_restart else visible(error.message)
                self.show_doing()
                await asyncio.sleep(RETRY_SECONDS)
            else:
                self._outage = ""
                before, blocked = self.chats.tree(self.selected), self.chats.blocked
                self.chats.take(answer)
                if self._was_listed:
                    self._ring_for(self.chats.blocked - blocked)
                self._choose_among(before)
                self._show()

    def _ring_for(self, blocked: set[str]) -> None:
        """Over ssh there is no desktop to alert. tmux marks the window, and a terminal its tab."""
        is_watching = self.app_focus and time.monotonic() - self.last_key_at < _WATCHING_SECONDS
        if blocked - {self.selected if is_watching else None}:
            self.bell()

    def _choose_among(self, before: list[str]) -> None:
        """A chat that is selected and not listed has been removed, is between two machines, or was only just made."""
        is_moving = any(move["sessionId"] == self.selected for move in self.chats.moves)
        if self.selected in before and self.selected not in self.chats.by_id and not is_moving:
            place = before.index(self.selected)
            self.selected = next((each for each in before[place:] + before[::-1] if each in self.chats.by_id), None)
        self.selected = self.selected or self.chats.first()
        if not self.selected and (before or not self._was_listed):
            self.run_worker(self._greet())
        self._was_listed = True

    async def _greet(self) -> None:
        self._welcome.put(guide.welcome([]))
        try:
            text = guide.welcome((await self.daemon.ask("agents"))["agents"])
        except AcpmuxError as error:
            text = Text(visible(error.message), "red")
        self._welcome.put(Text() if self.selected else text)

    def _show(self) -> None:
        was_shown, self.pane.display = self.pane.display, bool(self.selected)
        self.sidebar.set_class(not self.selected, "empty")
        if self.selected:
            self._welcome.display = False
            if self.selected != self.pane.chat_id:
                self.pane.open(self.selected, self._first_rows)
                self._first_rows = None
            if not was_shown:
                self.pane.take_focus()
        self.sidebar.update(self.selected)
        self.pane.describe()
        self._toasts.put(toasts.text_of(self.chats.moves, self.selected))
        self.show_doing()

    @on(events.DescendantFocus)
    def show_doing(self) -> None:
        listed = self.chats.by_id.get(self.selected or "")
        focusable = self.sidebar, self.pane.transcript, self.pane.card
        focused = next((type(each).__name__ for each in focusable if each.has_focus), "Composer")
        can_cancel = bool(listed and "cancel" in listed["actions"])
        hints = guide.footer(focused, can_cancel=can_cancel, blocked=len(self.chats.blocked))
        doing = Text(f"{self.doing[-1]}…", "cyan") if self.doing else None
        self._footer.put(Text(self._outage, "bold red") or doing or hints)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """A dialog keeps the keys to itself."""
        return len(self.screen_stack) == 1 or action == "quit"

    def action_open(self, chat_id: str) -> None:
        self.selected = chat_id
        self._show()

    def action_beside(self, step: int) -> None:
        if chat_id := self.chats.beside(self.selected, step):
            self.action_open(chat_id)

    def action_next_in_need(self) -> None:
        if self.pane.card.request and self.focused is not self.pane.card:
            self.screen.set_focus(self.pane.card)
        elif chat_id := self.chats.next_in_need(self.selected):
            self.action_open(chat_id)
            self.pane.take_focus()
        else:
            self.tell("No chat needs you.")

    def action_palette(self) -> None:
        self.attempt(palette.show(self, with_chats=True))

    def action_chats(self) -> None:
        self.attempt(palette.chats(self))

    def action_act(self, which: str) -> None:
        if self.selected:
            self.attempt(palette.act(self, self.selected, which))

    async def action_escape(self) -> None:
        if self.focused in (self.pane.composer, self.pane.card):
            self.action_act("cancel")
        else:
            await self.action_back()

    async def action_back(self) -> None:
        self.pane.composer.focus()

    def action_interrupt(self) -> None:
        if selected := self.pane.composer.selected_text or self.screen.get_selected_text():
            self.copy_to_clipboard(selected)
            self.screen.clear_selection()
        else:
            self.exit()

    def action_new(self) -> None:
        self.attempt(NewChat(self).run())

    def action_search(self) -> None:
        self.attempt(flows.search(self))

    def action_queue(self) -> None:
        self.attempt(flows.edit_queue(self))

    def action_subagents(self) -> None:
        self.attempt(flows.subagents(self))

    def action_view(self, row_id: int) -> None:
        self.attempt(flows.view(self, row_id))

    def action_steer(self) -> None:
        self.pane.send(self.pane.composer.take(), "steer")

    def action_page(self, direction: int) -> None:
        self.pane.transcript.turn_page(direction)

    def action_unfold(self) -> None:
        self.pane.transcript.toggle_all()

    def action_tree(self) -> None:
        self.sidebar.toggle_class("hidden")

    def action_help(self) -> None:
        self.push_screen(Read("Keys", guide.keys()))

    def _move(self, chat_id: str | None) -> MoveNotice | None:
        named = [move for move in self.chats.moves if chat_id in (None, move["sessionId"])]
        return toasts.foremost(named, self.selected)

    def action_go_on(self, chat_id: str | None = None) -> None:
        if (move := self._move(chat_id)) and (action := toasts.next_step(move)):
            self.attempt(flows.run_action(self, move["sessionId"], action))

    def action_restore(self, chat_id: str) -> None:
        if (move := self._move(chat_id)) and move["restore"]:
            self.attempt(flows.run_action(self, chat_id, move["restore"]))

    def action_dismiss_move(self, chat_id: str | None = None) -> None:
        self.screen.refresh()  # which is what Ctrl-L does elsewhere
        if move := self._move(chat_id):
            self.attempt(self.daemon.ask("move_dismiss", chat=move["sessionId"]))

    def action_move_details(self, chat_id: str) -> None:
        if move := self._move(chat_id):
            self.push_screen(Read(move["name"], toasts.whole(move)))

    def on_sidebar_chosen(self, event: Sidebar.Chosen) -> None:
        self.action_open(event.chat_id)
        if event.with_menu:
            self.attempt(palette.show(self, with_chats=False))

    def on_click(self, event: events.Click) -> None:
        if event.button == 3 and len(self.screen_stack) == 1:
            self.attempt(palette.show(self, with_chats=False))

    def on_paste(self, event: events.Paste) -> None:
        """Wherever the keys are, it is a prompt."""
        if self.selected and len(self.screen_stack) == 1:
            self.screen.set_focus(self.pane.composer)
            self.pane.composer.type_in(event.text)

    def on_text_selected(self) -> None:
        if text := self.screen.get_selected_text():
            self.copy_to_clipboard(text)

    def on_request_card_decided(self, event: RequestCard.Decided) -> None:
        self.attempt(answering.decide(self, self.pane.chat_id, event.request, event.answer))

    def on_transcript_pressed(self, event: Transcript.Pressed) -> None:
        row = event.row
        if event.button == "view":
            self.action_view(row.id)
        elif event.button == "copy":
            self.attempt(flows.copy(self, row.id))
        elif isinstance(row, MailRow):
            is_reply = event.button == "reply"
            self.attempt(self._replies.write(self.pane.chat_id, row) if is_reply else messages.unsend(self, row))
