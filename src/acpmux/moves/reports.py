"""What the person is told of a move: a receipt, or where it stopped and how to go on.

A parameter called `machine`, `source` or `destination` here is a machine's name, which is `link.LOCAL` for this one.
"""

from __future__ import annotations

import os
import shlex
from typing import Any

from acpmux.folders.failures import printable
from acpmux.folders.git.repository import is_work_tree
from acpmux.moves import advice
from acpmux.moves.stored_move import Move
from acpmux.wire import link
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods.moves import Receipt
from acpmux.wire.results import Chat
from acpmux.wire.way_out import WayOut

_REFUSALS = ("sync_conflict", "sync.refused", "sync.no_space", "name_taken", "transfer.busy", "machine.outdated")
_REFUSAL_PREFIXES = (
    "move.called_off",
    "agent.",
    "agent_session.",
    "memory.",
    "validation.",
    "config.",
    "limit.",
    "chat.",
    "folder.",
    "sandbox.",
)


def is_refusal(reason: str) -> bool:
    """Whether the same command would only get this error again, until the person changes something."""
    return reason in _REFUSALS or reason.startswith(_REFUSAL_PREFIXES)


def step_warnings(move: Move, chat_id: str, machine: str) -> list[str]:
    """The warnings of the move's steps, aimed at the chat's machine, and how the chat can leave a new worktree."""
    warnings = [link.advice_for(machine, text) for text in move.warnings]
    original = move.folder.get("worktreeOf") if move.folder else None
    if original:
        command = f"acpmux set {shlex.quote(move.chats[chat_id]['name'])} cwd={shlex.quote(original)}"
        warnings.append(
            printable(f"Once the worktree is merged, `{command}` has the chat go on in the original folder.")
        )
    return warnings


def _warnings(move: Move, chat_id: str, machine: str) -> list[str]:
    """All the warnings on a chat's receipt."""
    chat = move.chats[chat_id]
    warnings = step_warnings(move, chat_id, machine)
    if move.memory.get(chat_id, chat["memory"]) == "transcript":
        warnings.append(f"The memory of {chat['agent']} cannot travel, so it goes on from a transcript.")
    if chat["paused"]:
        resume = f"acpmux resume {link.address(machine, chat['name'])}"
        warnings.append(f"It had failed or was stopped, so its queue waits for `{resume}` or your next prompt.")
    own = chat.get("ownFolder")
    if own:
        stays = f"The worktree that its agent went into travels. What is not committed in {own} stays behind."
        pull = f" In the original folder, `acpmux sync pull --copy {shlex.quote(own)}` fetches it."
        warnings.append(stays + pull if machine == link.LOCAL else stays)
    if machine == link.LOCAL:
        return warnings
    if chat["policy"] in ("ask", "approve-reads", "approve-edits"):
        way_out = (
            f"`acpmux set {machine}/{chat['name']} policy=approve-all` lets it work unattended, on {machine} only."
        )
        warnings.append(f"Its policy is {chat['policy']}, so it stalls at each request until you answer. {way_out}")
    if move.folder and move.folder["lacksGitIdentity"]:
        warnings.append(f"git has no user.name or user.email on {machine}, so a commit there is refused.")
    if chat["settingsLeft"]:
        warnings.append(f"These do not travel: {', '.join(chat['settingsLeft'])}.")
    return warnings


def undo_command(move: Move, source: str, destination: str) -> str | None:
    """The command, to be run on this machine, that takes back the move's changes to the folder where it arrived."""
    if not move.folder or not move.folder["changed"] or move.worktree:
        return None
    if destination == link.LOCAL:
        return advice.undo_command(move.folder["path"], source)
    if source == link.LOCAL:
        return advice.undo_command(move.root, destination)
    return None


def receipt(move: Move, chat_id: str, machine: str, family: list[str]) -> Receipt:
    """The receipt for one chat. `family` are the chats that it reaches only through this machine from now on."""
    chat = move.chats[chat_id]
    folder = move.folder
    return {
        "ok": True,
        "outcome": "moved",
        "sessionId": chat_id,
        "name": chat["name"],
        "machine": machine,
        "cwd": os.path.normpath(os.path.join(folder["path"], chat["subfolder"])) if folder else None,
        "memory": move.memory.get(chat_id, chat["memory"]),
        "bytesSent": move.bytes_sent,
        "digest": folder["digest"] if folder and move.state.adopted else None,
        "left": move.left,
        "removed": folder.get("removed", []) if folder else [],
        "merged": folder.get("merged", []) if folder else [],
        "stopped": move.stopped.get(chat_id, chat["background"]),
        "sharing": [name for other, name in chat["sharing"].items() if other not in move.chats],
        "mayGoOffline": machine != link.LOCAL and move.state.adopted,
        "stillHere": [],
        "waitsForThisMachine": family if machine != link.LOCAL else [],
        "warnings": _warnings(move, chat_id, machine),
    }


def _way_out(move: Move) -> WayOut:
    """Where a bring-back that met a conflict can land instead."""
    folder = move.conflict_in or move.into
    name = next(iter(move.chats.values()))["name"]
    if not folder:
        return {"worktree": name, "path": None}
    # A folder that the person chose may hold another project, of which a worktree would be no use.
    return advice.way_out(folder, name, as_worktree=is_work_tree(folder) and not (move.chose_path or move.worktree))


def _refused(name: str, source: str, cause: AcpmuxError, more: str = "", **details: Any) -> AcpmuxError:
    """The error for a move that has certainly failed. `more` follows the news that the chat stays where it is."""
    message = f"{cause.message.rstrip('.')}.\n{name} stays on {link.in_words(source)}.{more}"
    if cause.reason.startswith("memory."):
        message += f" `acpmux stop {name}` and `acpmux set {name} memory=transcript` give the memory up."
    return AcpmuxError(cause.reason, message, retryable=cause.retryable, **details)


def _unfinished(name: str, cause: AcpmuxError, now: str, reason: str | None = None) -> AcpmuxError:
    """The error for a move that a retry may finish. `now` says what is true of the chat meanwhile."""
    message = f"The move of {name} did not finish: {cause.message.rstrip('.')}.\n{now}"
    return AcpmuxError(reason or cause.reason, message, retryable=True)


def stop_at_source(name: str, source: str, destination: str, cause: AcpmuxError) -> AcpmuxError:
    """The error for a move that left the chat working where it was, or that never began."""
    if is_refusal(cause.reason):
        return _refused(name, source, cause)
    retry = f"A retry starts the move to {link.in_words(destination)} again."
    return _unfinished(name, cause, f"It stays on {link.in_words(source)}, and works on. {retry}")


def _refusal(move: Move, name: str, source: str, destination: str, cause: AcpmuxError) -> AcpmuxError:
    details: dict[str, Any] = {"paths": move.paths} if move.paths else {}
    more = " Its agent was ended, and an interrupted turn goes on there." if move.stopped else ""
    if cause.reason == "sync_conflict" and destination == link.LOCAL:
        details["wayOut"] = _way_out(move)
        details["advice"] = advice.for_bring_back(details["wayOut"], [chat["name"] for chat in move.chats.values()])
        more += "\n" + details["advice"]
    return _refused(name, source, cause, more, **details)


def stop(move: Move, name: str, source: str, destination: str, cause: AcpmuxError) -> AcpmuxError:
    """The error for a move that stopped: what is true now, and what running the command again does."""
    old_machine = link.in_words(source)
    new_machine = link.in_words(destination)
    if move.state.adopted:
        now = f"It runs on {new_machine}, and {old_machine} has yet to be told."
        return _unfinished(name, cause, f"{now} A retry does only that, and copies nothing.")
    if "verdict" in move.state.todo:
        now = (
            f"It stays frozen until {new_machine} says whether it has taken it. A retry asks, and so does every "
            f"reconnect. If {new_machine} is gone for good, `acpmux move --abandon {name}` goes on as a new chat."
        )
        return _unfinished(name, cause, now, "move_unresolved")
    if move.state.may_be_frozen:
        now = f"It may be frozen on {old_machine}, and goes on there when the link is back."
        return _unfinished(name, cause, f"{now} A retry starts the move again.")
    if is_refusal(cause.reason):
        return _refusal(move, name, source, destination, cause)
    return stop_at_source(name, source, destination, cause)


def no_move(chat: Chat) -> Receipt:
    """The receipt for a chat that was already where the command sent it."""
    return {
        "ok": True,
        "outcome": "already_there",
        "sessionId": chat["sessionId"],
        "name": chat["name"],
        "machine": chat["machine"],
        "cwd": chat["cwd"],
        "memory": chat["memory"],
        "bytesSent": 0,
        "digest": None,
        "left": [],
        "removed": [],
        "merged": [],
        "stopped": [],
        "sharing": [],
        "mayGoOffline": chat["machine"] != link.LOCAL,
        "stillHere": [],
        "waitsForThisMachine": [],
        "warnings": [],
    }
