"""Takes in the settings that an agent reports, and undoes one with which it would stop asking.

An agent changes its own mode when a plan is approved, and for a slash command, which another agent may have sent. Such
a change stands only if the agent still asks with it, if the policy is `approve-all`, or if the person chose it.
It never stands where a deny or ask rule would then not hold.
"""

from __future__ import annotations

from acpmux.agents.catalog import Spec
from acpmux.agents.offer import AgentCapabilities, Value
from acpmux.chats import turn_events as on
from acpmux.chats.change import Change
from acpmux.chats.chat import Chat
from acpmux.chats.requests import rule_modes
from acpmux.wire import framing
from acpmux.wire.framing import Json

UNDO_PREFIX = "undo-"
"""How the id of a request that undoes a setting begins. The setting's key comes last."""
_CHOSEN_IN = "lastingOptionChosenIn"


def show(change: Change, offer: AgentCapabilities) -> None:
    """Stores what the agent has now, and the mode and model that lists show."""
    change.offer = offer
    change.update(shown_mode=offer.value("mode"), shown_model=offer.value("model"))


def restart_agent(change: Change, reason: str, why: str) -> None:
    """Ends the agent's process and its turn, if any. The next prompt starts it again. `why` is a clause."""
    if change.state.turn:
        change.note(reason, f"The turn is cancelled, since {why}. Send a prompt to go on.")
        change.apply(on.CancelAsked())
    change.apply(on.RestartAsked())


def expect_mode_change(chat: Chat, change: Change) -> None:
    """Records that the person chose an option such as "Yes, and accept edits", and so the mode that follows."""
    if change.state.turn:
        change.offer = AgentCapabilities(chat.offer.data | {_CHOSEN_IN: change.state.turn.prompt_id})


def absorb(chat: Chat, change: Change, spec: Spec | None, source: Json, pushed: dict[str, Value]) -> None:
    """Takes in the settings in an update or a response. `pushed` holds those that the daemon is just now setting."""
    before = change.offer or chat.offer
    offer = before.absorbing(source)
    if offer.data == before.data:
        return
    show(change, offer)
    if not change.state.serving:
        return  # a starting agent shows its defaults, which must not replace what was chosen
    for key in dict.fromkeys([*change.record.settings, "mode"]):
        value = offer.value(key)
        if value is None or value == change.record.settings.get(key):
            continue
        if not spec or not spec.stops_asking(key, value):
            _keep(change, key, value)
            continue
        skips_rule = rule_modes.skipped_rule(chat, spec, key, value) is not None
        if change.record.policy == "approve-all" and not skips_rule:
            _keep(change, key, value)
        elif value == before.value(key) or value == pushed.get(key):
            continue  # it is being undone already, or `settings.push` stores it
        elif _was_chosen(change, offer) and not skips_rule:
            change.offer = AgentCapabilities(offer.data | {_CHOSEN_IN: None})
            _keep(change, key, value)
            change.log("setting_changed", {"key": key, "value": value})
        else:
            _undo(change, spec, offer, key, may_be_chosen=not skips_rule)


def _keep(change: Change, key: str, value: Value) -> None:
    change.update(settings=change.record.settings | {key: value})


def _was_chosen(change: Change, offer: AgentCapabilities) -> bool:
    turn = change.state.turn
    return change.record.policy != "deny-all" and turn is not None and offer.data.get(_CHOSEN_IN) == turn.prompt_id


def _undo(change: Change, spec: Spec, offer: AgentCapabilities, key: str, *, may_be_chosen: bool) -> None:
    record = change.record
    value = offer.value(key)
    _keep(change, key, record.settings.get(key, spec.asking_modes[0]) if key == "mode" else record.settings[key])
    earlier = change.record.settings[key]
    message = f"{spec.name} set {key} to {value}, with which it acts without asking, so it is set back to {earlier}."
    if may_be_chosen and record.policy != "deny-all":
        message += f" To choose that yourself, run `acpmux set {record.name} {key}={value}`."
    change.note("setting.undone", message)
    method, params = offer.request(key, earlier)
    request_id = f"{UNDO_PREFIX}{change.progress.last_seq}-{key}"
    change.tell_agent(framing.request(request_id, method, {"sessionId": record.agent_session, **params}))


def take_undo_answer(chat: Chat, change: Change, response: Json) -> None:
    """An agent that does not take the earlier setting back is restarted, since each start makes it ask."""
    key = str(response["id"]).split("-", 2)[-1]
    earlier = change.record.settings.get(key)
    if earlier is None:
        return
    offer = (change.offer or chat.offer).choosing(key, earlier)
    if isinstance(response.get("result"), dict):
        offer = offer.absorbing(response["result"])
    if response.get("error") is None and offer.value(key) == earlier:
        show(change, offer)
    else:
        restart_agent(change, "setting.undone", f"{change.record.agent} did not set {key} back, and is restarted")
