"""A chat's worktree in the repositories that people really have, and what becomes of it after its work is merged."""

import os
import shutil
import time
from pathlib import Path

import pytest

from acpmux.folders.diff import baseline, changes
from acpmux.folders.kept import restoring
from acpmux.folders.worker.job import Restore
from acpmux.folders.worktrees import making, removal
from acpmux.wire.errors import AcpmuxError
from tests import test_unsaved
from tests.test_unsaved import sh, write
from tests.test_worktrees import branches, git, remove

home, repo = test_unsaved.home, test_unsaved.repo

SUBMODULES = """
    for name in inner lib; do git init -q ~/$name; echo $name >~/$name/file; git -C ~/$name add .; done
    git -C ~/inner commit -qm inner; git -C ~/lib submodule -q add ~/inner; git -C ~/lib commit -qm lib
    git submodule -q add ~/lib vendor/lib; git submodule -q update --init --recursive; git commit -qm lib
    rm -rf ~/inner ~/lib"""
ENCRYPTED = """
    git-crypt init >/dev/null; echo 'secret filter=git-crypt diff=git-crypt' >.gitattributes; echo plain >secret
    git add .; git commit -qm secret"""
LARGE = """
    git lfs install --local >/dev/null; git lfs track large >/dev/null
    echo plain >large; git add .; git commit -qm large"""


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def diff(home, tree, base="main"):
    found = changes.since_start(f"{home}/state", "chat", tree.path, time.time() - 60, [], patches=True, base=base)
    return {file["path"]: file["patch"] for file in found.files}, [commit["subject"] for commit in found.commits]


@pytest.mark.parametrize(
    ("script", "folder", "file"),
    [
        pytest.param(SUBMODULES, "repo", "vendor/lib/inner/file", id="submodules whose remotes are gone"),
        pytest.param(SUBMODULES, "repo/vendor/lib", "inner/file", id="inside a submodule"),
        pytest.param(ENCRYPTED, "repo", "secret", marks=needs("git-crypt"), id="git-crypt"),
        pytest.param(LARGE, "repo", "large", marks=needs("git-lfs"), id="LFS"),
        pytest.param(
            f"{SUBMODULES}; cd vendor/lib; {ENCRYPTED}; {LARGE}; cd ../..; git commit -qam filters",
            "repo",
            "vendor/lib/secret",
            marks=[needs("git-crypt"), needs("git-lfs")],
            id="filters in a submodule",
        ),
        pytest.param("git worktree add -q ~/linked", "linked/src", "b", id="linked"),
        pytest.param("", "origin", "a", id="bare"),
        pytest.param("git clone -q --bare . ~/all/.bare; echo gitdir: .bare >~/all/.git", "all", "a", id=".bare"),
        pytest.param(
            "git init -q --separate-git-dir ~/apart; echo key >.env; echo .env >.worktreeinclude", "repo", ".env"
        ),
        pytest.param("git commit -q --allow-empty -m two; git clone -q --depth 1 file://$PWD ~/thin", "thin", "a"),
        pytest.param(
            "git config uploadpack.allowFilter true; git clone -qn --filter=blob:none file://$PWD ~/part", "part", "a"
        ),
        pytest.param("git switch -q --detach", "repo", "a", id="detached"),
        pytest.param("git branch acpmux", "repo", "a", id="a branch in the way of acpmux/"),
    ],
)
def test_a_worktree_is_a_working_checkout_with_no_changes_and_can_be_removed(home, repo, script, folder, file):
    sh(repo, script)
    tree = making.create(str(home / folder), "fix")
    baseline.take(f"{home}/state", "chat", tree.cwd)
    assert Path(tree.cwd, file).read_text() in ("inner\n", "plain\n", "work\n", "key\n")
    os.utime(Path(git(tree.path, "rev-parse", "--absolute-git-dir"), "index"), (time.time() + 5,) * 2)
    assert (git(tree.path, "status", "--porcelain"), tree.notes, diff(home, tree)[0]) == ("", [], {})
    assert remove(tree.path, tree.branch) is None
    assert not os.path.exists(tree.path) and tree.branch not in branches(home / folder)


def test_a_sparse_checkout_stays_sparse(repo):
    sh(repo, f"{SUBMODULES}; git submodule -q deinit --all; git sparse-checkout set src")
    tree = making.create(str(repo), "fix")
    assert (Path(tree.path, "src/b").exists(), Path(tree.path, "vendor").exists(), tree.notes) == (True, False, [])
    assert remove(tree.path, tree.branch) is None


def test_a_submodules_commit_keeps_the_worktree_until_the_main_checkout_has_it(repo):
    sh(repo, SUBMODULES)
    tree = making.create(str(repo), "fix")
    sh(tree.path, "git -C vendor/lib commit -q --allow-empty -m mine; git commit -qam bump")
    sh(repo, "git merge -q acpmux/fix")
    assert "in vendor/lib, 1 commit that no other" in remove(tree.path, tree.branch)
    sh(repo, f"git -C vendor/lib fetch -q {tree.path}/vendor/lib HEAD:fix; git submodule -q update")
    assert remove(tree.path, tree.branch) is None
    assert git(repo, "status", "--porcelain") == ""


def test_a_submodule_that_cannot_be_had_is_named(home, repo):
    sh(repo, f"{SUBMODULES}; git clone -q --bare . ~/bare; git submodule -q deinit --all")
    assert "vendor/lib is empty, as it is in your checkout" in making.create(str(repo), "a").notes[0]
    assert "vendor/lib is empty, since it could not be cloned" in making.create(str(home / "bare"), "b").notes[0]


def test_hooks_in_an_ignored_folder_run_in_the_worktree_as_after_a_fresh_checkout(home, repo):
    write(repo, ".husky/_/.gitignore", text="*\n")
    write(repo, ".husky/_/post-checkout", ".husky/_/pre-commit", text='echo "${0##*/} $1 $3 $(cat a)" >>~/ran\n')
    sh(repo, "chmod +x .husky/_/p*; git config core.hooksPath .husky/_")
    tree = making.create(str(repo), "fix")
    sh(tree.path, "git commit -q --allow-empty -m new; git -C ~/repo branch saved acpmux/fix")
    assert (home / "ran").read_text() == f"post-checkout {'0' * 40} 1 work\npre-commit   work\n"
    assert (tree.notes, remove(tree.path, tree.branch)) == ([], None)


def test_missing_ignored_files_are_named_and_caches_are_not(repo):
    write(repo, "a.db", "src/.env", "node_modules/x", "x.pyc")
    (note,) = making.create(str(repo), "fix").notes
    assert ": src/.env, a.db. " in note and f"{repo}/.worktreeinclude" in note


@pytest.mark.parametrize(
    ("asked", "recorded", "subject"),
    [(None, "main", "two"), ("origin/main", "origin/main", "one"), ("next", "origin/next", "one"), ("v1", None, "one")],
)
def test_a_worktree_begins_at_its_base_on_the_chosen_branch(repo, asked, recorded, subject):
    sh(repo, "git push -q origin main:next; git tag -am v1 v1; git commit -q --allow-empty -m two")
    tree = making.create(str(repo), "fix", base=asked, branch="me/fix")
    assert (tree.base, git(tree.path, "log", "-1", "--format=%s")) == (recorded, subject)
    assert git(tree.path, "status", "-sb") == "## me/fix"
    assert (remove(tree.path, tree.branch), branches(repo)) == (None, ["main"])


@pytest.mark.parametrize(
    ("options", "why"),
    [
        *(({"base": base}, "is no branch, tag or commit") for base in ("mian", "--all", "", "main..main", "^main")),
        *(({"branch": name}, "cannot be a branch's name") for name in ("my fix", "-D", "", "HEAD", "@{-1}", "a..b")),
        ({"branch": "main"}, "exists already"),
        ({"branch": "main/fix"}, "beside the branch main"),
    ],
)
def test_a_wrong_base_or_branch_is_refused_and_leaves_nothing(home, repo, options, why):
    with pytest.raises(AcpmuxError, match=why):
        making.create(str(repo), "fix", **options)
    assert (branches(repo), list(home.glob("work/*"))) == (["main"], [])


def test_a_forks_worktree_has_the_same_staged_changed_and_untracked_files(repo):
    sh(repo, SUBMODULES)
    sh(repo, "echo staged >a; git add a; echo more >>a; git mv src/b moved; echo new >'é x'; ln -s a link")
    sh(repo, "cd vendor/lib; git commit -q --allow-empty -m mine; echo edit >file; rm inner/file")
    look = ("status", "--porcelain=v2"), ("diff", "--submodule=diff")
    before = [git(repo, *command) for command in look]
    tree = making.create(str(repo), "fork", with_uncommitted=True)
    assert [git(tree.path, *command) for command in look] == before == [git(repo, *command) for command in look]


LINES = "seq 20 >lines; git add .; git commit -qm lines; git push -q"
WORK = "sed -i.pyc s/^1$/one/ lines; git commit -qam first; echo new >new; git add new; git commit -qm second"
COLLEAGUE = "cd ~/repo; sed -i.pyc s/^9$/nine/ lines; echo b >theirs; git add .; git commit -qm colleague; cd $OLDPWD"
SQUASH = "cd ~/repo; git merge -q --squash acpmux/fix >/dev/null 2>&1; git commit -qm squashed"


@pytest.fixture
def worked(home, repo):
    """A worktree with two commits, while main has gained a colleague's."""
    sh(repo, LINES)
    tree = making.create(str(repo), "fix")
    baseline.take(f"{home}/state", "chat", tree.cwd)
    sh(tree.path, f"{WORK}; {COLLEAGUE}")
    return tree


@pytest.mark.parametrize(
    "landing",
    [
        SQUASH,
        f"{SQUASH}; sed -i.pyc s/one/uno/ lines; git rm -q new; git commit -qam later",
        f"{SQUASH}; git push -q; git reset -q --hard HEAD~",
        "git rebase -q main; git -C ~/repo merge -q --ff-only acpmux/fix",
        "git -C ~/repo cherry-pick main..acpmux/fix >/dev/null",
        "echo better >new; git commit -qa --amend -m amended; git -C ~/repo merge -q acpmux/fix -m merged",
    ],
)
def test_a_worktree_whose_work_was_rewritten_into_main_goes_and_its_commits_can_be_restored(
    home, repo, worked, landing
):
    original = git(worked.path, "rev-parse", "HEAD")
    sh(worked.path, landing)
    why_kept, kept_id = removal.remove(f"{home}/state", worked.path, worked.branch)
    assert (why_kept, branches(repo), os.path.exists(worked.path)) == (None, ["main"], False)
    sh(repo, "git reflog expire --expire=now --all; git gc -q --prune=now")
    restoring.restore(Restore(state=f"{home}/state", id=kept_id, to=None))
    assert git(repo, "rev-parse", "acpmux/fix") == original


@pytest.mark.parametrize(
    "landing",
    [
        "git rebase -q main",
        f"{SQUASH}; git rm -q new; git commit -q --amend -m part",
        f"{SQUASH}; sed -i.pyc 's/one/ one/' lines; git commit -qa --amend -m indented",
        f"({SQUASH}); echo more >>new; git commit -qam third",
        f"chmod +x lines; git commit -qam mode; {SQUASH}; chmod -x lines; git commit -qa --amend -m plain",
        f"{SQUASH}; git push -q; git reset -q --hard HEAD~; git -C ~/origin update-ref refs/heads/main main~",
    ],
)
def test_a_worktree_stays_if_any_of_its_work_is_not_really_saved(worked, landing):
    sh(worked.path, landing)
    assert "commit" in remove(worked.path, worked.branch)
    assert os.path.exists(worked.path)


@pytest.mark.parametrize(
    ("script", "base"),
    [
        ("git rebase -q main", "main"),
        ("git rebase -q main", None),
        ("git merge -q main -m second", "main"),
        ("git -C ~/repo push -q; git -C ~/repo reset -q --hard HEAD~; git rebase -q origin/main", "main"),
        ("git rebase -q main; git -C ~/repo merge -q --ff-only acpmux/fix", "main"),
    ],
)
def test_a_diff_has_only_the_chats_own_work_after_it_takes_in_its_base(home, worked, script, base):
    before = diff(home, worked)
    sh(worked.path, script)
    files, subjects = diff(home, worked, base)
    assert (files, set(subjects)) == (before[0], {"first", "second"})


def test_a_diff_after_a_rebase_still_leaves_out_what_the_branch_had_before_the_chat(home, repo):
    sh(repo, LINES)
    tree = making.create(str(repo), "fix")
    sh(tree.path, "sed -i.pyc s/^20$/twenty/ lines; git commit -qam earlier; echo mine >untracked")
    baseline.take(f"{home}/state", "chat", tree.cwd)
    sh(tree.path, WORK)
    before = diff(home, tree)
    sh(tree.path, f"{COLLEAGUE}; git rebase -q main")
    assert diff(home, tree) == before
