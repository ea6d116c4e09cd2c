"""Which replica of a chat counts, after some daemon's store has gone back in time. Pure.

Each move raises a chat's epoch, so the replica with the highest epoch knows where the chat went last.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from acpmux.wire.methods.recovery import Replica

Action = Literal["yield", "advance", "split", "revive", "remove"]
"""What a daemon does with its replica.

- yield: the chat is another daemon's, so keep only a record of it.
- advance: the chat left and came back, so take the epoch that it came back with.
- split: this record has history that the owner lost, so keep it as a chat of its own.
- revive: the daemon that the chat left for has lost it, so own it again.
- remove: the chat has been removed since.
"""


class Ruling(NamedTuple):
    """Which daemon owns a chat, at which epoch, and what each daemon must do with its replica."""

    owner: str
    epoch: int
    newest: str
    """The daemon whose replica has the longest true log."""
    actions: dict[str, Action]


def known_epoch(replica: Replica) -> int:
    """The latest epoch of the chat that a replica knows of. A chat that left got the next one where it arrived."""
    return replica["epoch"] + 1 if replica["wentTo"] else replica["epoch"]


def rule(replicas: Mapping[str, Replica], restored: Collection[str], *, all_answered: bool) -> Ruling | None:
    """Rule on one chat, or give None if no restore has touched it. `replicas` and `restored` go by daemon id."""
    if not any(daemon in restored or replica["wentTo"] in restored for daemon, replica in replicas.items()):
        return None

    def newness(daemon: str) -> tuple[int, bool, bool]:
        """Within one epoch, a replica that saw the chat leave is the newest, and next one that was not restored."""
        return replicas[daemon]["epoch"], replicas[daemon]["wentTo"] is not None, daemon not in restored

    newest = max(replicas, key=newness)
    went_to = replicas[newest]["wentTo"]
    owner = went_to or newest
    epoch = known_epoch(replicas[newest])
    claimants = [daemon for daemon, replica in replicas.items() if not replica["wentTo"]]
    actions: dict[str, Action] = {}
    for daemon in claimants:
        if daemon != owner and (daemon in restored or owner in restored):
            actions[daemon] = "yield"
    if went_to and owner in restored and owner in claimants:
        for daemon, replica in replicas.items():
            if replica["wentTo"] and replica["epoch"] >= replicas[owner]["epoch"]:
                actions[daemon] = "split"
        actions[owner] = "advance"
    elif went_to and owner in restored and all_answered:
        # The owner has lost the chat. While any machine is silent, the chat may instead have gone on to that one.
        owner = newest
        actions[newest] = "revive"
    return Ruling(owner, epoch, newest, actions)
