"""Lands a folder in a new worktree beside the original, which stays as it is. Nothing there can conflict."""

from __future__ import annotations

import itertools
import os
import re
import shlex
from contextlib import suppress

from acpmux.folders import disk, ledger, snapshot
from acpmux.folders.failures import conflict, printable, refused
from acpmux.folders.git import filters, read_state, write_state
from acpmux.folders.git.plumbing import Git
from acpmux.folders.git.read_state import PARKED, SYMBOLIC
from acpmux.folders.git.repository import is_work_tree
from acpmux.folders.ledger import Ledger, locked, secret_name
from acpmux.folders.merging import settled
from acpmux.folders.merging.branches import branch_of
from acpmux.folders.snapshot import Snapshot, prefixes, repository_of, stashes
from acpmux.folders.sync import safeguards
from acpmux.folders.sync.fetch_history import HistoryFetch
from acpmux.folders.sync.first_landing import FirstLanding
from acpmux.folders.sync.protocol import messages
from acpmux.folders.sync.protocol.names import through_files
from acpmux.folders.sync.protocol.worker_stream import WorkerStream
from acpmux.folders.sync.receiver import Receiver
from acpmux.folders.sync.scan import Scan
from acpmux.folders.worker.job import Receive, Received
from acpmux.git_runner import GitError
from acpmux.wire.errors import invalid


class WorktreeLanding(Receiver):
    """Receives a folder into a new worktree of the copy at `original`.

    The worktree counts as a folder of its own, with a new id, so later syncs of the old id still go to the original.
    """

    def __init__(self, job: Receive, stream: WorkerStream, original: str, given_name: str) -> None:
        if not is_work_tree(original):
            raise invalid(printable(f"A worktree needs a git working copy, and there is none at {original}"))
        self._original = Git(original)
        name = re.sub(r"[^\w-]+", "-", given_name).strip("-")[:60]
        if not name:
            raise invalid(f"A worktree's name needs a letter or a digit: {given_name!r}")
        name = self._free_name(job, name)
        self._branch = f"refs/heads/acpmux/{name}"
        root = f"{original}-{name}"
        super().__init__(job, stream, root, secret_name(job.state, root), os.path.basename(root))

    def _free_name(self, job: Receive, wanted: str) -> str:
        """The wanted name, with a number if an earlier worktree or branch has it. A retry gets the name that it had."""
        refs = read_state.read_refs(self._original)
        numbers = itertools.count(2)
        name = wanted
        while True:
            root = f"{self._original.path}-{name}"
            record = ledger.read(ledger.folder_for(job.state, root))
            tokens = [*record["prepared"], *(sync["token"] for sync in record["syncs"])] if record else []
            if job.token in tokens or not (os.path.lexists(root) or f"refs/heads/acpmux/{name}" in refs):
                return name
            name = f"{wanted}-{next(numbers)}"

    def update(self) -> Received:
        """Something is at the worktree's path already, which is right only for a retry of this landing."""
        if not any(sync["token"] == self.job.token for sync in self.ledger.record["syncs"]):
            raise refused("The new worktree's folder exists. Remove it, or choose another name", self.root)
        return super().update()

    def land(self) -> Received:
        git = self._original
        peer = self.receive_offer()
        ours = read_state.read(git)[0]
        theirs = repository_of(peer.theirs, "")
        commit = theirs["head"].get("commit")
        if not commit:
            # This is raised as a conflict, for which every front end offers the next way out: a new folder.
            raise conflict("A worktree starts from a commit, and the other side's folder has none.", [])
        if ours["refs"].get(self._branch, commit) != commit:
            raise refused("The new worktree's branch exists. Delete it, or choose another name", self._branch)
        self._branch = self._their_own_branch(ours, theirs) or self._branch
        self.warnings.append(self._next_steps())
        self.worktree_of = git.path
        history = HistoryFetch(self.stream, "", theirs)
        history.compare(git, read_state.tips(ours))
        peer.measure([history], peer.outside_git(peer.theirs["files"]), peer.size, self.root)
        wanted = {**peer.theirs, "head:": self._head(theirs)}
        if self.mode != "dry":
            history.fetch(git, is_private=False)
            history.fetch_lfs(git)
            safeguards.check_history(peer, "", git, ours)
        if self.mode != "apply":  # A prepare stages nothing, because git would list the staged worktree.
            safeguards.name_secrets(peer, wanted["files"])
            return self.arrive("", wanted, snapshot.digest(wanted))
        landing = FirstLanding(self.ledger)
        self._discard(landing.tree)
        try:
            if self._branch in read_state.busy_branches(git) | {ours["head"]["HEAD"][len(SYMBOLIC) :]}:
                raise refused("The new worktree's branch is in use. Choose another name", self._branch)
            git.run("worktree", "add", "--quiet", "--no-checkout", "--detach", landing.tree, commit)
            git.run("update-ref", self._branch, commit, ours["refs"].get(self._branch, ""))
            filters.share_keys(git.own_folder, Git(landing.tree).own_folder)
            landing.look()
            landing.build(peer, wanted, Git(landing.tree), git.path)
            write_state.Writer(git, "", self._other_work(ours, theirs)).run()
            self._share_nested_commits(peer.theirs)
            self._remember(wanted)
            return self.arrive(landing.tree, wanted, snapshot.digest(wanted))
        except BaseException:
            if not os.path.lexists(self.root):
                self._discard(landing.tree)
                if was := ours["refs"].get(self._branch):
                    git.succeeds("update-ref", self._branch, was, commit)
                else:
                    git.succeeds("update-ref", "-d", self._branch, commit)
            raise

    def _share_nested_commits(self, theirs: Snapshot) -> None:
        """Give the original's nested repositories the commits that the worktree's have checked out.

        A worktree has submodules of its own. Once the person has merged it, the original's submodules need those
        commits.
        """
        for prefix in filter(None, prefixes(theirs)):
            state = repository_of(theirs, prefix)
            path = f"{self._original.path}/{prefix[:-1]}"
            commit = state["head"]["commit"]
            if commit and os.path.realpath(path) == path and is_work_tree(path):
                git = Git(path)
                history = HistoryFetch(self.stream, prefix, state)
                ours = read_state.read(git)[0]
                history.compare(git, read_state.tips(ours))
                if commit in history.wants:
                    history.fetch(git, is_private=False)
                    history.fetch_lfs(git)
                    safeguards.check_history(self.peer, prefix, git, ours)
                    git.run("update-ref", f"{PARKED}worktree-{commit[:12]}", commit)

    def _their_own_branch(self, ours: Snapshot, theirs: Snapshot) -> str | None:
        """The branch that the other side is on, if no checkout here uses it and it only has to move forward."""
        branch = branch_of(theirs)
        if not branch or branch in read_state.busy_branches(self._original) | {branch_of(ours)}:
            return None
        tip = ours["refs"].get(branch)
        if not tip:
            return None if through_files({*ours["refs"], branch}, {*ours["refs"], branch}) else branch
        if tip.startswith(SYMBOLIC):
            return None
        return branch if self.stream.ask(messages.DESCENDS, messages.AskDescends(prefix="", old=tip)) else None

    def _next_steps(self) -> str:
        original = shlex.quote(self._original.path)
        branch = self._branch.removeprefix("refs/heads/")
        steps = (
            f"The worktree is on the branch {branch}. To bring its work into the original folder, commit what is "
            f"uncommitted on both sides, and run `git -C {original} merge {shlex.quote(branch)}`."
        )
        return printable(steps)

    def _remember(self, landed: Snapshot) -> None:
        """Note this landing in the original's ledger, so that a later sync can tell when the person has merged it."""
        state = self.job.state
        root = self._original.path
        with locked(state, root):
            original = Ledger(state, root)
            original.notice_replacement()
            files = Scan(original).run(original.latest()).snapshot["files"]
            settled.remember(original, files, landed, self.peer.ancestors, self.root, self._branch)

    def _discard(self, tree: str) -> None:
        """Remove a staged worktree, and git's entry for it."""
        with suppress(GitError):
            if os.path.isfile(f"{tree}/.git"):
                disk.remove_tree(Git(tree).own_folder)
        disk.remove_tree(tree)

    def _head(self, theirs: Snapshot) -> dict[str, str]:
        """The other side's HEAD and operation in progress, changed to be on the worktree's branch."""
        head = dict(theirs["head"])
        rebased = [name for name in head if name.endswith("/head-name")]
        # Otherwise finishing a rebase would move the original's branch.
        head |= dict.fromkeys(rebased, self._branch + "\n")
        return head if rebased else head | {"HEAD": SYMBOLIC + self._branch}

    def _other_work(self, ours: Snapshot, theirs: Snapshot) -> write_state.Transitions:
        """The transitions that add the other side's stashes and other branches. No branch of this side's moves."""
        refs = {}
        for name, tip in theirs["refs"].items():
            is_own = SYMBOLIC + name == theirs["head"]["HEAD"] or name == self._branch
            if is_own or tip.startswith(SYMBOLIC) or name.startswith("refs/remotes/") or ours["refs"].get(name) == tip:
                continue
            if name not in ours["refs"]:
                refs[name] = [None, tip]
            elif not self._original.succeeds("merge-base", "--is-ancestor", tip, name):
                where = PARKED + name.removeprefix("refs/")
                if where in ours["refs"] and not self._original.succeeds("merge-base", "--is-ancestor", where, tip):
                    where += f"-{tip[:12]}"  # An earlier landing's commits have the plain name.
                refs[where] = [ours["refs"].get(where), tip]
                self.left[f".git/{name}"] = f"the original folder stays as it is, so its commits are in {where}"
        return {"refs": refs, "stash": {entry: [None, entry] for entry in stashes(theirs["stash"])}}
