"""Mail and families across machines, through outages and moves."""

from contextlib import closing

import msgspec
import pytest

from acpmux.mail import letters
from acpmux.mail.letters import Correspondent
from tests.machines.far import Far, Tripped
from tests.machines.impostor import Impostor
from tests.mail.acting import acting, delivered, id_of, read_by_agents, refusal, until, until_mail
from tests.moves.working_copy import make_dirty


def test_mail_waits_for_a_link_in_both_directions_and_what_has_not_left_can_be_unsent(mux, far):
    near, _ = acting(mux, mux.new("near")), mux.new("private")
    mux.client.submit("near", "for this machine only"), mux.settle("near")
    near.new(name="child", machine="far", cwd=far.folder)
    child = acting(far, "child")
    assert until(far, lambda: len(listed := child.chats()) == 2 and listed)[0]["name"] == "child"
    assert ["for this machine only" in str(each.client.chats()) for each in (mux, far)] == [True, False]
    assert refusal(child.message, "private", "x").reason == "chat.not_found"
    far.block()
    until(far, lambda: far.client.info("near")["status"] == "unreachable")
    down, up = (
        [each.message(to, text) for text in ("first", "never", "last")]
        for each, to in ((near, "child"), (child, "near"))
    )
    assert {(each["state"], each["reason"]) for each in down + up} == {("queued", "machine.unreachable")}
    assert [near.unsend(down[1]["id"])["state"], child.unsend(up[1]["id"])["state"]] == ["unsent"] * 2
    assert [each["machine"] for each in mux.json("inbox")["unreachable"]] == ["far"]
    far.run("daemon", "restart"), mux.kill_daemon()
    far.unblock()
    mux.client.agents("far")
    until_mail(mux, "child", "last"), until_mail(mux, "near", "last")
    assert [delivered(mux, chat) for chat in ("child", "near")] == [["first", "last"]] * 2
    typed = mux.json("message", "--reply-to", down[0]["id"], "typed for the child")
    assert "typed by the person" in until_mail(mux, "near", typed["id"])
    assert mux.json("unsend", down[2]["id"])["state"] == "too_late"


def test_mail_for_a_chat_that_was_started_just_before_a_crash_waits_for_its_machine(mux, far):
    sender, _ = acting(mux, mux.new()), far.start("b")
    mux.kill_daemon()
    far.block()
    assert sender.message("b", "kept")["state"] == "queued"
    far.unblock()
    mux.client.agents("far")
    until_mail(mux, "b", "kept")


def test_mail_that_waited_for_a_chat_that_is_then_removed_fails_and_its_sender_hears(mux, far):
    sender, _ = acting(mux, mux.new()), far.start("b")
    far.block()
    sent = sender.message("b", "too late")
    far.client.remove("b")
    far.unblock()
    mux.client.agents("far")
    assert sent["id"] in until_mail(mux, "a", "has not reached")
    assert sender.inbox(sent=True)["messages"][0]["state"] == "failed"


def test_a_senders_copy_follows_its_message_until_it_is_read_or_its_recipient_is_removed(mux, far):
    sender = acting(mux, mux.new())
    sender.new(name="b", machine="far", cwd=far.folder)
    mux.client.submit("b", "@@gate gate@@")
    read = sender.message("b", "@@sleep@@")
    far.open_gate()
    assert mux.until("a", "message_changed", read["id"])["data"]["state"] == "delivered"
    unread = sender.message("b", "never read")
    far.block()
    acting(far, "b").message(read["from"], "last words")
    far.client.remove("b")
    far.unblock()
    mux.client.agents("far")
    assert unread["id"] in until_mail(mux, "a", "That chat was removed")
    until_mail(mux, "a", "last words")
    assert [each["state"] for each in sender.inbox(sent=True)["messages"]] == ["delivered", "failed", "delivered"]
    assert [sender.unsend(each["id"])["state"] for each in (read, unread)] == ["too_late", "unsent"]


def test_abandoning_a_move_names_its_held_mail_tells_the_sender_and_keeps_its_children(mux, far):
    make_dirty(mux.folder)
    parent = acting(mux, mux.new("parent"))
    parent.new(name="lost", cwd=mux.folder)
    acting(mux, "lost").new(name="child", cwd=mux.folder)
    mux.client.take_over("lost")
    held = parent.message("lost", "was held")
    mux.run("move", "lost")
    far.block()
    assert mux.json("move", "lost", "--abandon")["dropped"] == ["[mail from parent] was held"]
    assert held["id"] in until_mail(mux, "parent", "lost in a move")
    assert [chat["name"] for chat in mux.client.children("parent")] == ["lost", "child"]


def test_a_family_moves_together_and_the_dialer_relays_between_its_machines(mux, far, tmp_path_factory):
    make_dirty(mux.folder)
    acting(mux, mux.new("parent")).new(name="child", cwd=mux.folder)
    mux.new("unrelated")
    with closing(Far(tmp_path_factory.mktemp("third"), mux, "third")) as third:
        third.add()
        moves = mux.json("move", "parent", "--with-children", "--machine", "far")["moves"]
        assert [(each["name"], each["machine"]) for each in moves] == [("parent", "far"), ("child", "far")]
        assert mux.json("move", "child", "--machine", "third")["waitsForThisMachine"] == ["far/parent"]
        parent = acting(far, "parent")
        until(far, lambda: [each["machine"] != "local" for each in parent.children("@")] == [True])
        question = parent.message("child", "@@gate gate@@")
        assert refusal(parent.wait, "child", timeout=0).reason == "timeout"
        acting(third, "child").reply(question["id"], "from the third")
        until_mail(mux, "parent", "from the third")
        mux.until("child", "turn_started")
        assert parent.history("child")[-1]["status"] == "running"
        assert parent.stop("child")["status"] == "closed"
        parent.set("@", {"policy": "deny-all"})
        third.until("child", "setting_changed", "deny-all")
        assert refusal(parent.rename, "child", "x").reason == "caller.refused"
        assert "unrelated" not in far.run("ls").stdout + third.run("ls").stdout
        assert far.error("send", "child", "as the person there")["reason"] == "caller.refused"


def test_a_dialed_machine_writes_only_for_its_own_chats_to_their_family_and_threads(mux):
    local, other = (mux.client.info(mux.new(name)) for name in ("local", "other"))
    with closing(Impostor(mux)) as impostor:
        theirs, lane = impostor.claim(local, spawnedBy=local["sessionId"]), impostor.open()

        def hand(sender, to, **more):
            letter = letters.write(Correspondent(sender, "someone"), Correspondent(to, None), "claimed", **more)
            answer = impostor.call(lane, "_acpmux/mail_hand", letter=msgspec.to_builtins(letter))
            return answer.get("result") or answer["error"]["data"]["reason"]

        assert hand(None, local["sessionId"], by_person=True) == "caller.refused"
        assert hand(other["sessionId"], local["sessionId"]) == "chat.transferred"
        assert hand(theirs, local["sessionId"]) == hand(theirs, "0" * 36) == "caller.refused"
        writing = mux.spawn("send", "local", "@@run acpmux message theirs hello@@")
        asked, call = impostor.expect("_acpmux/mail_hand")
        impostor.send(asked, id=call["id"], result={"state": "queued", "reason": None, "seq": 1, "session": None})
        assert writing.wait() == 0
        assert hand(theirs, local["sessionId"], by_person=True)["session"] is None
        assert hand(theirs, other["sessionId"]) == "caller.refused"
        kin = {"host": "h", "changed": [], "removed": [], "chiefs": {}, "heldHomes": []}
        assert impostor.call(lane, "_acpmux/kin", **kin)["error"]["data"]["reason"] == "caller.refused"
    (got,) = mux.client.inbox("local")["messages"]
    assert (got["fromName"], got["byPerson"]) == ("theirs", False)


def test_a_loop_of_links_ends_and_an_older_daemon_has_no_children(mux):
    like = mux.client.info(mux.new())
    with closing(Impostor(mux, ["acp-v1", "chats-v1", "machines-v1"])) as old:
        first = old.claim(like, name="first", spawnedBy="1" * 36)
        old.claim(like, name="second", sessionId="1" * 36, spawnedBy=first)
        old.claim(like, name="alone")
        assert [chat["name"] for chat in mux.client.children("first")] == ["second"]
        assert mux.client.children("alone") == []
        assert mux.run("ls", "--tree").stdout.count("far/") == 3
        assert mux.error("take-over", "first")["reason"] == "machine.outdated"


@pytest.mark.faults
@pytest.mark.parametrize("after", [False, True])
def test_a_link_cut_while_a_message_is_handed_over_delivers_it_once(mux, tmp_path_factory, after):
    with closing(Tripped(tmp_path_factory.mktemp("far"), mux)) as far:
        far.add()
        sender, _ = acting(mux, mux.new()), far.start("b")
        far.arm("mail_hand", after=after)
        sent = sender.message("b", "once")
        assert "goes on by itself" in sent["advice"] and refusal(sender.unsend, sent["id"]).retryable
        mux.kill_daemon()
        far.mend()
        sender.message("b", "and the next")
        until_mail(mux, "b", "and the next")
        assert read_by_agents(far) == ["once", "and the next"]


@pytest.mark.faults
def test_mail_for_a_frozen_chat_follows_it_and_so_does_what_it_had_queued(mux, tmp_path_factory):
    make_dirty(mux.folder)
    with closing(Tripped(tmp_path_factory.mktemp("far"), mux)) as far:
        far.add()
        sender, _ = acting(mux, mux.new("sender")), mux.new("b")
        mux.client.take_over("b")
        mux.client.submit("b", "@@edit f x@@")
        queued = sender.message("b", "queued before")
        far.arm("move_adopt")
        assert mux.error("move", "b", "--interrupt")["reason"] == "move_unresolved"
        assert sender.message("b", "while frozen")["reason"] == "move_in_progress"
        for refused in (lambda: sender.unsend(queued["id"]), lambda: mux.client.hand_back("b")):
            assert ((error := refusal(refused)).reason, error.retryable) == ("move_in_progress", True)
        far.mend()
        mux.run("move", "b")
        mux.until_status("b", "waiting")
        mux.client.allow("b")
        until_mail(mux, "b", "while frozen")
        assert read_by_agents(far) == ["queued before", "while frozen"]
        assert mux.json("move", "b")["waitsForThisMachine"] == ["sender"]
        assert acting(far, "b").reply(queued["id"], "from there")["to"] == id_of(mux, "sender")
        until_mail(mux, "sender", "from there")
