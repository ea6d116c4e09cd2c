"""`acpmux set CHAT cwd=DIR`."""

import os
import shutil
from pathlib import Path

import pytest

from acpmux.client import AcpmuxError
from acpmux.testing import agent_command, agent_config
from tests.machines.conftest import far  # noqa: F401
from tests.moves.working_copy import git, make_dirty


def changed(mux, chat):
    return [each["path"] for each in mux.json("diff", chat)["files"]]


def test_a_chat_follows_its_renamed_folder_with_its_memory_queue_and_diff(mux):
    (old := mux.folder / "shop").mkdir()
    make_dirty(old)
    mux.client.new(name="a", cwd=old)
    mux.say("a", "plum")
    (old / "made").write_text("by the chat\n")
    old.rename(new := mux.folder / "the store")
    for words in (["diff", "a"], ["send", "a", "@@recall@@"]):
        assert "`acpmux set a cwd=DIR`" in mux.run(*words, code=None).stderr
    assert f"cwd={new}" in mux.run("set", "a", "cwd=the store/").stdout
    mux.settle("a")
    assert "plum" in mux.client.history("a")[-1]["reply"]
    assert str(new) in next((mux.root / "home").glob(".acpmux-scripted/*store/*.jsonl")).read_text()
    assert mux.report("a")["session"]["cwd"] == str(new)
    assert (mux.client.info("a")["memory"], changed(mux, "a")) == ("native", ["made"])

    (other := mux.root / "home/other").mkdir()
    (other / "was there").touch()
    assert mux.client.set("a", {"cwd": Path("~/other")})["cwd"] == mux.report("a")["session"]["cwd"] == str(other)
    assert changed(mux, "a") == []


def test_what_is_refused_changes_nothing(mux):
    (other := mux.root / "other").mkdir()
    mux.say(mux.new(), "plum")
    assert "No such folder" in mux.error("set", "a", "cwd=nowhere", "policy=deny-all", code=None)["message"]
    assert "Give cwd the path" in mux.error("set", "a", "cwd=", code=None)["message"]
    assert "Only the person" in mux.say("a", f"@@run acpmux set a cwd={other}@@")
    mux.client.submit("a", "@@gate gate@@")
    assert mux.error("set", "a", f"cwd={other}", code=None)["reason"] == "chat.busy"
    mux.open_gate()
    mux.settle("a")
    shutil.rmtree(mux.root / "home/.acpmux-scripted")
    error = mux.error("set", "a", f"cwd={other}")
    assert error["reason"] == "memory.missing" and "add memory=transcript" in error["message"]
    assert [mux.client.info("a")[key] for key in ("cwd", "policy")] == [str(mux.folder), "ask"]
    mux.run("set", "a", f"cwd={other}", "memory=transcript")
    report = mux.report("a")
    assert report["session"]["cwd"] == str(other) and "plum" in report["prompt"][0]["text"]


def test_an_agent_with_no_carrier_goes_on_from_a_transcript_and_says_so(mux):
    mux.configure(tables=f"[agents.bare]\ncommand = {agent_command()!r}")
    (other := mux.root / "other").mkdir()
    mux.say(mux.new(agent="bare"), "plum")
    assert "from a transcript" in mux.run("set", "a", f"cwd={other}").stderr
    assert "plum" in mux.report("a")["prompt"][0]["text"]


def test_a_daemon_that_dies_half_way_is_followed_by_one_that_finishes(mux):
    (other := mux.root / "other").mkdir()
    mux.say(mux.new(), "plum")
    os.mkfifo(gate := mux.root / "loading")
    config = (mux.home / "config.toml").read_text()
    held = ["sh", "-c", f"cat {gate}"]  # in place of the agent that tries the memory in the new folder
    (mux.home / "config.toml").write_text(config.replace(config.split("command = ")[1].split("\n")[0], repr(held)))
    mux.spawn("set", "a", f"cwd={other}")
    with gate.open("w"):
        mux.client.submit("a", "@@recall@@")
        (mux.home / "config.toml").write_text(config)
        mux.kill_daemon()
    mux.settle("a")
    assert "plum" in mux.client.history("a")[-1]["reply"]
    assert [mux.client.info("a")[key] for key in ("cwd", "memory")] == [str(other), "native"]


def test_a_sandbox_writes_the_new_folder_and_follows_no_link_out_of_the_old(mux):
    if not shutil.which("bwrap"):
        pytest.skip("a sandbox needs bubblewrap")
    (other := mux.root / "other").mkdir()
    mux.say(mux.new(sandbox=True), f"@@run ln -s {other} link@@ plum")
    assert mux.error("set", "a", "cwd=link")["reason"] == "sandbox.folder_refused"
    mux.run("set", "a", f"cwd={other}")
    assert "plum" in mux.say("a", f"@@recall@@ @@run touch made {mux.folder}/made@@")
    assert [(each / "made").exists() for each in (other, mux.folder)] == [True, False]


@pytest.mark.parametrize("remover", ["rm", "gc"])
def test_a_worktree_that_its_chat_has_left_is_still_judged(mux, remover):
    make_dirty(mux.folder)
    tree = Path(mux.client.new(name="a", cwd=mux.folder, worktree=True)["cwd"])
    (tree / "work").write_text("work\n")
    mux.run("set", "a", "cwd=.")
    assert [each["path"] for each in mux.json("gc")["kept"]] == [str(tree)]
    (tree / "work").unlink()
    if remover == "gc":
        assert [each["path"] for each in mux.json("gc")["removed"]] == [str(tree)]
    assert "worktreeKept" not in mux.json("rm", "a")
    assert not tree.exists() and "acpmux/a" not in git(mux.folder, "branch")


def test_on_another_machine_a_path_is_one_there_and_the_folder_rule_holds(mux, far):  # noqa: F811
    if not (shutil.which("bwrap") and shutil.which("socat")):
        pytest.skip("a remote-origin Claude Code chat needs bubblewrap and socat")
    far.configure(tables=agent_config("claude"))
    far.add()
    make_dirty(far.folder)
    (plain := far.root / "home/plain").mkdir()
    mux.say(chat := far.start(agent="claude"), "plum")
    assert mux.json("set", chat, "cwd=src")["cwd"] == str(far.folder / "src")
    with pytest.raises(AcpmuxError, match="Choose a folder in a git checkout"):
        mux.client.set(chat, {"cwd": "~/plain"})
    git(plain, "init", "-q")
    assert mux.json("set", chat, f"cwd={mux.root}/home/plain")["cwd"] == str(plain)  # as a shell expands ~/plain
    assert "plum" in mux.say(chat, "@@recall@@")
