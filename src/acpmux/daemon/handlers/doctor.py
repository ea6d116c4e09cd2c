"""The method behind `acpmux doctor`. It examines this machine and all those that it dials, at the same time."""

from __future__ import annotations

import asyncio

from acpmux.daemon.context import Context, Handlers
from acpmux.machines.checkup import Checkup, finding, from_error
from acpmux.machines.install import build
from acpmux.machines.machine import Machine
from acpmux.wire import link
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods.doctor import DOCTOR, Examine, Finding, Findings

handlers = Handlers()

_EXAMINE_SECONDS = 30


async def _here(ctx: Context) -> list[Finding]:
    checkup = Checkup(ctx.host, ctx.roster, await ctx.host.environment.get(), is_remote=ctx.connection.over_link)
    found, store = await asyncio.gather(checkup.findings(ctx.services.build), ctx.services.upkeep.examine())
    return [*found, store]


async def _ask(machine: Machine, seconds: float) -> list[Finding]:
    """Have another machine examine itself. If it cannot be asked, that is the finding."""
    try:
        async with asyncio.timeout(seconds):
            found = (await machine.ask(DOCTOR, {}))["findings"]
    except TimeoutError:
        return [finding("link", "problem", f"no answer within {seconds:g} s", "Run `acpmux daemon restart`.")]
    except AcpmuxError as error:
        fix = f"Check that it is up, and that the link shown by `acpmux machine ls` reaches {machine.name}."
        return [from_error("acpmux" if error.reason == "machine.outdated" else "link", "problem", error, fix)]
    linked = machine.record.linked
    if linked and linked["build"] != build.identify():
        fix = f"Run `acpmux machine update {machine.name}`. Turns go on."
        for item in found:
            if item["check"] == "acpmux":
                item.update(finding("acpmux", "warning", f"{item['detail']}; another build than this machine's", fix))
    return found


async def _there(ctx: Context, machine: Machine) -> list[Finding]:
    """Another machine's findings, under its name, and with advice that works when typed on this machine."""
    found = await _ask(machine, ctx.host.config.last_good().link_timeout_seconds + _EXAMINE_SECONDS)
    return [
        {**item, "machine": machine.name, "fix": item["fix"] and link.advice_for(machine.name, item["fix"])}
        for item in found
    ]


@handlers.add(DOCTOR)
async def doctor(ctx: Context, p: Examine) -> Findings:
    fleet = ctx.directory.fleet
    if not fleet or (p.target or "").casefold() == link.LOCAL:
        parts = [await _here(ctx)]
    elif p.target is not None:
        parts = [await _there(ctx, fleet.find(p.target))]
    else:
        parts = await asyncio.gather(_here(ctx), *(_there(ctx, machine) for machine in fleet.machines.values()))
    findings = [item for part in parts for item in part]
    return {"ok": all(item["state"] != "problem" for item in findings), "findings": findings}
