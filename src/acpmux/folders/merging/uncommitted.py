"""Merges the files and the index of one repository, once it is known which commit they will rest on."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import cached_property

from acpmux.folders.merging.carrying import carry
from acpmux.folders.merging.commits import Commits
from acpmux.folders.merging.listings import Merged, Sides, Texts, merge, part, put
from acpmux.folders.snapshot import SUBMODULE, Section, blob_of, differing


def _split_flags(index: Section) -> tuple[Section, Section]:
    """The entries without their skip-worktree and assume-unchanged flags, and those flags."""
    flags = {path: entry.rpartition(" ")[2] for path, entry in index.items() if entry[-1] in "SA"}
    return index | {path: index[path].rpartition(" ")[0] for path in flags}, flags


class Uncommitted:
    """The merge of one repository's working files and index."""

    def __init__(self, prefix: str, commits: Commits, heads: tuple[str, str, str], target: str) -> None:
        """`heads` are the commits of the ancestor, the receiver and the sender, and `target` is the result's."""
        self._prefix = prefix
        self._commits = commits
        self._heads = heads
        self._target = target

    def _is_plain(self, states: Sides) -> bool:
        """Whether commits make no difference to the merge. Then none has to be fetched or read for it."""
        old, here, there = self._heads
        if old == here and self._target == there and states.base == states.ours:
            return True
        if old == there and self._target == here and states.base == states.theirs:
            return True
        is_contested = not set(differing(states.base, states.ours)).isdisjoint(differing(states.base, states.theirs))
        return old == here == there == self._target and not is_contested

    @cached_property
    def _trees(self) -> list[Section]:
        """The committed files of the receiver, the sender and the result."""
        return [self._commits.tree(commit) or {} for commit in (*self._heads[1:], self._target)]

    @cached_property
    def _committed_changes(self) -> set[str]:
        *sides, target = self._trees
        return {path for tree in sides for path in differing(tree, target)}

    def files(
        self, states: Sides, changed: set[str], is_own: Callable[[str], bool], texts: Texts
    ) -> tuple[set[str], Merged]:
        """The paths that this merge decides, and their result. `is_own` is false for a path in a nested repository."""
        if self._is_plain(states.only(changed)):
            return changed, merge(states.only(changed), texts)
        prefix = self._prefix
        paths = changed | set(filter(is_own, (prefix + path for path in self._committed_changes)))
        states = states.only(paths)

        def files_in(tree: Section) -> Section:
            entries = ((path, tree.get(path.removeprefix(prefix))) for path in paths)
            return {path: entry for path, entry in entries if entry and not entry.startswith(SUBMODULE)}

        old_tree = self._commits.tree(self._heads[0])
        trees = [files_in(tree) for tree in (old_tree or {}, *self._trees)]
        one_sided = _one_sided(states, trees) if old_tree is not None else {}
        old, here, there, target = (self._on_disk(tree, states, one_sided.keys()) for tree in trees)
        # These are taken as they are, which saves checking out their committed versions to compare with.
        for path, winner in one_sided.items():
            for tree, state in zip((old, here, there, target), (*states, winner), strict=True):
                put(tree, path, state.get(path))
        # With no commit to tell what was uncommitted in the ancestor, none of it counts as discarded by a side.
        commits = Sides(old if old_tree is not None else states.base, here, there)
        return paths, carry(states, commits, target, texts)

    def _on_disk(self, tree: Section, states: Sides, skipped: Collection[str]) -> Section:
        """A commit's files as they would be on disk.

        A snapshot has those bytes, which differ from the commit's where line endings or a filter apply.
        """
        doubtful = {
            path.removeprefix(self._prefix): entry
            for path, entry in tree.items()
            if path not in skipped and all(blob_of(entry) != blob_of(side.get(path, "")) for side in states[1:])
        }
        return tree | {self._prefix + path: entry for path, entry in self._commits.checked_out(doubtful).items()}

    def index(self, indexes: Sides, files: Sides) -> tuple[Section, list[str]]:
        """The merged index, and the paths where a staged version that exists nowhere else is in the way."""
        if self._is_plain(indexes) and (indexes.base == indexes.ours or indexes.base == indexes.theirs):
            return indexes.theirs if indexes.base == indexes.ours else indexes.ours, []
        entries, flags = (Sides(*sections) for sections in zip(*map(_split_flags, indexes), strict=True))
        paths = entries.changed() | self._committed_changes
        states = entries.only(paths)
        old_tree = self._commits.tree(self._heads[0])
        here, there, target = (part(tree, paths) for tree in self._trees)
        commits = Sides(states.base if old_tree is None else part(old_tree, paths), here, there)
        merged = carry(states, commits, target, self._commits.staged_texts)

        # What is staged is nearly always in the files too. Then nothing is lost by leaving that path unstaged.
        stuck = [path for path in merged.clashes if self._is_only_staged(path, states, commits, files)]
        for path in merged.clashes:
            put(merged.result, path, target.get(path))
        result = {path: entry for path, entry in entries.ours.items() if path not in paths} | merged.result
        for path in {*flags.ours, *flags.theirs}:
            was, mine, value = (side.get(path) for side in flags)
            flag = value if mine == was else mine
            if flag and result.get(path, "").count(" ") == 1:
                result[path] += f" {flag}"
        return result, stuck

    def _is_only_staged(self, path: str, indexes: Sides, commits: Sides, files: Sides) -> bool:
        """Whether a side has staged a version of the file that is in no commit and no working file."""
        whole = self._prefix + path
        for index, commit, working in zip(indexes[1:], commits[1:], files[1:], strict=True):
            entry = index.get(path, "")
            if (
                entry.count(" ") != 1
                or entry.startswith(SUBMODULE)
                or entry in (commit.get(path), indexes.base.get(path))
            ):
                continue
            on_disk = {entry, self._commits.checked_out({path: entry})[path]}
            if on_disk.isdisjoint((working.get(whole), files.base.get(whole))):
                return True
        return False


def _one_sided(states: Sides, trees: list[Section]) -> dict[str, Section]:
    """The tracked paths that one side has neither edited nor committed, each with the files of the other side."""
    old, here, there, target = trees
    found = {}
    for path in {path for tree in trees for path in tree}:
        for idle, idle_tree, winner, winner_tree in (
            (states.ours, here, states.theirs, there),
            (states.theirs, there, states.ours, here),
        ):
            is_untouched = idle.get(path) == states.base.get(path) and idle_tree.get(path) == old.get(path)
            if is_untouched and target.get(path) == winner_tree.get(path):
                found[path] = winner
    return found
