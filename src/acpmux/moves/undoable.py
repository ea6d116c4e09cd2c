"""The syncs and moves of this machine's folders that `acpmux sync undo` can take back, latest last."""

from __future__ import annotations

import os

from msgspec import Struct

from acpmux.store.database import Database
from acpmux.store.record_table import RecordTable

# Each end can undo its last 10, and a folder may sync with several machines.
_MOST = 50


class UndoableSync(Struct, frozen=True):
    """One sync or move of a folder. The end that received it keeps what undoes it under `token`."""

    token: str
    other: str
    """The id of the daemon at the other end."""
    pushed: bool


class _OfFolder(Struct, frozen=True):
    """The undoable syncs of one folder, with any machine."""

    done: list[UndoableSync] = []


class _WithMachine(Struct, frozen=True):
    """The syncs of one folder with one machine, as 0.1.0 stored them: each token, and whether it was a push."""

    done: list[tuple[str, bool]] = []


class Undoable:
    """The stored lists of undoable syncs, by the path of their folder."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._by_folder = RecordTable(db.connection, "undoable", _OfFolder)
        self._legacy = RecordTable(db.connection, "syncs", _WithMachine)

    def _of(self, root: str) -> list[UndoableSync]:
        return (self._by_folder.get(_key(root)) or _OfFolder()).done

    def _legacy_of(self, root: str, other: str) -> list[tuple[str, bool]]:
        return (self._legacy.get(f"{other} {_key(root)}") or _WithMachine()).done

    def add(self, root: str, done: UndoableSync) -> None:
        if done not in self._of(root):
            with self._db.transaction(synced=True):
                self._by_folder.put(_key(root), _OfFolder([*self._of(root), done][-_MOST:]))

    def last(self, root: str, others: list[str], *, or_pulled_from_any: bool) -> UndoableSync | None:
        """The folder's latest sync with one of the daemons `others`.

        With `or_pulled_from_any`, a pull from any daemon counts too. Undoing one needs no other end, so that may be
        gone.
        """
        found = [
            UndoableSync(token, other, pushed) for other in others for token, pushed in self._legacy_of(root, other)
        ]
        found += [sync for sync in self._of(root) if sync.other in others or (or_pulled_from_any and not sync.pushed)]
        return found[-1] if found else None

    def remove(self, root: str, done: UndoableSync) -> None:
        with self._db.transaction(synced=True):
            self._by_folder.put(_key(root), _OfFolder([sync for sync in self._of(root) if sync != done]))
            if earlier := self._legacy_of(root, done.other):
                rest = [(token, pushed) for token, pushed in earlier if token != done.token]
                self._legacy.put(f"{done.other} {_key(root)}", _WithMachine(rest))


def _key(root: str) -> str:
    """A path as a key in the store. It is in hex, since a path need not be valid UTF-8."""
    return os.fsencode(root).hex()
