"""A sync into a folder that exists: plan, get what is missing, stage it, apply, and check."""

from __future__ import annotations

import json
import os

from acpmux.folders import ancestry, disk, places
from acpmux.folders.failures import conflict, examples, failed, refused
from acpmux.folders.git import read_state, write_state
from acpmux.folders.git.plumbing import Git
from acpmux.folders.ledger import Ledger, new_id, short_hash
from acpmux.folders.merging.outcome import Outcome
from acpmux.folders.merging.sources import Sources
from acpmux.folders.snapshot import (
    NOTHING,
    Section,
    blob_of,
    differing,
    parents,
    paths_with,
    prefixes,
    repository_of,
)
from acpmux.folders.sync import apply, contents, fetch_history, permissions
from acpmux.folders.sync.blobs import Blobs
from acpmux.folders.sync.fetch_history import HistoryFetch
from acpmux.folders.sync.first_landing import refuse_merging_names
from acpmux.folders.sync.left_behind import Omitted
from acpmux.folders.sync.peer_source import PeerSource
from acpmux.folders.sync.plan import SyncPlan, plan
from acpmux.folders.sync.progress import progress
from acpmux.folders.sync.protocol import names
from acpmux.folders.sync.safeguards import Safeguards
from acpmux.folders.sync.scan import Scan
from acpmux.folders.sync.swap import REPOSITORY, Transition


class Update:
    """One sync into an existing folder. Make it, call `fetch` and `stage`, apply the journal, and call `verify`."""

    def __init__(
        self, ledger: Ledger, peer: PeerSource, scan: Scan, outcome: Outcome, *, is_related: bool, for_chat: bool
    ) -> None:
        """Make the plan, or raise a conflict or a refusal. `is_related` says that both folders have the same id."""
        self._ledger = ledger
        self._peer = peer
        self._scan = scan
        self._root = ledger.root
        self._scratch = ledger.folder if peer.mode == "dry" else ledger.make_scratch()
        self._staging = f"{self._scratch}/staging"
        self._blobs = Blobs(ledger.texts, self._staging)
        self._gits = dict(scan.gits)
        self._histories: dict[str, HistoryFetch] = {}
        self.git_creation_id = ""
        """The `disk.creation_id` of the top git folder, if this sync creates that folder and has staged it."""
        self._bases = ancestry.common(ledger.record["ancestors"], peer.ancestors) if is_related else []
        found = [base for digest in self._bases if (base := peer.snapshot(digest))]
        self._base = None
        if found and len(found) == len(self._bases):
            self._base = peer.as_ancestor(ancestry.agreed(*found))
        progress.begin("comparing")
        self.plan = self._plan(outcome, for_chat=for_chat)
        ours = scan.snapshot
        result = self.plan.result
        self._new_repositories = [prefix for prefix in prefixes(result) if prefix not in scan.gits]
        self._transitions = {
            prefix: transitions
            for prefix in scan.gits
            if (
                transitions := write_state.transitions_between(
                    repository_of(ours, prefix), repository_of(result, prefix)
                )
            )
        }
        self._files = self._file_transitions(differing(ours["files"], result["files"]))
        is_copy = places.is_landing(ledger.record)
        self._modes = permissions.PermissionChange(
            self._root, self._base, ours, peer.theirs, result, outcome.renamed, may_widen=is_copy
        )
        if private := self._modes.kept_private:
            peer.warnings.append(f"These stay private, though the other machine has opened them: {examples(private)}")
        self._safeguards = Safeguards(peer, ours, result)
        self.changed = len(self._files) + len(self._transitions) + len(self._new_repositories) + self._modes.count

    def _plan(self, outcome: Outcome, *, for_chat: bool) -> SyncPlan:
        ours, theirs = self._scan.snapshot, self._peer.theirs
        if ignored := self._ignored_here():
            # These files were not deleted here. `_file_transitions` checks whether they are unchanged.
            ours = {**ours, "files": ours["files"] | ignored}
        sources = Sources(
            self._ledger, self._peer, self._scan, self._blobs, self._staging, self._bases, self._history_of
        )
        made = plan(self._base, ours, theirs, sources, outcome, for_chat=for_chat)
        changing = sorted(filter(sources.is_being_written, outcome.clashes))
        if changing and self._peer.mode == "apply":
            what = examples(changing)
            raise failed(f"Nothing changed, because this was being written while it was merged. Run it again: {what}")
        for path in changing:  # A prepare or a dry run leaves such a file for the apply to merge.
            del outcome.clashes[path]
        if outcome.has_conflicts:
            raise outcome.error(is_related=self._base is not None)
        outcome.left |= dict.fromkeys(self._deleted_there(), "deleted on the other side, and kept since it is ignored")
        return made

    def _is_ignored(self, path: str) -> bool:
        return any(
            self._scan.left.get(each) in (Omitted.IGNORED, Omitted.REBUILDABLE) for each in (path, *parents(path))
        )

    def _ignored_here(self) -> Section:
        """The ancestor's entries for the files that the sender changed, and that the scan passed over as ignored."""
        files = self._base["files"] if self._base else {}
        ours, theirs = self._scan.snapshot, self._peer.theirs
        return {
            path: files[path]
            for path in differing(files, theirs["files"])
            if path in theirs["files"]
            and path not in ours["files"]
            and files.get(path, ancestry.UNKNOWN) != ancestry.UNKNOWN
            and self._is_ignored(path)
            and os.path.lexists(f"{self._root}/{path}")
        }

    def _deleted_there(self) -> list[str]:
        """The ignored files here that the sender deleted. Often git did that there, when it stopped tracking them."""
        ours, theirs = self._scan.snapshot, self._peer.theirs
        changed = differing(self._base["files"], theirs["files"]) if self._base else []
        gone = [path for path in changed if path not in theirs["files"] and path not in theirs["hidden"]]
        unseen = [path for path in gone if path not in ours["files"] and self._is_ignored(path)]
        return [path for path in unseen if os.path.lexists(f"{self._root}/{path}")]

    def _is_as_synced(self, path: str, entry: str) -> bool:
        """Whether the other side has seen this ignored file. An ancestor that was sent from here lacks it."""
        shared = ancestry.shared(self._ledger.record["ancestors"], self._peer.ancestors) if self._bases else {}
        ancestors = (self._ledger.snapshot(stamp["digest"]) for stamp in shared.values())
        return self._is_ignored(path) and any(each and each["files"].get(path) == entry for each in ancestors)

    def _file_transitions(self, paths: list[str]) -> list[Transition]:
        """The transitions that change these paths. It raises if one would land on, or below, something that no snapshot
        shows.
        """
        ours, result = self._scan.snapshot["files"], self.plan.result["files"]
        folding = disk.folding(self._scratch) if paths or self._transitions else (False, False)
        refuse_merging_names(self.plan.result, folding)
        going = {names.folded(path, *folding) for path in paths if path not in result}
        folders = [each for git in self._gits.values() for each in (git.own_folder, git.shared_folder)]
        private = tuple(names.folded(f"{folder}/", *folding) for folder in folders)
        transitions: list[Transition] = []
        blocked = []
        for path in [*paths, *(f"{prefix}.git" for prefix in self._new_repositories)]:
            before, after = ours.get(path), result.get(path)
            whole = f"{self._root}/{path}"
            if names.folded(f"{whole}/", *folding).startswith(private):
                raise refused("A path enters a git folder", path)
            if before or names.folded(path, *folding) in going:
                pass
            elif parent := disk.blocker(self._root, path):
                if names.folded(parent, *folding) not in going:
                    blocked.append(parent)
            elif os.path.isdir(whole) and not os.path.islink(whole):
                blocked += [each for each in self._files_in(path) if names.folded(each, *folding) not in going]
            elif (before := contents.entry_at(whole)) and before == after:
                continue
            elif before and self._scan.left.get(path) != Omitted.PLACEHOLDER and not self._is_as_synced(path, before):
                blocked.append(path)
            if before or after:
                transitions.append((path, before, after))
        if blocked:
            where = self.plan.outcome.receiver
            raise conflict(f"Nothing changed. These are ignored on {where}, and in the way. Move them", blocked)
        return transitions

    def _files_in(self, folder: str) -> list[str]:
        found = []
        for entry in os.scandir(f"{self._root}/{folder}"):
            path = f"{folder}/{entry.name}"
            found += self._files_in(path) if entry.is_dir(follow_symlinks=False) else [path]
        return found

    def _history_of(self, prefix: str) -> HistoryFetch:
        if prefix not in self._histories:
            history = HistoryFetch(self._peer.stream, prefix, repository_of(self._peer.theirs, prefix))
            sides = [self._scan.snapshot, self._base or {}, *filter(None, map(self._ledger.snapshot, self._prepared()))]
            tips = [tip for side in sides for tip in read_state.tips(repository_of(side, prefix))]
            if git := self._gits.get(prefix):
                history.compare(git, tips)
            elif os.path.isdir(f"{self._staged_repository(prefix)}/.git"):
                history.compare(Git(self._staged_repository(prefix)), tips)
            self._histories[prefix] = history
        return self._histories[prefix]

    def fetch(self) -> None:
        """Get the history and the file contents that the plan needs. A dry run only measures them."""
        peer = self._peer
        ours = self._scan.snapshot
        # LFS objects can be missing although the commits that point at them are here.
        with_lfs = [prefix for prefix in self._gits if "lfs" in peer.filters.get(prefix, ())]
        histories = [
            self._history_of(prefix)
            for prefix in dict.fromkeys([*self._transitions, *self._new_repositories, *with_lfs])
        ]
        entries = {path: after for path, _, after in self._files if after}
        missing = self._blobs.missing(map(blob_of, entries.values()))
        # A file that was only renamed, copied or made executable is here already.
        here = paths_with(ours["files"], missing)
        lacking = paths_with(peer.theirs["files"], missing - here.keys()).values()
        peer.measure(histories, peer.outside_git(lacking), 0, self._root)
        if peer.mode == "dry":
            return
        for history in histories:
            state = repository_of(self.plan.result, history.prefix)
            is_new = history.prefix in self._new_repositories
            if is_new:
                self._gits[history.prefix] = fetch_history.create(self._staged_repository(history.prefix), state)
            history.fetch(self._gits[history.prefix], is_private=is_new)
            history.fetch_lfs(self._gits[history.prefix])
            if is_new:
                write_state.become(self._gits[history.prefix], state)
        for blob, path in here.items():
            self._blobs.add_file(blob, f"{self._root}/{path}")
        peer.gather(self._blobs, entries, self._gits)
        self._safeguards.before_apply(self._gits)

    def _prepared(self) -> set[str]:
        return set(self._ledger.record["prepared"].values())

    def _staged_repository(self, prefix: str) -> str:
        """The folder in staging where a new repository is built."""
        return f"{self._staging}/{short_hash(prefix)}"

    def stage(self) -> str | None:
        """Write the new files and the journal into a new folder, and return it. None if there is nothing to do."""
        folders = list(self._scan.snapshot["folders"]), list(self.plan.result["folders"])
        if not self.changed and set(folders[0]) == set(folders[1]):
            return None
        journal_folder = f"{self._scratch}/changes/{new_id()}"
        os.makedirs(f"{journal_folder}/old")
        os.makedirs(f"{journal_folder}/new")
        transitions = list(self._files)
        staged = []
        for number, (path, _, after) in enumerate(transitions):
            if after:
                new = f"{journal_folder}/new/{number}"
                staged.append(new)
                self._blobs.place(after, new)
                if contents.entry_at(new) != after:
                    self._blobs.text(blob_of(after))  # Reading a damaged text removes it.
                    raise failed(f"Nothing changed, because a staged file was damaged. Run it again: {path}")
                self._modes.set_staged(path, new)
        created = {}
        for prefix in self._new_repositories:
            if not prefix:
                self.git_creation_id = disk.git_creation_id(self._staged_repository(prefix))
            os.rename(f"{self._staged_repository(prefix)}/.git", f"{journal_folder}/new/{len(transitions)}")
            transitions.append((f"{prefix}.git", None, REPOSITORY))
            created[prefix] = write_state.transitions_between(NOTHING, repository_of(self.plan.result, prefix))
        journal: apply.Journal = {
            "files": transitions,
            "folders": folders,
            "repositories": self._transitions,
            "born": created,
        }
        journal["heads"] = {prefix: self.plan.result[f"head:{prefix}"] for prefix in self._transitions}
        journal["modes"] = self._modes.transitions
        if created:
            disk.flush_disk(journal_folder)
        disk.flush_all([*staged, f"{journal_folder}/new"], journal_folder)
        disk.write_whole(f"{journal_folder}/journal.json", json.dumps(journal).encode())
        return journal_folder

    def verify(self) -> None:
        """Read back all that was written. With the scan of the rest, that makes the folder's digest the plan's."""
        progress.begin("checking the digest")
        self._safeguards.after_apply(self._root)
        root = self._root
        wrong = []
        folding = disk.folding(self._scratch) if self._files else (False, False)
        taken = {names.folded(path, *folding) for path, _, after in self._files if after}
        for path, _, after in self._files:
            found = None if disk.blocker(root, path) else contents.entry_at(f"{root}/{path}")
            if found != after and (after or (found != contents.OTHER and names.folded(path, *folding) not in taken)):
                wrong.append(path)
        for prefix in [*self._transitions, *self._new_repositories]:
            git = Git(os.path.join(root, prefix).rstrip("/"))
            state = repository_of(self.plan.result, prefix)
            wrong += [f"{prefix}.git/{part}" for part in write_state.differences(git, state)]
        if wrong:
            raise failed(f"The sync was applied, but this changed again at once. Run it again: {examples(wrong)}")
