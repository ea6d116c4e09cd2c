"""What the terminal UI shows first. It is fetched while Textual is imported, so that one paint has it all."""

from __future__ import annotations

import threading
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from acpmux.client.connector import Connector
from acpmux.tui.chats import Chats
from acpmux.wire.errors import AcpmuxError

if TYPE_CHECKING:
    from acpmux.wire.methods.views import Transcript


class Opening:
    """The list of chats and the first chat's transcript, as far as `fetch` has got with them."""

    def __init__(self, connector: Connector, chat_id: str | None) -> None:
        self._connector = connector
        self._chat_id = chat_id
        self.channel = connector.open()
        """The app goes on with this connection, since another would be sent the whole list again."""
        self.chats = Chats()
        self.listed = threading.Event()
        self.transcript: Transcript | None = None

    def fetch(self) -> None:
        with suppress(AcpmuxError):  # the app asks again, and then shows the error
            try:
                self.chats.take(self.channel.call("_acpmux/chat_list", {}))
                chat_id = self._chat_id or self.chats.first()
            finally:
                self.listed.set()
            if chat_id and (channel := self._connector.connect()):
                with closing(channel):
                    self.transcript = channel.call("_acpmux/transcript", {"sessionId": chat_id})
