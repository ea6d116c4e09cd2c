"""Policies: which one is in force, what "always" covers, and with which option a request is answered."""

from __future__ import annotations

import json
from typing import Any

from acpmux.agents.catalog import Spec
from acpmux.chats.requests.matching.actions import EDITS, paths_in
from acpmux.chats.requests.matching.verdicts import Verdict
from acpmux.store.chats import Record
from acpmux.store.config import POLICIES
from acpmux.wire.framing import Json, dig
from acpmux.wire.results import Option, Policy


def is_wider(policy: Policy, than: Policy) -> bool:
    return POLICIES.index(policy) > POLICIES.index(than)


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
    subject = _mcp_tool(tool_call) or (kind in EDITS and paths_in(tool_call))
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


def in_force(record: Record, spec: Spec | None) -> Policy:
    """The chat's policy, or the wider one that the person approved by choosing the agent's mode."""
    of_mode = spec.mode_policies.get(str(record.settings.get("mode"))) if spec else None
    if of_mode and record.policy != "deny-all" and is_wider(of_mode, record.policy):
        return of_mode
    return record.policy


def with_always(verdict: Verdict, record: Record, tool_call: Json) -> Verdict:
    """Allows the very request that the person has allowed "always", unless a deny or ask rule has a say."""
    may_allow = verdict.effect == "ask" and not verdict.is_restricted
    if may_allow and record.always_allowed and fingerprint(tool_call) in record.always_allowed:
        return Verdict("allow", "The same request was always allowed in this chat.")
    return verdict


def pick(options: list[Option], *kinds: str) -> Option | None:
    """The first option of the first of these kinds that there is. An option's id and place mean nothing."""
    return next((option for kind in kinds for option in options if option["kind"] == kind), None)


def revocable(options: list[Option], tool_call: Json) -> list[Option]:
    """Leaves out the options after which the agent would never ask about such a call again.

    No narrower policy could take that back. `allow --always` still works, since the daemon then keeps the allowance.
    """
    if tool_call.get("kind") == "switch_mode" or not pick(options, "allow_once"):
        return options
    return [option for option in options if option["kind"] != "allow_always"]


def outcome(option: Option | None) -> dict[str, Any]:
    """ACP's response that selects the option, or that cancels the request if there is none."""
    chosen = {"outcome": "selected", "optionId": option["optionId"]} if option else {"outcome": "cancelled"}
    return {"outcome": chosen}


def denial(options: list[Option]) -> dict[str, Any]:
    """ACP's response that denies a request, for this once if the agent offers that."""
    return outcome(pick(options, "reject_once", "reject_always"))
