"""Rules, and the patterns by which they name a command, a path to edit, an MCP tool or a host."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass
from typing import Literal

from acpmux.wire.errors import AcpmuxError, invalid

Effect = Literal["allow", "ask", "deny"]
Kind = Literal["command", "edit", "mcp", "host"]

_EXAMPLES = "Patterns look like 'pytest *', 'edit:src/**', 'mcp:github/create_issue' or 'host:*.example.com'."
_PREFIXED = re.compile(r"([A-Za-z]+):(.*)", re.DOTALL)
_CLAUDES = re.compile(r"([A-Z]\w+)\((.*)\)", re.DOTALL)
_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""")
_HOST = re.compile(r"[\w*.-]+|[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*")


@dataclass(frozen=True)
class Pattern:
    """What a rule is about."""

    kind: Kind
    parts: tuple[str, ...]
    """A command's words, an MCP server and its tool, or the one path or host. In each, `*` stands for any text."""

    @property
    def text(self) -> str:
        """The one spelling that is stored and shown. `parse_pattern` reads it back."""
        if self.kind == "command":
            return " ".join(map(_quoted, self.parts))
        return f"{self.kind}:{'/'.join(self.parts)}"


@dataclass(frozen=True)
class Rule:
    """A standing answer to the requests that a pattern matches."""

    effect: Effect
    pattern: Pattern
    source: str = ""
    """Where the rule came from, in words that can follow it, such as "for this project"."""
    id: str = ""

    def __str__(self) -> str:
        said = f"{self.effect} `{self.pattern.text}`"
        return f"{said} ({self.source})" if self.source else said


def fits(wanted: str, text: str) -> bool:
    """Whether `text` is `wanted`, in which only `*` is special. A regular expression could take exponential time."""
    if "*" not in wanted:
        return wanted == text
    first, *middle, last = wanted.split("*")
    if not text.startswith(first):
        return False
    position = len(first)
    for piece in middle:
        position = text.find(piece, position)
        if position < 0:
            return False
        position += len(piece)
    return text[position:].endswith(last)


def _quoted(word: str) -> str:
    return word if re.fullmatch(r"[\w@%+=:,./*~^-]+", word) else shlex.quote(word)


def _bad(text: str, cause: str) -> AcpmuxError:
    return invalid(f"{text!r} is not a pattern: {cause}")


def _command(text: str) -> Pattern:
    try:
        words = shlex.split(text)
    except ValueError:
        raise _bad(text, "a quote is not closed, or it ends with a backslash.") from None
    if not words or not words[0]:
        raise _bad(text, f"it names nothing. {_EXAMPLES}")
    special = re.search(r"[;&|<>()`$\n]", _QUOTED.sub("", text))
    if special:
        advice = "Give each command a rule of its own, with `*` for the words that vary, and edit:PATH for a redirect."
        raise _bad(text, f"a pattern names the words of one command, so it cannot have {special[0]!r}. {advice}")
    if words[-1].endswith(":*") and len(words) == 1:
        words = [words[0].removesuffix(":*"), "*"]
    return Pattern("command", tuple(words))


def _edit(text: str, path: str) -> Pattern:
    if not path:
        raise _bad(text, "it names no path. For every file in the chat's folder, write 'edit:**'.")
    if ".." in path.split("/"):
        raise _bad(text, "a path cannot have '..'. Write one outside the chat's folder from / or ~/.")
    return Pattern("edit", (path,))


def _mcp(text: str, name: str) -> Pattern:
    server, _, tool = name.partition("/")
    if not server or re.search(r"[\s/]", server + tool):
        raise _bad(text, "write 'mcp:SERVER/TOOL', or 'mcp:SERVER' for all its tools.")
    return Pattern("mcp", (server, tool or "*"))


def _host(text: str, name: str) -> Pattern:
    name = name.lower().rstrip(".")
    if not _HOST.fullmatch(name):
        raise _bad(text, "write only the host's name, with no scheme, port or path, as in 'host:docs.python.org'.")
    return Pattern("host", (name,))


def parse_claudes(text: str) -> Pattern | None:
    """Reads a rule as Claude Code's settings spell it. Returns None if it is about something that no pattern names."""
    if text.startswith("mcp__"):
        return _mcp(text, text.removeprefix("mcp__").replace("__", "/", 1))
    found = _CLAUDES.fullmatch(text)
    tool, given = found.groups() if found else (text, "")
    if tool == "Bash":
        # A `*` at the end of Claude's rule also stands for further words.
        line = re.sub(r":\*$", " *", given) or "*"
        return _command(re.sub(r"(?<=\S)\*$", "* *", line))
    if tool == "WebFetch":
        return _host(text, given.removeprefix("domain:") or "*")
    if tool in ("Edit", "Write"):
        path = given[1:] if given.startswith("//") else re.sub("^/", "./", given)
        return _edit(text, path or "**")
    return None


def parse_pattern(text: str) -> Pattern:
    """Reads a pattern as the person typed it, or raises an error that says how to write it."""
    text = text.strip()
    if re.search(r"[\x00-\x08\x0b-\x1f\x7f]", text):
        raise _bad(text, "it has a control character.")
    if text.startswith("mcp__") or _CLAUDES.fullmatch(text):
        pattern = parse_claudes(text)
        if not pattern:
            raise _bad(text, f"no rule can name that tool. {_EXAMPLES}")
        return pattern
    prefixed = _PREFIXED.fullmatch(text)
    if not prefixed:
        if re.fullmatch(r"\S*(\*\*/|/\*\*)\S*|\*\.\w+|\.env\S*", text):
            raise _bad(text, f"it would name a program. For edits of that path, write 'edit:{text}'.")
        return _command(text)
    kind = prefixed[1].lower()
    rest = prefixed[2].strip()
    readers = {"edit": _edit, "mcp": _mcp, "host": _host}
    if kind in readers:
        return readers[kind](text, rest)
    if rest == "*" and kind not in ("read", "write", "path", "file", "fetch", "tool", "bash"):
        return _command(text)
    raise _bad(text, f"only edit:, mcp: and host: can begin one. {_EXAMPLES}")
