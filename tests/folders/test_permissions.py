"""Permissions of files and folders travel, and nothing gets more open on the way."""

import os
import stat
import sys

import pytest

from acpmux.folders.worker import pool
from tests.folders.test_faults import START
from tests.folders.test_surroundings import alter

PRIVATE = """echo k >key; echo e >.env; mkdir -p vault/deep void; echo v >vault/deep/v; echo exit >run
chmod 400 key; chmod 600 .env src/b; chmod 700 . vault void .git; chmod 750 run; chmod 664 src/c"""
AS_BEFORE_PERMISSIONS = "from acpmux.folders.sync import permissions; permissions.are_kept = lambda _: False"
# Fails the sync if anything appears in the folder that another account could read.
WATCHFUL = """
def watched(real):
    def call(*arguments, **options):
        real(*arguments, **options)
        if os.path.exists(os.path.expanduser("~/project/new")):
            for path in (os.path.expanduser(f"~/project/{name}") for name in ("new", "new/secret", "text")):
                assert not os.path.exists(path) or not os.stat(path).st_mode & 0o077, path
    return call
os.link, os.mkdir = watched(os.link), watched(os.mkdir)
"""


def modes(folder):
    paths = [".", ".git", *folder.sh("find . -name .git -prune -o ! -type l -print").splitlines()]
    return {os.path.normpath(path): f"{stat.S_IMODE(os.lstat(folder / path).st_mode):o}" for path in paths}


def test_they_arrive_and_come_back(repo, cloud):
    repo.sh(PRIVATE)
    copy = repo.push(cloud, includes=[".env"])
    assert modes(copy) == modes(repo)
    assert (modes(copy)[".env"], modes(copy)["."]) == ("600", "700")
    assert stat.S_IMODE(copy.path.parent.stat().st_mode) == 0o700
    copy.sh("umask 077; echo more >>.env; echo n >vault/new; mkdir -p made/empty; git init -q inner; echo i >inner/i")
    copy.back(repo)
    assert modes(repo) == modes(copy)
    assert stat.S_IMODE((repo / "inner/.git").stat().st_mode) == 0o700


def test_nothing_is_open_even_for_a_moment(repo, laptop, cloud, monkeypatch):
    copy = repo.push(cloud)
    copy.sh("umask 077; mkdir new; echo s >new/secret; chmod 600 text")
    alter(monkeypatch, laptop, WATCHFUL)
    copy.back(repo)
    assert modes(repo) == modes(copy)


def test_a_chmod_alone_is_a_change_that_undo_takes_back(repo, laptop, cloud):
    repo.sh("chmod 600 src/b; mkdir gone; echo g >gone/g; chmod 700 gone")
    copy = repo.push(cloud)
    copy.sh("chmod 600 text; chmod 700 src/b; chmod 700 src .")
    before = modes(repo)
    assert copy.back(repo, token="chmod").received.changed == 4
    assert modes(repo) == modes(copy)
    copy.sh("rm -r gone")
    copy.back(repo, token="rm")
    laptop.undo("rm")
    laptop.undo("chmod")
    assert modes(repo) == before


def test_git_on_the_other_machine_opens_up_nothing_at_home(repo, cloud):
    repo.sh("mkdir vault; echo k >vault/key; chmod 700 vault; chmod 600 vault/key text")
    copy, before = repo.push(cloud), modes(repo)
    copy.sh("umask 022; echo edit >>text; git stash -qu; git stash pop -q; chmod +x src/b")
    [warning] = copy.back(repo).received.warnings
    assert warning.endswith("text, vault/, vault/key")
    assert modes(repo) == before | {"src/b": "755"}
    repo.push(cloud)
    assert modes(copy) == modes(repo)


def test_the_narrower_wins_and_an_edit_keeps_the_other_sides_chmod(repo, cloud):
    copy = repo.push(cloud)
    repo.sh("chmod 640 text; chmod 600 src/b src/c; chmod 750 src")
    copy.sh("chmod 604 text; echo edit >>src/b; mv src/c src/d; chmod 705 src")
    copy.back(repo)
    assert [modes(repo)[path] for path in ("text", "src/b", "src/d", "src")] == ["600", "600", "600", "700"]
    repo.push(cloud)
    assert modes(copy) == modes(repo)


@pytest.mark.parametrize("renamer", ["home", "box"])
def test_a_chmod_and_an_edit_follow_the_other_sides_rename(repo, cloud, renamer):
    copy = repo.push(cloud)
    one, other = (repo, copy) if renamer == "home" else (copy, repo)
    one.sh("git mv text moved; git commit -qm moved")
    other.sh("echo secret >>text; chmod 600 text")
    copy.back(repo)
    assert (repo / "moved").read_text().endswith("secret\n") and modes(repo)["moved"] == "600"


def test_different_umasks_come_to_rest(repo, laptop, cloud, monkeypatch):
    repo.sh("chmod -R g+w .")
    alter(monkeypatch, laptop, "os.umask(0o002)")
    alter(monkeypatch, cloud, "os.umask(0o077)")
    copy = repo.push(cloud)
    assert modes(copy) == modes(repo)
    assert copy.back(repo).received.changed == 0
    repo.sh("umask 002; mkdir here; echo h >here/h; echo same >both")
    copy.sh("umask 077; mkdir there; echo t >there/t; echo same >both")
    copy.back(repo)
    repo.push(cloud)
    assert modes(copy) == modes(repo) and modes(repo)["both"] == "600"
    assert copy.back(repo).received.changed == repo.push(cloud).received.changed == 0


def test_a_copy_from_before_permissions_travelled_never_widens_the_original(repo, laptop, cloud, monkeypatch):
    repo.sh("echo k >key; echo o >old; chmod 600 key old text; chmod 700 src .")
    monkeypatch.setattr(pool, "COMMAND", (sys.executable, "-P", "-c", START))
    laptop.env["FAULT"] = cloud.env["FAULT"] = AS_BEFORE_PERMISSIONS
    copy = repo.push(cloud)
    assert modes(copy)["key"] == "644"
    monkeypatch.undo()
    before = modes(repo)
    copy.sh("echo more >>key; mv old renamed")
    assert modes(copy.back(repo, worktree="beside"))["key"] == "600"
    copy.back(repo)
    copy.back(repo)
    assert modes(repo) == {path.replace("old", "renamed"): mode for path, mode in before.items()}
    repo.push(cloud)
    assert modes(copy) == modes(repo)


def test_a_disk_that_keeps_no_permissions_is_named_and_changes_none_at_home(repo, cloud, laptop, monkeypatch):
    repo.sh("chmod 600 text")
    alter(monkeypatch, laptop, "")
    alter(monkeypatch, cloud, "os.chmod = lambda *_: None")
    copy = repo.push(cloud)
    assert "keeps no permissions" in copy.received.warnings[0]
    copy.sh("echo more >>text")
    copy.back(repo)
    assert modes(repo)["text"] == "600"
