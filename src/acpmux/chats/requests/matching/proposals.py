"""Proposes the patterns for "Always allow": wide enough for the next such request, and no wider. This blocks."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from acpmux.chats.requests.matching import commands
from acpmux.chats.requests.matching.actions import Action
from acpmux.chats.requests.matching.command_names import naming_length
from acpmux.chats.requests.matching.patterns import Pattern, Rule, parse_pattern
from acpmux.chats.requests.matching.places import Place
from acpmux.chats.requests.matching.shell import Command
from acpmux.chats.requests.matching.verdicts import Case, judge
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.results import Policy

_FILTERS = ("tee", "sed", "awk", "sort", "rg")
"""What these do is in their words, whatever their input is."""


def _for_command(command: Command, place: Place) -> Pattern | None:
    if not command.words:
        return None
    texts = [word.text for word in command.words]
    length = naming_length(texts)
    if any(map(place.leads_out, command.words[1:])):
        length = None
    is_filter = commands.program_of(command.words) in _FILTERS and "-" not in texts
    if length is None and command.has_input and not is_filter:
        return None  # the words of `python - <<EOF` or `| sh` do not say what will run
    named = [word.text for word in (*command.variables, *command.words[:length])]
    if any("*" in text for text in named):  # in a pattern it would stand for any words
        return None
    return Pattern("command", (*named, "*") if length else tuple(named))


def _for_edit(path: str, place: Place) -> Pattern:
    """Proposes the file's top folder in the project, and only the file itself if it runs code or is outside."""
    whole = os.path.join(place.cwd, os.path.expanduser(path))
    target = Path(os.path.realpath(whole))
    if not target.is_relative_to(place.folders[0]) or target == place.folders[0]:
        return Pattern("edit", (str(target),))
    relative = target.relative_to(place.folders[0])
    if len(relative.parts) > 1 and place.is_plain_edit(whole):
        return Pattern("edit", (f"{relative.parts[0]}/**",))
    return Pattern("edit", (f"./{relative}",))


def _candidates(case: Case) -> list[Pattern | None]:
    action = case.action
    place = case.place()
    if action.kind == "command":
        return [_for_command(command, place) for command in case.findings().commands]
    if action.kind == "edit" and "*" not in "".join(action.paths):
        return [_for_edit(path, place) for path in action.paths]
    if action.kind == "mcp" and "*" not in action.tool:
        return [Pattern("mcp", reading) for reading in action.tool_readings()[:1]]
    if action.kind == "host":
        return [Pattern("host", (action.host,))]
    return []


def propose(action: Action, rules: Sequence[Rule], policy: Policy, folders: Sequence[str]) -> list[str]:
    """The patterns that, added to `rules`, would allow the request. There are none if no sensible ones would."""
    try:
        candidates = _candidates(Case(rules, action, policy, folders))
        patterns = [parse_pattern(pattern.text) for pattern in dict.fromkeys(candidates) if pattern]
    except (AcpmuxError, OSError, ValueError):
        return []
    if not set(patterns) <= set(candidates):  # a command such as `edit:x` would be read back as another kind
        return []
    added = [Rule("allow", pattern) for pattern in patterns]
    if judge([*rules, *added], action, policy, folders).effect != "allow":
        return []
    return [pattern.text for pattern in patterns]
