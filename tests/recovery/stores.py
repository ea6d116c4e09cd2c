"""Spoiling, saving and putting back the store of a real daemon."""

import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import psutil

from tests.mux import PATIENCE


def eventually(mux, condition):
    """For what two daemons settle between themselves, which no event tells."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline
        psutil.wait_procs([mux.daemon()], timeout=0.02)
    return value


def query(store, sql, *values):
    with closing(sqlite3.connect(store)) as db:
        return db.execute(sql, values).fetchall()


def zero_page(mux, table):
    ((page, size),) = query(
        mux.paths.store, "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = ?", table
    )
    with open(mux.paths.store, "r+b") as store:
        store.seek((page - 1) * size)
        store.write(bytes(size))


def save(mux):
    return shutil.copy(mux.json("daemon", "backup")["path"], mux.root / "older.db")


def put_back(mux, older, *, whole_machine=False):
    """The daemon is killed, so its agents live on. A whole machine takes its own witness back in time too."""
    mux.kill_daemon()
    for suffix in ("-wal", "-shm"):
        Path(mux.paths.store + suffix).unlink(missing_ok=True)
    shutil.copyfile(older, mux.paths.store)
    if whole_machine:
        Path(mux.paths.last_write).unlink()


def files_with(mux, word):
    files = (path for path in mux.home.rglob("*") if path.is_file())
    return [path.name for path in files if word.encode() in path.read_bytes()]


def listed(mux):
    return sorted((chat["machine"], chat["name"], chat["status"] == "failed") for chat in mux.client.chats())


def prompts(mux, chat):
    return [turn["prompt"] for turn in mux.client.history(chat)]
