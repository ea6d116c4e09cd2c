"""`acpmux doctor`. tests/test_service.py has the logout."""

import os
import shutil
import subprocess
from contextlib import closing

import pytest

from acpmux.cli import main
from acpmux.cli.command import Programs
from acpmux.client import Client
from tests.machines.conftest import far  # noqa: F401
from tests.machines.far import Far
from tests.mux import ACPMUX


def amiss(result):
    return {(each["machine"], each["check"]): each for each in result["findings"] if each["state"] != "ok"}


def test_one_table_has_every_machine_with_each_problem_and_its_fix(mux, far, tmp_path_factory):  # noqa: F811
    well = mux.json("doctor")
    checks = ["acpmux", "agent scripted", "node", "git", "bubblewrap", "disk", "logout", "store"]
    assert [(each["machine"], each["check"]) for each in well["findings"]] == [
        (machine, check) for machine in ("local", "far") for check in checks
    ]
    git = next(each for each in well["findings"] if each["check"] == "git")
    assert well["ok"] and git["detail"] in subprocess.check_output(["git", "--version"], text=True)

    (tools := far.root / "tools").mkdir()
    (tools / "codex-acp").symlink_to(shutil.which("true"))
    far.run("daemon", "restart", env={"PATH": str(tools)})
    far.configure(tables='[agents.mine]\ncommand = ["mine\\u001b[2J"]')
    with closing(Far(tmp_path_factory.mktemp("gone"), mux, "gone")) as gone:
        gone.add()
        gone.block()
        found = amiss(result := mux.json("doctor", code=1))
        table = mux.run("doctor", code=1).stdout
    assert not result["ok"] and {key: each["state"] for key, each in found.items() if key[0] != "local"} == {
        ("far", "agent mine"): "problem",
        ("far", "agent codex"): "warning",
        ("far", "node"): "warning",
        ("far", "git"): "problem",
        ("far", "bubblewrap"): "warning",
        ("gone", "link"): "problem",
    }
    assert found["far", "agent codex"]["fix"] == "Run `acpmux login codex --machine far`."
    assert "No route to host" in found["gone", "link"]["detail"]
    assert all(f"Fix: {each['fix']}" in table for each in found.values()) and "\x1b" not in table
    assert "3 problems and " in table.splitlines()[-1]

    (far.home / "config.toml").write_text("default_agnet = 1")
    found = amiss(mux.json("doctor", "--machine", "far", code=1))
    assert "default_agnet" in found["far", "config"]["detail"] and {machine for machine, _ in found} == {"far"}
    assert mux.json("doctor", "--machine", "local")["ok"]
    assert mux.error("doctor", "--machine", "fra")["reason"] == "machine.not_found"
    assert "Only the person" in mux.say(mux.new(), "@@run acpmux doctor@@")


@pytest.mark.skipif(os.getuid() != 0, reason="a small disk takes root")
def test_a_full_disk_under_a_chat_is_a_problem(mux):
    script = 'mount -t tmpfs -o size=20m tmpfs "$0" && exec "$1" daemon start'
    subprocess.run(["unshare", "--mount", "sh", "-c", script, mux.folder, ACPMUX], check=True)
    assert mux.json("doctor")["ok"]
    mux.new()
    assert amiss(mux.json("doctor", code=1))["local", "disk"]["detail"] == f"20 MiB free for {mux.folder}"


def test_an_old_git_and_an_old_daemon_are_named_with_the_way_out(mux, monkeypatch, capsys):
    (git := mux.root / "git").write_text("#!/bin/sh\necho git version 2.9.5\n")
    git.chmod(0o755)
    mux.run("daemon", "start", env={"PATH": f"{mux.root}:{mux.env['PATH']}"})
    assert "git 2.31 or newer" in amiss(mux.json("doctor", code=1))["local", "git"]["fix"]
    monkeypatch.setattr(Client, "doctor", lambda client, *_, **__: client.call("_acpmux/of_a_later_build"))
    assert main.run(["doctor"], Programs(None, None, None)) == 1
    assert "older than this command: run `acpmux daemon restart`" in capsys.readouterr().err
