"""What a move, or the list of agents, asks an agent before it is trusted with a chat. No prompt is ever sent."""

from __future__ import annotations

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from acpmux.agents import direct, opening
from acpmux.agents.catalog import Spec
from acpmux.agents.launch import Launch, has_login_file, no_login, resolve
from acpmux.agents.launch import check as check_unstarted
from acpmux.agents.offer import AgentCapabilities
from acpmux.agents.sandbox.bubblewrap import Sandbox
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import dig

_START_SECONDS, _LOGIN_SECONDS, _CLOSE_SECONDS = 120, 20, 5


async def check(spec: Spec, launch: Launch, *, seconds: float = _START_SECONDS, sandbox: Sandbox | None = None) -> None:
    """Raises unless the agent starts here and is logged in. `seconds` is the config's start_timeout_seconds."""
    with tempfile.TemporaryDirectory(prefix="acpmux-check-", ignore_cleanup_errors=True) as folder:
        if sandbox:
            launch = await sandbox.around(spec, launch, folder, os.path.realpath(folder))
        async with greeted(spec, launch, folder, seconds) as (agent, offer):
            if await _is_logged_in(agent, offer) is False:  # Claude Code would miss it only at the first prompt
                raise no_login(spec)
            await close(agent, offer, await opening.new_session(spec, agent.ask, opening.session_params(spec, folder)))


async def _is_logged_in(agent: direct.Errand, offer: AgentCapabilities) -> bool | None:
    """None if the agent cannot say."""
    if not offer.can("auth", "status"):
        return None
    state = dig(await agent.call("auth/status", {}), "result", "state")
    return {"authenticated": True, "not_required": True, "unauthenticated": False}.get(str(state))


async def _opens_session(spec: Spec, agent: direct.Errand, offer: AgentCapabilities, cwd: str) -> bool | None:
    """False if the agent refuses a new session for lack of a login, and None if it does so for another cause."""
    try:
        session = await opening.new_session(spec, agent.ask, opening.session_params(spec, cwd))
    except AcpmuxError as error:
        return False if error.reason == "agent.login_required" else None
    await close(agent, offer, session)
    return True


async def readiness(
    spec: Spec, env: dict[str, str], *, remote_origin: bool = False
) -> tuple[Launch | None, AcpmuxError | None]:
    """The agent's launch and what keeps it from being ready. One that is installed and can say is asked for its login.

    Nothing is downloaded for this, so for any other the signs of a login decide.
    """
    launch, problem = await check_unstarted(spec, env, remote_origin=remote_origin)
    if not launch or launch.downloads:
        return launch, problem
    needs_session = spec.needs_login_for_session and not has_login_file(spec, launch.env)
    if not spec.tells_login and not needs_session:
        return launch, problem
    with suppress(AcpmuxError), tempfile.TemporaryDirectory(prefix="acpmux-check-", ignore_cleanup_errors=True) as cwd:
        # Not in scrub mode, which leaves placeholder files in the home folder.
        async with greeted(spec, await resolve(spec, env, cwd), cwd, _LOGIN_SECONDS) as (agent, offer):
            if needs_session:
                logged_in = await _opens_session(spec, agent, offer, cwd)
            else:
                logged_in = await _is_logged_in(agent, offer)
            if logged_in:
                problem = None
            elif logged_in is False:
                problem = problem or no_login(spec)
    return launch, problem


async def load(spec: Spec, launch: Launch, session: str, cwd: str, *, seconds: float = _START_SECONDS) -> bool:
    """Load the session as a chat's start would, and let go of it. False if the agent can load no session at all."""
    async with greeted(spec, launch, cwd, seconds) as (agent, offer):
        if not (ways := opening.ways_to_load(offer)):
            return False
        for method in ways:
            try:
                opened = await agent.ask(method, {"sessionId": session, **opening.session_params(spec, cwd)})
                if fault := await opening.memory_fault(spec, agent.call, offer.absorbing(opened), session):
                    raise fault
                break
            except AcpmuxError as error:
                if error.reason == "agent.login_required":
                    raise
                if error.reason != "agent.error" or method == ways[-1]:
                    message = f"The agent's memory does not load on this machine. {error.message}"
                    raise AcpmuxError("memory.unloadable", message) from None
        await close(agent, offer, session)
    return True


def settings_left_behind(spec: Spec, env: dict[str, str]) -> list[str]:
    """The person's own instructions and settings for this agent that exist here, with `~` for the home folder."""
    env = env | spec.env
    home = Path(env.get("HOME") or Path.home())
    found = [path for path in spec.settings_paths(env) if _holds_something(path)]
    return [f"~/{path.relative_to(home)}" if path.is_relative_to(home) else str(path) for path in found]


def _holds_something(path: Path) -> bool:
    with suppress(OSError):
        # Agents make hidden folders of their own there, such as Codex's skills/.system.
        if path.is_dir():
            return any(not name.startswith(".") for name in os.listdir(path))
        return path.read_bytes().strip() not in (b"", b"{}")  # as a sandbox leaves them
    return False


@asynccontextmanager
async def greeted(
    spec: Spec, launch: Launch, cwd: str, seconds: float
) -> AsyncIterator[tuple[direct.Errand, AgentCapabilities]]:
    seconds = opening.start_timeout(launch, seconds)
    async with direct.running(spec.name, launch.command, launch.env, cwd) as agent:
        try:
            async with asyncio.timeout(seconds):
                hello = await opening.initialize(spec, agent.ask, {})
                yield agent, AgentCapabilities({"capabilities": hello.get("agentCapabilities")})
        except TimeoutError:
            raise agent.fault("agent.silent", ". ".join(opening.silence(spec, seconds))) from None


async def close(agent: direct.Errand, offer: AgentCapabilities, session: str) -> None:
    """Codex lets only one process have a session open."""
    if offer.can("sessionCapabilities", "close"):
        with suppress(TimeoutError, AcpmuxError):
            await asyncio.wait_for(agent.call("session/close", {"sessionId": session}), _CLOSE_SECONDS)
