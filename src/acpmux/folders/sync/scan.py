"""Takes a snapshot of a folder. It follows no link and writes nothing there."""

from __future__ import annotations

import os
import stat
from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from fnmatch import fnmatchcase
from functools import cached_property

from acpmux.folders.cleanup.rebuildable import is_rebuildable_file, is_rebuildable_folder
from acpmux.folders.git import ignores, placeholders, read_state
from acpmux.folders.git.plumbing import Git
from acpmux.folders.git.repository import is_work_tree
from acpmux.folders.grants import Grants
from acpmux.folders.ledger import PRIVATE, Ledger
from acpmux.folders.snapshot import SUBMODULE, Section, Snapshot, all_parents, empty, is_tracked, parents, sections_of
from acpmux.folders.sync import index_cache, permissions
from acpmux.folders.sync.contents import Cache
from acpmux.folders.sync.left_behind import Omitted
from acpmux.folders.sync.progress import progress
from acpmux.folders.sync.protocol import names
from acpmux.git_runner import GitError


class _Part:
    """A repository within the folder, or what lies outside all of them."""

    def __init__(self, prefix: str, git: Git | None, index: Section) -> None:
        self.prefix = prefix
        self.git = git
        self.index = index
        self.undecided: list[tuple[str, os.stat_result]] = []

    @cached_property
    def _paths(self) -> list[str]:
        return sorted(self.index)

    def tracks_below(self, folder: str) -> bool:
        start = folder + "/"
        position = bisect_left(self._paths, start)
        return position < len(self._paths) and self._paths[position].startswith(start)


class Scan:
    """One reading of a folder. After `run`, `snapshot` is its state, and `gits` has its repositories by prefix."""

    def __init__(self, ledger: Ledger) -> None:
        self.root = ledger.root
        self._ledger = ledger
        self._cache = Cache(ledger.folder)
        self.snapshot = empty()
        self.gits: dict[str, Git] = {}
        self.left: dict[str, str] = {}
        """The reason for each path that the snapshot leaves out."""
        self.size = 0
        self.grants = Grants(ledger)
        self._withheld: Collection[str] = ()
        self._modes = permissions.Tally()
        self.has_identity = True
        self._forced: set[str] = set()
        """The files that are taken even if they are ignored."""
        self._forced_folders: set[str] = set()
        self._named: set[str] = set()
        """The rebuildable folders outside git that a glob names, and that are taken whole."""
        self._globs: Sequence[str] = ()
        self._ancestors: Sequence[Snapshot] = ()
        self._git_folders: set[str] = set()
        self._parts: list[_Part] = []

    def run(
        self,
        ancestors: Sequence[Snapshot],
        globs: Sequence[str] = (),
        on_top: Callable[[Git, Snapshot], None] | None = None,
        withheld: Collection[str] = (),
    ) -> Scan:
        """Read the folder. The ignored files that `globs` name, or that were included earlier, are taken too.

        `on_top` is called with the top repository before the files are read. `withheld` are files that were included
        earlier, and stay behind this time unless they are named again.
        """
        progress.begin("reading the folder")
        self._globs = [glob.removeprefix("./").strip("/") for glob in globs]
        self._ancestors = ancestors
        self._withheld = withheld
        earlier = [*self.grants.table, *(path for ancestor in ancestors for path in ancestor["included"])]
        self._force([path for path in earlier if path not in withheld])
        top = self._open("", globs, on_top) if is_work_tree(self.root) else _Part("", None, {})
        self._parts.append(top)
        self._walk(top, "")
        while self._parts:
            part = self._parts.pop()
            while part.undecided:
                self._decide(part)
        files = self.snapshot["files"]
        if self._named:
            self._force([path for path in files if not self._named.isdisjoint(parents(path))])
        forced = (path for path in self._forced if path in files)
        self.snapshot["included"] = {path: "" for path in forced if not is_tracked(self.snapshot, path)}
        if permissions.are_kept(self._ledger):
            self.snapshot["modes"] = self._modes.section(self.snapshot)
        self._cache.save(files)
        return self

    def note_hidden(self, ancestors: Sequence[Snapshot]) -> None:
        """Mark as hidden the files that once travelled and now stay behind, so that no receiver deletes them.

        A file that an ancestor marks as hidden stays so until it is back in the snapshot.
        """
        files, hidden = self.snapshot["files"], self.snapshot["hidden"]
        for ancestor in ancestors:
            hidden.update({path: "" for path in ancestor["hidden"] if path not in files})
            for path in [path for path in ancestor["files"] if path not in files] if self.left else ():
                if path in self.left or any(parent in self.left for parent in parents(path)):
                    hidden[path] = ""
        hidden.update({path: "" for path in self._withheld if path not in files})

    def _force(self, paths: list[str]) -> None:
        self._forced.update(paths)
        self._forced_folders |= all_parents(paths)

    def _open(self, prefix: str, globs: Sequence[str], on_read: Callable[[Git, Snapshot], None] | None = None) -> _Part:
        """Add the repository at `prefix` to the snapshot. Its files are read afterwards."""
        git = Git(os.path.join(self.root, prefix).rstrip("/"))
        state, has_identity = read_state.read(git, None if prefix else index_cache.listing(git, self._ledger))
        if on_read:
            on_read(git, state)
        if globs or os.path.lexists(f"{git.path}/.worktreeinclude"):
            from acpmux.folders.git.includes import LIST, included

            withheld = [path.removeprefix(prefix) for path in self._withheld if path.startswith(prefix)]
            # The list goes along even if it is ignored, so that it applies on every machine.
            self._force([prefix + path for path in included(git.path, [*globs, f"/{LIST}"], withheld)])
        self._modes.add_folder(f"{prefix}.git/", os.stat(git.shared_folder).st_mode)
        self.snapshot |= sections_of(state, prefix)
        self.gits[prefix] = git
        self._git_folders |= {git.own_folder, git.shared_folder}
        self.has_identity &= has_identity
        return _Part(prefix, git, state["index"])

    def _walk(self, part: _Part, folder: str) -> None:
        """Take a folder's tracked entries, and set the rest aside for `_decide`. `folder` is "" or ends in a slash."""
        listing = self._list(folder)
        if listing is None:
            return
        if not listing and folder:
            self.snapshot["folders"][folder[:-1]] = ""
        if not "".join(listing).isascii():
            listing = dict(sorted((self._as_tracked(part, path, listing), found) for path, found in listing.items()))
        index = part.index
        start = len(part.prefix)
        is_regular = stat.S_ISREG
        plain = {path: found for path, found in listing.items() if path[start:] in index and is_regular(found.st_mode)}
        self._take_files(folder, plain)
        for path, found in listing.items() if len(listing) > len(plain) else ():
            name = path[len(folder) :]
            if path in plain or name == ".git" or name.startswith(PRIVATE):
                continue
            if not names.is_safe(name):
                self.left[path] = "its name would pass for .git"
            elif self._is_tracked(part, path[start:], found) or path in self._forced:
                self._take(part, path, found)
            elif path in self._withheld and self._named.isdisjoint(parents(path)):
                self.left[path] = Omitted.WITHHELD
            else:
                part.undecided.append((path, found))

    def _as_tracked(self, part: _Part, path: str, listing: dict[str, os.stat_result]) -> str:
        """The path as the index spells it. git on macOS composes accents, while the disk may list them apart."""
        import unicodedata

        start = len(part.prefix)
        folder, slash, name = path.rpartition("/")
        composed = folder + slash + unicodedata.normalize("NFC", name)
        if composed in listing or self._is_tracked(part, path[start:], listing[path]):
            return path
        is_composed = self._is_tracked(part, composed[start:], listing[path]) and os.path.lexists(
            f"{self.root}/{composed}"
        )
        return composed if is_composed else path

    def _is_tracked(self, part: _Part, path: str, found: os.stat_result) -> bool:
        if stat.S_ISDIR(found.st_mode):
            return part.tracks_below(path) or part.index.get(path, "").startswith(SUBMODULE)
        return path in part.index

    def _list(self, folder: str) -> dict[str, os.stat_result] | None:
        """The status of each entry of a folder, by path, in sorted order. None if it cannot be read."""
        listing = {}
        try:
            descriptor = os.open(f"{self.root}/{folder}"[:-1], os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                self._modes.add_folder(folder or permissions.TOP, os.fstat(descriptor).st_mode)
                for name in sorted(os.listdir(descriptor)):
                    try:
                        listing[folder + name] = os.lstat(name, dir_fd=descriptor)
                    except FileNotFoundError:
                        continue
            finally:
                os.close(descriptor)
        except OSError as error:
            if not folder:
                raise
            self._pass_over(folder[:-1], error)
            return None
        return listing

    def _decide(self, part: _Part) -> None:
        """Ask git once which of the untracked paths are ignored, and take or leave each."""
        batch, part.undecided = part.undecided, []
        start = len(part.prefix)
        ignored = ignores.ignored(part.git, [path[start:] for path, _ in batch]) if part.git else set()
        for path, found in batch:
            whole = f"{self.root}/{path}"
            is_folder = stat.S_ISDIR(found.st_mode)
            is_blank = not is_folder and not found.st_size and os.path.basename(path) in placeholders.NAMES
            if is_blank and not any(path in ancestor["files"] for ancestor in self._ancestors):
                self.left[path] = Omitted.PLACEHOLDER
            elif path[start:] in ignored or (not part.git and is_folder and is_rebuildable_folder(whole)):
                self._leave(part, path, found)
            else:
                self._take(part, path, found)

    def _leave(self, part: _Part, path: str, found: os.stat_result) -> None:
        """Leave an ignored or rebuildable path behind, apart from what is included in it."""
        whole = f"{self.root}/{path}"
        is_folder = stat.S_ISDIR(found.st_mode)
        if not part.git and any(
            fnmatchcase(name, glob) for glob in self._globs for name in (path, os.path.basename(path))
        ):
            self._named.add(path)
            self._take(part, path, found)
        elif is_folder and path in self._forced_folders and not is_work_tree(whole):
            self._take_only_forced(path + "/")
        else:
            is_rebuildable = is_rebuildable_folder if is_folder else is_rebuildable_file
            self.left[path] = Omitted.REBUILDABLE if is_rebuildable(whole, ignored=True) else Omitted.IGNORED

    def _take_only_forced(self, folder: str) -> None:
        for path, found in (self._list(folder) or {}).items():
            if stat.S_ISDIR(found.st_mode) and path in self._forced_folders:
                self._take_only_forced(path + "/")
            elif path in self._forced and not stat.S_ISDIR(found.st_mode):
                self._take_file(path, found)
            else:
                self.left[path] = Omitted.IGNORED

    def _take(self, part: _Part, path: str, found: os.stat_result) -> None:
        if not stat.S_ISDIR(found.st_mode):
            self._take_file(path, found)
        elif (whole := f"{self.root}/{path}") in self._git_folders:
            return
        elif os.access(f"{whole}/.git", os.F_OK) and is_work_tree(whole):
            self._take_repository(path)
        else:
            self._walk(part, path + "/")

    def _take_repository(self, path: str) -> None:
        try:
            # Two parts with one set of refs would each try to move them.
            if Git(f"{self.root}/{path}").shared_folder in [git.shared_folder for git in self.gits.values()]:
                self.left[path] = "another worktree of the same repository; sync it by itself"
                return
            part = self._open(path + "/", ())
        except GitError as error:
            self.left[path] = f"git cannot read it: {error}"
            return
        self._parts.append(part)
        self._walk(part, path + "/")

    def _take_files(self, folder: str, files: dict[str, os.stat_result]) -> None:
        if entries := self._cache.unchanged(folder, files):
            self.snapshot["files"].update(zip(files, entries, strict=True))
            self.size += sum([found.st_size for found in files.values()])
            self._modes.add_files(files)
        else:
            for path, found in files.items():
                self._take_file(path, found)

    def _take_file(self, path: str, found: os.stat_result) -> None:
        if not stat.S_ISREG(found.st_mode) and not stat.S_ISLNK(found.st_mode):
            self.left[path] = "a socket, pipe or device"
            return
        try:
            self.snapshot["files"][path] = self._cache.entry(self.root, path, found)
            self.size += found.st_size
            self._modes.add_files({path: found})
        except OSError as error:
            self._pass_over(path, error)

    def _pass_over(self, path: str, error: OSError) -> None:
        # A file that vanished just now is left too, not counted as deleted. An editor may be saving it by a rename.
        self.left[path] = f"cannot be read: {error.strerror}"
