"""The turns in a log that came from elsewhere, and what it leaves open. Pure."""

from __future__ import annotations

from acpmux.store.log import Event
from acpmux.store.prompts import Row
from acpmux.wire.framing import Json, dig


class Outline:
    def __init__(self) -> None:
        self.prompts: dict[str, Row] = {}
        self.turns = 0
        self._running: str | None = None
        self._queued: dict[str, None] = {}
        self._requests: dict[str, None] = {}

    def see(self, event: Event) -> None:
        """Raises ValueError for turns that overlap or repeat."""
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
                prompt_id, _, sender, queued, first, _, _ = self.prompts[self._running]
                self.prompts[prompt_id] = prompt_id, event.data["status"], sender, queued, first, event.seq, None
                self._running = None
                if event.data.get("void"):
                    del self.prompts[prompt_id]
                    self.turns -= 1
            case "request_opened":
                self._requests[f"r{event.seq}"] = None
            case "request_closed":
                self._requests.pop(event.data["requestId"], None)

    def _start(self, seq: int, data: Json) -> None:
        if self._running or data["promptId"] in self.prompts:
            raise ValueError(f"event {seq} starts a turn within another, or twice")
        if not (data["sender"] or "").isascii():
            raise ValueError(f"event {seq} has a sender that is no chat's id")
        prompt_id = self._running = data["promptId"]
        self.prompts[prompt_id] = prompt_id, "running", data["sender"], seq, seq, None, None
        self.turns += 1
        for each in (prompt_id, *(dig(message, "id") for message in data.get("messages", ()))):
            self._queued.pop(each, None)

    def loose_ends(self) -> list[tuple[str, Json]]:
        """The events that close what is open, since none of it goes on in a copy."""
        ends: list[tuple[str, Json]] = []
        ends += [("request_closed", {"requestId": each, "result": None, "by": "cancel"}) for each in self._requests]
        if self._running:
            ending = {"promptId": self._running, "status": "cancelled", "stopReason": "cancelled", "error": None}
            ends.append(("turn_ended", ending))
        return ends + [("prompt_removed", {"promptId": each, "status": "removed"}) for each in self._queued]
