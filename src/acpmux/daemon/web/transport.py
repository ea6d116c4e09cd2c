"""A WebSocket as an asyncio transport of lines, so that a browser is served exactly as a socket is."""

from __future__ import annotations

import asyncio
from collections import deque
from contextlib import suppress

from aiohttp import WSMsgType, web

from acpmux.wire.peer import Peer

_HIGH_WATER = 1 << 18


class WebSocketTransport(asyncio.Transport):
    """Carries each line that a `Peer` writes as one text frame, and gives it each frame as one line."""

    def __init__(self, socket: web.WebSocketResponse, peer: Peer) -> None:
        super().__init__()
        self._socket = socket
        self._peer = peer
        self._unsent: deque[bytes] = deque()
        self._size = 0
        self._has_output = asyncio.Event()
        self._may_read = asyncio.Event()
        self._may_read.set()
        self._closed = asyncio.Event()

    async def run(self) -> None:
        """Carry frames both ways until either end closes."""
        self._peer.connection_made(self)
        tasks = [asyncio.create_task(work) for work in (self._read(), self._send(), self._closed.wait())]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self.close()
            for task in tasks:
                task.cancel()
            self._peer.connection_lost(None)

    async def _read(self) -> None:
        async for message in self._socket:
            if message.type is WSMsgType.TEXT and not self.is_closing():
                # A frame may be pretty-printed, and JSON has a raw line break only where a space means the same.
                self._peer.data_received(message.data.encode().replace(b"\n", b" ") + b"\n")
            await self._may_read.wait()

    async def _send(self) -> None:
        with suppress(ConnectionError):
            while await self._has_output.wait():
                frames = self._unsent.popleft()
                for frame in filter(None, frames.split(b"\n")):
                    # A browser hangs up on bad UTF-8, which another machine could pass on.
                    text = frame if frame.isascii() else frame.decode(errors="replace").encode()
                    await self._socket.send_frame(text, WSMsgType.TEXT)
                self._size -= len(frames)
                if not self._unsent:
                    self._has_output.clear()
                    if self._peer.congested:
                        self._peer.resume_writing()

    def write(self, data: bytes | bytearray | memoryview) -> None:
        self._unsent.append(bytes(data))
        self._size += len(data)
        self._has_output.set()
        if self._size > _HIGH_WATER and not self._peer.congested:
            self._peer.pause_writing()

    def pause_reading(self) -> None:
        self._may_read.clear()

    def resume_reading(self) -> None:
        self._may_read.set()

    def is_closing(self) -> bool:
        return self._closed.is_set()

    def close(self) -> None:
        self._closed.set()

    abort = close
