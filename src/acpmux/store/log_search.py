"""Finding events in a log without reading those between them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing

from acpmux.store.log import Event, Log, unchecked_event
from acpmux.wire.events import Kind


def _among(kinds: Sequence[Kind]) -> str:
    return f"kind IN ({','.join('?' * len(kinds))})"


class LogSearch(Log):
    """A log with the queries that let SQLite skip the events that do not matter."""

    def _bounds(self, first: int, last: int) -> tuple[int, int]:
        return self._base + max(first, 1), self._base + last

    def find(self, first: int, last: int, kinds: Sequence[Kind], word: str, *, back: bool = False) -> Iterator[Event]:
        """Events of these kinds whose JSON holds `word`."""
        order = "DESC" if back else ""
        query = f"""SELECT id - ?, at, kind, data FROM events
                    WHERE id BETWEEN ? AND ? AND {_among(kinds)} AND instr(data, ?) ORDER BY id {order}"""
        with closing(self._db.execute(query, (self._base, *self._bounds(first, last), *kinds, word.encode()))) as rows:
            for row in rows:
                yield unchecked_event(*row)

    def latest(self, first: int, last: int, kinds: Sequence[Kind], count: int = 1) -> list[int]:
        """The numbers of the last events of these kinds, newest first."""
        query = f"SELECT id - ? FROM events WHERE id BETWEEN ? AND ? AND {_among(kinds)} ORDER BY id DESC LIMIT ?"
        return [seq for (seq,) in self._db.execute(query, (self._base, *self._bounds(first, last), *kinds, count))]

    def measure(self, first: int, last: int, kinds: Sequence[Kind]) -> tuple[int, int]:
        """How many events in the range are of these kinds, and how many bytes all its events have."""
        query = f"SELECT total({_among(kinds)}), total(length(data)) FROM events WHERE id BETWEEN ? AND ?"
        count, size = self._db.execute(query, (*kinds, *self._bounds(first, last))).fetchone()
        return int(count), int(size)
