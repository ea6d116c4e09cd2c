"""An ignored file goes only to the machines that it was included for, and the receipt names what looks private."""

import os
from pathlib import Path

import pytest

from acpmux.folders.sync import contents
from tests.folders.machines import conflicts
from tests.folders.test_surroundings import alter
from tests.folders.test_travel import left

SECRET = "TOKEN=s3cret\n"


@pytest.fixture
def repo(repo):
    (repo / ".env").write_text(SECRET)
    return repo


def has_secret(machine):
    return any(b"s3cret" in path.read_bytes() for path in machine.home.rglob("*") if path.is_file())


def test_a_file_that_only_the_persons_own_settings_ignore_is_ignored_there_too(repo, laptop, cloud):
    laptop.folder(".config/git", "echo '*.local' >ignore")
    repo.sh("echo s3cret >'my [key].local'")
    copy = repo.push(cloud, includes=["*.local"])
    assert (copy / "my [key].local").exists()
    assert copy.sh("git add -A; git status --porcelain") == ""


def test_it_goes_only_where_it_was_meant_for_and_keeps_going_there(repo, cloud, third):
    copy = repo.push(cloud, includes=[".env"])
    other = repo.push(third)
    assert "--include" in left(other)[".env"]
    copy.push(third)
    other.back(repo)
    other.push(cloud)
    assert not has_secret(third)
    repo.sh("echo home >>.env")
    repo.push(cloud)
    copy.sh("echo box >>.env")
    copy.push(third)
    other.back(repo)
    copy.back(repo)
    assert (repo / ".env").read_text() == SECRET + "home\nbox\n"
    assert not has_secret(third)
    repo.push(third, includes=[".env"])
    assert (other / ".env").read_text() == SECRET + "home\nbox\n"


def test_it_is_withheld_by_a_machine_that_does_not_ignore_it(repo, laptop, cloud, third):
    repo.sh("echo '*.log' >.gitignore; mkdir -p ~/.config/git; echo .env >~/.config/git/ignore")
    other = repo.push(cloud, includes=[".env"]).push(third)
    assert not has_secret(third)
    repo.push(third, includes=[".env"])
    assert (other / ".env").read_text() == SECRET


def test_a_version_that_a_machine_only_heard_of_is_not_taken_for_seen(repo, cloud, third):
    copy = repo.push(cloud, includes=[".env"])
    repo.sh("echo new >>.env")
    repo.push(cloud, token="aborted")
    cloud.undo("aborted")
    repo.push(third).push(cloud)
    copy.back(repo)
    assert (repo / ".env").read_text() == SECRET + "new\n"
    copy.sh("echo other >>.env")
    assert conflicts(copy, repo) == [".env"]


def test_deleting_it_reaches_the_machine_that_has_it(repo, cloud, third):
    copy = repo.push(cloud, includes=[".env"])
    repo.push(third)
    repo.sh("rm .env")
    repo.push(cloud)
    assert not (copy / ".env").exists()


def test_a_third_machine_cannot_ask_for_it_by_its_id(repo, laptop, cloud, third, monkeypatch):
    repo.push(cloud, includes=[".env"])
    asking = f"""
from acpmux.folders.sync.peer_source import PeerSource
fetch = PeerSource.fetch
PeerSource.fetch = lambda self, blobs, wanted, *rest: fetch(self, blobs, [*wanted, {contents.id_of(SECRET.encode())!r}])
"""
    alter(monkeypatch, laptop, "")
    alter(monkeypatch, third, asking)
    repo.push(third)
    assert not has_secret(third)


def test_worktreeinclude_holds_everywhere_even_if_it_is_ignored(repo, cloud, third):
    repo.sh("echo .env >.worktreeinclude; echo .worktreeinclude >>.gitignore")
    other = repo.push(cloud).push(third)
    other.sh("echo far >>.env")
    other.back(repo)
    assert (repo / ".env").read_text() == SECRET + "far\n"


def test_an_include_that_names_no_machine_goes_on_only_to_those_that_have_it(repo, laptop, cloud, third):
    copy = repo.push(cloud, includes=[".env"])
    for machine in (laptop, cloud):  # release 0.1.0 had only the snapshots
        os.unlink(next(Path(machine.state).glob("places/*/includes.json")))
    repo.push(third)
    copy.push(third)
    copy.sh("echo box >>.env")
    copy.back(repo)
    assert (repo / ".env").read_text() == SECRET + "box\n"
    assert not has_secret(third)


def test_untracked_secrets_are_named_when_they_travel_and_hooks_when_they_stay(repo, cloud):
    repo.sh("""echo t >tracked.pem; git add tracked.pem; echo p >server.pem; echo e >.env.example; echo n >tokens.py
        echo exit >.git/hooks/pre-commit""")
    for mode in ("dry", "prepare", "apply"):
        copy = repo.push(cloud, mode=mode)
        assert [warning.partition(": ")[2] for warning in copy.received.warnings] == ["server.pem"]
        assert "hook" in left(copy)[".git/hooks/pre-commit"]
    copy.sh("echo k >src/id_ed25519")
    assert [warning.partition(": ")[2] for warning in copy.back(repo).received.warnings] == ["src/id_ed25519"]


def test_an_ignored_file_that_the_other_side_deleted_is_kept_and_named(repo, cloud):
    repo.sh("echo mine >local")
    copy = repo.push(cloud)
    repo.sh("echo local >>.git/info/exclude")
    copy.sh("rm local")
    assert [row.path for row in copy.back(repo).received.left] == ["local"]
    assert (repo / "local").read_text() == "mine\n"
