"""Which actions apply to a chat now, and how each is run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from acpmux.daemon import callers
from acpmux.daemon.context import Context
from acpmux.daemon.services import Services
from acpmux.daemon.views.action_forms import (
    ACTIONS,
    ask_to_pick,
    ask_to_write,
    make_action,
    make_choice,
    make_label,
    move,
    shell,
)
from acpmux.machines.machine import Machine
from acpmux.wire import link, methods
from acpmux.wire.actions import Action, ActionId
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods import Method
from acpmux.wire.methods import views as view_methods
from acpmux.wire.methods.views import Picker
from acpmux.wire.results import Chat
from acpmux.wire.summaries import working_folder

_OWN_PICKERS = ("model", "mode", "policy")


def _destinations(services: Services, chat: Chat) -> list[Machine]:
    machines = services.fleet.machines.values()
    usable = (each for each in machines if each.record.linked and each.name != chat["machine"])
    return sorted(usable, key=lambda each: not each.link)


def _may(ctx: Context, chat: Chat, method: Method[Any, Any]) -> bool:
    try:
        callers.check_method(ctx.connection.caller, method, over_link=ctx.connection.over_link)
        if machine := ctx.services.fleet.get(chat["machine"]):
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
    machines = [(each.name, each.record.linked) for each in ctx.services.fleet.machines.values()]
    has_shell = ctx.connection.shell is not None
    return ctx.connection.caller, has_shell, machines, ctx.host.config.last_good().default_provider


def available(ctx: Context, chat: Chat) -> list[ActionId]:
    """From a summary alone, so that a list of every machine's chats can have them."""
    services, status, is_local = ctx.services, chat["status"], chat["machine"] == link.LOCAL
    reachable = status != "unreachable" and "transferredTo" not in chat
    settled = reachable and status != "moving"
    movable = settled and not services.mover.is_moving(chat["sessionId"])
    can_make_one = is_local and not services.fleet.machines and ctx.host.config.last_good().default_provider
    applies: dict[ActionId, object] = {
        "cancel": reachable and (status in ("running", "waiting") or chat.get("subagents")),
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
    return [which for which, does in applies.items() if does and _may(ctx, chat, ACTIONS[which][1])]


def _move_away(services: Services, chat: Chat) -> Action:
    if not (machines := _destinations(services, chat)):
        warning = make_label(
            "confirm.create", "There is no other machine, so your provider makes one. That may cost money."
        )
        return move(chat, {"create": True}, confirm=warning)
    if len(machines) == 1:
        return move(chat, {"target": machines[0].name})
    choices = [
        make_choice(make_label(None, m.name), {"target": m.name}, "" if m.link else "unreachable") for m in machines
    ]
    return move(chat, {}, ask_to_pick(make_label("ask.machine", "To which machine?"), choices))


def _setting(which: ActionId, chat: Chat, pickers: Sequence[Picker]) -> Action:
    choices = [
        make_choice(
            make_label(None, f"{picker['label']}: {each['label']}" if which == "option" else each["label"]),
            {"values": {picker["key"]: each["value"]}},
            each["description"],
            current=each["value"] == picker["value"],
        )
        for picker in pickers
        for each in picker["choices"]
    ]
    return make_action(
        which, {"sessionId": chat["sessionId"]}, ask_to_pick(make_label(f"ask.{which}", which.title()), choices)
    )


def _described(services: Services, which: ActionId, chat: Chat) -> Action:
    on_chat = {"sessionId": chat["sessionId"]}
    match which:
        case "move":
            return _move_away(services, chat)
        case "bring_back":
            return move(chat, {"back": True})
        case "call_off":  # which is a move to where it is
            return make_action(which, {"chat": chat["sessionId"], "target": chat["machine"]})
        case "take_over" | "hand_back":
            return make_action(which, on_chat | {"held": which == "take_over"})
        case "shell":
            return shell(chat["machine"], working_folder(chat))
        case "rename":
            return make_action(which, on_chat, ask_to_write(make_label("ask.name", "New name"), "name", chat["name"]))
        case "folder":
            ask = ask_to_write(
                make_label("ask.folder", "The folder that it works in from now on"), "values.cwd", chat["cwd"]
            )
            return make_action(which, on_chat, ask)
        case "remove":
            warning = make_label("confirm.remove", "This deletes the chat and its history for good, on every machine.")
            return make_action(which, on_chat, confirm=warning)
    return make_action(which, on_chat)


def listed(ctx: Context, chat: Chat, pickers: Sequence[Picker]) -> list[Action]:
    ids = available(ctx, chat)
    actions = []
    for which in ACTIONS:
        if which == "option" or which in _OWN_PICKERS:
            fitting = [
                p for p in pickers if p["choices"] and which == (p["key"] if p["key"] in _OWN_PICKERS else "option")
            ]
            if fitting and "policy" in ids:
                actions.append(_setting(which, chat, fitting))
        elif which in ids:
            actions.append(_described(ctx.services, which, chat))
    return actions
