"""`acpmux link`: the far end of a link. After the greeting it only copies bytes; the two daemons do the rest."""

from __future__ import annotations

import os
import socket
import sys
import threading
from contextlib import suppress

from acpmux.client.connector import Connector
from acpmux.wire import framing, link
from acpmux.wire.errors import AcpmuxError

_READ = 1 << 18
_LONGEST_GREETING = 1 << 16


def _print(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def _to_daemon(daemon: socket.socket) -> None:
    with suppress(OSError):
        while data := os.read(0, _READ):
            daemon.sendall(data)
    with suppress(OSError):
        daemon.shutdown(socket.SHUT_RDWR)


def run() -> None:
    connector = Connector()
    if (channel := connector.connect()) and connector.daemon["caller"]:
        raise AcpmuxError("caller.refused", "Only the person may open a link, and an agent is calling.")
    _print(f"\n{link.READY}\n".encode())
    # Skip to the greeting. A wrapper that runs `acpmux link` whatever its arguments also passes on the script that was
    # meant for sh.
    lines = iter(lambda: sys.stdin.buffer.readline(_LONGEST_GREETING), b"")
    if not (greeting := next((line for line in lines if line.startswith(b'{"')), None)):
        return
    try:
        channel = channel or connector.open(reconnecting=not framing.dig(framing.parse(greeting), "params", "asked"))
    except AcpmuxError as error:
        _print(framing.refusal(0, error))
        raise
    channel.write(greeting)
    threading.Thread(target=_to_daemon, args=[channel.socket], daemon=True).start()
    with suppress(ConnectionResetError):
        while data := channel.socket.recv(_READ):
            _print(data)
