"""What a script learns from a command is true: its exit code, its output, and what a retry does."""

import json
import os
import subprocess
from contextlib import closing
from types import SimpleNamespace

from acpmux.cli.conversation import live
from acpmux.client.channel import deadline_in
from acpmux.client.stream import EventStream
from tests.machines.far import Far
from tests.mux import ACPMUX, PATIENCE


def shell(mux, line, **streams):
    options = {"env": mux.env, "stderr": subprocess.PIPE, "text": True, "timeout": PATIENCE}
    done = subprocess.run(f"exec {ACPMUX} {line}", shell=True, **options, **streams)
    return done.returncode, done.stderr


def test_a_closed_pipe_is_exit_141_and_no_noise(mux):
    mux.new()
    mux.run("send", "a", "@@error 1@@", code=1)
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing) as closed:
        for line in ("wait a", "ls", "ls --help", "send a hello"):
            assert shell(mux, line, stdout=closed) == (141, ""), line
        assert shell(mux, "info nobody 2>&1", stdout=closed) == (4, "")


def test_output_that_cannot_be_written_is_an_error_in_one_line(mux):
    mux.new()
    for line in ["ls >&-", *(["ls >/dev/full"] if os.path.exists("/dev/full") else [])]:
        code, said = shell(mux, line)
        assert (code, said.count("\n"), said.endswith(": the output\n")) == (1, 1, True), said
    assert shell(mux, "draft a x <&- >&- 2>&-") == (0, "")


def test_run_with_a_prompt_id_finds_its_chat_again_in_the_same_folder_only(mux):
    first = mux.json("run", "--prompt-id", "R1", "-n", "job", "x")
    assert mux.json("run", "--prompt-id", "R1", "-n", "job", "x", "--cwd", ".") == first
    assert mux.prompts_received() == ["x"]
    assert mux.json("run", "--prompt-id", "R1", "x", "--cwd", mux.root)["sessionId"] != first["sessionId"]


def test_the_timeout_of_run_counts_the_start(mux):
    mux.configure("", "--silent")
    assert "prompt was not sent" in mux.error("run", "x", "--timeout", "0.1", code=3)["message"]


def test_the_timeout_of_send_counts_the_wait_for_an_unreachable_machine(mux, tmp_path_factory):
    with closing(Far(tmp_path_factory.mktemp("far"), mux)) as far:
        far.add()
        chat = far.start()
        far.hang()
        error = mux.error("send", chat, "x", "--timeout", "0.1", code=3)
        assert f"--prompt-id {error['promptId']}" in error["message"]
        assert far.client.history("a") == []


def test_a_turn_that_ended_early_is_marked(mux):
    mux.new()
    for reason in ("end_turn", "max_tokens", "refusal"):
        mux.say("a", f"@@say half@@ @@end {reason}@@")
    marks = [line for line in mux.run("history", "a").stdout.splitlines() if line.startswith("[")]
    assert marks == ["[ended early: max_tokens]", "[ended early: refusal]"]
    last = mux.run("last", "a")
    assert (last.stdout, last.stderr) == ("half\n", "[ended early: refusal]\n")


def test_piped_attach_fails_only_for_a_turn_of_its_own(mux):
    assert "scripted error" in mux.run("attach", mux.new(), input="@@error 1@@\n", code=1).stderr
    mux.run("attach", "a")
    mux.run("attach", "a", input="fine\n")


def test_wait_with_no_chat_at_all_says_so_and_succeeds(mux):
    assert "no chat" in mux.run("wait").stderr


def test_a_new_message_id_starts_a_paragraph(mux):
    def chunk(message, text):
        fields = {
            "sessionUpdate": "agent_message_chunk",
            "messageId": message,
            "content": {"type": "text", "text": text},
        }
        return f"@@update {json.dumps(fields)}@@"

    prompt = chunk("1", "fir") + chunk(None, "s") + chunk("1", "t.") + chunk("2", "") + chunk("2", "Second.")
    assert mux.run("send", mux.new(), prompt).stdout == mux.run("last", "a").stdout == "first.\n\nSecond.\n"


def test_a_refused_first_prompt_frees_the_name_and_a_quiet_detached_run_prints_it(mux):
    mux.configure("", "--text-only")
    (mux.folder / "i.png").write_bytes(b"\x89PNG")
    assert "does not take image" in mux.error("run", "-n", "a", "look", "--attach", "i.png")["message"]
    assert mux.run("run", "-n", "a", "-q", "-d", "look").stdout == "a\n"


def test_send_says_that_the_agent_is_silent_at_doubling_intervals(mux, monkeypatch, capsys):
    waits, real_read = [], EventStream.read

    def read(stream, timeout, wake):
        """Once the turn is at its gate, two waits run out at once."""
        if stream.cursor >= at_gate and len(waits) < 2:
            waits.append(timeout)
            return []
        if waits:
            mux.open_gate()
        return real_read(stream, timeout, wake)

    accepted = mux.client.submit(mux.new(), "@@say on@@ @@gate gate@@")
    at_gate = mux.until("a", "agent_message_chunk")["seq"]
    monkeypatch.setattr(live, "time", SimpleNamespace(monotonic=lambda: sum(waits)))
    monkeypatch.setattr(EventStream, "read", read)
    live.follow_turn(mux.client, accepted, deadline_in(PATIENCE), stream=False, quiet=False)
    assert capsys.readouterr().err.splitlines() == [f"· the agent has been silent for {span}" for span in ("30s", "1m")]
