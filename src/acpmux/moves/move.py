"""One move as its driver stores it, and what is said of it: a receipt, or where it stopped."""

from __future__ import annotations

import os
import shlex
from typing import Any

from msgspec import Struct

from acpmux.folders.git.repository import is_work_tree
from acpmux.moves import advice
from acpmux.moves.state import State
from acpmux.wire import link
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods.moves import Left, Offered, Receipt, ReceivedFolder, When
from acpmux.wire.results import Chat, Memory
from acpmux.wire.way_out import WayOut

# Running it again would only be refused again, until the person changes something.
_REFUSALS = ("sync_conflict", "sync.refused", "sync.no_space", "name_taken", "transfer.busy", "machine.outdated")
_REFUSING = (
    "move.called_off",
    "agent.",
    "agent_session.",
    "memory.",
    "validation.",
    "config.",
    "limit.",
    "chat.",
    "folder.",
)


class Move(Struct):
    """Chats that share a folder, and so freeze together."""

    id: str
    chats: dict[str, Offered]
    source: str
    destination: str
    """The ids of their daemons."""
    when: When = "refuse"
    includes: list[str] = []
    into: str | None = None
    worktree: str | None = None
    state: State = State()
    host: str = ""
    have: dict[str, int] = {}
    bytes_sent: int = 0
    left: list[Left] = []
    folder: ReceivedFolder | None = None
    memory: dict[str, Memory] = {}
    stopped: dict[str, list[str]] = {}
    warnings: list[str] = []
    paths: list[str] = []
    """Those of a conflict."""
    told: bool = False
    """Whether the person has heard that it stopped."""
    conflict_in: str | None = None
    """The folder that had the conflict."""
    chose_path: bool = False
    """Whether the person named `into`."""
    receipt_unread: bool = False
    """Whether no command has printed its receipt, and nobody has dismissed its notice."""

    @property
    def root(self) -> str:
        return next(iter(self.chats.values()))["root"]

    @property
    def epochs(self) -> dict[str, int]:
        return {chat_id: chat["epoch"] for chat_id, chat in self.chats.items()}

    @property
    def has_unread_changes(self) -> bool:
        """Whether it arrived, and did something out of the ordinary, of which the person has not yet read."""
        if not (self.receipt_unread and self.state.adopted and self.folder):
            return False
        return bool(self.worktree or self.folder.get("removed") or self.folder.get("merged") or self.warnings)

    def note_conflict(self, conflict: AcpmuxError) -> None:
        self.paths = [str(path) for path in conflict.details.get("paths", ())]
        self.conflict_in = conflict.details.get("folder")


def is_refusal(reason: str) -> bool:
    return reason in _REFUSALS or reason.startswith(_REFUSING)


def reported(move: Move, chat_id: str, machine: str) -> list[str]:
    """The warnings of the move's steps, with the commands in them aimed at this chat and its machine."""
    aimed_already = move.folder["warnings"] if move.folder else []
    warnings = [each if each in aimed_already else link.advice_for(machine, each) for each in move.warnings]
    if not move.worktree:
        return warnings
    # A worktree's next steps name only the chat that it is named for, and others may have landed there too.
    first, own = (f"`acpmux set {shlex.quote(name)} " for name in (move.worktree, move.chats[chat_id]["name"]))
    return [each.replace(first, own) for each in warnings]


def _warnings(move: Move, chat_id: str, machine: str) -> list[str]:
    chat, warnings = move.chats[chat_id], reported(move, chat_id, machine)
    if move.memory.get(chat_id, chat["memory"]) == "transcript":
        warnings.append(f"The memory of {chat['agent']} cannot travel, so it goes on from a transcript.")
    if chat["paused"]:
        resume = f"acpmux resume {link.address(machine, chat['name'])}"
        warnings.append(f"It had failed or was stopped, so its queue waits for `{resume}` or your next prompt.")
    if own := chat.get("ownFolder"):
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
    """What takes back its changes to the folder where it arrived. It is run on this machine's side of the move."""
    if not move.folder or not move.folder["changed"] or move.worktree:
        return None
    if destination == link.LOCAL:
        return advice.undo_command(move.folder["path"], source)
    if source == link.LOCAL:
        return advice.undo_command(move.root, destination)
    return None


def receipt(move: Move, chat_id: str, machine: str, family: list[str]) -> Receipt:
    """`family` are its relatives and correspondents on other machines, which it reaches only through this one."""
    chat, folder = move.chats[chat_id], move.folder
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
    folder, name = move.conflict_in or move.into, next(iter(move.chats.values()))["name"]
    if not folder:
        return {"worktree": name, "path": None}
    # A folder that the person chose may hold another project, of which a worktree would be no use.
    return advice.way_out(folder, name, as_worktree=is_work_tree(folder) and not (move.chose_path or move.worktree))


def stop(move: Move, name: str, source: str, destination: str, cause: AcpmuxError) -> AcpmuxError:
    """What is true now, and what running the command again does. Only a refusal is ever certain to have failed."""
    state, why = move.state, cause.message.rstrip(".")
    comes_here = destination == link.LOCAL
    source, destination = link.in_words(source), link.in_words(destination)
    details: dict[str, Any] = {"paths": move.paths} if move.paths else {}
    if not state.adopted and not state.frozen and is_refusal(cause.reason):
        way_out = ""
        if cause.reason == "sync_conflict" and comes_here:
            details["wayOut"] = _way_out(move)
            way_out = "\n" + advice.for_bring_back(details["wayOut"], [chat["name"] for chat in move.chats.values()])
        elif cause.reason.startswith("memory."):
            way_out = f" `acpmux stop {name}` and `acpmux set {name} memory=transcript` give the memory up."
        froze = " Its agent was ended, and an interrupted turn goes on there." if move.stopped else ""
        message = f"{why}.\n{name} stays on {source}.{froze}{way_out}"
        return AcpmuxError(cause.reason, message, retryable=cause.retryable, **details)
    reason = cause.reason
    if state.adopted:
        now = f"It runs on {destination}, and {source} has yet to be told. A retry does only that, and copies nothing."
    elif "verdict" in state.todo:
        reason = "move_unresolved"
        now = (
            f"It stays frozen until {destination} says whether it has taken it. A retry asks, and so does every "
            f"reconnect. If {destination} is gone for good, `acpmux move --abandon {name}` goes on as a new chat."
        )
    elif state.frozen:
        now = f"It may be frozen on {source}, and goes on there when the link is back. A retry starts the move again."
    else:
        now = f"It stays on {source}, and works on. A retry starts the move to {destination} again."
    return AcpmuxError(reason, f"The move of {name} did not finish: {why}.\n{now}", retryable=True)


def no_move(chat: Chat) -> Receipt:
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
