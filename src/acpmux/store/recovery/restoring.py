"""Replacing a damaged store by the newest sound backup, with all that is still readable of the damaged one on top.

Nothing here decides what may run. The new store is marked as restored, and the daemon treats it like any older one.
"""

from __future__ import annotations

import os
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from acpmux.store.chats import ChatRows, Record
from acpmux.store.database import Database
from acpmux.store.flushing import flush
from acpmux.store.log import Log, id_range
from acpmux.store.mail import PERSON
from acpmux.store.recovery import backups, damage, rollbacks
from acpmux.store.recovery.backups import Backup
from acpmux.store.tombstones import Tombstones
from acpmux.wire import framing
from acpmux.wire.events import Kind
from acpmux.wire.home import Home
from acpmux.wire.methods.recovery import RestoredStore

_UNREADABLE = (sqlite3.DatabaseError, ValueError, TypeError)
_SHARED = {
    "this daemon's identity": ["meta"],
    "the list of machines": ["machines", "mirrored"],
    "the records of moves and syncs": ["shelves"],
    "the list of past folders": ["past_folders"],
}
_JSON_COLUMNS = ("record", "report", "state", "offer", "content", "entry", "data")


def problem(home: Home) -> str | None:
    if not backups.is_missing(home):
        return damage.find(home.store)
    return "it is missing" if backups.listed(home) else None


class _Salvage:
    """Copies from the damaged store into the draft, one whole part at a time."""

    def __init__(self, damaged: sqlite3.Connection, draft: sqlite3.Connection) -> None:
        self._damaged = damaged
        self._draft = draft

    def attempt(self, copy: Callable[..., None], *arguments: Any) -> bool:
        self._draft.execute("BEGIN")
        try:
            copy(*arguments)
        except _UNREADABLE as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                raise
            self._draft.rollback()
            return False
        self._draft.commit()
        return True

    def rows(self, table: str, where: str = "1", *values: int) -> None:
        self._draft.execute(f"DELETE FROM {table} WHERE {where}", values)
        rows = self._damaged.execute(f"SELECT * FROM {table} WHERE {where}", values)
        columns = [each[0] for each in rows.description]
        for row in rows:
            for column, value in zip(columns, row, strict=True):
                if column in _JSON_COLUMNS and value is not None:
                    framing.load(value)
            self._draft.execute(f"INSERT OR REPLACE INTO {table} VALUES ({','.join('?' * len(row))})", row)

    def tables(self, names: list[str]) -> None:
        for name in names:
            self.rows(name)

    def _contents(self, key: int) -> None:
        for table in ("progress", "prompts", "mail", "mail_peers"):
            self.rows(table, "chat = ?", key)
        self.rows("events", "id BETWEEN ? AND ?", *id_range(key))
        last_seq = ChatRows(self._draft, key).read()[1].last_seq
        query = "SELECT count(*) FROM events WHERE id BETWEEN ? AND ?"
        if self._draft.execute(query, id_range(key)).fetchone()[0] < last_seq:
            raise ValueError("its log has a gap")

    def whole_chat(self, key: int) -> None:
        self.rows("chats", "key = ?", key)
        self._contents(key)

    def newer_log(self, key: int) -> None:
        """For a chat of which only the backup has the record. That still fits, unless the chat has moved since."""
        rows = ChatRows(self._draft, key)
        record, progress = rows.read()
        last = rows.log.get(progress.last_seq)
        if record.away or record.freeze or Log(self._damaged, key).get(last.seq) != last:
            raise ValueError("it is another log")
        self._contents(key)
        kinds: tuple[Kind, ...] = ("moved", "freeze_begun", "agent_started", "note", "turn_started")
        for event in rows.log.scan(last.seq + 1, kinds=kinds):
            if event.kind == "agent_started" or event.kind == "note":
                if "agentSessionId" in event.data:  # a note has it when the agent went on in a new session
                    record = replace(record, agent_session=event.data["agentSessionId"], continued_in=None)
            elif event.kind == "turn_started":
                record = replace(record, agent_has_memory=True)
            else:
                raise ValueError("it has moved")
        rows.save_record(record)

    def keys(self) -> set[int]:
        """Of every chat that either store shows a trace of."""
        found = {key for (key,) in self._draft.execute("SELECT key FROM chats")}
        for query in (
            "SELECT key FROM chats NOT INDEXED",
            "SELECT key FROM chats ORDER BY id",
            "SELECT chat FROM progress",
        ):
            with suppress(*_UNREADABLE):
                for (key,) in self._damaged.execute(query):
                    found.add(key)
        return found

    def record(self, key: int) -> Record | None:
        for db in (self._draft, self._damaged):
            with suppress(*_UNREADABLE):
                return ChatRows(db, key).read()[0]
        return None


def _salvage(home: Home, draft: sqlite3.Connection, result: RestoredStore) -> None:
    removed = Tombstones(home)
    with ExitStack() as stack:
        damaged = stack.enter_context(closing(sqlite3.connect(":memory:")))
        if not backups.is_missing(home):
            damaged = stack.enter_context(damage.read_only(home.store))
        salvage = _Salvage(damaged, draft)
        result["unreadable"] = [what for what, names in _SHARED.items() if not salvage.attempt(salvage.tables, names)]
        if not salvage.attempt(salvage.rows, "mail", "chat = ?", PERSON):
            result["unreadable"].append("your own mailbox")
        for key in sorted(salvage.keys()):
            is_whole = salvage.attempt(salvage.whole_chat, key)
            has_history = is_whole or salvage.attempt(salvage.newer_log, key)
            record = salvage.record(key)
            if record and (record.id in removed or (record.away and has_history)):
                continue
            if is_whole and record:
                result["whole"].append(record.name)
            elif has_history and record:
                result["olderSettings"].append(record.name)
            elif record and draft.execute("SELECT 1 FROM chats WHERE key = ?", (key,)).fetchone():
                result["older"].append(record.name)
            else:
                result["lost"].append(record.name if record else None)
        # A chat that another row has displaced leaves these behind, and a new chat could be given its key.
        draft.execute("DELETE FROM progress WHERE chat NOT IN (SELECT key FROM chats)")
        draft.execute("DELETE FROM prompts WHERE chat NOT IN (SELECT key FROM chats)")
        draft.execute("DELETE FROM outbox")


@contextmanager
def _draft(home: Home, backup: Backup | None) -> Iterator[Database]:
    folder = Path(home.backups, "restoring")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(0o700)
    try:
        if backup:
            shutil.copy(backup.path, folder / "store.db")
        with closing(Database(str(folder / "store.db"))) as draft:
            yield draft
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _set_aside(home: Home) -> str | None:
    """The store stays in place, so that a restore which is cut short can be run again."""
    if backups.is_missing(home):
        return None
    folder = tempfile.mkdtemp(prefix=time.strftime("damaged-%Y%m%d-"), dir=home.backups)
    for path in filter(os.path.exists, (home.store, f"{home.store}-wal")):
        flush(shutil.copy(path, folder))
    flush(folder)
    return folder


def restore(home: Home, why: str) -> RestoredStore:
    """Only with the daemon's lock held. Raises OSError and sqlite3.OperationalError, as for a full disk."""
    os.makedirs(home.backups, 0o700, exist_ok=True)
    backup = next((each for each in backups.listed(home) if not damage.find(each.path)), None)
    result = nothing_restored()
    result.update({"damage": why, "backupAt": backup.at if backup else None})
    with _draft(home, backup) as draft:
        draft.connection.execute("PRAGMA foreign_keys = OFF")  # or replacing a chat's row would delete its others
        _salvage(home, draft.connection, result)
        with draft.transaction(synced=True):
            rollbacks.note(draft.connection)
        draft.close()
        result["damagedStore"] = _set_aside(home)
        for suffix in ("-wal", "-shm"):
            Path(home.store + suffix).unlink(missing_ok=True)
        os.replace(draft.path, home.store)
    flush(home.state)
    damage.forget(home.store)
    return result


def nothing_restored() -> RestoredStore:
    return {
        "damage": None,
        "backupAt": None,
        "damagedStore": None,
        "whole": [],
        "olderSettings": [],
        "older": [],
        "lost": [],
        "unreadable": [],
    }
