"""From a new agent process to a ready one: initialize, open its session, and make its settings."""

from __future__ import annotations

from acpmux.agents import opening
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
from acpmux.chats.requests import policy_limit
from acpmux.store.own_sessions import OwnSessions
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json, dig
from acpmux.wire.home import Home

# Only what the daemon can honour with nobody attached, which leaves out fs and terminal. Offering `plan`,
# `subagents` or compaction would change what agents send into updates that most editors cannot take.
_CAPABILITIES = {
    "elicitation": {"form": {}, "url": {}},
    "session": {"notices": {}, "configOptions": {"boolean": {}}},
}
# "Log in", and Codex's "another process has it open": the memory is still there, so it must not be given up.
_MEMORY_IS_BLOCKED = (-32000, 401, -32600)


async def shake_hands(chat: Chat, link: AgentLink, spec: Spec) -> None:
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
    record, offer = chat.record, chat.offer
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
        params["systemPrompt"] = {"mode": "append", "content": [{"type": "text", "text": mcp_server.INTRODUCTION}]}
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
    error = faults.from_error(chat.record.agent, response["error"], chat.record.mcp_servers)
    if dig(response, "error", "code") in _MEMORY_IS_BLOCKED:
        raise error
    return error.message


def _take_session(chat: Chat, change: Change, session: str) -> None:
    change.update(agent_session=session, fork_of=None)
    change.writes.append(lambda: OwnSessions(chat.db.connection).add(session))


async def _fork(chat: Chat, link: AgentLink, params: Json) -> str | None:
    """Here and not in a run of its own, so that the agent is under the new chat's keeper and in its sandbox."""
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
    params, lost = _session_params(chat, spec), None
    if chat.record.agent_has_memory and not (lost := await _reopen(chat, link, spec, params)):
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
    """At the first start a wrong setting is an error. Later it must not lock the person out of the chat."""
    _drop_what_would_not_ask(chat, spec)
    # The model first, since it decides which modes and options there are.
    for key, value in sorted(chat.record.settings.items(), key=lambda item: item[0] != "model"):
        try:
            await settings.push(chat, link, key, value)
        except AcpmuxError as error:
            if not chat.record.has_started or error.reason not in ("validation.invalid", "agent.error"):
                raise
            with chat.change(synced=False) as change:
                change.update(settings={name: kept for name, kept in change.record.settings.items() if name != key})
                change.note("setting.lost", f"{key} could not be set to {value} again. {error.message}")
    for key, value in spec.asking_options.items():
        if key not in chat.record.settings and chat.offer.option(key):
            await settings.push(chat, link, key, value)
    asking = spec.mode_for(chat.record.policy, None)
    if "mode" in chat.record.settings or not asking:
        return
    if settings.offers_mode(chat.offer, asking):
        await settings.push(chat, link, "mode", asking)
    elif chat.record.policy != "approve-all":
        remedy = f"Or name a mode in which it asks, as asking_modes under [agents.{spec.name}] in config.toml."
        limit = Limit("approve-all", f"it has no mode named {asking}, and may act without asking", remedy)
        raise policy_limit.refusal(chat.record, limit)


def _was_ever_set(chat: Chat, key: str) -> bool:
    return any(event.data["key"] == key for event in chat.rows.log.scan(1, kinds=("setting_changed",)))


def _drop_what_would_not_ask(chat: Chat, spec: Spec) -> None:
    """The person may choose a mode that allows more than the policy, unless that is deny-all.

    A stored mode that was never set is only the one that the agent began in, before it was made to ask.
    """
    record = chat.record
    wider = [key for key, value in record.settings.items() if spec.stops_asking(key, value)]
    for key in wider if record.policy != "approve-all" else []:
        if record.policy == "deny-all" or not _was_ever_set(chat, key):
            with chat.change(synced=False) as change:
                change.update(settings={name: kept for name, kept in change.record.settings.items() if name != key})
                why = f"{spec.name} would act without asking, and the policy is {record.policy}"
                change.note("setting.lost", f"{key} is no longer {record.settings[key]}, since {why}.")
