"""A policy holds, or the chat does not start. The scripted agent stands in for catalog agents, under their names."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from acpmux.agents import catalog
from acpmux.agents.asking import limits
from acpmux.store import config
from acpmux.testing import agent_command
from tests.acp.editor import PERMISSION, Editors
from tests.machines.conftest import far  # noqa: F401
from tests.mail.acting import acting, refusal

COMMAND = f"command = {json.dumps(agent_command())}"
AGENTS = f'[agents.codex]\n{COMMAND}\nasking_modes = ["ask"]\nmemory = []\n[agents.cursor]\n{COMMAND}\n'
ALLOW = 'prefix_rule(pattern=["touch"], decision="allow")\n'


def put(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    return file


def allow_rule(mux):
    return put(Path(mux.env["HOME"], ".codex/rules/default.rules"), ALLOW)


def refused(mux, *words, narrowest):
    error = mux.error(*words)
    assert error["reason"] == "policy.unsupported" and f"that holds is {narrowest}." in error["message"]
    return error["message"]


def follow(mux, advice):
    for command in re.findall("`acpmux (.*?)`", advice):
        mux.run(*shlex.split(command))


@pytest.mark.parametrize(
    ("agent", "file", "text", "narrowest"),
    [
        ("codex", ".codex/rules/a.rules", ALLOW, "ask"),
        (
            "codex",
            ".codex/rules/a.rules",
            '\ufeffprefix_rule(\r\n  pattern = ["ls"],\r\n# decision="prompt"\r\n)',
            "ask",
        ),
        ("codex", ".codex/rules/a.rules", f'# {ALLOW}prefix_rule(["rm"],\n  decision = "forbidden")', "deny-all"),
        ("codex", ".codex/rules/a.rules", 'prefix_rule(["ls"])\nprefix_rule(["rm"], decision="prompt")', "ask"),
        ("codex", "repo/.codex/rules/a.rules", ALLOW, "ask"),
        ("goose", ".config/goose/permission.yaml", "user:\n  ask_before: []\n  always_allow:\n  - shell\n", "ask"),
        (
            "goose",
            ".config/goose/permission.yaml",
            "user:\n  always_allow: []\nsmart:\n  always_allow: [a]",
            "deny-all",
        ),
        ("gemini", ".gemini/settings.json", '{"adminPolicyPaths": ["/rules"]} // theirs', "ask"),
    ],
)
def test_an_agents_own_rules_decide_whether_deny_all_holds(tmp_path, agent, file, text, narrowest):
    (tmp_path / "repo/.git").mkdir(parents=True)
    put(tmp_path / file, text)
    spec = catalog.find(config.parse(b""), agent)
    assert limits.of(spec, {"HOME": str(tmp_path)}, str(tmp_path / "repo/sub")).narrowest == narrowest


def test_a_chat_is_not_made_under_a_policy_that_does_not_hold_and_the_advice_works(mux):
    mux.configure(tables=AGENTS)
    listed = {each["name"]: each["narrowestPolicy"] for each in mux.json("agents")["agents"]}
    assert (listed["cursor"], listed["scripted"]) == ("approve-all", "deny-all")
    assert "--policy approve-all" in refused(mux, "new", "-m", "cursor", narrowest="approve-all")
    mux.say(mux.new(agent="cursor", policy="approve-all"), "one")
    refused(mux, "set", "a", "policy=approve-edits", narrowest="approve-all")
    mux.run("export", "a", mux.root / "bundle")
    refused(mux, "import", mux.root / "bundle", narrowest="approve-all")
    advice = refused(mux, "fork", "a", narrowest="approve-all")
    assert [(chat["name"], chat["policy"]) for chat in mux.json("ls")["sessions"]] == [("a", "approve-all")]
    mux.configure(tables=AGENTS + re.search(r"write (.*) under \[agents.cursor\]", advice)[1])
    for words in (["fork", "a"], ["import", mux.root / "bundle"], ["new", "-m", "cursor"]):
        mux.run(*words)
    assert [chat["policy"] for chat in mux.json("ls")["sessions"]] == ["approve-all"] * 4


def test_a_stored_chat_whose_policy_no_longer_holds_keeps_its_prompt_until_the_person_widens(mux):
    mux.configure(tables=AGENTS)
    mux.say(mux.new(agent="codex", policy="deny-all"), "one")
    mux.client.stop("a")
    rule = allow_rule(mux)
    advice = refused(mux, "send", "a", "two", narrowest="ask")
    assert str(rule) in advice and len(mux.prompts_received()) == 1
    follow(mux, advice)
    mux.settle("a")
    assert mux.client.history("a")[-1]["reply"] == "You said: two"

    rule.unlink()  # the running agent still has it
    follow(mux, refused(mux, "set", "a", "policy=deny-all", narrowest="ask"))
    mux.run("set", "a", "policy=deny-all")
    assert mux.say("a", "three") == "You said: three"


def test_deny_all_takes_no_mode_that_does_not_ask_and_an_agent_without_its_asking_mode_does_not_start(mux):
    mux.configure(tables=f'{AGENTS}[agents.odd]\n{COMMAND}\nasking_modes = ["gone"]')
    mux.new(agent="codex", policy="deny-all")
    error = mux.error("set", "a", "mode=auto")
    assert (error["reason"], mux.report("a")["mode"]) == ("policy.unsupported", "ask")
    follow(mux, error["message"])
    mux.run("set", "a", "mode=auto")
    refused(mux, "new", "-m", "odd", narrowest="approve-all")


def test_a_stored_mode_that_does_not_ask_is_dropped_when_a_deny_all_chat_wakes(mux):
    mux.configure(tables=f"[agents.mine]\n{COMMAND}")
    mux.client.set(mux.new(agent="mine", policy="deny-all"), {"mode": "auto"})
    mux.client.stop("a")
    mux.configure(tables=f'[agents.mine]\n{COMMAND}\nasking_modes = ["ask"]')
    assert mux.report("a")["mode"] == "ask"


def test_a_child_that_cannot_follow_its_parents_narrowing_is_stopped_on_any_machine(mux, far):  # noqa: F811
    for each in (mux, far):
        each.configure(tables=AGENTS)
    parent = acting(mux, mux.new(policy="approve-all"))
    parent.new(name="near", agent="cursor", cwd=mux.folder, policy="approve-all")
    parent.new(name="away", agent="cursor", cwd=far.folder, policy="approve-all", machine="far")
    assert refusal(parent.set, "near", {"policy": "ask"}).reason == "policy.unsupported"
    assert "advice" not in mux.client.set("a", {"policy": "ask"})
    for machine, child in ((mux, "near"), (far, "away")):
        machine.until(child, "agent_ended")
        assert machine.client.info(child)["policy"] == "ask"
        refused(machine, "send", child, "go on", narrowest="approve-all")
    assert refusal(parent.new, agent="cursor", cwd=mux.folder).reason == "policy.unsupported"


@pytest.mark.faults
def test_a_move_is_refused_where_the_policy_would_not_hold_and_a_chat_still_comes_home(mux, far):  # noqa: F811
    for each in (mux, far):
        each.configure(tables=AGENTS)
    mux.say(mux.new(agent="codex", policy="deny-all"), "one")
    rule = allow_rule(far)
    assert str(rule) in refused(mux, "move", "a", narrowest="ask")
    rule.unlink()
    mux.run("move", "a")
    mux.run("set", "a", "policy=ask")
    allow_rule(mux)
    [advice] = [each for each in mux.json("bring-back", "a")["warnings"] if "a will not start" in each]
    follow(mux, advice)
    assert mux.say("a", "two") == "You said: two"


def test_an_agent_that_would_keep_an_allowance_is_not_given_one_by_an_editor_either(mux):
    mux.configure(tables=AGENTS)
    ask = f"@@ask {json.dumps({'toolCall': {'kind': 'execute', 'rawInput': {'command': 'make'}}})}@@"
    with Editors(mux) as editors:
        editor = editors()
        editor.load(chat := mux.client.info(mux.new(agent="codex"))["sessionId"])
        prompt = editor.start_prompt(chat, ask)
        request = editor.expect(PERMISSION)
        [always] = [option["optionId"] for option in request["params"]["options"] if option["kind"] == "allow_always"]
        editor.reply(request, {"outcome": {"outcome": "selected", "optionId": always}})
        editor.stop_reason(prompt)
    assert mux.client.history("a")[-1]["reply"] == mux.say("a", ask) == "chose o3"
    mux.client.set("a", {"policy": "deny-all"})
    assert mux.say("a", ask) == "chose o2"


SWITCH = '@@update {"sessionUpdate": "current_mode_update", "currentModeId": "auto"}@@'


def notes(mux, reason):
    return [event["data"]["message"] for event in mux.events("a", "note") if event["data"]["reason"] == reason]


@pytest.mark.parametrize(("policy", "mode"), [("deny-all", "ask"), ("ask", "ask"), ("approve-all", "auto")])
def test_a_mode_that_does_not_ask_is_undone_at_once_if_the_agent_chose_it(mux, policy, mode):
    mux.configure(tables=f'[agents.mine]\n{COMMAND}\nasking_modes = ["ask"]')
    mux.say(mux.new(agent="mine", policy=policy), SWITCH)
    mux.say("a", "next")
    assert mux.client.info("a")["mode"] == mode
    answered = [event["data"]["id"] for event in mux.events("a", "agent_response")]
    assert any(request_id.startswith("undo-") for request_id in answered) == (mode == "ask")
    assert len(mux.events("a", "agent_started")) == 1
    if policy == "ask":
        follow(mux, *notes(mux, "setting.undone"))
        assert mux.report("a")["mode"] == "auto" and len(notes(mux, "setting.undone")) == 1


@pytest.mark.parametrize(("options", "mode"), [([], "ask"), (["--always"], "auto")])
def test_a_mode_that_follows_a_lasting_allowance_is_the_persons_choice_and_outlasts_sleep(mux, options, mode):
    mux.configure(tables=f'[agents.mine]\n{COMMAND}\nasking_modes = ["ask"]')
    mux.client.submit(mux.new(agent="mine"), f"@@ask {json.dumps({'toolCall': {'kind': 'switch_mode'}})}@@ {SWITCH}")
    mux.client.wait("a")
    mux.run("allow", "a", *options)
    mux.client.wait("a")
    mux.client.stop("a")
    assert mux.report("a")["mode"] == mode


def test_rules_that_answer_in_place_of_the_policy_are_named_once_in_the_chat(mux):
    mux.configure(tables=AGENTS)
    rule = allow_rule(mux)
    assert str(rule) in mux.run("new", "-n", "a", "-m", "codex").stderr
    mux.client.stop("a")
    mux.say("a", "one")
    [note] = notes(mux, "policy.standing_answers")
    assert str(rule) in note


def test_a_slow_git_holds_up_only_the_edit_that_waits_for_it(mux):
    mux.configure(tables=AGENTS)
    subprocess.run(["git", "init", "-q"], cwd=mux.folder, check=True)
    mux.new(policy="approve-edits")
    os.mkfifo(pipe := mux.root / "included")
    with open(mux.folder / ".git/config", "a") as git_config:
        git_config.write(f"[include]\npath = {pipe}\n")
    mux.client.submit("a", f"@@ask {json.dumps({'toolCall': {'kind': 'edit', 'rawInput': {'path': 'note.txt'}}})}@@")
    with open(pipe, "w"):  # this returns when git has begun to read, and git waits until it is closed
        assert mux.client.info("a")["status"] == "running"
        pipe.unlink()
    mux.client.wait("a")
    assert [event["data"]["by"] for event in mux.events("a", "request_closed")] == ["policy"]
