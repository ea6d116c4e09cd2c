"""Nothing goes without a word, and nothing goes for good."""

import json
import shutil
from unittest.mock import patch

import pytest

from acpmux.folders.cleanup import copies, garbage
from acpmux.folders.kept import kept_record
from acpmux.wire.errors import AcpmuxError
from tests.folders.kept import gc, restore, undo
from tests.folders.machines import Folder, undo_refusal

PRUNE = "git reflog expire --expire=now --all; git gc -q --prune=now"
WORK = """printf 'mine\\0' >data.bin; chmod 600 data.bin; sed -i 1s/1/edit/ text
    echo staged >src/b; git add src/b; echo working >src/b
    git branch idea $(git commit-tree -p HEAD -m idea HEAD^{tree})"""
WIPE = "git clean -qfd; git reset -q --hard; git branch -qD idea"


def removed(result):
    return {each.path: each.reason for each in result.removed}


def named_first(copy, original, **options):
    """Brings it back, and gives what the receipt names, which the dry run must have named too."""
    before = original.view()
    planned = copy.back(original, mode="dry").received
    assert original.view() == before
    done = copy.back(original, **options).received
    assert removed(planned) == removed(done)
    return removed(done)


def vouched(machine):
    with patch.dict("os.environ", machine.env):
        return copies.saved_here(machine.state)


def holders(machine, data):
    return [path for path in machine.home.rglob("*") if path.is_file() and data in path.read_bytes()]


def test_what_the_other_side_wiped_is_named_and_undo_brings_it_back_after_a_prune(repo, laptop, cloud):
    repo.sh(WORK)
    before = repo.view()
    (copy := repo.push(cloud)).sh(WIPE)
    named = named_first(copy, repo, token="t")
    assert named.pop(".git/refs/heads/idea").startswith("the branch idea is deleted, and nothing else")
    reverted = "its uncommitted edit is reverted"
    assert named == {"data.bin": "deleted, and no commit has it", "text": reverted, "src/b": reverted}
    repo.sh(PRUNE)
    wiped = repo.view()
    assert undo(laptop, "t", dry_run=True).changed and repo.view() == wiped
    undo(laptop, "t")
    assert repo.view() == before
    repo.sh("git fsck")
    assert gc(laptop) == [] and not list(laptop.home.glob("state/kept*/*"))
    assert "data.bin" in named_first(copy, repo)  # the next sync names it again


def test_syncs_go_on_after_a_merge_is_undone_and_restored_files_travel(repo, laptop, cloud):
    repo.sh("echo mine >notes")
    (copy := repo.push(cloud)).sh("git clean -qfd; echo there >src/b; git commit -qam there")
    repo.sh("echo here >src/c; git commit -qam here")
    before = repo.view()
    assert list(named_first(copy, repo, token="t")) == ["notes"]
    undo(laptop, "t")
    assert repo.view() == before
    repo.push(cloud)
    again = copy.back(repo).received
    assert list(removed(again)) == ["notes"]
    restore(laptop, again.kept)
    repo.push(cloud)
    assert copy.back(repo).received.removed == []
    assert copy.sh("cat notes src/b src/c").split() == ["mine", "there", "here"] and copy.view() == repo.view()


def test_an_only_copy_outlasts_its_undo_and_its_history(repo, laptop, cloud):
    tip = repo.sh(f"{WORK}; git rev-parse idea")
    (copy := repo.push(cloud)).sh(WIPE)
    kept_id = copy.back(repo, token="t").received.kept
    for number in range(10):
        copy.back(repo, token=f"t{number}")
    assert undo(laptop, "t").path is None
    repo.sh(f"git commit -q --amend -m rewritten; {PRUNE}; echo newer >text")
    (item,) = gc(laptop, undo_days=0)
    assert (item["id"], item["names"]) == (
        kept_id,
        ["the branch idea", "data.bin", "src/b", "text", "src/b (as staged)"],
    )
    assert restore(laptop, kept_id) == restore(laptop, kept_id)
    assert repo.sh("git fsck >&2; git rev-parse idea") == tip
    assert ((repo / "data.bin").read_bytes(), (repo / "data.bin").stat().st_mode & 0o777) == (b"mine\0", 0o600)
    assert (repo / "text").read_text() == "newer\n"
    beside = Folder(laptop, f"{repo.path}-kept-{kept_id}")
    assert beside.sh("head -1 text; cat src/b src/b.staged").split() == ["edit", "working", "staged"]
    assert gc(laptop)[0]["names"] == ["src/b", "text", "src/b (as staged)"]


@pytest.mark.parametrize(
    ("loss", "paths"),
    [
        ("rm -r src text inner/notes", {"src/b", "src/c", "text", "inner/notes"}),
        ("rm -rf inner; git clone -q . inner", {"inner/notes", "inner/.git/refs/heads/idea"}),
    ],
)
def test_an_emptied_folder_and_a_repository_cloned_again_lose_nothing(repo, laptop, cloud, loss, paths):
    repo.sh("git clone -q . inner; cd inner; echo mine >notes; git branch idea $(git commit-tree -m idea HEAD^{tree})")
    inner = Folder(laptop, repo / "inner")
    before = repo.view(), inner.git_view()
    (copy := repo.push(cloud)).sh(loss)
    assert set(named_first(copy, repo, token="t")) == paths
    inner.sh(PRUNE)
    undo(laptop, "t")
    assert (repo.view(), inner.git_view()) == before


@pytest.mark.parametrize(
    ("there", "named"),
    [
        ("git add .; git commit -qm all; sed -i 1s/edit/1/ text; git commit -qam again", []),
        ("sed -i 1s/edit/better/ text; echo more >>notes; echo later >src/b; git add .; git commit -qm all", []),
        ("echo more >>text; mv notes renamed; git switch -q idea; git commit -qm more", []),
        ("git checkout -q text; echo other >>text", ["text"]),
        ("git reset -q; git checkout -q src/b", ["src/b"]),
        ("git branch -f idea $(git commit-tree -p HEAD -m amended HEAD^{tree})", [".git/refs/heads/idea"]),
        ("git tag -d v1", [".git/refs/tags/v1"]),
    ],
)
def test_only_what_is_thrown_away_is_named(repo, cloud, there, named):
    repo.sh(
        """sed -i 1s/1/edit/ text; echo mine >notes; echo staged >src/b; git add src/b; git tag -am one v1
        git branch idea $(git commit-tree -p HEAD -m idea HEAD^{tree})"""
    )
    (copy := repo.push(cloud)).sh(there)
    assert list(named_first(copy, repo)) == named


def test_an_ordinary_day_leaves_nothing_kept(repo, laptop, cloud):
    repo.sh("echo edit >>text; echo new >new; git add new")
    (copy := repo.push(cloud)).sh("git commit -qam all; echo more >>text; git rm -q src/c; git commit -qam more")
    assert copy.back(repo).received.kept is None


@pytest.mark.parametrize(
    "setup", ["echo '*.txt text eol=crlf' >.gitattributes", "git lfs install --local; git lfs track '*.txt'"]
)
def test_a_file_that_git_stores_in_another_form_is_no_edit(repo, laptop, cloud, setup):
    repo.sh(
        f"""{setup}; printf 'a\\r\\n' | tee edited.txt >clean.txt; git add .; git commit -qm more
        printf 'mine\\r\\n' >>edited.txt"""
    )
    (copy := repo.push(cloud)).sh(f"{setup}; git checkout -q edited.txt; rm clean.txt")
    assert named_first(copy, repo) == {
        "edited.txt": "its uncommitted edit is reverted",
        "clean.txt": "deleted; git has its contents",
    }
    assert [item["names"] for item in gc(laptop)] == [["edited.txt"]]


def test_undoing_a_first_landing_keeps_it_until_the_sender_vouches_for_it(repo, laptop, cloud):
    repo.sh(f"{WORK}; git stash -q; echo only >notes")
    before = repo.view()
    copy = repo.push(cloud, token="t")
    copy.sh("git config my.setting mine")
    assert "notes" in removed(undo(cloud, "t", dry_run=True)) and copy.path.exists()
    (kept_id,) = undo(cloud, "t").kept
    assert not copy.path.exists()
    (repo / "notes").rename(aside := laptop.home / "aside")
    assert "notes" in gc(cloud, vouched(laptop))[0]["names"]
    restore(cloud, kept_id, to=cloud.home / "back")
    assert Folder(cloud, cloud.home / "back").view() == before
    assert "setting = mine" in (cloud.home / f"back-kept-{kept_id}/git-config").read_text()
    aside.rename(repo / "notes")
    assert gc(cloud, vouched(laptop)) == [] and holders(cloud, b"only\n") == [cloud.home / "back/notes"]


def test_what_an_undo_takes_out_outlasts_a_prune(repo, laptop, cloud):
    (copy := repo.push(cloud)).sh(
        """echo stashed >text; git stash -q; echo there >text; git commit -qam there; echo n >notes
        git init -q inner; git -C inner commit -q --allow-empty -m inner"""
    )
    copy.back(repo, token="t")
    shutil.rmtree(copy.path)
    undone = undo(laptop, "t")
    assert {"notes", "inner/.git", ".git/refs/heads/main"} < set(removed(undone))
    repo.sh(PRUNE)
    restore(laptop, *undone.kept)
    got = repo.sh(f"git show stash:text kept-{undone.kept[0]}/main:text; cat notes; git -C inner log --format=%s")
    assert got.split() == ["stashed", "there", "n", "inner"]
    assert (repo / "text").read_text().startswith("1\n")


def test_an_aborted_move_keeps_nothing(repo, laptop, cloud):
    repo.sh(WORK)
    (copy := repo.push(cloud)).sh(f"{WIPE}; echo theirs >notes")
    copy.back(repo, token="t")
    undo(laptop, "t", aborted=True)
    assert not [*laptop.home.glob("state/kept*/*"), *laptop.home.glob("state/places/*/changes/*")]


def test_a_shallow_clone_gets_its_commits_back(repo, laptop, cloud):
    repo.sh("git commit -q --allow-empty -m two; git clone -q --depth 1 file://$PWD ../shallow")
    shallow = laptop.folder("shallow")
    copy = shallow.push(cloud)
    for name in ("linked", "copied"):  # the first are kept by hard links, and later ones in a pack
        shallow.sh(f"git branch {name} $(git commit-tree -p HEAD -m {name} HEAD^{{tree}})")
        shallow.push(cloud)
        copy.sh(f"git branch -qD {name}")
        kept_id = copy.back(shallow).received.kept
    shutil.rmtree(shallow.path)
    (put_back,) = restore(laptop, kept_id)
    assert Folder(laptop, put_back.path).sh("git fsck >&2; git log --format=%s copied").split() == ["copied", "two"]


def test_a_deleted_secret_goes_with_the_copy_and_other_files_stay_kept(repo, laptop, cloud):
    repo.sh("echo SECRET-1 >server.pem; echo SECRET-2 >stays.pem; echo draft >note")
    copy = repo.push(cloud)
    copy.back(repo)
    repo.sh("rm server.pem note")
    repo.push(cloud)
    assert [path.parent.name for path in sorted(holders(cloud, b"SECRET-1"))] == ["files", "old"]
    (item,) = gc(cloud, vouched(laptop))
    assert item["names"] == ["note"] and not copy.path.exists()
    assert not holders(cloud, b"SECRET")


def test_gc_forgets_the_files_of_a_copy_that_was_deleted_by_hand(repo, cloud):
    repo.sh("echo SECRET >server.pem")
    shutil.rmtree(repo.push(cloud).path)
    assert holders(cloud, b"SECRET")
    assert gc(cloud) == [] and not holders(cloud, b"SECRET")


def test_discarding_erases_the_commits_and_the_undo_snapshot(repo, laptop, cloud):
    ids = []
    for name in ("stays", "goes"):
        tip = repo.sh(
            f"echo SECRET >{name}; git branch idea $(git commit-tree -m {name} HEAD^{{tree}}); git rev-parse idea"
        )
        (copy := repo.push(cloud)).sh(WIPE)
        ids.append(copy.back(repo, token=name).received.kept)
    garbage.discard(laptop.state, kept_record.find(laptop.state, ids[1]))
    (store,) = laptop.home.glob("state/kept-history/*")
    Folder(laptop, store).sh(f"! git cat-file -e {tip}")
    assert [path.name for path in holders(laptop, b"SECRET")] == ["stays"]
    assert [each.ref for each in restore(laptop, ids[0])] == ["refs/heads/idea", ""]


def test_a_refused_undo_points_to_what_was_kept(repo, laptop, cloud):
    repo.sh(WORK)
    (copy := repo.push(cloud)).sh(WIPE)
    kept_id = copy.back(repo, token="t").received.kept
    repo.sh("echo later >>text")
    assert undo_refusal(laptop, "t").details["kept"] == kept_id


def test_undo_passes_over_moves_that_changed_nothing_but_leaves_a_chat_its_folder(repo, cloud):
    copy = repo.push(cloud, token="first")
    repo.push(cloud, token="second")
    with pytest.raises(AcpmuxError, match="the chat fix works"):
        undo(cloud, "first", chats={"fix": str(copy / "src")})
    assert undo(cloud, "first").path == str(copy.path) and not copy.path.exists()


def test_what_an_earlier_acpmux_replaced_or_rescued_is_listed_and_restored(repo, laptop, cloud):
    repo.sh("echo mine >src/notes; git branch idea $(git commit-tree -m idea HEAD^{tree})")
    (copy := repo.push(cloud)).sh("rm src/notes; git branch -D idea")
    copy.back(repo)
    (change,) = laptop.home.glob("state/places/*/changes/*")
    (change / "kept").unlink()  # as 0.1.0 left it
    for folder in laptop.home.glob("state/kept*"):
        shutil.rmtree(folder)
    rescued = laptop.folder(
        change.with_name("rescued-0123456789"), "mkdir files; echo a >files/a; git init -q files/sub"
    )
    (rescued / "journal.json").write_text(json.dumps({"files": [["a", None, "100644 " + "0" * 40]]}))
    items = gc(laptop, undo_days=0)
    assert sorted(item["names"] for item in items) == [["a", "sub/.git"], ["src/notes"], ["the branch idea"]]
    repo.sh(PRUNE)
    for item in items:
        restore(laptop, item["id"])
    assert repo.sh("cat a src/notes; git -C sub rev-parse --git-dir").split() == ["a", "mine", ".git"]
    assert repo.sh("git log --format=%s idea") == "idea\n"
