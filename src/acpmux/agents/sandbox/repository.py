"""The git repository around a sandbox's folder: it can commit there, and not change what git runs."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from acpmux import git_runner

_STEERING = ("config", "config.worktree", "commondir", "gitdir", "objects/info/alternates")
_INCLUDES = r"^include(if\..*)?\.path$"


class GitFolders(NamedTuple):
    top: Path
    own: Path
    shared: Path
    """Differs from `own` in a linked worktree."""

    def steering(self) -> list[Path]:
        """What decides which commands git runs, for the person too."""
        folders = dict.fromkeys([self.own, self.shared, *_submodules(self.shared), *_submodules(self.own)])
        found = [folder / name for folder in folders for name in _STEERING]
        if self.own != self.top / ".git":
            found.append(self.top / ".git")
        hooks = [folder / "hooks" for folder in folders]
        if chosen := _ask(self.top, "config", "--type=path", "core.hooksPath"):
            hooks.append(self.top / chosen)
        linked = [hook for folder in hooks for hook in folder.glob("*") if hook.is_symlink()]
        return [*found, *hooks, *linked, *self._included()]

    def make_missing(self) -> None:
        """Only what exists can be mounted. Not `commondir`, since git then takes the checkout for a linked worktree."""
        with suppress(OSError):
            (self.shared / "hooks").mkdir()
        if _ask(self.top, "config", "--type=bool", "extensions.worktreeConfig") == "true":
            for folder in {self.own, self.shared}:
                with suppress(OSError):
                    (folder / "config.worktree").touch(exist_ok=False)

    def _included(self) -> list[Path]:
        """The files that its config includes, each relative to the one that names it."""
        words = _ask(self.top, "config", "-z", "--show-origin", "--type=path", "--get-regexp", _INCLUDES).split("\0")
        pairs = zip(words[::2], words[1::2], strict=False)
        return [(self.top / origin.removeprefix("file:")).parent / entry.partition("\n")[2] for origin, entry in pairs]


def _ask(folder: Path, *arguments: str) -> str:
    """What a `git config` command prints. It is empty if the key is not set, or if git fails."""
    with suppress(git_runner.GitError, OSError):
        return git_runner.run(git_runner.READ_CONFIG, folder, *arguments).stdout.removesuffix("\n")
    return ""


def _submodules(git_folder: Path) -> list[Path]:
    found = []
    for folder, below, files in os.walk(git_folder / "modules"):
        if "HEAD" in files:
            found.append(Path(folder))
            below[:] = {"modules"} & set(below)
    return found


def _named_in(file: Path, lead: str = "") -> Path | None:
    with suppress(OSError, ValueError):
        if file.is_file():
            with file.open("rb") as text:
                line = os.fsdecode(text.readline(8192)).rstrip("\r\n")
            return Path(os.path.realpath(file.parent / line.removeprefix(lead)))
    return None


def around(folder: Path) -> GitFolders | None:
    """`folder` is a real path. The agent could have written its .git, so the repository must name the folder too."""
    if not (top := next((each for each in (folder, *folder.parents) if _is_top(each)), None)):
        return None
    if (entry := top / ".git").is_symlink():
        return None
    if entry.is_dir():
        return GitFolders(top, entry, entry)
    if not (own := _named_in(entry, "gitdir: ")) or not os.path.exists(own / "HEAD"):
        return None
    if own.is_relative_to(folder):
        return GitFolders(top, own, own)
    if own.parent.name == "worktrees" and os.path.exists(own / "../../HEAD") and _named_in(own / "gitdir") == entry:
        return GitFolders(top, own, own.parent.parent)
    tree = _ask(Path("/"), "config", "--file", str(own / "config"), "core.worktree")  # a submodule's
    return GitFolders(top, own, own) if tree and os.path.realpath(own / tree) == str(top) else None


def _is_top(folder: Path) -> bool:
    return os.path.isfile(folder / ".git") or os.path.exists(folder / ".git/HEAD")
