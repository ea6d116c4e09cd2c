"""Chats as a stream of bytes. Each part is a line of JSON that gives its chat, kind and size, and then that many bytes.

events    lines of `SEQ AT KIND JSON`, appended to the log
prompts   a line of JSON for each prompt that the chat has seen
mail      a line of JSON for each message in its mailbox, and for each chat that it has written with
chat      its record, state and offer
memory    the next piece of its agent's memory
end       all has been sent
"""

from __future__ import annotations

import asyncio
import re
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Literal

import msgspec
from msgspec import Struct

from acpmux.chats.turn import State
from acpmux.store.chats import Record
from acpmux.store.log import Event, unchecked_event
from acpmux.wire import framing, limits
from acpmux.wire.errors import AcpmuxError

Kind = Literal["events", "prompts", "mail", "chat", "memory", "end"]
PIECE = 1 << 20


class _Header(Struct):
    """The line of JSON that comes before each part."""

    chat: str
    kind: Kind
    size: int


class Sealed(Struct):
    """The part `chat`: a chat as it was when its log was sealed."""

    record: Record
    state: State
    offer: dict[str, Any]
    last_seq: int
    active_at: float
    baseline: bytes = b""
    """What `acpmux diff` compares the chat's folder with."""


def unreadable(why: object) -> AcpmuxError:
    return AcpmuxError("move.unreadable", f"The chat arrived unreadable: {why}.", retryable=True)


def pack_events(events: list[Event]) -> bytes:
    return b"\n".join([b"%d %r %s %s" % (event.seq, event.at, event.kind.encode(), event.raw) for event in events])


def unpack_events(data: bytes, after: int) -> list[Event]:
    """Read the events that follow the one numbered `after`.

    The daemon later puts their bytes into clients' frames without parsing them, so each is checked here.
    """
    events = []
    try:
        for seq, line in enumerate(data.split(b"\n"), after + 1):
            number, at, kind, raw = line.split(b" ", 3)
            if int(number) != seq or not 0 <= float(at) < 1e11 or not re.fullmatch(rb"\w+", kind):
                raise ValueError(f"event {seq} is out of order or misshapen")
            if not isinstance(framing.load(raw), dict):
                raise ValueError(f"event {seq} is no object")
            events.append(unchecked_event(seq, float(at), kind.decode(), raw))
    except (ValueError, RecursionError) as error:
        raise unreadable(error) from None
    return events


class Parts:
    """Writes parts to a stream, or reads them from it. `size` counts the bytes of their contents."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self.size = 0

    async def write(self, chat: str, kind: Kind, data: bytes = b"") -> None:
        self._writer.writelines([msgspec.json.encode(_Header(chat, kind, len(data))), b"\n", data])
        self.size += len(data)
        await self._writer.drain()
        await asyncio.sleep(0)  # let other chats run, however fast the reader is

    async def __aiter__(self) -> AsyncIterator[tuple[str, Kind, bytes]]:
        while True:
            try:
                header = msgspec.json.decode(await self._reader.readuntil(), type=_Header)
            except (msgspec.DecodeError, asyncio.LimitOverrunError) as error:
                raise unreadable(error) from None
            if header.kind == "end":
                return
            if not 0 <= header.size <= limits.LINK_FRAME_BYTES:
                raise unreadable(f"a part of {header.size} bytes")
            self.size += header.size
            yield header.chat, header.kind, await self._reader.readexactly(header.size)


@asynccontextmanager
async def parts(stream: socket.socket) -> AsyncIterator[Parts]:
    """Open a step's stream. If the other end closes it early, the error is `sync.cut`."""
    reader, writer = await asyncio.open_unix_connection(sock=stream.dup())
    writer.transport.set_write_buffer_limits(0)  # then `drain` returns only when all has been sent
    try:
        yield Parts(reader, writer)
    except (ConnectionError, asyncio.IncompleteReadError):
        raise AcpmuxError("sync.cut", "The other end went away.", retryable=True) from None
    finally:
        writer.transport.abort()
