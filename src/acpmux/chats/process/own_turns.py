"""Turns that the agent begins by itself, as when a background job ends or a timer fires.

No request waits on such a turn, so its start and end are read from the agent's signs of activity. For an agent that
gives no signs, output begins the turn and silence ends it.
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
from acpmux.chats.process import hidden_failures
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
_REST_SIGN_SECONDS = 0.5
_TEXT_CHARS = 200


def _new_id() -> str:
    return OWN_PREFIX + os.urandom(12).hex()


def see_output(change: Change) -> None:
    """Begin an own turn if output is new work. Call this before logging the output, so that it is inside that turn."""
    if change.state.awaits_output:
        change.apply(on.OutputSeen(_new_id(), change.now))


def see_signs(change: Change, signs: list[activity.Sign], resets_at: float | None = None) -> None:
    """Apply the agent's signs of activity to the chat. `resets_at` is when it last said that its usage limit resets."""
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
                see_signs(change, _timer_changes(change.state, listed))
            case activity.TurnOutcome() if change.state.turn and change.state.turn.own:
                _take_outcome(change, sign, resets_at)


def begin_if_still_working(change: Change) -> None:
    """Begin an own turn for an agent that has answered its prompt and has not said that it stopped working.

    Claude Code goes straight on like this when a background job ended during its reply. Call this in the change that
    ends the prompt's turn, so that no client sees the chat idle in between.
    """
    if not change.state.turn and change.state.activity == "working":
        change.apply(on.WorkReported(_new_id()))


class AnswerDelay:
    """Leaves a prompt's answer unread for a moment, until the agent has said whether it goes on working.

    Claude Code says that it rests just after it answers. If the answer were stored alone, an empty own turn would
    follow every prompt, and the chat would still show `running` when `send` returns.
    """

    def __init__(self) -> None:
        self._give_up_at: float | None = None

    def must_wait(self, state: State, lines: list[bytes]) -> bool:
        """Whether these lines answer the running prompt, and the agent's sign of rest may yet follow."""
        if not state.turn or state.activity != "working":
            return False
        is_answered = hidden_failures.reports_success(lines, state.turn.prompt_id)
        if is_answered and not any(map(activity.may_say_rest, lines)):
            self._give_up_at = self._give_up_at or time.monotonic() + _REST_SIGN_SECONDS
            if time.monotonic() < self._give_up_at:
                return True
        self._give_up_at = None
        return False


def _is_among(timer: activity.Background, others: list[activity.Background]) -> bool:
    # The time is compared too, since a list can give a timer an id that it did not have when it was set.
    return any(timer.key == other.key or (timer.due and timer.due == other.due) for other in others)


def _timer_changes(state: State, listed: list[activity.Background]) -> list[activity.Sign]:
    """The signs that turn the timers known so far into those that the agent has listed."""
    known = [work for work in state.background if work.kind == "timer"]
    ended = [activity.Over(timer.key) for timer in known if not _is_among(timer, listed)]
    begun = [timer for timer in listed if not _is_among(timer, known)]
    return [*ended, *begun]


def _take_outcome(change: Change, outcome: activity.TurnOutcome, resets_at: float | None) -> None:
    """Count an own turn's tokens, and fail it if its model failed."""
    record = change.record
    if outcome.usage:
        change.update(spent=usage.after_turn(record.spent, {"result": {"usage": outcome.usage}}))
    if outcome.error:
        error = faults.from_error(record.agent, outcome.error, record.mcp_servers, resets_at)
        change.apply(on.TurnSpoiled(error.summary()))


def _silence_limit(state: State, config: Config, *, in_tool_call: bool) -> float | None:
    """How many seconds of silence end the running own turn. None if there is no such turn, or a request is open."""
    if not state.turn or not state.turn.own or state.requests:
        return None
    if state.activity == "working":
        return _LOST_SIGN_SECONDS
    if state.turn.cancelling:
        # The turn must end within the grace period, or an agent that did stop would be restarted.
        return min(_PAUSE_SECONDS, config.cancel_grace_seconds / 2)
    if in_tool_call:
        return config.idle_sleep_seconds
    if state.queue and not state.paused:
        return _PAUSE_SECONDS
    return min(_QUIET_SECONDS, config.idle_sleep_seconds)


async def judge_silence(chat: Chat, config: ConfigFile, tool_calls: OpenToolCalls) -> None:
    """End each own turn that has gone silent. This runs for as long as the agent is ready."""

    def limit() -> float | None:
        if not chat.state.turn or not chat.state.turn.own:
            return None  # this is asked at every change, so the config is read only when it matters
        return _silence_limit(chat.state, config.last_good(), in_tool_call=bool(tool_calls))

    def end_turn(change: Change) -> None:
        # A full disk can delay this change until the turn is over.
        if limit() is not None:
            change.apply(on.SilenceExpired(change.now))
            tool_calls.see(change.events[0])

    async def limit_changes_from(seconds: float) -> None:
        await chat.watchers.until(lambda: limit() != seconds)

    while chat.state.phase == "ready":
        seconds = limit()
        if seconds is None:
            await chat.watchers.until(lambda: limit() is not None)
            continue
        remaining = chat.progress.active_at + seconds - time.time()
        if remaining <= 0:
            await chat.change_until_stored(end_turn)
            continue
        with suppress(TimeoutError):
            async with asyncio.timeout(min(remaining, seconds)):
                await limit_changes_from(seconds)
