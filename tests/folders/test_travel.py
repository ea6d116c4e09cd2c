"""What arrives, and what stays behind."""

import os
import shutil

import pytest

from acpmux.folders.git import placeholders
from tests.folders.machines import Folder

DIVERGE = """git checkout -qb side; echo side >src/b; git commit -qam side
git checkout -q main; echo m >src/b; git commit -qam m"""
EVERYTHING = """
echo stashed >text; git stash -q; echo again >text; git stash push -qm 'second one'
git tag -am note v1; git branch other; git remote add origin https://example.com/r.git
git update-ref refs/remotes/origin/main HEAD; git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/main
git branch -qu origin/main; git commit -q --allow-empty -m ahead
mkdir -p .dot/deep empty; echo x >.dot/deep/f; echo x >'café ü'; echo x >"$(printf 'odd\\n\\377')"; echo x >':(top)*'
ln -s src folder-link; ln -s /nowhere dangling; echo 'exit' >run; chmod +x run; head -c 300000 /dev/urandom >binary
rm src/c; echo half >src/b; git add src/b run folder-link; echo whole >>src/b; echo new >intended; git add -N intended
git update-index --assume-unchanged text; echo unseen >>text
"""


def left(copy):
    return {row.path: row.reason for row in copy.sent.left}


def assert_stands_alone(copy, source):
    """With the source's home gone, git still finds all that it needs."""
    expected = source.view()
    hidden = source.machine.home.rename(source.machine.home.with_name("hidden"))
    try:
        assert copy.view() == expected
        copy.sh("git fsck --connectivity-only")
    finally:
        hidden.rename(source.machine.home)


def test_every_kind_of_work_arrives_and_the_source_is_untouched(repo, cloud):
    repo.sh(EVERYTHING)
    before = repo.files(with_git=True)
    copy = repo.push(cloud)
    assert repo.files(with_git=True) == before
    assert_stands_alone(copy, repo)
    assert (copy / "empty").is_dir()
    assert copy.path.parent == cloud.home / "work"
    assert copy.path.name.startswith("project-")
    assert copy.received.first
    again = repo.push(cloud)
    assert (again.path, again.received.first, again.received.changed) == (copy.path, False, 0)
    assert again.received.digest == copy.received.digest
    assert again.sent.bytes_sent < 1000


def test_every_kind_of_work_comes_back(repo, cloud):
    copy = repo.push(cloud)
    copy.sh(EVERYTHING)
    assert copy.back(repo).path == repo.path
    assert_stands_alone(repo, copy)


@pytest.mark.parametrize(
    ("start", "finish"),
    [
        ("git merge side", "git commit -q --no-edit; git log -1 --format=%P | grep ' '"),
        ("git rebase side", "GIT_EDITOR=true git rebase --continue; git symbolic-ref HEAD"),
    ],
)
def test_an_operation_with_conflicts_is_finished_there(repo, cloud, start, finish):
    repo.sh(f"{DIVERGE}; ! {start}")
    copy = repo.push(cloud)
    assert_stands_alone(copy, repo)
    copy.sh(f"echo both >src/b; git add src/b; {finish}")
    copy.back(repo)
    assert repo.view() == copy.view()
    assert repo.sh("git status") == "On branch main\nnothing to commit, working tree clean\n"


def test_a_repository_with_no_commits(laptop, cloud):
    new = laptop.folder("new", "git init -qb trunk; echo a >a; git add a; echo b >b")
    copy = new.push(cloud)
    assert_stands_alone(copy, new)
    copy.sh("git commit -qm first")
    copy.back(new)
    assert new.view() == copy.view()


def test_a_linked_worktree_with_a_dirty_submodule_stands_alone_and_returns(repo, laptop, cloud):
    laptop.folder("lib", "git init -q; echo l >l; git add .; git commit -qm l")
    repo.sh("git submodule -q add ../lib lib; git commit -qm lib; git worktree add -q ../linked")
    linked = Folder(laptop, laptop.home / "linked")
    linked.sh("git submodule -q update --init; git commit -q --allow-empty -m unpushed; echo dirty >lib/l")
    copy = linked.push(cloud)
    assert (copy / ".git").is_dir()
    assert_stands_alone(copy, linked)
    copy.sh(
        "git -C lib commit -qam clean; git commit -qam bump; git init -q inner; echo i >inner/i; git -C inner add i"
    )
    main = repo.sh("git status --porcelain=v2 --branch")
    assert copy.back(linked).path == linked.path
    assert linked.view() == copy.view()
    assert (linked / ".git").is_file()
    assert linked.sh("git -C inner status --short") == "A  i\n"
    assert repo.sh("git status --porcelain=v2 --branch") == main


def test_converted_and_filtered_files_keep_their_bytes(repo, cloud):
    repo.sh("""git config core.autocrlf true; git config filter.up.clean 'tr A-Z a-z'
        git config filter.up.smudge 'tr a-z A-Z'
        printf '*.up filter=up\\n*.id ident\\n' >.gitattributes; echo LOUD >a.up; echo '$Id$' >a.id
        printf 'a\\r\\n' >dos
        git add . 2>/dev/null; git commit -qm filters; rm a.id; git checkout a.id""")
    copy = repo.push(cloud)
    assert copy.files() == repo.files()
    assert copy.sh("git status --short dos text a.id") == ""
    assert "a-z A-Z" not in (copy / ".git/config").read_text()


def test_a_first_scan_does_not_take_the_index_for_what_is_on_disk(repo, cloud):
    repo.sh("""printf 'a\\r\\n' >dos; git -c core.autocrlf=true add dos; echo '*.up filter=up' >.gitattributes
        echo LOUD >a.up; git -c filter.up.clean='tr A-Z a-z' add a.up; git config core.trustctime false
        echo '*.gone filter=up' >>.gitattributes; echo LOUD >a.gone; git -c filter.up.clean='tr A-Z a-z' add a.gone
        echo '*.up filter=up' >.gitattributes
        cp -p src/b ../old; echo B >src/b; touch -r ../old src/b; touch -t 209901010000 .git/index""")
    assert repo.push(cloud).files() == repo.files()


@pytest.mark.parametrize(
    "clone",
    ["--depth 1", "--filter=blob:none", "--filter=blob:none --sparse"],
)
def test_a_clone_that_lacks_objects_goes_there_and_back(repo, laptop, cloud, clone):
    repo.sh("git config uploadpack.allowFilter true; echo 2 >>text; git commit -qam two")
    part = laptop.folder("part", f'git clone -q {clone} "file://$HOME/project" .; echo dirty >>text')
    shutil.rmtree(repo.path)
    copy = part.push(cloud)
    assert copy.view() == part.view()
    copy.sh("git commit -qam three; echo more >>text")
    copy.back(part)
    assert part.view() == copy.view()


def test_a_sha256_repository(laptop, cloud):
    wide = laptop.folder("wide", "git init -q --object-format=sha256; echo a >a; git add a; git commit -qm a")
    copy = wide.push(cloud)
    copy.sh("echo b >>a; git commit -qam b")
    copy.back(wide)
    assert wide.view() == copy.view()


def test_hooks_credentials_and_other_config_stay(repo, cloud):
    repo.sh("""echo 'exit 1' >.git/hooks/pre-commit; git config core.sshCommand evil; git config alias.x '!evil'
        git config http.extraHeader 'Authorization: s3cret'; git remote add origin https://s3cret@example.com/r.git
        git remote add two 'https://me:s3cret@example.com/r.git?token=s3cret'; git remote add ext 'ext::evil'""")
    copy = repo.push(cloud)
    config = (copy / ".git/config").read_text()
    assert "s3cret" not in config
    assert "evil" not in config
    assert os.listdir(copy / ".git/hooks") == []
    assert copy.sh("git remote get-url origin") == "https://example.com/r.git\n"
    copy.sh("git remote set-url origin https://example.org/r.git; git config remote.origin.pushurl https://example.org")
    copy.back(repo)
    assert repo.sh("git remote get-url --push origin") == "https://s3cret@example.com/r.git\n"


def test_ignored_files_stay_unless_they_are_named(repo, cloud):
    repo.sh("""echo e >.env; echo a >a.log; echo b >b.log; mkdir out; echo k >out/keep; echo d >out/drop; mkfifo pipe
        echo out >>.gitignore; printf '.env\\nout/keep\\n' >.worktreeinclude""")
    copy = repo.push(cloud, includes=["b.log"])
    assert set(repo.files()) - set(copy.files()) == {"a.log", "out/drop"}
    assert left(copy) == {"a.log": "ignored by git", "out/drop": "ignored by git", "pipe": "a socket, pipe or device"}
    copy.sh("echo edited >b.log")
    copy.back(repo)
    assert (repo / "b.log").read_text() == "edited\n"


def test_placeholders_stay_and_a_real_file_that_their_lines_hide_travels(repo, cloud):
    lines = "# claude-code scrub-mode stubs\n" + "".join(f"/{name}\n" for name in sorted(placeholders.NAMES))
    (repo / ".git/info/exclude").write_text(f"mine\n{lines}{lines}")
    repo.sh("touch .npmrc yarn.lock .gitmodules mine; echo {} >package.json; echo secret >.env")
    copy = repo.push(cloud)
    assert set(repo.files()) - set(copy.files()) == {".npmrc", "yarn.lock", ".gitmodules", ".env", "mine"}
    assert left(copy)[".npmrc"] == "an empty placeholder"
    assert (copy / ".git/info/exclude").read_text() == "mine\n"
    copy.sh("echo real >yarn.lock")
    copy.back(repo)
    assert (repo / "yarn.lock").read_text() == "real\n"


def test_outside_git_all_but_rebuildable_folders_travels(laptop, cloud):
    plain = laptop.folder("notes", "seq 9 >a; mkdir -p node_modules/x build; echo x >node_modules/x/y; echo b >build/b")
    copy = plain.push(cloud)
    assert set(copy.files()) == {"a", "build/b"}
    assert left(copy) == {"node_modules": "can be rebuilt"}
    copy.sh("sed -i.old s/1/one/ a; rm -r a.old build")
    plain.sh("echo 10 >>a")
    copy.back(plain)
    assert (plain / "a").read_text().split() == ["one", *map(str, range(2, 11))]
    assert not (plain / "build").exists()


def test_worktrees_of_one_repository_send_its_objects_once(repo, laptop, cloud):
    repo.sh("head -c 500000 /dev/urandom >big; git add big; git commit -qm big; git worktree add -q ../linked")
    linked = Folder(laptop, laptop.home / "linked")
    linked.sh("echo own >own; git add own; git commit -qm own")
    first, second = repo.push(cloud, mode="prepare"), linked.push(cloud)
    assert first.sent.bytes_sent > 500_000 > 50 * second.sent.bytes_sent
    shutil.rmtree(cloud.state)
    assert_stands_alone(second, linked)


def test_an_empty_folder_fills_later(laptop, cloud):
    plain = laptop.folder(os.fsdecode(b"odd \xff"))
    copy = plain.push(cloud)
    plain.sh("git init -q; echo a >a; git add a; git commit -qm a")
    assert plain.push(cloud).path == copy.path
    assert copy.view() == plain.view()


def test_a_patch_that_stopped_and_a_narrowed_checkout_come_back(repo, cloud):
    copy = repo.push(cloud)
    copy.sh("""echo 1 >text; git commit -qam one; git format-patch -1 --stdout >../patch; git sparse-checkout set none
        ! git am ../patch""")
    copy.back(repo)
    assert repo.view() == copy.view()
    assert repo.sh("git status") == copy.sh("git status")
    repo.sh("git am --abort; git sparse-checkout disable")
    repo.push(cloud)
    assert (copy.view(), copy.sh("git status")) == (repo.view(), repo.sh("git status"))
