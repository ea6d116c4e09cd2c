"""Takes back a sync: its files, its changes to git, and its ancestor. What that takes out is kept first."""

from __future__ import annotations

import os

from acpmux.folders import disk
from acpmux.folders.failures import conflict, examples
from acpmux.folders.git import read_state, write_state
from acpmux.folders.git.plumbing import Git
from acpmux.folders.kept import keeping, kept_record, removals, sweeping
from acpmux.folders.kept.losses import Losses, taken_back, with_changes
from acpmux.folders.ledger import FolderRecord, Ledger, Sync, locked, new_id, records
from acpmux.folders.snapshot import (
    SUBMODULE,
    Snapshot,
    differing,
    empty,
    prefixes,
    repository_of,
    sections_of,
)
from acpmux.folders.sync import apply, contents, left_behind
from acpmux.folders.sync.later_work import later_work, unsynced_work
from acpmux.folders.sync.scan import Scan
from acpmux.folders.sync.swap import REPOSITORY
from acpmux.folders.worker.job import Left, Undo, Undone
from acpmux.wire.errors import AcpmuxError

_CHANGED = "Nothing was undone, because that would lose later changes to"


def undo(job: Undo) -> Undone:
    """Do an Undo job."""
    token = job.token
    state = job.state
    changed_root = None
    changed = 0
    removed: list[Left] = []
    kept: list[str] = []
    for root in [record["path"] for record in records(state) if _mentions(record, token)]:
        with locked(state, root):
            ledger = Ledger(state, root)
            apply.finish(ledger)
            ledger.notice_replacement()
            # A retry applies again under the same token, so there can be several.
            own = [sync for sync in ledger.record["syncs"] if sync["token"] == token]
            for sync in own[-1:] if job.dry_run else reversed(own):
                undoing = _Undoing(ledger, sync, job)
                if count := undoing.run():
                    changed_root = root
                    changed += count
                removed += undoing.removed
                kept += undoing.kept
            if not job.dry_run:
                prepared = {other: digest for other, digest in ledger.record["prepared"].items() if other != token}
                ledger.save({**ledger.record, "prepared": prepared})
                sweeping.sweep(ledger, thoroughly=True)
                if not prepared:
                    ledger.drop_staging()
    rescued = [kept_record.folder_for(state, kept_id) for kept_id in kept]
    return Undone(changed_root, changed, removed, kept, rescued)


def _mentions(record: FolderRecord, token: str) -> bool:
    """Whether the sync `token` was prepared, begun or applied in this record's folder."""
    pending = record["pending"]
    tokens = [*record["prepared"], *(sync["token"] for sync in record["syncs"])]
    return token in tokens or bool(pending and _mentions(pending["then"], token))


def _count(journal: apply.Journal) -> int:
    """How many files, repositories and permissions a journal changes."""
    modes = [key for key, old, new in journal.get("modes", ()) if None not in (old, new) and old != new]
    return len(journal["files"]) + len(journal["repositories"]) + len(modes)


def _wrote_nothing(sync: Sync) -> bool:
    if sync["change"]:
        return os.path.isdir(sync["change"]) and not _count(apply.read_journal(sync["change"]))
    return not sync["made"]


class _Undoing:
    """The undoing of one entry in a folder's list of syncs."""

    def __init__(self, ledger: Ledger, sync: Sync, job: Undo) -> None:
        self._ledger = ledger
        self._sync = sync
        self._job = job
        self.removed: list[Left] = []
        self.kept: list[str] = []

    def run(self) -> int:
        """Undo the sync, and return how many things that changed."""
        sync = self._sync
        record = self._ledger.record
        position = record["syncs"].index(sync)
        earlier, later = record["syncs"][:position], record["syncs"][position + 1 :]
        if sync["change"] and not os.path.isdir(sync["change"]):  # `git clean -x` removes a journal inside the folder.
            return self._only_forget({**record, "syncs": later})
        if later and not sync["change"] and not sync["made"]:
            return self._only_forget({**record, "syncs": [*earlier, *later]})
        # A later move may rely on what an aborted one wrote, even if it had nothing to write itself.
        if later and (self._job.aborted or not all(map(_wrote_nothing, later))):
            why = "Nothing was undone, because a later sync relies on it. Undo that first"
            raise self._with_kept(conflict(f"{why}: {self._ledger.root}", []))
        then: FolderRecord = {**record, "syncs": earlier, "ancestors": sync["was"]}
        # What this copy has sent since descends from the undone sync. The folder no longer does, so it is a new copy.
        if record["ancestors"].get(record["copy"]) != sync["was"].get(record["copy"]):
            then["copy"] = new_id()
        if sync["made"]:
            return self._remove_landing(sync["made"], then)
        if sync["change"]:
            return self._take_back(sync["change"], then)
        return self._only_forget(then)

    def _only_forget(self, then: FolderRecord) -> int:
        if not self._job.dry_run:
            self._ledger.save(then)
        return 0

    def _with_kept(self, refusal: AcpmuxError) -> AcpmuxError:
        """Add to a refusal the id of what the sync replaced. Restoring that is the way out of any refusal."""
        if self._sync["change"] and (entry := keeping.of_journal(self._ledger.state, self._sync["change"])):
            refusal.details["kept"] = entry.id
        return refusal

    def _name_and_keep(self, losses: Losses, digest: str = "") -> None:
        self.removed += removals.by_undo(losses)
        if not self._job.dry_run and (kept_id := keeping.keep(self._ledger, losses, "an undo", digest)):
            self.kept.append(kept_id)

    def _take_back(self, journal_folder: str, then: FolderRecord) -> int:
        ledger = self._ledger
        journal = apply.read_journal(journal_folder)
        if later := _later_changes(ledger.root, journal):
            raise self._with_kept(conflict(_CHANGED, later))
        if refusal := _refusal_for_pruned(ledger, journal_folder, dry_run=self._job.dry_run):
            raise self._with_kept(refusal)
        if not self._job.aborted:
            scan = Scan(ledger).run(ledger.latest())
            self._name_and_keep(Losses(*_before_and_after(scan.snapshot, journal), scan.gits))
        if not self._job.dry_run:
            apply.commit(ledger, apply.BACKWARDS, journal_folder, then)
        return _count(journal)

    def _remove_landing(self, digest: str, then: FolderRecord) -> int:
        """Remove a folder that the sync made, if everything in it is still as it landed, or can be rebuilt."""
        ledger = self._ledger
        root = ledger.root
        landed = ledger.snapshot(digest)
        assert landed
        for name, folder in self._job.chats.items():
            if f"{os.path.realpath(folder)}/".startswith(f"{root}/"):
                why = f"Nothing was undone, because that would remove the folder in which the chat {name} works"
                raise conflict(f"{why}. Bring the chat back or remove it, and undo again.", [])
        scan = Scan(ledger).run([{**landed, "included": landed["files"]}])
        if later := _added_since(ledger, scan, landed):
            raise conflict(_CHANGED, later)
        is_linked = os.path.isfile(f"{root}/.git")
        if not self._job.aborted:
            remaining = _without_worktree(scan.snapshot) if is_linked else empty()
            self._name_and_keep(Losses(scan.snapshot, remaining, scan.gits), digest)
        if not self._job.dry_run:
            _remove(ledger, then, scan.gits[""] if is_linked else None, landed)
        return max(1, len(landed["files"]))


def _before_and_after(now: Snapshot, journal: apply.Journal) -> tuple[Snapshot, Snapshot]:
    """The folder as it is, with the ignored files that the sync wrote, and as the undo will leave it."""
    transitions = [transition for transition in journal["files"] if transition[2] != REPOSITORY]
    before = {**now, "files": now["files"] | {path: new for path, _, new in transitions if new}}
    after = {**before, "files": with_changes(before["files"], {path: old for path, old, _ in transitions})}
    for prefix in journal["born"]:
        for name in sections_of(repository_of(now, prefix), prefix):
            after.pop(name, None)
    for prefix, changes in journal["repositories"].items():
        after |= sections_of(taken_back(repository_of(now, prefix), changes), prefix)
    return before, after


def _without_worktree(now: Snapshot) -> Snapshot:
    """What stays of a linked worktree's repository, once the worktree and its branch are gone."""
    state = repository_of(now, "")
    refs = {name: tip for name, tip in state["refs"].items() if name != _branch_made_for(state["head"])}
    return empty() | sections_of({**state, "refs": refs, "index": {}, "head": {"commit": ""}}, "")


def _refusal_for_pruned(ledger: Ledger, journal_folder: str, *, dry_run: bool) -> AcpmuxError | None:
    """A refusal if git has pruned an object that the undo needs. What the sync itself took out of git is put back
    first.
    """
    root = ledger.root
    journal = apply.read_journal(journal_folder)
    if not dry_run:
        keeping.give_back_to_git(ledger, journal_folder)
    entry = keeping.of_journal(ledger.state, journal_folder) if dry_run else None
    kept_paths = {each.path for each in entry.files if each.kind == "staged"} if entry else set()
    kept_tips = {each.tip.old for each in entry.commits} if entry else set()
    if pruned := [path for path in _pruned(root, journal) if path not in kept_paths]:
        return conflict("Nothing was undone, because git has since pruned what was staged for", pruned)
    if lost := {name: tip for name, tip in _pruned_tips(root, journal).items() if tip not in kept_tips}:
        why = "Nothing was undone, because git has since pruned commits that it would put back."
        commits = examples(sorted(set(lost.values())))
        return conflict(f"{why} Fetch {commits} from a copy that has them, and undo again. They belong to", lost)
    return None


def _later_changes(root: str, journal: apply.Journal) -> list[str]:
    """The paths that the sync wrote and that have changed since."""
    later = []
    for path, _, after in journal["files"]:
        found = None if disk.blocker(root, path) else contents.entry_at(f"{root}/{path}")
        if after != REPOSITORY and found != after and (after or found != contents.OTHER):
            later.append(path)
    for prefix, transitions in journal["repositories"].items():
        git = Git(f"{root}/{prefix}".rstrip("/"))
        parts = {
            *write_state.moved_on(git, transitions),
            *_built_on(git, transitions, journal.get("heads", {}).get(prefix)),
        }
        later += [f"{prefix}.git/{part}" for part in sorted(parts)]
    for prefix, transitions in journal["born"].items():
        later += later_work(root, prefix, transitions)
    return later


def _pruned(root: str, journal: apply.Journal) -> list[str]:
    """The paths whose earlier staged version is gone. git would write such an index entry, and then fail to commit."""
    paths = []
    for prefix, transitions in journal["repositories"].items():
        staged = [
            (entry.split(" ")[1], path)
            for path, (before, _) in transitions.get("index", {}).items()
            for entry in (before.split(",") if before else ())
            if not entry.startswith(SUBMODULE) and not {"S", "N"} & set(entry)  # Such entries need no object.
        ]
        present = set(Git(f"{root}/{prefix}".rstrip("/")).existing(blob for blob, _ in staged))
        paths += sorted({prefix + path for blob, path in staged if blob not in present})
    return paths


def _pruned_tips(root: str, journal: apply.Journal) -> dict[str, str]:
    """The refs, or a detached HEAD, that would go back to an object which is gone, each with its id."""
    lost: dict[str, str] = {}
    for prefix, transitions in journal["repositories"].items():
        pairs = {**transitions.get("refs", {}), "HEAD": transitions.get("head", {}).get("HEAD", [None, None])}
        tips = {name: old for name, (old, _) in pairs.items() if old and not old.startswith(read_state.SYMBOLIC)}
        present = set(Git(f"{root}/{prefix}".rstrip("/")).existing(tips.values()))
        lost |= {f"{prefix}.git/{name}": tip for name, tip in tips.items() if tip not in present}
    return lost


def _built_on(git: Git, transitions: write_state.Transitions, head: dict[str, str] | None) -> list[str]:
    """What is still as the sync left it, but cannot go back because a checkout now rests on it."""
    now = read_state.read_head(git, read_state.read_refs(git))
    in_use = read_state.busy_branches(git)
    parts = []
    if head and (now["HEAD"], now["commit"]) != (head["HEAD"], head["commit"]):
        in_use.add(now["HEAD"].removeprefix(read_state.SYMBOLIC))
        if transitions.keys() & {"head", "index"}:
            parts.append("HEAD")
    return parts + [name for name in transitions.get("refs", {}) if name in in_use]


def _added_since(ledger: Ledger, scan: Scan, landed: Snapshot) -> list[str]:
    """The paths that make a landed folder differ from how it arrived."""
    root = ledger.root
    later = differing(scan.snapshot["files"], landed["files"])
    later += left_behind.that_may_be_work(scan.left)
    later += [f"{prefix}.git" for prefix in set(scan.gits) ^ set(prefixes(landed))]
    later += [os.path.relpath(path, root) for path in ledger.rescued() if path.startswith(f"{root}/")]
    for prefix, git in scan.gits.items():
        parts = write_state.differences(git, repository_of(landed, prefix)) + unsynced_work(git)
        later += [f"{prefix}.git/{part}" for part in parts]
    return later


def _remove(ledger: Ledger, then: FolderRecord, worktree: Git | None, landed: Snapshot) -> None:
    with apply.uninterrupted():
        trash = f"{ledger.make_scratch(beside=True)}/staging/undone"
        disk.remove_tree(trash)
        os.makedirs(os.path.dirname(trash), exist_ok=True)
        os.rename(ledger.root, trash)
        ledger.save(then)
        if worktree:
            _forget_worktree(worktree, landed["head:"])
        disk.remove_tree(trash)


def _branch_made_for(head: dict[str, str]) -> str | None:
    """The branch that was made for a landed worktree. None if it is on a branch of the person's own, which stays."""
    branch = head["HEAD"].removeprefix(read_state.SYMBOLIC)
    return branch if branch.startswith("refs/heads/acpmux/") and head["commit"] else None


def _forget_worktree(git: Git, head: dict[str, str]) -> None:
    disk.remove_tree(git.own_folder)
    if branch := _branch_made_for(head):
        Git(git.shared_folder).run("--git-dir=.", "update-ref", "-d", branch, head["commit"])
