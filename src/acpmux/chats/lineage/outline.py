"""Reads a copied log for what the new chat needs besides: its turns, and what the log leaves open."""

from __future__ import annotations

from collections.abc import Mapping

from acpmux.store.log import Event
from acpmux.store.prompts import WholePrompt
from acpmux.wire import events
from acpmux.wire.framing import dig

NewEvent = tuple[events.Kind, Mapping[str, object]]
"""The kind and data of an event that is yet to be numbered and stored."""


class Outline:
    """Is shown each event of a log in order. `prompts` then has a row of the prompts table for each turn."""

    def __init__(self) -> None:
        self.prompts: dict[str, WholePrompt] = {}
        self.turns = 0
        self._running: str | None = None
        self._queued: dict[str, None] = {}
        self._requests: dict[str, None] = {}

    def see(self, event: Event) -> None:
        """Take the next event. Raises ValueError for turns that overlap or repeat."""
        match event.kind:
            case "prompt_queued":
                self._queued[event.data["promptId"]] = None
            case "prompt_removed":
                self._queued.pop(event.data["promptId"], None)
            case "turn_started":
                self._start(event.seq, event.data)
            case "turn_ended":
                if event.data["promptId"] != self._running or not self._running:
                    raise ValueError(f"event {event.seq} ends a turn that is not running")
                prompt_id = self._running
                running = self.prompts[prompt_id]
                self.prompts[prompt_id] = running._replace(status=event.data["status"], last_seq=event.seq)
                self._running = None
                if event.data.get("void"):
                    del self.prompts[prompt_id]
                    self.turns -= 1
            case "request_opened":
                self._requests[f"r{event.seq}"] = None
            case "request_closed":
                self._requests.pop(event.data["requestId"], None)

    def _start(self, seq: int, data: events.TurnStarted) -> None:
        if self._running or data["promptId"] in self.prompts:
            raise ValueError(f"event {seq} starts a turn within another, or twice")
        if not (data["sender"] or "").isascii():
            raise ValueError(f"event {seq} has a sender that is no chat's id")
        prompt_id = self._running = data["promptId"]
        self.prompts[prompt_id] = WholePrompt(prompt_id, "running", data["sender"], seq, seq, None, None)
        self.turns += 1
        self._queued.pop(prompt_id, None)
        for message in data.get("messages", ()):
            self._queued.pop(dig(message, "id"), None)

    def loose_ends(self) -> list[NewEvent]:
        """The events that close what is open, since none of it goes on in a copy."""
        ends: list[NewEvent] = []
        for request_id in self._requests:
            ends.append(("request_closed", events.RequestClosed(requestId=request_id, result=None, by="cancel")))
        if self._running:
            ending = events.TurnEnded(promptId=self._running, status="cancelled", stopReason="cancelled", error=None)
            ends.append(("turn_ended", ending))
        for prompt_id in self._queued:
            ends.append(("prompt_removed", events.PromptRemoved(promptId=prompt_id, status="removed")))
        return ends
