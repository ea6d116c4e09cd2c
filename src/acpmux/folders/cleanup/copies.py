"""Whether a copy that a sync landed holds anything that another machine lacks. All of it blocks.

A sender never learns whether its snapshot was applied. So the other machine gives its word: the digests of the
snapshots that its own folders descend from, and still have all of. A copy that is exactly one of those is saved there.
"""

from __future__ import annotations

import os
from collections.abc import Collection
from contextlib import suppress

from acpmux.folders import ancestry, ledger, places
from acpmux.folders.cleanup import still_saved
from acpmux.folders.failures import examples
from acpmux.folders.git import lfs, write_state
from acpmux.folders.git.repository import OWN_REFS, Repository
from acpmux.folders.ledger import Ledger
from acpmux.folders.snapshot import Snapshot, blob_of, differing, prefixes, repository_of
from acpmux.folders.sync import contents, left_behind
from acpmux.folders.sync.later_work import unsynced_work
from acpmux.folders.sync.scan import Scan
from acpmux.git_runner import GitError
from acpmux.wire.errors import AcpmuxError

NO_WORD = "no other machine is known to have it as it is now"


def present(state: str, root: str) -> Ledger:
    """With no ancestors if the folder has been deleted, or made anew."""
    (found := Ledger(state, root)).notice_replacement()
    return found


def held_here(state: str) -> list[str]:
    """This machine's word. Its own copies give none, or two copies could each be removed on the other's."""
    digests: set[str] = set()
    for record in ledger.records(state):
        if not places.is_landing(record) and not record["pending"] and os.path.isdir(record["path"]):
            with suppress(AcpmuxError, GitError, OSError), ledger.locked(state, record["path"]):
                digests.update(_still_held(present(state, record["path"])))
    return sorted(digests)


def _still_held(folder: Ledger) -> list[str]:
    digests = {stamp["digest"] for stamp in folder.record["ancestors"].values()}
    if not (earlier := {digest: found for digest in digests if (found := folder.snapshot(digest))}):
        return []
    scan = Scan(folder).run([{**each, "included": each["files"]} for each in earlier.values()])  # ignored by now or not
    return [digest for digest, each in earlier.items() if still_saved.has_all(scan.snapshot, scan.gits.values(), each)]


def _differences(scan: Scan, saved: Snapshot) -> list[str]:
    found = differing(scan.snapshot["files"], saved["files"])
    found += [f"{prefix}.git" for prefix in set(scan.gits) ^ set(prefixes(saved))]
    for prefix, git in scan.gits.items():
        found += [f"{prefix}.git/{part}" for part in write_state.differences(git, repository_of(saved, prefix))]
    return found


def only_here(copy: Ledger, saved: Collection[str], *, strictly: bool) -> str | None:
    """What the other machine lacks, or None. `strictly` also counts hooks, and commits that only a reflog has."""
    digests = [digest for digest in ancestry.latest(copy.record["ancestors"]) if digest in saved]
    if not (snapshots := list(filter(None, map(copy.snapshot, digests)))):
        return NO_WORD
    try:
        scan = Scan(copy).run(snapshots)
        if changed := min((_differences(scan, each) for each in snapshots), key=len):
            return f"changed since it was last synced: {examples(changed)}"
        left = left_behind.that_may_be_work(scan.left)
        files = set(map(blob_of, scan.snapshot["files"].values()))
        carried = lfs.carried(copy)
        for prefix, git in scan.gits.items():
            repository = Repository(git.path)
            if strictly and (lost := repository.commits(repository.visited(), but=repository.tips(*OWN_REFS))):
                return f"only the reflog of {prefix}.git has {examples([commit[:10] for commit in lost])}"
            left += [f"{prefix}.git/{part}" for part in unsynced_work(git) if strictly or part == "modules"]
            uncarried = [path for path in repository.lfs_objects() if os.path.basename(path) not in carried]
            if any(blob_of(contents.entry_at(path) or "") not in files for path in uncarried):
                left.append(f"{prefix}.git/lfs/objects")
    except (GitError, OSError) as error:
        return f"cannot be checked: {error}"
    return f"no sync carried {examples(left)}" if left else None


def saved_elsewhere(state: str, saved: Collection[str]) -> list[str]:
    found = []
    for record in ledger.records(state) if saved else ():
        if places.is_landing(record) and not record["pending"] and os.path.isdir(root := record["path"]):
            with ledger.locked(state, root):
                if not only_here(present(state, root), saved, strictly=False):
                    found.append(root)
    return found
