import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from acpmux.folders.cleanup import unsaved
from acpmux.folders.git import placeholders

NOBODY = 65534


def sh(folder, script):
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)


def write(folder, *names, text="work\n"):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    settings = '[user]\nname=T\nemail=t@example.com\n[init]\ndefaultBranch=main\n[protocol "file"]\nallow=always\n'
    write(tmp_path, ".gitconfig", text=settings)
    return tmp_path


@pytest.fixture
def repo(home):
    """A clone with everything pushed."""
    sh(home, "git init -q --bare origin; git init -q repo")
    write(home / "repo", "a", "src/b")
    write(home / "repo", ".gitignore", text=".env\n*.db\n*.pyc\nnode_modules\nbuild\ndata/\nenv\n")
    sh(home / "repo", "git add .; git commit -qm one; git remote add origin ../origin; git push -qu origin main")
    return home / "repo"


@pytest.fixture
def find(home):
    return lambda *paths: [(os.path.relpath(row.path, home), row.reason) for row in unsaved.find(map(str, paths))]


COMMIT = "git commit -q --allow-empty -m new"
SUBMODULE = 'git submodule -q add "$HOME/origin" lib; git commit -qm lib; git push -q'


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo x >a", "1 uncommitted change: a"),
        ("rm a; chmod +x src/b", "2 uncommitted changes: a, src/b"),
        ("echo x >a; git add a", "1 staged change: a"),
        ("git mv a c", "2 staged changes: a, c"),
        ("mkdir -p n/m; touch n/m/1 n/2 n/3 n/4", "4 untracked files: n/2, n/3, n/4, ..."),
        ("git config status.showUntrackedFiles no; touch n", "1 untracked file: n"),
        (f"{COMMIT}; {COMMIT}er", "2 commits on no remote: main"),
        (f"git switch -qc side; {COMMIT}; git switch -q main", "1 commit on no remote: side"),
        (f"git switch -qd; {COMMIT}", "1 commit on no remote: HEAD"),
        (f"git switch -qd; {COMMIT}; git tag -am v v1; git switch -q main", "1 commit on no remote: tags/v1"),
        ("git remote remove origin", "1 commit on no remote: main"),
        ("echo x >a; git stash -q; echo y >a; git stash -q", "2 stashes: stash@{0}, stash@{1}"),
        ("echo x >.env; mkdir data; echo x >data/app", "2 ignored files that cannot be rebuilt: .env, data/app"),
        ("mkdir env; echo x >env/prod", "1 ignored file that cannot be rebuilt: env/prod"),
        ("mkdir build; echo x >build/notes.md", "1 ignored file that cannot be rebuilt: build/notes.md"),
        ("mkdir -p .git/lfs/objects/a; echo x >.git/lfs/objects/a/ab", "1 LFS object that a server may lack: ab"),
        ("mkdir dist; echo x >dist/notes", "1 untracked file: dist/notes"),
        ("git update-index --assume-unchanged a src/b; echo x >a", "1 uncommitted change: a"),
        ("git update-index --skip-worktree a src/b; rm src/b; ln -sf src a", "1 uncommitted change: a"),
        (
            "echo x >a; GIT_SEQUENCE_EDITOR='echo break >' git rebase -qi --autostash HEAD",
            "changes put aside by an unfinished merge or rebase",
        ),
    ],
)
def test_each_kind_of_work_is_found_from_any_folder_of_the_tree(repo, find, script, reason):
    assert find(repo) == []
    sh(repo, script)
    assert find(repo / "src") == find(repo, repo / "src", repo / ".gitignore") == [("repo", reason)]


def test_a_file_is_counted_once_under_its_own_kind(repo, find):
    write(repo, "new/notes", "new/app.db")
    assert find(repo) == [
        ("repo", "1 untracked file: new/notes"),
        ("repo", "1 ignored file that cannot be rebuilt: new/app.db"),
    ]


def test_a_repository_with_no_commit_is_judged(home, find):
    sh(home, "git init -q new; cd new; echo x >a; git add a")
    assert find(home / "new") == [("new", "1 staged change: a")]


def test_what_can_be_rebuilt_is_not_work(repo, find):
    write(repo, "node_modules/x/i.js", "src/__pycache__/b.pyc", "b.pyc", "build/out.o", ".venv/lib/x", "x.egg-info/P")
    write(repo, "env/pyvenv.cfg", "env/lib/x", "data/node_modules/y", "out/big")
    write(repo, "out/CACHEDIR.TAG", text="Signature: 8a477f597d28d172789f06886806bc55\n")
    os.mkfifo(repo / "data/pipe")
    assert find(repo) == []


def test_a_cache_that_ignores_itself_is_not_work_but_a_secret_in_a_tracked_build_folder_is(repo, find):
    write(repo, ".venv/.gitignore", "src/.mypy_cache/.gitignore", text="*\n")
    write(repo, ".venv/lib/x", "src/.mypy_cache/3.11/x", "dist/script", "dist/.env")
    sh(repo, "git add dist; git commit -qm dist; git push -q")
    assert find(repo) == [("repo", "1 ignored file that cannot be rebuilt: dist/.env")]


def test_a_rebuildable_name_hides_no_tracked_change_no_checkout_and_no_folder_that_was_asked_for(repo, find):
    write(repo, "node_modules/patched", "src/build/chat/notes")
    sh(repo, "git add -f node_modules; git commit -qm m; git push -q; echo x >node_modules/patched")
    sh(repo, f"git init -q build; cd build; {COMMIT}")
    assert find(repo / "src/build/chat") == [
        ("repo", "1 uncommitted change: node_modules/patched"),
        ("repo", "1 ignored file that cannot be rebuilt: src/build/chat/notes"),
        ("repo/build", "1 commit on no remote: main"),
    ]


def test_scrub_modes_placeholders_are_not_work_but_a_real_file_that_it_hides_is(repo, home, find):
    for folder in (repo, repo / "src", home / "plain"):
        write(folder, *placeholders.NAMES, text="")
        sh(folder, "mkdir -p .claude/agents .claude/commands node_modules/.bin")
    assert find(repo, home / "plain") == []
    write(repo, ".git/info/exclude", text="\n".join(["# claude-code scrub-mode stubs", *placeholders.NAMES]))
    write(repo, ".git/config.worktree", ".git/objects/info/alternates", text="")
    write(repo, ".git/commondir", text=".")
    assert find(repo) == []
    write(repo, "package.json", text="{}")
    assert find(repo) == [("repo", "1 ignored file that cannot be rebuilt: package.json")]


def test_work_in_a_submodule_is_found_whatever_git_is_told_to_ignore(repo, find):
    sh(repo, f"{SUBMODULE}; git config submodule.lib.ignore all")
    assert find(repo) == []
    sh(repo / "lib", f"{COMMIT}; echo x >a; git stash -q; echo x >.env")
    assert find(repo) == [
        ("repo", "1 uncommitted change: lib"),
        ("repo/lib", "1 ignored file that cannot be rebuilt: .env"),
        ("repo/lib", "1 commit on no remote: main"),
        ("repo/lib", "1 stash: stash@{0}"),
    ]


@pytest.mark.parametrize("remove", ["git submodule -q deinit -f lib", "git rm -qf lib; git commit -qm rm; git push -q"])
def test_a_submodule_that_is_no_longer_checked_out_still_has_its_commits(repo, find, remove):
    sh(repo, f"{SUBMODULE}; cd lib; {COMMIT}; cd ..; {remove}")
    assert find(repo) == [("repo/.git/modules/lib", "1 commit on no remote: main")]


def test_files_in_the_folder_of_a_submodule_that_is_not_checked_out_are_found(repo, find):
    sh(repo, f"{SUBMODULE}; git submodule -q deinit lib; echo x >lib/notes")
    assert find(repo) == [("repo", "1 untracked file: lib/notes")]


@pytest.mark.parametrize("place", ["vendor/deep/inner", "data/inner"])
def test_a_nested_repository_is_judged_as_one(repo, find, place):
    sh(repo, f"git clone -q ../origin {place}")
    assert find(repo) == []
    write(repo / place, "a", text="changed")
    assert find(repo) == [(f"repo/{place}", "1 uncommitted change: a")]


def test_a_repository_in_a_tracked_folder_is_found(repo, find):
    sh(repo / "src", "git init -q; git add b; git commit -qm b")
    assert find(repo) == [("repo/src", "1 commit on no remote: main")]


def test_linked_worktrees_are_found_from_either_end_and_their_commits_counted_once(repo, home, find):
    sh(repo, "git worktree add -qd ../linked; git worktree add -qd ../gone; rm -r ../gone")
    assert find(repo) == []
    sh(home / "linked", f"{COMMIT}; touch there ../repo/here")
    for start in (repo, home / "linked"):
        rows = find(start)
        assert {("repo", "1 untracked file: here"), ("linked", "1 untracked file: there")} < set(rows)
        assert len(rows) == 3 and rows[1][1].startswith("1 commit on no remote")


def test_outside_git_every_file_counts_and_repositories_below_are_judged(repo, home, find):
    write(home / "plain", "notes", "build/plan", "node_modules/x", "proj/pyvenv.cfg", "proj/main.py")
    sh(home / "plain", "mkdir .git; git clone -q ../origin clean; git clone -q --bare ../origin bare")
    assert find(home / "plain", home / "plain/proj", home / "plain/notes") == [
        ("plain", "4 files outside git: notes, build/plan, proj/main.py, ..."),
        ("plain/bare", "1 commit on no remote: main"),
    ]


def test_a_single_file_counts_and_what_is_gone_or_empty_does_not(repo, home, find):
    write(home, "memory.json")
    write(repo, "dirty")
    (home / "empty").mkdir()
    paths = ["memory.json", "gone", "memory.json/below", "empty", "repo/gone"]
    assert find(*(home / path for path in paths)) == [("memory.json", "a file outside git")]


def test_no_link_below_a_folder_is_followed(repo, home, find):
    write(repo, "dirty")
    sh(home, "mkdir plain; ln -s ../repo plain/out; ln -s . plain/loop; ln -s plain alias")
    assert find(home / "alias") == [("plain", "2 files outside git: loop, out")]


def test_odd_names_stay_text(home, find):
    sh(home, "git init -q 'new\nline'")
    write(home / "new\nline", "\x1b[2J {s} é")
    assert find(home / "new\nline") == [("new?line", "1 untracked file: ?[2J {s} é")]


@pytest.mark.parametrize("damage", ["echo x >.git/index", "rm .git/HEAD", "rm -rf .git; echo 'gitdir: /no' >.git"])
def test_a_damaged_repository_is_never_passed_as_safe(repo, find, damage):
    sh(repo, f"git clone -q ../origin data/inner; cd data/inner; {damage}")
    ((path, reason),) = find(repo)
    assert path == "repo/data/inner" and reason.startswith("cannot be checked: ")


def test_without_git_a_repository_is_never_passed_as_safe(repo, find, monkeypatch):
    monkeypatch.setenv("PATH", str(repo))
    assert find(repo) == [("repo", "cannot be checked: git is not installed")]


def test_a_folder_that_cannot_be_read_is_never_passed_as_safe(monkeypatch):
    top = Path(tempfile.mkdtemp()).resolve()  # nobody can enter pytest's own
    monkeypatch.setenv("HOME", str(top))
    sh(top, "git init -q repo; mkdir -p plain/shut repo/shut; touch plain/shut/a repo/shut/a")
    if as_root := os.geteuid() == 0:  # who can read anything
        sh(top, f"chown -R {NOBODY} .")
        os.setresuid(NOBODY, NOBODY, 0)
    try:
        sh(top, "chmod 0 */shut")
        rows = unsaved.find(str(top / name) for name in ("plain", "plain/shut/a", "repo"))
    finally:
        if as_root:
            os.setresuid(0, 0, 0)
        sh(top, "chmod 700 */shut")
        shutil.rmtree(top)
    assert [os.path.relpath(row.path, top) for row in rows] == ["plain/shut", "plain/shut/a", "repo"]
    assert all("cannot be checked" in row.reason and "Permission denied" in row.reason for row in rows)


def test_gits_variables_do_not_point_it_at_another_repository(repo, home, find, monkeypatch):
    sh(repo, COMMIT)
    monkeypatch.setenv("GIT_DIR", str(home / "origin"))
    assert find(repo) == [("repo", "1 commit on no remote: main")]


def test_looking_changes_nothing(repo, find):
    sh(repo, f"{SUBMODULE}; git config core.fsmonitor 'touch ran'; touch -t 200001010000 a lib/a; echo x >src/b")

    def stamps():
        return {path: path.lstat().st_mtime_ns for path in repo.rglob("*")}

    before = stamps()
    assert find(repo) == [("repo", "1 uncommitted change: src/b")]
    assert stamps() == before


def test_a_walk_stops_when_it_has_seen_enough(home, find, monkeypatch):
    monkeypatch.setattr(unsaved, "_ENOUGH", 5)
    write(home / "plain", *"abcdefghi")
    assert find(home / "plain") == [("plain", "over 5 files outside git: a, b, c, ...")]
