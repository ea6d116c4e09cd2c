"""The tree of chats on every machine."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from rich.text import Text
from textual.message import Message

from acpmux.tui.chats import Chats
from acpmux.tui.menu import Menu
from acpmux.wire.link import LOCAL

if TYPE_CHECKING:
    from acpmux.wire.methods.views import ListedChat
    from acpmux.wire.results import Chat, Status

SIGNS: dict[Status, tuple[str, str]] = {
    "idle": ("○", ""),
    "running": ("●", "green"),
    "waiting": ("!", "bold yellow"),
    "asleep": ("◌", "dim"),
    "moving": ("→", "cyan"),
    "failed": ("✗", "bold red"),
    "closed": ("■", "dim"),
    "unreachable": ("?", "red"),
}
_WIDE = 30
"""A sidebar at least this wide also shows each status in words."""


def need_you(count: int) -> str:
    return "1 needs you" if count == 1 else f"{count} need you"


def standing(chat: Chat) -> tuple[str, str, str]:
    """The sign, style and word for a chat's status. A chat that rests only because it is blocked is not called idle."""
    need = chat.get("needs")
    if need and need["why"] != "finished" and chat["status"] in ("idle", "asleep", "closed"):
        return (*SIGNS["waiting"], "needs you")
    return (*SIGNS[chat["status"]], chat["status"])


def entry(listed: ListedChat, width: int) -> Text:
    chat = listed["session"]
    sign, style = SIGNS[chat["status"]]
    word: str = chat["status"]
    if listed["needsPerson"] and word not in ("waiting", "failed"):
        (sign, style), word = SIGNS["waiting"], "needs you"
    unread = bool(chat.get("unread"))
    lead = "  " * (min(listed["depth"], 4) - 1) + "└ " if listed["depth"] else ""
    right = Text(" *" if unread else "", "bold cyan")
    if chat["machine"] != LOCAL:
        right.append(f" @{chat['machine'][: width // 3]}", "blue")
    if width >= _WIDE and word not in ("idle", "asleep"):
        right.append(f" {word}", style)
    line = Text.assemble(" ", (lead, "dim"), (f"{sign} ", style), (chat["name"], "bold" if unread else ""))
    line.truncate(max(width - right.cell_len - 1, 4), overflow="ellipsis", pad=True)
    return line + right


class Sidebar(Menu, can_focus=True):
    """The menu of chats at the side of the screen. Moving its cursor opens a chat."""

    @dataclass
    class Chosen(Message):
        """The person chose a chat. `with_menu` says that they did so by a right click."""

        chat_id: str
        with_menu: bool = False

    def __init__(self, chats: Chats) -> None:
        super().__init__()
        self._chats = chats
        self._ids: list[str] = []

    def update(self, selected: str | None) -> None:
        self._ids = self._chats.tree(selected)
        self.resize_to(len(self._ids) + (len(self._ids) < len(self._chats.by_id)))
        if (cursor := self._ids.index(selected) if selected in self._ids else -1) != self.cursor:
            self.move_to(cursor)
        needy = len(self._chats.blocked)
        down = [each["name"] for each in self._chats.machines if each["status"] == "unreachable"]
        self.border_title = Text.assemble((need_you(needy), "bold yellow")) if needy else Text("Chats")
        self.border_subtitle = Text.assemble((f"? {', '.join(down)}", "red")) if down else ""

    def item(self, index: int, width: int) -> Text:
        if index == len(self._ids):
            return Text(f" … {len(self._chats.by_id) - index:,} more: ^P", "dim")
        return entry(self._chats.by_id[self._ids[index]], width)

    def action_step(self, step: int) -> None:
        if self._ids:
            self.move_to((self.cursor + step) % len(self._ids))
            self.post_message(self.Chosen(self._ids[self.cursor]))

    def focus_on_click(self) -> bool:
        return False

    def on_menu_clicked(self, event: Menu.Clicked) -> None:
        event.stop()
        if event.index == len(self._ids):
            self.call_later(self.app.run_action, "chats")
        else:
            self.post_message(self.Chosen(self._ids[event.index], with_menu=event.button == 3))
