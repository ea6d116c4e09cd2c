"""Takes one move through its state machine: each state is stored, and then the steps of its action go to the ends."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from typing import Literal, assert_never

from acpmux.chats.chat import Watchers
from acpmux.chats.host import Host
from acpmux.machines.rule_sharing import RuleSharer
from acpmux.moves import endpoints, state, steps
from acpmux.moves.endpoints import End
from acpmux.moves.state import Action
from acpmux.moves.step_context import Say
from acpmux.moves.stored_move import Move, stored_moves
from acpmux.moves.watchdog import Watchdog
from acpmux.store.database import StoreUnavailable
from acpmux.wire import link
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods import moves as methods

log = logging.getLogger(__name__)

RESTARTED = AcpmuxError("daemon.restarted", "The daemon was restarted.", retryable=True).summary()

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
    """Runs one move, and is the only writer of its state."""

    def __init__(
        self,
        host: Host,
        move: Move,
        end_of: Callable[[str], End],
        on_adopted: Callable[[Move], None],
        owner_of: Callable[[str], End | None],
        precopy_lock: asyncio.Lock,
        rule_sharer: RuleSharer,
    ) -> None:
        """`end_of` finds an end by its daemon's id, and `owner_of` by the id of a chat that it owns.

        All drivers share `precopy_lock`, so that worktrees of one repository send its objects only once.
        """
        self._host = host
        self.move = move
        self._end_of = end_of
        self._on_adopted = on_adopted
        self._owner_of = owner_of
        self._called_off = False
        self._tried: set[Action] = set()
        self._precopy_lock = precopy_lock
        self._rule_sharer = rule_sharer
        self._watchdog: Watchdog | None = None
        self.listeners: set[Say] = set()
        """These are told of the move's progress."""
        self.doing = _DOING["check"], 0, 0
        """The progress that the listeners were last told of."""
        self.watchers = Watchers()
        """These run whenever the move's state has changed, and when a run ends."""
        self.trouble: AcpmuxError | None = None
        """The last error of the latest run, which says why an action is still owed."""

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

    def store(self) -> None:
        with self._host.db.transaction(synced=True):
            stored_moves(self._host.db).put(self.move.id, self.move)

    def _apply(self, event: state.Event) -> None:
        """Take the event only if it can be stored. Otherwise a daemon could send adopt and then not remember it."""
        before = self.move.state
        self.move.state = state.step(before, event)
        try:
            self.store()
        except StoreUnavailable:
            self.move.state = before
            raise
        self.watchers.notify()

    def _fail_unstored(self, failure: state.Failed) -> None:
        """A failure need not be stored, since the next daemon takes the stored action for failed too."""
        self.move.state = state.step(self.move.state, failure)

    def note_restart(self) -> None:
        """Take whatever the daemon before this one was doing for failed."""
        for action in self.move.state.todo:
            self._fail_unstored(state.Failed(action, RESTARTED))

    def note_abandoned(self) -> None:
        """The person has made a new chat of the one that was moving."""
        self._apply(state.Abandoned())

    def mark_told(self) -> None:
        """The person has heard that the move stopped. If that cannot be stored, they hear again after a restart."""
        self.move.told = True
        with suppress(AcpmuxError):
            self.store()

    def mark_receipt_read(self) -> None:
        self.move.receipt_unread = False
        with suppress(AcpmuxError):
            self.store()

    def try_again(self) -> None:
        """Have the present run repeat what it has failed at, since the person may have mended the cause."""
        self._tried.clear()

    @property
    def can_call_off(self) -> bool:
        return self.move.state.can_call_off

    def call_off(self) -> None:
        """Make the action that is under way fail, so that the move is taken back. Adopt must not have been sent."""
        assert self.can_call_off
        self._called_off = True
        self.move.told = True  # the person asked for this stop
        if self._watchdog:
            self._watchdog.expire()

    async def interrupt(self) -> None:
        """Cancel the chats' turns instead of waiting for them."""
        self.move.when = "interrupt"
        if "freeze" in self.move.state.todo:
            await self._source.call(steps.INTERRUPT, self._on_chats())

    async def plan(self) -> None:
        """Fill in what the move would do, for a dry run. Neither end changes, and nothing is stored."""
        try:
            await self._check(dry_run=True)
            await self._copy_folder("dry")
        except AcpmuxError as error:
            self._note_if_conflict(error)
            raise

    async def run(self) -> None:
        """Try each action that is owed once, until the move is over or all that is left has failed."""
        self._tried.clear()
        self.trouble = None
        while action := next((owed for owed in self.move.state.todo if owed not in self._tried), None):
            self._tried.add(action)
            try:
                self._apply(await self._attempt(action))
            except StoreUnavailable as error:
                self.trouble = error
                self._fail_unstored(state.Failed(action, error.summary()))

    async def _attempt(self, action: Action) -> state.Event:
        """Take an action, and turn any error into the event that it failed."""
        self._say(_DOING[action])
        try:
            async with self._precopy_lock if action == "precopy" else nullcontext():
                return await self._watched(action)
        except AcpmuxError as error:
            self.trouble = error
            self._note_if_conflict(error)
        except Exception as error:
            log.exception("The action %s of a move failed", action)
            self.trouble = AcpmuxError("internal", f"{error!r}. This is a bug; the daemon's log has more.")
        if self._called_off and action in state.BEFORE_ADOPT:
            self.trouble = _CALLED_OFF
        return state.Failed(action, self.trouble.summary())

    def _note_if_conflict(self, error: AcpmuxError) -> None:
        if error.reason == "sync_conflict":
            self.move.paths = [str(path) for path in error.details.get("paths", ())]
            self.move.conflict_in = error.details.get("folder")

    async def _watched(self, action: Action) -> state.Event:
        """Take an action, unless the move is called off, for as long as it makes progress."""
        if self._called_off and action in state.BEFORE_ADOPT:
            raise _CALLED_OFF
        try:
            async with Watchdog(self._host) as self._watchdog:
                return await self._take(action)
        finally:
            self._watchdog = None

    async def _take(self, action: Action) -> state.Event:
        match action:
            case "check":
                await self._check(dry_run=False)
            case "precopy":
                await self._copy_folder("prepare")
                await self._copy_chats(sealed=False)
            case "freeze":
                await self._freeze()
            case "stage":
                await self._stage()
            case "adopt":
                await self._destination.call(steps.ADOPT, methods.Adopt(self.move.id, self.move.host))
            case "verdict":
                return state.Judged(await self._ask_verdict())
            case "release":
                await self._release()
            case "thaw":
                await self._source.call(steps.THAW, self._on_chats())
            case "discard":
                await self._ask_verdict()
            case _:
                assert_never(action)
        return state.Done(action)

    def _on_chats(self) -> methods.OnChats:
        return methods.OnChats(self.move.id, self.move.epochs)

    async def _check(self, *, dry_run: bool) -> None:
        move = self.move
        travellers = [_traveller(chat_id, chat) for chat_id, chat in move.chats.items()]
        checked = await self._destination.call(steps.CHECK, methods.Check(move.id, travellers, dry_run), self._say)
        move.host = checked["host"] if self._destination.name == link.LOCAL else self._destination.name
        move.have = checked["have"]
        move.memory = {
            chat_id: "transcript" for chat_id, chat in move.chats.items() if chat["agent"] not in checked["carriers"]
        }

    async def _copy_folder(self, mode: Literal["dry", "prepare", "apply"]) -> None:
        move = self.move
        send = methods.SendFolder(path=move.root, includes=move.includes, to=move.destination)
        receive = methods.ReceiveFolder(
            mode=mode,
            token=move.id,
            for_move=mode != "dry",
            for_chat=self._destination.name != link.LOCAL,
            into=move.into,
            worktree=move.worktree,
        )
        sent, received = await endpoints.copy_folder(self._source, send, self._destination, receive, self._say)
        move.folder = received
        move.bytes_sent += sent["bytesSent"]
        move.warnings = sent["warnings"] + received["warnings"]
        move.left = endpoints.left_behind(sent, received)

    async def _copy_chats(self, *, sealed: bool) -> None:
        """Copy the part of each log that the destination lacks, and with `sealed` all the rest of each chat."""
        move = self.move
        since = {chat_id: move.have.get(chat_id, 0) for chat_id in move.chats}
        _, taken = await endpoints.joined(
            partial(self._source.call, steps.SEND_CHATS, methods.SendChats(move.id, since, sealed), self._say),
            partial(self._destination.call, steps.TAKE_CHATS, methods.TakeChats(move.id), self._say),
        )
        move.have = taken["have"]
        move.bytes_sent += taken["size"]

    async def _freeze(self) -> None:
        move = self.move
        freeze = methods.Freeze(move.id, move.epochs, move.destination, move.root, move.when)
        frozen = await self._source.call(steps.FREEZE, freeze, self._say)
        move.stopped = frozen["stopped"]

    async def _stage(self) -> None:
        # The chats go first. If that fails, the destination's folder is still untouched.
        await self._copy_chats(sealed=True)
        await self._copy_folder("apply")
        # Both ends now have the project. Its rules must be in place before a queued prompt can run.
        await self._rule_sharer.share_with(self.move.source, self.move.destination)
        load = methods.Load(self.move.id, self._host.config.last_good().setup_command)
        loaded = await self._destination.call(steps.LOAD, load, self._say)
        self.move.memory = loaded["memory"]
        self.move.warnings += loaded["warnings"]

    async def _ask_verdict(self) -> bool:
        """Whether the destination has adopted. If it has not, it now never will, and it discards what was staged."""
        verdict = await self._destination.call(steps.VERDICT, methods.OnMove(self.move.id))
        return verdict["adopted"]

    async def _release(self) -> None:
        """Have the source give the chats up, and carry the prompts that waited there to each chat's owner."""
        move = self.move
        try:
            released = await self._source.call(steps.RELEASE, methods.Release(move.id, move.epochs, move.host))
        finally:
            self._on_adopted(move)  # the chats are listed where they run, whether the source has heard or not
        for prompt in released["prompts"]:
            if prompt["chatId"] in move.chats:
                owner = self._owner_of(prompt["chatId"]) or self._destination  # the chat may have moved on since
                waiting = methods.Waiting(prompt["chatId"], prompt["promptId"], prompt["sender"], prompt["prompt"])
                await owner.call(steps.DELIVER, waiting)
        await self._source.call(steps.DELIVERED, self._on_chats())


def _traveller(chat_id: str, chat: methods.Offered) -> methods.Traveller:
    """What the destination is told of a chat before it comes."""
    return methods.Traveller(
        chat_id=chat_id,
        name=chat["name"],
        agent=chat["agent"],
        epoch=chat["epoch"],
        origin=chat["origin"],
        subfolder=chat["subfolder"],
        sandboxed=chat.get("sandboxed", False),
        policy=chat["policy"],
    )
