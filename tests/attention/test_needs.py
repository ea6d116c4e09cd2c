"""`ls --needs-me`, and what counts as reading."""

import json
from contextlib import closing

from tests.acp.editor import Editor
from tests.attention.waiting import eventually, unwatched


def needs(mux):
    return [(chat["name"], chat["needs"]["why"]) for chat in mux.client.needs_me()]


def test_the_overview_is_oldest_first_over_machines_and_outlives_a_restart_and_an_outage(mux, far):
    assert mux.run("ls", "--needs-me").stdout == "Nothing needs you.\n"
    unwatched(mux, mux.new("done"), "@@say Working.\nAll \x1b[2J green.@@")
    unwatched(mux, far.start("asks"), "@@shell make deploy@@")
    unwatched(mux, mux.new("broke"), "@@error 500@@")
    mux.say(mux.new("seen"), "hello")
    expected = [("done", "finished"), ("asks", "waiting"), ("broke", "failed")]
    assert needs(mux) == expected
    mux.kill_daemon()
    _, done, asks, broke = mux.run("ls", "--needs-me").stdout.splitlines()
    assert "acpmux last done" in done and done.endswith("  All ␛[2J green.")
    assert "acpmux pending far/asks" in asks and asks.endswith("make deploy")
    assert "acpmux resume broke" in broke and "scripted error 500" in broke
    far.block()
    listed = mux.run("ls", "--needs-me")
    assert "waiting (unreachable)" in listed.stdout and "far" in listed.stderr
    far.unblock()
    mux.client.agents("far")
    mux.client.deny("far/asks")
    mux.settle("far/asks")
    mux.client.resume("broke")
    assert needs(mux) == [("done", "finished"), ("asks", "finished")]
    assert mux.run("read", "--all").stdout == "Read: done, far/asks\n"
    assert needs(mux) == []


def test_only_the_persons_reading_counts(mux):
    def is_unread():
        return mux.client.info(chat_id)["unread"]

    def open_in_editor():
        with closing(Editor(mux, direct=True)) as editor:
            editor.call("initialize", protocolVersion=1)
            editor.load(chat_id)

    chat_id = mux.client.info(mux.new())["sessionId"]
    for reading in (lambda: mux.client.history("a"), lambda: mux.events("a"), open_in_editor):
        unwatched(mux, "a", "hello")
        assert is_unread()
        reading()
        assert not is_unread()

    with mux.client.attach("a"):
        unwatched(mux, "a", "hello")
    assert not is_unread()

    # The agent reads its own chat. Its new name says when it has.
    look = "acpmux last @ && acpmux log @ >/dev/null && acpmux rename @ looked"
    unwatched(mux, "a", f"@@say one@@ @@resting@@ @@end@@ @@gate gate@@ @@run {look}@@")
    mux.open_gate()
    eventually(mux, lambda: mux.client.info(chat_id)["name"] == "looked")
    assert is_unread()
    assert mux.client.mark_read(chat_id, seq=1)["unread"]

    mux.client.submit(chat_id, "@@sleep@@")
    assert not is_unread()
    assert not mux.client.cancel(chat_id)["unread"]


def test_an_agent_sees_no_other_chats_need_and_marks_nothing_read(mux):
    unwatched(mux, mux.new("other"), "@@say a secret@@")
    seen = mux.say(mux.new(), "@@run acpmux --json ls; acpmux --json ls --needs-me; acpmux --json read other@@")
    listed, needy, refusal = map(json.loads, seen.splitlines())
    assert (len(listed["sessions"]), needy["sessions"], refusal["error"]["reason"]) == (2, [], "caller.refused")
    assert "secret" not in seen and needs(mux) == [("other", "finished")]


def test_a_stopped_queue_and_mail_behind_a_take_over_are_listed(mux):
    mux.say(mux.new(), "@@run acpmux new -d -n child@@")
    mux.run("take-over", "child")
    with mux.client.attach("a"):
        mux.say("a", "@@run acpmux message child hello@@")
        mux.client.submit("a", "@@sleep@@")
        mux.client.submit("a", "later")
        mux.client.stop("a")
    _, held, stopped = mux.run("ls", "--needs-me").stdout.splitlines()
    assert "acpmux hand-back child" in held and "acpmux resume a" in stopped
    shown = [line.split() for line in mux.run("info", "child").stdout.splitlines()]
    assert ["managers", "a"] in shown and ["held", "mail", "1"] in shown
    assert "└─ child" in mux.run("ls", "--tree").stdout
