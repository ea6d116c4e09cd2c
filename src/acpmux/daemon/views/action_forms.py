"""Builds the description of an action: its label, its call, and what a front end asks first."""

from __future__ import annotations

from typing import Any

from acpmux.wire import methods
from acpmux.wire.actions import Action, ActionId, Ask, Choice, Label
from acpmux.wire.framing import Json
from acpmux.wire.methods import Method
from acpmux.wire.methods import diff as diff_methods
from acpmux.wire.methods import environment as environment_methods
from acpmux.wire.methods import gc as gc_methods
from acpmux.wire.methods import lineage as lineage_methods
from acpmux.wire.methods import mail as mail_methods
from acpmux.wire.methods import views as view_methods
from acpmux.wire.results import Chat
from acpmux.wire.way_out import WayOut

ACTIONS: dict[ActionId, tuple[str, Method[Any, Any]]] = {
    "cancel": ("Cancel the turn", methods.CANCEL),
    "resume": ("Resume", methods.RESUME),
    "take_over": ("Take over", mail_methods.AGENT_HOLD),
    "hand_back": ("Hand back", mail_methods.AGENT_HOLD),
    "move": ("Move to Cloud", view_methods.MOVE_START),
    "bring_back": ("Bring Back", view_methods.MOVE_START),
    "call_off": ("Call off the move", view_methods.MOVE_START),
    "model": ("Change the model", methods.SET),
    "mode": ("Change the mode", methods.SET),
    "policy": ("Change the policy", methods.SET),
    "option": ("Change an option", methods.SET),
    "diff": ("Show changes", diff_methods.DIFF),
    "shell": ("Open a shell", methods.TERMINAL),
    "fork": ("Fork", lineage_methods.FORK),
    "rename": ("Rename", methods.RENAME),
    "folder": ("Change the folder", methods.SET),
    "variables": ("Give it this shell's variables", environment_methods.GIVE_VARIABLES),
    "stop": ("Stop the agent", methods.STOP),
    "remove": ("Remove", methods.REMOVE),
    "restore": ("Get them back", gc_methods.RESTORE),
}


def make_label(key: str | None, text: str) -> Label:
    return {"key": key, "text": text}


def make_action(which: ActionId, params: Json, *asks: Ask, confirm: Label | None = None) -> Action:
    text, method = ACTIONS[which]
    label = make_label(f"action.{which}", text)
    return {"id": which, "label": label, "method": method.name, "params": params, "asks": [*asks], "confirm": confirm}


def ask_to_pick(label: Label, choices: list[Choice]) -> Ask:
    return {"label": label, "choices": choices, "param": None, "initial": ""}


def ask_to_write(label: Label, param: str, initial: str) -> Ask:
    return {"label": label, "choices": [], "param": param, "initial": initial}


def make_choice(label: Label, params: Json, detail: str = "", *, current: bool = False) -> Choice:
    return {"label": label, "detail": detail, "current": current, "params": params}


def move(chat: Chat, params: Json, *asks: Ask, confirm: Label | None = None) -> Action:
    if chat["status"] in ("running", "waiting"):
        after = make_choice(make_label("choice.after_turn", "After this turn"), {"when": "after_turn"})
        interrupt = make_choice(make_label("choice.interrupt", "Interrupt"), {"when": "interrupt"})
        asks = (
            *asks,
            ask_to_pick(make_label("ask.when", "The chat is busy. When should it move?"), [after, interrupt]),
        )
    # A turn that begins while the menu is open is waited for.
    params = {"chat": chat["sessionId"], "when": "after_turn"} | params
    return make_action("bring_back" if params.get("back") else "move", params, *asks, confirm=confirm)


def land_elsewhere(chat: Chat, params: Json, way: WayOut) -> Action:
    """Bring Back again, with these parameters, to where nothing can conflict."""
    if way["path"]:
        ask = ask_to_write(make_label("ask.landing", "A new or empty folder to land in"), "path", way["path"])
        action = move(chat, params | {"worktree": False}, ask)
        return {**action, "label": make_label("action.land_in_folder", "Land in another folder")}
    action = move(chat, params | {"worktree": True, "path": None})
    return {**action, "label": make_label("action.land_in_worktree", "Land in a worktree")}


def shell(machine: str, cwd: str) -> Action:
    return make_action("shell", {"machine": machine, "cwd": cwd})


def restore(kept_id: str, machine: str) -> Action:
    return make_action("restore", {"id": kept_id, "target": machine})
