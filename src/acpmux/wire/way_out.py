"""What gets a bring-back or a pull past a conflict."""

from typing import TypedDict


class WayOut(TypedDict):
    """Somewhere else for the folder to land, where nothing can conflict. One of the two is set."""

    worktree: str | None
    """A name for a new worktree."""
    path: str | None
    """A folder that does not exist yet, for when a worktree cannot work."""


def without_advice(conflict: str) -> str:
    """The message of a conflict that has a way out, less its last line, which gives that way as a command.

    It is for a front end that offers the same as a question or a button.
    """
    return conflict.rpartition("\n")[0]
