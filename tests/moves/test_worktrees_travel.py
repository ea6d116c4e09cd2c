"""A chat's worktree with submodules and an encrypted file moves, comes back, and is removed once it is merged."""

import subprocess
from pathlib import Path

from tests.folders.test_worktree_layouts import ENCRYPTED, SUBMODULES, needs
from tests.test_worktrees import branches, git


@needs("git-crypt")
def test_a_worktree_moves_comes_back_and_goes_with_gc_after_a_squash(mux, far):
    def sh(folder, script, machine=mux):
        subprocess.run(["sh", "-ec", script], cwd=folder, env=machine.env, check=True)

    settings = '[user]\nname=T\nemail=t@example.com\n[init]\ndefaultBranch=main\n[protocol "file"]\nallow=always\n'
    for machine in (mux, far):
        Path(machine.env["HOME"], ".gitconfig").write_text(settings)
    sh(mux.folder, f"git init -q; {SUBMODULES}; {ENCRYPTED}")
    here = Path(mux.json("new", "-n", "a", "--worktree", "--branch", "fix/cart")["cwd"])

    there = Path(mux.json("move", "a")["cwd"])
    assert [(there / name).read_text() for name in ("secret", "vendor/lib/inner/file")] == ["plain\n", "inner\n"]
    sh(there, "touch mine; git add mine; git commit -qm mine", far)
    back = mux.json("bring-back", "a")
    assert (back["cwd"], git(here, "status", "--porcelain")) == (str(here), "")
    assert mux.client.info("a")["base"] == "main"
    assert [file["path"] for file in mux.json("diff", "a")["files"]] == ["mine"]

    assert "1 commit that no other branch" in mux.json("rm", "a")["worktreeKept"]
    sh(mux.folder, "git merge -q --squash fix/cart; git commit -qm squashed")
    report = mux.run("gc").stdout
    assert (here.exists(), branches(mux.folder)) == (False, ["main"]), report
    assert "acpmux restore" in report
