"""One end of a JSON-RPC connection, on an asyncio transport."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol, cast

from acpmux.wire import framing
from acpmux.wire.errors import AcpmuxError, cancelled
from acpmux.wire.framing import BadFrame, Json, LineSplitter, RequestId


class Call:
    """A request that gets exactly one response, or a notification, which gets none."""

    def __init__(self, peer: Peer, request_id: RequestId | None, params: Any = None) -> None:
        self._peer = peer
        self.params = params
        self.id = request_id
        self.done = self.failed = False
        self._cleanups: list[Callable[[], object]] = []

    def answer(self, result: Any) -> None:
        self._finish(b"" if self.id is None else framing.response(self.id, result))

    def fail(self, error: AcpmuxError) -> None:
        self.failed |= not self.done
        self._finish(b"" if self.id is None else framing.refusal(self.id, error))

    def on_done(self, cleanup: Callable[[], object]) -> None:
        """Run `cleanup` once this is answered, withdrawn, or its connection is lost."""
        if self.done:
            cleanup()
        else:
            self._cleanups.append(cleanup)

    def _finish(self, frame: bytes) -> None:
        if not self.done:
            self.done = True
            self._peer.finished(self, frame)
            for cleanup in self._cleanups:
                cleanup()


class SilentCall(Call):
    """A request that the daemon makes in a client's name, and whose response that client does not expect."""

    def _finish(self, frame: bytes) -> None:
        super()._finish(b"")


class Inner(SilentCall):
    """A silent call whose response a handler awaits."""

    _numbers = itertools.count()

    def __init__(self, peer: Peer, params: Any) -> None:
        super().__init__(peer, f"acpmux-inner:{next(self._numbers)}", params)
        self._outcome: asyncio.Queue[Any] = asyncio.Queue()

    def answer(self, result: Any) -> None:
        self._outcome.put_nowait(result)
        super().answer(result)

    def fail(self, error: AcpmuxError) -> None:
        self._outcome.put_nowait(error)
        super().fail(error)

    def withdraw(self) -> None:
        self.fail(cancelled())

    async def result(self) -> Any:
        try:
            if isinstance(outcome := await self._outcome.get(), AcpmuxError):
                raise outcome
            return outcome
        finally:
            self.withdraw()


class Listener(Protocol):
    def called(self, call: Call, method: str, params: Any) -> None: ...
    def answered(self, message: Json) -> None: ...
    def closed(self) -> None: ...


class Peer(asyncio.Protocol):
    """Frames go out in the order that they are written. Writers of bulk data heed `congested`."""

    def __init__(self, accept: Callable[[Peer], Listener]) -> None:
        self._accept = accept
        self._splitter = LineSplitter()
        self._calls: dict[RequestId, Call] = {}
        self._writable = asyncio.Event()
        self._writable.set()
        self._gathered: list[bytes] | None = None
        self.congested = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._listener = self._accept(self)

    def connection_lost(self, exc: Exception | None) -> None:
        for call in list(self._calls.values()):
            call.fail(AcpmuxError("request.cancelled", "The connection closed."))
        self._listener.closed()

    def pause_writing(self) -> None:
        self.congested = True
        self._writable.clear()

    def resume_writing(self) -> None:
        self.congested = False
        self._writable.set()
        self.transport.resume_reading()

    async def drained(self) -> None:
        await self._writable.wait()

    def write(self, frames: bytes) -> None:
        if self._gathered is not None:
            self._gathered.append(frames)
        elif frames and not self.transport.is_closing():
            self.transport.write(frames)

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """Send all that is written in this block in one piece, since each piece wakes the reader. Do not await or
        nest."""
        gathered: list[bytes] = []
        self._gathered = gathered
        try:
            yield
        finally:
            self._gathered = None
            self.write(b"".join(gathered))

    def finished(self, call: Call, frame: bytes) -> None:
        if call.id is not None and self._calls.get(call.id) is call:
            del self._calls[call.id]
        self.write(frame)

    def data_received(self, data: bytes) -> None:
        for line in self._splitter.feed(data):
            if line.strip():
                try:
                    self._receive(framing.parse(line))
                except BadFrame as error:
                    self.write(framing.refusal(error.request_id if error.is_request else None, error))
        # Reading pauses only here, and not in pause_writing, so a client that slowly reads a flood still gets its
        # cancel through.
        if self.congested:
            self.transport.pause_reading()

    def _receive(self, message: Json) -> None:
        method, request_id = message.get("method"), message.get("id")
        known_id = request_id if type(request_id) in (int, str) else None
        if method is None and ("result" in message or "error" in message):
            self._listener.answered(message)
        elif not isinstance(method, str) or ("id" in message and known_id is None):
            error = AcpmuxError("frame.invalid", "A request needs a method, and an id that is a string or an integer.")
            self.write(framing.refusal(known_id, error))
        elif method == "$/cancel_request" and known_id is None:
            self._withdraw(framing.dig(message, "params", "requestId"))
        else:
            call = Call(self, known_id, message.get("params"))
            if known_id is not None:
                self._calls[known_id] = call
            self._listener.called(call, method, message.get("params"))

    def _withdraw(self, request_id: Any) -> None:
        if type(request_id) in (int, str) and (call := self._calls.get(request_id)):
            call.fail(cancelled())
