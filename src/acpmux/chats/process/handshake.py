"""Makes a new agent process ready: initializes it, opens its session, and makes its settings."""

from __future__ import annotations

from acpmux.agents import opening
from acpmux.agents.asking import limits
from acpmux.agents.asking.limits import Limit
from acpmux.agents.catalog import Spec
from acpmux.agents.offer import AgentCapabilities
from acpmux.agents.reports import faults
from acpmux.chats import history, settings
from acpmux.chats.attention import usage
from acpmux.chats.change import Change
from acpmux.chats.chat import Chat
from acpmux.chats.process import mcp_server, real_session
from acpmux.chats.process.agent_link import AgentLink
from acpmux.chats.prompts import prefaces
from acpmux.chats.requests import policy_limit, rule_modes
from acpmux.store.own_sessions import OwnSessions
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json, dig
from acpmux.wire.home import Home

# The daemon offers only what it can honour with nobody attached, which leaves out fs and terminal. If it offered
# `plan`, `subagents` or compaction, agents would send updates that most editors cannot take.
_CAPABILITIES = {
    "elicitation": {"form": {}, "url": {}},
    "session": {"notices": {}, "configOptions": {"boolean": {}}},
}
# These error codes mean "log in" and, from Codex, "another process has the session open". The memory is still there,
# so the start fails and the memory is not given up.
_MEMORY_IS_BLOCKED = (-32000, 401, -32600)


async def shake_hands(chat: Chat, link: AgentLink, spec: Spec) -> None:
    """Do the whole handshake, and store what the agent can do. Raises if the chat cannot start."""
    hello = await opening.initialize(spec, link.ask, _CAPABILITIES)
    with chat.change(synced=False) as change:
        steers = dig(hello, "_meta", "steering", "supported") is True
        steering = {"steering": steers, "losesSteerOnDenial": spec.loses_steer_on_denial}
        reports = {"hidesFailures": bool(spec.endings), "quotaResetsAt": None}
        change.offer = AgentCapabilities(
            chat.offer.data | {"capabilities": hello.get("agentCapabilities"), **steering, **reports}
        )
        change.update(spent=usage.at_start(change.record.spent, running_totals=spec.running_token_totals))
    await _open_session(chat, link, spec)
    await _make_settings(chat, link, spec)


def _session_params(chat: Chat, spec: Spec) -> Json:
    """The parameters with which the session is made, loaded or forked. A note names what the agent cannot take."""
    record = chat.record
    offer = chat.offer
    params = opening.session_params(spec, real_session.session_folder(record), denies_all=record.policy == "deny-all")
    left_out = []
    for server in record.mcp_servers:
        transport = str(server.get("type", "stdio"))
        is_taken = spec.takes_stdio_mcp if transport == "stdio" else offer.can("mcpCapabilities", transport)
        if is_taken:
            params["mcpServers"].append(server)
        else:
            left_out.append(f"the MCP server {server.get('name')}")
    params["mcpServers"].append(mcp_server.server(Home()))
    if mcp_server.takes_system_prompt(offer):
        params["systemPrompt"] = {"mode": "append", "content": [{"type": "text", "text": prefaces.INTRODUCTION}]}
    if record.additional_directories and offer.can("sessionCapabilities", "additionalDirectories"):
        params["additionalDirectories"] = record.additional_directories
    elif record.additional_directories:
        left_out.append("additional folders")
    if left_out:
        _note(chat, "agent.unsupported", f"{spec.name} does not support {', '.join(left_out)}.")
    return params


def _note(chat: Chat, reason: str, message: str) -> None:
    with chat.change(synced=False) as change:
        change.note(reason, message)


async def _reopen(chat: Chat, link: AgentLink, spec: Spec, params: Json) -> str | None:
    """Load the agent's memory. Returns why it could not be, or None."""
    if chat.record.fork_of:
        return await _fork(chat, link, params)
    if not chat.record.agent_session and not chat.record.has_started:
        return "Only the history came from the earlier chat."
    if not chat.record.agent_session:
        return "It could not travel with the chat, or was given up on request."
    why = "It cannot load an earlier session."
    for method in opening.ways_to_load(chat.offer):
        response = await link.call(method, {"sessionId": chat.record.agent_session, **params})
        if response.get("error") is None:
            fault = await opening.memory_fault(spec, link.call, chat.offer, chat.record.agent_session)
            return fault.message if fault else None
        why = f"{_refusal(chat, response)} Its session was {chat.record.agent_session}."
    return why


def _refusal(chat: Chat, response: Json) -> str:
    """Why the agent refused to load or fork a session. Raises if its memory is only blocked for now."""
    error = faults.from_error(chat.record.agent, response["error"], chat.record.mcp_servers)
    if dig(response, "error", "code") in _MEMORY_IS_BLOCKED:
        raise error
    return error.message


def _take_session(chat: Chat, change: Change, session: str) -> None:
    change.update(agent_session=session, fork_of=None)
    change.writes.append(lambda: OwnSessions(chat.db.connection).add(session))


async def _fork(chat: Chat, link: AgentLink, params: Json) -> str | None:
    """Have the agent copy the session of the chat that this one was forked from. Returns why it could not, or None.

    This is part of the handshake, so that the agent does it under the new chat's keeper and in its sandbox.
    """
    if not chat.offer.can("sessionCapabilities", "fork"):
        return f"{chat.record.agent} cannot fork a session."
    response = await link.call("session/fork", {"sessionId": chat.record.fork_of, **params})
    if response.get("error") is not None:
        return _refusal(chat, response)
    session = dig(response, "result", "sessionId")
    if not isinstance(session, str) or session == chat.record.fork_of:
        return f"{chat.record.agent} answered session/fork with no new sessionId."
    with chat.change(synced=False) as change:
        _take_session(chat, change, session)
    return None


async def _open_session(chat: Chat, link: AgentLink, spec: Spec) -> None:
    """Load the agent's memory if it has any. Otherwise begin a session, with a transcript if memory was lost."""
    params = _session_params(chat, spec)
    lost = None
    if chat.record.agent_has_memory:
        lost = await _reopen(chat, link, spec, params)
        if not lost:
            return
    session = await opening.new_session(spec, link.ask, params)
    recap = await history.recap(chat) if lost else None
    with chat.change(synced=False) as change:
        _take_session(chat, change, session)
        change.update(agent_has_memory=False)
        if lost:
            change.update(memory="transcript", recap=recap)
            what = "is lost" if change.record.has_started else "is not copied"
            change.note("memory.lost", f"The agent's memory {what}, so it goes on from a transcript. {lost}")


async def _make_settings(chat: Chat, link: AgentLink, spec: Spec) -> None:
    """Give the agent the chat's settings, and put it in a mode that asks.

    At the first start a wrong setting is an error. Later it is dropped, so that it cannot lock the person out.
    """
    _drop_what_skips_rules(chat, spec)
    _drop_what_would_not_ask(chat, spec)
    # The model is set first, since it decides which modes and options there are.
    for key, value in sorted(chat.record.settings.items(), key=lambda item: item[0] != "model"):
        try:
            await settings.push(chat, link, key, value)
            _check_first_mode(chat, spec)
        except AcpmuxError as error:
            if not chat.record.has_started or error.reason not in ("validation.invalid", "agent.error"):
                raise
            with chat.change(synced=False) as change:
                _drop_setting(change, key, f"{key} could not be set to {value} again. {error.message}")
    for key, value in spec.asking_options.items():
        if key not in chat.record.settings and chat.offer.option(key):
            await settings.push(chat, link, key, value)
    asking = spec.mode_for(rule_modes.policy_for_modes(chat, chat.record.policy), None)
    if "mode" in chat.record.settings or not asking:
        return
    if settings.offers_mode(chat.offer, asking):
        await settings.push(chat, link, "mode", asking)
    elif chat.record.policy != "approve-all":
        remedy = f"Or name a mode in which it asks, as asking_modes under [agents.{spec.name}] in config.toml."
        limit = Limit("approve-all", f"it has no mode named {asking}, and may act without asking", remedy)
        raise policy_limit.refusal(chat.record, limit)


def _check_first_mode(chat: Chat, spec: Spec) -> None:
    """Refuse the mode that a new chat was given, if deny-all would not hold in it."""
    mode = chat.record.settings.get("mode")
    if not chat.record.has_started and chat.record.policy == "deny-all" and mode and spec.stops_asking("mode", mode):
        cause = f"In the mode {mode}, {spec.name} acts without asking, so deny-all would not hold."
        raise AcpmuxError(limits.REASON, f"{cause} Choose another mode or policy.")


def _drop_setting(change: Change, key: str, message: str) -> None:
    change.update(settings={name: value for name, value in change.record.settings.items() if name != key})
    change.note("setting.lost", message)


def _was_ever_set(chat: Chat, key: str) -> bool:
    changes = chat.rows.log.scan(1, kinds=("setting_changed",))
    # An imported event may lack the key.
    return any(event.kind == "setting_changed" and event.data.get("key") == key for event in changes)


def _drop_what_skips_rules(chat: Chat, spec: Spec) -> None:
    """Drop each stored setting under which a deny or ask rule would not hold, also one that the person chose."""
    for key, value in chat.record.settings.items():
        skipped = rule_modes.skipped_rule(chat, spec, key, value)
        if skipped:
            with chat.change(synced=False) as change:
                why = f"{spec.name} would act without asking, and the rule {skipped} would not hold"
                _drop_setting(change, key, f"{key} is no longer {value}: {why}.")


def _drop_what_would_not_ask(chat: Chat, spec: Spec) -> None:
    """Drop each stored setting under which the agent would act unasked, unless the person chose it.

    The person may choose a mode that allows more than the policy, except under deny-all. A stored mode that was never
    set is no such choice: it is the one that the agent began in, before it was made to ask.
    """
    record = chat.record
    if record.policy == "approve-all":
        return
    wider = [key for key, value in record.settings.items() if spec.stops_asking(key, value)]
    for key in wider:
        if key == "mode" and not record.has_started:  # The person gave it to `new`, and `_check_first_mode` judges it.
            continue
        if record.policy == "deny-all" or not _was_ever_set(chat, key):
            with chat.change(synced=False) as change:
                why = f"{spec.name} would act without asking, and the policy is {record.policy}"
                _drop_setting(change, key, f"{key} is no longer {record.settings[key]}, since {why}.")
