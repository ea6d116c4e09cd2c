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
from acpmux.wire.display import summaries
from acpmux.wire.display.showing import visible_json
from acpmux.wire.methods.views import ChatList, ListedChat, ListedMachine, MoveBulletin
from acpmux.wire.results import Chat

_DRAFT_CHARS = 200


def _needs_person(chat: Chat) -> bool:
    """Whether a chat needs the person for more than reading a reply."""
    need = chat.get("needs")
    return bool(need and need["why"] != "finished")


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
    """The values that decide a chat's place in the tree."""
    return entry and (summaries.parent_of(entry["session"]), entry["session"]["createdAt"])


class Lister:
    """The chat list of one connection. It remembers what was last sent, and which chats have changed since."""

    def __init__(self, connection: Connection) -> None:
        self._changes = connection.services.changes.track()
        connection.on_close(self._changes.close)
        self._cursor = ""
        self._surroundings: object = None
        self._chats: dict[str, ListedChat] = {}
        self._machines: list[ListedMachine] = []
        self.moves: list[MoveBulletin] = []

    def _due(self, ctx: Context) -> set[str]:
        """The ids of the chats whose entries may be out of date."""
        due = self._changes.take()
        before = self._surroundings
        self._surroundings = actions.surroundings(ctx)
        # Which chats an agent or a scoped browser may see depends on other chats too, so all are checked for them.
        if before != self._surroundings or not ctx.by_person:
            due |= self._chats.keys() | {chat.id for chat in ctx.directory}
        return due

    def _refresh(self, ctx: Context) -> tuple[set[str], bool]:
        """Bring the entries up to date. Return the ids of those that changed, and whether the tree's shape did."""
        changed = set()
        reshaped = False
        for chat_id in self._due(ctx):
            chat = ctx.directory.get(chat_id)
            before = self._chats.get(chat_id)
            now = None
            if chat and ctx.reaches(chat):
                now = _entry(ctx, chat, before["depth"] if before else 0)
            reshaped |= _place(now) != _place(before)
            if not now:
                self._chats.pop(chat_id, None)
            elif now != before:
                self._chats[chat_id] = now
                changed.add(chat_id)
        if reshaped:
            entries = self._chats
            self._chats = {}
            # Oldest first, so that a chat keeps its place when it works or moves.
            by_age = sorted((entry["session"] for entry in entries.values()), key=lambda chat: chat["createdAt"])
            for session, depth in summaries.as_tree(by_age):
                entry = self._chats[session["sessionId"]] = entries[session["sessionId"]]
                if entry["depth"] != depth:
                    entry["depth"] = depth
                    changed.add(session["sessionId"])
        return changed, reshaped

    def changes(self, ctx: Context, cursor: str | None) -> ChatList | None:
        """What has changed since `cursor`, or None if nothing has. For any other cursor than the last, everything."""
        changed, reshaped = self._refresh(ctx)
        chats = self._chats
        machines = []
        moves = []
        if ctx.by_person and ctx.directory.fleet:
            bulletins = ctx.services.bulletins
            machines = [_machine(machine) for machine in ctx.directory.fleet.machines.values()]
            with_bulletins = (chats[chat_id]["session"] for chat_id in bulletins.chat_ids() if chat_id in chats)
            moves = list(filter(None, map(bulletins.of, sorted(with_bulletins, key=lambda chat: chat["createdAt"]))))
        anew = cursor != self._cursor
        if not (anew or reshaped or changed) and (machines, moves) == (self._machines, self.moves):
            return None
        self._cursor = os.urandom(8).hex()
        self._machines = machines
        self.moves = moves
        answer = {
            "cursor": self._cursor,
            "order": list(chats) if anew or reshaped else None,
            "changed": [chats[chat_id] for chat_id in (chats if anew else sorted(changed))],
            "machines": machines,
            "moves": moves,
        }
        return cast(ChatList, visible_json(answer))
