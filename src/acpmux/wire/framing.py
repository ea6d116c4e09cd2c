"""Newline-delimited JSON-RPC: bytes to lines, lines to messages, and back."""

from __future__ import annotations

import json
import math
import re
from typing import Any

from acpmux.wire import limits
from acpmux.wire.errors import AcpmuxError

Json = dict[str, Any]
RequestId = int | str

_HEAD_BYTES = 300
_LEADING_ID = re.compile(rb'\s*\{[^{\[]*?"id"\s*:\s*(0|-?[1-9]\d{0,17}|"[\w:.-]*")\s*,')


class Oversized(bytes):
    """Stands in for a line past the frame limit, and holds its first bytes."""


class BadFrame(AcpmuxError):
    """A line that is no valid message. If it is past a limit and begins with its id, `request_id` says whom to tell."""

    def __init__(self, reason: str, message: str, line: bytes) -> None:
        super().__init__(reason, message)
        self.head = line[:_HEAD_BYTES]
        found = _LEADING_ID.match(self.head) if reason.startswith("limit.") else None
        self.request_id: RequestId | None = json.loads(found[1]) if found else None
        self.is_request = b'"method"' in self.head


class LineSplitter:
    """Cuts a byte stream into lines, holding at most `limit` bytes."""

    def __init__(self, limit: int = limits.FRAME_BYTES) -> None:
        self._limit = limit
        self._parts: list[bytes] = []
        self.unfinished = 0
        """Bytes fed since the last newline."""

    def feed(self, data: bytes) -> list[bytes]:
        """Return the lines that `data` completes. A line past the limit comes as `Oversized` at once, and its rest is
        skipped."""
        *lines, rest = data.split(b"\n")
        if lines and self.unfinished:
            skipped = self.unfinished > self._limit
            lines[:1] = [] if skipped else [b"".join([*self._parts, lines[0]])]
            self._parts = []
            self.unfinished = 0
        if lines and max(map(len, lines)) > self._limit:
            lines = [Oversized(line[:_HEAD_BYTES]) if len(line) > self._limit else line for line in lines]
        if rest and self.unfinished <= self._limit:
            self._parts.append(rest)
            if self.unfinished + len(rest) > self._limit:
                head = b"".join(part[:_HEAD_BYTES] for part in self._parts[:_HEAD_BYTES])
                lines.append(Oversized(head[:_HEAD_BYTES]))
                self._parts = []
        self.unfinished += len(rest)
        return lines


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a JSON number")
    return number


# JSON is parsed by the standard library, because msgspec refuses the half emoji that Node agents emit.
_decode = json.JSONDecoder(parse_float=_finite, parse_constant=_finite).decode
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def _too_deep(message: Any) -> bool:
    level = [message]
    for _ in range(limits.JSON_DEPTH):
        children = (node.values() if isinstance(node, dict) else node for node in level)
        level = [child for values in children for child in values if isinstance(child, dict | list)]
        if not level:
            return False
    return True


def parse(line: bytes) -> Json:
    """The message on a line from a peer that we do not trust. Raises BadFrame."""
    if type(line) is Oversized:
        raise BadFrame("limit.frame", f"A frame is past the limit of {limits.FRAME_BYTES >> 20} MiB.", line)
    try:
        message = _decode(line.decode(errors="replace"))
        if not isinstance(message, dict):
            raise BadFrame("frame.invalid", "A frame must be one JSON-RPC object; batches are not supported.", line)
        if line.count(b"{") + line.count(b"[") <= limits.JSON_DEPTH or not _too_deep(message):
            return message
    except ValueError as error:
        raise BadFrame("frame.unreadable", f"A frame is not JSON: {error}.", line) from None
    except RecursionError:
        pass
    raise BadFrame("limit.depth", f"A frame is nested past the limit of {limits.JSON_DEPTH} levels.", line)


def dump(value: Any) -> bytes:
    """Encode a value as ASCII JSON, which carries lone surrogates and NUL through pipes and SQLite alike."""
    return _encode(value).encode()


def load(data: bytes) -> Any:
    """Decode JSON that `dump` wrote or `parse` accepted. It checks no limit."""
    return _decode(data.decode(errors="replace"))


def request(request_id: RequestId, method: str, params: Json) -> bytes:
    return dump({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}) + b"\n"


def notification(method: str, params: Json) -> bytes:
    return dump({"jsonrpc": "2.0", "method": method, "params": params}) + b"\n"


def response(request_id: RequestId, result: Any) -> bytes:
    return dump({"jsonrpc": "2.0", "id": request_id, "result": result}) + b"\n"


def refusal(request_id: RequestId | None, error: AcpmuxError) -> bytes:
    return dump({"jsonrpc": "2.0", "id": request_id, "error": error.to_wire()}) + b"\n"


def dig(value: Any, *path: str) -> Any:
    """The value at `path` in a peer's JSON, or None when the shape is otherwise."""
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value
