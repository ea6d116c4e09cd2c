"""What a chat's page shows besides its rows."""

from __future__ import annotations

import hashlib
from typing import cast

from acpmux.agents.offer import choices, key_of
from acpmux.chats.chat import Chat
from acpmux.chats.prompts import queue
from acpmux.wire import framing, results
from acpmux.wire.display.showing import visible_json
from acpmux.wire.framing import Json, dig
from acpmux.wire.methods.views import Page, Picker, SettingChoice, SlashCommand

_QUEUED_CHARS = 2000
_ON_AND_OFF: list[Json] = [{"value": True, "name": "On"}, {"value": False, "name": "Off"}]
_POLICIES: dict[results.Policy, str] = {
    "deny-all": "Deny every request",
    "ask": "Ask you each time",
    "approve-reads": "Allow reading, and ask for the rest",
    "approve-edits": "Allow reading and editing, and ask for the rest",
    "approve-all": "Allow everything",
}


def policy_picker(policy: results.Policy) -> Picker:
    """The menu that sets a chat's policy."""
    listed: list[SettingChoice] = [{"value": key, "label": key, "description": text} for key, text in _POLICIES.items()]
    return {"key": "policy", "label": "Policy", "value": policy, "choices": listed}


def _picker(option: Json) -> Picker:
    """The menu that sets one of the agent's own options, such as its model."""
    offered = _ON_AND_OFF if option.get("type") == "boolean" else choices(option)
    listed: list[SettingChoice] = []
    for choice in offered:
        label = str(choice.get("name") or choice["value"])
        listed.append({"value": choice["value"], "label": label, "description": str(choice.get("description") or "")})
    key = key_of(option)
    return {"key": key, "label": str(option.get("name") or key), "value": option["currentValue"], "choices": listed}


def _command(given: Json) -> SlashCommand:
    description = given.get("description")
    hint = dig(given, "input", "hint")
    return {"name": given["name"], "description": str(description or ""), "hint": str(hint or "")}


def pickers(chat: Chat) -> list[Picker]:
    """A menu for each of the chat's settings."""
    return cast(list[Picker], visible_json([*map(_picker, chat.offer.options), policy_picker(chat.record.policy)]))


def _being_read(chat: Chat) -> list[str]:
    """The ids of the messages that the running turn was started with."""
    start = chat.turn_start()
    if not start:
        return []
    messages = chat.rows.log.turn_started(start).get("messages", [])
    return [message["id"] for message in messages if message["kind"] == "message"]


def fingerprint(chat: Chat, summary: results.Chat) -> str:
    """A digest that changes when the page does. It is the same in every daemon, and much cheaper than the page."""
    state = chat.state
    queued = [prompt.prompt_id for prompt in state.queue]
    waiting = queued, chat.whereabouts.waiting_prompts or None, [request.seq for request in state.requests]
    steady = {key: value for key, value in summary.items() if key not in ("lastSeq", "activeAt")}
    parts = [steady, waiting, state.turn and state.turn.prompt_id, state.paused, chat.offer.data]
    return hashlib.blake2s(framing.dump(parts), digest_size=8).hexdigest()


def page(chat: Chat, summary: results.Chat) -> Page:
    """The page, with `requests` left empty. The caller fills those in, since their diffs are made in a thread."""
    mail = {queued.prompt_id for queued in chat.state.queue if not queued.by_person}
    prompts = [queued for queued in queue.listed(chat)["queue"] if queued["promptId"] not in mail]
    offered = chat.offer.data.get("commands", ())
    commands = [_command(command) for command in offered if isinstance(dig(command, "name"), str)]
    return {
        "session": visible_json(summary),
        "queue": [{**queued, "prompt": queued["prompt"][:_QUEUED_CHARS]} for queued in prompts],
        "paused": chat.state.paused,
        "requests": [],
        "settings": pickers(chat),
        "commands": visible_json(commands),
        "takesImages": chat.offer.can("promptCapabilities", "image"),
        "beingRead": _being_read(chat),
    }
