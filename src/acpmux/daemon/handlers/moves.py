"""The methods that move chats and sync folders, and the steps that another daemon's move takes here."""

from __future__ import annotations

import asyncio
import socket
from typing import Any

from acpmux.chats.chat import Chat
from acpmux.chats.summary import summary
from acpmux.daemon.context import Context, Handlers
from acpmux.machines import directory
from acpmux.machines.lifecycle import Setup
from acpmux.machines.link import streams
from acpmux.moves.command import MoveCommand
from acpmux.moves.steps import StepContext
from acpmux.wire import link
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.methods import METHODS, Method
from acpmux.wire.methods import moves as methods

handlers = Handlers()

_CLOUD = "cloud"
_UNCLAIMED_SECONDS = 120


def _check_drives(ctx: Context) -> None:
    if ctx.connection.over_link:
        raise invalid("The daemon where the command runs drives a move.")


def _chosen(ctx: Context, p: methods.Move) -> list[str]:
    if p.all == bool(p.session_ids):
        raise invalid("Name the chats, or give --all.")
    if p.back and p.target:
        ctx.services.fleet.find(p.target)
    if not p.all:
        named = [ctx.any_chat(each).id for each in p.session_ids]
        below = (chat for each in named if p.with_children for chat in ctx.directory.descendants(each))
        return list(dict.fromkeys([*named, *(chat.id for chat in below if not directory.is_record(chat))]))
    if not p.back:
        return list(ctx.roster.chats)
    if p.target:
        return list(ctx.services.fleet.find(p.target).mirror.chats)
    return [chat.id for chat in ctx.directory if not isinstance(chat, Chat) and chat.id in ctx.roster.away]


async def _make_a_machine(ctx: Context, p: methods.Move) -> None:
    if not (provider := ctx.host.config.read().default_provider):
        way_out = "`acpmux machine add` adds one, and with default_provider in config.toml a move can make one."
        raise AcpmuxError("machine.none", f"There is no other machine. {way_out}")
    if not p.create or p.dry_run:
        message = f"There is no other machine. With --yes, {provider} makes one, which may cost money."
        raise AcpmuxError("machine.none", message, provider=provider)
    setup = Setup(ctx.host, ctx.services.fleet, _CLOUD, ctx.say)
    with setup.alone():
        await setup.create(provider)


async def run_move(ctx: Context, p: methods.Move) -> methods.Moves:
    _check_drives(ctx)
    services, chat_ids = ctx.services, _chosen(ctx, p)
    if p.path and len(chat_ids) > 1 and not p.back:
        raise invalid("--path goes with one chat.")
    if p.worktree and (p.path or not p.back):
        raise invalid("--worktree goes with bring-back, and without --path.")
    unmade = [name for name, machine in services.fleet.machines.items() if not machine.record.linked]
    if chat_ids and not p.back and not p.target and list(services.fleet.machines) == unmade and set(unmade) <= {_CLOUD}:
        await _make_a_machine(ctx, p)
    names = {chat.id: link.address(directory.machine_of(chat), chat.name) for chat in ctx.directory}
    moves, stops = [], []
    order = MoveCommand(ctx.host, ctx.roster, services.fleet, services.mover, p, ctx.say)
    for chat_id, outcome in (await order.carry_out(chat_ids)).items():
        if isinstance(outcome, AcpmuxError):
            if not ctx.call.done:
                services.mover.mark_told(chat_id)
            stop: methods.Stop = {"ok": False, "sessionId": chat_id, "name": names[chat_id], "error": outcome.summary()}
            if "paths" in outcome.details:
                stop["paths"] = outcome.details["paths"]
            if "wayOut" in outcome.details:
                stop["wayOut"] = outcome.details["wayOut"]
            stops.append(stop)
        else:
            if not ctx.call.done and outcome["outcome"] in ("moved", "already_there"):
                services.mover.mark_receipt_read(chat_id)
            moves.append(outcome)
    return {"ok": not stops, "moves": moves, "stops": stops}


handlers.add(methods.MOVE)(run_move)


@handlers.add(methods.ABANDON)
async def abandon(ctx: Context, p: methods.Abandon) -> methods.Abandoned:
    _check_drives(ctx)
    chat, dropped = await ctx.services.mover.abandon(ctx.any_chat(p.chat))
    return {"ok": True, "session": summary(chat), "dropped": dropped}


@handlers.add(methods.SYNC)
async def sync(ctx: Context, p: methods.Sync) -> methods.Synced:
    _check_drives(ctx)
    return await ctx.services.syncer.sync(p, ctx.say)


@handlers.add(methods.STREAM)
async def open_stream(ctx: Context, p: methods.Stream) -> None:
    if not ctx.connection.over_link:
        raise invalid("Only a lane of a link becomes a stream.")
    waiting, (ours, theirs) = ctx.services.streams, socket.socketpair()
    waiting[p.stream_id] = theirs
    await streams.splice(ctx.connection.peer.transport, ours)
    ctx.connection.closed()
    ctx.call.answer({})

    def expire() -> None:
        if unclaimed := waiting.pop(p.stream_id, None):
            unclaimed.close()

    asyncio.get_running_loop().call_later(_UNCLAIMED_SECONDS, expire)


def _serve_step(method: Method[Any, Any]) -> None:
    @handlers.add(method)
    async def step(ctx: Context, p: Any) -> Any:
        services = ctx.services
        stream = services.streams.pop(getattr(p, "stream_id", None) or "", None)
        return await services.mover.here.run(method, p, StepContext(ctx.say, own_person=False, given_stream=stream))


for _method in METHODS.values():
    if _method.capability == methods.MOVE.capability and _method.name not in handlers:
        _serve_step(_method)
