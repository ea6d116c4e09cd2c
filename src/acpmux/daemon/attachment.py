"""Sends a chat's log to an attached client, as `_acpmux/events` notifications."""

from __future__ import annotations

from acpmux.store.log import Event
from acpmux.wire import framing
from acpmux.wire.peer import Peer

_FRAME = b'{"jsonrpc":"2.0","method":"_acpmux/events","params":{"sessionId":"%s","events":[%s]}}\n'
_EVENT = b'{"seq":%d,"at":%.3f,"kind":"%s","data":%s}'


class Attachment:
    """Writes the events that a feed delivers. Their stored JSON is spliced in as it is, and never parsed again."""

    def __init__(self, peer: Peer, chat_id: str) -> None:
        self._peer = peer
        self._chat_id = chat_id

    def deliver(self, events: list[Event]) -> None:
        listed = b",".join([_EVENT % (event.seq, event.at, event.kind.encode(), event.raw) for event in events])
        if not listed.isascii():  # an agent may have written bytes that are not UTF-8
            listed = listed.decode(errors="replace").encode()
        self._peer.write(_FRAME % (self._chat_id.encode(), listed))

    def chat_removed(self) -> None:
        self._peer.write(framing.notification("_acpmux/removed", {"sessionId": self._chat_id}))
