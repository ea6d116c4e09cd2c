"""Saves the only copy of anything before a sync or an undo takes it out, and drops what the folder has again.

So no other code has to care: an undo snapshot can be swept, and a copy removed, without a look at what is in it.
"""

from __future__ import annotations

import glob
import os
import shutil
import stat
import time
from collections.abc import Mapping
from contextlib import suppress

from acpmux.folders import disk
from acpmux.folders.cleanup import still_saved
from acpmux.folders.git import read_state
from acpmux.folders.git.plumbing import Git
from acpmux.folders.git.repository import is_work_tree
from acpmux.folders.kept import kept_history, kept_record
from acpmux.folders.kept.kept_record import Commits, File, Kept
from acpmux.folders.kept.losses import REMOTES, Losses, Tip, in_index, taken_back
from acpmux.folders.ledger import KEPT, Ledger, new_id, rescue
from acpmux.folders.snapshot import Snapshot, blob_of, empty, parents, prefixes, sections_of
from acpmux.folders.sync import apply, blobs, contents
from acpmux.git_runner import GitError
from acpmux.wire.errors import AcpmuxError

_UNDONE = "undone"
"""A file that 0.1.0 put in a journal's folder: `new/` may have the last copy of what the sync brought."""

BY_SYNC = "a sync"


def before_sync(
    ledger: Ledger, ours: Snapshot, result: Snapshot, gits: Mapping[str, Git], journal_folder: str
) -> str | None:
    """Keep what a sync would destroy, and return its id, if any.

    Call it after the journal is written and before it is applied.
    """
    # A file that is ignored here is not in the snapshot, and a sync may still replace it.
    replaced = {path: before for path, before, _ in apply.read_journal(journal_folder)["files"] if before}
    kept_id = keep(ledger, Losses({**ours, "files": ours["files"] | replaced}, result, gits), BY_SYNC)
    disk.write_whole(f"{journal_folder}/{KEPT}", (kept_id or "").encode(), durable=False)
    return kept_id


def keep(ledger: Ledger, losses: Losses, by: str, digest: str = "") -> str | None:
    """Save the losses under a new id, and return that. None if there are none. `by` names the cause for the person."""
    if not (losses.files or losses.staged or losses.tips):
        return None
    state = ledger.state
    kept_id = new_id()[: kept_record.ID_LENGTH]
    entry = Kept(kept_id, kept_record.folder_for(state, kept_id), ledger.root, by, time.time(), digest=digest)
    entry.commits = [Commits(tip, kept_history.name_for(losses.gits[tip.prefix])) for tip in losses.tips]
    entry.files = [File("working", item.path, f"files/{item.path}") for item in losses.files]
    staged = {item: File("staged", item.path, f"other/{new_id()}") for item in losses.staged}
    for prefix in set(prefixes(losses.before)) - set(prefixes(losses.after)):
        entry.heads[prefix] = losses.before[f"head:{prefix}"]["HEAD"]
        names = ["config", *(f"info/{name}" for name in disk.names_in(f"{ledger.root}/{prefix}.git/info"))]
        entry.files += [File("setting", f"{prefix}.git/{name}", f"other/{new_id()}") for name in names]
        large = glob.glob("lfs/objects/*/*/*", root_dir=f"{ledger.root}/{prefix}.git")
        entry.files += [File("working", f"{prefix}.git/{name}", f"files/{prefix}.git/{name}") for name in large]
    linked = entry.files
    entry.files = [*linked, *staged.values()]
    with kept_record.lock(state):
        os.makedirs(os.path.dirname(entry.folder), mode=0o700, exist_ok=True)
        os.mkdir(entry.folder, mode=0o700)
        try:
            entry.save()  # This comes first, so that a crash leaves no file that no list names.
            os.mkdir(f"{entry.folder}/other")
            for item in linked:
                _save_file(entry, item)
            for prefix, git in losses.gits.items():
                _save_staged(entry, git, [(item.blob, file) for item, file in staged.items() if item.prefix == prefix])
                if tips := {tip.old for tip in losses.tips if tip.prefix == prefix}:
                    kept_history.pin(state, git, kept_id, tips)
        except BaseException:  # The folder is still as it was, so nothing needs keeping.
            with suppress(GitError):
                entry.drop(state, entry.files, entry.commits)
            raise
    stored = [f"{entry.folder}/{item.stored}" for item in entry.files]
    disk.flush_all([*stored, *set(map(os.path.dirname, stored)), os.path.dirname(entry.folder)], entry.folder)
    return kept_id


def keep_commits(state: str, root: str, git: Git, tips: list[Tip], by: str) -> str:
    """Save commits that are about to leave the repository of the folder `root`, and return their new id."""
    kept_id = new_id()[: kept_record.ID_LENGTH]
    entry = Kept(kept_id, kept_record.folder_for(state, kept_id), root, by, time.time())
    entry.commits = [Commits(tip, kept_history.name_for(git)) for tip in tips]
    with kept_record.lock(state):
        os.makedirs(os.path.dirname(entry.folder), mode=0o700, exist_ok=True)
        os.mkdir(entry.folder, mode=0o700)
        entry.save()
        kept_history.pin(state, git, kept_id, {tip.old for tip in tips})
    return kept_id


def make_parents(source: str, target: str, path: str) -> None:
    """Make the folders above `target/path`. Each new one is as private as the same folder in `source`."""
    os.makedirs(target, mode=0o700, exist_ok=True)
    for parent in reversed(list(parents(path))):
        if not os.path.lexists(f"{target}/{parent}"):
            mode = 0o700
            with suppress(OSError):
                mode |= stat.S_IMODE(os.stat(f"{source}/{parent}").st_mode)
            os.mkdir(f"{target}/{parent}", mode)


def _save_file(entry: Kept, file: File) -> None:
    source = f"{entry.root}/{file.path}"
    target = f"{entry.folder}/{file.stored}"
    if not os.path.lexists(source) or (os.path.isdir(source) and not os.path.islink(source)):
        return  # The file has changed since the scan, and that will stop the apply.
    if file.kind == "working":
        make_parents(entry.root, f"{entry.folder}/files", file.path)
    try:
        os.link(source, target, follow_symlinks=False)  # An apply moves a file aside, and never writes to it.
    except OSError:
        shutil.copy2(source, target, follow_symlinks=False)


def _save_staged(entry: Kept, git: Git, staged: list[tuple[str, File]]) -> None:
    present = set(git.existing(blob for blob, _ in staged))  # a partial clone may lack some
    staged = [(blob, file) for blob, file in staged if blob in present]
    for (_, _, chunks), (_, file) in zip(blobs.objects(git, (blob for blob, _ in staged)), staged, strict=True):
        path = f"{entry.folder}/{file.stored}"
        with open(path, "xb") as saved:
            saved.writelines(chunks)
        os.chmod(path, 0o600)


def id_of_journal(journal_folder: str) -> str:
    """The id of what was kept when this journal was applied, or ""."""
    return (disk.read_or_none(f"{journal_folder}/{KEPT}") or b"").decode()


def of_journal(state: str, journal_folder: str) -> Kept | None:
    kept_id = id_of_journal(journal_folder)
    return kept_record.read(kept_record.folder_for(state, kept_id)) if kept_id else None


def give_back_to_git(ledger: Ledger, journal_folder: str) -> None:
    """Put the commits and staged versions from before a sync back into git. An undo needs them, and git may have pruned
    them.
    """
    with kept_record.lock(ledger.state):
        entry = of_journal(ledger.state, journal_folder)
        if not entry:
            return
        for prefix, transitions in apply.read_journal(journal_folder)["repositories"].items():
            git = Git(f"{ledger.root}/{prefix}".rstrip("/"))
            commits = [item for item in entry.commits if item.tip.prefix == prefix]
            if commits:
                store = Git(kept_history.path_of(ledger.state, commits[0].store))
                kept_history.copy(store, git, [item.tip.old for item in commits])
            for item in entry.files:
                if item.kind == "staged" and item.path.removeprefix(prefix) in transitions.get("index", {}):
                    git.run("hash-object", "-w", "--no-filters", f"{entry.folder}/{item.stored}")


def present_again(entry: Kept) -> tuple[list[File], list[Commits]]:
    """The kept items that the folder has again: at the same path, or in its index, a branch, a tag or a stash."""
    stored = {item: contents.entry_at(f"{entry.folder}/{item.stored}") or contents.OTHER for item in entry.files}
    blob_by_file = {item: blob_of(found) for item, found in stored.items() if found != contents.OTHER}
    absent = {*blob_by_file.values(), *(item.tip.old for item in entry.commits)}
    around = {"", *(item.tip.prefix for item in entry.commits), *(p for e in entry.files for p in parents(e.path))}
    tops = filter(is_work_tree, sorted({f"{entry.root}/{folder}".rstrip("/") for folder in around}))
    with suppress(GitError):  # What cannot be checked counts as absent.
        gits = [Git(top) for top in tops]
        absent = still_saved.uncommitted(gits, absent)
        if any(file.kind == "staged" for file in entry.files):
            for git in gits:
                absent -= in_index(read_state.read_index(git), absent)
    files = [
        item
        for item, blob in blob_by_file.items()
        if blob not in absent or blob == blob_of(contents.entry_at(f"{entry.root}/{item.path}") or "")
    ]
    # Only an undo needed a remote-tracking ref's commits. A fetch drops such commits just as well.
    return files, [item for item in entry.commits if item.tip.old not in absent or item.tip.name.startswith(REMOTES)]


def before_sweep(ledger: Ledger, journal_folder: str) -> None:
    """Prepare to remove a journal that can no longer be undone. What only an undo needed goes, and the rest is kept."""
    if os.path.exists(f"{journal_folder}/{KEPT}"):
        # If this fails, `gc` tries again and reports it.
        with suppress(AcpmuxError, GitError, OSError), kept_record.lock(ledger.state):
            if entry := of_journal(ledger.state, journal_folder):
                entry.drop(ledger.state, *present_again(entry))
    elif os.path.exists(f"{journal_folder}/journal.json"):  # 0.1.0 kept nothing ahead of a sync
        with suppress(GitError):  # the repository has gone since, and its objects with it
            _keep_history_late(ledger, journal_folder)
        if disk.names_in(f"{journal_folder}/old") or os.path.exists(f"{journal_folder}/{_UNDONE}"):
            rescue(journal_folder)


def _keep_history_late(ledger: Ledger, journal_folder: str) -> None:
    """Keep the commits and staged versions that a sync took out, as far as git has not pruned them."""
    for prefix, transitions in apply.read_journal(journal_folder)["repositories"].items():
        git = Git(f"{ledger.root}/{prefix}".rstrip("/"))
        now = read_state.read(git)[0]
        before, after = (empty() | sections_of(state, prefix) for state in (taken_back(now, transitions), now))
        losses = Losses(before, after, {prefix: git})
        losses.tips = [tip for tip in losses.tips if git.existing([tip.old])]
        present = still_saved.uncommitted([git], git.existing(item.blob for item in losses.staged))
        losses.staged = [item for item in losses.staged if item.blob in present]
        keep(ledger, losses, BY_SYNC)
