"""Finding the repositories in a sandbox's folder, and disarming those that its agent made. Everything here blocks.

No mount can cover a repository that does not exist yet. So whatever would make git run a program there is renamed
afterwards, and nothing is deleted.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from acpmux import git_runner
from acpmux.agents.sandbox import repository
from acpmux.agents.sandbox.git import config_file, files

_HARMLESS = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|autocrlf|eol|sparsecheckout\w*)"
    r"|user\.(name|email)|remote\..*\.(url|fetch|tagopt|promisor|partialclonefilter)|branch\..*\.(remote|merge|rebase)"
    r"|extensions\.(objectformat|refstorage)|submodule\.(.*\.)?(url|active)|init\.defaultbranch|pull\.(rebase|ff)"
    r"|lfs\.repositoryformatversion"
)


def _is_git_folder(names: list[str]) -> bool:
    return "HEAD" in names and ("commondir" in names or ("objects" in names and "refs" in names))


def _target(entry: Path) -> str | None:
    """Where a .git that is a link or a file leads. None for any other."""
    if entry.is_symlink():
        return os.path.realpath(entry)
    named = repository.named_in(entry, "gitdir: ")
    return str(named) if named and entry.stat().st_size else None


def find(folder: Path) -> dict[str, str]:
    """Each git folder below `folder`, and each .git that leads to one, with the git folder that it stands for."""
    found = {}
    for path, below, names, _ in files.walk(folder):
        if _is_git_folder([*below, *names]):
            found[path] = path
            below.clear()
        target = _target(Path(path, ".git")) if ".git" in (*below, *names) else None
        if target:
            found[f"{path}/.git"] = target
    return found


def disarm(folder: Path, known: dict[str, str]) -> Iterator[str]:
    """Disarm each repository that is not in `known`, which `find` gave earlier. Yields each path that it renames."""
    trusted = [str(folder), *known.values()]
    for path, below, names, descriptor in files.walk(folder):
        if known.get(path) == path:
            below.clear()
            continue
        armed = []
        with suppress(FileNotFoundError):  # The agent may be deleting it.
            if _is_git_folder([*below, *names]):
                armed = _disarm_git_folder(descriptor)
            target = _target(Path(path, ".git")) if ".git" in (*below, *names) else None
            if target and not any(map(Path(target).is_relative_to, trusted)):
                armed.append(_rename(descriptor, ".git"))
        yield from (f"{path}/{name}" for name in armed)


def _rename(folder: int, name: str) -> str:
    taken = os.listdir(folder)
    new_name = f"{name}.disarmed"
    while new_name in taken:
        new_name += "~"
    os.rename(name, new_name, src_dir_fd=folder, dst_dir_fd=folder)
    return name


def _settings(text: str) -> list[config_file.Setting] | None:
    """The settings in a config file's text. None if git cannot read it."""
    with suppress(git_runner.GitError):
        listed = git_runner.run(git_runner.READ_CONFIG, "/", "config", "--file=-", "-lz", given=os.fsencode(text))
        return [config_file.parsed(entry) for entry in listed.stdout.split("\0")[:-1]]
    return None


def _disarm_git_folder(folder: int) -> list[str]:
    renamed = []
    hooks = [name for _, _, names, _ in files.walk("hooks", folder) for name in names]
    if not all(name.endswith(".sample") for name in hooks):
        renamed.append(_rename(folder, "hooks"))
    settings = _settings(files.read(folder, "config") or "")
    harmless = [(key, value) for key, value in settings or [] if _HARMLESS.fullmatch(key)]
    if harmless != settings:
        renamed.append(_rename(folder, "config"))
        files.create(folder, "config", config_file.text_of(harmless))
    if _leads_elsewhere(folder):
        renamed.append(_rename(folder, "HEAD"))  # Without it, git takes the folder for an ordinary one.
    return renamed


def _leads_elsewhere(folder: int) -> bool:
    """Whether a git folder takes parts from another place. The next sandbox would show that place, or git write it."""
    for path, below, names, descriptor in files.walk(".", folder):
        below[:] = [name for name in below if not name.startswith("hooks.disarmed")]
        if path == "." and _has_foreign_common_folder(descriptor):
            return True
        if path == "./objects/info" and "alternates" in names:
            return True
        if any(os.path.islink(f"/proc/self/fd/{descriptor}/{name}") for name in (*below, *names)):
            return True
    return False


def _has_foreign_common_folder(folder: int) -> bool:
    """Whether it has a `commondir`, unless it is a worktree's git folder in the usual place inside another."""
    common = files.read(folder, "commondir")
    if common is None:
        return False
    place = Path(os.readlink(f"/proc/self/fd/{folder}"))
    return common != "../..\n" or place.parent.name != "worktrees" or not _is_git_folder(os.listdir(place.parents[1]))
