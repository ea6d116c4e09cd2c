"""What tells a person how to begin, and which keys there are."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.text import Text

from acpmux.tui.lines import Passage
from acpmux.tui.sidebar import SIGNS, need_you
from acpmux.wire.text import visible

if TYPE_CHECKING:
    from acpmux.wire.results import Agent

_KEYS = {
    "Anywhere": {
        "Ctrl-P, right click": "Every action, and every chat",
        "Ctrl-G": "Go to the next chat that needs you",
        "Alt-↑ Alt-↓": "The chat above or below (or Ctrl-↑ Ctrl-↓)",
        "Ctrl-N, Ctrl-F": "New chat; search",
        "PgUp PgDn": "Scroll the transcript",
        "Ctrl-O, Ctrl-T": "Unfold thoughts and tool calls; hide the chats",
        "Ctrl-R, Ctrl-L": "Retry a move, or land it elsewhere; dismiss its bulletin",
        "Tab": "Go between composer, transcript, request and chats",
        "Ctrl-Q, Ctrl-C": "Quit. Every chat goes on.",
    },
    "Composer": {
        "Enter": "Send, or queue if busy; if empty, go to the end",
        "Ctrl-J, Alt-Enter": "New line",
        "Ctrl-S": "Send into the running turn",
        "Esc": "Cancel the turn",
        "↑ ↓": "Earlier prompts, while it is empty",
        "/": "The agent's commands",
    },
    "Request": {"1 to 9": "Answer", "↑ ↓": "Scroll the command or the diff", "Enter": "Show all of it"},
    "Transcript": {
        "↑ ↓ Home End": "Go from row to row",
        "Enter, click": "Unfold or fold",
        "c, v": "Copy the row; view it whole",
        "r, u": "Reply to a message in place; unsend it",
        "Drag": "Select and copy",
    },
}
_FOOTERS = {
    "Composer": ("^P actions", "^G needs you", "^N new", "^F search", "^Q quit"),
    "RequestCard": ("1-9 answer", "↑↓ scroll", "^G needs you", "^P actions", "Esc cancel the turn"),
    "Transcript": ("Enter unfold", "c copy", "v view", "r reply", "u unsend", "Esc back"),
    "Sidebar": ("↑↓ choose", "Enter back", "^P actions", "^G needs you", "^N new"),
}


def keys() -> Iterator[Passage]:
    for place, listed in _KEYS.items():
        yield place, "bold"
        yield from ((f"  {key:<21}{does}", "") for key, does in listed.items())
    yield "Signs", "bold"
    signs = [*(f"{sign} {status}" for status, (sign, _) in SIGNS.items()), "* unread", "@ its machine"]
    yield from ((f"  {'   '.join(signs[start : start + 5])}", "") for start in range(0, len(signs), 5))


def footer(focused: str, *, can_cancel: bool, blocked: int) -> Text:
    hints = list(_FOOTERS[focused])
    if focused == "Composer" and can_cancel:
        hints.insert(0, "Esc cancel")
    pairs = (hint.split(" ", 1) for hint in ["? keys", *hints])
    # the footer counts blocked chats, since the tree may be hidden
    calling = {"^G": (f" {need_you(blocked)}", "bold yellow")} if blocked else {}
    return Text("  ").join(Text.assemble((key, "bold"), calling.get(key, (f" {does}", "dim"))) for key, does in pairs)


def welcome(agents: list[Agent]) -> Text:
    lines = [Text("Welcome to acpmux", "bold"), Text("It keeps chats with coding agents alive, on any machine.\n")]
    for agent in (each for each in agents if each["ready"]):
        ready = f"{visible(agent['name'])} is ready"
        if agent["default"]:
            ready += " (default)"
        lines.append(Text.assemble(("✓ ", "green"), ready))
    if lacking := [visible(each["name"]) for each in agents if not each["ready"]]:
        lines.append(Text(f"✗ Not ready: {', '.join(lacking)}.\n  `acpmux agents` says what each needs.", "dim"))
    if len(lacking) < len(agents):
        lines.append(Text.assemble("\nPress ", ("Ctrl-N", "bold"), " to start a chat."))
    elif agents:
        lines.append(Text("\nMake one ready, and press Ctrl-N. `acpmux demo` needs no agent."))
    return Text("\n").join(lines)
