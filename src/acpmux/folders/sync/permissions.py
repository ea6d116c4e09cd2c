"""The permissions of files and folders: how a snapshot records them, how they are merged, and how they are set.

A snapshot's `modes` section maps a path to three octal digits. A folder's key ends in a slash, and the top one's is
"./". Files that have the most common mode of their kind are left out, and that mode is under "/file" or "/executable".
A snapshot with no such section, as release 0.1.0 made them, says nothing about permissions.

A mode lands exactly as it is, whatever the umask, so a sync itself never makes two sides differ. The owner can always
read a file and write to a folder, or no later sync could work. Setuid, setgid and sticky bits do not travel.
"""

from __future__ import annotations

import os
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from acpmux.folders import disk
from acpmux.folders.ledger import Ledger
from acpmux.folders.snapshot import EXECUTABLE, LINK, Section, Snapshot, all_parents, blob_of, differing, prefixes

Transition = tuple[str, int | None, int | None]
"""A change of permissions: a key of `modes`, with its mode before and after. None where there is no such folder."""
TOP = "./"
_FILE = "/file"
_EXECUTABLE = "/executable"
_NO_MODES = "no-modes"
"""The name of a marker file in a ledger. It says that the folder's disk keeps no permissions, so its modes mean
nothing."""


def _of_file(found: int) -> int:
    return found & 0o777 | stat.S_IRUSR


def _of_folder(found: int) -> int:
    return found & 0o777 | stat.S_IRWXU


class Tally:
    """Collects modes during a scan. It takes a folder's files at once, since nearly all have the same one."""

    def __init__(self) -> None:
        self._files: defaultdict[int, list[str]] = defaultdict(list)
        self._folders: dict[str, int] = {}
        self._with_files: set[str] = set()

    def add_folder(self, key: str, mode: int) -> None:
        self._folders[key] = mode

    def add_files(self, files: dict[str, os.stat_result]) -> None:
        """Note the modes of some files, which must all be in one folder."""
        modes = {found.st_mode for found in files.values()}
        if len(modes) == 1:
            self._files[modes.pop()] += files
        else:
            for path, found in files.items():
                self._files[found.st_mode].append(path)
        if files:
            self._with_files.add(next(iter(files)))

    def section(self, scanned: Snapshot) -> Section:
        """The `modes` section for the scanned snapshot."""
        repositories = [f"{prefix}.git/" for prefix in prefixes(scanned)]
        travelling = all_parents([*self._with_files, *repositories, *(f"{empty}/" for empty in scanned["folders"])])
        keys = [TOP, *(f"{folder}/" for folder in travelling)]
        section = {key: f"{_of_folder(self._folders[key]):03o}" for key in keys if key in self._folders}
        for kind, usual in ((_FILE, 0o644), (_EXECUTABLE, 0o755)):
            groups: defaultdict[int, list[str]] = defaultdict(list)
            for found, paths in self._files.items():
                if stat.S_ISREG(found) and found & stat.S_IXUSR == usual & stat.S_IXUSR:
                    groups[_of_file(found)] += paths
            common = max(sorted(groups), key=lambda mode: len(groups[mode]), default=usual)
            section[kind] = f"{common:03o}"
            for mode in groups.keys() - {common}:
                section |= {path: f"{mode:03o}" for path in groups[mode] if path in scanned["files"]}
        return section


def are_kept(ledger: Ledger) -> bool:
    """Whether the folder's disk keeps permissions, as far as `probe` has found."""
    return not os.path.exists(f"{ledger.folder}/{_NO_MODES}")


def probe(ledger: Ledger, scratch: str) -> bool:
    """Finds out, and notes, whether the disk keeps permissions. FAT and some network shares do not."""
    path = f"{scratch}/probe-{os.getpid()}"
    with open(path, "wb"), suppress(OSError):
        os.chmod(path, 0o600)
    is_kept = stat.S_IMODE(os.stat(path).st_mode) == 0o600
    os.unlink(path)
    if is_kept:
        disk.remove(f"{ledger.folder}/{_NO_MODES}")
    else:
        disk.write_whole(f"{ledger.folder}/{_NO_MODES}", b"")
    return is_kept


def mode_of(snapshot: Snapshot, key: str) -> int | None:
    """The mode of a file or folder in a snapshot. None for a link, for what is absent, and if it is not recorded."""
    modes = snapshot.get("modes", {})
    digits = modes.get(key, "")
    if not key.endswith("/"):
        entry = snapshot["files"].get(key, LINK)
        if entry.startswith(LINK):
            return None
        digits = digits or modes.get(_EXECUTABLE if entry.startswith(EXECUTABLE) else _FILE, "")
    return int(digits, 8) if digits.isdigit() else None


def merged(old: int | None, here: int | None, there: int | None) -> int | None:
    """The merged mode. A change on one side is taken. Otherwise only what both sides allow is allowed."""
    if here is None or there is None:
        return there if here is None else here
    if old == here:
        return there
    return here if old == there else here & there


def _suited(mode: int, entry: str) -> int:
    """The mode, made executable or not as the file's entry says. Whoever may read an executable may run it."""
    if bool(mode & stat.S_IXUSR) == entry.startswith(EXECUTABLE):
        return mode
    return mode | (mode & 0o444) >> 2 if entry.startswith(EXECUTABLE) else mode & 0o666


class PermissionChange:
    """What a sync into an existing folder does to permissions. It sets the `modes` of `result`."""

    def __init__(
        self,
        root: str,
        base: Snapshot | None,
        ours: Snapshot,
        theirs: Snapshot,
        result: Snapshot,
        renamed: Section,
        *,
        may_widen: bool,
    ) -> None:
        """`renamed` has the new path of each file whose edits the merge carried over a rename.

        git and editors write a file anew with the umask, which cannot be told from a `chmod`. So only a copy follows
        the other side in opening a file up, and the person's own folder never does.
        """
        self._may_widen = may_widen
        self.kept_private: list[str] = []
        self._root = root
        self._base = base or {"files": {}}
        self._ours = ours
        self._theirs = theirs
        self.transitions: list[Transition] = []
        self._staged: dict[str, int] = {}
        if "modes" not in ours:
            return
        files = result["files"]
        written = set(differing(ours["files"], files))
        leaving = {blob_of(ours["files"][path]): path for path in written if path not in files}
        added = [path for path in written if path not in ours["files"]]
        self._old_names = {path: leaving[blob_of(files[path])] for path in added if blob_of(files[path]) in leaving}
        self._old_names |= {new: old for old, new in renamed.items()}
        folders = all_parents([*written, *(f"{empty}/" for empty in differing(ours["folders"], result["folders"]))])
        modes = dict(ours["modes"])
        for key in sorted({*self._their_changes(), *written, *renamed.values(), *(f"{folder}/" for folder in folders)}):
            if key.endswith("/"):
                self._plan_folder(key, modes)
            elif key not in (_FILE, _EXECUTABLE):
                modes.pop(key, None)
                mode = self._plan_file(key, files.get(key, LINK), is_written=key in written)
                if mode not in (None, mode_of({"files": files, "modes": modes}, key)):
                    modes[key] = f"{mode:03o}"
        result["modes"] = modes
        if ours["modes"] != modes and _are_same(result, theirs):  # so that equal folders have equal digests
            result["modes"] = theirs["modes"]

    @property
    def count(self) -> int:
        """The number of files and folders of which only the permissions change."""
        return sum(None not in (before, after) and before != after for _, before, after in self.transitions)

    def set_staged(self, path: str, staged: str) -> None:
        """Gives a new version its mode while it is still in private staging."""
        if path in self._staged:
            os.chmod(staged, self._staged[path])

    def _their_changes(self) -> list[str]:
        old, new = self._base.get("modes", {}), self._theirs.get("modes", {})
        keys = differing(old, new)
        if _FILE in keys or _EXECUTABLE in keys:
            return [*keys, *self._theirs["files"]]
        return [*keys, *differing(self._base["files"], self._theirs["files"])]

    def _on_disk(self, path: str) -> os.stat_result | None:
        with suppress(OSError):
            return None if disk.blocker(self._root, path) else os.lstat(f"{self._root}/{path}")
        return None

    def _limited(self, key: str, here: int | None, mode: int) -> int:
        """The mode without what would open the file up beyond `here`, unless this folder may be widened."""
        if self._may_widen or here is None:
            return mode
        if mode & ~here & 0o044:
            self.kept_private.append(key)
        may_run = 0 if key.endswith("/") else (here & 0o044) >> 2  # Whoever may read a file may also run it.
        return mode & (stat.S_IRWXU | here | may_run)

    def _plan_file(self, path: str, entry: str, *, is_written: bool) -> int | None:
        if entry.startswith(LINK):
            return None
        old, here, there = (
            mode_of(side, path if path in side["files"] else self._old_names.get(path, path))
            for side in (self._base, self._ours, self._theirs)
        )
        if here is None and (found := self._on_disk(path)) and stat.S_ISREG(found.st_mode) and found.st_size:
            here = _of_file(found.st_mode)  # The sync replaces an ignored file.
        mode = merged(old, here, there)
        if mode is None:
            return None
        mode = _suited(self._limited(path, here, mode), entry)
        if is_written:
            self._staged[path] = mode
        elif mode != here:
            self.transitions.append((path, here, mode))
        return mode

    def _plan_folder(self, key: str, modes: Section) -> None:
        here = None
        there = mode_of(self._theirs, key)
        found = self._on_disk(key[:-1])
        if found and stat.S_ISDIR(found.st_mode):
            here = _of_folder(found.st_mode)
        mode = merged(mode_of(self._base, key), here, there)
        if mode is not None:
            mode = self._limited(key, here, mode)
        self.transitions.append((key, here, mode))
        if mode is not None and there is not None:
            modes[key] = f"{mode:03o}"


def _are_same(one: Snapshot, other: Snapshot) -> bool:
    """Whether two snapshots have the same files with the same modes, however their sections spell that."""
    if one["files"] != other["files"] or "modes" not in other:
        return False
    keys = set(differing(one["modes"], other["modes"]))
    if keys & {_FILE, _EXECUTABLE}:
        keys.update(one["files"])
    return all(mode_of(one, key) == mode_of(other, key) for key in keys if mode_of(other, key) is not None)


def run(root: str, transitions: Iterable[Transition], *, only_narrow: bool, lenient: bool) -> None:
    """Set the modes. Call it with `only_narrow` before files move and without after, so that nothing is ever too open.

    It skips what has been given another mode since the plan was made, and so can run again after a crash.
    """
    for key, before, after in transitions:
        path = key.removesuffix("/")
        if before is None or after is None or before == after or disk.blocker(root, path):
            continue
        try:
            found = os.lstat(f"{root}/{path}").st_mode
            mode = before & after if only_narrow else after
            if key.endswith("/") and stat.S_ISDIR(found) and _of_folder(found) in (before, before & after):
                os.chmod(f"{root}/{path}", stat.S_IMODE(found) & ~0o077 | mode & 0o077)
            elif not key.endswith("/") and stat.S_ISREG(found) and _of_file(found) in (before, before & after):
                os.chmod(f"{root}/{path}", mode)
        except FileNotFoundError:
            continue
        except OSError:
            if not lenient:
                raise


def make_folder(root: str, folder: str, modes: dict[str, int | None]) -> None:
    """Like `os.makedirs`, but each folder has its mode from the start. `modes` has the keys of the section."""
    path = f"{root}/{folder}"
    if not folder or os.path.isdir(path):
        return
    make_folder(root, os.path.dirname(folder), modes)
    mode = modes.get(f"{folder}/")
    if mode is None:
        os.mkdir(path)
        return
    os.mkdir(path, mode)
    set_folder(path, mode)  # the umask may have taken some away


def set_folder(path: str, mode: int) -> None:
    with suppress(PermissionError):  # A disk that keeps no permissions may refuse.
        _set(path, os.stat(path).st_mode, mode)


def _set(path: str, found: int, mode: int) -> None:
    if found & 0o777 != mode:
        os.chmod(path, found & stat.S_ISGID | mode)


@contextmanager
def usual_umask(wanted: Snapshot) -> Iterator[None]:
    """Set a umask that gives files their usual mode, for the checkout of a first landing.

    A later chmod of each file would void the stat data in git's index.
    """
    usual = int(wanted.get("modes", {}).get(_FILE, "644"), 8)
    before = os.umask(~(usual | (usual & 0o044) >> 2) & 0o077 | 0o002)
    try:
        yield
    finally:
        os.umask(before)


def set_all(tree: str, wanted: Snapshot, original: str | None = None) -> None:
    """Set every mode of a first landing, in staging. Nothing gets more open than the same path in `original`."""
    folders = [key for key in wanted.get("modes", ()) if key.endswith("/")]
    for key in [*wanted["files"], *folders]:
        mode = mode_of(wanted, key)
        if mode is None:
            continue
        is_folder = key.endswith("/")
        path = key.removesuffix("/")
        is_its_kind = stat.S_ISDIR if is_folder else stat.S_ISREG
        with suppress(FileNotFoundError, NotADirectoryError):
            if original and is_its_kind(found := os.lstat(f"{original}/{path}").st_mode):
                mode &= found | stat.S_IRWXU
        with suppress(FileNotFoundError, NotADirectoryError):  # a file may have changed under the sender
            if is_folder and disk.blocker(tree, path):
                continue
            if is_its_kind(found := os.lstat(f"{tree}/{path}").st_mode):
                _set(f"{tree}/{path}", found, mode if is_folder else _suited(mode, wanted["files"][key]))
