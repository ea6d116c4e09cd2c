"""The chats that this machine owns or keeps a record of: adding, naming and removing them, and their moves."""

from __future__ import annotations

import asyncio
import itertools
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from acpmux.chats import labels, turn, whereabouts
from acpmux.chats import turn_events as on
from acpmux.chats.chat import Chat, Watchers, in_progress
from acpmux.chats.host import Host
from acpmux.chats.process.runner import Runner
from acpmux.chats.process.sandbox_git import SandboxGit
from acpmux.chats.projects import chat_setup, renaming
from acpmux.store.chats import ChatProgress, ChatRows, Record, pack
from acpmux.store.database import StoreUnavailable
from acpmux.store.project_roots import rebased
from acpmux.store.tombstones import Tombstones
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.signals import Signal

log = logging.getLogger(__name__)


class Roster:
    """Every chat in this machine's store. Those that it owns are in `chats`, and each has a name and a runner."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self.state = host.home.state
        self.folder_records = host.home.folders
        self.tombstones = Tombstones(host.home)
        self._runners: dict[str, Runner] = {}
        self._names: dict[str, Chat] = {}
        self._purging: asyncio.Task[None] | None = None
        self.chats: dict[str, Chat] = {}
        self.away: dict[str, Chat] = {}
        """The records of chats that moved away, and of those on their way here. Their names are free for others."""
        self._reserved: dict[str, str] = {}
        """The name that is reserved for each chat on its way here, by chat id."""
        self._chiefs: dict[str, str] = {}
        self.chiefs: Mapping[str, str] = self._chiefs
        """The group of each chat that is tagged as a Chief, on any machine."""
        self.moved: Signal[Chat] = Signal()
        """A chat has arrived on this machine, or has left it."""
        self.watchers = Watchers()
        """These run after a change to any chat, on any machine."""
        self.changed: Signal[Chat] = Signal()
        """A chat of this machine has changed. A listener must not change a chat itself."""

    async def load(self, *, restored: bool) -> None:
        """Read the store and find the keepers. No chat changes until `begin`.

        If the store was `restored` from an older copy, the chats that have been removed since are deleted again.
        """
        for rows in ChatRows.all(self._host.db.connection):
            chat = Chat(self._host.db, rows)
            if chat.id in self.tombstones and restored:
                with self._host.db.transaction(synced=True):
                    rows.remove(chat.record.cwd)
                continue
            self.tombstones.discard(chat.id)  # any that it has is of a removal that was cut short, unacknowledged
            if not chat.whereabouts.is_owned:
                self.away[chat.id] = chat
                chat.watchers.add(partial(self._changed, chat))
            else:
                await self._enrol(chat).reattach()

    def begin(self) -> None:
        """Let the chats run."""
        for runner in self._runners.values():
            runner.begin()
        self._purge_soon()

    def _enrol(self, chat: Chat) -> Runner:
        """List a chat as owned, and give it a runner that has not begun."""
        self._fix_project(chat)
        self.chats[chat.id] = self._names[chat.record.name.casefold()] = chat
        chat.chiefs = self.chiefs
        chat.watchers.add(partial(self._changed, chat))
        runner = self._runners[chat.id] = Runner(chat, self._host)
        return runner

    def _fix_project(self, chat: Chat) -> None:
        """Give a chat that has no project yet the one that its folder is in, before any agent of it is started."""
        if chat.record.project:
            return
        project = renaming.root_of(self._host, chat.record.cwd)
        # A chat that arrives from another machine may descend from one that has a project here.
        elders = filter(None, (self.chats.get(elder) or self.away.get(elder) for elder in chat.record.elders))
        roots = dict.fromkeys([*chat.record.elder_projects, *(elder.record.project for elder in elders)])
        self._store_projects(chat, project, [root for root in roots if root])

    def on_project_renamed(self, old: str, new: str) -> None:
        """Keep each chat in its project, whose rules are now stored under the new path."""
        for chat in (*self.chats.values(), *self.away.values()):
            record = chat.record
            project = record.project and rebased(record.project, old, new)
            elder_projects = [rebased(root, old, new) for root in record.elder_projects]
            if (project, elder_projects) != (record.project, record.elder_projects):
                self._store_projects(chat, project, elder_projects)
                chat.watchers.notify()

    def _store_projects(self, chat: Chat, project: str | None, elder_projects: list[str]) -> None:
        chat.record = replace(chat.record, project=project, elder_projects=elder_projects)
        # On a full disk, the project is stored with the next change of the record.
        with suppress(StoreUnavailable), self._host.db.transaction(synced=False):
            chat.rows.save_record(chat.record)

    def _changed(self, chat: Chat) -> None:
        self.changed.emit(chat)
        self.watchers.notify()

    def set_chiefs(self, chiefs: Mapping[str, str], affected: Iterable[str]) -> None:
        """Replace the known Chiefs. If they differ, the `affected` chats count as changed, as their summaries have."""
        if chiefs == self._chiefs:
            return
        # In place, because every chat reads this same mapping.
        self._chiefs.clear()
        self._chiefs.update(chiefs)
        for chat_id in affected:
            if chat := self.chats.get(chat_id):
                chat.watchers.notify()

    def keepers(self) -> Iterator[tuple[int, Chat]]:
        """The process id of each running keeper, with its chat."""
        for chat in self.chats.values():
            if chat.agent and chat.agent.keeper_pid:
                yield chat.agent.keeper_pid, chat

    def replica_of(self, chat_id: str) -> Chat | None:
        """The chat with this id if this machine owns it, or else this machine's record of it."""
        return self.chats.get(chat_id) or self.away.get(chat_id)

    def named(self, name: str) -> Chat | None:
        return self._names.get(name.casefold())

    def free_name(self, stem: str, avoid: Sequence[str]) -> str:
        """The first name of the form `stem-N` that no chat has, and that is not in `avoid`."""
        taken = {*self._names, *self._reserved.values()} | {name.casefold() for name in avoid}
        names = (f"{stem[:56]}-{number}" for number in itertools.count(1))
        return next(name for name in names if name.casefold() not in taken)

    def is_free(self, name: str, chat: Chat | None = None, arriving: str | None = None) -> bool:
        """Whether a name may be taken. It does not count as taken by `chat`, or by the chat with the id `arriving`."""
        reserved = any(taken == name.casefold() and chat_id != arriving for chat_id, taken in self._reserved.items())
        return not reserved and self._names.get(name.casefold(), chat) is chat

    def check_free(self, name: str, chat: Chat | None = None, *, arriving: str | None = None) -> None:
        """Refuse a name that is not valid, or that `is_free` says is taken."""
        labels.check_name(name)
        if not self.is_free(name, chat, arriving):
            raise AcpmuxError("name_taken", f"Another chat has that name. Choose another, or rename it: {name}")

    def add(self, record: Record) -> Chat:
        """Store a new chat, and start its agent."""
        self.check_free(record.name)
        db = self._host.db
        progress = ChatProgress(pack(turn.step(turn.State(), on.WakeAsked())[0]), active_at=record.created_at)
        with db.transaction(synced=True):
            rows = ChatRows.create(db.connection, record, progress)
        chat = Chat(db, rows)
        chat_setup.flag_if_due(self._host, chat)
        self._enrol(chat).begin()
        self._changed(chat)
        return chat

    def rename(self, chat: Chat, name: str) -> None:
        self.check_free(name, chat)
        old = chat.record.name
        with chat.change() as change:
            change.update(name=name)
            change.log("renamed", {"name": name})
        del self._names[old.casefold()]
        self._names[name.casefold()] = chat

    def expect(self, chat_id: str, name: str) -> None:
        """Reserve a name for a chat that is coming, and prepare a log for the move to extend."""
        db = self._host.db
        self.tombstones.discard(chat_id)
        kept = self.away.get(chat_id)
        with db.transaction(synced=False):
            if kept:
                kept.rows.log.truncate(kept.progress.last_seq)
            else:
                record = whereabouts.placeholder(chat_id, name)
                rows = ChatRows.create(db.connection, record, ChatProgress(pack(turn.State())))
        self.away[chat_id] = kept or Chat(db, rows)
        self._reserved[chat_id] = name.casefold()

    @property
    def expects_chats(self) -> bool:
        """Whether any chat is on its way here."""
        return bool(self._reserved)

    def stop_expecting(self, chat_id: str) -> None:
        """Take back what `expect` did, and drop the events that the move had staged."""
        self._reserved.pop(chat_id, None)
        kept = self.away.get(chat_id)
        if kept and kept.whereabouts.state == "arriving":
            self._delete(kept)
        elif kept:
            with self._host.db.transaction(synced=False):
                kept.rows.log.truncate(kept.progress.last_seq)

    def arrive(self, rows: ChatRows) -> Chat:
        """Take up a chat that has just been stored as this machine's."""
        chat = Chat(self._host.db, rows)
        self.away.pop(chat.id, None)
        self._reserved.pop(chat.id, None)
        chat_setup.flag_if_due(self._host, chat)
        self._enrol(chat).begin()
        self._moved(chat)
        return chat

    def depart(self, chat: Chat, machine_name: str) -> None:
        """Give up a sealed chat, which the machine called `machine_name` has adopted."""
        # This avoids `Chat.change`, whose watchers would see a closed chat before they could find the live one.
        record = whereabouts.step(chat.record, whereabouts.Released(machine_name))
        with self._host.db.transaction(synced=True):
            chat.rows.save_record(record)
        chat.record = record
        self.file_away(chat)

    def file_away(self, chat: Chat) -> None:
        """Let go of a chat that has just been stored as another machine's."""
        self._unlist(chat)
        self.away[chat.id] = chat
        self._moved(chat)

    def _moved(self, chat: Chat) -> None:
        self.moved.emit(chat)
        self._changed(chat)

    def _unlist(self, chat: Chat) -> None:
        """Take a chat out of the lists, and drop its runner if it has one."""
        if not self.away.pop(chat.id, None):
            del self.chats[chat.id], self._names[chat.record.name.casefold()]
            self._runners.pop(chat.id).keeper_folder.clear()

    def forget(self, chat: Chat) -> None:
        """Take a chat out of the roster, and end all that follows it. The store is left alone."""
        chat.removed = True
        self._unlist(chat)
        chat.feed.close()
        chat.watchers.notify()

    def _delete(self, chat: Chat) -> None:
        with self._host.db.transaction(synced=True):
            chat.rows.remove(chat.record.cwd, owes_mail=chat.whereabouts.is_owned)
        self.forget(chat)
        self._purge_soon()

    async def remove(self, chat: Chat, tombstone: str) -> None:
        """End a chat's agent and delete the chat, leaving a tombstone. A chat that is moving is refused."""
        if not chat.whereabouts.accepts("removal") or chat.id in self._reserved:
            raise in_progress(chat.name)
        while True:
            if chat.state.phase != "off":
                await stop(chat)
            if chat.whereabouts.is_owned and not chat.state.doubted:
                await SandboxGit(chat, self._host).check_nothing_stranded()
            if chat.state.phase == "off":  # A prompt can wake it again meanwhile.
                break
        if not chat.whereabouts.accepts("removal"):
            raise in_progress(chat.name)
        if chat.removed:
            return
        self.tombstones.add(chat.id, tombstone)
        try:
            self._delete(chat)
        except StoreUnavailable:
            self.tombstones.discard(chat.id)
            raise

    async def purged(self) -> None:
        """Wait until the logs of removed chats are deleted."""
        if self._purging:
            await asyncio.wait([self._purging])

    def _purge_soon(self) -> None:
        if not self._purging or self._purging.done():
            self._purging = asyncio.create_task(self._purge())

    async def _purge(self) -> None:
        """Delete the logs of removed chats, a slice at a time, so that other work goes on."""
        db = self._host.db
        try:
            while removed := ChatRows.removed(db.connection):
                with db.transaction(synced=False):
                    removed[0].purge_some()
                await asyncio.sleep(0)
        except StoreUnavailable as error:
            log.warning("Deleting a removed chat's log waits for the next start: %s", error)

    async def end_agents(self) -> None:
        """End every agent, as `daemon stop` does: busy chats are stopped, and idle ones put to sleep."""
        while live := [chat for chat in self.chats.values() if chat.state.phase != "off"]:
            for chat in live:
                state = chat.state
                has_work = state.busy or state.requests or state.wanted
                chat.apply(on.StopAsked() if has_work else on.IdleExpired())
            await asyncio.gather(*map(_ended, live))


async def _ended(chat: Chat) -> None:
    await chat.watchers.until(lambda: chat.state.phase != "stopping")


async def stop(chat: Chat) -> None:
    """Stop a chat, and wait until its agent has ended."""
    chat.apply(on.StopAsked())
    await _ended(chat)
