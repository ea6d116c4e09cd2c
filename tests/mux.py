"""A real daemon in a throw-away home, and the ways that tests drive it."""

import json
import math
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from acpmux.client import Client
from acpmux.testing import agent_config
from acpmux.wire.home import Home

ACPMUX = str(Path(sys.executable).with_name("acpmux"))
PATIENCE = 60


def is_alive(process):
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def wait_for_exit(process, seconds=PATIENCE):
    """psutil would wait for ever on a zombie whose new parent does not reap."""
    deadline = time.monotonic() + seconds
    while is_alive(process) and time.monotonic() < deadline:
        psutil.wait_procs([process], timeout=0.02)
    return not is_alive(process)


class Mux:
    def __init__(self, root):
        self.root = Path(root)
        self.home = self.root / "acpmux"
        self.folder = self.root / "project"
        for folder in (self.home, self.folder, self.root / "home"):
            folder.mkdir()
        self.paths = Home(self.home)
        # Nothing of the developer's own. `true` as the login shell adds nothing to PATH.
        self.env = {
            "HOME": str(self.root / "home"),
            "ACPMUX_HOME": str(self.home),
            "PATH": "/usr/bin:/bin",
            "SHELL": "/usr/bin/true",
            "LANG": "C.UTF-8",
        }
        self.client = Client(self.home)
        self.clients = []
        """Other clients, to close with it."""
        self._processes = []
        self.configure()

    def configure(self, settings="", *flags, tables=""):
        """Write config.toml: top-level `settings`, the scripted agent with `flags` as the default, and `tables`."""
        text = f'default_agent = "scripted"\n{settings}\n{agent_config("scripted", *flags)}\n{tables}\n'
        (self.home / "config.toml").write_text(text)

    def run(self, *args, code=0, input=None, env=None):
        """Run a command and check its exit code, unless `code` is None."""
        done = subprocess.run(
            [ACPMUX, *map(str, args)],
            env=self.env | (env or {}),
            cwd=self.folder,
            input=input.encode() if isinstance(input, str) else input or b"",
            capture_output=True,
            timeout=PATIENCE,
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert "Traceback" not in done.stderr, done.stderr
        assert code is None or done.returncode == code, f"exit {done.returncode}\n{done.stdout}{done.stderr}"
        return done

    def json(self, *args, **options):
        return json.loads(self.run("--json", *args, **options).stdout)

    def error(self, *args, code=1, **options):
        done = self.run("--json", *args, code=code, **options)
        assert done.stdout == ""
        return json.loads(done.stderr)["error"]

    def spawn(self, *args):
        """Start a command with pipes. It is killed at the end of the test."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self._processes.append(subprocess.Popen([ACPMUX, *map(str, args)], env=self.env, cwd=self.folder, **pipes))
        return self._processes[-1]

    def new(self, name="a", **options):
        self.client.new(name=name, cwd=self.folder, **options)
        return name

    def say(self, chat, prompt):
        return self.client.send(chat, prompt, timeout=PATIENCE)["reply"]

    def report(self, chat):
        return json.loads(self.say(chat, "@@report@@"))

    def new_without_shell(self, name="a", cwd=None):
        """Start a chat as the web app or an editor does, which name no shell's variables."""
        self.client.daemon()
        with Wire(self.paths.socket) as wire:
            wire.call("_acpmux/hello")
            return wire.call("_acpmux/new", cwd=str(cwd or self.folder), name=name)["result"]

    def until(self, chat, kind, containing="", since=0):
        """Wait for an event of this kind whose JSON holds `containing`."""
        with self.client.attach(chat, since=since) as stream:
            while events := stream.read(PATIENCE):
                for event in events:
                    if event["kind"] == kind and containing in json.dumps(event["data"]):
                        return event
        raise AssertionError(f"no {kind} event with {containing!r}")

    def until_status(self, chat, status):
        """Wait until the chat has this status, now or later."""
        if (now := self.client.info(chat))["status"] != status:
            self.until(chat, "status_changed", f'"status": "{status}"', since=now["lastSeq"])

    def events(self, chat, kind=None):
        with self.client.attach(chat, since=0) as stream:
            return [event for event in stream.past() if kind in (None, event["kind"])]

    def settle(self, *chats):
        return self.client.wait(*chats, timeout=PATIENCE)

    def open_gate(self, name="gate"):
        (self.folder / name).touch()

    def prompts_received(self):
        """The last text of each prompt that reached a scripted agent, from the agents' own files."""
        files = sorted((self.root / "home").glob(".acpmux-scripted/*/*.jsonl"), key=os.path.getmtime)
        return [json.loads(line)[-1].get("text") for file in files for line in file.read_text().splitlines()]

    def daemon(self):
        return psutil.Process(self.client.daemon()["pid"])

    @contextmanager
    def capped(self, mebibytes=32, cpu_seconds=2):
        """Meanwhile the kernel gives the daemon only this much more memory and CPU time, and it must live."""
        daemon = self.daemon()
        caps = {
            psutil.RLIMIT_DATA: daemon.memory_info().data + (mebibytes << 20),
            psutil.RLIMIT_CPU: math.ceil(sum(daemon.cpu_times()[:2])) + cpu_seconds,
        }
        before = {kind: daemon.rlimit(kind) for kind in caps}
        daemon.rlimit(psutil.RLIMIT_CORE, (0, 0))
        for kind, cap in caps.items():
            daemon.rlimit(kind, (cap, before[kind][1]))
        try:
            yield
        finally:
            assert is_alive(daemon), "The daemon ran out of its memory or its CPU time."
            for kind in caps:
                daemon.rlimit(kind, before[kind])

    def kill_daemon(self):
        """Returns once it is dead. The next call or command starts another."""
        pid = self.client.daemon()["pid"]
        with Wire(self.paths.socket) as witness:
            os.kill(pid, signal.SIGKILL)
            witness.wait_for_close()

    def processes(self):
        """Every live process that was started for this home."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.pid != os.getpid() and process.environ().get("HOME") == self.env["HOME"]:
                    found.append(process)
        return list(filter(is_alive, found))

    def close(self):
        """Stop everything, and fail if that left a process or the daemon logged a bug."""
        for client in (self.client, *self.clients):
            client.close()
        for process in self._processes:
            process.kill()
            process.wait()
            for pipe in (process.stdin, process.stdout, process.stderr):
                with suppress(OSError):
                    pipe.close()
        try:
            self.run("daemon", "stop", code=None)
        finally:
            left = [each for each in self.processes() if not wait_for_exit(each, 5)]
            commands = [each.cmdline() for each in left]
            for process in left:
                process.kill()
            if not self.paths.sockets.startswith(str(self.home)):
                shutil.rmtree(self.paths.sockets, ignore_errors=True)
        assert commands == []
        log = Path(self.paths.log)
        assert not log.exists() or "Traceback" not in log.read_text(), log.read_text()


class Wire:
    """Raw frames on a Unix socket."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE)
        self.socket.connect(path)
        self._lines = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *exc):
        self._lines.close()
        self.socket.close()

    def read(self):
        return json.loads(self._lines.readline())

    def bytes(self, size):
        return self._lines.read(size)

    def call(self, method, **params):
        """The whole response. Frames that come before it are dropped."""
        self.socket.sendall(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n"
        )
        while "method" in (message := self.read()):
            pass
        return message

    def wait_for_close(self):
        with suppress(ConnectionError):
            self._lines.read()
