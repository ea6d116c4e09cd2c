"""A client follows a chat that moves. Its id and its sequence numbers stay, so each stream is asked for again."""

from __future__ import annotations

from typing import TYPE_CHECKING

from acpmux.chats.chat import Chat
from acpmux.daemon.remote.forward import Following
from acpmux.machines import directory
from acpmux.machines.directory import AnyChat
from acpmux.machines.mirror import RemoteChat
from acpmux.wire import framing, methods
from acpmux.wire.editor_resume import extended
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.peer import SilentCall

if TYPE_CHECKING:
    from acpmux.daemon.connection import Connection


def _left_behind(connection: Connection, chat_id: str, owner: AnyChat | None) -> list[Following]:
    machine = owner.machine if isinstance(owner, RemoteChat) else None
    found = [forward.give_up(chat_id) for each, forward in connection.forwards.items() if each is not machine]
    attached = connection.attachments.get(chat_id)
    if attached and not (isinstance(owner, Chat) and attached.feed is owner.feed):
        connection.attachments.pop(chat_id).cancel()
        found.append(Following(attached.cursor, None, []))
    if (viewer := connection.editor.viewers.get(chat_id)) and viewer.chat is not owner:
        found.append(Following(None, *viewer.give_up()))
    return found


def _go_on(connection: Connection, chat_id: str, place: Following) -> None:
    for call, params in place.prompts:
        held = extended({"params": params}, hold=place.rejoin is not None)["params"]
        connection.called(call, methods.SESSION_PROMPT.name, held)
    if place.rejoin:
        call = SilentCall(connection.peer, f"acpmux-follow:{chat_id}", place.rejoin)
        connection.called(call, methods.SESSION_RESUME.name, place.rejoin)
    if place.attached_at is not None:
        params = {"sessionId": chat_id, "since": place.attached_at, "rejoin": True}
        connection.called(SilentCall(connection.peer, f"acpmux-attach:{chat_id}"), methods.ATTACH.name, params)


def _end(connection: Connection, chat_id: str, place: Following) -> None:
    message = "The chat has moved to a machine that this one does not dial. Its prompts go on there."
    for call, _ in place.prompts:
        call.fail(AcpmuxError("chat.transferred", message))
    # A machine that dialed this one hears of the move in a report, and follows the chat itself.
    if place.attached_at is not None and not connection.over_link:
        connection.peer.write(framing.notification("_acpmux/removed", {"sessionId": chat_id, "moved": message}))


def follow(connection: Connection, chat_id: str) -> None:
    found, fleet = connection.directory.get(chat_id), connection.directory.fleet
    owner = None if found is None or directory.is_record(found) else found
    if not owner and fleet and fleet.addressee(chat_id):
        return  # until that machine reports it
    for place in _left_behind(connection, chat_id, owner):
        (_go_on if owner else _end)(connection, chat_id, place)
