"""The store's backups: checked copies in `backups/`, named by the time that they show. All of it blocks."""

from __future__ import annotations

import errno
import os
import shutil
import sqlite3
import time
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from acpmux.store.database import Database, StoreDamaged, StoreUnavailable
from acpmux.store.flushing import flush
from acpmux.store.recovery import damage
from acpmux.wire.home import Home

KEPT = 3
_NAME = "store-%Y%m%dT%H%M%S.%fZ.db"
_SPARE_BYTES = 100 << 20
"""What a backup leaves free on the disk, so that it is never what stops the chats."""


class Backup(NamedTuple):
    """A backup's file, and the time at which it was made."""

    at: float
    path: Path


def listed(home: Home) -> list[Backup]:
    """A home's backups, newest first."""
    found = []
    for path in Path(home.backups).glob("store-*.db"):
        with suppress(ValueError):  # a file of the person's own
            found.append(Backup(datetime.strptime(path.name, _NAME).replace(tzinfo=UTC).timestamp(), path))
    return sorted(found, reverse=True)


def damaged_stores(home: Home) -> list[Path]:
    """The folders in which restores have kept the files that they replaced."""
    return sorted(Path(home.backups).glob("damaged-*"))


def make(home: Home) -> Backup:
    """Copy the store as it is at one moment, while others write to it. The oldest goes only once the copy is sound."""
    draft = Path(home.backups, "unfinished")
    now = time.time()
    made = Backup(now, draft.with_name(datetime.fromtimestamp(now, UTC).strftime(_NAME)))
    try:
        draft.parent.mkdir(0o700, exist_ok=True)
        draft.unlink(missing_ok=True)
        if shutil.disk_usage(home.backups).free < os.path.getsize(home.store) + _SPARE_BYTES:
            raise OSError(errno.ENOSPC, "too little space is free")
        _copy(home.store, draft)
        problem = damage.find(draft)
        if problem:
            raise StoreDamaged(home.store, problem)
        flush(draft)
        draft.replace(made.path)
        flush(home.backups)
        others = [backup for backup in listed(home) if backup.path != made.path]
        for old in others[KEPT - 1 :]:
            old.path.unlink()
    except (sqlite3.DatabaseError, OSError) as error:
        if damage.is_damage(error):
            raise StoreDamaged(home.store, error) from None
        raise StoreUnavailable(home.backups, error) from None
    finally:
        with suppress(OSError):
            draft.unlink()
    return made


def _copy(store: str, draft: Path) -> None:
    draft.touch(0o600)
    with damage.read_only(store) as source, closing(sqlite3.connect(draft)) as copy:
        copy.execute("PRAGMA journal_mode = OFF")
        source.backup(copy)
        copy.execute("PRAGMA journal_mode = DELETE")  # one file, which reading leaves as it is


def chat_ids(backup: Backup) -> set[str]:
    with suppress(sqlite3.DatabaseError), damage.read_only(backup.path) as db:
        return {chat_id for (chat_id,) in db.execute("SELECT id FROM chats")}
    return set()


def is_missing(home: Home) -> bool:
    return not os.path.exists(home.store) or not os.path.getsize(home.store)


def open_store(home: Home) -> Database:
    """Open the store. One that is known to be damaged is refused, and one that must be migrated is backed up first."""
    if is_missing(home):
        if listed(home):
            raise StoreDamaged(home.store, "it is missing or empty, and it has backups")
    elif damage.is_remembered(home.store):
        problem = damage.find(home.store)
        if problem:
            raise StoreDamaged(home.store, problem)
    damage.forget(home.store)

    return Database(home.store, home.last_write, before_migration=lambda: make(home))
