"""How an agent is greeted and its session opened, whether for a chat or for an errand."""

from __future__ import annotations

import shlex
from collections.abc import Awaitable, Callable

from acpmux import __version__
from acpmux.agents.catalog import Spec
from acpmux.agents.launch import Launch, merged
from acpmux.agents.offer import AgentCapabilities
from acpmux.agents.reports import faults
from acpmux.wire import acp
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json

Send = Callable[[str, Json], Awaitable[Json]]

DOWNLOAD_SECONDS = 900
_WAYS_TO_LOAD = {"session/resume": ("sessionCapabilities", "resume"), "session/load": ("loadSession",)}


async def initialize(spec: Spec, ask: Send, capabilities: Json) -> Json:
    us = {"protocolVersion": acp.PROTOCOL_VERSION, "clientInfo": {"name": "acpmux", "version": __version__}}
    hello = await ask("initialize", us | {"clientCapabilities": capabilities})
    version = hello.get("protocolVersion")
    if version != acp.PROTOCOL_VERSION:
        raise AcpmuxError("agent.unsupported", f"{spec.name} speaks ACP version {version}, and acpmux speaks 1.")
    return hello


def start_timeout(launch: Launch, start_seconds: float) -> float:
    return max(start_seconds, DOWNLOAD_SECONDS if launch.downloads else 0)


def silence(spec: Spec, seconds: float) -> tuple[str, str]:
    """The words for an agent that never got ready: what it did, and the way out."""
    advice = f"Check that `{shlex.join(spec.command)}` speaks ACP, or raise start_timeout_seconds in config.toml."
    return f"did not finish starting within {seconds:g} s", advice


def session_params(spec: Spec, cwd: str, *, denies_all: bool = True) -> Json:
    """The parameters that open a session.

    An errand runs no turn, so it gets the settings of `deny-all`, and runs no hook.
    """
    params: Json = {"cwd": cwd, "mcpServers": []}
    meta = merged(spec.asking_meta, spec.deny_all_meta) if denies_all else spec.asking_meta
    if meta:
        params["_meta"] = meta
    return params


async def new_session(spec: Spec, ask: Send, params: Json) -> str:
    session = (await ask("session/new", params)).get("sessionId")
    if not isinstance(session, str):
        raise AcpmuxError("agent.unsupported", f"{spec.name} answered session/new with no sessionId.")
    return session


def ways_to_load(offer: AgentCapabilities) -> list[str]:
    """The methods with which this agent can load a session, in the order in which to try them."""
    return [method for method, capability in _WAYS_TO_LOAD.items() if offer.can(*capability)]


async def memory_fault(spec: Spec, call: Send, offer: AgentCapabilities, session: str) -> AcpmuxError | None:
    """Why a session that the agent claims to have loaded is of no use. `call` gives a whole response."""
    check = spec.memory_check
    if not check:
        return None
    value = offer.value(check.option)
    if value is None:
        return None
    method, params = offer.request(check.option, value)
    error = (await call(method, {"sessionId": session, **params})).get("error")
    return faults.from_error(spec.name, error) if check.error in str(error) else None
