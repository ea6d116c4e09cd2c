"""A chat as clients see it."""

from __future__ import annotations

from acpmux.agents.offer import choices, key_of
from acpmux.chats import managers
from acpmux.chats.attention import needs
from acpmux.chats.chat import Chat
from acpmux.chats.process import real_session
from acpmux.wire import results
from acpmux.wire.link import LOCAL


def summary(chat: Chat) -> results.Chat:
    """The chat as it stands in a list of chats."""
    record = chat.record
    mode = record.settings.get("mode")
    shown: results.Chat = {
        "sessionId": chat.id,
        "name": record.name,
        "machine": LOCAL,
        "cwd": record.cwd,
        "agent": record.agent,
        "status": chat.status,
        "policy": record.policy,
        "mode": mode if isinstance(mode, str) else record.shown_mode,
        "model": record.shown_model,
        "title": record.title,
        "spawnedBy": record.spawned_by,
        "startedBy": record.started_by,
        "held": managers.is_taken_over(chat),
        "managers": managers.managers(chat),
        "heldMail": record.held_mail,
        "heldFrom": record.guarded,
        "queued": len(chat.state.queue),
        "pending": len(chat.state.requests),
        "draft": record.draft,
        "memory": record.memory,
        "tags": record.tags,
        "lastSeq": chat.progress.last_seq,
        "createdAt": record.created_at,
        "activeAt": chat.progress.active_at,
        "error": chat.error,
        "remoteOrigin": record.origin is not None,
        "scratch": record.scratch,
        "sandboxed": record.sandboxed,
    }
    if chat.status == "idle" and chat.state.background:
        shown["awake"] = [work.text for work in chat.state.background]
    if chat.status == "idle" and chat.state.subagents:
        shown["subagents"] = chat.state.subagents
    if record.project:
        shown["project"] = record.project
    if record.elders:
        shown["elders"] = record.elders
    if chat.status == "running" and chat.state.setting_up:
        shown["settingUp"] = True
    if chat.untrusted_file:
        shown["untrustedFile"] = chat.untrusted_file
    if record.base:
        shown["base"] = record.base
    working_in = real_session.folder(record)
    if working_in != record.cwd:
        shown["workingIn"] = working_in
    if not chat.whereabouts.is_owned:
        shown["transferredTo"] = chat.whereabouts.machine_name
        shown.update({"queued": 0, "error": None, "heldMail": 0, "heldFrom": []})
    needs.describe(shown, record)
    return shown


def detail(chat: Chat) -> results.ChatDetail:
    """The summary, with the agent's settings, session and process, as `acpmux info` shows it."""
    settings: list[results.Setting] = []
    for option in chat.offer.options:
        values = [choice["value"] for choice in choices(option)]
        settings.append({"key": key_of(option), "value": option["currentValue"], "choices": values})
    return {
        **summary(chat),  # type: ignore[typeddict-item]  # mypy wants the optional key `advice` too
        "settings": settings,
        "agentSessionId": chat.record.real_session,
        "agentPid": chat.agent.pid if chat.agent else None,
    }
