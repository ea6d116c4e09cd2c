"""The contents of files, by id, outside git. Small texts stay, as ancestors for a merge; the rest pass through."""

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
_SNIFFED = 8000  # as git does


def is_text(size: int, start: bytes) -> bool:
    return size <= LARGEST_TEXT and b"\0" not in start[:_SNIFFED]


class Blobs:
    def __init__(self, texts: str, staging: str) -> None:
        self._texts, self._passing = texts, os.path.join(staging, "blobs")
        self._placed: dict[str, str] = {}

    def find(self, blob: str) -> str | None:
        paths = f"{self._texts}/{blob}", f"{self._passing}/{blob}"
        return self._placed.get(blob) or next(filter(os.path.exists, paths), None)

    def missing(self, blobs: Iterable[str]) -> set[str]:
        return {blob for blob in blobs if not self.find(blob)}

    def add(self, blob: str, size: int, chunks: Iterable[bytes], *, only_text: bool = False) -> bool:
        """False if those were not its bytes, as when the file was edited meanwhile."""
        rest = iter(chunks)
        chunk = next(rest, b"")
        if not (keep := is_text(size, chunk)) and only_text:
            return False
        os.makedirs(folder := self._texts if keep else self._passing, exist_ok=True)
        total, room = contents.hasher(size), size
        try:
            with open(temporary := f"{folder}/arriving", "wb") as file:
                while chunk:
                    if (room := room - len(chunk)) >= 0:
                        total.update(chunk)
                        file.write(chunk)
                        progress.done += len(chunk)
                    chunk = next(rest, b"")
            if is_right := room == 0 and total.hexdigest() == blob:
                os.rename(temporary, f"{folder}/{blob}")
            return is_right
        finally:
            disk.remove(temporary)

    def add_file(self, blob: str, path: str, *, only_text: bool = False) -> bool:
        try:
            size, chunks = contents.contents_of(path)
            return (size <= LARGEST_TEXT or not only_text) and self.add(blob, size, chunks, only_text=only_text)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError):
            return False

    def add_objects(self, git: Git, blobs: Iterable[str]) -> None:
        with suppress(GitError):
            for blob, size, chunks in objects(git, blobs):
                self.add(blob, size, chunks)

    def text(self, blob: str) -> str | None:
        """The path of a text, if it is whole. These are not flushed, so a power cut can have damaged one."""
        if blob_of(contents.entry_at(path := f"{self._texts}/{blob}") or "") == blob:
            return path
        disk.remove(path)
        return None

    def place(self, entry: str, path: str) -> None:
        """Make a new file or link. A large one is moved there, so that it is written once."""
        blob = blob_of(entry)
        source = self.find(blob)
        assert source
        if entry.startswith(LINK):
            os.symlink(b"".join(contents.chunks(source, 4096)), path)
            return
        if source.startswith(self._passing + "/"):
            os.rename(source, path)
            self._placed[blob] = path
        else:
            with open(path, "xb") as file:
                file.writelines(contents.contents_of(source)[1])
        if entry.startswith(EXECUTABLE):
            mode = os.stat(path).st_mode
            os.chmod(path, mode | 0o100 | (mode & 0o044) >> 2)


def objects(git: Git, blobs: Iterable[str]) -> Iterator[tuple[str, int, Iterator[bytes]]]:
    """Those of the blobs that a repository has. Read each one's bytes before asking for the next."""

    def chunks(size: int) -> Iterator[bytes]:
        while size and (chunk := answers.read(min(size, contents.CHUNK))):
            size -= len(chunk)
            yield chunk
        answers.read(1)

    if not (wanted := list(blobs)):
        return
    with git.started("cat-file", "--batch") as (questions, answers):
        for blob in wanted:
            questions.write(blob.encode() + b"\n")
            questions.flush()
            if len(header := answers.readline().split()) == 3:
                yield blob, int(header[2]), chunks(int(header[2]))
