"""What a sync or an undo must keep, and what it must not bring back."""

import pytest

from tests.folders.machines import Folder, conflicts, undo_refusal

ANEW = "rm -rf .git; git init -q; git add .; git commit -qm anew"


def test_a_copy_cloned_again_in_place_deletes_nothing(repo, cloud):
    repo.sh("git clone -q --bare . ../remote; git branch unpushed; echo mine >untracked")
    copy = repo.push(cloud)
    copy.sh(f"find . -mindepth 1 -delete; git clone -q {repo.machine.home}/remote .")
    assert copy.back(repo).received.removed == []
    assert repo.sh("git rev-parse --abbrev-ref unpushed; cat untracked").split() == ["unpushed", "mine"]


@pytest.mark.parametrize("is_original", [False, True])
def test_git_init_goes_on_syncing_until_it_is_recreated(laptop, cloud, is_original):
    plain = laptop.folder("plain", "echo a >a")
    copy = plain.push(cloud)
    plain.sh("git init -q; git add .; git commit -qm one; echo b >b")
    plain.push(cloud, token="t")
    cloud.undo("t")
    plain.push(cloud)
    assert copy.view() == plain.view()
    source, target = (plain, copy) if is_original else (copy, plain)
    source.sh(ANEW)
    conflicts(source, target)  # which also sees that nothing changed


def test_a_repaired_worktree_is_not_recreated(repo, laptop, cloud):
    repo.sh("git worktree add -q ../linked")
    linked = Folder(laptop, laptop.home / "linked")
    copy = linked.push(cloud)
    linked.sh("mv ../project ../moved; git -C ../moved worktree repair; echo more >>text")
    linked.push(cloud)
    assert copy.files() == linked.files()


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize(
    ("work", "part"),
    [
        ("echo mine >.git/hooks/pre-commit", "hooks/pre-commit"),
        ("git checkout -q --detach; git commit -q --allow-empty -m mine; git checkout -q main", "logs"),
    ],
)
def test_undo_keeps_work_inside_git(repo, cloud, work, part, is_nested):
    prefix = "inner/" if is_nested else ""
    if is_nested:
        repo.push(cloud)
        repo.sh("git clone -q . inner")
    copy = repo.push(cloud, token="t")
    copy.sh(f"cd ./{prefix}; {work}")
    assert undo_refusal(cloud, "t").details["paths"] == [f"{prefix}.git/{part}"]


def test_undo_sees_no_work_inside_git_in_a_look_around(repo, cloud):
    repo.push(cloud, token="t", mode="prepare")
    repo.sh("git commit -q --amend -m other; echo s >text; git stash -q; echo t >text; git stash -q")
    copy = repo.push(cloud, token="t")
    copy.sh("git init -q; git checkout -q --detach; git checkout -q main")
    cloud.undo("t")
    assert not copy.path.exists()


@pytest.mark.parametrize("pulls", [False, True])
def test_a_synced_file_that_is_ignored_here_is_updated_unless_edited(repo, laptop, cloud, pulls):
    copy = repo.push(cloud)
    copy.sh("echo data/ >>.git/info/exclude")
    for number in (1, 2, 3):
        repo.sh(f"mkdir -p data; echo {number} >data/b")
        repo.push(cloud, token=f"t{number}")
        assert (copy / "data/b").read_text() == f"{number}\n"
        if pulls:
            copy.back(repo)
    cloud.undo("t3")
    assert (copy / "data/b").read_text() == "2\n"
    copy.sh("echo mine >data/b")
    repo.sh("echo 4 >data/b")
    error = repo.refusal(cloud)
    assert "ignored on the other machine" in error.message
    assert error.details["paths"] == ["data/b"]
    assert (copy / "data/b").read_text() == "mine\n"


@pytest.mark.parametrize(
    ("before", "deletion", "kept"),
    [
        ("git clone -q . inner", "rm -rf inner", "git -C inner log"),
        ("git submodule -q add $PWD sub; git commit -qm sub", "git mv sub moved", "test -d sub/.git"),
        ("echo s >text; git stash -q", "git stash drop -q", "git rev-parse stash@{0}"),
    ],
)
def test_what_was_dropped_is_kept_there_and_does_not_come_back(repo, cloud, before, deletion, kept):
    repo.sh(before)
    copy = repo.push(cloud)
    repo.sh(deletion)
    for number in range(2):
        repo.push(cloud)
        repo.sh(f"echo {number} >later")
        repo.push(cloud)
        view = repo.view(), sorted(repo.path.iterdir())
        for _ in range(2):
            assert copy.back(repo).received.changed == 0
        assert (repo.view(), sorted(repo.path.iterdir())) == view
        copy.sh(kept)


def test_a_dropped_repository_comes_back_with_new_work(repo, cloud):
    repo.sh("git clone -q . inner")
    copy = repo.push(cloud)
    repo.sh("rm -rf inner")
    repo.push(cloud)
    copy.sh("git -C inner commit -q --allow-empty -m new")
    copy.back(repo)
    assert repo.sh("git -C inner log -1 --format=%s") == "new\n"


@pytest.mark.parametrize("sender_moves", [False, True])
@pytest.mark.parametrize("is_switch", [False, True])
def test_an_edit_follows_a_detached_head(repo, cloud, sender_moves, is_switch):
    repo.sh("echo two >src/b; git commit -qam two; git checkout -q --detach")
    copy = repo.push(cloud)
    mover, editor = (copy, repo) if sender_moves else (repo, copy)
    mover.sh("git checkout -q HEAD~" if is_switch else "echo three >src/b; git commit -qam three")
    editor.sh("echo edit >>text")
    copy.back(repo)
    expected = ["b", "edit", "one"] if is_switch else ["three", "edit", "three"]
    assert repo.sh("cat src/b; tail -1 text; git log -1 --format=%s").split() == expected


def test_undo_names_a_commit_that_the_person_has_pruned_since(repo, laptop, cloud):
    tip = repo.sh("git branch side $(git commit-tree -p HEAD -m side HEAD^{tree}); git rev-parse side").strip()
    repo.sh("git tag holder side")
    copy = repo.push(cloud)
    copy.sh("git branch -D side")
    copy.back(repo, token="t")
    repo.sh("git tag -d holder; git gc -q --prune=now")
    after = repo.view()
    error = undo_refusal(laptop, "t")
    assert error.details["paths"] == [".git/refs/heads/side"]
    assert tip in error.message
    assert repo.view() == after
    repo.sh(f"git fetch -q {copy.path} {tip}")
    laptop.undo("t")
    assert repo.sh("git rev-parse side").strip() == tip
