"""Daemons that bad input cannot lead out of their temporary folders, and raw connections to them."""

import itertools
import json
import shutil
import socket
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from acpmux.machines.link.lanes import CREDIT, DATA, HEADER, OPEN
from acpmux.testing import lineage
from acpmux.wire import methods
from tests.machines.far import Far
from tests.mux import PATIENCE

# No ssh, npx, kubectl or systemctl: so nothing can be dialed, fetched or installed.
_PROGRAMS = ("git", "sh", "env", "true")
_CONFIG = """
default_agent = "scripted"
alerts.desktop = false
web.host = "127.0.0.1"
"""


def fence(mux):
    """Before its daemon starts. Gives the environment that it must start with."""
    for name in ("bin", "temp"):
        (mux.root / name).mkdir()
    for name in _PROGRAMS:
        (mux.root / "bin" / name).symlink_to(shutil.which(name, path=mux.env["PATH"]))
    temp = str(mux.root / "temp")
    mux.env |= {"PATH": str(mux.root / "bin"), "TMPDIR": temp, "XDG_RUNTIME_DIR": temp, "GIT_CONFIG_NOSYSTEM": "1"}
    mux.env["GIT_CEILING_DIRECTORIES"] = str(mux.root)
    (mux.home / "config.toml").write_text(_CONFIG + lineage.config())
    return mux.env


class FencedFar(Far):
    def configure(self):
        fence(self)


class Log:
    def __init__(self, mux):
        self._path, self._read = Path(mux.paths.log), 0

    def new_faults(self):
        """The end of each traceback since the last call."""
        text = self._path.read_text(errors="replace")
        new, self._read = text[self._read :], len(text)
        ends = (each.partition("\n20")[0].splitlines()[-7:] for each in new.split("Traceback")[1:])
        return ["\n".join(line[:200] for line in end) for end in ends]


class Caller:
    """One connection. A call gives the whole response, and TimeoutError is a hang."""

    def __init__(self, mux, **hello):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE)
        self.socket.connect(mux.paths.socket)
        self._file = self.socket.makefile("rb")
        self._ids = (f"call-{number}" for number in itertools.count())
        self._responses = {}
        assert "result" in self.call(methods.HELLO.name, hello)

    def close(self):
        self._file.close()
        self.socket.close()

    def write(self, line):
        self.socket.sendall(line)

    def _read(self):
        return json.loads(self._file.readline())

    def _send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def call(self, method, params, *, withdraw=False):
        """With `withdraw`, one that is still waiting when a later call has been answered is taken back."""
        self._send(id=(number := next(self._ids)), method=method, params=params)
        if withdraw:
            self.call("_acpmux/ping", {})
            self._send(method="$/cancel_request", params={"requestId": number})
        while number not in self._responses:
            if "method" not in (message := self._read()):
                self._responses[message["id"]] = message
        return self._responses.pop(number)


class Dialing(Caller):
    """A lane of a link, as from a machine that dialed. It refuses whatever the daemon asks on its own lanes."""

    _LANE = 1
    _unread = None

    def __init__(self, mux):
        super().__init__(mux)
        hello = {"daemonId": "d" * 32, "version": "0", "capabilities": methods.CAPABILITIES, "timeout": 1e6}
        assert "result" in self.call(methods.LINK.name, hello)
        self._unread = defaultdict(bytes)
        self.socket.sendall(HEADER.pack(OPEN, self._LANE, 0))
        assert "result" in self.call(methods.ACT_FOR.name, {})

    def write(self, line, lane=_LANE):
        super().write(line if self._unread is None else HEADER.pack(DATA, lane, len(line)) + line)

    def _read(self):
        if self._unread is None:
            return super()._read()
        while b"\n" not in self._unread[self._LANE]:
            kind, lane, size = HEADER.unpack(self._file.read(HEADER.size))
            if kind == DATA:
                self._unread[lane] += self._file.read(size)
                self.socket.sendall(HEADER.pack(CREDIT, lane, size))
                if lane != self._LANE:
                    self._refuse(lane)
        line, _, self._unread[self._LANE] = self._unread[self._LANE].partition(b"\n")
        return json.loads(line)

    def _refuse(self, lane):
        *lines, self._unread[lane] = self._unread[lane].split(b"\n")
        error = {"code": 1000, "message": "No.", "data": {"reason": "caller.refused", "retryable": False}}
        for asked in map(json.loads, lines):
            if "id" in asked:
                self.write(json.dumps({"id": asked["id"], "error": error}).encode() + b"\n", lane)


def read_every_way(mux, chat):
    """Through each fold of a chat's log. Gives the faults."""
    asked = [("initialize", {"protocolVersion": 1}), ("_acpmux/list", {}), ("_acpmux/pending", {})]
    asked += [(f"_acpmux/{name}", {"sessionId": chat}) for name in ("info", "history", "pickers")]
    asked += [(f"_acpmux/{name}", {"chat": chat}) for name in ("usage", "actions", "inbox")]
    asked += [
        ("_acpmux/transcript", {"sessionId": chat, "limit": 500}),
        ("_acpmux/export", {"sessionId": chat, "format": "markdown"}),
        ("_acpmux/search", {"words": "hello"}),
        ("session/load", {"sessionId": chat, "cwd": str(mux.folder), "mcpServers": []}),
    ]
    with closing(Caller(mux)) as person:
        answers = {method: person.call(method, params) for method, params in asked}
    return [f"{method}: {answer['error']['message']:.300}" for method, answer in answers.items() if "error" in answer]
