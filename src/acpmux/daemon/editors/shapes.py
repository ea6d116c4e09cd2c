"""A chat's settings, requests and text in the shapes of ACP v1, made safe and cut to what one client can take."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from acpmux.agents.offer import choices
from acpmux.chats.chat import Chat
from acpmux.chats.requests import open_requests
from acpmux.chats.turn_events import Request
from acpmux.store.config import POLICIES
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.events import Steered, TurnStarted
from acpmux.wire.framing import Json, dig
from acpmux.wire.markdown import blocks, inline
from acpmux.wire.text import mend, visible

POLICY_OPTION = "acpmux.policy"

_DATA = re.compile(r"id|.*Id|path|ur[il]|value|currentValue|const|enum|default|oldText|newText|data|blob|_meta")
"""Fields that a client sends back, opens or applies, and so must get as they are."""
_MARKDOWN = frozenset(
    {"text", "title", "content", "summary", "description", "message", "name", "rawInput", "rawOutput"}
)
"""Fields that some editor renders as Markdown."""


def plain(text: str) -> str:
    """Make control characters and broken characters harmless.

    Some clients print straight to a terminal, and those written in Rust refuse half an emoji. A CR at the end is left
    out, since it may be half of a CRLF.
    """
    return visible(text.removesuffix("\r"))


def _is_data_field(key: str) -> bool | None:
    """Whether everything in a field is data (True) or text to show (False). None leaves that to the fields inside."""
    if key in ("rawInput", "rawOutput"):
        return False
    return True if _DATA.fullmatch(key) else None


def inert(value: Any, *, is_data: bool | None = None, escape: Callable[[str], str] = blocks.whole) -> Any:
    """Return an agent's JSON with its text made `plain` and its Markdown escaped.

    `is_data` says whether the value is one that a client sends back or applies, as opposed to showing it. It is None
    until the name of an enclosing field has decided that.
    """
    if isinstance(value, str):
        return mend(value) if is_data else plain(value)
    if isinstance(value, list):
        return [inert(item, is_data=is_data, escape=escape) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {}
    for key, field in value.items():
        name = plain(key) if is_data is False else mend(key)
        fields[name] = inert(field, is_data=_is_data_field(key) if is_data is None else is_data, escape=escape)
        if is_data is None and key in _MARKDOWN and isinstance(field, str):
            fields[name] = escape(fields[name])
    uri = fields.get("uri")
    if is_data is None and escape is not str and isinstance(uri, str):
        fields["uri"] = inline.safe_target(uri)  # editors make a Markdown link of it
        if fields.get("type") == "image":
            del fields["uri"]  # its bytes are in the block
    return fields


def inert_update(params: Json) -> Json:
    """Make the parameters of an update inert.

    A chunk that comes here is a piece of a text whose beginning is not known, so it is escaped for any position.
    """
    is_chunk = params["update"]["sessionUpdate"].endswith("_chunk")
    return dict(inert(params, escape=inline.anywhere if is_chunk else blocks.whole))


def inert_prompt(started: TurnStarted | Steered) -> list[Json]:
    """Make a prompt inert. Mail is escaped, but not what the person typed, which editors show as typed."""
    if not started.get("sender") and not started.get("messages"):
        return list(inert(started["prompt"], escape=str))
    return list(inert(started["prompt"], escape=blocks.whole if len(started["prompt"]) == 1 else inline.anywhere))


def failure(error: Json, **details: Any) -> AcpmuxError:
    """Make an error inert, since its message can quote the agent."""
    return AcpmuxError(**inert(error), **details)


def offers(capabilities: Json, *path: str) -> bool:
    """Whether a client has declared the capability at that path."""
    return dig(capabilities, *path) not in (None, False)


def config_options(chat: Chat, capabilities: Json) -> list[Json]:
    """The agent's options that this client can show, and acpmux's own option for the policy."""
    booleans = offers(capabilities, "session", "configOptions", "boolean")
    policy = {
        "id": POLICY_OPTION,
        "name": "Permissions",
        "description": "Which requests acpmux answers without asking you",
        "type": "select",
        "currentValue": chat.record.policy,
        "options": [{"value": name, "name": name} for name in POLICIES],
    }
    return [*(inert(option) for option in chat.offer.options if booleans or option.get("type") != "boolean"), policy]


def session_state(chat: Chat, capabilities: Json) -> Json:
    """The options and modes with which `session/new`, `session/load` and `session/resume` are answered."""
    state: Json = {"configOptions": config_options(chat, capabilities)}
    if mode := chat.offer.option("mode"):
        listed = [{"id": choice["value"], "name": choice.get("name") or choice["value"]} for choice in choices(mode)]
        available = dig(chat.offer.data, "modes", "availableModes") or listed
        state["modes"] = inert({"currentModeId": mode["currentValue"], "availableModes": available})
    return state


def scoped(chat: Chat, name: object) -> str:
    """An id that is unique among all the chats of a connection, and the same from every daemon."""
    return f"{chat.id}:{name}"


def request_for(chat: Chat, request: Request, capabilities: Json) -> tuple[str, Json] | None:
    """The method and parameters that put a request to a client, if it can show one of that kind."""
    frame = open_requests.frame_of(chat, request)
    params = frame["params"] | {"sessionId": chat.id}
    if request.kind == "permission":
        shown = open_requests.shown(chat, request)
        tool_call = {"toolCallId": request.id} | shown["toolCall"]
        offered = [option["optionId"] for option in shown["options"]]
        options = [option for option in params["options"] if option["optionId"] in offered]
        if open_requests.can_become_rule(chat, shown):
            options = [option for option in options if option["kind"] != "allow_always"]
            options.append(open_requests.REMEMBER | {"name": "Always allow the like in this project"})
        elif len(options) < len(params["options"]):
            options.append(open_requests.REMEMBER)
        return frame["method"], inert(params | {"toolCall": tool_call, "options": options})
    # A request id means nothing to another client, so the question is scoped to the session instead.
    params.pop("requestId", None)
    if "elicitationId" in params:
        params["elicitationId"] = scoped(chat, params["elicitationId"])
    mode = params.setdefault("mode", "form")
    is_safe = mode != "url" or str(params.get("url")).lower().startswith(("https://", "http://"))
    return (frame["method"], inert(params)) if is_safe and offers(capabilities, "elicitation", mode) else None
