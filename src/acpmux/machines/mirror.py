"""Another machine's chats, as it last reported them."""

from __future__ import annotations

import asyncio
import logging
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import msgspec

from acpmux.chats import labels
from acpmux.store.database import Database, StoreUnavailable
from acpmux.store.machines import MachineRows
from acpmux.wire import link, results
from acpmux.wire.display import summaries
from acpmux.wire.errors import invalid
from acpmux.wire.results import Reported
from acpmux.wire.signals import Signal

if TYPE_CHECKING:
    from acpmux.machines.machine import Machine

log = logging.getLogger(__name__)

_SAVE_SECONDS = 0.25


def checked(report: Any) -> Reported:
    """Validate a reported chat. Its id and name will go into frames, addresses and suggested commands."""
    try:
        typed = msgspec.convert(report, Reported)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise invalid(str(error)) from None
    labels.check_name(typed["chat"]["name"])
    if not re.fullmatch(r"[0-9a-f-]{36}", typed["chat"]["sessionId"]):
        raise invalid("A chat's id is a UUID.")
    if not all(0 <= time < 1e11 for time in (typed["chat"]["createdAt"], typed["chat"]["activeAt"])):
        raise invalid("A chat's times are seconds since 1970.")
    return typed


class RemoteChat:
    """A chat of another machine, known only by that machine's last report."""

    def __init__(self, machine: Machine, report: Reported) -> None:
        self.machine = machine
        self.report = report
        self.id = report["chat"]["sessionId"]

    @property
    def last_seen(self) -> results.Chat:
        return self.report["chat"]

    @property
    def name(self) -> str:
        return self.last_seen["name"]

    @property
    def parent(self) -> str | None:
        return summaries.parent_of(self.last_seen)

    @property
    def status(self) -> results.Status:
        return self.last_seen["status"] if self.machine.link else "unreachable"

    def summary(self) -> results.Chat:
        """The chat as this machine lists it: under this machine's name for its machine, or as unreachable."""
        shown = self.last_seen.copy()
        name = self.machine.name
        shown["machine"] = name
        if "project" in shown:
            shown["project"] = self.machine.record.projects.get(shown["project"], shown["project"])
        if not self.machine.link:
            shown.setdefault("lastStatus", shown["status"])
            shown["status"] = "unreachable"
            shown["error"] = self.machine.unreachable().summary()
        elif error := shown["error"]:
            shown["error"] = {**error, "message": link.advice_for(name, error["message"])}
        return shown

    def pending(self) -> list[results.Request]:
        """The chat's open requests. An unreachable chat shows none, since they may have been answered there."""
        listed = self.report["requests"] if self.machine.link else []
        return [
            {**request, "sessionId": self.id, "name": self.name, "machine": self.machine.name} for request in listed
        ]


class Mirror:
    """This machine's copy of another machine's list of chats.

    The next link corrects the copy, so a change is stored only a moment later. But a new chat is stored at once: after
    a crash, mail that waits for it would otherwise find no such chat, and fail.
    """

    def __init__(self, machine: Machine, db: Database, rows: MachineRows) -> None:
        self._machine = machine
        self._db = db
        self._rows = rows
        self._unsaved: set[str] = set()
        self._timer: asyncio.TimerHandle | None = None
        self.chats = {chat.id: chat for chat in (RemoteChat(machine, report) for report in rows.chats())}
        self._names: dict[str, list[RemoteChat]] | None = None
        self.claims: dict[str, Reported] = {}
        """That machine's reports of chats which count as another machine's. One is believed once a move takes its chat
        there."""
        self.changed: Signal[str] = Signal()
        """The chat with this id has been put or dropped."""

    def put(self, report: Reported) -> None:
        known = self.chats.get(report["chat"]["sessionId"])
        if not known or known.name != report["chat"]["name"]:
            self._names = None
        chat = known or RemoteChat(self._machine, report)
        chat.report = report
        self.chats[chat.id] = chat
        self._changed(chat.id, at_once=not known)

    def drop(self, chat_ids: Iterable[str]) -> None:
        for chat_id in chat_ids:
            if self.chats.pop(chat_id, None):
                self._names = None
                self._changed(chat_id)

    def named(self, name: str) -> list[RemoteChat]:
        if self._names is None:
            self._names = {}
            for chat in self.chats.values():
                self._names.setdefault(chat.name.casefold(), []).append(chat)
        return self._names.get(name.casefold(), [])

    def _changed(self, chat_id: str, *, at_once: bool = False) -> None:
        self._unsaved.add(chat_id)
        if at_once:
            self.save()
        elif not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_SAVE_SECONDS, self.save)
        self.changed.emit(chat_id)

    def save(self) -> None:
        self._timer = None
        if not self._unsaved or self._machine.removed:
            return
        kept = [self.chats[chat_id].report.copy() for chat_id in self._unsaved & self.chats.keys()]
        for report in kept:
            report["requests"] = []
        try:
            with self._db.transaction(synced=False):
                self._rows.save_chats(kept, self._unsaved - self.chats.keys())
            self._unsaved.clear()
        except StoreUnavailable as error:
            log.warning("The chats of %s are stored at their next change: %s", self._machine.name, error)
