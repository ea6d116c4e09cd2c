"""A second real daemon, reached by a `--command` link that a test can cut, stall and block."""

import json
import os
import shlex
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from acpmux.client import Client
from tests.mux import ACPMUX, PATIENCE, Mux


def until_machine(mux, name, status):
    """Wait for a machine's status, which no event tells."""
    for _ in range(PATIENCE * 50):
        if (machine := next(each for each in mux.client.machines() if each["name"] == name))["status"] == status:
            return machine
        psutil.wait_procs([mux.daemon()], timeout=0.02)
    raise AssertionError(machine)


class Far(Mux):
    def __init__(self, root, near, name="far", env=lambda home: {}):
        super().__init__(root)
        self.near, self.name = near, name
        self.env |= env(self.root / "home")
        # Or its daemon and its chats would get the near one's environment.
        self.client = Client(self.home, start=False, env=self.env)
        self.temp = self.root / "tmp"
        self.temp.mkdir()
        self.env["TMPDIR"] = str(self.temp)
        self._blocked, self._hanging, self.dials = self.root / "blocked", self.root / "hanging", self.root / "dials"
        far_end = shlex.join(["env", "-i", *(f"{name}={value}" for name, value in self.env.items()), ACPMUX, "link"])
        script = f"""
            echo $$ >> {self.dials}
            [ -e {self._blocked} ] && echo "No route to host" >&2 && exit 255
            [ -e {self._hanging} ] && exec cat 3>&1 >/dev/null
            exec {far_end}"""
        self.command = ["sh", "-c", script]

    def add(self):
        return self.near.client.add_machine(self.name, command=self.command)

    def start(self, name="a", **options):
        """A remote-origin chat, by its address on the near machine."""
        self.near.client.new(machine=self.name, name=name, cwd=self.folder, **options)
        return f"{self.name}/{name}"

    def link_process(self):
        return psutil.Process(int(self.dials.read_text().split()[-1]))

    def cut(self):
        """The link comes back by itself."""
        with suppress(psutil.NoSuchProcess):
            self.link_process().kill()

    def block(self):
        self._blocked.touch()
        self.cut()
        until_machine(self.near, self.name, "unreachable")

    def hang(self):
        """It takes every dial, and answers none."""
        self._hanging.touch()
        self.cut()
        until_machine(self.near, self.name, "unreachable")

    def unblock(self):
        self._blocked.unlink()

    def close(self):
        self._blocked.touch()
        if os.path.exists(self.dials):
            self.cut()
        super().close()


class Tripped(Far):
    def __init__(self, root, near):
        super().__init__(root, near)
        self.plan = self.root / "plan"
        self.command = [
            sys.executable,
            "-I",
            str(Path(__file__).with_name("tripwire.py")),
            str(self.plan),
            *self.command,
        ]

    def arm(self, method, skip=0, *, after=True, kill=(), answer=b'{"jsonrpc":"2.0","id":0,'):
        """Once it has sprung, the link stays down until `unblock`."""
        pids = [each.daemon().pid for each in kill]
        plan = {"method": method, "skip": skip, "after": after, "kill": pids, "touch": str(self._blocked)}
        plan["answer"] = answer.decode()
        (draft := self.root / "draft").write_text(json.dumps(plan))
        draft.replace(self.plan)

    def mend(self):
        self.unblock()
        self.near.client.agents(self.name)  # which dials at once
