"""Names what a sync or an undo deletes or reverts, in a person's words."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping

from acpmux.folders import disk
from acpmux.folders.failures import printable
from acpmux.folders.git import filters, read_state
from acpmux.folders.git.plumbing import Git
from acpmux.folders.kept.losses import REMOTES, STASH, Losses, Tip, Version
from acpmux.folders.ledger import Ledger
from acpmux.folders.snapshot import Snapshot, blob_of, prefixes, repository_of
from acpmux.folders.sync.blobs import Blobs
from acpmux.folders.sync.peer_source import PeerSource
from acpmux.folders.sync.protocol import messages
from acpmux.folders.worker.job import Left
from acpmux.git_runner import GitError

_MOST = 1000
_NAMED_REFS = {"refs/heads/": "branch", "refs/tags/": "tag"}


def by_sync(
    ledger: Ledger,
    ours: Snapshot,
    result: Snapshot,
    gits: Mapping[str, Git],
    peer: PeerSource,
    renamed: Mapping[str, str] | None = None,
) -> list[Left]:
    """The receipt's rows for what a sync deletes or reverts. Call it after the fetch, and before the apply.

    `renamed` has the new path of each file whose edits follow it.
    """
    if peer.mode == "prepare":  # the apply that follows gives the receipt
        return []
    if peer.mode == "dry":
        losses = Losses(ours, _without_merges(ours, peer.theirs, result), gits, peer.stream)
    else:
        losses = Losses(ours, result, gits)
    edits = _Edits(ledger, losses, peer, renamed or {})
    try:
        return _rows(losses, edits.reverted().__contains__, renamed or {})
    finally:
        disk.remove_tree(edits.folder)


def _without_merges(ours: Snapshot, theirs: Snapshot, result: Snapshot) -> Snapshot:
    """A dry run's result, with each merge commit replaced by its parents, since no repository has that commit."""
    result = dict(result)
    for prefix in set(prefixes(ours)).intersection(prefixes(theirs)):
        here, there = repository_of(ours, prefix), repository_of(theirs, prefix)
        merges = read_state.tips(repository_of(result, prefix)) - read_state.tips(here) - read_state.tips(there)
        refs = result[f"refs:{prefix}"] = dict(result[f"refs:{prefix}"])
        for side, state in (("ours", here), ("theirs", there)):
            joined = {name: state["refs"].get(name, "") for name, tip in refs.items() if tip in merges}
            if result[f"head:{prefix}"]["commit"] in merges:
                joined["HEAD"] = state["head"]["commit"]
            refs |= {f"{side}/{name}": tip for name, tip in joined.items()}
    return result


def by_undo(losses: Losses) -> list[Left]:
    """The receipt's rows for an undo. It only goes back, so every edit that it replaces counts as reverted."""
    return _rows(losses, lambda _: True, {})


def describe(tip: Tip) -> str:
    """A tip in the person's words, such as "the branch main"."""
    for start, noun in _NAMED_REFS.items():
        if tip.name.startswith(start):
            return f"the {noun} {tip.name[len(start) :]}"
    if tip.name == STASH:
        return f"the stash '{tip.message}'"
    if tip.name.lower().endswith("autostash"):
        return "the changes that a merge or rebase had put aside"
    return {"HEAD": "the detached HEAD", "MERGE_HEAD": "the merge in progress"}.get(tip.name, tip.name)


def _rows(losses: Losses, is_reverted: Callable[[Version], bool], renamed: Mapping[str, str]) -> list[Left]:
    """The receipt's rows. What exists nowhere else comes first, since a receipt shows only the first rows."""
    only: dict[str, str] = {}
    in_git: dict[str, str] = {}
    lost = {*losses.files, *losses.tips}
    remaining = losses.after["files"]
    for prefix in set(prefixes(losses.before)) - set(prefixes(losses.after)):
        only[f"{prefix}.git"] = "the repository is deleted"
    for tip in losses.moved:
        path = f"{tip.prefix}.git/{tip.name}"
        what = f"{describe(tip)} is {'deleted' if losses.is_gone(tip) else 'moved'}"
        if tip.name == STASH:
            path += f"/{tip.old[:10]}"
        if tip in lost and not tip.name.startswith(REMOTES):
            only[path] = f"{what}, and nothing else here leads to {tip.old[:10]}"
        elif losses.is_gone(tip) and tip.name.startswith(tuple(_NAMED_REFS)):
            in_git[path] = f"{what}; its commits, up to {tip.old[:10]}, are still in the history"
    for file in losses.replaced:
        is_deleted = renamed.get(file.path, file.path) not in remaining
        if file not in lost or file.blob == file.committed:
            if is_deleted:
                in_git[file.path] = "deleted; git has its contents"
        elif is_deleted:
            only[file.path] = (
                "deleted, with its uncommitted edit" if file.committed else "deleted, and no commit has it"
            )
        elif is_reverted(file):
            only[file.path] = "its uncommitted edit is reverted"
    for file in losses.staged:
        now = remaining.get(renamed.get(file.path, file.path))
        if file.path in only or (now and blob_of(now) == file.blob):
            continue
        if not now or is_reverted(file):
            only[file.path] = "its staged edit is discarded"
            in_git.pop(file.path, None)
    found = [*sorted(only.items()), *sorted(in_git.items())]
    if len(found) > _MOST:
        found[_MOST:] = [(".", f"{len(found) - _MOST:,} more are deleted or reverted")]
    return [Left(printable(path), printable(reason)) for path, reason in found]


class _Edits:
    """Tells an uncommitted edit that was thrown away from one that was worked on further.

    It merges the edit into the arriving file. If that is clean and changes the file, then the other side left those
    lines as they are committed, and so the edit is gone. If it conflicts, the other side has rewritten those lines.
    """

    def __init__(self, ledger: Ledger, losses: Losses, peer: PeerSource, renamed: Mapping[str, str]) -> None:
        self._ledger = ledger
        self._losses = losses
        self._peer = peer
        self._renamed = renamed
        self.folder = f"{ledger.folder}/staging/edits"
        self._blobs = Blobs(f"{self.folder}/texts", self.folder)
        self._fetched = Blobs(ledger.texts, self.folder)

    def reverted(self) -> set[Version]:
        losses = self._losses
        found = set()
        doubtful = {}
        for edit in (*losses.files, *losses.staged):
            entry = losses.after["files"].get(self._renamed.get(edit.path, edit.path))
            if not entry or edit.prefix is None:
                continue
            staged = losses.before[f"index:{edit.prefix}"].get(edit.path[len(edit.prefix) :], "")
            if blob_of(entry) in (edit.committed, blob_of(staged)):  # as after `git reset --hard` or `git restore`
                found.add(edit)
            elif edit.committed:
                doubtful[edit] = blob_of(entry)
        found |= self._unedited_there(list(doubtful))
        self._gather(doubtful)
        return found | {edit for edit, arriving in doubtful.items() if self._lacks(arriving, edit)}

    def _unedited_there(self, edits: list[Version]) -> set[Version]:
        """The edits to filtered files that the sender has as they are committed.

        What a filter such as LFS stores cannot be compared with a file, so the sender is asked.
        """
        found = set()
        for prefix, git in self._losses.gits.items():
            paths = [edit.path[len(prefix) :] for edit in edits if edit.prefix == prefix]
            if filters.filter_of(git, paths) and f"head:{prefix}" in self._peer.theirs:
                stored = self._peer.stream.ask(messages.STORED, messages.InRepository(prefix=prefix))
                found |= {edit for edit in edits if stored.get(edit.path.removeprefix(prefix)) == edit.committed}
        return found

    def _text(self, blob: str | None) -> str | None:
        return blob and (self._blobs.text(blob) or self._fetched.text(blob))

    def _gather(self, edits: dict[Version, str]) -> None:
        for edit in set(edits).intersection(self._losses.files):
            self._blobs.add_file(edit.blob, f"{self._ledger.root}/{edit.path}", only_text=True)
        staged = set(self._losses.staged)
        texts = {edit: blob for edit, blob in edits.items() if self._text(edit.blob) or edit in staged}
        for prefix, git in self._losses.gits.items():
            wanted = {blob for edit in texts if edit.prefix == prefix for blob in (edit.blob, edit.committed or "")}
            self._blobs.add_objects(git, self._blobs.missing(wanted))
        arriving = {blob for edit, blob in texts.items() if self._text(edit.blob) and not self._text(blob)}
        self._peer.fetch(self._blobs, arriving)

    def _lacks(self, arriving: str, edit: Version) -> bool:
        """Whether the arriving blob is without the edit."""
        versions = []
        for name, blob in (("new", arriving), ("old", edit.committed), ("edited", edit.blob)):
            path = self._text(blob)
            if not path:
                return False
            # git may store with LF what it checks out with CRLF.
            data = (disk.read_or_none(path) or b"").replace(b"\r\n", b"\n")
            versions.append(data)
            disk.write_whole(f"{self.folder}/{name}", data, durable=False)
        try:
            merged = Git(self.folder).run("merge-file", "--stdout", "new", "old", "edited")
        except GitError:  # git exits with the number of conflicts.
            return False
        return os.fsencode(merged) != versions[0]
