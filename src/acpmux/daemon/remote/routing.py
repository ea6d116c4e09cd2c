"""Chooses the machine that answers a call, and prepares the call for it. The method's entry says how."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable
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
from acpmux.wire.methods import Method, lineage
from acpmux.wire.methods.moves import SYNC_FORMAT
from acpmux.wire.methods.rules import SHARE
from acpmux.wire.params import Allow
from acpmux.wire.table import Remote, Route, StartupWait, Stream

_BRIEF_SECONDS = 4


def startup_wait(ctx: Context, method: Method[Any, Any], typed: Any) -> float | None:
    """How many seconds from the daemon's start a call may wait for the first dials, or None if it need not wait.

    Until a machine has been dialed, this daemon knows its chats only as they were when the last daemon ended.
    """
    fleet = ctx.directory.fleet
    if not fleet or not fleet.is_starting:
        return None
    waits = method.startup_wait
    longest = ctx.host.config.last_good().link_timeout_seconds
    if StartupWait.ALWAYS in waits:
        return longest
    if StartupWait.UNLESS_ALL_LOCAL in waits:
        if typed.session_ids and all(isinstance(_lookup(ctx, named), Chat) for named in typed.session_ids):
            return None
        return longest if typed.timeout is None else min(longest, max(typed.timeout, _BRIEF_SECONDS))
    return _BRIEF_SECONDS if _waits_briefly(ctx, waits, getattr(typed, method.chat_param, None)) else None


def _waits_briefly(ctx: Context, waits: StartupWait, reference: str | None) -> bool:
    if reference is None:
        return StartupWait.NO_CHAT in waits
    if reference == "@":
        return False
    chat = _lookup(ctx, reference)
    if chat is None:
        return StartupWait.UNKNOWN_CHAT in waits
    return isinstance(chat, RemoteChat) and StartupWait.REMOTE_CHAT in waits


def _lookup(ctx: Context, reference: str) -> AnyChat | None:
    with suppress(AcpmuxError):
        return ctx.directory.find(reference)
    return None


def adds_rule(ctx: Context, allow: Allow) -> bool:
    """Whether an allowance is to be kept as a rule here. What another machine passes on is only about the request."""
    if allow.rules:
        return True
    return allow.always and allow.option_id is None and ctx.by_person and not ctx.connection.over_link


def elsewhere(ctx: Context, method: Method[Any, Any], typed: Any) -> Machine | RemoteChat | None:
    """The other machine or the remote chat that a call is for, or None if this daemon answers it."""
    if method.route is Route.HERE or (method.route is Route.CHAT_UNLESS_MAIL and ctx.agent):
        return None
    if method.route is Route.CHAT_UNLESS_RULE and adds_rule(ctx, typed):
        return None
    if method.route is Route.MACHINE:
        return None if link.is_local(typed.machine) else ctx.directory.machine(typed.machine)
    fleet = ctx.directory.fleet
    reference = typed.session_id
    if reference is None or not fleet or not (fleet.machines or fleet.dialers) or reference in ctx.roster.chats:
        return None
    if method.route is Route.CHAT_IF_KNOWN:
        return fleet.chat(reference)
    chat = ctx.any_chat(reference)
    return chat if isinstance(chat, RemoteChat) else None


def forward(
    ctx: Context, method: Method[Any, Any], params: Json, to: Machine | RemoteChat
) -> Json | Awaitable[Json | None] | None:
    """Pass a call to another machine. Like a handler, this returns None when the call is answered later."""
    machine = to.machine if isinstance(to, RemoteChat) else to
    params = {key: value for key, value in params.items() if key != "machine"}
    if isinstance(to, RemoteChat):
        params["sessionId"] = to.id
        if method.remote is Remote.REMOVE_EVERYWHERE:
            return _remove(ctx, to)
        if method.remote is Remote.FORWARD_OR_MIRROR and not machine.link:
            return {**to.summary(), "settings": [], "agentSessionId": None, "agentPid": None}
    onward = ctx.connection.subscriptions.forward_to(machine, lambda: _caller(ctx))

    def send() -> None:
        machine.check_capability(method.capability)
        onward.send(ctx.call, method, _prepared(ctx, machine, method, params))

    parent = ctx.agent if method is methods.NEW else None

    async def send_when_linked() -> None:
        await machine.reach()
        if parent:
            await ctx.services.rule_sharer.share_for_child(machine, parent.id)
        if ctx.call.done:  # its caller left, and would not expect it to take effect later
            raise cancelled()
        send()

    if parent or (not machine.link and not _outlasts_outage(method, params)):
        return send_when_linked()
    send()
    return None


async def _remove(ctx: Context, chat: RemoteChat) -> Json:
    return dict(await ctx.services.remover.remove(chat))


def _caller(ctx: Context) -> Json:
    """The parameters of `_acpmux/act_for`, which tell the other machine who is calling."""
    agent = ctx.agent
    if not agent:
        return {"scoped": True} if isinstance(ctx.connection.caller, Scoped) else {}
    return {
        "chatId": agent.id,
        "policy": agent.policy,
        "depth": agent.depth,
        "descendants": [chat.id for chat in ctx.directory.descendants(agent.id)],
        "sandboxed": agent.sandboxed,
    }


def _outlasts_outage(method: Method[Any, Any], params: Json) -> bool:
    """Whether a call continues or ends what a client was doing. A link that is down does not make such a call fail."""
    if method.remote is Remote.FORWARD_OR_KEEP:
        return True
    if method.stream is Stream.STARTS_EVENTS:
        return bool(params.get("rejoin"))
    extension = dig(params, "_meta", "acpmux")
    return bool(dig(extension, "rejoin") or dig(extension, "hold"))


def _prepared(ctx: Context, machine: Machine, method: Method[Any, Any], params: Json) -> Json:
    """The call's parameters, with what only this daemon knows."""
    params = _without_unused_additions(machine, method, params)
    prepare = _PREPARATIONS.get(method)
    if prepare:
        params = prepare(ctx, machine, params)
    if "avoid_names" in method.params.__struct_fields__:
        # The other machine names a new chat. It must avoid our names, so that a bare name still finds one chat.
        taken = [chat.name for chat in ctx.directory]
        params = params | {"avoidNames": [*params.get("avoidNames", ()), *taken]}
    return params


_ADDED_PARAMETERS: dict[Method[Any, Any], tuple[str, ...]] = {
    methods.NEW: ("base", "branch", "mode"),
    lineage.FORK: ("worktree",),
}
"""The parameters that came in the same release as the present sync format, and that an older daemon refuses."""


def _without_unused_additions(machine: Machine, method: Method[Any, Any], params: Json) -> Json:
    """Leave out the newer parameters that a call does not use. If it uses one, the machine must be up to date."""
    added = _ADDED_PARAMETERS.get(method, ())
    needed = {key: value for key, value in params.items() if key not in added or value not in (None, False)}
    if needed.keys() & added:
        machine.check_capability(SYNC_FORMAT)
    return needed


def _record_parent(ctx: Context, machine: Machine, params: Json) -> Json:
    """Record which agent asks for a new chat. Without that, the other machine is not believed about its parent."""
    key = params.get("key") or os.urandom(12).hex()
    agent = ctx.agent
    if agent:
        machine.update(starts=machine.record.starts | {key: agent.id})
    return params | {"key": key}


def _check_folder_change(ctx: Context, machine: Machine, params: Json) -> Json:
    """Setting `cwd` has no capability of its own. It came in the same release as this sync format."""
    if "cwd" in map(str.lower, params["values"]):
        machine.check_capability(SYNC_FORMAT)
    return params


def _check_reason(ctx: Context, machine: Machine, params: Json) -> Json:
    """A denial's reason came in the same release as rules."""
    if "message" in params:
        machine.check_capability(SHARE.capability)
    return params


_PREPARATIONS: dict[Method[Any, Any], Callable[[Context, Machine, Json], Json]] = {
    methods.NEW: _record_parent,
    methods.SET: _check_folder_change,
    methods.DENY: _check_reason,
}
"""The work that a method needs on this side, just before its call leaves."""
