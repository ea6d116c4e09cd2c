"""The files of a project whose editing runs code, or loosens an agent. A policy asks for them, and a sandbox keeps
them read-only. Everything here blocks."""

from __future__ import annotations

import os
import re
from collections.abc import Container
from contextlib import suppress
from fnmatch import fnmatchcase, translate
from pathlib import Path

from acpmux.agents import catalog
from acpmux.agents.sandbox import repository


def _has_run(path: Path, pattern: str) -> bool:
    """Whether the names in `pattern` follow each other anywhere in `path`, in any letter case, as on a Mac."""
    names, wanted = [name.lower() for name in path.parts], pattern.lower().split("/")
    runs = (names[start : start + len(wanted)] for start in range(len(names) - len(wanted) + 1))
    return any(all(map(fnmatchcase, run, wanted)) for run in runs)


def is_listed(relative: Path) -> bool:
    """By its name alone."""
    listed = catalog.code_files()
    for exception in listed.but_not:
        if relative.is_relative_to(exception):
            return is_listed(relative.relative_to(exception))
    return any(_has_run(relative, pattern) for pattern in (".git", *listed.names))


def existing(folder: Path) -> list[Path]:
    """Those that the catalog lists, at the top of `folder`."""
    found = [path for pattern in catalog.code_files().names for path in folder.glob(pattern)]
    return [path for path in found if is_listed(path.relative_to(folder))]


def touched_since(top: str, when: float, skipped: Container[str]) -> list[str]:
    """The listed files below `top` that were made or changed after that time, ignored by git or not, topmost first.

    It goes by the time of the last change of status, which no program can set back. Folders named in `skipped` and
    git's own are left out.
    """
    names = {pattern.lower().partition("/")[0] for pattern in catalog.code_files().names}
    first_name = re.compile("|".join(map(translate, names)), re.IGNORECASE)
    found = []
    for folder, below, files in os.walk(top):
        relative = Path(folder).relative_to(top)
        may_be_inside = any(map(first_name.match, relative.parts))
        links = [name for name in below if os.path.islink(os.path.join(folder, name))]
        below[:] = [name for name in below if name != ".git" and name not in skipped]
        for name in (*files, *links):
            if name != ".git" and (may_be_inside or first_name.match(name)):
                is_code = is_listed(relative / name) or (name in links and is_listed(relative / name / "any"))
                with suppress(OSError):
                    if is_code and os.lstat(os.path.join(folder, name)).st_ctime > when:
                        found.append(relative / name)
    return [str(path) for path in sorted(found, key=lambda path: (len(path.parts), path))]


def _of_git(target: Path) -> list[Path]:
    """The hooks and config of each repository that holds `target`. A submodule may hold an outer one's hooks."""
    tops = [folder for folder in target.parents if os.path.lexists(folder / ".git")]
    return [path for git in filter(None, map(repository.around, tops)) for path in git.steering()]


def runs_code(target: Path, folder: Path) -> bool:
    """`target` is in `folder`, and both are real paths."""
    if is_listed(target.relative_to(folder)):
        return True
    # A listed file may be a link to one with a harmless name.
    above = [each for each in target.parents if each.is_relative_to(folder)]
    known = [*(path for each in above for path in existing(each)), *_of_git(target)]
    return any(Path(str(target).lower()).is_relative_to(os.path.realpath(path).lower()) for path in known)
