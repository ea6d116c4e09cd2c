"""A chat is on another machine, both sides work with git, and the folder comes back."""

import pytest

from tests.folders.machines import Folder, conflicts

COMMIT_A = "echo a >a; git add a; git commit -qm home"
COMMIT_Z = "echo z >z; git add z; git commit -qm agent"


def line(number, text, file="text"):
    return f"sed -i.old 's/^{number}$/{text}/' {file}; rm {file}.old"


def status(folder):
    return folder.sh("git status --porcelain").splitlines()


def subjects(folder, options=""):
    return folder.sh(f"git log --format=%s {options}").splitlines()


def refusal(copy, repo, **options):
    before = repo.view()
    error = copy.refusal(repo.machine, own_person=True, **options)
    assert (error.reason, repo.view()) == ("sync_conflict", before)
    assert ".git/" not in error.message
    return error


def assert_in_step(repo, copy):
    """Every later sync and move works, and finds the same copy."""
    assert repo.push(copy.machine, chat_folders=[]).path == copy.path
    assert copy.back(repo).received.changed == 0
    assert repo.push(copy.machine, alone=True).received.changed == 0
    assert copy.files() == repo.files()
    assert copy.sh("git rev-parse HEAD; git status --porcelain") == repo.sh(
        "git rev-parse HEAD; git status --porcelain"
    )


def test_commits_on_both_sides_are_joined_by_a_merge(repo, cloud):
    copy = repo.push(cloud)
    repo.sh(f"{line(2, 'home')}; git commit -qam home; {line(15, 'dirty')}")
    copy.sh(f"{line(29, 'agent')}; git commit -qam agent")
    before = repo.files(with_git=True)
    [planned] = copy.back(repo, mode="dry").received.merged
    assert "main had new commits on both machines" in planned
    assert repo.files(with_git=True) == before

    assert copy.back(repo).received.merged == [planned]
    assert subjects(repo, "--no-walk=unsorted HEAD^1 HEAD^2") == ["home", "agent"]
    assert {"home", "agent", "dirty"} <= set((repo / "text").read_text().split())
    assert status(repo) == [" M text"]
    repo.sh("git fsck --no-dangling")
    assert_in_step(repo, copy)


@pytest.mark.parametrize(("pushed", "history"), [(False, ["agent", "home", "one"]), (True, None)])
def test_pull_rebase_rebases_the_arriving_commits_unless_a_remote_has_them(repo, cloud, pushed, history):
    repo.sh("git config pull.rebase true; git init -q --bare ../origin; git remote add origin $PWD/../origin")
    copy = repo.push(cloud)
    repo.sh(COMMIT_A)
    copy.sh(f"{COMMIT_Z}; echo dirty >>z")
    copy.sh("git push -q origin main:review" if pushed else "")
    [told] = copy.back(repo).received.merged
    assert ("rebased" in told, subjects(repo, "--merges") == []) == (not pushed, not pushed)
    assert pushed or subjects(repo) == history
    assert status(repo) == [" M z"]
    assert_in_step(repo, copy)


def test_a_pull_at_home_is_joined_with_the_agents_commits(repo, laptop, cloud):
    repo.sh("git clone -q . ../upstream; git remote add origin $PWD/../upstream")
    copy = repo.push(cloud)
    Folder(laptop, laptop.home / "upstream").sh(COMMIT_A)
    repo.sh("git pull -q origin main")
    copy.sh(COMMIT_Z)
    copy.back(repo)
    assert (set(subjects(repo, "--no-merges")), status(repo)) == ({"one", "home", "agent"}, [])


def test_a_machine_with_no_git_identity_still_joins_commits(repo, cloud):
    copy = repo.push(cloud)
    copy.sh(COMMIT_Z)
    (cloud.home / ".gitconfig").write_text("[commit]\ngpgsign=true\n")
    repo.sh(COMMIT_A)
    repo.push(cloud)
    assert copy.sh("git log -1 --merges --format=%ae") == "t@example.com\n"


@pytest.mark.parametrize(
    ("home", "agent", "branch", "expected"),
    [
        pytest.param("echo a >src/b; git add src/b", COMMIT_Z, "main", ["M  src/b"], id="staged"),
        pytest.param("echo n >note", f"git switch -qc new; {COMMIT_Z}", "new", ["?? note"], id="note"),
        pytest.param("echo 2 >.DS_Store", "git switch -qc new", "new", ["?? .DS_Store"], id="DS_Store"),
        pytest.param(COMMIT_A, f"git switch -qc new; {COMMIT_Z}", "new", [], id="commit stays on its branch"),
        pytest.param("git switch -qc mine", "echo e >>text", "mine", [" M text"], id="edit over a switch"),
        pytest.param("echo a >a; git add -N a", "echo z >z; git add z", "main", [" A a", "A  z"], id="both stage"),
    ],
)
def test_uncommitted_work_stays_as_it_was(repo, cloud, home, agent, branch, expected):
    repo.sh("echo 1 >.DS_Store" if "DS_Store" in home else "")
    copy = repo.push(cloud)
    repo.sh(home)
    copy.sh(agent)
    copy.back(repo)
    assert (repo.sh("git branch --show-current").strip(), status(repo)) == (branch, expected)
    assert_in_step(repo, copy)


@pytest.mark.parametrize("rename", ["git mv text words; git commit -qam agent", "git mv text words", "mv text words"])
@pytest.mark.parametrize("home_renames", [False, True])
def test_an_edit_follows_a_rename(repo, cloud, rename, home_renames):
    copy = repo.push(cloud)
    editor, renamer = (copy, repo) if home_renames else (repo, copy)
    editor.sh(f"{line(2, 'edited')}; git add text")
    renamer.sh(f"{line(29, 'too')}; {rename}")
    copy.back(repo)
    assert {"edited", "too"} <= set((repo / "words").read_text().split())
    assert not (repo / "text").exists()
    if "git" in rename:
        assert "edited" in repo.sh("git show :words")


def test_an_edit_follows_a_rename_outside_git(laptop, cloud):
    plain = laptop.folder("plain", "seq 1 30 >text")
    copy = plain.push(cloud)
    plain.sh(line(2, "edited"))
    copy.sh("mkdir in; mv text in/words")
    copy.back(plain)
    assert list(plain.files()) == ["in/words"]
    assert "edited" in (plain / "in/words").read_text()


@pytest.mark.parametrize("discard", ["git stash -qu", "git reset -q --hard; git clean -qfd", line("left", "2")])
@pytest.mark.parametrize("eol", ["lf", "crlf"])
def test_work_that_the_agent_committed_is_in_the_files_although_it_was_discarded_at_home(repo, cloud, discard, eol):
    repo.sh(f"echo 'text text eol={eol}' >.gitattributes; git add .; git commit -qm eol; rm text; git checkout text")
    (repo / "text").write_bytes((repo / "text").read_bytes().replace(b"\n2", b"\nleft", 1).replace(b"29", b"too"))
    repo.sh("echo new >new")
    copy = repo.push(cloud)
    repo.sh(discard.replace("$/", "/"))
    copy.sh("git add -A; git commit -qm agent")
    copy.back(repo)
    assert (repo.files(), status(repo)) == (copy.files(), [])


def test_work_that_the_agent_went_on_with_comes_back_whole_although_it_was_discarded_at_home(repo, cloud):
    repo.sh(f"{line(2, 'left')}; echo new >new")
    copy = repo.push(cloud)
    repo.sh("git stash -qu")
    copy.sh(f"{line(29, 'more')}; echo more >>new")
    copy.back(repo)
    assert repo.files() == copy.files()


def test_work_that_was_committed_at_home_stays_in_the_files_of_the_agents_new_branch(repo, cloud):
    repo.sh(f"{line(2, 'left')}; echo new >new")
    copy = repo.push(cloud)
    repo.sh("git add -A; git commit -qm home")
    copy.sh("git switch -qc new")
    copy.back(repo)
    assert (repo.files(), status(repo)) == (copy.files(), status(copy))


def test_an_edit_of_work_that_the_agent_has_committed_stays_an_edit(repo, cloud):
    repo.sh(f"{line(2, 'left')}; echo new >new")
    copy = repo.push(cloud)
    repo.sh(f"{line('left', 'better')}; echo more >>new")
    before = repo.files()
    copy.sh("git add -A; git commit -qm agent")
    copy.back(repo)
    assert (repo.files(), status(repo)) == (before, [" M new", " M text"])


@pytest.mark.parametrize("side", ["home", "agent"])
def test_a_branch_that_is_an_ancestor_fast_forwards_whatever_the_last_sync_was(repo, cloud, side):
    repo.sh(COMMIT_A)
    copy, before = repo.push(cloud), repo.view()
    (repo if side == "home" else copy).sh("git reset -q --hard HEAD~")
    [told] = copy.back(repo).received.merged
    assert "moved main back" in told
    assert repo.view() == before


def test_a_clone_that_was_never_synced_fast_forwards(repo, laptop, cloud):
    clone = laptop.folder("clone", "git clone -q ../project .; echo mine >mine")
    copy = repo.push(cloud)
    copy.sh(f"{COMMIT_Z}; echo e >>text")
    copy.back(repo, into=str(clone.path))
    assert (subjects(clone), status(clone)) == (["agent", "one"], [" M text", "?? mine"])


def test_an_amend_on_one_side_replaces_the_commit(repo, cloud):
    copy = repo.push(cloud)
    copy.sh("echo e >>text; git commit -qa --amend -m amended")
    copy.back(repo)
    assert repo.view() == copy.view()


def test_commits_in_a_submodule_and_on_a_side_branch_are_joined(repo, cloud):
    repo.sh("git branch side; git init -q inner; cd inner; git commit -q --allow-empty -m i; git checkout -q --detach")
    copy = repo.push(cloud)
    for folder, commit in ((repo, COMMIT_A), (copy, COMMIT_Z)):
        folder.sh(f"git switch -q side; {commit}; git switch -q main; cd inner; {commit}")
    assert len(copy.back(repo).received.merged) == 2
    assert repo.sh("git ls-tree --name-only side a z; cd inner; git status -s; ls").split() == ["a", "z", "a", "z"]


def test_a_person_on_another_branch_gets_a_worktree_on_the_chats_branch(repo, cloud):
    copy = repo.push(cloud)
    repo.sh(f"git switch -qc other; {COMMIT_A}")
    copy.sh(COMMIT_Z)
    cause = "This machine has the branch other checked out, but the other machine's work is on the branch main."
    assert refusal(copy, repo).message.startswith(cause)
    beside = copy.back(repo, worktree="fix")
    assert (beside.sh("git branch --show-current"), subjects(beside)) == ("main\n", ["agent", "one"])
    assert subjects(repo) == ["home", "one"]
    assert_in_step(repo, copy)


def test_a_sync_with_no_chat_updates_a_branch_that_is_not_checked_out(repo, cloud):
    copy = repo.push(cloud)
    copy.sh(f"git switch -qc new; {COMMIT_Z}")
    repo.sh(COMMIT_A)
    repo.push(cloud, alone=True)
    assert (subjects(copy), subjects(copy, "main"), status(copy)) == (["agent", "one"], ["home", "one"], [])


def test_a_rebase_in_progress_is_named(repo, cloud):
    copy = repo.push(cloud)
    repo.sh(f"{COMMIT_A}; git -c sequence.editor='sed -i.old s/^pick/edit/' rebase -qi HEAD~")
    copy.sh(COMMIT_Z)
    assert "A rebase is in progress on this machine" in refusal(copy, repo).message
    repo.sh("git rebase --continue")
    copy.back(repo)


def test_a_version_that_is_only_staged_is_not_merged_away(repo, cloud):
    copy = repo.push(cloud)
    repo.sh("echo staged >src/b; git add src/b; echo b >src/b")
    copy.sh("echo agent >src/b; git commit -qam agent")
    assert "A staged version of src/b" in refusal(copy, repo).message


MERGE = "git merge -q acpmux/theirs || true; echo both >src/b; git commit -qam merged"
COMMIT_BOTH = "git commit -qam home; git -C ../project-theirs commit -qam agent"


@pytest.mark.parametrize(
    ("is_committed", "settle"),
    [
        pytest.param(True, MERGE, id="merge"),
        pytest.param(True, MERGE.replace("merge -q", "merge -q --squash"), id="squash"),
        pytest.param(False, f"{COMMIT_BOTH}; {MERGE}", id="commit and merge"),
        pytest.param(False, f"{COMMIT_BOTH}; git merge -q -X ours acpmux/theirs", id="keep ours"),
        pytest.param(False, "echo both >src/b", id="by hand"),
        pytest.param(False, "git worktree remove --force ../project-theirs; echo mine >src/b", id="throw away"),
    ],
)
@pytest.mark.parametrize("first", ["push", "pull"])
def test_once_the_person_has_merged_every_later_sync_works(repo, cloud, is_committed, settle, first):
    copy = repo.push(cloud)
    commit = "git commit -qam work" if is_committed else ""
    repo.sh(f"echo home >src/b; {commit}")
    copy.sh(f"echo agent >src/b; echo also >src/c; {commit}")
    copy.sh("echo loose >loose")
    error = refusal(copy, repo)
    assert error.details["paths"] == ["src/b"]
    both = "main has new commits on both machines, and they change" if is_committed else "Both machines changed"
    assert error.message == f"{both} the same lines of src/b. Nothing changed."
    [steps] = copy.back(repo, worktree="theirs", alone=True).received.warnings
    assert f"`git -C {repo.path} merge acpmux/theirs`" in steps
    assert conflicts(copy, repo) == conflicts(repo, copy) == ["src/b"]

    repo.sh(settle)
    merged = (repo / "src/b").read_text()
    if first == "push":
        repo.push(cloud, alone=True)
    copy.back(repo)
    assert [(repo / name).read_text() for name in ("src/b", "src/c", "loose")] == [merged, "also\n", "loose\n"]
    assert_in_step(repo, copy)


@pytest.mark.parametrize("commit", ["", "git commit -qam work"])
def test_a_look_at_the_worktree_is_no_merge_and_a_merge_keeps_the_lines_that_did_not_clash(repo, cloud, commit):
    copy = repo.push(cloud)
    repo.sh(f"{line(2, 'home')}; {commit}")
    copy.sh(f"{line(2, 'agent')}; {line(29, 'also')}; {commit}")
    copy.back(repo, worktree="look", alone=True)
    repo.sh(f"{line(15, 'elsewhere')}; {commit}")
    assert conflicts(copy, repo) == conflicts(repo, copy) == ["text"]
    repo.sh(f"{line('home', 'both')}; {commit}")
    if commit:  # dropping the agent's commit would drop its other line
        assert conflicts(copy, repo) == ["text"]
    else:
        copy.back(repo)
        assert [each for each in (repo / "text").read_text().split() if each.isalpha()] == ["both", "elsewhere", "also"]


def test_the_original_gets_the_commits_of_a_nested_repository_that_lands_in_a_worktree(repo, cloud):
    repo.sh("git init -q inner; git -C inner commit -q --allow-empty -m one; git add inner; git commit -qm inner")
    copy = repo.push(cloud)
    copy.sh(f"(cd inner; {COMMIT_Z}); git commit -qam bump")
    copy.back(repo, worktree="fix")
    repo.sh(
        "git merge -q acpmux/fix; tip=$(git rev-parse :inner); cd inner; git gc -q --prune=now; git checkout -q $tip"
    )
    assert (repo / "inner/z").exists()


def test_a_second_conflict_gets_a_second_worktree(repo, cloud):
    copy = repo.push(cloud)
    assert [copy.back(repo, worktree="fix").path.name for _ in range(2)] == ["project-fix", "project-fix-2"]


@pytest.mark.parametrize("left_there", [COMMIT_Z, "echo z >z", "echo z >text; git stash -q", "echo agent >src/b"])
def test_a_chat_does_not_land_in_a_copy_with_other_work(repo, cloud, left_there):
    old = repo.push(cloud)
    old.sh(left_there)
    repo.sh("echo home >src/b")
    before = old.view()
    for mode in ("dry", "prepare", "apply"):
        own = repo.push(cloud, chat_folders=[], mode=mode, token="move")
        assert own.path.name == f"{old.path.name}-2"
        assert str(old.path) in own.received.warnings[0]
    assert (own.view(), old.view()) == (repo.view(), before)
    assert own.back(repo).received.changed == 0
    assert repo.push(cloud, chat_folders=[]).path == repo.push(cloud).path == own.path


@pytest.mark.parametrize(
    ("home", "shares"), [(COMMIT_A, True), ("echo home >z", False), ("git switch -qc other", False)]
)
def test_a_chat_shares_the_copy_of_its_neighbours_if_that_merges(repo, cloud, home, shares):
    copy = repo.push(cloud)
    copy.sh(COMMIT_Z)
    repo.sh(home)
    assert (repo.push(cloud, chat_folders=[str(copy / "src")]).path == copy.path) == shares
    assert (copy / "z").read_text() == "z\n"
