"""Makes a chat whose log is written before the chat exists. The chat appears in one transaction, or leaves nothing.

A staged chat has a folder of its own. If the daemon dies, the next one finds that folder and takes everything back.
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

_BACKUP = "replaced"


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
    """A chat in the making. Give it its history with `append` or `add`, and then `start` it."""

    def __init__(self, place: NewChatPlace, name: str) -> None:
        self._place = place
        self.id = str(uuid.uuid4())
        self.name = name
        self.folder = _root(place.host) / self.id
        self.backup = self.folder / _BACKUP
        """Where unpacking the agent's memory keeps what it needs to be undone, in case the chat is not made."""
        self.outline = Outline()
        self.last_seq = 0

    def append(self, events: list[Event]) -> None:
        """Store events that are already numbered."""
        for event in events:
            self.outline.see(event)
        with self._place.host.db.transaction(synced=False):
            self._place.roster.away[self.id].rows.log.append(events)
        self.last_seq += len(events)

    def add(self, entries: list[NewEvent], at: float) -> None:
        """Number new events, and store them."""
        numbered = enumerate(entries, self.last_seq + 1)
        self.append([unchecked_event(seq, at, kind, framing.dump(data), data) for seq, (kind, data) in numbered])

    async def start(self, record: Record, reason: str, message: str) -> Chat:
        """Make the chat, with a note on where it came from, and return when its agent is ready."""
        roster = self._place.roster
        now = time.time()
        self.add(self.outline.loose_ends(), now)
        rows = roster.away[self.id].rows
        state = turn.State()
        change = Change(rows, record, state, ChatProgress(pack(state), self.last_seq, now), synced=True)
        change.note(reason, message)
        change.apply(on.WakeAsked())
        change.log_status()
        with self._place.host.db.transaction(synced=True):
            rows.prompts.replace_all(list(self.outline.prompts.values()))
            change.write(everything=True)
        chat = roster.arrive(rows)
        await creation.first_start(roster, chat)
        return chat


def _root(host: Host) -> Path:
    return Path(host.home.state, "staged-chats")


@asynccontextmanager
async def staged(place: NewChatPlace, name: str) -> AsyncIterator[Staged]:
    """Reserve a name and a folder for a new chat. Unless the block starts the chat, all that it did is undone."""
    place.roster.check_free(name)
    new = Staged(place, name)
    new.folder.mkdir(mode=0o700, parents=True)
    try:
        place.roster.expect(new.id, name)
        yield new
    finally:
        await _clear(place.roster, new.folder)


async def _clear(roster: Roster, folder: Path) -> None:
    """Remove a staged chat's folder, which is named by the chat's id. If the chat was not made, undo it first."""
    if folder.name not in roster.chats:
        await asyncio.to_thread(memory.restore, folder / _BACKUP)
        roster.stop_expecting(folder.name)
        creation.forget_files(roster, folder.name)
    shutil.rmtree(folder, ignore_errors=True)


async def clear_leftovers(roster: Roster, folders: list[Path]) -> None:
    """Clean up after the chats that an earlier daemon was staging when it died."""
    for folder in folders:
        await _clear(roster, folder)


def leftovers(host: Host) -> list[Path]:
    """The folders that an earlier daemon left. Call this before any chat is staged, or it would be among them."""
    return list(_root(host).glob("*"))
