"""One client's calls to one other machine, on a lane of their own.

When the link is cut, each stream goes on from its sequence number on the next one. The far end is not trusted: it
reaches the client only with answers to these calls, and with frames about the chats that the client opened there.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from typing import Any, NamedTuple

from acpmux.chats.chat import not_found
from acpmux.daemon.editors.viewer import Editor
from acpmux.machines.link import dialing
from acpmux.machines.link.lanes import Lane
from acpmux.machines.machine import Machine
from acpmux.wire import acp, framing, link, methods
from acpmux.wire.display.showing import visible_json
from acpmux.wire.editor_resume import Bookmark
from acpmux.wire.framing import Json, RequestId, dig
from acpmux.wire.methods import Method
from acpmux.wire.peer import Call, Peer
from acpmux.wire.table import Stream
from acpmux.wire.text import visible

log = logging.getLogger(__name__)

_OWN = "acpmux-forward:"
_REATTACH = "acpmux-reattach:"
_REQUESTS = ("session/request_permission", "elicitation/create")
# Each frame that an editor may get, with the parameter that starts with its chat's id.
_FOR_EDITORS = {
    **dict.fromkeys(("session/update", *_REQUESTS), "sessionId"),
    "elicitation/complete": "elicitationId",
    "$/cancel_request": "requestId",
}


def _chat_in(scoped_id: object) -> str:
    """The chat's id at the start of an id such as CHAT:NUMBER."""
    return str(scoped_id).partition(":")[0]


class Following(NamedTuple):
    """A client's place in one chat."""

    attached_at: int | None
    """The last event that an attached client was sent."""
    rejoin: Json | None
    """For an editor, the parameters of the `session/resume` that goes on from there."""
    prompts: list[tuple[Call, Json]]
    """An editor's `session/prompt` calls that have no answer yet, with their parameters."""


class _Sent(NamedTuple):
    """A call that the other machine has yet to answer."""

    call: Call
    method: Method[Any, Any]
    chat_id: str


class Forward:
    """Passes one client's calls to one other machine, and passes the answers and streams back."""

    def __init__(self, machine: Machine, peer: Peer, editor: Editor, caller: Callable[[], Json]) -> None:
        self._machine = machine
        self._peer = peer
        self._editor = editor
        self._caller = caller
        self._lane: Lane | None = None
        self._named: Json | None = None
        """The caller that the lane was last told of."""
        self._calls: dict[RequestId, _Sent] = {}
        self._attached: dict[str, int] = {}
        """The last event that the client was sent, for each chat that it is attached to."""
        self._sessions: set[str] = set()
        """The chats that the client has used as an editor, through standard ACP methods."""
        self._bookmark = Bookmark(_OWN)
        self._draining: asyncio.Task[None] | None = None
        self._told_down = False
        machine.watchers.add(self._link_changed)

    def close(self) -> None:
        self._machine.watchers.discard(self._link_changed)
        self._attached.clear()
        if self._draining:
            self._draining.cancel()
        if self._lane:
            self._lane.close()

    def send(self, call: Call, method: Method[Any, Any], params: Json) -> None:
        chat_id = params.get("sessionId", "")
        if method.stream is Stream.ENDS_EVENTS:
            self._attached.pop(chat_id, None)
        if method.stream in (Stream.STARTS_EVENTS, Stream.ENDS_EVENTS) and not self._machine.link:
            self._while_down(call, method, chat_id, params.get("since") or 0)
            return
        self._open()
        if method.stream is Stream.STARTS_EVENTS and params.get("rejoin"):
            # Noted before the answer comes, so that a cut in between does not lose the stream.
            self._attached[chat_id] = params.get("since") or 0
        message: Json = {"jsonrpc": "2.0"}
        if call.id is not None:
            message["id"] = call.id
            self._calls[call.id] = _Sent(call, method, chat_id)
            call.on_done(lambda: self._withdraw(call))
        message |= {"method": method.name, "params": params}
        if not method.is_standard:
            self._write(message)
            return
        if not self._bookmark.initialize:
            greeting = {"protocolVersion": acp.PROTOCOL_VERSION, "clientCapabilities": self._editor.capabilities}
            self._from_editor(self._bookmark.own_request("initialize", methods.INITIALIZE.name, greeting))
        self._sessions.add(chat_id)
        self._from_editor(message)

    def _while_down(self, call: Call, method: Method[Any, Any], chat_id: str, since: int) -> None:
        """Answer an attach or a detach from the mirror. The stream begins when the link is back."""
        if method.stream is Stream.ENDS_EVENTS:
            call.answer({})
            return
        self._attached[chat_id] = since
        call.answer({"session": self._machine.mirror.chats[chat_id].summary(), "since": since})
        self._tell_link(up=False)

    def give_up(self, chat_id: str) -> Following:
        """Stop following a chat that has left the other machine, and return the client's place in it."""
        rejoin, prompts = self._bookmark.take(chat_id)
        self._sessions.discard(chat_id)
        unanswered = [prompt for prompt in prompts if prompt["id"] in self._calls]
        calls = [(self._calls.pop(prompt["id"]).call, prompt["params"]) for prompt in unanswered]
        return Following(self._attached.pop(chat_id, None), rejoin and rejoin["params"], calls)

    def answered(self, message: Json) -> None:
        """Pass on the client's response to a request, if the request came from this machine."""
        if _chat_in(message.get("id")) in self._sessions:
            self._from_editor(message)

    def _withdraw(self, call: Call) -> None:
        """Tell the other machine to drop a call that ended here before it answered."""
        if call.id is None:
            return
        sent = self._calls.get(call.id)
        if not sent or sent.call is not call:
            return
        del self._calls[call.id]
        cancel = {"jsonrpc": "2.0", "method": "$/cancel_request", "params": {"requestId": call.id}}
        if sent.method.is_standard:
            self._from_editor(cancel)
        else:
            self._write(cancel)

    def _from_editor(self, message: Json) -> None:
        self._write(self._bookmark.from_editor(message))

    def _write(self, message: Json) -> None:
        if self._lane and self._machine.link:
            caller = self._caller()
            if caller != self._named:
                self._named = caller
                self._lane.write(framing.notification(methods.ACT_FOR.name, caller))
            self._lane.write(framing.dump(message) + b"\n")

    def _open(self) -> None:
        """Open a lane if there is a link and no lane, and restore on it all that the client was following."""
        current = self._machine.link
        if self._lane or not current:
            return
        self._lane = current.open(dialing.LaneClient(self._take, self._lost))
        self._named = None
        for message in self._bookmark.start_over(self._machine.disconnected())[0]:
            self._write(message)
        for chat_id, since in self._attached.items():
            params = {"sessionId": chat_id, "since": since}
            self._write({"jsonrpc": "2.0", "id": _REATTACH + chat_id, "method": methods.ATTACH.name, "params": params})
        if self._told_down:
            self._tell_link(up=True)

    def _lost(self) -> None:
        self._lane = None
        for request_id, (call, method, _) in list(self._calls.items()):
            if not method.is_standard:  # the bookmark sends the standard ones again
                del self._calls[request_id]
                call.fail(self._machine.disconnected())
        self._tell_link(up=False)
        if self._machine.link and self._link_changed in self._machine.watchers:
            self._machine.cut("it closed a lane")

    def _link_changed(self) -> None:
        if self._machine.removed:
            for chat_id in self._attached:
                self._peer.write(framing.notification("_acpmux/removed", {"sessionId": chat_id}))
            self.close()
            for call, _, chat_id in list(self._calls.values()):
                call.fail(not_found(chat_id))
        elif self._attached or self._sessions:
            self._open()

    def _tell_link(self, *, up: bool) -> None:
        """Tell the client that the link has gone down, or is back."""
        self._told_down = not up
        name = self._machine.name
        for chat_id in self._attached:
            self._peer.write(framing.notification("_acpmux/link", {"sessionId": chat_id, "machine": name, "up": up}))
        if up:
            return
        # An editor knows nothing of links, and to its user the turn would seem to hang.
        for chat_id in {sent.chat_id for sent in self._calls.values() if sent.method.stream is Stream.TURN}:
            self._bookmark.interrupt(chat_id)
            content = {"type": "text", "text": f"\n\n[acpmux] The link to {name} is down. The turn goes on there.\n\n"}
            update = {"sessionUpdate": "agent_message_chunk", "content": content}
            self._peer.write(framing.notification("session/update", {"sessionId": chat_id, "update": update}))

    def _take(self, frames: list[tuple[bytes, Json]]) -> None:
        """Handle frames from the other machine in order, and read no more while the client lags."""
        shown: list[bytes] = []
        try:
            for line, message in frames:
                if "method" in message:
                    shown += self._pass(line, message)
                else:
                    self._peer.write(b"".join(shown))
                    shown = []
                    self._take_response(message)
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            self._machine.cut(f"it sent a frame of the wrong shape ({error!r})")
        self._peer.write(b"".join(shown))
        if self._peer.congested and self._lane and (not self._draining or self._draining.done()):
            self._lane.pause_reading()
            self._draining = asyncio.create_task(self._read_when_drained(self._lane))

    async def _read_when_drained(self, lane: Lane) -> None:
        await self._peer.drained()
        lane.resume_reading()

    def _pass(self, line: bytes, message: Json) -> list[bytes]:
        """The frames that the client gets for a request or a notification from the other machine."""
        method = message["method"]
        params = message.get("params", {})
        key = _FOR_EDITORS.get(method)
        if key and _chat_in(params[key]) in self._sessions:
            if "id" not in message:
                return self._bookmark.from_daemon(line, message)
            # The client's answer is routed by the chat in the request's id, so that must be the same chat.
            # The frame is encoded anew, so that a repeated key cannot show the client another value than we checked.
            if method in _REQUESTS and _chat_in(message["id"]) == _chat_in(params[key]):
                return self._bookmark.from_daemon(framing.dump(message), message)
        if "id" in message:
            log.warning("%s asked a client for %s, and was refused", self._machine.name, visible(str(method)[:100]))
            return []
        return [line + b"\n"] if self._is_expected(method, params) else []

    def _is_expected(self, method: str, params: Json) -> bool:
        """Whether the client asked for a notification. This also notes how far the notification takes its stream."""
        if method == "_acpmux/events" and params["sessionId"] in self._attached:
            self._attached[params["sessionId"]] = int(params["events"][-1]["seq"])
            return True
        if method == "_acpmux/removed":
            return self._attached.pop(params["sessionId"], None) is not None
        if method == "_acpmux/terminal_output":
            return any(sent.method.stream is Stream.TERMINAL for sent in self._calls.values())
        return False

    def _take_response(self, message: Json) -> None:
        request_id = message["id"]
        frames = self._bookmark.from_daemon(b"", message)
        if str(request_id).startswith(_OWN):
            self._peer.write(b"".join(frame for frame in frames if frame.strip()))
        elif str(request_id).startswith(_REATTACH):
            chat_id = request_id.removeprefix(_REATTACH)
            if "error" in message and self._attached.pop(chat_id, None) is not None:
                self._peer.write(framing.notification("_acpmux/removed", {"sessionId": chat_id}))
        elif request_id in self._calls:
            call, method, chat_id = self._calls[request_id]
            result = None if "error" in message else self._as_seen_here(message["result"])
            if result and method.stream is Stream.STARTS_EVENTS:
                self._attached[chat_id] = int(result["since"])
            del self._calls[request_id]
            if result is None:
                call.fail(dialing.their_error(self._machine.name, message["error"]))
            else:
                call.answer(visible_json(result) if method.for_display else result)

    def _as_seen_here(self, result: Json) -> Json:
        """Put this machine's view into a result.

        The other machine calls itself `local`, and is believed about a chat's parent only as far as the mirror is.
        """
        name = self._machine.name
        paged = dig(result, "page", "session")
        for part in (result, result.get("session"), paged, *result.get("requests", ())):
            if isinstance(part, dict) and "machine" in part:
                part["machine"] = name
                if "project" in part:
                    part["project"] = self._machine.record.projects.get(part["project"], part["project"])
                known = self._machine.mirror.chats.get(part["sessionId"]) if "spawnedBy" in part else None
                if known:
                    part.update(spawnedBy=known.last_seen["spawnedBy"], startedBy=known.last_seen["startedBy"])
        problems = (dig(agent, "problem") for agent in result.get("agents", ()))
        for error in (result.get("error"), dig(paged, "error"), *problems):
            if error:
                error["message"] = link.advice_for(name, error["message"])
        return result
