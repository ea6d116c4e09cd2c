"""The full-text index: a file of its own, made from the logs. It is never synced, and can be deleted at any time."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from acpmux.store.chats import pack
from acpmux.store.log import Event, Log
from acpmux.store.search import passages, words
from acpmux.store.search.passages import IndexedPassage
from acpmux.wire import framing

_VERSION = 2
"""An index of any other version is built anew."""
_SCHEMA = f"""
    -- AUTOINCREMENT, so that no chat takes the key of one whose passages are still being deleted. That one has no id.
    CREATE TABLE chats (key INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE, place BLOB NOT NULL);
    -- id is the time in microseconds. FTS5 then gives the newest matches first, however many there are.
    CREATE TABLE passages (id INTEGER PRIMARY KEY, chat INTEGER, seq INTEGER, at REAL, kind TEXT, message TEXT);
    CREATE INDEX by_chat ON passages (chat);
    CREATE VIRTUAL TABLE texts USING fts5(text, chat, tokenize = "{words.TOKENIZER}", columnsize = 0);
"""
_FIND = """
    SELECT chats.id, kind, seq, at, message, highlight(texts, 0, ?, ?)
    FROM texts CROSS JOIN passages ON passages.id = texts.rowid CROSS JOIN chats ON key = passages.chat
    WHERE texts MATCH ? AND chats.id IS NOT NULL ORDER BY texts.rowid DESC
"""
_SLICE_EVENTS = 2000
_SLICE_BYTES = 1 << 19
_SLICE_PASSAGES = 200


class _Place(Struct):
    """How far a chat is indexed."""

    seq: int = 0
    last_row: int = 0
    reply: IndexedPassage | None = None
    """The reply that may still go on. It is stored in the row `last_row`, which is replaced as it grows."""


class Match(NamedTuple):
    """One passage that a search found."""

    chat_id: str
    kind: passages.Kind
    seq: int
    at: float
    message_id: str | None
    snippet: list[str]


def _slice(log: Log, after: int, last_seq: int) -> tuple[list[Event], int]:
    """The next events that have text, bounded in number and size, and the last seq that they cover."""
    events = []
    size = 0
    end = min(last_seq, after + _SLICE_EVENTS)
    for event in log.scan(after + 1, end, passages.KINDS):
        events.append(event)
        size += len(event.raw)
        if size > _SLICE_BYTES:
            return events, event.seq
    return events, end


def delete(path: str) -> None:
    for suffix in ("-wal", "-shm", ""):
        Path(path + suffix).unlink(missing_ok=True)


class SearchIndex:
    """A connection to the index, for use in one thread. Its methods raise sqlite3.Error and OSError."""

    def __init__(self, path: str) -> None:
        os.close(os.open(path, os.O_CREAT | os.O_RDONLY, 0o600))
        self._db = db = sqlite3.connect(path)
        try:
            db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST;")
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if not version:
                db.executescript(f"BEGIN; {_SCHEMA} PRAGMA user_version = {_VERSION}; COMMIT;")
            elif version != _VERSION:
                raise sqlite3.DatabaseError("another version of acpmux wrote it")
            rows = db.execute("SELECT id, key, place FROM chats WHERE id IS NOT NULL").fetchall()
        except sqlite3.Error:
            db.close()
            raise
        self._chats = {chat_id: (key, msgspec.convert(framing.load(place), _Place)) for chat_id, key, place in rows}

    def close(self) -> None:
        self._db.close()

    def reached(self, chat_id: str) -> int:
        """The seq up to which a chat is indexed."""
        return self._chats[chat_id][1].seq if chat_id in self._chats else 0

    def chat_ids(self) -> set[str]:
        return set(self._chats)

    def forget(self, chat_id: str) -> None:
        """Hide a chat from searches at once. `purge_some` deletes its passages later."""
        if chat_id in self._chats:
            with self._db:
                self._db.execute("UPDATE chats SET id = NULL, place = '' WHERE id = ?", (chat_id,))
            del self._chats[chat_id]

    def purge_some(self) -> bool:
        """Delete some passages of a forgotten chat. False when no such chat was left."""
        gone = self._db.execute("SELECT key FROM chats WHERE id IS NULL").fetchone()
        if not gone:
            return False
        rows = self._db.execute(f"SELECT id FROM passages WHERE chat = ? LIMIT {_SLICE_PASSAGES}", gone).fetchall()
        with self._db:
            self._delete(rows)
            if not rows:
                self._db.execute("DELETE FROM chats WHERE key = ?", gone)
        return True

    def compact(self) -> None:
        """Leave no word of a forgotten chat in the file. FTS5 only marks them deleted, until it merges its segments."""
        while self.purge_some():
            pass
        self._db.executescript(
            "INSERT INTO texts (texts) VALUES ('optimize'); VACUUM; PRAGMA wal_checkpoint(TRUNCATE);"
        )

    def _delete(self, rows: list[tuple[int]]) -> None:
        self._db.executemany("DELETE FROM passages WHERE id = ?", rows)
        self._db.executemany("DELETE FROM texts WHERE rowid = ?", rows)

    def extend(self, chat_id: str, log: Log, last_seq: int) -> None:
        """Index the next slice of a log. After an error, this object must be closed."""
        with self._db:
            if chat_id not in self._chats:
                new = self._db.execute("INSERT INTO chats (id, place) VALUES (?, '')", (chat_id,))
                self._chats[chat_id] = new.lastrowid or 0, _Place()
            key, place = self._chats[chat_id]
            events, place.seq = _slice(log, place.seq, last_seq)
            if place.reply:
                self._delete([(place.last_row,)])
            done, place.reply = passages.fold(place.reply, events)
            for passage in filter(None, (*done, place.reply)):
                place.last_row = self._add(key, passage, place.last_row)
            self._db.execute("UPDATE chats SET place = ? WHERE key = ?", (pack(place), key))

    def _add(self, chat: int, passage: IndexedPassage, after: int) -> int:
        """Store a passage under a free id above `after`, and return that id."""
        row = max(after + 1, int(passage.at * 1e6))
        message = words.prepared(passage.message_id) if passage.kind != "reply" and passage.message_id else None
        values = (chat, passage.seq, passage.at, passage.kind, message)
        while not self._db.execute("INSERT OR IGNORE INTO passages VALUES (?, ?, ?, ?, ?, ?)", (row, *values)).rowcount:
            row += 1  # The id is taken, as when a fork has the same times as its source.
        insert = "INSERT INTO texts (rowid, text, chat) VALUES (?, ?, ?)"
        self._db.execute(insert, (row, words.prepared(passage.text), str(chat)))
        return row

    def find(self, typed: str, chat_ids: Collection[str] | None, limit: int) -> list[Match]:
        """The newest passages that have all the words, in these chats or in any."""
        query = f"text : ({words.query(typed)})"
        if chat_ids is not None:
            keys = [str(self._chats[wanted][0]) for wanted in chat_ids if wanted in self._chats]
            query += f" AND chat : ({' OR '.join(keys) or 0})"
        found: list[Match] = []
        distinct: set[object] = set()
        with closing(self._db.execute(_FIND, (words.OPEN, words.CLOSE, query))) as rows:
            for chat_id, kind, seq, at, message_id, text in rows:
                # The passages of one huge event are one match, and so are the two copies of a message.
                same = message_id or (chat_id, seq)
                again = same in distinct
                distinct.add(same)
                if len(distinct) > limit:
                    break
                if not again or kind == "received":
                    found.append(Match(chat_id, kind, seq, at, message_id, words.snippet(text)))
        return found
