"""Each real agent's memory follows a renamed folder, and its turns outside acpmux outlast a bring-back."""

import asyncio
import re
import shlex

import pytest

from acpmux.agents import catalog, launch, probe
from acpmux.store.config import Config
from tests.moves.working_copy import make_dirty
from tests.real.real_agent import ASKING_MODES, CHAT, all_nine, two_in_ci
from tests.real.ssh_agent import add_host
from tests.real.test_lineage import own, remembered
from tests.ssh_host import Hosts

RESUME = {
    "claude": ["claude-agent-acp", "--cli", "-p", "--resume"],
    "codex": ["codex-acp", "cli", "exec", "resume"],
    "gemini": ["gemini", "--skip-trust", "--resume"],
    "opencode": ["opencode", "run", "--session"],
}
WIDE_MODES = {"claude": ["mode=acceptEdits"], "codex": ["mode=agent-full-access"]}


async def open_and_close(agent, session):
    spec, cwd = catalog.find(Config(), agent.name), str(agent.folder)
    assert await probe.load(spec, await launch.resolve(spec, agent.mux.env, cwd), session, cwd)


@all_nine
def test_it_has_the_whole_conversation_and_writes_in_its_renamed_folder(agent):
    mux, old = agent.mux, agent.folder
    make_dirty(old)
    agent.start("--policy", "approve-all")
    agent.say("@@say alpha@@")
    mux.folder = new = old.rename(mux.root / "renamed")
    assert agent.command("set", "cwd=.")["cwd"] == str(new)
    assert remembered(agent, CHAT, "beta") == [1, 0, 0]
    assert agent.model.requests[-1].count(f"folder is now {new}") == 1
    agent.say("@@shell touch made@@")
    assert ((new / "made").exists(), old.exists(), agent.command("info")["memory"]) == (True, False, "native")


@two_in_ci
@pytest.mark.timeout(280)
def test_only_turns_in_its_own_terminal_are_kept_and_a_wider_mode_stays_behind(agent):
    mux = agent.mux
    make_dirty(agent.folder)
    agent.log_in()
    with Hosts(mux) as hosts:
        add_host(agent, hosts, "box")
        agent.start()
        agent.say("@@say alpha@@")
        session = agent.command("info")["agentSessionId"]
        agent.command("move")
        agent.say("@@say beta@@")
        # Opening it, with no prompt, adds the agent's housekeeping.
        asyncio.run(open_and_close(agent, session))
        assert agent.command("bring-back")["warnings"] == []

        agent.command("move")
        agent.command("set", "policy=approve-all", *WIDE_MODES.get(agent.name, []))
        own(agent, *RESUME[agent.name], session, *(["-p"] if agent.name == "gemini" else []), "@@say gamma@@")
        kept, narrowed = agent.command("bring-back")["warnings"]
    assert remembered(agent, CHAT, "delta") == [1, 1, 0]
    assert [agent.command("info")[key] for key in ("policy", "mode")] == ["ask", ASKING_MODES[agent.name]]
    assert "approve-all" in narrowed
    [listed] = mux.json("adopt", "-m", agent.name)["sessions"]
    assert listed["agentSessionId"] in kept
    mux.run(*shlex.split(re.search("`acpmux (.*?)`", kept)[1]), "-n", "kept")
    assert remembered(agent, "kept", "epsilon") == [1, 1, 1]
    assert "@@say gamma@@" in mux.client.history("kept")[-2]["prompt"]
