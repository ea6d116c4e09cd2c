"""Removes what a folder's ledger no longer needs, after its only copies of anything have been kept."""

from __future__ import annotations

from acpmux.folders import disk
from acpmux.folders.ledger import Ledger


def sweep(ledger: Ledger, *, thoroughly: bool = False) -> None:
    """Remove spare changes, snapshots and texts. `Ledger.sweep_snapshots` explains `thoroughly`."""
    sweep_changes(ledger)
    ledger.sweep_snapshots(thoroughly=thoroughly)


def sweep_changes(ledger: Ledger) -> None:
    """Remove the folders of the changes that can no longer be undone."""
    for change in ledger.spare_changes():
        from acpmux.folders.kept import keeping  # imported late, since it is slow and a sender seldom needs it

        keeping.before_sweep(ledger, change)
        disk.remove_tree(change)
