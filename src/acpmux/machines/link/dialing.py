"""One attempt to reach another machine's daemon, and calls on the lanes of the link that it gives."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, cast

import msgspec

from acpmux import __version__
from acpmux.chats.host import Host
from acpmux.machines.link import route
from acpmux.machines.link.route import RemoteCommand, unreachable
from acpmux.store.machines import DialTarget
from acpmux.wire import framing, limits, link, methods
from acpmux.wire.errors import AcpmuxError, advised
from acpmux.wire.framing import BadFrame, Json, LineSplitter, Oversized, dig
from acpmux.wire.results import Linked

_SCRIPT = f'{route.FIND_ACPMUX}exec "$acpmux" link'
_OWN_DETAILS = ("reason", "retryable", "message", "self")


def their_error(name: str, error: Any) -> AcpmuxError:
    """The error in another machine's response, with that machine's name in its message and advice."""
    data = dig(error, "data")
    if not isinstance(data, dict):
        data = {}
    details = {key: value for key, value in data.items() if key not in _OWN_DETAILS}
    if "advice" in details:
        details["advice"] = link.advice_for(name, str(details["advice"]))
    message = f"{name}: {link.advice_for(name, str(dig(error, 'message')))}"
    return AcpmuxError(
        str(data.get("reason", "machine.error")), message, retryable=bool(data.get("retryable")), **details
    )


async def _greet(name: str, remote: RemoteCommand, greeting: Json) -> Linked:
    """Wait for the far command to be ready, send the greeting, and return what that daemon says of itself."""
    mark = await remote.skip_to(link.READY, route.MISSING)
    if mark == route.MISSING:
        raise advised("machine.not_installed", f"{name} has no acpmux.", f"`acpmux machine update {name}` installs it.")
    if mark:
        await remote.write(framing.request(0, methods.LINK.name, greeting))
    line = await remote.line() if mark else None
    if line is None:
        raise remote.unreachable(name, await remote.why_it_ended())
    try:
        response = framing.parse(line.encode())
        if "error" in response:
            raise their_error(name, response["error"])
        return msgspec.convert(response.get("result"), Linked)
    except (BadFrame, msgspec.ValidationError, UnicodeError):
        raise unreachable(name, f"its link printed {line[:200]!r}", "The command must give it no terminal.") from None


@asynccontextmanager
async def dial(host: Host, name: str, way: DialTarget, *, asked: bool) -> AsyncIterator[tuple[RemoteCommand, Linked]]:
    """Start the link's command on the other machine, and greet its daemon.

    A daemon that was stopped on purpose is started only if somebody `asked` for this dial.
    """
    seconds = host.config.last_good().link_timeout_seconds
    greeting = {
        "daemonId": host.db.meta("daemon_id"),
        "version": __version__,
        "capabilities": methods.CAPABILITIES,
        "timeout": seconds,
        "asked": asked,
    }
    async with route.running(name, way, _SCRIPT, await host.environment.get()) as remote:
        limit = 2 * seconds + 5  # The other machine may have to start a daemon.
        try:
            async with asyncio.timeout(limit):
                linked = await _greet(name, remote, greeting)
        except TimeoutError:
            why = f"it did not answer within {limit:g} s. {remote.last_words}".strip()
            raise remote.unreachable(name, why) from None
        yield remote, linked


class LaneClient(asyncio.Protocol):
    """The calling end of a lane. `take` gets each frame's bytes and its message."""

    def __init__(self, take: Callable[[list[tuple[bytes, Json]]], None], lost: Callable[[], None]) -> None:
        self._take = take
        self._lost = lost
        self._splitter = LineSplitter(limits.LINK_FRAME_BYTES)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.lane = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._lost()

    def data_received(self, data: bytes) -> None:
        frames = []
        for line in self._splitter.feed(data):
            if type(line) is Oversized:
                message = f"The answer is past the limit of {limits.LINK_FRAME_BYTES >> 20} MiB over a link."
                error = BadFrame("limit.frame", message, line)
                frames.append((b"", {"id": error.request_id, "error": error.to_wire()}))
                continue
            with suppress(ValueError, RecursionError):
                parsed = framing.load(line)
                if isinstance(parsed, dict):
                    frames.append((line, parsed))
        if frames:
            self._take(frames)
