"""Chats and requests in words. The results are not yet safe to print."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from acpmux.cli.output import display
from acpmux.wire import link
from acpmux.wire.display.summaries import working_folder
from acpmux.wire.framing import Json

if TYPE_CHECKING:
    from acpmux.wire.results import Chat, Outage, Request

SILENT_SECONDS = 30
_AWAKE_CHARS = 40


def address(subject: Chat | Request) -> str:
    return link.address(subject["machine"], subject["name"])


def outages(listed: list[Outage]) -> str:
    return "\n".join(each["error"]["message"] for each in listed)


def status(chat: Chat) -> str:
    notes = [f"was {chat['lastStatus']}"] if "lastStatus" in chat else []
    if chat["status"] == "running" and time.time() - chat["activeAt"] >= SILENT_SECONDS:
        notes.append(f"silent {display.since(chat['activeAt'])}")
    if awake := chat.get("awake"):
        more = f" and {len(awake) - 1} more" if len(awake) > 1 else ""
        notes.append(f"awake for {display.one_line(awake[0], _AWAKE_CHARS)}{more}")
    if "moveError" in chat:
        notes.append("its move did not finish")
    if "transferredTo" in chat:
        notes.append(f"transferred to {chat['transferredTo']}")
    if chat["queued"]:
        notes.append(f"{chat['queued']} queued")
    if chat["held"]:
        notes.append("taken over")
    if held := chat.get("heldMail"):
        notes.append(f"{held} held")
    if chat.get("unread"):
        notes.append("unread")
    if chat["memory"] == "transcript":
        notes.append("memory: transcript")
    return f"{chat['status']} ({', '.join(notes)})" if notes else chat["status"]


def folder(chat: Chat) -> str:
    """The folder that a chat works in. Only a local one is shortened with ~, since other machines' homes are not
    known."""
    path = working_folder(chat)
    return display.folder(path) if chat["machine"] == link.LOCAL else path


def next_step(chat: Chat) -> str:
    """Why a chat needs the person, and what to run."""
    name = address(chat)
    if "moveError" in chat:
        return f"{chat['moveError']['message']}\nMove it again, or leave it there with `acpmux resume {name}`."
    if chat["status"] == "unreachable" and chat["error"]:
        return chat["error"]["message"]
    if chat["status"] == "waiting":
        return f"{name} waits for you: `acpmux pending {name}`."
    go_on = f"`acpmux resume {name}` or a new prompt goes on."
    if error := chat["error"]:
        has_way_out = error["reason"].startswith("store.") or error["reason"] in ("chat.in_doubt", "setup.failed")
        return f"{name}: {error['message']}" + ("" if has_way_out else f"\n{go_on}")
    return f"{name} is stopped with prompts queued. {go_on}"


def alert_errors(chats: list[Chat]) -> str:
    failed = {chat["machine"]: chat["alertError"] for chat in chats if "alertError" in chat}
    return "\n".join(f"The alert command failed on {machine}: {error}" for machine, error in failed.items())


def tool_title(call: Json, limit: int = 200) -> str:
    from acpmux.wire.display.tool_text import title_of  # imported late, since `acpmux ls` does not need it

    return display.one_line(title_of(call), limit)


def heading(asked: Request) -> str:
    """A request's title on one line. It is never cut, since it may be all that the agent gives of a command."""
    return tool_title(asked["toolCall"], 0) if "toolCall" in asked else display.one_line(asked["title"])
