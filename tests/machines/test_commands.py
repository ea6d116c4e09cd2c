"""Every command works on another machine's chats, and the lists span all machines."""

import json
import shlex
from contextlib import closing

import pytest

from acpmux.wire import limits
from tests.acp.editor import ALLOW, PERMISSION, Editors
from tests.machines.far import Far
from tests.mux import ACPMUX


def test_each_command_takes_a_chat_on_another_machine(mux, far):
    chat = mux.json("new", "--machine", "FAR", "--cwd", far.folder, "-n", "a", "--tag", "k=v")
    assert (chat["machine"], chat["cwd"], chat["remoteOrigin"]) == ("far", str(far.folder), True)
    assert mux.run("send", "far/a", "hello").stdout == mux.run("last", "a").stdout == "You said: hello\n"
    mux.run("send", "far/a", "--no-wait", "@@edit f x@@ @@question why@@ @@edit g x@@ @@sleep@@")
    queued = [mux.json("send", "far/a", "--no-wait", text)["promptId"] for text in ("two", "three")]
    assert "acpmux pending far/a" in mux.run("wait", code=5).stdout
    assert "acpmux allow far/a" in mux.run("pending").stdout == mux.run("pending", "far/a").stdout
    for answer in (["allow"], ["answer", "colour=red"], ["deny"]):
        mux.run("wait", "far/a", code=5)
        mux.run(answer[0], "far/a", *answer[1:])
    assert [each["prompt"] for each in mux.json("queue", "far/a", "--remove", queued[0])["queue"]] == ["three"]
    mux.run("cancel", "far/a")
    assert [each["status"] for each in mux.json("wait", "--tag", "k=v")["sessions"]] == ["idle"]
    assert [file.name for file in far.folder.iterdir()] == ["f"]
    assert [turn["status"] for turn in mux.json("history", "a")["turns"]] == ["completed", "cancelled", "completed"]
    assert mux.json("log", "far/a")["events"] == far.json("log", "a")["events"]
    assert "You said: four" in mux.run("attach", "--plain", "far/a", input="four\n").stdout
    for words in (["draft", "later"], ["set", "model=large"], ["tag", "x=y"], ["stop"], ["resume"], ["rename", "b"]):
        mux.run(words[0], "far/a", *words[1:])
    (listed,) = mux.json("ls")["sessions"]
    assert listed == far.json("ls")["sessions"][0] | {"machine": "far"}
    assert (listed["name"], listed["draft"], listed["model"], listed["tags"]["x"]) == ("b", "later", "large", "y")
    mux.run("rm", chat["sessionId"][:8])
    assert mux.json("ls")["sessions"] == far.json("ls")["sessions"] == []


def test_what_starts_over_there_shows_here_and_nothing_of_here_shows_there(mux, far):
    mux.new("near")
    far.client.submit(far.new("theirs"), "@@edit f x@@")
    far.until_status("theirs", "waiting")
    assert mux.run("info", "far/theirs").stdout.split()[:2] == ["name", "far/theirs"]
    listed = [(chat["machine"], chat["status"], chat["remoteOrigin"]) for chat in mux.client.chats()]
    assert listed == [("local", "idle", False), ("far", "waiting", False)]
    assert [chat["name"] for chat in far.client.chats()] == ["theirs"]


def test_a_status_is_true_as_soon_as_the_call_that_changed_it_returns(mux, far):
    chat = far.start()
    for _ in range(30):
        mux.client.submit(chat, "@@sleep@@")
        assert mux.client.chats()[0]["status"] == "running"
        mux.client.cancel(chat)
        assert mux.client.chats()[0]["status"] == "idle"


def test_a_name_that_two_machines_have_needs_its_machine(mux, far):
    mux.new(), far.start()
    assert mux.error("rm", "a")["message"].endswith("local/a, far/a")
    assert [mux.json("info", each)["machine"] for each in ("local/a", "Far/A")] == ["local", "far"]
    assert "Did you mean far?" in mux.error("info", "fra/a", code=4)["message"]
    mux.error("info", "far/b", code=4)
    names = [mux.json("new", *where)["name"] for where in ([], ["--machine", "far"], [])]
    assert names == ["scripted-1", "scripted-2", "scripted-3"]


def test_a_tilde_is_the_home_there_even_after_this_shell_expanded_it(mux, far):
    (there := far.root / "home/src").mkdir()
    for cwd in ("~/src", f"{mux.env['HOME']}/src"):
        assert mux.json("new", "--machine", "far", "--cwd", cwd)["cwd"] == str(there)
    assert "absolute" in mux.error("new", "--machine", "far", "--cwd", "src")["message"]
    assert "the checkout that you are in" in mux.error("new", "--machine", "far", "--cwd", "~/none")["message"]


def test_advice_from_there_names_the_machine(mux, far):
    chat = far.start()
    assert "`acpmux login scripted --machine far`" in mux.error("send", chat, "@@error -32000@@")["message"]
    assert "`acpmux login scripted --machine far`" in mux.run("wait", chat, code=5).stdout
    far.configure("", "--needs-login")
    assert "`acpmux login scripted --machine far`" in mux.error("new", "--machine", "far")["message"]
    mux.run("login", "scripted", "--machine", "far", "--method", "direct")
    far.start("b")


@pytest.mark.parametrize("size", [70_000, 20_000_000])
def test_a_large_frame_crosses_a_link_whole_in_both_directions(mux, far, size):
    assert mux.say(far.start(), "y" * size) == f"You said: {'y' * size}"


def test_a_frame_past_the_limit_fails_by_name_over_a_link_and_the_next_parses(mux, far):
    sent = mux.run("send", far.start(), f"@@big {limits.FRAME_BYTES}@@ @@say next@@", code=1)
    assert sent.stdout == "next\n" and "past the limit" in sent.stderr


def test_a_request_too_large_to_list_is_whole_when_its_chat_is_named(mux, far):
    mux.client.submit(far.start(), f"@@edit f {'x' * 100_000}@@")
    mux.run("wait", code=5)
    assert "Too large to list" in mux.run("pending").stdout
    assert "x" * 100_000 in mux.run("pending", "far/a").stdout


def test_half_an_emoji_crosses_a_link(mux, far):
    assert mux.say(far.start(), r'@@chunk "\ud83d"@@@@chunk "\ude00\u0000"@@') == "\U0001f600\0"
    mux.client.set_draft("a", "\ud83d")
    assert mux.client.chats()[0]["draft"] == "\ud83d"


def test_an_editor_lists_loads_and_prompts_a_chat_on_another_machine(mux, far):
    mux.say(far.start(), "one")
    with Editors(mux) as editors:
        editor = editors()
        (listed,) = editor.call("session/list")["sessions"]
        assert listed["title"] == "far/a"
        server = {"name": "x", "command": "/only/here", "args": [], "env": []}
        editor.load(chat := listed["sessionId"], mcpServers=[server])
        assert editor.said() == "You said: one"
        turn = editor.start_prompt(chat, "@@edit f x@@")
        editor.reply(editor.expect(PERMISSION), ALLOW)
        assert editor.stop_reason(turn) == "end_turn" and (far.folder / "f").exists()
        mux.client.stop(chat)
        assert json.loads(editor.prompt(chat, "@@report@@"))["session"]["mcpServers"][:-1] == []


def test_a_machine_is_added_once_and_never_is_this_one(mux, far):
    assert far.add()["daemonId"] == far.client.daemon()["daemonId"]
    assert "already added, as far" in mux.error("machine", "add", "b", "--command", shlex.join(far.command))["message"]
    assert mux.error("machine", "add", "far", "--command", "true link")["reason"] == "name_taken"
    mux.error("machine", "add", "self", "--command", f"{ACPMUX} link")
    assert mux.error("machine", "add", "local", "--command", "true link")["reason"] == "validation.invalid"
    assert [(each["name"], each["kind"]) for each in mux.json("machine", "ls")["machines"]] == [("far", "personal")]


def test_a_machine_that_says_it_is_a_teams_is_shown_so(mux, far):
    far.configure(tables='[machine]\nkind = "team"')
    assert mux.run("machine", "ls").stdout.splitlines()[1].split()[:3] == ["far", "connected", "team"]


def test_rm_refuses_while_there_are_chats_or_work_or_nobody_can_tell(mux, far):
    mux.say(far.start(policy="approve-all"), "@@edit notes x@@")
    assert mux.error("machine", "rm", "far")["chats"] == ["a"]
    mux.client.remove("far/a")
    assert "notes" in mux.error("machine", "rm", "far")["message"]
    (far.folder / "notes").unlink()
    far.block()
    assert "--force" in mux.error("machine", "rm", "far")["message"]
    far.unblock()
    mux.run("machine", "rm", "far")
    mux.run("daemon", "restart")
    assert mux.client.machines() == []


def test_a_forced_rm_ends_its_followers_and_changes_nothing_there(mux, far):
    following = mux.spawn("log", far.start(), "-f")
    following.stdout.readline()
    mux.run("machine", "rm", "far", "--force")
    assert (following.wait(), mux.client.chats(), far.say("a", "x")) == (4, [], "You said: x")


def test_links_do_not_chain(mux, far, tmp_path_factory):
    with closing(Far(tmp_path_factory.mktemp("third"), far, "third")) as third:
        third.add()
        third.start()
        assert mux.client.chats() == []
        mux.error("info", far.client.info("third/a")["sessionId"], code=4)
