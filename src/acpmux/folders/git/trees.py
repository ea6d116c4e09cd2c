"""Compares git trees entry by entry, and merges the lines of one entry. Everything here blocks."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import NamedTuple

from acpmux.folders.git.plumbing import Git
from acpmux.git_runner import GitError

RAW = ("--raw", "-z", "--no-renames", "--no-abbrev", "--ignore-submodules=none")
"""The options with which git's diff commands print what `parse` reads."""


class Change(NamedTuple):
    """One path's entry before and after, each as "MODE ID". An entry that is absent has only zeros."""

    old: str
    new: str


def parse(raw: str) -> dict[str, Change]:
    words = raw.split("\0")[:-1]
    changes = {}
    for facts, path in zip(words[::2], words[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, _ = facts.removeprefix(":").split()
        changes[path] = Change(f"{old_mode} {old_id}", f"{new_mode} {new_id}")
    return changes


def compare(git: Git, old: str, new: str) -> dict[str, Change]:
    """The paths in which two trees or commits differ."""
    return parse(git.run("diff-tree", "-r", *RAW, old, new))


def contents(git: Git, entry: str) -> bytes:
    return os.fsencode(git.run("cat-file", "blob", entry.split()[1]))


def merged_lines(git: Git, old: str, ours: str, theirs: str) -> bytes | None:
    """The contents with the changes of both sides. None if they clash, or if an entry is not a text file."""
    entries = {"ours": ours, "old": old, "theirs": theirs}
    if not all(entry.startswith("100") for entry in entries.values()):
        return None
    with tempfile.TemporaryDirectory(prefix="acpmux-") as scratch:
        try:
            for name, entry in entries.items():
                Path(scratch, name).write_bytes(contents(git, entry))
            return os.fsencode(Git(scratch).run("merge-file", "--stdout", *entries))
        except GitError:  # Its exit status counts the conflicts.
            return None
