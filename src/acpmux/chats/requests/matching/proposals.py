"""Proposes the patterns for "Always allow": wide enough for the next such request, and no wider. This blocks."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from acpmux.chats.requests.matching import commands
from acpmux.chats.requests.matching.actions import Action
from acpmux.chats.requests.matching.patterns import Pattern, Rule, parse_pattern
from acpmux.chats.requests.matching.places import Place
from acpmux.chats.requests.matching.shell import Command
from acpmux.chats.requests.matching.verdicts import Case, judge
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.results import Policy

_HAS_SUBCOMMANDS = re.compile(
    r"git|gh|glab|hg|jj|npm|pnpm|yarn|bun|deno|npx|bunx|uvx?|pip3?|pipx|poetry|pdm|hatch|conda|pixi|cargo|go|dotnet|mix"
    r"|bundle|rake|rails|composer|make|just|mvn|gradlew?|bazel|swift|docker|podman|kubectl|helm|terraform|aws|gcloud|az"
    r"|brew|apt|apt-get|systemctl|ruff|acpmux"
)
_GROUPS = ("run", "exec", "compose", "pip", "tool", "stash", "remote", "worktree", "submodule")
_INTERPRETER = re.compile(r"python[\d.]*|node|ruby|perl|php|lua|tsx|(ba|da|z)?sh")
_EXACT_ONLY = (
    *("rm", "rmdir", "mv", "cp", "ln", "dd", "tee", "chmod", "chown", "kill", "pkill", "killall", "truncate", "shred"),
    *("curl", "wget", "ssh", "scp", "rsync", "nc", "awk", "sed", "find", "source", ".", "tar", "sort", "rg"),
    *("git push", "git reset", "git clean", "git checkout", "git restore", "git config", "git branch", "git rebase"),
    *("gh api", "docker run", "docker exec", "podman run", "podman exec", "kubectl exec", "kubectl delete"),
)
"""With other arguments these destroy something, send it away or run any code."""


def _is_name(text: str) -> bool:
    return bool(re.fullmatch(r"\w[\w:./@-]*", text))


def _naming_length(texts: list[str]) -> int | None:
    """How many words say what a command does, as two do in `git commit -m x`. None if only all of them do."""
    program = os.path.basename(texts[0])
    if program in _EXACT_ONLY or " ".join([program, *texts[1:2]]) in _EXACT_ONLY:
        return None
    if _INTERPRETER.fullmatch(program):
        length = 3 if texts[1:2] == ["-m"] else 2
    elif _HAS_SUBCOMMANDS.fullmatch(program):
        is_group = program in ("gh", "glab", "aws", "gcloud", "az") or (len(texts) > 1 and texts[1] in _GROUPS)
        length = 3 if is_group else 2
    else:
        return 1
    if len(texts) < length or not _is_name(texts[length - 1]):
        return None
    if length == 3 and texts[1] in ("run", "exec", "-m"):
        inner = _naming_length(texts[2:])
        return None if inner is None else 2 + inner
    return length


def _for_command(command: Command, place: Place) -> Pattern | None:
    if not command.words:
        return None
    texts = [word.text for word in command.words]
    length = _naming_length(texts)
    if commands.runs_any_command(command.words) or any(map(place.leads_out, command.words[1:])):
        length = None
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
