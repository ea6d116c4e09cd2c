"""The command palette and the right-click menu. Both list what the daemon says applies."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from acpmux.tui import flows
from acpmux.tui.chats import address_of
from acpmux.tui.dialogs import MenuChoice
from acpmux.tui.sidebar import standing

if TYPE_CHECKING:
    from acpmux.tui.app import Tui
    from acpmux.wire.actions import Action

Entry = tuple[MenuChoice, Callable[[], Awaitable[object]]]


def _own(app: Tui, label: str, key: str, action: str) -> Entry:
    return MenuChoice(label, key), partial(app.run_action, action)


async def _offered(app: Tui, chat_id: str) -> list[Action]:
    offered: list[Action] = (await app.daemon.ask("actions", chat=chat_id))["actions"]
    return offered


async def act(app: Tui, chat_id: str, which: str) -> None:
    """For a key or a button, which does nothing where its action does not apply."""
    for action in await _offered(app, chat_id):
        if action["id"] == which:
            await flows.run_action(app, chat_id, action)


def _of_page(app: Tui) -> Iterator[Entry]:
    pane = app.pane
    if pane.page and pane.page["queue"]:
        yield _own(app, "Edit the queue", "", "queue")
    if pane.page and pane.page["session"]["status"] == "running" and pane.composer.text.strip():
        yield _own(app, "Send the draft into the running turn", "Ctrl-S", "steer")
    if app.chats.descendants(pane.chat_id):
        yield _own(app, "Subagents", "", "subagents")
    yield _own(app, "Unfold or fold thoughts and tool calls", "Ctrl-O", "unfold")


def _of_moves(app: Tui) -> Iterator[Entry]:
    for move in app.chats.moves:
        if move["retry"]:
            yield _own(app, f"Retry the move of {move['name']}", "", f"go_on({move['sessionId']!r})")
        if way_out := move["wayOut"]:
            yield _own(app, f"{way_out['label']['text']}: {move['name']}", "", f"go_on({move['sessionId']!r})")
        if move["restore"]:
            yield _own(app, f"Get back what the move of {move['name']} removed", "", f"restore({move['sessionId']!r})")
        if move["details"] or move["removed"] or move["notes"]:
            yield _own(app, f"Read about the move of {move['name']}", "", f"move_details({move['sessionId']!r})")
        if move["state"] != "moving":
            yield _own(app, f"Dismiss the notice about {move['name']}", "", f"dismiss_move({move['sessionId']!r})")


async def _open(app: Tui, chat_id: str) -> None:
    app.action_open(chat_id)


def _of_chats(app: Tui) -> Iterator[Entry]:
    for chat in app.chats.latest_first():
        option = MenuChoice(f"Go to {address_of(chat)}", f"{standing(chat)[2]}  {chat['title'] or ''}")
        yield option, partial(_open, app, chat["sessionId"])


async def chats(app: Tui) -> None:
    await (await flows.pick(app, "Every chat", list(_of_chats(app))))()


async def show(app: Tui, *, with_chats: bool) -> None:
    chat_id, entries = app.selected, list[Entry]()
    if chat_id:
        for action in await _offered(app, chat_id):
            key = "Esc" if action["id"] == "cancel" else ""
            entries.append((MenuChoice(action["label"]["text"], key), partial(flows.run_action, app, chat_id, action)))
        entries += _of_page(app)
    entries += [*_of_moves(app), _own(app, "New chat", "Ctrl-N", "new"), _own(app, "Search", "Ctrl-F", "search")]
    if with_chats:
        entries += [_own(app, "Show or hide the chats", "Ctrl-T", "tree"), _own(app, "Keys", "?", "help")]
        entries.append(_own(app, "Quit, and leave every chat running", "Ctrl-Q", "quit"))
        entries += _of_chats(app)
    title = app.chats.name(chat_id) if chat_id else "acpmux"
    await (await flows.pick(app, title, entries))()
