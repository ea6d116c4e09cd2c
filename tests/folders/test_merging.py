"""Changes on both sides, ancestors over several machines, and undo."""

import asyncio
import shutil

import pytest

from acpmux.folders import places
from acpmux.wire.errors import AcpmuxError
from tests.folders.machines import Folder, conflicts, pair, undo_refusal


def test_work_on_both_sides_survives_a_trip_over_three_machines(repo, laptop, cloud, third):
    repo.sh("echo dirty >>text; echo p >private")
    first = repo.push(cloud)
    first.sh("sed -i.old s/^1$/one/ text; rm text.old src/c; git commit -qam there; echo private >>.gitignore")
    second = first.push(third)
    second.sh("rm -r src; echo file >src; chmod +x text")
    repo.sh("sed -i.old s/^20$/twenty/ text; rm text.old; echo here >here")
    assert second.back(repo).path == repo.path
    assert second.path.name == first.path.name
    lines = (repo / "text").read_text().split()
    assert (lines[0], lines[19], lines[-1]) == ("one", "twenty", "dirty")
    assert set(repo.files()) == {".gitignore", "text", "src", "here", "private"}  # newly ignored is not deleted
    assert repo.sh("git log -1 --format=%s; test -x text") == "there\n"
    assert places.locate(laptop.state, second.sent.folder_id) == str(repo.path)
    assert places.identify(third.state, str(second.path)) == first.sent.folder_id


def test_each_sync_keeps_the_work_of_the_chat_that_moved_first(repo, cloud):
    copy = repo.push(cloud)
    copy.sh("echo first >>text; git commit -qam first; echo w >work; echo s >src/c; git stash -q")
    for number in (2, 3):
        repo.sh(f"echo {number} >src/b; git stash -q; echo {number} >src/b")
        repo.push(cloud)
        assert (copy / "src/b").read_text() == f"{number}\n"
        assert copy.sh("git log -1 --format=%s; cat work; git stash list | wc -l").split() == [
            "first",
            "w",
            str(number),
        ]


@pytest.mark.parametrize(
    ("here", "there", "paths"),
    [
        (
            "echo a >src/b; rm src/c; echo f >new",
            "echo z >src/b; echo z >src/c; mkdir new; echo f >new/f",
            ["new", "src/b", "src/c"],
        ),
        ("echo a >src/b; git commit -qam here", "git rm -q src/b; git commit -qm there", ["src/b"]),
        ("git tag v1", "git commit -q --allow-empty -m there; git tag v1", []),
        ("echo mine >x.log", "echo theirs >x.log; git add -f x.log", ["x.log"]),
    ],
)
def test_a_conflict_names_its_paths_and_changes_nothing(repo, cloud, here, there, paths):
    copy = repo.push(cloud)
    repo.sh(here)
    copy.sh(f"{there}; echo harmless >harmless")
    assert conflicts(copy, repo) == paths


def test_a_folder_made_anew_shares_no_ancestor(repo, laptop, cloud):
    copy = repo.push(cloud)
    shutil.rmtree(repo.path)
    laptop.folder("project", "echo other >other")
    assert {"other", "text", ".git"} <= set(conflicts(repo, copy))


def test_a_branch_of_another_worktree_never_moves(repo, cloud):
    repo.sh("git worktree add -q ../busy")
    copy = repo.push(cloud)
    copy.sh("git branch -f busy $(git commit-tree -p busy -m more HEAD^{tree})")
    tip, before = copy.sh("git rev-parse busy"), repo.sh("git rev-parse busy")
    [row] = copy.back(repo).received.left
    assert "refs/acpmux/heads/busy" in row.reason
    assert repo.sh("git rev-parse busy refs/acpmux/heads/busy") == before + tip
    repo.push(cloud)
    assert copy.sh("git rev-parse busy") == tip


def test_after_a_conflict_it_lands_in_a_new_worktree(repo, laptop, cloud):
    copy = repo.push(cloud)
    copy.sh("echo there >src/b; git commit -qam there; echo staged >src/c; git add src/c; echo n >new")
    repo.sh("echo here >src/b")
    before = repo.files(), repo.sh("git status --porcelain=v2 --branch")
    for mode in ("prepare", "dry"):
        assert copy.refusal(laptop, own_person=True, mode=mode).details["paths"] == ["src/b"]
    copy.back(repo, worktree="chat", token="t", mode="prepare")
    beside = copy.back(repo, worktree="chat", token="t")
    assert beside.path == laptop.home / "project-chat"
    assert beside.files() == copy.files()
    assert beside.sh("git status --porcelain=v2; git log") == copy.sh("git status --porcelain=v2; git log")
    assert beside.sh("git branch --show-current") == "acpmux/chat\n"
    assert str(beside.path) in repo.sh("git worktree list")
    assert (repo.files(), repo.sh("git status --porcelain=v2 --branch")) == before
    laptop.undo("t")
    assert not beside.path.exists()
    assert repo.sh("git worktree list | wc -l; git branch").split() == ["1", "*", "main"]


def test_prepare_shows_nothing_and_leaves_little_for_apply(repo, laptop, cloud):
    repo.sh("head -c 400000 /dev/urandom >big; git add big; git commit -qm big; head -c 400000 /dev/urandom >loose")
    dry = repo.push(cloud, mode="dry")
    assert 800_000 < dry.sent.bytes_sent < 900_000
    assert places.identify(laptop.state, str(repo.path)) is None
    assert not repo.push(cloud, mode="prepare", token="t").path.exists()
    repo.sh("rm -r src; ln -s /nowhere src; git commit -qam later; echo later >>text")
    copy = repo.push(cloud, token="t")
    assert (copy.path, copy.view()) == (dry.path, repo.view())
    assert copy.sent.bytes_sent < 5000
    copy.sh("head -c 400000 /dev/urandom >big; git commit -qam again; head -c 400000 /dev/urandom >loose")
    before = repo.view()
    copy.back(repo, mode="prepare", token="u")
    assert repo.view() == before
    assert copy.back(repo, token="u").sent.bytes_sent < 5000
    assert copy.view() == repo.view()


def test_undo_takes_back_files_git_and_the_ancestor(repo, laptop, cloud):
    copy = repo.push(cloud)
    copy.sh("""echo s >text; git stash -q; git checkout -qb next; git rm -qr src; echo f >src; git add .
        git commit -qm next; git branch -D main; git init -q inner; echo n >inner/n; echo edit >>text""")
    before = repo.view()
    copy.back(repo, token="t")
    repo.sh("cp text ../saved; echo later >>text")
    assert undo_refusal(laptop, "t").details["paths"] == ["text"]
    repo.sh("cp ../saved text")
    assert laptop.undo("t").path == str(repo.path)
    assert repo.view() == before
    assert laptop.undo("t").path is None
    assert laptop.undo("never arrived").path is None
    assert repo.push(cloud).received.changed == 0  # what was undone does not count as deleted
    copy.back(repo)
    assert repo.view() == copy.view()


def test_undo_removes_a_first_landing_unless_it_is_in_use(repo, cloud):
    copy = repo.push(cloud, token="first")
    repo.sh("echo more >>text")
    repo.push(cloud, token="second")
    assert "later sync" in undo_refusal(cloud, "first").message
    cloud.undo("second")
    copy.sh("echo secret >.env")
    assert undo_refusal(cloud, "first").details["paths"] == [".env"]
    copy.sh("rm .env; touch .npmrc")
    assert cloud.undo("first").path == str(copy.path)
    repo.push(cloud, mode="prepare", token="only prepared")
    assert cloud.undo("only prepared").path is None
    assert not copy.path.exists()
    assert not list(cloud.home.glob("state/places/*/staging"))


def test_syncs_that_cross_take_turns(repo, laptop, cloud):
    async def both():
        return await asyncio.gather(pair(repo, cloud), pair(copy, laptop, own_person=True))

    copy = repo.push(cloud)
    repo.sh("echo a >a")
    copy.sh("echo z >z")
    assert not [each for ends in asyncio.run(both()) for each in ends if isinstance(each, Exception)]
    assert copy.view() == repo.view()
    assert {"a", "z"} <= set(repo.files())


def test_only_the_person_lands_outside_work(repo, laptop, cloud):
    copy = repo.push(cloud)
    copy.sh("echo x >x")
    assert copy.push(laptop).path.parent == laptop.home / "work"
    assert not (repo / "x").exists()
    assert places.locate(laptop.state, copy.sent.folder_id) == str(repo.path)
    assert copy.refusal(laptop, into=str(repo.path)).reason == "sync.refused"
    assert copy.refusal(laptop, own_person=True, folder_id="0" * 32).reason == "sync.refused"
    copy.back(repo, into=str(laptop.home / "deep/chosen"))
    assert Folder(laptop, laptop.home / "deep/chosen").view() == copy.view()


def test_a_path_means_the_working_copy_around_it(repo, laptop, monkeypatch):
    monkeypatch.setenv("HOME", str(laptop.home))
    plain = laptop.folder("plain", "git init -q ..")  # a home under git
    assert places.root_of(f"{repo.path}/src/./absent/..") == str(repo.path)
    assert places.root_of(f"{repo.path}/../plain") == str(plain.path)
    wrong = {"/": "root folder", f"{repo.path}/..": "home folder", "src": "absolute", "/a/../../b": "climbs out"}
    for path, words in (wrong | {f"{plain.path}/absent": "no such folder"}).items():
        with pytest.raises(AcpmuxError, match=words) as caught:
            places.root_of(path)
        assert caught.value.reason == "validation.invalid"


@pytest.mark.parametrize("merges", [False, True])
def test_a_held_branch_keeps_the_commits_that_the_other_side_passed_over(repo, cloud, merges):
    repo.sh("git worktree add -q ../busy")
    copy = repo.push(cloud)
    copy.sh("git branch -f busy $(git commit-tree -p busy -m there HEAD^{tree})")
    copy.back(repo)
    repo.sh("git -C ../busy commit -q --allow-empty -m here")
    repo.push(cloud)
    if merges:
        repo.sh("git -C ../busy merge -q --no-edit refs/acpmux/heads/busy")
        repo.push(cloud)
        assert copy.sh("git rev-parse busy") == repo.sh("git rev-parse busy")
    tip = repo.sh("git worktree remove ../busy; git rev-parse busy")
    copy.back(repo)
    assert repo.sh("git rev-parse busy") == tip


def test_two_copies_park_beside_each_other(repo, laptop, cloud):
    repo.sh("git worktree add -q ../one; git worktree add -q ../two")
    folders = [Folder(laptop, laptop.home / name) for name in ("one", "two")]
    for folder, copy in [(folder, folder.push(cloud)) for folder in folders]:
        copy.sh(f"git branch -f main $(git commit-tree -p main -m from-{folder.path.name} HEAD^{{tree}})")
        copy.back(folder)
    assert {"from-one", "from-two"} <= set(repo.sh("git log --all --format=%s").split())


@pytest.mark.parametrize(
    ("later", "path"),
    [("git checkout -qb mine", ".git/HEAD"), ("git worktree add -q ../beside feature", ".git/refs/heads/feature")],
)
def test_undo_leaves_what_a_later_checkout_rests_on(repo, laptop, cloud, later, path):
    copy = repo.push(cloud)
    copy.sh("echo there >>text; git commit -qam there; git branch feature")
    copy.back(repo, token="t")
    repo.sh(later)
    before = repo.view()
    assert undo_refusal(laptop, "t").details["paths"] == [path]
    assert repo.view() == before


def test_undo_stages_again_what_git_has_pruned(repo, laptop, cloud):
    repo.sh("echo staged >src/b; git add src/b; echo working >src/b")
    copy = repo.push(cloud)
    copy.sh("git commit -qam there")
    copy.back(repo, token="t")
    repo.sh("git gc -q --prune=now")
    laptop.undo("t")
    assert repo.sh("git fsck >&2; git show :src/b") == "staged\n"


def test_a_file_that_was_emptied_is_no_placeholder(repo, cloud):
    repo.sh("echo token >.npmrc")
    copy = repo.push(cloud)
    repo.sh(": >.npmrc")
    repo.push(cloud)
    copy.back(repo)
    assert (repo / ".npmrc").read_text() == (copy / ".npmrc").read_text() == ""


def test_what_was_included_outside_git_keeps_travelling(laptop, cloud):
    plain = laptop.folder("plain", "mkdir -p node_modules/x; echo old >node_modules/x/index.js")
    copy = plain.push(cloud, includes=["node_modules"])
    copy.sh("echo patched >node_modules/x/index.js")
    copy.back(plain)
    assert (plain / "node_modules/x/index.js").read_text() == "patched\n"


def test_syncs_that_change_nothing_do_not_stand_in_the_way_of_undo(repo, laptop, cloud):
    copy = repo.push(cloud)
    copy.sh("rm text")
    for number in range(11):
        copy.back(repo, token=f"a{number}", alone=True)
    assert laptop.undo("a0").changed == 1
    assert (repo / "text").exists()


def test_a_second_worktree_landing_keeps_the_commits_that_the_first_parked(repo, cloud):
    repo.sh("git branch feat")
    copy, tips = repo.push(cloud), []
    for name, parent in (("one", "main"), ("two", "feat"), ("three", "main")):
        tips.append(copy.sh(f"git commit-tree -p {parent} -m {name} HEAD^{{tree}}").strip())
        copy.sh(f"git branch -f feat {tips[-1]}")
        (left,) = copy.back(repo, worktree=name).received.left
    other = f"refs/acpmux/heads/feat-{tips[2][:12]}"
    parked = repo.sh("git for-each-ref --format='%(refname) %(objectname)' refs/acpmux").splitlines()
    assert parked == [f"refs/acpmux/heads/feat {tips[1]}", f"{other} {tips[2]}"]
    assert left.reason.endswith(other)
