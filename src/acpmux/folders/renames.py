"""Recognising a synced folder after it was renamed, so that it goes on from the same ancestors. All of it blocks.

A ledger is filed under its folder's path. It also has the folder's birth, which a rename on one disk does not change.
"""

from __future__ import annotations

import json
import os
from contextlib import suppress
from typing import Any

from acpmux.folders import disk, ledger
from acpmux.folders.kept import kept_record
from acpmux.folders.ledger import FolderRecord, Ledger
from acpmux.wire.errors import AcpmuxError


def follow(state: str, root: str) -> None:
    """If the folder was synced under another path, file its ledger under this one. Call it with no ledger locked."""
    birth, own = _birth(root), _record(ledger.folder_for(state, root))
    if not birth or (own and own["path"] == root and _is_born(own, birth)):
        return
    for record in ledger.records(state):
        if _is_born(record, birth) and _birth(record["path"]) != birth:
            first, second = sorted([record["path"], root])
            with ledger.locked(state, first), ledger.locked(state, second):
                _refile(state, record["path"], root, birth)


def present_path(state: str, root: str) -> str:
    """The path of a synced folder, which is another if it has been renamed within its parent folder."""
    if not os.path.lexists(root) and (record := _record(ledger.folder_for(state, root))):
        parent = os.path.dirname(root)
        with suppress(OSError):
            for path in (os.path.join(parent, name) for name in disk.names_in(parent)):
                if _is_born(record, _birth(path)) and _resembles(Ledger(state, root), path):
                    return path
    return root


def _birth(path: str) -> str:
    with suppress(OSError):
        if os.path.isdir(path) and not os.path.islink(path):
            return disk.birth_of(path)
    return ""


def _record(folder: str) -> FolderRecord | None:
    with suppress(AcpmuxError):  # a damaged record is reported by its own sync
        return ledger.read(folder)
    return None


def _is_born(record: FolderRecord | None, birth: str) -> bool:
    return bool(record and record["ancestors"] and birth and record["birth"] == birth)


def _resembles(old: Ledger, root: str) -> bool:
    """Whether it has most of the files that were last synced.

    On some file systems a birth is only an inode number, which a new folder can get again. Taken for the old folder,
    that one would seem to have deleted all its files, and the next sync would delete them on the other machine.
    """
    paths = {path for snapshot in old.latest() for path in snapshot["files"]}
    return 2 * sum(os.path.lexists(os.path.join(root, path)) for path in paths) > len(paths)


def _refile(state: str, old_root: str, root: str, birth: str) -> None:
    old_folder, folder = (ledger.folder_for(state, each) for each in (old_root, root))
    # An earlier folder at this path may have left the only copies of files, which must stay within reach.
    is_free = not disk.names_in(os.path.join(folder, "changes"))
    if is_free and _is_born(_record(old_folder), birth) and _resembles(Ledger(state, old_root), root):
        disk.remove_tree(folder)
        os.rename(old_folder, folder)
    # A step of its own, which is also what is left to do after a crash.
    if (record := _record(folder)) and record["path"] == old_root:
        _redirect_kept(state, old_root, root)
        rebased = _rebased(record, {old_folder: folder, old_root: root})
        disk.write_whole(os.path.join(folder, "record.json"), json.dumps(rebased).encode())


def _redirect_kept(state: str, old_root: str, root: str) -> None:
    """What syncs took out of the folder is restored into it, under its new name."""
    with kept_record.lock(state):
        for kept_id in disk.names_in(os.path.join(state, "kept")):
            if (entry := kept_record.read(kept_record.folder_for(state, kept_id))) and entry.root == old_root:
                entry.root = root
                entry.save()


def _rebased(value: Any, folders: dict[str, str]) -> Any:
    """A part of a record, with each path in one of the old folders turned into that in the new one."""
    if isinstance(value, dict):
        return {key: _rebased(each, folders) for key, each in value.items()}
    if isinstance(value, list):
        return [_rebased(each, folders) for each in value]
    for old, new in folders.items():
        if isinstance(value, str) and f"{value}/".startswith(f"{old}/"):
            return new + value.removeprefix(old)
    return value
