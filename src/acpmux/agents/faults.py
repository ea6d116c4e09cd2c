"""An agent's errors, as ours: each names the cause and what mends it."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

from acpmux.wire import macos
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json, dig

_AUTH_REQUIRED = -32000
_LONGEST = 2000
SHORTEST_SECRET = 6


def from_error(agent: str, error: Any, mcp_servers: Sequence[Json] = ()) -> AcpmuxError:
    """The error in an agent's response."""
    code, data = dig(error, "code"), dig(error, "data")
    text = str(dig(error, "message") or error)
    if data and (detail := str(dig(data, "details") or dig(data, "message") or json.dumps(data))) not in text:
        text += f": {detail}"
    text = without_secrets(text, mcp_servers)[:_LONGEST].strip().rstrip(".")
    # Gemini CLI gives the HTTP status as the code.
    if code in (_AUTH_REQUIRED, 401):
        message = f"{agent} is not logged in ({text}). Run `acpmux login {agent}`.{macos.keychain_hint()}"
        return AcpmuxError("agent.login_required", message)
    if code == 429 or dig(data, "errorKind") == "rate_limit":
        return AcpmuxError("agent.rate_limited", f"{agent} is rate-limited: {text}.", retryable=True)
    return AcpmuxError("agent.error", f"{agent} reported an error: {text}.")


def result_of(agent: str, response: Json, mcp_servers: Sequence[Json] = ()) -> Json:
    """Or its error raised."""
    if response.get("error") is not None:
        raise from_error(agent, response["error"], mcp_servers)
    return result if isinstance(result := response.get("result"), dict) else {}


def flags_model_error(update: Json) -> bool:
    """Codex ends a failed turn as a normal one, with the error as its reply. This update is the only sign."""
    return bool(dig(update, "_meta", "codex", "threadStatus", "type") == "systemError")


def from_reply(agent: str, reply: str) -> AcpmuxError:
    return from_error(agent, {"code": 429 if "429" in reply else None, "message": reply or "the model failed"})


def secrets_of(mcp_servers: Sequence[Json]) -> Iterator[str]:
    """The values of their variables and headers, and a bearer's token by itself."""
    for listed in (server.get(key) for server in mcp_servers for key in ("env", "headers")):
        for entry in listed if isinstance(listed, list) else []:
            if isinstance(value := dig(entry, "value"), str):
                yield from (each for each in (value, value.removeprefix("Bearer ")) if len(each) >= SHORTEST_SECRET)


def without_secrets(text: str, mcp_servers: Sequence[Json]) -> str:
    """An agent that crashes may print the settings of its MCP servers."""
    for secret in secrets_of(mcp_servers):
        text = text.replace(secret, "[hidden]")
    return text
