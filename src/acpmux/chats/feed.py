"""Hands a chat's new events to its followers. One that falls behind reads on from the store, so nothing piles up."""

from __future__ import annotations

import asyncio
from typing import Protocol

from acpmux.store.log import Event, Log


class Outlet(Protocol):
    """The connection that a follower writes to. While it is congested, the follower gets no events."""

    congested: bool

    async def drained(self) -> None: ...


class Follower(Protocol):
    """Something that shows a chat's events to a client."""

    def deliver(self, events: list[Event]) -> None: ...
    def chat_removed(self) -> None: ...


class Feed:
    """The subscriptions to one chat's log."""

    def __init__(self, log: Log, last_seq: int) -> None:
        self.log = log
        self.last_seq = last_seq
        self.subscriptions: list[Subscription] = []

    @property
    def is_watched(self) -> bool:
        """Whether the person, and not only an agent, follows the chat."""
        return any(subscription.by_person for subscription in self.subscriptions)

    def publish(self, events: list[Event]) -> None:
        """Pass on events that have just been committed."""
        self.last_seq = events[-1].seq
        for subscription in self.subscriptions:
            subscription.offer(events)

    def close(self) -> None:
        """End every subscription, because the chat is gone from this machine."""
        for subscription in list(self.subscriptions):
            subscription.cancel()
            subscription.follower.chat_removed()


class Subscription:
    """Gives a follower every event after `since`, once and in order. Stored events come only once the caller awaits."""

    def __init__(self, feed: Feed, since: int, follower: Follower, outlet: Outlet) -> None:
        self.feed = feed
        self._outlet = outlet
        self._catching_up: asyncio.Task[None] | None = None
        self.follower = follower
        self.by_person = False
        """Whether the follower is the person. A turn that ends while they follow is not marked unread."""
        self.cursor = min(since, feed.last_seq)
        """The number of the last event that the follower has had."""
        feed.subscriptions.append(self)
        if self.cursor < feed.last_seq:
            self._catching_up = asyncio.create_task(self._catch_up())

    def offer(self, events: list[Event]) -> None:
        """Deliver new events now if the follower can take them. Otherwise it reads them from the store later."""
        if self._catching_up:
            return
        if self._outlet.congested:
            self._catching_up = asyncio.create_task(self._catch_up())
        else:
            self._deliver(events)

    def _deliver(self, events: list[Event]) -> None:
        self.cursor = events[-1].seq
        self.follower.deliver(events)

    async def _catch_up(self) -> None:
        while self.cursor < self.feed.last_seq:
            await self._outlet.drained()
            self._deliver(self.feed.log.page(self.cursor))
            await asyncio.sleep(0)  # let other chats and clients run between pages
        self._catching_up = None

    def cancel(self) -> None:
        if self in self.feed.subscriptions:
            self.feed.subscriptions.remove(self)
        if self._catching_up:
            self._catching_up.cancel()
