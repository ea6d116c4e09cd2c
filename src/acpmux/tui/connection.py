"""One connection to the daemon for all calls at once, which keeps their order. It is made again when it is lost."""

from __future__ import annotations

import asyncio
import itertools
import sys
from contextlib import suppress
from typing import Any

from acpmux.client import shell
from acpmux.client.channel import Channel, Disconnected
from acpmux.client.connector import Connector
from acpmux.wire import framing, retries
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json

_RETRY_SECONDS = 0.1


class Connection:
    """Sends calls to the daemon, and matches each response to its call."""

    def __init__(self, connector: Connector, channel: Channel | None = None) -> None:
        self._connector = connector
        self._first = channel
        self._dialing = asyncio.Lock()
        self._writer: asyncio.StreamWriter | None = None
        self._reading: asyncio.Task[None] | None = None
        self._numbers = itertools.count()
        self._calls: dict[int, asyncio.Future[Json | None]] = {}

    async def _open(self) -> asyncio.StreamWriter:
        async with self._dialing:
            if not self._writer:
                # Only a reconnect can take long, when it has a daemon to start.
                channel = self._first or self._connector.connect() or await asyncio.to_thread(self._connector.open)
                self._first = None
                reader, self._writer = await asyncio.open_unix_connection(sock=channel.socket, limit=sys.maxsize // 4)
                self._reading = asyncio.create_task(self._read(reader, self._writer))
                # the daemon takes calls in order, so none need wait for this answer
                if shell.is_taken_by(self._connector.daemon):
                    self._writer.write(framing.request(next(self._numbers), shell.METHOD, shell.describe()))
            return self._writer

    async def _read(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with suppress(OSError, asyncio.IncompleteReadError):
                while True:
                    message = framing.load(await reader.readuntil())
                    if (call := self._calls.get(message.get("id"))) and not call.done():
                        call.set_result(message)
        finally:
            writer.close()
            self._writer = None
            for call in self._calls.values():
                if not call.done():
                    call.set_result(None)

    async def close(self) -> None:
        if self._reading:
            self._reading.cancel()
            await asyncio.wait([self._reading])

    async def call(self, method: str, params: Json) -> Any:
        """Send a call once. Cancelling this withdraws the call."""
        writer, number = await self._open(), next(self._numbers)
        answer = self._calls[number] = asyncio.get_running_loop().create_future()
        writer.write(framing.request(number, method, params))
        try:
            response = await answer
        except asyncio.CancelledError:
            if not writer.is_closing():
                writer.write(framing.notification("$/cancel_request", {"requestId": number}))
            raise
        finally:
            del self._calls[number]
        if response is None:
            raise Disconnected(sent=True)
        if "error" in response:
            raise AcpmuxError.from_wire(response["error"])
        return response["result"]

    async def request(self, method: str, params: Json) -> Any:
        """Send a call, and again after a failure if the method's entry allows that."""
        repeatable = retries.is_repeatable(method, params)
        for _ in range(retries.ATTEMPTS - 1):
            try:
                return await self.call(method, params)
            except AcpmuxError as error:
                if not retries.may_retry(error.reason, repeatable=repeatable):
                    raise
            await asyncio.sleep(_RETRY_SECONDS)
        return await self.call(method, params)

    async def ask(self, name: str, /, **params: Any) -> Any:
        """A short way to write `request` for the method `_acpmux/NAME`."""
        return await self.request(f"_acpmux/{name}", params)
