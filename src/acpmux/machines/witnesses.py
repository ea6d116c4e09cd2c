"""Linked daemons keep each other's latest store stamp.

A daemon whose whole machine was restored from a snapshot has no other way to learn that its store is older.
"""

from __future__ import annotations

import asyncio
from contextlib import suppress

from msgspec import Struct

from acpmux.machines.link import dialing
from acpmux.machines.link.lanes import Lane, Link
from acpmux.store.database import Database, StoreUnavailable
from acpmux.store.record_table import RecordTable
from acpmux.wire import framing, methods
from acpmux.wire.methods import recovery as recovery_methods

_GATHER_SECONDS = 0.2


class _Heard(Struct):
    """The last stamp that another daemon told this one of."""

    stamp: str


class Witnesses:
    """Stores the stamps of linked daemons, and tells them this daemon's own after each synced commit."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._heard = RecordTable(db.connection, "stamps", _Heard)
        self._lanes: dict[Link, Lane] = {}
        self._timer: asyncio.TimerHandle | None = None

    def heard_from(self, daemon_id: str) -> str | None:
        heard = self._heard.get(daemon_id)
        return heard.stamp if heard else None

    def hear(self, daemon_id: str, stamp: str) -> None:
        # A synced commit would make a stamp of its own, and the two daemons would answer each other for ever.
        with suppress(StoreUnavailable), self._db.transaction(synced=False):
            self._heard.put(daemon_id, _Heard(stamp))

    def add(self, link: Link) -> None:
        """Begin telling a link's other end of new stamps.

        Call this only after checking the stamp that the other end has kept, because the next one replaces it.
        """
        if link not in self._lanes and not link.ended.done():
            lane = self._lanes[link] = link.open(dialing.LaneClient(lambda _: None, lambda: None))
            lane.write(framing.notification(methods.ACT_FOR.name, {}))
            link.ended.add_done_callback(lambda _: self._lanes.pop(link))
            self.tell_soon()

    def tell_soon(self) -> None:
        if self._lanes and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_GATHER_SECONDS, self._tell)

    def _tell(self) -> None:
        self._timer = None
        for lane in self._lanes.values():
            lane.write(framing.notification(recovery_methods.STAMP.name, {"stamp": self._db.stamps.latest}))
