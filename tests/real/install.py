"""Installs Node and pinned npm packages for the tests: `python -m tests.real.install [NAME...]`.

Node goes in FOLDER/node/bin and each package in FOLDER/NAME-VERSION/node_modules, so that checkouts with different
pins can share FOLDER. An agent takes 100 to 450 MB. With no NAME it installs what CI runs, and with `all` everything.
"""

import fcntl
import json
import os
import shutil
import subprocess
import sys
import tomllib
from contextlib import contextmanager, suppress
from pathlib import Path

FOLDER = Path(os.environ.get("ACPMUX_TEST_AGENTS") or "~/.cache/acpmux-test-agents").expanduser().absolute()
NODE_BIN = FOLDER / "node/bin"
AGENTS = ("claude", "codex", "gemini", "opencode")
"""Those that most tests run with."""
ALL_AGENTS = (*AGENTS, "opencode2", "qwen", "copilot", "kimi", "pi")

_CATALOG = tomllib.loads((Path(__file__).parents[2] / "src/acpmux/agents/catalog.toml").read_text())
PACKAGES = {name: entry["package"] for name, entry in _CATALOG.items() if name in ALL_AGENTS} | {
    "opencode2": "@opencode/cli@2.2.5",
    # An adapter on PATH wins over the pin, and this one can leave its session, which later ones refuse to do.
    "claude-earlier": "@agentclientprotocol/claude-agent-acp@0.101.0",
    "acpx": "acpx@0.19.1",
    "sdk": "@agentclientprotocol/sdk@2.12.1",
}
_INSTALLED_WITH = {"pi": ["@earendil-works/pi-coding-agent@1.11.0"]}
_FOR_CI = (*AGENTS, "claude-earlier", "acpx", "sdk")
_OLDEST_NODE = 22
_NODE_PROGRAMS = ("node", "npm", "npx")


class InstallError(Exception):
    pass


def folder_of(name):
    if name == "node":
        return FOLDER / name
    version = PACKAGES[name].rpartition("@")[2]
    return FOLDER / f"{name}-{version}"


def bin_of(name):
    return folder_of(name) / "node_modules/.bin"


def _marker(name):
    return FOLDER / f"{folder_of(name).name}.unfinished"


def _is_new_enough(node):
    with suppress(OSError, ValueError):
        shown = subprocess.run([node, "--version"], capture_output=True, text=True).stdout
        return int(shown.removeprefix("v").partition(".")[0]) >= _OLDEST_NODE
    return False


def is_installed(name):
    if _marker(name).exists():
        return False
    if name == "node":
        return all((NODE_BIN / each).exists() for each in _NODE_PROGRAMS) and _is_new_enough(NODE_BIN / "node")
    package, _, version = PACKAGES[name].rpartition("@")
    with suppress(OSError, ValueError):
        found = json.loads((folder_of(name) / "node_modules" / package / "package.json").read_text())
        return found["version"] == version and (folder_of(name) / "package-lock.json").exists()
    return False


@contextmanager
def _afresh(name):
    """A marker stays until the install ends. Renaming a finished folder would break conda's absolute paths."""
    print(f"Installing {PACKAGES.get(name, name)} in {folder_of(name)}", file=sys.stderr)
    _marker(name).touch()
    shutil.rmtree(folder_of(name), ignore_errors=True)
    yield folder_of(name)
    _marker(name).unlink()


def _run(*command, **options):
    if status := subprocess.run(command, stdin=subprocess.DEVNULL, stdout=2, **options).returncode:
        raise InstallError(f"`{' '.join(map(str, command))}` exited with status {status}.")


def _install_node():
    # Not NODE_BIN itself, which is about to be removed.
    path = os.pathsep.join(each for each in os.get_exec_path() if Path(each) != NODE_BIN)
    found = {name: shutil.which(name, path=path) for name in _NODE_PROGRAMS}
    if all(found.values()) and _is_new_enough(found["node"]):
        # A version manager's shim needs the person's HOME, which the tests hide.
        found["node"] = subprocess.check_output([found["node"], "-p", "process.execPath"], text=True).strip()
        with _afresh("node"):
            NODE_BIN.mkdir(parents=True)
            for name, program in found.items():
                (NODE_BIN / name).symlink_to(shutil.which(name, path=os.path.dirname(found["node"])) or program)
    elif micromamba := shutil.which("micromamba"):
        with _afresh("node") as folder:
            _run(micromamba, "create", "-y", "-q", "-p", folder, "-c", "conda-forge", f"nodejs>={_OLDEST_NODE},<25")
    else:
        raise InstallError(f"These tests need Node {_OLDEST_NODE} or newer with npm, or else micromamba, on PATH.")


def _install_package(name):
    env = os.environ | {"PATH": os.pathsep.join([str(NODE_BIN), *os.get_exec_path()])}
    with _afresh(name) as folder:
        folder.mkdir()
        (folder / "package.json").write_text("{}\n")
        quietly = ("--no-audit", "--no-fund", "--loglevel=error")
        packages = [PACKAGES[name], *_INSTALLED_WITH.get(name, [])]
        _run(NODE_BIN / "npm", "install", "--save-exact", *quietly, *packages, cwd=folder, env=env)


def install(*names):
    """Install Node and these packages. What is already there is left alone, and needs no network."""
    if names == ("all",):
        names = tuple(PACKAGES)
    names = names or _FOR_CI
    if unknown := [name for name in names if name not in PACKAGES]:
        raise InstallError(f"{unknown[0]} is not one of {', '.join(PACKAGES)}.")
    if all(map(is_installed, ("node", *names))):
        return
    FOLDER.mkdir(parents=True, exist_ok=True)
    with open(FOLDER / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not is_installed("node"):
            _install_node()
        for name in names:
            if not is_installed(name):
                _install_package(name)


if __name__ == "__main__":
    try:
        install(*sys.argv[1:])
    except InstallError as error:
        sys.exit(str(error))
