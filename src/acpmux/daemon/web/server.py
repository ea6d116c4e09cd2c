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
# In the order that tells them apart, since each also claims to be those after it.
_BROWSERS = {"Edg": "Edge", "Firefox": "Firefox", "FxiOS": "Firefox", "Chrom": "Chrome", "CriOS": "Chrome"}
_BROWSERS |= {"Safari": "Safari"}
_SYSTEMS = {"iPhone": "iPhone", "iPad": "iPad", "Android": "Android", "Mac": "macOS", "Windows": "Windows"}
_SYSTEMS |= {"Linux": "Linux"}


def _describe(user_agent: str) -> str:
    browser, system = (next((each[key] for key in each if key in user_agent), "") for each in (_BROWSERS, _SYSTEMS))
    return " on ".join(filter(None, (browser or "A program", system)))


class Server:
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
        address, host = self._site.address, request.headers.get(hdrs.HOST, "")
        if not address.allows_host(host):
            raise web.HTTPForbidden(text="acpmux is not served at this address. Set web.public_url in config.toml.")
        if (origin := request.headers.get(hdrs.ORIGIN)) is not None and not address.allows_origin(origin, host):
            raise web.HTTPForbidden(text="Only acpmux's own page may call it.")
        try:
            return await handler(request)
        except AcpmuxError as error:
            raise web.HTTPServiceUnavailable(text=error.message) from None

    async def _add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        lasting = request.path.startswith("/assets/") and response.status < 400  # their names hold their digests
        response.headers.update(_HEADERS)
        response.headers[hdrs.CACHE_CONTROL] = "max-age=31536000, immutable" if lasting else "no-store"

    async def _file(self, request: web.Request) -> web.FileResponse:
        return web.FileResponse(self._files / (request.match_info["name"] or "index.html"))

    def _shown(self, request: web.Request) -> Secrets:
        offered = re.split(r"\s*,\s*", request.headers.get(hdrs.SEC_WEBSOCKET_PROTOCOL, ""))
        keys = [each.removeprefix(_KEY_PROTOCOL) for each in offered if each.startswith(_KEY_PROTOCOL)]
        key = keys[0] if keys else request.headers.get("Acpmux-Key", "")
        return Secrets(request.cookies.get(self._cookie, ""), key)

    def _signed_in(self, request: web.Request) -> SignIn:
        if not (sign_in := self._site.sign_ins.find(self._shown(request))):
            raise web.HTTPUnauthorized(text="Not signed in. `acpmux web` makes a link.")
        return sign_in

    def _welcome(self, request: web.Request, sign_in: SignIn, secrets: Secrets) -> web.Response:
        response = web.json_response({"key": secrets.key, "chat": sign_in.chat, "build": self._site.build})
        secure = self._site.address.is_https(request.headers.get(hdrs.ORIGIN), request.headers[hdrs.HOST])
        response.set_cookie(
            self._cookie, secrets.cookie, max_age=_COOKIE_SECONDS, httponly=True, samesite="Strict", secure=secure
        )
        return response

    async def _check(self, request: web.Request) -> web.Response:
        """A page is not told why a WebSocket failed, so it asks here first."""
        return self._welcome(request, self._signed_in(request), self._shown(request))

    async def _sign_in(self, request: web.Request) -> web.Response:
        """The link's secret is in its fragment, which only a page that runs can send. So a preview uses nothing up."""
        secret, sign_ins = (await request.read()).decode(errors="replace"), self._site.sign_ins
        earlier = sign_ins.find(self._shown(request))
        if not (made := sign_ins.redeem(secret, _describe(request.headers.get(hdrs.USER_AGENT, "")), earlier)):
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
        # Past the limit a frame is refused by name. Far past it, it is not even held.
        socket = web.WebSocketResponse(
            protocols=[_PROTOCOL], max_msg_size=2 * limits.FRAME_BYTES, heartbeat=_HEARTBEAT_SECONDS, compress=False
        )
        socket.headers["Acp-Connection-Id"] = str(uuid.uuid4())
        await socket.prepare(request)
        if sign_in := self._site.sign_ins.find(self._shown(request)):  # unless it was revoked meanwhile
            transport = WebSocketTransport(socket, self._site.peer_for(sign_in))
            with self._site.connected(sign_in, transport):
                await transport.run()
        return socket
