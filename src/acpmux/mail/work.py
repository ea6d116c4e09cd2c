"""A chat's progress and its place in a chain of mail, read from its log when a message needs them."""

from __future__ import annotations

import os
import re
import shlex
from typing import NamedTuple
from weakref import WeakKeyDictionary

from acpmux.chats.chat import Chat
from acpmux.store.prompts import is_own
from acpmux.wire.framing import Json, dig
from acpmux.wire.text import update_of

_LOOK_BACK = 100_000
_LONGEST_COMMAND = 1 << 16
_TOOL = "(send_message|reply|inbox|list_sessions|wait_for_sessions|get_session)"
# Each agent spells a server's tool in its own way.
_TOOLS = re.compile(rf"acpmux(__|: |[_./]){_TOOL}\b(?![./])|\b{_TOOL} \(acpmux")
_COMMANDS = {"message", "send", "inbox", "unsend", "wait", "ls", "info", "last", "history", "children"}
_FILLERS = {"cd", "sleep", "echo", "printf", "cat", "true", "head", "tail", "jq"}

_known: WeakKeyDictionary[Chat, tuple[int, int]] = WeakKeyDictionary()
"""For each chat, the seq up to which its log has been read, and the seq of its last progress."""


def _only_talks(command: str) -> bool:
    """Whether a shell command does nothing but send mail to, or look at, chats through acpmux."""
    words = shlex.shlex(command[:_LONGEST_COMMAND], posix=True, punctuation_chars=";&|")
    words.whitespace_split = True
    parts: list[list[str]] = [[]]
    try:
        for word in words:
            if word and not word.strip(";&|"):
                parts.append([])
            else:
                parts[-1].append(os.path.basename(word))
    except ValueError:  # A quote is left open, as in a here-document. What came before it decides.
        pass
    parts = [part for part in parts if part and part[0] not in _FILLERS and not part[0].isdecimal()]
    return all("acpmux" in part and _COMMANDS.intersection(part[part.index("acpmux") :][:3]) for part in parts)


def is_messaging(call: Json) -> bool:
    """Whether a tool call only sends mail to, or looks at, chats. Such a call is no progress."""
    given = call.get("rawInput")
    command = dig(given, "command") or dig(given, "cmd") or (call.get("kind") == "execute" and call.get("title"))
    if isinstance(command, list) and len(command) > 1 and str(command[-2]).startswith("-"):
        command = command[-1]  # This is the script, as in `bash -c SCRIPT`.
    if isinstance(command, list):
        command = shlex.join(map(str, command))
    if isinstance(command, str) and "acpmux" in command and _only_talks(command):
        return True
    # Claude may first search for the tool.
    named = " ".join(str(name) for name in (call.get("title"), call.get("name"), dig(given, "query")))
    return not dig(given, "command") and bool(_TOOLS.search(named))


def last_progress(chat: Chat) -> int:
    """The seq of the chat's latest tool call that is not messaging, or 0."""
    last = chat.progress.last_seq
    read, worked = _known.get(chat, (max(0, last - _LOOK_BACK), 0))
    calls: dict[str, Json] = {}
    for event in chat.rows.log.scan(read + 1, last, ("tool_call", "tool_call_update"), backwards=True):
        update = {key: value for key, value in update_of(event.data).items() if value is not None}
        call = calls[str(update.get("toolCallId"))] = update | calls.get(str(update.get("toolCallId")), {})
        if event.kind != "tool_call":
            continue
        if call.get("rawInput") == {} and call.get("status") == "pending" and chat.state.turn:
            last = event.seq - 1  # The call was announced before its input, so it is read again next time.
        elif not is_messaging(call):
            worked = event.seq
            break
    _known[chat] = last, worked
    return worked


class Chain(NamedTuple):
    """A chat's place in a chain of mail. `hops` counts from progress, and `length` from the person's last prompt."""

    hops: int
    length: int
    worked: int
    """The seq of the chat's last progress."""


def chain(chat: Chat) -> Chain:
    """The chat's place in a chain, going by the mail that its latest turn has read."""
    # A turn of the agent's own goes on from the one before, or a timer would reset the guard's count.
    turn = next((prompt for prompt in chat.rows.prompts.turns() if not is_own(prompt.id)), None)
    worked = last_progress(chat)
    read = chat.rows.mail.read_since(turn.first_seq) if turn and turn.first_seq else []
    hops = max((entry.letter.hops for entry in read if (entry.read_at or 0) > worked), default=0)
    return Chain(hops, max((entry.letter.length for entry in read), default=0), worked)
