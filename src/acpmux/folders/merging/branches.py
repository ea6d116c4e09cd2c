"""Merges one repository's refs, and decides what it has checked out afterwards."""

from __future__ import annotations

from collections.abc import Callable

from acpmux.folders.ancestry import UNKNOWN
from acpmux.folders.failures import examples
from acpmux.folders.git.read_state import PARKED, SYMBOLIC
from acpmux.folders.merging.commits import Commits, Joined, Unjoinable
from acpmux.folders.merging.listings import put
from acpmux.folders.merging.outcome import Outcome, ref_in_words
from acpmux.folders.merging.settled import Settled
from acpmux.folders.snapshot import LAGGING, Section, Snapshot, differing
from acpmux.folders.sync.protocol.names import through_files

_SPARSE = "info/sparse-checkout"
_OPERATIONS = {
    "rebase-": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer/": "cherry-pick or revert",
    "BISECT_START": "bisect",
}


def branch_of(state: Snapshot) -> str:
    """The full name of the branch that is checked out, or "" if HEAD is detached."""
    target = state["head"].get("HEAD", "")
    return target.removeprefix(SYMBOLIC) if target.startswith(SYMBOLIC) else ""


def parking(name: str) -> str:
    """The ref at which commits wait that cannot be put on the branch `name` itself."""
    return PARKED + name.removeprefix("refs/")


def _operation(state: Snapshot) -> Section:
    """The files of a merge, rebase or the like, out of a repository's `head` section."""
    return {name: text for name, text in state["head"].items() if name not in ("HEAD", "commit", _SPARSE)}


def _in_progress(operation: Section) -> str | None:
    """The name of the operation that is in progress. git leaves some files behind after one, and those mean nothing."""
    kinds = (kind for start, kind in _OPERATIONS.items() if any(name.startswith(start) for name in operation))
    return next(kinds, None)


def _place_in_words(head: str) -> str:
    if head.startswith(SYMBOLIC):
        return f"the branch {ref_in_words(head.removeprefix(SYMBOLIC))}"
    return f"the commit {head[:10]}"


class Branches:
    """The merge of one repository's refs and HEAD. After `merge`, `refs` and `head` are the result, if it `is_clean`.

    In its methods, `was` is the ancestor's value, `mine` the receiver's and `arriving` the sender's.
    """

    def __init__(
        self,
        prefix: str,
        sides: tuple[Snapshot, Snapshot, Snapshot],
        commits: Commits,
        settled: Callable[[list[str]], Settled | None],
        outcome: Outcome,
    ) -> None:
        """`sides` are the repository in the ancestor, at the receiver and at the sender.

        `settled` gives the worktree landing from which the person has merged all of some files by hand.
        """
        self._prefix = prefix
        self._commits = commits
        self._settled = settled
        self._outcome = outcome
        self._old, self._here, self._there = sides
        self._within = f" (in {prefix[:-1]})" if prefix else ""
        self.refs = dict(self._here["refs"])
        self.head = dict(self._here["head"])
        self.is_clean = True
        self.elsewhere: str | None = None
        """If what stays checked out lacks the sender's new commits, a sentence that says so, for use in a conflict."""

    def merge(self) -> None:
        self._merge_refs()
        if self.is_clean:
            self._merge_head()
        if self.is_clean:
            self._merge_operation()
        if self.refs != self._here["refs"]:
            for name in through_files(self.refs, self.refs):
                both = f"{ref_in_words(name, self._prefix)}, and the other has a name that starts with it and a slash"
                self._conflict(f"One machine has {both}. git cannot hold both, so rename one.")

    def _conflict(self, cause: str, paths: list[str] | None = None) -> None:
        self.is_clean = False
        self._outcome.conflict(cause, [self._prefix + path for path in paths or ()])

    def _merge_refs(self) -> None:
        old, here, there = self._old, self._here, self._there
        ours = here["refs"]
        theirs = there["refs"]
        parked: Section = {}
        # The other side skipped a branch that was sent as lagging. What both have seen of it is the parked commit.
        lagging = (name for name in old[LAGGING] if name != branch_of(old))
        base = old["refs"] | {name: old["refs"].get(parking(name), UNKNOWN) for name in lagging}
        for name in differing(ours, theirs):
            was = base.get(name)
            mine = ours.get(name)
            arriving = theirs.get(name)
            if name in there[LAGGING] and mine and name != branch_of(there):
                continue
            if name not in self._commits.busy:
                put(self.refs, name, self._merged_ref(name, was, mine, arriving))
            elif arriving != was and not (mine and arriving and self._commits.contains(mine, arriving)):
                where = parking(name)
                if arriving and name in here[LAGGING] and ours[where] not in (arriving, was):
                    where += f"-{arriving[:12]}"  # Another copy's commits have the plain name.
                result = f"its commits are in {where}" if arriving else "it was not deleted"
                self._outcome.left[f"{self._prefix}.git/{name}"] = f"checked out in another worktree, so {result}"
                put(parked, where, arriving)
        self.refs |= parked

    def _merged_ref(self, name: str, was: str | None, mine: str | None, arriving: str | None) -> str | None:
        """What one ref points at afterwards. None if it is deleted."""
        words = ref_in_words(name, self._prefix)
        if not (mine and arriving):  # One side lacks the ref. New work on it outranks deleting it.
            return arriving if mine == was or (arriving and arriving != was) else mine
        is_branch = name.startswith("refs/heads/") and not any(tip.startswith(SYMBOLIC) for tip in (mine, arriving))
        later = self._later(mine, arriving) if is_branch else None
        if later:
            if later == was:
                earlier = arriving if later == mine else mine
                self._outcome.note(
                    f"One machine had moved {words} back to {earlier[:10]}. As in a pull, it keeps the later commits, "
                    f"up to {later[:10]}. To be rid of them, reset it on both machines."
                )
            return later
        if was in (mine, arriving):  # only one side moved it, as by a rebase or an amend
            return arriving if mine == was else mine
        if is_branch:
            return self._join(name, mine, arriving)
        if not name.startswith("refs/remotes/"):  # If both sides fetched, the next fetch settles it.
            self._conflict(f"The two machines have {words} on different commits. Delete or rename one.")
        return mine

    def _later(self, ours: str, theirs: str) -> str | None:
        """Whichever of the two commits descends from the other, or None if neither does."""
        if self._commits.contains(ours, theirs):
            return ours
        return theirs if self._commits.contains(theirs, ours) else None

    def _join(self, name: str, ours: str, theirs: str) -> str:
        """The tip of a branch that has new commits on both sides. After a conflict it is `ours`."""
        words = ref_in_words(name, self._prefix)
        sides = (self._here, self._there)
        published = [tip for side in sides for ref, tip in side["refs"].items() if ref.startswith("refs/remotes/")]
        published = [tip for tip in published if not tip.startswith(SYMBOLIC)]
        joined = self._commits.join(name.removeprefix("refs/heads/"), ours, theirs, published)
        both = f"{words} had new commits on both machines"
        if isinstance(joined, Joined):
            if joined.is_rebased:
                self._outcome.note(f"{both}. Those that arrived were rebased on the others, and so have new ids.")
            else:
                self._outcome.note(f"{both}. A merge commit joins them.")
            return joined.commit
        tip = self._merged_by_hand(joined, ours, theirs)
        if tip:
            self._outcome.note(f"{both}. It keeps those into which the others were merged by hand.")
            return tip
        named = examples([self._prefix + path for path in joined.paths])
        if joined.same_lines:
            why = f"they change the same lines of {named}"
        elif named:
            why = f"git cannot merge their changes to {named}"
        else:
            why = joined.why
        self._conflict(f"{words} has new commits on both machines, and {why}.", joined.paths)
        return ours

    def _merged_by_hand(self, failed: Unjoinable, ours: str, theirs: str) -> str | None:
        """The tip into which the person has merged the other by hand, if any.

        After a squash, rebase or cherry-pick from a worktree, no ancestry shows that, so the ledger's memory of the
        landing is used.
        """
        if self._prefix or not failed.paths:
            return None
        settled = self._settled(failed.paths)
        if not settled:
            return None
        ours_lacks, theirs_lacks = failed.lacking
        if settled.by_receiver:
            return ours if theirs == settled.commit and not ours_lacks else None
        return theirs if ours == settled.commit and not theirs_lacks else None

    def _merge_head(self) -> None:
        was, mine, arriving = (side["head"].get("HEAD", "") for side in (self._old, self._here, self._there))
        are_detached = not any(head.startswith(SYMBOLIC) for head in (was, mine, arriving))
        joined = None
        if are_detached and mine != was and arriving not in (was, mine):
            joined = self._joined_detached(was, mine, arriving)
        if mine == was:
            self._check_out(arriving, self._there)
        elif joined:
            self._check_out(joined, self._here)
        else:
            self._check_out(mine, self._here)
            if mine != arriving:
                self._judge_staying()

        branch = branch_of({"head": self.head})
        if branch != branch_of(self._here) and branch in self._commits.busy:
            words = ref_in_words(branch, self._prefix)
            self._conflict(
                f"{self._outcome.sender.capitalize()} is on {words}, "
                f"which another worktree of {self._outcome.receiver} has checked out."
            )
        elif self.head["HEAD"] != mine and self._here["head"]["commit"] != self._old["head"].get("commit"):
            now, before = _place_in_words(self.head["HEAD"]), _place_in_words(mine)
            if mine.startswith(SYMBOLIC):
                self._outcome.note(f"The folder{self._within} is now on {now}. Commits made on {before} stay there.")

    def _joined_detached(self, was: str, mine: str, arriving: str) -> str | None:
        """The commit that has both sides' work, when each side has moved a detached HEAD on from the commit `was`.

        The commits are joined like those on a branch. It is None if a side has checked out a commit that does not
        descend from `was`, since that is like switching to another branch.
        """
        later = self._later(mine, arriving)
        if later:
            return later
        if all(self._commits.contains(tip, was) for tip in (mine, arriving)):
            return self._join("HEAD", mine, arriving)
        return None

    def _check_out(self, head: str, side: Snapshot) -> None:
        commit = head
        if head.startswith(SYMBOLIC):
            branch = head.removeprefix(SYMBOLIC)
            if branch not in self.refs and branch in side["refs"]:  # the other side deleted it, but it is in use
                self.refs[branch] = side["refs"][branch]
            commit = self.refs.get(branch, "")
        self.head["HEAD"] = head
        self.head["commit"] = side["head"]["commit"] if commit.startswith(SYMBOLIC) else commit

    def _judge_staying(self) -> None:
        """The receiver has switched, and stays where it is. That suits the sender only if its work is there too."""
        old = self._old["head"]
        there = self._there["head"]
        outcome = self._outcome
        mine, theirs = _place_in_words(self.head["HEAD"]), _place_in_words(there["HEAD"])
        has_moved = any(there[key] != old.get(key) for key in ("HEAD", "commit"))
        if has_moved and not self._commits.contains(self.head["commit"], there["commit"]):
            self.elsewhere = (
                f"{outcome.receiver.capitalize()} has {mine} checked out{self._within}, "
                f"but {outcome.sender}'s work is on {theirs}."
            )
            if not branch_of(self._there):  # The sender's HEAD is detached, so no ref would lead to its commits.
                self._conflict(self.elsewhere)
        if self.head["HEAD"].startswith(SYMBOLIC):
            outcome.note(f"The folder{self._within} stays on {mine}, and not on {theirs}.")

    def _merge_operation(self) -> None:
        """Merge the sparse checkout and the operation in progress.

        Such an operation can go on only from the commit at which it stopped.
        """
        outcome = self._outcome
        sides = (self._old, self._here, self._there)
        was, mine, arriving = (side["head"].get(_SPARSE) for side in sides)
        if len({was, mine, arriving}) == 3:
            self._conflict(f"The two machines changed the sparse checkout{self._within} in different ways.")
        put(self.head, _SPARSE, arriving if mine == was else mine)

        old, ours, theirs = map(_operation, sides)
        is_theirs = ours == old
        if old != ours != theirs != old:
            if _in_progress(ours) and _in_progress(theirs):
                self._conflict(f"Both machines have a git operation in progress{self._within}. Finish or abort one.")
                return
            is_theirs = bool(_in_progress(theirs))
        owner, machine = (self._there, outcome.sender) if is_theirs else (self._here, outcome.receiver)
        operation = _operation(owner)
        self.head = {name: text for name, text in self.head.items() if name not in ours} | operation
        rebased = [text.strip() for name, text in operation.items() if name.endswith("/head-name")]
        is_moved = any(self.head[key] != owner["head"][key] for key in ("HEAD", "commit"))
        is_moved |= any(self.refs.get(name) != owner["refs"].get(name) for name in rebased)
        kind = _in_progress(operation)
        if is_moved and kind:
            self._conflict(
                f"A {kind} is in progress on {machine}{self._within}, and the other side "
                "has new commits or is on another branch. Finish or abort it first."
            )
