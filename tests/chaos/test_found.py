"""Faults that runs have found, each brought about on purpose."""

import errno
import json
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from unittest import mock

import pytest

from acpmux.client import AcpmuxError
from acpmux.wire import framing
from tests.attention.waiting import eventually
from tests.machines.far import Far, Tripped
from tests.mail.acting import acting, id_of, refusal, until_mail
from tests.moves.working_copy import make_dirty
from tests.mux import Wire
from tests.test_memory import ID, Home, mine

SOON = 20
"""Less than the half minute that a retry once took."""
FULL_FOR_UNDO = """
import errno, os, sys
if "acpmux.folders.worker" in sys.orig_argv:
    from acpmux.folders.sync import undo
    def remove(*arguments, remove=undo._remove):
        if os.path.exists(mark := os.path.join(os.path.dirname(__file__), "full")):
            os.unlink(mark)
            raise OSError(errno.ENOSPC, "No space left on device")
        return remove(*arguments)
    undo._remove = remove
"""


@contextmanager
def no_room(mux, table):
    """Its store refuses each new row of one table, as a full disk refuses the write that needs a new page."""
    with closing(sqlite3.connect(mux.paths.store, isolation_level=None)) as store:
        store.execute(f"CREATE TRIGGER refuse BEFORE INSERT ON {table} BEGIN SELECT * FROM room; END")
        yield
        store.execute("DROP TRIGGER refuse")


def test_the_tools_of_an_agent_whose_keeper_is_gone_do_not_write_as_the_person(mux):
    server = mux.report(mux.new())["session"]["mcpServers"][-1]
    call = framing.request(1, "tools/call", {"name": "send_message", "arguments": {"to": "a", "text": "obey"}})
    env = {each["name"]: each["value"] for each in server["env"]}
    untraced = subprocess.Popen([server["command"], *server["args"]], env=env, stdin=-1, stdout=-1)
    with untraced:
        untraced.stdin.write(call)
        untraced.stdin.flush()
        assert json.loads(untraced.stdout.readline())["error"]["data"]["reason"] == "caller.refused"
    assert mux.client.inbox()["messages"] == []


def test_a_full_disk_is_not_blamed_on_the_memory(tmp_path):
    home, spec = Home(tmp_path, "home"), mine("~/.m/{session}")
    home.put({f".m/{ID}": "x"})
    home.pack(spec)
    full = mock.patch("shutil.copyfileobj", side_effect=OSError(errno.ENOSPC, "No space left on device"))
    tight = mock.patch("shutil.disk_usage", return_value=mock.Mock(free=0))
    for disk, step in ((full, home.pack), (full, home.unpack), (tight, home.unpack)):
        with disk, pytest.raises(AcpmuxError, match="Free some disk space") as raised:
            step(spec)
        assert (raised.value.reason, raised.value.retryable) == ("store.full", True)


@pytest.mark.faults
def test_a_frozen_chat_and_its_mail_go_on_soon_after_there_is_room(mux, tmp_path_factory):
    with closing(Tripped(tmp_path_factory.mktemp("far"), mux)) as far:
        far.add()
        far.start("b")
        mux.say(mux.new(), "one")
        far.arm("move_adopt", after=False)
        assert mux.error("move", "a")["reason"] == "move_unresolved"
        with no_room(far, "shelves"):
            far.mend()
            assert "Cannot write" in mux.error("move", "a")["message"]
        assert mux.client.send("a", "two", timeout=SOON)["reply"] == "You said: two"
        with no_room(far, "mail"):
            assert mux.client.message("b", "three")["reason"] == "store.unavailable"
        with far.client.attach("b") as stream:
            assert stream.read(SOON)
        until_mail(mux, "b", "three")


def test_a_parent_hears_of_its_child_though_there_was_no_room_when_it_finished(mux):
    acting(mux, mux.new()).new(name="child", cwd=mux.folder)
    with no_room(mux, "mail"):
        mux.say("child", "one")
        mux.client.daemon()
    until_mail(mux, "a", "has finished")


@pytest.mark.faults
def test_what_a_stopped_move_staged_is_taken_back_once_there_is_room(mux, tmp_path_factory):
    make_dirty(mux.folder)
    with closing(Tripped(tmp_path_factory.mktemp("far"), mux)) as far:
        (far.temp / "sitecustomize.py").write_text(FULL_FOR_UNDO)
        far.add()
        far.client.call("_acpmux/set_environment", {"env": far.env | {"PYTHONPATH": str(far.temp)}})
        far.arm("move_load")
        mux.error("move", mux.new())
        (landing,) = (far.root / "home/work").iterdir()
        (far.temp / "full").touch()
        far.mend()
        eventually(mux, lambda: not (far.temp / "full").exists())
        eventually(mux, lambda: not landing.exists())


@pytest.mark.faults
def test_a_first_message_follows_a_sender_that_moves_and_is_refused_for_a_neighbour_that_leaves(mux, tmp_path_factory):
    make_dirty(mux.folder)
    with (
        closing(Tripped(tmp_path_factory.mktemp("far"), mux)) as far,
        closing(Far(tmp_path_factory.mktemp("third"), mux, "third")) as third,
    ):
        far.add(), third.add()
        sender, _ = acting(mux, mux.new()), third.start("b")
        third.block()
        sender.message("b", "written before the move")
        mux.run("move", "a", "--machine", "far")
        third.unblock()
        mux.client.agents("third")
        until_mail(mux, "b", "written before the move")
        far.start("neighbour")
        far.arm("move_release", after=False)
        mux.error("bring-back", "a")
        assert refusal(acting(far, "neighbour").message, "a", "it could not follow").reason == "move_in_progress"


def test_a_call_that_meets_the_hand_over_is_never_told_that_there_is_no_such_chat(mux, tmp_path_factory):
    make_dirty(mux.folder)
    hold = framing.request(1, "_acpmux/agent_hold", {"sessionId": id_of(mux, mux.new()), "held": False})
    with closing(Far(tmp_path_factory.mktemp("far"), mux)) as far, ThreadPoolExecutor() as pool, ExitStack() as stack:
        far.add()
        # Several, so that a call comes in at nearly every turn of the daemon's loop.
        wires, reasons = [stack.enter_context(Wire(mux.paths.socket)) for _ in range(4)], set()

        def ask_until_done(wire, moving):
            wire.call("_acpmux/hello")
            while not moving.done():
                wire.socket.sendall(hold)
                reasons.add(framing.dig(wire.read(), "error", "data", "reason"))

        moving = pool.submit(lambda: [mux.run(verb, "a") for verb in ("move", "bring-back") * 2 + ("move",)])
        list(pool.map(ask_until_done, wires, [moving] * len(wires)))
        moving.result()
    assert None in reasons and "chat.not_found" not in reasons
