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
from acpmux.machines.rule_sharing import RuleSharer
from acpmux.moves import adoption, reports
from acpmux.moves.driver import RESTARTED, Driver
from acpmux.moves.endpoints import End, LocalEnd, RemoteEnd
from acpmux.moves.stored_move import Move, stored_moves
from acpmux.moves.undoable import Undoable, UndoableSync
from acpmux.wire import kept_commands, link
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.methods.moves import Receipt

Outcome = Receipt | AcpmuxError


class Mover:
    """Keeps a driver for each stored move, runs those that owe something, and answers questions about them."""

    def __init__(self, host: Host, roster: Roster, fleet: Fleet, rule_sharer: RuleSharer) -> None:
        self._rule_sharer = rule_sharer
        self._host = host
        self._roster = roster
        self._fleet = fleet
        self.directory = Directory(roster, fleet)
        self.here = LocalEnd(host, roster)
        self._stored = stored_moves(host.db)
        self._precopy_lock = asyncio.Lock()
        self._drivers = [self.driver_of(move) for move in self._stored.all()]
        self._latest = {chat_id: driver for driver in self._drivers for chat_id in driver.move.chats}
        self.running: dict[Driver, asyncio.Task[None]] = {}
        self._retries = Retries(self._settle)
        for chat_id, driver in self._latest.items():
            fleet.note_destination(chat_id, driver.move.destination)

    def begin(self) -> None:
        """Settle the moves that the daemon before this one left unfinished."""
        for driver in self._drivers:
            driver.note_restart()
        self.settle_all()

    def driver_of(self, move: Move) -> Driver:
        """A driver that is not running, and whose move is not stored by this."""
        return Driver(
            self._host, move, self.end_of, self._adopted, self._owner_of, self._precopy_lock, self._rule_sharer
        )

    def end_of(self, daemon_id: str) -> End:
        if daemon_id == self.here.daemon_id:
            return self.here
        if machine := self._fleet.with_id(daemon_id):
            return RemoteEnd(machine)
        raise AcpmuxError("machine.not_found", "The other machine of this move is not one that this one dials.")

    def _owner_of(self, chat_id: str) -> End | None:
        chat = self.directory.get(chat_id)
        if not chat or directory.is_record(chat):
            return None
        return self.owner(chat)

    def name_of(self, daemon_id: str) -> str:
        """What the person calls a daemon's machine."""
        with suppress(AcpmuxError):
            return self.end_of(daemon_id).name
        return "the other machine"

    def _adopted(self, move: Move) -> None:
        """Send calls for the move's chats to its destination from now on."""
        for chat_id in move.chats:
            self._fleet.readdress(chat_id, move.destination, move.chats[chat_id]["epoch"] + 1)
        with suppress(AcpmuxError):  # a full store must not stop the move, and the replaced files are kept anyway
            self._make_undoable(move)

    def _make_undoable(self, move: Move) -> None:
        """Let `acpmux sync undo` take back what the move did to the folder where it arrived."""
        if not move.folder or not move.folder["changed"] or move.worktree:
            return
        if move.destination == self.here.daemon_id:
            Undoable(self._host.db).add(move.folder["path"], UndoableSync(move.id, move.source, pushed=False))
        elif move.source == self.here.daemon_id:
            Undoable(self._host.db).add(move.root, UndoableSync(move.id, move.destination, pushed=True))

    def settle_all(self) -> None:
        """Run each move that owes something to a machine which can be reached now."""
        for driver in self._drivers:
            self._settle(driver)

    def _settle(self, driver: Driver) -> None:
        if self._can_settle(driver.move):
            self.run(driver)
        else:
            self._retries.forget(driver)

    def _can_settle(self, move: Move) -> bool:
        """Whether the move owes something to this machine, or to one whose link is up.

        No person has asked for the settling, so it neither dials early nor starts a daemon that was stopped.
        """
        owed = {move.source if action in ("thaw", "release") else move.destination for action in move.state.todo}
        if self.here.daemon_id in owed:
            return True
        return any(machine and machine.link for machine in map(self._fleet.with_id, owed))

    def run(self, driver: Driver) -> asyncio.Task[None]:
        """Run a driver in a task of its own, unless it is running already."""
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
        # If it failed although the link is up, as on a full disk, no reconnect will come to run it again. A timer does.
        if self._can_settle(driver.move):
            self._retries.failed(driver)
        else:
            self._retries.forget(driver)

    def goes_forward(self, driver: Driver | None) -> bool:
        """Whether a move is running, and not being taken back."""
        return driver is not None and driver in self.running and not driver.move.state.stop

    def is_moving(self, chat_id: str) -> bool:
        """Whether a move of the chat is running. Such a chat may look idle, and be about to freeze or get prompts."""
        return any(chat_id in driver.move.chats for driver in self.running)

    def unsettled(self) -> set[str]:
        """The chats that are moving, or whose move stopped or changed a folder without the person hearing of it."""
        untold = (driver for driver in self._drivers if driver.move.has_untold_stop)
        unread = (driver for driver in self._drivers if driver.move.has_unread_changes)
        return {chat_id for driver in (*self.running, *untold, *unread) for chat_id in driver.move.chats}

    def unheard_stop(self, chat_id: str) -> AcpmuxError | None:
        """Why a chat is not where the person sent it, if no command was there to be told."""
        driver = self.latest(chat_id)
        if not driver or not driver.move.has_untold_stop or driver in self.running:
            return None
        outcome = self.outcome(driver, chat_id)
        return outcome if isinstance(outcome, AcpmuxError) else None

    def stopped(self, chat_id: str) -> Move | None:
        """The chat's move if it stopped and the person has not heard, also while it is being taken back."""
        driver = self.latest(chat_id)
        return driver.move if driver and driver.move.has_untold_stop else None

    def mark_told(self, chat_id: str) -> None:
        """Note that the person has heard of the stop of the chat's move, if it had one."""
        driver = self.latest(chat_id)
        if driver and driver.move.has_untold_stop:
            driver.mark_told()

    def mark_receipt_read(self, chat_id: str) -> None:
        """Note that the person has read what the chat's move changed, which ends its bulletin."""
        driver = self.latest(chat_id)
        if driver and driver.move.has_unread_changes:
            driver.mark_receipt_read()
            self._roster.watchers.notify()

    def last_move(self, chat_id: str) -> tuple[Driver, str] | None:
        """The driver of the chat's latest move, and the name of that move's destination."""
        driver = self.latest(chat_id)
        return (driver, self.name_of(driver.move.destination)) if driver else None

    def latest(self, chat_id: str) -> Driver | None:
        """The driver of the chat's latest move, whether or not that is over."""
        return self._latest.get(chat_id)

    def start(self, move: Move) -> Driver:
        """Store a new move and run it. Finished moves of only these chats are forgotten."""
        driver = self.driver_of(move)
        driver.store()
        over = [old for old in self._drivers if not old.move.state.todo and old.move.chats.keys() <= move.chats.keys()]
        with self._host.db.transaction(synced=False):
            for old in over:
                self._stored.remove(old.move.id)
        self._drivers = [*(old for old in self._drivers if old not in over), driver]
        for chat_id in move.chats:
            self._latest[chat_id] = driver
            self._fleet.note_destination(chat_id, move.destination)
        self.run(driver)
        return driver

    def _family_apart(self, move: Move, chat_id: str, machine: str) -> list[str]:
        """The addresses of the chat's relatives and correspondents that will not be on `machine` with it."""
        chat = self.directory.get(chat_id)
        if not chat:
            return []
        stored = self._roster.replica_of(chat_id)
        correspondents = stored.rows.mail.peers() if stored else ()
        family = [
            *map(self.directory.get, self.directory.ancestors(chat)),
            *self.directory.descendants(chat_id),
            *(self.directory.get(peer.id) for peer in correspondents),
        ]
        return [
            link.address(directory.machine_of(member), member.name)
            for member in dict.fromkeys(filter(None, family))
            if member.id not in move.chats and directory.machine_of(member) != machine
        ]

    def receipt(self, move: Move, chat_id: str) -> Receipt:
        """The receipt for one chat of a move, with the commands that take back its changes to the folder."""
        machine = self.name_of(move.destination)
        receipt = reports.receipt(move, chat_id, machine, self._family_apart(move, chat_id, machine))
        if undo := reports.undo_command(move, self.name_of(move.source), machine):
            receipt["undo"] = undo
        if move.folder and (kept_id := move.folder.get("kept")):
            receipt["restore"] = kept_commands.restore(kept_id, machine)
        return receipt

    def outcome(self, driver: Driver, chat_id: str) -> Outcome:
        """How a move stands for one chat: a receipt if it is done or going forward, and otherwise an error."""
        move = driver.move
        if move.state.adopted and not move.state.todo:
            return self.receipt(move, chat_id)
        if self.goes_forward(driver):
            return {**self.receipt(move, chat_id), "outcome": "started"}
        # While a thaw, verdict or release is owed, what blocks that matters more than what stopped the move.
        cause = driver.trouble if move.state.may_be_frozen or move.state.adopted else None
        cause = cause or AcpmuxError(**(move.state.stop or RESTARTED))
        names = self.name_of(move.source), self.name_of(move.destination)
        return reports.stop(move, move.chats[chat_id]["name"], *names, cause)

    def owner(self, chat: AnyChat) -> End:
        """The machine that has the chat."""
        if not isinstance(chat, Chat):
            return RemoteEnd(chat.machine)
        if not chat.whereabouts.is_owned:
            raise chat.transferred()
        return self.here

    async def abandon(self, found: AnyChat) -> tuple[Chat, list[str]]:
        """Make a new chat of one whose destination is gone. Also gives the waiting prompts that it does not run."""
        chat = self._roster.replica_of(found.id)
        if not chat or chat.whereabouts.state == "here" or not chat.progress.last_seq:
            raise invalid(
                f"{found.name} is not frozen here and did not leave from here, so there is nothing to abandon."
            )
        driver = self.latest(chat.id)
        if driver in self.running or chat.state.phase != "off":
            raise in_progress(chat.name)
        if not isinstance(found, Chat) and found.machine.link:
            raise invalid(f"{found.machine.name} is reachable. `acpmux bring-back {found.name}` loses nothing.")
        policy = policy_limit.default_policy(self._host.config.read(), chat.record.agent)
        fresh, dropped = adoption.start_anew(self._roster, chat, policy)
        self._fleet.disown(chat.id)
        if driver and len(driver.move.chats) == 1:
            driver.note_abandoned()
        return fresh, dropped
