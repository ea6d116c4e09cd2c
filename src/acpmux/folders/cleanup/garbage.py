"""Removes the copies, worktrees, undo snapshots and kept files whose contents are saved elsewhere. All of it blocks."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from acpmux.folders import disk, ledger, places
from acpmux.folders.cleanup import copies, unsaved
from acpmux.folders.failures import examples
from acpmux.folders.git.plumbing import Git
from acpmux.folders.git.repository import Repository, is_work_tree
from acpmux.folders.kept import keeping, kept_record, sweeping
from acpmux.folders.ledger import PRIVATE, Ledger
from acpmux.folders.sync import apply
from acpmux.folders.sync.later_work import unsynced_work
from acpmux.folders.sync.safeguards import looks_secret
from acpmux.folders.worktrees import making, removal
from acpmux.git_runner import GitError
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods.gc import Item, Kind

_MOST_NAMES = 1000

Verdict = tuple[bool, Item]
"""Whether an item is removed, and its row in the report."""


def verdict(kind: Kind, path: str, why_kept: str | None, why_removed: str) -> Verdict:
    """The item is removed unless there is a reason to keep it."""
    return not why_kept, {"kind": kind, "path": path, "reason": why_kept or why_removed}


@dataclass
class Sweep:
    """One run of `acpmux gc` on this machine. Its methods remove things as they yield, unless it is a dry run."""

    state: str
    saved: Collection[str]
    """The digests of the snapshots that the asking machine has all of."""
    user_of: Callable[[str], str | None]
    """Says what works in a folder now, in words that are a reason to keep it. None if nothing does."""
    undo_days: int
    dry_run: bool
    _removed_copies: set[str] = field(default_factory=set)

    def synced_folders(self) -> Iterator[Verdict]:
        """Judge each folder that has a ledger: its undo snapshots, and the folder itself if a sync landed it."""
        for record in ledger.records(self.state):
            root = record["path"]
            with ledger.locked(self.state, root):
                try:
                    yield from self._synced(Ledger(self.state, root))
                except (AcpmuxError, GitError, OSError) as error:
                    yield verdict("copy" if places.is_landing(record) else "undo", root, f"it failed: {error}", "")

    def _synced(self, folder: Ledger) -> Iterator[Verdict]:
        root = folder.root
        is_copy = places.is_landing(folder.record) and os.path.isdir(folder.root)
        if folder.record["pending"]:
            yield verdict("copy" if is_copy else "undo", root, "a sync of it has not finished", "")
            return
        why_kept, why_removed = self._judge_copy(root) if is_copy else ("", "")
        if is_copy and not why_kept and _has_only_copies_inside(folder):
            why_kept = "files that an earlier acpmux kept lie inside it"
        goes = is_copy and not why_kept
        is_gone = places.is_landing(folder.record) and not os.path.lexists(root) and not folder.record["prepared"]
        yield from self._undo_snapshots(folder, 0 if goes or is_gone else self.undo_days)
        if goes and not self.dry_run:
            why_kept = self.user_of(root)  # This is asked again, since a scan takes a while.
            is_gone = not why_kept
        if is_gone or (goes and self.dry_run):
            self._removed_copies.add(root)
        if is_gone and not self.dry_run:
            _remove_copy(folder)
        elif not self.dry_run:
            sweeping.sweep(folder, thoroughly=True)
        if is_copy:
            yield verdict("copy", root, why_kept, why_removed)

    def _judge_copy(self, root: str) -> tuple[str | None, str]:
        """The reason to keep a landed copy, or None and the reason to remove it."""
        if user := self.user_of(root):
            return user, ""
        copy = copies.present(self.state, root)
        if not copy.record["ancestors"]:
            return "it was made anew since a sync landed there", ""
        missing = copies.only_here(copy, self.saved, strictly=True)
        if not missing:
            return None, "the machine that asked has all of it"
        if not is_work_tree(root):
            return missing, ""
        if work := unsaved.find([root], strictly=True):
            if missing is copies.NOT_KNOWN_ELSEWHERE:
                return "; ".join([missing, *(row.reason for row in work[:5])]), ""
            return missing, ""
        if unsynced_work(Git(root)):
            return missing, ""
        return None, "it is clean, and a remote has all its commits"

    def _undo_snapshots(self, folder: Ledger, days: int) -> Iterator[Verdict]:
        """Give up the undos older than `days`. The oldest go first, since no later undo needs them."""
        why_kept = None
        for sync in list(folder.record["syncs"]):
            journal_folder = sync["change"]
            if not journal_folder or not os.path.isdir(journal_folder):
                continue
            if time.time() - os.path.getmtime(f"{journal_folder}/journal.json") < days * 86400:
                age = "1 day" if days == 1 else f"{days} days"
                why_kept = f"it has what a sync replaced in {folder.root} less than {age} ago"
            if not why_kept and not self.dry_run:
                folder.forget_through(sync)
            yield verdict(
                "undo", journal_folder, why_kept, f"what it replaced in {folder.root} is committed, or else is kept"
            )

    def kept_work(self) -> Iterator[Verdict]:
        """Judge what syncs and undos kept. Call it after `synced_folders`, which ends the undos that need it."""
        for path, root in sorted(kept_record.folders(self.state).items()):
            try:
                if entry := kept_record.load(path, root):
                    with ledger.locked(self.state, entry.root), kept_record.lock(self.state):
                        if entry := kept_record.load(path, root):  # It may have changed before the locks.
                            yield self._judge_kept(entry)
            except (AcpmuxError, GitError, OSError) as error:
                yield verdict("kept", path, f"cannot be checked: {error}", "")

    def _judge_kept(self, entry: kept_record.Kept) -> Verdict:
        record = ledger.read(ledger.folder_for(self.state, entry.root))
        journal_folders = filter(None, (sync["change"] for sync in record["syncs"])) if record else ()
        files = entry.files
        commits = entry.commits
        why = "the machine that asked has all of it"
        if (record and record["pending"]) or entry.id in map(keeping.id_of_journal, journal_folders):
            files, commits = [], []  # An undo may need all of it.
        elif entry.digest not in self.saved:
            files, commits = keeping.present_again(entry)
            why = f"all of it is in {entry.root} or its history again"
        if secrets := [file for file in self._deleted_secrets(entry) if file not in files]:
            files = [*files, *secrets]
            why = f"{examples([file.path for file in secrets])} was deleted in the original, and goes with the copy"
        if not self.dry_run:
            entry.drop(self.state, files, commits)
        remaining = entry.without(files, commits)
        if remaining.names():
            return False, item_of(remaining)
        return True, {**item_of(entry), "reason": why}

    def _deleted_secrets(self, entry: kept_record.Kept) -> list[kept_record.File]:
        """A key that the person deleted or replaced in their own folder must not outlive its copy on a server."""
        if entry.root not in self._removed_copies or entry.by != keeping.BY_SYNC:
            return []
        return [file for file in entry.files if looks_secret(file.path)]

    def worktrees(self, past_folders: Collection[str]) -> Iterator[Verdict]:
        """Judge the worktrees that were made for chats, and that `rm` had to keep.

        `past_folders` are the folders in which removed chats worked.
        """
        work = os.path.realpath(os.path.expanduser("~/work"))
        gone: dict[str, str] = {}
        for path in (os.path.join(work, name) for name in sorted(disk.names_in(work))):
            if os.path.islink(path) or not os.path.isfile(f"{path}/.git"):
                continue
            why_removed = "no chat works there any more, and another branch or a remote has its work"
            had_chat = any(f"{folder}/".startswith(f"{path}/") for folder in past_folders)
            try:
                repository = Repository(path)
                branch = making.own_branch(repository)
                if branch is None:
                    continue
                why_kept = self.user_of(path)
                if not why_kept:
                    if not had_chat:
                        why_kept = "no removed chat is known to have worked there"
                    elif not self.dry_run:
                        done = removal.remove(self.state, path, branch, self.user_of)
                        why_kept = done.why_kept
                        if done.way_back:
                            why_removed += f". {done.way_back}"
                    else:
                        why_kept = "; ".join(removal.judge(repository, branch, gone).reasons_to_keep)
                        if not why_kept:
                            gone[path] = branch
            except (GitError, OSError) as error:
                if not had_chat:  # Then it is not known to be acpmux's.
                    continue
                why_kept = f"cannot be checked: {error}"
            yield verdict("worktree", path, why_kept, why_removed)


def item_of(entry: kept_record.Kept) -> Item:
    """The report's row for something that stays kept."""
    names = entry.names()
    day = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.time))
    reason = f"it may have the only copy of {examples(names)}, which {entry.by} took out of {entry.root} on {day}"
    if len(names) > _MOST_NAMES:
        names[_MOST_NAMES:] = [f"{len(names) - _MOST_NAMES:,} more"]
    return {"kind": "kept", "path": entry.folder, "reason": reason, "id": entry.id, "names": names}


def only_copies(state: str, saved: Collection[str]) -> list[unsaved.Unsaved]:
    """What is kept here and would go with this machine, each with its reason."""
    found = []
    for path, root in sorted(kept_record.folders(state).items()):
        entry = kept_record.load(path, root)
        if not entry or entry.digest in saved:
            continue
        rest = entry.without(*keeping.present_again(entry))
        if rest.names():
            reason = f"{item_of(rest)['reason']}. `acpmux gc --machine` says how to restore or discard it"
            found.append(unsaved.Unsaved(path, reason))
    return found


def _has_only_copies_inside(folder: Ledger) -> bool:
    """With the state on another disk, 0.1.0 kept what its syncs replaced nowhere but inside the folder."""
    journal_folders = [
        *folder.rescued(),
        *folder.spare_journals(),
        *(sync["change"] for sync in folder.record["syncs"]),
    ]
    inside = [
        journal_folder
        for journal_folder in journal_folders
        if journal_folder and journal_folder.startswith(f"{folder.root}/")
    ]
    return any(not os.path.exists(f"{journal_folder}/{ledger.KEPT}") for journal_folder in inside)


def _remove_copy(folder: Ledger) -> None:
    """Remove a copy and its ledger, whose texts and snapshots have the files' contents and names."""
    folder.save({**folder.record, "syncs": []})
    sweeping.sweep_journals(folder)
    if os.path.isdir(folder.root):
        # It goes in one rename. The next sync would take a half-deleted copy for one whose files were deleted on
        # purpose.
        trash = os.path.join(os.path.dirname(folder.root), f"{PRIVATE}-{ledger.new_id()}")
        os.rename(folder.root, trash)
        disk.remove_tree(trash)
    if folder.rescued():
        folder.save({**folder.record, "ancestors": {}})
        sweeping.sweep(folder, thoroughly=True)
    else:
        disk.remove_tree(folder.folder)


def discard(state: str, entry: kept_record.Kept) -> None:
    """Erase what was kept. Its sync's undo snapshot has the same files, so that goes too, with earlier ones."""
    with ledger.locked(state, entry.root):
        folder = ledger.Ledger(state, entry.root)
        apply.finish(folder)
        with kept_record.lock(state):
            entry.drop(state, entry.files, entry.commits, erase=True)
        for sync in folder.record["syncs"]:
            if sync["change"] and keeping.id_of_journal(sync["change"]) == entry.id:
                folder.forget_through(sync)
        sweeping.sweep(folder, thoroughly=True)
