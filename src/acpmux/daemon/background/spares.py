"""Keeps a spare of each chat's memory for as long as some chat needs it. chats/process/spare_memory.py says why."""

from __future__ import annotations

import asyncio
from typing import NamedTuple

from acpmux.chats.chat import Chat
from acpmux.chats.host import Host
from acpmux.chats.process import spare_memory
from acpmux.chats.roster import Roster


class _Moment(NamedTuple):
    """The facts about a chat whose change means that its memory may have new files."""

    session: str | None
    turn: str | None
    phase: str
    cwd: str
    epoch: int


def _moment(chat: Chat) -> _Moment:
    record = chat.record
    state = chat.state
    turn = state.turn.prompt_id if state.turn else None
    return _Moment(spare_memory.session_of(record), turn, state.phase, record.cwd, record.epoch)


class Spares:
    """Renews a chat's spare whenever its memory may have new files, and discards a spare that no chat needs."""

    def __init__(self, host: Host, roster: Roster) -> None:
        self._host = host
        self._roster = roster
        self._kept = {chat.id: _moment(chat) for chat in self._roster.away.values()}
        self._due = dict(self._roster.chats)
        self._changed = asyncio.Event()

    def on_change(self, chat: Chat) -> None:
        if chat.removed or _moment(chat) != self._kept.get(chat.id):
            self._due[chat.id] = chat
            self._changed.set()

    async def run(self) -> None:
        while True:
            while self._due:
                _, chat = self._due.popitem()
                await self._look_after(chat)
            self._changed.clear()
            await self._changed.wait()

    async def _look_after(self, chat: Chat) -> None:
        before = self._kept.pop(chat.id, None) or _moment(chat)
        if not chat.removed:
            self._kept[chat.id] = _moment(chat)
        if not chat.removed and chat.whereabouts.is_owned:
            await spare_memory.keep(self._host, chat.record)
        has_left_session = chat.removed or before.session != spare_memory.session_of(chat.record)
        if before.session and has_left_session and not self._is_needed(before.session):
            await spare_memory.discard(self._host, before.session)

    def _is_needed(self, session: str) -> bool:
        chats = (*self._roster.chats.values(), *self._roster.away.values())
        return any(spare_memory.session_of(chat.record) == session for chat in chats)
