"""Finds out that OpenCode's model has failed, and that OpenCode waits to call it again.

OpenCode 2 says so in an update. OpenCode 1 says nothing over ACP, and is asked through the HTTP server that it runs on
loopback. A plugin would do too, but with any plugin OpenCode 1 does not start until it has reached npm.
"""

from __future__ import annotations

import base64
import json
from collections.abc import Iterator
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from typing import Any, NamedTuple
from urllib.parse import urlencode

import psutil

from acpmux.agents.reports import quota
from acpmux.wire.framing import Json, dig

_FREE_MODELS_HOST = "opencode.ai"
_ANSWER_SECONDS = 5
_ANSWER_BYTES = 1 << 20


class Retry(NamedTuple):
    message: str
    """Why the model failed."""
    due: float
    """When the model is worth calling again, in seconds since the epoch."""
    wants_free_model: bool = False
    """The agent cannot reach the host of the free models, which it uses when it has no login."""


def in_update(update: Json, now: float) -> Retry | None:
    """The retry that an update of OpenCode 2 announces."""
    retry = dig(update, "_meta", "opencode/retry")
    due = quota.time_of(dig(retry, "nextRetryAt"))
    if due is None:
        return None
    # OpenCode 2 waits 15 minutes at most, however long the provider asked for.
    asked_for = quota.seconds_of(dig(retry, "error", "retryAfterMs"))
    if asked_for:
        due = now + asked_for
    message = str(dig(retry, "error", "message") or "the model failed")
    is_unreachable = dig(retry, "error", "type") == "provider.transport"
    return Retry(message, due, is_unreachable and _FREE_MODELS_HOST in message)


def from_server(agent: psutil.Process, session: str, folder: str) -> Retry | None:
    """The retry that OpenCode 1 waits for in this session, if its server can be asked. This blocks."""
    with suppress(psutil.Error, OSError, HTTPException, ValueError, RecursionError):
        for process, port in _servers(agent):
            status = dig(_statuses(port, process.environ(), folder), session)
            due = quota.seconds_of(dig(status, "next"))
            if due and status.get("type") == "retry":
                return Retry(str(status.get("message") or "the model failed"), due)
    return None


def _servers(agent: psutil.Process) -> Iterator[tuple[psutil.Process, int]]:
    """OpenCode's own process with its port. It may be below npx or a sandbox, and the model's servers are below it."""
    for process in (agent, *agent.children(recursive=True)):
        with suppress(psutil.Error):
            if "opencode" not in process.name() or "acp" not in process.cmdline():
                continue
            for connection in process.net_connections("tcp4"):
                if connection.status == psutil.CONN_LISTEN and connection.laddr.ip in ("127.0.0.1", "0.0.0.0"):
                    yield process, connection.laddr.port


def _statuses(port: int, env: dict[str, str], folder: str) -> Any:
    """What the server says of each session that is at work in this folder."""
    account = f"{env.get('OPENCODE_SERVER_USERNAME', 'opencode')}:{env.get('OPENCODE_SERVER_PASSWORD', '')}"
    headers = {"Authorization": f"Basic {base64.b64encode(account.encode()).decode()}"}
    with closing(HTTPConnection("127.0.0.1", port, timeout=_ANSWER_SECONDS)) as server:
        server.request("GET", f"/session/status?{urlencode({'directory': folder})}", headers=headers)
        return json.loads(server.getresponse().read(_ANSWER_BYTES))
