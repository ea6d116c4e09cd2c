"""The stream between two workers: messages, runs of bytes, and a failure that may come in place of either."""

from __future__ import annotations

import json
import select
import socket
import struct
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from acpmux.folders import failures
from acpmux.folders.sync import messages
from acpmux.wire.errors import AcpmuxError

VERSION = 3
_HEADER = struct.Struct(">cI")
_MESSAGE, _BYTES, _SQUEEZED, _END, _FAILURE = b"m", b"b", b"z", b".", b"!"
_LARGEST_MESSAGE, _LARGEST_CHUNK = 512 << 20, 1 << 20
_BATCH = 64 << 10
_SKIP_AFTER_NOISE = 32
_LINGER_SECONDS = 3
_REASONS = ("sync_conflict", "sync.refused", "sync.no_space", "sync.failed", "validation.invalid")


class WorkerStream:
    def __init__(self, stream: socket.socket) -> None:
        stream.setblocking(True)
        self._stream = stream
        self._reader = stream.makefile("rb", buffering=_BATCH)
        self._unsent = bytearray()
        self._is_over = False
        self.sent = 0

    def tell(self, message: Any) -> None:
        self._put(_MESSAGE, zlib.compress(json.dumps(message, separators=(",", ":")).encode(), 1))
        self.flush()

    def hear(self, shape: messages.Shape) -> Any:
        kind, data = self._take()
        if kind != _MESSAGE:
            raise _garbled()
        try:
            message = json.loads(_inflate(data, _LARGEST_MESSAGE))
        except (ValueError, RecursionError):
            raise _garbled() from None
        if not messages.fits(message, shape):
            raise _garbled()
        return message

    def hear_hello(self, shape: messages.Shape) -> Any:
        """Only its version is sure to be where it was."""
        if (hello := self.hear(messages.VERSIONED))["version"] != VERSION:
            raise failures.failed("The two machines sync in different ways. Update acpmux on both.", retryable=False)
        if not messages.fits(hello, shape):
            raise _garbled()
        return hello

    def ask(self, question: str, **details: Any) -> Any:
        self.tell({"ask": question, **details})
        return self.hear(messages.ANSWERS[question])

    def pour(self, chunks: Iterable[bytes], *, squeeze: bool = False) -> None:
        """One run of bytes. Call `flush` after the last."""
        skip = 0
        for chunk in chunks:
            if squeeze and (skip := skip - 1) < 0:
                if len(squeezed := zlib.compress(chunk, 1)) < len(chunk) * 0.9:
                    self._put(_SQUEEZED, squeezed)
                    continue
                skip = _SKIP_AFTER_NOISE if len(chunk) > _BATCH else 0
            self._put(_BYTES, chunk)
        self._put(_END, b"")

    def drink(self) -> Iterator[bytes]:
        while (frame := self._take())[0] != _END:
            if frame[0] not in (_BYTES, _SQUEEZED):
                raise _garbled()
            yield frame[1] if frame[0] == _BYTES else _inflate(frame[1], _LARGEST_CHUNK)

    def flush(self) -> None:
        data, self._unsent = self._unsent, bytearray()
        try:
            self._stream.sendall(data)
        except OSError:
            while True:  # it may have said why before it went
                self._take()
        self.sent += len(data)

    def fail(self, error: AcpmuxError) -> None:
        """Tell the other side, and read on until it goes, so that it is not stuck writing and never hears."""
        if self._is_over:
            return
        said = json.dumps([error.reason, error.message, error.retryable, error.details.get("paths")]).encode()
        deadline = time.monotonic() + _LINGER_SECONDS
        with suppress(OSError):
            self._stream.settimeout(_LINGER_SECONDS)
            self._stream.sendall(self._unsent + _HEADER.pack(_FAILURE, len(said)) + said)
            while time.monotonic() < deadline and self._stream.recv(_LARGEST_CHUNK):
                pass

    def _put(self, kind: bytes, data: bytes) -> None:
        self._unsent += _HEADER.pack(kind, len(data))
        self._unsent += data
        if len(self._unsent) >= _BATCH and kind != _MESSAGE:
            self.flush()
            if select.select([self._stream], [], [], 0)[0]:  # only a failure interrupts a run
                self._take()
                raise _garbled()

    def _take(self) -> tuple[bytes, bytes]:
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
            if len(data := self._reader.read(size)) == size:
                return data
        self._is_over = True
        raise failures.cut()


def _garbled() -> AcpmuxError:
    return failures.refused("The other side sent something that is not part of a sync")


def _inflate(data: bytes, limit: int) -> bytes:
    with suppress(zlib.error):
        whole = (inflater := zlib.decompressobj()).decompress(data, limit)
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
