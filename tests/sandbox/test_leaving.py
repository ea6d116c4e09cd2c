"""A sandboxed chat that leaves its folder takes all its commits along, and leaves nothing armed where it arrives."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from acpmux.testing import agent_command
from tests.machines.conftest import far  # noqa: F401
from tests.sandbox.tools import git, make_repository, notes, put, run

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="a sandbox needs bubblewrap")

COMMIT = "echo work >work && git add work && git commit -qm work"


def test_it_stays_until_its_commits_have_left_the_sandbox(mux, far):  # noqa: F811
    folder = make_repository(mux, mux.folder)
    other = put(mux.root / "other/file").parent
    mux.new(sandbox=True)
    lock = put(folder / ".git/index.lock")
    run(mux, "a", COMMIT)

    for command in (["move", "a", "--machine", "far"], ["set", "a", f"cwd={other}"], ["rm", "a"]):
        error = mux.error(*command)
        assert error["reason"] == "sandbox.git_blocked" and str(lock) in error["message"]
    lock.unlink()
    mux.run("move", "a", "--machine", "far")
    assert git(mux.client.info("a")["cwd"], "log", "--format=%s").split() == ["work", "first"]


def test_rm_brings_the_commits_to_the_branch_of_a_worktree_that_was_deleted(mux):
    main = make_repository(mux, mux.folder)
    mux.new(sandbox=True, worktree=True)
    folder = Path(mux.client.info("a")["cwd"])
    lock = put(Path(git(folder, "rev-parse", "--absolute-git-dir"), "index.lock"))
    run(mux, "a", COMMIT)
    mux.client.stop("a")
    shutil.rmtree(folder)
    lock.unlink()
    mux.run("rm", "a")
    assert git(main, "log", "--format=%s", "acpmux/a").split() == ["work", "first"]


def test_an_agent_that_only_loads_its_memory_leaves_no_repository_armed(mux, far):  # noqa: F811
    arm = "[ -e arm ] && mv arm armed && git init -q made && for r in made old; do git -C $r config alias.x '!x'; done"
    command = json.dumps(["sh", "-c", f"{arm}; exec {shlex.join(agent_command())}"])
    for machine in (mux, far):
        config = machine.home / "config.toml"
        config.write_text(config.read_text().replace(json.dumps(agent_command()), command))
    other = make_repository(mux, mux.root / "other")
    make_repository(mux, other / "old")
    put(other / "arm")
    mux.new(sandbox=True)
    mux.say("a", "remember")

    mux.run("set", "a", f"cwd={other}")
    assert "alias" not in git(other / "made", "config", "--local", "-l") + git(other / "old", "config", "--local", "-l")
    assert any("made/.git/config" in note for note in notes(mux))

    mux.say("a", "wake")
    for name in ("made", "old"):
        shutil.rmtree(other / name)
    put(other / "arm")
    moved = mux.run("move", "a", "--machine", "far")
    assert "made/.git/config" in moved.stdout + moved.stderr
    assert "alias" not in git(Path(mux.client.info("a")["cwd"], "made"), "config", "--local", "-l")
