"""An error keeps its advice apart from its problem, and another machine's advice works when it is typed on this one."""

import importlib
import re
from pathlib import Path

import acpmux
from acpmux.cli import command, index
from acpmux.machines.link.dialing import their_error
from acpmux.wire import link
from acpmux.wire.errors import advised

FRONT_ENDS = {"cli", "client", "mcp", "testing", "tui"}
NOT_AIMED = ("new", "move", "bring-back", "sync", "web", "daemon ACTION", "doctor", "import", "restore")
"""A daemon suggests these for the machine where the person is, or writes `--machine` into them itself."""


def commands_that_take_a_machine():
    for topic in set(index.MODULE_OF.values()):
        importlib.import_module(f"acpmux.cli.commands.{topic}")
    declared = command.COMMANDS.items()
    return {name for name, entry in declared if any("--machine" in flags for flags, _ in entry.arguments)}


def commands_that_daemons_suggest():
    top = Path(acpmux.__file__).parent
    for file in top.rglob("*.py"):
        if file.relative_to(top).parts[0] not in FRONT_ENDS:
            for line in file.read_text().splitlines():
                if '"""' not in line:
                    yield from re.findall(r'"[^"]*?`acpmux ([a-z][^`"]*)', line)


def test_the_aimed_commands_are_those_that_take_a_machine():
    takers = commands_that_take_a_machine()
    assert {words.split()[0] for words in link.AIMED_COMMANDS} <= takers
    suggested = {words for words in commands_that_daemons_suggest() if words.split()[0] in takers}
    assert "daemon restart" in suggested
    undecided = {words for words in suggested if not words.startswith((*link.AIMED_COMMANDS, *NOT_AIMED))}
    assert not undecided, "Add each to link.AIMED_COMMANDS, or to NOT_AIMED"


def test_another_machines_error_keeps_its_problem_and_has_its_advice_aimed_once():
    sent = advised("agent.login_required", "It is v2. No login was found.", "Run `acpmux login codex`. Or `acpmux ls`.")
    error = their_error("box", sent.to_wire())
    assert error.problem == "box: It is v2. No login was found."
    assert error.advice == "Run `acpmux login codex --machine box`. Or `acpmux ls`."
    assert link.advice_for("box", error.message) == error.message == f"{error.problem} {error.advice}"
