"""Making a chat whose log is written before it exists. It appears in one transaction, or leaves nothing.

Each has a folder meanwhile, by which the next daemon finds what a dead one left.
"""

from __future__ import annotations

import asyncio
import shutil
import time
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from acpmux.agents import memory
from acpmux.chats import creation, turn
from acpmux.chats import turn_events as on
from acpmux.chats.change import Change
from acpmux.chats.chat import Chat
from acpmux.chats.host import Host
from acpmux.chats.lineage.outline import NewEvent, Outline
from acpmux.chats.roster import Roster
from acpmux.store.chats import ChatProgress, Record, pack
from acpmux.store.log import Event, unchecked_event
from acpmux.wire import framing
from acpmux.wire.methods.environment import FromShell


@dataclass(frozen=True)
class NewChatPlace:
    """Where a chat is to be made, and for whom."""

    host: Host
    roster: Roster
    origin: str | None
    """The daemon that asks, when it is another machine's."""
    avoid_names: Sequence[str]
    shell: FromShell | None


class Staged:
    def __init__(self, site: NewChatPlace, name: str) -> None:
        self._site = site
        self.id = str(uuid.uuid4())
        self.name = name
        self.folder = _root(site.host) / self.id
        self.backup = self.folder / _BACKUP
        """For `memory.unpack`, which is taken back if the chat is not made."""
        self.outline = Outline()
        self.last_seq = 0

    def append(self, events: list[Event]) -> None:
        for event in events:
            self.outline.see(event)
        with self._site.host.db.transaction(synced=False):
            self._site.roster.away[self.id].rows.log.append(events)
        self.last_seq += len(events)

    def add(self, entries: list[NewEvent], at: float) -> None:
        numbered = enumerate(entries, self.last_seq + 1)
        self.append([unchecked_event(seq, at, kind, framing.dump(data), data) for seq, (kind, data) in numbered])

    async def start(self, record: Record, reason: str, message: str) -> Chat:
        """Make the chat, with a note on where it came from, and return when its agent is ready."""
        roster, now = self._site.roster, time.time()
        self.add(self.outline.loose_ends(), now)
        rows, state = roster.away[self.id].rows, turn.State()
        change = Change(rows, record, state, ChatProgress(pack(state), self.last_seq, now), synced=True)
        change.note(reason, message)
        change.apply(on.WakeAsked())
        change.log_status()
        with self._site.host.db.transaction(synced=True):
            rows.prompts.replace_all(list(self.outline.prompts.values()))
            change.write(everything=True)
        await creation.first_start(roster, chat := roster.arrive(rows))
        return chat


_BACKUP = "replaced"


def _root(host: Host) -> Path:
    return Path(host.home.state, "staged-chats")


@asynccontextmanager
async def staged(site: NewChatPlace, name: str) -> AsyncIterator[Staged]:
    site.roster.check_free(name)
    new = Staged(site, name)
    new.folder.mkdir(mode=0o700, parents=True)
    try:
        site.roster.expect(new.id, name)
        yield new
    finally:
        await _clear(site.roster, new.folder)


async def _clear(roster: Roster, folder: Path) -> None:
    if folder.name not in roster.chats:
        await asyncio.to_thread(memory.restore, folder / _BACKUP)
        roster.stop_expecting(folder.name)
        creation.forget_files(roster, folder.name)
    shutil.rmtree(folder, ignore_errors=True)


async def clear_leftovers(roster: Roster, folders: list[Path]) -> None:
    for folder in folders:
        await _clear(roster, folder)


def leftovers(host: Host) -> list[Path]:
    """Before any is begun."""
    return list(_root(host).glob("*"))
