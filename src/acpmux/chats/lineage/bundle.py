"""Writes and reads a bundle: a zip file of a manifest, a chat's log and the agent's memory. See docs/lineage.md.

A bundle may be anyone's, so the reader checks all that the daemon will rely on. Reading and writing block.
"""

from __future__ import annotations

import re
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, get_args

import msgspec
from msgspec import Struct

from acpmux.store.chats import pack
from acpmux.store.log import Event, unchecked_event
from acpmux.wire import acp, framing, limits
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json, dig
from acpmux.wire.results import Memory, TurnStatus

FORMAT = "acpmux-chat"
VERSION = 1
MOST_BYTES = 4 << 30
"""The largest size of a bundle, both packed and unpacked."""

_MANIFEST = "manifest.json"
_EVENTS = "events.jsonl"
_MEMORY = "memory.zip"
_PAGE_BYTES = 1 << 18
_MANIFEST_BYTES = 1 << 20
# What zipfile and the JSON parsers raise for a damaged file.
# OSError is for a seek to an offset that makes no sense.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError, KeyError, OSError)

_TEXT = str | None
# For each kind of event, the fields that the daemon and its clients read without checking them, and their types.
_FIELDS: dict[str, dict[str, Any]] = {
    "prompt_queued": {"promptId": str, "sender": _TEXT},
    "prompt_removed": {"promptId": str},
    "turn_started": {"promptId": str, "sender": _TEXT, "prompt": list},
    "turn_ended": {"promptId": str, "status": str, "stopReason": _TEXT, "error": dict | None},
    "steered": {"promptId": str, "prompt": list, "turnId": _TEXT},
    "request_opened": {"requestId": str, "kind": str, "title": str, "options": list},
    "request_closed": {"requestId": str, "by": str},
    "status_changed": {"status": str, "error": dict | None},
    "message_received": {"message": dict},
    "message_sent": {"message": dict},
    "message_changed": {"id": str, "state": str},
    "note": {"reason": str, "message": str},
}
_MESSAGE: dict[str, Any] = {
    **dict.fromkeys(("id", "threadId", "kind", "body", "state"), str),
    **dict.fromkeys(("from", "fromName", "to", "toName", "reason"), _TEXT),
    "byPerson": bool,
    "createdAt": int | float,
}
_OPTION = dict.fromkeys(("optionId", "name", "kind"), str)
_ERROR = {"reason": str, "message": str, "retryable": bool}


class Manifest(Struct, rename="camel", kw_only=True):
    """What a bundle says about its chat. `events` is how many its log has."""

    format: str = FORMAT
    version: int = VERSION
    writer: str
    exported_at: float
    session_id: str
    name: str
    agent: str
    cwd: str
    title: str | None
    model: str | None
    sandboxed: bool
    memory: Memory
    agent_session_id: str | None
    """Set when the agent's memory is in the bundle."""
    events: int


def too_large(size: int) -> AcpmuxError:
    message = f"A bundle holds at most {MOST_BYTES >> 30} GiB, and this one has {size:,} bytes."
    return AcpmuxError("limit.bundle", message)


def damaged(why: object) -> AcpmuxError:
    return AcpmuxError(
        "bundle.damaged", f"The bundle is damaged: {why}. Nothing was imported. Export or copy it again."
    )


def write(file: IO[bytes], manifest: Manifest, events: Iterable[Event], memory: Path | None) -> None:
    """Write a bundle. `memory` is the archive of the agent's memory, if that goes along."""
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as bundle:
        bundle.writestr(_MANIFEST, pack(manifest) + b"\n")
        with bundle.open(_EVENTS, "w", force_zip64=True) as lines:
            for event in events:
                head = b'{"seq":%d,"at":%r,"kind":"%s","data":' % (event.seq, event.at, event.kind.encode())
                lines.write(head + event.raw + b"}\n")
        if memory:
            bundle.write(memory, _MEMORY, zipfile.ZIP_STORED)
        size = sum(member.file_size for member in bundle.infolist())
        if size > MOST_BYTES:
            raise too_large(size)


@contextmanager
def _reading() -> Iterator[None]:
    """Turn whatever a damaged file raises into one error for the person."""
    try:
        yield
    except _DAMAGE as error:
        raise damaged(str(error).strip("'\"").rstrip(".") or "it ends too soon") from None


def _has(data: object, fields: dict[str, Any]) -> bool:
    """Whether `data` is an object with each of these fields, of its type."""
    if not isinstance(data, dict):
        return False
    return all(key in data and isinstance(data[key], expected) for key, expected in fields.items())


def _is_sound(kind: str, data: Json) -> bool:
    """Whether an event's data has the shape that readers of its kind take for granted."""
    if kind in acp.UPDATES:
        return bool(dig(data, "params", "update", "sessionUpdate") == kind)
    if not _has(data, _FIELDS.get(kind, {})):
        return False
    if kind in ("turn_started", "steered"):
        blocks = data["prompt"]
        messages = data.get("messages", [])
        return (
            data["promptId"].isascii()
            and bool(blocks)
            and all(isinstance(dig(block, "type"), str) for block in blocks)
            and isinstance(messages, list)
            and all(isinstance(dig(message, "id"), str) for message in messages)
        )
    if kind in ("message_received", "message_sent"):
        return _has(data["message"], _MESSAGE)
    if kind == "request_opened":
        return isinstance(data.get("toolCall", {}), dict) and all(_has(option, _OPTION) for option in data["options"])
    error = data["error"] if kind in ("turn_ended", "status_changed") else None
    if error is not None and not _has(error, _ERROR):
        return False
    return kind != "turn_ended" or data["status"] in set(get_args(TurnStatus)) - {"running"}


def _event(line: bytes, seq: int) -> Event:
    """One line of the log as an event. Raises ValueError if the line is not event number `seq`, whole and sound.

    An event's JSON is later spliced into clients' frames unparsed, so it is encoded again here.
    """
    if not line.endswith(b"\n"):
        raise ValueError(f"event {seq} is cut short, or past the limit of {limits.LINK_FRAME_BYTES >> 20} MiB")
    try:
        entry = framing.load(line)
    except ValueError:
        raise ValueError(f"event {seq} is not JSON") from None
    at = dig(entry, "at")
    kind = dig(entry, "kind")
    data = dig(entry, "data")
    if dig(entry, "seq") != seq:
        raise ValueError(f"event {seq} is missing")
    is_timed = isinstance(at, int | float) and 0 <= at < 1e11
    is_named = isinstance(kind, str) and re.fullmatch(r"\w{1,64}", kind, re.ASCII)
    if not (is_timed and is_named and isinstance(data, dict) and _is_sound(kind, data)):
        raise ValueError(f"event {seq} is misshapen")
    raw = framing.dump(data)
    if raw.count(b"{") + raw.count(b"[") > limits.JSON_DEPTH:
        framing.parse(raw)  # this refuses JSON that is nested too deep
    return unchecked_event(seq, float(at), kind, raw, data)


class Reader:
    """An open bundle whose manifest and size have been checked."""

    def __init__(self, file: IO[bytes]) -> None:
        file.seek(0)
        if file.read(4) != b"PK\3\4":
            message = "That is not an acpmux bundle. `acpmux export CHAT` writes one, and Markdown cannot be imported."
            raise AcpmuxError("bundle.foreign", message)
        if not zipfile.is_zipfile(file):
            raise damaged("it is cut short")
        with _reading():
            self._zip = zipfile.ZipFile(file)
            # A bundle that is cut short can still end in the whole zip file of the memory, which zipfile then opens.
            # No member of that one starts at offset 0.
            if all(member.header_offset for member in self._zip.infolist()):
                raise damaged("it is cut short")
            self.manifest = self._read_manifest()
            self.size = sum(member.file_size for member in self._zip.infolist())
            """The unpacked size, which can be trusted since zipfile reads no member past its stated size."""
            if self.size > MOST_BYTES:
                raise too_large(self.size)
            required = [_EVENTS, _MEMORY] if self.manifest.agent_session_id else [_EVENTS]
            for name in required:
                if name not in self._zip.namelist():
                    raise damaged(f"it has no {name}")

    def _read_manifest(self) -> Manifest:
        listed = _MANIFEST in self._zip.namelist() and self._zip.getinfo(_MANIFEST).file_size < _MANIFEST_BYTES
        given = framing.load(self._zip.read(_MANIFEST)) if listed else None
        if dig(given, "format") != FORMAT:
            raise AcpmuxError("bundle.foreign", f"That zip file is not an acpmux bundle: it has no {_MANIFEST} of one.")
        version = dig(given, "version")
        if isinstance(version, int) and version > VERSION:
            message = f"A newer acpmux wrote this bundle (format {version}). Update acpmux to import it."
            raise AcpmuxError("bundle.too_new", message)
        return msgspec.convert(given, Manifest)

    def pages(self) -> Iterator[list[Event]]:
        """The log's events, a page at a time. The zip file's checksum is checked only before the last page."""
        page = []
        size = 0
        seq = 0
        with _reading(), self._zip.open(_EVENTS) as lines:
            while line := lines.readline(limits.LINK_FRAME_BYTES):
                seq += 1
                page.append(_event(line, seq))
                size += len(line)
                if size > _PAGE_BYTES:
                    yield page
                    page = []
                    size = 0
        if seq != self.manifest.events:
            raise damaged(f"it has {seq:,} of its {self.manifest.events:,} events")
        yield page

    def copy_memory(self, archive: Path) -> None:
        with archive.open("wb") as copy, _reading(), self._zip.open(_MEMORY) as source:
            shutil.copyfileobj(source, copy)
