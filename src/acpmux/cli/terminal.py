"""Lends this terminal to a program on another machine. It needs no ssh, so it works over any link."""

from __future__ import annotations

import base64
import os
import signal
import sys
import termios
import threading
import time
import tty
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from queue import SimpleQueue

from acpmux.client.channel import Channel, Disconnected
from acpmux.client.connector import Connector
from acpmux.wire import framing
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json

_EOF_SECONDS = 0.2


def _size() -> tuple[int, int]:
    return termios.tcgetwinsize(0) if os.isatty(0) else (24, 80)


@contextmanager
def _raw() -> Iterator[None]:
    if not os.isatty(0):
        yield
        return
    before = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSADRAIN)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, before)


def _read_keys(inputs: SimpleQueue[Json]) -> None:
    with suppress(OSError):
        while data := os.read(0, 1 << 16):
            inputs.put({"data": base64.b64encode(data).decode()})
    # Send Ctrl-D again and again: a terminal has no lasting end of input, and one Ctrl-D is lost when the program
    # changes the terminal's mode.
    while True:
        inputs.put({"data": base64.b64encode(b"\x04").decode()})
        time.sleep(_EOF_SECONDS)


def _send_inputs(inputs: SimpleQueue[Json], channel: Channel, machine: str) -> None:
    with suppress(Disconnected):
        while True:
            channel.write(framing.notification("_acpmux/terminal_input", inputs.get() | {"machine": machine}))


def run(machine: str, cwd: str = "~", command: list[str] | None = None, env: dict[str, str] | None = None) -> int:
    """Run `command`, or else the person's shell, on a machine with this terminal. Returns its exit status."""
    rows, columns = _size()
    env = {"TERM": os.environ.get("TERM", "dumb"), **(env or {})}
    params = {"machine": machine, "cwd": cwd, "command": command or [], "env": env, "rows": rows, "columns": columns}
    inputs: SimpleQueue[Json] = SimpleQueue()
    signal.signal(signal.SIGWINCH, lambda *_: inputs.put({"size": _size()}))
    with closing(Connector().open()) as channel, _raw():
        channel.write(framing.request(0, "_acpmux/terminal", params))
        # wait for the first output, since input that comes before the terminal is open is dropped
        while not channel.lines:
            channel.fill()
        threading.Thread(target=_read_keys, args=[inputs], daemon=True).start()
        threading.Thread(target=_send_inputs, args=[inputs, channel, machine], daemon=True).start()
        while True:
            while not channel.lines:
                channel.fill()
            message = framing.load(channel.lines.popleft())
            if "error" in message:
                raise AcpmuxError.from_wire(message["error"])
            if "result" in message:
                return int(message["result"]["status"])
            sys.stdout.buffer.write(base64.b64decode(message["params"]["data"]))
            sys.stdout.buffer.flush()
