"""The entry of the method table that says what changed in a chat's folder, with its types."""

from typing import Literal, TypedDict

from msgspec import field

from acpmux.wire.params import ChatRef, Params
from acpmux.wire.table import Access, Repeat, add


class ReadDiff(Params):
    session_id: ChatRef
    paths: list[str] = field(default_factory=list)
    """Only these files, and what is below these folders. They are relative to the result's `root`, and no patterns."""
    patches: bool = True
    """False for only the list of files, with their counts."""


class ChangedFile(TypedDict):
    path: str
    """Relative to `root`. The path and the patch are the folder's own text: show them as text."""
    oldPath: str | None
    """Where a renamed file was."""
    status: Literal["added", "modified", "deleted", "renamed"]
    oldMode: str | None
    newMode: str | None
    """As git has them: 100644, 100755, 120000 for a link, 160000 for a repository. None where there is no file."""
    added: int | None
    removed: int | None
    """`added` and `removed` count lines. They are None for a file that is binary or too large."""
    patch: str | None
    """Unified hunks, from the first `@@`. None when not asked for, or when `omitted` says why."""
    omitted: Literal["binary", "too_large", "over_limit"] | None
    """Why there is no patch. With `over_limit` the result was full, so ask for this file alone."""


class Commit(TypedDict):
    id: str
    subject: str


class Diff(TypedDict):
    sessionId: str
    machine: str
    root: str
    """The top of the working copy, or outside git the chat's folder."""
    files: list[ChangedFile]
    """Sorted by path."""
    moreFiles: int
    """How many changed files are not listed."""
    commits: list[Commit]
    """The commits made since the chat began, newest first. What they changed is in `files`."""
    notes: list[str]
    """What this diff cannot show, in sentences for the person."""


# With a link or a .git file, a sandboxed agent could have any folder read for it.
DIFF = add(
    "_acpmux/diff",
    ReadDiff,
    Diff,
    Access.FAMILY,
    "Say what changed in a chat's folder since it began.",
    "diff-v1",
    scoped=True,
    no_sandbox="acpmux reads no folder for a sandboxed agent. Run `git diff` yourself.",
    repeat=Repeat.SAFE,
)
