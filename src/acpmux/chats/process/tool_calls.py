"""The tool calls that an agent has open. They keep it awake, and fill in its permission requests."""

from __future__ import annotations

from acpmux.store.log import Event
from acpmux.wire.display import tool_calls
from acpmux.wire.events import Kind


class OpenToolCalls(tool_calls.OpenToolCalls):
    """The open calls of one agent process."""

    KINDS: tuple[Kind, ...] = (*tool_calls.UPDATES, "turn_ended")
    """The events to `see`. Requests are left out, since a call that only a request names has not begun."""

    def see(self, event: Event) -> None:
        self.fold(event.kind, event.data)
