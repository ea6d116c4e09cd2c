"""What `acpmux gc`, `restore` and `sync undo` do, for the machines of `machines`."""

import asyncio
from unittest.mock import patch

from acpmux.folders.cleanup import garbage
from acpmux.folders.worker import running
from acpmux.folders.worker.job import Restore, Undo


def gc(machine, saved=(), undo_days=7, dry_run=False):
    """The items that it keeps for being the only copy."""
    with patch.dict("os.environ", machine.env):
        sweep = garbage.Sweep(machine.state, saved, lambda _: None, undo_days, dry_run)
        verdicts = [*sweep.synced_folders(), *sweep.kept_work()]
    return [item for goes, item in verdicts if not goes and item["kind"] == "kept"]


def restore(machine, kept_id, to=None):
    """Each thing's name, with its path and, for commits, its ref."""
    job = Restore(machine.state, kept_id, to and str(to))
    return asyncio.run(running.restore(job, machine.env)).restored


def undo(machine, token, **options):
    return asyncio.run(running.undo(Undo(machine.state, token, **options), machine.env))
