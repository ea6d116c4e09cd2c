"""A chat's events, each once and in order, across restarts of the daemon."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from acpmux.client.channel import Channel, Disconnected, deadline_in, remaining, timed_out, with_grace
from acpmux.wire import framing
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json
from acpmux.wire.retries import OUTCOME_UNKNOWN

if TYPE_CHECKING:
    from acpmux.wire.events import Event
    from acpmux.wire.results import Attached, Chat

_DETACH_SECONDS = 2


class EventStream:
    """One chat's events. Iterate it to follow the chat for ever, or call `read`. Close it when done."""

    def __init__(
        self,
        open_channel: Callable[[], Channel],
        chat: str,
        since: int | None,
        tail: int,
        rejoin: bool,
        deadline: float | None = None,
        by_agent: bool = False,
    ) -> None:
        self._by_agent = by_agent
        self._open_channel = open_channel
        self._deadline = deadline
        self._unread: list[Event] = []
        self.on_link: Callable[[bool], None] = lambda up: None
        """Called, for a chat on another machine, when its link goes and when it is back. The stream goes on."""
        self.on_descendant: Callable[[Chat], None] = lambda chat: None
        """Called, while you read, for each descendant that the chat has, and again when one comes or changes."""
        attached = self._attach({"sessionId": chat, "since": since, "tail": tail, "rejoin": rejoin})
        self.chat = attached["session"]
        """The chat as it was when the stream began."""
        self.cursor = attached["since"]
        """The number of the last event that was read."""

    def _attach(self, params: Json) -> Attached:
        while True:
            self._channel = self._open_channel()
            try:
                attached: Attached = self._channel.call("_acpmux/attach", params, None, with_grace(self._deadline))
                return attached
            except TimeoutError:
                self._channel.close()
                raise timed_out() from None
            except AcpmuxError as error:
                self._channel.close()
                if error.reason not in OUTCOME_UNKNOWN:
                    raise

    def read(self, timeout: float | None = None, wake: int | None = None) -> list[Event]:
        """Return the next events, or none when the time runs out or the file descriptor `wake` is readable."""
        events, self._unread = self._unread or self._receive(timeout, wake), []
        if events:
            self.cursor = events[-1]["seq"]
        return events

    def _receive(self, timeout: float | None, wake: int | None) -> list[Event]:
        deadline = deadline_in(timeout)
        while True:
            while not self._channel.lines:
                try:
                    if not self._channel.fill(remaining(deadline), wake):
                        return []
                except Disconnected:
                    self._channel.close()
                    self._attach({"sessionId": self.chat["sessionId"], "since": self.cursor, "rejoin": True})
            message = framing.load(self._channel.lines.popleft())
            if message["method"] == "_acpmux/events":
                events: list[Event] = message["params"]["events"]
                return events
            if message["method"] == "_acpmux/removed":
                why = message["params"].get("moved") or f"The chat was removed: {self.chat['name']}"
                raise AcpmuxError("chat.not_found", why)
            if message["method"] == "_acpmux/descendant" and "session" in message["params"]:
                self.on_descendant(message["params"]["session"])
            if message["method"] == "_acpmux/link":
                self.on_link(message["params"]["up"])

    def __iter__(self) -> Iterator[Event]:
        while True:
            yield from self.read()

    def past(self) -> Iterator[Event]:
        """Yield only the events that were stored when the stream began. Later ones are left for `read`."""
        last = self.chat["lastSeq"]
        while self.cursor < last:
            events = self.read()
            self._unread = [event for event in events if event["seq"] > last]
            self.cursor = min(self.cursor, last)
            yield from events[: len(events) - len(self._unread)]

    def close(self) -> None:
        # An agent detaches by a call. The daemon might notice a closed socket only after the agent's turn, and would
        # then send it news of the events that it has just read.
        if self._by_agent:
            with suppress(AcpmuxError, TimeoutError):
                asked = {"sessionId": self.chat["sessionId"]}
                self._channel.call("_acpmux/detach", asked, None, deadline_in(_DETACH_SECONDS))
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc: object) -> None:
        self.close()
