"""A repository's hooks. They never travel, since that would run one machine's code on another unasked."""

from __future__ import annotations

import re

from acpmux.folders import disk
from acpmux.folders.git import travelling_config
from acpmux.folders.git.plumbing import Git

_OF_LFS = re.compile(rb'#!/bin/sh\ncommand -v git-lfs [^\n]*\ngit lfs [a-z-]+ "\$@"\n?')


def own(git_folder: str) -> list[str]:
    """The names of those that somebody put there. git-lfs installs its own wherever it runs."""
    names = [name for name in disk.names_in(f"{git_folder}/hooks") if not name.endswith(".sample")]
    return sorted(name for name in names if not _is_of_lfs(f"{git_folder}/hooks/{name}"))


def _is_of_lfs(path: str) -> bool:
    try:
        return bool(_OF_LFS.fullmatch(disk.read_or_none(path) or b""))
    except OSError:
        return False


def staying(git: Git) -> dict[str, str]:
    """What runs here and will not on the other machine, by its path in the repository, with the reason."""
    left = {f".git/hooks/{name}": "a hook, which does not run on the other machine" for name in own(git.shared_folder)}
    for scope, key, value in travelling_config.last_read(git):
        if key == "core.hookspath" and scope in ("local", "worktree"):
            left[".git/config"] = f"its core.hooksPath, so the hooks in {value} do not run on the other machine"
    return left
