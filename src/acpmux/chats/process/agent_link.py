"""The ACP connection to one agent process: frames go through its keeper, and come back through the spool."""

from __future__ import annotations

import asyncio
import errno
import logging
import os
from functools import partial

from acpmux.agents import spool
from acpmux.agents.keeper_link import KeeperLink
from acpmux.agents.offer import Value
from acpmux.agents.reports import faults
from acpmux.chats import turn_events as on
from acpmux.chats.change import rpc_id
from acpmux.chats.chat import RETRY_SECONDS, Chat
from acpmux.chats.process import hidden_failures, own_turns
from acpmux.chats.process.intake import Intake
from acpmux.chats.process.sandbox_git import SandboxGit
from acpmux.chats.prompts import steering
from acpmux.chats.requests.judgements import Judgements, Unjudged
from acpmux.store.config import ConfigFile
from acpmux.store.database import StoreUnavailable
from acpmux.wire import framing
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json

log = logging.getLogger(__name__)


class AgentLink:
    """Sends frames to an agent, and stores its output in the chat. It is the chat's `RunningAgent`."""

    def __init__(self, chat: Chat, keeper: KeeperLink, config: ConfigFile, git: SandboxGit) -> None:
        self._chat = chat
        self.keeper = keeper
        self.intake = Intake(chat, config)
        self._spool = spool.SpoolReader(keeper.keeper_folder.path, chat.progress.spool_offset)
        self._calls: dict[str, asyncio.Future[Json]] = {}
        self._answer_delay = own_turns.AnswerDelay()
        self._discarded = 0
        """The number of the last frame that was deleted from the outbox, after the keeper had taken it."""
        self._next_read: asyncio.Handle | None = None
        self._checking: asyncio.Task[None] | None = None
        self._caught_up = asyncio.Event()
        self._ended: AcpmuxError | None = None
        self._git = git
        self._delayed: list[tuple[bytes, int]] = []
        """A prompt and the frames after it, while a sandbox's git folder catches up with the person's."""
        self._delaying: asyncio.Task[None] | None = None
        self._exchanged_for: bytes | None = None
        """The last answer to a prompt whose turn's commits have been brought out of the sandbox."""

    @property
    def pid(self) -> int | None:
        return self.keeper.agent.pid if self.keeper.agent else None

    @property
    def keeper_pid(self) -> int | None:
        return self.keeper.process.pid if self.keeper.process else None

    @property
    def has_open_tool_calls(self) -> bool:
        return bool(self.intake.tool_calls)

    @property
    def pushed_settings(self) -> dict[str, Value]:
        return self.intake.pushed

    def background_commands(self) -> list[str]:
        return self.keeper.background_jobs()

    def send(self, frame: bytes, number: int) -> None:
        if self._delaying:
            self._delayed.append((frame, number))
        elif self._git.is_needed and b'"session/prompt"' in frame:
            self._delayed = [(frame, number)]
            self._delaying = asyncio.create_task(self._exchange_and_send())
        else:
            self.keeper.send(frame, number)

    async def _exchange_and_send(self) -> None:
        await self._git.exchange()
        self._delaying = None
        for frame, number in self._delayed:
            self.keeper.send(frame, number)

    def open(self) -> None:
        """Start to exchange frames. After a restart of the daemon, this goes on from what the store says."""
        chat = self._chat
        latest = next(chat.rows.prompts.turns(), None) if chat.state.serving else None
        if latest and latest.first_seq:
            for event in chat.rows.log.scan(latest.first_seq, kinds=self.intake.tool_calls.KINDS):
                self.intake.tool_calls.see(event)
        for number, frame in chat.rows.outbox.frames():
            self.send(frame, number)
        self.keeper.on_news = self.read
        self.read()

    async def call(self, method: str, params: Json) -> Json:
        """Call a method of the agent, and return the whole response. The call is not stored, so a restart loses it."""
        if self._ended:
            raise self._ended
        call_id = f"call-{os.urandom(6).hex()}"
        self._calls[call_id] = asyncio.get_running_loop().create_future()
        self.keeper.send(framing.request(call_id, method, params))
        try:
            return await self._calls[call_id]
        finally:
            del self._calls[call_id]

    async def ask(self, method: str, params: Json) -> Json:
        """Call a method of the agent, and return its result or raise its error."""
        response = await self.call(method, params)
        return faults.result_of(self._chat.record.agent, response, self._chat.record.mcp_servers)

    def end_calls(self, error: AcpmuxError) -> None:
        """Fail the calls that wait, and all later ones."""
        self._ended = self._ended or error
        for call in self._calls.values():
            if not call.done():
                call.set_exception(error)

    def read(self) -> None:
        """Store one read of the spool in one commit, and schedule the next if more is there."""
        if self._checking:
            return  # the check reads when it ends
        if self._next_read:
            self._next_read.cancel()
            self._next_read = None
        loop = asyncio.get_running_loop()
        exited = self.keeper.exited.is_set()
        self._caught_up.clear()
        lines, more = self._spool.read()
        awaits_ending = self.intake.hidden_failures.must_wait(lines, self.keeper.process)
        if awaits_ending or self._answer_delay.must_wait(self._chat.state, lines):
            self._spool.seek(self._chat.progress.spool_offset)
            self._next_read = loop.call_later(hidden_failures.RETRY_SECONDS, self.read)
            return
        answer = self._answer_among(lines) if self._git.is_needed else None
        if answer and answer != self._exchanged_for:
            self._spool.seek(self._chat.progress.spool_offset)
            self._checking = asyncio.create_task(self._exchange_and_read(answer))
            return
        try:
            if lines or (exited and self._chat.state.phase == "ready"):
                self._store(lines, exited)
        except Unjudged as unjudged:
            self._spool.seek(self._chat.progress.spool_offset)
            self._checking = asyncio.create_task(self._judge_and_read(unjudged))
            return
        except StoreUnavailable as error:
            self.intake.judgements = Judgements()
            self._spool.seek(self._chat.progress.spool_offset)
            self._chat.set_stall(error)
            self._next_read = loop.call_later(RETRY_SECONDS, self.read)
            return
        if lines or not more:
            self._chat.set_stall(self._spool_problem())
        if more:
            self._next_read = loop.call_soon(self.read)
            return
        self._caught_up.set()
        if exited:
            self.end_calls(self.fault("agent.crashed", self.keeper.describe_exit()))

    def _answer_among(self, lines: list[bytes]) -> bytes | None:
        """The first line that has the id of the running turn's prompt, and so probably ends that turn."""
        turn = self._chat.state.turn
        if not turn:
            return None
        call_id = framing.dump(rpc_id(turn.prompt_id))
        return next((line for line in lines if call_id in line), None)

    async def _exchange_and_read(self, answer: bytes) -> None:
        """Bring a turn's commits out of the sandbox before its end is stored, so that whoever waits finds them."""
        await self._git.exchange(disarm=True)
        self._exchanged_for = answer
        self._checking = None
        self.read()

    async def _judge_and_read(self, unjudged: Unjudged) -> None:
        """Judge a permission request in a thread, and then read the same lines again."""
        await self.intake.judgements.make(unjudged)
        self._checking = None
        self.read()

    def _store(self, lines: list[bytes], exited: bool) -> None:
        """Commit the lines together with the offset after them, so that each is stored exactly once."""
        taken = self.keeper.taken
        responses = self.intake.responses = []
        self.intake.is_asked = bool(self._calls)
        with self._chat.change(synced=False) as change:
            # Apply the exit before the last output. Otherwise a turn that ends in that output would begin the next
            # turn on a dead agent.
            if exited and change.state.phase == "ready":
                change.apply(on.AgentExited())
            for line in lines:
                try:
                    self.intake.take(change, line)
                except Unjudged:
                    raise
                except Exception:  # otherwise every daemon would fail on this line, and the chat would be stuck
                    log.exception("A frame of %s could not be handled", change.record.name)
                    change.note("internal", "A frame from the agent could not be handled. See the daemon's log.")
            own_turns.begin_if_still_working(change)
            change.progress.spool_offset = self._spool.offset
            if taken > self._discarded:
                change.writes.append(partial(self._chat.rows.outbox.discard, taken))
        self.intake.judgements = Judgements()
        self._discarded = taken
        self._spool.release(self._spool.offset)
        for response in responses:
            call = self._calls.get(response["id"])
            if call and not call.done():
                call.set_result(response)

    def _spool_problem(self) -> AcpmuxError | None:
        """The error to show while the keeper has no room to write the agent's output."""
        if not self.keeper.out_of_space:
            return None
        return StoreUnavailable(str(self.keeper.keeper_folder.path), OSError(os.strerror(errno.ENOSPC)))

    async def close(self) -> None:
        """End the agent's whole process tree, and store the rest of its output."""
        if self._delaying:
            await self._delaying
        await self.keeper.end()
        self.read()
        await self._caught_up.wait()
        self.keeper.on_news = lambda: None
        self._spool.close()
        await steering.close_unanswered(self._chat)
        self.end_calls(AcpmuxError("agent.stopped", "The agent was stopped."))

    def fault(self, reason: str, what: str, advice: str = "") -> AcpmuxError:
        """An error that says what the agent did, and shows what it last printed."""
        record = self._chat.record
        message = f"{record.agent} {what}. {advice}".strip()
        noise = "" if self._chat.state.serving else "\n".join(self.intake.noise)
        for stream, text in (("stdout", noise), ("stderr", spool.stderr_tail(self.keeper.keeper_folder.path))):
            if text:
                message += f"\nThe end of its {stream}:\n{faults.without_secrets(text, record.mcp_servers)}"
        return AcpmuxError(reason, message)
