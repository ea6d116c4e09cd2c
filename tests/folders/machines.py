"""Machines with homes of their own, and syncs between them by real workers over a socketpair."""

import asyncio
import itertools
import os
import socket
import stat
import subprocess
from pathlib import Path

import pytest

from acpmux.folders.worker import running
from acpmux.folders.worker.job import Receive, Send, Undo
from acpmux.wire.errors import AcpmuxError

GIT_CONFIG = '[user]\nname=T\nemail=t@example.com\n[init]\ndefaultBranch=main\n[protocol "file"]\nallow=always\n'
_tokens = itertools.count()


class Machine:
    def __init__(self, home):
        self.home = home
        home.mkdir()
        (home / ".gitconfig").write_text(GIT_CONFIG)
        self.state = str(home / "state")
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), "GIT_CONFIG_NOSYSTEM": "1"}
        self.env["GIT_DEFAULT_REF_FORMAT"] = os.environ.get("GIT_DEFAULT_REF_FORMAT", "files")

    def folder(self, name, script=""):
        (self.home / name).mkdir(parents=True, exist_ok=True)
        folder = Folder(self, self.home / name)
        folder.sh(script)
        return folder

    def undo(self, token):
        return asyncio.run(running.undo(Undo(state=self.state, token=token), self.env))


class Folder:
    def __init__(self, machine, path):
        self.machine, self.path = machine, Path(path)

    def __truediv__(self, name):
        return self.path / name

    def sh(self, script):
        done = subprocess.run(["sh", "-ec", script], cwd=self.path, env=self.machine.env, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return os.fsdecode(done.stdout)

    def files(self, *, with_git=False):
        """Read without the product's help: each path with its kind and bytes."""
        found = {}
        for folder, folders, files in os.walk(self.path):
            for name in folders + files:
                path = os.path.join(folder, name)
                mode = os.lstat(path).st_mode
                if name == ".git" and not with_git:
                    continue
                if stat.S_ISLNK(mode):
                    found[os.path.relpath(path, self.path)] = "link", os.readlink(path)
                elif stat.S_ISREG(mode):
                    found[os.path.relpath(path, self.path)] = bool(mode & 0o100), Path(path).read_bytes()
            folders[:] = [name for name in folders if name != ".git" or with_git]
        return found

    def git_view(self):
        return self.sh(
            "export GIT_OPTIONAL_LOCKS=0; git status --porcelain=v2 --branch; git ls-files -sv;"
            "git for-each-ref; git stash list --format='%H %gs'"
        )

    def view(self):
        return self.files(), self.git_view() if (self / ".git").exists() else None

    def push(self, machine, **options):
        """Returns the copy there, with what the two sides said."""
        sent, received = outcomes(self, machine, **options)
        for outcome in (received, sent):
            if isinstance(outcome, BaseException):
                raise outcome
        copy = Folder(machine, received.path)
        copy.sent, copy.received = sent, received
        return copy

    def back(self, original, **options):
        return self.push(original.machine, own_person=True, **options)

    def refusal(self, machine, **options):
        """The error, which both sides must give."""
        sent, received = outcomes(self, machine, **options)
        assert isinstance(received, AcpmuxError), received
        assert (sent.reason, sent.message) == (received.reason, received.message)
        return received


async def closing(stream, job):
    with stream:
        return await job


def sending(folder, stream, includes=(), on_progress=lambda _: None, to=""):
    job = Send(folder.machine.state, str(folder.path), list(includes), to, folder.machine.home.name)
    return closing(stream, running.send(job, stream, folder.machine.env, on_progress))


def receiving(machine, stream, mode="apply", token=None, on_progress=lambda _: None, **options):
    job = Receive(state=machine.state, mode=mode, token=token or f"sync-{next(_tokens)}", **options)
    return closing(stream, running.receive(job, stream, machine.env, on_progress))


async def pair(folder, machine, includes=(), **options):
    near, far = socket.socketpair()
    both = sending(folder, near, includes, to=machine.home.name), receiving(machine, far, **options)
    return await asyncio.gather(*both, return_exceptions=True)


def outcomes(folder, machine, **options):
    return asyncio.run(pair(folder, machine, **options))


def conflicts(source, target):
    """The paths of the conflict that this sync must end in, with nothing changed."""
    before = target.view()
    error = source.refusal(target.machine, own_person=True)
    assert error.reason == "sync_conflict", error.message
    assert target.view() == before
    return error.details["paths"]


def undo_refusal(machine, token):
    with pytest.raises(AcpmuxError) as caught:
        machine.undo(token)
    assert caught.value.reason == "sync_conflict"
    return caught.value
