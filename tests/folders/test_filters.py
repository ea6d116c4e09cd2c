"""git-crypt, Git LFS and other filters, with the real programs."""

import re
import shutil
import subprocess

import pytest

pytestmark = pytest.mark.skipif(
    not (shutil.which("git-lfs") and shutil.which("git-crypt")), reason="git-lfs or git-crypt is not installed"
)

CRYPT = """git-crypt init; echo '*.sec filter=git-crypt diff=git-crypt' >.gitattributes; echo s3cret >"it's a.sec"
git add .; git commit -qm secret"""
LFS = "git lfs install; git lfs track '*.big'; head -c 90000 /dev/urandom >a.big; git add .; git commit -qm lfs"


def refuses(folder, script):
    assert "needs a git filter" in folder.sh(f"! ({script}) 2>&1")


def has_plain_text(folder):
    command = ["git", "cat-file", "--batch-all-objects", "--batch"]
    return b"s3cret" in subprocess.check_output(command, cwd=folder.path, env=folder.machine.env)


def test_git_works_in_a_worktree_of_a_git_crypt_repository(repo, cloud):
    repo.sh(CRYPT)
    copy = repo.push(cloud)
    copy.sh("echo s3cret too | tee -a ./*.sec")
    beside = copy.back(repo, worktree="fix")
    assert beside.sh("git commit -qam edit; git status --porcelain") == ""
    assert not has_plain_text(repo)


def test_git_crypt_files_cannot_be_committed_in_plain_text_until_it_is_unlocked(repo, cloud, third):
    repo.sh(CRYPT)
    copy = repo.push(cloud)
    assert "git-crypt unlock" in copy.received.warnings[0]
    assert not (copy / ".git/git-crypt").exists()
    other = copy.push(third)
    for each in (copy, other):
        assert each.sh("git status --porcelain; cat *.sec") == "s3cret\n"
        refuses(each, "echo s3cret too >new.sec; git add new.sec")
        each.sh("rm new.sec")
    copy.sh("touch *.sec; echo more >>text; git commit -qam unrelated")
    refuses(copy, 'echo more >>"it\'s a.sec"; git commit -qam edit')
    assert copy.sh("git checkout -q .; cat *.sec") == "s3cret\n"
    assert copy.back(repo).received.warnings == []
    assert repo.sh("git status --porcelain; git log -1 --format=%s") == "unrelated\n"

    repo.sh("git-crypt export-key ../../key")
    copy.sh("git-crypt unlock ../../../key; echo s3cret too >new.sec; git add .; git commit -qm new")
    copy.back(repo)
    assert repo.sh("git status --porcelain; cat new.sec") == "s3cret too\n"
    assert not any(map(has_plain_text, (repo, copy, other)))


@pytest.mark.parametrize("how", ["commit -qam leak", "add .", "stash -q"])
def test_plain_text_that_was_stored_anyway_is_refused_at_home(repo, cloud, how):
    repo.sh(CRYPT)
    copy = repo.push(cloud)
    copy.sh(f'echo more >>"it\'s a.sec"; git -c filter.git-crypt.clean=cat {how}')
    before = repo.view()
    error = copy.refusal(repo.machine, own_person=True)
    assert (error.reason, error.details["paths"], repo.view()) == ("sync.refused", ["it's a.sec"], before)
    assert copy.refusal(repo.machine, own_person=True, worktree="beside").message == error.message
    copy.sh(re.search("`(.*?)`", error.message)[1])
    copy.back(repo)
    assert repo.sh("git commit -qam edit; cat *.sec") == "s3cret\nmore\n"
    assert "s3cret" not in repo.sh("git log --all -p --text --no-textconv | tr -cd a-z0-9")


def test_any_filter_is_guarded_even_if_it_comes_later(repo, cloud):
    copy = repo.push(cloud)
    repo.sh("""git config --global filter.rot.clean 'tr a-z n-za-m'
        git config --global filter.rot.smudge 'tr a-z n-za-m'
        echo '*.rot filter=rot' >src/.gitattributes""")
    assert "filter rot" in repo.push(cloud).received.warnings[0]
    assert "n-za-m" not in (copy / ".git/config").read_text()
    refuses(copy, "echo s3cret >src/a.rot; git add .")
    copy.sh("git -c filter.rot.clean=cat add .")
    assert "without git's filter rot" in copy.back(repo).received.warnings[0]


def test_an_optional_filter_whose_program_is_missing_stops_git(repo, cloud):
    repo.sh("git config filter.up.clean 'tr a-z A-Z'; echo '*.up filter=up' >.gitattributes")
    cloud.folder(".", "git config --global filter.up.clean no-such-program")
    repo.push(cloud).sh("echo a >a.up; ! git add a.up")


def test_a_version_that_was_checked_out_as_it_is_stored_is_named_at_home(repo, cloud):
    repo.sh(f'{CRYPT}; echo second >>"it\'s a.sec"; git commit -qam second')
    copy = repo.push(cloud)
    copy.sh("git switch -qc older HEAD~")
    assert "git restore" in copy.back(repo).received.warnings[0]
    assert repo.sh("rm *.sec; git restore .; cat *.sec") == "s3cret\n"


def test_lfs_objects_travel_both_ways_so_that_a_push_works(repo, laptop, cloud):
    repo.sh(f"{LFS}; cp a.big ../first; head -c 90000 /dev/urandom >a.big; git commit -qam second")
    repo.sh("echo stray | git lfs clean >/dev/null")
    copy = repo.push(cloud)
    assert copy.view() == repo.view()
    assert (copy.received.warnings, copy.sent.left) == ([], [])
    assert 180_000 < copy.sent.bytes_sent < 270_000
    assert len(copy.sh("find .git/lfs/objects -type f").split()) == 2
    copy.sh("git checkout -q HEAD~ a.big; cmp a.big ../../../laptop/first; git commit -qm again")
    copy.sh("""for n in 1 2; do echo $n >b.big; git add .; git commit -qm $n; done
        git switch -qc side; echo side >b.big; git commit -qam side; git switch -q main
        echo stashed >b.big; git stash -q; echo staged >b.big; git add b.big; echo edited >b.big""")
    copy.back(repo)
    repo.sh('git init -q --bare ../hub; git push -q "file://$HOME/hub" main side')
    assert repo.sh("git checkout -q b.big; cat b.big; git reset -q --hard; git stash pop -q; cat b.big") == (
        "staged\nstashed\n"
    )
    assert laptop.folder("clone", 'git clone -qb side "file://$HOME/hub" .').sh("cat b.big") == "side\n"


def test_lfs_objects_that_are_missing_for_commits_that_came_earlier_follow(repo, cloud):
    repo.sh(LFS)
    copy = repo.push(cloud)
    repo.sh("rm -r .git/lfs/objects")
    copy.back(repo)
    repo.sh("git lfs fsck")


def test_a_damaged_lfs_object_is_not_taken(repo, cloud):
    repo.sh(f'{LFS}; for each in $(find .git/lfs/objects -type f); do chmod +w "$each"; echo x >"$each"; done')
    assert "git lfs fsck" in repo.refusal(cloud).message
    repo.sh("git lfs fsck || true")
    assert repo.push(cloud).files() == repo.files()


def test_lfs_on_a_machine_without_git_lfs(repo, cloud):
    repo.sh(LFS)
    programs = cloud.home / "bin"
    programs.mkdir()
    for name in ("git", "sh", "cat", "cmp", "mktemp", "rm"):
        (programs / name).symlink_to(shutil.which(name))
    cloud.env["PATH"] = str(programs)
    copy = repo.push(cloud)
    assert copy.sh("echo more >>text; git commit -qam unrelated; rm a.big; git restore .; git status --porcelain") == ""
    assert copy.files()["a.big"] == repo.files()["a.big"]
    refuses(copy, "echo more >>a.big; git commit -qam edit")
