"""The sending side: takes a snapshot, stamps it, and then answers the receiver's questions about it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress

from acpmux.folders import ancestry, disk, renames, snapshot
from acpmux.folders.cleanup import still_saved
from acpmux.folders.failures import printable, refused
from acpmux.folders.git import filters, hooks, lfs, read_state
from acpmux.folders.git.plumbing import Git
from acpmux.folders.kept import sweeping
from acpmux.folders.ledger import Ledger, locked, secret_name, short_hash
from acpmux.folders.merging import settled
from acpmux.folders.places import refuse_too_wide
from acpmux.folders.snapshot import Snapshot, blob_of, repository_of
from acpmux.folders.sync import apply, contents, left_behind
from acpmux.folders.sync.blobs import Blobs, objects
from acpmux.folders.sync.packing import Packer
from acpmux.folders.sync.progress import never_freed, progress
from acpmux.folders.sync.protocol import messages, vetting
from acpmux.folders.sync.protocol.worker_stream import VERSION, Responder, WorkerStream
from acpmux.folders.sync.scan import Scan
from acpmux.folders.worker.job import Send, Sent
from acpmux.git_runner import GitError
from acpmux.wire.errors import invalid


def send(job: Send, stream: WorkerStream) -> Sent:
    """Do a Send job."""
    root = os.path.realpath(job.folder)
    refuse_too_wide(root)
    if not os.path.isdir(root):
        raise invalid(printable(f"There is no such folder: {root}"))
    renames.follow(job.state, root)
    with Packer() as packer:
        # Release the lock before waiting for the receiver, which takes its own. Two syncs that cross would deadlock.
        with locked(job.state, root):
            sender = _Sender(Ledger(job.state, root), stream, packer)
            offer = sender.make_offer(job)
        never_freed.append(sender)
        return sender.serve(offer)


class _Sender:
    """One sync, as the sender sees it. The folder's lock is needed until `make_offer` has returned."""

    def __init__(self, ledger: Ledger, stream: WorkerStream, packer: Packer) -> None:
        self._ledger = ledger
        self._stream = stream
        self._packer = packer
        apply.finish(ledger)
        ledger.notice_replacement()
        self._id = ledger.record["id"] or secret_name(ledger.state, ledger.root)
        self._blobs = Blobs(ledger.texts, ledger.folder)
        self._needs: dict[str, list[str]] = {}
        self._hello: messages.ReceiverHello | None = None
        self._lfs_there: set[str] = set()
        """The LFS objects of this folder that the receiver has, as far as is known."""

    def make_offer(self, job: Send) -> messages.Offer:
        """Say hello and scan the folder. Unless this is a dry run, record the snapshot as an ancestor."""
        ledger = self._ledger
        record = ledger.record
        name = os.fsdecode(os.fsencode(record["name"])[:180])
        self._stream.send(messages.SenderHello(version=VERSION, id=self._id, name=name))
        self._scan = Scan(ledger)  # This comes after the hello, which the receiver is waiting for.
        before = ledger.latest()
        grants = self._scan.grants
        self._withheld = grants.withheld_from(job.to, lambda: self._their_hello()["old_includes"])
        deleted = grants.deleted(self._withheld)
        self._scan.run(before, job.includes, None if before else self._start_early, self._withheld)
        self._scan.note_hidden(before)
        ours = self._scan.snapshot
        for path in deleted:  # An earlier snapshot may have hidden the file from another machine, but now it is gone.
            ours["hidden"].pop(path, None)
        if dropped := snapshot.dropped_since(before, ours):
            ours["dropped"] = dropped
        same = [digest for digest in ancestry.latest(record["ancestors"]) if ledger.snapshot(digest) == ours]
        self._digest = same[0] if same else snapshot.digest(ours)
        ancestors = ancestry.after_sending(record["ancestors"], record["copy"], self._digest)
        included = grants.offer(ours, deleted, [job.to, job.sender], ancestors)
        if not self._their_hello()["dry"]:
            grants.save()
            if ancestors != record["ancestors"]:
                self._keep_texts(before[0]["files"] if before else {})
                ledger.keep(self._digest, ours)
                ledger.save({**record, "id": self._id, "name": name, "ancestors": ancestors})
                sweeping.sweep(ledger)
        return {
            "digest": self._digest,
            "ancestors": ancestors,
            "size": self._scan.size,
            "included": included,
            "filters": filters.offered(ledger.root, ours, self._scan.gits),
        }

    def _their_hello(self) -> messages.ReceiverHello:
        """The receiver's hello. It is read when it is first needed, so that the scan does not wait for it."""
        if self._hello is None:
            self._hello = self._stream.receive_hello(messages.ReceiverHello)
        return self._hello

    def _start_early(self, git: Git, state: Snapshot) -> None:
        """For a first landing, pack the history while the files are being read."""
        hello = self._their_hello()
        if hello["empty"] and not hello["dry"]:
            self._needs[""] = read_state.needs(git, state)
            self._packer.start_whole(git, self._needs[""], self._ledger.folder)

    def _keep_texts(self, before: dict[str, str]) -> None:
        """Store the changed text files that git lacks, since a later merge needs them as its ancestor."""
        ours = self._scan.snapshot
        index = ours.get("index:", {})
        for path in snapshot.differing(before or index, ours["files"]):
            entry = ours["files"].get(path)
            if entry and entry != before.get(path) and snapshot.indexed_in(ours, path) is None:
                blob = blob_of(entry)
                with suppress(OSError):  # Without the text, two edits only conflict instead of merging.
                    if not self._blobs.find(blob):
                        self._blobs.add_file(blob, f"{self._ledger.root}/{path}", only_text=True)

    def serve(self, offer: messages.Offer) -> Sent:
        """Send the offer, and serve the receiver's requests until it is done."""
        self._stream.send(offer)
        responder = Responder(self._stream)
        responder.on_question(messages.SNAPSHOT, self._answer_snapshot)
        responder.on_question(messages.NEEDS, self._answer_needs)
        responder.on_question(messages.STORED, self._answer_stored)
        responder.on_question(messages.DESCENDS, self._answer_descends)
        responder.on_question(messages.SETTLED, self._answer_settled)
        responder.on_question(messages.REACHES, self._answer_reaches)
        responder.on_question(messages.MEASURE, self._answer_measure)
        responder.on_request(messages.PACK, self._send_pack)
        responder.on_request(messages.BLOBS, self._send_blobs)
        responder.on_request(messages.LFS, self._send_lfs)
        done = responder.serve_until(messages.DONE)
        return self._result(done["estimate"])

    def _result(self, estimate: int) -> Sent:
        if not self._their_hello()["dry"]:
            lfs.note_carried(self._ledger, self._lfs_there)
        left = dict(self._scan.left)
        for prefix, git in self._scan.gits.items():
            left |= {prefix + path: reason for path, reason in hooks.staying(git).items()}
        return Sent(self._id, self._stream.bytes_sent + estimate, left_behind.rows(left))

    def _snapshot_with(self, digest: str) -> Snapshot | None:
        if not vetting.is_token(digest):
            raise refused("The other side named a snapshot that cannot exist")
        return self._scan.snapshot if digest == self._digest else self._ledger.snapshot(digest)

    def _answer_snapshot(self, asked: messages.AskSnapshot) -> messages.SnapshotDelta:
        wanted = self._snapshot_with(asked["digest"])
        if wanted is None:
            return {"start": None, "delta": None}
        for digest in asked["known"]:
            if start := self._snapshot_with(digest):
                return {"start": digest, "delta": snapshot.delta(start, wanted)}
        return {"start": None, "delta": snapshot.delta({}, wanted)}

    def _git(self, prefix: str) -> Git:
        if prefix not in self._scan.gits:
            raise refused("The other side asked about a repository that is not part of the folder")
        return self._scan.gits[prefix]

    def _needs_of(self, prefix: str) -> list[str]:
        if prefix not in self._needs:
            self._needs[prefix] = read_state.needs(self._scan.gits[prefix], repository_of(self._scan.snapshot, prefix))
        return self._needs[prefix]

    def _answer_needs(self, asked: messages.InRepository) -> messages.Needs:
        git = self._git(asked["prefix"])
        shallow = os.fsdecode(disk.read_or_none(f"{git.shared_folder}/shallow") or b"").split()
        key = secret_name(self._ledger.state, git.shared_folder)
        stored = lfs.Store(git).ids()
        self._lfs_there.update(stored)  # They count as there until the receiver says that it lacks one.
        return {"needs": self._needs_of(asked["prefix"]), "shallow": shallow, "key": key, "lfs": stored}

    def _lfs_files(self, asked: messages.AskLfs) -> dict[str, str]:
        """Of the LFS objects that the receiver lacks, the paths of those that the travelling history points at."""
        if not asked["lfs"]:
            return {}
        prefix = asked["prefix"]
        store = lfs.Store(self._git(prefix))
        needed = store.needed_by(self._needs_of(prefix), f"{self._ledger.folder}/lfs-{short_hash(prefix)}")
        wanted = needed.intersection(asked["lfs"])
        return {oid: store.path(oid) for oid in wanted.difference(store.lacking(wanted))}

    def _send_lfs(self, asked: messages.AskLfs) -> None:
        progress.begin("sending LFS objects")
        files = self._lfs_files(asked)
        self._lfs_there -= set(asked["lfs"]) - files.keys()
        lfs.send(self._stream, files)

    def _answer_stored(self, asked: messages.InRepository) -> dict[str, str]:
        return filters.stored_versions(self._git(asked["prefix"]))

    def _answer_descends(self, asked: messages.AskDescends) -> bool:
        git = self._git(asked["prefix"])
        head = self._scan.snapshot[f"head:{asked['prefix']}"]["commit"]
        return git.succeeds("merge-base", "--is-ancestor", asked["old"], head)

    def _answer_settled(self, asked: messages.AskSettled) -> messages.FoundSettled:
        found = settled.find(self._ledger, asked["ancestors"], asked["seen"], by_receiver=False)
        if not found:
            return {"landing": None}
        return {
            "landing": {
                "own": found.own,
                "far": found.far,
                "commit": found.commit,
                "is_merged": found.is_merged,
                "is_removed": found.is_removed,
                "by_receiver": found.by_receiver,
            }
        }

    def _answer_reaches(self, asked: messages.AskReaches) -> list[str]:
        git = self._git(asked["prefix"])
        own = set(asked["tips"]).intersection(self._needs_of(asked["prefix"]))
        return sorted(still_saved.reached(git, own, asked["known"], asked["commits"], asked["blobs"]))

    def _range(self, asked: messages.HistoryRange) -> tuple[Git, list[str], list[str]]:
        """The repository, the wanted tips, and those of the receiver's tips that are here too."""
        git = self._git(asked["prefix"])
        if not set(asked["wants"]) <= set(self._needs_of(asked["prefix"])):
            raise refused("The other side asked for an object that is not part of the folder")
        return git, asked["wants"], git.existing(asked["haves"])

    def _answer_measure(self, asked: messages.AskMeasure) -> messages.Sizes:
        file_bytes = 0
        for path in self._paths(asked["blobs"]).values():
            with suppress(OSError):
                file_bytes += os.lstat(path).st_size
        history_bytes = 0
        for history in asked["packs"]:
            if history["wants"]:
                history_bytes += self._packer.measure(*self._range(history))
            history_bytes += sum(map(os.path.getsize, self._lfs_files(history).values()))
        return {"blobs": file_bytes, "packs": history_bytes}

    def _send_pack(self, asked: messages.AskPack) -> None:
        progress.begin("sending history")
        git, wants, haves = self._range(asked)
        if asked["whole"]:
            self._packer.send_whole(self._stream, git, wants, self._ledger.folder)
        else:
            self._packer.send_thin(self._stream, git, wants, haves, asked["shallow"])
        self._stream.flush()

    def _paths(self, blobs: list[str]) -> dict[str, str]:
        """For each of the blobs that is a file of the folder now, the absolute path of such a file."""
        paths = snapshot.paths_with(self._scan.snapshot["files"], blobs)
        return {blob: f"{self._ledger.root}/{path}" for blob, path in paths.items()}

    def _send_blobs(self, asked: messages.AskBlobs) -> None:
        """Send each blob as a run that opens with its id and size, and then an empty run. A lost blob is left out."""
        progress.begin("sending files")
        blobs = asked["blobs"]
        paths = self._paths(blobs)
        if self._withheld and len(paths) < len(blobs):
            private = self._withheld_blobs() - paths.keys()
            blobs = [blob for blob in blobs if blob not in private]
        not_in_files = []
        for blob in blobs:
            path = self._blobs.text(blob) or paths.get(blob)
            if not path:
                not_in_files.append(blob)
                continue
            with suppress(FileNotFoundError, NotADirectoryError):
                self._send_blob(blob, *contents.contents_of(path))
        # A merge also asks for the ancestor's versions, which git may still have.
        if not_in_files and (base := self._snapshot_with(asked["base"] or self._digest)):
            wanted = set(not_in_files) & set(map(blob_of, base["files"].values()))
            for git in self._scan.gits.values():
                with suppress(GitError):
                    for blob, size, chunks in objects(git, wanted):
                        self._send_blob(blob, size, chunks)
        self._stream.send_run([])
        self._stream.flush()

    def _withheld_blobs(self) -> set[str]:
        """Every known version of the files that the receiver may not have.

        Ancestors travel, so the receiver can know the id of such a version, and ask for it.
        """
        stored = filter(None, map(self._ledger.snapshot, self._ledger.digests()))
        return {blob_of(old["files"][path]) for old in stored for path in self._withheld if path in old["files"]}

    def _send_blob(self, blob: str, size: int, chunks: Iterator[bytes]) -> None:
        def run() -> Iterator[bytes]:
            yield f"{blob} {size}".encode()
            with suppress(OSError):  # The receiver notices that the run is shorter than its size.
                for chunk in chunks:
                    progress.done += len(chunk)
                    yield chunk

        self._stream.send_run(run(), compress=True)
