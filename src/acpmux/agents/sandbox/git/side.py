"""One side of an exchange: the real git folder, or the private one. Everything here blocks."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO

from msgspec import Struct

from acpmux import git_runner
from acpmux.agents.sandbox.git import files
from acpmux.git_runner import GitError, Profile, lines_of

OBJECT_ID = re.compile(r"\b[0-9a-f]{40}(?:[0-9a-f]{24})?\b")
SUBMODULE = "160000"
_STASH = "refs/stash"
_REASON = "acpmux: sandbox"
_DURABLY = ("-c", "core.fsync=committed,index")
# Each is a whole record. The private side's config can make git print anything, so nothing else is taken from it.
_REF = re.compile(rf"({OBJECT_ID.pattern}) (refs/[^\s\0]+)", re.ASCII)
_INDEX_ENTRY = re.compile(rf"(\S \d{{6}} {OBJECT_ID.pattern} [0-3])\t(.+)", re.DOTALL)
_STASH_ENTRY = re.compile(rf"({OBJECT_ID.pattern}) (.*)")
_HASHES = (hashlib.sha1, hashlib.sha256)
_EMPTY_TREES = {make(b"blob 0\0").hexdigest(): make(b"tree 0\0").hexdigest() for make in _HASHES}
"""The id of the empty tree by that of the empty file, in each of git's object formats."""


class State(Struct):
    """What a git folder holds besides its objects and settings."""

    refs: dict[str, str]
    head: str
    """The name of a ref, or the id of a commit."""
    index: dict[str, list[str]]
    """Each path's entries, as `git ls-files -t --stage` prints them. A path in conflict has several."""
    stashes: dict[str, str]
    """The message of each stash by its commit, oldest first."""
    operation: dict[str, str]
    """The files of an unfinished merge or rebase."""


def _records(pattern: re.Pattern[str], text: str, end: str) -> list[tuple[str, ...]]:
    return [found.groups() for found in map(pattern.fullmatch, text.split(end)) if found]


class Side:
    """Reads and changes one git folder. Every method raises GitError or OSError."""

    def __init__(self, profile: Profile, top: Path, git_folder: Path, on_disk: Path) -> None:
        """`top` and `git_folder` are as git sees them under `profile`. `on_disk` is the git folder's path out here."""
        self._profile = profile
        self._top = str(top)
        self._options = (f"--git-dir={git_folder}", f"--work-tree={top}", *_DURABLY)
        self.on_disk = on_disk

    def run(self, *arguments: str, given: bytes = b"", allow: tuple[int, ...] = ()) -> str:
        return git_runner.run(self._profile, self._top, *self._options, *arguments, given=given, allow=allow).stdout

    def stream(
        self, *arguments: str, given: bytes | None = None
    ) -> AbstractContextManager[tuple[IO[bytes], IO[bytes]]]:
        return git_runner.streaming(self._profile, self._top, *self._options, *arguments, given=given)

    def read(self) -> State:
        listed = self.run("for-each-ref", "--format=%(objectname) %(refname)")
        refs = {name: object_id for object_id, name in _records(_REF, listed, "\n")}
        head = self.run("symbolic-ref", "--quiet", "HEAD", allow=(1,)) or self.run("rev-parse", "--verify", "HEAD")
        head = head.removesuffix("\n")
        if not (head.startswith("refs/") or OBJECT_ID.fullmatch(head)):
            raise GitError("HEAD is damaged")
        index: dict[str, list[str]] = {}
        for entry, path in _records(_INDEX_ENTRY, self.run("ls-files", "-t", "--stage", "-z"), "\0"):
            index.setdefault(path, []).append(entry)
        for path in self._only_intended(index):
            del index[path]
        stashes = {}
        if refs.pop(_STASH, None):
            listed = self.run("log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", _STASH, "--")
            stashes = {record[0]: record[1] for record in reversed(_records(_STASH_ENTRY, listed, "\n"))}
        return State(refs, head, index, stashes, files.read_operation(self.on_disk))

    def _only_intended(self, index: dict[str, list[str]]) -> set[str]:
        """The paths from `git add -N`. They are listed like staged empty files, and a copy would be committed so."""
        empty = {}
        for path, entries in index.items():
            tag, _, object_id, _ = entries[0].split()
            if tag == "H" and object_id in _EMPTY_TREES:
                empty[path] = object_id
        if not empty:
            return set()
        empty_tree = _EMPTY_TREES[next(iter(empty.values()))]
        staged = self.run("diff-index", "--cached", "--ita-invisible-in-index", "--name-only", "-z", empty_tree, "--")
        return empty.keys() - set(staged.split("\0"))

    def existing(self, object_ids: Iterable[str]) -> set[str]:
        listed = self.run("cat-file", "--batch-check=%(objectname)", given=lines_of(object_ids))
        return set(filter(OBJECT_ID.fullmatch, listed.splitlines()))

    def reaches(self, tips: Iterable[str], commit: str) -> bool:
        """Whether `commit` is one of `tips`, or an ancestor of one."""
        given = lines_of([commit, *(f"^{tip}" for tip in tips)])
        return not self.run("rev-list", "--max-count=1", "--stdin", given=given)

    def move_refs(self, moves: Iterable[tuple[str, str | None, str | None]]) -> None:
        """Set each ref to a new value, provided that all still have their old ones. None stands for no ref."""
        lines = []
        for name, old, new in moves:
            nothing = "0" * len(old or new or "")
            lines.append(f"update {name} {new or nothing} {old or nothing}")
        if lines:
            self.run("update-ref", "--no-deref", "--create-reflog", "-m", _REASON, "--stdin", given=lines_of(lines))

    def set_head(self, head: str) -> None:
        if head.startswith("refs/"):
            self.run("symbolic-ref", "-m", _REASON, "HEAD", head)
        else:
            self.run("update-ref", "--no-deref", "-m", _REASON, "HEAD", head)

    def stage(self, changed: dict[str, list[str]]) -> None:
        """Give these paths these entries in the index. A path with none is removed."""
        if not changed:
            return
        any_id = self.run("hash-object", "--stdin").strip()  # A removal needs an id of the right length.
        lines = [f"0 {any_id}\t{path}" for path in changed]
        lines += [f"{entry[2:]}\t{path}" for path, entries in changed.items() for entry in entries]
        self.run("update-index", "--replace", "-z", "--index-info", given=lines_of(lines, "\0"))
        sparse = [path for path, entries in changed.items() if entries and entries[0].startswith("S")]
        if sparse:
            self.run("update-index", "--skip-worktree", "-z", "--stdin", given=lines_of(sparse, "\0"))

    def add_stash(self, commit: str, message: str) -> None:
        self.run("update-ref", "--create-reflog", "-m", message or _REASON, _STASH, commit)

    def drop_broken_stashes(self) -> None:
        """Drop each stash of a private git folder whose commit no longer exists. Git cannot list those."""
        commits = files.stash_commits(self.on_disk)
        existing = self.existing(filter(OBJECT_ID.fullmatch, commits))
        if not existing:
            self.run("update-ref", "-d", _STASH)
            return
        for number in reversed(range(len(commits))):
            if commits[number] not in existing:
                self._drop_stash_number(number)

    def _drop_stash_number(self, number: int) -> None:
        self.run("reflog", "delete", "--updateref", "--rewrite", f"{_STASH}@{{{number}}}")

    def drop_stash(self, commit: str) -> None:
        commits = self.run("rev-list", "--walk-reflogs", _STASH, "--").split()
        if commits == [commit]:
            self.run("update-ref", "-d", _STASH, commit)
        elif commit in commits:
            self._drop_stash_number(commits.index(commit))
