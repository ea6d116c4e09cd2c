"""What acpmux promises of every agent that it supports. docs/agents.md has the results."""

import json
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.machines.far import Far
from tests.moves.working_copy import make_dirty
from tests.real.install import NODE_BIN, bin_of
from tests.real.real_agent import CHAT, all_nine
from tests.real.setups import SETUPS
from tests.real.test_lineage import remembered

pytestmark = [all_nine, pytest.mark.timeout(280)]  # a move starts the agent several times

# From the narrowest: what each policy does with an edit in the folder, and with a command.
POLICIES = {
    "deny-all": ("denied", "denied"),
    "ask": ("asked", "asked"),
    "approve-reads": ("asked", "asked"),
    "approve-edits": ("done", "asked"),
    "approve-all": ("done", "done"),
}


def policies_that_hold(agent):
    [listed] = [each for each in agent.mux.json("agents")["agents"] if each["name"] == agent.entry]
    names = list(POLICIES)
    return names[names.index(listed["narrowestPolicy"]) :]


def outcome(agent, prompt, name):
    """What became of a prompt that makes the file `name`. A request is allowed, and must then be carried out."""
    client, file = agent.mux.client, agent.folder / name
    client.submit(CHAT, prompt)
    client.wait(CHAT)
    if not client.info(CHAT)["pending"]:
        assert agent.model.requests[-1].count(name)
        return "done" if file.exists() else "denied"
    assert not file.exists()
    assert name in agent.mux.run("pending").stdout
    agent.command("allow")
    client.wait(CHAT)
    assert file.exists()
    return "asked"


def edit_and_command(agent, name):
    edit = outcome(agent, agent.write(f"{name}.txt"), f"{name}.txt")
    return edit, outcome(agent, f"@@shell touch {name}.ran@@", f"{name}.ran")


def test_a_turn_prints_the_reply_and_it_has_our_tools(agent):
    agent.set_env(GEMINI_CLI_TRUST_WORKSPACE="true")  # Gemini CLI starts MCP servers only in a trusted folder
    agent.start("--policy", "approve-all")
    done = agent.mux.run("send", CHAT, "@@say hello@@")
    assert (done.stdout, done.stderr) == ("mock says HELLO\n", "")
    assert [(turn["status"], turn["reply"]) for turn in agent.turns()] == [("completed", "mock says HELLO")]
    agent.command("rename", "findable")
    # Pi's adapter starts no MCP server, so it has only the command.
    listing = "@@shell acpmux ls@@" if agent.name == "pi" else "@@mcp list_sessions {}@@"
    assert agent.mux.json("send", "findable", listing)["reply"] == "tool done"
    assert "findable" in json.dumps(agent.model.requests[-1].history)


def test_each_policy_holds_or_the_chat_does_not_start(agent):
    subprocess.run(["git", "init", "-q"], cwd=agent.folder, check=True)  # there Kimi Code asks for less
    agent.log_in()
    holding = policies_that_hold(agent)
    for policy in POLICIES.keys() - holding:
        error = agent.mux.error("new", "-m", agent.entry, "--policy", policy)
        assert error["reason"] == "policy.unsupported" and holding[0] in error["message"]
    agent.start("--policy", holding[0])
    outcomes = {}
    for policy in holding:
        agent.command("set", f"policy={policy}")
        outcomes[policy] = edit_and_command(agent, policy)
    assert outcomes == {policy: POLICIES[policy] for policy in holding}


def test_a_429_fails_the_turn_and_the_chat_goes_on(agent):
    agent.start("--policy", "approve-all")
    agent.submit("@@status 429@@")
    agent.mux.client.wait(CHAT)
    chat = agent.command("info")
    assert chat["status"] == "failed"
    assert chat["error"]["reason"] == "agent.rate_limited"
    assert "{" not in chat["error"]["message"]
    assert agent.say("@@say next@@") == "mock says NEXT"
    assert [turn["status"] for turn in agent.turns()] == ["failed", "completed"]


def test_it_sleeps_when_idle_and_wakes_with_its_memory_and_policy(agent):
    agent.configure("idle_sleep_seconds = 1")
    agent.log_in()
    policy = next(each for each in policies_that_hold(agent) if each != "deny-all")
    agent.start("--policy", policy)
    agent.say("@@say alpha@@")
    assert outcome(agent, "@@shell touch first@@", "first") == POLICIES[policy][1]
    agent.mux.until(CHAT, "agent_ended", since=agent.mux.events(CHAT, "turn_ended")[-1]["seq"])
    asleep = agent.command("info")
    assert (asleep["status"], asleep["agentPid"]) == ("asleep", None)

    agent.configure("")
    assert remembered(agent, CHAT, "beta") == [1, 0, 0]
    assert edit_and_command(agent, "awake") == POLICIES[policy]
    if agent.name == "claude":  # its mode would ask for those two, and only our rules make it ask for this
        agent.request_for("@@shell ls@@")
        agent.command("allow")
    replies = [turn["reply"] + turn["later"] for turn in agent.turns()]
    assert replies[:3] == ["mock says ALPHA", "tool done", "mock says BETA"]
    awake = agent.command("info")
    assert awake["memory"] == "native"
    assert (awake["agentSessionId"], awake["mode"]) == (asleep["agentSessionId"], asleep["mode"])


@pytest.fixture
def far(agent, tmp_path_factory):
    """A second daemon, with a home and a login of its own."""
    env = {"PATH": f"{bin_of(agent.name)}:{NODE_BIN}:{agent.mux.env['PATH']}", "NO_BROWSER": "1", "SHELL": "/bin/bash"}
    root = tmp_path_factory.mktemp("far")
    with closing(Far(root, agent.mux)) as far:
        env |= SETUPS[agent.name](root / "home", agent.model.url)
        variables = ", ".join(f"{name} = {json.dumps(value)}" for name, value in env.items())
        (far.home / "config.toml").write_text(f"[agents.{agent.entry}]\nenv = {{ {variables} }}\n")
        far.add()
        yield far


def test_after_a_move_each_way_it_remembers_and_writes_only_in_the_new_folder(agent, far):
    make_dirty(agent.folder)
    agent.start("--policy", "approve-all")
    agent.say("@@say alpha@@")

    receipt = agent.command("move", "--machine", "far")
    there = Path(receipt["cwd"])
    assert receipt["memory"] == "native"
    assert remembered(agent, CHAT, "beta") == [1, 0, 0]
    agent.say("@@shell touch made-there@@")
    assert [(folder / "made-there").exists() for folder in (agent.folder, there)] == [False, True]

    receipt = agent.command("bring-back")
    assert (receipt["memory"], receipt["warnings"]) == ("native", [])
    assert remembered(agent, CHAT, "gamma") == [1, 1, 0]
    agent.say("@@shell touch made-here@@")
    assert [(folder / "made-here").exists() for folder in (agent.folder, there)] == [True, False]
    assert agent.command("info")["memory"] == "native"
