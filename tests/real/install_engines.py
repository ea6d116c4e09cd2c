"""Installs the pinned tools that some tests need: `python -m tests.real.install_engines NAME...`."""

import fcntl
import shutil
import subprocess
import sys

from tests.real.install import FOLDER

PINS = {
    "git": ["git=2.56.0"],
    "kubernetes": ["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd=3.4.16"],
    "skypilot": ["skypilot==0.14.1"],
}


def bin_of(name):
    return FOLDER / name / "bin"


def _receipt(name):
    """Written last, so that an install that was cut short is done again."""
    return FOLDER / name / "pins"


def is_installed(name):
    return _receipt(name).exists() and _receipt(name).read_text().split() == PINS[name]


def _commands(name):
    if name == "skypilot":
        return [
            [sys.executable, "-m", "venv", FOLDER / name],
            [bin_of(name) / "pip", "install", "--quiet", "--disable-pip-version-check", *PINS[name]],
        ]
    if not shutil.which("micromamba"):
        sys.exit(f"Put micromamba on PATH. The tests need it to install {' '.join(PINS[name])}.")
    return [["micromamba", "create", "-y", "-q", "-p", FOLDER / name, "-c", "conda-forge", *PINS[name]]]


def install(name):
    FOLDER.mkdir(parents=True, exist_ok=True)
    with open(FOLDER / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if is_installed(name):
            return
        print(f"Installing {' '.join(PINS[name])} in {FOLDER / name}", file=sys.stderr)
        shutil.rmtree(FOLDER / name, ignore_errors=True)
        for command in _commands(name):
            if status := subprocess.run(command, stdin=subprocess.DEVNULL, stdout=2).returncode:
                sys.exit(f"`{' '.join(map(str, command))}` exited with status {status}.")
        _receipt(name).write_text("\n".join(PINS[name]))


if __name__ == "__main__":
    if not sys.argv[1:] or not set(sys.argv[1:]) <= set(PINS):
        sys.exit(f"Name what to install: {', '.join(PINS)}.")
    for each in sys.argv[1:]:
        install(each)
