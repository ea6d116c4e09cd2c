"""Turns that the agent begins by itself, as when a background job ends or a timer fires.

No request waits on such a turn, so its start and end are read from the agent's signs. Where it gives none, output
begins the turn and silence ends it.
"""

from __future__ import annotations

import asyncio
import os
import time
from contextlib import suppress

from msgspec.structs import replace

from acpmux.agents import activity, faults
from acpmux.chats import turn_events as on
from acpmux.chats import usage
from acpmux.chats.change import Change
from acpmux.chats.chat import Chat
from acpmux.chats.tool_calls import OpenToolCalls
from acpmux.chats.turn import State
from acpmux.store.config import Config, ConfigFile
from acpmux.store.prompts import OWN_PREFIX
from acpmux.wire.text import visible

OUTPUT = ("agent_message_chunk", "agent_thought_chunk", "tool_call", "plan")
"""The updates that show a model at work. The others can be housekeeping, or late news of earlier work."""

_PAUSE_SECONDS = 2
_QUIET_SECONDS = 30
_LOST_SIGN_SECONDS = 3600
_TEXT_CHARS = 200


def _new_id() -> str:
    return OWN_PREFIX + os.urandom(12).hex()


def see_output(change: Change) -> None:
    """Call this before the output is logged, so that it falls inside the turn that it begins."""
    if change.state.awaits_output:
        change.apply(on.OutputSeen(_new_id(), change.now))


def see_signs(change: Change, signs: list[activity.Sign]) -> None:
    for sign in signs:
        match sign:
            case activity.Activity(working=True):
                change.apply(on.WorkReported(_new_id()))
            case activity.Activity():
                change.apply(on.RestReported(change.now))
            case activity.Background():
                change.apply(on.BackgroundBegun(replace(sign, text=visible(sign.text[:_TEXT_CHARS]))))
            case activity.Over(key):
                change.apply(on.BackgroundEnded(key))
            case activity.Outcome() if change.state.turn and change.state.turn.own:
                _take_outcome(change, sign)


def _take_outcome(change: Change, outcome: activity.Outcome) -> None:
    record = change.record
    if outcome.usage:
        change.update(spent=usage.after_turn(record.spent, {"result": {"usage": outcome.usage}}))
    if outcome.error:
        change.apply(on.TurnSpoiled(faults.from_error(record.agent, outcome.error, record.mcp_servers).summary()))


def patience(state: State, config: Config, *, in_tool_call: bool) -> float | None:
    """How many seconds of silence end the turn. None when silence cannot end it."""
    if not state.turn or not state.turn.own or state.requests:
        return None
    if state.activity == "working":
        return _LOST_SIGN_SECONDS
    if state.turn.cancelling:  # within the grace, or an agent that did stop would be restarted
        return min(_PAUSE_SECONDS, config.cancel_grace_seconds / 2)
    if in_tool_call:
        return config.idle_sleep_seconds
    if state.queue and not state.paused:
        return _PAUSE_SECONDS
    return min(_QUIET_SECONDS, config.idle_sleep_seconds)


async def end_when_silent(chat: Chat, config: ConfigFile, tool_calls: OpenToolCalls) -> None:
    """Runs for as long as the agent is ready."""

    def allowed() -> float | None:
        if not chat.state.turn or not chat.state.turn.own:  # first, since this runs at every change
            return None
        return patience(chat.state, config.last_good(), in_tool_call=bool(tool_calls))

    def end(change: Change) -> None:
        if allowed() is not None:  # a full disk can have delayed this
            change.apply(on.SilenceExpired(change.now))
            tool_calls.see(change.events[0])

    async def changed_from(seconds: float) -> None:
        await chat.watchers.until(lambda: allowed() != seconds)

    while True:
        await chat.watchers.until(lambda: allowed() is not None)
        if (seconds := allowed()) is None:
            continue
        remaining = chat.progress.active_at + seconds - time.time()
        if remaining <= 0:
            await chat.insist(end)
            continue
        with suppress(TimeoutError):
            async with asyncio.timeout(min(remaining, seconds)):
                await changed_from(seconds)
