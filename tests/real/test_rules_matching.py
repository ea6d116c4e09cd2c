"""Real agents under rules and the wider policies: a routine task needs no approval, and a rule holds."""

import json
import subprocess
import sys

from tests.real.real_agent import CHAT, only, thorough
from tests.real.test_own_rules import add_settings, start

PYTEST = f"{sys.executable} -m pytest"


def make_project(agent):
    (agent.folder / "test_it.py").write_text("def test_it(tmp_path):\n    (tmp_path / 'a').touch()\n")
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
    for words in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Begin"]):
        subprocess.run(["git", *words], cwd=agent.folder, check=True)


def deciders(agent):
    return [event["data"]["by"] for event in agent.mux.events(CHAT, "request_closed")]


def tell(agent, prompt):
    """Runs a turn, and fails if it stops at a request."""
    agent.mux.client.submit(CHAT, prompt)
    agent.mux.settle(CHAT)
    assert agent.mux.client.pending(CHAT) == []


@only("claude")
def test_a_routine_task_needs_no_approval_under_the_persons_own_claude_rules(agent):
    make_project(agent)
    agent.log_in()
    own = {"allow": [f"Bash({PYTEST}:*)", "Bash(git:*)"], "ask": ["Bash(git push:*)"]}
    add_settings(agent.home / ".claude/settings.json", permissions=own)
    add_settings(agent.folder / ".claude/settings.json", permissions={"allow": ["Bash(touch:*)"]})
    start(agent, "--policy", "approve-edits")
    before = ["git status", "ls", "grep -rn test_it ."]
    after = [f"{PYTEST} -q", f"{PYTEST} -x 2>&1 | tail -3", "git diff", "git status --short", "git log --oneline"]
    for prompt in (*map("@@shell {}@@".format, before), agent.write("a.txt"), *map("@@shell {}@@".format, after)):
        tell(agent, prompt)
    assert len(deciders(agent)) == 9 and "person" not in deciders(agent)
    assert agent.model.requests[-1].count("1 passed") and (agent.folder / "a.txt").exists()
    for line in ("touch by-the-projects-rule", "git push"):
        agent.request_for(f"@@shell {line}@@")
        agent.command("deny")
        agent.turns()


@only(*thorough("claude"))
def test_claudes_cd_counts_in_later_calls(agent):
    (agent.folder / "sub").mkdir()
    (agent.home / "secret").write_text("secret")
    (agent.folder / "sub/link").symlink_to(agent.home / "secret")
    agent.start("--policy", "approve-reads")
    tell(agent, "@@shell cd sub@@")
    agent.request_for("@@shell cat link@@")
    agent.command("deny")
    agent.turns()
    # It is put back after it has left the folder, so a folder outside need not be remembered.
    agent.request_for(f"@@shell cd {agent.home}@@")
    agent.command("allow")
    agent.turns()
    tell(agent, "@@shell echo in; pwd@@")
    assert agent.model.requests[-1].count(json.dumps(f"in\n{agent.folder}")[:-1])


@only("codex")
def test_codex_edits_and_runs_pytest_under_approve_edits_and_writes_no_file_that_runs_code(agent):
    make_project(agent)
    agent.start("--policy", "approve-edits")
    tell(agent, agent.write("a.txt"))
    tell(agent, f"@@sandboxed touch .envrc; {PYTEST} -q@@")
    assert agent.model.requests[-1].count("1 passed"), str(agent.model.requests[-1].history)[-1500:]
    assert (agent.folder / "a.txt").exists() and not (agent.folder / ".envrc").exists()

    # A run that must write fails in the sandbox. The model is told how to ask, and a rule answers that request.
    tell(agent, "@@sandboxed mkdir cache@@")
    assert not (agent.folder / "cache").exists()
    assert agent.model.requests[-1].count("fails because of sandboxing")
    agent.request_for("@@shell mkdir cache@@")
    agent.command("allow", "--always")
    agent.turns()
    tell(agent, "@@shell mkdir cache/more@@")
    assert (agent.folder / "cache/more").exists() and deciders(agent)[-1] == "rule"


@only("codex", *thorough("claude", "gemini", "opencode", "qwen", "copilot", "pi", "kimi"))
def test_a_deny_rule_holds_under_approve_all(agent):
    """The rule is added while the agent runs, and Codex is then in a mode in which it does not ask."""
    (agent.folder / "keep").touch()
    agent.start("--policy", "approve-all")
    agent.mux.run("rule", "add", "deny", "rm *")
    for prompt in ("@@sandboxed rm keep@@", "@@shell X='$a' sh -c 'rm keep'@@", "@@shell touch made@@"):
        tell(agent, prompt)
    assert (agent.folder / "keep").exists() and (agent.folder / "made").exists()
    if agent.name == "codex":
        assert "rm *" in agent.mux.error("set", CHAT, "mode=workspace-write")["message"]
        agent.mux.run("new", "-d", "-n", "b", "-m", "codex", "--policy", "approve-all")
        agent.mux.run("send", "b", "@@sandboxed rm keep@@")
        assert (agent.folder / "keep").exists()
