"""The texts that are attached to a chat: its name, tags, title and draft."""

from __future__ import annotations

import re

from acpmux.chats.change import Change
from acpmux.chats.chat import Chat
from acpmux.chats.prompts import prefaces
from acpmux.wire import limits
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.text import prompt_text

_TITLE_CHARS = 200


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise invalid(f"A name is up to 64 letters, digits, dots, dashes and underscores, not {name[:80]!r}.")


def check_tags(tags: dict[str, str]) -> None:
    if len(tags) > limits.TAGS or any(len(key) + len(value) > limits.TAG_CHARS for key, value in tags.items()):
        message = f"A chat has at most {limits.TAGS} tags, of {limits.TAG_CHARS} characters each."
        raise AcpmuxError("limit.tags", message)
    for key in tags:
        if not re.fullmatch(r"[^\s=]+", key):
            raise invalid(f"A tag's key is one word with no '=', not {key!r}.")


def tag(change: Change, add: dict[str, str], remove: list[str]) -> None:
    """Change a chat's tags. Use `mail.holds.tag` instead, which also acts on a take-over or a hand-back."""
    tags = {key: value for key, value in change.record.tags.items() if key not in remove} | add
    check_tags(tags)
    change.update(tags=tags)
    change.log("tags_changed", {"tags": tags})


def title(chat: Chat, offered: str) -> str:
    """The title to store when the agent offers one.

    Some agents offer the start of a prompt, which may be one of acpmux's prefaces. Then the title is the start of what
    the person or the sender wrote for the latest turn.
    """
    turn = next(chat.rows.prompts.turns(), None) if prefaces.opens(offered) else None
    if turn and turn.first_seq:
        started = chat.rows.log.turn_started(turn.first_seq)
        text = started["messages"][0]["body"] if "messages" in started else prompt_text(started["prompt"])
        offered = " ".join(text[: 2 * _TITLE_CHARS].split())
    return offered[:_TITLE_CHARS]


def set_draft(chat: Chat, text: str) -> None:
    if len(text) > limits.DRAFT_CHARS:
        raise AcpmuxError("limit.draft", f"A draft is at most {limits.DRAFT_CHARS} characters.")
    with chat.change() as change:
        change.update(draft=text)
        change.log("draft_changed", {})  # the log is kept for ever, so it does not get the text
