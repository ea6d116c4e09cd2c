"""Policies: which permission requests are answered without the person, and with which option."""

from __future__ import annotations

import json
import re
from typing import Any, Literal

from acpmux.chats.requests.edit_checks import EditChecks
from acpmux.store.chats import Record
from acpmux.store.config import POLICIES
from acpmux.wire.display import tool_text
from acpmux.wire.framing import Json, dig
from acpmux.wire.results import Option, Policy

Verdict = Literal["allow", "deny"]

_READS = ("read", "search", "think")
_EDITS = ("edit", "delete", "move")
_PATH_KEY = re.compile(r"(path|file|filename|dir|directory)s?$|^(source|src|destination|dest|target|from|to)$", re.I)


def is_wider(policy: Policy, than: Policy) -> bool:
    return POLICIES.index(policy) > POLICIES.index(than)


def _paths(tool_call: Json) -> list[str]:
    """Every path that a call names. ACP makes locations and diffs optional, so its input is searched too."""
    named: list[Any] = [*tool_text.paths(tool_call)]
    given = tool_call.get("rawInput")
    if isinstance(given, dict):
        for key, value in given.items():
            if _PATH_KEY.search(key):
                named += value if isinstance(value, list) else [value]
    return sorted({path for path in named if isinstance(path, str)})


def _mcp_tool(tool_call: Json) -> str | None:
    """The name of the MCP tool that is called, where Claude Code, Qwen Code or Codex gives it."""
    meta = tool_call.get("_meta")
    for name in (dig(meta, "claudeCode", "toolName"), dig(meta, "toolName")):
        if isinstance(name, str) and name.startswith("mcp__"):
            return name
    if dig(meta, "is_mcp_tool_call") is True:
        return f"mcp__{dig(tool_call, 'rawInput', 'server')}__{dig(tool_call, 'rawInput', 'tool')}"
    return None


def fingerprint(tool_call: Json) -> str:
    """What makes two requests the same one for `allow --always`: the MCP tool, the edited files, or the whole input."""
    kind = tool_call.get("kind")
    subject = _mcp_tool(tool_call) or (kind in _EDITS and _paths(tool_call))
    if subject:
        return json.dumps([kind, subject])
    given = tool_call.get("rawInput")
    title = tool_call.get("title")
    if isinstance(given, dict) and "command" in given:
        # A model words its description anew each time, and some agents use that as the title.
        given = {key: value for key, value in given.items() if key != "description"}
        title = None
    elif not given:  # Kimi's title is only "Bash", and the command is in the content
        given = tool_call.get("content")
    return json.dumps([kind, [title, given]], sort_keys=True)


def _stays_inside(tool_call: Json, record: Record, checks: EditChecks) -> bool:
    """An edit that does not say where it writes cannot be judged, so it is asked."""
    paths = _paths(tool_call)
    needed = 2 if tool_call["kind"] == "move" else 1
    return len(paths) >= needed and checks.are_plain(paths, record)


def verdict(record: Record, mode_policy: Policy | None, tool_call: Json, checks: EditChecks) -> Verdict | None:
    """The policy's answer to a request, or None if the person must be asked. Raises Unchecked.

    `mode_policy` is what the person approved by choosing the agent's mode.
    """
    policy = record.policy
    kind = tool_call.get("kind")
    if policy == "deny-all":
        return "deny"
    if mode_policy and is_wider(mode_policy, policy):
        policy = mode_policy
    allowed = (
        policy == "approve-all"
        or (policy != "ask" and kind in _READS)
        or (policy == "approve-edits" and kind in _EDITS and _stays_inside(tool_call, record, checks))
        or (record.always_allowed and fingerprint(tool_call) in record.always_allowed)
    )
    return "allow" if allowed else None


def pick(options: list[Option], *kinds: str) -> Option | None:
    """The first option of the first of these kinds that there is. An option's id and place mean nothing."""
    return next((option for kind in kinds for option in options if option["kind"] == kind), None)


def revocable(options: list[Option], tool_call: Json) -> list[Option]:
    """Leaves out the options after which the agent would never ask about an edit or a command again.

    No narrower policy could take that back. `allow --always` still works, since the daemon then remembers it.
    """
    is_mcp = dig(tool_call, "rawInput", "server") is not None  # Codex calls those "execute" too
    if tool_call.get("kind") not in (*_EDITS, "execute") or is_mcp or not pick(options, "allow_once"):
        return options
    return [option for option in options if option["kind"] != "allow_always"]


def outcome(option: Option | None) -> dict[str, Any]:
    """ACP's response that selects the option, or that cancels the request if there is none."""
    chosen = {"outcome": "selected", "optionId": option["optionId"]} if option else {"outcome": "cancelled"}
    return {"outcome": chosen}


def denial(options: list[Option]) -> dict[str, Any]:
    """ACP's response that denies a request, for this once if the agent offers that."""
    return outcome(pick(options, "reject_once", "reject_always"))
