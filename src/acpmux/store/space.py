"""Giving the store's unused space back to the disk, without holding up the chats."""

from __future__ import annotations

import asyncio
import sqlite3
from contextlib import closing

from acpmux.store.database import Database, StoreUnavailable

_INCREMENTAL = 2
_SLICE_PAGES = 500
_QUICK_BYTES = 16 << 20
"""Rewriting this much takes a moment that nobody notices."""
_ATTEMPTS = 3


def _pragma(db: Database, name: str) -> int:
    return int(db.connection.execute(f"PRAGMA {name}").fetchone()[0])


def unused_bytes(db: Database) -> int:
    return _pragma(db, "freelist_count") * _pragma(db, "page_size")


async def give_back(db: Database) -> bool:
    """False when chats kept writing to a store that must be rewritten whole, as one made by 0.1.0 must, once."""
    try:
        if _pragma(db, "auto_vacuum") == _INCREMENTAL:
            for _ in range(0, _pragma(db, "freelist_count"), _SLICE_PAGES):
                db.connection.executescript(f"PRAGMA incremental_vacuum({_SLICE_PAGES})")
                await asyncio.sleep(0)
        elif not await _rewrite(db):
            return False
        # The file shrinks only now, and the write-ahead log has old pages too.
        db.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    except sqlite3.OperationalError as error:
        raise StoreUnavailable(db.path, error) from None
    return True


async def _rewrite(db: Database) -> bool:
    script = f"PRAGMA auto_vacuum = {_INCREMENTAL}; VACUUM;"
    with closing(sqlite3.connect(db.path, isolation_level=None, check_same_thread=False)) as other:
        if _pragma(db, "page_count") * _pragma(db, "page_size") - unused_bytes(db) < _QUICK_BYTES:
            other.executescript(script)
            return True
        db.before_write.add(other.interrupt)  # it holds the write lock, and a chat comes first
        try:
            for _ in range(_ATTEMPTS):
                try:
                    await asyncio.to_thread(other.executescript, script)
                    await asyncio.to_thread(other.executescript, "PRAGMA wal_checkpoint(PASSIVE)")
                    return True
                except sqlite3.OperationalError as error:
                    if error.sqlite_errorcode != sqlite3.SQLITE_INTERRUPT:
                        raise
        finally:
            db.before_write.discard(other.interrupt)
    return False
