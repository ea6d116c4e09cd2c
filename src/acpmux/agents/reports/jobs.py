"""Tells the commands that an agent has left running from the helpers that are part of it.

Agents run each command in a Unix session of its own. Their helpers and MCP servers mostly share the agent's session,
but Kimi Code's servers and OpenCode's own do not. Those are known by having been there before the first prompt.
"""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import psutil

from acpmux.agents.processes import session_of

_HELPERS = "helpers"
"""A file in the keeper's folder, so that the next daemon has it too. It lists Unix sessions."""
_COMMAND_CHARS = 200


def note_helpers(folder: Path, tree: set[psutil.Process]) -> None:
    """Note the Unix sessions of these processes as those of the agent's helpers."""
    sessions = {session_of(process) for process in tree} - {None}
    with suppress(OSError):  # on a full disk they count as jobs, which only keeps the agent awake
        (folder / _HELPERS).write_text(" ".join(map(str, sessions)))


def _helper_sessions(folder: Path) -> set[int]:
    try:
        return set(map(int, (folder / _HELPERS).read_text().split()))
    except (OSError, ValueError):
        return set()


def _is_our_server(words: list[str]) -> bool:
    """acpmux's MCP server, which an agent may start at any time. The first form turns into the second."""
    return words[-2:] == ["acpmux", "mcp"] or any(word.endswith("/acpmux/mcp/relay.py") for word in words[:4])


def commands(folder: Path, tree: set[psutil.Process], agent_session: int) -> list[str]:
    """The jobs in an agent's tree. A `sh -c` that waits for a command is left out, since the command says more."""
    helpers = _helper_sessions(folder) | {agent_session, None}
    found: dict[int, list[str]] = {}
    parents = set()
    for process in tree:
        with suppress(psutil.Error):
            if session_of(process) not in helpers:
                found[process.pid] = process.cmdline() or [process.name()]
                parents.add(process.ppid())
    texts = []
    for pid, words in found.items():
        is_wrapper = pid in parents and words[0].endswith("sh") and not {"-c", "-lc"}.isdisjoint(words[1:3])
        if not is_wrapper and not _is_our_server(words):
            texts.append(" ".join(words)[:_COMMAND_CHARS])
    return sorted(texts)
