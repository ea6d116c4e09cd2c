"""The whole screen: the tree of chats beside the open one, and the keys that work anywhere."""

from __future__ import annotations

import asyncio
import gc
import os
import subprocess
import time
from contextlib import suppress
from typing import TYPE_CHECKING, ClassVar

from rich.text import Text
from textual import events, on
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.reactive import Reactive

from acpmux.client.connector import Connector
from acpmux.tui import flows, guide, messages, toasts
from acpmux.tui.answering import Answering
from acpmux.tui.chats import Chats
from acpmux.tui.connection import Connection
from acpmux.tui.dialogs import Read
from acpmux.tui.interaction import FlowContext, Interaction
from acpmux.tui.new_chat import NewChat
from acpmux.tui.page.pane import RETRY_SECONDS, ChatPane, OptionalLine
from acpmux.tui.page.request_card import RequestCard
from acpmux.tui.page.transcript import Transcript
from acpmux.tui.page.unsent_drafts import UnsentDrafts
from acpmux.tui.palette import Palette
from acpmux.tui.sidebar import Sidebar
from acpmux.tui.typeahead import Typeahead
from acpmux.wire.display.rows import MailRow
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.text import visible

if TYPE_CHECKING:
    from acpmux.tui.opening import Opening
    from acpmux.wire.methods.views import MoveBulletin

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


class Tui(App[None]):
    """The terminal UI. It follows the list of chats, and turns each key or click into a flow."""

    ENABLE_COMMAND_PALETTE = False  # Textual's own; ours is in palette.py
    CSS_PATH = "app.tcss"
    AUTO_FOCUS = "PromptBox, Read Pager"
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(keys, action, priority=True) for keys, action in _ANYWHERE.items()),
        Binding("question_mark", "help"),
        Binding("escape", "escape"),
        Binding("enter", "back"),
    ]
    theme = Reactive("ansi-dark")

    def __init__(self, connector: Connector, chat_id: str | None = None, opening: Opening | None = None) -> None:
        super().__init__(ansi_color=True)  # without it, NO_COLOR would turn the terminal's own colours into black
        self.animation_level = "none"
        self.daemon = Connection(connector, opening.channel if opening else None)
        self.chats = opening.chats if opening else Chats()
        self.selected = chat_id
        self._first_rows = opening.transcript if opening else None

        self.sidebar = Sidebar(self.chats)
        self.pane = ChatPane(self.daemon, self.chats, UnsentDrafts(connector.home))
        self._welcome = OptionalLine(id="welcome")
        self._toasts = OptionalLine(id="toasts")
        self._footer = OptionalLine(id="footer")

        self.typeahead = Typeahead(self, super().on_event)
        self._ui = Interaction(self, self.typeahead, self._show_footer)
        self._flows = FlowContext(self._ui, self.daemon, self.chats, self.action_open)
        self._palette = Palette(self._flows, self.pane, self.run_action)
        self._answering = Answering(self._flows)
        self._replies = messages.Replies(self._flows)

        self._outage = ""
        self._was_listed = False

    def compose(self) -> ComposeResult:
        yield Horizontal(self.sidebar, self.pane, self._welcome)
        yield from (self._toasts, self._footer)

    async def on_event(self, event: events.Event) -> None:
        await self.typeahead.take(event)

    def copy_to_clipboard(self, text: str) -> None:
        super().copy_to_clipboard(text)
        if "TMUX" in os.environ:  # by default, tmux takes a clipboard only from its own commands
            with suppress(OSError):
                subprocess.run(["tmux", "load-buffer", "-w", "-"], input=text.encode(), capture_output=True)
        self._ui.tell("Copied.")

    def on_mount(self) -> None:
        self.sidebar.set_class(self.size.width < _ROOM_FOR_BOTH, "hidden")
        if self.chats.cursor:
            self._choose_among([])
            self._show()
            self.pane.transcript.port.hurried = True
        self.call_after_refresh(self._go_live)
        self.watch(self, "app_focus", self.pane.mark_read, init=False)

    def _go_live(self) -> None:
        """After the first paint, do what was put off to make that quick, and start to follow the list of chats."""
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
                self._show_footer()
                await asyncio.sleep(RETRY_SECONDS)
            else:
                self._outage = ""
                before = self.chats.tree(self.selected)
                blocked = self.chats.blocked
                self.chats.take(answer)
                if self._was_listed:
                    self._ring_for(self.chats.blocked - blocked)
                self._choose_among(before)
                self._show()

    def _ring_for(self, blocked: set[str]) -> None:
        """Ring the bell for chats that have just become blocked, unless the person is looking at the only one.

        Over ssh there is no desktop to alert. On a bell, tmux marks the window, and a terminal marks its tab.
        """
        is_watching = self.app_focus and time.monotonic() - self.typeahead.last_key_at < _WATCHING_SECONDS
        if blocked - {self.selected if is_watching else None}:
            self.bell()

    def _choose_among(self, before: list[str]) -> None:
        """Keep a chat selected after the list has changed. `before` is the tree as it was.

        A selected chat that is not listed was removed, is between two machines, or was only just made. Only a removed
        one gives way, to its nearest neighbour.
        """
        is_moving = any(move["sessionId"] == self.selected for move in self.chats.moves)
        if self.selected in before and self.selected not in self.chats.by_id and not is_moving:
            place = before.index(self.selected)
            self.selected = next((each for each in before[place:] + before[::-1] if each in self.chats.by_id), None)
        self.selected = self.selected or self.chats.first()
        if not self.selected and (before or not self._was_listed):
            self.run_worker(self._greet())
        self._was_listed = True

    async def _greet(self) -> None:
        """Show the welcome text, which stands in for a page while there is no chat."""
        self._welcome.put(guide.welcome([]))
        try:
            text = guide.welcome((await self.daemon.ask("agents"))["agents"])
        except AcpmuxError as error:
            text = Text(visible(error.message), "red")
        self._welcome.put(Text() if self.selected else text)

    def _show(self) -> None:
        """Bring every part of the screen up to date with the list and the selected chat."""
        was_shown = self.pane.display
        self.pane.display = bool(self.selected)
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
        self._show_footer()

    @on(events.DescendantFocus)
    def _show_footer(self) -> None:
        """The footer shows an outage, or else the latest slow call, or else the keys of the focused part."""
        listed = self.chats.by_id.get(self.selected or "")
        focusable = self.sidebar, self.pane.transcript, self.pane.card
        focused = next((type(each).__name__ for each in focusable if each.has_focus), "Composer")
        can_cancel = bool(listed and "cancel" in listed["actions"])
        hints = guide.footer(focused, can_cancel=can_cancel, blocked=len(self.chats.blocked))
        doing = Text(f"{self._ui.doing[-1]}…", "cyan") if self._ui.doing else None
        self._footer.put(Text(self._outage, "bold red") or doing or hints)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """While a dialog is open, none of the app's own keys works but the one that quits."""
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
            self._ui.tell("No chat needs you.")

    def action_palette(self) -> None:
        self._ui.start(self._palette.show(self.selected, with_chats=True))

    def action_chats(self) -> None:
        self._ui.start(self._palette.show_chats())

    def action_act(self, which: str) -> None:
        if self.selected:
            self._ui.start(self._palette.act(self.selected, which))

    async def action_escape(self) -> None:
        if self.focused in (self.pane.composer, self.pane.card):
            self.action_act("cancel")
        else:
            await self.action_back()

    async def action_back(self) -> None:
        self.pane.composer.focus()

    def action_interrupt(self) -> None:
        """Ctrl-C copies the selected text, and quits if there is none."""
        if selected := self.pane.composer.selected_text or self.screen.get_selected_text():
            self.copy_to_clipboard(selected)
            self.screen.clear_selection()
        else:
            self.exit()

    def action_new(self) -> None:
        self._ui.start(NewChat(self._flows, self.pane).run())

    def action_search(self) -> None:
        self._ui.start(flows.search(self._flows, self.pane))

    def action_queue(self) -> None:
        self._ui.start(flows.edit_queue(self._flows, self.pane))

    def action_subagents(self) -> None:
        self._ui.start(flows.subagents(self._flows, self.pane.chat_id))

    def action_view(self, row_id: int) -> None:
        self._ui.start(flows.view(self._flows, self.pane.chat_id, row_id))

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

    def _move(self, chat_id: str | None) -> MoveBulletin | None:
        """The bulletin of that chat's move. With no chat, it is the bulletin that is shown foremost."""
        named = [move for move in self.chats.moves if chat_id in (None, move["sessionId"])]
        return toasts.foremost(named, self.selected)

    def action_go_on(self, chat_id: str | None = None) -> None:
        """Retry a move that stopped, or take the way out that its bulletin offers."""
        if (move := self._move(chat_id)) and (action := toasts.next_step(move)):
            self._ui.start(flows.run_action(self._flows, move["sessionId"], action))

    def action_restore(self, chat_id: str) -> None:
        if (move := self._move(chat_id)) and move["restore"]:
            self._ui.start(flows.run_action(self._flows, chat_id, move["restore"]))

    def action_dismiss_move(self, chat_id: str | None = None) -> None:
        self.screen.refresh()  # Ctrl-L also redraws the screen, as in other programs
        if move := self._move(chat_id):
            self._ui.start(self.daemon.ask("move_dismiss", chat=move["sessionId"]))

    def action_move_details(self, chat_id: str) -> None:
        if move := self._move(chat_id):
            self.push_screen(Read(move["name"], toasts.whole(move)))

    def on_sidebar_chosen(self, event: Sidebar.Chosen) -> None:
        self.action_open(event.chat_id)
        if event.with_menu:
            self._ui.start(self._palette.show(self.selected, with_chats=False))

    def on_click(self, event: events.Click) -> None:
        if event.button == 3 and len(self.screen_stack) == 1:
            self._ui.start(self._palette.show(self.selected, with_chats=False))

    def on_paste(self, event: events.Paste) -> None:
        """Pasted text goes into the composer, whichever part has the focus."""
        if self.selected and len(self.screen_stack) == 1:
            self.screen.set_focus(self.pane.composer)
            self.pane.composer.type_in(event.text)

    def on_text_selected(self) -> None:
        if text := self.screen.get_selected_text():
            self.copy_to_clipboard(text)

    def on_request_card_decided(self, event: RequestCard.Decided) -> None:
        self._ui.start(
            self._answering.decide(self.pane.chat_id, event.request, event.answer, with_reason=event.with_reason)
        )

    def on_transcript_pressed(self, event: Transcript.Pressed) -> None:
        row = event.row
        if event.button == "view":
            self.action_view(row.id)
        elif event.button == "copy":
            self._ui.start(flows.copy(self._flows, self.pane.chat_id, row.id, self.copy_to_clipboard))
        elif isinstance(row, MailRow) and event.button == "reply":
            self._ui.start(self._replies.write(self.pane.chat_id, row))
        elif isinstance(row, MailRow):
            self._ui.start(messages.unsend(self._flows, row))
