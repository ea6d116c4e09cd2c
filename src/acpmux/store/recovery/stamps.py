"""Stamps, by which a store can be shown to be older than it once was.

Each synced commit gets the next stamp, which is then given to witnesses outside the store: a small file, and the linked
machines. A witness hears of a stamp only after that commit is on disk. So no crash or power cut can leave a store that
lacks a witness's stamp, and one that lacks it was replaced by an older one.
"""

from __future__ import annotations

import hmac
import os
from contextlib import suppress
from sqlite3 import Connection
from typing import NamedTuple

_WITNESS_BYTES = 128
_SAME_MOMENT_NS = 50_000_000
_PUT = "INSERT OR REPLACE INTO meta VALUES (?, ?)"


class Witness(NamedTuple):
    """What the file said when the store was opened."""

    stamp: str
    machines: int
    """How many machines the store had ever known."""
    was_copied: bool
    """The file itself was put back from a backup, and so vouches for nothing."""


class Stamps:
    """A stamp is `RUN.COUNT.SIGNATURE`.

    Each daemon counts under a run of its own, so an older store never catches up with the stamps that it lost. The
    signature keeps another machine from making up a stamp, which would pause the chats here.
    """

    def __init__(self, db: Connection, secret: str, witness_file: str | None) -> None:
        self._db = db
        self._secret = secret.encode()
        self._file = witness_file
        self._run = os.urandom(8).hex()
        self._count = self._machines = 0
        self.witness = _read_witness(witness_file) if witness_file else None
        self.latest = self.witness.stamp if self.witness else None

    def _signed(self, run: str, count: str) -> str:
        signature = hmac.digest(self._secret, f"stamp {run}.{count}".encode(), "sha256").hex()
        return f"{run}.{count}.{signature[:32]}"

    def is_own(self, stamp: str) -> bool:
        parts = stamp.split(".")
        return len(parts) == 3 and stamp.isascii() and hmac.compare_digest(stamp, self._signed(*parts[:2]))

    def is_lost(self, stamp: str | None) -> bool:
        """Whether this store once gave out the stamp, and has gone back to before it."""
        if not stamp or not self.is_own(stamp):
            return False
        run, count, _ = stamp.split(".")
        query = "SELECT value FROM meta WHERE key IN ('run:' || ?, 'lost:' || ?)"
        return all(int(reached) < int(count) for (reached,) in self._db.execute(query, (run, stamp)))

    def write_off(self, stamp: str) -> None:
        """Inside a transaction. The loss of this stamp has been dealt with, and is not to be found again."""
        run, count, _ = stamp.split(".")
        self._db.execute(_PUT, (f"lost:{stamp}", count))
        if run == self._run:  # a snapshot of a whole machine brings its running daemon back too
            self._run = os.urandom(8).hex()
            self._count = 0

    def machines(self) -> int:
        row = self._db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'machines'").fetchone()
        return int(row[0]) if row else 0

    def advance(self) -> None:
        """Inside a synced transaction."""
        self._db.execute(_PUT, (f"run:{self._run}", self._count + 1))
        self._machines = self.machines()

    def publish(self) -> None:
        """Once that transaction is committed. The file needs no sync, since one that lags raises no false alarm."""
        self._count += 1
        self.latest = self._signed(self._run, str(self._count))
        if not self._file:
            return
        line = f"{self.latest} {self._machines}".encode().ljust(_WITNESS_BYTES)
        with suppress(OSError):
            file = os.open(self._file, os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                os.write(file, line)  # in place, which needs no free space
            finally:
                os.close(file)


def _read_witness(path: str) -> Witness | None:
    try:
        with open(path, encoding="ascii") as file:
            stamp, machines = file.read(_WITNESS_BYTES).split()
            status = os.fstat(file.fileno())
        # A write sets both times. A backup program puts the modification time back, and cannot put back the other.
        return Witness(stamp, int(machines), status.st_ctime_ns - status.st_mtime_ns > _SAME_MOMENT_NS)
    except (OSError, ValueError):
        return None
