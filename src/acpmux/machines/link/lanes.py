"""Many connections over one link. Each lane is an asyncio transport, so the code on it cannot tell it from a socket.

A packet is a kind, a lane and a size; DATA is followed by that many bytes. A lane may have WINDOW bytes in flight, and
lanes take turns in small pieces. So neither a slow reader nor a bulk transfer delays another lane.
"""

from __future__ import annotations

import asyncio
import itertools
import struct
import time
from collections.abc import Callable
from typing import cast

OPEN, DATA, CREDIT, CLOSE, PING = range(1, 6)
HEADER = struct.Struct("!BII")
WINDOW = 1 << 20
_PIECE = 1 << 16
_CONGESTED = 1 << 18
_LANES = 1000


class Lane(asyncio.Transport):
    """One connection within a link. It sends only as many bytes as the far end has given it credit for."""

    def __init__(self, link: Link, number: int, protocol: asyncio.Protocol) -> None:
        super().__init__()
        self._link = link
        self._number = number
        self._protocol = protocol
        self._unsent = bytearray()
        self._credit = WINDOW
        self._owed = 0
        """Bytes received that the far end has not been given credit for."""
        self._reading = True
        self._congested = False
        self._closing = False

    def write(self, data: bytes | bytearray | memoryview) -> None:
        if self._closing:
            return
        self._unsent += data
        self._link.flush_soon()
        if not self._congested and len(self._unsent) > _CONGESTED:
            self._congested = True
            self._protocol.pause_writing()

    def next_packet(self) -> bytes:
        """The lane's next packet to send. It is empty if there is nothing to send, or no credit."""
        if self._closing and not self._unsent and self._number in self._link.lanes:
            del self._link.lanes[self._number]
            asyncio.get_running_loop().call_soon(self._protocol.connection_lost, None)
            return HEADER.pack(CLOSE, self._number, 0)
        size = min(len(self._unsent), self._credit, _PIECE)
        if not size:
            return b""
        packet = HEADER.pack(DATA, self._number, size) + self._unsent[:size]
        del self._unsent[:size]
        self._credit -= size
        if self._congested and len(self._unsent) <= _PIECE:
            self._congested = False
            self._protocol.resume_writing()
        return packet

    def credited(self, size: int) -> None:
        self._credit += size
        self._link.flush_soon()

    def received(self, data: bytes) -> None:
        self._owed += len(data)
        if self._owed > WINDOW:
            self._link.close("it sent more than a lane may hold")
            return
        if not self._closing:
            self._protocol.data_received(data)
        self._give_credit()

    def _give_credit(self) -> None:
        if self._reading and self._owed >= WINDOW // 4:
            self._link.signal(CREDIT, self._number, self._owed)
            self._owed = 0

    def pause_reading(self) -> None:
        """Stop giving credit. What is already in flight still arrives."""
        self._reading = False

    def resume_reading(self) -> None:
        self._reading = True
        self._give_credit()

    def is_closing(self) -> bool:
        return self._closing

    def set_protocol(self, protocol: asyncio.BaseProtocol) -> None:
        self._protocol = cast(asyncio.Protocol, protocol)

    def close(self) -> None:
        """Close the lane once what has been written is sent. What still arrives is dropped."""
        self._closing = True
        self.resume_reading()
        self._link.flush_soon()

    @property
    def link(self) -> Link:
        return self._link

    @property
    def cut_since(self) -> float | None:
        """The time at which the other end was last heard, if the link has ended. Otherwise None."""
        return self._link.heard_at if self._link.ended.done() else None

    def lost(self) -> None:
        self._closing = True
        self._protocol.connection_lost(None)


class Link(asyncio.Protocol):
    """One end of a link. `accept` makes the protocol for each lane that the other end opens.

    The dialing end gives its lanes odd numbers, and the other end even ones. A link that is silent for `timeout`
    seconds is closed.
    """

    def __init__(self, accept: Callable[[], asyncio.Protocol], timeout: float, *, dialed_by_us: bool) -> None:
        self._accept = accept
        self._timeout = timeout
        self._numbers = itertools.count(1 if dialed_by_us else 2, 2)
        self._loop = asyncio.get_running_loop()
        self._transport: asyncio.Transport | None = None
        self._received = bytearray()
        self._signals: list[bytes] = []
        self._flush_due = self._paused = False
        self._quiet_checks = 0
        self.heard_at = time.time()
        self.lanes: dict[int, Lane] = {}
        self.urgent: Lane | None = None
        """What is written on this lane arrives before what other lanes wrote in the same turn of the loop."""
        self.ended: asyncio.Future[str | None] = self._loop.create_future()
        """This future is set when the link ends, to this end's reason, or to None if it gave none."""

    def open(self, protocol: asyncio.Protocol) -> Lane:
        number = next(self._numbers)
        self.signal(OPEN, number)
        return self._add(number, protocol)

    def _add(self, number: int, protocol: asyncio.Protocol) -> Lane:
        lane = self.lanes[number] = Lane(self, number, protocol)
        protocol.connection_made(lane)
        return lane

    def close(self, why: str | None = None) -> None:
        if self.ended.done():
            return
        self.ended.set_result(why)
        if self._transport:
            self._transport.abort()
        lanes, self.lanes = self.lanes, {}
        for lane in lanes.values():
            lane.lost()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.flush_soon()
        self._keep_alive()

    def connection_lost(self, exc: Exception | None) -> None:
        self.close()

    def _keep_alive(self) -> None:
        # Silence is counted in checks, not in seconds, so that a stall of this process is not blamed on the other end.
        self._quiet_checks += 1
        if self._quiet_checks > 4:
            self.close(f"it was silent for {self._timeout:g} s")
        elif not self.ended.done():
            self.signal(PING)
            self._loop.call_later(self._timeout / 4, self._keep_alive)

    def data_received(self, data: bytes) -> None:
        self._quiet_checks = 0
        self.heard_at = time.time()
        received = self._received
        start = 0
        received += data
        while len(received) - start >= HEADER.size and not self.ended.done():
            kind, number, size = HEADER.unpack_from(received, start)
            body = start + HEADER.size
            end = body + size if kind == DATA and size <= WINDOW else body
            if end > len(received):
                break
            self._take(kind, number, size, bytes(received[body:end]))
            start = end
        del received[:start]

    def _take(self, kind: int, number: int, size: int, data: bytes) -> None:
        lane = self.lanes.get(number)
        if not OPEN <= kind <= PING or size > WINDOW or (kind == OPEN and lane):
            self.close("something else wrote to its output")
        elif kind == OPEN and len(self.lanes) < _LANES:
            self._add(number, self._accept())
        elif kind == OPEN:
            self.signal(CLOSE, number)
        elif lane and kind == DATA:
            lane.received(data)
        elif lane and kind == CREDIT:
            lane.credited(size)
        elif lane and kind == CLOSE:
            self.lanes.pop(number).lost()

    def signal(self, kind: int, number: int = 0, size: int = 0) -> None:
        """Queue a packet that has no body. Such packets go ahead of the lanes' data."""
        self._signals.append(HEADER.pack(kind, number, size))
        self.flush_soon()

    def pause_writing(self) -> None:
        self._paused = True

    def resume_writing(self) -> None:
        self._paused = False
        self.flush_soon()

    def flush_soon(self) -> None:
        if not self._flush_due:
            self._flush_due = True
            self._loop.call_soon(self._flush)

    def _flush(self) -> None:
        self._flush_due = False
        while self._transport and not self._paused and not self._transport.is_closing():
            packets, self._signals = self._signals, []
            if self.urgent:
                packets += iter(self.urgent.next_packet, b"")
            packets += [lane.next_packet() for lane in list(self.lanes.values())]
            data = b"".join(packets)
            if not data:
                return
            self._transport.write(data)
