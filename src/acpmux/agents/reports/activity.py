"""Reads the signs by which an agent says that it works, rests, or has something going on between turns.

ACP version 1 has no word for any of that, so each agent has its own. A frame shows whose signs it carries, so they are
also read from an agent that runs under another name. An agent that gives none is judged by its output alone.
"""

from __future__ import annotations

import re
import time
from typing import Any, Literal

from msgspec import Struct

from acpmux.agents.reports import cron, quota
from acpmux.wire.framing import Json, dig
from acpmux.wire.text import visible

CLAUDE_MESSAGE = "_claude/sdkMessage"
"""The notification in which Claude Code's adapter passes on the messages that the catalog asks for."""

COPILOT_TIMER = "Scheduled #"
"""How the only chunk of plain text begins that is also a sign."""

_HOUR = 3600
_DAY = 24 * _HOUR
_UNIT_SECONDS = {"d": _DAY, "h": _HOUR, "m": 60, "s": 1}
_LATE_SECONDS = 120
"""How long after its time a timer may still fire."""


class Background(Struct, frozen=True, omit_defaults=True):
    """Something that goes on in an agent between turns, and that would end with its process."""

    kind: Literal["timer", "subagent", "job"]
    key: str
    text: str
    due: float | None = None
    """When it fires, for a timer that fires once."""
    until: float | None = None
    """When it is taken to be over, if the agent never says so."""
    returns: bool = False
    """The agent sets it again whenever it loads its memory, and does not say so."""


class Over(Struct, frozen=True):
    """The `Background` with this key has ended."""

    key: str


class Timers(Struct, frozen=True):
    """All the timers that the agent has."""

    listed: list[Background]


class Activity(Struct, frozen=True):
    working: bool


class TurnOutcome(Struct, frozen=True):
    """What a prompt's response would have said, for work that has no prompt."""

    usage: Json = {}
    error: Json | None = None


Sign = Background | Over | Timers | Activity | TurnOutcome


def _timer(key: str, due: float, *, returns: bool) -> Background:
    when = time.strftime("%b %d at %H:%M %Z", time.localtime(due))
    return Background("timer", key, f"a timer for {when}", due, due + _LATE_SECONDS, returns)


class Claude:
    _TOKENS = (
        ("input_tokens", "inputTokens"),
        ("output_tokens", "outputTokens"),
        ("cache_read_input_tokens", "cachedReadTokens"),
        ("cache_creation_input_tokens", "cachedWriteTokens"),
    )
    _CRON_LIFE = 30 * _DAY

    @classmethod
    def in_message(cls, message: Any) -> list[Sign]:
        if dig(message, "subtype") == "session_state_changed":
            return [Activity(message.get("state") != "idle")]
        # When it goes straight on after a cancelled or failed turn, its state does not change, and only this shows it.
        if dig(message, "subtype") == "status" and message.get("status") == "requesting":
            return [Activity(True)]
        if dig(message, "type") != "result":
            return []
        counts = {ours: dig(message, "usage", theirs) for theirs, ours in cls._TOKENS}
        usage = {key: count for key, count in counts.items() if type(count) is int}
        error = None
        if message.get("is_error"):
            error = {"code": message.get("api_error_status"), "message": message.get("result") or "the model failed"}
        return [TurnOutcome(usage | {"totalTokens": sum(usage.values())}, error)]

    @classmethod
    def in_update(cls, update: Json, now: float) -> list[Sign]:
        answer = dig(update, "_meta", "claudeCode", "toolResponse")
        if not isinstance(answer, dict):
            return []
        match dig(update, "_meta", "claudeCode", "toolName"):
            case "ScheduleWakeup":  # each one replaces the last
                due = quota.seconds_of(answer.get("scheduledFor"))
                if not due or answer.get("stopped"):
                    return [Over("wakeup")]
                return [_timer("wakeup", due, returns=False)]
            case "CronCreate":
                return [cls._cron(answer, now)]
            case "CronList" if isinstance(answer.get("jobs"), list):
                return [Timers([cls._cron(job, now) for job in answer["jobs"] if isinstance(job, dict)])]
            case "CronDelete":
                return [Over(f"cron {answer.get('id')}")]
        return []

    @classmethod
    def _cron(cls, job: Json, now: float) -> Background:
        key, due = f"cron {job.get('id')}", quota.seconds_of(job.get("nextFireAt"))
        if due and not job.get("recurring"):
            return _timer(key, due, returns=True)
        life = quota.seconds_of(job.get("maxAgeMs")) or cls._CRON_LIFE
        return Background("timer", key, f"a timer ({job.get('humanSchedule')})", until=now + life, returns=True)


class Codex:
    @classmethod
    def in_update(cls, update: Json, now: float) -> list[Sign]:
        match dig(update, "_meta", "codex", "threadStatus", "type"):
            case "systemError":
                return [TurnOutcome(error={"message": "the model failed"}), Activity(False)]
            case str(status):
                return [Activity(status == "active")]
        match update.get("rawInput"):
            case {"agentThreadId": str(thread), "agentPath": str(path), "activityKind": kind} if path != "/root":
                text = f"the subagent {path.rpartition('/')[2]}"
                if kind in ("completed", "interrupted"):
                    return [Over(thread)]
                # A message to a subagent looks the same whether or not it sets it to work.
                return [Background("subagent", thread, text, until=now + (_DAY if kind == "started" else _HOUR))]
            case {"agentsStates": dict(states)}:
                return [cls._older_subagent(thread, dig(state, "status"), now) for thread, state in states.items()]
        return []

    @staticmethod
    def _older_subagent(thread: str, status: Any, now: float) -> Sign:
        """With older models, a subagent's end is reported only if the model asks after it."""
        if status in ("pendingInit", "running"):
            return Background("subagent", thread, "a subagent", until=now + _HOUR)
        return Over(thread)


class Copilot:
    """Copilot tells of a timer only in its reply to `/after` or `/every`."""

    _SCHEDULED = re.compile(r"Scheduled #(\d+) (.{1,100}?) → .*\nRun /(after|every) to manage scheduled prompts", re.S)

    @classmethod
    def in_update(cls, update: Json, now: float) -> list[Sign]:
        text = dig(update, "content", "text")
        if update.get("sessionUpdate") != "agent_message_chunk" or not isinstance(text, str):
            return []
        found = cls._SCHEDULED.match(text)
        if not found:
            return []
        number, when, command = found.groups()
        key = f"schedule {number}"
        if command == "after" and re.fullmatch(r"after( \d{1,4}[dhms])+", when):
            delay = sum(int(part[:-1]) * _UNIT_SECONDS[part[-1]] for part in when.split()[1:])
            return [_timer(key, now + delay, returns=False)]
        life = _DAY if command == "after" else 30 * _DAY
        return [Background("timer", key, f"a timer ({visible(when)})", until=now + life)]


class Qwen:
    """Qwen Code tells of a timer in the result of its tool, and gives its time only as a cron expression."""

    _ONE_SHOT = re.compile(r"Scheduled one-shot task \w+ \(([^()]{1,200})\)")

    @classmethod
    def in_update(cls, update: Json, now: float) -> list[Sign]:
        if update.get("status") != "completed":
            return []
        match dig(update, "_meta", "toolName"), str(update.get("rawOutput"))[:100].split(maxsplit=2):
            case "cron_create", ["Scheduled", job, schedule]:
                one_shot = cls._ONE_SHOT.search(str(update.get("content")))
                due = cron.next_time(one_shot[1], now) if one_shot else None
                if due:
                    return [_timer(f"cron {job}", due, returns=False)]
                return [Background("timer", f"cron {job}", f"a timer {visible(schedule)}", until=now + 7 * _DAY)]
            case "cron_delete", ["Cancelled", job]:
                return [Over(f"cron {job}")]
        return []


def in_update(update: Json, now: float) -> list[Sign]:
    return [sign for agent in (Claude, Codex, Copilot, Qwen) for sign in agent.in_update(update, now)]


def may_say_rest(line: bytes) -> bool:
    """A quick test of a frame that is not yet parsed. It is true for every sign that the agent has stopped working."""
    return b'"idle"' in line
