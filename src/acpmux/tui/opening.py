"""Starts the terminal UI. What it shows first is fetched while Textual is imported, so that one paint has it all."""

from __future__ import annotations

import gc
import signal
import threading
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from acpmux.client.connector import Connector
from acpmux.tui.chats import Chats, address_of
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.text import visible

if TYPE_CHECKING:
    from acpmux.wire.methods.views import Transcript

_SLOW_MACHINE_SECONDS = 0.2


class Opening:
    def __init__(self, dialer: Connector, chat_id: str | None) -> None:
        self._dialer = dialer
        self._chat_id = chat_id
        self.channel = dialer.open()
        """The app goes on with it, since another connection would be sent the whole list again."""
        self.chats = Chats()
        self.listed = threading.Event()
        self.transcript: Transcript | None = None

    def fetch(self) -> None:
        with suppress(AcpmuxError):  # the app asks again, and shows why not
            try:
                self.chats.take(self.channel.call("_acpmux/chat_list", {}))
                chat_id = self._chat_id or self.chats.first()
            finally:
                self.listed.set()
            if chat_id and (channel := self._dialer.connect()):
                with closing(channel):
                    self.transcript = channel.call("_acpmux/transcript", {"sessionId": chat_id})


def run(chat_id: str | None) -> None:
    opening = Opening(dialer := Connector(), chat_id)
    fetching = threading.Thread(target=opening.fetch, daemon=True)
    fetching.start()
    gc.disable()  # until the first paint: starting makes many objects and no garbage
    from acpmux.tui.app import Tui

    opening.listed.wait()
    fetching.join(_SLOW_MACHINE_SECONDS)
    app = Tui(dialer, chat_id, opening)

    def hang_up(number: int, _: object) -> None:
        app.pane.writing.set_aside()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    handlers = {number: signal.signal(number, hang_up) for number in (signal.SIGHUP, signal.SIGTERM)}
    try:
        app.run()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        left = app.pane.writing.set_aside()
    for key, text in left.items():
        kept = " It comes back when you open that chat here." * (key in app.chats.by_id)
        print(f"This text may not have reached {app.chats.name(key)}.{kept}\n{visible(text)}")
    if app.return_code:
        raise AcpmuxError("internal", "The terminal UI failed. This is a bug, and every chat goes on.")
    if working := [each for each in app.chats.by_id.values() if "cancel" in each["actions"]]:
        names = ", ".join(address_of(each["session"]) for each in working)
        print(f"Still at work: {names}\n`acpmux` goes back, and `acpmux cancel CHAT` ends a turn.")
