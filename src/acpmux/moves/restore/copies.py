"""Which copy of a chat counts, after some daemon's store has gone back in time. Pure.

Each move raises a chat's epoch, so the copy with the highest epoch knows where the chat went last.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from acpmux.wire.methods.recovery import Copy

Action = Literal["yield", "advance", "split", "revive", "remove"]
"""What a daemon does with its copy.

- yield: the chat is another daemon's, so keep only a record of it.
- advance: the chat left and came back, so take the epoch that it came back with.
- split: this record has history that the owner lost, so keep it as a chat of its own.
- revive: the daemon that the chat left for has lost it, so own it again.
- remove: the chat has been removed since.
"""


class Ruling(NamedTuple):
    """Which daemon owns a chat, at which epoch, and what each daemon must do with its copy."""

    owner: str
    epoch: int
    newest: str
    """The daemon whose copy has the longest true log."""
    actions: dict[str, Action]


def known_epoch(copy: Copy) -> int:
    """The latest epoch of the chat that a copy knows of. A chat that left got the next one where it arrived."""
    return copy["epoch"] + 1 if copy["wentTo"] else copy["epoch"]


def rule(copies: Mapping[str, Copy], restored: Collection[str], *, all_answered: bool) -> Ruling | None:
    """Rule on one chat, or give None if no restore has touched it. `copies` and `restored` go by daemon id."""
    if not any(daemon in restored or copy["wentTo"] in restored for daemon, copy in copies.items()):
        return None

    def newness(daemon: str) -> tuple[int, bool, bool]:
        """Within one epoch, a copy that saw the chat leave is the newer, and after that one that was not restored."""
        return copies[daemon]["epoch"], copies[daemon]["wentTo"] is not None, daemon not in restored

    newest = max(copies, key=newness)
    went_to = copies[newest]["wentTo"]
    owner = went_to or newest
    epoch = known_epoch(copies[newest])
    claimants = [daemon for daemon, copy in copies.items() if not copy["wentTo"]]
    actions: dict[str, Action] = {}
    for daemon in claimants:
        if daemon != owner and (daemon in restored or owner in restored):
            actions[daemon] = "yield"
    if went_to and owner in restored and owner in claimants:
        for daemon, copy in copies.items():
            if copy["wentTo"] and copy["epoch"] >= copies[owner]["epoch"]:
                actions[daemon] = "split"
        actions[owner] = "advance"
    elif went_to and owner in restored and all_answered:
        # The owner has lost the chat. While any machine is silent, the chat may instead have gone on to that one.
        owner = newest
        actions[newest] = "revive"
    return Ruling(owner, epoch, newest, actions)
