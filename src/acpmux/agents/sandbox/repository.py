"""Finding the git repository around a folder, and the files that decide what git runs there. Everything blocks."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from acpmux import git_runner

_STEERING = ("config", "config.worktree", "commondir", "gitdir", "objects/info/alternates")
_INCLUDES = r"^include(if\..*)?\.path$"
_COMMANDS = (
    r"^(alias|credential|diff|difftool|filter|gpg|hook|merge|mergetool|pager)\."
    r"|^core\.(.*command|editor|fsmonitor|pager)$"
)


class GitFolders(NamedTuple):
    """A work tree, and the git folders that belong to it."""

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

    def commands(self) -> list[str]:
        """The values of the settings that can name a program, such as a filter."""
        listed = _ask(self.top, "config", "-z", "--get-regexp", _COMMANDS)
        return [entry.partition("\n")[2] for entry in listed.split("\0")]

    def submodule_folders(self) -> list[Path]:
        with suppress(git_runner.GitError):
            entries = git_runner.run(git_runner.SYNC, self.top, "ls-files", "--stage", "-z").stdout.split("\0")
            return [self.top / entry.partition("\t")[2] for entry in entries if entry.startswith("160000")]
        return []

    def make_missing(self, folder: Path) -> None:
        """Make the hooks folder and the included files that the config names in `folder`, if they are missing.

        Only what exists can be mounted read-only, and the agent could otherwise make them.
        """
        hooks = _ask(self.top, "config", "--type=path", "core.hooksPath")
        if hooks and Path(os.path.realpath(self.top / hooks)).is_relative_to(folder):
            with suppress(OSError):
                (self.top / hooks).mkdir(parents=True)
        for file in self._included():
            if Path(os.path.realpath(file)).is_relative_to(folder):
                with suppress(OSError):
                    file.parent.mkdir(parents=True, exist_ok=True)
                    file.touch(exist_ok=False)

    def _included(self) -> list[Path]:
        """The files that its config includes, each relative to the one that names it."""
        words = _ask(self.top, "config", "-z", "--show-origin", "--type=path", "--get-regexp", _INCLUDES).split("\0")
        pairs = zip(words[::2], words[1::2], strict=False)
        return [(self.top / origin.removeprefix("file:")).parent / entry.partition("\n")[2] for origin, entry in pairs]


def _ask(folder: Path, *arguments: str) -> str:
    """What a question to git prints. It is empty if git fails, as for a key that is not set."""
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


def named_in(file: Path, lead: str = "") -> Path | None:
    """The real path that a file's first line gives after `lead`."""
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
    if not (own := named_in(entry, "gitdir: ")) or not os.path.exists(own / "HEAD"):
        return None
    if own.is_relative_to(folder):
        return GitFolders(top, own, own)
    if own.parent.name == "worktrees" and os.path.exists(own / "../../HEAD") and named_in(own / "gitdir") == entry:
        return GitFolders(top, own, own.parent.parent)
    tree = _ask(Path("/"), "config", "--file", str(own / "config"), "core.worktree")  # a submodule's
    return GitFolders(top, own, own) if tree and os.path.realpath(own / tree) == str(top) else None


def is_readable(git: GitFolders) -> bool:
    """Whether git takes the folders for a repository."""
    return bool(_ask(git.top, f"--git-dir={git.own}", "rev-parse", "--git-dir"))


def _is_top(folder: Path) -> bool:
    return os.path.isfile(folder / ".git") or os.path.exists(folder / ".git/HEAD")
