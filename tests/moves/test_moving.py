"""What a move carries, refuses and reports."""

import json
import signal
import sys
from contextlib import closing
from pathlib import Path

import pexpect
import pytest

from acpmux.testing import agent_command
from tests.acp.editor import Editors
from tests.machines.far import Far
from tests.moves.working_copy import git, state
from tests.mux import ACPMUX, PATIENCE


def test_the_chat_arrives_whole_in_its_subfolder_and_the_source_keeps_a_closed_record(mux, far, project):
    before = mux.client.new(name="a", cwd=project / "src", policy="approve-edits", tags={"k": "v"})
    mux.client.set("a", {"model": "large", "mode": "auto"})
    mux.client.send("a", "one", prompt_id="p1")
    mux.client.set_draft("a", "later")
    left_as = state(project)
    receipt = mux.json("move", "a")
    landing = Path(receipt["cwd"]).parent
    assert (receipt["ok"], receipt["machine"], receipt["memory"], receipt["mayGoOffline"]) == (
        True,
        "far",
        "native",
        True,
    )
    assert (landing.parent, landing.name.partition("-")[0]) == (far.root / "home/work", "project")
    assert state(landing) == state(project) == left_as and [each["path"] for each in receipt["left"]] == [".env"]
    chat = mux.client.info("a")
    assert {key: chat[key] for key in ("sessionId", "policy", "tags")}.items() <= before.items()
    assert (chat["machine"], chat["draft"], chat["cwd"]) == ("far", "later", str(landing / "src"))
    assert mux.client.submit("a", "one", prompt_id="p1")["status"] == "completed"
    first, second = mux.report("a"), mux.report("a")
    assert (first["model"], first["mode"], first["session"]["cwd"]) == ("large", "auto", chat["cwd"])
    assert chat["cwd"] in first["prompt"][0]["text"] and len(second["prompt"]) == 1
    assert mux.json("move", "a")["outcome"] == "already_there"
    mux.run("bring-back", "a")
    (record,) = far.client.chats()
    assert (record["status"], far.error("send", "a", "x")["reason"]) == ("closed", "chat.transferred")
    assert "transferred to" in far.run("ls").stdout and far.new("a")
    assert mux.client.info("local/a")["cwd"] == str(project / "src")


def test_odd_characters_go_there_and_back_and_a_split_emoji_stays_whole(mux, far, project):
    odd, reply = "\0\u2028\ud800", "a\u2028b\0c\ufffdd😀"
    mux.say(mux.new(), r'@@chunk "a\u2028b\u0000c\udc00d\ud83d"@@ @@chunk "\ude00"@@' + odd)
    mux.client.set_draft("a", odd)
    mux.client.tag("a", {"k": odd})
    log, history = mux.events("a"), mux.client.history("a")
    for command in ("move", "bring-back"):
        assert mux.json(command, "a")["memory"] == "native"
        assert mux.events("a")[: len(log)] == log and mux.client.history("a") == history
        assert [mux.client.info("a")[key] for key in ("draft", "tags")] == [odd, {"k": odd}]
    assert history[0]["reply"] == reply


def test_a_running_turn_is_refused_or_waited_for(mux, far, project):
    mux.client.submit(mux.new(), "@@edit f x@@")
    mux.client.submit("a", "@@run pwd@@")
    assert mux.error("move", "a")["reason"] == "transfer.busy"
    assert mux.json("move", "a", "--after-turn", "--no-wait")["outcome"] == "started"
    assert mux.error("move", "a", "--dry-run")["reason"] == "move_in_progress"
    joining = mux.spawn("move", "a", "--json")
    mux.until("a", "freeze_begun")
    mux.run("allow", "a")
    cwd = json.load(joining.stdout)["cwd"]
    mux.settle("a")
    assert [turn["reply"] for turn in mux.client.history("a")] == ["", f"{cwd}\n"] and Path(cwd, "f").exists()


def test_the_move_goes_on_when_its_command_is_interrupted(mux, far, project):
    mux.client.submit(mux.new(), "@@gate .git/gate@@")
    moving = mux.spawn("move", "a", "--after-turn")
    mux.until("a", "freeze_begun")
    moving.send_signal(signal.SIGINT)
    assert (moving.wait(), b"goes on" in moving.stderr.read()) == (130, True)
    mux.open_gate(".git/gate")
    assert mux.settle("a")["sessions"][0]["machine"] == "far"


def test_a_dry_run_says_the_same_and_changes_nothing(mux, far, project):
    mux.new("other")
    mux.say(mux.new(), "@@run sleep 600 >/dev/null 2>&1 &@@ @@run acpmux new -n child@@")
    planned = mux.json("move", "a", "--dry-run")
    assert (far.client.chats(), list(far.root.glob("home/work/*")), mux.client.info("a")["status"]) == ([], [], "idle")
    shown = mux.run("move", "a").stdout
    moved = mux.json("move", "a")
    same = ("cwd", "memory", "left", "stopped", "sharing", "waitsForThisMachine", "warnings")
    assert [planned[key] for key in same] == [moved[key] for key in same]
    assert (moved["stopped"], moved["sharing"], moved["waitsForThisMachine"]) == (
        ["sleep 600"],
        ["other", "child"],
        ["child"],
    )
    assert all(
        words in shown for words in ("digest matched", ".env", "may now go offline", "policy is ask", "user.name")
    )


def test_bring_back_keeps_both_sides_work_and_on_a_conflict_changes_nothing(mux, far, project):
    there = Path(mux.json("move", mux.new())["cwd"])
    for folder, old, new in ((there, "one", "theirs"), (project, "one", "mine"), (project, "five", "mine too")):
        (folder / "notes").write_text((folder / "notes").read_text().replace(old, new))
    before = state(project)
    error = mux.error("bring-back", "a")
    assert (error["reason"], error["paths"], "--worktree" in error["message"]) == ("sync_conflict", ["notes"], True)
    assert (state(project), mux.say("far/a", "x")) == (before, "You said: x")
    (project / "notes").write_text((project / "notes").read_text().replace("mine\n", "one\n"))
    assert mux.json("bring-back", "a")["cwd"] == str(project)
    assert (project / "notes").read_text() == "theirs\ntwo\nthree\nfour\nmine too\n"


def test_bring_back_into_a_worktree_leaves_the_original_alone(mux, far, project):
    there = Path(mux.json("move", mux.new())["cwd"])
    (there / "notes").write_text("theirs\n")
    (project / "notes").write_text("mine\n")
    cwd = Path(mux.json("bring-back", "a", "--worktree")["cwd"])
    assert ((cwd / "notes").read_text(), (project / "notes").read_text()) == ("theirs\n", "mine\n")
    assert str(cwd) in git(project, "worktree", "list") and f"{cwd} is kept" in mux.run("rm", "a").stdout


def test_a_chat_born_elsewhere_lands_under_work_or_in_path(mux, far):
    (far.folder / "f").write_text("x")
    cwd = Path(mux.json("bring-back", far.start())["cwd"])
    assert (cwd.parent, (cwd / "f").read_text()) == (mux.root / "home/work", "x")
    (other := far.root / "other").mkdir()
    (other / "g").write_text("y")
    mux.client.new(machine="far", name="b", cwd=other)
    assert mux.json("bring-back", "b", "--path", "../chosen")["cwd"] == str(mux.root / "chosen")


def test_chats_in_one_folder_move_together_or_one_by_one_and_no_work_is_lost(mux, far, project):
    for name in "abc":
        mux.new(name)
    there = Path(mux.json("move", "a")["cwd"])
    mux.say("a", "@@run echo a > by-a@@")
    mux.say("b", "@@run echo b > by-b@@")
    assert [(each["name"], each["sharing"]) for each in mux.json("move", "--all")["moves"]] == [("b", []), ("c", [])]
    (project / "by-me").write_text("me")
    mux.run("sync", "push")
    assert sorted(file.name for file in there.glob("by-*")) == ["by-a", "by-b", "by-me"]
    assert len(mux.json("bring-back", "--all")["moves"]) == 3 and state(project) == state(there)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda far: far.configure(tables='[machine]\nkind = "team"'), "agent_session.team_vm_blocked"),
        (lambda far: far.home.chmod(0o777), "agent_session.host_unverified"),
        (lambda far: far.configure("", "--needs-login"), "agent.login_required"),
        (lambda far: (far.home / "config.toml").write_text(""), "agent.unknown"),
        (lambda far: far.new("a"), "name_taken"),
    ],
    ids=["team", "unverified", "login", "agent", "name"],
)
def test_what_would_stop_it_there_is_refused_before_anything_is_copied(mux, far, project, spoil, reason):
    mux.new()
    spoil(far)
    error = mux.error("move", "local/a")
    assert (error["reason"], error["retryable"]) == (reason, False)
    if reason.startswith("agent_session"):
        assert mux.error("sync", "push")["reason"] == reason
    assert list(far.root.glob("home/work/*")) == [] and mux.say("local/a", "x") == "You said: x"


def test_the_root_the_home_and_relative_paths_are_refused(mux, far):
    mux.new()
    assert "root" in mux.error("move", "a", "--path", "/tmp/..")["message"]
    assert "home" in mux.error("move", "a", "--path", "~")["message"]
    (stop,) = mux.client.call("_acpmux/move", {"sessionIds": ["a"], "path": "src"})["stops"]
    assert stop["error"]["reason"] == "validation.invalid"


def test_an_agent_with_no_carrier_goes_on_from_a_transcript_and_says_so(mux, far, project):
    for each in (mux, far):
        each.configure(tables=f"[agents.bare]\ncommand = {json.dumps(agent_command())}")
    mux.say(mux.new(agent="bare"), "the word is plum")
    receipt = mux.json("move", "a")
    assert receipt["memory"] == mux.client.info("a")["memory"] == "transcript"
    assert "transcript" in receipt["warnings"][0] and "plum" in mux.report("a")["prompt"][0]["text"]


def test_memory_that_does_not_load_there_stops_the_move_and_nothing_is_forgotten(mux, far, project):
    mux.say(mux.new(), "one")
    far.configure("", "--crash-on-load")
    assert "stays on this machine" in mux.error("move", "a")["message"]
    assert (mux.say("a", "@@recall@@"), list(far.root.glob("home/work/project-*"))) == ("one", [])


def test_a_personal_machine_with_a_live_link_is_preferred(mux, far, project, tmp_path_factory):
    with closing(Far(tmp_path_factory.mktemp("second"), mux, "second")) as second:
        second.add()
        assert mux.json("move", mux.new(), "--dry-run")["machine"] == "far"
        far.block()
        assert mux.json("move", "a")["machine"] == "second"


def test_with_no_machine_the_default_provider_makes_one_once_the_person_agrees(mux, project, tmp_path_factory):
    assert mux.error("move", mux.new())["reason"] == "machine.none"
    with closing(Far(tmp_path_factory.mktemp("cloud"), mux, "cloud")) as cloud:
        commands = {"create": ["touch", str(made := mux.root / "made")], "connect": cloud.command, "destroy": ["true"]}
        table = "\n".join(["[providers.own]", *(f"{key} = {json.dumps(words)}" for key, words in commands.items())])
        mux.configure('default_provider = "own"', tables=table)
        assert "--yes" in mux.error("move", "a")["message"] and not made.exists()
        assert mux.json("move", "a", "--yes")["machine"] == "cloud" and made.exists()


def test_attached_clients_and_an_editor_follow_the_chat_there_and_back(mux, far, project):
    chat = mux.client.info(mux.new())["sessionId"]
    with Editors(mux) as editors, mux.client.attach("a", since=0) as stream:
        editor, seen = editors(), []
        editor.resume(chat)
        for verb in ("move", "bring-back", "move"):
            mux.client.submit("a", f"@@gate {mux.root}/{len(seen)}@@")
            turn = editor.start_prompt(chat, "@@run pwd@@")
            editor.sync()
            moving = mux.spawn(verb, "a", "--after-turn", "--json")
            mux.until("a", "freeze_begun", since=len(seen))
            (mux.root / str(len(seen))).touch()
            cwd = json.load(moving.stdout)["cwd"]
            assert editor.stop_reason(turn) == "end_turn"
            assert editor.said().endswith(f"are no longer the chat's.\n\n{cwd}\n")
            while stream.cursor < mux.client.info("a")["lastSeq"]:
                seen += stream.read(PATIENCE)
        assert seen == mux.events("a")[: len(seen)] and editor.said().count("no longer") == 3


def test_removing_a_chat_that_moved_removes_its_record_here(mux, far, project):
    mux.run("move", mux.new())
    mux.run("rm", "a")
    assert mux.client.chats() == []


def test_sync_pushes_pulls_and_undoes(mux, far, project):
    assert "never been synced" in mux.error("sync", "pull")["message"]
    pushed = mux.json("sync", "push", project / "src", "--machine", "far", "--include", ".env")
    there = Path(pushed["path"])
    assert (pushed["ok"], pushed["left"], (there / ".env").exists()) == (True, [], True) and pushed["bytesSent"] > 0
    (there / "theirs").write_text("x")
    before = state(project)
    assert "Synced to" in mux.run("sync", "pull").stdout and state(project) == state(there)
    assert mux.json("sync", "pull")["changed"] == 0
    assert Path(mux.run("sync", "undo").stdout.split()[-1], "files/theirs").read_text() == "x"
    assert state(project) == before and (there / "theirs").exists()
    assert mux.error("sync", "undo")["reason"] == "sync_conflict"  # of the first push, which has work on it


def test_new_on_a_machine_inside_a_checkout_syncs_it_and_runs_the_set_up_command_once(mux, far, project):
    mux.configure(f"setup_command = {json.dumps([sys.executable, '-c', 'print(1, file=open(chr(120), chr(97)))'])}")
    for _ in range(2):
        chat = mux.json("new", "--machine", "far")
    assert (chat["scratch"], Path(chat["cwd"], "x").read_text()) == (False, "1\n")
    assert Path(chat["cwd"], "src/app").read_text() == "staged, and then edited\n"


def test_a_worktree_has_its_own_branch_and_goes_with_its_chat_only_if_nothing_is_lost(mux, project):
    (project / ".worktreeinclude").write_text(".env\n")
    mux.configure(f'setup_command = ["sh", "-c", "pwd >> {mux.root}/ran"]')
    clean, dirty = (Path(mux.json("new", "--worktree", "-n", name)["cwd"]) for name in ("clean", "dirty"))
    assert git(clean, "branch", "--show-current") == "acpmux/clean\n" and (clean / ".env").exists()
    assert (mux.root / "ran").read_text().split() == [str(clean), str(dirty)]
    mux.say("dirty", "@@run echo x > work@@")
    assert ("is kept" in mux.run("rm", "dirty").stdout, "is kept" in mux.run("rm", "clean").stdout) == (True, False)
    assert ((dirty / "work").exists(), clean.exists()) == (True, False)


def test_a_wait_for_the_turn_can_be_called_off_or_turned_into_an_interrupt(mux, far, project):
    mux.client.submit(mux.new(), "@@sleep@@")
    for words, machine in ((["bring-back"], "local"), (["move", "--interrupt"], "far")):
        since = mux.client.info("a")["lastSeq"]
        mux.run("move", "a", "--after-turn", "--no-wait")
        mux.until("a", "freeze_begun", since=since)
        assert mux.json(*words, "a")["machine"] == machine
        assert mux.client.info("a")["status"] == "running" and "moveError" not in mux.client.chats()[0]
    assert mux.client.history("a")[0]["status"] == "cancelled"


def test_a_move_that_stops_unwatched_is_shown_until_the_person_takes_note(mux, far, project):
    mux.client.submit(mux.new(), "@@gate .git/gate@@")
    mux.run("move", "a", "--after-turn", "--no-wait")
    mux.until("a", "freeze_begun")
    mux.kill_daemon()
    mux.open_gate(".git/gate")
    assert "did not finish" in mux.run("wait", code=5).stdout
    assert "its move did not finish" in mux.run("ls").stdout
    mux.run("resume", "a")
    mux.run("wait")


def test_the_receipt_says_what_still_needs_this_machine_and_that_a_failed_chat_waits(mux, far, project):
    mux.client.submit(mux.new("busy"), "@@sleep@@")
    mux.error("send", mux.new(), "@@error 500@@")
    done = mux.run("move", "--all", code=1)
    assert "is still needed by busy" in done.stdout and "may now go offline" not in done.stdout
    assert "acpmux resume far/a" in done.stdout and "busy is in a turn" in done.stderr


def test_each_chat_comes_back_to_the_folder_that_it_left(mux, far, project):
    mux.new(), mux.new("b")
    mux.run("move", "--all")
    mux.run("bring-back", "a", "--path", "../fresh")
    assert mux.json("bring-back", "b")["cwd"] == str(project)


def test_a_parent_that_comes_back_keeps_the_child_that_it_started_there(mux, far, project):
    parent = mux.json("move", mux.new())["sessionId"]
    mux.say("a", "@@run acpmux new -n kid@@")
    mux.run("bring-back", "a")
    assert "\nhello\n" in mux.say("a", "@@run acpmux send -q far/kid hello@@")
    assert mux.client.info("far/kid")["spawnedBy"] == parent


def test_memory_that_is_missing_stops_the_move_before_it_stops_the_turn(mux, far, project):
    mux.say(mux.new(), "one")
    mux.client.submit("a", "@@say on@@ @@sleep@@")
    mux.until("a", "agent_message_chunk", '"on"')
    next((mux.root / "home").glob(".acpmux-scripted/*/*.jsonl")).unlink()
    for flag in ("--dry-run", "--interrupt"):
        assert mux.error("move", "a", flag)["reason"] == "memory.missing"
    assert [turn["status"] for turn in mux.client.history("a")] == ["completed", "running"]


def test_on_a_terminal_it_asks_about_a_turn_and_draws_a_bar(mux, far, project):
    mux.client.submit(mux.new(), "@@say on@@ @@sleep@@")
    mux.until("a", "agent_message_chunk")
    with pexpect.spawn(ACPMUX, ["move", "a"], env=mux.env | {"TERM": "xterm"}, encoding="utf-8") as terminal:
        terminal.expect("i = interrupt", PATIENCE)
        terminal.sendline("i")
        terminal.expect("█+░* [0-9]+% ", PATIENCE)
        terminal.expect("now runs on far", PATIENCE)


def test_syncs_are_undone_latest_first_and_a_commit_on_each_side_is_merged(mux, far, project):
    there, states = Path(mux.json("sync", "push")["path"]), []
    for name in ("first", "second"):
        states.append(state(project))
        (there / name).write_text("x")
        mux.run("sync", "pull")
    for before in reversed(states):
        mux.run("sync", "undo")
        assert state(project) == before
    for folder, message in ((project, "mine"), (there, "theirs")):
        git(folder, "commit", "-qm", message)
    assert "would merge   main had new commits" in mux.run("sync", "pull", "--dry-run").stdout
    assert "merged        main had new commits" in mux.run("sync", "pull").stdout
    assert {"mine", "theirs"} <= set(git(project, "log", "--format=%s").splitlines())
