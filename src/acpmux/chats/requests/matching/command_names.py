"""How many of a command's first words a proposed pattern must keep, so that the words after them may be any."""

from __future__ import annotations

import os
import re

from acpmux.chats.requests.matching.commands import runs_any_command
from acpmux.chats.requests.matching.shell import Word

_EXACT_ONLY = re.compile(
    r"rm|rmdir|unlink|mv|cp|ln|dd|tee|chmod|chown|kill|pkill|killall|truncate|shred|crontab|tar|source|\."
    r"|curl|wget|https?|ssh|scp|sftp|rsync|rclone|nc|socat|[gmn]?awk|sed|find|fd|sort|rg|printenv"
    r"|psql|mysql|mariadb|sqlite3|duckdb|mongo(sh)?|redis-cli|dropdb|ansible(-playbook)?"
    r"|tmux|screen|direnv|nix(-shell)?|osascript|open|xdg-open|claude|codex|gemini|opencode"
)
"""With other arguments these destroy something, send it away or run any code."""
_INTERPRETER = re.compile(r"python[\d.]*|node|ruby|perl|php|lua|tsx|ts-node|java|julia|Rscript|pwsh")
_RUNS_PACKAGE = ("npx", "bunx", "uvx", "bun x", "pnpm dlx", "yarn dlx", "uv tool run")

_BUILD_TOOL = re.compile(
    r"npm|pnpm|yarn|bun|deno|uv|pip3?|pipx|pipenv|poetry|pdm|hatch|conda|pixi|mise|cargo|go|dotnet|mix|gem"
    r"|bundle|rake|rails|composer|make|just|task|mvn|gradlew?|bazel|swift|ruff"
)
_BUILD_GROUPS = ("pip", "tool")
_RISKY_TASKS = re.compile(r"i|install|add|get|require|uninstall|remove|rm|publish|push|deploy|eval|config|workspaces?")
"""With other arguments these fetch any package, remove or publish something, or run any code."""

_MANAGER = re.compile(
    r"gh|glab|hg|jj|docker(-compose)?|podman|kubectl|helm|terraform|tofu|pulumi|aws|gcloud|gsutil|az"
    r"|fly(ctl)?|heroku|vercel|brew|apt|apt-get|systemctl|acpmux"
)
"""These act beyond the project, so only the verbs that are known to be mild take any arguments."""
_MILD_VERBS = re.compile(r"(get|list|describe)(-[\w-]+)?|ls|ps|view|show|status|logs?|diff|checks|plan|validate|build")
_RISKY_VERBS = re.compile(r"run|exec|api|ssh|rmi?|delete|remove|destroy|uninstall|stop|kill|send")
_MILD_GIT = re.compile(
    r"(add|commit|status|diff|log|show|blame|grep|shortlog|describe|fetch|pull|merge|merge-base|cherry-pick|revert|mv"
    r"|ls-files|ls-tree|cat-file|check-ignore|rev-parse|rev-list|stash (push|pop|apply|list|show)|worktree list)(?= |$)"
)


def _is_name(text: str) -> bool:
    return bool(re.fullmatch(r"\w[\w:./@-]*", text))


def _with_inner(texts: list[str], start: int) -> int | None:
    """The length for a command that runs the one that begins at `start`."""
    if len(texts) <= start or not _is_name(texts[start]):
        return None
    inner = naming_length(texts[start:])
    return None if inner is None else start + inner


def _for_manager(texts: list[str]) -> int | None:
    if texts[:3] == ["gh", "pr", "create"]:  # its title and body differ each time
        return 3
    for index, text in enumerate(texts[1:4], start=1):
        is_group = texts[: index + 1] == ["gh", "run"]
        if not _is_name(text) or (_RISKY_VERBS.fullmatch(text) and not is_group):
            return None
        if _MILD_VERBS.fullmatch(text):
            return index + 1
    return None


def _for_build_tool(texts: list[str]) -> int | None:
    if texts[1:2] in (["run"], ["exec"]):
        return _with_inner(texts, 2)
    length = 3 if len(texts) > 1 and texts[1] in _BUILD_GROUPS else 2
    names = texts[1:length]
    if len(texts) < length or not all(map(_is_name, names)) or _RISKY_TASKS.fullmatch(names[-1]):
        return None
    return length


def naming_length(texts: list[str]) -> int | None:
    """How many words say what a command does, as two do in `git commit -m x`. None if only all of them do."""
    program = os.path.basename(texts[0])
    for length in (1, 2, 3):
        if " ".join([program, *texts[1:length]]) in _RUNS_PACKAGE:
            return _with_inner(texts, length)
    if _EXACT_ONLY.fullmatch(program) or runs_any_command([Word(text) for text in texts]):
        return None
    if program == "git":
        verb = _MILD_GIT.match(" ".join(texts[1:3]))
        return 1 + len(verb[0].split()) if verb else None
    if _INTERPRETER.fullmatch(program):
        if texts[1:2] == ["-m"]:
            return _with_inner(texts, 2)
        return 2 if len(texts) > 1 and _is_name(texts[1]) else None
    if _MANAGER.fullmatch(program):
        return _for_manager(texts)
    if _BUILD_TOOL.fullmatch(program):
        return _for_build_tool(texts)
    return 1
