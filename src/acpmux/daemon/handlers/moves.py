"""The methods that move chats and sync folders, and the steps that another daemon's move takes here."""

from __future__ import annotations

import asyncio
import socket
from typing import TypeVar

from msgspec import Struct

from acpmux.chats.chat import Chat
from acpmux.chats.summary import summary
from acpmux.daemon import setups
from acpmux.daemon.context import Context, Handlers
from acpmux.machines import directory
from acpmux.machines.lifecycle import Setup
from acpmux.machines.link import streams
from acpmux.moves import steps
from acpmux.moves.command import MoveCommand
from acpmux.moves.step_context import StepContext
from acpmux.moves.steps import Step
from acpmux.wire import link
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.methods import RESUME
from acpmux.wire.methods import moves as methods
from acpmux.wire.params import OnChat

P = TypeVar("P", bound=Struct)
R = TypeVar("R")

handlers = Handlers()

_CLOUD = "cloud"
"""The name of the machine that a move makes when there is none."""
_UNCLAIMED_SECONDS = 120


def _check_drives(ctx: Context) -> None:
    """Refuse a command that came over a link, since another daemon may only ask for single steps."""
    if ctx.connection.over_link:
        raise invalid("The daemon where the command runs drives a move.")


def _chosen(ctx: Context, p: methods.Move) -> list[str]:
    """The ids of the chats that a command moves. `bring-back --all` with no machine means those that left here."""
    if p.all == bool(p.session_ids):
        raise invalid("Name the chats, or give --all.")
    if p.back and p.target:
        ctx.services.fleet.find(p.target)  # this refuses a name that no machine has
    if not p.all:
        named = [ctx.any_chat(reference).id for reference in p.session_ids]
        below = (chat for chat_id in named if p.with_children for chat in ctx.directory.descendants(chat_id))
        return list(dict.fromkeys([*named, *(chat.id for chat in below if not directory.is_record(chat))]))
    if not p.back:
        return list(ctx.roster.chats)
    if p.target:
        return list(ctx.services.fleet.find(p.target).mirror.chats)
    return [chat.id for chat in ctx.directory if not isinstance(chat, Chat) and chat.id in ctx.roster.away]


def _lacks_machine(ctx: Context) -> bool:
    """Whether there is no machine to move to, apart from one that an earlier move began to make."""
    machines = ctx.services.fleet.machines
    return all(name == _CLOUD and not machine.record.linked for name, machine in machines.items())


async def _make_a_machine(ctx: Context, p: methods.Move) -> None:
    """Have the default provider make a machine, if the person has agreed to that."""
    provider = ctx.host.config.read().default_provider
    if not provider:
        way_out = "`acpmux machine add` adds one, and with default_provider in config.toml a move can make one."
        raise AcpmuxError("machine.none", f"There is no other machine. {way_out}")
    if not p.create or p.dry_run:
        message = f"There is no other machine. With --yes, {provider} makes one, which may cost money."
        raise AcpmuxError("machine.none", message, provider=provider)
    setup = Setup(ctx.host, ctx.services.fleet, _CLOUD, ctx.say)
    with setup.alone():
        await setup.create(provider)


def _stop(chat_id: str, name: str, error: AcpmuxError) -> methods.Stop:
    stop: methods.Stop = {"ok": False, "sessionId": chat_id, "name": name, "error": error.summary()}
    if "paths" in error.details:
        stop["paths"] = error.details["paths"]
    if "wayOut" in error.details:
        stop["wayOut"] = error.details["wayOut"]
    if error.advice:
        stop["advice"] = error.advice
    return stop


async def run_move(ctx: Context, p: methods.Move, *, awaits_setup: bool = True) -> methods.Moves:
    """Carry out a `move` or `bring-back`. If the caller has left by the end, its outcomes stay on record as unread."""
    _check_drives(ctx)
    services = ctx.services
    chat_ids = _chosen(ctx, p)
    if p.path and len(chat_ids) > 1 and not p.back:
        raise invalid("--path goes with one chat.")
    if p.worktree and (p.path or not p.back):
        raise invalid("--worktree goes with bring-back, and without --path.")
    if chat_ids and not p.back and not p.target and _lacks_machine(ctx):
        await _make_a_machine(ctx, p)
    names = {chat.id: link.address(directory.machine_of(chat), chat.name) for chat in ctx.directory}
    moves = []
    stops = []
    command = MoveCommand(ctx.host, ctx.roster, services.fleet, services.mover, p, ctx.say)
    outcomes = await command.carry_out(chat_ids)
    for chat_id, outcome in outcomes.items():
        has_arrived = not isinstance(outcome, AcpmuxError) and outcome["outcome"] in ("moved", "already_there")
        if has_arrived and awaits_setup and p.wait and not p.dry_run:
            failure = await setups.after_move(ctx, chat_id)
            if failure:
                stops.append(_stop(chat_id, names[chat_id], failure))
    for chat_id, outcome in outcomes.items():
        if isinstance(outcome, AcpmuxError):
            if not ctx.call.done:
                services.mover.mark_told(chat_id)
            stops.append(_stop(chat_id, names[chat_id], outcome))
        else:
            if not ctx.call.done and outcome["outcome"] in ("moved", "already_there"):
                services.mover.mark_receipt_read(chat_id)
            moves.append(outcome)
    return {"ok": not stops, "moves": moves, "stops": stops}


handlers.add(methods.MOVE)(run_move)


@handlers.before(RESUME)
def _dismiss_stopped_move(ctx: Context, p: OnChat) -> None:
    """A person who resumes a chat has seen that its move stopped. Only this daemon knows of a move that it drove."""
    ctx.services.mover.mark_told(ctx.any_chat(p.session_id).id)


@handlers.add(methods.ABANDON)
async def abandon(ctx: Context, p: methods.Abandon) -> methods.Abandoned:
    _check_drives(ctx)
    chat, dropped = await ctx.services.mover.abandon(ctx.any_chat(p.chat))
    return {"ok": True, "session": summary(chat), "dropped": dropped}


@handlers.add(methods.SYNC)
async def sync(ctx: Context, p: methods.Sync) -> methods.Synced:
    _check_drives(ctx)
    synced = await ctx.services.syncer.sync(p, ctx.say)
    receiver = ctx.services.fleet.get(synced["machine"])
    if receiver and receiver.daemon_id and not p.dry_run:
        # That machine may have got a new project, and needs its rules before a chat starts there.
        try:
            await ctx.services.rule_sharer.share_with(receiver.daemon_id)
        except AcpmuxError as error:  # the sync itself is done, and its receipt must not be lost
            synced["warnings"] = [
                *synced["warnings"],
                f"{receiver.name} lacks this project's rules yet. {error.message}",
            ]
    return synced


@handlers.add(methods.STREAM)
async def open_stream(ctx: Context, p: methods.Stream) -> None:
    """Turn the caller's lane into a plain stream of bytes, which waits for the step that names its id."""
    if not ctx.connection.over_link:
        raise invalid("Only a lane of a link becomes a stream.")
    waiting = ctx.services.streams
    ours, theirs = socket.socketpair()
    waiting[p.stream_id] = theirs
    await streams.splice(ctx.connection.peer.transport, ours)
    ctx.connection.closed()
    ctx.call.answer({})

    def expire() -> None:
        if unclaimed := waiting.pop(p.stream_id, None):
            unclaimed.close()

    asyncio.get_running_loop().call_later(_UNCLAIMED_SECONDS, expire)


def _serve(step: Step[P, R]) -> None:
    """Answer a step's method, by which a move or sync that another daemon drives takes that step here."""

    @handlers.add(step.method)
    async def take(ctx: Context, p: P) -> R:
        stream = None
        if isinstance(p, methods.Streaming) and p.stream_id:
            stream = ctx.services.streams.pop(p.stream_id, None)
        return await ctx.services.mover.here.run(step, p, StepContext(ctx.say, own_person=False, given_stream=stream))


_serve(steps.FOLDER_SEND)
_serve(steps.FOLDER_RECEIVE)
_serve(steps.FOLDER_UNDO)
_serve(steps.OFFER)
_serve(steps.FREEZE)
_serve(steps.INTERRUPT)
_serve(steps.SEND_CHATS)
_serve(steps.THAW)
_serve(steps.RELEASE)
_serve(steps.DELIVERED)
_serve(steps.CHECK)
_serve(steps.TAKE_CHATS)
_serve(steps.LOAD)
_serve(steps.ADOPT)
_serve(steps.VERDICT)
_serve(steps.DELIVER)
