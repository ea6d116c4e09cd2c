"""git on a folder with an index and an object store of its own, so that nothing in the folder or its .git changes."""

from __future__ import annotations

import hashlib
import os
import shutil
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from acpmux.folders.cleanup.rebuildable import FOLDERS
from acpmux.folders.git import filters, placeholders
from acpmux.folders.git.plumbing import Git
from acpmux.folders.ledger import PRIVATE
from acpmux.folders.snapshot import EXECUTABLE, FILE
from acpmux.git_runner import lines_of

LARGE = 1 << 20
"""Of a file past this size, a tree has only a fingerprint."""
_SAMPLES = 16
_EXCLUDED = [f"--exclude={name}" for name in (f"{PRIVATE}*", *(f"{folder}/" for folder in sorted(FOLDERS)))]


class Budget(NamedTuple):
    """The most changed files, and bytes of them, that a tree may be made from."""

    files: int
    size: int


class OverBudget(Exception):
    """The folder has more changed files, or bytes, than the `Budget` allows."""


def _fingerprint(path: str, size: int) -> bytes:
    """A digest of a file up to 16 MiB, or of 16 samples of a larger one. It omits the time, which a move changes."""
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        for number in range(_SAMPLES):
            file.seek(number * max(LARGE, (size - LARGE) // (_SAMPLES - 1)))
            digest.update(file.read(LARGE))
    return f"{size} {digest.hexdigest()}\n".encode()


class ScratchIndex:
    """Makes git trees of the folder `root`, with an index and objects in the folder `scratch`.

    Every method raises GitError or OSError.
    """

    def __init__(self, root: str, scratch: str, *, in_git: bool) -> None:
        self.root = root
        self._in_git = in_git
        self.repositories: list[str] = []
        """The untracked repositories inside the folder, which are not looked into."""
        env = {"GIT_INDEX_FILE": f"{scratch}/index", "GIT_OBJECT_DIRECTORY": f"{scratch}/objects"}
        os.makedirs(f"{scratch}/objects/info")
        if in_git:
            own = Git(root)
            with open(f"{scratch}/objects/info/alternates", "wb") as file:
                file.write(os.fsencode(f"{own.shared_folder}/objects\n"))
            # The copy keeps the index's time, by which git knows which entries it cannot trust.
            with suppress(FileNotFoundError):
                shutil.copy2(f"{own.own_folder}/index", env["GIT_INDEX_FILE"])
        else:
            os.makedirs(f"{scratch}/refs")
            with open(f"{scratch}/HEAD", "w") as text:
                text.write("ref: refs/heads/none\n")
            env |= {"GIT_DIR": scratch, "GIT_WORK_TREE": root}
        self.git = Git(root, **env, GIT_LITERAL_PATHSPECS="1")
        self._switch_off_filters()

    def _switch_off_filters(self) -> None:
        """Keep git from running filters. A filter can be any program, and LFS's would write into .git."""
        keys = self.git.run("config", "-z", "--name-only", "--get-regexp", r"^filter\.", allow=1).split("\0")[:-1]
        self._has_filters = bool(keys)
        settings = {**dict.fromkeys(keys, ""), "core.safecrlf": "false", "core.untrackedCache": "false"}
        self.git.env["GIT_CONFIG_COUNT"] = str(len(settings))
        for number, (key, value) in enumerate(settings.items()):
            self.git.env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}

    def with_empty_index(self, name: str) -> Git:
        """git on the same objects, with another index that begins empty."""
        return Git(self.root, **self.git.env | {"GIT_INDEX_FILE": f"{self.git.env['GIT_INDEX_FILE']}-{name}"})

    def head(self) -> str | None:
        return self.git.run("rev-parse", "--quiet", "--verify", "HEAD^{commit}", allow=1).strip() or None

    def descends_from(self, commit: str | None) -> bool:
        return not commit or self.git.succeeds("merge-base", "--is-ancestor", commit, "HEAD")

    def _look_at_every_file(self) -> None:
        """Clear the assume-unchanged and skip-worktree flags, which hide edits. A sparse file that is absent keeps its
        flag.
        """
        entries = [entry for entry in self.git.run("ls-files", "-v", "-z").split("\0")[:-1] if entry[0] != "H"]
        assumed = [entry[2:] for entry in entries if entry[0] in "hs"]
        skipped = [entry[2:] for entry in entries if entry[0] in "Ss" and os.path.lexists(f"{self.root}/{entry[2:]}")]
        for option, names in (("--no-assume-unchanged", assumed), ("--no-skip-worktree", skipped)):
            if names:
                self.git.run("update-index", option, "-z", "--stdin", given=lines_of(names, "\0"))

    def _candidates(self, most: int) -> Iterator[str]:
        """The paths where the index does not say what is on disk. It stops early in a huge folder."""
        listing = ("ls-files", "-z", "--modified", "--others", "--exclude-standard", *_EXCLUDED)
        with self.git.started(*listing, given=b"") as (_, output):
            rest = b""
            while piece := output.read(1 << 16):
                *names, rest = (rest + piece).split(b"\0")
                most -= len(names)
                if most < 0:
                    raise OverBudget
                yield from map(os.fsdecode, names)
        yield from (entry.partition("\t")[2] for entry in self.git.run("ls-files", "-z", "--unmerged").split("\0")[:-1])

    def _look(self, name: str) -> os.stat_result | None:
        """The status of a path. None if it is missing, unreadable, behind a link, or not storable in git."""
        path = f"{self.root}/{name}"
        with suppress(OSError):
            found = os.lstat(path)
            is_readable = stat.S_ISREG(found.st_mode) and os.access(path, os.R_OK)
            if is_readable or stat.S_ISLNK(found.st_mode) or stat.S_ISDIR(found.st_mode):
                folder = os.path.dirname(path)
                return found if os.path.realpath(folder) == folder else None
        return None

    def tree_of_files(self, budget: Budget, large_before: Collection[str] = ()) -> tuple[str, list[str]]:
        """The tree of the working files, and those of them that it has only a fingerprint of."""
        self._look_at_every_file()
        gone = []
        small = []
        large = {}
        size = 0
        # git rereads a file that is as new as the index, as after a checkout. Without its filter, it would seem edited.
        unedited = filters.stored_versions(Git(self.root)) if self._in_git and self._has_filters else {}
        changed = [name for name in self._candidates(budget.files + len(unedited)) if name not in unedited]
        for name in dict.fromkeys([*changed, *large_before]):
            if name.endswith("/"):
                self.repositories.append(name)
            elif name.startswith("/") or ".." in name.split("/"):  # a baseline may come from another machine
                continue
            elif not (found := self._look(name)):
                gone.append(name)
            elif stat.S_ISREG(found.st_mode) and found.st_size > LARGE:
                large[name] = found
            elif found.st_size or os.path.basename(name) not in placeholders.NAMES:
                small.append(name)
                size += found.st_size
        if size > budget.size or len(large) * LARGE > budget.size:
            raise OverBudget
        if gone:
            self.git.run("update-index", "--force-remove", "-z", "--stdin", given=lines_of(gone, "\0"))
        if small:
            self.git.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", given=lines_of(small, "\0"))
        if entries := [self._stand_in(name, found) for name, found in large.items()]:
            self.git.run("update-index", "--add", "--replace", "-z", "--index-info", given=lines_of(entries, "\0"))
        return self.git.run("write-tree", "--missing-ok").strip(), list(large)

    def _stand_in(self, name: str, found: os.stat_result) -> str:
        blob = self.git.run("hash-object", "-w", "--stdin", given=_fingerprint(f"{self.root}/{name}", found.st_size))
        return f"{EXECUTABLE if found.st_mode & stat.S_IXUSR else FILE} {blob.strip()}\t{name}"

    def pack(self, tree: str) -> bytes:
        """A pack of the tree's objects, without those that HEAD's tree has."""
        wanted = [tree, *(["^HEAD^{tree}"] if self.head() else [])]
        command = ("pack-objects", "--quiet", "--revs", "--stdout", "--window=0", "--compression=1")
        with self.git.started(*command, given=lines_of(wanted)) as (_, output):
            return output.read()

    def unpack(self, pack: bytes) -> None:
        self.git.run("index-pack", "--stdin", given=pack)
