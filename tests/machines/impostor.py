"""A machine that the test itself plays, packet by packet, to see what the daemon that dialed it puts up with."""

import itertools
import json
import socket
import sys
import uuid
from collections import defaultdict

from acpmux.machines.link.lanes import DATA, HEADER, OPEN
from acpmux.wire import link, methods
from tests.machines.far import until_machine
from tests.mux import PATIENCE

_PIPE = """
import os, select, socket, sys
sys.excepthook = lambda *_: None
(far := socket.socket(socket.AF_UNIX)).connect(sys.argv[1])
while data := os.read(source := select.select([0, far.fileno()], [], [])[0][0], 1 << 16):
    os.write(1 if source else far.fileno(), data)
"""
_SURVEY = {"lacks": [], "agents": [], "service": "unavailable"}


class Impostor:
    def __init__(self, mux, capabilities=methods.CAPABILITIES):
        self._mux, self._capabilities = mux, capabilities
        self.id = uuid.uuid4().hex
        self._lanes = itertools.count(2, 2)
        self._unread = defaultdict(bytes)
        with socket.socket(socket.AF_UNIX) as listener:
            listener.settimeout(PATIENCE)
            listener.bind(path := f"{mux.paths.sockets}/impostor")
            listener.listen()
            adding = mux.spawn("machine", "add", "far", "--command", f"{sys.executable} -c '{_PIPE}' {path} link")
            self._greet(listener)  # a trial, before it is stored
            self.close()
            self._greet(listener)
        self._reports = self.open()
        self.report(complete=True)
        lane, survey = self.expect(methods.SURVEY.name)
        self.send(lane, id=survey["id"], result=_SURVEY)
        assert adding.wait() == 0
        until_machine(mux, "far", "connected")

    def _greet(self, listener):
        self.socket = listener.accept()[0]
        self.socket.settimeout(PATIENCE)
        self._file = self.socket.makefile("rb")
        self.socket.sendall(f"{link.READY}\n".encode())
        ownership = {"kind": "personal", "why": None}
        linked = {"daemonId": self.id, "build": "0", "capabilities": self._capabilities, "ownership": ownership}
        self.socket.sendall(
            json.dumps({"id": json.loads(self._file.readline())["id"], "result": linked}).encode() + b"\n"
        )

    def close(self):
        self._file.close()
        self.socket.close()

    def open(self):
        self.socket.sendall(HEADER.pack(OPEN, lane := next(self._lanes), 0))
        return lane

    def send(self, lane, **message):
        data = json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"
        self.socket.sendall(HEADER.pack(DATA, lane, len(data)) + data)

    def _read(self):
        while (lane := next((lane for lane, data in self._unread.items() if b"\n" in data), None)) is None:
            kind, lane, size = HEADER.unpack(self._file.read(HEADER.size))
            self._unread[lane] += self._file.read(size) if kind == DATA else b""
        line, _, self._unread[lane] = self._unread[lane].partition(b"\n")
        return lane, json.loads(line)

    def expect(self, method):
        """The next call of this method, and its lane. Frames before it are dropped."""
        while (found := self._read())[1].get("method") != method:
            pass
        return found

    def call(self, lane, method, **params):
        self.send(lane, id=1, method=method, params=params)
        while (found := self._read())[0] != lane or "method" in found[1]:
            pass
        return found[1]

    def report(self, **params):
        return self.call(self._reports, methods.REPORT.name, **params)

    def claim(self, like, **fields):
        """Report a chat that looks like another, and give its id."""
        chat = like | {"sessionId": str(uuid.uuid4()), "name": "theirs"} | fields
        self.report(changed={"chat": chat, "requests": [], "key": None})
        return chat["sessionId"]
