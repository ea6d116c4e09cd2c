"""The moves that this daemon drives: running them, settling those that were cut short, and what became of each."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from acpmux.chats.chat import Chat, in_progress
from acpmux.chats.host import Host
from acpmux.chats.requests import policy_limit
from acpmux.chats.roster import Roster
from acpmux.machines import directory
from acpmux.machines.directory import AnyChat, Directory
from acpmux.machines.fleet import Fleet
from acpmux.machines.retries import Retries
from acpmux.moves import adoption, state
from acpmux.moves import move as said
from acpmux.moves.driver import Driver
from acpmux.moves.endpoints import End, LocalEnd, RemoteEnd
from acpmux.moves.move import Move
from acpmux.moves.undoable import Undoable, UndoableSync
from acpmux.store.record_table import RecordTable
from acpmux.wire import kept_commands, link
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.methods.moves import Receipt

Outcome = Receipt | AcpmuxError

RESTARTED = AcpmuxError("daemon.restarted", "The daemon was restarted.", retryable=True).summary()


class Mover:
    def __init__(self, host: Host, roster: Roster, fleet: Fleet) -> None:
        self._host = host
        self._roster = roster
        self._fleet = fleet
        self.directory = Directory(roster, fleet)
        self.here = LocalEnd(host, roster)
        self._shelf = RecordTable(host.db.connection, "moves", Move)
        self._bulk = asyncio.Lock()
        self._drivers = [self.driver_of(move) for move in self._shelf.all()]
        self._latest = {chat_id: driver for driver in self._drivers for chat_id in driver.move.chats}
        self.running: dict[Driver, asyncio.Task[None]] = {}
        self._retries = Retries(self._settle)
        for chat_id, driver in self._latest.items():
            fleet.note_destination(chat_id, driver.move.destination)

    def begin(self) -> None:
        for driver in self._drivers:
            for action in driver.move.state.todo:
                driver.move.state = state.step(driver.move.state, state.Failed(action, RESTARTED))
        self.settle_all()

    def driver_of(self, move: Move) -> Driver:
        return Driver(self._host, move, self.end_of, self._adopted, self._owner_of, self._bulk)

    def end_of(self, daemon_id: str) -> End:
        if daemon_id == self.here.daemon_id:
            return self.here
        if machine := self._fleet.with_id(daemon_id):
            return RemoteEnd(machine)
        raise AcpmuxError("machine.not_found", "The other machine of this move is not one that this one dials.")

    def _owner_of(self, chat_id: str) -> End | None:
        return self.owner(chat) if (chat := self.directory.get(chat_id)) and not directory.is_record(chat) else None

    def name_of(self, daemon_id: str) -> str:
        with suppress(AcpmuxError):
            return self.end_of(daemon_id).name
        return "the other machine"

    def _adopted(self, move: Move) -> None:
        for chat_id in move.chats:
            self._fleet.readdress(chat_id, move.destination, move.chats[chat_id]["epoch"] + 1)
        with suppress(AcpmuxError):  # a full store must not hold up the move, and what it replaced is kept anyway
            self._make_undoable(move)

    def _make_undoable(self, move: Move) -> None:
        if not move.folder or not move.folder["changed"] or move.worktree:
            return
        if move.destination == self.here.daemon_id:
            Undoable(self._host.db).add(move.folder["path"], UndoableSync(move.id, move.source, pushed=False))
        elif move.source == self.here.daemon_id:
            Undoable(self._host.db).add(move.root, UndoableSync(move.id, move.destination, pushed=True))

    def settle_all(self) -> None:
        for driver in self._drivers:
            self._settle(driver)

    def _settle(self, driver: Driver) -> None:
        if self._can_settle(driver.move):
            self.run(driver)
        else:
            self._retries.forget(driver)

    def _can_settle(self, move: Move) -> bool:
        """Only over a link that is up: nobody asked, so no backoff is cut short and no stopped daemon is started."""
        needs = {move.source if action in ("thaw", "release") else move.destination for action in move.state.todo}
        return any(
            each == self.here.daemon_id or ((machine := self._fleet.with_id(each)) and machine.link) for each in needs
        )

    def run(self, driver: Driver) -> asyncio.Task[None]:
        if driver not in self.running:
            self.running[driver] = asyncio.create_task(self._drive(driver))
            self._roster.watchers.notify()
        return self.running[driver]

    async def _drive(self, driver: Driver) -> None:
        try:
            await driver.run()
        finally:
            del self.running[driver]
            driver.watchers.notify()
            self._roster.watchers.notify()
        if self._can_settle(driver.move):  # such as with a full disk, which no reconnect announces the end of
            self._retries.failed(driver)
        else:
            self._retries.forget(driver)

    def is_moving(self, chat_id: str) -> bool:
        """Until its move is over, a chat that looks idle may be about to freeze, or to get the prompts that waited."""
        return any(chat_id in driver.move.chats for driver in self.running)

    def unsettled(self) -> set[str]:
        """The chats that are moving, or whose move stopped or changed a folder without the person hearing of it."""
        untold = (each for each in self._drivers if each.move.state.stop and not each.move.told)
        unread = (each for each in self._drivers if each.move.has_unread_changes)
        return {chat_id for driver in (*self.running, *untold, *unread) for chat_id in driver.move.chats}

    def unheard_stop(self, chat_id: str) -> AcpmuxError | None:
        """Why a chat is not where the person sent it, if no command was there to be told."""
        driver = self.latest(chat_id)
        if not driver or driver.move.told or not driver.move.state.stop or driver in self.running:
            return None
        return outcome if isinstance(outcome := self.outcome(driver, chat_id), AcpmuxError) else None

    def stopped(self, chat_id: str) -> Move | None:
        """That move, also while it is being settled."""
        driver = self.latest(chat_id)
        return driver.move if driver and driver.move.state.stop and not driver.move.told else None

    def mark_told(self, chat_id: str) -> None:
        if (driver := self.latest(chat_id)) and driver.move.state.stop and not driver.move.told:
            driver.move.told = True
            with suppress(AcpmuxError):
                driver.store()

    def mark_receipt_read(self, chat_id: str) -> None:
        if (driver := self.latest(chat_id)) and driver.move.has_unread_changes:
            driver.move.receipt_unread = False
            with suppress(AcpmuxError):
                driver.store()
            self._roster.watchers.notify()

    def last_move(self, chat_id: str) -> tuple[Driver, str] | None:
        """With the name of its destination."""
        return (driver, self.name_of(driver.move.destination)) if (driver := self.latest(chat_id)) else None

    def latest(self, chat_id: str) -> Driver | None:
        return self._latest.get(chat_id)

    def start(self, move: Move) -> Driver:
        driver = self.driver_of(move)
        driver.store()
        over = [
            each for each in self._drivers if not each.move.state.todo and each.move.chats.keys() <= move.chats.keys()
        ]
        with self._host.db.transaction(synced=False):
            for each in over:
                self._shelf.remove(each.move.id)
        self._drivers = [*(each for each in self._drivers if each not in over), driver]
        for chat_id in move.chats:
            self._latest[chat_id] = driver
            self._fleet.note_destination(chat_id, move.destination)
        self.run(driver)
        return driver

    def receipt(self, move: Move, chat_id: str) -> Receipt:
        machine, family = self.name_of(move.destination), []
        here = self._roster.chats.get(chat_id) or self._roster.away.get(chat_id)
        if chat := self.directory.get(chat_id):
            relatives = [
                *map(self.directory.get, self.directory.ancestors(chat)),
                *self.directory.descendants(chat_id),
                *(self.directory.get(peer.id) for peer in (here.rows.mail.peers() if here else ())),
            ]
            apart = [each for each in dict.fromkeys(filter(None, relatives)) if each.id not in move.chats]
            family = [link.address(at, each.name) for each in apart if (at := directory.machine_of(each)) != machine]
        receipt = said.receipt(move, chat_id, machine, family)
        if undo := said.undo_command(move, self.name_of(move.source), machine):
            receipt["undo"] = undo
        if move.folder and (kept_id := move.folder.get("kept")):
            receipt["restore"] = kept_commands.restore(kept_id, machine)
        return receipt

    def outcome(self, driver: Driver, chat_id: str) -> Outcome:
        move = driver.move
        if move.state.adopted and not move.state.todo:
            return self.receipt(move, chat_id)
        if driver in self.running and not move.state.stop:
            return {**self.receipt(move, chat_id), "outcome": "started"}
        owes = move.state.frozen or move.state.adopted
        cause = driver.trouble if owes and driver.trouble else AcpmuxError(**(move.state.stop or RESTARTED))
        names = self.name_of(move.source), self.name_of(move.destination)
        return said.stop(move, move.chats[chat_id]["name"], *names, cause)

    def owner(self, chat: AnyChat) -> End:
        if not isinstance(chat, Chat):
            return RemoteEnd(chat.machine)
        if not chat.whereabouts.is_owned:
            raise chat.transferred()
        return self.here

    async def abandon(self, found: AnyChat) -> tuple[Chat, list[str]]:
        chat = self._roster.chats.get(found.id) or self._roster.away.get(found.id)
        if not chat or chat.whereabouts.state == "here" or not chat.progress.last_seq:
            raise invalid(
                f"{found.name} is not frozen here and did not leave from here, so there is nothing to abandon."
            )
        if (driver := self.latest(chat.id)) in self.running or chat.state.phase != "off":
            raise in_progress(chat.name)
        if not isinstance(found, Chat) and found.machine.link:
            raise invalid(f"{found.machine.name} is reachable. `acpmux bring-back {found.name}` loses nothing.")
        policy = policy_limit.default_policy(self._host.config.read(), chat.record.agent)
        fresh, dropped = adoption.start_anew(self._roster, chat, policy)
        self._fleet.disown(chat.id)
        if driver and len(driver.move.chats) == 1:
            driver.apply(state.Abandoned())
        return fresh, dropped
