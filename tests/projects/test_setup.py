"""A new folder's set-up ends before the first prompt, and its failure needs the person."""

from pathlib import Path

import pytest

from acpmux.chats import turn
from acpmux.chats import turn_events as on
from acpmux.client import AcpmuxError
from tests.attention.waiting import eventually
from tests.projects.repository import shell


def gated(mux):
    """A set-up that counts its runs in `runs`, and writes `ready` in its folder once the gate is open."""
    return shell(f"echo >> {mux.root}/runs; until [ -e {mux.root}/gate ]; do sleep 0.02; done; echo yes > ready")


def test_a_set_up_outlives_the_daemon_and_ends_before_the_first_prompt(mux, repository):
    repository.trust(f"setup = {gated(mux)}")
    starting = mux.spawn("new", "--worktree", "-n", "a")
    eventually(mux, (mux.root / "runs").exists)
    mux.client.submit("a", "@@run cat ready@@")
    mux.kill_daemon()
    chat = mux.client.info("a")
    assert (chat["status"], chat["settingUp"], chat["queued"]) == ("running", True, 1)
    (mux.root / "gate").touch()
    mux.settle("a")
    assert (starting.wait(), mux.client.history("a")[0]["reply"].strip()) == (0, "yes")
    assert (mux.root / "runs").read_text() == "\n"
    assert mux.client.diff("a")["files"] == []


def test_a_failed_set_up_needs_the_person_who_can_run_it_again(mux, repository):
    mux.configure(f"setup_command = {shell('echo no such package; exit 3')}")
    error = mux.error("new", "--worktree", "-n", "a", "first", code=5)
    assert error["reason"] == "setup.failed"
    assert "status 3" in error["message"] and "\nno such package\n" in error["message"]
    assert mux.error("send", "a", "second", code=5)["reason"] == "setup.failed"
    assert (mux.client.info("a")["needs"]["command"], mux.prompts_received()) == ("setup", [])
    mux.run("setup", "a", code=5)
    mux.configure('setup_command = ["touch", "ready"]')
    assert Path(mux.json("setup", "a")["cwd"], "ready").exists()
    mux.settle("a")
    assert mux.prompts_received() == ["first", "second"]


def test_a_set_up_is_ended_by_a_stop_or_a_skip_and_an_edit_does_not_skip_it(mux, repository):
    repository.trust(f"setup = {gated(mux)}")
    mux.spawn("new", "--worktree", "-n", "a")
    runs = mux.root / "runs"
    eventually(mux, runs.exists)
    mux.client.stop("a")
    assert not [process for process in mux.processes() if "gate" in " ".join(process.cmdline())]
    trusted = repository.file.read_text()
    repository.file.write_text('setup = ["true"]')
    with pytest.raises(AcpmuxError, match="not trusted as it is now"):
        mux.say("a", "hello")
    repository.file.write_text(trusted)
    mux.client.resume("a")
    eventually(mux, lambda: runs.read_text() == "\n\n")
    mux.client.set_up("a", skip=True)
    mux.settle("a")
    assert mux.prompts_received() == ["hello"]


def test_a_move_whose_set_up_fails_says_so_and_the_chat_waits_there(mux, far, repository):
    mux.configure('setup_command = ["false"]')
    error = mux.error("move", mux.new(), code=5)
    assert error["message"].startswith("a is now on far. The set-up `false` exited with status 1")
    chat = mux.client.info("a")
    assert (chat["machine"], chat["status"]) == ("far", "failed")
    mux.configure('setup_command = ["touch", "ready"]')
    assert Path(mux.client.set_up("a")["cwd"], "ready").exists()


@pytest.mark.faults
def test_a_move_waits_for_its_set_up_through_a_restart_of_the_far_daemon(mux, far, repository):
    repository.trust(f"setup = {gated(mux).replace('echo yes > ready', 'false')}")
    moving = mux.spawn("move", mux.new())
    eventually(mux, lambda: mux.client.chats()[0].get("settingUp") and (mux.root / "runs").exists())
    far.kill_daemon()
    (mux.root / "gate").touch()
    assert (moving.wait(), (mux.root / "runs").read_text()) == (5, "\n")


def test_a_cancel_ends_a_set_up_that_no_prompt_waits_for():
    setting_up, _ = turn.step(turn.State(), on.SetupDue())
    cancelled, _ = turn.step(setting_up, on.CancelAsked())
    assert (setting_up.status, cancelled.phase, cancelled.status) == ("running", "stopping", "asleep")
