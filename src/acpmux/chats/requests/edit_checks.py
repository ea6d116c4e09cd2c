"""Finds out whether `approve-edits` covers a path, without blocking the event loop.

A request is judged inside the change that stores it, so that one which the policy answers never shows as waiting. A
change cannot await, and the check runs git. So a change that meets an unchecked path is given up, the path is checked
in a thread, and the change is made again.
"""

from __future__ import annotations

import asyncio
import os
from pathlib import Path

from acpmux.agents import code_files
from acpmux.store.chats import Record


def is_plain_edit(path: str, record: Record) -> bool:
    """Whether the path is in the chat's folders, and editing it runs no code. This blocks."""
    try:
        whole = os.path.join(record.cwd, os.path.expanduser(path))
        named = Path(os.path.normpath(whole))
        target = Path(os.path.realpath(whole))
        folders = [Path(os.path.realpath(folder)) for folder in (record.cwd, *record.additional_directories)]
        if named.is_relative_to(record.cwd) and code_files.is_listed(named.relative_to(record.cwd)):
            return False
        return any(target.is_relative_to(folder) and not code_files.runs_code(target, folder) for folder in folders)
    except (OSError, ValueError):  # what cannot be judged is asked
        return False


class Unchecked(Exception):
    """Ends a change that needs these paths checked. Await `EditChecks.check`, and make the change again."""

    def __init__(self, paths: list[str], record: Record) -> None:
        super().__init__(paths)
        self.paths = paths
        self.record = record


class EditChecks:
    """The paths checked for one change. The next change checks anew, since links and git's config can change."""

    def __init__(self) -> None:
        self._is_plain: dict[str, bool] = {}

    def are_plain(self, paths: list[str], record: Record) -> bool:
        """Raises Unchecked unless each path has been checked."""
        missing = [path for path in paths if path not in self._is_plain]
        if missing:
            raise Unchecked(missing, record)
        return all(self._is_plain[path] for path in paths)

    async def check(self, unchecked: Unchecked) -> None:
        for path in unchecked.paths:
            self._is_plain[path] = await asyncio.to_thread(is_plain_edit, path, unchecked.record)
