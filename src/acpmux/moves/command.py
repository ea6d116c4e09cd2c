"""One `move` or `bring-back` command. For each chat it deals with any unfinished move, and then starts a new one."""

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
from acpmux.moves import endpoints, homecoming, reports, source, state, steps
from acpmux.moves.driver import RESTARTED, Driver
from acpmux.moves.endpoints import End, RemoteEnd
from acpmux.moves.mover import Mover, Outcome
from acpmux.moves.step_context import Say
from acpmux.moves.stored_move import Move
from acpmux.wire import link
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.methods import moves as methods
from acpmux.wire.methods.moves import Offered, Receipt


class MoveCommand:
    """Carries out one call of the method `move`. The moves that it starts go on if its caller leaves."""

    def __init__(self, host: Host, roster: Roster, fleet: Fleet, mover: Mover, asked: methods.Move, say: Say) -> None:
        self._host = host
        self._roster = roster
        self._fleet = fleet
        self._mover = mover
        self._asked = asked
        self._say = say

    async def carry_out(self, chat_ids: list[str]) -> dict[str, Outcome]:
        """Move the chats, and give the outcome for each. Chats that share a folder go in one move."""

        async def prepare(chat_id: str) -> Move | Outcome:
            try:
                return await self._prepare(chat_id)
            except AcpmuxError as error:
                return error

        outcomes: dict[str, Outcome] = {}
        groups: dict[tuple[str | None, ...], Move] = {}
        for chat_id, prepared in zip(chat_ids, await asyncio.gather(*map(prepare, chat_ids)), strict=True):
            if isinstance(prepared, Move):
                key = prepared.source, prepared.destination, prepared.root, prepared.into
                groups.setdefault(key, prepared).chats.update(prepared.chats)
            else:
                outcomes[chat_id] = prepared
        if self._asked.path and len(groups) > 1:
            raise invalid("--path goes with one chat, or with chats that share a folder.")
        make = self._plan if self._asked.dry_run else self._start
        for of_group in await asyncio.gather(*map(make, groups.values())):
            outcomes |= of_group
        self._add_still_here(outcomes)
        return {chat_id: outcomes[chat_id] for chat_id in chat_ids}

    def _add_still_here(self, outcomes: dict[str, Outcome]) -> None:
        """On the receipt of each chat that left, name the chats for which this machine must stay on."""
        stopped = {chat_id for chat_id, outcome in outcomes.items() if isinstance(outcome, AcpmuxError)}
        would_leave = outcomes.keys() - stopped if self._asked.dry_run else set()
        staying = [chat for chat in self._roster.chats.values() if chat.id not in would_leave]
        names = [chat.name for chat in staying if chat.id in stopped or chat.state.busy or chat.whereabouts.is_frozen]
        for outcome in outcomes.values():
            if not isinstance(outcome, AcpmuxError) and outcome["machine"] != link.LOCAL:
                outcome["stillHere"] = names
                outcome["mayGoOffline"] = outcome["mayGoOffline"] and not names

    async def _prepare(self, chat_id: str) -> Move | Outcome:
        """A new move of this one chat, not yet started, or the outcome if the chat needs or can have none."""
        earlier = self._mover.latest(chat_id)
        if earlier and (outcome := await self._deal_with(earlier, chat_id)):
            return outcome
        chat = self._mover.directory.get(chat_id)
        if not chat:
            return not_found(chat_id)
        start = self._mover.owner(chat)
        end = self._destination(chat)
        if start.daemon_id == end.daemon_id:
            return self._already_there(chat)
        asked = self._asked
        comes_here = end is self._mover.here
        move = Move(os.urandom(12).hex(), {}, start.daemon_id, end.daemon_id, asked.when, includes=asked.includes)
        move.receipt_unread = True
        if comes_here:
            move.into = asked.path or self._folder_that_left(chat_id)
            move.chose_path = bool(asked.path)
            move.worktree = chat.name if asked.worktree else None
        try:
            await asyncio.gather(start.check_ownership(), end.check_ownership())
            offered = await self._offer(start, chat_id, None if comes_here else asked.path)
        except AcpmuxError as error:
            if error.reason.startswith("move"):  # it is about another move, and says how that one stands
                return error
            return reports.stop_at_source(chat.name, start.name, end.name, error)
        move.chats[chat_id] = offered
        if comes_here and "ownFolder" in offered and not asked.path:
            # Its agent works in a worktree there, so it gets one here too, and the folder stays on its own branch.
            move.worktree = chat.name
        if offered["busy"] and asked.when == "refuse" and not asked.dry_run:
            return source.busy(chat.name)
        return move

    def _folder_that_left(self, chat_id: str) -> str | None:
        """The folder that the chat took along. If that is gone it may have been renamed, and is found by its id."""
        kept = self._roster.away.get(chat_id)
        root = kept.whereabouts.root if kept else None
        return root if root and os.path.isdir(root) else None

    async def _deal_with(self, earlier: Driver, chat_id: str) -> Outcome | None:
        """Do what `state.decide` says about the chat's earlier move. None means that the command goes on."""
        move = earlier.move
        wish = state.Wish(self._is_to(move.destination), self._is_to(move.source), self._asked.dry_run)
        decision = state.decide(move.state, wish, is_running=earlier in self._mover.running)
        match decision:
            case "ignore":
                return None
            case "refuse":
                return in_progress(move.chats[chat_id]["name"])
            case "report":
                pass
            case "join":
                if self._asked.when == "interrupt":
                    await earlier.interrupt()
                await self._take_up(earlier, wait=self._asked.wait)
            case "call_off" | "retry":
                if decision == "call_off":
                    earlier.call_off()
                await self._take_up(earlier, wait=True)
                if not state.answers_command(move.state, wish):
                    return None
        return self._mover.outcome(earlier, chat_id)

    async def _take_up(self, earlier: Driver, *, wait: bool) -> None:
        """Follow a move that another command started, and have it try again what it has failed at."""
        if earlier in self._mover.running:
            earlier.try_again()
            self._say(*earlier.doing)
        await self._follow(earlier, wait=wait)

    def _is_to(self, daemon_id: str) -> bool:
        """Whether the command sends chats to that daemon. One that names no machine means any but this one."""
        wanted = link.LOCAL if self._asked.back else self._asked.target
        name = self._mover.name_of(daemon_id)
        if not wanted:
            return name != link.LOCAL
        return name.casefold() == wanted.casefold()

    def _destination(self, chat: AnyChat) -> End:
        """The machine that the command names. With none, a chat that is elsewhere stays, and a retry goes as before."""
        target = self._asked.target
        if self._asked.back or (target or "").casefold() == link.LOCAL:
            return self._mover.here
        if target:
            return endpoints.choose(self._fleet, target)
        if not isinstance(chat, Chat):
            return RemoteEnd(chat.machine)
        earlier = self._mover.latest(chat.id)
        if earlier and earlier.move.state.stop and not reports.is_refusal(earlier.move.state.stop["reason"]):
            with suppress(AcpmuxError):  # that machine may have been removed since
                return self._mover.end_of(earlier.move.destination)
        return endpoints.choose(self._fleet, None)

    async def _offer(self, end: End, chat_id: str, path: str | None) -> Offered:
        """Have the source describe the chat, after settling any move of another daemon's that has left it frozen."""
        offer = methods.Offer(chat_id, path)
        offered = await end.call(steps.OFFER, offer)
        frozen = offered["frozen"]
        if not frozen:
            return offered
        # While that move may be alive, it is left to finish. After that, any daemon may ask for its verdict.
        if frozen["idleSeconds"] < self._host.config.last_good().move_timeout_seconds:
            raise in_progress(offered["name"])
        orphan = Move(
            id=frozen["moveId"],
            chats={chat_id: offered},
            source=end.daemon_id,
            destination=frozen["destination"],
            state=state.awaiting_verdict(RESTARTED),
            host=self._mover.name_of(frozen["destination"]),
            told=True,
        )
        driver = self._mover.start(orphan)
        await self._follow(driver, wait=True)
        if orphan.state.todo or orphan.state.adopted:
            outcome = self._mover.outcome(driver, chat_id)
            raise outcome if isinstance(outcome, AcpmuxError) else in_progress(offered["name"])
        return await end.call(steps.OFFER, offer)

    def _already_there(self, chat: AnyChat) -> Receipt:
        """The receipt for a chat that needs no move. It repeats that of the move which took it there, if any."""
        shown = directory.shown(chat)
        earlier = self._mover.latest(chat.id)
        if earlier and earlier.move.state.adopted and self._mover.name_of(earlier.move.destination) == shown["machine"]:
            return {**self._mover.receipt(earlier.move, chat.id), "outcome": "already_there", "bytesSent": 0}
        return reports.no_move(shown)

    async def _plan(self, move: Move) -> dict[str, Outcome]:
        """The outcomes of a dry run."""
        driver = self._mover.driver_of(move)
        driver.listeners.add(self._say)
        try:
            await driver.plan()
        except AcpmuxError as error:
            if error.reason != "sync_conflict":
                return dict.fromkeys(move.chats, error)
            machines = self._mover.name_of(move.source), self._mover.name_of(move.destination)
            return {chat_id: reports.stop(move, chat["name"], *machines, error) for chat_id, chat in move.chats.items()}
        if self._asked.when == "refuse":
            move.warnings += [source.busy(chat["name"]).message for chat in move.chats.values() if chat["busy"]]
        if move.destination == self._mover.here.daemon_id:
            for chat in filter(None, map(self._mover.directory.get, move.chats)):
                policy = move.chats[chat.id]["policy"]
                move.warnings += homecoming.forecast(self._host, self._roster, chat.id, chat.name, policy, chat.parent)
        return {chat_id: {**self._mover.receipt(move, chat_id), "outcome": "planned"} for chat_id in move.chats}

    async def _start(self, move: Move) -> dict[str, Outcome]:
        """Start a move and follow it, unless another command has started one while this one was being prepared."""
        if any(self._mover.goes_forward(self._mover.latest(chat_id)) for chat_id in move.chats):
            return {chat_id: in_progress(chat["name"]) for chat_id, chat in move.chats.items()}
        driver = self._mover.start(move)
        await self._follow(driver, wait=self._asked.wait)
        return {chat_id: self._mover.outcome(driver, chat_id) for chat_id in move.chats}

    async def _follow(self, driver: Driver, *, wait: bool) -> None:
        """Run a move and pass on its progress until the run ends, or without `wait` until its check has passed."""

        def has_seen_enough() -> bool:
            is_checked = {"check", "discard"}.isdisjoint(driver.move.state.todo)
            return driver not in self._mover.running or (is_checked and not wait)

        self._mover.run(driver)
        driver.listeners.add(self._say)
        try:
            await driver.watchers.until(has_seen_enough)
        finally:
            driver.listeners.discard(self._say)
