import fcntl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from acpmux.folders.git import remotes
from acpmux.folders.git.includes import included
from acpmux.folders.worktrees import making, removal
from acpmux.git_runner import GitError
from acpmux.wire.errors import AcpmuxError
from tests import test_unsaved
from tests.test_unsaved import COMMIT, sh, write

home, repo = test_unsaved.home, test_unsaved.repo


def git(folder, *arguments):
    return subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def remove(*arguments):
    """Remove a worktree, and return why it is kept, or None."""
    return removal.remove(f"{Path.home()}/state", *arguments).why_kept


def branches(repo):
    return git(repo, "branch", "--format=%(refname:short)").split()


@pytest.mark.parametrize(
    "text", [".env\ndata/\n!b.db\n*.txt\na", "\ufeff.env\r\n\r\n# mine\r\ndata/  \r\n*.txt\r\na\r\n\r\n"]
)
def test_included_are_the_files_that_are_both_named_and_ignored(repo, text):
    write(repo, ".env", "src/.env", "data/é x", "b.db", "c.db", "untracked.txt")
    write(repo, ".worktreeinclude", text=text)
    assert included(str(repo)) == [".env", "data/é x", "src/.env"]
    assert included(str(repo), ["./c.*"]) == [".env", "c.db", "data/é x", "src/.env"]


def test_nothing_is_included_unasked_or_outside_git(home, repo):
    write(repo, ".env")
    assert (included(str(repo)), included(str(home), ["*"])) == ([], [])


@pytest.mark.parametrize("data", [".env\n".encode("utf-16"), b".env\rdata/\r"])
def test_a_list_that_git_would_misread_is_refused(repo, data):
    (repo / ".worktreeinclude").write_bytes(data)
    with pytest.raises(GitError, match="Save it as UTF-8"):
        included(str(repo))


@pytest.fixture
def tree(repo):
    write(repo, ".env", "mine.db")
    write(repo, ".worktreeinclude", text=".env\n")
    return making.create(str(repo / "src"), "fix")


def test_a_worktree_has_its_own_branch_the_same_subfolder_and_the_included_files(home, repo, tree):
    assert tree[:3] == (f"{home}/work/repo-fix", "acpmux/fix", f"{home}/work/repo-fix/src")
    assert git(tree.path, "status", "--short", "--branch", "--ignored").splitlines() == ["## acpmux/fix", "!! .env"]
    assert (git(tree.path, "rev-parse", "HEAD"), git(repo, "branch", "--show-current")) == (
        git(repo, "rev-parse", "HEAD"),
        "main",
    )


def test_names_that_are_taken_are_passed_over(home, repo, tree):
    sh(home, "mkdir work/repo-fix-2; git -C repo branch acpmux/fix-3/part")
    assert making.create(tree.path, "fix")[:2] == (f"{home}/work/repo-fix-4", "acpmux/fix-4")
    assert making.create(str(repo), "../my fix.lock").branch == "acpmux/my-fix-lock"


def test_chats_that_ask_at_once_each_get_their_own(repo):
    with ThreadPoolExecutor() as pool:
        made = list(pool.map(making.create, [str(repo)] * 3, ["x"] * 3))
    assert sorted(each.branch for each in made) == ["acpmux/x", "acpmux/x-2", "acpmux/x-3"]


@pytest.mark.parametrize(("script", "reason"), [("", "worktree.not_git"), ("git init -q", "worktree.no_commit")])
def test_a_worktree_needs_a_commit(home, script, reason):
    sh(home, f"mkdir plain; cd plain; {script}")
    with pytest.raises(AcpmuxError, match="or do without one") as raised:
        making.create(str(home / "plain"), "fix")
    assert raised.value.reason == reason


def test_a_failed_checkout_leaves_nothing(home, repo):
    write(repo, ".git/hooks/post-checkout", text="#!/bin/sh\necho no luck >&2; exit 1\n")
    (repo / ".git/hooks/post-checkout").chmod(0o755)
    with pytest.raises(AcpmuxError, match="no luck"):
        making.create(str(repo), "fix")
    assert (branches(repo), list((home / "work").iterdir())) == (["main"], [])


@pytest.mark.parametrize(
    "script",
    [
        "mkdir node_modules; touch node_modules/x a.pyc; cp ../../repo/mine.db .",
        f"{COMMIT}; git -C ../../repo merge -q acpmux/fix",
        f"{COMMIT}; git -C ../../repo push -q origin acpmux/fix",
    ],
)
def test_a_worktree_with_nothing_to_lose_is_removed_with_its_branch(repo, tree, script):
    sh(tree.path, script)
    assert remove(tree.path, tree.branch) is None
    assert (Path(tree.path).exists(), branches(repo)) == (False, ["main"])


@pytest.mark.parametrize(
    ("script", "why"),
    [
        (
            f"{COMMIT}; echo more >> a; touch staged new; git add staged; echo more >> .env; echo rows > new.db",
            "1 uncommitted change: a; 1 staged change: staged; 1 untracked file: new; "
            "2 ignored files that cannot be rebuilt: .env, new.db; 1 commit that no other branch or remote has",
        ),
        (
            "git update-index --assume-unchanged a; echo more >> a; rm ../../repo/.env",
            "1 uncommitted change: a; 1 ignored file that cannot be rebuilt: .env",
        ),
        (
            f"{COMMIT}; git switch -q --detach main; {COMMIT}er; git -C ../../repo switch -q acpmux/fix",
            "2 commits that no other branch or remote has; acpmux/fix is checked out in",
        ),
        (f"git bisect start; git init -q data; cd data; {COMMIT}", "no remote: main; an unfinished bisect"),
        (f"git switch -qd; {COMMIT}; git switch -q acpmux/fix", "1 commit that only a reflog has"),
        (f"{COMMIT}; git reset -q --hard HEAD~; git reflog expire --expire=now HEAD", "that only a reflog has"),
        (
            f"{COMMIT}; git push -q ~/origin HEAD; git -C ~/repo fetch -q; git -C ~/origin branch -qD acpmux/fix",
            "any more",
        ),
        ("mkdir build; echo mine >build/notes.md; echo new >../../repo/.env", "rebuilt: .env, build/notes.md"),
        ("git worktree lock .", "locked"),
    ],
)
def test_a_worktree_with_something_to_lose_is_kept(repo, tree, script, why):
    sh(tree.path, script)
    before = git(tree.path, "status", "--porcelain=v2", "--branch", "--ignored")
    assert why in remove(tree.path, tree.branch)
    assert git(tree.path, "status", "--porcelain=v2", "--branch", "--ignored") == before
    assert tree.branch in branches(repo)


def test_only_a_linked_worktree_is_removed(repo):
    assert remove(str(repo), "main") == "it is not a linked worktree"
    assert "gone" in remove(str(repo / "nowhere"), "main")
    assert branches(repo) == ["main"]


def test_no_program_is_run_that_a_repository_inside_it_names(home, tree):
    sh(tree.path, f"git init -q inner; cd inner; echo a >file; git add file; {COMMIT}; echo b >file")
    sh(f"{tree.path}/inner", f"echo '* filter=x' >.gitattributes; git config filter.x.clean 'touch {home}/ran; cat'")
    assert "filter.x.clean" in remove(tree.path, tree.branch)
    assert not (home / "ran").exists()


def test_two_removals_at_once_do_not_each_count_on_the_other(repo, tree, monkeypatch):
    twin = making.create(str(repo), "twin")
    sh(tree.path, f"{COMMIT}; git -C {twin.path} merge -q acpmux/fix")
    second, waits_or_ended = [], threading.Event()

    def overlap(folder, *arguments, run=removal.git):
        if "remove" in arguments and tree.path in arguments:
            monkeypatch.setattr(fcntl, "flock", lambda *given, lock=fcntl.flock: waits_or_ended.set() or lock(*given))
            second.append(pool.submit(remove, twin.path, twin.branch))
            second[0].add_done_callback(lambda _: waits_or_ended.set())
            assert waits_or_ended.wait(30)
        return run(folder, *arguments)

    monkeypatch.setattr(removal, "git", overlap)
    with ThreadPoolExecutor() as pool:
        assert remove(tree.path, tree.branch) is None
    assert second[0].result() == "1 commit that no other branch or remote has"
    assert branches(repo) == ["acpmux/twin", "main"]


@pytest.mark.parametrize(
    ("meanwhile", "why"),
    [
        ("echo mine >late", "1 untracked file: late"),
        (f"{COMMIT}er", "1 commit that no other branch or remote has"),
        (f"{COMMIT}er; git update-ref refs/remotes/origin/unsure HEAD", "commits changed while a remote was asked"),
    ],
)
def test_work_that_is_done_while_the_remote_is_asked_keeps_a_worktree(repo, tree, monkeypatch, meanwhile, why):
    def slow(*arguments, ask=remotes.doubt):
        sh(tree.path, meanwhile)
        return ask(*arguments)

    sh(tree.path, f"{COMMIT}; git -C ../../repo push -q origin acpmux/fix")
    monkeypatch.setattr(remotes, "doubt", slow)
    assert why in remove(tree.path, tree.branch)
    assert Path(tree.path).exists() and tree.branch in branches(repo)


def test_a_chat_that_starts_there_while_it_is_judged_keeps_a_worktree(tree):
    answers = iter([None, "the chat b works there"])
    assert remove(tree.path, tree.branch, lambda _: next(answers)) == "the chat b works there"
