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

from acpmux.agents.reports import activity, faults
from acpmux.chats import turn_events as on
from acpmux.chats.attention import usage
from acpmux.chats.change import Change
from acpmux.chats.chat import Chat
from acpmux.chats.process.tool_calls import OpenToolCalls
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


def see_signs(change: Change, signs: list[activity.Sign], resets_at: float | None = None) -> None:
    """`resets_at` is when the agent last said that its usage limit resets."""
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
            case activity.Timers(listed):
                see_signs(change, _differences(change.state, listed))
            case activity.Outcome() if change.state.turn and change.state.turn.own:
                _take_outcome(change, sign, resets_at)


def _differences(state: State, listed: list[activity.Background]) -> list[activity.Sign]:
    def is_among(timer: activity.Background, others: list[activity.Background]) -> bool:
        # By its time too, since a list can give a timer an id that it did not have when it was set.
        return any(timer.key == each.key or (timer.due and timer.due == each.due) for each in others)

    known = [each for each in state.background if each.kind == "timer"]
    gone = [activity.Over(each.key) for each in known if not is_among(each, listed)]
    return [*gone, *(each for each in listed if not is_among(each, known))]


def _take_outcome(change: Change, outcome: activity.Outcome, resets_at: float | None) -> None:
    record = change.record
    if outcome.usage:
        change.update(spent=usage.after_turn(record.spent, {"result": {"usage": outcome.usage}}))
    if outcome.error:
        error = faults.from_error(record.agent, outcome.error, record.mcp_servers, resets_at)
        change.apply(on.TurnSpoiled(error.summary()))


def _is_unaccounted(state: State) -> bool:
    """The agent answered its prompt, and has not said that it stopped working."""
    return not state.turn and state.activity == "working"


def _silence_limit(state: State, config: Config, *, in_tool_call: bool) -> float:
    """How many seconds of silence end an own turn."""
    if state.activity == "working":
        return _LOST_SIGN_SECONDS
    if state.turn and state.turn.cancelling:  # within the grace, or an agent that did stop would be restarted
        return min(_PAUSE_SECONDS, config.cancel_grace_seconds / 2)
    if in_tool_call:
        return config.idle_sleep_seconds
    if state.queue and not state.paused:
        return _PAUSE_SECONDS
    return min(_QUIET_SECONDS, config.idle_sleep_seconds)


async def judge_silence(chat: Chat, config: ConfigFile, tool_calls: OpenToolCalls) -> None:
    """End an own turn that has gone silent, and begin one for an agent that goes straight on after a turn.

    It runs for as long as the agent is ready.
    """

    def allowed() -> float | None:
        """How many seconds of silence call for either. None while no silence does."""
        state = chat.state
        if _is_unaccounted(state):
            return _PAUSE_SECONDS
        if state.turn and state.turn.own and not state.requests:
            return _silence_limit(state, config.last_good(), in_tool_call=bool(tool_calls))
        return None

    def act(change: Change) -> None:
        if _is_unaccounted(change.state):
            change.apply(on.WorkReported(_new_id()))
        elif allowed() is not None:  # a full disk can have delayed this
            change.apply(on.SilenceExpired(change.now))
            tool_calls.see(change.events[0])

    async def changed_from(seconds: float) -> None:
        await chat.watchers.until(lambda: allowed() != seconds)

    while chat.state.phase == "ready":
        seconds = allowed()
        if seconds is None:
            await chat.watchers.until(lambda: allowed() is not None)
        elif (remaining := chat.progress.active_at + seconds - time.time()) <= 0:
            await chat.change_until_stored(act)
        else:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(remaining, seconds)):
                    await changed_from(seconds)
