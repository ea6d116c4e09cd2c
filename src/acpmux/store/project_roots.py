"""The root folders of the projects that this machine has seen, by which a renamed one is recognised."""

from __future__ import annotations

import os
from pathlib import PurePath

from msgspec import Struct

from acpmux.store.database import Database
from acpmux.store.record_table import RecordTable


class SeenRoot(Struct, frozen=True):
    """A project's root folder, as it was last seen. It is stored under the folder's creation id."""

    path: str
    witnesses: list[str] = []
    """Some of its files, on a file system that can give a later folder the same creation id."""
    former_paths: list[str] = []


def rebased(path: str, old: str, new: str) -> str:
    """The path that a folder has after `old`, which may be itself or lie around it, was renamed to `new`."""
    if PurePath(path).is_relative_to(old):
        return str(new / PurePath(path).relative_to(old))
    return path


def is_vacant(root: str) -> bool:
    """Whether no folder has this real path any more. A link that was left in its place is no folder."""
    return not os.path.isdir(root) or os.path.realpath(root) != root


class ProjectRoots:
    """The seen roots. Those that were renamed are in a second table too, which is short enough to be read often."""

    def __init__(self, db: Database) -> None:
        self._seen = RecordTable(db.connection, "project_roots", SeenRoot)
        self._renamed = RecordTable(db.connection, "renamed_roots", SeenRoot)

    def get(self, creation_id: str) -> SeenRoot | None:
        return self._seen.get(creation_id)

    def put(self, creation_id: str, root: SeenRoot) -> None:
        """Store a root. Call it inside a transaction."""
        self._seen.put(creation_id, root)
        if root.former_paths:
            self._renamed.put(creation_id, root)

    def renames(self) -> list[tuple[str, str]]:
        """Each former path of a root, with its present one."""
        return [(old, root.path) for root in self._renamed.all() for old in root.former_paths]
