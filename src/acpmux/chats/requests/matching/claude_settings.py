"""The rules in the person's own Claude Code settings, which count for Claude chats.

acpmux makes Claude Code ask about everything, so that a policy holds. Without these rules the person would then be
asked for what they have allowed long ago. A project's settings never count, since anyone can commit those.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from acpmux.agents.asking.overrides import project_folders, settings_in, table
from acpmux.chats.requests.matching.patterns import Effect, Pattern, Rule, parse_claudes
from acpmux.chats.requests.matching.places import Place
from acpmux.wire.errors import AcpmuxError

_EFFECTS: tuple[Effect, ...] = ("allow", "ask", "deny")


def _is_the_persons(file: Path, folders: Sequence[str]) -> bool:
    """Whether the file is no project's, and the agent cannot have edited it unasked.

    A variable or a link can put it inside the project. A chat in the home folder has it inside too, but must ask.
    """
    project = Place([*folders, str(project_folders(folders[0])[-1])], [])
    if not project.holds(str(file)):
        return True
    return os.path.realpath(file) == os.path.join(os.path.realpath(Path.home()), ".claude/settings.json")


def _pattern(effect: Effect, text: str) -> Pattern | None:
    if re.match(r"(Edit|Write)\(/[^/]", text):  # such a path begins at the settings file, and not in the project
        return None
    try:
        return parse_claudes(text)
    except AcpmuxError:
        # Dropping a restriction such as `Bash(curl * | sh)` would let an allow rule cover more than it does in Claude.
        program = re.match(r"Bash\(([\w./-]+)", text)
        return Pattern("command", (program[1], "*")) if program and effect == "ask" else None


def rules_in(file: Path, folders: Sequence[str]) -> list[Rule]:
    """The rules of a settings file, for a chat with these folders. This blocks."""
    permissions = table(settings_in(file), "permissions")
    rules = []
    for effect in _EFFECTS:
        texts = permissions.get(effect)
        if not isinstance(texts, list) or (effect == "allow" and not _is_the_persons(file, folders)):
            continue
        patterns = [_pattern(effect, text.strip()) for text in texts if isinstance(text, str)]
        rules += [Rule(effect, pattern, f"in {file}") for pattern in patterns if pattern]
    return rules
