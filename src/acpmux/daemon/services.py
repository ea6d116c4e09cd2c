"""What all the connections of a daemon share."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar, cast

from acpmux.chats.attention.indexer import Indexer
from acpmux.chats.host import Host
from acpmux.chats.roster import Roster
from acpmux.machines.families import Families
from acpmux.machines.fleet import Fleet
from acpmux.moves.mover import Mover
from acpmux.moves.recovery import Recovery
from acpmux.moves.removal import Remover
from acpmux.moves.syncing import Syncer

if TYPE_CHECKING:
    from acpmux.daemon.context import Handler, Hook

R = TypeVar("R")


@dataclass(frozen=True)
class Services:
    host: Host
    roster: Roster
    fleet: Fleet
    mover: Mover
    syncer: Syncer
    recovery: Recovery
    handlers: dict[str, Handler[Any, Any]]
    build: str
    hooks: dict[str, list[Hook]]
    leaving: asyncio.Event = field(default_factory=asyncio.Event)
    tasks: set[asyncio.Task[None]] = field(default_factory=set)
    terminals: set[int] = field(default_factory=set)
    """The pids of the terminals that the person opened."""
    streams: dict[str, socket.socket] = field(default_factory=dict)
    """Those that wait for the step that takes them."""
    parts: dict[object, Any] = field(default_factory=dict)

    def part(self, make: Callable[[Services], R]) -> R:
        """A topic's long-lived object, made at its first use."""
        if make not in self.parts:
            self.parts[make] = make(self)
        return cast(R, self.parts[make])

    def run(self, work: Coroutine[Any, Any, None]) -> None:
        self.tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self.tasks.discard)


def families_of(services: Services) -> Families:
    return Families(services.roster, services.fleet)


def remover_of(services: Services) -> Remover:
    return Remover(services.host, services.roster, services.fleet, services.mover)


def indexer_of(services: Services) -> Indexer:
    return Indexer(services.host, services.roster)
