"""The stream between two workers. It carries messages, runs of bytes, and a failure in place of either."""

from __future__ import annotations

import json
import select
import socket
import struct
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TypeVar, cast

from acpmux.folders import failures
from acpmux.folders.sync.progress import progress
from acpmux.folders.sync.protocol.messages import Answer, Asked, Envelope, Hello, Question, Request
from acpmux.folders.sync.protocol.shapes import fits
from acpmux.wire.errors import AcpmuxError

VERSION = 3
_HEADER = struct.Struct(">cI")
"""Each frame begins with its kind, which is one of the five below, and its size."""
_MESSAGE = b"m"
_BYTES = b"b"
_COMPRESSED = b"z"
_END = b"."
_FAILURE = b"!"
_LARGEST_MESSAGE = 512 << 20
_LARGEST_CHUNK = 1 << 20
_BATCH = 64 << 10
_SKIP_AFTER_NOISE = 32
"""After a large chunk that does not compress, this many more are sent without trying."""
_LINGER_SECONDS = 3
_REASONS = ("sync_conflict", "sync.refused", "sync.no_space", "sync.failed", "validation.invalid")
"""The reasons that the other side's failure may keep. Any other becomes `sync.failed`."""

_Message = TypeVar("_Message")
_Hello = TypeVar("_Hello", bound=Hello)


class WorkerStream:
    """One worker's end of the stream. It blocks, and raises AcpmuxError if the other side fails, lies or goes away."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(True)
        self._socket = connection
        self._reader = connection.makefile("rb", buffering=_BATCH)
        self._unsent = bytearray()
        self._is_over = False
        self.bytes_sent = 0

    def send(self, message: object) -> None:
        """Send one message now."""
        self._put(_MESSAGE, zlib.compress(json.dumps(message, separators=(",", ":")).encode(), 1))
        self.flush()

    def receive(self, shape: type[_Message]) -> _Message:
        """Read the next message, which must have this type."""
        kind, data = self._take()
        if kind != _MESSAGE:
            raise _garbled()
        try:
            message = json.loads(_inflate(data, _LARGEST_MESSAGE))
        except (ValueError, RecursionError):
            raise _garbled() from None
        return _checked(message, shape)

    def receive_hello(self, shape: type[_Hello]) -> _Hello:
        """Read a hello. The version is checked first, because another version's hello may have other fields."""
        hello = self.receive(Hello)
        if hello["version"] != VERSION:
            raise failures.failed("The two machines sync in different ways. Update acpmux on both.", retryable=False)
        return _checked(hello, shape)

    def request(self, request: Request[Asked], asked: Asked) -> None:
        """Send a request. The caller then reads whatever the sender replies."""
        self.send({"ask": request.name, **cast("dict[str, object]", asked)})

    def ask(self, question: Question[Asked, Answer], asked: Asked) -> Answer:
        """Send a question, and return the answer."""
        self.request(question, asked)
        return self.receive(question.answer)

    def send_run(self, chunks: Iterable[bytes], *, compress: bool = False) -> None:
        """Send these chunks as one run of bytes. Runs are buffered, so call `flush` after the last one."""
        to_skip = 0
        for chunk in chunks:
            to_skip -= 1
            if compress and to_skip < 0:
                compressed = zlib.compress(chunk, 1)
                if len(compressed) < len(chunk) * 0.9:
                    self._put(_COMPRESSED, compressed)
                    continue
                to_skip = _SKIP_AFTER_NOISE if len(chunk) > _BATCH else 0
            self._put(_BYTES, chunk)
        self._put(_END, b"")

    def receive_run(self) -> Iterator[bytes]:
        """The chunks of the next run of bytes."""
        while True:
            kind, data = self._take()
            if kind == _BYTES:
                yield data
            elif kind == _COMPRESSED:
                yield _inflate(data, _LARGEST_CHUNK)
            elif kind == _END:
                return
            else:
                raise _garbled()

    def flush(self) -> None:
        data, self._unsent = self._unsent, bytearray()
        try:
            self._socket.sendall(data)
        except OSError:
            while True:  # Reading on raises the other side's failure if it sent one, and otherwise `sync.cut`.
                self._take()
        self.bytes_sent += len(data)

    def fail(self, error: AcpmuxError) -> None:
        """Send a failure, and read on for a moment. Otherwise the other side could be stuck writing, and miss it."""
        if self._is_over:
            return
        data = json.dumps([error.reason, error.message, error.retryable, error.details.get("paths")]).encode()
        deadline = time.monotonic() + _LINGER_SECONDS
        with suppress(OSError):
            self._socket.settimeout(_LINGER_SECONDS)
            self._socket.sendall(self._unsent + _HEADER.pack(_FAILURE, len(data)) + data)
            while time.monotonic() < deadline and self._socket.recv(_LARGEST_CHUNK):
                pass

    def _put(self, kind: bytes, data: bytes) -> None:
        self._unsent += _HEADER.pack(kind, len(data))
        self._unsent += data
        if len(self._unsent) >= _BATCH and kind != _MESSAGE:
            self.flush()
            if select.select([self._socket], [], [], 0)[0]:  # During a run, the other side may send only a failure.
                self._take()
                raise _garbled()

    def _take(self) -> tuple[bytes, bytes]:
        """Read the kind and data of the next frame. A failure is raised."""
        kind, size = _HEADER.unpack(self._read(_HEADER.size))
        if size > (_LARGEST_MESSAGE if kind == _MESSAGE else 8 * _LARGEST_CHUNK):
            raise _garbled()
        data = self._read(size)
        if kind == _FAILURE:
            self._is_over = True
            raise _their_failure(data)
        return kind, data

    def _read(self, size: int) -> bytes:
        with suppress(OSError):
            data = self._reader.read(size)
            if len(data) == size:
                return data
        self._is_over = True
        raise failures.cut()


class Responder:
    """The sender's table of handlers, which serves the receiver's requests."""

    def __init__(self, stream: WorkerStream) -> None:
        self._stream = stream
        self._handlers: dict[str, Callable[[object], None]] = {}

    def on_request(self, request: Request[Asked], handle: Callable[[Asked], None]) -> None:
        """Add a handler that writes its own reply to the stream."""
        self._handlers[request.name] = lambda message: handle(_checked(message, request.asked))

    def on_question(self, question: Question[Asked, Answer], answer: Callable[[Asked], Answer]) -> None:
        """Add a handler whose return value is the reply."""
        self.on_request(question, lambda asked: self._stream.send(answer(asked)))

    def serve_until(self, last: Request[Asked]) -> Asked:
        """Serve requests until the request `last` comes, and return its details."""
        while True:
            progress.doing = "waiting for the other side"
            message = self._stream.receive(Envelope)
            if message["ask"] == last.name:
                return _checked(message, last.asked)
            if message["ask"] not in self._handlers:
                raise _garbled()
            self._handlers[message["ask"]](message)


def _checked(message: object, shape: type[_Message]) -> _Message:
    if not fits(message, shape):
        raise _garbled()
    return cast("_Message", message)


def _garbled() -> AcpmuxError:
    return failures.refused("The other side sent something that is not part of a sync")


def _inflate(data: bytes, limit: int) -> bytes:
    with suppress(zlib.error):
        inflater = zlib.decompressobj()
        whole = inflater.decompress(data, limit)
        if inflater.eof:
            return whole
    raise _garbled()


def _their_failure(data: bytes) -> AcpmuxError:
    try:
        reason, message, retryable, paths = json.loads(data)
        details = {} if paths is None else {"paths": [failures.printable(str(path)) for path in paths]}
    except (ValueError, TypeError, RecursionError):
        return _garbled()
    reason = reason if reason in _REASONS else "sync.failed"
    return AcpmuxError(reason, failures.printable(str(message)[:4000]), retryable=bool(retryable), **details)
