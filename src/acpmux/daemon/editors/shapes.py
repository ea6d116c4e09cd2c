"""A chat's settings and requests in the shapes of ACP v1, cut to what one client can take."""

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
    """Some clients print straight to a terminal, and those written in Rust refuse half an emoji.

    A last CR may be half of a CRLF, and is left out.
    """
    return visible(text.removesuffix("\r"))


def inert(value: Any, *, is_data: bool | None = None, escape: Callable[[str], str] = blocks.whole) -> Any:
    """An agent's JSON with its text made `plain`, and its Markdown escaped.

    `is_data` is None until a field's name decides it.
    """
    if isinstance(value, str):
        return mend(value) if is_data else plain(value)
    if isinstance(value, list):
        return [inert(each, is_data=is_data, escape=escape) for each in value]
    if not isinstance(value, dict):
        return value
    fields = {}
    for key, each in value.items():
        by_name = False if key in ("rawInput", "rawOutput") else True if _DATA.fullmatch(key) else None
        name = plain(key) if is_data is False else mend(key)
        fields[name] = inert(each, is_data=by_name if is_data is None else is_data, escape=escape)
        if is_data is None and key in _MARKDOWN and isinstance(each, str):
            fields[name] = escape(fields[name])
    if is_data is None and escape is not str and isinstance(uri := fields.get("uri"), str):
        fields["uri"] = inline.safe_target(uri)  # editors make a Markdown link of it
        if fields.get("type") == "image":
            del fields["uri"]  # its bytes are in the block
    return fields


def inert_update(params: Json) -> Json:
    """A chunk outside the chat's own messages is a piece of a text that is not followed here."""
    return dict(
        inert(params, escape=inline.anywhere if params["update"]["sessionUpdate"].endswith("_chunk") else blocks.whole)
    )


def inert_prompt(started: TurnStarted | Steered) -> list[Json]:
    """What the person typed is not the agent's text, and editors show it as typed."""
    if not started.get("sender") and not started.get("messages"):
        return list(inert(started["prompt"], escape=str))
    return list(inert(started["prompt"], escape=blocks.whole if len(started["prompt"]) == 1 else inline.anywhere))


def failure(error: Json, **details: Any) -> AcpmuxError:
    """An error's message can quote the agent."""
    return AcpmuxError(**inert(error), **details)


def offers(capabilities: Json, *path: str) -> bool:
    return dig(capabilities, *path) not in (None, False)


def config_options(chat: Chat, capabilities: Json) -> list[Json]:
    booleans = offers(capabilities, "session", "configOptions", "boolean")
    policy = {
        "id": POLICY_OPTION,
        "name": "Permissions",
        "description": "Which requests acpmux answers without asking you",
        "type": "select",
        "currentValue": chat.record.policy,
        "options": [{"value": each, "name": each} for each in POLICIES],
    }
    return [*(inert(option) for option in chat.offer.options if booleans or option.get("type") != "boolean"), policy]


def session_state(chat: Chat, capabilities: Json) -> Json:
    """What new, load and resume answer with."""
    state: Json = {"configOptions": config_options(chat, capabilities)}
    if mode := chat.offer.option("mode"):
        listed = [{"id": each["value"], "name": each.get("name") or each["value"]} for each in choices(mode)]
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
        if len(options) < len(params["options"]):
            options.append(open_requests.REMEMBER)
        return frame["method"], inert(params | {"toolCall": tool_call, "options": options})
    # A request id means nothing to another client, so the question is scoped to the session instead.
    params.pop("requestId", None)
    if "elicitationId" in params:
        params["elicitationId"] = scoped(chat, params["elicitationId"])
    mode = params.setdefault("mode", "form")
    is_safe = mode != "url" or str(params.get("url")).lower().startswith(("https://", "http://"))
    return (frame["method"], inert(params)) if is_safe and offers(capabilities, "elicitation", mode) else None
