"""The receiver's ways to get things from the sender: snapshots, the contents of files, and history."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable

from acpmux.folders import ancestry, disk, snapshot
from acpmux.folders.failures import examples, failed, no_space, refused
from acpmux.folders.git import lfs
from acpmux.folders.git.plumbing import Git
from acpmux.folders.grants import Grants
from acpmux.folders.ledger import Ledger
from acpmux.folders.snapshot import Snapshot, blob_of
from acpmux.folders.sync.blobs import Blobs
from acpmux.folders.sync.fetch_history import HistoryFetch
from acpmux.folders.sync.progress import progress
from acpmux.folders.sync.protocol import messages, vetting
from acpmux.folders.sync.protocol.worker_stream import WorkerStream
from acpmux.folders.worker.job import Mode

_SPARE_BYTES = 16 << 20


class PeerSource:
    """The sender, as the receiver sees it. Making one vets the offer, and fetches the offered snapshot as `theirs`."""

    def __init__(self, stream: WorkerStream, ledger: Ledger, mode: Mode, offer: messages.Offer) -> None:
        self.stream = stream
        self._ledger = ledger
        self.mode = mode
        self.ancestors = vetting.ancestors(offer["ancestors"])
        self.digest = offer["digest"]
        self.size = offer["size"]
        self.estimate = 0
        """In a dry run, the bytes that a real one would fetch."""
        self._arrived: dict[str, Snapshot] = {}
        if not vetting.is_token(self.digest) or ancestry.latest(self.ancestors) != [self.digest]:
            raise refused("The folder's ancestors are not valid")
        theirs = self.snapshot(self.digest)
        if theirs is None:
            raise refused("The other side has no snapshot")
        self.theirs = theirs
        self.filters = offer["filters"]
        """For each repository, the filters that matter in it, and whether each works on the sender."""
        if not self.filters.keys() <= set(snapshot.prefixes(theirs)):
            raise refused("The other side named a repository that is not part of the folder")
        self.warnings: list[str] = []
        self._included = vetting.included(offer["included"], theirs)
        self._grants = Grants(ledger)

    def as_ancestor(self, base: Snapshot) -> Snapshot:
        """The snapshot that both sides descend from, corrected for files that were included for some machines only."""
        unseen = {path for latest in self._ledger.latest() for path in latest["hidden"]}
        return self._grants.corrected(base, self.theirs, self._included, unseen)

    def snapshot(self, digest: str) -> Snapshot | None:
        """The snapshot with this digest, from the ledger or else from the sender. None if neither has it."""
        if found := self._arrived.get(digest) or self._ledger.snapshot(digest):
            return found
        record = self._ledger.record
        nearest = [*self._arrived, *record["prepared"].values(), *ancestry.latest(record["ancestors"])]
        known = [other for other in dict.fromkeys([*nearest, *self._ledger.digests()]) if other != digest]
        answer = self.stream.ask(messages.SNAPSHOT, messages.AskSnapshot(digest=digest, known=known))
        if answer["delta"] is None:
            return None
        start: Snapshot = {}
        if answer["start"] in known:
            start = self.snapshot(answer["start"]) or {}
        found = snapshot.patched(start, answer["delta"])
        vetting.snapshot(found, start, answer["delta"])
        if snapshot.digest(found) != digest:
            raise refused("The snapshot does not match its digest")
        self._arrived[digest] = found
        return found

    def keep(self, *, with_ancestors: bool) -> None:
        """Store the sender's snapshot in the ledger, and with `with_ancestors` also its ancestors and its grants.

        Ancestors travel because a third machine may have nothing else in common with this one.
        """
        after = ancestry.after_applying(self._ledger.record["ancestors"], self.ancestors) if with_ancestors else {}
        stored = set(self._ledger.digests())
        for digest in {self.digest, *(stamp["digest"] for stamp in after.values())} - stored:
            if found := self.snapshot(digest):
                self._ledger.keep(digest, found)
        if with_ancestors:
            self._grants.accept(self._included, self.ancestors)
            self._grants.save()

    def measure(self, histories: Collection[HistoryFetch], blobs: Collection[str], room: int, where: str) -> int:
        """Return the bytes that are still to come, and refuse if the disk at `where` lacks the space.

        `room` is the size of all the files that will be written, including those that come out of git.
        """
        packs = [history.range() for history in histories if history.wants or history.lfs]
        if self.mode != "dry":
            lfs.note_carried(self._ledger, {oid for history in histories for oid in history.their_lfs})
        sizes: messages.Sizes = {"packs": 0, "blobs": 0}
        if packs or blobs:
            sizes = self.stream.ask(messages.MEASURE, messages.AskMeasure(packs=packs, blobs=list(blobs)))
        coming = sizes["packs"] + sizes["blobs"]
        needed = sizes["packs"] + max(sizes["blobs"], room)
        file_system = os.statvfs(disk.nearest(where))
        free = file_system.f_bavail * file_system.f_frsize
        if needed and free < needed + _SPARE_BYTES:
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
        """Add to `blobs` the wanted ones that the sender has. `base` is the digest of a merge's ancestor."""
        if wanted:
            self.stream.request(messages.BLOBS, messages.AskBlobs(blobs=list(wanted), base=base))
            while header := next(run := self.stream.receive_run(), None):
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
        missing = blobs.missing(missing)
        self.fetch(blobs, missing)
        missing = blobs.missing(missing)
        gone = {path for path, entry in entries.items() if blob_of(entry) in missing}
        if gone and self.mode == "apply":
            what = examples(sorted(gone))
            raise failed(
                f"Nothing changed here, because this was being written while it was sent. Run it again: {what}"
            )
        return gone

    def _from_lfs(self, blobs: Blobs, entries: dict[str, str], prefix: str, git: Git) -> None:
        """Take unedited LFS files from the LFS objects that have arrived, so that they are not sent twice."""
        index = self.theirs[f"index:{prefix}"]
        store = lfs.Store(git)
        paths = [path for path in entries if path.startswith(prefix) and path[len(prefix) :] in index]
        indexed = {path: index[path[len(prefix) :]].split(" ")[1] for path in paths}
        indexed = {path: blob for path, blob in indexed.items() if not blobs.find(blob_of(entries[path]))}
        pointers = store.pointers(indexed.values())
        for path, blob in indexed.items():
            if blob in pointers:
                blobs.add_file(blob_of(entries[path]), store.path(pointers[blob]))
