"""Bringing a private git folder and the real one into step. Everything here blocks.

Each side is compared with how it was after the last exchange. Invariants:

- No commit of the person's becomes unreachable, and no ref or stash of theirs is deleted.
- Only objects that pass git's checks, branches, tags, stashes, HEAD, the index and an unfinished merge or rebase come
  out. Nothing that names a program does.
- Where both sides have changed the same thing the person's wins, and the agent's commits get a branch of their own.
- An exchange that was cut short can be run again.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping

from msgspec import Struct

from acpmux.agents.sandbox.git import files
from acpmux.agents.sandbox.git.side import OBJECT_ID, SUBMODULE, Side, State
from acpmux.git_runner import GitError, lines_of

_BRANCHES = "refs/heads/"
_CARRIED = (_BRANCHES, "refs/tags/")
_HARMLESS_STEP = re.compile(r"(pick|reword|edit|squash|fixup|drop|label|reset|merge|revert|break|noop|[presfdltmb])\b")
# These name a merge program, or refs to move.
_DROPPED_FILES = ("rebase-merge/strategy", "rebase-merge/update-refs", "sequencer/opts")


class Damaged(Exception):
    """The private git folder cannot be read, or holds objects that git refuses."""


class Seen(Struct):
    """What the last exchange left behind, and what it knows about whose each branch is."""

    inside: State
    outside: State
    own_branches: set[str]
    """The branches that the agent may rewrite: those that it made, or that the person checked out for it."""
    made: set[str]
    """The refs and the stashes' commits that the agent made."""
    persons_tips: dict[str, str]
    """Where each ref was when someone other than the agent last moved it."""


def _changed(before: Mapping[str, object], now: Mapping[str, object]) -> set[str]:
    return {key for key in before.keys() | now.keys() if before.get(key) != now.get(key)}


def _is_submodule(entries: list[str]) -> bool:
    return any(entry.split()[1] == SUBMODULE for entry in entries)


def _harmless(operation: dict[str, str], own_branches: set[str]) -> dict[str, str]:
    """The operation without what would make `--continue` run a program, or `--abort` reset the person's branch."""
    kept = {}
    for path, text in operation.items():
        name = os.path.basename(path)
        if name in ("git-rebase-todo", "todo"):
            kept[path] = "".join(f"{step}\n" for step in text.split("\n") if _HARMLESS_STEP.match(step))
        elif name == "head-name" and text.removesuffix("\n") not in own_branches:
            kept[path] = "detached HEAD\n"
        elif name == "apply-opt":
            kept[path] = "\n"
        elif path not in _DROPPED_FILES:
            kept[path] = text
    return kept


class Exchange:
    """One exchange. `run` updates `seen`, which the caller stores only if it succeeds."""

    def __init__(self, private: Side, real: Side, seen: Seen, notes: list[str]) -> None:
        """It adds to `notes` what the person should be told."""
        self._private = private
        self._real = real
        self._seen = seen
        self._notes = notes
        self._outside = real.read()
        # The private side only borrows its objects, and the person's `git gc` may delete those of a dropped stash.
        dropped = seen.outside.stashes.keys() - self._outside.stashes.keys()
        has_lost_stashes = bool(dropped) and real.existing(dropped) != dropped
        try:
            if has_lost_stashes:
                private.drop_broken_stashes()
            self._inside = private.read()
        except (GitError, OSError) as error:
            raise Damaged(error) from None

    def run(self, *, new_submodules: bool) -> None:
        """Raises Damaged, GitError or OSError. Pass `new_submodules` only when no agent can change them any more."""
        seen = self._seen
        for name in _changed(seen.outside.refs, self._outside.refs) & self._outside.refs.keys():
            seen.persons_tips[name] = self._outside.refs[name]
        if self._outside.head != seen.outside.head:
            seen.own_branches.add(self._outside.head)
            seen.persons_tips["HEAD"] = self._outside.head
        self._bring_objects()
        self._exchange_index(new_submodules)
        taken = self._branches_of_other_work_trees()
        for name in sorted(_changed(seen.inside.refs, self._inside.refs)):
            if name.startswith(_CARRIED):
                self._bring_ref(name, is_taken=name in taken)
        self._bring_head(taken)
        self._send_refs()
        self._exchange_stashes()
        self._exchange_operation()
        seen.inside = self._inside
        seen.outside = self._outside

    def _bring_objects(self) -> None:
        inside = self._inside
        before = self._seen.inside
        wanted = {tip for name, tip in inside.refs.items() - before.refs.items() if name.startswith(_CARRIED)}
        wanted |= {*inside.stashes, *OBJECT_ID.findall(inside.head)}
        for path in _changed(before.index, inside.index):
            wanted |= {entry.split()[2] for entry in inside.index.get(path, []) if not _is_submodule([entry])}
        mentioned = {found for text in inside.operation.values() for found in OBJECT_ID.findall(text)}
        missing = (wanted | mentioned) - self._real.existing(wanted | mentioned)
        if not missing:
            return
        try:
            tips = [*self._private.existing(missing), *(f"^{tip}" for tip in set(self._outside.refs.values()))]
            with (
                self._real.stream("unpack-objects", "--strict", "-q") as (unpacker, _),
                self._private.stream("pack-objects", "--revs", "--stdout", "-q", given=lines_of(tips)) as (_, pack),
            ):
                shutil.copyfileobj(pack, unpacker)
        except GitError as error:
            if error.is_disk_full:
                raise
            raise Damaged(error) from None
        lost = wanted - self._real.existing(wanted)
        if lost:
            raise Damaged(f"it lacks the object {min(lost)}")

    def _exchange_index(self, new_submodules: bool) -> None:
        inside = self._inside.index
        outside = self._outside.index
        by_person = _changed(self._seen.outside.index, outside)
        outward = {path: inside.get(path, []) for path in _changed(self._seen.inside.index, inside) - by_person}
        for path, entries in list(outward.items()):
            # The person's `git status` would look into a new submodule, and run what its config names.
            if _is_submodule(entries) and not _is_submodule(outside.get(path, [])) and not new_submodules:
                del outward[path]
                del inside[path]  # So the next exchange finds it new again.
        inward = {path: outside.get(path, []) for path in by_person}
        for side, index, entries_by_path in ((self._real, outside, outward), (self._private, inside, inward)):
            differing = {path: entries for path, entries in entries_by_path.items() if entries != index.get(path, [])}
            side.stage(differing)
            for path, entries in differing.items():
                index[path] = entries
                if not entries:
                    del index[path]

    def _branches_of_other_work_trees(self) -> set[str]:
        listed = self._real.run("for-each-ref", "--format=%(if)%(worktreepath)%(then)%(refname)%(end)", _BRANCHES)
        return set(listed.split()) - {self._outside.head}

    def _move(self, name: str, tip: str | None) -> None:
        """Set or delete a real ref."""
        refs = self._outside.refs
        self._real.move_refs([(name, refs.get(name), tip)])
        if tip:
            refs[name] = tip
        else:
            del refs[name]

    def _bring_ref(self, name: str, *, is_taken: bool) -> None:
        """Carry out what the agent did to a branch or tag, as far as it may."""
        seen = self._seen
        refs = self._outside.refs
        old = refs.get(name)
        new = self._inside.refs.get(name)
        is_free = old == seen.outside.refs.get(name) and not is_taken
        if new == old:
            return
        if not new:
            is_agents = name in seen.made and name not in seen.persons_tips and name != self._inside.head
            if old and is_free and is_agents and self._is_reached(old, without=name):
                self._move(name, None)
        elif not is_free:
            self._set_aside(name, new)
        elif not old and not any(other.startswith(f"{name}/") or name.startswith(f"{other}/") for other in refs):
            self._move(name, new)
            seen.made.add(name)
            seen.own_branches.add(name)
        elif old and name in seen.own_branches:
            self._keep_persons_commits(name, old, new)
            self._move(name, new)
        elif old and name == self._inside.head and self._real.reaches([new], old):
            self._move(name, new)
        else:
            self._set_aside(name, new)

    def _is_reached(self, commit: str, *, without: str = "") -> bool:
        """Whether a real branch or tag has the commit."""
        tips = [tip for name, tip in self._outside.refs.items() if name != without and name.startswith(_CARRIED)]
        return self._real.reaches(tips, commit)

    def _new_branch(self, group: str, name: str, tip: str) -> str:
        short = name.split("/", 2)[-1].replace("/", "-")
        branch = f"{group}/{short}-{tip[:8]}"
        self._move(_BRANCHES + branch, self._real.run("rev-parse", "--verify", f"{tip}^{{commit}}").strip())
        return branch

    def _keep_persons_commits(self, name: str, old: str, new: str | None) -> None:
        """Give a branch to the commits that a rewrite would drop, unless the agent has only just made them."""
        persons = self._seen.persons_tips.get(name)
        if not persons or self._real.reaches(filter(None, [new]), persons):
            return
        del self._seen.persons_tips[name]
        if not self._is_reached(persons, without=name):
            branch = self._new_branch("acpmux-kept", name, old)
            self._notes.append(f"The agent rewrote {name.removeprefix(_BRANCHES)}. Its old tip is on {branch}.")

    def _set_aside(self, name: str, new: str) -> None:
        note = f"The agent's change to {name.split('/', 2)[-1]} was not taken over, since that is yours or was changed."
        if not self._is_reached(new):
            note += f" Its commits are on the branch {self._new_branch('acpmux-sandbox', name, new)}."
        self._notes.append(note)

    def _bring_head(self, taken: set[str]) -> None:
        head = self._inside.head
        if head in (self._seen.inside.head, self._outside.head):
            return
        if self._outside.head != self._seen.outside.head:
            if OBJECT_ID.fullmatch(head):
                self._set_aside("HEAD", head)
            return
        if head in taken:  # Git inside does not know that another work tree has this branch.
            head = self._inside.refs.get(head, self._outside.head)
        if not (head.startswith(_BRANCHES) or OBJECT_ID.fullmatch(head)):
            return
        persons = self._seen.persons_tips.get("HEAD", "")
        if OBJECT_ID.fullmatch(persons):  # The person's commits may be on no branch.
            tip = self._outside.refs.get(head) if head.startswith(_BRANCHES) else head
            self._keep_persons_commits("HEAD", persons, tip)
        self._real.set_head(head)
        self._outside.head = head

    def _send_refs(self) -> None:
        """Give the private side the real branches, tags and HEAD. What it has fetched for itself stays."""
        inside = self._inside.refs
        outside = self._outside.refs
        by_person = _changed(self._seen.outside.refs, outside)
        names = [name for name in _changed(inside, outside) if name.startswith(_CARRIED) or name in by_person]
        # Deletions go first, since one transaction cannot replace the ref `a` with `a/b`.
        self._private.move_refs((name, inside.pop(name), None) for name in names if name not in outside)
        self._private.move_refs((name, inside.get(name), outside[name]) for name in names if name in outside)
        inside.update({name: outside[name] for name in names if name in outside})
        if self._inside.head != self._outside.head:
            self._private.set_head(self._outside.head)
            self._inside.head = self._outside.head

    def _exchange_stashes(self) -> None:
        inside = self._inside.stashes
        outside = self._outside.stashes
        before = self._seen.inside.stashes
        for commit, message in inside.items():
            if commit not in before and commit not in outside:
                self._real.add_stash(commit, message)
                outside[commit] = message
                self._seen.made.add(commit)
        for commit in (before.keys() - inside.keys()) & outside.keys() & self._seen.made:
            self._real.drop_stash(commit)
            del outside[commit]
        for commit in inside.keys() - outside.keys():
            self._private.drop_stash(commit)
        for commit, message in outside.items():
            if commit not in inside:
                self._private.add_stash(commit, message)
        self._inside.stashes = dict(outside)

    def _exchange_operation(self) -> None:
        if self._outside.operation != self._seen.outside.operation:
            if self._outside.operation != _harmless(self._inside.operation, self._seen.own_branches):
                files.write_operation(self._private.on_disk, self._outside.operation)
                self._inside.operation = self._outside.operation
        elif self._inside.operation != self._seen.inside.operation:
            self._outside.operation = _harmless(self._inside.operation, self._seen.own_branches)
            files.write_operation(self._real.on_disk, self._outside.operation)
