"""Runs on the other machine, with its Python and only the standard library: `python -c SOURCE BUILD SIZE`.

It reads a packed build from stdin, puts it beside the earlier ones, and makes it the current one only once it works.
Its last line is `acpmux-installed`, or else the cause is on stderr.
"""

import compileall
import fcntl
import io
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import sysconfig
import venv
import zipfile
from contextlib import suppress
from pathlib import Path

DONE = "acpmux-installed"
PROGRESS = "acpmux-progress "


def _failure(*command: str | Path) -> str | None:
    """Run a command. Return the end of its output if it failed, and otherwise None."""
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    return (done.stderr or done.stdout or f"exit status {done.returncode}")[-1500:] if done.returncode else None


def _extract(archive: zipfile.ZipFile, part: str, packages: Path) -> None:
    for name in archive.namelist():
        if name.startswith(part):
            file = packages / name.removeprefix(part)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(archive.read(name))


def _build(folder: Path, archive: zipfile.ZipFile) -> None:
    """Unpack the build into a new virtual environment at `folder`, and exit if it does not run there."""
    shutil.rmtree(folder, ignore_errors=True)
    venv.create(folder, symlinks=True)  # The environment gets no pip, since Debian's Python lacks it.
    python = folder / "bin/python"
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    modules = re.findall(r"^dependencies/(\w+)/__init__\.py$", "\n".join(archive.namelist()), re.MULTILINE)
    check = (python, "-I", "-c", f"import {', '.join(modules)}")
    _extract(archive, "dependencies/", packages)
    _extract(archive, "own/", packages)
    if _failure(*check):
        print(f"{PROGRESS}Its Python differs from this one, so pip fetches the dependencies there", flush=True)
        shutil.rmtree(packages)
        _extract(archive, "own/", packages)
        if _failure(python, "-m", "ensurepip"):
            package = "python{}.{}-venv".format(*sys.version_info)
            sys.exit(f"It lacks venv's pip. Install it there, for example with `sudo apt install {package}`.")
        pins = archive.read("pins").decode().split()
        if problem := _failure(python, "-m", "pip", "install", "--quiet", *pins) or _failure(*check):
            sys.exit(problem)
    compileall.compile_dir(packages / "acpmux", quiet=2)  # The check has compiled the dependencies in use.
    if problem := _failure(python, "-I", "-c", "import acpmux.cli.main, acpmux.daemon.startup"):
        sys.exit(f"This build does not run there, so nothing was changed. {problem.strip().splitlines()[-1]}")
    # The launcher is written last, since it marks the build as whole.
    draft = folder / "draft"
    draft.write_text(f'#!/bin/sh\nexec {shlex.quote(str(python))} -P -m acpmux "$@"\n')
    draft.chmod(0o755)
    draft.replace(folder / "acpmux")


def _point(link: Path, target: Path) -> None:
    """Replace a symbolic link in one step."""
    draft = link.with_name(f".{link.name}")
    draft.unlink(missing_ok=True)
    draft.symlink_to(target)
    draft.replace(link)


def _call(launcher: Path, method: str, params: object) -> object:
    """Call a method of the running daemon, and return its result, or None on any failure.

    This uses the socket, because that is the same in every build, and the Python API is not.
    """
    with suppress(OSError, ValueError, KeyError), socket.socket(socket.AF_UNIX) as daemon:
        status = subprocess.run([launcher, "--json", "daemon", "status"], stdin=subprocess.DEVNULL, capture_output=True)
        daemon.settimeout(30)
        daemon.connect(json.loads(status.stdout)["socket"])
        with daemon.makefile("rw", encoding="utf-8") as lines:
            for name, given in (("_acpmux/hello", {}), (method, params)):
                print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": name, "params": given}), file=lines, flush=True)
                result = json.loads(lines.readline())["result"]
        return result
    return None


def _switch(current: Path, launcher: Path) -> None:
    """Make `launcher` the current build and restart the daemon. If that fails, go back to the earlier build."""
    earlier = current.resolve() if current.exists() else None
    # Save the daemon's environment first: a restart that fails has already ended the one process that knew the agents'
    # keys.
    environment = earlier and _call(earlier, "_acpmux/environment", {})
    _point(current, launcher)
    print(f"{PROGRESS}{'Restarting its daemon; turns go on' if environment else 'Starting its daemon'}", flush=True)
    problem = _failure(current, "daemon", "restart", "--keep-env")
    if not problem:
        return
    if not earlier:
        current.unlink()
        sys.exit(problem)
    _point(current, earlier)
    _failure(current, "daemon", "start")
    if environment:
        _call(current, "_acpmux/set_environment", environment)
    sys.exit(f"{problem.strip()}\nIt stays on the earlier build.")


def install(build: str, archive: zipfile.ZipFile) -> None:
    """Install the packed build under the name `build`, unless it is there and works, and switch to it."""
    root = Path.home() / ".local/share/acpmux"
    root.mkdir(parents=True, exist_ok=True)
    fcntl.flock(os.open(root / "install.lock", os.O_RDWR | os.O_CREAT, 0o600), fcntl.LOCK_EX)
    current = root / "current"
    launcher = root / "builds" / build / "acpmux"
    if not launcher.exists() or _failure(launcher, "--version"):
        try:
            _build(launcher.parent, archive)
        except BaseException:
            shutil.rmtree(launcher.parent, ignore_errors=True)
            raise
    _switch(current, launcher)
    for_people = Path.home() / ".local/bin/acpmux"
    if not os.path.lexists(for_people):
        for_people.parent.mkdir(exist_ok=True)
        for_people.symlink_to(current)


if __name__ == "__main__":
    os.umask(0o022)
    try:
        install(sys.argv[1], zipfile.ZipFile(io.BytesIO(sys.stdin.buffer.read(int(sys.argv[2])))))
    except (OSError, zipfile.BadZipFile) as error:
        sys.exit(str(error))
    print(DONE)
