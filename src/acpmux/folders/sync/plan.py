"""What a folder becomes when it takes in another side's snapshot, given the ancestor of both. It changes nothing.

Nothing in `ours` is replaced unless it equals the ancestor, which the other side has seen, or is merged. Each
repository's branches come first, since its files and index are merged on top of the commit that it ends on.
"""

from __future__ import annotations

from typing import NamedTuple, Protocol

from acpmux.folders.ancestry import UNKNOWN, agreed
from acpmux.folders.failures import examples
from acpmux.folders.git import travelling_config
from acpmux.folders.merging import listings
from acpmux.folders.merging.branches import Branches
from acpmux.folders.merging.commits import Commits
from acpmux.folders.merging.listings import Merged, Sides, put, with_partners
from acpmux.folders.merging.outcome import Outcome
from acpmux.folders.merging.settled import Settled
from acpmux.folders.merging.texts import WorkingTexts
from acpmux.folders.merging.uncommitted import Uncommitted
from acpmux.folders.snapshot import (
    Section,
    Snapshot,
    differing,
    digest,
    prefixes,
    repository_of,
    sections_of,
    stash_ids,
    stash_section,
    stashes,
    work_of,
)
from acpmux.folders.sync.protocol.names import through_files


class Sources(Protocol):
    """What a plan must know beyond the snapshots. It asks only where both sides have changed something."""

    @property
    def texts(self) -> WorkingTexts: ...

    def commits(self, prefix: str) -> Commits: ...

    def settled(self) -> Settled | None: ...


class SyncPlan(NamedTuple):
    result: Snapshot
    outcome: Outcome


def plan(
    base: Snapshot | None, ours: Snapshot, theirs: Snapshot, sources: Sources, outcome: Outcome, *, for_chat: bool
) -> SyncPlan:
    """`for_chat` says that a chat comes with it, which must find its own commits checked out."""
    return _Planner(base or agreed(ours, theirs), ours, theirs, sources, outcome, for_chat).run()


def _git_folder_in_words(prefix: str) -> str:
    return f"the repository in {prefix[:-1]}" if prefix else "the folder's repository"


class _Planner:
    def __init__(
        self, base: Snapshot, ours: Snapshot, theirs: Snapshot, sources: Sources, outcome: Outcome, for_chat: bool
    ) -> None:
        self._base = base
        self._ours = ours
        self._theirs = theirs
        self._sources = sources
        self._outcome = outcome
        self._for_chat = for_chat
        self._result = dict(ours)
        self._prefixes = sorted({*prefixes(ours), *prefixes(theirs)})
        # A file that stays behind on the other side has not been deleted there.
        hidden = listings.part(base["files"], theirs["hidden"])
        self._files = Sides(base["files"], ours["files"], hidden | theirs["files"] if hidden else theirs["files"])
        self._changed: dict[str | None, set[str]] = {}
        """The files that either side changed, by the repository that they are in."""
        for path in self._files.changed():
            self._changed.setdefault(self._owner(path), set()).add(path)

    def _owner(self, path: str) -> str | None:
        return next((prefix for prefix in reversed(self._prefixes) if path.startswith(prefix)), None)

    def run(self) -> SyncPlan:
        base, ours, theirs, result = self._base, self._ours, self._theirs, self._result
        if "dropped" in theirs:  # so that equal folders have equal digests
            result["dropped"] = theirs["dropped"]
        added = {folder for folder in theirs["folders"] if base["folders"].get(folder) != ""}
        removed = {folder for folder in base["folders"].keys() - theirs["folders"] if base["folders"][folder] == ""}
        result["folders"] = dict.fromkeys((ours["folders"].keys() - removed) | added, "")
        for prefix in self._prefixes:
            self._repository(prefix)
        for paths in self._changed.values():  # outside git, or in a repository that only one side has
            self._take_files(paths, listings.merge(self._files.only(paths), self._sources.texts))

        files = result["files"]
        is_grown = files is not ours["files"] and not files.keys() <= ours["files"].keys()
        if is_grown or prefixes(result) != prefixes(ours):
            blocked = through_files(files, [*files, *(f"{prefix}." for prefix in prefixes(result))])
            if blocked:
                self._outcome.conflict(
                    f"One machine has a file, and the other a folder, at {examples(blocked)}.", blocked
                )
        return SyncPlan(result, self._outcome)

    def _take_files(self, paths: set[str], merged: Merged) -> bool:
        """Whether that changes any of the receiver's files."""
        self._settle(merged)
        self._outcome.clashes |= merged.clashes
        self._outcome.renamed.update(merged.renames)
        for path in with_partners(merged.clashes, merged.renames):
            put(merged.result, path, self._files.ours.get(path))
        if not (changes := differing(listings.part(self._files.ours, paths), merged.result)):
            return False
        files = self._result["files"] = dict(self._result["files"])
        for path in changes:
            put(files, path, merged.result.get(path))
        return True

    def _resolution(self, settled: Settled, path: str) -> tuple[bool, str | None]:
        own = self._files.ours if settled.by_receiver else self._files.theirs
        return settled.resolution(path, self._files.base.get(path), own.get(path), self._sources.texts)

    def _settle(self, merged: Merged) -> None:
        """Where the person has merged a version by hand, that version is the ancestor."""
        if not merged.clashes or not (settled := self._sources.settled()):
            return
        resolutions = {path: self._resolution(settled, path) for path in with_partners(merged.clashes, merged.renames)}
        paths = with_partners((path for path, (is_done, _) in resolutions.items() if is_done), merged.renames)
        sides = self._files.only(paths)
        own, far = (sides.ours, sides.theirs) if settled.by_receiver else (sides.theirs, sides.ours)
        ancestor = dict(far)
        for path in paths:
            put(ancestor, path, settled.far.get(path, far.get(path)))
            if resolutions[path][0]:
                put(own, path, resolutions[path][1])
        again = listings.merge(sides._replace(base=ancestor), self._sources.texts)
        if paths and not again.clashes:
            for path in paths:
                merged.clashes.pop(path, None)
                put(merged.result, path, again.result.get(path))
            self._outcome.note(f"Where the two clashed in {examples(sorted(paths))}, the person's merge stands.")

    def _merged_by_hand(self, paths: list[str]) -> Settled | None:
        """If the person's own files have in them all of the far side's versions of these."""
        if not (settled := self._sources.settled()):
            return None
        own = self._files.ours if settled.by_receiver else self._files.theirs
        return settled if all(self._resolution(settled, path) == (True, own.get(path)) for path in paths) else None

    def _repository(self, prefix: str) -> None:
        old, here, there = (repository_of(side, prefix) for side in (self._base, self._ours, self._theirs))
        if not (here["head"] and there["head"]):
            self._one_sided_repository(prefix, old, here, there)
        elif here["config"].get(travelling_config.FORMAT) != there["config"].get(travelling_config.FORMAT):
            self._outcome.conflict(f"The two machines use different object formats in {_git_folder_in_words(prefix)}.")
        else:
            self._shared_repository(prefix, old, here, there)

    def _one_sided_repository(self, prefix: str, old: Snapshot, here: Snapshot, there: Snapshot) -> None:
        outcome, folder, words = self._outcome, f"{prefix}.git", _git_folder_in_words(prefix)
        if here["head"]:  # its hooks, reflogs and config were never seen by the other side
            if old["head"].get("HEAD") == UNKNOWN:
                outcome.conflict(f"Only {outcome.receiver} has {words}.", [folder])
            elif old["head"]:
                outcome.left[folder] = "the other side no longer has this repository, and a sync deletes none"
        elif not old["head"]:
            if self._base.get("dropped", {}).get(folder) != digest(work_of(there)):  # new work does come back
                self._result.update(sections_of(there, prefix))
        elif old["head"].get("HEAD") == UNKNOWN:
            outcome.conflict(f"Only {outcome.sender} has {words}.", [folder])
        elif work_of(old) != work_of(there):
            cause = f"{outcome.receiver.capitalize()} deleted {words}, in which {outcome.sender} has new work."
            outcome.conflict(cause, [folder])

    def _shared_repository(self, prefix: str, old: Snapshot, here: Snapshot, there: Snapshot) -> None:
        commits, changed = self._sources.commits(prefix), self._changed.pop(prefix, set())
        branches = Branches(prefix, (old, here, there), commits, self._merged_by_hand, self._outcome)
        branches.merge()
        if not branches.is_clean:
            return
        if branches.elsewhere and self._for_chat:
            self._outcome.conflict(branches.elsewhere)
            return

        heads = old["head"].get("commit", ""), here["head"]["commit"], there["head"]["commit"]
        work = Uncommitted(prefix, commits, heads, branches.head["commit"])
        merged = work.files(self._files, changed, lambda path: self._owner(path) == prefix, self._sources.texts)
        if self._take_files(*merged) and branches.elsewhere:
            self._outcome.conflict(branches.elsewhere)  # edits that were made for one branch would land on another
        index, stuck = work.index(Sides(old["index"], here["index"], there["index"]), self._files)
        if paths := [prefix + path for path in stuck if not self._merged_by_hand([prefix + path])]:
            cause = f"A staged version of {examples(paths)} clashes with the other machine's work, and is in no file."
            self._outcome.conflict(f"{cause} Commit or unstage it.", paths)

        result = {**here, "head": branches.head, "refs": branches.refs, "index": index}
        result["config"] = travelling_config.merged(old["config"], here["config"], there["config"])
        result["stash"] = self._stashes(prefix, old["stash"], here["stash"], there["stash"])
        self._result.update(sections_of(result, prefix))

    def _stashes(self, prefix: str, old: Section, here: Section, there: Section) -> Section:
        dropped = self._base.get("dropped", {})
        known = stash_ids(old) | stash_ids(here)
        known |= {commit for commit in stash_ids(there) if f"{prefix}.git/stash/{commit}" in dropped}
        arrived = [entry for entry in stashes(there) if entry.partition(" ")[0] not in known]
        return stash_section([*stashes(here), *arrived])
