"""The stretch of a chat's rows that has been loaded."""

from __future__ import annotations

import bisect
from contextlib import suppress
from typing import Any

import msgspec

from acpmux.wire.display.rows import Row


def decoded(listed: list[Any]) -> list[Row]:
    """The rows in the daemon's JSON, without any of a kind that only a newer acpmux on another machine knows."""
    rows = []
    for each in listed:
        with suppress(msgspec.ValidationError):
            rows.append(msgspec.convert(each, Row))
    return rows


class Window:
    """The loaded rows, in the order of `ids`. `before` is where to ask for earlier ones, or None if there are none."""

    def __init__(self, rows: list[Row], before: int | None) -> None:
        self.ids = [row.id for row in rows]
        self.rows = {row.id: row for row in rows}
        """The rows by id. This also has changed rows from before `ids`, which win over a page that was already on its
        way."""
        self.before = before

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: int) -> Row:
        return self.rows[self.ids[index]]

    def index(self, row_id: int) -> int:
        """The position of the row with this id, or else of the last row before it."""
        return max(bisect.bisect_right(self.ids, row_id) - 1, 0)

    def patch(self, rows: list[Row]) -> None:
        for row in rows:
            if row.id not in self.rows and row.id >= (self.before or 0):
                bisect.insort(self.ids, row.id)
            self.rows[row.id] = row

    def extend_back(self, rows: list[Row], before: int | None) -> None:
        self.rows = {row.id: row for row in rows} | self.rows
        self.ids = sorted(row_id for row_id in self.rows if row_id >= (before or 0))
        self.before = before

    def keep_last(self, count: int) -> None:
        if len(self.ids) > count:
            self.ids = self.ids[-count:]
            self.rows = {row_id: self.rows[row_id] for row_id in self.ids}
            self.before = self.ids[0]
