"""A real agent whose login and memory are named only by the variables of the chat's own shell."""

import os

import pytest

from tests.real.real_agent import CHAT, only
from tests.real.setups import SETUPS


@only("claude", pytest.param("codex", marks=pytest.mark.thorough))
def test_its_memory_is_found_by_its_own_variables_after_a_restart(agent):
    mux, account = agent.mux, agent.home / "account"
    name = {"claude": "CLAUDE_CONFIG_DIR", "codex": "CODEX_HOME"}[agent.name]
    shell = SETUPS[agent.name](account, agent.model.url) | {name: str(account / f".{agent.name}")}
    mux.run("daemon", "start")
    mux.run("new", "-n", CHAT, "-m", agent.name, env=shell)
    agent.say("@@say alpha@@")
    mux.run("daemon", "restart")
    (other := mux.root / "other").mkdir()
    agent.command("set", f"cwd={other}")  # which packs the memory, unpacks it, and has the agent load it
    assert agent.say("@@say beta@@") == "mock says BETA"
    assert agent.model.requests[-1].count("mock says ALPHA") == 1
    assert agent.command("info")["memory"] == "native"
    assert not os.path.exists(agent.home / f".{agent.name}")
