"""The contents of files by their ids, outside git. Small texts are kept as ancestors for a merge."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

from acpmux.folders import disk
from acpmux.folders.git.plumbing import Git
from acpmux.folders.snapshot import EXECUTABLE, LINK, blob_of
from acpmux.folders.sync import contents
from acpmux.folders.sync.progress import progress
from acpmux.git_runner import GitError

LARGEST_TEXT = 2 << 20
_SNIFFED = 8000
"""A file is binary if it has a NUL in this many first bytes, as in git."""


def is_text(size: int, start: bytes) -> bool:
    return size <= LARGEST_TEXT and b"\0" not in start[:_SNIFFED]


class Blobs:
    """A store of contents. Texts go into the folder `texts` and stay, and all else waits in `staging` until it is
    placed.
    """

    def __init__(self, texts: str, staging: str) -> None:
        self._texts = texts
        self._staged = os.path.join(staging, "blobs")
        self._placed: dict[str, str] = {}

    def find(self, blob: str) -> str | None:
        """The path of the file that has this blob, if there is one."""
        paths = f"{self._texts}/{blob}", f"{self._staged}/{blob}"
        return self._placed.get(blob) or next(filter(os.path.exists, paths), None)

    def missing(self, blobs: Iterable[str]) -> set[str]:
        return {blob for blob in blobs if not self.find(blob)}

    def add(self, blob: str, size: int, chunks: Iterable[bytes], *, only_text: bool = False) -> bool:
        """Store the chunks as this blob. False if they are not its bytes, as when the file was edited meanwhile."""
        rest = iter(chunks)
        chunk = next(rest, b"")
        is_kept = is_text(size, chunk)
        if not is_kept and only_text:
            return False
        folder = self._texts if is_kept else self._staged
        os.makedirs(folder, exist_ok=True)
        total = contents.hasher(size)
        room = size
        try:
            temporary = f"{folder}/arriving"
            with open(temporary, "wb") as file:
                while chunk:
                    room -= len(chunk)
                    if room >= 0:
                        total.update(chunk)
                        file.write(chunk)
                        progress.done += len(chunk)
                    chunk = next(rest, b"")
            is_intact = room == 0 and total.hexdigest() == blob
            if is_intact:
                os.rename(temporary, f"{folder}/{blob}")
            return is_intact
        finally:
            disk.remove(temporary)

    def add_file(self, blob: str, path: str, *, only_text: bool = False) -> bool:
        """Store a copy of a file as this blob. False if the file is gone, unreadable or changed."""
        try:
            size, chunks = contents.contents_of(path)
            return (size <= LARGEST_TEXT or not only_text) and self.add(blob, size, chunks, only_text=only_text)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError):
            return False

    def add_objects(self, git: Git, blobs: Iterable[str]) -> None:
        """Store the blobs, among those given, that a repository has."""
        with suppress(GitError):
            for blob, size, chunks in objects(git, blobs):
                self.add(blob, size, chunks)

    def text(self, blob: str) -> str | None:
        """The path of a stored text, if it is intact. Texts are not flushed, so a power cut can have damaged one."""
        path = f"{self._texts}/{blob}"
        if blob_of(contents.entry_at(path) or "") == blob:
            return path
        disk.remove(path)
        return None

    def place(self, entry: str, path: str) -> None:
        """Make a new file or link at `path` for a snapshot's entry. A staged blob is moved, not copied."""
        blob = blob_of(entry)
        source = self.find(blob)
        assert source
        if entry.startswith(LINK):
            os.symlink(b"".join(contents.chunks(source, 4096)), path)
            return
        if source.startswith(self._staged + "/"):
            os.rename(source, path)
            self._placed[blob] = path
        else:
            with open(path, "xb") as file:
                file.writelines(contents.contents_of(source)[1])
        if entry.startswith(EXECUTABLE):
            mode = os.stat(path).st_mode
            os.chmod(path, mode | 0o100 | (mode & 0o044) >> 2)


def objects(git: Git, blobs: Iterable[str]) -> Iterator[tuple[str, int, Iterator[bytes]]]:
    """The id, size and bytes of each given blob that a repository has. Read one's bytes before asking for the next."""

    def chunks(size: int) -> Iterator[bytes]:
        while size and (chunk := answers.read(min(size, contents.CHUNK))):
            size -= len(chunk)
            yield chunk
        answers.read(1)

    wanted = list(blobs)
    if not wanted:
        return
    with git.started("cat-file", "--batch") as (questions, answers):
        for blob in wanted:
            questions.write(blob.encode() + b"\n")
            questions.flush()
            header = answers.readline().split()
            if len(header) == 3:
                yield blob, int(header[2]), chunks(int(header[2]))
