"""Logging an agent in. This has its own route, since `initialize` is answered before any agent is chosen."""

from __future__ import annotations

import asyncio
from typing import Any

from acpmux.agents import direct
from acpmux.agents.catalog import Spec
from acpmux.agents.launch import Launch
from acpmux.wire import acp
from acpmux.wire.errors import AcpmuxError, did_you_mean, invalid
from acpmux.wire.framing import Json, dig
from acpmux.wire.results import Login

_LOGIN_SECONDS = 600


async def log_in(spec: Spec, launch: Launch, method_id: str | None) -> Login:
    """Log in, or say which command the person must run in their terminal to do so."""
    env = spec.env | {"PATH": launch.env["PATH"]}
    if not method_id and spec.login:
        return {"command": spec.login, "env": env}
    if not method_id and spec.login_args is not None:
        return {"command": [*launch.program, *spec.login_args], "env": env}
    home = launch.env.get("HOME")
    try:
        # The browser that the agent opens must outlive the agent.
        async with (
            direct.running(spec.name, launch.command, launch.env, home, end_jobs=False) as agent,
            asyncio.timeout(_LOGIN_SECONDS),
        ):
            hello = {"protocolVersion": acp.PROTOCOL_VERSION, "clientCapabilities": {"auth": {"terminal": True}}}
            method = _choose(spec.name, (await agent.ask("initialize", hello)).get("authMethods"), method_id)
            in_terminal = _in_terminal(method, launch)
            if in_terminal:
                return {"command": in_terminal["command"], "env": env | in_terminal["env"]}
            await agent.ask("authenticate", {"methodId": method["id"]})
            return {"command": None, "env": {}}
    except TimeoutError:
        raise AcpmuxError("timeout", f"{spec.name} did not log in within {_LOGIN_SECONDS // 60} minutes.") from None


def _in_terminal(method: Json, launch: Launch) -> Login | None:
    """The command of a method that needs the person's terminal. Some agents say so only under `_meta`."""
    for form in (method, dig(method, "_meta")):
        if dig(form, "type") == "terminal":
            return {"command": [*launch.command, *form.get("args", [])], "env": form.get("env", {})}
    form = dig(method, "_meta", "terminal-auth")
    if isinstance(dig(form, "command"), str):
        return {"command": [form["command"], *form.get("args", [])], "env": form.get("env", {})}
    return None


def _choose(agent: str, offered: Any, wanted: str | None) -> Json:
    methods: dict[str, Json] = {way["id"]: way for way in offered or [] if isinstance(dig(way, "id"), str)}
    if not methods:
        message = f"{agent} offers no way to log in. Give it a key in agents.{agent}.env, or set agents.{agent}.login."
        raise AcpmuxError("agent.no_login_method", message)
    if wanted is None and len(methods) > 1:
        way_out = f"Run `acpmux login {agent} --method ID` with one of: {', '.join(methods)}."
        raise invalid(f"{agent} has several ways to log in. {way_out}")
    if wanted is not None and wanted not in methods:
        raise invalid(f"{agent} has no login method {wanted}. {did_you_mean(wanted, list(methods))}")
    return methods[wanted or next(iter(methods))]
