"""Gets a plan what it asks for, from the receiver's folder and from the sender."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cached_property

from acpmux.folders import ancestry, disk
from acpmux.folders.git.plumbing import Git
from acpmux.folders.ledger import Ledger, short_hash
from acpmux.folders.merging import settled
from acpmux.folders.merging.commits import Commits
from acpmux.folders.merging.settled import Settled
from acpmux.folders.merging.texts import WorkingTexts
from acpmux.folders.snapshot import blob_of, repository_of
from acpmux.folders.sync import contents, fetch_history
from acpmux.folders.sync.blobs import Blobs
from acpmux.folders.sync.fetch_history import HistoryFetch
from acpmux.folders.sync.peer_source import PeerSource
from acpmux.folders.sync.protocol import messages
from acpmux.folders.sync.scan import Scan
from acpmux.git_runner import lines_of


class Sources:
    """Gives a merge the texts and commits of both sides, and fetches the sender's only when they are needed."""

    def __init__(
        self,
        ledger: Ledger,
        peer: PeerSource,
        scan: Scan,
        blobs: Blobs,
        staging: str,
        bases: list[str],
        history_of: Callable[[str], HistoryFetch],
    ) -> None:
        """`bases` are the digests of the ancestor."""
        self._ledger = ledger
        self._peer = peer
        self._scan = scan
        self._blobs = blobs
        self._scratch = f"{staging}/merging"
        self._bases = bases
        self._history_of = history_of
        self._gits = list(scan.gits.values())
        self.texts = WorkingTexts(self._scratch, blobs, ledger.root, scan.snapshot["files"], self._gits, self._fetch)

    def _fetch(self, blobs: set[str]) -> None:
        self._peer.fetch(self._blobs, blobs, self._bases[0] if self._bases else None)

    def commits(self, prefix: str) -> Commits:
        scratch = f"{self._scratch}/{short_hash(prefix)}"
        state = repository_of(self._scan.snapshot, prefix)
        return Commits(
            self._scan.gits[prefix], state, scratch, self._blobs, lambda: self._with_history(prefix, scratch)
        )

    def _with_history(self, prefix: str, scratch: str) -> Git:
        """A repository that has the history of both sides."""
        git = self._scan.gits[prefix]
        theirs = self._history_of(prefix)
        is_dry = self._peer.mode == "dry"
        if is_dry:  # A dry run adds nothing to the repository, not even objects, so it fetches into a scratch one.
            folder = f"{scratch}/history"
            disk.remove_tree(folder)
            own = git.shared_folder
            git = fetch_history.create(folder, repository_of(self._scan.snapshot, prefix))
            disk.write_whole(f"{folder}/.git/objects/info/alternates", lines_of([f"{own}/objects"]), durable=False)
            shallow = disk.read_or_none(f"{own}/shallow")
            if shallow:
                disk.write_whole(f"{folder}/.git/shallow", shallow, durable=False)
            self._gits.append(git)
        self._peer.measure([theirs], (), 0, git.path)
        theirs.fetch(git, is_private=is_dry)
        theirs.haves = [*theirs.haves, *theirs.wants]
        theirs.wants = []
        return git

    def settled(self) -> Settled | None:
        """The worktree landing that either side remembers from the other, if there is one."""
        return self._settled

    @cached_property
    def _settled(self) -> Settled | None:
        theirs = ancestry.seen_by(self._peer.ancestors)
        found = settled.find(self._ledger, self._bases, theirs, by_receiver=True)
        if found:
            return found
        ours = ancestry.seen_by(self._ledger.record["ancestors"])
        answer = self._peer.stream.ask(messages.SETTLED, messages.AskSettled(ancestors=self._bases, seen=ours))
        landing = answer["landing"]
        if landing is None:
            return None
        return Settled(
            landing["own"],
            landing["far"],
            landing["commit"],
            landing["is_merged"],
            landing["is_removed"],
            landing["by_receiver"],
        )

    def is_being_written(self, path: str) -> bool:
        """Whether a side's file has changed since it was scanned, so that its merge could not be tried."""
        ours, theirs = self._scan.snapshot["files"].get(path), self._peer.theirs["files"].get(path)
        if ours and contents.entry_at(os.path.join(self._ledger.root, path)) != ours:
            return True
        return theirs is not None and blob_of(theirs) in self.texts.unsent
