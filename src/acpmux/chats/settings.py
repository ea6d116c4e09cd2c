"""A chat's policy, mode, model and options: how the person changes them, and how the agent is told."""

from __future__ import annotations

import asyncio

from acpmux.agents import catalog
from acpmux.agents.asking import limits
from acpmux.agents.catalog import Spec
from acpmux.agents.offer import AgentCapabilities, Value, choices
from acpmux.chats import own_settings
from acpmux.chats import turn_events as on
from acpmux.chats.change import Change
from acpmux.chats.chat import Chat
from acpmux.chats.requests import open_requests, policy_limit, rule_modes
from acpmux.chats.requests.judgements import Judgements, Unjudged
from acpmux.chats.running_agent import RunningAgent
from acpmux.store.config import POLICIES, Config
from acpmux.wire import framing
from acpmux.wire.errors import AcpmuxError, did_you_mean, invalid
from acpmux.wire.results import Policy

_ANSWER_SECONDS = 60


def parse_policy(value: Value) -> Policy:
    """The policy that the person typed, in any letter case."""
    for policy in POLICIES:
        if policy == str(value).lower():
            return policy
    raise invalid(f"{value} is not a policy. {did_you_mean(str(value), [*POLICIES])}")


def offers_mode(offer: AgentCapabilities, mode: Value | None) -> bool:
    return any(choice["value"] == mode for choice in choices(offer.option("mode") or {}))


async def push(chat: Chat, link: RunningAgent, key: str, value: Value) -> None:
    """Has the agent take a setting, and stores it as chosen."""
    key, value = chat.offer.parse(key, value)
    # The request is sent even if the setting seems to be in force, since a resumed agent need not report it.
    method, params = chat.offer.request(key, value)
    link.pushed_settings[key] = value
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            await link.ask(method, {"sessionId": chat.record.agent_session, **params})
    except TimeoutError:
        raise AcpmuxError("timeout", f"{chat.record.agent} did not answer {method}.", retryable=True) from None
    finally:
        link.pushed_settings.pop(key, None)
    with chat.change(synced=chat.state.serving) as change:
        change.update(settings=change.record.settings | {key: value})
        own_settings.show(change, chat.offer.choosing(key, value))
        change.log("setting_changed", {"key": key, "value": value})


async def awake(chat: Chat) -> RunningAgent:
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
    """Makes a setting that the person chose, and wakes the agent for it."""
    key, value = chat.offer.parse(key, value)  # a typing mistake need not wake the agent
    link = await awake(chat)
    spec = catalog.specs(config).get(chat.record.agent)
    if spec and chat.record.policy == "deny-all" and spec.stops_asking(key, value):
        cause = f"With {key}={value}, {spec.name} acts without asking, so deny-all would not hold."
        raise AcpmuxError(limits.REASON, f"{cause} First run `acpmux set {chat.name} policy=ask`.")
    skipped = rule_modes.skipped_rule(chat, spec, key, value) if spec else None
    if skipped:
        cause = f"With {key}={value}, {chat.record.agent} acts without asking, so the rule {skipped} would not hold."
        raise AcpmuxError(limits.REASON, f"{cause} First remove the deny and ask rules that `acpmux rule ls` lists.")
    await push(chat, link, key, value)
    await review_requests(chat, config)


async def review_requests(chat: Chat, config: Config) -> None:
    """Lets the rules and the policy answer the open requests, after one of them or the mode has changed."""
    _keep_asking(chat, config)
    judgements = Judgements()
    while chat.state.requests:
        try:
            with chat.change() as change:
                for request in chat.state.requests:
                    shown = open_requests.shown(chat, request)
                    open_requests.apply_policy(chat, change, config, request, shown, judgements)
            return
        except Unjudged as unjudged:
            await judgements.make(unjudged)


def _keep_asking(chat: Chat, config: Config) -> None:
    """Takes a running agent out of a mode in which a new deny or ask rule would not hold."""
    spec = catalog.specs(config).get(chat.record.agent) if chat.state.phase == "ready" else None
    if not spec:
        return
    asking = dict(spec.asking_options)
    if spec.asking_modes:
        asking["mode"] = spec.asking_modes[0]
    for key, value in asking.items():
        present = chat.record.settings.get(key)
        skipped = None if present is None else rule_modes.skipped_rule(chat, spec, key, present)
        if not skipped:
            continue
        message = f"{key} is now {value}, so that {spec.name} asks and the rule {skipped} holds."
        if spec.mode_lasts_turn and chat.state.turn:
            message += f" The running turn keeps its mode. To end it, run `acpmux cancel {chat.name}`."
        with chat.change() as change:
            _give(chat, change, key, value)
            own_settings.show(change, chat.offer.choosing(key, value))
            change.note("policy.narrowed", message)


def _to_change(chat: Chat, spec: Spec, policy: Policy) -> dict[str, Value]:
    """The settings that the agent must be given for `policy`, and does not have."""
    stored = chat.record.settings
    policy = rule_modes.policy_for_modes(chat, policy)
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
    """Stores a setting, and tells a running agent in the same commit.

    Otherwise a crash of the daemon could leave the agent in a mode that does not ask.
    """
    change.update(settings=change.record.settings | {key: value})
    if change.state.phase in ("off", "stopping"):
        own_settings.show(change, (change.offer or chat.offer).choosing(key, value))
    elif change.state.phase == "ready":
        method, params = chat.offer.request(key, value)
        params["sessionId"] = chat.record.agent_session
        change.tell_agent(framing.request(f"{key}-{change.progress.last_seq}", method, params))


def _end_what_escapes(chat: Chat, change: Change, spec: Spec | None, changes: dict[str, Value]) -> None:
    """Ends the agent or its turn, if either would go on in a way that the policy in `change` does not allow."""
    policy = change.record.policy
    limit = policy_limit.of_running_agent(chat, spec)
    if limit.excludes(policy):
        why = limit.explained(chat.record.agent, policy)
        change.note(limits.REASON, f"{why} So it was stopped. {policy_limit.way_to_go_on(chat.name, limit)}")
        change.apply(on.StopAsked())
        return
    if not spec:
        return
    if spec.has_overrides and (policy == "deny-all") != (chat.record.policy == "deny-all"):
        # An agent reads its hooks when it starts, and keeps what it was allowed "always" until it ends.
        reason = "policy.narrowed" if policy == "deny-all" else "policy.widened"
        own_settings.restart_agent(change, reason, f"{spec.name} must restart to enter or leave deny-all")
        return
    mode = chat.offer.value("mode")
    leaves_wide_mode = "mode" in changes and policy != "approve-all" and mode and spec.stops_asking("mode", mode)
    if leaves_wide_mode and spec.mode_lasts_turn:
        # Cancelling the turn is not enough. Even a subagent that has finished would do its next task in the old mode.
        why = f"{spec.name} and its subagents would stay in the mode {mode}, and act without asking"
        own_settings.restart_agent(change, "policy.narrowed", why)


async def set_policy(chat: Chat, config: Config, policy: Policy) -> None:
    """Sets the policy, forgets what was allowed "always", and takes the agent out of a mode in which it would not ask.

    An agent for which the policy does not hold is stopped, and does not start again under it.
    """
    spec = catalog.specs(config).get(chat.record.agent)
    changes = _to_change(chat, spec, policy) if spec else {}
    with chat.change() as change:
        change.update(policy=policy, always_allowed=[])
        change.log("setting_changed", {"key": "policy", "value": policy})
        _end_what_escapes(chat, change, spec, changes)
        for key, value in changes.items():
            _give(chat, change, key, value)
    await review_requests(chat, config)
    for key, value in changes.items():
        if chat.state.phase in ("starting", "ready"):
            await push(chat, await awake(chat), key, value)


async def forget_memory(chat: Chat, value: Value) -> None:
    """Gives up the agent's memory, which is the way out when the agent crashes each time that it loads it."""
    if str(value).lower() != "transcript":
        raise invalid("memory can only be set to transcript, which gives up the agent's own memory.")
    await chat.watchers.until(lambda: chat.state.phase != "stopping")
    if chat.state.phase != "off":
        raise AcpmuxError("chat.busy", f"Its agent is running. First run `acpmux stop {chat.record.name}`.")
    with chat.change() as change:
        change.update(agent_session=None)
        change.log("setting_changed", {"key": "memory", "value": "transcript"})
