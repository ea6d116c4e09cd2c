"""Chats as tables: plain, with each child under its parent, and by what they need."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from acpmux.cli.output import describe, display
from acpmux.wire.display import summaries

if TYPE_CHECKING:
    from acpmux.wire.results import Chat

_COLOURS = {
    "running": "green",
    "waiting": "yellow",
    "failed": "red",
    "asleep": "dim",
    "closed": "dim",
    "unreachable": "red",
    "moving": "cyan",
    "move": "red",
    "held": "yellow",
    "finished": "green",
}
_LEAST_ABOUT = 20


def print_chats(chats: Sequence[Chat], leads: Sequence[str] = ()) -> None:
    rows = [
        [
            describe.address(chat),
            describe.status(chat),
            chat["agent"],
            display.since(chat["activeAt"]),
            describe.folder(chat),
        ]
        for chat in chats
    ]
    display.print_table([["NAME", "STATUS", "AGENT", "ACTIVE", "FOLDER"], *rows], _COLOURS, 1, ["", *leads])


def print_needs(chats: list[Chat]) -> None:
    rows = [["NAME", "WHY", "FOR", "NEXT", "ABOUT"]]
    for chat in chats:
        if need := chat.get("needs"):
            name = describe.address(chat)
            why = f"{need['why']} (unreachable)" if chat["status"] == "unreachable" else need["why"]
            rows.append([name, why, display.since(need["since"]), f"acpmux {need['command']} {name}", need["message"]])
    if width := display.columns():
        room = width - sum(max(len(row[column]) for row in rows) + 2 for column in range(4))
        rows = [[*row[:-1], display.one_line(row[-1], max(room, _LEAST_ABOUT))] for row in rows]
    display.print_table(rows, _COLOURS, column=1)


def _leads(depths: Sequence[int]) -> list[str]:
    """The branch lines that go before each row of a tree, given the rows' depths.

    They are worked out from the bottom up, since a line goes on as long as a sibling is below.
    """
    leads: list[str] = []
    below: set[int] = set()
    for depth in reversed(depths):
        lines = "".join("│  " if level in below else "   " for level in range(1, depth))
        leads.append(lines + ("├─ " if depth in below else "└─ ") if depth else "")
        below = {level for level in below if level < depth} | {depth}
    return leads[::-1]


def print_tree(chats: list[Chat]) -> None:
    ordered, depths = zip(*summaries.as_tree(chats), strict=True)
    print_chats(ordered, _leads(depths))
