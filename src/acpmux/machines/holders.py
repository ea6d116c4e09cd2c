"""Which dialed machines keep a record of which chat, as far as this one knows. Each new link corrects the list."""

from __future__ import annotations

from contextlib import suppress

from msgspec import Struct

from acpmux.store.database import Database, StoreUnavailable
from acpmux.store.record_table import RecordTable


class _Holder(Struct, frozen=True):
    """Says that the daemon `daemon_id` keeps a record of the chat `chat_id`."""

    chat_id: str
    daemon_id: str

    @property
    def key(self) -> str:
        return f"{self.chat_id} {self.daemon_id}"


class Holders:
    """The stored set of which daemon keeps a record of which chat, so that a removal can reach each of them."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._table = RecordTable(db.connection, "holders", _Holder)
        self._all = set(self._table.all())

    def has(self, chat_id: str, daemon_id: str) -> bool:
        return _Holder(chat_id, daemon_id) in self._all

    def chats_at(self, daemon_id: str) -> list[str]:
        return [each.chat_id for each in self._all if each.daemon_id == daemon_id]

    def add(self, chat_id: str, daemon_id: str) -> None:
        holder = _Holder(chat_id, daemon_id)
        if holder not in self._all:
            self._all.add(holder)
            with suppress(StoreUnavailable), self._db.transaction(synced=False):
                self._table.put(holder.key, holder)

    def discard(self, chat_ids: list[str], daemon_id: str) -> None:
        gone = {_Holder(chat_id, daemon_id) for chat_id in chat_ids}
        self._all -= gone
        with suppress(StoreUnavailable), self._db.transaction(synced=False):
            for holder in gone:
                self._table.remove(holder.key)
