"""Senders that lie, disks that fold or fill, and workers that die. A worker is altered by code run before it starts."""

import asyncio
import socket
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from acpmux.folders.worker import pool
from acpmux.wire.errors import AcpmuxError
from tests.folders.machines import outcomes, receiving, sending

START = """
import os, signal
exec(os.environ.get("FAULT", ""))
from acpmux.folders.worker.__main__ import main
main()
"""


@pytest.fixture(autouse=True)
def alterable(monkeypatch):
    monkeypatch.setattr(pool, "COMMAND", (sys.executable, "-P", "-c", START))


def lie(statement):
    return f"""
from acpmux.folders.sync.scan import Scan
def alter(scan, _):
    said = scan.snapshot
    entry = said["files"]["text"]
    {statement}
Scan.note_hidden = alter
"""


def at_call(name, number, statement):
    """Runs just before that call of an os function, counting from the start of an apply."""
    return f"""
from acpmux.folders.sync import apply
real, run, calls = os.{name}, apply._run, []
def counted(*arguments, **options):
    calls.append(1)
    if len(calls) == {number}:
        {statement}
    return real(*arguments, **options)
def start(*arguments, **options):
    os.{name} = counted
    run(*arguments, **options)
apply._run = start
"""


@pytest.mark.parametrize(
    "statement",
    [
        'said["files"]["../escaped"] = entry',
        'said["files"][os.environ["HOME"] + "/escaped"] = entry',
        'said["files"]["src/.GIT/hooks/post-commit"] = entry',
        'said["files"] |= {"link": "120000" + entry[6:], "link/escaped": entry}',
        'said["index:"][".g\\u200cit/config"] = entry',
        'said["head:"]["hooks/post-commit"] = "evil"',
        'said["refs:"]["refs/../hooks/post-commit"] = entry[7:]',
        'said["config:"]["core.fsmonitor"] = "evil"',
    ],
)
def test_a_hostile_manifest_is_refused(repo, laptop, cloud, statement):
    laptop.env["FAULT"] = lie(statement)
    assert repo.refusal(cloud).reason == "sync.refused"
    assert not (cloud.home / "work").exists()
    assert not list(cloud.home.parent.rglob("escaped"))


@pytest.mark.parametrize(
    "statement", ['said["files"]["text/x"] = entry', 'said["files"]["src"] = entry', 'said["folders"]["text/x"] = ""']
)
def test_a_later_manifest_that_passes_through_a_file_is_refused(repo, laptop, cloud, statement):
    repo.push(cloud)
    laptop.env["FAULT"] = lie(statement)
    assert "passes through" in repo.refusal(cloud).message


@pytest.mark.parametrize("name", ["..", ".git"])
def test_a_hostile_pack_is_refused(repo, laptop, cloud, third, name):
    copy = repo.push(cloud)
    copy.sh(f"""inner=$(printf '100644 blob %s\\tconfig\\n' $(git rev-parse :text) | git mktree)
        git branch bad $(git commit-tree -m bad $(printf '040000 tree %s\\t{name}\\n' $inner | git mktree))""")
    before = repo.files(with_git=True)
    assert copy.refusal(laptop, own_person=True).reason == "sync.refused"
    assert repo.files(with_git=True) == before
    assert copy.refusal(third).reason == "sync.refused"


def test_nothing_is_written_through_a_link_that_stays_behind(repo, laptop, cloud):
    copy = repo.push(cloud)
    repo.sh("mkdir ../outside; ln -s ../outside out.log")
    copy.sh("mkdir out.log; echo x >out.log/x; git add -f out.log/x")
    assert copy.refusal(laptop, own_person=True).details["paths"] == ["out.log"]
    assert not list((laptop.home / "outside").iterdir())


def test_names_that_the_disk_would_merge_are_named_first(repo, cloud):
    twins = ["Text", "caf\u00e9", "cafe\u0301"]
    for name in twins:
        (repo / name).write_text(name)
    cloud.env["FAULT"] = "from acpmux.folders import disk; disk.folding = lambda _: (True, True)"
    error = repo.refusal(cloud)
    assert (error.reason, error.details["paths"]) == ("sync.refused", sorted([*twins, "text"]))
    assert not (cloud.home / "work").exists()


def test_too_little_space_is_found_before_the_bulk(repo, laptop, cloud):
    laptop.env["FAULT"] = lie("scan.size = 1 << 60")
    assert repo.refusal(cloud).reason == "sync.no_space"
    assert not list(cloud.home.rglob("*.pack"))


@pytest.fixture
def copy(repo, cloud):
    copy = repo.push(cloud)
    copy.sh("echo b2 >src/b; git rm -q src/c; git commit -qam there; echo n >new; echo t >>text")
    return copy


@pytest.mark.parametrize(("call", "number"), [("rename", 2), ("link", 2), ("unlink", 1), ("replace", 2)])
def test_the_next_job_finishes_an_apply_that_was_killed(repo, laptop, cloud, copy, call, number):
    before = repo.view()
    laptop.env["FAULT"] = at_call(call, number, "os.kill(os.getpid(), signal.SIGKILL)")
    sent, received = outcomes(copy, laptop, own_person=True, token="t")
    assert (sent.reason, sent.retryable, received.reason) == ("sync.cut", True, "sync.failed")
    assert repo.view() not in (before, copy.view())
    del laptop.env["FAULT"]
    if call == "link":
        laptop.undo("t")
        assert repo.view() == before
    else:
        assert repo.push(cloud).received.changed == 0
        assert repo.view() == copy.view()
    repo.sh("git commit -q --allow-empty -m 'no lock is left'")


def test_an_edit_during_the_apply_is_kept_and_the_rest_restored(repo, laptop, copy):
    files, view = repo.files(), repo.sh("git for-each-ref; git ls-files -s")
    laptop.env["FAULT"] = at_call("rename", 3, "open(arguments[0], 'w').write('typed just now')")
    error = copy.refusal(laptop, own_person=True)
    assert (error.reason, error.details["paths"]) == ("sync_conflict", ["text"])
    assert repo.files() == files | {"text": (False, b"typed just now")}
    assert repo.sh("git for-each-ref; git ls-files -s") == view


@pytest.mark.parametrize("side", ["sender", "receiver"])
def test_a_file_that_is_written_just_as_it_is_to_be_merged_is_no_conflict(repo, laptop, cloud, copy, side):
    repo.sh("sed -i 1s/1/first/ text")
    folder, line = (copy, "t") if side == "sender" else (repo, "first")
    folder.machine.env["FAULT"] = f"""
from acpmux.folders.sync.scan import Scan
def scan_and_edit(*arguments, run=Scan.run):
    scan = run(*arguments)
    os.system("sed -i '/^{line}/s/$/!/' {folder.path}/text")
    return scan
Scan.run = scan_and_edit
"""
    copy.back(repo, mode="prepare")
    error = copy.refusal(laptop, own_person=True)
    assert (error.reason, error.retryable) == ("sync.failed", True) and error.message.endswith(": text")
    del folder.machine.env["FAULT"]
    copy.back(repo)
    assert {"first", "t", f"{line}!!"} - {line} <= set((repo / "text").read_text().split())


def test_a_git_at_work_stops_the_apply_and_nothing_changes(repo, laptop, copy):
    before = repo.view()
    (repo / ".git/index.lock").touch()
    assert "index.lock" in copy.refusal(laptop, own_person=True).message
    assert repo.view() == before


def test_cancelling_waits_for_the_apply(repo, laptop, copy):
    async def cancel_while_applying():
        near, far = socket.socketpair()
        sender = asyncio.create_task(sending(copy, near))
        receiver = asyncio.create_task(
            receiving(laptop, far, own_person=True, on_progress=lambda now: now.doing == "held" and receiver.cancel())
        )
        with suppress(asyncio.CancelledError):
            await receiver
        await asyncio.gather(sender, return_exceptions=True)
        return receiver.cancelled()

    # It waits, in the middle, until the request to end has come.
    hold = "apply.progress.doing = 'held'; signal.sigwait({signal.SIGTERM}); signal.raise_signal(signal.SIGTERM)"
    laptop.env["FAULT"] = at_call("rename", 2, hold)
    assert asyncio.run(cancel_while_applying())
    assert repo.view() == copy.view()


def test_with_the_state_on_another_disk_staging_stays_out_of_sight(repo, laptop, cloud):
    apart = "from acpmux.folders import disk; disk.can_rename = lambda *_: False"
    laptop.env["FAULT"] = cloud.env["FAULT"] = apart
    copy = repo.push(cloud)
    assert list((cloud.home / "work").iterdir()) == [copy.path]
    before = repo.view()
    copy.sh("echo x >>text")
    copy.back(repo, token="t")
    assert repo.git_view() == copy.git_view()
    assert repo.push(cloud, mode="dry").received.changed == 0
    laptop.undo("t")
    assert repo.view() == before


@pytest.mark.parametrize("is_undo", [False, True])
def test_work_in_a_new_repository_outlasts_a_job_that_was_killed(repo, laptop, cloud, copy, is_undo):
    copy.sh("git reset -q --hard HEAD~; git commit -q --allow-empty -m top; git clone -q . sub")
    kill = "lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)"
    if is_undo:
        copy.back(repo, token="t")
        laptop.env["FAULT"] = f"from acpmux.folders.sync import apply; apply._run = {kill}"
        with pytest.raises(AcpmuxError):
            laptop.undo("t")
    else:
        laptop.env["FAULT"] = f"""
from acpmux.folders.sync import apply
apply._run = lambda *given, run=apply._run, **options: ({kill})(run(*given, **options))
"""
        outcomes(copy, laptop, own_person=True)
    del laptop.env["FAULT"]
    repo.sh("git -C sub commit -q --allow-empty -m mine")
    if not is_undo:
        repo.sh("git commit -q --allow-empty -m 'so that it cannot be finished'")
    outcomes(repo, cloud)
    assert repo.sh("git --git-dir=sub/.git log -1 --format=%s") == "mine\n"


def test_a_new_repository_with_no_work_goes_when_its_sync_fails(repo, laptop, copy):
    copy.sh("git clone -q . sub")
    (repo / ".git/index.lock").touch()
    copy.refusal(laptop, own_person=True)
    assert not (repo / "sub").exists()


def test_what_a_killed_undo_took_out_outlasts_the_next_sync(repo, laptop, cloud, copy):
    copy.back(repo, token="t", alone=True)
    laptop.env["FAULT"] = at_call("rename", 2, "os.kill(os.getpid(), signal.SIGKILL)")
    with pytest.raises(AcpmuxError):
        laptop.undo("t")
    del laptop.env["FAULT"]
    repo.sh("echo later >other")
    repo.push(cloud)
    assert b"n\n" in [path.read_bytes() for path in laptop.home.glob("state/kept/*/files/new")]


def test_what_an_undo_keeps_outlasts_a_copy_on_another_disk(repo, cloud):
    cloud.env["FAULT"] = "from acpmux.folders import disk; disk.can_rename = lambda *_: False"
    repo.push(cloud, token="first", alone=True)
    repo.sh("echo mine >notes")
    repo.push(cloud, token="second", alone=True)
    (rescued,) = cloud.undo("second").rescued
    cloud.undo("first")
    assert Path(rescued, "files/notes").read_text() == "mine\n"
