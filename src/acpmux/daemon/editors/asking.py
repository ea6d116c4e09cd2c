"""Puts a chat's open requests to an editor, and takes its answers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from acpmux.chats.chat import Chat
from acpmux.chats.requests import open_requests
from acpmux.chats.turn_events import Request
from acpmux.daemon.editors import shapes
from acpmux.daemon.editors.output import Output
from acpmux.daemon.editors.shapes import inert, scoped
from acpmux.wire import framing
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json, dig
from acpmux.wire.text import mend

if TYPE_CHECKING:
    from acpmux.daemon.editors.viewer import Editor

_REQUEST_CANCELLED = -32800


class EditorRequests:
    """Keeps track of which of one chat's requests an editor has been asked, so that none is asked twice."""

    def __init__(self, editor: Editor, chat: Chat, output: Output, *, is_person: bool) -> None:
        self._editor = editor
        self._chat = chat
        self._output = output
        self._is_person = is_person
        self._asked: set[str] = set()
        self._links: set[str] = set()
        """The questions that sent the person to a URL, until the agent says that they are complete."""

    def seen(self) -> Json:
        """What the editor has been asked, in the form that `take_seen` reads after a reconnect or a move."""
        return {"requests": [scoped(self._chat, request_id) for request_id in self._asked], "links": list(self._links)}

    def take_seen(self, asked: list[str], links: list[str]) -> None:
        """Take the editor's word for what it was asked on an earlier connection."""
        self._asked = {scoped_id.partition(":")[2] for scoped_id in asked}
        self._links = set(links)

    def catch_up(self, seq: int, *, is_new_tab: bool) -> None:
        """Ask the requests that were opened up to event `seq` and are still open."""
        if is_new_tab:
            self._asked -= {request.id for request in self._chat.state.requests}
        for request in self._chat.state.requests:
            if request.seq <= seq:
                self._ask(request, point_at=0 if is_new_tab else None)

    def opened(self, seq: int) -> None:
        """Ask the request that event `seq` opened, if it is still open."""
        for request in self._chat.state.requests:
            if request.seq == seq:
                self._ask(request, point_at=seq)

    def closed(self, request_id: str) -> None:
        """Withdraw a request that has been answered elsewhere or has ended."""
        if request_id in self._asked:
            self._asked.remove(request_id)
            self._output.add(framing.notification("$/cancel_request", {"requestId": scoped(self._chat, request_id)}))

    def close_all(self) -> None:
        for request_id in list(self._asked):
            self.closed(request_id)

    def completed(self, params: Any) -> None:
        """Pass on the agent's word that a question which sent the person to a URL is complete."""
        link = mend(scoped(self._chat, dig(params, "elicitationId")))
        if link in self._links:
            self._links.remove(link)
            self._output.add(framing.notification("elicitation/complete", inert(params) | {"elicitationId": link}))

    def _ask(self, request: Request, *, point_at: int | None = None) -> None:
        """Put a request to the editor.

        If the editor cannot show it and `point_at` is given, a notice at that event says where to answer it.
        """
        if not self._is_person or request.id in self._asked:
            return
        if shaped := shapes.request_for(self._chat, request, self._editor.capabilities):
            self._asked.add(request.id)
            method, params = shaped
            if "elicitationId" in params:
                self._links.add(str(params["elicitationId"]))
            self._output.add(framing.request(scoped(self._chat, request.id), method, params))
        elif point_at is not None:
            message = f"The agent has a question. Answer it with `acpmux answer {self._chat.record.name}`."
            self._output.tell("warning", message, point_at, live=True)

    def take_answer(self, request_id: str, response: Json) -> None:
        self._asked.discard(request_id)
        request = next((asked for asked in self._chat.state.requests if asked.id == request_id), None)
        result = response.get("result")
        if request and isinstance(result, dict):
            try:
                open_requests.take_acp_answer(self._chat, request, result)
            except AcpmuxError as error:  # a response cannot be refused, so ask again
                self._output.tell("error", error.message, 0, live=True)
                self._ask(request)
        elif request and dig(response, "error", "code") != _REQUEST_CANCELLED:
            # The editor could not show the request. Without a notice, the turn would seem to hang.
            self._output.tell(
                "warning", "The agent waits for an answer. `acpmux pending` shows for what.", 0, live=True
            )
        self._output.flush()
