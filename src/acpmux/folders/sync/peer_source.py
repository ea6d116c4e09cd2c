"""The receiver's ways to get things from the sender: snapshots, the contents of files, and history."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable
from typing import Any

from acpmux.folders import ancestry, disk, snapshot
from acpmux.folders.failures import examples, failed, no_space, refused
from acpmux.folders.git import lfs
from acpmux.folders.git.plumbing import Git
from acpmux.folders.grants import Grants
from acpmux.folders.ledger import Ledger
from acpmux.folders.snapshot import Snapshot, blob_of
from acpmux.folders.sync import vetting
from acpmux.folders.sync.blobs import Blobs
from acpmux.folders.sync.fetch_history import HistoryFetch
from acpmux.folders.sync.progress import progress
from acpmux.folders.sync.worker_stream import WorkerStream

_SPARE_BYTES = 16 << 20


class PeerSource:
    def __init__(self, line: WorkerStream, ledger: Ledger, mode: str, offer: dict[str, Any]) -> None:
        self.line, self._ledger, self.mode = line, ledger, mode
        self.ancestors = vetting.ancestors(offer["ancestors"])
        self.digest: str = offer["digest"]
        self.size: int = offer["size"]
        self.estimate = 0
        self._arrived: dict[str, Snapshot] = {}
        if not vetting.is_token(self.digest) or ancestry.latest(self.ancestors) != [self.digest]:
            raise refused("The folder's ancestors are not valid")
        if (theirs := self.snapshot(self.digest)) is None:
            raise refused("The other side has no snapshot")
        self.theirs = theirs
        self.filters: dict[str, dict[str, bool]] = offer["filters"]
        """For each repository, the filters that matter in it, and whether each works on the sender."""
        if not self.filters.keys() <= set(snapshot.prefixes(theirs)):
            raise refused("The other side named a repository that is not part of the folder")
        self.warnings: list[str] = []
        self._included = vetting.included(offer["included"], theirs)
        self._grants = Grants(ledger)

    def as_ancestor(self, base: Snapshot) -> Snapshot:
        """The snapshot that both sides descend from, corrected for files that were included for some machines only."""
        unseen = {path for each in self._ledger.latest() for path in each["hidden"]}
        return self._grants.corrected(base, self.theirs, self._included, unseen)

    def snapshot(self, digest: str) -> Snapshot | None:
        if found := self._arrived.get(digest) or self._ledger.snapshot(digest):
            return found
        record = self._ledger.record
        nearest = [*self._arrived, *record["prepared"].values(), *ancestry.latest(record["ancestors"])]
        known = [each for each in dict.fromkeys([*nearest, *self._ledger.digests()]) if each != digest]
        if (said := self.line.ask("snapshot", digest=digest, known=known)) is None:
            return None
        start = (self.snapshot(said["start"]) if said["start"] in known else None) or {}
        found = snapshot.patched(start, said["delta"])
        vetting.snapshot(found, start, said["delta"])
        if snapshot.digest(found) != digest:
            raise refused("The snapshot does not match its digest")
        self._arrived[digest] = found
        return found

    def keep(self, *, with_ancestors: bool) -> None:
        """Ancestors travel too, since a third machine may have nothing else in common with this one."""
        after = ancestry.after_applying(self._ledger.record["ancestors"], self.ancestors) if with_ancestors else {}
        stored = set(self._ledger.digests())
        for digest in {self.digest, *(stamp["digest"] for stamp in after.values())} - stored:
            if found := self.snapshot(digest):
                self._ledger.keep(digest, found)
        if with_ancestors:
            self._grants.accept(self._included, self.ancestors)
            self._grants.save()

    def measure(self, histories: Collection[HistoryFetch], blobs: Collection[str], room: int, where: str) -> int:
        """The bytes that are still to come. `room` is what else will be written."""
        packs = [history.range() for history in histories if history.wants or history.lfs]
        if self.mode != "dry":
            lfs.note_carried(self._ledger, {oid for history in histories for oid in history.their_lfs})
        said = self.line.ask("measure", packs=packs, blobs=list(blobs)) if packs or blobs else {"packs": 0, "blobs": 0}
        coming = int(said["packs"]) + int(said["blobs"])
        found = os.statvfs(disk.nearest(where))
        needed = int(said["packs"]) + max(int(said["blobs"]), room)
        if needed and (free := found.f_bavail * found.f_frsize) < needed + _SPARE_BYTES:
            megabytes = (needed + _SPARE_BYTES) / 1e6
            raise no_space(f"The folder needs {megabytes:,.0f} MB, and {where} has {free / 1e6:,.0f} MB free.")
        self.estimate = coming if self.mode == "dry" else 0
        progress.begin("receiving", coming)
        return coming

    def outside_git(self, paths: Iterable[str]) -> set[str]:
        """The blobs of these files of theirs that their history will not bring."""
        theirs = self.theirs
        return {blob_of(theirs["files"][path]) for path in paths if snapshot.indexed_in(theirs, path) is None}

    def fetch(self, blobs: Blobs, wanted: Collection[str], base: str | None = None) -> None:
        if wanted:
            self.line.tell({"ask": "blobs", "blobs": list(wanted), "base": base})
            while header := next(run := self.line.drink(), None):
                blob, _, size = header.decode("ascii", "replace").partition(" ")
                if blob not in wanted or not re.fullmatch("[0-9]{1,18}", size):
                    raise refused("The other side sent a file that was not asked for")
                blobs.add(blob, int(size), run)
                for _ in run:
                    pass

    def gather(self, blobs: Blobs, entries: dict[str, str], gits: dict[str, Git]) -> set[str]:
        """Get these files' contents, from git where it has them. Returns the paths that changed under the sender."""
        from_git: dict[str, set[str]] = {}
        missing = blobs.missing(map(blob_of, entries.values()))
        for path, entry in entries.items():
            is_theirs = blob_of(entry) in missing and path in self.theirs["files"]
            if is_theirs and (prefix := snapshot.indexed_in(self.theirs, path)) is not None and prefix in gits:
                from_git.setdefault(prefix, set()).add(blob_of(entry))
        for prefix, wanted in from_git.items():
            blobs.add_objects(gits[prefix], wanted)
        for prefix in self.filters.keys() & gits.keys():
            if "lfs" in self.filters[prefix]:
                self._from_lfs(blobs, entries, prefix, gits[prefix])
        self.fetch(blobs, missing := blobs.missing(missing))
        missing = blobs.missing(missing)
        gone = {path for path, entry in entries.items() if blob_of(entry) in missing}
        if gone and self.mode == "apply":
            what = examples(sorted(gone))
            raise failed(
                f"Nothing changed here, because this was being written while it was sent. Run it again: {what}"
            )
        return gone

    def _from_lfs(self, blobs: Blobs, entries: dict[str, str], prefix: str, git: Git) -> None:
        """A file that is as it was committed has arrived as an LFS object, and need not be sent again."""
        index, store = self.theirs[f"index:{prefix}"], lfs.Store(git)
        paths = [path for path in entries if path.startswith(prefix) and path[len(prefix) :] in index]
        indexed = {path: index[path[len(prefix) :]].split(" ")[1] for path in paths}
        indexed = {path: blob for path, blob in indexed.items() if not blobs.find(blob_of(entries[path]))}
        pointers = store.pointers(indexed.values())
        for path, blob in indexed.items():
            if blob in pointers:
                blobs.add_file(blob_of(entries[path]), store.path(pointers[blob]))
