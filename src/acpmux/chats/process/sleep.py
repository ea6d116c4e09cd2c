"""Puts an idle agent to sleep, unless something goes on in it that would end with its process."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress

from acpmux.agents.reports import faults
from acpmux.agents.reports.activity import Background
from acpmux.chats import turn
from acpmux.chats import turn_events as on
from acpmux.chats.change import Change
from acpmux.chats.chat import Chat
from acpmux.chats.process.agent_link import AgentLink
from acpmux.store.config import ConfigFile
from acpmux.wire.text import visible

_FIRST_LOOK_SECONDS = 2
"""The wait before an idle agent's processes are listed. That takes milliseconds, which quick turns should not pay."""
_NEXT_LOOK_SECONDS = 15
_TITLE_CHARS = 200
_MOST_NAMED = 20


def _commands(chat: Chat) -> list[str]:
    """The command lines of the agent's background jobs, made safe to show."""
    if not chat.agent:
        return []
    jobs = chat.agent.background_commands()
    return [visible(faults.without_secrets(command, chat.record.mcp_servers)) for command in jobs]


def _at_most(texts: list[str]) -> list[str]:
    if len(texts) <= _MOST_NAMED:
        return texts
    return [*texts[:_MOST_NAMED], f"{len(texts) - _MOST_NAMED} more"]


def would_end(chat: Chat) -> list[str]:
    """The timers, subagents and commands that end if the agent does."""
    texts = []
    if chat.state.serving:
        for work in chat.state.background:
            if work.returns:
                texts.append(f"{work.text}, until a prompt wakes the agent")
            elif work.kind != "job":  # the stored jobs can be stale, so they are listed afresh below
                texts.append(work.text)
    return texts + _at_most(_commands(chat))


def _jobs(chat: Chat, link: AgentLink) -> tuple[Background, ...]:
    """The background commands and open tool calls that keep the agent awake now."""
    texts = [f"the command {command}" for command in _commands(chat)]
    for call in link.intake.tool_calls.values():
        title = str(call.get("title", ""))[:_TITLE_CHARS]
        texts.append(visible(f"the tool call {title}".strip()))
    return tuple(Background("job", text, text) for text in _at_most(texts))


def _is_idle(chat: Chat) -> bool:
    return not chat.state.turn and not chat.state.requests


async def _look(chat: Chat, link: AgentLink) -> None:
    """Store what keeps the agent awake, so that clients on any machine can show it."""
    checked = on.BackgroundChecked(_jobs(chat, link), time.time())

    def store(change: Change) -> None:
        change.apply(checked)
        if not change.state.background:
            # The idle time begins anew, since an agent often goes on with a job's result and needs time to begin.
            change.touch()

    state_after, _ = turn.step(chat.state, checked)
    if state_after != chat.state:
        await chat.change_until_stored(store)


async def _rest(chat: Chat, seconds: float) -> None:
    """Wait for this long, or until the agent does anything."""
    active_at = chat.progress.active_at
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await chat.watchers.until(lambda: chat.progress.active_at != active_at)


async def when_idle(chat: Chat, link: AgentLink, config: ConfigFile) -> None:
    """Put the agent to sleep once it has had nothing to do for `idle_sleep_seconds`. This runs while it is ready."""
    looked_at = 0.0
    while chat.state.phase == "ready":
        await chat.watchers.until(lambda: _is_idle(chat))
        limit = config.last_good().idle_sleep_seconds
        active_at = chat.progress.active_at
        if looked_at < active_at:
            next_look = active_at + min(limit, _FIRST_LOOK_SECONDS)
        elif chat.state.background:
            next_look = looked_at + min(limit, _NEXT_LOOK_SECONDS)
        else:
            next_look = active_at + limit
        remaining = next_look - time.time()
        if remaining > 0:
            await _rest(chat, min(remaining, limit))
        elif _is_idle(chat):
            looked_at = time.time()
            await _look(chat, link)
            if not chat.state.background and looked_at >= chat.progress.active_at + limit:
                await chat.change_until_stored(lambda change: change.apply(on.IdleExpired()))
