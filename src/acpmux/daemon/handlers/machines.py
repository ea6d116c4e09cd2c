"""The `_acpmux/*` methods about this machine: its daemon and its agents."""

from __future__ import annotations

import asyncio
import os
import shutil
from contextlib import suppress
from pathlib import Path

from acpmux import __version__
from acpmux.agents import catalog, launch, login, probe
from acpmux.agents.asking import limits
from acpmux.agents.environment.daemon_environment import check_usable
from acpmux.daemon import callers
from acpmux.daemon.context import Context, Handlers
from acpmux.machines.install import over_shell
from acpmux.wire import methods, params, results, service
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json

handlers = Handlers()


@handlers.add(methods.HELLO)
def hello(ctx: Context, p: params.Hello) -> results.Daemon:
    connection = ctx.connection
    if p.chat_key is not None:
        connection.caller = callers.showing_key(connection.caller, p.chat_key, ctx.host, ctx.roster)
        callers.check_method(connection.caller, methods.HELLO, over_link=connection.over_link)
    connection.greeted = True
    connection.default_agent = p.default_agent
    daemon: results.Daemon = {
        "pid": os.getpid(),
        "version": __version__,
        "build": ctx.services.build,
        "socket": ctx.host.home.socket,
        "home": ctx.host.home.state,
        "daemonId": ctx.host.db.meta("daemon_id"),
        "capabilities": methods.CAPABILITIES,
        "caller": ctx.agent.id if ctx.agent else None,
    }
    if damage := ctx.host.db.known_damage():
        daemon["damage"] = damage.summary()
    return daemon


async def _agents(ctx: Context) -> list[results.Agent]:
    config = ctx.host.config.read()
    env = await ctx.host.listing_environment(await ctx.shell())
    specs = catalog.specs(config).values()
    checked = await asyncio.gather(
        *(probe.readiness(spec, env, remote_origin=ctx.connection.over_link) for spec in specs)
    )
    default = await launch.default_agent(config, env)
    return [
        {
            "name": spec.name,
            "title": spec.title,
            "ready": problem is None,
            "default": spec.name == default,
            "command": how.command if how else spec.command,
            "problem": problem.summary() if problem else None,
            "narrowestPolicy": limits.of(spec, env, "/").narrowest,
        }
        for spec, (how, problem) in zip(specs, checked, strict=True)
    ]


@handlers.add(methods.AGENTS)
async def agents(ctx: Context, _: params.OnMachine) -> results.Agents:
    return {"agents": await _agents(ctx), "config": ctx.host.config.path}


@handlers.add(methods.SURVEY)
async def survey(ctx: Context, _: params.Params) -> results.Survey:
    """Tell a machine that has just added this one what it lacks, and which of its agents are ready."""
    path = (await ctx.host.environment.get())["PATH"]
    lacks = [over_shell.BASICS[program] for program in ("git", "node") if not shutil.which(program, path=path)]
    try:
        agents = await _agents(ctx)
    except AcpmuxError as error:
        agents = []
        lacks = [*lacks, f"A config that can be read. {error.message}"]
    return {"lacks": lacks, "agents": agents, "service": service.state(ctx.host.home)}


@handlers.add(methods.LOGIN)
async def log_in(ctx: Context, p: params.LogIn) -> results.Login:
    config = ctx.host.config.read()
    env = await ctx.host.listing_environment(await ctx.shell())
    name = p.agent or await launch.default_agent(config, env) or next(iter(catalog.specs(config)))
    spec = catalog.find(config, name)
    work = asyncio.create_task(login.log_in(spec, await launch.resolve(spec, env, env.get("HOME", "/")), p.method))
    ctx.call.on_done(work.cancel)
    return await work


@handlers.add(methods.SCHEMA)
def schema(ctx: Context, _: params.Params) -> Json:
    return methods.schema()


@handlers.add(methods.SHUTDOWN)
async def shutdown(ctx: Context, p: params.Shutdown) -> None:
    if not p.keep_agents:
        await ctx.roster.end_agents()
        with suppress(OSError):
            Path(ctx.host.home.stop_mark).touch()
    ctx.call.answer({})
    ctx.services.leaving.set()


@handlers.add(methods.ENVIRONMENT)
async def environment(ctx: Context, _: params.Params) -> results.Environment:
    env, login_shell = await ctx.host.environment.hand_on()
    return {"env": env, "loginShell": login_shell}


@handlers.add(methods.SET_ENVIRONMENT)
async def set_environment(ctx: Context, p: params.SetEnvironment) -> results.Empty:
    check_usable(p.env)
    chosen = ctx.host.home.chosen
    env = p.env | ({"ACPMUX_HOME": chosen} if chosen else {})
    # The programs that the daemon itself runs inherit this process's environment, so that is replaced too.
    os.environ.clear()
    os.environ.update(env)
    await ctx.host.environment.replace(env, p.login_shell)
    return {}
