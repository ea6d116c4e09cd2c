"""Starting a chat: one list of its settings, in which Enter takes them as they are."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from rich.text import Text

from acpmux.tui.dialogs import MenuChoice, Write
from acpmux.tui.interaction import Closed, FlowContext
from acpmux.wire.errors import SETUP_FAILED, AcpmuxError
from acpmux.wire.link import LOCAL
from acpmux.wire.text import visible

if TYPE_CHECKING:
    from acpmux.tui.page.pane import ChatPane
    from acpmux.wire.results import Agent

_TITLE = "New chat"


def _agent_option(agent: Agent) -> MenuChoice:
    if agent["problem"]:
        return MenuChoice(Text(visible(agent["name"]), "dim"), "not ready")
    return MenuChoice(Text(visible(agent["name"])), agent["title"])


class NewChat:
    """The settings of a chat that is about to be started, and the dialogs that change them."""

    def __init__(self, context: FlowContext, pane: ChatPane) -> None:
        self._context = context
        self._ui = context.ui
        self._pane = pane
        self._machine = LOCAL
        self._folder = os.getcwd()
        self._name = ""
        self._worktree = False
        self._base = ""
        self._branch = ""
        self._sandbox = False
        self._agents: list[Agent] = []
        self._agent = ""

    async def run(self) -> None:
        await self._use(LOCAL)
        note = ""
        while True:
            of_worktree = [
                ("Base", self._base or "the project's, or HEAD", self._ask_base),
                ("Branch", self._branch or "automatic", self._ask_branch),
            ]
            settings = [
                ("Start", "", None),
                ("Agent", self._agent, self._ask_agent),
                *([("Machine", self._machine, self._ask_machine)] if self._context.chats.machines else []),
                ("Folder", self._folder, self._ask_folder),
                ("Name", self._name or "automatic", self._ask_name),
                ("Worktree", "a new one, on its own branch" if self._worktree else "no", self._toggle_worktree),
                *(of_worktree if self._worktree else []),
                ("Sandbox", "yes" if self._sandbox else "no", self._toggle_sandbox),
            ]
            options = [(MenuChoice(f"{label:<8}", value), change) for label, value, change in settings]
            change = await self._ui.pick(_TITLE, options, note=note)
            note = ""
            try:
                if not change:
                    return await self._start()
                await change()
            except AcpmuxError as error:
                note = error.message
            except Closed:
                if not change:
                    raise

    async def _use(self, machine: str) -> None:
        """Choose a machine, and with it that machine's default agent and a folder there."""
        listed = await self._ui.wait_for("Looking for agents", self._context.daemon.ask("agents", machine=machine))
        self._agents = sorted(listed["agents"], key=lambda each: (not each["ready"], not each["default"]))
        self._agent = self._agents[0]["name"]
        if machine != self._machine:
            self._machine = machine
            self._folder = os.getcwd() if machine == LOCAL else self._context.chats.last_folder(machine) or "~"

    async def _ask_machine(self) -> None:
        others = [(MenuChoice(each["name"], each["status"]), each["name"]) for each in self._context.chats.machines]
        machines = [(MenuChoice(LOCAL, "this machine"), LOCAL), *others]
        await self._use(await self._ui.pick(f"{_TITLE}: on which machine?", machines))

    async def _ask_agent(self) -> None:
        options = [(_agent_option(agent), agent) for agent in self._agents]
        agent = await self._ui.pick(f"{_TITLE}: which agent?", options)
        if agent["problem"]:
            raise AcpmuxError(**agent["problem"])
        self._agent = agent["name"]

    async def _ask_folder(self) -> None:
        typed = (await self._ui.ask(Write(f"{_TITLE}: in which folder?", self._folder))).strip()
        self._folder = os.path.abspath(os.path.expanduser(typed)) if self._machine == LOCAL else typed or "~"

    async def _ask_name(self) -> None:
        self._name = (await self._ui.ask(Write(f"{_TITLE}: its name", self._name))).strip()

    async def _toggle_worktree(self) -> None:
        self._worktree = not self._worktree

    async def _ask_base(self) -> None:
        self._base = (await self._ui.ask(Write(f"{_TITLE}: from which branch, tag or commit?", self._base))).strip()

    async def _ask_branch(self) -> None:
        self._branch = (await self._ui.ask(Write(f"{_TITLE}: the name of its new branch", self._branch))).strip()

    async def _toggle_sandbox(self) -> None:
        self._sandbox = not self._sandbox

    async def _start(self) -> None:
        of_worktree = {"base": self._base or None, "branch": self._branch or None} if self._worktree else {}
        call = self._context.daemon.ask(
            "new",
            machine=self._machine,
            cwd=self._folder,
            worktree=self._worktree,
            sandbox=self._sandbox,
            agent=self._agent,
            name=self._name or None,
            key=os.urandom(12).hex(),
            **of_worktree,
        )
        try:
            chat_id = (await self._ui.wait_for(f"Starting {self._agent}", call))["sessionId"]
        except AcpmuxError as error:
            if error.reason != SETUP_FAILED:
                raise
            chat_id = error.details["sessionId"]  # the chat was made, and its page has the ways on
        self._context.open_chat(chat_id)
        self._pane.take_focus()
