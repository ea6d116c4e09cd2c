"""`acpmux diff`, with real git."""

import os
import shutil

import pexpect

from acpmux.folders.diff import baseline, changes
from tests.machines.conftest import far  # noqa: F401
from tests.moves.working_copy import git, make_dirty
from tests.mux import ACPMUX, PATIENCE


def listed(found):
    return {each["path"]: (each["status"], each["added"], each["removed"], each["omitted"]) for each in found["files"]}


def everything(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_it_shows_the_chats_changes_alone_through_gc_a_restart_and_a_move(mux, far):  # noqa: F811
    make_dirty(folder := mux.folder)
    (folder / "data").write_bytes(b"x" * (2 << 20))
    (folder / "draft").write_text("mine\n")
    before = everything(folder)
    assert mux.client.diff(mux.new())["files"] == []
    assert everything(folder) == before
    mux.say("a", r"@@run echo more >> draft; mv notes moved; printf '\033[2J\n' > 'a b'; echo x >> .env@@")
    (folder / "picture").write_bytes(b"\0")
    (folder / "log").write_bytes(b"line\n" * (1 << 20))
    (folder / "src/app").write_text("new\n")
    git(folder, "add", "src", "data")
    git(folder, "commit", "-qm", "second")
    git(folder, "gc", "-q", "--prune=now")
    mux.kill_daemon()
    found = mux.json("diff", "a")
    assert listed(found) == {
        "a b": ("added", 1, 0, None),
        "draft": ("modified", 1, 0, None),
        "log": ("added", None, None, "too_large"),
        "moved": ("renamed", 0, 0, None),
        "picture": ("added", None, None, "binary"),
        "src/app": ("modified", 1, 1, None),
    }
    assert ([each["subject"] for each in found["commits"]], found["notes"]) == (["second"], [])
    assert mux.run("diff", "a", "src").stdout.endswith("@@ -1 +1 @@\n-staged, and then edited\n+new\n")
    assert mux.run("diff", "a", "--stat").stdout.endswith("6 files, 3 lines added, 1 removed\n")
    assert "from the top" in mux.error("diff", "a", "../x")["message"]
    assert "There is no scr in" in mux.error("diff", "a", "src", "scr", code=None)["message"]
    assert ".env is not compared" in mux.error("diff", "a", ".env", code=None)["message"]
    assert "None of these has changed" in mux.run("diff", "a", ".gitignore").stderr
    terminal = pexpect.spawn(ACPMUX, ["diff", "a", "a b"], env=mux.env | {"PAGER": "sed s/^/paged:/"}, timeout=PATIENCE)
    assert "paged:\x1b[32m+␛[2J\x1b[0m" in terminal.read().decode()
    terminal.close()

    git(folder, "reset", "-q", "--soft", "HEAD~")
    git(folder, "commit", "-q", "--amend", "-m", "rewritten")  # so the commit that it began at does not travel
    mux.run("move", "a", "--machine", "far", "--yes")
    there = mux.client.diff("far/a")
    assert (there["machine"], there["files"], there["notes"]) == ("far", found["files"], [])
    mux.say("far/a", "@@run rm draft@@")
    mux.run("bring-back", "a")
    assert listed(mux.client.diff("a")) == listed(found) | {"draft": ("deleted", 0, 1, None)}
    mux.run("rm", "a")
    assert os.listdir(mux.home / "baselines") == ["scratch"]


def since_start(tmp_path, paths=()):
    return changes.since_start(str(tmp_path), "chat", str(tmp_path / "project"), 2e9, paths, patches=True)._asdict()


def test_outside_git_with_files_that_change_kind_and_a_diff_that_is_too_long(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "folder").mkdir()
    for name in ("a link", "b file", "folder/file"):
        (folder / name).write_text(f"{name}\n")
    baseline.take(str(tmp_path), "chat", str(folder))
    assert not (folder / ".git").exists()
    for name in ("a link", "b file"):
        (folder / name).unlink()
    shutil.rmtree(folder / "folder")
    for name in ("a link", "folder"):
        (folder / name).symlink_to("/etc")
    for name in ("node_modules/x", "b file/x", *(f"long/{number}" for number in range(6))):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(f"diff --git {name}\n" * (55_000 if "long" in name else 1))
    files = {each["path"]: each for each in since_start(tmp_path)["files"]}
    assert list(files)[:5] == ["a link", "b file", "b file/x", "folder", "folder/file"]
    assert files["a link"]["patch"].startswith("@@ -1 +0,0 @@\n-a link\n@@ -0,0 +1 @@\n+/etc\n")
    assert files["b file/x"]["patch"] == "@@ -0,0 +1 @@\n+diff --git b file/x\n"
    assert [each["omitted"] for each in files.values()][5:] == [None] * 5 + ["over_limit"]
    assert since_start(tmp_path, ["long/5"])["files"][0]["patch"].count("\n") == 55_001


def test_with_no_baseline_it_says_so_and_no_filter_runs(tmp_path):
    (folder := tmp_path / "project").mkdir()
    make_dirty(folder)
    git(folder, "config", "filter.x.clean", "touch ran; cat")
    git(folder, "config", "filter.x.required", "true")
    (folder / ".git/info/attributes").write_text("* filter=x\n")
    found = since_start(tmp_path)
    assert list(listed(found)) == ["new é", "old", "src/app"]
    assert "already uncommitted then is shown too" in found["notes"][0]
    assert not (folder / "ran").exists()


def test_it_shows_edits_that_git_is_told_to_overlook_and_names_a_submodule(tmp_path):
    (folder := tmp_path / "project").mkdir()
    make_dirty(folder)
    git(folder, "clone", "-q", ".", "lib")
    git(folder, "add", "lib")
    git(folder, "update-index", "--assume-unchanged", "notes")
    git(folder, "update-index", "--skip-worktree", "src/app", ".gitignore")
    baseline.take(str(tmp_path), "chat", str(folder))
    for name in ("notes", "src/app", "lib/notes"):
        (folder / name).write_text("edited\n")
    found = since_start(tmp_path)
    assert list(listed(found)) == ["notes", "src/app"]
    assert found["notes"] == ["Files in repositories inside this one are not compared: lib"]
