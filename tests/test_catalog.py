"""Finding agents, and naming what is missing."""

import re

import pytest

from acpmux.agents import catalog
from acpmux.store.config import Config
from acpmux.testing import agent_command

BUILT_IN = {"claude", "codex", "gemini", "opencode", "copilot", "cursor", "goose", "kimi", "qwen", "pi"}


@pytest.fixture
def install(mux):
    """Put a script on an otherwise empty PATH."""
    (tools := mux.root / "tools").mkdir()
    mux.env["PATH"] = str(tools)
    (mux.home / "config.toml").unlink()

    def install(name, script):
        (tools / name).write_text(f"{script}\n")
        (tools / name).chmod(0o755)

    return install


def node(version):
    agent = " ".join(agent_command())
    return f'#!/bin/sh\nif [ "$1" = --version ]; then echo {version}; else echo "$@" > args; exec {agent}; fi'


def agents(mux):
    return {agent["name"]: agent for agent in mux.json("agents")["agents"]}


def test_with_nothing_installed_each_agent_names_its_fix(mux, install):
    listed = agents(mux)
    assert listed.keys() == BUILT_IN
    assert all(not agent["ready"] and "`" in agent["problem"]["message"] for agent in listed.values())
    assert "acpmux agents" in mux.error("new")["message"]
    assert mux.error("new", "-m", "claude")["reason"] == "agent.not_installed"


def test_too_old_a_node_is_named(mux, install):
    install("node", node("v20.1.0"))
    install("claude-agent-acp", "#!/usr/bin/env node")
    error = mux.error("new", "-m", "claude")
    assert error["reason"] == "agent.node_too_old"
    assert "Node 22" in error["message"] and "v20.1.0" in error["message"]
    assert "needs Node" in mux.run("agents").stdout


def test_an_npm_agent_that_is_not_on_path_starts_through_a_pinned_npx(mux, install):
    install("node", node("v24.0.0"))
    install("npx", "#!/usr/bin/env node")
    mux.run("new", "-m", "gemini", "--policy", "approve-all")
    _, yes, package, flag, *_ = (mux.folder / "args").read_text().split()
    assert (yes, flag) == ("--yes", "--acp")
    assert re.fullmatch(r"@google/gemini-cli@\d+\.\d+\.\d+", package)


def test_the_default_is_the_first_agent_that_is_installed_and_logged_in(mux, install):
    for program in ("claude-agent-acp", "codex-acp"):
        install(program, f"#!/bin/sh\nexec {' '.join(agent_command())}")
    assert "acpmux login codex" in agents(mux)["codex"]["problem"]["message"]
    (mux.root / "home/.codex").mkdir()
    (mux.root / "home/.codex/auth.json").write_text("{}")
    assert [name for name, agent in agents(mux).items() if agent["ready"] and agent["default"]] == ["codex"]
    assert mux.json("new", "--policy", "approve-all")["name"] == "codex-1"

    (mux.home / "config.toml").write_text(f'[agents.codex]\nenv.CODEX_HOME = "{mux.folder}"')
    assert not agents(mux)["codex"]["ready"]
    (mux.folder / "auth.json").write_text("{}")
    assert agents(mux)["codex"]["ready"]


def test_a_missing_login_names_the_command_that_mends_it(mux):
    mux.configure("", "--needs-login")
    error = mux.error("new")
    assert (error["reason"], "`acpmux login scripted`" in error["message"]) == ("agent.login_required", True)
    assert "direct, terminal" in mux.error("login", "scripted")["message"]
    mux.run("login", "scripted", "--method", "direct")
    assert mux.json("new")["status"] == "idle"


def test_an_agents_own_env_and_a_missing_command_come_from_the_config(mux):
    mux.configure(tables='env = { LOG_LEVEL = "warn" }\n[agents.gone]\ncommand = ["no-such-program"]')
    assert mux.report(mux.new())["env"]["LOG_LEVEL"] == "warn"
    assert "agents.gone.command" in mux.error("new", "-m", "gone")["message"]


def test_cursor_is_found_under_either_name_and_its_own_comes_first(mux, install):
    for program in ("agent", "cursor-agent"):
        install(program, f"#!/bin/sh\necho {program} > started; exec {' '.join(agent_command())}")
        mux.run("new", "-m", "cursor", "--policy", "approve-all")
        assert (mux.folder / "started").read_text() == f"{program}\n"


@pytest.mark.parametrize(
    ("command", "known"),
    [
        ("/opt/bin/agent acp", ["cursor"]),
        ("docker agent serve acp", []),
        ("npx @opencode/cli@2.2.5 acp", ["opencode"]),
        ("npx @other/cli acp", []),
        ("npx -y @agentclientprotocol/codex-acp@latest", ["codex"]),
    ],
)
def test_a_command_is_taken_for_a_built_in_agent_only_by_a_name_of_its_own(command, known):
    assert [name for name, spec in catalog.specs(Config()).items() if spec.is_run_by(command.split())] == known
