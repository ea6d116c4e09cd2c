"""Removes what a folder's ledger no longer needs, after its only copies of anything have been kept."""

from __future__ import annotations

from acpmux.folders import disk
from acpmux.folders.ledger import Ledger


def sweep(ledger: Ledger, *, thoroughly: bool = False) -> None:
    """Remove spare journals, snapshots and texts. `Ledger.sweep_snapshots` explains `thoroughly`."""
    sweep_journals(ledger)
    ledger.sweep_snapshots(thoroughly=thoroughly)


def sweep_journals(ledger: Ledger) -> None:
    """Remove the folders of the journals that can no longer be undone."""
    for journal_folder in ledger.spare_journals():
        from acpmux.folders.kept import keeping  # imported late, since it is slow and a sender seldom needs it

        keeping.before_sweep(ledger, journal_folder)
        disk.remove_tree(journal_folder)
