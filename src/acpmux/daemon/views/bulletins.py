"""What became of each chat's last move, kept for toasts that outlast a page."""

from __future__ import annotations

import os
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import msgspec

from acpmux.chats.roster import Roster
from acpmux.daemon.tasks import Tasks
from acpmux.daemon.views import action_table
from acpmux.moves.mover import Mover
from acpmux.moves.reports import step_warnings
from acpmux.moves.stored_move import Move
from acpmux.wire import link
from acpmux.wire.errors import SETUP_FAILED, AcpmuxError
from acpmux.wire.methods import moves as move_methods
from acpmux.wire.methods.moves import Moves, Receipt
from acpmux.wire.methods.views import MoveBulletin, StartMove
from acpmux.wire.results import Chat, Error

_DONE_SECONDS = 60

RunMove = Callable[[move_methods.Move], Awaitable[Moves]]
"""Carries out a move on behalf of the caller who asked for it."""


@dataclass
class _Attempt:
    """A move that a front end started. The mover has no record of one that stopped before its first step."""

    asked: StartMove
    move_id: str | None
    """The id of the chat's last move. If the mover comes to have another, a command has made a later move."""
    id: str = field(default_factory=lambda: os.urandom(8).hex())
    ended: float | None = None
    receipt: Receipt | None = None
    refusal: Error | None = None


def _bulletin(chat: Chat, bulletin_id: str, machine: str, text: str) -> MoveBulletin:
    """The bulletin of a move that is under way. Other bulletins are made by changing one of these."""
    return {
        "id": bulletin_id,
        "sessionId": chat["sessionId"],
        "name": chat["name"],
        "machine": machine,
        "state": "moving",
        "text": text,
        "done": 0,
        "total": 0,
        "error": None,
        "details": [],
        "removed": [],
        "undo": None,
        "restore": None,
        "notes": [],
        "fades": False,
        "wayOut": None,
        "retry": None,
        "shell": None,
    }


def _stopped(chat: Chat, bulletin_id: str, machine: str, stop: AcpmuxError, again: StartMove) -> MoveBulletin:
    """The bulletin of a move that stopped. `again` is the request that would repeat it."""
    bulletin = _bulletin(chat, bulletin_id, machine, stop.message)
    bulletin.update({"state": "stopped", "error": stop.summary(), "details": stop.details.get("paths", [])})
    params = msgspec.to_builtins(again)
    params.pop("when", None)  # a turn that runs now is not the one that the person chose to interrupt
    if stop.retryable:
        bulletin["retry"] = action_table.move_again(chat, params)
    way = stop.details.get("wayOut")
    if way:
        bulletin["wayOut"] = action_table.land_elsewhere(chat, params, way)
        bulletin["text"] = stop.problem
    return bulletin


def _same_again(move: Move, chat_id: str, machine: str, others: list[str]) -> StartMove:
    """The request that repeats a move for this chat, and for `others` that were moving with it."""
    back = machine == link.LOCAL
    return StartMove(
        chat_id,
        target=None if back else machine,
        back=back,
        worktree=bool(move.worktree),
        path=move.into if move.chose_path else None,
        includes=move.includes,
        together_with=others,
    )


def _done(chat: Chat, bulletin_id: str, receipt: Receipt, unusual: list[str]) -> MoveBulletin:
    """The bulletin of a finished move. `unusual` has the receipt's warnings that must not be folded away."""
    machine = receipt["machine"]
    details = [warning for warning in receipt["warnings"] if warning not in unusual]
    details += [f"Left behind: {file['path']} ({file['reason']})" for file in receipt["left"]]
    details += [f"Ended: {work}" for work in receipt["stopped"]]
    return {
        **_bulletin(chat, bulletin_id, machine, f"{chat['name']} is now on {link.in_words(machine)}."),
        "state": "done",
        "details": details,
        "removed": [f"{file['path']} ({file['reason']})" for file in receipt["removed"]],
        "undo": receipt.get("undo") if receipt["removed"] else None,
        "notes": [*receipt["merged"], *unusual],
        "shell": action_table.shell(machine, receipt["cwd"] or chat["cwd"]),
    }


def _with_setup(chat: Chat, done: MoveBulletin) -> MoveBulletin:
    """The bulletin of a finished move, which is no success while the new folder's set-up runs or has failed."""
    error = chat["error"]
    if chat.get("settingUp"):
        return {**done, "state": "moving", "text": "Setting up its folder", "fades": False}
    if error and error["reason"] == SETUP_FAILED:
        text = f"{chat['name']} is now on {link.in_words(done['machine'])}, but its set-up failed. Open it to go on."
        return {**done, "state": "stopped", "text": text, "error": error, "fades": False}
    return done


def _just_done(chat: Chat, attempt: _Attempt) -> MoveBulletin | None:
    """The fading bulletin of a move that ended in the last minute with nothing to report."""
    has_failed_setup = chat["error"] and chat["error"]["reason"] == SETUP_FAILED
    if attempt.ended and (chat.get("settingUp") or has_failed_setup):
        attempt.ended = time.monotonic()  # the minute begins when the set-up has succeeded
    if not attempt.ended or time.monotonic() - attempt.ended > _DONE_SECONDS:
        return None
    if not attempt.receipt or attempt.receipt["outcome"] != "moved":
        return None
    return {**_done(chat, attempt.id, attempt.receipt, []), "fades": True}


class Bulletins:
    """Starts moves for front ends, and describes each chat's last move, whoever started it."""

    def __init__(self, roster: Roster, mover: Mover, tasks: Tasks) -> None:
        self._roster = roster
        self._mover = mover
        self._tasks = tasks
        self._attempts: dict[str, _Attempt] = {}

    def _last_id(self, chat_id: str) -> str | None:
        last = self._mover.last_move(chat_id)
        return last[0].move.id if last else None

    def start(self, run_move: RunMove, chat: Chat, asked: StartMove) -> MoveBulletin:
        """Start a move in the background, and return its first bulletin.

        The call is answered before the move begins, so a stop counts as unheard, and the mover keeps it on record.
        """
        attempt = self._attempts[chat["sessionId"]] = _Attempt(asked, self._last_id(chat["sessionId"]))
        self._tasks.start(self._run(run_move, chat["sessionId"], attempt))
        self._roster.watchers.notify()
        bulletin = self.of(chat)
        assert bulletin
        return bulletin

    async def _run(self, run_move: RunMove, chat_id: str, attempt: _Attempt) -> None:
        asked = attempt.asked
        move = move_methods.Move(
            [chat_id, *asked.together_with],
            back=asked.back,
            target=asked.target,
            when=asked.when,
            worktree=asked.worktree,
            create=asked.create,
            path=asked.path and os.path.expanduser(asked.path),
            includes=asked.includes,
        )
        error = None
        try:
            outcome: Moves = await run_move(move)
            attempt.receipt = next((moved for moved in outcome["moves"] if moved["sessionId"] == chat_id), None)
            error = next((stop["error"] for stop in outcome["stops"] if stop["sessionId"] == chat_id), None)
        except AcpmuxError as refusal:
            error = refusal.summary()
        finally:
            # A stop that the mover keeps is read from there, since a reconnect can settle it.
            kept = self._mover.unheard_stop(chat_id)
            if error and not (kept and kept.summary() == error):
                attempt.refusal = error
            attempt.ended = time.monotonic()
            attempt.move_id = self._last_id(chat_id)
            self._roster.watchers.notify()

    def dismiss(self, chat_id: str) -> None:
        """Drop the bulletin of a chat, and those of the chats that moved with it."""
        last = self._mover.last_move(chat_id)
        moved_together = last[0].move.chats if last else [chat_id]
        for moved_id in moved_together:
            attempt = self._attempts.get(moved_id)
            if attempt and attempt.ended:
                del self._attempts[moved_id]
        self._mover.mark_told(chat_id)
        self._mover.mark_receipt_read(chat_id)
        self._roster.watchers.notify()

    def chat_ids(self) -> set[str]:
        """The ids of the chats that may have a bulletin."""
        return self._attempts.keys() | self._mover.unsettled()

    def of(self, chat: Chat) -> MoveBulletin | None:
        """The bulletin that a chat has now, if any."""
        bulletin = self._of_move(chat)
        return _with_setup(chat, bulletin) if bulletin and bulletin["state"] == "done" else bulletin

    def _of_move(self, chat: Chat) -> MoveBulletin | None:
        chat_id = chat["sessionId"]
        mover = self._mover
        attempt = self._attempts.get(chat_id)
        last = mover.last_move(chat_id)
        if attempt and attempt.ended and attempt.move_id != self._last_id(chat_id):
            del self._attempts[chat_id]
            attempt = None
        if last and mover.is_moving(chat_id):
            driver, machine = last
            doing, done, total = driver.doing
            bulletin = _bulletin(chat, attempt.id if attempt else driver.move.id, machine, doing)
            return {**bulletin, "done": done, "total": total}
        own = self._of_attempt(chat, attempt) if attempt else None
        if own:
            return own
        if not last:
            return None
        driver, machine = last
        move = driver.move
        bulletin_id = attempt.id if attempt else move.id
        stop = mover.unheard_stop(chat_id)
        if stop:
            others = [other for other in move.chats if other != chat_id and mover.latest(other) is driver]
            again = _same_again(move, chat_id, machine, list(filter(mover.directory.get, others)))
            return _stopped(chat, bulletin_id, machine, stop, again)
        if move.has_unread_changes:
            bulletin = _done(chat, bulletin_id, mover.receipt(move, chat_id), step_warnings(move, chat_id, machine))
            kept_id = move.folder.get("kept") if move.folder else None
            if bulletin["removed"] and kept_id:
                bulletin["restore"] = action_table.restore(kept_id, machine)
            return bulletin
        return _just_done(chat, attempt) if attempt else None

    def _of_attempt(self, chat: Chat, attempt: _Attempt) -> MoveBulletin | None:
        """The bulletin of a move that the mover has no record of, because it has taken no step."""
        asked = attempt.asked
        machine = link.LOCAL if asked.back else asked.target or "cloud"
        if not attempt.ended:
            return _bulletin(chat, attempt.id, machine, "Making a machine" if asked.create else "Checking")
        if attempt.refusal:
            return _stopped(chat, attempt.id, machine, AcpmuxError(**attempt.refusal), asked)
        return None
