"""The methods that add, list and remove machines. The long ones send `_acpmux/progress` notifications."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal

from acpmux.daemon.context import Context, Handlers
from acpmux.machines.install import build, over_shell
from acpmux.machines.lifecycle import Setup
from acpmux.machines.link import route
from acpmux.machines.machine import Machine
from acpmux.store.machines import DialTarget
from acpmux.wire import link, methods, params, results
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.framing import Json

handlers = Handlers()

_OWNERSHIP_SECONDS = 1


def _status(machine: Machine) -> Literal["connected", "connecting", "unreachable"]:
    if machine.link:
        return "connected"
    if machine.error or not machine.record.linked:
        return "unreachable"
    return "connecting"


def _shown(machine: Machine) -> results.Machine:
    record = machine.record
    linked = machine.record.linked
    return {
        "name": machine.name,
        "status": _status(machine),
        "error": None if machine.link else machine.unreachable().summary(),
        "kind": linked["ownership"]["kind"] if linked else None,
        "kindReason": linked["ownership"]["why"] if linked else None,
        "link": route.describe(record.route),
        "provider": record.plan["provider"] if record.plan else None,
        "daemonId": machine.daemon_id,
        "build": linked["build"] if linked else None,
        # This compares with the build on disk, which an update would send. The running daemon may be older.
        "sameBuild": linked is not None and linked["build"] == build.identify(),
        "chats": len(machine.mirror.chats),
    }


async def _refresh_ownership(machine: Machine) -> None:
    """Ask a linked machine again whose it is. If it is slow to answer, what is stored stands."""
    linked = machine.record.linked
    if machine.link and linked:
        with suppress(AcpmuxError, TimeoutError):
            async with asyncio.timeout(_OWNERSHIP_SECONDS):
                ownership = await machine.ask(methods.OWNERSHIP, {})
            machine.update(linked={**(machine.record.linked or linked), "ownership": ownership})


@handlers.add(methods.MACHINES)
async def list_machines(ctx: Context, _: params.Params) -> results.Machines:
    machines = list(ctx.services.fleet.machines.values())
    await asyncio.gather(*map(_refresh_ownership, machines))
    return {"machines": [_shown(machine) for machine in machines]}


@contextmanager
def _setup(ctx: Context, name: str) -> Iterator[Setup]:
    setup = Setup(ctx.host, ctx.services.fleet, name, ctx.say)
    with setup.alone():
        yield setup


async def _added(ctx: Context, adding: Coroutine[Any, Any, Machine]) -> results.Added:
    """Add a machine, and report on it and its agents.

    The work is cancelled if the caller leaves, so that a machine which is slow to come up can be destroyed.
    """
    task = asyncio.create_task(adding)
    ctx.call.on_done(task.cancel)
    machine = await task
    survey = await machine.ask(methods.SURVEY, {})
    for agent in survey["agents"]:
        if problem := agent["problem"]:
            problem["message"] = link.advice_for(machine.name, problem["message"])
    return {**_shown(machine), **survey}


@handlers.add(methods.MACHINE_ADD)
async def add(ctx: Context, p: params.AddMachine) -> results.Added:
    if p.command and p.destination is not None:
        raise invalid("Give a destination or a command, not both.")
    if p.command:
        way = DialTarget(command=p.command)
    else:
        destination = p.name if p.destination is None else p.destination
        link.ssh(destination)  # raises if ssh would take the destination for an option
        way = DialTarget(destination)
    with _setup(ctx, p.name) as setup:
        return await _added(ctx, setup.add(way, may_install=p.install))


@handlers.add(methods.MACHINE_UPDATE)
async def update(ctx: Context, p: params.Named) -> results.Machine:
    with _setup(ctx, p.name) as setup:
        return _shown(await setup.update())


@handlers.add(methods.MACHINE_CREATE)
async def create(ctx: Context, p: params.CreateMachine) -> results.Added:
    with _setup(ctx, p.name) as setup:
        return await _added(ctx, setup.create(p.provider))


@handlers.add(methods.MACHINE_REMOVE)
async def remove(ctx: Context, p: params.RemoveMachine) -> results.Empty:
    with _setup(ctx, p.name) as setup:
        await setup.remove(ctx.services.rule_sharer.withdraw, force=p.force)
    return {}


@handlers.add(methods.MACHINE_DESTROY)
async def destroy(ctx: Context, p: params.RemoveMachine) -> results.Empty:
    with _setup(ctx, p.name) as setup:
        await setup.destroy(force=p.force)
    return {}


@handlers.add(methods.MACHINE_DAEMON)
async def daemon(ctx: Context, p: params.MachineDaemon) -> Json:
    machine = ctx.services.fleet.find(p.name)
    env = await ctx.host.environment.get()
    result = await over_shell.run_acpmux(machine.name, machine.record.route, env, "daemon", p.action)
    if p.action not in ("stop", "status"):
        with suppress(AcpmuxError):  # so that the next command finds its chats
            await machine.reach()
    return result
