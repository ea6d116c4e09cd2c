"""Repositories that keep their refs in a reftable. The other machine has the system's git, which may not know one."""

import pytest

from tests.folders.machines import Folder, undo_refusal
from tests.folders.test_surroundings import alter
from tests.folders.test_travel import DIVERGE, EVERYTHING
from tests.real import install_engines

pytestmark = pytest.mark.skipif(
    not install_engines.is_installed("git"), reason="run `python -m tests.real.install_engines git`"
)


@pytest.fixture
def laptop(laptop):
    laptop.env["PATH"] = f"{install_engines.bin_of('git')}:{laptop.env['PATH']}"
    laptop.env["GIT_DEFAULT_REF_FORMAT"] = "reftable"
    return laptop


def test_all_work_goes_there_and_back_and_is_flushed(repo, laptop, cloud, monkeypatch):
    repo.sh("git init -q inner; cd inner; git commit -q --allow-empty -m i; git switch -q --detach")
    assert (repo / ".git/reftable").is_dir() and (repo / "inner/.git/reftable").is_dir()
    copy = repo.push(cloud)
    assert copy.view() == repo.view()
    copy.sh(f"git switch -qc work; git -C inner commit -q --allow-empty -m more; {EVERYTHING}")
    noting = f"lambda path, **_: print(path, file=open({str(laptop.home / 'flushed')!r}, 'a'), flush=True)"
    alter(monkeypatch, laptop, f"from acpmux.store import flushing; flushing.flush = {noting}")
    copy.back(repo)
    assert repo.view() == copy.view()
    assert repo.sh("git -C inner log --format=%s") == "more\ni\n"
    assert str(repo / ".git/reftable/tables.list") in (laptop.home / "flushed").read_text().splitlines()


@pytest.mark.parametrize("operation", ["cherry-pick", "rebase", "merge --autostash"])
def test_an_operation_is_carried_in_both_directions(repo, cloud, operation):
    finish = f"echo both >src/b; git add src/b; GIT_EDITOR=true git {operation.split()[0]} --continue"
    start = f"! git {operation} side" if operation != "merge --autostash" else f"echo x >>text; ! git {operation} side"
    repo.sh(f"{DIVERGE}; git tag before; {start}")
    copy = repo.push(cloud)
    copy.sh(finish)
    copy.back(repo)
    assert repo.view() == copy.view()
    assert "continue" not in repo.sh("git status") and "commit to conclude" not in repo.sh("git status")
    copy.sh(f"git switch -qc again before; {start}")
    copy.back(repo)
    repo.sh(finish)
    assert (repo / "text").read_text().endswith("x\n") == (operation == "merge --autostash")


def test_a_linked_worktree_moves_and_leaves_the_branch_of_another_alone(repo, laptop, cloud):
    repo.sh("git worktree add -q ../linked")
    linked, before = Folder(laptop, laptop.home / "linked"), repo.sh("git rev-parse main")
    copy = linked.push(cloud)
    copy.sh("git commit -q --allow-empty -m two; git branch -f main")
    copy.back(linked)
    assert linked.sh("git log -1 --format=%s") == "two\n"
    assert repo.sh("git rev-parse main") == before


def test_undo_keeps_a_landed_worktree_whose_reflog_alone_has_a_commit(repo, laptop, cloud):
    landed = repo.push(cloud).back(repo, worktree="side", token="side")
    landed.sh("git commit -q --allow-empty -m lost; git reset -q --hard HEAD~")
    assert undo_refusal(laptop, "side").details["paths"] == [".git/logs"]
