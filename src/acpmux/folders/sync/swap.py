"""Swaps working files for staged ones. No file is overwritten or deleted: it is moved aside, and then checked.

Transition N's new file waits as `new/N` and its old one goes to `old/N`. Those two tell how far it has come, so it
can run again after a crash. With the two folders and the two entries exchanged, the same code takes it back.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import nullcontext, suppress

from acpmux.folders import disk
from acpmux.folders.failures import Changed
from acpmux.folders.snapshot import parents
from acpmux.folders.sync import contents

Transition = tuple[str, str | None, str | None]
"""A path, with its entry before and after."""
REPOSITORY = "repository"
"""The entry of a whole new .git folder."""


class Swap:
    def __init__(
        self,
        root: str,
        folder: str,
        transitions: list[Transition],
        has_work: Callable[[str], bool],
        make_folder: Callable[[str], None],
        *,
        backwards: bool,
        lenient: bool = False,
    ) -> None:
        """`has_work` checks a new .git folder, which has no entry to compare."""
        self._root = root
        self._has_work = has_work
        self._lenient = lenient
        self._make_folder = make_folder
        self._transitions = [
            (path, after, before) if backwards else (path, before, after) for path, before, after in transitions
        ]
        self._incoming, self._outgoing = (f"{folder}/{name}" for name in ("new", "old")[:: -1 if backwards else 1])

    def run(self, keep: set[str]) -> None:
        """`keep` has the folders that stay even if this empties them."""
        # Removals go first, so that a folder can take a file's place and a file a folder's.
        for number, (path, before, after) in sorted(
            enumerate(self._transitions), key=lambda each: each[1][2] is not None
        ):
            with suppress(Changed, OSError) if self._lenient else nullcontext():
                if before and not os.path.lexists(aside := f"{self._outgoing}/{number}"):
                    self._take(path, before, aside)
                if not after:
                    self._prune(path, keep)
                elif os.path.lexists(waiting := f"{self._incoming}/{number}"):
                    self._put(path, waiting)

    def _take(self, path: str, expected: str, aside: str) -> None:
        whole = f"{self._root}/{path}"
        if disk.blocker(self._root, path) or not os.path.lexists(whole):
            raise Changed(path)
        seen = _signature(whole)
        if self._has_work(path) if expected == REPOSITORY else contents.entry_at(whole) != expected:
            raise Changed(path)
        os.rename(whole, aside)
        if _signature(aside) != seen:  # written to between the check and the rename
            self._put(path, aside)
            raise Changed(path)

    def _put(self, path: str, waiting: str) -> None:
        whole = f"{self._root}/{path}"
        if disk.blocker(self._root, path):
            raise Changed(path)
        self._make_folder(os.path.dirname(path))
        if os.path.isdir(whole) and not os.path.islink(whole):
            for folder, _, _ in os.walk(whole, topdown=False):
                with suppress(OSError):
                    os.rmdir(folder)
        try:
            os.link(waiting, whole, follow_symlinks=False)  # unlike a rename, this replaces nothing
        except FileExistsError:
            if _signature(whole) != _signature(waiting):
                raise Changed(path) from None
        except OSError:  # a folder, or a disk with no hard links
            if os.path.lexists(whole):
                raise Changed(path) from None
            os.rename(waiting, whole)
            return
        os.unlink(waiting)

    def _prune(self, path: str, keep: set[str]) -> None:
        with suppress(OSError):
            for parent in parents(path) if not disk.blocker(self._root, path) else ():
                if parent in keep:
                    break
                os.rmdir(f"{self._root}/{parent}")


def _signature(path: str) -> tuple[int, int, int]:
    found = os.lstat(path)
    return found.st_ino, found.st_size, found.st_mtime_ns


def settle_folders(root: str, old: set[str], new: set[str], make_folder: Callable[[str], None]) -> None:
    """Empty folders hold no work, so they never conflict and never fail."""
    for folder in old - new:
        with suppress(OSError):
            for each in (folder, *parents(folder)) if not disk.blocker(root, folder) else ():
                if each in new:
                    break
                os.rmdir(f"{root}/{each}")
    for folder in new - old:
        with suppress(OSError):
            if not disk.blocker(root, f"{folder}/."):
                make_folder(folder)
