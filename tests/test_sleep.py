"""Sleep, wake and the agent's memory."""

import itertools
import json
import os
import shutil

import pytest

from acpmux.chats.prompts.prefaces import INTRODUCTION

DROWSY = "idle_sleep_seconds = 0.1"


def outlast_a_sleeper(mux):
    """Let more than the idle time pass, by watching a newer chat fall asleep."""
    mux.until_status(mux.new(f"witness{len(mux.client.chats())}"), "asleep")


def test_an_idle_agent_sleeps_and_wakes_with_its_memory_and_mode(mux):
    mux.configure(DROWSY)
    mux.new()
    mux.client.set("a", {"mode": "auto"})
    mux.say("a", "one")
    mux.until("a", "agent_ended", since=mux.until("a", "turn_ended")["seq"])
    assert mux.processes() == [mux.daemon()]
    assert mux.say("a", "@@recall@@") == "one"
    report = mux.report("a")
    assert (report["mode"], report["session"]["method"]) == ("auto", "session/resume")
    assert mux.client.info("a")["memory"] == "native"


@pytest.mark.parametrize("flags", [[], ["--no-resume"]], ids=["resume", "load"])
def test_two_turns_three_restarts_and_a_third_turn_are_three_turns(mux, flags):
    mux.configure("", *flags)
    mux.new(model="large")
    mux.client.set("a", {"mode": "auto"})
    mux.say("a", "one")
    mux.say("a", "two")
    for _ in range(2):
        mux.client.stop("a")
        mux.client.set("a", {"fast": True})  # starts the agent with no turn
    mux.client.stop("a")
    report = mux.report("a")
    assert (report["mode"], report["model"], report["fast"]) == ("auto", "large", True)
    assert len(mux.events("a", "agent_started")) == 4
    assert len(mux.client.history("a")) == len(mux.events("a", "agent_message_chunk")) == 3


def test_a_mode_that_the_agent_itself_switched_to_is_kept(mux):
    mux.new()
    mux.say("a", '@@update {"sessionUpdate": "current_mode_update", "currentModeId": "auto"}@@')
    mux.client.stop("a")
    assert mux.report("a")["mode"] == "auto"


def test_text_an_edit_and_a_request_after_the_turn_are_shown_and_keep_the_chat_awake(mux):
    mux.new(policy="approve-edits")
    later = "@@gate gate@@ @@say later@@ @@edit f x@@ @@shell touch g; echo ran@@"
    assert mux.say("a", f"@@say now@@ @@resting@@ @@end@@ {later}") == "now"
    before = mux.client.info("a")
    mux.open_gate()
    mux.until_status("a", "waiting")
    assert mux.client.info("a")["activeAt"] > before["activeAt"]
    assert "[after the turn]\nlater" in mux.run("history", "a").stdout
    assert "later\n● Write f" in shown_tail(mux)
    mux.configure(DROWSY)
    mux.kill_daemon()
    outlast_a_sleeper(mux)
    assert (mux.client.info("a")["status"], mux.client.info("a")["agentPid"]) == ("waiting", before["agentPid"])
    mux.client.allow("a")
    mux.until("a", "agent_message_chunk", "ran")
    mux.until_status("a", "asleep")


def shown_tail(mux):
    attached = mux.spawn("attach", "--plain", "a")
    return "".join(itertools.takewhile(lambda line: "acpmux allow" not in line, map(bytes.decode, attached.stdout)))


def test_a_background_job_keeps_the_agent_awake_until_it_ends(mux):
    mux.configure(DROWSY)
    os.mkfifo(mux.folder / "job")
    mux.say(mux.new(), "@@run cat job >/dev/null 2>&1 &@@")
    outlast_a_sleeper(mux)
    assert mux.client.info("a")["awake"] == ["the command cat job"]
    assert "idle (awake for the command cat job)" in mux.run("ls").stdout
    (mux.folder / "job").write_text("")
    mux.until_status("a", "asleep")


def test_an_open_tool_call_keeps_the_agent_awake_across_a_daemon_restart(mux):
    def call(kind, status):
        return f"@@update {json.dumps({'sessionUpdate': kind, 'toolCallId': 't', 'title': 'Job', 'status': status})}@@"

    mux.configure(DROWSY)
    mux.say(
        mux.new(), f"{call('tool_call', 'in_progress')} @@end@@ @@gate gate@@ {call('tool_call_update', 'completed')}"
    )
    mux.kill_daemon()
    outlast_a_sleeper(mux)
    assert mux.client.info("a")["awake"] == ["the tool call Job"]
    mux.open_gate()
    mux.until_status("a", "asleep")


@pytest.mark.parametrize("flags", [[], ["--no-memory"]], ids=["deleted", "cannot load"])
def test_a_chat_that_lost_its_memory_says_so_and_goes_on_from_a_bounded_transcript(mux, flags):
    mux.configure("", *flags)
    mux.new()
    for number in range(30):
        mux.say("a", f"word{number} @@big 10000@@")
    mux.client.stop("a")
    shutil.rmtree(mux.root / "home/.acpmux-scripted")
    done = mux.run("send", "a", "@@report@@")
    recap, _, _ = json.loads(done.stdout)["prompt"]
    assert "word29" in recap["text"] and "word0 " not in recap["text"] and len(recap["text"]) < 45_000
    assert "memory is lost" in done.stderr and "memory: transcript" in mux.run("ls").stdout
    assert "memory is lost" in mux.run("history", "a", "-n", 2).stdout.partition("> @@report@@")[0]
    assert len(mux.report("a")["prompt"]) == 1


def test_a_chat_with_no_turns_has_no_memory_to_lose(mux):
    mux.client.stop(mux.new())
    assert [block["text"] for block in mux.report("a")["prompt"]] == [INTRODUCTION, "@@report@@"]
    assert mux.client.info("a")["memory"] == "native"


def test_a_memory_that_crashes_the_agent_is_given_up_only_on_request(mux):
    mux.configure("", "--crash-on-load")
    mux.say(mux.new(), "one")
    mux.client.stop("a")
    assert "crash while loading" in mux.error("send", "a", "@@report@@")["message"]
    assert mux.client.info("a")["memory"] == "native"
    mux.run("set", "a", "memory=transcript")
    mux.client.resume("a")
    mux.settle()
    assert "You said: one" in mux.client.history("a")[-1]["reply"]


def test_a_missing_folder_is_named_and_the_prompt_is_kept(mux):
    (folder := mux.root / "other").mkdir()
    mux.client.new(name="a", cwd=folder)
    mux.client.stop("a")
    folder.rmdir()
    assert str(folder) in mux.error("send", "a", "one")["message"]
    assert mux.client.info("a")["queued"] == 1


def test_a_cancel_during_a_wake_keeps_the_prompt_from_the_agent(mux):
    mux.say(mux.new(), "one")
    mux.client.stop("a")
    mux.configure("", "--no-resume", "--hold-load", str(mux.folder / "gate"))
    mux.client.submit("a", "two")
    mux.run("cancel", "a")
    mux.open_gate()
    assert mux.say("a", "@@recall@@") == "one"
    assert [(turn["prompt"], turn["status"]) for turn in mux.client.history("a")][1] == ("two", "cancelled")
