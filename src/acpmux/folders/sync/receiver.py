"""The receiving side: decides where a folder lands, and leads the sync."""

from __future__ import annotations

import itertools
import os
from contextlib import suppress
from typing import Any

from acpmux.folders import ancestry, disk, grants, own_copy, places, renames, snapshot
from acpmux.folders.failures import Changed, examples, printable, refused
from acpmux.folders.git import travelling_config
from acpmux.folders.git.plumbing import Git
from acpmux.folders.kept import keeping, removals
from acpmux.folders.ledger import FolderRecord, Ledger, Sync, folder_for, locked
from acpmux.folders.merging.outcome import Outcome
from acpmux.folders.snapshot import Snapshot
from acpmux.folders.sync import apply, messages, vetting
from acpmux.folders.sync.first_landing import FirstLanding
from acpmux.folders.sync.peer_source import PeerSource
from acpmux.folders.sync.progress import never_freed, progress
from acpmux.folders.sync.scan import Scan
from acpmux.folders.sync.sender import as_left
from acpmux.folders.sync.update import Update
from acpmux.folders.sync.worker_stream import VERSION, WorkerStream
from acpmux.git_runner import GitError
from acpmux.wire.errors import AcpmuxError, invalid


def receive(job: dict[str, Any], line: WorkerStream) -> dict[str, Any]:
    if (job["into"] or job["worktree"]) and not job["own_person"]:
        raise refused("Only this machine's person may choose where a folder lands")
    progress.begin("waiting for the other side")
    folder_id, name = vetting.greeting(line.hear_hello(messages.SENDER_HELLO))
    if job["folder_id"] not in (None, folder_id):
        raise refused("The other side sent another folder than the one that was asked for", name)
    if job["chat_folders"] is not None and not job["into"]:
        return _receive_for_chat(job, line, folder_id, name)
    root = _place(job, folder_id, name)
    renames.follow(job["state"], root)
    _greet(job, line, root)
    if job["worktree"]:
        from acpmux.folders.sync.worktree_landing import WorktreeLanding

        return WorktreeLanding(job, line, root).receive()
    return Receiver(job, line, root, folder_id, name).receive()


def _greet(job: dict[str, Any], line: WorkerStream, root: str) -> None:
    is_empty = not os.path.lexists(root) and not os.path.isdir(f"{folder_for(job['state'], root)}/snapshots")
    old_includes = grants.old_paths_at(job["state"], root)
    line.tell({"version": VERSION, "dry": job["mode"] == "dry", "empty": is_empty, "old_includes": old_includes})


def _is_blocked(root: str) -> bool:
    return os.path.realpath(root) != root or (os.path.lexists(root) and not os.path.isdir(root))


def _place(job: dict[str, Any], folder_id: str, name: str) -> str:
    into: str | None = job["into"]
    if into:
        places.check_absolute(into)
        places.refuse_too_wide(root := os.path.realpath(os.path.normpath(into)))
        if ".git" in root.split("/"):
            raise invalid(printable(f"A folder cannot land inside .git. Choose another place: {root}"))
    else:
        state = job["state"]
        known = places.known_paths(state, folder_id) if job["own_person"] else places.copies(state, name, folder_id)
        root = next(filter(os.path.isdir, known), known[0] if known else places.landing(name, folder_id))
    if _is_blocked(root):
        raise refused("A link or a file is where the folder would land. Move it away", root)
    return root


def _receive_for_chat(job: dict[str, Any], line: WorkerStream, folder_id: str, name: str) -> dict[str, Any]:
    """Lands in the first copy that suits. A place with no copy yet always does."""
    known = places.copies(job["state"], name, folder_id)
    known.sort(key=lambda root: not own_copy.is_in_use(root, job["chat_folders"]))
    others = (root for root in places.places_for_copies(name, folder_id) if root not in known)
    roots = itertools.filterfalse(_is_blocked, itertools.chain(known, others))
    _greet(job, line, root := next(roots))
    offer, warnings = None, list[str]()
    while True:
        receiver = Receiver(job, line, root, folder_id, name, offer)
        receiver.warnings += warnings
        try:
            return receiver.receive()
        except own_copy.Unsuitable as why:
            warnings.append(own_copy.passed_over(root, str(why)))
            offer, root = receiver.offer, next(roots)


class Receiver:
    def __init__(
        self,
        job: dict[str, Any],
        line: WorkerStream,
        root: str,
        folder_id: str,
        name: str,
        offer: dict[str, Any] | None = None,
    ) -> None:
        """`offer` is the sender's, if it has been heard already."""
        self.job, self.line, self.root, self.folder_id, self.name = job, line, root, folder_id, name
        self.offer = offer
        self.mode: str = job["mode"]
        self.left: dict[str, str] = {}
        self.merged: list[str] = []
        self.warnings: list[str] = []
        self._may_go_elsewhere = job["chat_folders"] is not None and not job["into"]

    def receive(self) -> dict[str, Any]:
        state = self.job["state"]
        progress.begin("waiting for another sync of this folder")
        with locked(state, self.root):
            self.ledger = ledger = Ledger(state, self.root)
            apply.finish(ledger)
            ledger.notice_replacement()
            is_first = not disk.names_in(self.root) and not ledger.record["ancestors"]
            try:
                result = self.land() if is_first else self._update_or_pass_over()
            except AcpmuxError as error:
                if error.reason == "sync_conflict":
                    error.details["folder"] = self.root
                is_shared = self.mode == "dry" and not is_first and ledger.record["prepared"]
                if error.reason != "sync.cut" and not ledger.record["pending"] and not is_shared:
                    ledger.drop_staging()
                raise
            if self.mode == "apply" or (self.mode == "dry" and not ledger.record["prepared"]):
                ledger.drop_staging()
        with suppress(AcpmuxError):  # it is done, whether or not the sender hears
            self.line.tell({"ask": "done", "estimate": self.supply.estimate})
        return {"folder_id": self.folder_id, "path": self.root, "first": is_first, **result}

    def _update_or_pass_over(self) -> dict[str, Any]:
        if not self._may_go_elsewhere:
            return self.update()
        try:
            return self.update()
        except own_copy.Unsuitable as unsuitable:
            why = str(unsuitable)
        except Changed:
            why = "it was being worked in"
        except GitError as error:
            why = f"git said: {error}"
        except AcpmuxError as error:
            if error.reason != "sync_conflict":
                raise
            paths = error.details["paths"]
            why = "its work does not merge with the arriving folder" + (f" (in {examples(paths)})" if paths else "")
        record, token = self.ledger.record, self.job["token"]
        prepared = {other: digest for other, digest in record["prepared"].items() if other != token}
        if token in record["prepared"]:
            self.ledger.save({**record, "prepared": prepared})
        if not prepared and not record["pending"]:
            self.ledger.drop_staging()
        raise own_copy.Unsuitable(why)

    def hear_offer(self) -> PeerSource:
        progress.begin("waiting for the other side")
        self.offer = self.offer or self.line.hear(messages.OFFER)
        self.supply = PeerSource(self.line, self.ledger, self.mode, self.offer)
        return self.supply

    def land(self) -> dict[str, Any]:
        landing = FirstLanding(self.ledger)
        landing.look()  # while the sender reads its own
        supply = self.hear_offer()
        self.note_prepared()
        landing.build(supply, supply.theirs)
        return self.arrive(landing.tree, supply.theirs, supply.digest)

    def arrive(self, tree: str, landed: Snapshot, digest: str) -> dict[str, Any]:
        has_identity = "head:" not in landed or self._has_identity(landed)
        if self.mode == "apply":
            self.supply.keep(with_ancestors=True)
            self.ledger.keep(digest, landed)
            then = self._after(change=None, made=digest)
            then["birth"], then["git_birth"] = disk.birth_of(tree), disk.git_birth_of(tree)
            apply.commit(self.ledger, apply.ARRIVAL, tree, then)
        return self._result(len(landed["files"]), digest, has_identity)

    def _has_identity(self, landed: Snapshot) -> bool:
        keys = Git(self.ledger.folder).run("config", "--list", "--name-only").split()
        return travelling_config.has_identity({*keys, *landed["config:"]})

    def update(self) -> dict[str, Any]:
        ledger = self.ledger
        scan = Scan(ledger).run(ledger.latest())
        supply = self.hear_offer()
        outcome = Outcome(person_receives=self.job["own_person"])
        for_chat = self._may_go_elsewhere or not self.job["alone"]
        is_related = ledger.record["id"] == self.folder_id
        update = Update(ledger, supply, scan, outcome, is_related=is_related, for_chat=for_chat)
        never_freed.append(update)
        if self._may_go_elsewhere:
            in_use = own_copy.is_in_use(self.root, self.job["chat_folders"])
            own_copy.check(scan, update.plan.result, supply.theirs, in_use=in_use)
        self.left, self.merged = outcome.left, outcome.merged
        self.note_prepared()
        update.fetch()
        removed = removals.by_sync(ledger, scan.snapshot, update.plan.result, scan.gits, supply, outcome.renamed)
        kept = None
        if self.mode == "apply":
            supply.keep(with_ancestors=True)
            change = update.stage()
            then = self._after(change=change, made=None)
            if update.git_birth:
                then["git_birth"] = update.git_birth
            if not update.changed and self.job["alone"]:
                then["syncs"] = ledger.record["syncs"]
            if change:
                kept = keeping.before_sync(ledger, scan.snapshot, update.plan.result, scan.gits, change)
                apply.commit(ledger, apply.FORWARDS, change, then)
            else:
                ledger.save(then)
            update.verify()
            ledger.sweep(thoroughly=bool(removed))  # so that no text of a deleted file lingers
        result = update.plan.result
        digest = supply.digest if result == supply.theirs else snapshot.digest(result)
        return self._result(update.changed, digest, scan.has_identity) | {"removed": removed, "kept": kept}

    def note_prepared(self) -> None:
        """Before the bulk, so that an Undo finds the staging of a prepare that was cut."""
        record = self.ledger.record
        if self.mode == "prepare" or (self.mode == "apply" and not record["ancestors"]):
            self.supply.keep(with_ancestors=False)
            self.ledger.save({**record, "prepared": {**record["prepared"], self.job["token"]: self.supply.digest}})

    def _after(self, change: str | None, made: str | None) -> FolderRecord:
        was = self.ledger.record["ancestors"]
        sync: Sync = {"token": self.job["token"], "change": change, "made": made, "was": was}
        return self.ledger.after_sync(
            sync, self.folder_id, self.name, ancestry.after_applying(was, self.supply.ancestors)
        )

    def _result(self, changed: int, digest: str, has_identity: bool) -> dict[str, Any]:
        return {
            "changed": changed,
            "digest": digest,
            "left": as_left(self.left),
            "lacks_git_identity": not has_identity,
            "merged": self.merged,
            "warnings": self.warnings + self.supply.warnings,
        }
