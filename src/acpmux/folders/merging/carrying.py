"""Merges uncommitted work, in the files or in the index, when commits have changed underneath it.

A plain three-way merge against the last sync cannot tell an edit from a commit. It would take `git stash` on one side
for a wish to delete what the other side has since committed. So each of the three states is first carried from its own
commit onto the commit that the folder ends on, as `git stash; git pull; git stash pop` would. Those are then merged.

Carrying fails where a side committed a later form of work that was uncommitted at the last sync. There the last sync is
the better ancestor, and the plain merge decides.
"""

from __future__ import annotations

from acpmux.folders.ancestry import UNKNOWN
from acpmux.folders.merging.listings import Clash, Merged, Sides, Texts, merge, put, with_partners
from acpmux.folders.snapshot import Section, differing

_DELETIONS = (Clash.DELETED_BY_RECEIVER, Clash.DELETED_BY_SENDER)


def carry(states: Sides, commits: Sides, target: Section, texts: Texts) -> Merged:
    """`commits` are the trees that the states rest on, and `target` is the tree that the result will rest on."""
    base, ours, theirs = (
        merge(Sides(commit, state, target), texts) for state, commit in zip(states, commits, strict=True)
    )
    ancestor = _ancestor(base, ours.result, theirs.result, commits, target)
    carried = merge(Sides(ancestor, ours.result, theirs.result), texts)
    failed = {*ours.clashes, *theirs.clashes, *carried.clashes}
    failed.update(path for path, entry in carried.result.items() if entry == UNKNOWN)
    renames = [*ours.renames, *theirs.renames, *carried.renames]
    if not failed:
        return Merged(carried.result, {}, renames)

    plain = merge(states, texts)
    renames += plain.renames
    merged = Merged(carried.result, {}, renames)

    def is_untracked(path: str) -> bool:
        return not any(path in tree for tree in (target, commits.ours, commits.theirs))

    # git knows no ancestor of an untracked file. Where one side cleaned it away, or renamed it and the edits clash,
    # it would see only new files, and keep them all.
    separate = {path for path, clash in plain.clashes.items() if clash in _DELETIONS and is_untracked(path)}
    for old, new in plain.renames:
        if new in plain.clashes and is_untracked(old) and old not in commits.base:
            separate |= {old, new}
    for path in with_partners(failed, renames):
        clash = plain.clashes.get(path)
        if path in separate:
            put(merged.result, path, states.ours.get(path) or states.theirs.get(path))
            continue
        put(merged.result, path, plain.result.get(path))
        if clash:
            merged.clashes[path] = carried.clashes.get(path) or ours.clashes.get(path) or clash
    return merged


def _ancestor(base: Merged, ours: Section, theirs: Section, commits: Sides, target: Section) -> Section:
    """The uncommitted work of the last sync, less what no longer says anything about either side's wishes."""
    ancestor = dict(base.result)
    void = with_partners(base.clashes, base.renames)
    void.update(path for path, entry in ancestor.items() if entry == UNKNOWN)
    for tree, files in ((commits.ours, ours), (commits.theirs, theirs)):
        # Work that a side committed on a branch which is not checked out afterwards was not discarded.
        left_behind = set(differing(tree, commits.base)).intersection(differing(tree, target))
        void |= left_behind
        if any(path not in target and path not in commits.base for path in left_behind):
            # Its new files there may be untracked ones of the last sync, under other names.
            void.update(path for path in ancestor if path not in target and path not in files)
    for path, committed in target.items():
        # One side discarded its edits to a file, and the other went on from them. Its version must stay whole.
        entries = ours.get(path), theirs.get(path)
        if committed in entries and ancestor.get(path) not in entries:
            void.add(path)
    for path in void:
        put(ancestor, path, target.get(path))
    return ancestor
