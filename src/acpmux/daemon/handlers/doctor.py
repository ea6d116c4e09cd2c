"""The method that examines this machine, and at the same time all that it dials."""

from __future__ import annotations

import asyncio

from acpmux.daemon.context import Context, Handlers
from acpmux.machines.checkup import Checkup, finding, from_message
from acpmux.machines.install import build
from acpmux.machines.machine import Machine
from acpmux.wire import link
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods.doctor import DOCTOR, Examine, Finding, Findings

handlers = Handlers()

_EXAMINE_SECONDS = 30


async def _here(ctx: Context) -> list[Finding]:
    checkup = Checkup(ctx.host, ctx.roster, await ctx.host.environment.get(), is_remote=ctx.connection.over_link)
    services = ctx.services
    found, store = await asyncio.gather(checkup.findings(services.build), services.upkeep.examine())
    return [*found, store]


async def _ask(machine: Machine, seconds: float) -> list[Finding]:
    try:
        async with asyncio.timeout(seconds):
            found = (await machine.ask(DOCTOR, {}))["findings"]
    except TimeoutError:
        return [finding("link", "problem", f"no answer within {seconds:g} s", "Run `acpmux daemon restart`.")]
    except AcpmuxError as error:
        fix = f"Check that it is up, and that the link shown by `acpmux machine ls` reaches {machine.name}."
        return [from_message("acpmux" if error.reason == "machine.outdated" else "link", "problem", error.message, fix)]
    if (linked := machine.record.linked) and linked["build"] != build.identify():
        fix = f"Run `acpmux machine update {machine.name}`. Turns go on."
        for each in (each for each in found if each["check"] == "acpmux"):
            each.update(finding("acpmux", "warning", f"{each['detail']}; another build than this machine's", fix))
    return found


async def _there(ctx: Context, machine: Machine) -> list[Finding]:
    found = await _ask(machine, ctx.host.config.last_good().link_timeout_seconds + _EXAMINE_SECONDS)
    return [
        {**each, "machine": machine.name, "fix": each["fix"] and link.advice_for(machine.name, each["fix"])}
        for each in found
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
    findings = [each for part in parts for each in part]
    return {"ok": all(each["state"] != "problem" for each in findings), "findings": findings}
