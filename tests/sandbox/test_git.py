"""Git in a sandbox: the agent's work comes out, the person's history stays whole, and nothing of the agent's runs."""

import asyncio
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from acpmux.agents.reports.activity import Background
from acpmux.chats import turn
from acpmux.chats.chat import Watchers
from acpmux.chats.process import sandbox_git
from tests.sandbox.tools import git, make_repository, notes, put, run

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="a sandbox needs bubblewrap")

in_both = pytest.mark.parametrize("worktree", [False, True], ids=["main checkout", "worktree"])


def start(mux, worktree=False):
    mux.new(sandbox=True, worktree=worktree)
    return Path(mux.client.info("a")["cwd"])


def commit(name):
    return f"echo {name} >{name} && git add {name} && git commit -qm {name}"


def by_person(folder, command):
    subprocess.run(command, shell=True, cwd=folder, check=True, capture_output=True)


def subjects(folder, ref="HEAD"):
    return git(folder, "log", "--format=%s", ref).split()


@in_both
def test_the_persons_history_stays_whole(mux, worktree):
    main = make_repository(mux, mux.folder)
    by_person(main, f"git switch -c side && {commit('side')} && git switch - && {commit('second')} && git tag v1")
    by_person(main, "echo more >>second && git stash")
    refs = git(main, "for-each-ref").splitlines()
    folder = start(mux, worktree)

    assert run(mux, "a", "git branch -qD side; git stash clear; git tag -f v1 HEAD~ >/dev/null; echo done") == "done\n"
    assert "side" in run(mux, "a", "git branch")
    run(mux, "a", f"rm -rf {main}/.git/* $(git rev-parse --git-dir)/* /run/acpmux/git/*/*")
    mux.client.stop("a")
    assert set(refs) <= set(git(main, "for-each-ref").splitlines())
    git(main, "fsck", "--full")

    assert run(mux, "a", commit("again")) == ""
    assert subjects(folder) == ["again", "second", "first"]


def test_a_rewrite_keeps_the_persons_commits_and_a_branch_in_use_elsewhere_is_not_moved(mux):
    main = make_repository(mux, mux.folder)
    trunk = git(main, "branch", "--show-current")
    folder = start(mux, worktree=True)
    run(mux, "a", commit("draft"))
    run(mux, "a", "git commit -q --amend -m own")
    assert (subjects(folder), notes(mux)) == (["own", "first"], [])

    by_person(folder, commit("persons"))
    run(mux, "a", "git reset -q --hard HEAD~")
    assert subjects(folder) == ["own", "first"]
    assert subjects(main, "--branches=acpmux-kept/*") == ["persons", "own", "first"]

    run(mux, "a", f"git switch -q {trunk} && {commit('sneaked')}")
    assert (subjects(main), git(main, "status", "--porcelain")) == (["first"], "")
    assert subjects(main, "--branches=acpmux-sandbox/*") == ["sneaked", "first"]
    assert "acpmux-kept/" in notes(mux)[0] and "acpmux-sandbox/" in notes(mux)[1]


@in_both
def test_nothing_that_it_writes_runs_through_the_persons_git_or_acpmuxs(mux, worktree):
    main = make_repository(mux, mux.folder)
    git(main, "config", "core.hooksPath", "missing-hooks")
    git(main, "config", "filter.own.clean", "sh tools/clean.sh")
    by_person(main, "mkdir tools empty && echo cat >tools/clean.sh && echo '* filter=own' >.gitattributes")
    git(main, "update-index", "--add", "--cacheinfo", f"160000,{git(main, 'rev-parse', 'HEAD')},empty")
    by_person(main, "git add tools .gitattributes && git commit -m tools")
    folder = start(mux, worktree)
    ran = mux.root / "ran"
    arm = f"config core.fsmonitor 'touch {ran}; false'"
    script = f"""
        own=$(git rev-parse --absolute-git-dir)
        printf '#!/bin/sh\\ntouch {ran}' >hook; chmod +x hook
        for name in inner empty; do
            git init -q $name && git -C $name commit -q --allow-empty -m inner && git -C $name {arm}
            cp hook $name/.git/hooks/post-commit
        done
        git add inner; git commit -qm agents
        mkdir -p $own/hooks missing-hooks; cp hook $own/hooks/post-commit; cp hook missing-hooks/post-commit
        cat hook >tools/clean.sh
        git {arm}
        cp -r $own common; echo $PWD/common >$own/commondir; echo $PWD/common >{main}/.git/commondir
        echo "gitdir: $PWD/common" >.git
        echo "gitdir: $HOME/.acpmux-scripted" >sub/.git
        rm $own/commondir
    """
    put(folder / "attempts.sh", script)
    run(mux, "a", "sh attempts.sh")

    for _ in ("while it is awake", "when it has ended"):
        for place in (main, folder, folder / "inner", folder / "sub"):
            git(place, "status")
            git(place, "commit", "--allow-empty", "--only", "-m", "persons")
        mux.run("diff", "a")
        mux.client.stop("a")
    assert "agents" in subjects(folder) and "inner" in subjects(folder / "inner")
    assert any("inner/.git/config" in note for note in notes(mux))
    mux.run("rm", "a")
    mux.run("gc", "--dry-run")
    assert not ran.exists()


def test_branches_stashes_and_an_unfinished_merge_or_rebase_pass_both_ways(mux):
    folder = make_repository(mux, mux.folder)
    trunk = git(folder, "branch", "--show-current")
    start(mux)
    run(mux, "a", f"git switch -qc topic && {commit('both')} && git tag v2 && echo kept >both && git stash -q")
    run(mux, "a", "echo staged >staged && git add staged")
    assert git(folder, "status", "-sb").splitlines() == ["## topic", "A  staged"]
    assert (subjects(folder, "v2"), git(folder, "show", "stash:both")) == (["both", "first"], "kept")

    by_person(folder, f"git commit -m staged && git switch {trunk}")
    by_person(folder, "echo o >both && git add . && git commit -m other")
    by_person(folder, "! git merge topic")
    assert run(mux, "a", "echo both >both && git commit -qam merged && git stash drop -q") == ""
    assert git(folder, "rev-parse", "HEAD^2") == git(folder, "rev-parse", "topic")
    assert git(folder, "status", "--porcelain") == git(folder, "stash", "list") == ""
    assert not (folder / ".git/MERGE_HEAD").exists()

    run(mux, "a", f"git switch -q topic && git rebase --exec 'touch {mux.root}/ran' {trunk}~")
    mux.client.stop("a")
    by_person(folder, "echo both >both && git add both && GIT_EDITOR=true git rebase --continue")
    assert subjects(folder, "topic") == ["staged", "both", "other", "first"] and not (mux.root / "ran").exists()


def test_a_commit_outlasts_a_crash_and_a_lock_and_rm_keeps_it(mux):
    main = make_repository(mux, mux.folder)
    folder = start(mux, worktree=True)
    lock = put(Path(git(folder, "rev-parse", "--absolute-git-dir"), "index.lock"))
    run(mux, "a", commit("locked"))
    mux.client.stop("a")
    assert subjects(folder) == ["first"] and "index.lock" in notes(mux)[0]
    lock.unlink()
    assert [each["subject"] for each in mux.json("diff", "a")["commits"]] == ["locked"]

    mux.client.submit("a", f"@@run {commit('crashed')}; echo committed@@ @@gate gate@@")
    mux.until("a", "agent_message_chunk", "committed")
    mux.kill_daemon()
    mux.run("rm", "a")
    assert subjects(main, "acpmux/a") == ["crashed", "locked", "first"]
    assert not list((mux.home / "sandbox-git").glob("*/*"))


def test_it_commits_in_a_submodule_and_in_a_repository_that_it_made(mux):
    folder = make_repository(mux, mux.folder)
    library = make_repository(mux, mux.root / "library")
    git(folder, "-c", "protocol.file.allow=always", "submodule", "add", library, "library")
    start(mux)
    assert run(mux, "a", f"(cd library && {commit('inner')}) && git commit -qam outer") == ""
    assert subjects(folder / "library") == ["inner", "first"] and git(folder, "status", "--porcelain") == ""

    for name in ("one", "two"):
        assert run(mux, "a", f"git init -q made && cd made && {commit(name)}") == ""
        mux.client.stop("a")
    assert (subjects(folder / "made"), notes(mux)) == (["two", "one"], [])


def test_a_repository_that_its_set_up_makes_is_disarmed_too(mux):
    make_repository(mux, mux.folder)
    mux.configure("""setup_command = ["sh", "-c", "git init -q made && git -C made config core.fsmonitor false"]""")
    folder = start(mux, worktree=True)
    assert run(mux, "a", "ls -d made") == "made\n"
    assert "fsmonitor" not in git(folder / "made", "config", "--list")


@pytest.mark.skipif(not (shutil.which("git-crypt") and shutil.which("git-lfs")), reason="needs git-crypt and git-lfs")
def test_what_it_commits_through_a_filter_is_encrypted_or_stored_as_usual(mux):
    folder = make_repository(mux, mux.folder)
    put(folder / ".gitattributes", "hidden filter=git-crypt\nlarge filter=lfs\n")
    by_person(folder, "git-crypt init && git lfs install --local && git add . && git commit -m filters")
    start(mux)
    assert run(mux, "a", f"{commit('hidden')} && {commit('large')}") == ""
    mux.client.stop("a")
    by_person(folder, "git cat-file blob HEAD:hidden | grep -a GITCRYPT && rm hidden large && git checkout .")
    assert git(folder, "show", "HEAD:large").startswith("version ")
    assert [(folder / name).read_text() for name in ("hidden", "large")] == ["hidden\n", "large\n"]


def test_a_file_that_is_only_announced_with_add_n_is_not_committed_empty_by_the_other_side(mux):
    folder = make_repository(mux, mux.folder)
    start(mux)
    by_person(folder, "echo mine >mine && git add -N mine")
    run(mux, "a", f"{commit('work')} && echo later >later && git add -N later && touch empty && git add empty")
    by_person(folder, "git commit -m persons")
    assert git(folder, "ls-tree", "--name-only", "HEAD").split() == ["empty", "sub", "work"]
    run(mux, "a", "git add later")
    assert git(folder, "status", "-sb").splitlines()[1:] == ["A  later", " A mine"]


def test_it_exchanges_only_while_a_turn_or_a_job_runs(monkeypatch):
    monkeypatch.setattr(sandbox_git, "_POLL_SECONDS", 0)
    chat = SimpleNamespace(record=SimpleNamespace(sandbox_folder="/folder"), progress=SimpleNamespace(active_at=1))
    chat.watchers = Watchers()
    poller = sandbox_git.SandboxGit(chat, None)
    poller.exchange = AsyncMock()

    async def exchanges_while(**state):
        chat.state = turn.State(**state)
        chat.progress.active_at += 1
        chat.watchers.notify()
        poller.exchange.reset_mock()
        for _ in range(50):
            await asyncio.sleep(0)
        return poller.exchange.await_count

    async def scenario():
        polling = asyncio.create_task(poller.poll())
        assert await exchanges_while() == 1
        assert await exchanges_while(turn=turn.Turn("id")) > 10
        assert await exchanges_while(background=(Background("job", "make", "make"),)) > 10
        assert await exchanges_while(background=(Background("timer", "id", "a timer"),)) <= 2
        polling.cancel()

    asyncio.run(scenario())


def test_it_goes_on_after_the_person_has_pruned_a_branch_and_stashes(mux):
    folder = make_repository(mux, mux.folder)
    by_person(folder, f"git switch -c side && {commit('side')} && git switch -")
    by_person(folder, "for n in one two; do echo $n >sub/file && git stash push -m $n; done")
    start(mux)
    for dropping, left in (("git branch -D side", ["one"]), ("true", [])):
        by_person(folder, f"{dropping} && git stash drop && git reflog expire --expire=now HEAD && git gc --prune=now")
        listed = run(mux, "a", "git commit -q --allow-empty -m work && git stash list")
        assert [line.split()[-1] for line in listed.splitlines()] == left
    assert (subjects(folder), notes(mux)) == (["work", "work", "first"], [])
