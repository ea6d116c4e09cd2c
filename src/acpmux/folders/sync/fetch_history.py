"""Brings a repository's objects to the receiver. No ref leads to them until an apply, so nothing visible changes."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress

from acpmux.folders import disk
from acpmux.folders.failures import refused
from acpmux.folders.git import lfs, travelling_config
from acpmux.folders.git.plumbing import Git
from acpmux.folders.snapshot import Snapshot
from acpmux.folders.sync.packing import is_partial, missing_option
from acpmux.folders.sync.progress import progress
from acpmux.folders.sync.protocol import messages, names
from acpmux.folders.sync.protocol.worker_stream import WorkerStream
from acpmux.git_runner import GitError, lines_of

# The flaws that git's check of a pack lets pass. Old histories have them, and none of them touches a path.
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

    def __init__(self, stream: WorkerStream, prefix: str, state: Snapshot) -> None:
        self._stream = stream
        self.prefix = prefix
        self._format = "sha256" if state["config"].get(travelling_config.FORMAT) == "sha256" else "sha1"
        self._is_partial = any(key.endswith((".promisor", ".partialclone")) for key in state["config"])
        answer = stream.ask(messages.NEEDS, messages.InRepository(prefix=prefix))
        self.needs = answer["needs"]
        self._shallow = answer["shallow"]
        self.key = answer["key"]
        self._name = ""
        """The checksum that names the pack, once one has arrived."""
        self.their_lfs = answer["lfs"]
        self.lfs = self.their_lfs
        """The sender's LFS objects that are not here. It sends those that its history needs."""
        self.wants = self.needs
        self.haves: list[str] = []

    def compare(self, git: Git, tips: Iterable[str]) -> None:
        """Work out what the repository `git` lacks. `tips` are commits that both sides may have."""
        self.haves = git.existing({*self.needs, *tips})
        self.wants = sorted(set(self.needs) - set(self.haves))
        self.lfs = lfs.Store(git).lacking(self.their_lfs) if self.their_lfs else []

    def range(self) -> messages.HistoryRange:
        return {"prefix": self.prefix, "wants": self.wants, "haves": self.haves, "lfs": self.lfs}

    def fetch_lfs(self, git: Git) -> None:
        if self.lfs:
            self._stream.request(messages.LFS, messages.AskLfs(prefix=self.prefix, lfs=self.lfs))
            lfs.Store(git).take(self._stream, set(self.lfs))

    def fetch(self, git: Git, *, is_private: bool) -> None:
        """Fetch and check the wanted objects. `is_private` says that the repository is in staging, not the person's."""
        if not self.wants:
            return
        packs = f"{git.shared_folder}/objects/pack"
        before = set(disk.names_in(packs))
        shallow = os.fsdecode(disk.read_or_none(f"{git.shared_folder}/shallow") or b"").split()
        is_whole = is_private and not self.haves
        self._stream.request(messages.PACK, messages.AskPack(**self.range(), whole=is_whole, shallow=shallow))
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
            for added in set(disk.names_in(packs)) - before:
                if added.startswith(("tmp_", f"pack-{self._name}.")):
                    disk.remove(f"{packs}/{added}")
            if isinstance(error, GitError) and not error.is_disk_full:
                raise refused("The history is damaged or unsafe, as git says", str(error)) from None
            raise
        finally:
            disk.remove(bounds)

    def _take_thin(self, git: Git) -> str:
        """Receive a pack that may refer to objects here, and have git check and index it. Returns its name."""
        checks = "--strict=" + ",".join(f"{flaw}=ignore" for flaw in _HARMLESS)
        if self._is_partial:  # --strict also wants every object that these lead to
            checks = "--fsck-objects"
        with git.started("index-pack", "--stdin", "--fix-thin", checks) as (pack, answer):
            for chunk in self._stream.receive_run():
                pack.write(chunk)
                progress.done += len(chunk)
            pack.close()
            self._name = answer.readline().decode().strip().rpartition("\t")[2]
        return self._name

    def _take_whole(self, packs: str) -> str:
        """Receive a pack with the sender's index, and return its name.

        Only the checksums are verified. Everything in this repository comes from the sender anyway, and the files that
        are checked out are hashed later.
        """
        endings = {}
        for suffix in ("pack", "idx"):
            total = hashlib.new(self._format)
            size = total.digest_size
            tail = b""
            with open(f"{packs}/tmp_{suffix}", "wb") as file:
                for chunk in self._stream.receive_run():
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
        """Make sure that all wanted objects are here, and that no tree names a path which git must not write."""
        given = lines_of([*self.wants, *(f"^{have}" for have in self.haves)])
        known = () if is_private else ("--not", "--all")
        listing = git.run("rev-list", "--objects", *missing_option(git), "--stdin", *known, given=given)
        paths = [path for line in listing.split("\n") if (path := line.partition(" ")[2].removesuffix("/"))]
        if wrong := names.unsafe(paths):
            raise refused("A path in the history leaves the folder or enters .git", *wrong)


def borrow(source: str, git: Git) -> None:
    """Hard-link the objects of the git folder `source` into `git`, as a local clone does. Neither then depends on the
    other.
    """
    objects = f"{source}/objects"
    for folder in disk.names_in(objects):
        if folder == "pack" or len(folder) == 2:
            target = f"{git.shared_folder}/objects/{folder}"
            os.makedirs(target, exist_ok=True)
            for name in disk.names_in(f"{objects}/{folder}"):
                if folder != "pack" or (name.startswith("pack-") and name.endswith((".pack", ".idx", ".promisor"))):
                    with suppress(FileExistsError):
                        os.link(f"{objects}/{folder}/{name}", f"{target}/{name}")
    if shallow := disk.read_or_none(f"{source}/shallow"):
        disk.write_whole(f"{git.shared_folder}/shallow", shallow, durable=False)
