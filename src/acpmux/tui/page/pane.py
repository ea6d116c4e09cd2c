"""The page of the chat that is open."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.widget import Widget
from textual.widgets import Static, TextArea

from acpmux.tui.chats import Chats
from acpmux.tui.connection import Connection
from acpmux.tui.menu import Menu
from acpmux.tui.page import banners
from acpmux.tui.page.composer import Composer
from acpmux.tui.page.request_card import RequestCard
from acpmux.tui.page.transcript import Transcript
from acpmux.tui.page.unsent_drafts import UnsentDrafts
from acpmux.tui.page.window import Window, decoded
from acpmux.tui.page.writing import Writing
from acpmux.wire.display.rows import PromptRow, RequestRow
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.text import visible

if TYPE_CHECKING:
    from acpmux.wire.methods import views

RETRY_SECONDS = 0.5
_KEPT_ROWS = 1000
_FAR_PAGE = 500


class OptionalLine(Static):
    """Text that takes no room while it is empty."""

    def put(self, text: Text) -> None:
        # Textual would take a whole text's "red" from its own theme, and not from the terminal's colours.
        text = Text.assemble(text)
        if text != self.content:
            self.update(text, layout=not self.has_class("line"))
        self.display = bool(text)


class ChatPane(Widget):
    """Follows the open chat, and lays out its heading, transcript, banners, queue, request and composer."""

    def __init__(self, daemon: Connection, chats: Chats, unsent: UnsentDrafts) -> None:
        super().__init__()
        self._daemon = daemon
        self._chats = chats
        self.chat_id = ""
        self.page: views.Page | None = None
        self.writing = Writing(self, daemon, unsent)
        self.transcript = Transcript()
        self._completions = Menu()
        self.composer = Composer(self.send, self._completions, self._history)
        self.card = RequestCard(self.composer)
        self._heading = OptionalLine(classes="line")
        self._subagents = OptionalLine(classes="line")
        self._banners = OptionalLine(id="banners")
        self._queue = OptionalLine(id="queue")
        self.sending = OptionalLine(id="sending")
        self._borders = Text(), Text()
        self._wants_request = False
        """The person came to this chat for its request, so that takes the keys even from a draft."""
        self._requests: list[RequestRow] = []
        """The open requests, oldest first. The first is replaced by its whole row if it came clipped."""
        self._paging = asyncio.Lock()
        self._loaded = asyncio.Event()

    def compose(self) -> ComposeResult:
        yield from (self._heading, self._subagents, self.transcript, self._banners, self._queue)
        yield from (self.sending, self.card, self._completions, self.composer)

    def on_mount(self) -> None:
        self.set_interval(5, self.describe)  # the heading says how long the agent has been silent
        self.screen.screen_layout_refresh_signal.subscribe(self, self._share_height)

    def _share_height(self, _: object) -> None:
        """A request's details give way, so that its answers and the composer stay on a small screen."""
        if self.card.request:
            taken = sum(each.outer_size.height for each in self.displayed_children if each is not self.transcript)
            self.card.grow(self.size.height - taken - 1)

    def open(self, chat_id: str, first: views.Transcript | None = None) -> None:
        """Turn to a chat. `first` is its transcript, if that was fetched before the app started."""
        self.chat_id = chat_id
        self.page = None
        self._loaded.clear()
        self.writing.open(chat_id)
        self.transcript.show(Window([], None))
        self._show_requests([])
        self._queue.put(Text())
        self.describe()
        cursor = None
        if first and first["sessionId"] == chat_id:
            cursor = first["cursor"]
            self._take(first)
        self.run_worker(self._follow(chat_id, cursor), group="follow", exclusive=True)

    def describe(self) -> None:
        """Show what the list of chats says about the open one."""
        if listed := self._chats.by_id.get(self.chat_id):
            chat = listed["session"]
            self._heading.put(banners.heading(chat))
            self._subagents.put(banners.subagents(self._chats, self.chat_id))
            self._banners.put(banners.text_of(self._chats, listed))
            if (borders := (banners.usage(chat), banners.settings(chat))) != self._borders:
                self.composer.border_title, self.composer.border_subtitle = self._borders = borders
            is_busy = chat["status"] in ("running", "waiting", "moving")
            self.composer.placeholder = "Queue a prompt" if is_busy else f"Prompt {chat['name']}"

    async def _follow(self, chat_id: str, cursor: str | None) -> None:
        while True:
            try:
                answer = await self._daemon.call("_acpmux/transcript", {"sessionId": chat_id, "cursor": cursor})
            except AcpmuxError as error:
                if cursor is None:
                    self.transcript.show(Window([], None), visible(error.message))
                await asyncio.sleep(RETRY_SECONDS)
                await self._chats.until_reachable(chat_id)
                continue
            cursor = answer["cursor"]
            began = time.monotonic()
            self._take(answer)
            # Rest twice as long as drawing took, so that a flood of output leaves time for the keys.
            await asyncio.sleep(2 * (time.monotonic() - began))

    def _take(self, answer: views.Transcript) -> None:
        """Show one answer of `_acpmux/transcript`: new or changed rows, and the page if that changed."""
        transcript = self.transcript
        if answer["reset"]:
            transcript.show(Window(decoded(answer["rows"]), answer["before"]), "Nothing has been said yet.")
            transcript.port.being_read = self.page["beingRead"] if self.page else []
        else:
            transcript.port.window.patch(decoded(answer["rows"]))
            if not transcript.port.top and not self._paging.locked():
                transcript.port.window.keep_last(_KEPT_ROWS)
        if page := answer["page"]:
            self.page = page
            self.composer.commands = page["commands"]
            transcript.port.being_read = page["beingRead"]
            self.writing.hear(self.chat_id, page["session"]["draft"])
            self._queue.put(banners.queue(page))
            self._show_requests([each for each in decoded(page["requests"]) if isinstance(each, RequestRow)])
            self.mark_read()
        transcript.redraw()
        if transcript.size:
            transcript.places()
        self._loaded.set()

    def _show_requests(self, requests: list[RequestRow]) -> None:
        """Show the oldest request, which takes the keys unless a prompt is being typed."""
        if requests and self._requests and requests[0].id == self._requests[0].id:
            requests[0] = self._requests[0]  # an open request never changes, and this may be its whole row
        elif requests and requests[0].clipped:
            self.run_worker(self._load_whole(self.chat_id, requests[0]), group="request", exclusive=True)
        self._requests = requests
        had_focus = self.screen.focused is self.card
        is_free = self._wants_request or not self.composer.text
        self._wants_request = False
        if self.card.show(requests) and self.screen.focused is self.composer and is_free:
            self.card.focus()
        elif had_focus and not requests:
            self.screen.set_focus(self.composer)

    async def _load_whole(self, chat_id: str, clipped: RequestRow) -> None:
        """Replace a clipped request by all of it, since only then can the person allow it."""

        def is_shown() -> bool:
            return bool(self._requests) and self._requests[0] is clipped

        while is_shown():
            try:
                answer = await self._daemon.ask("row", sessionId=chat_id, id=clipped.id)
            except AcpmuxError:
                await asyncio.sleep(RETRY_SECONDS)
                await self._chats.until_reachable(chat_id)
                continue
            for row in decoded([answer["row"]]):
                if isinstance(row, RequestRow) and is_shown():
                    self._requests[0] = row
                    self.card.show(self._requests)
            return

    def take_focus(self) -> None:
        """Give the keys to the open request, or else to the composer."""
        self._wants_request = self.page is None
        (self.card if self.card.request else self.composer).focus()

    def mark_read(self) -> None:
        """Tell the daemon that the person has seen the chat, if the terminal has the focus."""

        async def mark(chat_id: str, seq: int) -> None:
            with suppress(AcpmuxError):
                await self._daemon.ask("mark_read", sessionId=chat_id, seq=seq)

        if self.page and self.page["session"].get("unread") and self.app.app_focus:
            self.run_worker(mark(self.chat_id, self.page["session"]["lastSeq"]))

    async def _page_back(self, **more: int) -> None:
        """Load the rows before the earliest one that is loaded."""
        window = self.transcript.port.window
        async with self._paging:
            if window.before and window is self.transcript.port.window:
                answer = await self._daemon.ask("rows", sessionId=self.chat_id, before=window.before, **more)
                window.extend_back(decoded(answer["rows"]), answer["before"])
                self.transcript.redraw()

    def on_transcript_near_top(self) -> None:
        async def load() -> None:
            with suppress(AcpmuxError):  # the next scroll asks again
                await self._page_back()

        if not self._paging.locked():
            self.run_worker(load())

    async def go_to(self, seq: int) -> None:
        """Scroll to the row of an event, and load earlier rows until that one is there."""
        await self._loaded.wait()
        window = self.transcript.port.window
        while window is self.transcript.port.window and window.before and window.before > seq:
            await self._page_back(limit=_FAR_PAGE)
        if window is self.transcript.port.window:
            self.transcript.go_to(seq)

    def _history(self) -> list[str]:
        """The prompts that the composer can recall, oldest first, each only once."""
        window = self.transcript.port.window
        prompts = [
            row.text for row in map(window.rows.get, window.ids) if isinstance(row, PromptRow) and not row.clipped
        ]
        return list(reversed(dict.fromkeys(reversed(prompts))))

    @on(TextArea.Changed)
    def _note_typing(self) -> None:
        self.writing.note_typing()

    @on(Menu.Clicked)
    def _complete(self, event: Menu.Clicked) -> None:
        self.composer.complete(event.index)

    def send(self, text: str, method: str = "send") -> None:
        self.transcript.action_end()
        if text.strip():
            self.writing.send(text, method)
