"""What one sync or undo took out of a folder, as it is stored. It stays until git has it, or the person discards it.

    kept/ID/kept.json   what it is
    kept/ID/files/      working files, under their names
    kept/ID/other/      staged versions, and the settings of a repository that went
    kept-history/       commits; see `kept_history`

A `rescued-` folder, in which an earlier acpmux kept files by number, is read as one of these where it lies.
"""

from __future__ import annotations

import json
import os
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Literal

from acpmux.folders import disk, ledger
from acpmux.folders.failures import printable
from acpmux.folders.kept import kept_history
from acpmux.folders.kept.losses import Tip
from acpmux.folders.kept.removals import describe
from acpmux.folders.ledger import RESCUED, Ledger
from acpmux.folders.sync import apply
from acpmux.wire.errors import AcpmuxError

VERSION = 1
ID_LENGTH = 8


@dataclass(frozen=True)
class File:
    """One kept file: a working file, a staged version, or a setting of a repository that was deleted."""

    kind: Literal["working", "staged", "setting"]
    path: str
    """Where it was, relative to the top of the synced folder."""
    stored: str
    """Where it is now, relative to `Kept.folder`."""


@dataclass(frozen=True)
class Commits:
    """One kept tip, and the name of the private repository in `kept_history` that has its commits."""

    tip: Tip
    store: str


@dataclass
class Kept:
    """All that one sync or undo took out of a folder."""

    id: str
    folder: str
    """Where it is stored."""
    root: str
    """The folder that it was taken from."""
    by: str
    """What took it out, such as "a sync"."""
    time: float
    files: list[File] = field(default_factory=list)
    commits: list[Commits] = field(default_factory=list)
    heads: dict[str, str] = field(default_factory=dict)
    """The HEAD of each repository that went whole, by its prefix."""
    digest: str = ""
    """If a whole copy of a folder is kept, the digest of its snapshot. Otherwise empty."""

    def names(self) -> list[str]:
        found = [describe(each.tip) + (f" of {each.tip.prefix}" if each.tip.prefix else "") for each in self.commits]
        found += [f"{each.path} (as staged)" if each.kind == "staged" else each.path for each in self.files]
        return [printable(name) for name in found]

    def save(self) -> None:
        disk.write_whole(f"{self.folder}/kept.json", json.dumps({"version": VERSION, **asdict(self)}).encode())

    def without(self, files: list[File], commits: list[Commits]) -> Kept:
        going = {*files, *commits}
        return replace(
            self,
            files=[each for each in self.files if each not in going],
            commits=[each for each in self.commits if each not in going],
        )

    def drop(self, state: str, files: list[File], commits: list[Commits], *, erase: bool = False) -> None:
        """Delete these items from the disk, and the whole entry with its last item. The caller must have `lock`."""
        rest = self.without(files, commits)
        for store in {each.store for each in commits}:
            tips = {each.tip.old for each in commits if each.store == store}
            tips -= {each.tip.old for each in rest.commits if each.store == store}
            kept_history.unpin(state, store, self.id, tips, erase=erase)
        if not rest.files and not rest.commits:
            disk.remove_tree(self.folder)
        elif files or commits:
            for each in files:
                disk.remove(f"{self.folder}/{each.stored}")
            rest.save()


def lock(state: str) -> AbstractContextManager[None]:
    """The lock on all that is kept. Take it after a folder's own lock, never before."""
    return ledger.locked(state, "kept")


def folder_for(state: str, kept_id: str) -> str:
    return f"{state}/kept/{kept_id}"


def read(folder: str) -> Kept | None:
    if (data := disk.read_or_none(path := f"{folder}/kept.json")) is None:
        return None
    try:
        stored = json.loads(data)
        if stored.pop("version") > VERSION:
            raise AcpmuxError("sync.failed", f"A newer acpmux has kept this. Update this one: {folder}")
        files = [File(**each) for each in stored["files"]]
        commits = [Commits(Tip(*each["tip"]), each["store"]) for each in stored["commits"]]
        present = [each for each in files if os.path.lexists(f"{folder}/{each.stored}")]
        return Kept(**stored | {"folder": folder, "files": present, "commits": commits})
    except (ValueError, KeyError, TypeError, AttributeError):
        raise AcpmuxError("sync.failed", f"This list is damaged. The files are in the folder with it: {path}") from None


def _rescued(folder: str, root: str) -> Kept:
    files = []
    for inner, folders, names in os.walk(top := f"{folder}/files"):
        # A repository is one item, and os.walk takes a link to a folder for a folder.
        whole = [name for name in folders if name == ".git" or os.path.islink(f"{inner}/{name}")]
        folders[:] = [name for name in folders if name not in whole]
        paths = (os.path.relpath(f"{inner}/{name}", top) for name in (*names, *whole))
        files += [File("working", path, f"files/{path}") for path in paths]
    paths_by_number: dict[str, str] = {}
    with suppress(OSError, ValueError):  # without a journal, the files are named by their numbers
        paths_by_number = {
            str(number): transition[0] for number, transition in enumerate(apply.read_journal(folder)["files"])
        }
    for side in ("old", "new"):
        for number in sorted(disk.names_in(f"{folder}/{side}")):
            files.append(File("working", paths_by_number.get(number, f"{side}-{number}"), f"{side}/{number}"))
    kept_id = os.path.basename(folder).removeprefix(RESCUED)[:ID_LENGTH]
    return Kept(kept_id, folder, root, "a sync or an undo", os.path.getmtime(folder), files)


def folders(state: str) -> dict[str, str]:
    """Every folder that keeps something. The value is the folder that a `rescued-` one was taken from, and else
    empty."""
    found = {folder_for(state, name): "" for name in disk.names_in(f"{state}/kept")}
    for record in ledger.records(state):
        found |= dict.fromkeys(Ledger(state, record["path"]).rescued(), record["path"])
    return found


def load(folder: str, root: str) -> Kept | None:
    """Read what is kept in a folder, given a key and its value from `folders`."""
    return read(folder) or (_rescued(folder, root) if root else None)


def find(state: str, kept_id: str) -> Kept:
    for folder, root in folders(state).items():
        is_it = os.path.basename(folder).removeprefix(RESCUED)[:ID_LENGTH] == kept_id.strip().lower()
        if is_it and (found := load(folder, root)):
            return found
    why = "It was discarded, or all of it is in the folder or its history again, or it is on another machine"
    message = f"Nothing is kept as {kept_id}. {why}. `acpmux gc --dry-run` lists what is kept."
    raise AcpmuxError("resource.not_found", printable(message))
