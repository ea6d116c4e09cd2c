"""The parts of an action's form: its parameters, and what a front end asks before it makes the call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from acpmux.wire.display.actions import Ask, Choice, Label
from acpmux.wire.framing import Json
from acpmux.wire.results import Chat


class Form(NamedTuple):
    """The parameters that are known already, the questions that give the rest, and a warning to accept."""

    params: Json
    asks: Sequence[Ask] = ()
    confirm: Label | None = None


def make_label(key: str | None, text: str) -> Label:
    return {"key": key, "text": text}


def ask_to_pick(label: Label, choices: list[Choice]) -> Ask:
    return {"label": label, "choices": choices, "param": None, "initial": ""}


def ask_to_write(label: Label, param: str, initial: str) -> Ask:
    return {"label": label, "choices": [], "param": param, "initial": initial}


def make_choice(label: Label, params: Json, detail: str = "", *, current: bool = False) -> Choice:
    return {"label": label, "detail": detail, "current": current, "params": params}


def move_form(chat: Chat, params: Json, *asks: Ask, confirm: Label | None = None) -> Form:
    """The form of a move. For a busy chat it also asks whether to wait for the turn."""
    if chat["status"] in ("running", "waiting"):
        after = make_choice(make_label("choice.after_turn", "After this turn"), {"when": "after_turn"})
        interrupt = make_choice(make_label("choice.interrupt", "Interrupt"), {"when": "interrupt"})
        question = make_label("ask.when", "The chat is busy. When should it move?")
        asks = (*asks, ask_to_pick(question, [after, interrupt]))
    # A turn that begins while the menu is open is waited for.
    return Form({"chat": chat["sessionId"], "when": "after_turn"} | params, asks, confirm)
