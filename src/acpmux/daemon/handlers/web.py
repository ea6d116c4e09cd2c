"""The methods that sign browsers in and out."""

from __future__ import annotations

from acpmux.daemon.context import Context, Handlers
from acpmux.daemon.web.sign_ins import SignIn
from acpmux.daemon.web.site import FILES, WebSite
from acpmux.wire import params, results
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods import web as web_methods

handlers = Handlers()

_NOT_BUILT = (
    "This acpmux was installed without its web app, which is built with npm and Node 20.19 or newer. "
    "With those installed, run `make install` in its source folder again, or `make web` for an editable install."
)


def _shown(site: WebSite, sign_in: SignIn) -> web_methods.SignIn:
    return {
        "id": sign_in.id,
        "browser": sign_in.browser,
        "chat": sign_in.chat,
        "createdAt": sign_in.created_at,
        "seenAt": sign_in.seen_at,
        "connected": site.is_connected(sign_in),
    }


@handlers.add(web_methods.WEB_LINK)
async def make_link(ctx: Context, p: web_methods.MakeLink) -> web_methods.SignInLink:
    site = ctx.services.site
    chat_id = None if p.chat is None else ctx.any_chat(p.chat).id
    if not (FILES / "index.html").exists():
        then = " Then `acpmux machine update` puts that build there." if ctx.connection.over_link else ""
        raise AcpmuxError("web.not_built", _NOT_BUILT + then)
    await site.listen(ctx.host.config.read().web, may_change_port=True)
    secret, link = site.sign_ins.make_link(chat_id)
    local = site.address.local_url(site.port)
    return {
        "url": f"{site.address.public or local}/#sign-in={secret}",
        "localUrl": f"{local}/#sign-in={secret}",
        "port": site.port,
        "public": site.address.is_public,
        "expiresAt": link.expires_at,
    }


@handlers.add(web_methods.SIGN_INS)
def list_sign_ins(ctx: Context, _: params.OnMachine) -> web_methods.SignIns:
    site = ctx.services.site
    return {"signIns": [_shown(site, sign_in) for sign_in in site.sign_ins.all()]}


@handlers.add(web_methods.REVOKE)
def revoke(ctx: Context, p: web_methods.Revoke) -> web_methods.SignIns:
    site = ctx.services.site
    wanted = p.id.strip().lower()
    chosen = [sign_in for sign_in in site.sign_ins.all() if wanted in ("all", sign_in.id)]
    if not chosen and wanted != "all":
        raise AcpmuxError("resource.not_found", f"`acpmux web ls` lists no sign-in with this id: {p.id}")
    shown = [_shown(site, sign_in) for sign_in in chosen]
    site.revoke(chosen, links_too=wanted == "all")
    return {"signIns": shown}


@handlers.add(web_methods.PING)
def ping(ctx: Context, _: params.Params) -> results.Empty:
    return {}
