"""A folder's first landing. It is built in private staging, as often as need be, and then renamed into place."""

from __future__ import annotations

import os
import stat
import threading
from contextlib import ExitStack, suppress

from acpmux.folders import disk, snapshot
from acpmux.folders.failures import examples, failed, refused
from acpmux.folders.git import lfs, read_state, write_state
from acpmux.folders.git.plumbing import Git
from acpmux.folders.ledger import Ledger, locked, short_hash
from acpmux.folders.snapshot import Section, Snapshot, differing, prefixes, repository_of
from acpmux.folders.sync import fetch_history, permissions
from acpmux.folders.sync.blobs import Blobs
from acpmux.folders.sync.contents import Cache, entry_at
from acpmux.folders.sync.fetch_history import HistoryFetch
from acpmux.folders.sync.peer_source import PeerSource
from acpmux.folders.sync.progress import progress
from acpmux.folders.sync.protocol import names
from acpmux.folders.sync.safeguards import Safeguards
from acpmux.git_runner import GitError, lines_of

_FEW = 200
_RAW = b"* -text -eol -crlf -filter -ident -working-tree-encoding\n"


def refuse_merging_names(wanted: Snapshot, folding: tuple[bool, bool]) -> None:
    if any(folding):
        refs = [f"{prefix}.git/{name}" for prefix in prefixes(wanted) for name in wanted[f"refs:{prefix}"]]
        if merging := names.merging([*wanted["files"], *refs], *folding):
            raise refused("This disk would take these names for one. Rename all but one of them", *merging)


class FirstLanding:
    """Builds a folder that this machine does not have yet in `tree`, a staging folder beside its final place."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._scratch = ledger.make_scratch(beside=True)
        self._staging = f"{self._scratch}/staging"
        self.tree = f"{self._staging}/tree"
        self._cache = Cache(ledger.folder)
        self._blobs = Blobs(ledger.texts, self._staging)
        self._folders: set[str] = set()
        self._found: Section = {}
        self._begun: set[str] = set()
        self._repositories: set[str] = set()

    def build(self, peer: PeerSource, wanted: Snapshot, given: Git | None = None, original: str | None = None) -> None:
        """Make the staged tree match `wanted`. Call `look` first.

        If the folder lands as a worktree of `original`, `given` is that worktree's repository, which has the history.
        """
        files = wanted["files"]
        safeguards = Safeguards(peer, snapshot.empty(), wanted)
        refuse_merging_names(wanted, disk.folding(self._scratch))
        stale = [path for path in differing(self._found, files) if files.get(path)]
        with ExitStack() as locks:
            own = [prefix for prefix in prefixes(wanted) if prefix or not given]
            histories = [HistoryFetch(peer.stream, prefix, repository_of(wanted, prefix)) for prefix in own]
            # A second worktree waits for the first one's objects, and then borrows them.
            for key in sorted({each.key for each in histories}):
                locks.enter_context(locked(self._ledger.state, f"repository {key}"))
            for each in histories:
                self._compare(each)
            outside = self._blobs.missing(peer.outside_git(self._not_in_index(wanted, stale)))
            peer.measure(histories, outside, 0 if self._found else peer.size, self._scratch)
            if peer.mode == "dry":
                return
            self._clear(wanted)
            gits = {each.prefix: self._fetch(each, wanted) for each in histories} | ({"": given} if given else {})
        progress.begin("checking out")
        unchanged = set()
        for prefix, git in gits.items():
            if not write_state.become(git, repository_of(wanted, prefix)):
                unchanged.add(prefix)
            if prefix not in self._repositories:
                with permissions.usual_umask(wanted):
                    stale = self._check_out(git, prefix, wanted, stale)
        gone = peer.gather(self._blobs, {path: files[path] for path in stale}, gits)
        for path in stale:
            if path not in gone:
                os.makedirs(os.path.dirname(f"{self.tree}/{path}"), exist_ok=True)
                self._blobs.place(files[path], f"{self.tree}/{path}")
        for folder in wanted["folders"]:
            os.makedirs(f"{self.tree}/{folder}", exist_ok=True)
        safeguards.before_apply(gits)
        safeguards.after_apply(self.tree)
        if permissions.probe(self._ledger, self._scratch):
            permissions.set_all(self.tree, wanted, original)
        else:
            peer.warnings.append(
                "The receiving machine's disk keeps no permissions, so private files are not private there."
            )
        progress.begin("checking the digest", peer.size)
        self._verify(wanted, {prefix: git for prefix, git in gits.items() if prefix not in unchanged}, gone)

    def _not_in_index(self, wanted: Snapshot, paths: list[str]) -> list[str]:
        index, files = wanted.get("index:", {}), wanted["files"]
        return [path for path in paths if index.get(path) != files[path]]

    def look(self) -> None:
        """Read what is in staging now. Only that counts, so a build that was cut short goes on from where it was."""
        self._found, self._folders, self._begun = {}, set(), set()
        queue = [""] if os.path.isdir(self.tree) else []
        while queue:
            folder = queue.pop()
            descriptor = os.open(f"{self.tree}/{folder}", os.O_RDONLY)
            with os.scandir(descriptor) as entries:
                for entry in entries:
                    path, found = folder + entry.name, entry.stat(follow_symlinks=False)
                    if entry.name == ".git":
                        self._begun.add(folder)
                    elif stat.S_ISDIR(found.st_mode):
                        self._folders.add(path)
                        queue.append(path + "/")
                    else:
                        self._found[path] = self._cache.entry(self.tree, path, found)
            os.close(descriptor)
        self._repositories = {each for each in self._begun if os.path.exists(f"{self.tree}/{each}.git/index")}

    def _clear(self, wanted: Snapshot) -> None:
        """Remove all that does not belong, so that no later path can pass through a stale link."""
        os.makedirs(self.tree, exist_ok=True)
        for path in differing(self._found, wanted["files"]):
            if self._found.pop(path, None):
                os.unlink(f"{self.tree}/{path}")
        for prefix in self._begun - set(prefixes(wanted)):
            disk.remove_tree(f"{self.tree}/{prefix}.git")
        for folder in sorted(self._folders, reverse=True):
            with suppress(OSError):
                os.rmdir(f"{self.tree}/{folder}")

    def _path(self, prefix: str) -> str:
        return f"{self.tree}/{prefix}".rstrip("/")

    def _note(self, each: HistoryFetch) -> str:
        return os.path.join(self._ledger.state, "repositories", short_hash(each.key))

    def _source(self, each: HistoryFetch) -> tuple[str | None, list[str]]:
        """A repository here that has objects of this one, in staging or where it landed, and its tips."""
        *paths, tips = os.fsdecode(disk.read_or_none(self._note(each)) or b"").split("\0")
        for path in (self._path(each.prefix), *paths):
            if os.path.isdir(f"{path}/.git/objects") and disk.can_rename(f"{path}/.git", self._scratch):
                return path, tips.split()
        return None, []

    def _compare(self, each: HistoryFetch) -> None:
        source, tips = self._source(each)
        if source and not disk.blocker(self.tree, f"{each.prefix}."):
            with suppress(GitError):
                each.compare(Git(source), tips)

    def _fetch(self, each: HistoryFetch, wanted: Snapshot) -> Git:
        path, (source, tips) = self._path(each.prefix), self._source(each)
        git = fetch_history.create(path, repository_of(wanted, each.prefix))
        if source and source != path:
            try:
                fetch_history.borrow(f"{source}/.git", git)
                lfs.Store(git).borrow(lfs.Store(Git(source)), each.their_lfs)
            except (GitError, OSError):  # it was moved or repacked meanwhile
                disk.remove_tree(f"{path}/.git")
                git = fetch_history.create(path, repository_of(wanted, each.prefix))
            each.compare(git, tips)
        each.fetch(git, is_private=True)
        each.fetch_lfs(git)
        final = os.path.join(self._ledger.root, each.prefix)
        tips = sorted(read_state.tips(repository_of(wanted, each.prefix)))
        disk.write_whole(self._note(each), os.fsencode(f"{path}\0{final}\0{' '.join(tips)}"), durable=False)
        return git

    def _check_out(self, git: Git, prefix: str, wanted: Snapshot, paths: list[str]) -> list[str]:
        """Write the files that are as in the index, byte for byte, with git's parallel checkout. Returns the rest."""
        index, files, start = wanted[f"index:{prefix}"], wanted["files"], len(prefix)
        clean = {path: None for path in paths if path.startswith(prefix) and index.get(path[start:]) == files[path]}
        if clean:
            # Only info/attributes outranks a .gitattributes, so git gets a folder of its own that has one.
            raw = fetch_history.create(f"{self._staging}/raw", {"config": {}})
            disk.write_whole(f"{raw.path}/.git/info/attributes", _RAW, durable=False)
            borrowed = {
                "GIT_OBJECT_DIRECTORY": f"{git.shared_folder}/objects",
                "GIT_INDEX_FILE": f"{git.own_folder}/index",
            }
            writer = Git(git.path, GIT_DIR=f"{raw.path}/.git", GIT_WORK_TREE=git.path, **borrowed)
            workers = f"checkout.workers={min(8, os.cpu_count() or 1)}"
            given = lines_of((path[start:] for path in clean), "\0")
            try:
                writer.run("-c", workers, "checkout-index", "--index", "-z", "--stdin", given=given)
            except GitError:  # a partial clone may lack some, which the sender then supplies
                self.look()
                for path in [path for path in clean if self._found.get(path) != files[path]]:
                    disk.remove(f"{self.tree}/{path}")
                    del clean[path]
        return [path for path in paths if path not in clean]

    def _verify(self, wanted: Snapshot, gits: dict[str, Git], gone: set[str]) -> None:
        """Read the staged tree back, and raise unless it matches `wanted`.

        Meanwhile it is flushed to disk, or a power cut could leave empty files that pass for edits.
        """
        missing = differing(self._found, wanted["files"])
        written = [f"{self.tree}/{path}" for path in missing]
        packs = [f"{git.shared_folder}/objects/pack" for git in gits.values()]
        written += [f"{folder}/{name}" for folder in packs for name in disk.names_in(folder)]
        flusher = threading.Thread(target=disk.flush_all, args=(written, self.tree), daemon=True)
        flusher.start()
        if len(missing) > _FEW:
            self.look()
        else:  # the rest was read when this build began
            self._found |= {path: entry_at(f"{self.tree}/{path}") or "" for path in missing}
        self._cache.save(self._found)
        wrong = [path for path in snapshot.differing(self._found, wanted["files"]) if path not in gone]
        for prefix, git in gits.items():
            wrong += [f"{prefix}.git/{part}" for part in write_state.differences(git, repository_of(wanted, prefix))]
        flusher.join()
        if wrong:
            for entry in filter(None, map(wanted["files"].get, wrong)):
                # reading a damaged text drops it, so that a retry fetches it again
                self._blobs.text(snapshot.blob_of(entry))
            raise failed(f"The copy does not match the snapshot, so it was dropped: {examples(wrong)}")
