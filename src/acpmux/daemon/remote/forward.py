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
from acpmux.wire.editor_resume import Bookmark
from acpmux.wire.framing import Json, RequestId, dig
from acpmux.wire.methods import Method
from acpmux.wire.methods.views import TRANSCRIPT
from acpmux.wire.peer import Call, Peer
from acpmux.wire.showing import visible_json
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
    return str(scoped_id).partition(":")[0]


class Following(NamedTuple):
    """A client's place in one chat."""

    attached_at: int | None
    rejoin: Json | None
    """For an editor, the parameters of the `session/resume` that goes on from there."""
    prompts: list[tuple[Call, Json]]


class Forward:
    def __init__(self, machine: Machine, peer: Peer, editor: Editor, caller: Callable[[], Json]) -> None:
        self._machine = machine
        self._peer = peer
        self._editor = editor
        self._caller = caller
        self._lane: Lane | None = None
        self._named: Json | None = None
        self._calls: dict[RequestId, tuple[Call, Method[Any, Any], str]] = {}
        self._attached: dict[str, int] = {}
        """How far the client has got in each log."""
        self._sessions: set[str] = set()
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
        if method is methods.DETACH:
            self._attached.pop(chat_id, None)
        if method in (methods.ATTACH, methods.DETACH) and not self._machine.link:
            self._while_down(call, method, chat_id, params.get("since") or 0)
            return
        self._open()
        if method is methods.ATTACH and params.get("rejoin"):  # so that a cut before its answer loses no stream
            self._attached[chat_id] = params.get("since") or 0
        message: Json = {"jsonrpc": "2.0", **({} if call.id is None else {"id": call.id}), "method": method.name}
        if call.id is not None:
            self._calls[call.id] = call, method, chat_id
            call.on_done(lambda: self._withdraw(call))
        if method.name.startswith("_"):
            self._write(message | {"params": params})
            return
        if not self._bookmark.initialize:
            greeting = {"protocolVersion": acp.PROTOCOL_VERSION, "clientCapabilities": self._editor.capabilities}
            self._from_editor(self._bookmark.own_request("initialize", methods.INITIALIZE.name, greeting))
        self._sessions.add(chat_id)
        self._from_editor(message | {"params": params})

    def _while_down(self, call: Call, method: Method[Any, Any], chat_id: str, since: int) -> None:
        if method is methods.DETACH:
            call.answer({})
            return
        self._attached[chat_id] = since
        call.answer({"session": self._machine.mirror.chats[chat_id].summary(), "since": since})
        self._tell_link(up=False)

    def give_up(self, chat_id: str) -> Following:
        """What the client has of a chat that is no longer on this machine."""
        rejoin, prompts = self._bookmark.take(chat_id)
        self._sessions.discard(chat_id)
        calls = [(self._calls.pop(each["id"])[0], each["params"]) for each in prompts if each["id"] in self._calls]
        return Following(self._attached.pop(chat_id, None), rejoin and rejoin["params"], calls)

    def answered(self, message: Json) -> None:
        """The client's response to a request."""
        if _chat_in(message.get("id")) in self._sessions:
            self._from_editor(message)

    def _withdraw(self, call: Call) -> None:
        if call.id is not None and (sent := self._calls.get(call.id)) and sent[0] is call:
            del self._calls[call.id]
            cancel = {"jsonrpc": "2.0", "method": "$/cancel_request", "params": {"requestId": call.id}}
            (self._write if sent[1].name.startswith("_") else self._from_editor)(cancel)

    def _from_editor(self, message: Json) -> None:
        self._write(self._bookmark.from_editor(message))

    def _write(self, message: Json) -> None:
        if self._lane and self._machine.link:
            if (caller := self._caller()) != self._named:
                self._named = caller
                self._lane.write(framing.notification(methods.ACT_FOR.name, caller))
            self._lane.write(framing.dump(message) + b"\n")

    def _open(self) -> None:
        if self._lane or not (current := self._machine.link):
            return
        self._lane, self._named = current.open(dialing.LaneClient(self._take, self._lost)), None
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
            if method.name.startswith("_"):  # the bookmark sends the standard ones again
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
        self._told_down, name = not up, self._machine.name
        for chat_id in self._attached:
            self._peer.write(framing.notification("_acpmux/link", {"sessionId": chat_id, "machine": name, "up": up}))
        # To an editor a turn would seem to hang.
        for chat_id in {
            chat for _, method, chat in self._calls.values() if method is methods.SESSION_PROMPT and not up
        }:
            self._bookmark.interrupt(chat_id)
            content = {"type": "text", "text": f"\n\n[acpmux] The link to {name} is down. The turn goes on there.\n\n"}
            update = {"sessionUpdate": "agent_message_chunk", "content": content}
            self._peer.write(framing.notification("session/update", {"sessionId": chat_id, "update": update}))

    def _take(self, frames: list[tuple[bytes, Json]]) -> None:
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
        method, params = message["method"], message.get("params", {})
        if (key := _FOR_EDITORS.get(method)) and (chat_id := _chat_in(params[key])) in self._sessions:
            if "id" not in message:
                return self._bookmark.from_daemon(line, message)
            # By its id the answer finds its chat, so it must be this one's. Encoded again, it has no key twice.
            if method in _REQUESTS and _chat_in(message["id"]) == chat_id:
                return self._bookmark.from_daemon(framing.dump(message), message)
        if "id" in message:
            log.warning("%s asked a client for %s, and was refused", self._machine.name, visible(str(method)[:100]))
            return []
        return [line + b"\n"] if self._is_expected(method, params) else []

    def _is_expected(self, method: str, params: Json) -> bool:
        if method == "_acpmux/events" and params["sessionId"] in self._attached:
            self._attached[params["sessionId"]] = int(params["events"][-1]["seq"])
            return True
        if method == "_acpmux/removed":
            return self._attached.pop(params["sessionId"], None) is not None
        return method == "_acpmux/terminal_output" and any(each[1] is methods.TERMINAL for each in self._calls.values())

    def _take_response(self, message: Json) -> None:
        request_id = message["id"]
        frames = self._bookmark.from_daemon(b"", message)
        if str(request_id).startswith(_OWN):
            self._peer.write(b"".join(frame for frame in frames if frame.strip()))
        elif str(request_id).startswith(_REATTACH):
            if (
                "error" in message
                and self._attached.pop(chat_id := request_id.removeprefix(_REATTACH), None) is not None
            ):
                self._peer.write(framing.notification("_acpmux/removed", {"sessionId": chat_id}))
        elif sent := self._calls.get(request_id):
            call, method, chat_id = sent
            result = None if "error" in message else self._as_seen_here(message["result"])
            if result and method is methods.ATTACH:
                self._attached[chat_id] = int(result["since"])
            del self._calls[request_id]
            if result is None:
                call.fail(dialing.their_error(self._machine.name, message["error"]))
            else:
                call.answer(visible_json(result) if method.capability == TRANSCRIPT.capability else result)

    def _as_seen_here(self, result: Json) -> Json:
        """It calls itself `local`, and its word on a chat's parent counts only as far as the mirror took it."""
        name = self._machine.name
        paged = dig(result, "page", "session")
        for each in (result, result.get("session"), paged, *result.get("requests", ())):
            if isinstance(each, dict) and "machine" in each:
                each["machine"] = name
                if "spawnedBy" in each and (known := self._machine.mirror.chats.get(each["sessionId"])):
                    each.update(spawnedBy=known.last_seen["spawnedBy"], startedBy=known.last_seen["startedBy"])
        problems = (dig(agent, "problem") for agent in result.get("agents", ()))
        for error in (result.get("error"), dig(paged, "error"), *problems):
            if error:
                error["message"] = link.advice_for(name, error["message"])
        return result
