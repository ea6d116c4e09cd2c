"""Which actions apply to a chat now, and how each is run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from acpmux.daemon import callers
from acpmux.daemon.context import Context
from acpmux.daemon.services import Services
from acpmux.machines.machine import Machine
from acpmux.wire import link, methods
from acpmux.wire.actions import Action, ActionId, Ask, Choice, Label
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json
from acpmux.wire.methods import Method
from acpmux.wire.methods import diff as diff_methods
from acpmux.wire.methods import environment as environment_methods
from acpmux.wire.methods import gc as gc_methods
from acpmux.wire.methods import lineage as lineage_methods
from acpmux.wire.methods import mail as mail_methods
from acpmux.wire.methods import views as view_methods
from acpmux.wire.methods.views import Picker
from acpmux.wire.results import Chat
from acpmux.wire.way_out import WayOut

_ACTIONS: dict[ActionId, tuple[str, Method[Any, Any]]] = {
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
_OWN_PICKERS = ("model", "mode", "policy")


def _label(key: str | None, text: str) -> Label:
    return {"key": key, "text": text}


def _action(which: ActionId, params: Json, *asks: Ask, confirm: Label | None = None) -> Action:
    text, method = _ACTIONS[which]
    label = _label(f"action.{which}", text)
    return {"id": which, "label": label, "method": method.name, "params": params, "asks": [*asks], "confirm": confirm}


def _pick(label: Label, choices: list[Choice]) -> Ask:
    return {"label": label, "choices": choices, "param": None, "initial": ""}


def _write(label: Label, param: str, initial: str) -> Ask:
    return {"label": label, "choices": [], "param": param, "initial": initial}


def _choice(label: Label, params: Json, detail: str = "", *, current: bool = False) -> Choice:
    return {"label": label, "detail": detail, "current": current, "params": params}


def _destinations(services: Services, chat: Chat) -> list[Machine]:
    machines = services.fleet.machines.values()
    usable = (each for each in machines if each.record.linked and each.name != chat["machine"])
    return sorted(usable, key=lambda each: not each.link)


def _may(ctx: Context, chat: Chat, method: Method[Any, Any]) -> bool:
    try:
        callers.check_method(ctx.connection.caller, method, over_link=ctx.connection.over_link)
        if machine := ctx.connection.services.fleet.get(chat["machine"]):
            needed = methods.INFO if method is view_methods.MOVE_START else method
            machine.check_capability(needed.capability)
    except AcpmuxError:
        return False
    return True


def _can_call_off(services: Services, chat: Chat) -> bool:
    move = services.mover.last_move(chat["sessionId"])
    return bool(move and services.mover.is_moving(chat["sessionId"]) and move[0].can_call_off)


def surroundings(ctx: Context) -> object:
    """All that `available` reads, beside the chat and its move."""
    machines = [(each.name, each.record.linked) for each in ctx.connection.services.fleet.machines.values()]
    has_shell = ctx.connection.shell is not None
    return ctx.connection.caller, has_shell, machines, ctx.host.config.last_good().default_provider


def available(ctx: Context, chat: Chat) -> list[ActionId]:
    """From a summary alone, so that a list of every machine's chats can have them."""
    services, status, is_local = ctx.connection.services, chat["status"], chat["machine"] == link.LOCAL
    reachable = status != "unreachable" and "transferredTo" not in chat
    settled = reachable and status != "moving"
    movable = settled and not services.mover.is_moving(chat["sessionId"])
    can_make_one = is_local and not services.fleet.machines and ctx.host.config.last_good().default_provider
    applies: dict[ActionId, object] = {
        "cancel": reachable and status in ("running", "waiting"),
        "resume": settled and (status == "failed" or (status == "closed" and chat["queued"]) or chat.get("heldFrom")),
        "take_over": settled and chat.get("managers") and not chat["held"],
        "hand_back": settled and chat["held"],
        "move": movable and (_destinations(services, chat) or can_make_one),
        "bring_back": movable and not is_local,
        "call_off": _can_call_off(services, chat),
        "model": settled and chat["model"],
        "mode": settled and chat["mode"],
        "policy": settled,
        "diff": reachable,
        "shell": reachable,
        "fork": movable,
        "rename": settled,
        "folder": movable and status not in ("running", "waiting"),
        "variables": settled and is_local and ctx.connection.shell,
        "stop": settled and status != "closed",
        "remove": "transferredTo" in chat or (status != "moving" and not services.mover.is_moving(chat["sessionId"])),
    }
    return [which for which, does in applies.items() if does and _may(ctx, chat, _ACTIONS[which][1])]


def move(chat: Chat, params: Json, *asks: Ask, confirm: Label | None = None) -> Action:
    if chat["status"] in ("running", "waiting"):
        after = _choice(_label("choice.after_turn", "After this turn"), {"when": "after_turn"})
        interrupt = _choice(_label("choice.interrupt", "Interrupt"), {"when": "interrupt"})
        asks = (*asks, _pick(_label("ask.when", "The chat is busy. When should it move?"), [after, interrupt]))
    # A turn that begins while the menu is open is waited for.
    params = {"chat": chat["sessionId"], "when": "after_turn"} | params
    return _action("bring_back" if params.get("back") else "move", params, *asks, confirm=confirm)


def land_elsewhere(chat: Chat, params: Json, way: WayOut) -> Action:
    """Bring Back again, with these parameters, to where nothing can conflict."""
    if way["path"]:
        ask = _write(_label("ask.landing", "A new or empty folder to land in"), "path", way["path"])
        action = move(chat, params | {"worktree": False}, ask)
        return {**action, "label": _label("action.land_in_folder", "Land in another folder")}
    action = move(chat, params | {"worktree": True, "path": None})
    return {**action, "label": _label("action.land_in_worktree", "Land in a worktree")}


def _move_away(services: Services, chat: Chat) -> Action:
    if not (machines := _destinations(services, chat)):
        warning = _label(
            "confirm.create", "There is no other machine, so your provider makes one. That may cost money."
        )
        return move(chat, {"create": True}, confirm=warning)
    if len(machines) == 1:
        return move(chat, {"target": machines[0].name})
    choices = [_choice(_label(None, m.name), {"target": m.name}, "" if m.link else "unreachable") for m in machines]
    return move(chat, {}, _pick(_label("ask.machine", "To which machine?"), choices))


def shell(machine: str, cwd: str) -> Action:
    return _action("shell", {"machine": machine, "cwd": cwd})


def restore(kept_id: str, machine: str) -> Action:
    return _action("restore", {"id": kept_id, "target": machine})


def _setting(which: ActionId, chat: Chat, pickers: Sequence[Picker]) -> Action:
    choices = [
        _choice(
            _label(None, f"{picker['label']}: {each['label']}" if which == "option" else each["label"]),
            {"values": {picker["key"]: each["value"]}},
            each["description"],
            current=each["value"] == picker["value"],
        )
        for picker in pickers
        for each in picker["choices"]
    ]
    return _action(which, {"sessionId": chat["sessionId"]}, _pick(_label(f"ask.{which}", which.title()), choices))


def _described(services: Services, which: ActionId, chat: Chat) -> Action:
    on_chat = {"sessionId": chat["sessionId"]}
    match which:
        case "move":
            return _move_away(services, chat)
        case "bring_back":
            return move(chat, {"back": True})
        case "call_off":  # which is a move to where it is
            return _action(which, {"chat": chat["sessionId"], "target": chat["machine"]})
        case "take_over" | "hand_back":
            return _action(which, on_chat | {"held": which == "take_over"})
        case "shell":
            return shell(chat["machine"], chat["cwd"])
        case "rename":
            return _action(which, on_chat, _write(_label("ask.name", "New name"), "name", chat["name"]))
        case "folder":
            ask = _write(_label("ask.folder", "The folder that it works in from now on"), "values.cwd", chat["cwd"])
            return _action(which, on_chat, ask)
        case "remove":
            warning = _label("confirm.remove", "This deletes the chat and its history for good, on every machine.")
            return _action(which, on_chat, confirm=warning)
    return _action(which, on_chat)


def listed(ctx: Context, chat: Chat, pickers: Sequence[Picker]) -> list[Action]:
    ids = available(ctx, chat)
    actions = []
    for which in _ACTIONS:
        if which == "option" or which in _OWN_PICKERS:
            fitting = [
                p for p in pickers if p["choices"] and which == (p["key"] if p["key"] in _OWN_PICKERS else "option")
            ]
            if fitting and "policy" in ids:
                actions.append(_setting(which, chat, fitting))
        elif which in ids:
            actions.append(_described(ctx.connection.services, which, chat))
    return actions
