"""A chat's policy, mode, model and options: changing them, and keeping them true over restarts."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from acpmux.agents import catalog
from acpmux.agents.asking import limits
from acpmux.agents.catalog import Spec
from acpmux.agents.offer import AgentCapabilities, Value, choices
from acpmux.chats import turn_events as on
from acpmux.chats.change import Change
from acpmux.chats.chat import Chat
from acpmux.chats.requests import open_requests, policy_limit
from acpmux.store.config import POLICIES, Config
from acpmux.wire import framing
from acpmux.wire.errors import AcpmuxError, did_you_mean, invalid
from acpmux.wire.framing import Json
from acpmux.wire.results import Policy

if TYPE_CHECKING:
    from acpmux.chats.process.agent_link import AgentLink

_ANSWER_SECONDS = 60


def parse_policy(value: Value) -> Policy:
    for policy in POLICIES:
        if policy == str(value).lower():
            return policy
    raise invalid(f"{value} is not a policy. {did_you_mean(str(value), [*POLICIES])}")


def _adopt(change: Change, offer: AgentCapabilities) -> None:
    change.offer = offer
    change.update(shown_mode=offer.value("mode"), shown_model=offer.value("model"))
    # While starting, an agent shows its defaults, which must not replace what was chosen.
    if change.state.serving:
        now = {key: value for key in (*change.record.settings, "mode") if (value := offer.value(key)) is not None}
        change.update(settings=change.record.settings | now)


def absorb(chat: Chat, change: Change, source: Json) -> None:
    """Take in the settings that an agent reports. It changes its own mode, for one, when a plan is approved."""
    before = change.offer or chat.offer
    if (offer := before.absorbing(source)).data != before.data:
        _adopt(change, offer)


def offers_mode(offer: AgentCapabilities, mode: Value | None) -> bool:
    return any(choice["value"] == mode for choice in choices(offer.option("mode") or {}))


async def push(chat: Chat, link: AgentLink, key: str, value: Value) -> None:
    """Have the agent take a setting, and store it as chosen."""
    key, value = chat.offer.parse(key, value)
    # Sent even if it seems to be in force: a resumed agent need not report what it has.
    method, params = chat.offer.request(key, value)
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            await link.ask(method, {"sessionId": chat.record.agent_session, **params})
    except TimeoutError:
        raise AcpmuxError("timeout", f"{chat.record.agent} did not answer {method}.", retryable=True) from None
    with chat.change(synced=chat.state.serving) as change:
        change.update(settings=change.record.settings | {key: value})
        _adopt(change, chat.offer.choosing(key, value))
        change.log("setting_changed", {"key": key, "value": value})


async def awake(chat: Chat) -> AgentLink:
    """The chat's agent, started if need be."""
    if chat.state.phase != "ready" and not chat.state.wanted:
        chat.apply(on.WakeAsked())
    await chat.watchers.until(lambda: chat.state.phase == "ready" or not chat.state.wanted)
    if chat.state.phase == "ready" and chat.agent:
        return chat.agent
    if chat.state.failure:
        raise AcpmuxError(**chat.state.failure)
    raise AcpmuxError("agent.stopped", f"{chat.record.name} was stopped while its agent started.", retryable=True)


async def choose(chat: Chat, config: Config, key: str, value: Value) -> None:
    key, value = chat.offer.parse(key, value)  # a typing mistake need not wake the agent
    link = await awake(chat)
    spec = catalog.specs(config).get(chat.record.agent)
    if spec and chat.record.policy == "deny-all" and spec.stops_asking(key, value):
        cause = f"With {key}={value}, {spec.name} acts without asking, so deny-all would not hold."
        raise AcpmuxError(limits.REASON, f"{cause} First run `acpmux set {chat.name} policy=ask`.")
    await push(chat, link, key, value)
    _review_requests(chat, config)


def _review_requests(chat: Chat, config: Config) -> None:
    if chat.state.requests:
        with chat.change() as change:
            for request in chat.state.requests:
                open_requests.apply_policy(change, config, request, open_requests.shown(chat, request))


def _to_change(chat: Chat, spec: Spec, policy: Policy) -> dict[str, Value]:
    """The settings that the agent must be given for `policy`, and does not have."""
    stored = chat.record.settings
    wanted: dict[str, Value] = {}
    if policy != "approve-all":
        wanted |= {key: value for key, value in spec.asking_options.items() if chat.offer.option(key)}
    mode = spec.mode_for(policy, str(stored["mode"]) if stored.get("mode") else None)
    if mode and offers_mode(chat.offer, mode):
        wanted["mode"] = mode
    is_running = chat.state.phase == "ready"
    return {
        key: value
        for key, value in wanted.items()
        if value != stored.get(key) or (is_running and value != chat.offer.value(key))
    }


def _give(chat: Chat, change: Change, key: str, value: Value) -> None:
    change.update(settings=change.record.settings | {key: value})
    if chat.state.phase == "off":
        change.offer = (change.offer or chat.offer).choosing(key, value)
    elif chat.state.phase == "ready":  # or after a crash it would stay in a mode that does not ask
        method, params = chat.offer.request(key, value)
        params["sessionId"] = chat.record.agent_session
        change.tell_agent(framing.request(f"{key}-{change.progress.last_seq}", method, params))


async def set_policy(chat: Chat, config: Config, policy: Policy) -> None:
    """This also ends standing allowances, and leaves a mode in which the agent would not ask.

    An agent for which the policy does not hold is stopped, and does not start again under it.
    """
    spec = catalog.specs(config).get(chat.record.agent)
    changes = _to_change(chat, spec, policy) if spec else {}
    limit = policy_limit.of_running_agent(chat, spec)
    left_mode = chat.offer.value("mode") if "mode" in changes and policy != "approve-all" else None
    with chat.change() as change:
        change.update(policy=policy, always_allowed=[])
        change.log("setting_changed", {"key": "policy", "value": policy})
        for key, value in changes.items():
            _give(chat, change, key, value)
        if limit.excludes(policy):
            why = limit.explained(chat.record.agent, policy)
            change.note(limits.REASON, f"{why} So it was stopped. {policy_limit.way_to_go_on(chat.name, limit)}")
            change.apply(on.StopAsked())
        elif spec and spec.mode_lasts_turn and left_mode and spec.stops_asking("mode", left_mode) and chat.state.turn:
            why = f"{spec.name} would stay in the mode {left_mode} until its end, and act without asking"
            change.note("policy.narrowed", f"The turn is cancelled, since {why}. Send a prompt to go on.")
            change.apply(on.CancelAsked())
    _review_requests(chat, config)
    for key, value in changes.items():
        if chat.state.phase in ("starting", "ready"):
            await push(chat, await awake(chat), key, value)


async def forget_memory(chat: Chat, value: Value) -> None:
    """The way out for an agent that crashes whenever it loads its memory."""
    if str(value).lower() != "transcript":
        raise invalid("memory can only be set to transcript, which gives up the agent's own memory.")
    await chat.watchers.until(lambda: chat.state.phase != "stopping")
    if chat.state.phase != "off":
        raise AcpmuxError("chat.busy", f"Its agent is running. First run `acpmux stop {chat.record.name}`.")
    with chat.change() as change:
        change.update(agent_session=None)
        change.log("setting_changed", {"key": "memory", "value": "transcript"})
