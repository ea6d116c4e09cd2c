"""The long-lived objects that handlers use. daemon/wiring.py builds and connects them."""

from __future__ import annotations

import asyncio
import socket
from dataclasses import dataclass, field

from acpmux.chats.attention.indexer import Indexer
from acpmux.chats.chat import Chat
from acpmux.chats.host import Host
from acpmux.chats.roster import Roster
from acpmux.daemon.background.narrowing import Narrower
from acpmux.daemon.background.project_watch import ProjectWatch
from acpmux.daemon.background.upkeep import Upkeep
from acpmux.daemon.changes import ChatChanges, Selection
from acpmux.daemon.tasks import Tasks
from acpmux.daemon.views.bulletins import Bulletins
from acpmux.daemon.web.site import WebSite
from acpmux.machines.families import Families
from acpmux.machines.fleet import Fleet
from acpmux.machines.rule_sharing import RuleSharer
from acpmux.machines.witnesses import Witnesses
from acpmux.mail.courier import Courier
from acpmux.mail.post import Post
from acpmux.moves.mover import Mover
from acpmux.moves.removal import Remover
from acpmux.moves.restore.recovery import Recovery
from acpmux.moves.syncing import Syncer


@dataclass(frozen=True, kw_only=True)
class Services:
    """What all connections share. A handler reaches it as `ctx.services`.

    None of the objects in here is given `Services` itself. Each takes just the others that it needs.
    """

    build: str
    """The id of the build of acpmux that this daemon runs."""
    host: Host
    tasks: Tasks
    leaving: asyncio.Event
    """Setting this makes the daemon exit."""

    roster: Roster
    fleet: Fleet
    families: Families
    narrower: Narrower
    rule_sharer: RuleSharer
    post: Post
    courier: Courier

    mover: Mover
    syncer: Syncer
    remover: Remover
    recovery: Recovery
    witnesses: Witnesses

    changes: ChatChanges
    needing_person: Selection
    """The chats, on any machine, that `acpmux ls --needs-me` lists."""
    bulletins: Bulletins
    project_watch: ProjectWatch
    indexer: Indexer
    upkeep: Upkeep
    site: WebSite

    terminals: set[int] = field(default_factory=set)
    """The pids of the terminals that the person has opened."""
    streams: dict[str, socket.socket] = field(default_factory=dict)
    """The byte streams that another machine has opened, by id, until the step of a move or sync takes each."""
    creations: dict[str, asyncio.Task[Chat]] = field(default_factory=dict)
    """The adoptions, forks and imports that are under way, by their caller's key, so that a repeat can join one."""
