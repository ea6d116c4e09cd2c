"""The tree of every machine's chats, and how it differs from what a connection was last sent."""

from __future__ import annotations

import os
from typing import cast

from acpmux.daemon.connection import Connection
from acpmux.daemon.context import Context
from acpmux.daemon.views import actions
from acpmux.daemon.views.listing import listed
from acpmux.machines.directory import AnyChat
from acpmux.machines.machine import Machine
from acpmux.wire import summaries
from acpmux.wire.methods.views import ChatList, ListedChat, ListedMachine, MoveNotice
from acpmux.wire.results import Chat
from acpmux.wire.showing import visible_json

_DRAFT_CHARS = 200


def _needs_person(chat: Chat) -> bool:
    return bool((need := chat.get("needs")) and need["why"] != "finished")


def _machine(machine: Machine) -> ListedMachine:
    if machine.link:
        return {"name": machine.name, "status": "connected", "error": None}
    error = machine.unreachable().summary()
    return {"name": machine.name, "status": "connecting" if machine.untried else "unreachable", "error": error}


def _entry(ctx: Context, chat: AnyChat, depth: int) -> ListedChat:
    shown = listed(ctx.services.mover, chat)
    shown["draft"] = shown["draft"][:_DRAFT_CHARS]
    offered = actions.available(ctx, shown)
    return {"session": shown, "depth": depth, "needsPerson": _needs_person(shown), "actions": offered}


def _place(entry: ListedChat | None) -> object:
    return entry and (summaries.parent_of(entry["session"]), entry["session"]["createdAt"])


class Lister:
    """One connection's. It holds what was last sent, and the ids of the chats that have changed since."""

    def __init__(self, connection: Connection) -> None:
        self._changes = connection.services.changes.track()
        connection.on_close(self._changes.close)
        self._cursor = ""
        self._surroundings: object = None
        self._chats: dict[str, ListedChat] = {}
        self._machines: list[ListedMachine] = []
        self.moves: list[MoveNotice] = []

    def _due(self, ctx: Context) -> set[str]:
        due, before, self._surroundings = self._changes.take(), self._surroundings, actions.surroundings(ctx)
        # What anyone but the person reaches depends on other chats too.
        if before != self._surroundings or not ctx.by_person:
            due |= self._chats.keys() | {chat.id for chat in ctx.directory}
        return due

    def _refresh(self, ctx: Context) -> tuple[set[str], bool]:
        """The chats that changed, and whether the tree did."""
        changed, reshaped = set(), False
        for chat_id in self._due(ctx):
            chat, before = ctx.directory.get(chat_id), self._chats.get(chat_id)
            now = _entry(ctx, chat, before["depth"] if before else 0) if chat and ctx.reaches(chat) else None
            reshaped |= _place(now) != _place(before)
            if not now:
                self._chats.pop(chat_id, None)
            elif now != before:
                self._chats[chat_id] = now
                changed.add(chat_id)
        if reshaped:
            entries, self._chats = self._chats, {}
            # Oldest first, so that a chat keeps its place when it works or moves.
            by_age = sorted((each["session"] for each in entries.values()), key=lambda chat: chat["createdAt"])
            for session, depth in summaries.as_tree(by_age):
                entry = self._chats[session["sessionId"]] = entries[session["sessionId"]]
                if entry["depth"] != depth:
                    entry["depth"] = depth
                    changed.add(session["sessionId"])
        return changed, reshaped

    def changes(self, ctx: Context, cursor: str | None) -> ChatList | None:
        (changed, reshaped), chats = self._refresh(ctx), self._chats
        machines, moves = [], []
        if ctx.by_person and ctx.directory.fleet:
            notices = ctx.services.notices
            machines = [_machine(each) for each in ctx.directory.fleet.machines.values()]
            noticed = (chats[each]["session"] for each in notices.noticed() if each in chats)
            moves = list(filter(None, map(notices.of, sorted(noticed, key=lambda chat: chat["createdAt"]))))
        anew = cursor != self._cursor
        if not (anew or reshaped or changed) and (machines, moves) == (self._machines, self.moves):
            return None
        self._cursor, self._machines, self.moves = os.urandom(8).hex(), machines, moves
        answer = {
            "cursor": self._cursor,
            "order": list(chats) if anew or reshaped else None,
            "changed": [chats[each] for each in (chats if anew else sorted(changed))],
            "machines": machines,
            "moves": moves,
        }
        return cast(ChatList, visible_json(answer))
