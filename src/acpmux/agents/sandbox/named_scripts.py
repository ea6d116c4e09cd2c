"""The scripts that settings name, such as the command of a hook. They run outside, so a sandbox only reads them.

Everything here blocks.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

_COMMAND_KEY = re.compile(r"command|args|bash|script|notify|helper|refresh|export|plugin", re.IGNORECASE)
_SCRIPT_SUFFIXES = {".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl"}
_VARIABLE = re.compile(r"\$\{(\w+)[^}]*\}|\$(\w+)|\$\(git rev-parse --show-toplevel\)")
_LARGEST = 8 << 20


def _strings(value: Any, is_command: bool = False) -> Iterator[str]:
    """The texts in parsed settings that stand under a key which names a command."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _strings(inner, bool(_COMMAND_KEY.search(key)))
    elif isinstance(value, list):
        for inner in value:
            yield from _strings(inner, is_command)
    elif isinstance(value, str) and is_command:
        yield value


def commands_in(setting: Path) -> Iterator[str]:
    """The commands in a JSON or TOML file of settings, or in those at the top of a folder."""
    for file in (setting, *setting.glob("*")):
        if file.suffix not in (".json", ".jsonc", ".toml"):
            continue
        with suppress(OSError, ValueError, RecursionError):
            if file.is_file() and file.stat().st_size < _LARGEST:
                text = file.read_text(encoding="utf-8-sig")
                if file.suffix == ".toml":
                    yield from _strings(tomllib.loads(text))
                else:
                    yield from _strings(json.loads(re.sub(r"(?m)^\s*//.*", "", text)))


def _words(command: str) -> list[str]:
    """The command's words, and the whole of it, which may be one path with a space."""
    lexer = shlex.shlex(command.removeprefix("!"), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:
        words = command.split()
    return [command, *words, *(part for word in words for part in word.split())]


def named_by(commands: Iterable[str], folder: Path, env: dict[str, str]) -> Iterator[Path]:
    """The existing scripts that these commands name, when they run in `folder`.

    A variable that `env` lacks, such as CLAUDE_PROJECT_DIR, is taken to stand for that folder.
    """
    for command in commands:
        expanded = _VARIABLE.sub(lambda found: env.get(found[1] or found[2] or "", "."), command)
        for word in _words(expanded):
            path = folder / (env.get("HOME", "~") + word[1:] if word.startswith("~/") else word)
            if os.path.isfile(path) and (path.suffix in _SCRIPT_SUFFIXES or os.access(path, os.X_OK)):
                yield path
