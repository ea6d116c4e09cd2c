"""What holds a family together while one of it is in the middle of a move."""

from contextlib import closing

import pytest

from tests.machines.far import Far, Tripped
from tests.mail.acting import acting, refusal, until
from tests.moves.test_faults import try_once
from tests.moves.working_copy import make_dirty

pytestmark = pytest.mark.faults


@pytest.fixture
def far(mux, tmp_path_factory):
    make_dirty(mux.folder)
    with closing(Tripped(tmp_path_factory.mktemp("far"), mux)) as far:
        far.add()
        yield far


def family(mux):
    acting(mux, mux.new("parent", policy="approve-all")).new(name="a", cwd=mux.folder, policy="approve-all")


@pytest.mark.parametrize("adopted", [False, True])
def test_a_frozen_child_takes_a_narrower_policy_wherever_it_goes_on(mux, far, adopted):
    family(mux)
    far.arm("move_adopt", after=adopted)
    assert mux.error("move", "a")["reason"] == "move_unresolved"
    assert "moving or out of reach: a." in mux.run("set", "parent", "policy=deny-all").stderr
    mux.kill_daemon()
    far.mend()
    (far if adopted else mux).until("a", "setting_changed", "deny-all")


def test_a_child_that_is_brought_back_takes_what_its_parent_was_narrowed_to_there(mux, far):
    family(mux)
    mux.run("move", "parent", "--with-children")
    far.arm("folder_send", 1, after=False)
    mux.error("bring-back", "a")
    assert far.client.info("a")["status"] == "moving"
    far.run("set", "parent", "policy=deny-all")
    far.mend()
    mux.run("bring-back", "a")
    mux.until("a", "setting_changed", "deny-all")


def test_a_child_that_went_on_to_a_third_machine_takes_what_was_narrowed_in_an_outage(mux, far, tmp_path_factory):
    family(mux)
    mux.run("move", "parent", "--with-children")
    with closing(Tripped(tmp_path_factory.mktemp("third"), mux)) as third:
        third.name = "third"
        third.add()
        third.arm("move_adopt")
        mux.error("move", "a", "--machine", "third")
        far.block()
        far.run("set", "parent", "policy=deny-all")
        far.mend(), third.mend()
        third.until("a", "setting_changed", "deny-all")


def test_an_agents_narrowing_spares_a_far_grandchild_that_is_taken_over(mux, far):
    parent = acting(mux, mux.new("parent", policy="approve-all"))
    parent.new(name="child", machine="far", cwd=far.folder, policy="approve-all")
    acting(far, "child").new(name="held", cwd=far.folder, policy="approve-all")
    far.client.take_over("held")
    parent.set("@", {"policy": "ask"})
    assert [far.client.info(each)["policy"] for each in ("child", "held")] == ["ask", "approve-all"]


def test_a_crash_in_a_move_between_two_machines_keeps_the_chat_listed_under_its_parent(mux, far, tmp_path_factory):
    make_dirty(far.folder)
    acting(mux, mux.new("parent")).new(name="a", machine="far", cwd=far.folder)
    with closing(Far(tmp_path_factory.mktemp("third"), mux, "third")) as third:
        third.add()
        far.arm("move_release", after=False, kill=[mux])
        assert try_once(mux, target="third") is None
        third.block()
        far.mend()
        until(mux, lambda: [each["machine"] for each in mux.client.children("parent")] == ["third"])
        assert mux.client.info("a")["status"] == "unreachable"
        third.unblock()
        mux.run("move", "a", "--machine", "third")
        assert [(each["name"], each["machine"]) for each in mux.client.children("parent")] == [("a", "third")]


def test_the_persons_mail_that_could_not_leave_a_dialed_machine_is_not_acknowledged(mux, far):
    family(mux)
    mux.run("move", "a")
    until(far, lambda: len(far.client.chats()) == 2)
    far.arm("move_release", after=False)
    mux.error("bring-back", "a")
    assert refusal(far.client.message, "a", "to the frozen one").reason == "move_in_progress"
    assert refusal(far.client.message, "parent", "to the dialer's").reason == "caller.refused"
    assert far.client.inbox()["messages"] == []
