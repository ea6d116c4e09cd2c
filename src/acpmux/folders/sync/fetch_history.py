"""Brings a repository's objects to the receiver. No ref leads to them until an apply, so nothing visible changes."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from acpmux.folders import disk
from acpmux.folders.failures import refused
from acpmux.folders.git import lfs, travelling_config
from acpmux.folders.git.plumbing import Git
from acpmux.folders.snapshot import Snapshot
from acpmux.folders.sync import names, vetting
from acpmux.folders.sync.packing import is_partial, missing_option
from acpmux.folders.sync.progress import progress
from acpmux.folders.sync.worker_stream import WorkerStream
from acpmux.git_runner import GitError, lines_of

# Old histories have these flaws, and none of them touches a path.
_HARMLESS = (
    *("badDate", "badDateOverflow", "badEmail", "badName", "badTimezone", "badFilemode", "missingAuthor"),
    *("missingEmail", "missingNameBeforeEmail", "missingSpaceBeforeDate", "missingSpaceBeforeEmail"),
    *("missingTaggerEntry", "multipleAuthors", "zeroPaddedDate", "zeroPaddedFilemode", "nulInCommit"),
)


def create(path: str, state: Snapshot) -> Git:
    """An empty repository in private staging, or the one that is there. It has no hooks, not even a template's.

    Its refs are files whatever the sender has, since every git on this machine can read those.
    """
    git = Git(path)
    if not os.path.isdir(f"{path}/.git"):
        os.makedirs(path, exist_ok=True)
        kind = "sha256" if state["config"].get(travelling_config.FORMAT) == "sha256" else "sha1"
        Git(path, GIT_DEFAULT_REF_FORMAT="files").run("init", "--quiet", "--template=", f"--object-format={kind}")
        os.makedirs(f"{path}/.git/hooks")
        os.makedirs(f"{path}/.git/info")
    return git


class HistoryFetch:
    """One repository of the sender's, and what the receiver lacks of it."""

    def __init__(self, line: WorkerStream, prefix: str, state: Snapshot) -> None:
        self._line, self.prefix = line, prefix
        self._format = "sha256" if state["config"].get(travelling_config.FORMAT) == "sha256" else "sha1"
        self._is_partial = any(key.endswith((".promisor", ".partialclone")) for key in state["config"])
        said = line.ask("needs", prefix=prefix)
        self.needs, self._shallow = vetting.object_ids(said["needs"]), vetting.object_ids(said["shallow"])
        self.key: str = said["key"]
        self._name = ""
        self.their_lfs: list[str] = said["lfs"]
        self.lfs = self.their_lfs
        """The sender's LFS objects that are not here. It sends those that its history needs."""
        self.wants, self.haves = self.needs, list[str]()

    def compare(self, git: Git, tips: Iterable[str]) -> None:
        """`tips` may be in the repository, and the sender may know them."""
        self.haves = git.existing({*self.needs, *tips})
        self.wants = sorted(set(self.needs) - set(self.haves))
        self.lfs = lfs.Store(git).lacking(self.their_lfs) if self.their_lfs else []

    def range(self) -> dict[str, Any]:
        return {"prefix": self.prefix, "wants": self.wants, "haves": self.haves, "lfs": self.lfs}

    def fetch_lfs(self, git: Git) -> None:
        if self.lfs:
            self._line.tell({"ask": "lfs", "prefix": self.prefix, "lfs": self.lfs})
            lfs.Store(git).take(self._line, set(self.lfs))

    def fetch(self, git: Git, *, is_private: bool) -> None:
        if not self.wants:
            return
        packs = f"{git.shared_folder}/objects/pack"
        before = set(disk.names_in(packs))
        shallow = os.fsdecode(disk.read_or_none(f"{git.shared_folder}/shallow") or b"").split()
        is_whole = is_private and not self.haves
        self._line.tell({"ask": "pack", **self.range(), "whole": is_whole, "shallow": shallow})
        bounds = f"{packs}/tmp_shallow_{os.getpid()}"
        try:
            unknown = set(self._shallow) - set(git.existing(self._shallow))
            disk.write_whole(bounds, lines_of({*shallow, *unknown}), durable=False)
            bounded = Git(git.path, GIT_SHALLOW_FILE=bounds)
            name = self._take_whole(packs) if is_whole else self._take_thin(bounded)
            if self._is_partial and (is_private or is_partial(git)):
                disk.write_whole(f"{packs}/pack-{name}.promisor", b"", durable=False)
            self._check(bounded, is_private)
            if arrived := git.existing(unknown):
                disk.write_whole(f"{git.shared_folder}/shallow", lines_of([*shallow, *arrived]))
        except BaseException as error:
            for each in set(disk.names_in(packs)) - before:
                if each.startswith(("tmp_", f"pack-{self._name}.")):
                    disk.remove(f"{packs}/{each}")
            if isinstance(error, GitError) and "No space left" not in str(error):
                raise refused("The history is damaged or unsafe, as git says", str(error)) from None
            raise
        finally:
            disk.remove(bounds)

    def _take_thin(self, git: Git) -> str:
        checks = "--strict=" + ",".join(f"{flaw}=ignore" for flaw in _HARMLESS)
        if self._is_partial:  # --strict also wants every object that these lead to
            checks = "--fsck-objects"
        with git.started("index-pack", "--stdin", "--fix-thin", checks) as (pack, answer):
            for chunk in self._line.drink():
                pack.write(chunk)
                progress.done += len(chunk)
            pack.close()
            self._name = answer.readline().decode().strip().rpartition("\t")[2]
        return self._name

    def _take_whole(self, packs: str) -> str:
        """With the sender's index. All of this repository is the sender's word, and the files are hashed later."""
        endings = {}
        for suffix in ("pack", "idx"):
            total = hashlib.new(self._format)
            size, tail = total.digest_size, b""
            with open(f"{packs}/tmp_{suffix}", "wb") as file:
                for chunk in self._line.drink():
                    file.write(chunk)
                    progress.done += len(chunk)
                    data = tail + chunk
                    total.update(memoryview(data)[:-size])
                    tail = data[-size:]
            if total.digest() != tail:
                raise GitError(f"the {suffix} file's checksum is wrong")
            endings[suffix] = tail.hex()
        self._name = endings["pack"]
        for suffix in endings:
            os.rename(f"{packs}/tmp_{suffix}", f"{packs}/pack-{self._name}.{suffix}")
        return self._name

    def _check(self, git: Git, is_private: bool) -> None:
        """That all of it is here, and that no tree names a path which git must not write."""
        given = lines_of([*self.wants, *(f"^{have}" for have in self.haves)])
        known = () if is_private else ("--not", "--all")
        listing = git.run("rev-list", "--objects", *missing_option(git), "--stdin", *known, given=given)
        paths = [path for line in listing.split("\n") if (path := line.partition(" ")[2].removesuffix("/"))]
        if wrong := names.unsafe(paths):
            raise refused("A path in the history leaves the folder or enters .git", *wrong)


def borrow(source: str, git: Git) -> None:
    """Hard links to another repository's objects, as a local clone makes. Neither depends on the other after."""
    objects = f"{source}/objects"
    for folder in disk.names_in(objects):
        if folder == "pack" or len(folder) == 2:
            os.makedirs(target := f"{git.shared_folder}/objects/{folder}", exist_ok=True)
            for name in disk.names_in(f"{objects}/{folder}"):
                if folder != "pack" or (name.startswith("pack-") and name.endswith((".pack", ".idx", ".promisor"))):
                    with suppress(FileExistsError):
                        os.link(f"{objects}/{folder}/{name}", f"{target}/{name}")
    if shallow := disk.read_or_none(f"{source}/shallow"):
        disk.write_whole(f"{git.shared_folder}/shallow", shallow, durable=False)
