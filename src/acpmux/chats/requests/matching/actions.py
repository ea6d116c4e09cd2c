"""What a permission request asks for, in the same terms for every agent."""

from __future__ import annotations

import json
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import urlsplit

from acpmux.chats.requests.matching.patterns import parse_pattern
from acpmux.wire.display import tool_text
from acpmux.wire.errors import invalid
from acpmux.wire.framing import Json, dig
from acpmux.wire.text import block_text

READS = ("read", "search", "think")
EDITS = ("edit", "delete", "move")
_PATH_KEY = re.compile(r"(path|file|filename|dir|directory)s?$|^(source|src|destination|dest|target|from|to)$", re.I)
_FOLDER_KEYS = ("workdir", "cwd", "directory", "dir_path")


@dataclass(frozen=True)
class Action:
    """What an agent wants to do."""

    kind: Literal["command", "edit", "mcp", "host", "read", "other"]
    command: str = ""
    """A shell line."""
    folder: str = ""
    """Where the command begins, if that is not the chat's folder."""
    earlier_folders: tuple[str, ...] = ()
    """Where else it may begin, after an earlier call's `cd`."""
    paths: tuple[str, ...] = ()
    tool: str = ""
    """An MCP server's name and its tool's, with `separator` between them."""
    separator: str = "/"
    host: str = ""
    is_vague: bool = False
    """The request leaves out something that a rule would need, so no rule allows it."""

    def tool_readings(self) -> list[tuple[str, str]]:
        """Each way to split `tool` into a server and a tool, since either name may hold the separator."""
        parts = self.tool.split(self.separator)
        return [(self.separator.join(parts[:cut]), self.separator.join(parts[cut:])) for cut in range(1, len(parts))]


def host_in(address: object) -> str:
    """The host of a web address. It is empty for anything else, and for an address that clients read differently."""
    if not isinstance(address, str) or not re.match(r"https?://[^\\/?#\s%]+([/?#]|$)", address, re.I):
        return ""
    try:
        return (urlsplit(address).hostname or "").encode("idna").decode().rstrip(".")
    except ValueError:
        return ""


def paths_in(tool_call: Json) -> list[str]:
    """Every path that a call names. ACP makes locations and diffs optional, so its input is searched too."""
    named: list[Any] = [*tool_text.paths(tool_call)]
    given = tool_call.get("rawInput")
    if isinstance(given, dict):
        for key, value in given.items():
            if _PATH_KEY.search(key):
                named += value if isinstance(value, list) else [value]
    return sorted({path for path in named if isinstance(path, str)})


def _mcp_action(tool_call: Json, agent: str) -> Action | None:
    meta = tool_call.get("_meta")
    kimis = tool_call.get("title") if agent.startswith("kimi") else None
    for name in (dig(meta, "claudeCode", "toolName"), dig(meta, "toolName"), kimis):  # the second is Qwen Code's
        if isinstance(name, str) and name.startswith("mcp__"):
            return Action("mcp", tool=name.removeprefix("mcp__"), separator="__")
    if dig(meta, "is_mcp_tool_call") is True:  # Codex
        return Action("mcp", tool=f"{dig(tool_call, 'rawInput', 'server')}/{dig(tool_call, 'rawInput', 'tool')}")
    gemini = dig(meta, "gemini-cli", "mcp")
    if isinstance(gemini, dict):
        return Action("mcp", tool=f"{gemini.get('server_name')}/{gemini.get('tool_name')}")
    title = str(tool_call.get("title"))
    if agent.startswith("opencode") and tool_call.get("kind") == "other" and re.fullmatch(r"[\w-]+_[\w-]+", title):
        return Action("mcp", tool=title, separator="_")
    return None


def _texts(tool_call: Json) -> list[str]:
    return [block_text(item.get("content")) for item in tool_text.contents(tool_call) if item.get("type") == "content"]


def _geminis_command(tool_call: Json) -> Action:
    """Gemini CLI gives the command only as the title, and its folder only in a remark."""
    remark = re.match(r"\[(?:in|current working directory) (.*?)\]( |$)", "".join(_texts(tool_call)))
    folder = remark[1] if remark else ""
    return Action("command", command=str(tool_call.get("title")), folder=folder, is_vague=not remark)


def _input_of(tool_call: Json) -> Json:
    """A call's arguments. Kimi Code gives them only as JSON in the content."""
    given = tool_call.get("rawInput")
    if isinstance(given, dict):
        return given
    for text in _texts(tool_call)[:1]:
        with suppress(ValueError, RecursionError):
            given = json.loads(text)
    return given if isinstance(given, dict) else {}


def _as_line(words: object) -> str | None:
    if isinstance(words, list) and all(isinstance(word, str) for word in words):
        return shlex.join(words)
    return None


def _command_action(given: Json) -> Action:
    command = given.get("command")
    line = command if isinstance(command, str) else _as_line(command)
    arguments = _as_line(given.get("args") or [])
    folder = next((given[key] for key in _FOLDER_KEYS if given.get(key)), "")
    if line is None or arguments is None or not isinstance(folder, str):
        return Action("command", is_vague=True)
    if arguments:
        line += f" {arguments}"
    return Action("command", command=line, folder=folder, is_vague=bool(given.get("env")))


def read_action(tool_call: Json, agent: str) -> Action:
    """Reads the tool call of a permission request, with all that the agent said about it earlier."""
    kind = tool_call.get("kind")
    mcp = _mcp_action(tool_call, agent)
    if mcp:
        return mcp
    if str(tool_call.get("toolCallId")).startswith("run_shell_command") and not tool_call.get("rawInput"):
        return _geminis_command(tool_call)
    given = _input_of(tool_call)
    # Codex calls a command a read if it takes it for one, and Claude Code's Monitor tool runs one too.
    runs_command = kind in READS or dig(tool_call, "_meta", "claudeCode", "toolName") == "Monitor"
    if kind == "execute" or (runs_command and "command" in given):
        return _command_action(given)
    if kind in EDITS:
        paths = paths_in(tool_call | {"rawInput": given})
        return Action("edit", paths=tuple(paths), is_vague=len(paths) < (2 if kind == "move" else 1))
    if kind == "fetch" and "query" not in given:
        host = host_in(given.get("url"))
        return Action("host", host=host, is_vague=not host)
    return Action("read" if kind in READS else "other")


def typed_action(text: str) -> Action:
    """The request that the person describes to try their rules: a shell line, an address, or one like a pattern."""
    text = text.strip()
    if not text:
        raise invalid("Give a shell line, edit:PATH, mcp:SERVER/TOOL or host:NAME to try.")
    if host_in(text):
        return Action("host", host=host_in(text))
    if text.lower().startswith("edit:") and text[5:].strip():
        return Action("edit", paths=(text[5:].strip(),))
    if not text.lower().startswith(("edit:", "mcp:", "mcp__", "host:")):
        return Action("command", command=text)
    pattern = parse_pattern(text)
    if pattern.kind == "mcp":
        return Action("mcp", tool="/".join(pattern.parts))
    return Action("host", host=pattern.parts[0])
