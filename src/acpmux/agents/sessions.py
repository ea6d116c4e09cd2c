"""The sessions in an agent's own store, whoever began them: listing them, and reading one's history."""

from __future__ import annotations

import asyncio
import os
import shlex
import tempfile
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

from acpmux.agents import memory, opening, probe
from acpmux.agents.catalog import Spec
from acpmux.agents.launch import Launch
from acpmux.wire import acp
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json, dig
from acpmux.wire.methods.lineage import AgentSession

_MOST = 2000
_TITLE_CHARS = 200


def _time(text: Any) -> float | None:
    with suppress(TypeError, ValueError, OverflowError):
        return datetime.fromisoformat(text).timestamp()
    return None


async def _asked_for(spec: Spec, launch: Launch, seconds: float) -> list[Any]:
    found: list[Any] = []
    # The agent starts in an empty folder, since it would run the settings of one of the person's.
    with tempfile.TemporaryDirectory(prefix="acpmux-list-", ignore_cleanup_errors=True) as folder:
        async with probe.greeted(spec, launch, folder, seconds) as (agent, offer):
            params: Json | None = {} if offer.can("sessionCapabilities", "list") else None
            while params is not None and len(found) < _MOST:
                page = await agent.ask("session/list", params)
                found += page["sessions"] if isinstance(page.get("sessions"), list) else []
                params = {"cursor": page["nextCursor"]} if page.get("nextCursor") else None
    return found


async def listed(spec: Spec, launch: Launch, seconds: float) -> list[AgentSession]:
    """The agent's sessions, read from its store if its carrier can do that, and otherwise asked of the agent."""
    found = await asyncio.to_thread(memory.stored_sessions, spec, launch)
    if found is None:
        found = await _asked_for(spec, launch, seconds)
    by_id: dict[str, AgentSession] = {}
    for entry in found:
        session, cwd, title = (dig(entry, key) for key in ("sessionId", "cwd", "title"))
        if isinstance(session, str) and isinstance(cwd, str) and os.path.isabs(cwd):
            by_id[session] = {
                "agent": spec.name,
                "agentSessionId": session,
                "cwd": cwd,
                "title": title[:_TITLE_CHARS] if isinstance(title, str) else None,
                "activeAt": _time(entry.get("updatedAt")),
            }
    return list(by_id.values())


async def replay(
    spec: Spec, launch: Launch, session: str, cwd: str, seconds: float, take: Callable[[acp.UpdateKind, Json], None]
) -> None:
    """Give `take` the kind and frame of each update in the session's history, and let go of the session."""

    def hear(message: Json) -> None:
        kind = dig(message, "params", "update", "sessionUpdate")
        if type(kind) is str and kind in acp.HISTORY_UPDATES and message["params"].get("sessionId") == session:
            take(kind, message)

    async with probe.greeted(spec, launch, cwd, seconds) as (agent, offer):
        if not offer.can("loadSession"):
            raise AcpmuxError("agent.unsupported", f"{spec.name} cannot load an earlier session.")
        agent.on_update = hear
        try:
            await agent.ask("session/load", {"sessionId": session, **opening.session_params(spec, cwd)})
        except AcpmuxError as error:
            if error.reason != "agent.error":
                raise
            advice = "If it is open in the agent's own terminal, quit it there first."
            if spec.busy_session_advice:
                advice += f" {spec.busy_session_advice}"
            raise AcpmuxError("memory.unloadable", f"The session does not load. {error.message} {advice}") from None
        await probe.close(agent, offer, session)


def resume_command(spec: Spec, session: str, cwd: str) -> str | None:
    """The shell command that resumes a session in the agent's own terminal.

    Of the agent's variables, it sets only those that say where its store is.
    """
    if not spec.resume:
        return None
    store = [f"{name}={shlex.quote(value)}" for name, value in spec.env.items() if f"${{{name}:" in spec.folder]
    return " ".join(["cd", shlex.quote(cwd), "&&", *store, shlex.join([*spec.resume, session])])
