"""Whether a copy that a sync landed has anything that another machine lacks. Everything here blocks.

A sender never learns whether its snapshot was applied. So the other machine lists the digests of the snapshots that its
own folders descend from, and still have all of. A copy that equals one of those is saved there.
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

NOT_KNOWN_ELSEWHERE = "no other machine is known to have it as it is now"


def present(state: str, root: str) -> Ledger:
    """The folder's ledger. It has no ancestors if the folder has been deleted, or made anew."""
    found = Ledger(state, root)
    found.notice_replacement()
    return found


def saved_here(state: str) -> list[str]:
    """The digests of the snapshots that this machine's own folders still have all of.

    Copies that syncs landed here do not count. Otherwise two copies could each be removed because the other exists.
    """
    digests: set[str] = set()
    for record in ledger.records(state):
        if not places.is_landing(record) and not record["pending"] and os.path.isdir(record["path"]):
            with suppress(AcpmuxError, GitError, OSError), ledger.locked(state, record["path"]):
                digests.update(_intact_ancestors(present(state, record["path"])))
    return sorted(digests)


def _intact_ancestors(folder: Ledger) -> list[str]:
    digests = {stamp["digest"] for stamp in folder.record["ancestors"].values()}
    earlier = {digest: found for digest in digests if (found := folder.snapshot(digest))}
    if not earlier:
        return []
    # Every earlier file counts as included, so that the scan also reads those that are ignored by now.
    scan = Scan(folder).run([{**snapshot, "included": snapshot["files"]} for snapshot in earlier.values()])
    return [
        digest
        for digest, snapshot in earlier.items()
        if still_saved.has_all(scan.snapshot, scan.gits.values(), snapshot)
    ]


def _differences(scan: Scan, saved: Snapshot) -> list[str]:
    found = differing(scan.snapshot["files"], saved["files"])
    found += [f"{prefix}.git" for prefix in set(scan.gits) ^ set(prefixes(saved))]
    for prefix, git in scan.gits.items():
        found += [f"{prefix}.git/{part}" for part in write_state.differences(git, repository_of(saved, prefix))]
    return found


def only_here(copy: Ledger, saved: Collection[str], *, strictly: bool) -> str | None:
    """Why the copy may have something that the machine with the `saved` snapshots lacks, or None.

    `strictly` also counts hooks, and commits that only a reflog has.
    """
    digests = [digest for digest in ancestry.latest(copy.record["ancestors"]) if digest in saved]
    snapshots = list(filter(None, map(copy.snapshot, digests)))
    if not snapshots:
        return NOT_KNOWN_ELSEWHERE
    try:
        scan = Scan(copy).run(snapshots)
        if changed := min((_differences(scan, snapshot) for snapshot in snapshots), key=len):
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
    """The paths of the landed copies that are wholly in one of the `saved` snapshots."""
    found = []
    for record in ledger.records(state) if saved else ():
        if places.is_landing(record) and not record["pending"] and os.path.isdir(root := record["path"]):
            with ledger.locked(state, root):
                if not only_here(present(state, root), saved, strictly=False):
                    found.append(root)
    return found
