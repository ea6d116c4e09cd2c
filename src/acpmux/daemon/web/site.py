"""The web listener's life, and the browsers on it. A daemon with no sign-in opens no port."""

from __future__ import annotations

import asyncio
import errno
import importlib
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from acpmux.chats.host import Host
from acpmux.daemon.web.address import ListenAddress
from acpmux.daemon.web.sign_ins import SignIn, SignIns
from acpmux.store.config import WebConfig
from acpmux.store.record_table import RecordTable
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.peer import Peer

if TYPE_CHECKING:
    from acpmux.daemon.web.server import Server

log = logging.getLogger(__name__)

FILES = Path(__file__).with_name("app")
_RETRY_SECONDS = 5


class _Port(Struct):
    """The last port. It is stored because a page's storage, and so its sign-in, belongs to one port."""

    number: int


class WebSite:
    """Starts the web listener when it is needed, and tracks the browsers that are connected to it."""

    def __init__(self, host: Host, build: str, leaving: asyncio.Event) -> None:
        self._host = host
        self._leaving = leaving
        self._db = host.db
        self._ports = RecordTable(self._db.connection, "web", _Port)
        self._changing = asyncio.Lock()
        self._server: Server | None = None
        self._open: dict[asyncio.BaseTransport, str] = {}
        """Each open WebSocket, with the id of its sign-in."""
        self.sign_ins = SignIns(self._db)
        self.daemon_id = self._db.meta("daemon_id")
        self.build = build
        self.address = ListenAddress.of(WebConfig())
        self.port = 0

    def begin(self, accept: Callable[[SignIn], Peer]) -> None:
        """`accept` makes what serves the WebSocket of a browser that has signed in."""
        self._accept = accept

    async def come_back(self) -> None:
        """Listen where the last daemon did, if any browser could get in.

        This keeps trying, since the port may be busy, or a VPN's address may not be there yet.
        """
        said = ""
        while not self._server and self.sign_ins.any():
            try:
                await self.listen(self._host.config.last_good().web, may_change_port=False)
            except AcpmuxError as error:
                if error.message != said:
                    said = error.message
                    log.warning("The web app is not served: %s", said)
                await asyncio.sleep(_RETRY_SECONDS)

    async def listen(self, config: WebConfig, *, may_change_port: bool) -> None:
        """Listen as the config says. With `may_change_port`, a free port replaces a remembered one that is busy."""
        address = ListenAddress.of(config)
        async with self._changing:
            kept = self._ports.get("port")
            port = config.port or (kept.number if kept else 0)
            if self._server and (address.host, port) != (self.address.host, self.port):
                await self._stop(self._server)
            self.address = address
            if not self._server:
                await self._start(port, or_any=may_change_port and not config.port)
            if not kept or kept.number != self.port:
                with self._db.transaction(synced=True):
                    self._ports.put("port", _Port(self.port))

    async def _start(self, port: int, *, or_any: bool) -> None:
        # In a thread, since importing aiohttp would stall every chat for a quarter of a second.
        module = await asyncio.to_thread(importlib.import_module, "acpmux.daemon.web.server")
        server: Server = module.Server(self, FILES)
        try:
            self.port = await server.start(self.address.host, port)
            self._server = server
        except OSError as error:
            if or_any and port and error.errno == errno.EADDRINUSE:
                await self._start(0, or_any=False)
                return
            why = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            where = self.address.host + (f" port {port}" if port else "")
            message = f"Cannot listen on {where}: {why}. Set web.host and web.port in config.toml."
            raise AcpmuxError("web.cannot_listen", message) from None

    async def _stop(self, server: Server) -> None:
        self._server = None
        for transport in self._open:
            transport.close()
        await server.stop()

    def peer_for(self, sign_in: SignIn) -> Peer:
        return self._accept(sign_in)

    @contextmanager
    def connected(self, sign_in: SignIn, transport: asyncio.BaseTransport) -> Iterator[None]:
        """Count a browser as connected for as long as the block runs."""
        self._open[transport] = sign_in.id
        self.sign_ins.saw(sign_in.id)
        try:
            yield
        finally:
            del self._open[transport]
            if not self._leaving.is_set():
                self.sign_ins.saw(sign_in.id)

    def is_connected(self, sign_in: SignIn) -> bool:
        return sign_in.id in self._open.values()

    def hang_up(self, sign_in: SignIn) -> None:
        """Close every WebSocket of a sign-in."""
        for transport, sign_in_id in self._open.items():
            if sign_in_id == sign_in.id:
                transport.close()

    def revoke(self, sign_ins: list[SignIn], *, links_too: bool = False) -> None:
        self.sign_ins.revoke(sign_ins, links_too=links_too)
        for sign_in in sign_ins:
            self.hang_up(sign_in)
