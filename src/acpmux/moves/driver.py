"""Takes one move through its state machine: each state is stored, and then its action is sent to one of the ends."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from typing import Literal

from acpmux.chats.chat import Watchers
from acpmux.chats.host import Host
from acpmux.moves import endpoints, state
from acpmux.moves.endpoints import End
from acpmux.moves.move import Move
from acpmux.moves.state import Action
from acpmux.moves.steps import Say
from acpmux.moves.watchdog import Watchdog
from acpmux.store.database import StoreUnavailable
from acpmux.store.record_table import RecordTable
from acpmux.wire import link
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json
from acpmux.wire.methods import moves as methods

log = logging.getLogger(__name__)

_BEFORE_ADOPT = state.FORWARD[: state.FORWARD.index("adopt")]
_CALLED_OFF = AcpmuxError("move.called_off", "The move was called off.")
_DOING: dict[Action, str] = {
    "check": "Checking",
    "precopy": "Copying while it still works",
    "freeze": "Freezing",
    "stage": "Copying the last changes",
    "adopt": "Handing over",
    "verdict": "Asking whether it was taken",
    "release": "Releasing",
    "thaw": "Going on where it was",
    "discard": "Taking back what was staged",
}


class Driver:
    def __init__(
        self,
        host: Host,
        move: Move,
        end_of: Callable[[str], End],
        adopted: Callable[[Move], None],
        owner_of: Callable[[str], End | None],
        bulk: asyncio.Lock,
    ) -> None:
        """One pre-copy at a time holds `bulk`, so that worktrees of one repository send its objects once."""
        self._host = host
        self.move = move
        self._end_of = end_of
        self._adopted = adopted
        self._owner_of = owner_of
        self._called_off = False
        self._tried: set[Action] = set()
        self._bulk = bulk
        self._watchdog: Watchdog | None = None
        self.listeners: set[Say] = set()
        self.doing = _DOING["check"], 0, 0
        """What its listeners were last told."""
        self.watchers = Watchers()
        self.trouble: AcpmuxError | None = None
        """Why what is still owed could not be done."""

    @property
    def _source(self) -> End:
        return self._end_of(self.move.source)

    @property
    def _destination(self) -> End:
        return self._end_of(self.move.destination)

    def _say(self, doing: str, done: int = 0, total: int = 0) -> None:
        self.doing = doing, done, total
        if self._watchdog:
            self._watchdog.feed()
        for listener in list(self.listeners):
            listener(doing, done, total)

    def apply(self, event: state.Event) -> None:
        """If it cannot be stored it has not happened, or Adopt could be sent by a daemon that would not remember."""
        before, self.move.state = self.move.state, state.step(self.move.state, event)
        try:
            self.store()
        except StoreUnavailable:
            self.move.state = before
            raise
        self.watchers.notify()

    def store(self) -> None:
        with self._host.db.transaction(synced=True):
            RecordTable(self._host.db.connection, "moves", Move).put(self.move.id, self.move)

    async def run(self) -> None:
        """Until nothing is owed, or nothing that is owed can be done now."""
        self._tried.clear()
        self.trouble = None
        while action := next((each for each in self.move.state.todo if each not in self._tried), None):
            self._tried.add(action)
            try:
                self.apply(await self._attempt(action))
            except StoreUnavailable as error:
                self.trouble = error
                # Going back is safe unstored: the next daemon takes the stored step for failed, and does the same.
                self.move.state = state.step(self.move.state, state.Failed(action, error.summary()))

    def try_again(self) -> None:
        """For a retry that joins a run: the person may have mended what it failed on since."""
        self._tried.clear()

    async def _attempt(self, action: Action) -> state.Event:
        self._say(_DOING[action])
        try:
            if action == "precopy":
                async with self._bulk:
                    return await self._watched(action)
            return await self._watched(action)
        except AcpmuxError as error:
            self.trouble = error
            if error.reason == "sync_conflict":
                self.move.note_conflict(error)
        except Exception as error:
            log.exception("The step %s of a move failed", action)
            self.trouble = AcpmuxError("internal", f"{error!r}. This is a bug; the daemon's log has more.")
        if self._called_off and action in _BEFORE_ADOPT:
            self.trouble = _CALLED_OFF
        return state.Failed(action, self.trouble.summary())

    @property
    def can_call_off(self) -> bool:
        return any(action in _BEFORE_ADOPT for action in self.move.state.todo)

    def call_off(self) -> bool:
        """False once it is too late."""
        self._called_off = self.can_call_off
        if self._called_off and self._watchdog:
            self._watchdog.expire()
        return self._called_off

    async def interrupt(self) -> None:
        """Stop waiting for the turns."""
        self.move.when = "interrupt"
        if "freeze" in self.move.state.todo:
            await self._source.call(methods.INTERRUPT, self._of_chats())

    async def _watched(self, action: Action) -> state.Event:
        if self._called_off and action in _BEFORE_ADOPT:
            raise _CALLED_OFF
        try:
            async with Watchdog(self._host) as self._watchdog:
                return await getattr(self, f"_{action}")() or state.Done(action)
        finally:
            self._watchdog = None

    async def plan(self) -> None:
        """Find what a move would do, and change nothing."""
        await self._check(dry_run=True)
        await self._copy_folder("dry")

    def _of_chats(self, **more: object) -> Json:
        return {"moveId": self.move.id, "epochs": self.move.epochs, **more}

    async def _check(self, *, dry_run: bool = False) -> None:
        move = self.move
        keys = ("name", "agent", "epoch", "origin", "subfolder", "policy")
        chats = [{"chatId": each} | {key: dict(chat)[key] for key in keys} for each, chat in move.chats.items()]
        for traveller, chat in zip(chats, move.chats.values(), strict=True):
            if chat.get("sandboxed"):  # only then, since an older daemon refuses it
                traveller["sandboxed"] = True
        asked = {"moveId": move.id, "chats": chats, "dryRun": dry_run}
        checked = await self._destination.call(methods.CHECK, asked, self._say)
        move.host = checked["host"] if self._destination.name == link.LOCAL else self._destination.name
        move.have = checked["have"]
        move.memory = {
            each: "transcript" for each, chat in move.chats.items() if chat["agent"] not in checked["carriers"]
        }

    async def _copy_folder(self, mode: Literal["dry", "prepare", "apply"]) -> None:
        move = self.move
        send = {"path": move.root, "includes": move.includes, "to": move.destination}
        receive = {
            "mode": mode,
            "token": move.id,
            "forMove": mode != "dry",
            "forChat": self._destination.name != link.LOCAL,
            "into": move.into,
            "worktree": move.worktree,
        }
        sent, move.folder = await endpoints.joined(
            partial(self._source.call, methods.FOLDER_SEND, send, self._say),
            partial(self._destination.call, methods.FOLDER_RECEIVE, receive, self._say),
        )
        move.bytes_sent += sent["bytesSent"]
        move.warnings = sent["warnings"] + move.folder["warnings"]
        move.left = sent["left"] + [each for each in move.folder["left"] if each not in sent["left"]]

    async def _copy_chats(self, *, sealed: bool) -> None:
        move = self.move
        send = {"moveId": move.id, "since": {each: move.have.get(each, 0) for each in move.chats}, "sealed": sealed}
        _, taken = await endpoints.joined(
            partial(self._source.call, methods.SEND_CHATS, send, self._say),
            partial(self._destination.call, methods.TAKE_CHATS, {"moveId": move.id}, self._say),
        )
        move.have = taken["have"]
        move.bytes_sent += taken["size"]

    async def _precopy(self) -> None:
        await self._copy_folder("prepare")
        await self._copy_chats(sealed=False)

    async def _freeze(self) -> None:
        asked = self._of_chats(destination=self.move.destination, root=self.move.root, when=self.move.when)
        self.move.stopped = (await self._source.call(methods.FREEZE, asked, self._say))["stopped"]

    async def _stage(self) -> None:
        await self._copy_chats(sealed=True)  # first, since it writes only to staging
        await self._copy_folder("apply")
        asked = {"moveId": self.move.id, "setupCommand": self._host.config.last_good().setup_command}
        loaded = await self._destination.call(methods.LOAD, asked, self._say)
        self.move.memory = loaded["memory"]
        self.move.warnings += loaded["warnings"]

    async def _adopt(self) -> None:
        await self._destination.call(methods.ADOPT, {"moveId": self.move.id, "host": self.move.host})

    async def _verdict(self) -> state.Judged:
        verdict = await self._destination.call(methods.VERDICT, {"moveId": self.move.id})
        return state.Judged(verdict["adopted"])

    async def _discard(self) -> None:
        await self._verdict()

    async def _thaw(self) -> None:
        await self._source.call(methods.THAW, self._of_chats())

    async def _release(self) -> None:
        try:
            waiting = (await self._source.call(methods.RELEASE, self._of_chats(host=self.move.host)))["prompts"]
        finally:
            self._adopted(self.move)  # the chats are listed where they run, whether the source has heard or not
        for prompt in waiting:
            if prompt["chatId"] in self.move.chats:  # it may have moved on since
                await (self._owner_of(prompt["chatId"]) or self._destination).call(methods.DELIVER, dict(prompt))
        await self._source.call(methods.DELIVERED, self._of_chats())
