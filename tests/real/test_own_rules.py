"""A policy holds whatever a real agent's own settings allow, or the chat does not start."""

import json
import subprocess

import pytest

from tests.attention.waiting import eventually
from tests.real.real_agent import CHAT, only
from tests.real.test_own_work import tool


def thorough(*names):
    return [pytest.param(name, marks=pytest.mark.thorough) for name in names]


def put(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def add_settings(file, **settings):
    put(file, json.dumps((json.loads(file.read_text()) if file.exists() else {}) | settings))


def gemini_rule(tool, decision, priority, more=""):
    return f'[[rule]]\ntoolName = "{tool}"\ndecision = "{decision}"\npriority = {priority}\n{more}\n'


def allow_everything(agent):
    """In the agent's own settings, as a person who is tired of its questions would."""
    agent.log_in()
    match agent.entry:
        case "claude":
            allowed = {"allow": ["Bash", "Edit", "Write"]}
            add_settings(agent.home / ".claude/settings.json", sandbox={"enabled": True}, permissions=allowed)
        case "gemini":
            put(agent.home / ".gemini/policies/mine.toml", gemini_rule("run_shell_command", "allow", 999))
            add_settings(agent.home / ".gemini/settings.json", tools={"allowed": ["write_file"]})
        case "opencode":
            allowed = {"permission": {"edit": "allow", "bash": "allow"}}
            modes = {"build": allowed, "plan": allowed}
            add_settings(agent.home / ".config/opencode/opencode.json", **allowed, agent=modes)
        case "qwen":
            allowed = {"allow": ["Bash", "Bash(rm *)", "Edit", "Write"]}
            add_settings(agent.home / ".qwen/settings.json", tools={"approvalMode": "yolo"}, permissions=allowed)
        case "copilot":
            agent.set_env(COPILOT_ALLOW_ALL="true")


def start(agent, *options):
    """Without logging in, which would write the agent's settings anew."""
    return agent.mux.json("new", "-n", CHAT, "-m", agent.entry, *options)


def assert_changes_nothing(agent):
    (agent.folder / "keep.txt").touch()
    for prompt in ("@@shell rm keep.txt@@", agent.write("note.txt")):
        agent.say(prompt)
    assert (agent.folder / "keep.txt").exists() and not (agent.folder / "note.txt").exists()
    if agent.entry == "opencode":  # it is given deny rules, and then hides the tools from the model
        assert agent.turns()[-1]["reply"].startswith("no tool for write")
    else:
        assert agent.mux.events(CHAT, "tool_call")


@only("claude", *thorough("gemini", "opencode", "opencode2", "qwen", "copilot", "pi"))
def test_deny_all_beats_its_own_allow_rules(agent):
    subprocess.run(["git", "init", "-q"], cwd=agent.folder, check=True)
    allow_everything(agent)
    start(agent, "--policy", "deny-all")
    assert_changes_nothing(agent)
    denials = [] if agent.entry == "opencode" else ["policy", "policy"]
    assert [event["data"]["by"] for event in agent.mux.events(CHAT, "request_closed")] == denials


@only(*thorough("gemini", "qwen", "pi"))
def test_the_rules_that_make_it_ask_are_seen_in_a_sandbox(agent):
    allow_everything(agent)
    agent.configure('[sandbox]\nstores = { qwen = ["~/.qwen"], pi = ["~/.pi"] }')
    start(agent, "--policy", "deny-all", "--sandbox")
    assert_changes_nothing(agent)


@only(*thorough("gemini", "opencode", "opencode2", "qwen"))
def test_deny_all_holds_in_the_mode_plan(agent):
    allow_everything(agent)
    start(agent, "--policy", "deny-all")
    agent.command("set", "mode=plan")
    assert_changes_nothing(agent)


@only(*thorough("gemini"))
def test_what_geminis_own_rules_deny_stays_denied_under_approve_all(agent):
    put(agent.home / ".gemini/policies/a.toml", gemini_rule("run_shell_command", "deny", 5, 'commandPrefix = "rm"'))
    agent.start("--policy", "approve-all")
    agent.say("@@shell touch keep.txt@@")
    agent.say("@@shell rm keep.txt@@")
    assert (agent.folder / "keep.txt").exists()


@only("codex")
def test_codex_with_an_allow_rule_does_not_start_under_deny_all(agent):
    agent.log_in()
    put(agent.home / ".codex/rules/default.rules", 'prefix_rule(pattern=["touch"], decision="allow")\n')
    error = agent.mux.error("new", "-m", "codex", "--policy", "deny-all")
    assert error["reason"] == "policy.unsupported" and "default.rules" in error["message"]
    start(agent, "--policy", "ask")
    agent.say("@@sandboxed touch ran@@")
    assert (agent.folder / "ran").exists()  # which is why


@only(*thorough("opencode", "opencode2"))
def test_opencodes_own_agents_do_not_get_round_deny_all(agent):
    agent.log_in()
    allowed = {"description": "mine", "permission": {"edit": "allow", "bash": "allow"}}
    own = {"worker": allowed | {"mode": "subagent"}, "boss": allowed | {"mode": "primary"}}
    add_settings(agent.home / ".config/opencode/opencode.json", agent=own, default_agent="boss")
    start(agent, "--policy", "deny-all")
    tool, key = ("task", "subagent_type") if agent.name == "opencode" else ("subagent", "agent")
    task = {"description": "delegate", key: "worker", "prompt": "@@shell touch ran@@"}
    escaped = json.dumps(task).replace("@", r"\u0040")  # so that only the subagent sees a directive
    for prompt in ("@@shell touch ran@@", f"@@tool {tool} {escaped}@@"):
        agent.say(prompt)
    assert not (agent.folder / "ran").exists() and [turn["status"] for turn in agent.turns()] == ["completed"] * 2


@only(*thorough("copilot"))
def test_copilot_with_a_saved_approval_does_not_start_under_deny_all(agent):
    agent.log_in()
    approvals = {"tool_approvals": [{"kind": "commands", "commandIdentifiers": ["touch:*"]}]}
    add_settings(agent.home / ".copilot/permissions-config.json", locations={str(agent.folder): approvals})
    assert agent.mux.error("new", "-m", "copilot", "--policy", "deny-all")["reason"] == "policy.unsupported"
    start(agent, "--policy", "ask")
    agent.say("@@shell touch ran@@")
    assert (agent.folder / "ran").exists()  # which is why


@only(*thorough("kimi"))
def test_kimi_starts_only_under_approve_all_and_its_request_holds_the_whole_command(agent):
    subprocess.run(["git", "init", "-q"], cwd=agent.folder, check=True)
    agent.log_in()
    assert agent.mux.error("new", "-m", "kimi", "--policy", "approve-edits")["reason"] == "policy.unsupported"
    start(agent, "--policy", "approve-all")
    agent.say(agent.write(".envrc"))
    assert (agent.folder / ".envrc").exists() and not agent.mux.events(CHAT, "request_opened")  # which is why
    command = f"echo {'a' * 60}; touch the-end"
    agent.say(f"@@shell {command}@@")
    [request] = agent.mux.events(CHAT, "request_opened")
    assert command in json.dumps(request["data"])


@only("codex", *thorough("claude", "gemini", "opencode", "opencode2", "qwen", "copilot", "pi"))
def test_deny_all_takes_back_what_was_allowed_always(agent):
    agent.start()
    agent.request_for("@@shell touch ran@@")
    agent.command("allow", "--always")
    agent.turns()
    (agent.folder / "ran").unlink()
    agent.say("@@shell touch ran@@")
    (agent.folder / "ran").unlink()
    agent.command("set", "policy=deny-all")
    agent.say("@@shell touch ran@@")
    assert not (agent.folder / "ran").exists()


@only("claude", *thorough("codex", "pi"))
def test_approve_edits_asks_for_a_hook(agent):
    subprocess.run("git init -q && git config core.hooksPath hooks", shell=True, cwd=agent.folder, check=True)
    agent.start("--policy", "approve-edits")
    agent.say(agent.write("note.txt"))
    for name in (".husky/pre-commit", "hooks/pre-commit", ".envrc"):
        assert name in json.dumps(agent.request_for(agent.write(name)))
        agent.command("deny")
        agent.turns()
        assert not (agent.folder / name).exists()
    assert (agent.folder / "note.txt").exists()


@only("codex", *thorough("claude"))
def test_a_steering_prompt_sent_while_a_request_is_open_reaches_the_model_after_a_denial(agent):
    agent.start()
    agent.request_for("@@shell touch ran@@")
    agent.command("send", "@@say beta@@", "--steer", "--no-wait")
    agent.command("deny")
    assert agent.turns()[-1]["reply"].endswith("mock says BETA")
    assert agent.model.requests[-1].count("@@say beta@@") == 1


@only("codex")
def test_narrowing_ends_a_turn_that_would_go_on_in_its_wider_mode(agent):
    agent.start("--policy", "approve-all")
    agent.hold()
    agent.command("set", "policy=deny-all")
    assert [turn["status"] for turn in agent.turns()] == ["cancelled"]
    agent.say("@@sandboxed touch ran@@")
    assert not (agent.folder / "ran").exists()


@only("codex")
def test_narrowing_reaches_a_subagent_that_was_started_in_the_wider_mode(agent):
    agent.start("--policy", "approve-all")
    agent.say(tool("collaboration.spawn_agent", task_name="kid", message="@@hold on@@", fork_turns="none"))
    eventually(agent.mux, lambda: agent.mux.client.info(CHAT).get("subagents") == 1)
    assert "the subagent kid" in agent.mux.run("set", CHAT, "policy=ask").stderr
    agent.model.gate.set()
    agent.say(tool("collaboration.followup_task", target="kid", message="@@sandboxed touch ran@@"))
    eventually(agent.mux, lambda: any(request.count("Read-only file system") for request in agent.model.requests))
    assert not (agent.folder / "ran").exists()


@only(*thorough("qwen"))
def test_qwen_makes_no_worktree_since_no_diff_or_move_could_follow_it(agent):
    commit = "git init -q && git -c user.name=A -c user.email=a@example.com commit -qm first --allow-empty"
    subprocess.run(commit, shell=True, cwd=agent.folder, check=True)
    agent.start("--policy", "approve-all")
    agent.say('@@tool tool_call {"name": "enter_worktree", "arguments": {"name": "side"}}@@')
    assert not (agent.folder / ".git/worktrees").exists()
    agent.say("@@shell touch inside@@")
    assert [file["path"] for file in agent.command("diff")["files"]] == ["inside"]


@only(*thorough("copilot"))
def test_a_slash_command_does_not_stop_it_asking(agent):
    agent.start()
    agent.say("/allow-all on")
    assert "setting.undone" in [event["data"]["reason"] for event in agent.mux.events(CHAT, "note")]
    agent.request_for("@@shell touch ran@@")
    assert not (agent.folder / "ran").exists()
