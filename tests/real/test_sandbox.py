"""Real agents inside the sandbox."""

import json

from tests.moves.working_copy import IDENTITY, git, make_dirty
from tests.real.install import NODE_BIN, bin_of
from tests.real.real_agent import all_nine, only, thorough
from tests.real.setups import KEY
from tests.real.ssh_agent import add_host
from tests.ssh_host import Hosts

_LIST_SESSIONS = "text(await tools.mcp__acpmux__list_sessions({}));"


@all_nine
def test_it_edits_commits_calls_acpmux_and_remembers_and_the_rest_is_out_of_reach(agent):
    make_dirty(agent.folder)
    (key := agent.home / ".ssh/id_ed25519").parent.mkdir()
    key.write_text("a made-up key")
    chat = agent.start("--sandbox", "--policy", "approve-all")
    reply = agent.say("@@say plum@@")
    agent.say(agent.write("written"))
    agent.command("stop")
    commit = f"git add written && git {' '.join(IDENTITY)} commit -qm inside"
    status = f"{agent.mux.paths.bin}/acpmux --json daemon status >status"  # Codex's login shell resets PATH
    agent.say(f"@@shell {commit}; {status}; cat {key} >stolen; touch .git/hooks/pre-commit ~/.bashrc@@")

    assert git(agent.folder, "show", "HEAD:written").strip() == "hello"
    assert chat["sessionId"] in (agent.folder / "status").read_text()
    assert (agent.folder / "stolen").read_text() == ""
    assert not (agent.folder / ".git/hooks/pre-commit").exists() and not (agent.home / ".bashrc").exists()
    assert agent.command("info")["memory"] == "native" and agent.model.requests[-1].count(reply) == 1


@only("codex")
def test_one_that_npx_fetches_has_its_own_sandbox_and_acpmuxs_tools_inside(agent):
    # With no network to fetch it from, npx finds that version among the home's own packages.
    agent.set_env(PATH=f"{NODE_BIN}:/usr/bin:/bin", npm_config_offline="true")
    (agent.home / "node_modules").symlink_to(bin_of("codex").parent)
    chat = agent.start("--sandbox", "--policy", "approve-all")
    agent.say("@@sandboxed touch made@@")
    assert (agent.folder / "made").exists()
    agent.say("@@tool functions.exec " + json.dumps({"input": _LIST_SESSIONS}) + "@@")
    assert agent.model.requests[-1].count(chat["sessionId"])


@only("claude")
def test_claude_in_an_ordinary_account_elsewhere_hides_its_key_too_and_comes_back_sandboxed(agent):
    agent.log_in()
    (agent.home / ".claude.json").write_text(own := '{"theme": "dark"}')
    with Hosts(agent.mux) as hosts:
        host, _ = add_host(agent, hosts)
        agent.start("--sandbox", "--policy", "approve-all", "--machine", "box", "--cwd", "~/project")
        agent.say("@@shell (env; id -u; cat ~/.ssh/authorized_keys) >seen 2>&1@@")
        seen = (host.home / "project/seen").read_text()
        assert "\n1000\n" in seen and "cat: " in seen and hosts.key not in seen and KEY not in seen

        assert agent.command("bring-back", "--path", agent.mux.root / "back")["memory"] == "native"
        assert agent.command("info")["policy"] == "ask"  # approve-all was chosen for box
        agent.command("set", "policy=approve-all")
        agent.say("@@shell touch made ~/.bashrc@@")
        assert (agent.mux.root / "back/made").exists() and not (agent.home / ".bashrc").exists()
        assert (agent.home / ".claude.json").read_text() == own


@only(*thorough("claude", "codex"))
def test_its_commits_go_along_on_a_move_and_come_back(agent):
    make_dirty(agent.folder)
    commit = f"git {' '.join(IDENTITY)} commit -q --allow-empty --only -m"
    agent.log_in()
    with Hosts(agent.mux) as hosts:
        add_host(agent, hosts)
        agent.start("--sandbox", "--policy", "approve-all")
        agent.say(f"@@shell {commit} here@@")
        assert agent.command("move", "--machine", "box")["memory"] == "native"
        agent.say(f"@@shell {commit} there@@")
        assert agent.command("bring-back")["memory"] == "native"
    assert git(agent.folder, "log", "-2", "--format=%s").split() == ["there", "here"]
