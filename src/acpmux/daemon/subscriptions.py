"""The chats that one client follows, on this machine and on others, and how it goes on following one that moves."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from acpmux.chats.chat import Chat
from acpmux.chats.feed import Subscription
from acpmux.daemon.attachment import Attachment
from acpmux.daemon.editors.viewer import Editor
from acpmux.daemon.remote.forward import Following, Forward
from acpmux.machines.directory import AnyChat, Directory, is_record
from acpmux.machines.fleet import Fleet
from acpmux.machines.machine import Machine
from acpmux.machines.mirror import RemoteChat
from acpmux.wire import framing, methods
from acpmux.wire.editor_resume import extended
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json
from acpmux.wire.peer import Call, Peer, SilentCall

_OUT_OF_REACH = "The chat has moved to a machine that this one does not dial. Its prompts go on there."


class Subscriptions:
    """One client's streams of events.

    A chat keeps its id and its sequence numbers when it moves. So after a move each stream is simply asked for again,
    from where it had got to, by a call in the client's name. `call_again` makes that call, which is routed like any.
    """

    def __init__(
        self,
        peer: Peer,
        editor: Editor,
        directory: Directory,
        fleet: Fleet,
        call_again: Callable[[Call, str, Any], None],
        *,
        over_link: bool,
    ) -> None:
        self._peer = peer
        self._editor = editor
        self._directory = directory
        self._fleet = fleet
        self._call_again = call_again
        self._over_link = over_link
        self._feeds: dict[str, Subscription] = {}
        """The client's place in the log of each chat of this machine that it is attached to."""
        self._forwards: dict[Machine, Forward] = {}
        """The client's calls and streams on each other machine."""
        self._on_detach: dict[str, Callable[[], None]] = {}
        """Every chat that the client is attached to, on any machine, with what is to run when it detaches."""
        fleet.chat_moved.connect(self._follow)

    def start_feed(self, chat: Chat, since: int) -> Subscription:
        """Send the client the events of a chat of this machine, in place of any that it was being sent."""
        self.end_feed(chat.id)
        feed = Subscription(chat.feed, since, Attachment(self._peer, chat.id), self._peer)
        self._feeds[chat.id] = feed
        return feed

    def end_feed(self, chat_id: str) -> None:
        if feed := self._feeds.pop(chat_id, None):
            feed.cancel()

    def note_attached(self, chat_id: str, on_detach: Callable[[], None]) -> None:
        """Record that the client has attached to a chat, on whichever machine."""
        self._on_detach[chat_id] = on_detach

    def note_detached(self, chat_id: str) -> None:
        if on_detach := self._on_detach.pop(chat_id, None):
            on_detach()

    def has_open(self, chat_id: str) -> bool:
        """Whether the client is attached to the chat, or has it open as an editor."""
        return chat_id in self._on_detach or chat_id in self._editor.viewers

    def local_chat_ids(self) -> set[str]:
        """The chats that the client follows on this machine, or did when it was closed."""
        return {*self._feeds, *self._editor.viewers}

    def forward_to(self, machine: Machine, caller: Callable[[], Json]) -> Forward:
        """The client's way to another machine. `caller` says on whose behalf its calls are made."""
        if machine not in self._forwards:
            self._forwards[machine] = Forward(machine, self._peer, self._editor, caller)
        return self._forwards[machine]

    def pass_on_answer(self, message: Json) -> None:
        """Give the client's response to the machine whose chat asked, if that is another."""
        for forward in self._forwards.values():
            forward.answered(message)

    def close(self) -> None:
        self._fleet.chat_moved.disconnect(self._follow)
        for feed in self._feeds.values():
            feed.cancel()
        for forward in self._forwards.values():
            forward.close()
        for chat_id in reversed(list(self._on_detach)):
            self.note_detached(chat_id)

    def _follow(self, chat_id: str) -> None:
        """Move the client's streams of a chat to the machine that has the chat now."""
        chat = self._directory.get(chat_id)
        if chat and is_record(chat):
            chat = None
        if not chat and self._directory.fleet and self._fleet.addressee(chat_id):
            return  # this runs again when that machine reports the chat
        for place in self._take_stale_places(chat_id, chat):
            if chat:
                self._resume(chat_id, place)
            else:
                self._give_up(chat_id, place)

    def _take_stale_places(self, chat_id: str, chat: AnyChat | None) -> list[Following]:
        """End the streams that come from where the chat no longer is, and return how far each had got."""
        owner = chat.machine if isinstance(chat, RemoteChat) else None
        places = [forward.give_up(chat_id) for machine, forward in self._forwards.items() if machine is not owner]
        feed = self._feeds.get(chat_id)
        if feed and not (isinstance(chat, Chat) and feed.feed is chat.feed):
            self.end_feed(chat_id)
            places.append(Following(feed.cursor, None, []))
        viewer = self._editor.viewers.get(chat_id)
        if viewer and viewer.chat is not chat:
            places.append(Following(None, *viewer.give_up()))
        return places

    def _resume(self, chat_id: str, place: Following) -> None:
        for call, params in place.prompts:
            # With `hold`, the prompt starts no stream of its own, and leaves that to the resume below.
            message = extended({"params": params}, hold=place.rejoin is not None)
            self._call_again(call, methods.SESSION_PROMPT.name, message["params"])
        if place.rejoin:
            call = SilentCall(self._peer, f"acpmux-follow:{chat_id}", place.rejoin)
            self._call_again(call, methods.SESSION_RESUME.name, place.rejoin)
        if place.attached_at is not None:
            params = {"sessionId": chat_id, "since": place.attached_at, "rejoin": True}
            self._call_again(SilentCall(self._peer, f"acpmux-attach:{chat_id}"), methods.ATTACH.name, params)

    def _give_up(self, chat_id: str, place: Following) -> None:
        for call, _ in place.prompts:
            call.fail(AcpmuxError("chat.transferred", _OUT_OF_REACH))
        # A machine that dialed this one hears of the move in a report, and follows the chat itself.
        if place.attached_at is not None and not self._over_link:
            self._peer.write(framing.notification("_acpmux/removed", {"sessionId": chat_id, "moved": _OUT_OF_REACH}))
