"""The requests of one chat that an editor has been asked, and its answers."""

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


class Asking:
    def __init__(self, editor: Editor, chat: Chat, output: Output, *, is_person: bool) -> None:
        self._editor = editor
        self._chat = chat
        self._output = output
        self._is_person = is_person
        self._asked: set[str] = set()
        self._links: set[str] = set()
        """The questions that sent the person to a URL, until the agent says that they are complete."""

    def seen(self) -> Json:
        return {"requests": [scoped(self._chat, each) for each in self._asked], "links": list(self._links)}

    def take_seen(self, asked: list[str], links: list[str]) -> None:
        self._asked, self._links = {each.partition(":")[2] for each in asked}, set(links)

    def catch_up(self, seq: int, *, is_new_tab: bool) -> None:
        """Ask what was opened up to event `seq`, and is still open."""
        if is_new_tab:
            self._asked -= {request.id for request in self._chat.state.requests}
        for request in self._chat.state.requests:
            if request.seq <= seq:
                self._ask(request, point_at=0 if is_new_tab else None)

    def opened(self, seq: int) -> None:
        for request in self._chat.state.requests:
            if request.seq == seq:
                self._ask(request, point_at=seq)

    def closed(self, request_id: str) -> None:
        if request_id in self._asked:
            self._asked.remove(request_id)
            self._output.add(framing.notification("$/cancel_request", {"requestId": scoped(self._chat, request_id)}))

    def close_all(self) -> None:
        for request_id in list(self._asked):
            self.closed(request_id)

    def completed(self, params: Any) -> None:
        if (link := mend(scoped(self._chat, dig(params, "elicitationId")))) in self._links:
            self._links.remove(link)
            self._output.add(framing.notification("elicitation/complete", inert(params) | {"elicitationId": link}))

    def _ask(self, request: Request, *, point_at: int | None = None) -> None:
        """With `point_at`, a client that cannot show this request is told where to answer it, at that event."""
        if not self._is_person or request.id in self._asked:
            return
        if shaped := shapes.request_for(self._chat, request, self._editor.capabilities):
            self._asked.add(request.id)
            if "elicitationId" in shaped[1]:
                self._links.add(str(shaped[1]["elicitationId"]))
            self._output.add(framing.request(scoped(self._chat, request.id), *shaped))
        elif point_at is not None:
            message = f"The agent has a question. Answer it with `acpmux answer {self._chat.record.name}`."
            self._output.tell("warning", message, point_at, live=True)

    def take_answer(self, request_id: str, response: Json) -> None:
        self._asked.discard(request_id)
        request = next((each for each in self._chat.state.requests if each.id == request_id), None)
        if request and isinstance(result := response.get("result"), dict):
            try:
                open_requests.take_acp_answer(self._chat, request, result)
            except AcpmuxError as error:  # a response cannot be refused, so ask again
                self._output.tell("error", error.message, 0, live=True)
                self._ask(request)
        elif request and dig(response, "error", "code") != _REQUEST_CANCELLED:
            # The editor could not show it, and the turn would seem to hang.
            self._output.tell(
                "warning", "The agent waits for an answer. `acpmux pending` shows for what.", 0, live=True
            )
        self._output.flush()
