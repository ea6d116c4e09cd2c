"""Turns that the agent begins by itself, and what keeps it awake between turns."""

import json
import os

import pytest

from acpmux.client import AcpmuxError
from acpmux.testing import agent_command
from tests.acp.conftest import editor, editors  # noqa: F401
from tests.attention.test_alerts import here  # noqa: F401
from tests.attention.waiting import eventually
from tests.machines.conftest import far  # noqa: F401
from tests.mail.acting import acting
from tests.test_sleep import DROWSY, outlast_a_sleeper
from tests.views.follower import Follower, Sidebar


def go_on(mux, script, chat="a"):
    """A turn, after which the agent says that it works, and acts out `script`. Returns once that shows."""
    assert mux.say(chat, f"@@say first@@ @@resting@@ @@end@@ @@gate go@@ @@working@@ {script} @@resting@@") == "first"
    mux.open_gate("go")
    mux.until(chat, "turn_started", '"own": true')


def turns(mux, chat="a"):
    return [(turn["own"], turn["reply"], turn["status"]) for turn in mux.client.history(chat)]


def test_it_runs_through_a_daemon_kill_and_its_end_is_unread_and_alerts(mux, here):  # noqa: F811
    go_on(mux, "@@say one @@ @@gate gate@@ @@say two@@", mux.new())
    mux.kill_daemon()
    assert mux.client.info("a")["status"] == "running"
    with pytest.raises(AcpmuxError, match="Timed out"):
        mux.client.wait("a", timeout=0.1)
    mux.open_gate()
    assert mux.settle("a")["sessions"][0]["unread"]
    assert here.commands(1) == ["finished|a finished: one two"]
    assert "first\n\n[The agent went on by itself.]\none two" in mux.run("history", "a").stdout
    rows = Follower(mux, "a").rows()
    assert [row["kind"] for row in rows] == ["prompt", "reply", "end", "note", "reply", "end"]


def test_it_asks_and_a_prompt_waits_for_it_and_a_cancel_ends_it(mux):
    go_on(mux, "@@shell printf ran@@ @@sleep@@", mux.new())
    mux.until_status("a", "waiting")
    assert mux.client.submit("a", "@@say next@@")["ahead"] == 1
    mux.client.allow("a")
    mux.until("a", "agent_message_chunk", "ran")
    mux.client.cancel("a")
    mux.settle("a")
    assert turns(mux)[1:] == [(True, "ran", "cancelled"), (False, "next", "completed")]
    assert len(mux.events("a", "agent_started")) == 1


def test_an_agent_that_gives_no_signs_is_judged_by_its_output_and_silence(mux):
    mux.say(mux.new(), "@@end@@ @@flood 1000000 0.1@@")
    mux.until("a", "turn_started", '"own": true')
    assert mux.client.info("a")["status"] == "running"
    assert mux.client.cancel("a")["status"] == "idle"
    first, own = mux.client.history("a")
    assert first["later"].startswith("0 1 2") and own["status"] == "cancelled"
    assert len(mux.events("a", "agent_started")) == 1


@pytest.mark.faults
@pytest.mark.parametrize("ending", ["silence", "prompt"])
def test_work_with_no_end_sign_ends(mux, ending):
    mux.configure("idle_sleep_seconds = 5" if ending == "silence" else "")
    mux.say(mux.new(), "@@end@@ @@sleep 3@@ @@say woke@@")
    mux.until("a", "agent_message_chunk", "woke")
    mux.kill_daemon()
    if ending == "prompt":
        assert mux.client.send("a", "@@say next@@", timeout=20)["reply"] == "next"
    mux.settle("a")
    assert turns(mux)[1] == (True, "woke", "completed")


def test_an_agent_that_goes_straight_on_after_a_turn_runs_before_it_says_anything(mux):
    mux.say(mux.new(), "@@working@@ @@end@@ @@gate gate@@ @@say more@@ @@resting@@")
    assert mux.client.info("a")["status"] == "running"
    mux.open_gate()
    mux.settle("a")
    assert turns(mux)[1:] == [(True, "more", "completed")]


def test_housekeeping_leaves_the_last_reply_as_it_was(mux):
    go_on(mux, "", mux.new())
    assert not mux.settle("a")["sessions"][0]["unread"]
    assert turns(mux) == turns(mux, mux.json("fork", "a", "-n", "b")["name"]) == [(False, "first", "completed")]


def test_an_editor_is_shown_it_as_no_prompt_of_the_persons(mux, editor):  # noqa: F811
    editor.prompt(editor.new(), "@@resting@@ @@end@@ @@gate go@@ @@working@@ @@say more@@ @@resting@@")
    mux.open_gate("go")
    editor.expect_update("agent_message_chunk", "more")
    assert "went on by itself" in json.dumps(editor.updates())
    assert "user_message_chunk" not in [each["sessionUpdate"] for each in editor.updates()]


def test_a_parent_is_told_of_its_childs_own_turn(mux):
    parent = acting(mux, mux.new("boss"))
    parent.new(name="a", cwd=mux.folder)
    parent.submit("a", "@@resting@@ @@end@@ @@gate go@@ @@working@@ @@say the build passed@@ @@resting@@")
    mux.until("a", "turn_ended")
    mux.open_gate("go")
    notice = mux.until("boss", "message_received", "began by itself")["data"]["message"]
    assert notice["body"].endswith("the build passed")


def test_a_timer_keeps_a_far_chat_awake_and_stop_names_it(mux, far):  # noqa: F811
    far.configure(DROWSY)
    far.add()
    mux.say(far.start(), "@@timer 600@@")
    far.kill_daemon()
    far.run("daemon", "start")
    outlast_a_sleeper(far)
    sidebar = Sidebar(mux)
    sidebar.until(lambda: sidebar["a"]["session"]["status"] == "idle")
    [timer] = sidebar["a"]["session"]["awake"]
    assert timer.startswith("a timer for ") and timer in mux.run("info", "far/a").stdout
    assert timer in mux.run("stop", "far/a").stdout
    assert timer in mux.client.history("far/a")[0]["notes"][0]
    assert "awake" not in mux.client.info("far/a")


@pytest.mark.faults
def test_a_move_takes_it_for_a_turn_and_names_the_timer(mux, far):  # noqa: F811
    far.add()
    go_on(mux, "@@timer 600@@ @@say started@@ @@sleep@@", mux.new())
    assert "is in a turn" in mux.run("move", "a", code=None).stderr
    [timer] = mux.json("move", "a", "--interrupt")["stopped"]
    assert timer.startswith("a timer for ")
    mux.settle("a")
    assert [status for _, _, status in turns(mux)] == ["completed", "cancelled", "completed"]


def test_the_agents_own_helpers_are_no_jobs(mux):
    os.mkfifo(mux.folder / "never")
    helper = f"setsid cat {mux.folder}/never >/dev/null 2>&1 </dev/null &"
    command = ["sh", "-c", f'{helper} exec "$@"', "sh", *agent_command()]
    mux.configure(DROWSY, tables=f"[agents.helped]\ncommand = {json.dumps(command)}")
    relay = f"setsid {mux.paths.bin}/acpmux mcp <>never >/dev/null 2>&1 &"
    mux.say(mux.new(agent="helped"), f"@@run {relay}@@")
    eventually(mux, lambda: mux.client.info("a")["status"] == "asleep")
    assert mux.client.history("a")[0]["notes"] == []
