"""The options of `new --worktree` and `fork --worktree`, through a real daemon."""

from contextlib import closing
from pathlib import Path

import pytest

from acpmux.testing import agent_config
from tests.machines.conftest import far  # noqa: F401
from tests.machines.impostor import Impostor
from tests.test_unsaved import sh
from tests.test_worktrees import branches, git

SHOP = """
    git init -qb main; git config user.name T; git config user.email t@example.com
    echo .env >.gitignore; echo key >.env; echo one >a; git add .; git commit -qm one
    git branch release; echo two >a; git commit -qam two"""


def test_a_chat_goes_from_its_base_to_a_squash_merge_and_its_commits_can_be_restored(mux):
    sh(mux.folder, SHOP)
    made = mux.run("new", "-d", "-n", "a", "--worktree", "--base", "release", "--branch", "fix/cart")
    assert f"lacks these ignored files of {mux.folder}: .env." in made.stderr
    chat = mux.client.info("a")
    assert (chat["base"], Path(chat["cwd"], "a").read_text()) == ("release", "one\n")
    sh(mux.folder, "git switch -q release; touch theirs; git add .; git commit -qm colleague")
    sh(chat["cwd"], "touch mine; git add .; git commit -qm mine; git rebase -q release")
    assert [file["path"] for file in mux.json("diff", "a")["files"]] == ["mine"]

    tip = git(chat["cwd"], "rev-parse", "HEAD")
    sh(mux.folder, "git merge -q --squash fix/cart; git commit -qm squashed")
    advised = mux.run("rm", "a").stdout.split("`")[1]
    assert (Path(chat["cwd"]).exists(), branches(mux.folder)) == (False, ["main", "release"])
    mux.run(*advised.split()[1:])
    assert git(mux.folder, "rev-parse", "fix/cart") == tip


def test_the_projects_base_is_the_default_once_it_is_trusted(mux):
    sh(mux.folder, f"""{SHOP}; echo 'base = "release"' >.acpmux.toml""")
    assert mux.json("new", "--worktree")["base"] == "main"
    mux.run("trust", "--yes")
    assert mux.json("new", "--worktree")["base"] == "release"
    sh(mux.folder, "git branch -qm release old")
    assert ".acpmux.toml" in mux.error("new", "--worktree")["message"]


def test_a_fork_on_another_machine_gets_a_worktree_with_the_work_and_the_memory(mux, far):  # noqa: F811
    sh(far.folder, SHOP)
    far.add()
    original = far.start(worktree=True, base="release")
    mux.say(original, "first")
    folder = mux.client.info(original)["cwd"]
    sh(folder, "echo three >a; git commit -qam three; echo new >new")
    assert "not a model" in mux.error("fork", original, "--worktree", "-m", "scripted/huge", "-n", "b")["message"]
    fork = mux.json("fork", original, "--worktree", "-n", "b")
    assert (fork["base"], fork["memory"]) == ("release", "native")
    assert git(fork["cwd"], "status", "-sb").splitlines() == ["## acpmux/b", "?? new"]
    assert git(fork["cwd"], "rev-parse", "HEAD") == git(folder, "rev-parse", "HEAD")
    assert "first" in mux.say("b", "@@recall@@")

    sh(fork["cwd"], "git add .; git commit -qm new")
    sh(far.folder, "git switch -q release; git merge -q --squash acpmux/b; git commit -qm squashed")
    advised = mux.run("rm", "b").stdout.split("`")[1]
    assert "acpmux/b" in mux.run(*advised.split()[1:]).stdout


def test_an_older_machine_is_said_to_be_too_old_for_the_new_options(mux):
    mux.client.daemon()
    with closing(Impostor(mux, ["acp-v1", "chats-v1", "machines-v1"])):
        assert mux.error("new", "--machine", "far", "--cwd", "/x", "--mode", "auto")["reason"] == "machine.outdated"


def test_a_new_chat_takes_a_mode_under_the_limits_of_set(mux):
    mux.configure(tables=agent_config("wary").replace("asking_modes = []", 'asking_modes = ["ask"]'))
    assert mux.json("new", "-m", "wary", "-n", "a", "--mode", "AUTO")["mode"] == "auto"
    mux.client.stop("a")
    assert "Only the person may set a mode" in mux.say("a", "@@run acpmux new --mode auto@@")
    assert mux.client.info("a")["mode"] == "auto"
    assert (
        "deny-all would not hold" in mux.error("new", "-m", "wary", "--mode", "AUTO", "--policy", "deny-all")["message"]
    )
    assert len(mux.client.chats()) == 1


@pytest.mark.parametrize(
    ("words", "why"),
    [
        (["-m", "scripted", "--agent=other"], "takes one value, but got scripted and other"),
        (["--base", "main"], "go with --worktree"),
        (["--mode", "wild"], "wild is not a mode"),
    ],
)
def test_a_wrong_option_leaves_no_chat(mux, words, why):
    assert why in mux.run("new", *words, code=None).stderr
    assert mux.client.chats() == []
