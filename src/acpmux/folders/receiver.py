"""The receiving side: decides where a folder lands, and leads the sync."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any

from acpmux.folders import apply, descent, disk, places, settings, shapes, snapshot, vetting
from acpmux.folders.failures import printable, refused
from acpmux.folders.git import Git
from acpmux.folders.landing import Landing
from acpmux.folders.ledger import Ledger, Record, Sync, folder_for, locked
from acpmux.folders.line import VERSION, Line
from acpmux.folders.progress import never_freed, progress
from acpmux.folders.scan import Scan
from acpmux.folders.sender import as_left
from acpmux.folders.snapshot import Snapshot
from acpmux.folders.supply import Supply
from acpmux.folders.update import Update
from acpmux.wire.errors import AcpmuxError, invalid


def receive(job: dict[str, Any], line: Line) -> dict[str, Any]:
    if (job["into"] or job["worktree"]) and not job["own_person"]:
        raise refused("Only this machine's person may choose where a folder lands")
    progress.begin("waiting for the other side")
    folder_id, name = vetting.greeting(line.hear_hello(shapes.SENDER_HELLO))
    if job["folder_id"] not in (None, folder_id):
        raise refused("The other side sent another folder than the one that was asked for", name)
    root = _place(job, folder_id, name)
    is_empty = not os.path.lexists(root) and not os.path.isdir(f"{folder_for(job['state'], root)}/snapshots")
    line.tell({"version": VERSION, "dry": job["mode"] == "dry", "empty": is_empty})
    if job["worktree"]:
        from acpmux.folders.sidetrack import Sidetrack

        return Sidetrack(job, line, root).receive()
    return Receiver(job, line, root, folder_id, name).receive()


def _place(job: dict[str, Any], folder_id: str, name: str) -> str:
    into: str | None = job["into"]
    if into:
        places.check_absolute(into)
        places.refuse_too_wide(root := os.path.realpath(os.path.normpath(into)))
        if ".git" in root.split("/"):
            raise invalid(printable(f"A folder cannot land inside .git. Choose another place: {root}"))
    else:
        known = places.known_paths(job["state"], folder_id) if job["own_person"] else []
        root = next(filter(os.path.isdir, known), known[0] if known else places.landing(name, folder_id))
    if os.path.realpath(root) != root or (os.path.lexists(root) and not os.path.isdir(root)):
        raise refused("A link or a file is where the folder would land. Move it away", root)
    return root


class Receiver:
    def __init__(self, job: dict[str, Any], line: Line, root: str, folder_id: str, name: str) -> None:
        self.job, self.line, self.root, self.folder_id, self.name = job, line, root, folder_id, name
        self.mode: str = job["mode"]
        self.left: dict[str, str] = {}

    def receive(self) -> dict[str, Any]:
        state = self.job["state"]
        progress.begin("waiting for another sync of this folder")
        with locked(state, self.root):
            self.ledger = ledger = Ledger(state, self.root)
            apply.finish(ledger)
            ledger.notice_replacement()
            is_first = not disk.names_in(self.root) and not ledger.record["ancestors"]
            try:
                result = self.land() if is_first else self.update()
            except AcpmuxError as error:
                if error.reason == "sync_conflict":
                    error.details["folder"] = self.root
                if error.reason != "sync.cut" and not ledger.record["pending"] and (is_first or self.mode != "dry"):
                    ledger.drop_staging()
                raise
            if self.mode == "apply" or (self.mode == "dry" and not ledger.record["prepared"]):
                ledger.drop_staging()
        with suppress(AcpmuxError):  # it is done, whether or not the sender hears
            self.line.tell({"ask": "done", "estimate": self.supply.estimate})
        return {"folder_id": self.folder_id, "path": self.root, "first": is_first, **result}

    def hear_offer(self) -> Supply:
        progress.begin("waiting for the other side")
        self.supply = Supply(self.line, self.ledger, self.mode, self.line.hear(shapes.OFFER))
        return self.supply

    def land(self) -> dict[str, Any]:
        landing = Landing(self.ledger)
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
        return settings.has_identity({*keys, *landed["config:"]})

    def update(self) -> dict[str, Any]:
        ledger = self.ledger
        scan = Scan(ledger).run(ledger.latest())
        supply = self.hear_offer()
        update = Update(ledger, supply, scan, is_related=ledger.record["id"] == self.folder_id)
        never_freed.append(update)
        self.left = update.plan.left
        self.note_prepared()
        update.fetch()
        if self.mode == "apply":
            supply.keep(with_ancestors=True)
            change = update.stage()
            then = self._after(change=change, made=None)
            if update.git_birth:
                then["git_birth"] = update.git_birth
            if not update.changed and self.job["alone"]:
                then["syncs"] = ledger.record["syncs"]
            if change:
                apply.commit(ledger, apply.FORWARDS, change, then)
            else:
                ledger.save(then)
            update.verify()
            ledger.sweep()
        result = update.plan.result
        digest = supply.digest if result == supply.theirs else snapshot.digest(result)
        return self._result(update.changed, digest, scan.has_identity)

    def note_prepared(self) -> None:
        """Before the bulk, so that an Undo finds the staging of a prepare that was cut."""
        record = self.ledger.record
        if self.mode == "prepare" or (self.mode == "apply" and not record["ancestors"]):
            self.supply.keep(with_ancestors=False)
            self.ledger.save({**record, "prepared": {**record["prepared"], self.job["token"]: self.supply.digest}})

    def _after(self, change: str | None, made: str | None) -> Record:
        was = self.ledger.record["ancestors"]
        sync: Sync = {"token": self.job["token"], "change": change, "made": made, "was": was}
        sync["for_move"] = not self.job["alone"]
        return self.ledger.after_sync(
            sync, self.folder_id, self.name, descent.after_applying(was, self.supply.ancestors)
        )

    def _result(self, changed: int, digest: str, has_identity: bool) -> dict[str, Any]:
        return {
            "changed": changed,
            "digest": digest,
            "left": as_left(self.left),
            "lacks_git_identity": not has_identity,
        }
