"""A chat as this machine lists it."""

from __future__ import annotations

from acpmux.chats.attention import marking
from acpmux.chats.chat import Chat
from acpmux.daemon.changes import ChatChanges, Selection
from acpmux.machines import directory
from acpmux.machines.directory import AnyChat, Directory
from acpmux.moves.mover import Mover
from acpmux.wire import link, results


def listed(mover: Mover, chat: AnyChat) -> results.Chat:
    """A chat's summary, with what only this machine knows: its name for the chat's machine, and moves it drove."""
    shown = directory.shown(chat)
    if not isinstance(chat, Chat):
        need = shown.get("needs")
        shown["needs"] = need and {**need, "message": link.advice_for(shown["machine"], need["message"])}
    stop = mover.unheard_stop(chat.id)
    if stop:
        shown["moveError"] = stop.summary()
    move = mover.stopped(chat.id)
    if move and move.state.stop and shown["status"] != "waiting":
        why = marking.brief(f"Its move did not finish: {move.state.stop['message']}")
        shown["needs"] = {"why": "move", "since": shown["activeAt"], "message": why, "command": "info"}
    return shown


def needing_person(chats: Directory, mover: Mover, changes: ChatChanges) -> Selection:
    """The chats that need the person, kept up to date as chats change."""

    def needs_person(chat_id: str) -> bool:
        chat = chats.get(chat_id)
        return bool(chat and listed(mover, chat).get("needs"))

    return Selection(changes.track(chat.id for chat in chats), needs_person)
