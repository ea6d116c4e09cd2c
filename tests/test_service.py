"""The daemon as a service, under a real systemd user manager, and replacing it by another build."""

import json
import os
import plistlib
import socket
import subprocess
import sys
import sysconfig
import time
import venv
from pathlib import Path
from unittest import mock

import psutil
import pytest

from acpmux.client import AcpmuxError
from acpmux.client.connector import Connector
from acpmux.client.service import Launchd
from acpmux.wire import framing, service
from acpmux.wire.home import Home
from tests.mux import ACPMUX, PATIENCE, Mux, Wire, wait_for_exit
from tests.user_manager import UserManager

ODD = "a \"b' %h $X ${Y} \\ é\n;"
SECRET = "never-stored-\udcff"
TURN = "@@say one @@ @@gate gate@@ @@say two@@"


@pytest.fixture
def mux(tmp_path_factory):
    """With a home whose path is hard to quote, and out of reach of the developer's own manager."""
    (root := tmp_path_factory.mktemp("t") / ODD).mkdir()
    mux = Mux(root)
    mux.env["XDG_RUNTIME_DIR"] = str(root)
    with mock.patch.dict(os.environ, mux.env, clear=True):
        try:
            yield mux
        finally:
            mux.close()


@pytest.fixture
def manager(mux):
    manager = UserManager(mux)
    try:
        manager.boot()
        mux.env |= manager.env
        with mock.patch("tests.mux.ACPMUX", str(manager.acpmux)), mock.patch.dict(os.environ, manager.env):
            yield manager
    finally:
        manager.close()


def begin_turn(mux):
    mux.client.submit(mux.new(), TURN)
    mux.until("a", "agent_message_chunk")


def assert_turn_ends_whole(mux):
    mux.open_gate()
    mux.settle()
    assert [(turn["status"], turn["reply"]) for turn in mux.client.history("a")] == [("completed", "one two")]


def until_serving(home):
    """Every client would start a daemon itself, and one that is not there yet sends no event."""
    deadline = time.monotonic() + PATIENCE
    with socket.socket(socket.AF_UNIX) as probe:
        while probe.connect_ex(home.socket):
            assert time.monotonic() < deadline, Path(home.log).read_text()
            time.sleep(0.02)


def restart_from_another_build(mux):
    """Gives the new daemon, and the Python of that build."""
    venv.create(folder := mux.root / "other build", symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "here.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")
    command = [python := str(folder / "bin/python"), "-m", "acpmux", "daemon", "restart", "--keep-env", "--json"]
    done = subprocess.run(command, env=mux.env | {"UPDATER": "1"}, stdout=subprocess.PIPE, check=True)
    return psutil.Process(json.loads(done.stdout)["pid"]), python


def assert_kept_environment(mux, chat):
    env = mux.report(mux.new_without_shell(chat)["name"])["env"]
    assert (env.get("KEPT"), env.get("UPDATER"), env["ACPMUX_HOME"]) == (SECRET, None, str(mux.home))
    assert not any(b"never-stored" in file.read_bytes() for file in mux.home.glob("*.service"))


def test_install_moves_a_running_daemon_and_a_crash_leaves_the_turn_whole(mux, manager):
    before = mux.json("daemon", "start", env={"KEPT": SECRET})["pid"]
    begin_turn(mux)
    assert service.state(mux.paths) == "available"
    done = mux.json("daemon", "install", env={"XDG_RUNTIME_DIR": "", "UPDATER": "1"})
    assert service.state(mux.paths) == "installed"
    assert before != done["pid"] == int(manager.show(done["name"], "MainPID"))
    assert (done["agentsOutside"], done["unattended"]) == (["a"], False)
    assert done["warning"].endswith("sudo loginctl enable-linger root")
    assert_kept_environment(mux, "b")

    mux.client.submit("b", TURN)
    mux.until("b", "agent_message_chunk", "one ")
    mux.kill_daemon()
    manager.until(done["name"], "NRestarts", "1")
    until_serving(mux.paths)
    assert done["pid"] != mux.daemon().pid == int(manager.show(done["name"], "MainPID"))
    assert manager.show(done["name"], "NRestarts") == "1"  # a client's start would have cleared it
    assert_turn_ends_whole(mux)
    assert mux.client.history("b")[-1]["reply"] == "one two"
    again = mux.run("daemon", "install").stdout
    assert "started them: a. " in again and "enable-linger" in again


def test_it_starts_at_boot_stays_stopped_and_starts_on_demand_in_the_service(mux, manager):
    name = mux.json("daemon", "install")["name"]
    mux.say(mux.new(), "before")
    manager.power_off()
    manager.boot()
    until_serving(mux.paths)
    assert mux.daemon().pid == int(manager.show(name, "MainPID"))
    assert mux.say("a", "after") == "You said: after"

    mux.run("daemon", "stop")
    manager.until(name, "SubState", "dead")  # a restart that is due shows as auto-restart
    assert mux.error("daemon", "status")["reason"] == "daemon.not_running"

    assert mux.json("daemon", "start", env={"KEPT": SECRET})["pid"] == int(manager.show(name, "MainPID"))
    assert_kept_environment(mux, "b")
    assert mux.json("daemon", "restart", env={"FRESH": "1"})["pid"] == int(manager.show(name, "MainPID"))
    assert mux.report(mux.new_without_shell("c")["name"])["env"].keys() & {"FRESH", "KEPT"} == {"FRESH"}


def test_another_build_takes_the_service_over_and_uninstall_spares_the_agents(mux, manager):
    name = mux.json("daemon", "install", env={"KEPT": SECRET})["name"]
    begin_turn(mux)
    daemon, python = restart_from_another_build(mux)
    assert (daemon.pid, daemon.cmdline()[0]) == (int(manager.show(name, "MainPID")), python)

    assert mux.json("daemon", "uninstall") == {"removed": True}
    assert (service.state(mux.paths), manager.show(name, "LoadState")) == ("available", "not-found")
    assert list(mux.root.rglob("*.service")) == []
    assert_turn_ends_whole(mux)
    assert_kept_environment(mux, "b")
    assert mux.json("daemon", "uninstall") == {"removed": False}
    mux.run("daemon", "stop")


def test_the_platforms_folders_get_a_service_of_their_own(mux, manager):
    env = {"ACPMUX_HOME": "", "XDG_STATE_HOME": str(mux.root / "state"), "XDG_CONFIG_HOME": str(mux.root / "config")}
    done = mux.json("daemon", "install", env=env)
    assert done["name"] != service.name(mux.paths) and service.state(mux.paths) == "available"
    assert mux.json("daemon", "status", env=env)["pid"] == int(manager.show(done["name"], "MainPID"))
    assert Path(mux.json("agents", env=env)["config"]).is_relative_to(env["XDG_CONFIG_HOME"])
    mux.run("daemon", "stop", env=env)
    with mock.patch.dict(os.environ, env):
        os.rmdir(Home().sockets)


def test_a_service_that_cannot_start_says_why_and_stop_ends_its_retries(mux, manager):
    done = mux.json("daemon", "install")
    mux.run("daemon", "stop")
    Path(mux.paths.store).write_bytes(b"x" * 4096)
    for file in mux.home.glob("store.db-*"):
        file.unlink()
    assert mux.error("ls")["reason"] == "store.damaged"
    mux.run("daemon", "stop")
    assert manager.show(done["name"], "SubState") in ("dead", "failed")
    manager.run("systemctl", "--user", "disable", f"{done['name']}.service")
    assert "daemon uninstall" in mux.error("ls")["message"]
    assert mux.error("daemon", "install")["reason"] == "store.damaged"
    assert list(mux.root.rglob("*.service")) == []


def test_an_agent_may_not_install_it_or_read_the_environment(mux, manager):
    mux.new()
    for command in ("install", "restart --keep-env"):
        for disguise in ("", "env -u ACPMUX_SESSION_ID -u ACPMUX_CHAT_KEY"):
            reply = mux.say("a", f"@@run {disguise} {ACPMUX} --json daemon {command}@@")
            assert json.loads(reply)["error"]["reason"] == "caller.refused"
    assert service.state(mux.paths) == "available"


def test_with_no_manager_install_says_so_and_changes_nothing(mux):
    before = set(mux.root.rglob("*"))
    if service.state(mux.paths) != "unavailable":
        pytest.skip("launchd cannot be hidden")
    assert mux.error("daemon", "install")["reason"] == "service.unavailable"
    assert (set(mux.root.rglob("*")), mux.processes()) == (before, [])


def test_with_no_service_another_build_takes_over_with_the_old_environment(mux):
    old = psutil.Process(mux.json("daemon", "restart", "--keep-env", env={"KEPT": SECRET})["pid"])
    begin_turn(mux)
    daemon, python = restart_from_another_build(mux)
    assert wait_for_exit(old) and daemon.cmdline()[0] == python != sys.executable
    assert_turn_ends_whole(mux)
    assert_kept_environment(mux, "b")
    assert mux.error("daemon", "stop", "--keep-env", code=2)["reason"] == "usage"


def test_no_agent_starts_before_the_starter_has_handed_its_environment_over(mux):
    dialer = Connector()
    with dialer._turn_to_start():
        dialer._spawn()
        with Wire(mux.paths.socket) as wire:
            wire.call("_acpmux/hello")
            wire.socket.sendall(framing.request(2, "_acpmux/new", {"cwd": str(mux.folder), "name": "a"}))
            mux.client.chats()
            mux.client.call("_acpmux/set_environment", {"env": mux.env | {"LATE": "1"}})
            assert "result" in wire.read()
    assert mux.report("a")["env"]["LATE"] == "1"
    for env in ({"A=B": ""}, {"": ""}, {"A": "\0"}, {"A": "\ud800"}):
        with pytest.raises(AcpmuxError, match="No process can have"):
            mux.client.call("_acpmux/set_environment", {"env": env})


def test_the_plists_command_serves_its_home(mux):
    """launchd itself is not run."""
    job = plistlib.loads(Launchd(mux.paths).text())
    assert (job["AbandonProcessGroup"], job["KeepAlive"]) == (True, {"SuccessfulExit": False})
    mux.paths.prepare()
    mux.paths.write_shim()
    with subprocess.Popen(job["ProgramArguments"], env=job["EnvironmentVariables"] | {"HOME": mux.env["HOME"]}) as run:
        until_serving(mux.paths)
        serving = mux.daemon().pid
        mux.run("daemon", "stop")
    assert (serving, run.returncode) == (run.pid, 0)


# The manager's machine has no logind. This says what logind would with KillUserProcesses=yes.
_LOGINCTL = """#!/bin/sh
case $2 in
  show-user) printf 'KillExcludeUsers=nobody\\nKillUserProcesses=yes\\n' ;;
  enable-linger) mkdir -p /var/lib/systemd/linger && touch "/var/lib/systemd/linger/$3" ;;
esac
"""


def test_doctor_warns_where_a_logout_ends_chats_and_install_mends_that(mux, manager, tmp_path):
    def logout(code):
        return next(each for each in mux.json("doctor", code=code)["findings"] if each["check"] == "logout")

    def run_in(cgroup, *args):
        cgroup.mkdir(parents=True, exist_ok=True)
        enter = ["sh", "-ec", 'echo $$ >"$0/cgroup.procs"; exec "$@"', cgroup]
        subprocess.run([*enter, manager.acpmux, *args], env=mux.env, check=True)

    (tmp_path / "loginctl").write_text(_LOGINCTL)
    (tmp_path / "loginctl").chmod(0o755)
    mux.env["PATH"] = f"{tmp_path}:{mux.env['PATH']}"
    desktop, login = manager._cgroup / "user@0.service/terminal.scope", manager._cgroup / "session-7.scope"
    run_in(desktop, "daemon", "start")
    assert (found := logout(0))["state"] == "warning" and "last logout" in found["detail"]

    run_in(login, "daemon", "restart")
    mux.new("early")
    assert (found := logout(1))["state"] == "problem" and found["fix"] == "Run `acpmux daemon install`."

    run_in(login, "daemon", "install")
    assert (found := logout(0))["state"] == "warning" and found["detail"].endswith(": early")
    begin_turn(mux)
    assert str(mux.client.info("early")["agentPid"]) in (login / "cgroup.procs").read_text().split()
    mux.client.stop("early")
    mux.say("early", "hello")
    assert (login / "cgroup.procs").read_text() == ""  # so a logout has nothing to end
    assert logout(0)["state"] == "ok"
    assert_turn_ends_whole(mux)
