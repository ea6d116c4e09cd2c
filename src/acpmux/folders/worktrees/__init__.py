"""Making and removing the git worktree and the branch that a chat has for itself."""

from collections.abc import Callable

from acpmux.folders.worktrees import removal
from acpmux.folders.worktrees.making import branch_of, create, own_branch
from acpmux.wire.home import Home

__all__ = ["branch_of", "create", "own_branch", "remove"]


def remove(path: str, branch: str, user_of: Callable[[str], str | None] = lambda _: None) -> str | None:
    """Remove a worktree and its branch, or say why they are kept."""
    return removal.remove(Home().state, path, branch, user_of).why_kept
