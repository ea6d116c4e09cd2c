"""The syncs and moves of this machine's folders that `acpmux sync undo` can take back, latest last."""

from __future__ import annotations

import os

from msgspec import Struct

from acpmux.store.database import Database
from acpmux.store.record_table import RecordTable

# Each end can undo its last 10, and a folder may sync with several machines.
_MOST = 50


class UndoableSync(Struct, frozen=True):
    token: str
    other: str
    """The id of the daemon at the other end."""
    pushed: bool


class _OfFolder(Struct, frozen=True):
    done: list[UndoableSync] = []


class _WithMachine(Struct, frozen=True):
    """As 0.1.0 stored them, for one folder and one machine: each token, and whether it was a push."""

    done: list[tuple[str, bool]] = []


class Undoable:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._shelf = RecordTable(db.connection, "undoable", _OfFolder)
        self._earlier = RecordTable(db.connection, "syncs", _WithMachine)

    def _of(self, root: str) -> list[UndoableSync]:
        return (self._shelf.get(_key(root)) or _OfFolder()).done

    def _earlier_of(self, root: str, other: str) -> list[tuple[str, bool]]:
        return (self._earlier.get(f"{other} {_key(root)}") or _WithMachine()).done

    def add(self, root: str, done: UndoableSync) -> None:
        if done not in self._of(root):
            with self._db.transaction(synced=True):
                self._shelf.put(_key(root), _OfFolder([*self._of(root), done][-_MOST:]))

    def last(self, root: str, others: list[str], *, or_pulled_from_any: bool) -> UndoableSync | None:
        """The latest with one of these daemons. A pull needs no other end, so its machine may be gone."""
        found = [
            UndoableSync(token, other, pushed) for other in others for token, pushed in self._earlier_of(root, other)
        ]
        found += [each for each in self._of(root) if each.other in others or (or_pulled_from_any and not each.pushed)]
        return found[-1] if found else None

    def remove(self, root: str, done: UndoableSync) -> None:
        with self._db.transaction(synced=True):
            self._shelf.put(_key(root), _OfFolder([each for each in self._of(root) if each != done]))
            if earlier := self._earlier_of(root, done.other):
                rest = [each for each in earlier if each[0] != done.token]
                self._earlier.put(f"{done.other} {_key(root)}", _WithMachine(rest))


def _key(root: str) -> str:
    return os.fsencode(root).hex()
