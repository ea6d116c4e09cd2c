"""Which machines may have each included file of a folder, and which versions of it they have exchanged.

An ignored file that was included for one machine must not reach another. Snapshots and ancestors are shared by every
copy of a folder, so this is kept beside them, and a machine is told only about the files that it gets.

For the same reason the ancestor of two copies says nothing sure about such a file: they may both descend from a
snapshot that left it out, or that one of them only heard of through a third machine. So each file has a short history
of its own, and the latest version that both sides know takes the ancestor's place.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from typing import TypedDict

from acpmux.folders import disk
from acpmux.folders.ancestry import Ancestors
from acpmux.folders.ledger import Ledger
from acpmux.folders.snapshot import Snapshot
from acpmux.folders.sync.protocol.messages import Included

_KEPT_VERSIONS = 100


class Grant(TypedDict):
    """Who may have one included file, and which versions of it this copy knows."""

    to: list[str]
    """The ids of the daemons that may have the file."""
    versions: dict[str, tuple[str, int]]
    """Each key is "NUMBER ENTRY", with no entry for a deletion. Its value is the copy and number of the snapshot that
    it was sent or received with, so that it stops counting if that sync is undone or never completes."""
    is_old: bool
    """Whether release 0.1.0 included the file, without noting for whom. It still goes to the machines that got it
    then."""


class Grants:
    """The grants of one folder by path, as stored in its ledger."""

    def __init__(self, ledger: Ledger) -> None:
        self._root = ledger.root
        self._file = f"{ledger.folder}/includes.json"
        self._stored = disk.read_or_none(self._file)
        self.table: dict[str, Grant] = {}
        ancestors = ledger.record["ancestors"]
        if self._stored is None:
            self.table = _from_ancestors(ledger)
        elif ancestors:  # otherwise the folder was made anew, and nothing in it has been included
            self.table = json.loads(self._stored)
        reached = {copy: stamp["seen"][copy] for copy, stamp in ancestors.items()}
        for grant in self.table.values():
            versions = grant["versions"].items()
            grant["versions"] = {each: (copy, n) for each, (copy, n) in versions if reached.get(copy, 0) >= n}

    def old_paths(self) -> list[str]:
        return [path for path, grant in self.table.items() if grant["is_old"]]

    def withheld_from(self, machine: str, its_old_paths: Callable[[], list[str]]) -> set[str]:
        withheld = {path for path, grant in self.table.items() if machine not in grant["to"]}
        if old := withheld.intersection(self.old_paths()):
            withheld -= old.intersection(its_old_paths())
        return withheld

    def deleted(self, withheld: set[str]) -> set[str]:
        """The included files that were here and are gone, of those that the receiver may know about."""
        had = (path for path, grant in self.table.items() if grant["versions"] or grant["is_old"])
        return {path for path in had if path not in withheld and not os.path.lexists(f"{self._root}/{path}")}

    def offer(
        self, sent: Snapshot, deleted: set[str], machines: list[str], ancestors: Ancestors
    ) -> dict[str, Included]:
        """Note that the two `machines` of a sync may have the included files of `sent`, and return their grants to
        send."""
        for path in [path for path in self.table if path in sent["files"] and path not in sent["included"]]:
            del self.table[path]  # git tracks it now
        offered: dict[str, Included] = {}
        for path in [*sent["included"], *deleted]:
            known, entry = self.table.get(path), sent["files"].get(path, "")
            number, last = max(map(_parts, known["versions"] if known else ()), default=(0, None))
            grant = self._add(path, machines, [] if last == entry else [f"{number + 1} {entry}"], ancestors)
            offered[path] = {"to": grant["to"], "versions": list(grant["versions"])}
        return offered

    def accept(self, offered: dict[str, Included], their_ancestors: Ancestors) -> None:
        for path, each in offered.items():
            self._add(path, each["to"], each["versions"], their_ancestors)

    def _add(self, path: str, machines: list[str], versions: list[str], ancestors: Ancestors) -> Grant:
        # Find the sender's copy: its stamp has seen all the others, so it has the highest sum.
        copy = max(ancestors, key=lambda each: sum(ancestors[each]["seen"].values()))
        grant = self.table.setdefault(path, {"to": [], "versions": {}, "is_old": False})
        known = dict.fromkeys(versions, (copy, ancestors[copy]["seen"][copy])) | grant["versions"]
        grant["versions"] = {each: known[each] for each in sorted(known, key=_parts)[-_KEPT_VERSIONS:]}
        grant["to"] = sorted({*grant["to"], *machines})
        return grant

    def save(self) -> None:
        if (data := json.dumps(self.table, sort_keys=True).encode()) != self._stored:
            disk.write_whole(self._file, data)
            self._stored = data

    def corrected(self, base: Snapshot, theirs: Snapshot, offered: dict[str, Included], unseen: set[str]) -> Snapshot:
        """The ancestor `base`, with each included file as both sides really had it.

        `unseen` has the paths that were hidden from this side.
        """
        entries = {}
        for path, each in offered.items():
            ours = self.table[path]["versions"] if path in self.table else {}
            if common := [version for version in each["versions"] if version in ours]:
                entries[path] = max(map(_parts, common))[1]
            elif path in unseen:
                entries[path] = ""
        for path in self.table.keys() - offered.keys():
            if path not in theirs["files"]:  # a machine that was never given the file cannot delete it
                entries[path] = ""
        if not entries:
            return base
        return {**base, "files": {path: entry for path, entry in (base["files"] | entries).items() if entry}}


def _from_ancestors(ledger: Ledger) -> dict[str, Grant]:
    """Make the grants of a folder that release 0.1.0 synced. Every copy gives one snapshot's version the same
    number."""
    paths = {path for latest in ledger.latest() for path in latest["included"]}
    table: dict[str, Grant] = {path: {"to": [], "versions": {}, "is_old": True} for path in paths}
    for copy, stamp in ledger.record["ancestors"].items() if paths else ():
        files = (ledger.snapshot(stamp["digest"]) or {}).get("files", {})
        for path in paths.intersection(files):
            table[path]["versions"][f"{sum(stamp['seen'].values())} {files[path]}"] = copy, stamp["seen"][copy]
    return table


def old_paths_at(state: str, root: str) -> list[str]:
    """The paths that release 0.1.0 included in a folder. It takes no lock, since the receiver's greeting needs it
    first."""
    if not os.path.isdir(root):
        return []
    (ledger := Ledger(state, root)).notice_replacement()
    return Grants(ledger).old_paths()


def _parts(version: str) -> tuple[int, str]:
    number, _, entry = version.partition(" ")
    return int(number), entry
