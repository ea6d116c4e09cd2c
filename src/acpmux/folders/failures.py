"""The ways in which a sync stops."""

from __future__ import annotations

import errno
from collections.abc import Iterable

from acpmux.git_runner import GitError
from acpmux.wire.errors import AcpmuxError

_EXAMPLES = 5
_MOST_PATHS = 1000


class Changed(Exception):
    """Something is no longer as the plan saw it. The argument is its path."""


def printable(text: str) -> str:
    """The text with "?" for each unprintable character. A file's name can have escape codes, and bytes that are not
    text.
    """
    return text if text.isprintable() else "".join(letter if letter.isprintable() else "?" for letter in text)


def examples(paths: list[str]) -> str:
    """The first few paths for a message, and a count of the rest."""
    more = f" and {len(paths) - _EXAMPLES:,} more" if len(paths) > _EXAMPLES else ""
    return printable(", ".join(paths[:_EXAMPLES])) + more


def conflict(why: str, paths: Iterable[str]) -> AcpmuxError:
    """The error for changes on two sides that cannot be joined, or for a change that would be lost."""
    named = sorted(set(paths))
    message = f"{why}: {examples(named)}" if named else why
    return AcpmuxError("sync_conflict", message, paths=[printable(path) for path in named[:_MOST_PATHS]])


def refused(why: str, *paths: str) -> AcpmuxError:
    """The error for a sync that is not allowed, or whose other side sent something unsafe."""
    message = f"The sync was refused, and nothing changed. {why}" + (f": {examples(list(paths))}" if paths else ".")
    return AcpmuxError("sync.refused", message, paths=[printable(path) for path in paths[:_MOST_PATHS]])


def failed(message: str, *, retryable: bool = True) -> AcpmuxError:
    return AcpmuxError("sync.failed", printable(message), retryable=retryable)


def no_space(message: str) -> AcpmuxError:
    return AcpmuxError("sync.no_space", printable(f"{message} Free some space there, and run it again."))


def cut() -> AcpmuxError:
    """The error for a stream that ended early."""
    return AcpmuxError("sync.cut", "The other machine went away during the sync. Run it again.", retryable=True)


def explain(error: Exception) -> AcpmuxError:
    """Turn whatever stopped a worker into an error for the person."""
    if isinstance(error, AcpmuxError):
        return error
    if isinstance(error, Changed):
        return conflict("Nothing changed, because this was edited during the sync. Run it again", error.args)
    is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    if is_full or (isinstance(error, GitError) and error.is_disk_full):
        return no_space("A disk filled up during the sync.")
    if isinstance(error, OSError):
        return failed(f"The sync stopped. {error.strerror}: {error.filename2 or error.filename or 'no path is known'}")
    if isinstance(error, GitError):
        return failed(f"The sync stopped, because git said: {error}")
    return failed(f"The sync stopped on an internal error: {error!r}", retryable=False)
