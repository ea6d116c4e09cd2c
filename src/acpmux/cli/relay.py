"""`acpmux acp`: frames between an editor's pipes and the daemon's socket, with the daemon's restarts hidden."""

from __future__ import annotations

import os
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue

from acpmux.client.channel import Channel, Disconnected
from acpmux.client.connector import Connector
from acpmux.wire import framing
from acpmux.wire.editor_resume import Bookmark, is_request
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import BadFrame, Json, LineSplitter

_OWN = "acpmux-relay:"


class Relay:
    """Copies frames both ways, and sends a new daemon what the last one left unanswered.

    One thread reads each side. A third writes to the daemon, since a daemon whose output is not read stops reading.
    """

    def __init__(self, agent: str | None) -> None:
        self._connector = Connector()
        self._connector.hello["defaultAgent"] = agent
        self._channel = self._connector.open()
        self._outbox: SimpleQueue[tuple[Channel, Json]] = SimpleQueue()
        self._bookmark = Bookmark(_OWN)
        self._remembering = threading.Lock()
        self._printing = threading.Lock()
        self._editor_left = False

    def run(self) -> None:
        for work in (self._read_editor, self._write_daemon):
            threading.Thread(target=work, daemon=True).start()
        while not self._is_done():
            try:
                self._channel.fill()
            except Disconnected:
                self._reconnect()
                continue
            with self._remembering:
                frames = [
                    frame
                    for line in self._channel.lines
                    for frame in self._bookmark.from_daemon(line, framing.load(line))
                ]
            self._channel.lines.clear()
            self._print(*frames)

    def _is_done(self) -> bool:
        """Whether the editor has left and only prompts are unanswered. So `echo ... | acpmux acp` still gets its
        answer."""
        with self._remembering:
            return self._editor_left and all(each["method"] == "session/prompt" for each in self._bookmark.unanswered())

    def _print(self, *frames: bytes) -> None:
        with self._printing:
            sys.stdout.buffer.write(b"".join(frames))
            sys.stdout.buffer.flush()

    def _write_daemon(self) -> None:
        while True:
            channel, message = self._outbox.get()
            with suppress(Disconnected):  # the thread that reads the daemon notices this too, and reconnects
                channel.write(framing.dump(message) + b"\n")

    def _read_editor(self) -> None:
        splitter = LineSplitter()
        with suppress(OSError):
            while data := os.read(0, 1 << 18):
                for line in filter(bytes.strip, splitter.feed(data)):
                    self._from_editor(line)
        with self._remembering:
            self._editor_left = True
            self._send(
                self._bookmark.own_request("last", "session/list", {})
            )  # the response to this request shows that all earlier frames arrived

    def _from_editor(self, line: bytes) -> None:
        try:
            message = framing.parse(line)
        except BadFrame as error:
            self._print(framing.refusal(error.request_id if error.is_request else None, error))
            return
        if self._bookmark.initialize or message.get("method") == "initialize":
            with self._remembering:
                # Put the id first, where the daemon finds it even in a frame that is past the size limit.
                self._send({key: message[key] for key in ("jsonrpc", "id") if key in message} | message)
        elif "id" in message:
            request_id = message["id"] if is_request(message) else None
            self._print(framing.refusal(request_id, AcpmuxError("frame.invalid", "Send initialize first.")))

    def _send(self, message: Json) -> None:
        self._outbox.put((self._channel, self._bookmark.from_editor(message)))

    def _reconnect(self) -> None:
        # The old socket is closed last, or the new one could take its descriptor from under the writer.
        try:
            channel = self._connector.open()
        except AcpmuxError as error:
            with self._remembering:
                waiting = [each["id"] for each in self._bookmark.unanswered() if not str(each["id"]).startswith(_OWN)]
            self._print(*(framing.refusal(each, error) for each in waiting))
            raise
        with self._remembering:
            self._channel.close()
            self._channel = channel
            messages, refusals = self._bookmark.start_over(Disconnected(sent=True))
            for message in messages:
                self._outbox.put((channel, message))
        self._print(*refusals)
