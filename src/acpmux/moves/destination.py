"""The steps of a move at the machine that the chats come to. Until `adopt`, all that they do can be taken back."""

from __future__ import annotations

import asyncio
import logging
import os
import shutil
import socket
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from acpmux.agents import catalog, launch, memory, probe
from acpmux.agents.asking import limits
from acpmux.agents.carriers.carrier import to_the_end
from acpmux.agents.catalog import Spec
from acpmux.agents.launch import Launch
from acpmux.agents.sandbox.bubblewrap import Sandbox
from acpmux.chats.chat import Chat
from acpmux.chats.host import Host
from acpmux.chats.projects import folder_setup
from acpmux.chats.prompts import queue
from acpmux.chats.requests import policy_limit
from acpmux.chats.roster import Roster
from acpmux.folders.worktrees import making
from acpmux.moves import adoption, chat_stream, homecoming, terminal_turns
from acpmux.moves.chat_stream import Sealed
from acpmux.moves.endings import MoveEnding, endings, stale
from acpmux.moves.folder_steps import FolderSteps
from acpmux.moves.step_context import StepContext, say_nothing
from acpmux.moves.terminal_turns import KeptMemory
from acpmux.store.database import Database
from acpmux.store.record_table import RecordTable
from acpmux.wire import framing
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.methods import moves as methods
from acpmux.wire.results import Empty, Memory

log = logging.getLogger(__name__)


class Arrival(Struct, frozen=True):
    """A move to this machine that has been checked, and is neither adopted nor discarded yet."""

    id: str
    chats: list[methods.Traveller]
    root: str | None = None
    """Where the folder has landed, once it has been applied."""
    is_worktree: bool = False
    memory: dict[str, Memory] | None = None
    """How each chat's memory came, once all is staged."""
    merged: list[str] = []
    """How commits from the two sides were joined, which the agents are told."""
    kept: dict[str, KeptMemory] = {}
    """For each chat whose memory on this machine had turns of its own, how those were kept."""


def stored_arrivals(db: Database) -> RecordTable[Arrival]:
    return RecordTable(db.connection, "arrivals", Arrival)


def _subfolder(root: str, below: str) -> str:
    """The real path of a chat's folder in the copy at `root`. It is made if it is missing."""
    folder = Path(os.path.realpath(os.path.join(root, below)))
    if not folder.is_relative_to(os.path.realpath(root)) or ".git" in Path(below).parts:
        raise invalid(f"A chat's folder must be inside the one that is synced: {below}")
    folder.mkdir(parents=True, exist_ok=True)  # it may be empty or ignored, and so not have travelled
    return str(folder)


class Destination:
    """This machine as the destination of moves. Each public method is a step."""

    def __init__(self, host: Host, roster: Roster, folders: FolderSteps) -> None:
        self._host = host
        self._roster = roster
        self._folders = folders
        self._endings = endings(host.db)
        self._arrivals = stored_arrivals(host.db)
        self._working: dict[asyncio.Task[object], str] = {}
        """The tasks of the steps that are at work, each with the id of its move."""
        self._discarding = asyncio.Lock()

    def _staging(self, move_id: str, chat_id: str = "", kind: str = "") -> Path:
        """The folder where a move's files wait to be adopted, or one of a chat's files in it."""
        return Path(self._host.home.state, "arrivals", move_id, f"{chat_id}.{kind}" if chat_id else "")

    @contextmanager
    def _step(self, move_id: str) -> Iterator[Arrival]:
        """Run a step of an unfinished arrival. If the move is discarded meanwhile, the step ends as stale."""
        arrival = self._arrivals.get(move_id)
        if self._endings.get(move_id) or not arrival:
            raise stale()
        task = asyncio.current_task()
        assert task
        self._working[task] = move_id
        try:
            yield arrival
        except asyncio.CancelledError:
            if not self._endings.get(move_id):
                raise
            raise stale() from None
        finally:
            del self._working[task]

    def _save(self, arrival: Arrival) -> None:
        with self._host.db.transaction(synced=True):
            self._arrivals.put(arrival.id, arrival)

    def _staged_chat(self, chat_id: str) -> Chat:
        """The record, kept from before or made by `check`, whose log an arriving chat extends."""
        chat = self._roster.away.get(chat_id)
        if not chat:
            raise stale()
        return chat

    async def _environment_to_check(self, chat: methods.Traveller) -> dict[str, str]:
        """The variables to try the agent with, before it is known where the chat's folder lands.

        A chat that comes back is tried with the variables that it had here.
        """
        before = self._roster.away.get(chat.chat_id)
        if before and self._host.variables.get(chat.chat_id):
            return (await self._host.chat_environment(before.record)).env
        return await self._host.environment.get()

    async def _launch(self, chat: methods.Traveller, cwd: str, env: dict[str, str]) -> tuple[Spec, Launch]:
        spec = catalog.find(self._host.config.read(), chat.agent)
        return spec, await launch.resolve(spec, env, cwd, remote_origin=self._host.is_remote(chat.origin))

    def _limit(self, chat: methods.Traveller, env: dict[str, str], cwd: str) -> limits.Limit:
        """Which policies this machine's settings keep the agent from obeying."""
        return limits.of(catalog.find(self._host.config.read(), chat.agent), env, cwd)

    def _sandbox(self) -> Sandbox:
        return Sandbox(self._host.home, self._host.config.read().sandbox)

    async def check(self, p: methods.Check, context: StepContext) -> methods.Checked:
        """Check that the chats' names are free and that their agents start here, and then reserve their places."""
        for chat in p.chats:
            self._roster.check_free(chat.name, arriving=chat.chat_id)
        carriers = []
        checked = []
        for chat in p.chats:
            env = await self._environment_to_check(chat)
            limit = self._limit(chat, env, "/")
            if chat.policy and limit.excludes(chat.policy):
                way_out = f"To move it, first run `acpmux set {chat.name} policy={limit.narrowest}`."
                raise limit.refusal(f"{chat.agent} on {socket.gethostname()}", chat.policy, way_out)
            way_of_starting = (chat.agent, chat.origin, chat.sandboxed, env)
            if way_of_starting in checked:
                continue
            checked.append(way_of_starting)
            context.say(f"Checking that {chat.agent} starts there", 0, 0)
            spec, how = await self._launch(chat, os.path.expanduser("~"), env)
            seconds = self._host.config.last_good().start_timeout_seconds
            await probe.check(spec, how, seconds=seconds, sandbox=self._sandbox() if chat.sandboxed else None)
            if memory.has_carrier(spec):
                carriers.append(chat.agent)
        have = {}
        if not p.dry_run:
            await self._reserve(p)
            have = {chat.chat_id: self._staged_chat(chat.chat_id).progress.last_seq for chat in p.chats}
        return {"host": socket.gethostname(), "have": have, "carriers": carriers}

    def _arrival_with(self, chat_ids: set[str]) -> Arrival | None:
        """An unfinished arrival of any of these chats."""
        for arrival in self._arrivals.all():
            if any(chat.chat_id in chat_ids for chat in arrival.chats):
                return arrival
        return None

    async def _reserve(self, p: methods.Check) -> None:
        """Store the arrival and reserve the chats' names, after discarding any earlier move of the same chats."""
        chat_ids = {chat.chat_id for chat in p.chats}
        while not self._endings.get(p.move_id) and (earlier := self._arrival_with(chat_ids)):
            await self._end(earlier.id)
        for chat in p.chats:
            kept = self._roster.away.get(chat.chat_id)
            has_been_here_since = kept and kept.record.epoch > chat.epoch
            if self._endings.get(p.move_id) or chat.chat_id in self._roster.chats or has_been_here_since:
                raise stale()
        self._save(Arrival(p.move_id, p.chats))
        self._staging(p.move_id).mkdir(mode=0o700, parents=True, exist_ok=True)
        for chat in p.chats:
            self._roster.expect(chat.chat_id, chat.name)

    async def receive_folder(self, p: methods.ReceiveFolder, context: StepContext) -> methods.ReceivedFolder:
        """Receive a folder, for a move or for a plain sync. A move notes where it landed."""
        if not p.for_move:
            return await self._folders.receive(p, context)
        with self._step(p.token) as arrival:
            received = await self._folders.receive(p, context)
            if p.mode == "apply":
                merged = received.get("merged", [])
                self._save(replace(arrival, root=received["path"], is_worktree=bool(p.worktree), merged=merged))
            return received

    async def take_chats(self, p: methods.TakeChats, context: StepContext) -> methods.Have:
        """Stage what the source's `send_chats` streams: events go into the logs, and the rest into files."""
        with self._step(p.move_id) as arrival:
            chats = {chat.chat_id: self._staged_chat(chat.chat_id) for chat in arrival.chats}
            have = {chat_id: chat.rows.log.last_seq() for chat_id, chat in chats.items()}
            async with chat_stream.parts(context.stream) as parts:
                async for chat_id, kind, data in parts:
                    if chat_id not in chats:
                        raise chat_stream.unreadable("a part is of another chat")
                    if kind == "events":
                        events = chat_stream.unpack_events(data, have[chat_id])
                        with self._host.db.transaction(synced=False):
                            chats[chat_id].rows.log.append(events)
                        have[chat_id] = events[-1].seq
                    else:
                        with self._staging(p.move_id, chat_id, kind).open("ab") as file:
                            file.write(data)
            return {"have": have, "size": parts.size}

    def _sealed(self, move_id: str, chat: methods.Traveller) -> Sealed:
        """The staged record and state of a chat, which must be of the chat that `check` was told of."""
        try:
            sealed = msgspec.convert(framing.load(self._staging(move_id, chat.chat_id, "chat").read_bytes()), Sealed)
        except (OSError, ValueError, RecursionError) as error:
            raise chat_stream.unreadable(error) from None
        record = sealed.record
        announced = (chat.chat_id, chat.agent, chat.epoch, chat.origin)
        if (record.id, record.agent, record.epoch, record.origin) != announced:
            raise stale()
        return sealed

    async def load(self, p: methods.Load, context: StepContext) -> methods.Loaded:
        """Have each chat's agent load its memory. A new folder is set up later, when the chats start in it."""
        with self._step(p.move_id) as arrival:
            if not arrival.root:
                raise stale()
            if not context.own_person:
                folder_setup.give(self._host, arrival.root, p.setup_command)
            warnings: list[str] = []
            came: dict[str, Memory] = {}
            kept = {}
            for chat in arrival.chats:
                async with AsyncExitStack() as stack:
                    came[chat.chat_id], set_aside = await self._load_memory(arrival, chat, context, stack, warnings)
                if set_aside:
                    kept[chat.chat_id] = set_aside
                    warnings.append(set_aside.warning)
                warnings += await self._policy_warnings(arrival, chat, context)
            self._save(replace(arrival, memory=came, kept=kept))
            return {"memory": came, "warnings": warnings}

    async def _policy_warnings(self, arrival: Arrival, chat: methods.Traveller, context: StepContext) -> list[str]:
        """The warnings about a chat's policy here.

        A chat that comes home may get a policy that its agent cannot obey. It still comes, and then waits.
        """
        terms = self._terms(arrival, chat, context)
        warnings = [terms.warning] if terms.warning else []
        cwd = _subfolder(str(arrival.root), chat.subfolder)
        limit = self._limit(chat, await self._environment_to_check(chat), cwd)
        if limit.excludes(terms.policy):
            why = limit.explained(chat.agent, terms.policy)
            warnings.append(f"{chat.name} will not start. {why} {policy_limit.way_to_go_on(chat.name, limit)}")
        return warnings

    def _terms(self, arrival: Arrival, chat: methods.Traveller, context: StepContext) -> homecoming.Terms:
        came = self._sealed(arrival.id, chat).record
        return homecoming.terms(self._host, self._roster, came, person_is_here=context.own_person)

    def _restore_memory(self, move_id: str, chat_id: str) -> None:
        """Put this machine's copy of a chat's memory back as it was before the move."""
        for backup in ("replaced", "kept"):
            memory.restore(self._staging(move_id, chat_id, backup))

    async def _load_memory(
        self, arrival: Arrival, chat: methods.Traveller, context: StepContext, stack: AsyncExitStack, notes: list[str]
    ) -> tuple[Memory, KeptMemory | None]:
        """Put the memory in place and try it. Gives how the chat goes on, and any memory that was set aside.

        A sandbox lasts as long as `stack`, and then adds to `notes` what the person should be told.
        """
        record = self._sealed(arrival.id, chat).record
        cwd = _subfolder(str(arrival.root), chat.subfolder)
        sandboxed = record.sandboxed or self._staged_chat(chat.chat_id).record.sandboxed
        saved = self._host.variables.get(chat.chat_id)
        found = await self._host.environment_for(saved, chat.agent, cwd, cwd if sandboxed else None)
        spec, plain = await self._launch(chat, cwd, found.env)
        how = plain
        before = self._staged_chat(chat.chat_id).record
        session = record.agent_session
        staged = partial(self._staging, arrival.id, chat.chat_id)
        if sandboxed:  # the agent reads settings from its folder, which it could write to
            sandbox = Sandbox(self._host.home, self._host.config.read().sandbox, notes=notes)
            reads = str(self._staging(arrival.id))
            how = await stack.enter_async_context(sandbox.briefly(spec, plain, cwd, cwd, reads=reads))
        if not record.agent_has_memory:
            return "native", None
        if not (session and staged("memory").exists() and memory.has_carrier(spec)):
            return "transcript", None
        # A chat here may have the same session, as when the chat of an abandoned move turns up again.
        # Loading would replace that chat's memory.
        here = {(other.record.agent, other.record.real_session) for other in self._roster.chats.values()}
        if (record.agent, session) in here:
            return "transcript", None
        context.say(f"Loading the memory of {chat.name}", 0, 0)
        await to_the_end(partial(self._restore_memory, arrival.id, chat.chat_id))  # this step may be a repeat
        kept = None
        if await terminal_turns.find(spec, plain, session, before, cwd, staged("memory"), staged("own")):
            kept = await terminal_turns.keep(
                spec, how, record, cwd, staged("own"), staged("kept"), self._host.home.state
            )
        await memory.unpack(spec, how, session, cwd, staged("memory"), staged("replaced"))
        seconds = self._host.config.last_good().start_timeout_seconds
        is_loaded = await probe.load(spec, how, session, cwd, seconds=seconds)
        return ("native" if is_loaded else "transcript"), kept

    async def adopt(self, p: methods.Adopt, context: StepContext) -> Empty:
        """Make the staged chats this machine's, all in one transaction."""
        if self._endings.get(p.move_id) == MoveEnding("adopted"):
            return {}
        with self._step(p.move_id) as arrival:
            if not arrival.root or arrival.memory is None:
                raise stale()
            adoptions = [
                adoption.prepare(
                    self._roster,
                    self._staged_chat(chat.chat_id),
                    self._sealed(arrival.id, chat),
                    self._staging(arrival.id, chat.chat_id, "prompts"),
                    _subfolder(arrival.root, chat.subfolder),
                    arrival.memory[chat.chat_id],
                    p.host,
                    (arrival.root, making.branch_of(arrival.root)) if arrival.is_worktree else None,
                    arrival.merged,
                    self._terms(arrival, chat, context),
                    arrival.kept.get(chat.chat_id),
                )
                for chat in arrival.chats
            ]
            with self._host.db.transaction(synced=True):  # this alone decides the move
                for adopted in adoptions:
                    adopted.write()
                self._endings.put(arrival.id, MoveEnding("adopted"))
                self._arrivals.remove(arrival.id)
        for adopted in adoptions:
            self._roster.arrive(adopted.rows)
        shutil.rmtree(self._staging(arrival.id), ignore_errors=True)
        return {}

    async def deliver(self, p: methods.Waiting, context: StepContext) -> Empty:
        """Queue a prompt that came to the source while the chat was sealed. A removed chat's is dropped."""
        if p.sender:
            raise invalid("Only mail has a sender, and it waits in its sender's mailbox.")
        chat = self._roster.chats.get(p.chat_id)
        if not chat:
            if p.chat_id in self._roster.away:  # it has moved on, and the source keeps the prompt meanwhile
                raise AcpmuxError("chat.transferred", "The chat has moved on.", retryable=True)
            return {}
        queue.accept(chat, p.prompt, p.prompt_id)
        return {}

    async def verdict(self, p: methods.OnMove, context: StepContext) -> methods.Verdict:
        """Say whether this machine adopted the move. If not, it now never will, and it takes back what was staged."""
        adopted = self._endings.get(p.move_id) == MoveEnding("adopted")
        if not adopted:
            await self._end(p.move_id)
        return {"adopted": adopted}

    async def _end(self, move_id: str) -> None:
        """Refuse a move for good, cancel its steps, and take back what they did."""
        with self._host.db.transaction(synced=True):
            self._endings.put(move_id, MoveEnding("refused"))
        async with self._discarding:
            working = [task for task, of_move in self._working.items() if of_move == move_id]
            if working:
                for task in working:
                    task.cancel()
                await asyncio.wait(working)
            if arrival := self._arrivals.get(move_id):
                await self._take_back(arrival)

    async def _take_back(self, arrival: Arrival) -> None:
        """Undo an arrival's changes to the folder, the agents' memory and the logs."""
        try:
            await self._folders.undo(methods.UndoFolder(arrival.id), StepContext(say_nothing, own_person=False))
        except AcpmuxError as error:
            if error.reason == "sync.no_space":  # the driver asks again
                raise
            # Somebody may have worked in the folder since, and an undo must not overwrite that.
            log.warning("The folder of a move that did not finish stays as it is: %s", error.message)
        for chat in arrival.chats:
            await asyncio.to_thread(self._restore_memory, arrival.id, chat.chat_id)
            self._roster.stop_expecting(chat.chat_id)
        shutil.rmtree(self._staging(arrival.id), ignore_errors=True)
        with self._host.db.transaction(synced=True):
            self._arrivals.remove(arrival.id)
