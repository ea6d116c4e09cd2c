"""Plain bytes over a link: a lane spliced to a socket at each end, with back-pressure."""

from __future__ import annotations

import asyncio
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import cast

from acpmux.machines.link import dialing
from acpmux.machines.machine import Machine
from acpmux.wire import framing, methods
from acpmux.wire.framing import Json
from acpmux.wire.methods import moves as move_methods


class _Half(asyncio.Protocol):
    """One side of a splice. It writes what it reads to the other side, and pauses that side when it is congested."""

    def __init__(self, other: asyncio.Transport | None = None) -> None:
        self.other = cast(asyncio.Transport, other)

    def data_received(self, data: bytes) -> None:
        if not self.other.is_closing():
            self.other.write(data)

    def pause_writing(self) -> None:
        self.other.pause_reading()

    def resume_writing(self) -> None:
        self.other.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self.other.close()


async def splice(lane: asyncio.Transport, stream: socket.socket) -> None:
    """Copy bytes both ways between a lane and a socket. Nothing may arrive on the lane before this is called.

    Whichever closes first closes the other, once all that was written has been sent.
    """
    transport, _ = await asyncio.get_running_loop().create_unix_connection(lambda: _Half(lane), sock=stream)
    lane.set_protocol(_Half(transport))
    if lane.is_closing():
        transport.close()


@asynccontextmanager
async def carried(machine: Machine, stream: socket.socket) -> AsyncIterator[str]:
    """Carry a socket's bytes to a machine on a new lane, and give the id by which one call there can take the
    stream."""
    responses: asyncio.Queue[Json | None] = asyncio.Queue()
    with stream:
        link = await machine.reach()
        lane = link.open(
            dialing.LaneClient(lambda got: responses.put_nowait(got[0][1]), lambda: responses.put_nowait(None))
        )
        try:
            opening = framing.request(0, move_methods.STREAM.name, {"streamId": (stream_id := os.urandom(8).hex())})
            lane.write(framing.notification(methods.ACT_FOR.name, {}) + opening)
            machine.result_of(move_methods.STREAM, await responses.get())
            await splice(lane, stream.dup())
            stream.close()
            yield stream_id
        except BaseException:
            # Close it only on a failure. After a success bytes may still be on their way, and the far end closes it.
            lane.close()
            raise
