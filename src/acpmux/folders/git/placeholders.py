"""The empty files that Claude Code drops in scrub mode, and hides with lines in .git/info/exclude."""

from __future__ import annotations

import os
import stat

NAMES = frozenset(
    {
        *(f".env{stage}{local}" for stage in ("", ".development", ".production", ".test") for local in ("", ".local")),
        *(".gitmodules", ".npmrc", ".yarnrc", ".yarnrc.yml", "bunfig.toml"),
        *("package.json", "package-lock.json", "pnpm-lock.yaml", "yarn.lock"),
        *(".bashrc", ".gitconfig", ".netrc"),  # in the home folder
    }
)


def is_placeholder(path: str) -> bool:
    """Whether a file that git does not track is such a placeholder. Raises OSError."""
    if os.path.basename(path) not in NAMES:
        return False
    found = os.lstat(path)
    return stat.S_ISREG(found.st_mode) and found.st_size == 0
