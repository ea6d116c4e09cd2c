"""`acpmux gc` removes only what is saved elsewhere."""

import shlex
import subprocess
from pathlib import Path

from tests.machines.conftest import far  # noqa: F401
from tests.moves.working_copy import git, make_dirty, state


def reasons(items, kind):
    return [each["reason"] for each in items if each["kind"] == kind]


def test_a_copy_goes_once_it_is_back_and_no_longer_holds_up_machine_rm(mux, far):  # noqa: F811
    def why_kept():
        found = mux.client.gc("far")
        assert found["removed"] == [] and copy.exists()
        return reasons(found["kept"], "copy")[0]

    make_dirty(mux.folder)
    copy = Path(mux.json("move", mux.new(), "--machine", "far", "--yes")["cwd"])
    assert why_kept() == "the chat a works there"
    mux.say("far/a", "@@run echo there > src/app; echo there > notes@@")
    mux.run("bring-back", "a")
    for name, why in (("late", "changed since it was last synced: late"), (".env", "no sync carried .env")):
        (copy / name).write_text("only here")
        assert why_kept() == why
        assert name in mux.error("machine", "rm", "far")["message"]
        (copy / name).unlink()
    mux.folder.rename(away := mux.root / "away")
    assert "no other machine" in why_kept()
    away.rename(mux.folder)
    assert far.client.gc()["removed"] == []
    assert f"Would remove the copy {copy}\n" in mux.run("gc", "--machine", "far", "--dry-run").stdout
    mux.run("machine", "rm", "far")
    far.add()
    assert [each["path"] for each in mux.json("gc", "--machine", "far")["removed"]] == [str(copy)]
    assert list(copy.parent.iterdir()) == []

    assert "less than 7 days ago" in reasons(mux.client.gc()["kept"], "undo")[0]
    (kept,) = mux.client.gc(undo_days=0)["kept"]
    assert "the only copy of src/app," in kept["reason"]
    (mux.folder / "saved").write_text("staged, and then edited\n")
    git(mux.folder, "add", "saved")
    git(mux.folder, "commit", "-qm", "save it")
    assert [each["path"] for each in mux.client.gc()["removed"]] == [kept["path"]]
    assert not Path(kept["path"]).exists()
    mux.run("move", "a", "--machine", "far", "--yes")
    assert state(copy) == state(mux.folder)


def as_printed(mux, command):
    return mux.run(*shlex.split(command)[1:]).stdout


def test_a_bring_back_names_what_it_wipes_and_is_undone_without_the_other_machine(mux, far):  # noqa: F811
    make_dirty(mux.folder)
    (mux.folder / "only copy").write_text("mine")
    before = state(mux.folder)
    copy = Path(mux.json("move", mux.new(), "--machine", "far", "--yes")["cwd"])
    assert "the chat a works" in mux.error("sync", "undo")["message"]
    git(copy, "clean", "-qfd")
    git(copy, "reset", "-q", "--hard")
    planned, receipt = mux.json("bring-back", "a", "--dry-run"), mux.json("bring-back", "a")
    assert planned["removed"] == receipt["removed"]
    assert {"only copy", "src/app"} <= {each["path"] for each in receipt["removed"]}
    assert f"To get it back: {receipt['restore']}\n" in mux.run("gc").stdout
    mux.run("machine", "rm", "far", "--force")
    assert mux.client.sync("undo", mux.folder, dry_run=True)["changed"] and state(mux.folder) != before
    mux.run("sync", "undo")
    assert state(mux.folder) == before
    assert "Nothing is kept as" in mux.error(*shlex.split(receipt["restore"])[1:])["message"]


def test_what_a_push_deletes_is_restored_and_discarded_by_the_commands_that_are_printed(mux, far):  # noqa: F811
    make_dirty(mux.folder)
    (mux.folder / "server.pem").write_text("key")
    copy = Path(mux.json("sync", "push")["path"])
    (mux.folder / "server.pem").unlink()
    (mux.folder / "later").write_text("1")
    pushed = mux.json("sync", "push")
    assert "the only copy of server.pem" in mux.error("machine", "rm", "far")["message"]
    (copy / "later").write_text("2")
    assert pushed["restore"] in mux.error("sync", "undo")["message"]
    assert as_printed(mux, pushed["restore"]) == f"Restored to {copy} on far\n  server.pem\n"
    assert (copy / "server.pem").read_text() == "key"
    (item,) = [each for each in mux.json("gc", "--machine", "far")["kept"] if each["kind"] == "kept"]
    assert (item["names"], item["restore"]) == (["server.pem"], pushed["restore"])
    assert (
        mux.error("gc", "--machine", "far", "--discard", item["id"], "--discard", "typo")["reason"]
        == "resource.not_found"
    )
    assert "Would remove" in as_printed(mux, item["discard"] + " --dry-run") and Path(item["path"]).exists()
    as_printed(mux, item["discard"])
    assert not Path(item["path"]).exists()


def test_worktrees_and_builds_go_only_when_nothing_needs_them(mux):
    make_dirty(mux.folder)
    tree = Path(mux.client.new(name="a", cwd=mux.folder, worktree=True)["cwd"])
    (own := tree.with_name("mine")).mkdir()
    assert reasons(mux.client.gc()["kept"], "worktree") == ["the chat a works there"]
    git(tree, "commit", "-q", "--allow-empty", "-m", "work")
    mux.run("rm", "a")
    builds = mux.root / "home/.local/share/acpmux/builds"
    for name in ("old", "running", "new"):
        (builds / name).mkdir(parents=True)
        (builds / name / "acpmux").write_text("read line")
    builds.with_name("current").symlink_to(builds / "new/acpmux")
    with subprocess.Popen(["sh", builds / "running/acpmux"], stdin=subprocess.PIPE) as running:
        assert reasons(mux.client.gc(dry_run=True)["kept"], "worktree") == [
            "1 commit that no other branch or remote has"
        ]
        git(mux.folder, "branch", "kept", "acpmux/a")
        planned = mux.client.gc(dry_run=True)
        assert tree.exists() and (builds / "old").exists()
        assert mux.client.gc() == planned | {"dryRun": False}
    assert reasons(planned["kept"], "build") == [f"process {running.pid} (sh) runs from it"]
    assert (list(tree.parent.iterdir()), sorted(each.name for each in builds.iterdir())) == ([own], ["new", "running"])


def test_rm_keeps_a_worktree_for_a_chat_that_came_through_a_link_but_not_for_a_shell(mux):
    make_dirty(mux.folder)
    used, visited = (Path(mux.client.new(name=name, cwd=mux.folder, worktree=True)["cwd"]) for name in "ab")
    (link := mux.root / "link").symlink_to(used)
    mux.client.new(name="guest", cwd=link)
    with subprocess.Popen(["sh"], cwd=visited, stdin=subprocess.PIPE):
        mux.run("rm", "b")
    said = mux.run("rm", "a")
    assert (used.exists(), visited.exists()) == (True, False)
    assert "the chat guest works there" in said.stdout + said.stderr
