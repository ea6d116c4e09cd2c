"""Folders and copies that an earlier release synced go on syncing.

Each release's `folders.json` is the state that it left on both machines after START, a push with `.env` included,
THERE in the copy, and a sync back. The same scripts make the same commits again, since their dates are fixed.
"""

import json
import shutil
from pathlib import Path

import pytest

from acpmux.folders import disk, ledger, places
from tests.folders import kept
from tests.folders.machines import Folder
from tests.formats.saved import RELEASES

DATES = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2026-01-01T00:00:00Z")
START = """git init -q; seq 1 30 >text; echo .env >.gitignore; git add .; git commit -qm one
    echo dirty >>text; echo note >note; echo key >.env"""
THERE = "git commit -qam two; rm note; seq 1 9 >loose"


def put_state(folder, files):
    state = Path(ledger.folder_for(folder.machine.state, str(folder.path)))
    for name, text in files.items():
        (state / name).parent.mkdir(parents=True, exist_ok=True)
        (state / name).write_text(text.replace("@STATE@", str(state)).replace("@HOME@", str(folder.machine.home)))
    for change in state.glob("changes/*"):
        (change / "new").mkdir(exist_ok=True)
    record = json.loads((state / "record.json").read_text())
    record |= {"birth": disk.creation_id(str(folder.path)), "git_birth": disk.git_creation_id(str(folder.path))}
    (state / "record.json").write_text(json.dumps(record))


@pytest.fixture(params=[each for each in RELEASES if (each / "folders.json").exists()], ids=lambda each: each.name)
def synced(request, laptop, cloud, monkeypatch):
    saved = json.loads((request.param / "folders.json").read_text())
    laptop.env |= DATES
    repo = laptop.folder("project", f"{START}; {THERE}")
    monkeypatch.setenv("HOME", str(cloud.home))
    copy = Folder(cloud, places.landing("project", json.loads(saved["cloud"]["record.json"])["id"]))
    shutil.copytree(repo.path, copy.path)
    put_state(repo, saved["laptop"])
    put_state(copy, saved["cloud"])
    return repo, copy


def test_they_merge_from_the_ancestor_that_it_stored(synced, cloud):
    repo, copy = synced
    repo.sh("chmod 600 .env; sed -i.old s/^1$/home/ loose; rm loose.old; git commit -q --allow-empty -m home")
    copy.sh("sed -i.old s/^9$/agent/ loose; rm loose.old; git commit -q --allow-empty -m agent; echo new >.env")
    copy.back(repo)
    assert (repo / "loose").read_text().split() == ["home", *"2345678", "agent"]
    assert ((repo / ".env").read_text(), (repo / ".env").stat().st_mode & 0o777) == ("new\n", 0o600)
    assert repo.push(cloud, chat_folders=[]).path == copy.path
    assert copy.view() == repo.view()
    assert (copy / ".env").stat().st_mode & 0o777 == 0o600


def test_its_last_sync_can_be_undone(synced, laptop):
    repo, _ = synced
    kept.undo(laptop, "back")
    assert repo.sh("git log --format=%s; git status --porcelain") == "one\n M text\n?? note\n"
