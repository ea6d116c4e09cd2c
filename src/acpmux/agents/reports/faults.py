"""An agent's errors, as ours: each names the cause and what mends it."""

from __future__ import annotations

import json
import math
import re
import time
from collections.abc import Iterator, Sequence
from typing import Any

from acpmux.agents.reports import quota
from acpmux.wire import macos
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json, dig

_AUTH_REQUIRED, _QUOTA_EXCEEDED = -32000, -32003
_LONGEST = 2000
SHORTEST_SECRET = 6
# Most agents pass a provider's refusal on as an internal error, and only its words tell what it is.
_RATE_LIMIT = re.compile(
    r"(?<![\w./-])429(?![\w/-]|\.\d)|rate[ _.-]?limit|too many requests|usage limit|resource[ _]exhausted"
    r"|quota (was |is )?(exceeded|exhausted)|exceeded your (current )?quota",
    re.IGNORECASE,
)
_UNAUTHORIZED = re.compile(r"401\b")


def _unwrapped(text: str) -> str:
    """The text with a provider's JSON error body replaced by the message in it, which can be such a body again."""
    before, brace, rest = text.partition("{")
    try:
        body, end = json.JSONDecoder().raw_decode(brace + rest)
    except (ValueError, RecursionError):
        return text
    candidates = (dig(body, "error", "message"), dig(body, "message"), dig(body, "error"), dig(body, "detail"))
    message = next((candidate for candidate in candidates if isinstance(candidate, str)), None)
    if not message:
        return text
    return before + _unwrapped(message) + (brace + rest)[end:]


def has_error_body(text: str) -> bool:
    """Whether the text holds a provider's error as JSON."""
    return _unwrapped(text) != text


def _said(error: Any) -> str:
    """The agent's own words for an error. The rest of its data is in the chat's log."""
    message = dig(error, "message") if isinstance(error, dict) else error
    data = dig(error, "data")
    text = re.sub(r"^Internal error(: |$)", "", str(message or ""))
    detail = dig(data, "details") or dig(data, "message") if isinstance(data, dict) else data
    if not (text or detail) and isinstance(data, dict):
        detail = ", ".join(value for value in data.values() if isinstance(value, str))
    if isinstance(detail, dict):
        detail = json.dumps(detail)
    if isinstance(detail, str) and detail not in text:
        text = ": ".join(filter(None, [text, detail]))
    return text or "it gave no cause"


def from_error(agent: str, error: Any, mcp_servers: Sequence[Json] = (), resets_at: float | None = None) -> AcpmuxError:
    """The error in an agent's response. `resets_at` is when its quota comes back, if it has said so before."""
    code = dig(error, "code")
    data = dig(error, "data")
    said = _said(error)
    text = without_secrets(_unwrapped(said), mcp_servers)[:_LONGEST].strip().rstrip(".")
    # Gemini CLI gives the HTTP status as the code.
    if code in (_AUTH_REQUIRED, 401) or (code is None and _UNAUTHORIZED.match(said)):
        message = f"{agent} is not logged in ({text}). Run `acpmux login {agent}`.{macos.keychain_hint()}"
        return AcpmuxError("agent.login_required", message)
    kinds = [str(dig(data, key)) for key in ("errorKind", "errorName", "codexErrorInfo")]
    is_named = {"usageLimitExceeded", "quota"} & set(kinds) or _RATE_LIMIT.search(" ".join([*kinds, said[:_LONGEST]]))
    if code in (429, _QUOTA_EXCEEDED) or is_named:
        now = time.time()
        resets_at = quota.time_of(dig(data, "resetsAt")) or quota.time_in_text(text, now) or resets_at
        return _rate_limited(f"{agent} is rate-limited: {text}.", resets_at if resets_at and resets_at > now else None)
    return AcpmuxError("agent.error", f"{agent} reported an error: {text}.")


def after_long_wait(agent: str, said: str, mcp_servers: Sequence[Json], due: float) -> AcpmuxError:
    """The error of a model that the agent would call again only at `due`.

    Only a provider's `Retry-After` makes so long a wait, so it is a rate limit whatever its words are.
    """
    text = without_secrets(_unwrapped(said), mcp_servers)[:_LONGEST].strip().rstrip(".")
    return _rate_limited(f"{agent} is rate-limited: {text}.", due)


def _rate_limited(message: str, resets_at: float | None) -> AcpmuxError:
    if not resets_at:
        return AcpmuxError("agent.rate_limited", message, retryable=True)
    when = time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(math.ceil(resets_at / 60) * 60))
    return AcpmuxError("agent.rate_limited", f"{message} It can go on at {when}.", retryable=True, resetsAt=resets_at)


def result_of(agent: str, response: Json, mcp_servers: Sequence[Json] = ()) -> Json:
    """Return the result in an agent's response, or raise its error."""
    if response.get("error") is not None:
        raise from_error(agent, response["error"], mcp_servers)
    result = response.get("result")
    return result if isinstance(result, dict) else {}


def flags_model_error(update: Json) -> bool:
    """Codex ends a failed turn as a normal one, with the error as its reply. This update is the only sign."""
    return bool(dig(update, "_meta", "codex", "threadStatus", "type") == "systemError")


def secrets_of(mcp_servers: Sequence[Json]) -> Iterator[str]:
    """The values of the MCP servers' variables and headers, and a bearer's token by itself."""
    for listed in (server.get(key) for server in mcp_servers for key in ("env", "headers")):
        for entry in listed if isinstance(listed, list) else []:
            value = dig(entry, "value")
            if isinstance(value, str):
                yield from (form for form in (value, value.removeprefix("Bearer ")) if len(form) >= SHORTEST_SECRET)


def without_secrets(text: str, mcp_servers: Sequence[Json]) -> str:
    """The text with the MCP servers' secrets hidden. An agent that crashes may print their settings."""
    for secret in secrets_of(mcp_servers):
        text = text.replace(secret, "[hidden]")
    return text
