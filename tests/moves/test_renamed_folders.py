"""A folder that is renamed goes on from the same ancestors."""

import shlex
import shutil
from pathlib import Path

import pytest

from acpmux.folders import ledger, renames
from tests.moves.working_copy import make_dirty


@pytest.mark.parametrize("name", ["store", "elsewhere/store"])
def test_a_chat_comes_back_to_its_folder_that_was_renamed_meanwhile(mux, far, name):
    (old := mux.root / "shop").mkdir()
    (mux.root / "elsewhere").mkdir()
    make_dirty(old)
    mux.client.new(name="a", cwd=old)
    mux.say("a", "plum")
    there = Path(mux.json("move", "a")["cwd"])
    (there / "src/app").write_text("edited there\n")
    old.rename(new := mux.root / name)
    (new / "notes").write_text("edited here\n")
    receipt = mux.json("bring-back", "a", *(["--path", new] if "/" in name else []))
    assert (receipt["cwd"], old.exists()) == (str(new), False)
    assert [(new / each).read_text() for each in ("src/app", "notes")] == ["edited there\n", "edited here\n"]
    assert "plum" in mux.say("a", "@@recall@@")
    assert mux.json("move", "a")["cwd"] == str(there)


def test_a_renamed_folder_is_pulled_into_and_gets_back_what_a_sync_took_out(mux, far, project):
    there = Path(mux.json("sync", "push")["path"])
    (there / "new é").unlink()
    restore = mux.json("sync", "pull")["restore"]
    mux.folder = project.rename(mux.root / "store")
    (there / "src/app").write_text("edited there\n")
    mux.run("sync", "pull")
    assert (mux.folder / "src/app").read_text() == "edited there\n"
    mux.run("sync", "undo")
    assert (mux.folder / "src/app").read_text() == "staged, and then edited\n"
    mux.run(*shlex.split(restore)[1:])
    assert (mux.folder / "new é").exists() and not project.exists()


def test_another_folder_with_the_same_inode_is_not_taken_for_it(mux, far, project):
    mux.run("sync", "push")
    mux.folder = other = project.rename(mux.root / "other")
    for name in ("src", ".git"):
        shutil.rmtree(other / name)
    for name in ("notes", ".gitignore"):
        (other / name).unlink()
    renames.follow(mux.paths.folders, str(other))
    assert [record["path"] for record in ledger.records(mux.paths.folders)] == [str(project)]
