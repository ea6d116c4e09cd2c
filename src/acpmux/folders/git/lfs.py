"""Git LFS's objects, which lie beside git's own and travel with the history that points at them."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from acpmux.folders import disk
from acpmux.folders.failures import failed, refused
from acpmux.folders.git.plumbing import Git
from acpmux.folders.ledger import Ledger
from acpmux.folders.sync import contents
from acpmux.folders.sync.blobs import objects
from acpmux.folders.sync.progress import progress
from acpmux.folders.sync.protocol.worker_stream import WorkerStream
from acpmux.git_runner import lines_of

LARGEST_POINTER = 1024
_ID = re.compile("[0-9a-f]{64}")
_POINTER = re.compile(rb"\Aversion https://\S+\r?$.*^oid sha256:([0-9a-f]{64})\r?$", re.DOTALL | re.MULTILINE)


def pointed_at(data: bytes) -> str | None:
    """The id in an LFS pointer, or None if the data is no pointer."""
    found = _POINTER.match(data)
    return found[1].decode() if found else None


class Store:
    """One repository's LFS objects."""

    def __init__(self, git: Git) -> None:
        self._git = git
        storage = git.run("config", "lfs.storage", allow=1).removesuffix("\n") or "lfs"
        self._folder = os.path.join(git.shared_folder, storage, "objects")

    def path(self, oid: str) -> str:
        return f"{self._folder}/{oid[:2]}/{oid[2:4]}/{oid}"

    def ids(self) -> list[str]:
        return [name for _, _, names in os.walk(self._folder) for name in names if _ID.fullmatch(name)]

    def lacking(self, ids: Iterable[str]) -> list[str]:
        return [oid for oid in ids if not os.path.exists(self.path(oid))]

    def pointers(self, blobs: Iterable[str]) -> dict[str, str]:
        """For each given blob that is an LFS pointer, the id that it points at."""
        listing = self._git.run("cat-file", "--batch-check", "--buffer", given=lines_of(self._git.existing(blobs)))
        rows = [line.split(" ") for line in listing.splitlines()]
        small = [row[0] for row in rows if row[1] == "blob" and int(row[2]) <= LARGEST_POINTER]
        found = {blob: pointed_at(b"".join(chunks)) for blob, _, chunks in objects(self._git, small)}
        return {blob: oid for blob, oid in found.items() if oid}

    def needed_by(self, tips: list[str], cache: str) -> set[str]:
        """The ids of the LFS objects that `tips`, and all that they reach, point at.

        That takes a walk of all history, so the last answer is kept in the file `cache`. A fetch can fill in a shallow
        or partial clone without moving a tip, which is why the packs are part of its key.
        """
        packs = sorted(disk.names_in(f"{self._git.shared_folder}/objects/pack"))
        key = hashlib.sha256(lines_of([*tips, *packs])).hexdigest()
        known = os.fsdecode(disk.read_or_none(cache) or b"").split()
        if known[-1:] == [key]:
            return set(known[:-1])
        options = ("--objects", "--no-object-names", f"--filter=blob:limit={LARGEST_POINTER + 1}")
        reached = self._git.run("rev-list", *options, "--missing=allow-any", "--stdin", given=lines_of(tips))
        needed = set(self.pointers(reached.split()).values())
        disk.write_whole(cache, lines_of([*needed, key]), durable=False)
        return needed

    def take(self, stream: WorkerStream, asked: Collection[str]) -> None:
        """Receive and store the objects that `send` sends. Each must be one that was asked for."""
        while header := next(run := stream.receive_run(), None):
            oid = header.decode("ascii", "replace")
            if oid not in asked:
                raise refused("The other side sent an LFS object that was not asked for")
            self._add(oid, run)

    def _add(self, oid: str, chunks: Iterable[bytes]) -> None:
        path = self.path(oid)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        folder = f"{os.path.dirname(self._folder)}/tmp"
        os.makedirs(folder, exist_ok=True)
        total = hashlib.sha256()
        try:
            temporary = f"{folder}/acpmux-{os.getpid()}"
            with open(temporary, "wb") as file:
                os.chmod(temporary, 0o600)  # The object may be the contents of a private file.
                for chunk in chunks:
                    total.update(chunk)
                    file.write(chunk)
                    progress.done += len(chunk)
            if total.hexdigest() != oid:
                why = "Nothing changed, because an LFS object is damaged on the machine that sends"
                raise failed(f"{why}. Run `git lfs fsck` there, and try again: {oid}", retryable=False)
            disk.flush(temporary)
            os.rename(temporary, path)
        finally:
            disk.remove(temporary)

    def borrow(self, other: Store, ids: Iterable[str]) -> None:
        """Hard-link the given objects that another repository on this disk has."""
        for oid in ids:
            with suppress(FileNotFoundError, FileExistsError):
                os.makedirs(os.path.dirname(self.path(oid)), exist_ok=True)
                os.link(other.path(oid), self.path(oid))


def send(stream: WorkerStream, files: dict[str, str]) -> None:
    """Send each object as a run that opens with its id, and then an empty run. `files` has their paths by id."""

    def run(oid: str) -> Iterator[bytes]:
        yield oid.encode()
        for chunk in contents.contents_of(os.path.realpath(files[oid]))[1]:
            progress.done += len(chunk)
            yield chunk

    for oid in files:
        stream.send_run(run(oid), compress=True)
    stream.send_run([])
    stream.flush()


def carried(ledger: Ledger) -> set[str]:
    """The objects of this folder that a sync has seen on another machine."""
    return set(os.fsdecode(disk.read_or_none(f"{ledger.folder}/lfs") or b"").split())


def note_carried(ledger: Ledger, ids: set[str]) -> None:
    """Add to the ids that `carried` returns."""
    known = carried(ledger)
    if not ids <= known:
        disk.write_whole(f"{ledger.folder}/lfs", lines_of(known | ids), durable=False)
