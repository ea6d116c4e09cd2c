"""Real daemons, with the link cut or a daemon killed at each step of a move, in both directions."""

from contextlib import ExitStack, closing

import pytest

from acpmux.client import AcpmuxError
from acpmux.folders.ledger import locked
from tests.machines.far import Far, Tripped, until_machine
from tests.moves.working_copy import state
from tests.mux import Wire
from tests.views.follower import Sidebar

pytestmark = pytest.mark.faults

# Each step that crosses the link, with how many earlier calls of the same method belong to the pre-copy.
OUTWARD = [("move_check", 0), ("folder_receive", 0), ("move_take", 1), ("folder_receive", 1), ("move_load", 0)]
OUTWARD += [("move_adopt", 0), ("move_deliver", 0)]
BACK = [("move_offer", 0), ("folder_send", 0), ("move_freeze", 0), ("move_send", 1), ("folder_send", 1)]
BACK += [("move_release", 0), ("move_delivered", 0)]


@pytest.fixture
def far(mux, tmp_path_factory):
    with closing(Tripped(tmp_path_factory.mktemp("far"), mux)) as far:
        far.add()
        yield far


def runners(mux, far):
    """The daemons that would run a prompt of the chat now."""
    far.run("daemon", "start")
    listed = [chat for each in (mux, far) for chat in each.client.chats() if chat["machine"] == "local"]
    return [chat for chat in listed if chat["status"] != "moving" and "transferredTo" not in chat]


def try_once(mux, **params):
    """With no retry of the client's own. Gives the stop, or None if the daemon died."""
    with Wire(mux.paths.socket) as wire:
        wire.call("_acpmux/hello")
        try:
            (stop,) = wire.call("_acpmux/move", sessionIds=["a"], **params)["result"]["stops"]
        except (ValueError, ConnectionError):
            return None
    return stop["error"]


@pytest.mark.timeout(280)
@pytest.mark.parametrize("fault", ["cut before", "cut after", "kill the driver", "kill the far daemon"])
def test_at_every_step_there_is_one_owner_a_retry_finishes_and_each_prompt_runs_once(mux, far, project, fault):
    journal, sent = mux.root / "journal", []
    mux.say(mux.new(), "the first words")
    for outward, back in zip(OUTWARD, BACK, strict=True):
        for (method, skip), is_back in ((outward, False), (back, True)):
            if method == "move_deliver":  # it is sent only when a prompt came to the frozen chat
                far.arm("move_adopt")
                try_once(mux)
                mux.client.submit("a", f"@@run echo {len(sent)} >> {journal}@@")
                sent.append(len(sent))
            victims = {"kill the driver": [mux], "kill the far daemon": [far]}.get(fault, [])
            far.arm(method, skip, after=fault != "cut before", kill=victims)
            if method == "move_deliver":
                far.unblock()
            stop = try_once(mux, back=is_back)
            assert not far.plan.exists(), f"{method} was never sent"
            assert stop is None or ("did not finish" in stop["message"] and stop["retryable"]), stop
            assert len(runners(mux, far)) <= 1 and [chat["name"] for chat in mux.client.chats()] == ["a"]
            prompt = f"@@run echo {len(sent)} | tee -a {journal} >> work@@"
            try:
                mux.client.submit("a", prompt)
                sent.append(len(sent))
            except AcpmuxError as error:
                assert error.reason == "machine.unreachable"
            far.mend()
            retry = mux.client.move("a", back=is_back, when="after_turn")
            assert not retry["stops"], (method, retry["stops"])
            (receipt,) = retry["moves"]
            mux.settle("a")
            assert (receipt["machine"], receipt["memory"]) == ("local" if is_back else "far", "native")
            assert len(runners(mux, far)) == 1
            assert list(map(int, journal.read_text().split() if sent else [])) == sent, method
    assert mux.say("a", "@@recall@@").startswith("the first words")
    assert len((project / "work").read_text().split()) == len(sent) - 1
    assert [event["seq"] for event in mux.events("a")] == list(range(1, mux.client.info("a")["lastSeq"] + 1))


def test_a_retry_that_joins_the_clean_up_tries_again_what_failed_before_the_link_was_back(mux, far, project):
    mux.run("move", mux.new())
    far.arm("move_freeze", kill=[mux])
    assert try_once(mux, back=True) is None
    with ExitStack() as held:
        held.enter_context(locked(mux.paths.folders, str(project)))  # the discard waits for it, after a failed thaw
        mux.run("daemon", "start")
        (sidebar := Sidebar(mux)).until(lambda: "Taking back what was staged" in str(sidebar.last["moves"]))
        far.mend()
        retry = mux.client.move("a", back=True, on_progress=lambda _: held.close())
    assert (retry["stops"], [each["machine"] for each in retry["moves"]]) == ([], ["local"])


def in_doubt(mux, far, *, adopted):
    mux.say(mux.new(), "one")
    far.arm("move_adopt", after=adopted)
    error = mux.error("move", "a")
    assert (error["reason"], error["retryable"]) == ("move_unresolved", True)
    assert "did not finish" in error["message"] and "fail" not in error["message"]


def test_a_frozen_chat_keeps_prompts_and_refuses_every_other_change_as_retryable(mux, far, project):
    in_doubt(mux, far, adopted=True)
    waiting = mux.json("send", "a", "--no-wait", "two")["promptId"]
    changes = [["tag", "k=v"], ["draft", "x"], ["rename", "b"], ["set", "policy=deny-all"], ["set", "model=large"]]
    alone = [["stop"], ["cancel"], ["rm"], ["resume"], ["take-over"]]
    for verb, *words in [*changes, ["queue", "--remove", waiting], *alone]:
        error = mux.error(verb, "a", *words)
        assert (error["reason"], error["retryable"]) == ("move_in_progress", True), verb
    mux.kill_daemon()
    assert mux.client.info("a")["status"] == "moving"
    assert mux.error("move", "a", "--dry-run")["reason"] == "move_unresolved"
    mux.error("move", "a", "--abandon", "--dry-run", code=2)
    assert "far is unreachable" in mux.error("move", "a")["message"]
    far.unblock()
    mux.settle("a")  # with no retry: the reconnect carries the verdict
    assert [turn["reply"] for turn in far.client.history("a")] == ["You said: one", "You said: two"]
    assert mux.json("move", "a")["bytesSent"] == 0


def test_a_move_that_was_not_adopted_restores_what_it_staged_and_ignores_its_late_steps(mux, far, project):
    mux.run("sync", "push")
    (landing,) = (far.root / "home/work").glob("project-*")
    before = state(landing)
    (project / "later").write_text("x")
    in_doubt(mux, far, adopted=False)
    assert (landing / "later").exists()
    mux.client.submit("a", "two")
    (move_id,) = (each.name for each in (far.home / "arrivals").iterdir())
    far.mend()
    assert (
        mux.settle("a")["sessions"][0]["machine"] == "local" and mux.client.history("a")[1]["reply"] == "You said: two"
    )
    assert (state(landing), far.client.chats()) == (before, [])
    freeze = {"epochs": {mux.client.info("a")["sessionId"]: 0}, "destination": "x", "root": "/x", "when": "refuse"}
    for client, method, params in ((far.client, "move_adopt", {"host": "far"}), (mux.client, "move_freeze", freeze)):
        with pytest.raises(AcpmuxError) as refusal:
            client.call(f"_acpmux/{method}", {"moveId": move_id, **params})
        assert refusal.value.reason == "move.stale"
    far.new("a")


def test_a_retry_with_no_machine_goes_to_the_one_that_the_move_began_on(mux, far, project, tmp_path_factory):
    with closing(Far(tmp_path_factory.mktemp("other"), mux, "other")) as other:
        other.add()
        mux.new()
        far.arm("folder_receive")
        assert "It stays on this machine" in mux.error("move", "a")["message"]
        mux.run("daemon", "restart")
        until_machine(mux, "other", "connected")
        assert "far is unreachable" in mux.error("move", "a")["message"]
        far.unblock()
        assert mux.json("move", "a")["machine"] == "far"


@pytest.mark.parametrize("doubtful", [True, False])
def test_abandon_goes_on_here_as_a_new_chat_with_no_queue_and_the_default_policy(mux, far, project, doubtful):
    if doubtful:
        in_doubt(mux, far, adopted=True)
        mux.client.submit("a", "two")
    else:
        mux.say(mux.new(policy="approve-all"), "one")
        mux.run("move", "a")
        assert "bring-back" in mux.error("move", "a", "--abandon")["message"]
        far.block()
    old = mux.client.info("a")["sessionId"]
    result = mux.json("move", "a", "--abandon")
    chat = result["session"]
    assert (chat["sessionId"] != old, chat["name"], chat["policy"], chat["queued"]) == (True, "a", "ask", 0)
    assert result["dropped"] == ["two"] * doubtful
    mux.kill_daemon()
    assert mux.say("a", "@@recall@@") == "one" and len(mux.client.history("a")) == 2


def test_an_abandoned_chat_that_turns_up_again_does_not_replace_the_new_ones_memory(mux, far, project):
    mux.say(mux.new(), "one")
    old = mux.json("move", "a")["sessionId"]
    far.block()
    mux.run("move", "a", "--abandon")
    mux.say("a", "two")
    mux.client.stop("a")
    far.mend()
    mux.client.rename(old, "old")
    assert mux.json("bring-back", "old", "--path", project)["memory"] == "transcript"
    assert mux.say("a", "@@recall@@") == "one\ntwo"


def test_a_move_that_makes_no_progress_is_given_up(mux, far, project):
    mux.configure("move_timeout_seconds = 3")
    far.configure("", "--silent")
    error = mux.error("move", mux.new())
    assert (error["reason"], "did not finish" in error["message"]) == ("move.timeout", True)
    assert mux.say("a", "x") == "You said: x"


def test_a_source_that_never_hears_of_the_hand_over_keeps_the_chat_from_no_other_machine(
    mux, far, project, tmp_path_factory
):
    with closing(Far(tmp_path_factory.mktemp("third"), mux, "third")) as third:
        third.add()
        mux.run("move", mux.new(), "--machine", "far")
        far.arm("move_release", after=False)
        assert "has yet to be told" in mux.error("bring-back", "a")["message"]
        far.client.submit("a", "sent to the frozen one")
        assert mux.json("move", "a", "--machine", "third")["machine"] == "third"
        far.mend()
        mux.settle("a")
        assert [turn["prompt"] for turn in third.client.history("a")] == ["sent to the frozen one"]
        assert [(chat["machine"], chat["status"]) for chat in mux.client.chats()] == [("third", "idle")]
