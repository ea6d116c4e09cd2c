"""A store that has gone back in time: no prompt runs twice, and no chat has two owners."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from acpmux.testing import agent_command
from tests.machines.far import Far, Tripped
from tests.moves.working_copy import make_dirty
from tests.mux import is_alive
from tests.recovery.stores import eventually, listed, prompts, put_back, query, save
from tests.test_callers import inside

either_way = pytest.mark.parametrize("whole_machine", [False, True], ids=["the file", "the whole machine"])


def witnessed(witness, other):
    """Wait until one daemon has the other's latest stamp."""

    def has_it():
        stamp = (other.home / "last-write").read_text().split()[0]
        return any(stamp.encode() in row[0] for row in query(witness.paths.store, "SELECT record FROM shelves"))

    eventually(witness, has_it)


def test_a_queued_prompt_waits_for_the_person_and_a_newer_keeper_is_not_read(mux):
    mux.say(mux.new("idle"), "hello")
    mux.client.submit(mux.new(), "@@gate gate@@")
    queued = mux.client.submit("a", "once")["promptId"]
    mux.until("a", "turn_started")
    older = save(mux)
    mux.open_gate()
    mux.settle("a")
    agent = psutil.Process(mux.report("a")["pid"])
    put_back(mux, older)

    (needy,) = [chat for chat in mux.json("ls", "--needs-me")["sessions"] if chat["name"] == "a"]
    assert needy["status"] == "failed" and "`acpmux queue a`" in needy["needs"]["message"] and not is_alive(agent)
    assert mux.error("send", "a", "new")["reason"] == "chat.in_doubt"
    mux.run("daemon", "restart")
    assert [(turn["status"], turn["reply"]) for turn in mux.client.history("a")] == [("outcome_unknown", "")]
    assert mux.say("idle", "x") == "You said: x"
    mux.client.dequeue("a", queued)
    eventually(mux, lambda: mux.client.info("a")["error"]["reason"] == "agent.crashed")
    mux.say("a", "new")
    assert mux.prompts_received().count("once") == 1


def test_a_whole_folder_from_a_backup_is_noticed_and_resume_runs_its_queue(mux):
    mux.client.submit(mux.new(), "@@gate gate@@")
    mux.client.submit("a", "queued")
    mux.until("a", "turn_started")
    mux.run("daemon", "stop")
    shutil.copytree(mux.home, mux.root / "backup")
    mux.run("daemon", "start")
    mux.run("daemon", "stop")
    shutil.rmtree(mux.home)
    shutil.copytree(mux.root / "backup", mux.home)
    assert mux.json("info", "a")["error"]["reason"] == "chat.in_doubt"
    mux.run("resume", "a")
    mux.settle("a")
    assert prompts(mux, "a")[-1] == "queued"


@pytest.mark.parametrize("witness", ["as it is", "older", "zeroed"])
def test_what_a_crash_or_a_power_cut_leaves_is_no_restore(mux, witness):
    mux.client.submit(mux.new(), "@@gate gate@@")
    file = mux.home / "last-write"
    earlier = file.read_bytes()
    mux.client.submit("a", "queued")
    mux.kill_daemon()
    if witness != "as it is":
        file.write_bytes(earlier if witness == "older" else bytes(len(earlier)))
    mux.open_gate()
    mux.settle("a")
    assert [turn["status"] for turn in mux.client.history("a")] == ["completed"] * 2


@either_way
def test_a_chat_that_had_moved_keeps_one_owner_and_comes_back_whole(mux, far, whole_machine):
    mux.say(mux.new(), "one")
    mux.new("stays")
    mux.client.stop("a")
    mux.client.submit("a", "two")
    mux.settle("a")
    older = save(mux)
    mux.run("move", "a")
    mux.say("a", "three")
    witnessed(far, mux)
    far.block()
    put_back(mux, older, whole_machine=whole_machine)
    if not whole_machine:
        assert "may since have moved to far" in mux.error("send", "a", "twice")["message"]
    far.unblock()
    mux.client.agents("far")
    eventually(mux, lambda: listed(mux) == [("far", "a", False), ("local", "stays", False)])
    mux.run("bring-back", "a")
    assert prompts(mux, "a") == ["one", "two", "three"] and mux.client.info("a")["cwd"] == str(mux.folder)
    assert "three" in mux.say("a", "@@recall@@")


@either_way
def test_a_dialed_machine_gives_up_a_chat_that_was_brought_back(mux, far, whole_machine):
    mux.say(mux.new(), "one")
    mux.run("move", "a")
    far.start("stays")
    older = save(far)
    mux.run("bring-back", "a")
    mux.say("a", "two")
    witnessed(mux, far)
    far.block()
    put_back(far, older, whole_machine=whole_machine)
    if not whole_machine:
        assert far.error("send", "a", "twice")["reason"] == "chat.in_doubt"
    far.unblock()
    mux.client.agents("far")
    eventually(mux, lambda: "transferredTo" in far.client.info("a"))
    eventually(mux, lambda: listed(mux) == [("far", "stays", False), ("local", "a", False)])
    mux.run("move", "a")
    assert prompts(mux, "a") == ["one", "two"]


def test_a_restored_machine_cannot_take_a_chat_by_calling_its_own_copy_newer(mux, far):
    mux.say(mux.new(), "one")
    mux.run("move", "a")
    older = save(far)
    mux.run("bring-back", "a")
    with closing(sqlite3.connect(older)) as store, store:
        store.execute("UPDATE chats SET record = CAST(json_set(CAST(record AS TEXT), '$.epoch', 99) AS BLOB)")
    far.block()
    put_back(far, older)
    far.unblock()
    mux.client.agents("far")
    eventually(mux, lambda: far.client.info("a")["status"] != "failed")
    assert listed(mux) == [("local", "a", False)]


def test_a_chat_that_went_on_in_both_places_keeps_both_histories(mux, far):
    mux.say(mux.new(), "one")
    older = save(mux)
    mux.run("move", "a")
    mux.say("a", "there")
    far.block()
    put_back(mux, older)
    assert mux.error("send", "a", "here")["reason"] == "chat.in_doubt"
    mux.run("resume", "a")
    mux.say("a", "here")
    far.unblock()
    mux.client.agents("far")
    eventually(mux, lambda: listed(mux) == [("far", "a", False), ("local", "a-restored-1", False)])
    assert [prompts(mux, each) for each in ("a", "a-restored-1")] == [["one", "there"], ["one", "here"]]


def test_a_chat_that_left_and_came_back_stays_and_can_move_again(mux, far):
    mux.say(mux.new(), "one")
    older = save(mux)
    mux.run("move", "a")
    mux.say("a", "there")
    mux.run("bring-back", "a")
    put_back(mux, older)
    eventually(mux, lambda: listed(mux) == [("far", "a-restored-1", False), ("local", "a", False)])
    assert prompts(mux, "a-restored-1") == ["one", "there"]
    mux.say("a", "two")
    mux.run("move", "a")
    assert prompts(mux, "a") == ["one", "two"]


def test_a_chat_that_its_machine_has_lost_goes_on_from_its_record(mux, far):
    mux.say(mux.new(), "one")
    older = save(far)
    mux.run("move", "a")
    far.block()
    put_back(far, older)
    far.unblock()
    mux.client.agents("far")
    eventually(mux, lambda: listed(mux) == [("local", "a", True)])
    mux.run("resume", "a")
    assert "one" in mux.say("a", "@@recall@@")


def test_a_machine_that_was_added_after_the_copy_is_waited_for(mux, tmp_path_factory):
    mux.say(mux.new(), "one")
    older = save(mux)
    with closing(Far(tmp_path_factory.mktemp("far"), mux)) as far:
        far.add()
        mux.run("move", "a")
        witnessed(far, mux)
        put_back(mux, older)
        assert "`acpmux machine add`" in mux.error("send", "a", "twice")["message"]
        far.add()
        eventually(mux, lambda: listed(mux) == [("far", "a", False)])


def test_a_stored_move_is_not_taken_back_after_it_has_finished(mux, tmp_path_factory):
    with closing(Tripped(tmp_path_factory.mktemp("far"), mux)) as far:
        far.add()
        mux.say(mux.new(), "one")
        far.arm("move_adopt")
        mux.run("move", "a", code=None)
        older = save(mux)
        far.mend()
        mux.run("move", "a")
        mux.say("a", "two")
        put_back(mux, older)
        eventually(mux, lambda: listed(mux) == [("far", "a", False)])
        mux.run("bring-back", "a")
        assert prompts(mux, "a") == ["one", "two"]


def test_a_bring_back_that_was_staged_in_the_older_store_does_not_undo_the_folder(mux, tmp_path_factory):
    with closing(Far(tmp_path_factory.mktemp("far"), mux)) as far:
        far.add()
        make_dirty(mux.folder)
        mux.say(mux.new(), "one")
        mux.run("move", "a")
        mux.say("a", "@@run echo work > made-there@@")
        # The move waits where the agent is started in the new worktree, to load its memory.
        wait = f"touch {mux.root}/staged; until [ -e {mux.root}/go ]; do sleep 0.02; done"
        waiting = ["sh", "-c", f'if [ -e made-there ]; then {wait}; fi; exec "$@"', "sh", *agent_command()]
        config = mux.home / "config.toml"
        config.write_text(config.read_text().replace(json.dumps(agent_command()), json.dumps(waiting)))
        moving = mux.spawn("bring-back", "a", "--worktree")
        eventually(mux, (mux.root / "staged").exists)
        older = save(mux)
        (mux.root / "go").touch()
        assert moving.wait() == 0
        made = Path(mux.client.info("a")["cwd"], "made-there")
        put_back(mux, older)
        eventually(mux, lambda: listed(mux) == [("far", "a", True)])
        assert made.read_text() == "work\n"


def test_mail_that_was_taken_back_after_the_copy_waits_for_the_person(mux, far):
    mux.new()
    child = far.start("b")
    far.block()
    inside(mux, "a", "message far/b hello")
    older = save(mux)
    mux.client.unsend(mux.client.inbox("a", sent=True)["messages"][0]["id"])
    put_back(mux, older)
    far.unblock()
    mux.client.agents("far")
    eventually(mux, lambda: "mail to or from it" in mux.client.info("a")["error"]["message"])
    assert mux.client.inbox(child)["messages"] == []
    mux.run("resume", "a")
    eventually(mux, lambda: mux.client.inbox(child)["messages"])
