"""Questions to git about one repository. None of them writes to it or reaches the network."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

_TIMEOUT_SECONDS = 120
# The other GIT_ variables can point git at another repository or index.
_KEPT = ("GIT_EXEC_PATH", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
_SET = {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
_OPTIONS = ("-c", "core.fsmonitor=", "-c", "core.untrackedCache=false", "-c", "log.showSignature=false")
_SUBMODULE = "160000"
# The settings by which `status`, `hash-object` or asking a remote runs a program.
_PROGRAM = re.compile(
    r"(filter|hook|lfs\.(extension|customtransfer))\..*|credential\.(.*\.)?helper|remote\..*\.(uploadpack|vcs)"
    r"|core\.(sshcommand|gitproxy|askpass|fsmonitor|alternaterefscommand)"
)
_ENTRY = re.compile(rb"\b[0-9a-f]{40,64}\b")
OWN_REFS = ("--exclude=refs/remotes/*", "--exclude=refs/prefetch/*", "--all")
"""Those that no fetch moves or deletes."""


class GitError(Exception):
    pass


def environment() -> dict[str, str]:
    return {key: value for key, value in os.environ.items() if not key.startswith("GIT_") or key in _KEPT} | _SET


def is_work_tree(folder: str) -> bool:
    """Whether it has a .git. An empty folder of that name, which sandboxes leave, is none."""
    with suppress(OSError):
        return bool(os.listdir(os.path.join(folder, ".git")))
    return os.path.lexists(os.path.join(folder, ".git"))


def has_reftable(git_folder: str) -> bool:
    """Whether HEAD, the other refs and their logs are in git's binary tables, where only git can read them."""
    return os.path.isdir(f"{git_folder}/reftable")


def is_git_folder(folder: str) -> bool:
    return all(os.path.lexists(os.path.join(folder, name)) for name in ("HEAD", "objects", "refs"))


class Repository:
    """Every method raises GitError or OSError."""

    def __init__(self, path: str, *, bare: bool = False) -> None:
        self.path = path
        self.warnings: list[str] = []
        # A removed submodule's git folder still names its work tree, and git would fail to enter that.
        self._where = ("--git-dir=.", "--work-tree=.") if bare else ()
        self.git_folder = self._folder("--git-dir")
        self.shared_folder = self._folder("--git-common-dir")
        self.has_files = not bare and self._git("rev-parse", "--is-bare-repository") == "false\n"
        if self.has_files and not os.path.samefile(self._folder("--show-toplevel"), path):
            raise GitError("its .git is damaged, or belongs to another folder")

    def _git(self, *arguments: str, given: bytes = b"") -> str:
        command = ["git", "-C", self.path, *self._where, *_OPTIONS, *arguments]
        try:
            done = subprocess.run(
                command, input=given, capture_output=True, env=environment(), timeout=_TIMEOUT_SECONDS
            )
        except FileNotFoundError:
            raise GitError("git is not installed") from None
        except subprocess.TimeoutExpired:
            raise GitError(f"git {arguments[0]} took over {_TIMEOUT_SECONDS} seconds") from None
        said = done.stderr.decode(errors="replace").splitlines()
        if done.returncode:
            raise GitError(said[0].removeprefix("fatal: ") if said else f"git {arguments[0]} failed")
        # git passes over what it cannot read, with only a line like these.
        self.warnings += [line for line in said if "could not open dir" in line or "broken ref" in line]
        return os.fsdecode(done.stdout)

    def _folder(self, option: str) -> str:
        return os.path.realpath(os.path.join(self.path, self._git("rev-parse", option).removesuffix("\n")))

    def programs(self) -> list[str]:
        """The keys with which its own config, and not the person's, names one."""
        words = self._git("config", "--list", "--show-scope", "--name-only", "-z").split("\0")[:-1]
        settings = zip(words[::2], words[1::2], strict=True)
        return [key for scope, key in settings if scope in ("local", "worktree") and _PROGRAM.fullmatch(key)]

    def status(self) -> list[tuple[str, str]]:
        """Each path with its two letters. A folder that is untracked or ignored as a whole is one entry."""
        options = ("--untracked-files=normal", "--ignored=matching", "--ignore-submodules=dirty", "--no-renames")
        entries = self._git("status", "--porcelain", "-z", *options).split("\0")[:-1]
        return [(entry[:2], entry[3:].removesuffix("/")) for entry in entries]

    def untracked(self, *options: str) -> set[str]:
        return set(self._git("ls-files", "--others", "-z", *options).split("\0")[:-1])

    def beyond_status(self) -> tuple[list[str], list[str]]:
        """The changed files that status was told to overlook, and the tracked folders that it does not look into."""
        overlooked, folders, submodules = {}, set(), []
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
        return [name for name, blob in self._hashes(list(overlooked)) if blob != overlooked[name]], submodules + nested

    def _hashes(self, names: list[str]) -> Iterator[tuple[str, str]]:
        files = []
        for name in names:
            if os.path.islink(path := os.path.join(self.path, name)):
                yield name, self._git("hash-object", "--stdin", given=os.fsencode(os.readlink(path))).strip()
            elif os.path.isfile(path):  # a sparse checkout leaves most of them out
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
        return set(self._git("rev-list", "--no-walk", "--ignore-missing", *refs, "--").split())

    def commits(self, tips: Iterable[str], *, but: Iterable[str]) -> list[str]:
        """Those that `tips` reach and `but` do not, newest first."""
        given = "".join([*(f"{tip}\n" for tip in tips), *(f"^{tip}\n" for tip in but)])
        return self._git("rev-list", "--stdin", given=given.encode()).split()

    def existing(self, ids: Iterable[str]) -> set[str]:
        """The commits among these that it has, with a tag as its commit."""
        given = "".join(f"{each}\n" for each in ids).encode()
        listing = ("rev-list", "--no-walk", "--ignore-missing", "--missing=allow-any", "--stdin")
        return set(self._git(*listing, given=given).split())

    def visited(self, *refs: str) -> set[str]:
        """The commits in the reflogs of these refs, or of HEAD, the branches and the tags."""
        if has_reftable(self.git_folder):
            names = refs or ("HEAD", "main-worktree/HEAD", "--branches", "--tags")
            return set(self._git("log", "--walk-reflogs", "--ignore-missing", "--format=%H", *names, "--").split())
        top = Path(self.shared_folder, "logs")
        logs = [Path(self.git_folder, "logs/HEAD") if ref == "HEAD" else top / ref for ref in refs]
        logs = logs or [top / "HEAD", *top.glob("refs/heads/**/*"), *top.glob("refs/tags/**/*")]
        # Not `git reflog`, which leaves out where a ref was before its first entry.
        lines = (line for log in logs if log.is_file() for line in log.read_bytes().splitlines())
        return self.existing({each.decode() for line in lines for each in _ENTRY.findall(line[:130])})

    def lfs_objects(self) -> list[str]:
        """No sync carries these, and a push only if LFS's hook ran."""
        return sorted(str(path) for path in Path(self.shared_folder, "lfs/objects").rglob("*") if path.is_file())

    def hooks(self) -> list[str]:
        return sorted(hook.name for hook in Path(self.shared_folder, "hooks").glob("*") if hook.suffix != ".sample")

    def stashes(self) -> list[str]:
        found = []
        if self._git("for-each-ref", "refs/stash"):
            found = self._git("log", "--walk-reflogs", "--format=%gd", "refs/stash", "--").splitlines() or ["stash"]
        return found

    def has_autostash(self) -> bool:
        """Whether a merge or rebase in progress has put changes aside, where no list shows them."""
        return any(map(self.has_marker, ("rebase-merge/autostash", "rebase-apply/autostash", "MERGE_AUTOSTASH")))

    def has_marker(self, name: str) -> bool:
        """Whether an operation in progress has left this in the git folder, as a file, a folder or a ref."""
        if os.path.lexists(os.path.join(self.git_folder, name)):
            return True
        return has_reftable(self.git_folder) and bool(self._git("for-each-ref", "--include-root-refs", name))

    def work_trees(self) -> Iterator[str]:
        """The main one and the linked ones. `git worktree list` cannot print every path before git 2.36."""
        if os.path.basename(self.shared_folder) == ".git":
            yield os.path.dirname(self.shared_folder)
        with suppress(FileNotFoundError):
            for name in sorted(os.listdir(linked := os.path.join(self.shared_folder, "worktrees"))):
                entry = os.path.join(linked, name)
                with suppress(FileNotFoundError, NotADirectoryError), open(f"{entry}/gitdir", "rb") as file:
                    pointer = os.fsdecode(file.read()).removesuffix("\n")
                    yield os.path.realpath(os.path.dirname(os.path.join(entry, pointer)))
