"""Agents that misbehave in the ways that have broken other tools."""

import json
import os
import shlex
import signal
import sys
import time

import psutil
import pytest

from acpmux.cli.output import describe
from acpmux.testing import agent_command
from acpmux.wire import limits
from tests.mux import is_alive


@pytest.mark.parametrize("size", [70_000, 20_000_000])
def test_a_large_frame_arrives_whole_in_both_directions(mux, size):
    mux.new()
    assert mux.say("a", f"@@big {size}@@") == "x" * size
    assert mux.say("a", "y" * size + "@@say read@@") == "read"
    assert len(mux.prompts_received()[-1]) > size


def test_a_frame_past_the_limit_fails_by_name_and_the_next_parses(mux):
    mux.new()
    done = mux.run("send", "a", f"@@say one @@ @@big {limits.FRAME_BYTES}@@ @@say two@@", "-q", code=1)
    assert "is lost" in done.stderr and "limit of 64 MiB" in done.stderr
    error = mux.error("send", "a", "@@big 70000000@@")
    assert (error["reason"], error["reply"]) == ("limit.frame", "")
    assert "one two\n[failed] Part of the reply of scripted is lost" in mux.run("history", "a").stdout
    assert mux.error("send", "a", "-", input=b"x" * (limits.FRAME_BYTES + 1))["reason"] == "limit.frame"
    assert sum(file.stat().st_size for file in mux.home.glob("keepers/*/out.*")) < 9 << 20


def test_other_output_that_is_skipped_is_named_in_each_turn_that_loses_some(mux):
    deep = {"sessionUpdate": "tool_call", "rawInput": json.loads("[" * limits.JSON_DEPTH + "]" * limits.JSON_DEPTH)}
    mux.new()
    for script in (f"@@update {json.dumps(deep)}@@", *['@@stdout {"jsonrpc": "2.0", "method": "sess@@'] * 2):
        assert mux.say("a", f"{script} @@say fine@@") == "fine"
    assert [len(turn["notes"]) for turn in mux.client.history("a")] == [1, 1, 1]
    assert "! A frame is nested past the limit" in mux.run("history", "a").stdout


def test_lines_that_are_not_acp_are_logged_and_skipped(mux):
    mux.configure("", "--banner")
    mux.new()
    odd = ["Update available", "", "42", "[]", '{"id": {}}', '{"method": "session/update", "params": 1}']
    assert mux.say("a", "".join(f"@@stdout {line}@@" for line in odd) + "@@say fine@@") == "fine"
    noise = [event["data"]["text"] for event in mux.events("a", "agent_noise")]
    assert noise == ["Scripted agent 1.0, not a model", "", "42", *odd[:-1]]


def test_an_agent_cannot_forge_the_daemons_own_events(mux):
    mux.new()
    assert mux.say("a", '@@update {"sessionUpdate": "turn_ended"}@@ @@say fine@@') == "fine"
    assert len(mux.events("a", "turn_ended")) == 1


def test_a_banner_is_shown_when_no_handshake_comes(mux):
    mux.configure(
        "start_timeout_seconds = 1", tables='[agents.mute]\ncommand = ["sh", "-c", "echo Welcome; cat >&2; true"]'
    )
    error = mux.error("new", "-m", "mute")
    assert error["reason"] == "agent.silent"
    assert "Welcome" in error["message"] and "start_timeout_seconds" in error["message"]
    assert mux.client.chats() == []


def test_a_megabyte_on_stderr_does_not_stall_and_its_tail_is_shown_after_a_crash(mux):
    mux.new()
    assert mux.say("a", "@@stderr 1100000 first@@ @@say fine@@") == "fine"
    assert sum(file.stat().st_size for file in mux.home.glob("keepers/*/err*")) < 1 << 20
    error = mux.error("send", "a", "@@stderr 1100000 the last words@@ @@crash 7@@")
    assert "status 7" in error["message"] and error["message"].endswith("the last words")


def test_a_turn_whose_agent_died_is_never_replayed_and_the_queue_waits(mux):
    mux.new()
    mux.client.submit("a", "@@say half@@ @@gate gate@@ @@crash@@")
    mux.client.submit("a", "two")
    mux.open_gate()
    assert "outcome is unknown" in mux.run("wait", "a", code=5).stdout
    mux.client.resume("a")
    mux.settle()
    turns = mux.client.history("a")
    assert [(turn["status"], turn["reply"]) for turn in turns] == [
        ("outcome_unknown", "half"),
        ("completed", "You said: two"),
    ]
    assert len(mux.prompts_received()) == 2


def test_a_killed_keeper_ends_the_turn_and_its_agent(mux):
    mux.new()
    mux.client.submit("a", "@@say on@@ @@sleep@@")
    mux.until("a", "agent_message_chunk")
    agent = psutil.Process(mux.client.info("a")["agentPid"])
    agent.suspend()  # so that it cannot leave by itself
    agent.parent().kill()
    assert mux.until("a", "turn_ended")["data"]["status"] == "outcome_unknown"
    assert not is_alive(agent)
    assert mux.say("a", "@@say back@@") == "back"


def test_odd_characters_survive_a_restart_and_a_split_emoji_is_whole(mux):
    mux.new()
    prompt = r'@@chunk "a\u2028b\u0000c\udc00d\ud83d"@@ @@chunk "\ude00"@@' + "\x00\u2028\ud800"
    expected = "a\u2028b\x00c\ufffdd😀"
    assert mux.say("a", prompt) == expected
    mux.client.set_draft("a", "\ud83d\x00")
    mux.client.tag("a", {"\ud83d": "\ud83d"})
    mux.run("daemon", "restart")
    assert mux.json("history", "a")["turns"][0]["reply"] == expected
    assert mux.client.info("a")["draft"] == "\ud83d\x00"
    for command in (["last"], ["history"], ["attach", "--plain"]):
        assert "d😀" in mux.run(*command, "a").stdout
    assert r"\udc00" in mux.run("log", "a", "--json").stdout
    assert mux.run("log", "a").stdout and mux.run("info", "a").stdout


def test_bytes_that_are_not_utf8_do_not_break_a_follower(mux):
    mux.new()
    frame = {"method": "session/update", "params": {"sessionId": mux.client.info("a")["agentSessionId"]}}
    frame["params"]["update"] = {"sessionUpdate": "agent_message_chunk", "content": {"text": "caf?"}}
    (mux.folder / "frame").write_bytes(json.dumps(frame).encode().replace(b"?", b"\xe9") + b"\r\n")
    assert mux.say("a", "@@bytes frame@@") == "caf\ufffd"


def test_an_agent_that_ignores_cancel_is_restarted_alone_and_its_queue_is_kept(mux):
    mux.configure("cancel_grace_seconds = 0.2")
    deaf, other = (mux.report(mux.new(name))["pid"] for name in "ab")
    mux.client.submit("a", "@@deaf@@ @@say on@@ @@sleep@@")
    mux.client.submit("a", "@@report@@")
    mux.until("a", "agent_message_chunk", '"on"')
    mux.run("cancel", "a")
    mux.settle()
    _, cancelled, queued = mux.client.history("a")
    assert (cancelled["status"], queued["status"]) == ("cancelled", "completed")
    assert json.loads(queued["reply"])["pid"] != deaf
    assert mux.report("b")["pid"] == other


def test_an_agent_that_crashes_at_every_start_is_tried_three_times(mux):
    mux.new()
    mux.client.stop("a")
    mux.configure("", "--crash")
    error = mux.error("send", "a", "kept")
    assert error["reason"] == "agent.crashed"
    assert "scripted crash at start" in error["message"] and "acpmux resume a" in error["message"]
    assert (len(mux.events("a", "agent_ended")), mux.client.info("a")["status"]) == (1 + 3, "failed")
    mux.configure()
    mux.client.resume("a")
    mux.settle()
    assert mux.prompts_received() == ["kept"]


def test_silence_is_shown(mux):
    mux.new()
    mux.client.submit("a", "@@sleep@@")
    chat = mux.client.info("a")
    assert describe.status(chat | {"activeAt": time.time()}) == "running"
    assert describe.status(chat | {"activeAt": time.time() - 200}) == "running (silent 3m)"
    mux.client.rename("a", "b")
    assert mux.client.info("b")["activeAt"] == chat["activeAt"]


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        ("@@error 429@@", "agent.rate_limited"),
        ("@@error -32603@@", "agent.error"),
        ("@@error -32000@@", "agent.login_required"),
        ("@@soft_error last status: 429 Too Many Requests@@", "agent.rate_limited"),
    ],
)
def test_a_model_error_fails_the_turn_and_pauses_the_queue(mux, failure, reason):
    mux.new()
    sending = mux.spawn("send", "a", f"@@gate gate@@ {failure}", "--json")
    mux.until("a", "turn_started")
    mux.client.submit("a", "two")
    mux.open_gate()
    assert (json.loads(sending.stderr.read())["error"]["reason"], sending.wait()) == (reason, 1)
    mux.kill_daemon()
    chat = mux.json("wait", "a", code=5)["sessions"][0]
    assert (chat["status"], chat["queued"], chat["error"]["reason"]) == ("failed", 1, reason)
    mux.say("a", "three")
    assert [turn["status"] for turn in mux.client.history("a")] == ["failed", "completed", "completed"]


def test_stop_ends_a_stubborn_grandchild_and_touches_no_other_chat(mux):
    wrapper = mux.folder / "wrapper"
    stubborn = (
        "import os, signal; signal.signal(15, signal.SIG_IGN); os.setsid(); os.fork() and os._exit(0); signal.pause()"
    )
    wrapper.write_text(f"#!/bin/sh\n{shlex.join([sys.executable, '-c', stubborn])}\n{shlex.join(agent_command())}\n")
    wrapper.chmod(0o755)
    mux.configure(tables='[agents.wrapped]\ncommand = ["./wrapper"]')
    mux.new("other", agent="wrapped")
    others = set(mux.processes())
    mux.new(agent="wrapped")
    assert len(set(mux.processes()) - others) == 4  # keeper, wrapper, agent and grandchild
    mux.kill_daemon()
    mux.run("stop", "a")
    assert len(others - set(mux.processes())) == 1  # the daemon that was killed
    assert set(mux.processes()) - others == {mux.daemon()}


def test_an_idle_agent_that_dies_is_noted_and_wakes_with_the_next_prompt(mux):
    mux.new()
    os.kill(mux.report("a")["pid"], signal.SIGKILL)
    assert "signal 9" in mux.until("a", "note")["data"]["message"]
    assert mux.client.info("a")["status"] == "asleep"
    assert mux.say("a", "@@recall@@") == "@@report@@"


def test_noise_with_no_newline_before_a_frame_is_reported_and_never_hangs_the_turn(mux):
    (mux.folder / "noise").write_text("progress...")
    sent = mux.run("send", mux.new(), "@@bytes noise@@ @@say lost@@ @@say kept@@ @@bytes noise@@")
    assert sent.stdout == "kept\n" and "before a frame" in sent.stderr
    assert "lost" in mux.events("a", "agent_noise")[0]["data"]["text"]


def test_an_agent_that_closes_its_output_is_ended(mux):
    # The shell that is left reads its input to the end, as an agent does.
    script = f"{shlex.join(agent_command())}; exec >&-; cat >/dev/null"
    mux.configure(tables=f"[agents.mute]\ncommand = {json.dumps(['sh', '-c', script])}")
    assert mux.error("send", mux.new(agent="mute"), "@@crash@@")["reason"] == "agent.crashed"


def test_a_quota_update_with_no_meters_does_not_erase_the_reset_time(mux):
    def update(meters):
        frame = {"jsonrpc": "2.0", "method": "quota/status_update", "params": {"pools": [{"meters": meters}]}}
        return f"@@stdout {json.dumps(frame)}@@"

    mux.new()
    full = update([{"status": "exceeded", "resetsAt": "2100-01-01T00:00:00Z"}])
    error = mux.error("send", "a", f"{full} {update([])} @@error 429@@")
    assert (error["reason"], error["resetsAt"]) == ("agent.rate_limited", 4102444800)
