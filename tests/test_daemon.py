"""Starting and stopping the daemon, and the environment that it gives to agents."""

import json
import os
import shutil
import signal
import socket
import sqlite3
import stat
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from acpmux.client import AcpmuxError, Client
from acpmux.store.database import Database
from acpmux.testing import agent_command
from acpmux.wire import limits
from tests.mux import ACPMUX, Mux, Wire, wait_for_exit


def test_ten_commands_at_once_over_a_stale_socket_and_lock_start_one_daemon(mux):
    mux.paths.prepare()
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(mux.paths.socket)
    Path(mux.paths.lock).write_text(str(os.getpid()))
    starting = [mux.spawn("daemon", "start", "--json") for _ in range(10)]
    pids = {json.loads(each.communicate()[0])["pid"] for each in starting}
    assert pids == {process.pid for process in mux.processes()} and len(pids) == 1
    assert mux.error("daemon", "run")["reason"] == "daemon.running"


def test_a_daemon_that_starts_with_few_open_files_serves_more_clients_than_that(mux):
    subprocess.run(["sh", "-c", 'ulimit -Sn 64 && exec "$0" daemon start', ACPMUX], env=mux.env, check=True)
    with ExitStack() as stack:
        wires = [stack.enter_context(Wire(mux.paths.socket)) for _ in range(100)]
        assert "result" in wires[-1].call("_acpmux/hello")


def test_an_sqlite_that_is_too_old_is_named_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 7, 17))
    with pytest.raises(AcpmuxError, match=r"needs SQLite 3\.26"):
        Database(str(tmp_path / "store.db"))
    assert list(tmp_path.iterdir()) == []


def test_status_starts_nothing(mux):
    assert mux.error("daemon", "status")["reason"] == "daemon.not_running"
    assert mux.json("daemon", "stop") == {"stopped": False}
    assert mux.json("daemon", "start") == mux.json("daemon", "status")
    assert mux.json("daemon", "status").keys() >= {"pid", "version", "socket"}


def test_a_foreground_daemon_leaves_its_agents_running_when_it_is_terminated(mux):
    running = mux.spawn("daemon", "run")
    assert b"serves" in running.stderr.readline()
    agent = mux.report(mux.new())["pid"]
    running.send_signal(signal.SIGTERM)
    assert running.wait() == 0
    assert mux.report("a")["pid"] == agent


def test_stop_ends_the_agents_even_of_a_killed_daemon(mux):
    mux.new("idle")
    mux.client.submit(mux.new("busy"), "@@sleep@@")
    mux.client.submit("busy", "kept")
    mux.kill_daemon()
    mux.run("daemon", "stop")
    assert all(map(wait_for_exit, mux.processes()))
    assert [(chat["status"], chat["queued"]) for chat in mux.json("ls")["sessions"]] == [("asleep", 0), ("closed", 1)]


def test_a_follower_respects_a_deliberate_stop(mux):
    following = mux.spawn("log", mux.new(), "-f")
    following.stdout.readline()
    mux.run("daemon", "stop")
    assert (following.wait(), b"was stopped" in following.stderr.read()) == (1, True)
    mux.error("daemon", "status")


def test_chats_inherit_neither_a_virtualenv_nor_the_agent_that_started_the_daemon(mux):
    outside = {"ACPMUX_SESSION_ID": "x", "ACPMUX_SOCKET": "/elsewhere", "ACPMUX_CHAT_KEY": "x.y", "CLAUDECODE": "1"}
    outside |= {"VIRTUAL_ENV": "/venv", "PATH": "/venv/bin:/usr/bin:/bin", "KEPT": "a-value-that-is-never-stored"}
    mux.run("daemon", "start", env=outside)
    chat = mux.new_without_shell()
    files = [file for file in mux.home.glob("**/*") if file.is_file()]
    assert not any(outside["KEPT"].encode() in file.read_bytes() for file in files)
    env = mux.report("a")["env"]
    assert (chat["spawnedBy"], chat["startedBy"]) == (None, None)
    assert env.keys().isdisjoint({"CLAUDECODE", "VIRTUAL_ENV"})
    assert env["PATH"] == f"{mux.paths.bin}:/usr/bin:/bin"
    assert (env["ACPMUX_SESSION_ID"], env["ACPMUX_SOCKET"]) == (chat["sessionId"], mux.paths.socket)
    assert env["KEPT"] == outside["KEPT"]


def test_restart_takes_the_present_environment(mux):
    following = mux.spawn("log", mux.new(), "-f")
    following.stdout.readline()
    mux.run("daemon", "restart", env={"FRESH": "1"})
    assert mux.report(mux.new_without_shell("b")["name"])["env"]["FRESH"] == "1"


def test_with_a_bare_path_the_agent_is_found_through_the_login_shell(mux):
    (tools := mux.root / "home/tools").mkdir()
    (tools / "goose").write_text(f"#!/bin/sh\nexec {' '.join(agent_command())}\n")
    (tools / "goose").chmod(0o755)
    (mux.root / "home/.profile").write_text('echo "Welcome"; PATH="$HOME/tools:$PATH"\n')
    assert "goose is not on the daemon's PATH" in mux.error("new", "-m", "goose")["message"]
    mux.run("daemon", "restart", env={"SHELL": "/bin/sh", "SSH_CONNECTION": "1"})
    assert mux.run("run", "-q", "-m", "goose", "--policy", "approve-all", "hello").stdout == "You said: hello\n"


def test_without_a_home_the_platforms_folders_are_used_and_private(mux):
    env = {"ACPMUX_HOME": ""}
    try:
        state = Path(mux.json("daemon", "start", env=env)["home"])
        assert state.is_relative_to(mux.env["HOME"])
        assert Path(mux.json("agents", env=env)["config"]).is_relative_to(mux.env["HOME"])
        assert [stat.S_IMODE(path.stat().st_mode) for path in (state, state / "store.db")] == [0o700, 0o600]
    finally:
        mux.run("daemon", "stop", env=env)


def test_a_home_too_long_for_a_socket_works(mux):
    (root := mux.root / ("long " * 30)).mkdir()
    with closing(Mux(root)) as other:
        assert other.run("run", "-q", "@@run acpmux info @ | head -1@@").stdout.split() == ["name", "scripted-1"]


def test_a_newer_or_damaged_store_is_refused_untouched(mux):
    with closing(sqlite3.connect(mux.paths.store)) as newer:
        newer.execute("PRAGMA user_version = 999")
    for content, reason in [(Path(mux.paths.store).read_bytes(), "store.too_new"), (b"x" * 4096, "store.damaged")]:
        Path(mux.paths.store).write_bytes(content)
        assert mux.error("ls")["reason"] == reason
        assert Path(mux.paths.store).read_bytes() == content


@pytest.mark.faults
def test_a_client_that_stops_reading_fifty_megabytes_costs_nothing_and_misses_nothing(mux):
    mux.say(mux.new(), "@@big 50000@@" * 100)
    before = mux.daemon().memory_info().rss
    with Wire(mux.paths.socket) as stalled:
        stalled.call("_acpmux/hello")
        stalled.call("_acpmux/attach", sessionId="a", since=0)
        assert len(mux.say("a", "@@big 50000@@" * 1000)) == 50_000_000
        with mux.client.attach("a", tail=1000) as tail:
            assert 0 < len(json.dumps(list(tail.past()))) < 2 << 20
        assert mux.daemon().memory_info().rss - before < 10 << 20
        last, seen = mux.client.info("a")["lastSeq"], []
        while len(seen) < last:
            seen += [event["seq"] for event in stalled.read()["params"]["events"]]
    assert seen == list(range(1, last + 1))


@pytest.mark.faults
def test_the_queue_has_a_limit(mux):
    mux.client.submit(mux.new(), "@@sleep@@")
    for _ in range(limits.QUEUED_PROMPTS):
        mux.client.submit("a", "x")
    with mux.capped():
        assert mux.error("send", "a", "x")["reason"] == "limit.queue"


def test_a_removed_chats_log_is_deleted(mux):
    mux.say(mux.new(), "@@flood 12000@@")
    mux.client.remove("a")
    with closing(sqlite3.connect(mux.paths.store)) as store:
        while store.execute("SELECT count(*) FROM removed_chats").fetchone() != (0,):
            mux.client.chats()
        for table in ("events", "prompts", "outbox", "progress"):
            assert store.execute(f"SELECT count(*) FROM {table}").fetchone() == (0,)


def test_a_client_told_not_to_start_one_does_not(mux):
    with pytest.raises(AcpmuxError, match="not running"):
        Client(start=False).chats()


def test_a_full_disk_refuses_clearly_loses_nothing_and_recovers(tmp_path):
    own_mounts = ["unshare", "--mount", "--map-root-user"]
    if not shutil.which("unshare") or subprocess.run([*own_mounts, "true"]).returncode:
        pytest.skip("a small disk needs unshare and user namespaces")
    mount = 'mount -t tmpfs -o size=8m tmpfs "$0" && exec "$@"'
    scenario = [sys.executable, "-m", "tests.full_disk", tmp_path]
    done = subprocess.run([*own_mounts, "sh", "-c", mount, tmp_path, *scenario], cwd=Path(__file__).parents[1])
    assert done.returncode == 0
