"""Recognising a synced folder after it was renamed, so that it goes on from the same ancestors. All of it blocks.

A ledger is filed under its folder's path. It also has the folder's creation id, which survives a rename on one disk.
"""

from __future__ import annotations

import json
import os
from contextlib import suppress
from typing import Any

from acpmux.folders import disk, ledger
from acpmux.folders.ledger import FolderRecord, Ledger
from acpmux.wire.errors import AcpmuxError


def follow(state: str, root: str) -> None:
    """If the folder was synced under another path, file its ledger under this one. Call it with no ledger locked."""
    creation_id = _creation_id(root)
    own = _record(ledger.folder_for(state, root))
    if not creation_id or (own and own["path"] == root and _belongs_to(own, creation_id)):
        return
    for record in ledger.records(state):
        if _belongs_to(record, creation_id) and _creation_id(record["path"]) != creation_id:
            first, second = sorted([record["path"], root])
            with ledger.locked(state, first), ledger.locked(state, second):
                _refile(state, record["path"], root, creation_id)


def present_path(state: str, root: str) -> str:
    """The path of a synced folder, which is another if it has been renamed within its parent folder."""
    if not os.path.lexists(root) and (record := _record(ledger.folder_for(state, root))):
        parent = os.path.dirname(root)
        with suppress(OSError):
            for path in (os.path.join(parent, name) for name in disk.names_in(parent)):
                if _belongs_to(record, _creation_id(path)) and _resembles(Ledger(state, root), path):
                    return path
    return root


def _creation_id(path: str) -> str:
    with suppress(OSError):
        if os.path.isdir(path) and not os.path.islink(path):
            return disk.creation_id(path)
    return ""


def _record(folder: str) -> FolderRecord | None:
    with suppress(AcpmuxError):  # A damaged record is reported when its own folder is synced.
        return ledger.read(folder)
    return None


def _belongs_to(record: FolderRecord | None, creation_id: str) -> bool:
    """Whether this is the record of a synced folder with this creation id."""
    return bool(record and record["ancestors"] and creation_id and record["birth"] == creation_id)


def _resembles(old: Ledger, root: str) -> bool:
    """Whether the folder at `root` has most of the files that `old` last synced.

    On some file systems a creation id is only an inode number, which a new folder can get again. If it were taken for
    the old folder, it would seem to have deleted all its files, and the next sync would delete them on the other
    machine.
    """
    paths = {path for snapshot in old.latest() for path in snapshot["files"]}
    return 2 * sum(os.path.lexists(os.path.join(root, path)) for path in paths) > len(paths)


def _refile(state: str, old_root: str, root: str, creation_id: str) -> None:
    """Move the ledger of `old_root` to the place for `root`, and update the paths in it."""
    old_folder, folder = (ledger.folder_for(state, item) for item in (old_root, root))
    # An earlier folder at this path may have left the only copies of files, which must stay within reach.
    is_free = not disk.names_in(os.path.join(folder, "changes"))
    if is_free and _belongs_to(_record(old_folder), creation_id) and _resembles(Ledger(state, old_root), root):
        disk.remove_tree(folder)
        os.rename(old_folder, folder)
    # This is checked separately, so that it is also done after a crash that followed the rename above.
    record = _record(folder)
    if record and record["path"] == old_root:
        _redirect_kept(state, old_root, root)
        rebased = _rebased(record, {old_folder: folder, old_root: root})
        disk.write_whole(os.path.join(folder, "record.json"), json.dumps(rebased).encode())


def _redirect_kept(state: str, old_root: str, root: str) -> None:
    """Have what syncs took out of the folder be restored under its new name."""
    from acpmux.folders.kept import kept_record  # It is slow to import, and a sender needs it only after a rename.

    with kept_record.lock(state):
        for kept_id in disk.names_in(os.path.join(state, "kept")):
            entry = kept_record.read(kept_record.folder_for(state, kept_id))
            if entry and entry.root == old_root:
                entry.root = root
                entry.save()


def _rebased(value: Any, folders: dict[str, str]) -> Any:
    """A part of a record, with its paths changed. `folders` maps each old folder to its new one."""
    if isinstance(value, dict):
        return {key: _rebased(item, folders) for key, item in value.items()}
    if isinstance(value, list):
        return [_rebased(item, folders) for item in value]
    for old, new in folders.items():
        if isinstance(value, str) and f"{value}/".startswith(f"{old}/"):
            return new + value.removeprefix(old)
    return value
