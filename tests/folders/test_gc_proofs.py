"""What `gc` takes as proof that something is saved elsewhere. Real syncs and git, with no daemon."""

import os
import shutil
from pathlib import Path

import pytest

from acpmux.folders.cleanup import copies, garbage, unsaved
from acpmux.folders.git import remotes
from acpmux.folders.worktrees import making
from tests.folders.kept import gc, restore

COMMIT = "git commit -q --allow-empty -m"
PRUNE = "git reflog expire --expire=now --all; git gc -q --prune=now"
PUSHED = 'git init -q --bare ../origin; git remote add origin "$HOME/origin"; git push -qu origin main'


@pytest.fixture
def on(monkeypatch):
    def switch(machine):
        monkeypatch.setenv("HOME", str(machine.home))
        monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        return machine.state

    return switch


@pytest.fixture
def why_kept(on, laptop, cloud):
    """Of the one copy in the cloud, in a dry run. None if it would go."""

    def ask():
        saved = copies.saved_here(on(laptop))
        verdicts = garbage.Sweep(on(cloud), saved, lambda _: None, 7, True).synced_folders()
        ((goes, item),) = [each for each in verdicts if each[1]["kind"] == "copy"]
        return None if goes else item["reason"]

    return ask


@pytest.mark.parametrize(
    ("work", "loss"),
    [
        ("mkdir new; echo mine >new/notes", "git clean -qfd"),
        ("echo mine >text", "git checkout -q text"),
        ("echo mine >text; git add text; echo more >text", "git reset -q"),
        (f"{COMMIT} mine", f"git reset -q --hard HEAD~; {PRUNE}"),
        (f"{COMMIT} mine", "git update-ref refs/remotes/origin/main HEAD; git reset -q --hard HEAD~"),
        ("echo mine >text; git stash -q", "git stash drop -q"),
        (f"git init -q inner; cd inner; {COMMIT} mine", "rm -rf inner"),
    ],
)
def test_the_laptop_vouches_only_for_what_it_still_has(repo, laptop, cloud, on, why_kept, work, loss):
    (copy := repo.push(cloud)).sh(work)
    copy.back(repo)
    assert why_kept() is None
    repo.sh(loss)
    assert why_kept().startswith("no other machine is known to have it")
    saved = copies.saved_here(on(laptop))
    assert unsaved.find([str(copy.path)], copies.saved_elsewhere(on(cloud), saved))  # as `machine rm` asks


def test_work_that_the_laptop_has_committed_stashed_renamed_or_ignored_is_still_saved(repo, cloud, why_kept):
    repo.sh("echo 1 >one; echo 2 >two; echo 3 >three; echo 4 >text; git tag -am v v1")
    repo.push(cloud)
    repo.sh(f"git add one; {COMMIT} one; git stash -q; echo later >one; git stash -q; mv two 2; echo three >.gitignore")
    assert why_kept() is None
    repo.sh("rm three")
    assert why_kept()


def test_a_plain_folder_vouches_by_its_files(laptop, cloud, why_kept):
    (plain := laptop.folder("plain", "echo a >a; echo b >b")).push(cloud)
    assert why_kept() is None
    plain.sh("rm b")
    assert why_kept()


def test_what_no_sync_or_push_carries_keeps_a_copy(repo, cloud, why_kept):
    repo.sh(f"echo build >>.gitignore; git commit -qam ignore; {PUSHED}")
    copy = repo.push(cloud)
    for make, named, unmake in [
        ("mkdir build; echo mine >build/notes.md", "build", "rm -r build"),
        ("mkdir -p .git/lfs/objects/ab; echo old >.git/lfs/objects/ab/cd", ".git/lfs/objects", "rm -r .git/lfs"),
        (f"{COMMIT} mine; git update-ref refs/remotes/origin/x HEAD; git reset -q HEAD~", "", ""),
    ]:
        assert why_kept() is None
        copy.sh(make)
        assert named in why_kept()
        copy.sh(unmake)
    copy.back(repo)
    assert "only the reflog" in why_kept()


def test_a_file_that_is_written_while_the_remote_is_asked_keeps_a_copy(repo, cloud, why_kept, monkeypatch):
    def slow(*arguments, ask=remotes.doubt):
        copy.sh("echo mine >late")
        return ask(*arguments)

    repo.sh(PUSHED)
    copy = repo.push(cloud)
    shutil.rmtree(repo.path)
    assert why_kept() is None
    monkeypatch.setattr(remotes, "doubt", slow)
    assert "1 untracked file: late" in why_kept()


def test_only_the_remote_itself_proves_a_push(repo, laptop, cloud, why_kept):
    repo.sh(f"{PUSHED}; git switch -qc side; {COMMIT} mine; git push -q origin side")
    copy, origin = repo.push(cloud), laptop.folder("origin")
    repo.sh(f"{COMMIT} later; git push -q origin side")
    shutil.rmtree(repo.path)
    before = copy.files(with_git=True)
    assert why_kept() is None
    assert copy.files(with_git=True) == before
    origin.sh("git branch -qD side")
    assert "1 pushed commit that no remote has any more" in why_kept()
    shutil.rmtree(origin.path)
    assert "origin could not confirm" in why_kept()
    copy.sh("git remote set-url origin .")
    assert "may be removed too" in why_kept()


def test_a_copy_stays_while_it_holds_what_an_earlier_acpmux_replaced(repo, cloud, why_kept):
    repo.sh("echo first >draft")
    copy = repo.push(cloud)
    repo.sh("echo second >draft")
    repo.push(cloud)
    # As when the state is on another disk.
    folder = copies.present(cloud.state, str(copy.path))
    *earlier, sync = folder.record["syncs"]
    os.renames(sync["change"], inside := str(copy / ".acpmux-sync/changes/1"))
    folder.save({**folder.record, "syncs": [*earlier, {**sync, "change": inside}]})
    assert why_kept() is None
    os.unlink(f"{inside}/kept")
    assert why_kept() == "files that an earlier acpmux kept lie inside it"


def test_a_dry_run_says_what_a_run_does_and_names_every_worktree(repo, laptop, on):
    state, names = on(laptop), ["a", "b", "detached", "locked", "twin-1", "twin-2", "unreadable"]
    paths = [making.create(str(repo.path), name).path for name in names]
    laptop.folder("work").sh(
        f"""cd project-a; {COMMIT} shared; git -C ../project-b merge -q acpmux/a
        cd ../project-detached; git switch -qd; {COMMIT} alone; git worktree lock ../project-locked
        cd ..; echo key | tee project-twin-1/.env >project-twin-2/.env; echo 'gitdir: /no' >project-unreadable/.git"""
    )
    planned, done = (list(garbage.Sweep(state, (), lambda _: None, 7, dry).worktrees(paths)) for dry in (True, False))
    assert planned == done and [item["path"] for _, item in done] == paths
    assert [name for name, path in zip(names, paths, strict=True) if not os.path.exists(path)] == ["a", "twin-1"]


def test_what_a_sync_replaced_outlasts_its_copy_and_the_next_landing(repo, laptop, cloud, on):
    for text in ("first", "second"):
        repo.sh(f"echo {text} >draft")
        copy = repo.push(cloud)
    (kept,) = gc(cloud, copies.saved_here(on(laptop)))
    assert "the only copy of draft" in kept["reason"] and not copy.path.exists()
    repo.push(cloud)
    repo.push(cloud)
    (put_back,) = restore(cloud, kept["id"])
    assert Path(put_back.path).read_text() == "first\n"
