"""Starting a chat: one list of its settings, in which Enter takes them as they are."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from rich.text import Text

from acpmux.tui.chassis import Closed
from acpmux.tui.dialogs import MenuChoice, Write
from acpmux.tui.flows import pick
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.link import LOCAL
from acpmux.wire.text import visible

if TYPE_CHECKING:
    from acpmux.tui.app import Tui
    from acpmux.wire.results import Agent

_TITLE = "New chat"


def _agent_option(agent: Agent) -> MenuChoice:
    problem = agent["problem"]
    return MenuChoice(
        Text(visible(agent["name"]), "dim" if problem else ""), "not ready" if problem else agent["title"]
    )


class NewChat:
    def __init__(self, app: Tui) -> None:
        self._app = app
        self._machine, self._folder, self._name = LOCAL, os.getcwd(), ""
        self._worktree = self._sandbox = False
        self._agents: list[Agent] = []
        self._agent = ""

    async def run(self) -> None:
        await self._use(LOCAL)
        note = ""
        while True:
            settings = [
                ("Start", "", None),
                ("Agent", self._agent, self._ask_agent),
                *([("Machine", self._machine, self._ask_machine)] if self._app.chats.machines else []),
                ("Folder", self._folder, self._ask_folder),
                ("Name", self._name or "automatic", self._ask_name),
                ("Worktree", "a new one, on its own branch" if self._worktree else "no", self._toggle_worktree),
                ("Sandbox", "yes" if self._sandbox else "no", self._toggle_sandbox),
            ]
            options = [(MenuChoice(f"{label:<8}", value), change) for label, value, change in settings]
            change, note = await pick(self._app, _TITLE, options, note=note), ""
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
        listed = await self._app.wait_for("Looking for agents", self._app.daemon.ask("agents", machine=machine))
        self._agents = sorted(listed["agents"], key=lambda each: (not each["ready"], not each["default"]))
        self._agent = self._agents[0]["name"]
        if machine != self._machine:
            self._machine = machine
            self._folder = os.getcwd() if machine == LOCAL else self._app.chats.last_folder(machine) or "~"

    async def _ask_machine(self) -> None:
        others = [(MenuChoice(each["name"], each["status"]), each["name"]) for each in self._app.chats.machines]
        machines = [(MenuChoice(LOCAL, "this machine"), LOCAL), *others]
        await self._use(await pick(self._app, f"{_TITLE}: on which machine?", machines))

    async def _ask_agent(self) -> None:
        agent = await pick(self._app, f"{_TITLE}: which agent?", [(_agent_option(e), e) for e in self._agents])
        if agent["problem"]:
            raise AcpmuxError(**agent["problem"])
        self._agent = agent["name"]

    async def _ask_folder(self) -> None:
        typed = (await self._app.ask(Write(f"{_TITLE}: in which folder?", self._folder))).strip()
        self._folder = os.path.abspath(os.path.expanduser(typed)) if self._machine == LOCAL else typed or "~"

    async def _ask_name(self) -> None:
        self._name = (await self._app.ask(Write(f"{_TITLE}: its name", self._name))).strip()

    async def _toggle_worktree(self) -> None:
        self._worktree = not self._worktree

    async def _toggle_sandbox(self) -> None:
        self._sandbox = not self._sandbox

    async def _start(self) -> None:
        where = {"machine": self._machine, "cwd": self._folder, "worktree": self._worktree}
        where |= {"sandbox": True} if self._sandbox else {}  # an older machine would refuse the key
        key = os.urandom(12).hex()
        call = self._app.daemon.ask("new", **where, agent=self._agent, name=self._name or None, key=key)
        self._app.action_open((await self._app.wait_for(f"Starting {self._agent}", call))["sessionId"])
        self._app.pane.take_focus()
