"""Fills a new worktree so that it works like the checkout that it was made from. Everything here blocks.

`git worktree add` alone fails under git-crypt, leaves submodules empty, and leaves out the ignored files that hook
managers such as husky install.
"""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from acpmux import git_runner
from acpmux.folders.cleanup.rebuildable import is_rebuildable_file, is_rebuildable_folder
from acpmux.folders.failures import examples
from acpmux.folders.git import filters, includes
from acpmux.folders.git.repository import Repository, is_work_tree
from acpmux.git_runner import GitError

# A submodule's copy gets these parts of the original's git folder. Its index and reflogs are its own.
_SHARED_PARTS = ("config", "objects", "refs", "packed-refs", "reftable", "shallow", "info", "hooks", "lfs/objects")
_OWN_PARTS = ("HEAD", "config.worktree")


def git(folder: str, *arguments: str, given: bytes = b"", allow: tuple[int, ...] = ()) -> str:
    """Run git as the person would, and return its output without the last newline."""
    return git_runner.run(git_runner.CHECKOUT, folder, *arguments, given=given, allow=allow).stdout.removesuffix("\n")


def fill(source: Repository, path: str) -> list[str]:
    """Check out the worktree at `path`, which has no files yet. Returns notes on the submodules that stay empty."""
    filters.share_keys(source.git_folder, Repository(path).git_folder)
    git(path, "reset", "--quiet", "--hard", "--no-recurse-submodules")
    _copy_ignored(source, path)
    return _fill_submodules(source, path)


def _copy_ignored(source: Repository, path: str) -> None:
    """Copy the ignored files that the person has listed, and those in a folder of hooks inside the checkout."""
    if not source.has_files:
        return
    hooks = os.path.normpath(git(source.path, "config", "--default=/", "--type=path", "core.hooksPath"))
    is_inside = not os.path.isabs(hooks) and hooks.split("/")[0] not in (".", "..")
    names = includes.included(source.path, [f"/{hooks}/"] if is_inside else [])
    copy_files(names, source.path, path)


def copy_files(names: Iterable[str], source: str, path: str) -> None:
    """Copy files and links from the folder `source` to the same names in `path`, unless something is in the way."""
    for name in names:
        copy = os.path.join(path, name)
        # The commit may have a file or a link where the working copy has an ignored one, or a folder.
        if not os.path.lexists(copy) and os.path.realpath(copy) == copy:
            os.makedirs(os.path.dirname(copy), exist_ok=True)
            shutil.copy2(os.path.join(source, name), copy, follow_symlinks=False)


def submodules(top: str) -> dict[str, str]:
    """The name of each submodule that the index and `.gitmodules` both have, by its path."""
    if not os.path.isfile(f"{top}/.gitmodules"):
        return {}
    pattern = r"^submodule\..*\.path$"
    names = {}
    for entry in git(top, "config", "-z", "--file=.gitmodules", "--get-regexp", pattern, allow=(1,)).split("\0")[:-1]:
        key, _, folder = entry.partition("\n")
        names[folder] = key.removeprefix("submodule.").removesuffix(".path")
    entries = git(top, "ls-files", "--stage", "-z").split("\0")
    linked = {entry.partition("\t")[2] for entry in entries if entry.startswith("160000")}
    return {folder: name for folder, name in names.items() if folder in linked}


def _fill_submodules(source: Repository | None, path: str) -> list[str]:
    """Check out the submodules of the repository at `path`, and theirs. `source` is its original, if it has one."""
    wanted = submodules(path)
    if not wanted:
        return []
    known = submodules(source.path) if source and source.has_files else {}
    originals = {name: f"{source.path}/{folder}" for folder, name in known.items()} if source else {}
    notes = []
    for folder, name in wanted.items():
        inner = f"{path}/{folder}"
        if not os.path.isdir(inner):  # A sparse checkout leaves it out.
            continue
        way_in = f"`git -C {shlex.quote(path)} submodule update --init --recursive` fills it."
        if name in originals and not is_work_tree(originals[name]):
            notes.append(f"The submodule {folder} is empty, as it is in your checkout. {way_in}")
            continue
        original = Repository(originals[name]) if name in originals else None
        options = ["--init", "--checkout"]
        if original:
            _seed(original, Repository(path).git_folder, name)
            if original.existing([git(path, "rev-parse", f":0:{folder}")]):
                options.append("--no-fetch")  # git would fetch a commit that it has, if no ref leads to it.
        try:
            git(path, "submodule", "--quiet", "update", *options, "--", f":(literal){folder}")
        except GitError as error:
            if original:
                raise GitError(f"its submodule {folder} could not be checked out: {error}") from None
            cause = str(error).partition("\n")[0].rstrip(".")
            notes.append(f"The submodule {folder} is empty, since it could not be cloned ({cause}). {way_in}")
            continue
        if original:
            git(inner, "update-ref", "-d", "refs/stash")  # The stashes stay with the original.
            _copy_ignored(original, inner)
        notes += _fill_submodules(original, inner)
    return notes


def _seed(original: Repository, git_folder: str, name: str) -> None:
    """Put a copy of a submodule's repository where `git submodule update` looks for it, so that it needs no network.

    A clone would lose the remotes, filters and hooks. A linked worktree would share `core.worktree`, which
    `git submodule update` rewrites. Hard links would let a write here damage the original's objects.
    """
    modules = Path(git_folder, "modules")
    copy = (modules / name).resolve()
    if modules not in copy.parents:
        raise GitError(f"a submodule has a name that git does not allow: {name}")
    copy.mkdir(parents=True)
    parts = dict.fromkeys(_SHARED_PARTS, original.shared_folder) | dict.fromkeys(_OWN_PARTS, original.git_folder)
    for part, folder in parts.items():
        found = Path(folder, part)
        if found.is_dir():
            shutil.copytree(found, copy / part, symlinks=True)
        elif found.is_file():
            shutil.copy2(found, copy / part)
            if part.startswith("config"):
                git("/", "config", f"--file={copy / part}", "--unset-all", "core.worktree", allow=(5,))
    filters.share_keys(original.git_folder, str(copy))


def run_hook(source: Repository, path: str, commit: str) -> None:
    """Run the post-checkout hook of `source` in the finished worktree, as `git worktree add` does."""
    hook = os.path.join(source.path, git(source.path, "rev-parse", "--git-path", "hooks/post-checkout"))
    if not os.path.isfile(hook) or not os.access(hook, os.X_OK):
        return
    # Like git, the shell also runs a hook that has no #! line. `git hook run` is newer than the oldest git supported.
    command = ["/bin/sh", "-c", '"$0" "$@"', hook, "0" * len(commit), commit, "1"]
    env = git_runner.CHECKOUT.environment()
    done = subprocess.run(command, cwd=path, env=env, input=b"", stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode:
        said = done.stdout[-2000:].decode(errors="replace").strip().rstrip(".") or f"status {done.returncode}"
        raise GitError(f"the hook {hook} failed: {said}")


def missing_ignored(source: Repository, path: str) -> list[str]:
    """A note on the ignored files of `source` that the worktree lacks, if any. What a tool can rebuild is left out."""
    if not source.has_files:
        return []
    names = []
    for code, name in source.status():
        if code == "!!" and not os.path.lexists(f"{path}/{name}") and not _is_rebuildable(source.path, name):
            names.append(name)
    if not names:
        return []
    names.sort(key=lambda name: not os.path.basename(name).startswith(".env"))
    listing = os.path.join(source.path, includes.LIST)
    return [
        f"The worktree lacks these ignored files of {source.path}: {examples(names)}. Copy those that it needs to "
        f"{path}. Name them in {listing}, and each new worktree gets them."
    ]


def _is_rebuildable(top: str, name: str) -> bool:
    path = Path(top, name)
    if is_rebuildable_file(str(path), ignored=True) or is_work_tree(str(path)):
        return True
    folders = [path, *(Path(top, parent) for parent in Path(name).parents[:-1])]
    return any(is_rebuildable_folder(str(folder), ignored=True) for folder in folders)
