"""What acpmux does for a Mac, as far as stand-ins for its programs can show."""

import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.attention.waiting import eventually
from tests.mux import is_alive, wait_for_exit


def stand_in(folder, name, script):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


@pytest.mark.parametrize("goal", ["demo", "install"])
def test_make_refuses_an_old_python_before_it_makes_anything(tmp_path, goal):
    (project := tmp_path / "project").mkdir()
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(Path(__file__).parents[1] / name, project)
    as_old = f'exec "{sys.executable}" -c "import sys; sys.version_info = (3, 9, 6); $2"'
    stand_in(tmp_path / "bin", "python3", f'[ "$1" = -c ] && {as_old}\necho Python 3.9.6')
    env = {"PATH": f"{tmp_path}/bin:/usr/bin:/bin", "HOME": str(project)}
    refused = subprocess.run(["make", goal], cwd=project, env=env, capture_output=True, text=True)
    assert refused.returncode and "python3 is Python 3.9.6" in refused.stderr
    assert f"make {goal} PYTHON=python3.13" in refused.stderr and len(list(project.iterdir())) == 3
    subprocess.run(["make", "check-python", f"PYTHON={sys.executable}"], cwd=project, env=env, check=True)


def test_the_machine_is_kept_awake_only_while_a_chat_works(mux):
    stand_in(tools := mux.root / "tools", "caffeinate", f'echo $$ "$@" >> {mux.root}/calls\nexec sleep 600')
    (calls := mux.root / "calls").touch()
    mux.run("daemon", "start", env={"PATH": f"{tools}:{mux.env['PATH']}"})

    def call(number):
        eventually(mux, lambda: calls.read_text().count("\n") == number)
        pid, *arguments = calls.read_text().splitlines()[-1].split()
        assert arguments == ["-i", "-w", str(mux.daemon().pid)]
        return psutil.Process(int(pid))

    mux.client.submit(mux.new(), "@@gate gate@@")
    first = call(1)
    mux.say(mux.new("b"), "@@say done@@")
    assert is_alive(first)
    mux.open_gate()
    assert wait_for_exit(first)
    mux.client.submit("a", "@@gate second@@ @@shell true@@")
    second = call(2)
    mux.open_gate("second")
    assert wait_for_exit(second) and mux.client.info("a")["status"] == "waiting"


AS_A_MAC = """
import errno, os
from acpmux.wire import macos
macos.IS_MAC = True
real_scandir = os.scandir
def scandir(path="."):
    if os.path.exists(f"{path}/.blocked"):
        raise PermissionError(errno.EPERM, os.strerror(errno.EPERM), path)
    return real_scandir(path)
os.scandir = scandir
"""


def test_doctor_and_the_errors_name_privacy_controls_and_a_locked_keychain(mux):
    stand_in(tools := mux.root / "tools", "security", f"[ -e {mux.root}/unlocked ] || exit 36")
    (tools / "sitecustomize.py").write_text(AS_A_MAC)
    mux.run("daemon", "start", env={"PATH": f"{tools}:{mux.env['PATH']}", "PYTHONPATH": str(tools)})
    mux.run("stop", mux.new())
    (mux.folder / ".blocked").touch()

    def findings(code):
        return {each["check"]: each for each in mux.json("doctor", code=code)["findings"]}

    found = findings(1)
    assert str(mux.folder) in found["privacy"]["detail"] and "Full Disk Access" in found["privacy"]["fix"]
    assert "security unlock-keychain" in found["keychain"]["fix"]
    for command in (["diff", "a"], ["new", "-n", "b"]):
        assert mux.error(*command)["reason"] == "folder.blocked"
    unreachable = "sh -c 'echo ssh: connect to host box: No route to host >&2'"
    assert "Local Network" in mux.run("machine", "add", "box", "--command", unreachable, code=1).stderr

    (mux.folder / ".blocked").unlink()
    (mux.root / "unlocked").touch()
    assert [each["state"] for name, each in findings(0).items() if name in ("privacy", "keychain")] == ["ok", "ok"]
    assert "unlock-keychain" in mux.run("send", "a", "@@error -32000@@", code=None).stderr
