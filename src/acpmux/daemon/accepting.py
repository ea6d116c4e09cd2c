"""The ways in which a client reaches the daemon, and who the caller is taken to be on each.

The lanes of a link that another machine has opened come in through `Connection.accept_lane`.
"""

from __future__ import annotations

import socket
from contextlib import suppress

from acpmux.daemon import callers
from acpmux.daemon.connection import Connection
from acpmux.daemon.dispatch import dispatch
from acpmux.daemon.services import Services
from acpmux.daemon.web.scope import ScopedDirectory
from acpmux.daemon.web.sign_ins import SignIn
from acpmux.machines.machine import Machine
from acpmux.wire.peer import Peer

_HIGH_WATER = 1 << 20
"""How many bytes may wait for a client before it counts as lagging, and is fed from the store instead.

This must be more than one read of an agent's output, or a flood would make even a quick client count as lagging.
"""


def from_socket(services: Services) -> Peer:
    """Serve a process on this machine. Its ancestry says whether it is the person or an agent."""

    def accept(peer: Peer) -> Connection:
        connected = peer.transport.get_extra_info("socket")
        peer.transport.set_write_buffer_limits(_HIGH_WATER)
        with suppress(OSError):  # macOS refuses this if the client has already gone
            connected.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _HIGH_WATER)
        caller = callers.identify(connected, services.roster, services.terminals)
        return Connection(services, dispatch, peer, caller)

    return Peer(accept)


def from_dialed_machine(services: Services, machine: Machine) -> Peer:
    """Serve a lane that a machine which this one dials has opened back to it."""
    return Peer(lambda peer: Connection(services, dispatch, peer, callers.DialedMachine(machine), over_link=True))


def from_browser(services: Services, sign_in: SignIn) -> Peer:
    """Serve a browser that has signed in, either as the person or for one chat and its descendants."""

    def accept(peer: Peer) -> Connection:
        if sign_in.chat is None:
            return Connection(services, dispatch, peer, callers.SignedIn())
        directory = ScopedDirectory(services.roster, services.fleet, sign_in.chat)
        return Connection(services, dispatch, peer, callers.Scoped(sign_in.chat), directory=directory)

    return Peer(accept)
