"""HTTP: the app's files, signing in, and the WebSocket at `/acp`."""

from __future__ import annotations

import re
import uuid
from pathlib import Path
from typing import TYPE_CHECKING

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from acpmux.daemon.web.sign_ins import Secrets, SignIn
from acpmux.daemon.web.transport import WebSocketTransport
from acpmux.wire import limits
from acpmux.wire.errors import AcpmuxError

if TYPE_CHECKING:
    from acpmux.daemon.web.site import WebSite

_PROTOCOL = "acpmux"
_KEY_PROTOCOL = "acpmux.key."
"""A page can set no header on a WebSocket, so its key comes as a subprotocol. A query would be in a tunnel's log."""
_COOKIE_SECONDS = 400 * 24 * 3600  # the longest that browsers allow; each visit renews it
_HEARTBEAT_SECONDS = 60
_HEADERS = {
    # xterm.js writes its own styles. With nothing to load, a style can send nothing anywhere.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
        "connect-src 'self'; manifest-src 'self'; worker-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
}
# The order matters: a User-Agent header also names browsers and systems that come later in these tables.
_BROWSERS = {"Edg": "Edge", "Firefox": "Firefox", "FxiOS": "Firefox", "Chrom": "Chrome", "CriOS": "Chrome"}
_BROWSERS |= {"Safari": "Safari"}
_SYSTEMS = {"iPhone": "iPhone", "iPad": "iPad", "Android": "Android", "Mac": "macOS", "Windows": "Windows"}
_SYSTEMS |= {"Linux": "Linux"}


def _first_named(user_agent: str, names: dict[str, str]) -> str:
    return next((name for mark, name in names.items() if mark in user_agent), "")


def _describe(user_agent: str) -> str:
    """A name for a sign-in, such as "Firefox on Linux"."""
    browser = _first_named(user_agent, _BROWSERS) or "A program"
    system = _first_named(user_agent, _SYSTEMS)
    return f"{browser} on {system}" if system else browser


class Server:
    """The HTTP listener. `WebSite` starts and stops it, and keeps the sign-ins."""

    def __init__(self, site: WebSite, files: Path) -> None:
        self._site = site
        self._files = files
        self._cookie = f"acpmux-{site.daemon_id[:12]}"  # several daemons may share a host name
        app = web.Application(middlewares=[self._guard], client_max_size=4096)
        app.on_response_prepare.append(self._add_headers)
        app.router.add_get("/acp", self._open_socket, allow_head=False)
        app.router.add_get("/sign-in", self._check)
        app.router.add_post("/sign-in", self._sign_in)
        app.router.add_delete("/sign-in", self._sign_out)
        app.router.add_get(r"/{name:((assets/)?\w[\w.-]{0,100})?}", self._file)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)

    async def start(self, host: str, port: int) -> int:
        """Begin to listen, and return the port, which the system chooses if `port` is 0."""
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, host, port).start()
        except OSError:
            await self.stop()
            raise
        return int(self._runner.addresses[0][1])

    async def stop(self) -> None:
        await self._runner.cleanup()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Refuse a request whose Host or Origin is not the app's own."""
        address = self._site.address
        host = request.headers.get(hdrs.HOST, "")
        if not address.allows_host(host):
            raise web.HTTPForbidden(text="acpmux is not served at this address. Set web.public_url in config.toml.")
        origin = request.headers.get(hdrs.ORIGIN)
        if origin is not None and not address.allows_origin(origin, host):
            raise web.HTTPForbidden(text="Only acpmux's own page may call it.")
        try:
            return await handler(request)
        except AcpmuxError as error:
            raise web.HTTPServiceUnavailable(text=error.message) from None

    async def _add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        # An asset's name contains its digest, so a browser may keep it for good.
        lasting = request.path.startswith("/assets/") and response.status < 400
        response.headers.update(_HEADERS)
        response.headers[hdrs.CACHE_CONTROL] = "max-age=31536000, immutable" if lasting else "no-store"

    async def _file(self, request: web.Request) -> web.FileResponse:
        return web.FileResponse(self._files / (request.match_info["name"] or "index.html"))

    def _shown(self, request: web.Request) -> Secrets:
        """The cookie and the key that a request carries. Either may be empty or wrong."""
        offered = re.split(r"\s*,\s*", request.headers.get(hdrs.SEC_WEBSOCKET_PROTOCOL, ""))
        keys = [protocol.removeprefix(_KEY_PROTOCOL) for protocol in offered if protocol.startswith(_KEY_PROTOCOL)]
        key = keys[0] if keys else request.headers.get("Acpmux-Key", "")
        return Secrets(request.cookies.get(self._cookie, ""), key)

    def _signed_in(self, request: web.Request) -> SignIn:
        sign_in = self._site.sign_ins.find(self._shown(request))
        if not sign_in:
            raise web.HTTPUnauthorized(text="Not signed in. `acpmux web` makes a link.")
        return sign_in

    def _welcome(self, request: web.Request, sign_in: SignIn, secrets: Secrets) -> web.Response:
        """The answer for a signed-in browser. It sets the cookie, and gives the page its key."""
        response = web.json_response({"key": secrets.key, "chat": sign_in.chat, "build": self._site.build})
        secure = self._site.address.is_https(request.headers.get(hdrs.ORIGIN), request.headers[hdrs.HOST])
        response.set_cookie(
            self._cookie, secrets.cookie, max_age=_COOKIE_SECONDS, httponly=True, samesite="Strict", secure=secure
        )
        return response

    async def _check(self, request: web.Request) -> web.Response:
        """Say whether a browser is signed in. A page is not told why a WebSocket failed, so it asks here first."""
        return self._welcome(request, self._signed_in(request), self._shown(request))

    async def _sign_in(self, request: web.Request) -> web.Response:
        """Exchange a link's secret for a sign-in.

        The secret is in the link's fragment, which only a running page can send, so a link preview does not use it up.
        """
        secret = (await request.read()).decode(errors="replace")
        sign_ins = self._site.sign_ins
        earlier = sign_ins.find(self._shown(request))
        made = sign_ins.redeem(secret, _describe(request.headers.get(hdrs.USER_AGENT, "")), earlier)
        if not made:
            raise web.HTTPUnauthorized(text="This link has been used, or has expired. `acpmux web` makes another.")
        if earlier:
            self._site.hang_up(earlier)
        return self._welcome(request, *made)

    async def _sign_out(self, request: web.Request) -> web.Response:
        self._site.revoke([self._signed_in(request)])
        response = web.Response(status=204)
        response.del_cookie(self._cookie)
        return response

    async def _open_socket(self, request: web.Request) -> web.WebSocketResponse:
        self._signed_in(request)
        # A frame past the limit gets an error that says so. One of twice that size is not read, and ends the socket.
        socket = web.WebSocketResponse(
            protocols=[_PROTOCOL], max_msg_size=2 * limits.FRAME_BYTES, heartbeat=_HEARTBEAT_SECONDS, compress=False
        )
        socket.headers["Acp-Connection-Id"] = str(uuid.uuid4())
        await socket.prepare(request)
        sign_in = self._site.sign_ins.find(self._shown(request))  # again, since it may have been revoked meanwhile
        if sign_in:
            transport = WebSocketTransport(socket, self._site.peer_for(sign_in))
            with self._site.connected(sign_in, transport):
                await transport.run()
        return socket
