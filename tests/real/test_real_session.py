"""A chat follows a real agent into the sessions and worktrees that it goes on in, and outlasts its clean-up."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from tests.attention.waiting import eventually
from tests.moves.working_copy import make_dirty
from tests.real.real_agent import CHAT, only
from tests.real.ssh_agent import add_host
from tests.real.test_lineage import own
from tests.real.test_own_rules import add_settings
from tests.real.test_own_work import tool
from tests.ssh_host import HOME, Hosts

pytestmark = pytest.mark.timeout(280)


def clear(agent):
    agent.say("/clear")


def approve_a_plan_and_clear(agent):
    agent.command("set", "mode=plan")
    agent.say("@@say planning@@")
    plan = Path(re.findall(r"/[\w/.-]+/plans/[\w-]+\.md", json.dumps(agent.model.requests[-1].history))[-1])
    plan.parent.mkdir(exist_ok=True)
    plan.write_text("the plan")
    request = agent.request_for("@@tool ExitPlanMode {}@@")
    option = next(each["optionId"] for each in request["options"] if "clear" in each["optionId"])
    agent.command("allow", "--option", option)
    agent.turns()


def crash(agent):
    since, adapter = agent.mux.client.info(CHAT)["lastSeq"], psutil.Process(agent.command("info")["agentPid"])
    for process in (*adapter.children(recursive=True), adapter):
        process.send_signal(signal.SIGKILL)
    agent.mux.until(CHAT, "agent_ended", since=since)


def heard(agent, word, chat=CHAT):
    """Say a word, and return the words that the model then has been told, in order."""
    agent.mux.say(chat, f"@@say {word}@@")
    assert agent.mux.client.info(chat)["memory"] == "native"
    return re.findall(r"@@say (\w+)@@", json.dumps(agent.model.requests[-1].history))


@only("claude-earlier")
@pytest.mark.parametrize("begin_anew", [clear, approve_a_plan_and_clear])
def test_it_wakes_with_the_conversation_that_it_had(agent, begin_anew):
    agent.start()
    agent.say("@@say old@@")
    begin_anew(agent)
    assert heard(agent, "one") == ["one"]
    agent.command("stop")
    assert heard(agent, "two") == ["one", "two"]


@only("claude-earlier")
@pytest.mark.thorough
def test_a_transcript_that_stands_in_for_its_memory_leaves_out_what_was_cleared(agent):
    agent.start()
    agent.say("@@say old@@")
    clear(agent)
    agent.say("@@say one@@")
    agent.command("stop")
    agent.command("set", "memory=transcript")
    agent.say("@@say two@@")
    assert [agent.model.requests[-1].count(f"mock says {word}") for word in ("OLD", "ONE")] == [0, 1]


@only("claude")
def test_the_pinned_adapter_refuses_to_clear_and_loses_nothing(agent):
    agent.start()
    agent.say("@@say one@@")
    assert "Start a new session" in agent.mux.error("send", CHAT, "/clear")["message"]
    agent.command("stop")
    assert heard(agent, "two") == ["one", "two"]


@only("qwen")
@pytest.mark.thorough
def test_qwen_refuses_to_clear_and_loses_nothing(agent):
    agent.log_in()
    add_settings(agent.home / ".qwen/settings.json", slashCommands={"disabled": ["bug"]})
    agent.mux.new(CHAT, agent="qwen")
    agent.say("@@say one@@")
    for command in ("/clear", "/new"):
        assert "disabled" in agent.mux.error("send", CHAT, command)["message"]
    agent.say("@@say two@@")
    agent.command("stop")
    assert heard(agent, "three") == ["one", "two", "three"]


@only("claude-earlier")
@pytest.mark.thorough
@pytest.mark.parametrize("begin_anew", [clear, approve_a_plan_and_clear])
def test_so_it_does_after_a_fork_a_crash_and_a_move(agent, begin_anew):
    make_dirty(agent.folder)
    agent.log_in()
    with Hosts(agent.mux) as hosts:
        add_host(agent, hosts)
        agent.start()
        agent.say("@@say old@@")
        begin_anew(agent)
        agent.say("@@say one@@")
        agent.command("fork", "-n", "fork")
        assert heard(agent, "forked", "fork") == ["one", "forked"]
        agent.mux.run("rm", "fork")
        agent.mux.kill_daemon()
        crash(agent)
        assert heard(agent, "two") == ["one", "two"]
        begin_anew(agent)
        agent.say("@@say three@@")
        agent.command("move")
        assert heard(agent, "four") == ["three", "four"]
        clear(agent)
        agent.command("bring-back")
        assert heard(agent, "five") == ["five"]


def changed(agent):
    return [file["path"] for file in agent.command("diff")["files"]]


def enter_a_worktree(agent):
    agent.say('@@tool EnterWorktree {"name": "side"}@@')
    agent.say("@@shell echo work > inside@@")


def make_repository(folder):
    (folder / "kept").write_text("committed\n")
    commit = "git init -qb main && git add . && git -c user.name=A -c user.email=a@example.com commit -qm first"
    subprocess.run(commit, shell=True, cwd=folder, check=True)
    (folder / "kept").write_text("not committed\n")


@only("claude")
def test_a_diff_and_a_move_follow_it_into_a_worktree_and_it_can_leave_that_again(agent):
    make_repository(agent.folder)
    worktree = agent.folder / ".claude/worktrees/side"
    agent.log_in()
    with Hosts(agent.mux) as hosts:
        host, _ = add_host(agent, hosts)
        agent.start("--policy", "approve-all")
        agent.say("@@shell touch before@@")
        enter_a_worktree(agent)
        assert changed(agent) == ["inside"]
        assert all(".claude/worktrees/side" in agent.mux.run(*words).stdout for words in (["ls"], ["info", CHAT]))
        assert agent.mux.run("shell", CHAT, input="pwd").stdout == f"{worktree}\n"
        agent.say('@@tool CronCreate {"cron": "0 * * * *", "prompt": "look"}@@')
        receipt = agent.command("move")
        assert "a timer (Every hour)" in str(receipt["stopped"])
        assert any(str(agent.folder) in each and "stays" in each for each in receipt["warnings"])
        assert (host.home / receipt["cwd"].removeprefix(f"{HOME}/") / "inside").read_text() == "work\n"
        agent.say("@@shell touch away@@")
        assert changed(agent) == ["away", "inside"]
        agent.command("bring-back")
    agent.say("@@shell touch back@@")
    assert changed(agent) == ["away", "back", "inside"] and (worktree / "back").exists()
    agent.say('@@tool ExitWorktree {"action": "keep"}@@')
    assert changed(agent) == ["before"] and "workingIn" not in agent.command("info")
    agent.command("stop")
    agent.say("@@shell touch after@@")
    assert changed(agent) == ["after", "before"] and (worktree / "away").exists()


@only("claude")
@pytest.mark.thorough
def test_a_worktree_that_it_enters_on_another_machine_comes_home_beside_the_folder(agent):
    make_repository(agent.folder)
    agent.log_in()
    with Hosts(agent.mux) as hosts:
        add_host(agent, hosts)
        agent.start("--policy", "approve-all")
        agent.command("move")
        agent.say("@@shell touch before@@")
        enter_a_worktree(agent)
        receipt = agent.command("bring-back")
        agent.say("@@shell touch back@@")
        assert {"inside", "back"} <= set(os.listdir(receipt["cwd"])) and changed(agent) == ["back", "inside"]
        assert (agent.folder / "kept").read_text() == "not committed\n"
        [advice] = re.findall(r"`acpmux (sync pull.*?)`", " ".join(receipt["warnings"]))
        agent.mux.run(*advice.split())
    assert (agent.folder / "before").exists()


@only("claude")
@pytest.mark.thorough
def test_a_fork_works_in_the_worktree_and_a_removed_worktree_leaves_the_chat_in_its_folder(agent):
    make_repository(agent.folder)
    agent.start("--policy", "approve-all")
    agent.say("@@say one@@")
    enter_a_worktree(agent)
    agent.command("fork", "-n", "fork")
    agent.mux.run("set", "fork", "policy=approve-all")
    agent.mux.say("fork", "@@shell touch forked@@")
    assert changed(agent) == ["forked", "inside"]
    agent.mux.run("rm", "fork")
    agent.command("stop")
    subprocess.run(["git", "worktree", "remove", "-ff", ".claude/worktrees/side"], cwd=agent.folder, check=True)
    assert heard(agent, "two") == ["one", "two"]
    agent.say("@@shell touch after@@")
    assert changed(agent) == ["after"]


@only("opencode2")
@pytest.mark.thorough
def test_opencode_keeps_its_memory_and_its_work_after_it_moves_its_session(agent):
    make_repository(agent.folder)
    agent.start("--policy", "approve-all")
    agent.say("@@say one@@")
    code = 'const made = await tools.opencode.worktree_create({name: "side"});'
    code += "return await tools.opencode.session_move({directory: made.directory})"
    agent.say(f"@@tool execute {json.dumps({'code': code})}@@")
    agent.command("stop")
    assert heard(agent, "two") == ["one", "two"]
    agent.say("@@shell touch inside@@")
    assert changed(agent) == ["inside"] and not (agent.folder / "inside").exists()
    agent.command("set", "cwd=.")
    assert heard(agent, "three") == ["one", "two", "three"]
    agent.say("@@shell touch outside@@")
    assert changed(agent) == ["outside"]


@only("codex")
@pytest.mark.thorough
def test_codexs_subagent_moves_both_ways_with_its_memory_and_works_in_the_new_folder(agent):
    def set_to_work(name, message, **arguments):
        """Give the subagent a task, and return the words that it has been told once it has done that."""
        since = len(agent.model.requests)
        agent.say(tool(f"collaboration.{name}", message=message, **arguments))
        assert "not found" not in str([request.history[-1].get("output") for request in agent.model.requests[since:]])
        eventually(agent.mux, lambda: "subagents" not in agent.mux.client.info(CHAT))
        histories = [json.dumps(request.history) for request in agent.model.requests[since:]]
        return re.findall(r"@@say (\w+)@@", [text for text in histories if "say hello" not in text][-1])

    make_dirty(agent.folder)
    agent.log_in()
    with Hosts(agent.mux) as hosts:
        host, _ = add_host(agent, hosts)
        agent.start("--policy", "approve-all")
        agent.say("@@say hello@@")
        agent.command("move")  # Codex indexes all sessions at its first start, which would hide a missing entry
        agent.command("bring-back")
        set_to_work("spawn_agent", "@@say one@@", task_name="kid", fork_turns="none")
        receipt = agent.command("move")
        assert set_to_work("followup_task", "@@say two@@", target="kid") == ["one", "two"]
        set_to_work("followup_task", "@@shell touch away@@", target="kid")
        assert (host.home / receipt["cwd"].removeprefix(f"{HOME}/") / "away").exists()
        agent.command("bring-back")
    assert set_to_work("followup_task", "@@say three@@", target="kid") == ["one", "two", "three"]


@only("copilot")
@pytest.mark.thorough
def test_copilots_own_change_of_folder_is_refused_for_one_that_the_chat_follows(agent):
    (other := agent.mux.root / "other").mkdir()
    agent.start("--policy", "approve-all")
    agent.say("@@say one@@")
    for command in ("/cwd", "/CD"):
        advice = agent.mux.error("send", CHAT, f"{command} {other}", code=None)["message"]
    assert agent.mux.error("send", CHAT, f"/cd {other}", "--steer", code=None)["message"] == advice
    [words] = re.findall("`acpmux (.*?)`", advice)
    agent.mux.run(*words.replace("DIR", str(other)).split())
    assert str(other) in agent.say("/cwd")
    assert heard(agent, "two") == ["one", "two"]


def age(file):
    """Make it look 40 days old, by its time and by the times in it."""
    then = time.time() - 40 * 86400
    today, day = (time.strftime('"%FT', time.gmtime(each)) for each in (None, then))
    file.write_text(file.read_text().replace(today, day))
    os.utime(file, (then, then))


@only("claude", pytest.param("gemini", marks=pytest.mark.thorough))
def test_its_own_clean_up_costs_a_chat_nothing_while_no_daemon_runs(agent):
    mux = agent.mux
    agent.start()
    agent.say("@@say one@@")
    mux.run("daemon", "stop")
    [transcript] = [file for file in agent.home.glob(f".{agent.name}/**/*.jsonl") if "say one" in file.read_text()]
    age(transcript)
    if agent.name == "gemini":
        own(agent, "gemini", "--skip-trust", "-p", "@@say elsewhere@@")
    else:
        transcript.unlink()  # as its clean-up does
    assert not transcript.exists()
    mux.run("daemon", "start")
    assert heard(agent, "two") == ["one", "two"]
    mux.run("rm", CHAT)
    eventually(mux, lambda: not list(Path(mux.paths.state).glob("spare-memory/*")))


@only("claude")
@pytest.mark.thorough
def test_nor_does_it_on_another_machine_where_the_chat_has_never_woken(agent):
    make_dirty(agent.folder)
    agent.log_in()
    with Hosts(agent.mux) as hosts:
        host, _ = add_host(agent, hosts)
        agent.start()
        agent.say("@@say one@@")
        agent.command("move")
        [transcript] = host.home.glob(".claude/projects/*/*.jsonl")
        eventually(agent.mux, lambda: transcript.stat().st_nlink == 2)
        for file in (transcript, *agent.home.glob(".claude/projects/*/*.jsonl")):
            file.unlink()
        agent.command("bring-back")
    assert heard(agent, "two") == ["one", "two"]
