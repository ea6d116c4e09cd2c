"""Where a path leads, seen from the folders that a shell may be in. Everything here blocks."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Sequence
from itertools import islice, takewhile
from pathlib import Path

from acpmux.agents import code_files
from acpmux.agents.asking.overrides import project_folders
from acpmux.chats.requests.matching.patterns import Pattern, fits
from acpmux.chats.requests.matching.shell import Word

UNKNOWN = ""
"""Stands for the folder of a shell after a `cd` that could not be read."""
DEVICES = ("/dev/null", "/dev/stdout", "/dev/stderr")
_MOST_FILES = 5000
_MOST_FOLDERS = 64


class Place:
    """A chat's folders, and each folder that its shell may be in. A `cd` only adds one, since it may fail."""

    def __init__(self, folders: Sequence[str], current: Sequence[str]) -> None:
        self.cwd = folders[0]
        self.folders = [Path(os.path.realpath(folder)) for folder in folders]
        self.current = list(dict.fromkeys(current))

    def holds(self, path: str) -> bool:
        """Whether an absolute path leads into the chat's folders."""
        target = Path(os.path.realpath(path))
        return any(target.is_relative_to(folder) for folder in self.folders)

    def paths(self, word: Word) -> list[str] | None:
        """Each absolute path that a word may mean, or None if that cannot be known."""
        if word.form not in ("literal", "glob") or (UNKNOWN in self.current and not os.path.isabs(word.path)):
            return None
        names = self.expanded(word)
        if names is None:
            return None
        return list(dict.fromkeys(os.path.join(folder, name) for folder in self.current for name in names))

    def expanded(self, word: Word) -> list[str] | None:
        """The word and all that a shell may make of it, or None if that is too much or differs between shells."""
        names = [word.path]
        if word.form == "glob":
            # Some shells match `..` with `.*`, and zsh goes down through every folder for `**`.
            if "[" in word.text or "**" in word.text or any(part[:2] in (".*", ".?") for part in word.text.split("/")):
                return None
            for folder in self.current:
                names += islice(glob.iglob(word.path, root_dir=folder or self.cwd), _MOST_FILES)
        return names if len(names) <= _MOST_FILES else None

    def leads_out(self, word: Word) -> bool:
        """Whether an argument, or the value in --option=VALUE, is or may be a path outside the chat's folders."""
        if word.form == "output" and re.search(r"\$\(|`", word.text):  # `$?` and `<(...)` give no such path
            return True
        names = self.expanded(word)
        if names is None:
            return word.path.startswith(("/", ".*", ".?")) or ".." in word.text
        if "=" in word.text:
            names.append(os.path.expanduser(word.text.partition("=")[2]))
        elif word.text.startswith("-"):
            names.append(word.text[2:])
        return any(self._is_outside(name) for name in names)

    def _is_outside(self, name: str) -> bool:
        if name in DEVICES:
            return False
        # Text such as "/api/users" is no path, since nothing on this machine begins so.
        top = "/" + name.lstrip("/").partition("/")[0]
        if name.startswith("/") and not os.path.lexists(top) and "*" not in top:
            return False
        if UNKNOWN in self.current and ".." in name.split("/"):
            return True
        return not all(self.holds(os.path.join(folder or self.cwd, name)) for folder in self.current)

    def enter(self, arguments: list[Word]) -> list[str] | None:
        """Follows a `cd`. Returns the folders that it may lead to, or None if they cannot be known."""
        targets = None
        if len(arguments) == 1 and arguments[0].form == "literal" and not arguments[0].text.startswith(("-", "+")):
            targets = self.paths(arguments[0])
        if targets is not None:
            # A shell takes `link/..` away as text, and only if that fails does it follow the link.
            targets = [form(target) for target in targets for form in (os.path.normpath, os.path.realpath)]
        self.current = list(dict.fromkeys([*self.current, *(targets or [UNKNOWN])]))
        if len(self.current) > _MOST_FOLDERS:
            self.current = [self.cwd, UNKNOWN]
        return targets

    def is_plain_edit(self, path: str) -> bool:
        """Whether an absolute path is in the chat's folders, and editing it runs no code."""
        named = Path(os.path.normpath(path))
        target = Path(os.path.realpath(path))
        if named.is_relative_to(self.cwd) and code_files.is_listed(named.relative_to(self.cwd)):
            return False
        holders = [folder for folder in self.folders if target.is_relative_to(folder)]
        return any(not code_files.runs_code(target, folder) for folder in holders)

    def allows_edit(self, pattern: Pattern, path: str) -> bool:
        """Whether an allow rule covers the file that a path leads to. One that runs code must be named as such."""
        [wanted] = pattern.parts
        target = os.path.realpath(path)
        if not self._matches(wanted, target, loosely=False):
            return False
        is_inside = self.holds(target)
        if not is_inside and not wanted.startswith(("/", "~")):
            return False
        is_plain = self.is_plain_edit(path) if is_inside else not code_files.is_listed(Path(target))
        is_exact = "*" not in wanted and os.path.basename(wanted) == os.path.basename(target)
        return is_plain or is_exact or code_files.is_listed(Path(wanted))

    def restricts_edit(self, pattern: Pattern, path: str) -> bool:
        """Whether a deny or ask rule covers a path, as it is named or where it leads, in any letter case."""
        [wanted] = pattern.parts
        return any(self._matches(wanted, form(path), loosely=True) for form in (os.path.normpath, os.path.realpath))

    def _matches(self, wanted: str, path: str, *, loosely: bool) -> bool:
        """Matches as .gitignore does: a bare name counts at any depth, and a folder stands for all that is in it."""
        if "/" not in wanted.rstrip("/") and wanted not in ("~", "~/", "/", ".", "./"):
            wanted = f"**/{wanted}"
        fold = str.lower if loosely else str
        parts = Path(os.path.expanduser(wanted)).parts
        fixed = list(takewhile(lambda part: "*" not in part, parts))
        rest = [fold(part) for part in parts[len(fixed) :]]
        target = Path(fold(path))
        for base in (Path(self.cwd), *self.folders, project_folders(str(self.folders[0]))[-1]):
            start = base.joinpath(*fixed)
            # A link in the project is followed only for a restriction, since the agent may have made it.
            follows = loosely or os.path.isabs(os.path.expanduser(wanted))
            for top in {fold(str(start)), fold(os.path.realpath(start) if follows else str(start))}:
                if target.is_relative_to(top) and _begins_with(rest, target.relative_to(top).parts):
                    return True
        return False


def _begins_with(wanted: Sequence[str], names: Sequence[str]) -> bool:
    if not wanted:
        return True
    if wanted[0] == "**":
        return any(_begins_with(wanted[1:], names[skipped:]) for skipped in range(len(names) + 1))
    return bool(names) and fits(wanted[0], names[0]) and _begins_with(wanted[1:], names[1:])
