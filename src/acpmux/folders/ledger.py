"""What this machine remembers about one folder, kept in the state folder under a hash of its path."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NotRequired, TypedDict

from acpmux.folders import ancestry, disk
from acpmux.folders.ancestry import Ancestors
from acpmux.folders.snapshot import Delta, Snapshot, delta, patched, paths_with
from acpmux.wire.errors import AcpmuxError

VERSION = 2
PRIVATE = ".acpmux-sync"
"""The name of the staging inside a folder that is on another disk than the state. It never travels."""
RESCUED = "rescued-"
"""No sweep removes a journal's folder whose name starts with this. `kept_record` reads such folders."""
KEPT = "kept"
"""This file in a journal's folder says that its only copies have been kept. It has their id, if there were any."""
_UNDO_DEPTH = 10
_SWEEP_AT = 8
_LARGEST_DELTA = 1000
_DELTA_START = re.compile(rb'\["([0-9a-f]+)",')


class Sync(TypedDict):
    """One sync that was applied here, with what is needed to undo it."""

    token: str
    change: str | None
    """The folder with its journal and the files that it replaced."""
    made: str | None
    """The digest of the snapshot that landed, if this sync made the folder."""
    was: Ancestors
    """The ancestors before this sync."""


class PendingApply(TypedDict):
    """An apply that has begun. `then` becomes the record once it is complete."""

    kind: str
    source: str
    then: FolderRecord


class FolderRecord(TypedDict):
    """The contents of a ledger's record.json."""

    version: int
    path: str
    id: str
    """Is the same for all copies of the folder, on every machine. Empty until the first sync."""
    name: str
    copy: str
    """Names this copy of the folder among the ancestors. A folder that is made anew gets another."""
    birth: str
    """The folder's `disk.creation_id`."""
    git_birth: NotRequired[str]
    """The creation id of the last top git folder that was seen here."""
    used: float
    received: NotRequired[float]
    """When a sync last landed here."""
    ancestors: Ancestors
    syncs: list[Sync]
    """The syncs that can be undone, oldest first."""
    prepared: dict[str, str]
    """For the token of each sync that is staged and not yet applied, the digest of the sender's snapshot."""
    pending: PendingApply | None


def short_hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]


def new_id() -> str:
    return os.urandom(16).hex()


def folder_for(state: str, root: str) -> str:
    """The folder in which the ledger of the folder at `root` is stored."""
    return os.path.join(state, "places", short_hash(root))


def rescue(journal_folder: str) -> str:
    """Rename a journal's folder so that no sweep removes it, and return its new path."""
    journals, name = os.path.split(journal_folder)
    rescued = os.path.join(journals, RESCUED + name)
    os.rename(journal_folder, rescued)
    disk.flush(journals)
    return rescued


def read(folder: str) -> FolderRecord | None:
    """The record in a ledger's folder, or None. Raises AcpmuxError if it is damaged, or from a newer acpmux."""
    path = os.path.join(folder, "record.json")
    data = disk.read_or_none(path)
    if data is None:
        return None
    try:
        record: FolderRecord = json.loads(data)
        is_newer = record["version"] > VERSION
    except (ValueError, KeyError, TypeError):
        raise AcpmuxError("sync.failed", f"This record is damaged. Remove it, and sync again: {path}") from None
    if is_newer:
        raise AcpmuxError("sync.failed", f"A newer acpmux has synced this folder. Update this one: {record['path']}")
    return record


def records(state: str) -> list[FolderRecord]:
    """The readable records of all folders that this machine has synced."""
    found = []
    for name in sorted(disk.names_in(os.path.join(state, "places"))):
        with suppress(AcpmuxError):  # A damaged record is reported when its own folder is synced.
            if record := read(os.path.join(state, "places", name)):
                found.append(record)
    return found


def secret_name(state: str, path: str) -> str:
    """A name for a path that is stable on this machine, and that no other machine can guess."""
    with locked(state, "secret"):
        file = os.path.join(state, "secret")
        secret = disk.read_or_none(file)
        if not secret:
            secret = new_id().encode()
            disk.write_whole(file, secret)
    return short_hash(secret.decode() + path)


@contextmanager
def locked(state: str, name: str) -> Iterator[None]:
    """Lock `name`, which is usually a folder's path, against other processes and threads. It is not reentrant."""
    os.makedirs(state, mode=0o700, exist_ok=True)
    folder = os.path.join(state, "locks")
    os.makedirs(folder, exist_ok=True)
    with open(os.path.join(folder, short_hash(name)), "wb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


class Ledger:
    """One folder's record, snapshots, texts and undo data. Make and change it only under `locked(state, root)`."""

    def __init__(self, state: str, root: str) -> None:
        self.state = state
        self.root = root
        self.folder = folder_for(state, root)
        os.makedirs(os.path.dirname(self.folder), mode=0o700, exist_ok=True)
        os.makedirs(self.folder, exist_ok=True)
        self.texts = os.path.join(self.folder, "texts")
        self._snapshots = os.path.join(self.folder, "snapshots")
        self._loaded: dict[str, Snapshot] = {}
        self.record: FolderRecord = read(self.folder) or {
            "version": VERSION,
            "path": root,
            "id": "",
            "name": os.path.basename(root),
            "copy": new_id(),
            "birth": "",
            "used": 0,
            "ancestors": {},
            "syncs": [],
            "prepared": {},
            "pending": None,
        }

    def save(self, record: FolderRecord) -> None:
        record["version"] = VERSION
        record["used"] = time.time()
        disk.write_whole(os.path.join(self.folder, "record.json"), json.dumps(record).encode())
        self.record = record

    def notice_replacement(self) -> None:
        """Forget the ancestors if the folder was made anew. Otherwise all that it lacks would count as deleted."""
        creation_id = disk.creation_id(self.root) if os.path.isdir(self.root) else ""
        emptied = not disk.names_in(self.root) and any(old["files"] or "head:" in old for old in self.latest())
        known = self.record.get("git_birth", "")
        # The last id is remembered, because a sync may come between `rm -rf .git` and `git init`.
        git_creation_id = disk.git_creation_id(self.root) or known
        is_other_git = known not in ("", git_creation_id) and any("head:" in old for old in self.latest())
        self.record = {**self.record, "git_birth": git_creation_id}
        if emptied or is_other_git or creation_id != self.record["birth"]:
            self.record = {**self.record, "birth": creation_id, "copy": new_id(), "ancestors": {}, "syncs": []}

    def after_sync(self, sync: Sync, folder_id: str, name: str, ancestors: Ancestors) -> FolderRecord:
        """The record as it will be once `sync` is applied. It is not saved."""
        prepared = {token: digest for token, digest in self.record["prepared"].items() if token != sync["token"]}
        syncs = [*self.record["syncs"], sync][-_UNDO_DEPTH:]
        return {
            **self.record,
            "id": folder_id,
            "name": name,
            "received": time.time(),
            "ancestors": ancestors,
            "syncs": syncs,
            "prepared": prepared,
        }

    def scratch(self, *, beside: bool = False) -> str:
        """A private folder from which a rename can reach into the folder, or with `beside` into its parent."""
        near = disk.nearest(os.path.dirname(self.root) if beside else self.root)
        if disk.can_rename(self.folder, near):
            return self.folder
        outside = os.path.join(os.path.dirname(self.root), f"{PRIVATE}-{short_hash(self.root)}")
        return outside if beside else os.path.join(self.root, PRIVATE)

    def make_scratch(self, *, beside: bool = False) -> str:
        folder = self.scratch(beside=beside)
        if not os.path.isdir(folder):
            os.makedirs(folder, mode=0o700)
            disk.write_whole(os.path.join(folder, ".gitignore"), b"*\n", durable=False)
        return folder

    def drop_staging(self) -> None:
        for folder in {self.folder, self.scratch(), self.scratch(beside=True)}:
            disk.remove_tree(os.path.join(folder, "staging"))
            if folder != self.folder and not disk.names_in(os.path.join(folder, "changes")):
                disk.remove_tree(folder)

    def spare_journals(self) -> list[str]:
        """The folders of the journals that can no longer be undone."""
        journals = os.path.join(self.scratch(), "changes")
        needed = [sync["change"] for sync in self.record["syncs"]]
        found = (f"{journals}/{name}" for name in disk.names_in(journals) if not name.startswith(RESCUED))
        return [journal_folder for journal_folder in found if journal_folder not in needed]

    def rescued(self) -> list[str]:
        """The folders of the journals that `rescue` has renamed."""
        journals = os.path.join(self.scratch(), "changes")
        return [f"{journals}/{name}" for name in disk.names_in(journals) if name.startswith(RESCUED)]

    def digests(self) -> list[str]:
        """The digests of the stored snapshots that can be read."""
        return [name for name in disk.names_in(self._snapshots) if "." not in name and self._base_of(name)]

    def _base_of(self, digest: str) -> str | None:
        """The digest of the snapshot that this one is stored as a delta from, or its own. None if either is missing."""
        with suppress(FileNotFoundError), open(f"{self._snapshots}/{digest}", "rb") as file:
            found = _DELTA_START.match(file.read(80))
            base = found[1].decode() if found else digest
            if os.path.exists(f"{self._snapshots}/{base}"):  # An interrupted sweep may have removed only the base.
                return base
        return None

    def snapshot(self, digest: str) -> Snapshot | None:
        if digest not in self._loaded:
            data = disk.read_or_none(f"{self._snapshots}/{digest}")
            if data is None:
                return None
            stored = json.loads(data)
            base, changes = stored if isinstance(stored, list) else (None, stored)
            start = self.snapshot(base) if base else {}
            if start is None:
                return None
            self._loaded[digest] = patched(start, changes)
        return self._loaded[digest]

    def latest(self) -> list[Snapshot]:
        """The newest snapshots that the folder descends from. There are several only after syncs that crossed."""
        return [found for digest in ancestry.latest(self.record["ancestors"]) if (found := self.snapshot(digest))]

    def keep(self, digest: str, snapshot: Snapshot) -> None:
        """Store a snapshot under its digest."""
        self._loaded[digest] = snapshot
        if not self._base_of(digest):
            stored = self._as_delta(snapshot) or delta({}, snapshot)
            disk.write_whole(f"{self._snapshots}/{digest}", json.dumps(stored, separators=(",", ":")).encode())

    def _as_delta(self, snapshot: Snapshot) -> tuple[str, Delta] | None:
        """The snapshot as a small delta from a whole one, if there is one. So reading a snapshot takes two files at
        most.
        """
        for base in map(self._base_of, ancestry.latest(self.record["ancestors"])):
            if base and (start := self.snapshot(base)):
                changes = delta(start, snapshot)
                if sum(map(len, changes.values())) <= _LARGEST_DELTA:
                    return base, changes
        return None

    def forget_through(self, sync: Sync) -> None:
        """Give up undoing `sync` and all earlier ones, since a sync can be undone only after all later ones."""
        syncs = self.record["syncs"]
        self.save({**self.record, "syncs": syncs[syncs.index(sync) + 1 :]})

    def sweep_snapshots(self, *, thoroughly: bool = False) -> None:
        """Remove the snapshots and texts that no ancestor and no undo needs.

        That means reading every snapshot, so unless it is done `thoroughly` it waits until several can go.
        """
        record = self.record
        histories = [record["ancestors"], *(sync["was"] for sync in record["syncs"])]
        needed = {stamp["digest"] for ancestors in histories for stamp in ancestors.values()}
        needed |= {*record["prepared"].values(), *filter(None, (sync["made"] for sync in record["syncs"]))}
        spare = set(disk.names_in(self._snapshots)) - needed - set(map(self._base_of, needed))
        if len(spare) < _SWEEP_AT and not thoroughly:
            return
        for digest in spare:
            disk.remove(f"{self._snapshots}/{digest}")
        if unused := set(disk.names_in(self.texts)):
            for name in unused - self._texts_in_use(needed, unused):
                disk.remove(os.path.join(self.texts, name))

    def _texts_in_use(self, digests: set[str], texts: set[str]) -> set[str]:
        """The texts that these snapshots need. A file that has been deleted since does not count, as it may have been a
        secret.
        """
        newest = [*self.latest(), *filter(None, map(self.snapshot, self.record["prepared"].values()))]
        used = {blob for snapshot in newest for blob in paths_with(snapshot["files"], texts)}
        for digest in digests:
            if texts - used and (snapshot := self.snapshot(digest)):
                paths = paths_with(snapshot["files"], texts - used)
                used.update(blob for blob, path in paths.items() if any(path in latest["files"] for latest in newest))
                del self._loaded[digest]
        return used
