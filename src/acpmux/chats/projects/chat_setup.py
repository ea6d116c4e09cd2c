"""The set-up of a chat's folder, as the first step of its agent's start. A failure is a failure of that start."""

from __future__ import annotations

import asyncio
import shlex
import shutil

from acpmux.agents import catalog
from acpmux.agents.environment import daemon_environment
from acpmux.agents.launch import Launch
from acpmux.agents.sandbox.bubblewrap import Sandbox
from acpmux.chats import turn_events as on
from acpmux.chats.chat import Chat
from acpmux.chats.host import Host
from acpmux.chats.process.sandbox_git import SandboxGit
from acpmux.chats.projects import folder_setup
from acpmux.folders.diff import baseline
from acpmux.store.setups import UnfinishedSetups
from acpmux.wire.errors import SETUP_FAILED, AcpmuxError, invalid


class _ForChat(folder_setup.Occasion):
    """Runs a set-up with a chat's variables, for as long as its agent is to start."""

    def __init__(self, host: Host, chat: Chat) -> None:
        super().__init__(host)
        self._chat = chat
        self.record = chat.record
        self.sandbox_folder: str | None = None
        """The folder in whose sandbox a command has run, if any has."""

    async def launch(self, command: list[str]) -> Launch:
        record = self._chat.record
        # With the checkout's virtualenv, `pip install -e .` would point that checkout at the worktree.
        env = daemon_environment.without_virtualenv((await self.host.chat_environment(record)).env)
        if not record.sandboxed:
            return Launch(command[:1], command[1:], env)
        # The command runs the folder's own scripts, which the sandboxed agent may have written.
        config = self.host.config.read()
        program = command[0] if "/" in command[0] else shutil.which(command[0], path=env.get("PATH")) or command[0]
        setup = UnfinishedSetups(self.host.db).around(record.cwd)
        folder = setup.path if setup else record.cwd
        sandbox = Sandbox(self.host.home, config.sandbox, record.id)
        self.sandbox_folder = folder
        return await sandbox.around(
            catalog.find(config, record.agent), Launch([program], command[1:], env), folder, folder
        )

    def announce(self, command: list[str]) -> None:
        with self._chat.change(synced=False) as change:
            change.note("setup.started", f"Setting up the folder: {shlex.join(command)}")

    def is_called_off(self) -> bool:
        return self._chat.state.phase != "starting"


def flag_if_due(host: Host, chat: Chat) -> None:
    """Have a chat's set-up run now, if its folder needs one. A chat that was stopped waits for its next start."""
    state = chat.state
    can_start = not (state.closed or state.frozen or state.doubted or state.setting_up)
    if can_start and folder_setup.is_due(host, chat.record):
        chat.apply(on.SetupDue())


async def before_start(host: Host, chat: Chat) -> None:
    """Finish the set-up of a chat's folder. Raises if it fails, or if the chat was stopped meanwhile."""
    flag_if_due(host, chat)
    occasion = _ForChat(host, chat)
    try:
        await folder_setup.finish(chat.record.cwd, occasion)
    except AcpmuxError as error:
        if error.reason != SETUP_FAILED:
            raise
        name = chat.name
        ways_on = f"`acpmux setup {name}` runs it again, and `acpmux setup {name} --skip` goes on without it."
        raise AcpmuxError(SETUP_FAILED, f"{error.message}\n{ways_on}") from None
    finally:
        if occasion.sandbox_folder:
            await SandboxGit(chat, host).leave(occasion.sandbox_folder)
    if occasion.is_called_off():
        raise AcpmuxError("agent.stopped", "The agent was stopped.")
    # What the set-up wrote is not the chat's work, so `creation.first_start` has left the baseline to be taken here.
    record = chat.record
    if chat.state.setting_up and not record.has_started and not (record.sandboxed and chat.parent):
        await asyncio.to_thread(baseline.take, host.home.state, chat.id, record.cwd)


def go_on(host: Host, chat: Chat, *, skip: bool) -> None:
    """Run a chat's set-up again, or with `skip` give it up. Then the agent starts, and the queue goes on."""
    chat.check_accepts("work")
    chat.state.check_undoubted()
    setup = UnfinishedSetups(host.db).around(chat.record.cwd)
    if not chat.state.setup_failed and not folder_setup.is_due(host, chat.record):
        raise invalid(f"The folder of {chat.name} has no set-up left to run.")
    if chat.state.turn and not skip:
        raise AcpmuxError(
            "chat.busy", f"{chat.name} is in a turn. `acpmux wait {chat.name}` waits for it.", retryable=True
        )
    with chat.change() as change:
        if skip:
            change.note("setup.skipped", "The chat goes on without its folder's set-up.")
        change.apply(on.Resumed())
        if not skip or chat.state.phase != "ready":
            change.apply(on.SetupDue())
    if skip and setup:
        folder_setup.forget(host, setup.path)
