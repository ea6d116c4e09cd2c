"""What gets a bring-back or a pull past a conflict."""

from typing import TypedDict


class WayOut(TypedDict):
    """Somewhere else for the folder to land, where nothing can conflict. One of the two is set."""

    worktree: str | None
    """A name for a new worktree."""
    path: str | None
    """A folder that does not exist yet, for when a worktree cannot work."""
