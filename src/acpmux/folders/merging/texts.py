"""Has git merge lines and recognise renames, for working files and for staged ones."""

from __future__ import annotations

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Container, Iterable

from acpmux.folders import disk
from acpmux.folders.git.plumbing import Git
from acpmux.folders.merging.listings import Versions
from acpmux.folders.snapshot import Section, blob_of, paths_with
from acpmux.folders.sync import contents
from acpmux.folders.sync.blobs import LARGEST_TEXT, Blobs, is_text, objects
from acpmux.git_runner import GitError

_MOST_COMPARED = 1000
"""With more files gone or added than this, only an unchanged file counts as renamed. git has the same limit."""
_MARKER = 41
"""The length of conflict markers, so that those of git's usual length in a file are not taken for them."""


class _Texts(ABC):
    """Merges texts with git. A subclass says where the contents of a blob are found and kept."""

    def __init__(self, scratch: str) -> None:
        self._scratch = scratch

    @abstractmethod
    def _files_of(self, blobs: set[str]) -> dict[str, str]:
        """The path of a file with the contents of each blob. A blob that is not text, or is gone, is left out."""

    @abstractmethod
    def _store(self, data: bytes) -> str:
        """Keeps merged contents, and gives their blob."""

    def merge(self, wanted: Collection[Versions]) -> dict[Versions, str | None]:
        # The receiver's version comes first, since it costs no transfer to find that a file is not text.
        files = self._files_of({here for _, here, _ in wanted})
        files |= self._files_of({blob for versions in wanted if versions[1] in files for blob in versions})
        merged: dict[Versions, str | None] = {}
        for versions in wanted:
            if all(blob in files for blob in versions):
                try:
                    merged[versions] = self._store(os.fsencode(self._merge_file(versions)))
                except GitError:  # The exit status of `git merge-file` is the number of conflicts.
                    merged[versions] = None
        return merged

    def conflicts(self, versions: Versions) -> set[str] | None:
        """The second version's lines in each place where it clashes with the third. None unless all are text."""
        if len(self._files_of(set(versions))) < len(set(versions)):
            return None
        marked = self._merge_file(versions, "--diff3", f"--marker-size={_MARKER}", allow=range(1, 128))
        return set(re.findall(rf"^<{{{_MARKER}}} [^\n]*\n(.*?)^\|{{{_MARKER}}} ", marked, re.MULTILINE | re.DOTALL))

    def prefer(self, versions: Versions) -> str:
        """The merged blob, with the second version's lines wherever they clash. All three must be text."""
        return self._store(os.fsencode(self._merge_file(versions, "--ours")))

    def _merge_file(self, versions: Versions, *options: str, allow: Container[int] = ()) -> str:
        old, here, there = map(self._files_of(set(versions)).__getitem__, versions)
        return Git(os.path.dirname(here)).run("merge-file", "--stdout", *options, here, old, there, allow=allow)

    def renames(self, gone: Section, added: Section) -> dict[str, str]:
        files = {}
        if max(len(gone), len(added)) <= _MOST_COMPARED:
            files = self._files_of(set(map(blob_of, gone.values())))
            if files:
                files |= self._files_of(set(map(blob_of, added.values())))
        folder = f"{self._scratch}/renames"
        disk.remove_tree(folder)
        for name, listing in (("gone", gone), ("added", added)):
            for path, entry in listing.items():
                # A file that is not compared by lines is written as its blob's id, so it matches only the same bytes.
                blob = blob_of(entry)
                data = disk.read_or_none(files[blob]) if blob in files else blob.encode()
                disk.write_whole(f"{folder}/{name}/{path}", data or b"", durable=False)
        options = ("--no-index", "--find-renames", "--no-rename-empty", "--diff-filter=R", "--name-status", "-z")
        words = Git(folder).run("diff", *options, "gone", "added", allow=1).split("\0")[:-1]
        pairs = zip(words[1::3], words[2::3], strict=True)
        return {old.removeprefix("gone/"): new.removeprefix("added/") for old, new in pairs}


class WorkingTexts(_Texts):
    """The bytes of working files: from the folder, from what earlier syncs kept, from git, or from the sender."""

    def __init__(
        self,
        scratch: str,
        blobs: Blobs,
        root: str,
        files: Section,
        gits: Iterable[Git],
        fetch: Callable[[set[str]], None],
    ) -> None:
        """`gits` is read anew each time, since a merge adds to it."""
        super().__init__(scratch)
        self._blobs = blobs
        self._root = root
        self._files = files
        self._gits = gits
        self._fetch = fetch
        self._sought: set[str] = set()
        self.unsent: set[str] = set()
        """The blobs that the sender was asked for and no longer had."""

    def _files_of(self, blobs: set[str]) -> dict[str, str]:
        store = self._blobs
        new = {blob for blob in blobs - self._sought if not store.text(blob)}
        self._sought |= blobs
        for blob, path in paths_with(self._files, new).items():
            store.add_file(blob, f"{self._root}/{path}", only_text=True)
            new.discard(blob)
        for git in self._gits:
            store.add_objects(git, store.missing(new))
        missing = store.missing(new)
        if missing:
            self._fetch(missing)
            self.unsent |= store.missing(missing)
        return {blob: file for blob in blobs if (file := store.text(blob))}

    def _store(self, data: bytes) -> str:
        blob = contents.id_of(data)
        self._blobs.add(blob, len(data), [data])
        return blob


class StagedTexts(_Texts):
    """The blobs of an index, which are objects of its repository."""

    def __init__(self, scratch: str, git: Git) -> None:
        super().__init__(scratch)
        self._git = git

    def _files_of(self, blobs: set[str]) -> dict[str, str]:
        files = {}
        for blob, size, chunks in objects(self._git, self._git.existing(blobs)):
            data = b"".join([chunk for chunk in chunks if size <= LARGEST_TEXT])
            if is_text(size, data):
                files[blob] = f"{self._scratch}/staged/{blob}"
                disk.write_whole(files[blob], data, durable=False)
        return files

    def _store(self, data: bytes) -> str:
        return self._git.run(
            "-c", "core.fsync=objects", "hash-object", "-w", "--no-filters", "--stdin", given=data
        ).strip()
