"""What is in a working file, as a snapshot's entry. A cache by stat data saves reading it again."""

from __future__ import annotations

import hashlib
import marshal
import os
import stat
import time
from array import array
from collections.abc import Iterable, Iterator
from contextlib import suppress

from acpmux.folders import disk
from acpmux.folders.snapshot import EXECUTABLE, FILE, LINK
from acpmux.folders.sync.progress import progress

CHUNK = 256 << 10
OTHER = "other"
"""The entry of a folder, pipe, socket or device."""
KIND = 0o170100
"""The bits of a mode that a snapshot keeps."""
# What opening a file and saving a row of the cache cost, as bytes hashed in the same time.
_BYTES_AN_OPEN = 10_000
_BYTES_A_ROW = 100
_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
# A second write within one tick of the file system's clock would leave the same stat data.
_FINE_TICK = 30_000_000
_COARSE_TICK = 2_100_000_000
_VERSION = 3

_Row = tuple[int, str]
"""The signature of a file's stat data, and its entry."""
_Columns = tuple[str, bytes, str]
"""The sorted paths of one folder's files, their signatures and their entries. Each is packed, to load as one object."""


def hasher(size: int) -> hashlib._Hash:
    """A hash that gives git's id for a blob, once it has been fed `size` bytes."""
    return hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)


def id_of(data: bytes) -> str:
    total = hasher(len(data))
    total.update(data)
    return total.hexdigest()


def chunks(path: str, size: int) -> Iterator[bytes]:
    """The first `size` bytes of a file, or fewer if it has shrunk."""
    descriptor = os.open(path, _FLAGS)
    try:
        while size > 0 and (chunk := os.read(descriptor, min(size, CHUNK))):
            size -= len(chunk)
            yield chunk
    finally:
        os.close(descriptor)


def contents_of(path: str) -> tuple[int, Iterator[bytes]]:
    """The size and bytes of a file, or of a link's target."""
    found = os.lstat(path)
    if stat.S_ISLNK(found.st_mode):
        target = os.fsencode(os.readlink(path))
        return len(target), iter([target])
    return found.st_size, chunks(path, found.st_size)


def entry_at(path: str) -> str | None:
    """The entry that a snapshot would have for this path, or None if nothing is there."""
    try:
        return _read(path, os.lstat(path))
    except (FileNotFoundError, NotADirectoryError):
        return None


def _read(path: str, found: os.stat_result) -> str:
    if stat.S_ISLNK(found.st_mode):
        return f"{LINK} {id_of(os.fsencode(os.readlink(path)))}"
    if not stat.S_ISREG(found.st_mode):
        return OTHER
    total = hasher(found.st_size)
    rest = found.st_size
    descriptor = os.open(path, _FLAGS)
    try:  # This does not use `chunks`, whose generator costs as much as hashing a small file.
        while rest > 0 and (chunk := os.read(descriptor, rest if rest < CHUNK else CHUNK)):
            total.update(chunk)
            rest -= len(chunk)
            progress.done += len(chunk)
    finally:
        os.close(descriptor)
    return f"{EXECUTABLE if found.st_mode & stat.S_IXUSR else FILE} {total.hexdigest()}"


def is_settled(changed_at: int, read_at: int) -> bool:
    """Whether a file was read so long after its last change that any later write changes its stat data."""
    return read_at - changed_at > (_FINE_TICK if changed_at % 1_000_000 else _COARSE_TICK)


def _signatures(stats: Iterable[os.stat_result]) -> list[int]:
    return [
        hash((file.st_ino, file.st_size, file.st_mode & KIND, file.st_mtime_ns, file.st_ctime_ns)) for file in stats
    ]


def _packed(paths: list[str], rows: dict[str, _Row]) -> _Columns:
    signatures, entries = zip(*map(rows.__getitem__, paths), strict=True)
    return "\0".join(paths), array("q", signatures).tobytes(), "\0".join(entries)


def _unpacked(columns: _Columns) -> dict[str, _Row]:
    paths, signatures, entries = columns
    return dict(zip(paths.split("\0"), zip(array("q", signatures), entries.split("\0"), strict=True), strict=True))


class Cache:
    """The entries of files by their stat data.

    They are stored by folder. Few folders have a change, and comparing a whole one costs a third of looking at each
    file.
    """

    def __init__(self, folder: str) -> None:
        self._file = os.path.join(folder, "stats")
        self._stored: dict[str, _Columns] = {}
        self._opened: dict[str, dict[str, _Row]] = {}
        """The folders whose files have been looked at singly."""
        self._unsaved = 0
        """Roughly how many bytes the next scan would read again, if this were not saved."""
        with suppress(ValueError, EOFError, TypeError):
            version, stored = marshal.loads(disk.read_or_none(self._file) or b"")
            self._stored = stored if version == _VERSION else {}

    def unchanged(self, folder: str, files: dict[str, os.stat_result]) -> list[str] | None:
        """The entries of a folder's files, given in sorted order, if the cache has exactly these files, unchanged."""
        known = self._stored.get(folder)
        if known and known[0] == "\0".join(files) and known[1] == array("q", _signatures(files.values())).tobytes():
            return known[2].split("\0")
        return None

    def entry(self, root: str, path: str, found: os.stat_result) -> str:
        """One file's entry, from the cache if its stat data is unchanged, and otherwise by reading it."""
        rows = self._rows_beside(path)
        [signature] = _signatures([found])
        known = rows.get(path)
        if known and known[0] == signature:
            return known[1]
        may_keep = is_settled(found.st_ctime_ns, time.time_ns())
        entry = _read(f"{root}/{path}", found)
        if may_keep:
            rows[path] = signature, entry
            self._unsaved += _BYTES_AN_OPEN + found.st_size
        return entry

    def _rows_beside(self, path: str) -> dict[str, _Row]:
        folder = path[: path.rfind("/") + 1]
        rows = self._opened.get(folder)
        if rows is None:
            rows = self._opened[folder] = _unpacked(self._stored[folder]) if folder in self._stored else {}
        return rows

    def save(self, files: dict[str, str]) -> None:
        """Write the cache for these files, if that costs less than reading the new ones again would."""
        if self._unsaved <= len(files) * _BYTES_A_ROW:
            return
        # A folder that has lost its first file and was not opened is gone, or stays behind.
        stored = {folder: known for folder, known in self._stored.items() if known[0].partition("\0")[0] in files}
        for folder, rows in self._opened.items():
            if paths := sorted(filter(files.__contains__, rows)):
                stored[folder] = _packed(paths, rows)
        disk.write_whole(self._file, marshal.dumps((_VERSION, stored)), durable=False)
        self._unsaved = 0
