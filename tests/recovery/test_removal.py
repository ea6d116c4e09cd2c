"""`rm` on every machine, and the space that `gc` gives back."""

import os
import sqlite3
from contextlib import closing

import pytest

from tests.machines.far import Far
from tests.mail.acting import acting, id_of
from tests.recovery.stores import eventually, files_with, listed, prompts, put_back, query, save

SECRET = "swordfish"


def rows(mux):
    return query(mux.paths.store, "SELECT count(*) FROM chats")[0][0]


def test_after_a_move_and_back_rm_and_gc_leave_no_word_of_the_chat_on_either_machine(mux, far):
    mux.say(mux.new(), SECRET)
    mux.run("move", "a")
    mux.say("a", "@@big 50000@@" * 40)
    assert mux.client.search(SECRET)["hits"]
    mux.run("bring-back", "a")
    assert mux.client.search(SECRET)["hits"]
    (mux.home / "leftovers").mkdir()
    (mux.home / "leftovers" / f"{mux.client.info('a')['sessionId']}.txt").write_text(SECRET)
    for each in (mux, far):
        each.run("daemon", "backup")
        assert len(files_with(each, SECRET)) > 1
    assert "stillOn" not in mux.json("rm", "a") and rows(far) == 0
    for each, machine in ((mux, "local"), (far, "far")):
        assert {"space", "backup"} <= {item["kind"] for item in mux.client.gc(machine)["removed"]}
        assert files_with(each, SECRET) == [] and os.path.getsize(each.paths.store) < 500_000


def test_machines_that_are_down_are_named_and_delete_it_after_restarts(mux, far, tmp_path_factory):
    with closing(Far(tmp_path_factory.mktemp("third"), mux, "third")) as third:
        third.add()
        mux.say(mux.new(), SECRET)
        for machine in ("far", "third"):
            mux.run("move", "a", "--machine", machine)
        for each in (far, third):
            each.block()
        said = mux.run("rm", "a").stdout
        assert "far still has its history" in said and "third still has its history" in said
        assert listed(mux) == [] and [rows(each) for each in (mux, far, third)] == [0, 1, 1]
        mux.run("daemon", "restart")
        for each in (far, third):
            each.unblock()
            mux.client.agents(each.name)
        eventually(mux, lambda: rows(far) == rows(third) == 0)


def test_rm_on_the_dialed_machine_removes_the_record_here_and_nothing_else(mux, far):
    for name in ("a", "b"):
        mux.say(mux.new(name), SECRET)
        mux.run("move", name)
    mux.run("bring-back", "b")
    for name in ("a", "b"):  # of b it has only a record
        far.run("rm", name)
    eventually(mux, lambda: rows(mux) == 1)
    assert prompts(mux, "b") == [SECRET]


def test_rm_on_the_dialed_machine_refuses_a_relative_that_lives_here(mux, far):
    parent = id_of(mux, mux.new("parent"))
    acting(mux, "parent").new(name="child", machine="far", cwd=far.folder)
    eventually(mux, lambda: parent in [chat["sessionId"] for chat in far.client.chats()])
    assert "Run `acpmux rm` there" in far.error("rm", parent)["message"]
    assert mux.say("parent", "still here")


def test_removing_one_of_an_abandoned_moves_twins_spares_the_other(mux, far):
    for name in ("a", "b"):
        mux.say(mux.new(name), SECRET)
        mux.run("move", name)
    far.block()
    for name in ("a", "b"):
        mux.run("move", "--abandon", name)
    mux.run("rm", "a")
    far.unblock()
    mux.client.agents("far")
    mux.run("rm", "far/b")
    assert listed(mux) == [("far", "a", False), ("local", "b", False)]


@pytest.mark.parametrize("restored", ["here", "there"])
def test_a_removed_chat_does_not_come_back_with_an_older_store(mux, far, restored):
    mux.say(mux.new(), SECRET)
    mux.run("move", "a")
    victim = mux if restored == "here" else far
    older = save(victim)
    mux.run("bring-back", "a")
    far.block()
    mux.run("rm", "a")
    put_back(victim, older)
    far.unblock()
    mux.client.agents("far")
    eventually(mux, lambda: rows(mux) == rows(far) == 0 and listed(mux) == [])


@pytest.mark.parametrize("megabytes", [1, 20])
def test_gc_shrinks_a_store_that_was_made_without_incremental_vacuum(mux, megabytes):
    mux.say(mux.new("kept"), "@@big 50000@@" * 20 * megabytes)
    mux.say(mux.new(), "@@big 50000@@" * 60)
    mux.run("daemon", "stop")
    with closing(sqlite3.connect(mux.paths.store)) as store:
        store.executescript("PRAGMA auto_vacuum = NONE; VACUUM")
    size = os.path.getsize(mux.paths.store)
    mux.run("rm", "a")
    mux.run("gc", "--dry-run")
    assert os.path.getsize(mux.paths.store) >= size
    mux.run("gc")
    assert os.path.getsize(mux.paths.store) < size - 2_500_000
    assert query(mux.paths.store, "PRAGMA auto_vacuum") == [(2,)] and mux.say("kept", "x") == "You said: x"
