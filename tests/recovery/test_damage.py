"""Backups, and the way from a damaged store to a sound one."""

import os
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from acpmux.store.database import MIGRATIONS
from acpmux.store.recovery import backups
from tests.mux import ACPMUX
from tests.recovery.stores import eventually, prompts, query, zero_page


def store_finding(mux, *args, code):
    return next(each for each in mux.json("doctor", *args, code=code)["findings"] if each["check"] == "store")


def test_a_zeroed_page_is_named_and_a_restore_saves_what_was_said_after_the_backup(mux):
    mux.say(mux.new(), "before")
    mux.run("daemon", "backup")
    mux.say("a", "after")
    mux.new("later")
    mux.run("daemon", "stop")
    zero_page(mux, "chats")
    damaged = Path(mux.paths.store).read_bytes()
    for command in (["daemon", "start"], ["ls"]):
        error = mux.error(*command)
        assert error["reason"] == "store.damaged" and "`acpmux daemon restore`" in error["message"]
    assert "`acpmux daemon restore`" in store_finding(mux, code=1)["fix"]

    said = mux.run("daemon", "restore").stdout
    assert "settings as in the backup: a\n" in said and "Lost: 1 unnamed" in said
    (kept,) = backups.damaged_stores(mux.paths)
    assert str(kept) in said and (kept / "store.db").read_bytes() == damaged
    assert prompts(mux, "a") == ["before", "after"] and "after" in mux.say("a", "@@recall@@")
    assert mux.say(mux.new("fresh"), "x") == "You said: x" and prompts(mux, "fresh") == ["x"]
    assert "sound" in mux.run("daemon", "restore").stdout and store_finding(mux, code=None)["state"] == "ok"


@pytest.mark.parametrize("has_backup", [True, False])
def test_damage_that_is_met_later_is_named_and_spares_the_other_chats(mux, has_backup):
    mux.say(mux.new(), "before")
    if has_backup:
        mux.run("daemon", "backup")
    mux.say("a", "@@say needle@@" * 300)
    mux.say(mux.new("b"), "@@big 20000@@" * 10)
    mux.run("daemon", "stop")
    pages = bytearray(Path(mux.paths.store).read_bytes())
    hits = [at for at in range(0, len(pages), 4096) if pages[at : at + 4096].count(b"agent_message_chunk") > 10]
    pages[hits[2] : hits[2] + 4096] = bytes(4096)
    Path(mux.paths.store).write_bytes(pages)

    assert mux.error("history", "a")["reason"] == "store.damaged"
    assert mux.error("daemon", "start")["reason"] == "store.damaged"
    assert store_finding(mux, code=1)["state"] == "problem"
    before = backups.listed(mux.paths)
    assert mux.error("daemon", "backup")["reason"] == "store.damaged" and backups.listed(mux.paths) == before
    assert mux.error("daemon", "restart")["reason"] == "store.damaged"
    result = mux.json("daemon", "restore")
    assert (result["whole"], result["older" if has_backup else "lost"]) == (["b"], ["a"])
    assert len(mux.client.history("b")[0]["reply"]) == 200_000
    if has_backup:
        assert prompts(mux, "a") == ["before"]


def test_zeros_inside_a_value_that_sqlite_finds_sound_are_damage_too(mux):
    mux.say(mux.new(), "@@say needle@@")
    mux.run("daemon", "stop")
    Path(mux.paths.store).write_bytes(Path(mux.paths.store).read_bytes().replace(b"needle", bytes(6)))
    assert query(mux.paths.store, "PRAGMA integrity_check") == [("ok",)]
    assert mux.error("history", "a")["reason"] == "store.damaged"
    assert mux.json("daemon", "restore")["lost"] == ["a"]


def test_a_store_that_is_all_garbage_and_has_no_backup_gives_way_to_a_new_one(mux):
    Path(mux.paths.store).write_bytes(b"x" * 4096)
    assert "There was no backup" in mux.run("daemon", "restore").stdout
    assert mux.say(mux.new(), "x") == "You said: x"


def test_a_missing_store_is_restored_from_the_newest_backup_that_is_sound(mux):
    mux.say(mux.new(), "first")
    sound, spoiled = mux.json("daemon", "backup"), mux.json("daemon", "backup")
    mux.run("daemon", "stop")
    Path(spoiled["path"]).write_bytes(b"x" * 4096)
    os.unlink(mux.paths.store)
    assert mux.error("ls")["reason"] == "store.damaged"
    assert mux.json("daemon", "restore")["backupAt"] == pytest.approx(sound["at"], abs=0.001)
    assert prompts(mux, "a") == ["first"]


def test_a_backup_is_made_when_the_last_is_a_day_old_and_three_private_ones_are_kept(mux):
    mux.new()
    for day in (1, 2, 3):
        made = Path(mux.json("daemon", "backup")["path"])
        made.rename(made.with_name(f"store-2020010{day}T000000.000000Z.db"))
    mux.run("daemon", "restart")
    eventually(mux, lambda: not list(Path(mux.paths.backups).glob("store-20200101*")))
    kept = backups.listed(mux.paths)
    assert len(kept) == 3 and query(kept[0].path, "SELECT count(*) FROM chats") == [(1,)]
    assert [stat.S_IMODE(os.stat(each).st_mode) for each in (mux.paths.backups, kept[0].path)] == [0o700, 0o600]


def test_a_store_is_backed_up_before_it_is_migrated(mux):
    with closing(sqlite3.connect(mux.paths.store)) as old:
        old.executescript(f"{MIGRATIONS[0]} PRAGMA user_version = 1;")
    mux.run("daemon", "start")
    assert [query(each.path, "PRAGMA user_version") for each in backups.listed(mux.paths)] == [[(1,)]]


def test_another_machines_damage_is_named_and_mended_from_here(mux, far):
    mux.run("machine", "rm", "far")
    environment = far.env | {"PATH": f"{Path(ACPMUX).parent}:{far.env['PATH']}"}
    mux.client.add_machine("far", command=["env", "-i", *(f"{name}={value}" for name, value in environment.items())])
    mux.say(chat := far.start(), "before")
    mux.run("daemon", "backup", "--machine", "far")
    mux.run("daemon", "stop", "--machine", "far")
    zero_page(far, "chats")
    assert "`acpmux daemon restore --machine far`" in mux.error("history", chat)["message"]
    assert "`acpmux daemon restore --machine far`" in mux.run("doctor", "--machine", "far", code=1).stdout
    assert mux.client.restore_store("far")["olderSettings"] == ["a"]
    eventually(mux, lambda: mux.client.info(chat)["status"] != "failed")
    assert "before" in mux.say(chat, "@@recall@@")
