"""Picks from `action_table` the actions that a caller can run on a chat now."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from acpmux.daemon import callers
from acpmux.daemon.context import Context
from acpmux.daemon.views import file_rules, rule_views
from acpmux.daemon.views.action_forms import Form, ask_to_pick, make_choice, make_label
from acpmux.daemon.views.action_table import ACTIONS, Situation, describe
from acpmux.wire import link, methods
from acpmux.wire.display.actions import Action, ActionId
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods import Method
from acpmux.wire.methods.rules import Rule
from acpmux.wire.methods.views import Picker
from acpmux.wire.results import Chat
from acpmux.wire.table import Route

_NAMED_SETTINGS = ("model", "mode", "policy")
"""Each of these settings has an action of its own. All others share the action `option`."""


def surroundings(ctx: Context) -> object:
    """All that `available` reads, beside the chat and its move. When this changes, any chat's actions may have."""
    machines = [(machine.name, machine.record.linked) for machine in ctx.services.fleet.machines.values()]
    has_shell = ctx.connection.shell is not None
    return ctx.connection.caller, has_shell, machines, ctx.host.config.last_good().default_provider


def _situation(ctx: Context, chat: Chat) -> Situation:
    mover = ctx.services.mover
    machines = ctx.services.fleet.machines.values()
    others = [machine for machine in machines if machine.record.linked and machine.name != chat["machine"]]
    others.sort(key=lambda machine: not machine.link)
    in_move = mover.is_moving(chat["sessionId"])
    last_move = mover.last_move(chat["sessionId"])
    is_only_machine = chat["machine"] == link.LOCAL and not machines
    return Situation(
        chat,
        in_move=in_move,
        can_call_off=bool(in_move and last_move and last_move[0].can_call_off),
        destinations={machine.name: bool(machine.link) for machine in others},
        can_make_machine=is_only_machine and bool(ctx.host.config.last_good().default_provider),
        has_shell=ctx.connection.shell is not None,
    )


def _may_call(ctx: Context, chat: Chat, method: Method[Any, Any]) -> bool:
    """Whether the caller may call a method, and the chat's machine is new enough for it."""
    try:
        callers.check_method(ctx.connection.caller, method, over_link=ctx.connection.over_link)
        machine = ctx.services.fleet.get(chat["machine"])
        if machine:
            # A method that this daemon answers needs only the basic methods there.
            needed = methods.INFO if method.route is Route.HERE else method
            machine.check_capability(needed.capability)
    except AcpmuxError:
        return False
    return True


def available(ctx: Context, chat: Chat) -> list[ActionId]:
    """The ids of the actions that apply. This needs only a summary, so a list of every machine's chats can have it."""
    now = _situation(ctx, chat)
    return [which for which, action in ACTIONS.items() if action.applies(now) and _may_call(ctx, chat, action.method)]


def _action_for(picker: Picker) -> ActionId:
    return picker["key"] if picker["key"] in _NAMED_SETTINGS else "option"


def _setting_form(which: ActionId, now: Situation, pickers: Sequence[Picker]) -> Form:
    choices = []
    for picker in pickers:
        for choice in picker["choices"]:
            text = f"{picker['label']}: {choice['label']}" if which == "option" else choice["label"]
            params = {"values": {picker["key"]: choice["value"]}}
            is_current = choice["value"] == picker["value"]
            choices.append(make_choice(make_label(None, text), params, choice["description"], current=is_current))
    return Form(now.on_chat(), [ask_to_pick(make_label(f"ask.{which}", which.title()), choices)])


def _rules_of(ctx: Context, chat_id: str) -> list[Rule]:
    """A chat's rules. Those in files are known without a call only for a chat of this machine."""
    own = ctx.roster.chats.get(chat_id)
    return rule_views.for_chat(ctx, ctx.any_chat(chat_id)) + (file_rules.for_own_chat(own) if own else [])


def _rules_form(rules: list[Rule]) -> Form:
    choices = [
        make_choice(make_label(None, f"{rule['effect']} {rule['pattern']}"), {"rule": rule["id"]}, rule["scope"])
        for rule in rules
    ]
    question = make_label("ask.rule", "These rules hold for this chat. Pick one to remove it.")
    warning = make_label("confirm.rule", "This removes the rule wherever it holds.")
    return Form({}, [ask_to_pick(question, choices)], warning)


def listed(ctx: Context, chat: Chat, pickers: Sequence[Picker]) -> list[Action]:
    """The actions that apply, each with all that a front end needs to run it. `pickers` are the chat's settings."""
    now = _situation(ctx, chat)
    ids = available(ctx, chat)
    can_change_settings = "policy" in ids
    actions = []
    for which, declared in ACTIONS.items():
        if which in (*_NAMED_SETTINGS, "option"):
            fitting = [picker for picker in pickers if picker["choices"] and _action_for(picker) == which]
            if fitting and can_change_settings:
                actions.append(describe(which, _setting_form(which, now, fitting)))
        elif which == "rules":
            held = _rules_of(ctx, chat["sessionId"]) if "add_rule" in ids else []
            if held:
                actions.append(describe(which, _rules_form(held)))
        elif which in ids:
            actions.append(describe(which, declared.form(now)))
    return actions
