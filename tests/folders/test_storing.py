"""What a machine keeps between syncs: snapshots, and the cache that saves reading files again."""

import json
import marshal
import os
from pathlib import Path

import pytest

from acpmux.folders import ancestry, snapshot
from acpmux.folders.ledger import Ledger, folder_for
from acpmux.folders.sync import contents


@pytest.fixture
def ledger(tmp_path):
    return Ledger(str(tmp_path / "state"), str(tmp_path))


def send(ledger, files):
    """Keeps a snapshot as a sender does, and gives it with its file."""
    sent = snapshot.empty() | {"files": files}
    ledger.keep(digest := snapshot.digest(sent), sent)
    ledger.save({**ledger.record, "ancestors": ancestry.after_sending(ledger.record["ancestors"], "here", digest)})
    ledger.sweep_snapshots()
    return sent, Path(ledger.folder, "snapshots", digest)


def many(blob):
    return {f"file{number}": f"100644 {blob:040}" for number in range(2000)}


def reopened(ledger):
    return Ledger(ledger.state, ledger.root)


def test_a_small_change_is_stored_small_and_outlives_sweeps(ledger):
    whole = send(ledger, many(0))[1].stat().st_size
    for number in range(20):
        files = many(0) | {"new": f"100644 {number:040}"}
        del files[f"file{number}"]
        sent, file = send(reopened(ledger), files)
        assert file.stat().st_size < whole / 100
        assert reopened(ledger).latest() == [sent]
    assert len(ledger.digests()) < 12


def test_a_large_change_needs_no_older_snapshot(ledger):
    first = send(ledger, many(0))[1]
    sent, _ = send(ledger, many(1))
    first.unlink()
    assert reopened(ledger).latest() == [sent]


def test_a_snapshot_whose_base_is_gone_is_stored_again(ledger):
    first = send(ledger, many(0))[1]
    sent, _ = send(ledger, {**many(0), "new": f"100644 {1:040}"})
    first.unlink()
    assert (reopened(ledger).digests(), reopened(ledger).latest()) == ([], [])
    send(reopened(ledger), sent["files"])
    assert reopened(ledger).latest() == [sent]


def test_a_folder_that_version_1_stored_syncs_and_undoes(repo, cloud):
    copy = repo.push(cloud, token="first")
    for folder in (repo, copy):
        place = Path(folder_for(folder.machine.state, str(folder.path)))
        record = json.loads((place / "record.json").read_text())
        (place / "record.json").write_text(json.dumps(record | {"version": 1}))
        (place / "stats").write_bytes(marshal.dumps({"text": (1, "stale"), "src/b": (2, "stale")}))
        assert all(file.read_text().startswith('{"files":') for file in (place / "snapshots").iterdir())
    repo.sh("echo more >>text")
    assert repo.push(cloud, token="second").received.changed == 1
    cloud.undo("second")
    cloud.undo("first")
    assert not copy.path.exists()


@pytest.mark.parametrize(
    "script",
    [
        "cp -p src/b ../old; echo x >src/b; touch -r ../old src/b",
        "chmod +x src/b",
        "rm src/c",
        "git mv src/c src/d",
        "mv src/b ../b; mv src/c src/b; mv ../b src/c",
        "rm src/b; ln -s c src/b",
        "rm src/b; mkdir src/b; echo x >src/b/x",
        "echo new >src/new",
    ],
)
def test_a_change_is_seen_in_a_folder_that_the_cache_knows(repo, cloud, monkeypatch, script):
    copy = repo.push(cloud)
    remember(repo, monkeypatch)
    repo.sh(script)
    repo.push(cloud)
    assert copy.view() == repo.view()


def test_a_file_that_the_cache_knows_stays_behind_once_it_is_ignored(repo, cloud, monkeypatch):
    remember(repo, monkeypatch)
    repo.sh("git rm -q --cached src/b; echo src/b >>.gitignore")
    assert not (repo.push(cloud) / "src/b").exists()


def remember(repo, monkeypatch):
    """Fills the cache, which would otherwise pass over files as young as a test's."""
    monkeypatch.setattr(contents, "is_settled", lambda *_: True)
    place = folder_for(repo.machine.state, root := str(repo.path))
    Path(place, "stats").unlink(missing_ok=True)
    cache = contents.Cache(place)
    cache.save({path: cache.entry(root, path, os.lstat(repo / path)) for path in repo.files()})


@pytest.mark.parametrize("is_swept", [False, True])
def test_an_index_that_an_ancestor_stands_for_is_read_again_when_needed(repo, cloud, is_swept):
    copy = repo.push(cloud)
    for number in range(12 if is_swept else 2):
        repo.sh(f"echo {number} >text")
        assert repo.push(cloud).received.changed == 1
    repo.sh("git add text")
    repo.push(cloud)
    assert copy.view() == repo.view()
