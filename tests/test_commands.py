"""The command line's contract: its JSON keys, exit codes and everyday behaviour."""

import base64
import itertools
import json
import shlex
import signal
import subprocess
import sys

import pytest

from acpmux.cli import main
from tests.mux import ACPMUX

CHAT_KEYS = {"sessionId", "name", "machine", "cwd", "agent", "status", "policy", "spawnedBy", "startedBy", "held"}
CHAT_KEYS |= {"queued", "draft", "memory", "tags", "lastSeq"}
NAMES = [name for _, names in main.TOPICS.values() for name in names]


def test_new_info_and_ls_describe_a_chat(mux):
    made = mux.json("new", "-m", "Scripted/Large", "-n", "fix", "--policy", "APPROVE-READS", "--tag", "k=v=w")
    assert made.keys() >= CHAT_KEYS
    assert (made["status"], made["model"], made["policy"]) == ("idle", "large", "approve-reads")
    assert (made["tags"], made["cwd"]) == ({"k": "v=w"}, str(mux.folder))
    assert json.loads(mux.run("info", "fix", "--json").stdout) == made | {"resumeCommand": None}
    assert [chat["name"] for chat in mux.json("ls", "--tag", "k=v=w")["sessions"]] == ["fix"]
    assert mux.json("ls", "--tag", "k=other")["sessions"] == []
    assert mux.run("ls").stdout.splitlines()[1].split()[:3] == ["fix", "idle", "scripted"]
    assert "large (or small)" in mux.run("info", "fix").stdout


def test_a_chat_is_found_by_name_id_or_prefix(mux):
    chat_id = mux.json("new", "-n", "Fix")["sessionId"]
    for reference in ("fix", chat_id, chat_id[:6].upper()):
        assert mux.client.info(reference)["sessionId"] == chat_id
    for reference in ("other", chat_id[0], "@", ""):
        assert mux.error("info", reference, code=4)["reason"] == "chat.not_found"


def test_run_prints_the_reply_and_leaves_a_chat_to_go_on_with(mux):
    assert mux.run("run", "-q", "one").stdout == "You said: one\n"
    sent = mux.json("send", "scripted-1", "@@recall@@")
    assert (sent["reply"], sent["stopReason"]) == ("one", "end_turn")
    assert mux.run("last", "scripted-1").stdout == "one\n"
    turns = mux.json("history", "scripted-1")["turns"]
    assert [(turn["prompt"], turn["reply"], turn["status"]) for turn in turns] == [
        ("one", "You said: one", "completed"),
        ("@@recall@@", "one", "completed"),
    ]
    assert [turn["promptId"] for turn in mux.json("history", "scripted-1", "-n", "1")["turns"]] == [sent["promptId"]]


def test_send_streams_the_reply_on_stdout_and_tool_calls_on_stderr(mux):
    mux.new(policy="approve-all")
    done = mux.run("send", "a", "@@say Before.@@ @@edit f x@@ @@say After.@@")
    assert (done.stdout, done.stderr) == ("Before.\n\nAfter.\n", "● Write f\n")
    quiet = mux.run("send", "a", "-q", "@@say Before.@@ @@edit f x@@ @@say After.@@")
    assert (quiet.stdout, quiet.stderr) == (done.stdout, "")
    assert mux.run("last", "a").stdout == done.stdout
    both = subprocess.check_output(
        [ACPMUX, "send", "a", "@@say Before.@@ @@edit f x@@"], stderr=subprocess.STDOUT, env=mux.env
    )
    assert both.decode() == "Before.\n● Write f\n"


def test_text_comes_from_stdin_as_people_save_it_or_after_two_dashes(mux):
    mux.new()
    mux.run("send", "a", "-", input="\ufeffone\r\n\rtwo é\r\n")
    assert mux.run("send", "a", "-q", "--", "--json").stdout == "You said: --json\n"
    assert mux.prompts_received() == ["one\n\ntwo é", "--json"]
    assert "not UTF-8" in mux.error("send", "a", "-", input=b"caf\xe9")["message"]
    assert "empty" in mux.error("send", "a", "-", input=" \n")["message"]


def test_a_prompt_id_runs_once_and_gives_the_same_reply_again(mux):
    mux.new()
    first = mux.json("send", "a", "one", "--prompt-id", "p")
    mux.say("a", "two")
    mux.kill_daemon()
    assert mux.json("send", "a", "other words", "--prompt-id", "p") == first
    assert mux.prompts_received() == ["one", "two"]


def test_attachments_reach_the_agent_and_are_checked_against_it(mux):
    (mux.folder / "shot.PNG").write_bytes(b"\x89PNG")
    (mux.folder / "my notes.txt").write_text("x")
    sent = mux.json("run", "@@report@@", "--attach", "shot.PNG", "--attach", "my notes.txt")
    *_, image, link = json.loads(sent["reply"])["prompt"]
    assert (image["mimeType"], base64.b64decode(image["data"])) == ("image/png", b"\x89PNG")
    assert link["uri"] == (mux.folder / "my notes.txt").as_uri()
    mux.configure("", "--text-only")
    assert "does not take image" in mux.error("run", "look", "--attach", "shot.PNG")["message"]
    assert "gone.png" in mux.error("run", "look", "--attach", "gone.png")["message"]


def test_the_queue_is_listed_edited_and_run_in_order(mux):
    mux.new()
    mux.client.submit("a", "@@gate gate@@")
    ids = [mux.json("send", "a", "--no-wait", text)["promptId"] for text in ("one", "two", "three")]
    mux.run("queue", "a", "--remove", ids[1])
    assert [each["prompt"] for each in mux.json("queue", "a", "--move", ids[2], "1")["queue"]] == ["three", "one"]
    assert "it is removed" in mux.error("queue", "a", "--remove", ids[1])["message"]
    assert "running (2 queued)" in mux.run("ls").stdout
    mux.open_gate()
    mux.run("wait", "a")
    assert mux.prompts_received()[1:] == ["three", "one"]


def test_a_removed_prompt_says_that_it_never_ran_each_time_it_is_sent(mux):
    mux.new()
    mux.client.submit("a", "@@sleep@@")
    sending = mux.spawn("send", "a", "two", "--prompt-id", "p", "--json")
    mux.until("a", "prompt_queued", '"p"')
    mux.client.dequeue("a", "p")
    assert (json.loads(sending.stderr.read())["error"]["reason"], sending.wait()) == ("prompt.removed", 1)
    for flags in ([], ["--no-wait"]):
        assert "never ran" in mux.run("send", "a", "two", "--prompt-id", "p", *flags, code=1).stderr


def test_a_wrong_id_leaves_the_whole_queue_as_it_was(mux):
    mux.client.submit(mux.new(), "@@sleep@@")
    mux.client.submit("a", "two", prompt_id="p")
    assert "wrong" in mux.error("queue", "a", "--remove", "p", "--remove", "wrong")["message"]
    assert "wrong" in mux.error("queue", "a", "--remove", "p", "--move", "wrong", "1")["message"]
    assert mux.client.info("a")["queued"] == 1
    assert mux.json("queue", "a", "--remove", "p", "--remove", "p")["queue"] == []


def test_draft_tags_and_name_are_stored(mux):
    mux.new()
    mux.new("b")
    mux.run("draft", "a", "half a thought")
    mux.run("tag", "a", "x=1", "y=2")
    mux.run("tag", "a", "--remove", "x")
    assert mux.error("rename", "a", "B")["reason"] == mux.error("new", "-n", "b")["reason"] == "name_taken"
    mux.run("rename", "a", "c")
    mux.kill_daemon()
    assert (mux.run("draft", "c").stdout, mux.run("tag", "c").stdout) == ("half a thought\n", "y=2\n")
    assert mux.json("draft", "c", "")["draft"] == ""


def test_set_changes_the_agents_settings_and_names_the_choices(mux):
    mux.new()
    mux.run("set", "a", "Mode=AUTO", "model=large", "fast=yes")
    report = mux.report("a")
    assert (report["mode"], report["model"], report["fast"]) == ("auto", "large", True)
    assert "small, large" in mux.error("set", "a", "model=xxl")["message"]
    assert "Did you mean mode?" in mux.error("set", "a", "mdoe=ask")["message"]
    assert "Did you mean large?" in mux.error("new", "-m", "scripted/larg")["message"]
    assert len(mux.client.chats()) == 1


def test_wait_tells_done_from_blocked_and_from_too_long(mux):
    mux.new(tags={"set": "1"})
    mux.new("b")
    mux.client.submit("a", "@@gate gate@@ @@edit f x@@")
    assert mux.error("wait", "--timeout", "0.05", code=3)["reason"] == "timeout"
    mux.run("wait", "b")
    mux.open_gate()
    assert "acpmux pending a" in mux.run("wait", "--tag", "set=1", code=5).stdout
    mux.client.allow("a")
    assert [chat["status"] for chat in mux.json("wait")["sessions"]] == ["idle", "idle"]


def test_a_timeout_or_ctrl_c_leaves_the_turn_running(mux):
    mux.new()
    assert mux.error("send", "a", "@@gate gate@@", "--timeout", "0.05", code=3)["reason"] == "timeout"
    sending = mux.spawn("send", "a", "@@say two@@")
    assert b"queued" in sending.stderr.readline()
    sending.send_signal(signal.SIGINT)
    assert sending.wait() == 130
    mux.open_gate()
    mux.settle()
    assert [turn["status"] for turn in mux.client.history("a")] == ["completed", "completed"]


_CTRL_C_TWICE = """
import signal, acpmux.__main__, acpmux.cli.main
def command(*_):
    try:
        signal.raise_signal(signal.SIGINT)
    finally:
        signal.raise_signal(signal.SIGINT)
        print("cleaned up", flush=True)
acpmux.cli.main.run = command
signal.signal(signal.SIGINT, signal.default_int_handler)
acpmux.__main__.main()
"""


def test_a_quick_second_ctrl_c_cuts_no_clean_up_short_and_prints_no_traceback():
    done = subprocess.run([sys.executable, "-c", _CTRL_C_TWICE], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, "cleaned up\n", "")


def test_stop_cancels_and_keeps_the_queue_for_resume(mux):
    mux.new()
    mux.client.submit("a", "@@say on@@ @@sleep@@")
    mux.until("a", "agent_message_chunk")
    sending = mux.spawn("send", "a", "two", "--prompt-id", "p")
    mux.until("a", "prompt_queued", '"p"')
    stopped = mux.json("stop", "a")
    assert (stopped["status"], stopped["queued"], sending.wait()) == ("closed", 1, 5)
    mux.run("wait", "a", code=5)
    mux.run("resume", "a")
    mux.run("wait", "a")
    assert [turn["status"] for turn in mux.client.history("a")] == ["cancelled", "completed"]


def test_rm_ends_the_agent_and_its_followers_and_frees_the_name(mux):
    mux.new()
    following = mux.spawn("log", "a", "-f")
    following.stdout.readline()
    mux.run("rm", "a")
    assert following.wait() == 4
    assert mux.processes() == [mux.daemon()]
    assert mux.client.history(mux.new("a")) == []


def test_the_log_is_numbered_and_keeps_unknown_fields(mux):
    mux.new()
    mux.say("a", '@@update {"sessionUpdate": "plan", "entries": [], "novel": null}@@')
    events = mux.json("log", "a")["events"]
    assert [event["seq"] for event in events] == list(range(1, mux.client.info("a")["lastSeq"] + 1))
    (plan,) = (event for event in events if event["kind"] == "plan")
    assert plan["data"]["params"]["update"] == {"sessionUpdate": "plan", "entries": [], "novel": None}
    assert mux.json("log", "a", "--since", plan["seq"])["events"] == events[plan["seq"] :]


def test_attach_without_a_terminal_shows_the_tail_and_sends_its_input(mux):
    mux.new()
    mux.say("a", "one")
    shown = mux.run("attach", "--plain", "a", input="two\nthree\n").stdout
    assert [line for line in shown.splitlines() if "said" in line] == [
        f"You said: {n}" for n in ("one", "two", "three")
    ]


@pytest.mark.parametrize(
    ("line", "code", "named"),
    [
        ("sned a x", 2, "Did you mean send?"),
        ("send a", 2, "TEXT"),
        ("list", 2, "Did you mean ls?"),
        ("send c hello world", 2, 'in quotes, as "hello world"'),
        ("history a -n 0", 2, "from 1"),
        ("log a --since 99999999999999999999", 2, "12 digits"),
        ("send a x --prompt-id ''", 2, "1 to 255"),
        ("run x --prompt-id 'a b'", 2, "no spaces"),
        ("queue a --move '' 1", 2, "1 to 255"),
        ("wait --tag batch=typo", 4, "batch=typo"),
        ("ls --tag x", 2, "KEY=VALUE"),
        ("wait --timeout nan", 2, "seconds"),
        ("new --policy yolo", 2, "approve-all"),
        ("new -m cluade", 1, "Did you mean claude?"),
        ("new --cwd nowhere", 1, "No such folder"),
        ("new -n 'a b'", 1, "A name is"),
        ("new -n ''", 1, "A name is"),
    ],
)
def test_bad_input_is_named(mux, line, code, named):
    error = mux.error(*shlex.split(line), code=code)
    assert error.keys() >= {"reason", "message", "retryable"}
    assert named in error["message"]


@pytest.mark.parametrize("name", NAMES)
def test_each_commands_help_has_examples_that_parse(name):
    command = main.find(name)
    examples = command.parser().format_help().partition("examples:\n")[2].splitlines()
    calls = [shlex.split(line.partition(" < ")[0]) for line in examples]
    assert any(name in words for words in calls)
    for words in calls:
        call = list(itertools.takewhile(lambda word: word not in ("|", "&&"), words[words.index(name) + 1 :]))
        command.parse(call)


def test_a_common_command_imports_nothing_heavy(mux):
    mux.new()
    imported = mux.run("send", "-q", "a", "x", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    modules = {line.rpartition("|")[2].strip() for line in imported.splitlines()}
    assert "acpmux.cli.conversation.live" in modules
    assert modules.isdisjoint({"asyncio", "msgspec", "psutil", "sqlite3", "subprocess", "dataclasses"})
    assert modules.isdisjoint({"prompt_toolkit", "hashlib", "difflib", "threading", "termios"})
