"""Which names a snapshot from another machine may hold."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from acpmux.folders.ledger import PRIVATE
from acpmux.folders.snapshot import all_parents

# HFS+ skips these letters. NTFS and FAT drop trailing dots and spaces, and know .git as git~1.
_SKIPPED = "[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]*"
_GIT = _SKIPPED.join(["", r"\.", "g", "i", "t", ""])
_UNSAFE = re.compile(rf"/(?:\.?\.?/|(?:{_GIT}|git~1)[. ]*[/:\\]|{re.escape(PRIVATE)})", re.IGNORECASE)


def can_exist(path: str) -> bool:
    """JSON can hold what no path or command line can: NUL, and half a character that stands for no byte."""
    return not re.search("[\0\ud800-\udc7f\udd00-\udfff]", path)


def is_safe(path: str) -> bool:
    """Whether it stays inside the folder and out of .git."""
    return "\0" not in path and not _UNSAFE.search(f"/{path}/")


def unsafe(paths: Collection[str]) -> list[str]:
    return [] if not paths or is_safe("/".join(paths)) else [path for path in paths if not is_safe(path)]


def through_files(files: Collection[str], paths: Iterable[str]) -> list[str]:
    """The files and links that are also a parent of one of the paths."""
    return sorted(parent for parent in all_parents(paths) if parent in files)


def folded(path: str, by_case: bool, by_form: bool) -> str:
    import unicodedata

    path = path.casefold() if by_case else path
    return unicodedata.normalize("NFD", path) if by_form else path


def merging(paths: Collection[str], by_case: bool, by_form: bool) -> list[str]:
    """The names that such a disk would take for one."""
    groups: dict[str, list[str]] = {}
    for path in all_parents(paths).union(paths) if by_case or by_form else ():
        groups.setdefault(folded(path, by_case, by_form), []).append(path)
    return sorted(path for group in groups.values() if len(group) > 1 for path in group)
