"""The list of chats as the daemon last gave it."""

from __future__ import annotations

import asyncio
import heapq
import itertools
from typing import TYPE_CHECKING

from acpmux.wire.link import address

if TYPE_CHECKING:
    from acpmux.wire.methods.views import ChatList, ListedChat, ListedMachine, MoveBulletin
    from acpmux.wire.results import Chat

_STOPPED_AT_HAND = 5


def address_of(chat: Chat) -> str:
    return address(chat["machine"], chat["name"])


def _is_stopped(listed: ListedChat) -> bool:
    chat = listed["session"]
    return chat.get("lastStatus", chat["status"]) == "closed" and not listed["needsPerson"]


def _standing(listed: ListedChat | None) -> object:
    return listed and (_is_stopped(listed), listed["needsPerson"])


class Chats:
    """The chats of every machine. There can be thousands, so taking one chat's change must not read them all."""

    def __init__(self) -> None:
        self.by_id: dict[str, ListedChat] = {}
        self.order: list[str] = []
        """The ids of all chats, in the order of the tree."""
        self.blocked: set[str] = set()
        self.machines: list[ListedMachine] = []
        self.moves: list[MoveBulletin] = []
        self.cursor: str | None = None
        self._places: dict[str, int] = {}
        self._at_hand: set[str] = set()
        self._tree: tuple[str | None, list[str]] | None = None
        self._changed = asyncio.Event()

    def take(self, answer: ChatList) -> None:
        changed = {each["session"]["sessionId"]: each for each in answer["changed"]}
        must_regroup = any(_standing(each) != _standing(self.by_id.get(key)) for key, each in changed.items())
        self.by_id |= changed
        if (order := answer["order"]) is not None:
            self.order, self.by_id = order, {chat_id: self.by_id[chat_id] for chat_id in order}
            self._places = {chat_id: place for place, chat_id in enumerate(order)}
        if must_regroup or order is not None:
            self._regroup()
        self.machines, self.moves, self.cursor = answer["machines"], answer["moves"], answer["cursor"]
        self._changed.set()

    def _active_at(self, chat_id: str) -> float:
        return self.by_id[chat_id]["session"]["activeAt"]

    def _regroup(self) -> None:
        stopped = [key for key, each in self.by_id.items() if _is_stopped(each)]
        self._at_hand = {*self.by_id.keys() - stopped, *heapq.nlargest(_STOPPED_AT_HAND, stopped, key=self._active_at)}
        self.blocked = {key for key in self._at_hand if self.by_id[key]["needsPerson"]}
        self._tree = None

    def tree(self, selected: str | None) -> list[str]:
        """The ids of the chats that the sidebar shows, in order.

        Chats that stopped long ago are left out, since they would bury those at work. A shown child's parent is shown
        too.
        """
        if not self._tree or self._tree[0] != selected:
            shown: set[str] = set()
            wanted = [*self._at_hand, selected]
            while wanted:
                if (chat_id := wanted.pop()) in self.by_id and chat_id not in shown:
                    shown.add(chat_id)
                    chat = self.by_id[chat_id]["session"]
                    wanted.append(chat["startedBy"] or chat["spawnedBy"])
            self._tree = selected, sorted(shown, key=self._places.__getitem__)
        return self._tree[1]

    def latest_first(self) -> list[Chat]:
        return [self.by_id[key]["session"] for key in sorted(self.by_id, key=self._active_at, reverse=True)]

    def last_folder(self, machine: str) -> str | None:
        return next((chat["cwd"] for chat in self.latest_first() if chat["machine"] == machine), None)

    async def until_reachable(self, chat_id: str) -> None:
        """Wait until a chat's machine is reachable. A call to a machine that is down would dial it, whatever the
        backoff."""
        while (listed := self.by_id.get(chat_id)) and listed["session"]["status"] == "unreachable":
            self._changed.clear()
            await self._changed.wait()

    def name(self, chat_id: str) -> str:
        return address_of(self.by_id[chat_id]["session"]) if chat_id in self.by_id else "Another chat"

    def descendants(self, chat_id: str) -> list[Chat]:
        if not (own := self.by_id.get(chat_id)):
            return []
        after = map(self.by_id.__getitem__, self.order[self._places[chat_id] + 1 :])
        return [each["session"] for each in itertools.takewhile(lambda each: each["depth"] > own["depth"], after)]

    def beside(self, chat_id: str | None, step: int) -> str | None:
        ids = self.tree(chat_id)
        return ids[(ids.index(chat_id) + step) % len(ids)] if chat_id in ids else next(iter(ids), None)

    def next_in_need(self, chat_id: str | None) -> str | None:
        """The next chat after `chat_id` that needs the person, longest wait first. Unread chats count once no other is
        blocked."""
        needs = {key: need["since"] for key, each in self.by_id.items() if (need := each["session"].get("needs"))}
        blocked = [key for key in needs if key in self.blocked]
        ids = sorted(blocked if set(blocked) - {chat_id} else needs, key=needs.__getitem__)
        return ids[(ids.index(chat_id) + 1) % len(ids)] if chat_id in ids else next(iter(ids), None)

    def first(self) -> str | None:
        """The chat to open at the start: one that needs the person, or else the one that was active last."""
        return self.next_in_need(None) or max(self.by_id, key=self._active_at, default=None)
