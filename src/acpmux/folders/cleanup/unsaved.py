"""Work that exists only in these folders. What cannot be checked is reported too, and never passed as safe."""

from __future__ import annotations

import os
import stat
from collections import deque
from collections.abc import Callable, Collection, Iterable
from functools import cache
from pathlib import PurePath
from typing import NamedTuple, TypeVar

from acpmux.folders.cleanup.rebuildable import FOLDERS, is_rebuildable_file, is_rebuildable_folder
from acpmux.folders.failures import printable
from acpmux.folders.git import remotes
from acpmux.folders.git.placeholders import is_placeholder
from acpmux.folders.git.repository import OWN_REFS, Repository, is_git_folder, is_work_tree
from acpmux.git_runner import GitError

_EXAMPLES = 3
# A walk stops at this many files. The answer is "not safe" by then, and more would only refine a count.
_ENOUGH = 10_000
_Finder = TypeVar("_Finder", bound="UnsavedFinder")


class Unsaved(NamedTuple):
    """One kind of work that exists only at `path`."""

    path: str
    reason: str


def find(folders: Iterable[str], saved: Collection[str] = (), *, strictly: bool = False) -> list[Unsaved]:
    """One row for each kind of work in each repository or plain folder. Blocks, and changes nothing.

    The given paths are resolved, as `cd` would; no link below them is followed.
    `saved` are folders that another machine has all of.
    `strictly` also counts hooks, and commits that only a reflog has.
    """
    paths = sorted({os.path.realpath(folder) for folder in folders})
    paths = [path for path in paths if set(saved).isdisjoint(_with_parents(path))]

    def look(pushed: set[str] | None) -> UnsavedFinder:
        search = UnsavedFinder(paths, saved, strictly=strictly, pushed=pushed)
        for path in paths:
            search.start_at(path)
        search.finish()
        return search

    return up_to_date(look).rows


def up_to_date(look: Callable[[set[str] | None], _Finder]) -> _Finder:
    """The search that `look` makes. If its all-clear relied on remotes, it looks again with what they confirmed.

    Remotes take a while to answer, and the person may have worked on meanwhile.
    """
    first = look(None)
    return first if first.rows or not first.only_on_remotes else look(first.only_on_remotes)


def _with_parents(path: str) -> list[str]:
    return [path, *map(str, PurePath(path).parents)]


class UnsavedFinder:
    """One search for unsaved work. Call `start_at` for each path and then `finish`, and read `rows`."""

    def __init__(
        self, paths: list[str], saved: Collection[str] = (), *, strictly: bool, pushed: set[str] | None
    ) -> None:
        """`pushed` has the commits that remotes have just confirmed. If it is given, no remote is asked."""
        self.rows: list[Unsaved] = []
        self.only_on_remotes: set[str] = set()
        self._pushed = pushed
        self._strictly = strictly
        # Somebody works in these folders, so none is skipped as rebuildable, whatever its name.
        self._asked_for = {folder for path in paths for folder in _with_parents(path)}
        self._seen = set(saved)
        self._trees: deque[str] = deque()
        self._git_folders: deque[str] = deque()
        self._histories: set[str] = set()

    def start_at(self, path: str) -> None:
        try:
            os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            self._unreadable(path, error)
            return
        if top := next(filter(is_work_tree, _with_parents(path)), None):
            self._trees.append(top)
        elif path not in self._seen:
            self._loose(path, [path])

    def finish(self) -> None:
        """Judge each repository that has been found, and those that are found in them."""
        judged = set()
        while self._trees or self._git_folders:
            # Work trees first, so that a submodule's commits are reported at the path that people know.
            bare = not self._trees
            path = (self._git_folders if bare else self._trees).popleft()
            if path not in judged and not (bare and path in self._histories):
                judged.add(path)
                try:
                    self._judge(Repository(path, bare=bare))
                except (GitError, OSError) as error:
                    self._unreadable(path, error)

    def _judge(self, repository: Repository) -> None:
        top = repository.path
        # A repository that the walk came across may be a sandboxed agent's. git would run its programs unconfined.
        if top not in self._asked_for and (keys := self.untrusted_programs(repository)):
            raise GitError(f"its git config names a program, in {keys[0]}")
        if repository.has_files:
            self.judge_files(repository)
        elif is_work_tree(top):  # a .git that leads to a bare repository, beside plain files or linked work trees
            self._loose(top, [os.path.join(top, name) for name in os.listdir(top) if name != ".git"])
        if repository.has_autostash():
            self.add(top, "changes put aside by an unfinished merge or rebase")
        if repository.shared_folder not in self._histories:
            self._histories.add(repository.shared_folder)
            self.judge_history(repository)
            for tree in repository.work_trees():
                self.start_at(tree)
        # A submodule that is no longer checked out keeps its commits here.
        self.walk([os.path.join(repository.git_folder, "modules")], prune=False)
        if repository.warnings:
            self.add(top, f"cannot be checked in full: {repository.warnings[0].removeprefix('warning: ')}")

    def untrusted_programs(self, repository: Repository) -> list[str]:
        """The keys of a repository's config that name a program which must not be run."""
        return repository.programs()

    def judge_history(self, repository: Repository) -> None:
        top = repository.path
        unpushed = repository.unpushed()
        self.count(top, unpushed, "commit{s} on no remote")
        self.count(top, repository.stashes(), "stash{es}")
        stored = [os.path.basename(path)[:10] for path in repository.lfs_objects()]
        self.count(top, stored, "LFS object{s} that a server may lack")
        visited = repository.visited() if self._strictly else set()
        if self._strictly:
            self.count(top, repository.hooks(), "hook{s}")
        if not unpushed:
            self.judge_pushed(repository, repository.tips("--exclude=refs/stash", *OWN_REFS), visited)

    def judge_pushed(
        self, repository: Repository, tips: set[str], visited: set[str], kept_tips: Collection[str] = ()
    ) -> None:
        """Report the commits of `tips`, and those that reflogs have `visited`, that remotes do not confirm.

        What `kept_tips` reach needs no confirmation.
        """
        if lost := repository.commits(visited, but={*kept_tips, *repository.tips("--remotes")}):
            self.count(repository.path, [commit[:10] for commit in lost], "commit{s} that only a reflog has")
        elif doubt := self._doubt(repository, tips | visited, kept_tips):
            self.add(repository.path, doubt)

    def _doubt(self, repository: Repository, tips: set[str], kept_tips: Collection[str]) -> str | None:
        needed = repository.commits(tips, but=kept_tips)
        self.only_on_remotes.update(needed)
        if self._pushed is None:
            return remotes.doubt(repository, tips, kept_tips)
        return None if self._pushed.issuperset(needed) else "its commits changed while a remote was asked"

    def judge_files(self, repository: Repository) -> None:
        top = repository.path
        status = repository.status()
        overlooked, inner = repository.beyond_status()
        changes = [(code, name) for code, name in status if code not in ("??", "!!")]
        untracked = [os.path.join(top, name) for name in [name for code, name in status if code == "??"] + inner]
        ignored = [os.path.join(top, name) for code, name in status if code == "!!"]
        self.count(top, [name for code, name in changes if code[1] != " "] + overlooked, "uncommitted change{s}")
        self.count(top, [name for code, name in changes if code[1] == " " or code[0] in "MARCT"], "staged change{s}")
        self._count_files(top, self.walk(untracked, skip=set(ignored)), "untracked file{s}")
        kept = self.walk(self._outside_rebuildable(top, ignored), ignored=True)
        self._count_files(top, kept, "ignored file{s} that cannot be rebuilt")

    def _outside_rebuildable(self, top: str, paths: list[str]) -> list[str]:
        """The paths that are not inside a rebuildable folder.

        Many caches ignore themselves with a .gitignore of `*`, and then git names their contents one by one.
        """

        @cache
        def is_within(folder: str) -> bool:
            if folder == top or folder in self._asked_for:
                return False
            return is_rebuildable_folder(folder) or is_within(os.path.dirname(folder))

        return [path for path in paths if not is_within(os.path.dirname(path))]

    def _loose(self, top: str, paths: list[str]) -> None:
        files = self.walk(paths)
        if files == [top]:
            self.add(top, "a file outside git")
        else:
            self._count_files(top, files, "file{s} outside git")

    def walk(
        self, paths: list[str], *, ignored: bool = False, skip: Collection[str] = (), prune: bool = True
    ) -> list[str]:
        """The files that are work, shallowest first. Repositories on the way are queued."""
        files: list[str] = []
        failures: list[tuple[str, OSError]] = []
        queue = deque(paths)
        while queue and len(files) <= _ENOUGH:
            path = queue.popleft()
            if path in skip or path in self._seen:
                continue
            self._seen.add(path)
            try:
                mode = os.lstat(path).st_mode
                if not stat.S_ISDIR(mode):
                    if self.is_work(path, mode, ignored):
                        files.append(path)
                elif is_work_tree(path):
                    self._trees.append(path)
                elif is_git_folder(path):
                    self._git_folders.append(path)
                elif not prune or path in self._asked_for or not is_rebuildable_folder(path, ignored=ignored):
                    queue.extend(os.path.join(path, name) for name in sorted(os.listdir(path)))
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                failures.append((path, error))
        for path, failure in failures[:_EXAMPLES]:
            self._unreadable(path, failure)
        return files

    def is_work(self, path: str, mode: int, ignored: bool) -> bool:
        if stat.S_ISLNK(mode):
            return os.path.basename(path) not in FOLDERS
        return stat.S_ISREG(mode) and not is_placeholder(path) and not is_rebuildable_file(path, ignored=ignored)

    def _count_files(self, top: str, files: list[str], kind: str) -> None:
        names = [path[len(top) :].lstrip("/") for path in files]
        self.count(top, names, kind, f"over {_ENOUGH:,}" if len(files) > _ENOUGH else None)

    def count(self, path: str, names: list[str], kind: str, amount: str | None = None) -> None:
        """Add a row that counts `names`, if there are any. In `kind`, {s} and {es} stand for a plural's ending."""
        if names:
            kind = kind.format(s="", es="") if len(names) == 1 else kind.format(s="s", es="es")
            distinct = list(dict.fromkeys(names))
            examples = ", ".join(distinct[:_EXAMPLES])
            if len(distinct) > _EXAMPLES:
                examples += ", ..."
            self.add(path, f"{amount or format(len(names), ',')} {kind}: {examples}")

    def _unreadable(self, path: str, error: GitError | OSError) -> None:
        self.add(path, f"cannot be checked: {error.strerror if isinstance(error, OSError) else error}")

    def add(self, path: str, reason: str) -> None:
        self.rows.append(Unsaved(printable(path), printable(reason)))
