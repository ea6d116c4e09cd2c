"""Keeps a chat's agent process in step with its stored state: started, watched, put to sleep and ended."""

from __future__ import annotations

import asyncio
import logging
import os

from acpmux.agents import catalog, launch, opening
from acpmux.agents.asking import overrides
from acpmux.agents.keeper_link import KeeperFolder, KeeperLink
from acpmux.agents.sandbox.bubblewrap import Sandbox
from acpmux.chats import secrets
from acpmux.chats import turn_events as on
from acpmux.chats.change import Change
from acpmux.chats.chat import Chat, folder_gone
from acpmux.chats.folder import relocation
from acpmux.chats.host import Host
from acpmux.chats.process import (
    handshake,
    mcp_server,
    model_retries,
    own_turns,
    real_session,
    sleep,
    spare_memory,
    variables,
)
from acpmux.chats.process.agent_link import AgentLink
from acpmux.chats.process.sandbox_git import SandboxGit
from acpmux.chats.projects import chat_setup
from acpmux.chats.requests import agent_start, policy_limit
from acpmux.store.database import StoreUnavailable
from acpmux.wire import macos
from acpmux.wire.errors import AcpmuxError

log = logging.getLogger(__name__)


class Runner:
    """Owns one chat's agent process, and the link to it.

    It follows `state.phase`: it launches the agent in "starting", runs its timers in "ready", and ends it in
    "stopping". It reports what happens as events of the turn machine, which alone changes the phase.
    """

    def __init__(self, chat: Chat, host: Host) -> None:
        self._chat = chat
        self._host = host
        self._task: asyncio.Task[None] | None = None
        self._link: AgentLink | None = None
        self._git = SandboxGit(chat, host)
        self.keeper_folder = KeeperFolder(host.home, chat.rows.key)

    def _set_link(self, link: AgentLink | None) -> None:
        """Keep the link, and lend it to the chat, which sends committed frames through it."""
        self._link = link
        self._chat.agent = link

    async def reattach(self) -> None:
        """Reconnect to the keeper that an earlier daemon left, changing nothing yet."""
        if self._chat.state.phase != "off":
            keeper = await KeeperLink.reattach(self.keeper_folder)
            self._set_link(AgentLink(self._chat, keeper, self._host.config, self._git))

    def begin(self) -> None:
        """Start to follow the chat's state, and to read the output of an agent that was already running."""
        self._chat.watchers.add(self._reconcile)
        if self._link:
            self._link.open()
        self._reconcile()

    def _reconcile(self) -> None:
        """Run after each change: start the task if an agent is due, and cut short a handshake that was stopped."""
        phase = self._chat.state.phase
        if phase != "off" and not self._task:
            self._task = asyncio.create_task(self._run())
        elif phase == "stopping" and self._link and not self._chat.state.serving:
            self._link.end_calls(AcpmuxError("agent.stopped", "The agent was stopped."))

    async def _apply(self, event: on.Event) -> None:
        await self._chat.change_until_stored(lambda change: change.apply(event))

    async def _run(self) -> None:
        """Take one agent process after another through its life, until none is wanted."""
        chat = self._chat
        # No turn ran yet, so a handshake that an earlier daemon left is simply done again.
        if self._link and chat.state.phase == "starting":
            await self._apply(on.StartAbandoned())
        while chat.state.phase != "off":
            if chat.state.phase == "starting":
                await self._start()
            if chat.state.phase == "ready" and self._link:
                await self._watch(self._link)
            await self._end()
        self._task = None

    async def _start(self) -> None:
        """Launch the agent, and tell the turn machine whether it became ready."""
        chat = self._chat
        try:
            await self._launch()
        except AcpmuxError as error:
            await self._apply(on.StartFailed(error.summary(), may_retry=error.reason == "agent.crashed"))
        except Exception as error:
            log.exception("Starting the agent of %s failed", chat.record.name)
            message = f"Starting {chat.record.agent} failed: {error!r}. See {self._host.home.log}."
            await self._apply(on.StartFailed(AcpmuxError("internal", message).summary(), may_retry=False))
        else:
            if self._link:
                self._link.keeper.note_helpers()
            await chat.change_until_stored(self._mark_ready)
            if self._link:
                self._link.read()

    def _mark_ready(self, change: Change) -> None:
        change.update(has_started=True)
        change.log("agent_started", {"agentSessionId": change.record.agent_session})
        change.touch()
        change.apply(on.AgentReady(remembers=change.record.agent_has_memory))

    async def _launch(self) -> None:
        """Set up the folder, work out the agent's command, start it under a keeper, and open its session."""
        chat = self._chat
        host = self._host
        config = host.config.read()
        cwd = chat.record.cwd
        spec = catalog.find(config, chat.record.agent)
        await asyncio.to_thread(macos.check_privacy, cwd)
        if not os.path.isdir(cwd):
            raise folder_gone(chat.record)
        await chat_setup.before_start(host, chat)
        env = await variables.at_start(chat, host)
        how = await launch.resolve(spec, env, cwd, remote_origin=host.is_remote(chat.record.origin))
        policy_limit.check_start(chat, spec, env)
        policy_limit.note_standing_answers(chat, spec, env)
        agent_start.note(chat, spec, env)
        how = overrides.made_to_ask(spec, how, cwd, chat.record.policy)
        # The launch's password ends with its process. Its fingerprint would only make the record grow at each wake.
        secrets.note_given(chat, {name: value for name, value in how.env.items() if name != spec.password_variable})
        await spare_memory.revive(host, chat.record, spec, how)
        by_hand = " ".join(how.command)
        how = mcp_server.on_command_line(spec, how, host.home)
        if chat.record.sandboxed:
            sandbox = Sandbox(host.home, config.sandbox, chat.id)
            how = await sandbox.around(spec, how, cwd, self._sandbox_folder())
            await self._git.tell(sandbox.notes)
        try:
            keeper = await KeeperLink.launch(self.keeper_folder, how, cwd)
        except OSError as error:
            if error.filename == cwd:
                raise AcpmuxError("folder.missing", f"Cannot enter the chat's folder: {error}") from None
            raise StoreUnavailable(str(self.keeper_folder.path), error) from None
        # Set the link before the agent runs. The daemon knows an agent's processes by their keeper, and would otherwise
        # take an early call from one of them for the person's.
        link = AgentLink(chat, keeper, host.config, self._git)
        self._set_link(link)
        link.open()
        keeper.start(how.command)
        self._reconcile()
        seconds = opening.start_timeout(how, config.start_timeout_seconds)
        try:
            async with asyncio.timeout(seconds):
                await handshake.shake_hands(chat, link, spec)
        except TimeoutError:
            raise link.fault("agent.silent", *opening.silence(spec, seconds)) from None
        except AcpmuxError as error:
            if error.reason != "agent.crashed":
                raise
            advice = f"Run `{by_hand}` yourself to see why."
            if how.wrapper:
                advice += " If it works outside the sandbox, add what it misses to [sandbox] in config.toml."
            raise link.fault(error.reason, f"{keeper.describe_exit()} at each start", advice) from None

    def _sandbox_folder(self) -> str:
        """The folder that the sandbox may write. It is fixed at the first start, so no later symlink can widen it."""
        folder = self._chat.record.sandbox_folder or os.path.realpath(self._chat.record.cwd)
        if not self._chat.record.sandbox_folder:
            with self._chat.change() as change:
                change.update(sandbox_folder=folder)
        return folder

    async def _watch(self, link: AgentLink) -> None:
        """Run the timers of a ready agent, until it is no longer ready."""
        chat = self._chat
        config = self._host.config
        async with asyncio.TaskGroup() as group:
            timers = [
                group.create_task(sleep.when_idle(chat, link, config)),
                group.create_task(own_turns.judge_silence(chat, config, link.intake.tool_calls)),
                group.create_task(model_retries.ask_when_silent(chat, link.keeper, config)),
                group.create_task(self._enforce_cancel()),
                group.create_task(self._git.poll()),
            ]
            await self._chat.watchers.until(lambda: self._chat.state.phase != "ready")
            for timer in timers:
                timer.cancel()

    async def _enforce_cancel(self) -> None:
        """Restart an agent that has not ended its turn within the grace period after a cancel."""
        chat = self._chat

        def cancelling() -> str | None:
            return chat.state.turn.prompt_id if chat.state.turn and chat.state.turn.cancelling else None

        async def heeded(prompt_id: str) -> None:
            await chat.watchers.until(lambda: cancelling() != prompt_id)

        def restart(change: Change) -> None:
            change.note("agent.ignored_cancel", f"{change.record.agent} ignored the cancel, so it is restarted.")
            change.apply(on.GraceExpired())

        while True:
            prompt_id = await chat.watchers.until(cancelling)
            try:
                # asyncio.wait_for will not do: in Python 3.11 it loses a cancel that comes just as its task ends.
                async with asyncio.timeout(self._host.config.last_good().cancel_grace_seconds):
                    await heeded(prompt_id)
            except TimeoutError:
                await chat.change_until_stored(restart)
                return

    async def _end(self) -> None:
        """End the agent's processes, do what had to wait for that, and store that the agent is gone."""
        chat = self._chat
        link = self._link
        advice = "The turn's outcome is unknown, and it is not run again."
        error = AcpmuxError("agent.crashed", advice)
        idle_exit = None
        lost_work = sleep.would_end(chat)
        if link:
            by_itself = link.keeper.exited.is_set()
            await link.close()
            error = link.fault(error.reason, link.keeper.describe_exit(), advice)
            if by_itself and chat.state.serving and not chat.state.turn:
                idle_exit = link.fault("agent.exited", link.keeper.describe_exit(), "The next prompt starts it again.")

        def record_end(change: Change) -> None:
            if idle_exit:
                change.note(idle_exit.reason, idle_exit.message)
            if lost_work:
                change.note("agent.work_ended", f"These ended with the agent: {'; '.join(lost_work)}.")
            if link:
                change.log("agent_ended", {"exitStatus": link.keeper.status})
            change.apply(on.AgentGone(error.summary()))
            change.progress.spool_offset = 0
            change.writes.append(chat.rows.outbox.discard)

        self._set_link(None)
        await self._git.leave()
        if chat.record.continued_in:
            await chat.change_until_stored(real_session.settle)
        while chat.record.next_cwd:
            await relocation.carry_out(chat, self._host, self.keeper_folder.path / "relocation")
            self.keeper_folder.clear()
        # Delete the spool before its offset is reset. Otherwise a daemon that died in between would read it all again.
        self.keeper_folder.clear()
        await chat.change_until_stored(record_end)
