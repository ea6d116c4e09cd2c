"""Questions to git about one repository. None of them writes to it or reaches the network."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from acpmux import git_runner
from acpmux.git_runner import GitError, lines_of

_SUBMODULE = "160000"
# The settings by which `status`, `hash-object` or asking a remote runs a program.
_PROGRAM = re.compile(
    r"(filter|hook|lfs\.(extension|customtransfer))\..*|credential\.(.*\.)?helper|remote\..*\.(uploadpack|vcs)"
    r"|core\.(sshcommand|gitproxy|askpass|fsmonitor|alternaterefscommand)"
)
_ENTRY = re.compile(rb"\b[0-9a-f]{40,64}\b")
OWN_REFS = ("--exclude=refs/remotes/*", "--exclude=refs/prefetch/*", "--all")
"""The arguments that select every ref which no fetch moves or deletes."""


def is_work_tree(folder: str) -> bool:
    """Whether the folder has a .git. An empty folder of that name, which sandboxes leave, does not count."""
    with suppress(OSError):
        return bool(os.listdir(os.path.join(folder, ".git")))
    return os.path.lexists(os.path.join(folder, ".git"))


def has_reftable(git_folder: str) -> bool:
    """Whether HEAD, the other refs and their logs are in git's binary tables, where only git can read them."""
    return os.path.isdir(f"{git_folder}/reftable")


def is_git_folder(folder: str) -> bool:
    """Whether the folder looks like a .git folder or a bare repository."""
    return all(os.path.lexists(os.path.join(folder, name)) for name in ("HEAD", "objects", "refs"))


def _files_below(top: str) -> list[str]:
    # Every sync's worker imports this module, so it does without pathlib, which is slow to import.
    paths = (f"{folder}/{name}" for folder, _, names in os.walk(top) for name in names)
    return list(filter(os.path.isfile, paths))


def _lines_in(path: str) -> list[bytes]:
    with open(path, "rb") as file:
        return file.read().splitlines()


class Repository:
    """One repository, which git reads with the `INSPECT` profile. Every method raises GitError or OSError."""

    def __init__(self, path: str, *, bare: bool = False) -> None:
        self.path = path
        self.warnings: list[str] = []
        """git's warnings so far about parts that it could not read."""
        # A removed submodule's git folder still names its work tree, and git would fail to enter that.
        self._where = ("--git-dir=.", "--work-tree=.") if bare else ()
        self.git_folder = self._folder("--git-dir")
        self.shared_folder = self._folder("--git-common-dir")
        self.has_files = not bare and self._git("rev-parse", "--is-bare-repository") == "false\n"
        if self.has_files and not os.path.samefile(self._folder("--show-toplevel"), path):
            raise GitError("its .git is damaged, or belongs to another folder")

    def _git(self, *arguments: str, given: bytes = b"") -> str:
        output = git_runner.run(git_runner.INSPECT, self.path, *self._where, *arguments, given=given)
        # git skips what it cannot read and still succeeds, with only a warning like these.
        lines = output.stderr.splitlines()
        self.warnings += [line for line in lines if "could not open dir" in line or "broken ref" in line]
        return output.stdout

    def _folder(self, option: str) -> str:
        return os.path.realpath(os.path.join(self.path, self._git("rev-parse", option).removesuffix("\n")))

    def programs(self) -> list[str]:
        """The keys by which the repository's own config, as opposed to the person's, names a program to run."""
        words = self._git("config", "--list", "--show-scope", "--name-only", "-z").split("\0")[:-1]
        settings = zip(words[::2], words[1::2], strict=True)
        return [key for scope, key in settings if scope in ("local", "worktree") and _PROGRAM.fullmatch(key)]

    def status(self) -> list[tuple[str, str]]:
        """Each path in `git status`, after its two letters. A wholly untracked or ignored folder is one entry."""
        options = ("--untracked-files=normal", "--ignored=matching", "--ignore-submodules=dirty", "--no-renames")
        entries = self._git("status", "--porcelain", "-z", *options).split("\0")[:-1]
        return [(entry[:2], entry[3:].removesuffix("/")) for entry in entries]

    def untracked(self, *options: str) -> set[str]:
        return set(self._git("ls-files", "--others", "-z", *options).split("\0")[:-1])

    def beyond_status(self) -> tuple[list[str], list[str]]:
        """The changed files that status was told to overlook, and the tracked folders that it does not look into."""
        overlooked: dict[str, str] = {}
        folders: set[str] = set()
        submodules = []
        for entry in self._git("ls-files", "--stage", "-v", "-z").split("\0")[:-1]:
            facts, _, name = entry.partition("\t")
            flag, mode, blob, _ = facts.split()
            folder = name
            while (folder := folder.rpartition("/")[0]) and folder not in folders:
                folders.add(folder)
            if mode == _SUBMODULE:
                submodules.append(name)
            elif flag == "S" or flag.islower():  # skip-worktree, assume-unchanged
                overlooked[name] = blob
        nested = [folder for folder in sorted(folders) if is_work_tree(os.path.join(self.path, folder))]
        changed = [name for name, blob in self._hashes(list(overlooked)) if blob != overlooked[name]]
        return changed, submodules + nested

    def _hashes(self, names: list[str]) -> Iterator[tuple[str, str]]:
        """Each of these files that exists, with the id that git would give its contents."""
        files = []
        for name in names:
            path = os.path.join(self.path, name)
            if os.path.islink(path):
                yield name, self._git("hash-object", "--stdin", given=os.fsencode(os.readlink(path))).strip()
            elif os.path.isfile(path):  # A sparse checkout leaves most such files out.
                files.append(name)
        for start in range(0, len(files), 200):
            batch = files[start : start + 200]
            yield from zip(batch, self._git("hash-object", "--", *batch).split(), strict=True)

    def unpushed(self) -> list[str]:
        """For each commit that no remote branch reaches, the name of a ref that does."""
        refs = ("--exclude=refs/stash", "--exclude=refs/prefetch/*", "--all", "--not", "--remotes")
        names = self._git("log", "--format=%S", *refs, "--").splitlines()
        return [name.removeprefix("refs/").removeprefix("heads/") for name in names]

    def tips(self, *refs: str) -> set[str]:
        """The commits that these refs point at. A ref that does not exist is skipped."""
        return set(self._git("rev-list", "--no-walk", "--ignore-missing", *refs, "--").split())

    def commits(self, tips: Iterable[str], *, but: Iterable[str]) -> list[str]:
        """The commits that `tips` reach and `but` do not, newest first, and none before a child of its own."""
        given = lines_of([*tips, *(f"^{tip}" for tip in but)])
        # Without the flag, a parent can come before a child that was made in the same second.
        return self._git("rev-list", "--date-order", "--stdin", given=given).split()

    def existing(self, ids: Iterable[str]) -> set[str]:
        """The commits among `ids` that the repository has. A tag counts as its commit."""
        given = lines_of(ids)
        listing = ("rev-list", "--no-walk", "--ignore-missing", "--missing=allow-any", "--stdin")
        return set(self._git(*listing, given=given).split())

    def visited(self, *refs: str) -> set[str]:
        """The commits in the reflogs of these refs, or of HEAD, the branches and the tags."""
        if has_reftable(self.git_folder):
            names = refs or ("HEAD", "main-worktree/HEAD", "--branches", "--tags")
            return set(self._git("log", "--walk-reflogs", "--ignore-missing", "--format=%H", *names, "--").split())
        top = f"{self.shared_folder}/logs"
        logs = [f"{self.git_folder}/logs/HEAD" if ref == "HEAD" else f"{top}/{ref}" for ref in refs]
        logs = logs or [f"{top}/HEAD", *_files_below(f"{top}/refs/heads"), *_files_below(f"{top}/refs/tags")]
        # The files are read directly, because `git reflog` leaves out where a ref was before its first entry.
        lines = (line for log in logs if os.path.isfile(log) for line in _lines_in(log))
        return self.existing({commit.decode() for line in lines for commit in _ENTRY.findall(line[:130])})

    def lfs_objects(self) -> list[str]:
        """The paths of the LFS objects that are stored here. A push carries them only if LFS's hook ran."""
        return sorted(_files_below(f"{self.shared_folder}/lfs/objects"))

    def hooks(self) -> list[str]:
        folder = f"{self.shared_folder}/hooks"
        names = os.listdir(folder) if os.path.isdir(folder) else []
        return sorted(name for name in names if not name.endswith(".sample"))

    def stashes(self) -> list[str]:
        found = []
        if self._git("for-each-ref", "refs/stash"):
            found = self._git("log", "--walk-reflogs", "--format=%gd", "refs/stash", "--").splitlines() or ["stash"]
        return found

    def has_autostash(self) -> bool:
        """Whether a merge or rebase in progress has put changes aside, where no list shows them."""
        return any(map(self.has_marker, ("rebase-merge/autostash", "rebase-apply/autostash", "MERGE_AUTOSTASH")))

    def has_marker(self, name: str) -> bool:
        """Whether an operation in progress has left `name` in the git folder, as a file, a folder or a ref."""
        if os.path.lexists(os.path.join(self.git_folder, name)):
            return True
        return has_reftable(self.git_folder) and bool(self._git("for-each-ref", "--include-root-refs", name))

    def work_trees(self) -> Iterator[str]:
        """The paths of the main work tree and the linked ones.

        They are read from the git folder, because before git 2.36 `git worktree list` cannot print every path.
        """
        if os.path.basename(self.shared_folder) == ".git":
            yield os.path.dirname(self.shared_folder)
        linked = os.path.join(self.shared_folder, "worktrees")
        with suppress(FileNotFoundError):
            for name in sorted(os.listdir(linked)):
                entry = os.path.join(linked, name)
                with suppress(FileNotFoundError, NotADirectoryError), open(f"{entry}/gitdir", "rb") as file:
                    pointer = os.fsdecode(file.read()).removesuffix("\n")
                    yield os.path.realpath(os.path.dirname(os.path.join(entry, pointer)))
