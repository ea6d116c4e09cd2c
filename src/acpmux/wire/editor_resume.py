"""An editor's place in its chats, so that a lost connection to a daemon can be made again unnoticed. It does no I/O."""

from __future__ import annotations

import os

from acpmux.wire import framing
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json, dig

_PROMPT, _LOAD, _RESUME = "session/prompt", "session/load", "session/resume"
_RETRY_KEYS = {_PROMPT: "promptId", "session/new": "key"}
"""For each of these methods, the id that lets a request be sent to the next daemon too, and still take effect once."""
TEXT = "acpmux.text"
"""The key in `_meta` that says how much of a message the editor has."""


def extended(message: Json, **extension: object) -> Json:
    if not isinstance(params := message.get("params"), dict):
        return message  # the daemon will refuse such a message
    meta = params["_meta"] if isinstance(params.get("_meta"), dict) else {}
    own = meta["acpmux"] if isinstance(meta.get("acpmux"), dict) else {}
    return message | {"params": params | {"_meta": meta | {"acpmux": own | extension}}}


def with_text(params: Json, text: Json | None) -> Json:
    return params | {"_meta": params["_meta"] | {TEXT: text}} if text else params


def is_request(message: Json) -> bool:
    return isinstance(message.get("method"), str) and type(message.get("id")) in (int, str)


def _chat_of(message: Json) -> str:
    return str(dig(message, "params", "sessionId"))


def _has_prompt(messages: list[Json], chat: str) -> bool:
    return any(each["method"] == _PROMPT and _chat_of(each) == chat for each in messages)


def _of_chat(chat: str, ids: set[str]) -> set[str]:
    return {each for each in ids if each.startswith(f"{chat}:")}


class Bookmark:
    """What the next daemon must be told: how far the editor got in each chat, and what this one may not have read."""

    def __init__(self, own: str) -> None:
        """`own` is the prefix of the ids of requests that the bookmark's user makes, whose responses the editor must
        not see."""
        self._own = own
        self.initialize: Json | None = None
        self._journal: list[Json] = []
        """The frames that may have to be sent again, in order: unanswered requests, and others until a later one is
        answered."""
        self._cursors: dict[str, int] = {}
        self._texts: dict[str, Json] = {}
        self._replaying: set[str] = set()
        self._asked: set[str] = set()
        self._links: set[str] = set()
        self._unfinished: list[bytes] = []

    def own_request(self, name: str, method: str, params: object) -> Json:
        return {"jsonrpc": "2.0", "id": self._own + name, "method": method, "params": params}

    def unanswered(self) -> list[Json]:
        return list(filter(is_request, self._journal))

    def interrupt(self, chat: str) -> None:
        """Note that the bookmark's user has put words of its own into the message that the editor is showing."""
        self._texts[chat] = self._texts.get(chat, {}) | {"interrupted": True}

    def _reach(self, chat: str, mark: Json) -> None:
        self._cursors[chat] = mark["seq"]
        if "origin" in mark:
            self._texts[chat] = {"origin": mark["origin"]}
        elif self._texts:
            self._texts.pop(chat, None)

    def from_editor(self, message: Json) -> Json:
        """Note a frame from the editor, and return the frame to send to the daemon."""
        method = message.get("method")
        if is_request(message):
            if method == "initialize":
                self.initialize = message
            elif method == _LOAD:
                self._replaying.discard(_chat_of(message))
            elif isinstance(rejoin := dig(message, "params", "_meta", "acpmux", "rejoin"), dict):
                # Another bookmark, nearer the editor, says what it has seen.
                self._asked.update(map(str, rejoin.get("requests") or ()))
                self._links.update(map(str, rejoin.get("links") or ()))
            elif (key := _RETRY_KEYS.get(str(method))) and not dig(message, "params", "_meta", "acpmux", key):
                message = extended(message, **{key: os.urandom(8).hex()})
            self._journal.append(message)
        elif method is None and isinstance(message.get("id"), str) and ("result" in message or "error" in message):
            self._asked.discard(message["id"])
            self._journal.append(message)
        elif method in ("session/cancel", "$/cancel_request") and "id" not in message:
            self._journal.append(message)
        return message

    def from_daemon(self, line: bytes, message: Json) -> list[bytes]:
        """Note a frame from the daemon, and return the frames to pass to the editor."""
        method, params = message.get("method"), message.get("params", {})
        if method is None:
            return self._note_response(message, line + b"\n")
        if "id" in message:
            self._asked.add(message["id"])
            if link := params.get("elicitationId"):
                self._links.add(link)
        elif method == "elicitation/complete":
            self._links.discard(params["elicitationId"])
        elif method == "$/cancel_request":
            if params["requestId"] not in self._asked:
                return []
            self._asked.remove(params["requestId"])
        elif mark := dig(params, "_meta", "acpmux"):
            # A cursor cannot point into an event, so an event that takes several frames is shown whole or not at all.
            self._unfinished.append(line + b"\n")
            if mark.get("more"):
                return []
            self._reach(params["sessionId"], mark)
            if mark.get("replay"):
                self._replaying.add(params["sessionId"])
            whole, self._unfinished = self._unfinished, []
            return whole
        return [line + b"\n"]

    def _note_response(self, message: Json, frame: bytes) -> list[bytes]:
        places = (n for n, each in enumerate(self._journal) if is_request(each) and each["id"] == message["id"])
        if (place := next(places, None)) is None:
            return [frame]
        request = self._journal[place]
        self._journal[: place + 1] = filter(is_request, self._journal[:place])
        chat = dig(message, "result", "sessionId") or _chat_of(request)
        mark = dig(message, "result", "_meta", "acpmux") or dig(message, "error", "data")
        if dig(mark, "seq") is not None:
            self._reach(chat, mark)
        if not str(message["id"]).startswith(self._own):
            return [frame]
        if dig(mark, "reason") != "chat.not_found":
            return []
        self._cursors.pop(chat, None)
        self._asked -= (gone := _of_chat(chat, self._asked))
        return [framing.notification("$/cancel_request", {"requestId": each}) for each in gone]

    def start_over(self, lost: AcpmuxError) -> tuple[list[Json], list[bytes]]:
        """What to send to a new daemon, and refusals for the requests that are not safe to repeat."""
        first: list[Json] = []
        openings, answers, refusals = [], [], []
        if self.initialize and self.initialize not in self._journal:
            first.append(self.own_request("initialize", "initialize", self.initialize.get("params")))
        for message in self._journal:
            method = message.get("method")
            if method is None:
                answers.append(message)
            elif method.startswith("_"):
                refusals.append(framing.refusal(message["id"], lost))
            elif method in (_LOAD, _RESUME):
                openings.append(message)
            elif method == "$/cancel_request":
                if dig(message, "params", "requestId") in [each.get("id") for each in first + openings]:
                    answers.append(message)
            elif is_request(message) or _has_prompt(first, _chat_of(message)):
                # A cancel is sent again only behind a prompt of ours. Alone, it could hit a later turn.
                first.append(message)
        openings = [each for each in openings if not str(each["id"]).startswith(self._own)]
        answered = {each["id"] for each in answers if "method" not in each}
        loading = {_chat_of(each) for each in openings if each["method"] == _LOAD}
        rejoins = [self._rejoin(chat, answered) for chat in self._cursors if chat not in loading]
        self._journal, self._unfinished = [*first, *rejoins, *openings, *answers], []
        return [self._repeated(each) for each in self._journal], refusals

    def _is_own(self, message: Json, chat: str) -> bool:
        return message.get("id") == self._own + chat

    def take(self, chat: str) -> tuple[Json | None, list[Json]]:
        """Forget a chat. Returns the request that follows it on from another daemon, and its unanswered prompts."""
        rejoin = self._rejoin(chat, set()) if chat in self._cursors else None
        prompts = [each for each in self.unanswered() if _has_prompt([each], chat)]
        self._journal = [each for each in self._journal if each not in prompts and not self._is_own(each, chat)]
        self._cursors.pop(chat, None)
        self._asked -= _of_chat(chat, self._asked)
        return rejoin, prompts

    def _rejoin(self, chat: str, answered: set[str]) -> Json:
        seen = {"requests": list(_of_chat(chat, self._asked | answered)), "links": list(_of_chat(chat, self._links))}
        resume = self.own_request(chat, _RESUME, {"sessionId": chat, "cwd": "/"})
        return self._from_cursor(extended(resume, rejoin=seen), chat)

    def _from_cursor(self, message: Json, chat: str) -> Json:
        message = extended(message, since=self._cursors[chat])
        return message | {"params": with_text(message["params"], self._texts.get(chat))}

    def _repeated(self, message: Json) -> Json:
        chat = _chat_of(message)
        if message.get("method") == _PROMPT and chat in self._cursors:
            # Every prompt must be known as ours before the log flows, or its turn could pass as another client's.
            return extended(message, hold=True)
        if message.get("method") == _LOAD and chat in self._replaying:
            return self._from_cursor(message, chat)
        return message
