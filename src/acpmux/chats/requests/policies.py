"""Policies: which permission requests are answered without the person, and with which option."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any, Literal

from acpmux.agents import code_files
from acpmux.store.chats import Record
from acpmux.store.config import POLICIES
from acpmux.wire import tool_text
from acpmux.wire.framing import Json, dig
from acpmux.wire.results import Option, Policy

Verdict = Literal["allow", "deny"]

_READS = ("read", "search", "think")
_EDITS = ("edit", "delete", "move")
_PATH_KEY = re.compile(r"(path|file|filename|dir|directory)s?$|^(source|src|destination|dest|target|from|to)$", re.I)


def is_wider(policy: Policy, than: Policy) -> bool:
    return POLICIES.index(policy) > POLICIES.index(than)


def _paths(tool_call: Json) -> list[str]:
    named: list[Any] = [*tool_text.paths(tool_call)]
    if isinstance(given := tool_call.get("rawInput"), dict):  # ACP makes locations and diffs optional
        values = [value for key, value in given.items() if _PATH_KEY.search(key)]
        named += [path for value in values for path in (value if isinstance(value, list) else [value])]
    return sorted({path for path in named if isinstance(path, str)})


def _is_plain_edit(path: str, record: Record) -> bool:
    try:
        named = Path(os.path.normpath(os.path.join(record.cwd, os.path.expanduser(path))))
        target = Path(os.path.realpath(os.path.join(record.cwd, os.path.expanduser(path))))
        folders = [Path(os.path.realpath(folder)) for folder in (record.cwd, *record.additional_directories)]
        if named.is_relative_to(record.cwd) and code_files.is_listed(named.relative_to(record.cwd)):
            return False
        return any(target.is_relative_to(folder) and not code_files.runs_code(target, folder) for folder in folders)
    except (OSError, ValueError):  # what cannot be judged is asked
        return False


def fingerprint(tool_call: Json) -> str:
    """What makes two requests the same one, for `allow --always` with an agent that has no such option."""
    edits = tool_call.get("kind") in _EDITS and _paths(tool_call)
    given, title = tool_call.get("rawInput"), tool_call.get("title")
    if isinstance(given, dict) and "command" in given:  # a model words its description anew each time
        given, title = {key: value for key, value in given.items() if key != "description"}, None
    elif not given:  # Kimi's title is only "Bash", and the command is in the content
        given = tool_call.get("content")
    return json.dumps([tool_call.get("kind"), edits or [title, given]], sort_keys=True)


def _stays_inside(tool_call: Json, record: Record) -> bool:
    """An edit that does not say where it writes cannot be judged, so it is asked."""
    paths = _paths(tool_call)
    needed = 2 if tool_call["kind"] == "move" else 1
    return len(paths) >= needed and all(_is_plain_edit(path, record) for path in paths)


def verdict(record: Record, mode_policy: Policy | None, tool_call: Json) -> Verdict | None:
    """None means ask the person."""
    policy, kind = record.policy, tool_call.get("kind")
    if policy == "deny-all":
        return "deny"
    if mode_policy and is_wider(mode_policy, policy):
        policy = mode_policy
    allowed = (
        policy == "approve-all"
        or (policy != "ask" and kind in _READS)
        or (policy == "approve-edits" and kind in _EDITS and _stays_inside(tool_call, record))
        or (record.always_allowed and fingerprint(tool_call) in record.always_allowed)
    )
    return "allow" if allowed else None


def pick(options: list[Option], *kinds: str) -> Option | None:
    """The first option of the first of these kinds that there is. Ids mean nothing, and neither does order."""
    return next((option for kind in kinds for option in options if option["kind"] == kind), None)


def revocable(options: list[Option], tool_call: Json) -> list[Option]:
    """The options for an edit or a command, less those after which the agent would never ask about it again.

    No narrower policy could take that back. `allow --always` still works, since the daemon then remembers it.
    """
    is_mcp = dig(tool_call, "rawInput", "server") is not None  # Codex calls those "execute" too
    if tool_call.get("kind") not in (*_EDITS, "execute") or is_mcp or not pick(options, "allow_once"):
        return options
    return [option for option in options if option["kind"] != "allow_always"]


def outcome(option: Option | None) -> dict[str, Any]:
    chosen = {"outcome": "selected", "optionId": option["optionId"]} if option else {"outcome": "cancelled"}
    return {"outcome": chosen}


def denial(options: list[Option]) -> dict[str, Any]:
    return outcome(pick(options, "reject_once", "reject_always"))
