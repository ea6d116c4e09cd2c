"""The methods by which two daemons run a link, what a machine tells the one that dialed it, and terminals."""

from __future__ import annotations

import asyncio
import os
from functools import partial
from pathlib import Path

from acpmux.chats.family import Parent
from acpmux.daemon import callers
from acpmux.daemon.context import Context, Handlers
from acpmux.daemon.terminal import Terminal
from acpmux.folders.cleanup import copies, garbage, unsaved
from acpmux.machines import ownership
from acpmux.machines.link.lanes import Link
from acpmux.machines.reporter import Reporter
from acpmux.store.chats import ChatRows
from acpmux.wire import methods, params, results
from acpmux.wire.errors import AcpmuxError, invalid

handlers = Handlers()


def _ownership(ctx: Context) -> results.Ownership:
    try:
        kind, why = ownership.judge(ctx.host.home.state, ctx.host.config.read())
    except AcpmuxError as error:  # the line that cannot be read may be the one that says "team"
        kind = "unverified"
        why = error.message
    return {"kind": kind, "why": why}


@handlers.add(methods.OWNERSHIP)
def read_ownership(ctx: Context, _: params.Params) -> results.Ownership:
    return _ownership(ctx)


@handlers.add(methods.LINK)
def open_link(ctx: Context, p: params.OpenLink) -> None:
    """Turn this connection into a link. After the answer it carries lanes, and each lane is a new connection."""
    connection = ctx.connection
    services = ctx.services
    if connection.over_link:
        raise callers.refused("A link cannot be opened over a link.")
    linked: results.Linked = {
        "daemonId": ctx.host.db.meta("daemon_id"),
        "build": services.build,
        "capabilities": methods.CAPABILITIES,
        "ownership": _ownership(ctx),
    }
    ctx.call.answer(linked)
    connection.closed()
    link = Link(partial(connection.accept_lane, p.daemon_id), p.timeout, dialed_by_us=False)
    connection.peer.transport.set_protocol(link)
    link.connection_made(connection.peer.transport)
    services.fleet.dialed_by(p, link)
    link.urgent = link.open(Reporter(ctx.roster))
    services.mover.here.folders.get_ready()


@handlers.add(methods.ACT_FOR)
def act_for(ctx: Context, p: params.ActFor) -> results.Empty:
    """Say on whose behalf the next calls on this lane are made."""
    connection = ctx.connection
    caller = connection.caller
    if isinstance(caller, callers.DialedMachine):
        # First drop the chat that it acted for, so that a refusal leaves it acting for none.
        connection.caller = callers.DialedMachine(caller.machine)
        if p.chat_id not in caller.machine.mirror.chats:
            raise callers.refused("A machine that this one dialed acts only for its own chats, never for the person.")
        connection.caller = callers.DialedMachine(caller.machine, p.chat_id)
    elif p.chat_id is None:
        connection.caller = callers.Scoped(None) if p.scoped else callers.Person()
    else:
        named = Parent(p.chat_id, p.policy, p.depth, connection.origin, p.sandboxed)
        connection.caller = callers.DistantAgent(named, frozenset(p.descendants))
    return {}


@handlers.add(methods.REPORT)
def report(ctx: Context, p: params.Report) -> results.Empty:
    caller = ctx.connection.caller
    assert isinstance(caller, callers.DialedMachine)
    ctx.services.fleet.take_report(caller.machine, p)
    return {}


@handlers.add(methods.HOLDINGS)
async def holdings(ctx: Context, p: params.ReadHoldings) -> results.Holdings:
    """List what would be lost with this machine: its chats, and the work that is saved nowhere else."""
    chats = list(ctx.roster.chats.values())
    home = Path.home()
    folders = {*ChatRows.past_folders(ctx.host.db.connection), *(chat.record.cwd for chat in chats), str(home / "work")}
    if p.whole_home or str(home) in folders:
        # Take what is in the home folder, but not its dot files, which are programs and their settings.
        folders = folders - {str(home)} | {str(home / name) for name in os.listdir(home) if not name.startswith(".")}
    saved = await asyncio.to_thread(copies.saved_elsewhere, ctx.host.home.folders, set(p.saved))
    work = await asyncio.to_thread(unsaved.find, sorted(folders), saved)
    work = [*work, *await asyncio.to_thread(garbage.only_copies, ctx.host.home.folders, set(p.saved))]
    return {"chats": [chat.name for chat in chats], "work": [{"path": path, "reason": why} for path, why in work]}


@handlers.add(methods.TERMINAL)
async def terminal(ctx: Context, p: params.Terminal) -> results.Exited:
    connection = ctx.connection
    if connection.terminal:
        raise invalid("A connection has one terminal at a time.")
    opened = connection.terminal = Terminal(connection.peer, ctx.services.terminals)
    try:
        running = asyncio.create_task(opened.run(p, await ctx.host.environment.get()))
        ctx.call.on_done(running.cancel)
        return {"status": await running}
    finally:
        connection.terminal = None
        opened.close()


@handlers.add(methods.TERMINAL_INPUT)
def terminal_input(ctx: Context, p: params.TerminalInput) -> results.Empty:
    opened = ctx.connection.terminal
    if not opened:
        raise AcpmuxError("resource.not_found", "This connection has no terminal.")
    if p.size:
        opened.resize(*p.size)
    opened.type(p.data)
    return {}
