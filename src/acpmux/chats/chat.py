"""One chat's stored state, and how it changes: `Chat.change` commits first, and then tells the agent and the followers.

Every change to a chat that runs on this machine goes that way. Code that makes a chat, replaces its history or gives
it away writes the rows itself, in one transaction with the rest of that step:

- `Roster` stores a new chat, and the record of one that has left.
- `lineage/staging.py` (forks, imports) and `moves/adoption.py` (arrivals) write a `Change` that has no `Chat` yet.
  They and `moves/destination.py` append the copied log first.
- `doubt.py` cuts a restored chat's log back to where it parted from the copy on another machine, or revives the
  record of a chat that had left.
- `store/recovery/` mends the rows of a damaged store, while no daemon uses it.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from sqlite3 import Connection
from typing import TypeVar

import msgspec

from acpmux.agents.offer import AgentCapabilities
from acpmux.chats import turn, turn_events, whereabouts
from acpmux.chats.attention import marking
from acpmux.chats.change import Change
from acpmux.chats.feed import Feed
from acpmux.chats.running_agent import RunningAgent
from acpmux.chats.whereabouts import Act, Whereabouts
from acpmux.store.chats import ChatRows, Record
from acpmux.store.database import Database, StoreUnavailable
from acpmux.store.log import Event, Log
from acpmux.wire import framing
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.results import Error, Status

T = TypeVar("T")

RETRY_SECONDS = 0.5


def not_found(reference: str) -> AcpmuxError:
    """The error for a name or id that fits no chat."""
    message = f"No such chat: {reference}. `acpmux ls` lists them."
    return AcpmuxError("chat.not_found", message, sessionId=reference)


def in_progress(name: str) -> AcpmuxError:
    """The error for asking something of a chat that is in the middle of a move."""
    return AcpmuxError(
        "move_in_progress", f"A move of {name} did not finish yet. Try again when it has.", retryable=True
    )


def folder_gone(record: Record) -> AcpmuxError:
    """The error for a chat whose folder no longer exists."""
    way_out = f"If it was renamed or moved, `acpmux set {record.name} cwd=DIR` points the chat at it."
    return AcpmuxError("folder.missing", f"The chat's folder is gone: {record.cwd}\n{way_out}")


class Watchers(set[Callable[[], None]]):
    """Callbacks that run after each change to a chat. A callback must not make a change itself."""

    def notify(self) -> None:
        for watcher in list(self):
            watcher()

    async def until(self, condition: Callable[[], T | None]) -> T:
        """Wait for a true value of `condition`, and return it. It is checked at every change, so none is missed."""
        value = condition()
        if value:
            return value
        met: asyncio.Future[T] = asyncio.get_running_loop().create_future()

        def check() -> None:
            if met.done():
                return
            value = condition()
            if value:
                met.set_result(value)

        self.add(check)
        try:
            return await met
        finally:
            self.discard(check)


class Chat:
    """A chat in memory. Its `record`, `state` and `progress` are copies of what was last committed."""

    def __init__(self, db: Database, rows: ChatRows) -> None:
        record, progress = rows.read()
        self.db = db
        self.rows = rows
        self.id = record.id
        self.record = record
        self.progress = progress
        self.state = msgspec.convert(framing.load(progress.state), turn.State)
        self.feed = Feed(rows.log, progress.last_seq)
        self.watchers = Watchers()
        self.agent: RunningAgent | None = None
        """The agent process, while there is one. Only the chat's `Runner` sets this."""
        self.removed = False
        self.owes_mail = False
        """Whether the chat's mailbox has something new for the courier."""
        self.chiefs: Mapping[str, str] = {}
        """The group of each Chief on any machine, by chat id (see `managers.py`). The roster fills this in."""
        self.untrusted_file: str | None = None
        """The path of its project's file, if that was not trusted when it was last looked at."""
        self._stall: Error | None = None
        self._offer: AgentCapabilities | None = None

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def parent(self) -> str | None:
        """The id of the chat that started this one, by an MCP tool or by a command."""
        return self.record.started_by or self.record.spawned_by

    @property
    def offer(self) -> AgentCapabilities:
        """What the agent last said that it can do, and which settings it has."""
        if self._offer is None:
            self._offer = AgentCapabilities(self.rows.offer())
        return self._offer

    @property
    def status(self) -> Status:
        if not self.whereabouts.is_owned:
            return "closed"
        return "failed" if self._stall else self.state.status

    @property
    def error(self) -> Error | None:
        return self._stall or self.state.failure

    def turn_start(self) -> int | None:
        """The number of the running turn's `turn_started` event, or None if no turn runs."""
        if not self.state.turn:
            return None
        prompt = self.rows.prompts.get(self.state.turn.prompt_id)
        return prompt.first_seq if prompt else None

    def flag_mail(self) -> None:
        """Have the courier look at this chat's mailbox again."""
        self.owes_mail = True
        self.watchers.notify()

    def clear_mail_flag(self) -> None:
        """Note that the courier has taken up what was new in the mailbox."""
        self.owes_mail = False

    def set_stall(self, cause: AcpmuxError | None) -> None:
        """Show the chat as failed while its changes cannot be stored, or end that with None. This is kept in memory."""
        stall = cause.summary() if cause else None
        if stall != self._stall:
            self._stall = stall
            self.watchers.notify()

    def transferred(self) -> AcpmuxError:
        """The error for asking something of a chat that has moved to another machine."""
        message = f"{self.name} has moved to {self.whereabouts.machine_name}. This is only its record from before."
        return AcpmuxError("chat.transferred", message)

    @property
    def whereabouts(self) -> Whereabouts:
        return whereabouts.of(self.record)

    def check_accepts(self, act: Act) -> None:
        """Refuse what the chat cannot do because it is being moved, or has moved."""
        now = self.whereabouts
        if not now.accepts(act):
            raise in_progress(self.name) if now.is_owned else self.transferred()

    @contextmanager
    def change(self, *, synced: bool = True, of_move: bool = False) -> Iterator[Change]:
        """Gather a change in the `with` block, and commit it at the end.

        The block must not await. If it or the commit raises, nothing has changed. With `synced`, the change is on disk
        before the block is left. `of_move` lets a move change a chat that is closed to all other changes.
        """
        change = self.begin(synced=synced, of_move=of_move)
        yield change
        _commit(self.db, {self: change}, [])

    def begin(self, *, synced: bool = True, of_move: bool = False) -> Change:
        """Start a change from the chat's present state, or refuse if the chat may not change."""
        if self.removed:
            raise not_found(self.record.name)
        if not of_move:
            self.check_accepts("change")
        return Change(self.rows, self.record, self.state, self.progress, synced)

    def take(self, change: Change) -> None:
        """Make a committed change the chat's state, and tell the agent, the followers and the watchers."""
        self.record = change.record
        self.state = change.state
        self.progress = change.progress
        self._offer = change.offer or self._offer
        self.owes_mail |= change.owes_mail
        if self.agent:
            for number, frame in change.frames:
                self.agent.send(frame, number)
        if change.events:
            self.feed.publish(change.events)
        self.watchers.notify()

    def apply(self, event: turn_events.Event) -> None:
        """Give the turn machine one event, as a change of its own."""
        with self.change() as change:
            change.apply(event)

    async def change_until_stored(self, make: Callable[[Change], None]) -> None:
        """Make a change that has no caller who could be refused. While the disk is full, try again until it works."""
        while True:
            try:
                with self.change(synced=False) as change:
                    make(change)
            except StoreUnavailable as error:
                self.set_stall(error)
                await asyncio.sleep(RETRY_SECONDS)
            else:
                self.set_stall(None)
                return

    def events(self, since: int, last: int) -> Iterator[Event]:
        """The events after `since`, up to `last`. This blocks, so call it in a thread.

        It reads a page at a time, because one long read would keep the store's journal from being emptied.
        """
        with self.db.reader() as connection:
            log = Log(connection, self.rows.key)
            seq = since
            while seq < last:
                page = log.page(seq)[: last - seq]
                if not page or page[0].seq != seq + 1:  # the chat was removed meanwhile
                    raise not_found(self.name)
                yield from page
                seq = page[-1].seq

    async def read(self, take: Callable[[Connection], T]) -> T:
        """Run long queries in a thread. They all see the store as it was at one moment."""

        def run() -> T:
            with self.db.reader() as connection:
                connection.execute("BEGIN")
                return take(connection)

        return await asyncio.to_thread(run)


def _commit(db: Database, changes: dict[Chat, Change], writes: list[Callable[[], None]]) -> None:
    """Store the changes and the other writes in one transaction. Nobody hears of them before that has succeeded."""
    synced = bool(writes)
    for chat, change in changes.items():
        synced |= change.synced
        if (change.state.status, change.state.failure) != (chat.state.status, chat.state.failure):
            change.log_status()
        marking.follow(change, chat.rows, chat.state, watched=chat.feed.is_watched)
    with db.transaction(synced=synced):
        for change in changes.values():
            change.write()
        for write in writes:
            write()
    for chat, change in changes.items():
        chat.take(change)


@contextmanager
def changing(db: Database, *chats: Chat) -> Iterator[tuple[dict[Chat, Change], list[Callable[[], None]]]]:
    """Like `Chat.change`, but for several chats and other writes, in one synced transaction."""
    changes = {chat: chat.begin() for chat in chats}
    writes: list[Callable[[], None]] = []
    yield changes, writes
    _commit(db, changes, writes)
