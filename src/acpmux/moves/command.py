"""One `move` or `bring-back`: for each chat it joins the move that is under way, or plans and starts a new one."""

from __future__ import annotations

import asyncio
import os
from contextlib import suppress

from acpmux.chats.chat import Chat, in_progress, not_found
from acpmux.chats.host import Host
from acpmux.chats.roster import Roster
from acpmux.machines import directory
from acpmux.machines.directory import AnyChat
from acpmux.machines.fleet import Fleet
from acpmux.moves import endpoints, homecoming, source, state
from acpmux.moves import move as said
from acpmux.moves.driver import Driver
from acpmux.moves.endpoints import End, RemoteEnd
from acpmux.moves.move import Move
from acpmux.moves.mover import RESTARTED, Mover, Outcome
from acpmux.moves.steps import Say
from acpmux.wire import link
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.methods import moves as methods
from acpmux.wire.methods.moves import Offered, Receipt


class MoveCommand:
    def __init__(self, host: Host, roster: Roster, fleet: Fleet, mover: Mover, asked: methods.Move, say: Say) -> None:
        self._host = host
        self._roster = roster
        self._fleet = fleet
        self._mover = mover
        self._asked = asked
        self._say = say

    async def carry_out(self, chat_ids: list[str]) -> dict[str, Outcome]:
        async def prepare(chat_id: str) -> Move | Outcome:
            try:
                return await self._prepare(chat_id)
            except AcpmuxError as error:
                return error

        outcomes: dict[str, Outcome] = {}
        groups: dict[tuple[str | None, ...], Move] = {}
        for chat_id, found in zip(chat_ids, await asyncio.gather(*map(prepare, chat_ids)), strict=True):
            if isinstance(found, Move):
                key = found.source, found.destination, found.root, found.into
                groups.setdefault(key, found).chats.update(found.chats)
            else:
                outcomes[chat_id] = found
        if self._asked.path and len(groups) > 1:
            raise invalid("--path goes with one chat, or with chats that share a folder.")
        for done in await asyncio.gather(*(self._make(move) for move in groups.values())):
            outcomes |= done
        stopped = {each for each, outcome in outcomes.items() if isinstance(outcome, AcpmuxError)}
        planned = outcomes.keys() - stopped if self._asked.dry_run else ()
        working = [chat for chat in self._roster.chats.values() if chat.id not in planned]
        still_here = [
            chat.name for chat in working if chat.id in stopped or chat.state.busy or chat.whereabouts.is_frozen
        ]
        for outcome in outcomes.values():
            if not isinstance(outcome, AcpmuxError) and outcome["machine"] != link.LOCAL:
                outcome.update({"stillHere": still_here, "mayGoOffline": outcome["mayGoOffline"] and not still_here})
        return {chat_id: outcomes[chat_id] for chat_id in chat_ids}

    async def _prepare(self, chat_id: str) -> Move | Outcome:
        """The move of this one chat, unless joining or settling an earlier one is all that there is to do."""
        if (earlier := self._mover.latest(chat_id)) and (outcome := await self._join(earlier, chat_id)):
            return outcome
        if not (chat := self._mover.directory.get(chat_id)):
            return not_found(chat_id)
        start, end = self._mover.owner(chat), self._destination(chat)
        if start.daemon_id == end.daemon_id:
            return self._already_there(chat)
        asked, comes_here = self._asked, end is self._mover.here
        move = Move(os.urandom(12).hex(), {}, start.daemon_id, end.daemon_id, asked.when, includes=asked.includes)
        move.receipt_unread = True
        if comes_here:
            left = kept.whereabouts if (kept := self._roster.away.get(chat_id)) else None
            # A folder that is gone may have been renamed, and is then found by its id.
            move.into = asked.path or (left.root if left and left.root and os.path.isdir(left.root) else None)
            move.chose_path = bool(asked.path)
            move.worktree = chat.name if asked.worktree else None
        try:
            await asyncio.gather(start.check_ownership(), end.check_ownership())
            offered = move.chats[chat_id] = await self._offer(start, chat_id, None if comes_here else asked.path)
        except AcpmuxError as error:
            if error.reason.startswith("move"):
                return error
            return said.stop(Move("", {}, "", "", state=state.State(())), chat.name, start.name, end.name, error)
        if comes_here and "ownFolder" in offered and not asked.path:
            move.worktree = chat.name  # as it is there: beside the folder, which stays on its own branch
        if offered["busy"] and asked.when == "refuse" and not asked.dry_run:
            return source.busy(chat.name)
        return move

    async def _join(self, earlier: Driver, chat_id: str) -> Outcome | None:
        """Join, settle or call off an unfinished move. None when that leaves this command's own to be made."""
        move = earlier.move
        going, same = self._is_going(earlier), self._is_to(move.destination)
        if not move.state.todo or (self._asked.dry_run and not going and not move.state.frozen):
            return None
        if going and not self._asked.dry_run and not same and self._is_to(move.source) and earlier.call_off():
            going, move.told = False, True
        if going and (self._asked.dry_run or not same):
            return in_progress(move.chats[chat_id]["name"])
        if going and self._asked.when == "interrupt":
            await earlier.interrupt()
        if not self._asked.dry_run and (same or move.state.todo != ("discard",)):
            if earlier in self._mover.running:
                earlier.try_again()
                self._say(*earlier.doing)
            await self._follow(earlier, wait=self._asked.wait or not going)
        # A source that has yet to be told keeps the chat from nowhere but itself.
        blocks = same or (move.state.todo and self._is_to(move.source))
        if going or move.state.frozen or (move.state.adopted and blocks):
            return self._mover.outcome(earlier, chat_id)
        return None

    def _is_going(self, driver: Driver | None) -> bool:
        """Forward, and not being taken back."""
        return driver is not None and driver in self._mover.running and not driver.move.state.stop

    def _is_to(self, daemon_id: str) -> bool:
        wanted = link.LOCAL if self._asked.back else self._asked.target
        name = self._mover.name_of(daemon_id)
        return name.casefold() == wanted.casefold() if wanted else name != link.LOCAL

    def _destination(self, chat: AnyChat) -> End:
        if self._asked.back or (self._asked.target or "").casefold() == link.LOCAL:
            return self._mover.here
        if not self._asked.target and not isinstance(chat, Chat):
            return RemoteEnd(chat.machine)
        stop = earlier.move.state.stop if (earlier := self._mover.latest(chat.id)) else None
        if not self._asked.target and earlier and stop and not said.is_refusal(stop["reason"]):
            with suppress(AcpmuxError):  # unless it has been removed
                return self._mover.end_of(earlier.move.destination)
        return endpoints.choose(self._fleet, self._asked.target)

    async def _offer(self, end: End, chat_id: str, path: str | None) -> Offered:
        offered = await end.call(methods.OFFER, {"chatId": chat_id, "path": path})
        if not (frozen := offered["frozen"]):
            return offered
        # Another daemon's move. While that may be alive it is left to finish; after that, anyone may carry the verdict.
        if frozen["idleSeconds"] < self._host.config.last_good().move_timeout_seconds:
            raise in_progress(offered["name"])
        move = Move(frozen["moveId"], {chat_id: offered}, end.daemon_id, frozen["destination"], told=True)
        move.host = self._mover.name_of(move.destination)
        move.state = state.State(("verdict",), stop=RESTARTED)
        await self._follow(driver := self._mover.start(move))
        if move.state.todo or move.state.adopted:
            outcome = self._mover.outcome(driver, chat_id)
            raise outcome if isinstance(outcome, AcpmuxError) else in_progress(offered["name"])
        return await end.call(methods.OFFER, {"chatId": chat_id, "path": path})

    def _already_there(self, chat: AnyChat) -> Receipt:
        shown = directory.shown(chat)
        earlier = self._mover.latest(chat.id)
        if earlier and earlier.move.state.adopted and self._mover.name_of(earlier.move.destination) == shown["machine"]:
            return {**self._mover.receipt(earlier.move, chat.id), "outcome": "already_there", "bytesSent": 0}
        return said.no_move(shown)

    async def _make(self, move: Move) -> dict[str, Outcome]:
        if self._asked.dry_run:
            (driver := self._mover.driver_of(move)).listeners.add(self._say)
            try:
                await driver.plan()
            except AcpmuxError as error:
                if error.reason != "sync_conflict":
                    return dict.fromkeys(move.chats, error)
                move.note_conflict(error)
                machines = self._mover.name_of(move.source), self._mover.name_of(move.destination)
                return {each: said.stop(move, chat["name"], *machines, error) for each, chat in move.chats.items()}
            busy = [source.busy(chat["name"]).message for chat in move.chats.values() if chat["busy"]]
            move.warnings += busy if self._asked.when == "refuse" else []
            if move.destination == self._mover.here.daemon_id:
                for chat in filter(None, map(self._mover.directory.get, move.chats)):
                    policy = move.chats[chat.id]["policy"]
                    move.warnings += homecoming.forecast(
                        self._host, self._roster, chat.id, chat.name, policy, chat.parent
                    )
            return {each: {**self._mover.receipt(move, each), "outcome": "planned"} for each in move.chats}
        if any(map(self._is_going, map(self._mover.latest, move.chats))):
            return {each: in_progress(chat["name"]) for each, chat in move.chats.items()}
        await self._follow(driver := self._mover.start(move), wait=self._asked.wait)
        return {each: self._mover.outcome(driver, each) for each in move.chats}

    async def _follow(self, driver: Driver, *, wait: bool = True) -> None:
        def has_seen_enough() -> bool:
            is_checked = {"check", "discard"}.isdisjoint(driver.move.state.todo)
            return driver not in self._mover.running or (is_checked and not wait)

        self._mover.run(driver)
        driver.listeners.add(self._say)
        try:
            await driver.watchers.until(has_seen_enough)
        finally:
            driver.listeners.discard(self._say)
