"""Which calls are another machine's to answer, and what this daemon does before it passes one on."""

from __future__ import annotations

import os
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any

from acpmux.chats.chat import Chat
from acpmux.daemon.callers import Scoped
from acpmux.daemon.context import Context
from acpmux.machines.directory import AnyChat
from acpmux.machines.machine import Machine
from acpmux.machines.mirror import RemoteChat
from acpmux.wire import link, methods
from acpmux.wire.errors import AcpmuxError, cancelled
from acpmux.wire.framing import Json, dig
from acpmux.wire.methods import Method
from acpmux.wire.methods import lineage as lineage_methods
from acpmux.wire.methods import mail as mail_methods
from acpmux.wire.methods import moves as move_methods
from acpmux.wire.methods import tools as tool_methods

_BRIEFLY = 4
_FRESH = (methods.INFO, mail_methods.MESSAGE, mail_methods.CHILDREN)
_NAMING = (methods.NEW, lineage_methods.ADOPT, lineage_methods.FORK, lineage_methods.IMPORT)


def startup_wait(ctx: Context, method: Method[Any, Any], typed: Any) -> float | None:
    """How old a daemon that is still making its first dials should be before it answers this from its mirrors."""
    if not (fleet := ctx.directory.fleet) or not fleet.is_starting:
        return None
    reference = getattr(typed, "to" if method is mail_methods.MESSAGE else "session_id", None)
    limit = ctx.host.config.last_good().link_timeout_seconds
    if method is move_methods.MOVE:
        return limit
    if method is methods.WAIT:
        is_local = typed.session_ids and all(isinstance(_lookup(ctx, each), Chat) for each in typed.session_ids)
        return None if is_local else limit if typed.timeout is None else min(limit, max(typed.timeout, _BRIEFLY))
    if reference is None or reference == "@":
        spans_all = method in (methods.PENDING, mail_methods.INBOX, mail_methods.UNSEND, mail_methods.MESSAGE)
        return _BRIEFLY if spans_all and reference is None else None
    found = _lookup(ctx, reference)
    return _BRIEFLY if found is None or (method in _FRESH and isinstance(found, RemoteChat)) else None


def _lookup(ctx: Context, reference: str) -> AnyChat | None:
    with suppress(AcpmuxError):
        return ctx.directory.find(reference)
    return None


def elsewhere(ctx: Context, method: Method[Any, Any], typed: Any) -> Machine | RemoteChat | None:
    """The machine that a call names, or the chat, if it is on another."""
    fleet = ctx.directory.fleet
    if method is methods.RESUME:  # which also takes note of a move that stopped, wherever the chat is
        ctx.services.mover.mark_told(ctx.any_chat(typed.session_id).id)
    if method is tool_methods.START:  # whose own calls are routed
        return None
    if not link.is_local(getattr(typed, "machine", None)):
        return ctx.directory.machine(typed.machine)
    reference = getattr(typed, "session_id", None)
    if reference is None or not fleet or not (fleet.machines or fleet.dialers) or reference in ctx.roster.chats:
        return None
    if method is mail_methods.CHILDREN or (method is methods.SEND and ctx.agent):  # which is mail, and sent from here
        return None
    if method is methods.SESSION_DELETE:  # for which an unknown chat is no error
        return fleet.chat(reference)
    return chat if isinstance(chat := ctx.any_chat(reference), RemoteChat) else None


def _caller(ctx: Context) -> Json:
    if not (agent := ctx.agent):
        return {"scoped": True} if isinstance(ctx.connection.caller, Scoped) else {}
    descendants = [chat.id for chat in ctx.directory.descendants(agent.id)]
    named = {"chatId": agent.id, "policy": agent.policy, "depth": agent.depth, "descendants": descendants}
    return named | ({"sandboxed": True} if agent.sandboxed else {})  # which an older daemon refuses, as it must


def _can_wait(method: Method[Any, Any], params: Json) -> bool:
    """Whether it goes on with what a client was doing, and so waits for a link that is down instead of failing."""
    extension = dig(params, "_meta", "acpmux")
    going_on = params.get("rejoin") if method is methods.ATTACH else dig(extension, "rejoin") or dig(extension, "hold")
    return bool(going_on) or method in (methods.SESSION_CANCEL, methods.DETACH)


def _new_chat(ctx: Context, machine: Machine, params: Json) -> Json:
    key = params.get("key") or os.urandom(12).hex()
    if agent := ctx.agent:  # first, since that machine's word for whose child it is counts only with this record
        machine.update(starts=machine.record.starts | {key: agent.id})
    return params | {"key": key}


async def _remove(ctx: Context, chat: RemoteChat) -> Json:
    return dict(await ctx.services.remover.remove(chat))


def forward(
    ctx: Context, method: Method[Any, Any], params: Json, to: Machine | RemoteChat
) -> Json | Awaitable[Json | None] | None:
    machine, connection = to.machine if isinstance(to, RemoteChat) else to, ctx.connection
    params = {key: value for key, value in params.items() if key != "machine"}
    if isinstance(to, RemoteChat):
        params["sessionId"] = to.id
        if method in (methods.REMOVE, methods.SESSION_DELETE):
            return _remove(ctx, to)
        if method is methods.INFO and not machine.link:
            return {**to.summary(), "settings": [], "agentSessionId": None, "agentPid": None}
    onward = connection.subscriptions.forward_to(machine, lambda: _caller(ctx))

    def send() -> None:
        machine.check_capability(method.capability)
        if method is methods.SET and "cwd" in map(str.lower, params["values"]):
            machine.check_capability(move_methods.SYNC_FORMAT)  # which came with the same release
        sent = _new_chat(ctx, machine, params) if method is methods.NEW else params
        if method in _NAMING:  # so that a bare name goes on finding one chat
            sent = sent | {"avoidNames": [*params.get("avoidNames", ()), *(chat.name for chat in ctx.directory)]}
        onward.send(ctx.call, method, sent)

    async def send_when_linked() -> None:
        await machine.reach()
        if ctx.call.done:  # its caller left, and would not expect it to take effect later
            raise cancelled()
        send()

    if not machine.link and not _can_wait(method, params):
        return send_when_linked()
    send()
    return None
