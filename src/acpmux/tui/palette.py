"""The command palette and the right-click menu. Both list what the daemon says applies."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from acpmux.tui import flows
from acpmux.tui.chats import address_of
from acpmux.tui.dialogs import MenuChoice
from acpmux.tui.interaction import FlowContext
from acpmux.tui.page.pane import ChatPane
from acpmux.tui.sidebar import standing

if TYPE_CHECKING:
    from acpmux.wire.display.actions import Action

Entry = tuple[MenuChoice, Callable[[], Awaitable[object]]]
"""A line of the menu, and what choosing it does."""


class Palette:
    """Builds the menus, and runs the entry that the person picks."""

    def __init__(self, context: FlowContext, pane: ChatPane, run_binding: Callable[[str], Awaitable[object]]) -> None:
        """`run_binding` runs one of the app's own actions, named as in a key binding."""
        self._context = context
        self._pane = pane
        self._run_binding = run_binding

    async def show(self, chat_id: str | None, *, with_chats: bool) -> None:
        """Offer what can be done to a chat. `with_chats` makes it the whole palette, which also lists every chat."""
        entries: list[Entry] = []
        if chat_id:
            for action in await self._offered(chat_id):
                label = MenuChoice(action["label"]["text"], "Esc" if action["id"] == "cancel" else "")
                entries.append((label, partial(flows.run_action, self._context, chat_id, action)))
            entries += self._of_page()
        entries += self._of_moves()
        entries.append(self._own("New chat", "new", "Ctrl-N"))
        entries.append(self._own("Search", "search", "Ctrl-F"))
        if with_chats:
            entries.append(self._own("Show or hide the chats", "tree", "Ctrl-T"))
            entries.append(self._own("Keys", "help", "?"))
            entries.append(self._own("Quit, and leave every chat running", "quit", "Ctrl-Q"))
            entries += self._of_chats()
        title = self._context.chats.name(chat_id) if chat_id else "acpmux"
        run = await self._context.ui.pick(title, entries)
        await run()

    async def show_chats(self) -> None:
        """Offer every chat, and open the one that is picked."""
        run = await self._context.ui.pick("Every chat", list(self._of_chats()))
        await run()

    async def act(self, chat_id: str, which: str) -> None:
        """Run one of the daemon's actions for a key or a button. Where the action does not apply, nothing happens."""
        for action in await self._offered(chat_id):
            if action["id"] == which:
                await flows.run_action(self._context, chat_id, action)

    async def _offered(self, chat_id: str) -> list[Action]:
        offered: list[Action] = (await self._context.daemon.ask("actions", chat=chat_id))["actions"]
        return offered

    def _own(self, label: str, binding: str, key: str = "") -> Entry:
        """An entry for something that the terminal UI does itself."""
        return MenuChoice(label, key), partial(self._run_binding, binding)

    def _of_page(self) -> Iterator[Entry]:
        pane = self._pane
        if pane.page and pane.page["queue"]:
            yield self._own("Edit the queue", "queue")
        if pane.page and pane.page["session"]["status"] == "running" and pane.composer.text.strip():
            yield self._own("Send the draft into the running turn", "steer", "Ctrl-S")
        if self._context.chats.descendants(pane.chat_id):
            yield self._own("Subagents", "subagents")
        yield self._own("Unfold or fold thoughts and tool calls", "unfold", "Ctrl-O")

    def _of_moves(self) -> Iterator[Entry]:
        for move in self._context.chats.moves:
            name = move["name"]
            chat_id = move["sessionId"]
            if move["retry"]:
                yield self._own(f"Retry the move of {name}", f"go_on({chat_id!r})")
            if move["wayOut"]:
                yield self._own(f"{move['wayOut']['label']['text']}: {name}", f"go_on({chat_id!r})")
            if move["restore"]:
                yield self._own(f"Get back what the move of {name} removed", f"restore({chat_id!r})")
            if move["details"] or move["removed"] or move["notes"]:
                yield self._own(f"Read about the move of {name}", f"move_details({chat_id!r})")
            if move["state"] != "moving":
                yield self._own(f"Dismiss the bulletin about {name}", f"dismiss_move({chat_id!r})")

    def _of_chats(self) -> Iterator[Entry]:
        for chat in self._context.chats.latest_first():
            label = MenuChoice(f"Go to {address_of(chat)}", f"{standing(chat)[2]}  {chat['title'] or ''}")
            yield label, partial(self._open, chat["sessionId"])

    async def _open(self, chat_id: str) -> None:
        self._context.open_chat(chat_id)
