"""The public Python client.

from acpmux.client import Client

with Client() as mux:
    chat = mux.new(agent="claude", policy="approve-edits")
    print(mux.send(chat["sessionId"], "Fix the failing test.")["reply"])
"""

from typing import TYPE_CHECKING, Any

from acpmux.client.blocking import Client
from acpmux.client.stream import EventStream
from acpmux.wire.errors import AcpmuxError

if TYPE_CHECKING:
    from acpmux.client.asynchronous import AsyncClient

__all__ = ["AcpmuxError", "AsyncClient", "Client", "EventStream"]


def __getattr__(name: str) -> Any:
    if name != "AsyncClient":
        raise AttributeError(name)
    # Imported late, since asyncio takes longer to import than a command takes to run.
    from acpmux.client.asynchronous import AsyncClient

    return AsyncClient
