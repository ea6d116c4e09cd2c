"""Finding out whether a store is damaged, and remembering that it is."""

from __future__ import annotations

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from acpmux.wire import framing

_RECORDS = (
    ("chats", "SELECT record FROM chats"),
    ("chats", "SELECT state FROM chats LEFT JOIN progress ON chat = key"),
    ("machines", "SELECT record FROM machines"),
    ("mirrored", "SELECT report FROM mirrored"),
    ("shelves", "SELECT record FROM shelves"),
    ("chats", "SELECT offer FROM chats WHERE offer NOT NULL"),
    ("prompts", "SELECT content FROM prompts WHERE content NOT NULL"),
    ("mail", "SELECT entry FROM mail WHERE instr(entry, x'00')"),
    ("events", "SELECT data FROM events WHERE instr(data, x'00')"),
)
"""SQLite keeps no checksums, so its own check passes a spoiled value. These must be JSON.

Mail and events are too many to parse, so only those with zeros are, which is what a page that was lost leaves.
"""


def is_damage(error: BaseException | None) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def read_only(path: str | Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{Path(path).as_uri()}?mode=ro", uri=True))


def find(path: str | Path) -> str | None:
    """What is wrong with a store, if anything. It reads the whole file, and so belongs in a thread."""
    try:
        with read_only(path) as db:
            if db.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                return "some of its pages are unreadable"
            if not db.execute("PRAGMA user_version").fetchone()[0]:
                return "it is empty"
            tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
            for table, query in _RECORDS:
                if table in tables:  # an older format has fewer
                    for (record,) in db.execute(query):
                        framing.load(record)
    except (ValueError, TypeError):
        return "one of its records is unreadable"
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise
        return str(error)
    return None


def _mark(store: str) -> Path:
    return Path(f"{store}-damaged")


def remember(store: str) -> None:
    """So that the next daemon checks the whole file, although what it reads at its start may be sound."""
    with suppress(OSError):
        _mark(store).touch(0o600)


def is_remembered(store: str) -> bool:
    return _mark(store).exists()


def forget(store: str) -> None:
    _mark(store).unlink(missing_ok=True)
