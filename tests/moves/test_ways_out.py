"""A conflict is one key from done, and what a move did to the folder is not missed."""

import re
import shlex
from pathlib import Path

import pexpect

from tests.moves.working_copy import git, state
from tests.mux import ACPMUX, PATIENCE
from tests.views.follower import Sidebar, call, run


def edit_the_same_line(here, there):
    (here / "notes").write_text("mine\n")
    (there / "notes").write_text("theirs\n")


def on_terminal(mux, *words, answer, code=0):
    """Runs a command in a pty, answers its one question, and returns what came before that and what after."""
    env = mux.env | {"TERM": "xterm"}
    with pexpect.spawn(ACPMUX, list(words), cwd=mux.folder, env=env, encoding="utf-8") as terminal:
        terminal.expect_exact("[y/N]", PATIENCE)
        question = terminal.before
        terminal.sendline(answer)
        terminal.expect(pexpect.EOF, PATIENCE)
        assert terminal.wait() == code, terminal.before
        return question, terminal.before


def follow(mux, advice):
    """Runs the last command that a message suggests."""
    return mux.json(*shlex.split(re.findall(r"`acpmux (.+?)`", advice)[-1]))


def test_a_terminal_offers_one_worktree_to_the_chats_of_a_folder_and_a_script_gets_the_conflict(mux, far, project):
    mux.new("a"), mux.new("b")
    there = Path(mux.json("move", "--all")["moves"][0]["cwd"])
    edit_the_same_line(project, there)
    before = state(project)
    for flags in ([], ["--dry-run"]):
        error = mux.error("bring-back", "a", *flags)
        assert (error["reason"], error["paths"], error["wayOut"]["worktree"]) == ("sync_conflict", ["notes"], "a")
    assert "bring-back a b --worktree" in on_terminal(mux, "bring-back", "--all", answer="", code=1)[1]
    assert {chat["machine"] for chat in mux.client.chats()} == {"far"}

    question, receipt = on_terminal(mux, "bring-back", "--all", answer="y")
    assert "notes" in question and "a new worktree" in question
    (cwd,) = {Path(chat["cwd"]) for chat in mux.client.chats()}
    assert ((cwd / "notes").read_text(), state(project)) == ("theirs\n", before)
    assert str(cwd) in git(project, "worktree", "list")
    assert re.findall(r"acpmux set (.) cwd=", receipt) == ["a", "b"]
    assert Sidebar(mux).last["moves"] == []


def test_a_terminal_offers_a_worktree_to_a_pull(mux, far, project):
    edit_the_same_line(project, Path(mux.json("sync", "push")["path"]))
    assert "a new worktree" in on_terminal(mux, "sync", "pull", answer="y")[0]
    assert [Path(f"{project}{end}/notes").read_text() for end in ("", "-far")] == ["mine\n", "theirs\n"]


def test_outside_git_the_way_out_is_another_folder(mux, far):
    (mux.folder / "notes").write_text("base\n")
    there = Path(mux.json("sync", "push")["path"])
    mux.client.new(machine="far", name="a", cwd=there)
    edit_the_same_line(mux.folder, there)
    Path(f"{mux.folder}-a").mkdir()
    assert f"in {mux.folder}-a-2, " in on_terminal(mux, "bring-back", "a", answer="n", code=1)[0]
    message = mux.error("bring-back", "a")["message"]
    assert "worktree" not in message
    landed = [follow(mux, message)["cwd"], follow(mux, mux.error("sync", "pull")["message"])["path"]]
    assert landed == [f"{mux.folder}-a-2", f"{mux.folder}-far"]
    assert [Path(each, "notes").read_text() for each in (mux.folder, *landed)] == ["mine\n", "theirs\n", "theirs\n"]


def test_a_conflict_that_nobody_watched_has_its_way_out_and_then_its_next_steps_after_restarts(mux, far, project):
    mux.new("a"), mux.new("b")
    there = Path(mux.json("move", "--all", "--include", ".env")["moves"][0]["cwd"])
    mux.client.submit("a", f"@@gate {mux.root}/gate@@")
    since = mux.client.info("a")["lastSeq"]
    mux.run("bring-back", "--all", "--after-turn", "--no-wait", "--include", ".env")
    mux.until("a", "freeze_begun", since=since)
    edit_the_same_line(project, there)
    mux.open_gate("../gate")
    assert "--worktree" in mux.run("wait", "a", code=5).stdout

    def notices_after_a_restart(wanted):
        for _ in range(2):
            sidebar = Sidebar(mux)
            sidebar.until(lambda: [each["state"] for each in sidebar.last["moves"]] == [wanted] * 2)  # noqa: B023
            mux.kill_daemon()
        return sidebar.last["moves"]

    stopped = notices_after_a_restart("stopped")[1]
    assert (stopped["details"], stopped["retry"]) == (["notes"], None)
    mux.client.agents("far")  # which dials at once
    run(mux, stopped["wayOut"])
    done = notices_after_a_restart("done")[0]
    assert not done["fades"] and "cwd=" in " ".join(done["notes"])
    (cwd,) = {Path(chat["cwd"]) for chat in mux.client.chats()}
    assert (cwd / "notes").read_text() == "theirs\n" and (cwd / ".env").exists()
    call(mux, "move_dismiss", chat="b")
    assert Sidebar(mux).last["moves"] == []


def test_the_receipt_names_what_it_removes_and_its_command_puts_that_back(mux, far, project):
    there = Path(mux.json("move", mux.new())["cwd"])
    git(there, "clean", "-fdq")
    before = state(project)
    assert re.search(r"WOULD REMOVE +new é", mux.run("bring-back", "a", "--dry-run").stdout)
    receipt = mux.run("bring-back", "a").stdout
    assert re.search(r"REMOVED +new é", receipt) and not (project / "new é").exists()
    assert re.search(r"to get back +acpmux restore ", receipt)
    undo = shlex.split(re.search(r"to undo all +acpmux (.*)", receipt)[1])
    assert "Would take back" in mux.run(*undo, "--dry-run").stdout and not (project / "new é").exists()
    assert "Took back" in mux.run(*undo).stdout and state(project) == before


def test_the_command_that_a_move_prints_fetches_the_copy_that_it_passed_over(mux, far, project):
    (Path(mux.json("sync", "push")["path"]) / "abandoned").write_text("x")
    (warning,) = [each for each in mux.json("move", mux.new())["warnings"] if "--copy" in each]
    assert warning.count("--machine far") == 1
    assert Path(follow(mux, warning)["path"], "abandoned").exists() and not (project / "abandoned").exists()
