"""The sending side: takes a snapshot, stamps it, and then answers the receiver's questions about it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from acpmux.folders import ancestry, disk, renames, snapshot
from acpmux.folders.cleanup import still_saved
from acpmux.folders.failures import printable, refused
from acpmux.folders.git import filters, hooks, lfs, read_state
from acpmux.folders.git.plumbing import Git
from acpmux.folders.ledger import Ledger, locked, secret_name, short_hash
from acpmux.folders.merging import settled
from acpmux.folders.places import refuse_too_wide
from acpmux.folders.snapshot import Snapshot, blob_of, repository_of
from acpmux.folders.sync import apply, contents, messages, vetting
from acpmux.folders.sync.blobs import Blobs, objects
from acpmux.folders.sync.packing import Packer
from acpmux.folders.sync.progress import never_freed, progress
from acpmux.folders.sync.scan import Scan
from acpmux.folders.sync.worker_stream import VERSION, WorkerStream
from acpmux.git_runner import GitError
from acpmux.wire.errors import invalid

_MOST_LEFT = 1000


def send(job: dict[str, Any], line: WorkerStream) -> dict[str, Any]:
    refuse_too_wide(root := os.path.realpath(job["folder"]))
    if not os.path.isdir(root):
        raise invalid(printable(f"There is no such folder: {root}"))
    renames.follow(job["state"], root)
    with Packer() as packer:
        # The lock is not held while the receiver waits for its own, or two syncs that cross would deadlock.
        with locked(job["state"], root):
            sender = _Sender(Ledger(job["state"], root), line, packer)
            sender.offer(job["includes"], job["to"], job["sender"])
        never_freed.append(sender)
        return sender.serve()


def as_left(left: dict[str, str]) -> list[dict[str, str]]:
    rows = [{"path": printable(path), "reason": printable(reason)} for path, reason in sorted(left.items())]
    if len(rows) > _MOST_LEFT:
        rows.sort(key=lambda row: row["reason"] == "can be rebuilt")
        rows[_MOST_LEFT:] = [{"path": ".", "reason": f"{len(rows) - _MOST_LEFT:,} more paths stayed behind"}]
    return rows


class _Sender:
    def __init__(self, ledger: Ledger, line: WorkerStream, packer: Packer) -> None:
        self._ledger, self._line, self._packer = ledger, line, packer
        apply.finish(ledger)
        ledger.notice_replacement()
        self._id = ledger.record["id"] or secret_name(ledger.state, ledger.root)
        self._blobs = Blobs(ledger.texts, ledger.folder)
        self._needs: dict[str, list[str]] = {}
        self._peer: dict[str, Any] = {}
        self._lfs_there: set[str] = set()

    def offer(self, includes: list[str], to: str, sender: str) -> None:
        """`to` and `sender` are the ids of the two daemons."""
        ledger, record = self._ledger, self._ledger.record
        name = os.fsdecode(os.fsencode(record["name"])[:180])
        self._line.tell({"version": VERSION, "id": self._id, "name": name})
        self._scan = Scan(ledger)  # only now, since the receiver waits to be told
        before = ledger.latest()
        grants = self._scan.grants
        self._withheld = grants.withheld_from(to, lambda: self._greeted()["old_includes"])
        deleted = grants.deleted(self._withheld)
        self._scan.run(before, includes, None if before else self._start_early, self._withheld)
        self._scan.note_hidden(before)
        ours = self._scan.snapshot
        for path in deleted:  # an earlier snapshot may have hidden it from another machine, but now it is gone
            ours["hidden"].pop(path, None)
        if dropped := snapshot.dropped_since(before, ours):
            ours["dropped"] = dropped
        same = [digest for digest in ancestry.latest(record["ancestors"]) if ledger.snapshot(digest) == ours]
        self._digest = same[0] if same else snapshot.digest(ours)
        ancestors = ancestry.after_sending(record["ancestors"], record["copy"], self._digest)
        included = grants.offer(ours, deleted, [to, sender], ancestors)
        if not self._greeted()["dry"]:
            grants.save()
        if not self._greeted()["dry"] and ancestors != record["ancestors"]:
            self._keep_texts(before[0]["files"] if before else {})
            ledger.keep(self._digest, ours)
            ledger.save({**record, "id": self._id, "name": name, "ancestors": ancestors})
            ledger.sweep()
        self._offer = {"digest": self._digest, "ancestors": ancestors, "size": self._scan.size}
        self._offer |= {"included": included, "filters": filters.offered(ledger.root, ours, self._scan.gits)}

    def _greeted(self) -> dict[str, Any]:
        if not self._peer:
            self._peer = self._line.hear_hello(messages.RECEIVER_HELLO)
        return self._peer

    def _start_early(self, git: Git, state: Snapshot) -> None:
        """For a first landing, pack the history while the files are being read."""
        if self._greeted()["empty"] and not self._greeted()["dry"]:
            self._needs[""] = read_state.needs(git, state)
            self._packer.start_whole(git, self._needs[""], self._ledger.folder)

    def _keep_texts(self, before: dict[str, str]) -> None:
        ours = self._scan.snapshot
        index = ours.get("index:", {})
        for path in snapshot.differing(before or index, ours["files"]):
            entry = ours["files"].get(path)
            if entry and entry != before.get(path) and snapshot.indexed_in(ours, path) is None:
                with suppress(OSError):  # without it, two edits conflict instead of merging
                    if not self._blobs.find(blob := blob_of(entry)):
                        self._blobs.add_file(blob, f"{self._ledger.root}/{path}", only_text=True)

    def serve(self) -> dict[str, Any]:
        line = self._line
        line.tell(self._offer)
        answers = {
            "snapshot": self._snapshot,
            "needs": self._tell_needs,
            "descends": self._tell_descent,
            "settled": self._tell_settled,
            "reaches": self._tell_reach,
            "measure": self._measure,
            "pack": self._pack,
            "blobs": self._pour_blobs,
            "lfs": self._pour_lfs,
            "stored": self._tell_stored,
        }
        while True:
            progress.doing = "waiting for the other side"
            if (question := (asked := line.hear(messages.is_question))["ask"]) == "done":
                return self._result(asked["estimate"])
            answers[question](asked)

    def _result(self, estimate: int) -> dict[str, Any]:
        if not self._greeted()["dry"]:
            lfs.note_carried(self._ledger, self._lfs_there)
        left = dict(self._scan.left)
        for prefix, git in self._scan.gits.items():
            left |= {prefix + path: reason for path, reason in hooks.staying(git).items()}
        return {"folder_id": self._id, "bytes_sent": self._line.sent + estimate, "left": as_left(left)}

    def _stored(self, digest: str) -> Snapshot | None:
        if not vetting.is_token(digest):
            raise refused("The other side named a snapshot that cannot exist")
        return self._scan.snapshot if digest == self._digest else self._ledger.snapshot(digest)

    def _snapshot(self, asked: dict[str, Any]) -> None:
        if (wanted := self._stored(asked["digest"])) is None:
            self._line.tell(None)
            return
        start = next((digest for digest in asked["known"] if self._stored(digest)), None)
        self._line.tell({"start": start, "delta": snapshot.delta((start and self._stored(start)) or {}, wanted)})

    def _git(self, prefix: str) -> Git:
        if prefix not in self._scan.gits:
            raise refused("The other side asked about a repository that is not part of the folder")
        return self._scan.gits[prefix]

    def _needs_of(self, prefix: str) -> list[str]:
        if prefix not in self._needs:
            self._needs[prefix] = read_state.needs(self._scan.gits[prefix], repository_of(self._scan.snapshot, prefix))
        return self._needs[prefix]

    def _tell_needs(self, asked: dict[str, Any]) -> None:
        git = self._git(asked["prefix"])
        shallow = os.fsdecode(disk.read_or_none(f"{git.shared_folder}/shallow") or b"").split()
        key = secret_name(self._ledger.state, git.shared_folder)
        self._lfs_there.update(stored := lfs.Store(git).ids())  # until the receiver says that it lacks one
        self._line.tell({"needs": self._needs_of(asked["prefix"]), "shallow": shallow, "key": key, "lfs": stored})

    def _lfs_files(self, asked: dict[str, Any]) -> dict[str, str]:
        """Of the LFS objects that the receiver lacks, the paths of those that the travelling history points at."""
        if not asked["lfs"]:
            return {}
        store = lfs.Store(self._git(prefix := asked["prefix"]))
        needed = store.needed_by(self._needs_of(prefix), f"{self._ledger.folder}/lfs-{short_hash(prefix)}")
        wanted = needed.intersection(asked["lfs"])
        return {oid: store.path(oid) for oid in wanted.difference(store.lacking(wanted))}

    def _pour_lfs(self, asked: dict[str, Any]) -> None:
        progress.begin("sending LFS objects")
        files = self._lfs_files(asked)
        self._lfs_there -= set(asked["lfs"]) - files.keys()
        lfs.pour(self._line, files)

    def _tell_stored(self, asked: dict[str, Any]) -> None:
        self._line.tell(filters.stored_versions(self._git(asked["prefix"])))

    def _tell_descent(self, asked: dict[str, Any]) -> None:
        prefix, [old] = asked["prefix"], vetting.object_ids([asked["old"]])
        git, new = self._git(prefix), self._scan.snapshot[f"head:{prefix}"]["commit"]
        self._line.tell(git.succeeds("merge-base", "--is-ancestor", old, new))

    def _tell_settled(self, asked: dict[str, Any]) -> None:
        found = settled.find(self._ledger, asked["ancestors"], asked["seen"], by_receiver=False)
        self._line.tell(found._asdict() if found else None)

    def _tell_reach(self, asked: dict[str, Any]) -> None:
        """For a dry run, which fetches no history."""
        git = self._git(asked["prefix"])
        tips, known, commits, blobs = (vetting.object_ids(asked[key]) for key in ("tips", "known", "commits", "blobs"))
        own = set(tips).intersection(self._needs_of(asked["prefix"]))
        self._line.tell(sorted(still_saved.reached(git, own, known, commits, blobs)))

    def _range(self, asked: dict[str, Any]) -> tuple[Git, list[str], list[str]]:
        git, wants = self._git(asked["prefix"]), vetting.object_ids(asked["wants"])
        if not set(wants) <= set(self._needs_of(asked["prefix"])):
            raise refused("The other side asked for an object that is not part of the folder")
        return git, wants, git.existing(vetting.object_ids(asked["haves"]))

    def _measure(self, asked: dict[str, Any]) -> None:
        sizes = []
        for path in self._paths(vetting.object_ids(asked["blobs"])).values():
            with suppress(OSError):
                sizes.append(os.lstat(path).st_size)
        packs = sum(self._packer.measure(*self._range(each)) for each in asked["packs"] if each["wants"])
        packs += sum(os.path.getsize(path) for each in asked["packs"] for path in self._lfs_files(each).values())
        self._line.tell({"blobs": sum(sizes), "packs": packs})

    def _pack(self, asked: dict[str, Any]) -> None:
        progress.begin("sending history")
        git, wants, haves = self._range(asked)
        if asked["whole"]:
            self._packer.pour_whole(self._line, git, wants, self._ledger.folder)
        else:
            self._packer.pour_thin(self._line, git, wants, haves, vetting.object_ids(asked["shallow"]))
        self._line.flush()

    def _paths(self, blobs: list[str]) -> dict[str, str]:
        paths = snapshot.paths_with(self._scan.snapshot["files"], blobs)
        return {blob: f"{self._ledger.root}/{path}" for blob, path in paths.items()}

    def _pour_blobs(self, asked: dict[str, Any]) -> None:
        """Each is a run that opens with its id and size. One that is gone is left out; an empty run ends them."""
        progress.begin("sending files")
        elsewhere, paths = [], self._paths(blobs := vetting.object_ids(asked["blobs"]))
        if self._withheld and len(paths) < len(blobs):
            private = self._withheld_blobs() - paths.keys()
            blobs = [blob for blob in blobs if blob not in private]
        for blob in blobs:
            if not (path := self._blobs.text(blob) or paths.get(blob)):
                elsewhere.append(blob)
                continue
            with suppress(FileNotFoundError, NotADirectoryError):
                self._pour(blob, *contents.contents_of(path))
        if elsewhere and (base := self._stored(asked["base"] or self._digest)):  # for a merge
            wanted = set(elsewhere) & set(map(blob_of, base["files"].values()))
            for git in self._scan.gits.values():
                with suppress(GitError):
                    for blob, size, chunks in objects(git, wanted):
                        self._pour(blob, size, chunks)
        self._line.pour([])
        self._line.flush()

    def _withheld_blobs(self) -> set[str]:
        """Ancestors travel, so the receiver can know the id of a file that it may not have, and ask for that."""
        stored = filter(None, map(self._ledger.snapshot, self._ledger.digests()))
        return {blob_of(each["files"][path]) for each in stored for path in self._withheld if path in each["files"]}

    def _pour(self, blob: str, size: int, chunks: Iterator[bytes]) -> None:
        def run() -> Iterator[bytes]:
            yield f"{blob} {size}".encode()
            with suppress(OSError):  # the receiver sees that it is short
                for chunk in chunks:
                    progress.done += len(chunk)
                    yield chunk

        self._line.pour(run(), squeeze=True)
