"""Replying to a message, and unsending one."""

from __future__ import annotations

import os
from contextlib import suppress
from textwrap import shorten
from typing import TYPE_CHECKING

from acpmux.tui.dialogs import Write
from acpmux.wire.errors import AcpmuxError

if TYPE_CHECKING:
    from acpmux.tui.interaction import FlowContext
    from acpmux.wire.display.rows import MailRow

_QUOTED_CHARS = 280
_UNSENT = {
    "unsent": "It was unsent before the agent read it.",
    "retracted": "The agent had read it, and is told that it is taken back.",
    "too_late": "Too late: the agent has read it.",
}


class Replies:
    """The replies that the person writes to messages.

    A reply keeps its text until it is confirmed, and its id while the text is unchanged, so a retry sends it once.
    """

    def __init__(self, context: FlowContext) -> None:
        self._context = context
        self._texts: dict[str, str] = {}
        self._ids: dict[tuple[str, str], str] = {}

    async def write(self, chat_id: str, row: MailRow) -> None:
        message = row.message
        note = shorten(message["body"], _QUOTED_CHARS, placeholder=" …")
        title = f"Reply to {message['fromName']}"
        if row.reply:
            title += f", in the place of {message['toName']}"
        while True:
            dialog = Write(title, self._texts.get(message["id"], ""), note)
            try:
                text = await self._context.ui.ask(dialog)
            finally:
                self._texts[message["id"]] = dialog.editor.text
            reply_id = self._ids.setdefault((message["id"], text), os.urandom(12).hex())
            try:
                await self._send(chat_id, row, text, reply_id)
            except AcpmuxError as error:
                note = error.message
            else:
                del self._texts[message["id"]], self._ids[message["id"], text]
                self._context.ui.tell("Sent.")  # the reply's card may be out of view
                return

    async def _send(self, chat_id: str, row: MailRow, text: str, reply_id: str) -> None:
        daemon = self._context.daemon
        message = row.message
        if not row.reply:
            await daemon.ask("message", replyTo=message["id"], text=text, key=reply_id)
            return
        place = {"sessionId": chat_id, "to": message["from"], "replyTo": message["id"], "threadId": message["threadId"]}
        await daemon.ask("attach", sessionId=chat_id)
        try:
            await daemon.call("_acpmux/app_reply", {**place, "text": text, "replyId": reply_id})
        finally:
            with suppress(AcpmuxError):  # if the connection was lost, it is detached already
                await daemon.call("_acpmux/detach", {"sessionId": chat_id})


async def unsend(context: FlowContext, row: MailRow) -> None:
    result = await context.daemon.ask("unsend", id=row.message["id"])
    context.ui.tell(_UNSENT[result["state"]])
