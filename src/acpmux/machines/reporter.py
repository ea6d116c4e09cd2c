"""Pushes this machine's chats to a machine that dialed it.

A change of status is written at once, on the link's urgent lane, so it arrives before the response or the event that
shows it. Mere progress is reported once a second, or a flood of output would be a flood of reports.
"""

from __future__ import annotations

import asyncio
from typing import cast

from acpmux.chats.attention import needs
from acpmux.chats.chat import Chat
from acpmux.chats.requests import open_requests
from acpmux.chats.roster import Roster
from acpmux.chats.summary import summary
from acpmux.wire import framing, methods
from acpmux.wire.framing import Json
from acpmux.wire.results import Reported, Request

_PROGRESS_SECONDS = 1
_REQUEST_BYTES = 1 << 16


def _bounded(request: Request) -> Request:
    """The request, or a stand-in that says how to see it if it is too large for a report."""
    if len(framing.dump(request)) <= _REQUEST_BYTES:
        return request
    where = {"type": "text", "text": f"Too large to list. `acpmux pending {request['sessionId']}` shows it."}
    brief = {key: value for key, value in request.items() if key not in ("schema", "url")}
    title = request["title"][:200]
    call = {"title": title, "content": [{"type": "content", "content": where}]}
    return cast(Request, brief | {"title": title, "toolCall": call})


def _urgent_facts(chat: Chat) -> tuple[object, ...]:
    """The facts about a chat whose change is reported at once."""
    return chat.record, chat.status, chat.error, len(chat.state.queue), chat.state.requests


class Reporter(asyncio.Protocol):
    """Lists every chat when its lane opens, and then reports each one that changes."""

    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self._due = roster.chats | roster.away
        self._told: dict[str, tuple[object, ...]] = {}
        self._listed_all = False
        self._congested = False
        self._timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._lane = cast(asyncio.Transport, transport)
        self._roster.changed.connect(self._changed)
        self._send()

    def connection_lost(self, exc: Exception | None) -> None:
        self._roster.changed.disconnect(self._changed)
        self._congested = True

    def pause_writing(self) -> None:
        self._congested = True

    def resume_writing(self) -> None:
        self._congested = False
        self._send()

    def _changed(self, chat: Chat) -> None:
        self._due[chat.id] = chat
        if chat.removed or self._told.get(chat.id) != _urgent_facts(chat):
            self._send()
        elif not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_PROGRESS_SECONDS, self._send)

    def _send(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        while self._due and not self._congested:
            chat = self._due.pop(next(iter(self._due)))
            if chat.removed or not chat.whereabouts.is_owned:
                self._told.pop(chat.id, None)
                removal: Json = {"removed": chat.id}
                if went_to := chat.whereabouts.went_to:
                    removal |= {"movedTo": went_to, "epoch": chat.record.epoch + 1}
                self._write(removal)
            else:
                self._told[chat.id] = _urgent_facts(chat)
                asked = list(map(_bounded, open_requests.pending(chat)))
                report: Reported = {"chat": summary(chat), "requests": asked, "key": chat.record.creation_key}
                report["alerts"] = needs.alerts(chat, "sent")
                self._write({"changed": report})
        if not self._due and not self._listed_all:
            self._listed_all = True
            self._write({"complete": True})

    def _write(self, params: Json) -> None:
        self._lane.write(framing.notification(methods.REPORT.name, params))
