"""The bulletins of moves that are under way, stopped or just done. The daemon keeps them, so they outlast this
program."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.text import Text

from acpmux.tui.page.banners import button
from acpmux.wire.link import LOCAL

if TYPE_CHECKING:
    from acpmux.tui.lines import Passage
    from acpmux.wire.display.actions import Action
    from acpmux.wire.methods.views import MoveBulletin

_SHOWN = 3
_DETAILS = 3


def foremost(moves: list[MoveBulletin], chat_id: str | None) -> MoveBulletin | None:
    """The bulletin that Ctrl-R and Ctrl-L act on: one of a move that is over, and the open chat's if it has one."""
    over = [move for move in moves if move["state"] != "moving"]
    return min(
        over, key=lambda move: (move["sessionId"] != chat_id, move["fades"], move["state"] == "done"), default=None
    )


def next_step(move: MoveBulletin) -> Action | None:
    """The action that a bulletin's first button runs."""
    return move["wayOut"] or move["retry"] or move["shell"]


def _removals(move: MoveBulletin, most: int | None = None) -> list[Passage]:
    if not move["removed"]:
        return []
    heading = "It removed this:" if len(move["removed"]) == 1 else f"It removed these {len(move['removed']):,}:"
    lines = [(heading, "bold yellow"), *((f"  {each}", "yellow") for each in move["removed"][:most])]
    if move["undo"]:
        lines.append((f"To undo all its changes to the folder: {move['undo']}", ""))
    return lines


def whole(move: MoveBulletin) -> list[Passage]:
    return [(move["text"], ""), *_removals(move), *((each, "") for each in (*move["notes"], *move["details"]))]


def _progress(move: MoveBulletin) -> Text:
    way = f"Bringing {move['name']} back" if move["machine"] == LOCAL else f"Moving {move['name']} to {move['machine']}"
    share = f" {100 * move['done'] // move['total']}%" if move["total"] else "…"
    return Text.assemble((f"→ {way}", "cyan"), f": {move['text']}{share}")


def _buttons(move: MoveBulletin, hidden: int, has_keys: bool) -> Text:
    chat, buttons = repr(move["sessionId"]), Text()
    go_key, dismiss_key = (" ^R", " ^L") if has_keys else ("", "")
    if action := next_step(move):
        label = "Retry" if action is move["retry"] else action["label"]["text"]
        buttons += button(label + go_key, f"go_on({chat})")
    if move["restore"]:
        buttons += button(move["restore"]["label"]["text"], f"restore({chat})")
    buttons += button("Dismiss" + dismiss_key, f"dismiss_move({chat})")
    if hidden:
        buttons += button(f"{hidden} more", f"move_details({chat})")
    return buttons


def _toast(move: MoveBulletin, has_keys: bool) -> Text:
    """One move's bulletin. Its buttons come before its lists, so that a small terminal cuts off only what a button
    shows."""
    if move["state"] == "moving":
        return _progress(move)
    heading = Text(f"✓ {move['text']}", "green") if move["state"] == "done" else Text(f"✗ {move['text']}", "red")
    details = [] if move["removed"] or move["notes"] else move["details"][:_DETAILS]
    hidden = len(move["details"]) - len(details) + len(move["removed"][_DETAILS:])
    lines = [*_removals(move, _DETAILS), *((each, "") for each in move["notes"]), *((each, "dim") for each in details)]
    between = "\n " if move["wayOut"] or move["restore"] else ""
    top = Text.assemble(heading, between, _buttons(move, hidden, has_keys))
    return Text("\n").join([top, *(Text(f"  {line}", style) for line, style in lines)])


def text_of(moves: list[MoveBulletin], chat_id: str | None) -> Text:
    first = foremost(moves, chat_id)
    toasts = [_toast(move, move is first) for move in sorted(moves, key=lambda move: move is not first)[:_SHOWN]]
    if len(moves) > _SHOWN:
        toasts.append(Text(f"and {len(moves) - _SHOWN} more moves", "dim"))
    return Text("\n").join(toasts)
