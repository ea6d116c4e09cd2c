"""Starts the terminal UI, and says on leaving what is unsent and what still runs."""

from __future__ import annotations

import gc
import signal
import threading

from acpmux.client.connector import Connector
from acpmux.tui.chats import address_of
from acpmux.tui.opening import Opening
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.text import visible

_SLOW_MACHINE_SECONDS = 0.2
"""How long the first paint waits for the first chat's transcript."""


def run(chat_id: str | None) -> None:
    connector = Connector()
    opening = Opening(connector, chat_id)
    fetching = threading.Thread(target=opening.fetch, daemon=True)
    fetching.start()
    gc.disable()  # until the first paint: starting makes many objects and no garbage
    from acpmux.tui.app import Tui

    opening.listed.wait()
    fetching.join(_SLOW_MACHINE_SECONDS)
    app = Tui(connector, chat_id, opening)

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
        kept = " It comes back when you open that chat here." if key in app.chats.by_id else ""
        print(f"This text may not have reached {app.chats.name(key)}.{kept}\n{visible(text)}")
    if app.return_code:
        raise AcpmuxError("internal", "The terminal UI failed. This is a bug, and every chat goes on.")
    if working := [each for each in app.chats.by_id.values() if "cancel" in each["actions"]]:
        names = ", ".join(address_of(each["session"]) for each in working)
        print(f"Still at work: {names}\n`acpmux` goes back, and `acpmux cancel CHAT` ends a turn.")
