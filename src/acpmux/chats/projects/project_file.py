"""`.acpmux.toml`: where a folder's file is, and what it says. Whether it counts is for `trust.py` to say."""

from __future__ import annotations

import os
import re
import stat
from functools import lru_cache
from typing import Any

from msgspec import Struct

from acpmux.chats.requests.matching.patterns import parse_pattern
from acpmux.folders import projects
from acpmux.store import toml_files
from acpmux.wire.errors import AcpmuxError

NAME = ".acpmux.toml"
MOST_BYTES = 64 << 10


class ProjectRules(Struct, frozen=True):
    """The patterns under [rules], by their effect."""

    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()


class ProjectSettings(Struct, frozen=True):
    """What a project's file says."""

    setup: list[str] | None = None
    """The command that prepares a new worktree or copy."""
    check: list[str] | None = None
    """The command that says whether the project's work is sound."""
    base: str | None = None
    """The ref that a new worktree starts from."""
    rules: ProjectRules = ProjectRules()


_MISPLACED = {
    **dict.fromkeys(ProjectSettings.__struct_fields__, toml_files.MOVE_UP),
    **dict.fromkeys(ProjectRules.__struct_fields__, "Put it under [rules]."),
    "setup_command": "In this file it is called setup.",
}


def _strings(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) and "\0" not in item for item in value)


def _command(table: dict[str, Any], key: str, example: str) -> list[str] | None:
    words = table.get(key)
    if words is None or words == []:
        return None
    if not _strings(words) or not words[0].strip():
        raise ValueError(f"{key}: write it as a list of words, such as {example}.")
    # A program's path may have a space in it, and then has a slash before that.
    is_whole_line = re.match(r"[^/\s]+\s+\S", words[0].strip()) and len(words) == 1
    if is_whole_line or any(word in ("&&", "||", "|", ">") for word in words):
        advice = f'Give each word its own quotes, as in {example}, or write ["sh", "-c", "the whole line"].'
        raise ValueError(f"{key}: no shell runs it. {advice}")
    return list(words)


def _base(value: Any) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str) or len(value.split()) != 1 or value.strip().startswith("-") or "\0" in value:
        raise ValueError('base: write the name of a branch or another ref, such as "origin/main".')
    return value.strip()


def _patterns(table: dict[str, Any], effect: str) -> tuple[str, ...]:
    patterns = table.get(effect, [])
    if not _strings(patterns):
        raise ValueError(f'rules.{effect}: write it as a list of patterns, such as ["pytest *", "git status"].')
    for pattern in patterns:
        try:
            parse_pattern(pattern)
        except AcpmuxError as error:
            raise ValueError(f"rules.{effect}: {error.message}") from None
    return tuple(pattern.strip() for pattern in patterns)


@lru_cache(maxsize=32)  # a trusted text is read for each permission request
def parse(text: str) -> ProjectSettings:
    """The settings in a file's text. Raises a ValueError that names the key or the line."""
    table = toml_files.fold(toml_files.load(text), "", ProjectSettings, _MISPLACED)
    rules = toml_files.fold(table.get("rules", {}), "rules.", ProjectRules, _MISPLACED)
    return ProjectSettings(
        setup=_command(table, "setup", '["npm", "ci"]'),
        check=_command(table, "check", '["npm", "test"]'),
        base=_base(table.get("base")),
        rules=ProjectRules(_patterns(rules, "allow"), _patterns(rules, "ask"), _patterns(rules, "deny")),
    )


def read(path: str) -> str | None:
    """A file's text, or None if there is no file. Raises ValueError.

    Line ends and a byte order mark are no part of the text, since git may write them differently in each worktree.
    """
    try:
        # Without O_NONBLOCK, a named pipe in the file's place would block for ever.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise ValueError("it is not a regular file.")
            data = file.read(MOST_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise ValueError(f"it cannot be read: {error.strerror}.") from None
    if len(data) > MOST_BYTES:
        raise ValueError(f"it is larger than {MOST_BYTES >> 10} KiB.")
    text = toml_files.decode(data)
    # Before a CRLF, a lone CR is an error that dropping the second CR would hide.
    return text if "\r\r" in text else text.replace("\r\n", "\n")


def own_path(folder: str) -> str:
    """The place for a project file at the top of the working copy around a folder, or outside git in the folder."""
    return os.path.join(projects.top_of(folder), NAME)


def path_for(folder: str, project: str) -> str:
    """Where the file is that counts for a folder of a project.

    A worktree that has none uses that of its main checkout, so the file works before it is committed.
    """
    own = own_path(folder)
    shared = os.path.join(project, NAME)
    return shared if os.path.lexists(shared) and not os.path.lexists(own) else own
