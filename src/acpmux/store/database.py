"""Opening the store: its schema, migrations and transactions."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from acpmux.store.recovery import damage
from acpmux.store.recovery.stamps import Stamps
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.signals import Signal

# Append only: entry N takes a store from version N to N + 1. JSON is in BLOB columns.
MIGRATIONS = [
    """
    CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
    INSERT INTO meta VALUES ('daemon_id', lower(hex(randomblob(16)))), ('secret', hex(randomblob(32)));

    -- AUTOINCREMENT, so that a new chat never takes the key of one whose events are still being deleted.
    CREATE TABLE chats (
        key INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, record BLOB NOT NULL, offer BLOB
    );
    CREATE TABLE removed_chats (key INTEGER PRIMARY KEY);

    -- What changes with every read of an agent's output, kept apart so that the row is small.
    CREATE TABLE progress (
        chat INTEGER PRIMARY KEY REFERENCES chats ON DELETE CASCADE,
        state BLOB NOT NULL,
        last_seq INTEGER NOT NULL,
        active_at REAL NOT NULL,
        spool_offset INTEGER NOT NULL,
        last_frame INTEGER NOT NULL
    );

    -- id is chat << 40 | seq. That clusters a chat's log with no second index, and unlike a WITHOUT ROWID
    -- table it keeps a 20 MB frame out of the keys that every seek compares.
    CREATE TABLE events (id INTEGER PRIMARY KEY, at REAL NOT NULL, kind TEXT NOT NULL, data BLOB NOT NULL);

    -- Every prompt id that a chat accepted. A prompt's content moves into the log when its turn starts.
    CREATE TABLE prompts (
        chat INTEGER NOT NULL REFERENCES chats ON DELETE CASCADE,
        id TEXT NOT NULL,
        status TEXT NOT NULL,
        sender TEXT,
        queued_seq INTEGER NOT NULL,
        first_seq INTEGER,
        last_seq INTEGER,
        content BLOB,
        UNIQUE (chat, id)
    );
    CREATE INDEX turns ON prompts (chat, first_seq) WHERE first_seq IS NOT NULL;

    -- Frames for an agent that its keeper may not have yet.
    CREATE TABLE outbox (id INTEGER PRIMARY KEY, frame BLOB NOT NULL);

    CREATE TABLE machines (key INTEGER PRIMARY KEY AUTOINCREMENT, record BLOB NOT NULL);
    CREATE TABLE mirrored (
        machine INTEGER NOT NULL REFERENCES machines ON DELETE CASCADE,
        id TEXT NOT NULL,
        report BLOB NOT NULL,
        UNIQUE (machine, id)
    );

    -- Where removed chats worked. Their work is still there when the machine is to be destroyed.
    CREATE TABLE past_folders (path BLOB PRIMARY KEY) WITHOUT ROWID;

    CREATE TABLE shelves (shelf TEXT NOT NULL, id TEXT NOT NULL, record BLOB NOT NULL, UNIQUE (shelf, id));
    """,
    """
    -- `entry` is the whole row, and the other columns repeat what is searched. Chat 0 is the person.
    CREATE TABLE mail (
        key INTEGER PRIMARY KEY,
        chat INTEGER NOT NULL,
        id TEXT NOT NULL,
        sent INTEGER NOT NULL,
        thread TEXT NOT NULL,
        at REAL NOT NULL,
        notice INTEGER NOT NULL,
        held INTEGER NOT NULL,
        due_to TEXT,
        read_at INTEGER,
        retry_key TEXT,
        entry BLOB NOT NULL,
        UNIQUE (id, chat, sent)
    );
    CREATE INDEX mail_by_chat ON mail (chat, at);
    CREATE INDEX mail_by_time ON mail (at) WHERE NOT notice;
    CREATE INDEX mail_by_thread ON mail (thread, at);
    CREATE INDEX mail_held ON mail (chat) WHERE held;
    CREATE INDEX mail_due ON mail (due_to) WHERE due_to NOT NULL;
    CREATE INDEX mail_read ON mail (chat, read_at) WHERE read_at NOT NULL;
    CREATE INDEX mail_by_key ON mail (chat, retry_key) WHERE retry_key NOT NULL;
    CREATE TABLE mail_peers (
        chat INTEGER NOT NULL, peer TEXT NOT NULL, name TEXT, counts BLOB, seen INTEGER NOT NULL,
        PRIMARY KEY (chat, peer)
    );
    """,
]


class StoreUnavailable(AcpmuxError):
    """A write failed and changed nothing. Trying again can work."""

    def __init__(self, path: str, cause: sqlite3.Error | OSError) -> None:
        full = isinstance(cause, OSError) or cause.sqlite_errorcode & 0xFF in (
            sqlite3.SQLITE_FULL,
            sqlite3.SQLITE_IOERR,
        )
        way_out = "Free some disk space, and work goes on." if full else "Close other programs that have it open."
        message = f"Cannot write to {path}: {cause}. Nothing acknowledged is lost. {way_out}"
        super().__init__("store.full" if full else "store.unavailable", message, retryable=True)


class StoreDamaged(StoreUnavailable):
    """Whatever waits out a full disk waits this out too, but only a restore ends it."""

    def __init__(self, path: str, cause: object) -> None:
        self.cause = cause
        way_out = "Run `acpmux daemon restore`, which keeps the damaged file and saves what it can."
        AcpmuxError.__init__(self, "store.damaged", f"{path} is damaged: {cause}. {way_out}", advice=way_out)


class Database:
    """The one writing connection."""

    def __init__(
        self, path: str, witness_file: str | None = None, *, before_migration: Callable[[], object] = lambda: None
    ) -> None:
        self.path = path
        self._synced = True
        self._damage: StoreDamaged | None = None
        self.before_write: set[Callable[[], None]] = set()
        self.stamped: Signal[[]] = Signal()
        """Told after each synced commit. They must not write."""
        if sqlite3.sqlite_version_info < (3, 26):
            why = f"acpmux needs SQLite 3.26 or newer, and this Python has {sqlite3.sqlite_version}."
            raise AcpmuxError("store.old_sqlite", f"{why} Use one that brings its own, as from `uv python install`.")
        try:
            os.close(os.open(path, os.O_CREAT | os.O_RDONLY, 0o600))
            self.connection = sqlite3.connect(path, isolation_level=None, timeout=1)
            self._migrate(before_migration)
            self.stamps = Stamps(self.connection, self.meta("secret"), witness_file)
        except (sqlite3.OperationalError, OSError) as error:
            raise StoreUnavailable(path, error) from None
        except sqlite3.DatabaseError as error:
            raise StoreDamaged(path, error) from None

    def _migrate(self, before: Callable[[], object]) -> None:
        (version,) = self.connection.execute("PRAGMA user_version").fetchone()
        if version > len(MIGRATIONS):
            self.connection.close()
            message = f"A newer acpmux wrote {self.path} (format {version}). It is untouched: update acpmux."
            raise AcpmuxError("store.too_new", message)
        if not version:  # only an empty file can take this, and it lets `gc` shrink the file a slice at a time
            self.connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        elif version < len(MIGRATIONS):
            before()
        self.connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON;"
            "PRAGMA journal_size_limit = 16777216; PRAGMA secure_delete = ON;"
        )
        for number, script in enumerate(MIGRATIONS[version:], version + 1):
            self.connection.executescript(f"BEGIN; {script} PRAGMA user_version = {number}; COMMIT;")

    @contextmanager
    def transaction(self, *, synced: bool) -> Iterator[None]:
        """All or nothing. Any commit outlives the daemon; a synced one outlives a power cut."""
        connection = self.connection
        if synced != self._synced:
            connection.execute(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
            self._synced = synced
        for listener in self.before_write:
            listener()
        try:
            connection.execute("BEGIN IMMEDIATE")
            yield
            if synced:
                self.stamps.advance()
            connection.execute("COMMIT")
        except sqlite3.OperationalError as error:
            raise StoreUnavailable(self.path, error) from None
        except sqlite3.DatabaseError as error:
            if not damage.is_damage(error):
                raise
            raise self.note_damage(error) from None
        finally:
            if connection.in_transaction:
                connection.execute("ROLLBACK")
        if synced:
            self.stamps.publish()
            self.stamped.emit()

    def note_damage(self, cause: object) -> StoreDamaged:
        """For `doctor` and the next start to name. Gives the error to raise."""
        damage.remember(self.path)
        self._damage = StoreDamaged(self.path, cause)
        return self._damage

    def known_damage(self) -> StoreDamaged | None:
        """What was last met, unless a restore has since found the whole file sound."""
        return self._damage if self._damage and damage.is_remembered(self.path) else None

    def reader(self) -> closing[sqlite3.Connection]:
        """A connection for a long query in another thread."""
        return damage.read_only(self.path)

    def meta(self, key: str) -> str:
        value: str = self.connection.execute("SELECT value FROM meta WHERE key = ?", (key,)).fetchone()[0]
        return value

    def close(self) -> None:
        self.connection.close()
