"""What real agents do between turns: background jobs, timers, subagents and helpers."""

import json
import os
import re
import shutil
import subprocess
import time

import pytest

from tests.attention.waiting import eventually
from tests.real.directives import AFTER, BEFORE
from tests.real.real_agent import CHAT, only

pytestmark = pytest.mark.timeout(280)

IDLE_SECONDS = 3


def tool(name, /, **arguments):
    """A directive in the arguments is hidden from the mock model until the agent quotes it."""
    return f"@@tool {name} " + json.dumps(arguments).replace("@", "\\u0040") + "@@"


def start(agent):
    agent.configure(f"idle_sleep_seconds = {IDLE_SECONDS}")
    agent.start("--policy", "approve-all")


def awake_past_the_limit(agent):
    """Why it is still awake once a newer chat, of the scripted agent, has fallen asleep."""
    mux = agent.mux
    mux.configure(f"idle_sleep_seconds = {IDLE_SECONDS}")
    mux.until_status(mux.new(f"witness{len(mux.client.chats())}"), "asleep")
    chat = agent.command("info")
    assert chat["status"] == "idle"
    return chat["awake"]


def end_job(agent, name):
    """Let `cat NAME` end, and return once the agent's reply to that has begun."""
    since = agent.command("info")["lastSeq"]
    (agent.folder / name).write_text("")
    agent.mux.until(CHAT, "agent_message_chunk", BEFORE.split()[-1], since=since)
    assert agent.command("info")["status"] == "running"


@only("claude")
def test_claude_goes_on_when_a_background_job_ends(agent):
    start(agent)
    for name in ("one", "two"):
        os.mkfifo(agent.folder / name)
        agent.say(tool("Bash", command=f"cat {name}", description="@@hold on@@", run_in_background=True))
    assert awake_past_the_limit(agent) == ["the command cat one", "the command cat two"]

    end_job(agent, "one")
    agent.mux.run("wait", CHAT, "--timeout", IDLE_SECONDS + 1, code=3)
    assert agent.command("cancel")["status"] == "idle"

    end_job(agent, "two")
    before = agent.command("info")["usage"]["tokens"]["total"]
    agent.model.gate.set()
    [chat] = agent.mux.settle(CHAT)["sessions"]
    assert chat["unread"] and chat["usage"]["tokens"]["total"] == before + 15
    own = [(turn["status"], turn["reply"]) for turn in agent.turns() if turn["own"]]
    assert own == [("cancelled", BEFORE), ("completed", BEFORE + "".join(AFTER))]
    assert len(agent.mux.events(CHAT, "agent_started")) == 1
    agent.mux.until_status(CHAT, "asleep")


def end_a_job_during_a_reply(agent):
    """Return while a reply waits at the model's gate, and Claude has yet to hear that its job is over."""
    agent.start("--policy", "approve-all")
    os.mkfifo(agent.folder / "job")
    agent.say(tool("Bash", command="cat job", description="@@shell cat next@@", run_in_background=True))
    os.mkfifo(agent.folder / "next")
    agent.hold()
    (agent.folder / "job").write_text("")
    eventually(agent.mux, lambda: any("exited" in file.read_text() for file in agent.home.glob("tmp/**/*.output")))


@only("claude")
def test_claude_never_shows_idle_when_a_job_ends_during_its_reply(agent):
    end_a_job_during_a_reply(agent)
    agent.model.gate.set()
    agent.mux.until(CHAT, "turn_started", '"own": true')
    ended, begun = agent.mux.events(CHAT, "turn_ended")[1], agent.mux.events(CHAT, "turn_started")[2]
    assert begun["at"] == ended["at"]  # one commit, so no client saw the chat between them
    (agent.folder / "next").write_text("")
    assert [turn["own"] for turn in agent.turns()] == [False, False, True]
    assert len(agent.mux.events(CHAT, "turn_started")) == 3  # an ordinary turn is followed by no empty one


@only("claude")
def test_claude_has_a_turn_for_a_job_that_ended_during_a_cancelled_reply(agent):
    end_a_job_during_a_reply(agent)
    agent.command("cancel")
    agent.mux.until(CHAT, "turn_started", '"own": true')
    (agent.folder / "next").write_text("")
    assert [turn["status"] for turn in agent.turns()] == ["completed", "cancelled", "completed"]
    assert agent.mux.events(CHAT, "turn_started")[2]["seq"] < agent.mux.events(CHAT, "tool_call")[-1]["seq"]


@pytest.mark.thorough
@only("claude")
def test_a_model_error_fails_claudes_own_turn(agent):
    start(agent)
    os.mkfifo(agent.folder / "job")
    agent.say(tool("Bash", command="cat job", description="@@status 400@@", run_in_background=True))
    (agent.folder / "job").write_text("")
    agent.mux.until_status(CHAT, "failed")
    turn = agent.command("history")["turns"][-1]
    assert (turn["own"], turn["status"]) == (True, "failed") and "mock 400" in turn["error"]["message"]


@only("claude")
def test_claudes_timers_keep_it_awake_and_stop_names_them(agent):
    start(agent)
    agent.say(tool("ScheduleWakeup", delaySeconds=600, reason="the build", prompt="look", noop=False))
    agent.say(tool("CronCreate", cron="0 * * * *", prompt="look"))
    wakeup, cron = awake_past_the_limit(agent)
    assert wakeup.startswith("a timer for ") and cron == "a timer (Every hour)"
    agent.say(tool("CronList"))
    assert agent.command("stop")["ended"] == [wakeup, f"{cron}, until a prompt wakes the agent"]

    agent.say("@@say back@@")
    assert agent.command("info")["awake"] == [cron]
    agent.say(tool("CronList"))
    listed = agent.mux.events(CHAT, "tool_call_update")[-1]["data"]["params"]["update"]["rawOutput"]
    [job] = re.findall(r"(\w+) \S+ Every hour", listed)
    agent.say(tool("CronDelete", id=job))
    assert agent.command("stop")["ended"] == []


@pytest.mark.thorough
@only("claude")
def test_claudes_timer_fires_after_the_idle_limit(agent):
    start(agent)
    agent.say(tool("ScheduleWakeup", delaySeconds=60, reason="the build", prompt="@@say woke@@", noop=False))
    with agent.mux.client.attach(CHAT) as stream:
        while not any(event["kind"] == "turn_ended" for event in stream.read(200)):
            assert agent.command("info")["status"] != "asleep"
    turn = agent.turns()[-1]
    assert (turn["own"], turn["reply"]) == (True, "mock says WOKE")
    agent.mux.until_status(CHAT, "asleep")


@pytest.mark.thorough
@only("copilot")
def test_copilots_timers_keep_it_awake_and_fire(agent):
    start(agent)
    agent.say("@@say hello@@")
    agent.say("/after 15s @@say woke@@")
    [timer] = agent.command("info")["awake"]
    assert timer.startswith("a timer for ")
    agent.mux.until(CHAT, "agent_message_chunk", "WOKE")
    assert agent.turns()[-1]["own"] and len(agent.mux.events(CHAT, "agent_started")) == 1
    agent.say("/every 1h look")
    assert "a timer (every 1h)" in agent.command("stop")["ended"]


@pytest.mark.thorough
@only("qwen")
def test_qwens_timer_keeps_it_awake_until_it_is_deleted(agent):
    start(agent)
    yearly = {"cron": "0 0 1 7 *", "prompt": "look"}
    agent.say("@@tool tool_call " + json.dumps({"name": "cron_create", "arguments": yearly}) + "@@")
    assert awake_past_the_limit(agent) == ["a timer (0 0 1 7 *)"]
    [job] = re.findall(r"recurring job (\w+)", json.dumps(agent.model.requests[-1].history[-1]))
    agent.say("@@tool tool_call " + json.dumps({"name": "cron_delete", "arguments": {"id": job}}) + "@@")
    agent.mux.until_status(CHAT, "asleep")


@pytest.mark.thorough
@only("qwen")
def test_qwens_one_shot_timer_keeps_it_awake_only_until_it_has_fired(agent):
    start(agent)
    due = time.localtime(time.time() + 75)
    once = {"cron": f"{due.tm_min} {due.tm_hour} * * *", "prompt": "@@say fired@@", "recurring": False}
    agent.say(tool("tool_call", name="cron_create", arguments=once))
    assert agent.command("info")["awake"] == [time.strftime("a timer for %b %d at %H:%M %Z", due)]
    with agent.mux.client.attach(CHAT) as stream:
        while agent.mux.client.info(CHAT)["status"] != "asleep":
            assert stream.read(150), "it stayed awake"
    assert "mock says FIRED" in agent.mux.run("history", CHAT).stdout


@only("codex")
def test_codex_stays_awake_while_its_subagent_works(agent):
    start(agent)
    agent.say(tool("collaboration.spawn_agent", task_name="kid", message="@@hold on@@", fork_turns="none"))
    assert awake_past_the_limit(agent) == ["the subagent kid"]
    agent.model.gate.set()
    agent.mux.until_status(CHAT, "asleep")
    assert [turn["own"] for turn in agent.turns()] == [False]


@only("codex")
def test_cancel_stops_codexs_subagent_while_the_chat_is_idle(agent):
    agent.start("--policy", "approve-all")
    agent.say(tool("collaboration.spawn_agent", task_name="kid", message="@@hold on@@", fork_turns="none"))
    eventually(agent.mux, lambda: agent.mux.client.info(CHAT).get("subagents") == 1)
    assert agent.command("cancel")["status"] == "asleep"
    assert "the subagent kid" in agent.mux.run("history", CHAT).stdout
    assert agent.say("@@say next@@") == "mock says NEXT"
    chat = agent.command("info")
    assert chat["memory"] == "native" and "subagents" not in chat


@pytest.mark.skipif(not shutil.which("tmux"), reason="tmux is not installed")
@only("claude")
def test_stop_names_what_the_person_ran_in_the_agents_tmux(agent):
    start(agent)
    tmux = ["tmux", "-S", f"{agent.home}/tmux"]
    agent.say(f"@@shell {' '.join(tmux)} new-session -d sleep 1001@@")
    subprocess.run([*tmux, "new-session", "-d", "sleep", "1002"], env=agent.mux.env, check=True)
    eventually(agent.mux, lambda: "the command sleep 1002" in agent.mux.client.info(CHAT).get("awake", ()))
    said = agent.mux.run("stop", CHAT).stdout
    assert "sleep 1001" in said and "sleep 1002" in said and "tmux" in said
    assert "sleep 1002" in agent.mux.run("history", CHAT).stdout


@pytest.mark.thorough
@only("kimi", "opencode2")
def test_its_own_helpers_do_not_keep_it_awake_and_its_jobs_do(agent):
    start(agent)
    os.mkfifo(agent.folder / "job")
    agent.say("@@shell nohup cat job >/dev/null 2>&1 &@@")
    assert awake_past_the_limit(agent) == ["the command cat job"]
    (agent.folder / "job").write_text("")
    agent.mux.until_status(CHAT, "asleep")
