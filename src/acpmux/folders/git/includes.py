"""The git-ignored files that go along with a working copy, because the person named them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from acpmux.folders.git.repository import Repository, is_work_tree
from acpmux.git_runner import GitError

LIST = ".worktreeinclude"


def included(root: str, globs: Sequence[str] = (), withheld: Iterable[str] = ()) -> list[str]:
    """The ignored files and links that `.worktreeinclude` or the globs name, both in gitignore syntax, sorted.

    `withheld` count as ignored, since they were on the machine that they came from.
    `root` is the top of a working copy; in any other folder nothing is ignored. Blocks. Raises GitError or OSError.
    """
    patterns = [f"--exclude={glob.removeprefix('./')}" for glob in globs]
    listing = Path(root, LIST).absolute()
    if listing.is_file():
        text = listing.read_bytes()
        if b"\0" in text or (b"\r" in text and b"\n" not in text):  # git would match nothing, and not say so
            raise GitError(f"git cannot read {listing}. Save it as UTF-8, with LF or CRLF line ends")
        patterns.append(f"--exclude-from={listing}")
    if not patterns or not is_work_tree(root):
        return []
    copy = Repository(root)
    named = copy.untracked("--ignored", *patterns) - copy.untracked("--exclude-standard").difference(withheld)
    # git names a nested repository as `folder/`, and does not look inside.
    return sorted(name for name in named if not name.endswith("/"))
