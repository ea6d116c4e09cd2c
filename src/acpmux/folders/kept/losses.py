"""What a folder has before a sync or an undo, and has nowhere afterwards: not in its files, its index or its history.

`removals` puts that in words, and `keeping` saves it.
"""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from acpmux.folders.cleanup import still_saved
from acpmux.folders.git import filters, read_state, unfiltered
from acpmux.folders.git.plumbing import Git
from acpmux.folders.git.write_state import Transitions
from acpmux.folders.snapshot import (
    Section,
    Snapshot,
    blob_of,
    differing,
    parents,
    prefixes,
    repository_of,
    stash_section,
    stashes,
)
from acpmux.folders.sync.protocol import messages
from acpmux.folders.sync.protocol.worker_stream import WorkerStream
from acpmux.git_runner import GitError

REMOTES, STASH = "refs/remotes/", "refs/stash"
_FEW = 200
_OBJECT_ID = re.compile("[0-9a-f]{40,64}")
_TIPS_IN_HEAD = ("HEAD", "MERGE_HEAD", "MERGE_AUTOSTASH", "rebase-merge/autostash", "rebase-apply/autostash")


class Version(NamedTuple):
    """A working file or a staged version that is replaced or deleted."""

    prefix: str | None
    """The prefix of the repository that it is in, if any."""
    path: str
    """The path from the top of the folder."""
    blob: str
    committed: str | None
    """The blob that HEAD has at that path. It equals `blob` for a file that is as it is committed."""


class Tip(NamedTuple):
    """A ref, a stash or a detached HEAD that no longer leads to `old`."""

    prefix: str
    name: str
    old: str
    message: str = ""


def _tips(prefix: str, state: Snapshot) -> set[Tip]:
    named = {**state["refs"], **{name: state["head"].get(name, "").strip() for name in _TIPS_IN_HEAD}}
    found = {Tip(prefix, name, value) for name, value in named.items() if _OBJECT_ID.fullmatch(value)}
    return found | {Tip(prefix, STASH, *entry.split(" ", 1)) for entry in state["stash"].values()}


def with_changes(section: Section, changes: Mapping[str, str | None]) -> Section:
    return {key: value for key, value in {**section, **changes}.items() if value is not None}


def taken_back(state: Snapshot, transitions: Transitions) -> Snapshot:
    """A repository as it would be without these transitions. The commit that its HEAD leads to is left as it is."""
    earlier = dict(state)
    for kind in ("head", "index", "refs"):
        earlier[kind] = with_changes(state[kind], {key: old for key, (old, _) in transitions.get(kind, {}).items()})
    arrived = {entry for entry, (_, new) in transitions.get("stash", {}).items() if new}
    earlier["stash"] = stash_section(entry for entry in stashes(state["stash"]) if entry not in arrived)
    return earlier


def _leaving(before: Section, after: Section) -> Iterator[str]:
    """The files whose contents neither stay where they are nor move to a new path."""
    changed = differing(before, after)
    new = Counter(blob_of(after[path]) for path in changed if path not in before)
    for path in changed:
        if path not in before or blob_of(before[path]) == blob_of(after.get(path, "")):
            continue
        if new[blob_of(before[path])]:
            new[blob_of(before[path])] -= 1
        else:
            yield path


def _committed(git: Git, commit: str, paths: list[str]) -> Section:
    """The blob that a commit has at each of these paths."""
    if not commit or not paths:
        return {}
    only = paths if len(paths) <= _FEW else []
    listing = git.run("--literal-pathspecs", "ls-tree", "-r", "-z", commit, "--", *only)
    records = (record.partition("\t") for record in listing.split("\0")[:-1])
    return {path: facts.rpartition(" ")[2] for facts, _, path in records}


def _as_stored(git: Git, paths: list[str]) -> Section:
    """The blob that git would store for each of these files, where the file can be made again from that blob.

    It differs from the file's own with CRLF, LFS or git-crypt. Other filters may lose something, as those that strip
    a notebook's output do. No filter is run.
    """
    filtered = filters.filter_of(git, paths)
    found = {}
    if lossless := [path for path, name in filtered.items() if name == "lfs" or unfiltered.is_git_crypt(name)]:
        unedited = filters.stored_versions(git)
        found = {path: unedited[path] for path in lossless if path in unedited}
    plain = [path for path in paths if path not in filtered and not os.path.islink(f"{git.path}/{path}")]
    for start in range(0, len(plain), _FEW):
        batch = plain[start : start + _FEW]
        with suppress(GitError):  # A file may have gone since the scan.
            found.update(zip(batch, git.run("hash-object", "--", *batch).split(), strict=True))
    return found


class Losses:
    """What a folder loses in going from the snapshot `before` to `after`."""

    def __init__(
        self, before: Snapshot, after: Snapshot, gits: Mapping[str, Git], sender: WorkerStream | None = None
    ) -> None:
        """`gits` are the repositories of `before`. `sender` is asked about history that has not arrived."""
        self.before = before
        self.after = after
        self.gits = gits
        self._sender = sender
        self.replaced: list[Version] = []
        """Every file whose contents leave the working files, committed or not."""
        self.moved: list[Tip] = []
        """Every tip that moves or goes, whether or not its commits are still reached."""
        self.files: list[Version] = []
        self.staged: list[Version] = []
        self.tips: list[Tip] = []
        """`files`, `staged` and `tips` have only what exists nowhere afterwards."""
        going: dict[str | None, list[str]] = {}
        for path in _leaving(before["files"], after["files"]):
            going.setdefault(self._prefix_of(path), []).append(path)
        self.replaced += [Version(None, path, blob_of(before["files"][path]), None) for path in going.get(None, ())]
        self.files += self.replaced
        for prefix in prefixes(before):
            self._look_at(prefix, going.get(prefix, []))

    def _prefix_of(self, path: str) -> str | None:
        around = [*(f"{parent}/" for parent in parents(path)), ""]
        return next((prefix for prefix in around if prefix in self.gits), None)

    def _look_at(self, prefix: str, going: list[str]) -> None:
        old, new = repository_of(self.before, prefix), repository_of(self.after, prefix)
        restaged = [path for path in differing(old["index"], new["index"]) if path in old["index"]]
        paths = [*(path[len(prefix) :] for path in going), *restaged]
        committed = _committed(self.gits[prefix], old["head"]["commit"], paths)
        files = self._working_versions(prefix, going, committed)
        staged = [
            Version(prefix, prefix + path, blob, committed.get(path))
            for path in restaged
            for blob in still_saved.staged_blobs(old["index"][path])
            if blob != committed.get(path)
        ]
        remaining = _tips(prefix, new)
        moved = sorted(_tips(prefix, old) - remaining)
        self.replaced += files
        self.moved += moved
        if new["head"]:  # if the repository goes too, its committed files are not at hand any more
            files = [version for version in files if version.blob != version.committed]
        blobs = {version.blob for version in (*files, *staged)}
        # git drops a remote-tracking ref unasked, so it counts only for what another such ref had.
        own = {tip.old for tip in remaining if not tip.name.startswith(REMOTES)}
        saved = self._reached(prefix, own, {tip.old for tip in moved if not tip.name.startswith(REMOTES)}, blobs)
        saved |= in_index(new["index"], blobs)
        fetched = {tip.old for tip in moved if tip.name.startswith(REMOTES)}
        tracked = self._reached(prefix, {tip.old for tip in remaining}, fetched, set())
        self.files += [version for version in files if version.blob not in saved]
        self.staged += [version for version in staged if version.blob not in saved]
        self.tips += [tip for tip in moved if tip.old not in (tracked if tip.name.startswith(REMOTES) else saved)]

    def _working_versions(self, prefix: str, paths: list[str], committed: Section) -> list[Version]:
        blobs = {path[len(prefix) :]: blob_of(self.before["files"][path]) for path in paths}
        edited = [path for path, blob in blobs.items() if committed.get(path, blob) != blob]
        unedited = {path for path, blob in _as_stored(self.gits[prefix], edited).items() if blob == committed[path]}
        return [
            Version(prefix, prefix + path, blob, blob if path in unedited else committed.get(path))
            for path, blob in blobs.items()
        ]

    def _reached(self, prefix: str, tips: set[str], commits: set[str], blobs: set[str]) -> set[str]:
        """The commits and blobs, among those given, that `tips` reach here or on the sender."""
        known = read_state.tips(repository_of(self.before, prefix))
        found = commits & tips
        found |= still_saved.reached(self.gits[prefix], tips, known, commits - found, blobs)
        if self._sender and (commits | blobs) - found and tips - known:
            asked: messages.AskReaches = {
                "prefix": prefix,
                "tips": list(tips),
                "known": list(known),
                "commits": list(commits),
                "blobs": list(blobs),
            }
            found.update(self._sender.ask(messages.REACHES, asked))
        return found

    def is_gone(self, tip: Tip) -> bool:
        """Whether the tip's ref is deleted, as opposed to moved."""
        return tip.name not in repository_of(self.after, tip.prefix)["refs"]


def in_index(index: Section, blobs: set[str]) -> set[str]:
    """The blobs, among those given, that are staged in this index."""
    if not blobs:
        return set()
    return blobs.intersection(" ".join(entry for entry in index.values() if "N" not in entry).replace(",", " ").split())
