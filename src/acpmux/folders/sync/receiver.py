"""The receiving side of a sync, once the place is chosen. The receiver leads, and the sender only replies."""

from __future__ import annotations

from contextlib import suppress

from acpmux.folders import ancestry, disk, own_copy, snapshot
from acpmux.folders.failures import Changed, examples
from acpmux.folders.git import travelling_config
from acpmux.folders.git.plumbing import Git
from acpmux.folders.kept import keeping, removals, sweeping
from acpmux.folders.ledger import FolderRecord, Ledger, Sync, locked
from acpmux.folders.merging.outcome import Outcome
from acpmux.folders.snapshot import Snapshot
from acpmux.folders.sync import apply, left_behind
from acpmux.folders.sync.first_landing import FirstLanding
from acpmux.folders.sync.peer_source import PeerSource
from acpmux.folders.sync.progress import never_freed, progress
from acpmux.folders.sync.protocol import messages
from acpmux.folders.sync.protocol.worker_stream import WorkerStream
from acpmux.folders.sync.scan import Scan
from acpmux.folders.sync.update import Update
from acpmux.folders.worker.job import Left, Receive, Received
from acpmux.git_runner import GitError
from acpmux.wire.errors import AcpmuxError


class Receiver:
    """Receives one folder at `root`: as a first landing if nothing is there, and otherwise as an update."""

    def __init__(
        self,
        job: Receive,
        stream: WorkerStream,
        root: str,
        folder_id: str,
        name: str,
        offer: messages.Offer | None = None,
    ) -> None:
        """Pass `offer` if the sender's offer was already read, in an attempt at another place."""
        self.job = job
        self.stream = stream
        self.root = root
        self.folder_id = folder_id
        self.name = name
        self.offer = offer
        self.mode = job.mode
        self.left: dict[str, str] = {}
        self.merged: list[str] = []
        self.warnings: list[str] = []
        self.worktree_of: str | None = None
        self._may_go_elsewhere = job.chat_folders is not None and not job.into

    def receive(self) -> Received:
        """Run the sync. Raises `own_copy.Unsuitable` if an arriving chat should get another copy than this one."""
        state = self.job.state
        progress.begin("waiting for another sync of this folder")
        with locked(state, self.root):
            self.ledger = ledger = Ledger(state, self.root)
            apply.finish(ledger)
            ledger.notice_replacement()
            self._is_first = not disk.names_in(self.root) and not ledger.record["ancestors"]
            try:
                result = self.land() if self._is_first else self._update_or_pass_over()
            except AcpmuxError as error:
                if error.reason == "sync_conflict":
                    error.details["folder"] = self.root
                # Staging stays for a retry after a cut, for an unfinished apply, and for another sync's prepare.
                is_shared = self.mode == "dry" and not self._is_first and ledger.record["prepared"]
                if error.reason != "sync.cut" and not ledger.record["pending"] and not is_shared:
                    ledger.drop_staging()
                raise
            if self.mode == "apply" or (self.mode == "dry" and not ledger.record["prepared"]):
                ledger.drop_staging()
        with suppress(AcpmuxError):  # The sync is done, whether or not the sender learns that.
            self.stream.request(messages.DONE, messages.Done(estimate=self.peer.estimate))
        return result

    def _update_or_pass_over(self) -> Received:
        """Update the folder. If the sync may land elsewhere, whatever stands in its way here becomes `Unsuitable`."""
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
            why = "its work does not merge with the arriving folder"
            if error.details["paths"]:
                why += f" (in {examples(error.details['paths'])})"
        record = self.ledger.record
        token = self.job.token
        prepared = {other: digest for other, digest in record["prepared"].items() if other != token}
        if token in record["prepared"]:
            self.ledger.save({**record, "prepared": prepared})
        if not prepared and not record["pending"]:
            self.ledger.drop_staging()
        raise own_copy.Unsuitable(why)

    def receive_offer(self) -> PeerSource:
        progress.begin("waiting for the other side")
        self.offer = self.offer or self.stream.receive(messages.Offer)
        self.peer = PeerSource(self.stream, self.ledger, self.mode, self.offer)
        return self.peer

    def land(self) -> Received:
        """Build the folder in staging, since this machine has no copy yet."""
        landing = FirstLanding(self.ledger)
        landing.look()  # This overlaps with the sender's scan.
        peer = self.receive_offer()
        self.note_prepared()
        landing.build(peer, peer.theirs)
        return self.arrive(landing.tree, peer.theirs, peer.digest)

    def arrive(self, tree: str, landed: Snapshot, digest: str) -> Received:
        """Finish a first landing. An apply moves the staged `tree`, whose snapshot is `landed`, into place."""
        has_identity = "head:" not in landed or self._has_identity(landed)
        if self.mode == "apply":
            self.peer.keep(with_ancestors=True)
            self.ledger.keep(digest, landed)
            then = self._record_after(journal_folder=None, made=digest)
            then["birth"] = disk.creation_id(tree)
            then["git_birth"] = disk.git_creation_id(tree)
            apply.commit(self.ledger, apply.ARRIVAL, tree, then)
        return self._result(len(landed["files"]), digest, has_identity, removed=[], kept=None)

    def _has_identity(self, landed: Snapshot) -> bool:
        """Whether git will have a name and an address to commit with in the landed repository."""
        keys = Git(self.ledger.folder).run("config", "--list", "--name-only").split()
        return travelling_config.has_identity({*keys, *landed["config:"]})

    def update(self) -> Received:
        """Merge the sender's folder into the copy that is here."""
        ledger = self.ledger
        scan = Scan(ledger).run(ledger.latest())
        peer = self.receive_offer()
        outcome = Outcome(person_receives=self.job.own_person)
        for_chat = self._may_go_elsewhere or not self.job.alone
        is_related = ledger.record["id"] == self.folder_id
        update = Update(ledger, peer, scan, outcome, is_related=is_related, for_chat=for_chat)
        never_freed.append(update)
        if self._may_go_elsewhere:
            in_use = own_copy.is_in_use(self.root, self.job.chat_folders or [])
            own_copy.check(scan, update.plan.result, peer.theirs, in_use=in_use)
        self.left = outcome.left
        self.merged = outcome.merged
        self.note_prepared()
        update.fetch()
        removed = removals.by_sync(ledger, scan.snapshot, update.plan.result, scan.gits, peer, outcome.renamed)
        kept = None
        if self.mode == "apply":
            peer.keep(with_ancestors=True)
            journal_folder = update.stage()
            then = self._record_after(journal_folder=journal_folder, made=None)
            if update.git_creation_id:
                then["git_birth"] = update.git_creation_id
            if not update.changed and self.job.alone:
                then["syncs"] = ledger.record["syncs"]
            if journal_folder:
                kept = keeping.before_sync(ledger, scan.snapshot, update.plan.result, scan.gits, journal_folder)
                apply.commit(ledger, apply.FORWARDS, journal_folder, then)
            else:
                ledger.save(then)
            update.verify()
            sweeping.sweep(ledger, thoroughly=bool(removed))  # No text of a deleted file may linger.
        result = update.plan.result
        digest = peer.digest if result == peer.theirs else snapshot.digest(result)
        return self._result(update.changed, digest, scan.has_identity, removed=removed, kept=kept)

    def note_prepared(self) -> None:
        """Record the token before the bulk is fetched, so that an Undo finds the staging of a sync that was cut."""
        record = self.ledger.record
        if self.mode == "prepare" or (self.mode == "apply" and not record["ancestors"]):
            self.peer.keep(with_ancestors=False)
            self.ledger.save({**record, "prepared": {**record["prepared"], self.job.token: self.peer.digest}})

    def _record_after(self, journal_folder: str | None, made: str | None) -> FolderRecord:
        """The folder's record as it will be once this sync is applied."""
        was = self.ledger.record["ancestors"]
        sync: Sync = {"token": self.job.token, "change": journal_folder, "made": made, "was": was}
        return self.ledger.after_sync(
            sync, self.folder_id, self.name, ancestry.after_applying(was, self.peer.ancestors)
        )

    def _result(
        self, changed: int, digest: str, has_identity: bool, *, removed: list[Left], kept: str | None
    ) -> Received:
        return Received(
            folder_id=self.folder_id,
            path=self.root,
            first=self._is_first,
            changed=changed,
            digest=digest,
            left=left_behind.rows(self.left),
            lacks_git_identity=not has_identity,
            removed=removed,
            kept=kept,
            merged=self.merged,
            warnings=self.warnings + self.peer.warnings,
            worktree_of=self.worktree_of,
        )
