"""The client's methods for mail, children and take-over."""

from __future__ import annotations

import os
from contextlib import closing
from typing import TYPE_CHECKING, cast

from acpmux.client.calls import ATTEMPTS, Calls
from acpmux.wire.errors import AcpmuxError

if TYPE_CHECKING:
    from acpmux.wire import results
    from acpmux.wire.methods.mail import Messages, Unsent
    from acpmux.wire.results import Message


class MailCalls(Calls):
    def message(self, chat: str, text: str, *, key: str | None = None) -> Message:
        """Mail a chat, as the person or from inside a chat as that chat. A `key` sends once."""
        return cast("Message", self._repeat("message", to=chat, text=text, key=key or os.urandom(12).hex()))

    def reply(self, message_id: str, text: str, *, thread: str | None = None, key: str | None = None) -> Message:
        """Answer a message. The person answers one between two chats in the place of the chat that got it."""
        key = key or os.urandom(12).hex()
        try:
            return cast("Message", self._repeat("message", replyTo=message_id, threadId=thread, text=text, key=key))
        except AcpmuxError as error:
            if error.reason != "thread_not_joined" or not (place := error.details):
                raise
        reply_id = self._reply_in_place({**place, "replyTo": message_id, "text": text, "replyId": key})
        return cast("Message", self._repeat("inbox", id=reply_id)["messages"][0])

    def _reply_in_place(self, params: dict[str, str], attempts: int = ATTEMPTS) -> str:
        try:
            with closing(self._open()) as channel:
                channel.call("_acpmux/attach", {"sessionId": params["sessionId"]})
                return str(channel.call("_acpmux/app_reply", params)["agentMessage"]["id"])
        except AcpmuxError as error:
            if attempts == 1 or not error.reason.endswith((".disconnected", ".transferred")):
                raise
        return self._reply_in_place(params, attempts - 1)

    def unsend(self, message_id: str) -> Unsent:
        """Take a message back. Its `state` says how far that was possible."""
        return cast("Unsent", self._repeat("unsend", id=message_id))

    def inbox(
        self,
        chat: str | None = None,
        *,
        sent: bool = False,
        held: bool = False,
        thread: str | None = None,
        limit: int = 100,
        before: float | None = None,
    ) -> Messages:
        """The latest messages to a chat, and with `sent` from it. With no chat: all, or inside a chat its own."""
        chosen = {"sent": sent, "held": held, "threadId": thread, "limit": limit, "before": before}
        return cast("Messages", self._repeat("inbox", chat=chat, **chosen))

    def children(self, chat: str) -> list[results.Chat]:
        """Its descendants on every machine, oldest first. A daemon from before families has none."""
        found: list[results.Chat] = []
        page = {"nextCursor": None}
        while "nextCursor" in page:
            try:
                page = self._repeat("children", sessionId=chat, cursor=page["nextCursor"])
            except AcpmuxError as error:
                if error.reason != "method.unknown":
                    raise
                return []
            found += cast("list[results.Chat]", page["sessions"])
        return found

    def take_over(self, chat: str) -> results.Chat:
        """Hold the mail of a chat's managers, and keep other agents from controlling it."""
        return cast("results.Chat", self._repeat("agent_hold", sessionId=chat, held=True))

    def hand_back(self, chat: str) -> results.Chat:
        """End a take-over, and deliver what it held."""
        return cast("results.Chat", self._repeat("agent_hold", sessionId=chat, held=False))
