"""Turns each line of an agent's output into part of a change."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

import msgspec

from acpmux.agents import catalog
from acpmux.agents.offer import AgentCapabilities, Value
from acpmux.agents.reports import activity, faults, quota
from acpmux.chats import labels, own_settings
from acpmux.chats import turn_events as on
from acpmux.chats.change import Change, rpc_id
from acpmux.chats.chat import Chat
from acpmux.chats.process import model_retries, own_turns, real_session
from acpmux.chats.process.hidden_failures import HiddenFailures
from acpmux.chats.process.tool_calls import OpenToolCalls
from acpmux.chats.prompts import steering
from acpmux.chats.requests import cursor_requests, denials, open_requests
from acpmux.chats.requests.judgements import Judgements
from acpmux.store.config import ConfigFile
from acpmux.wire import acp, chunk, framing
from acpmux.wire.errors import AcpmuxError, invalid, unknown_method
from acpmux.wire.framing import BadFrame, Json, RequestId, dig
from acpmux.wire.text import block_text

_NOISE_CHARS = 2000
_NOISE_LINES = 10
_STREAMED = ("agent_message_chunk", "agent_thought_chunk")
_NOT_THE_REPLY = re.compile(rb'"sessionUpdate"\s*:\s*"(?!agent_message_chunk")\w+"|"method"\s*:\s*"_')
"""Matches the start of a frame that is no part of the reply: another kind of update, or an extension's method."""


def _is_raw_error(change: Change, kind: str, update: Json) -> bool:
    """Whether this is the provider's JSON error, which Codex sends as reply text after it has flagged a failure."""
    turn = change.state.turn
    if kind != "agent_message_chunk" or not turn or not turn.flagged:
        return False
    return faults.has_error_body(block_text(update.get("content")))


class Intake:
    """Reads the output of one agent process: it logs each frame, and tells the turn machine what the frame means."""

    def __init__(self, chat: Chat, config: ConfigFile) -> None:
        self._chat = chat
        self._config = config
        self._error_text = ""
        self._warned_in: str | None = None
        self.is_asked = False
        """The daemon waits for the response to a call, such as a change of mode, which some agents comment on."""
        self.pushed: dict[str, Value] = {}
        """The settings that the daemon is just now asking the agent to take."""
        self.judgements = Judgements()
        self.hidden_failures = HiddenFailures(chat, config)
        self.tool_calls = OpenToolCalls()
        self.noise: list[str] = []
        """The last lines that were not ACP. They are shown if the agent never becomes ready."""
        self.responses: list[Json] = []
        """Responses to the daemon's own calls, for the link to hand out after the commit."""

    def take(self, change: Change, line: bytes) -> None:
        """Add one line of output to the change."""
        # Chunks of plain text are nearly all of the output, so they take a short cut.
        state = change.state
        plain = chunk.read(line) if state.serving else None
        if plain and plain.update.content.text.startswith(activity.COPILOT_TIMER):
            plain = None
        if plain and plain.session_id == change.record.agent_session and not (state.turn and state.turn.flagged):
            self._see_output(change)
            change.log(plain.update.session_update, None, line)
            change.touch()
            return
        try:
            message = framing.parse(line)
        except BadFrame as error:
            self._bad_frame(change, line, error)
            return
        method = message.get("method")
        request_id = message.get("id")
        if request_id is None and isinstance(method, str):
            self._notification(change, method, message, line)
        elif not isinstance(request_id, RequestId):
            self._skip(change, line)
        elif isinstance(method, str):
            change.log("agent_request", message, line)
            self._request(change, request_id, method, message.get("params") or {})
        elif "result" in message or "error" in message:
            change.log("agent_response", message, line)
            self._response(change, message)
        else:
            self._skip(change, line)

    def _see_output(self, change: Change) -> None:
        """Count output as a sign of work, unless the idle agent only comments on a call of the daemon's."""
        if change.state.turn or not self.is_asked:
            own_turns.see_output(change)

    def _see_signs(self, change: Change, signs: list[activity.Sign]) -> None:
        """Act on signs of the agent's own work. If they end a turn, close that turn's tool calls."""
        if not signs:
            return
        first = len(change.events)
        own_turns.see_signs(change, signs, (change.offer or self._chat.offer).data.get("quotaResetsAt"))
        for event in change.events[first:]:
            if event.kind == "turn_ended":
                self.tool_calls.see(event)

    def _skip(self, change: Change, line: bytes) -> None:
        """Log a line that is not ACP, with its secrets taken out."""
        text = faults.without_secrets(line.decode(errors="replace"), change.record.mcp_servers)[:_NOISE_CHARS]
        change.log("agent_noise", {"text": text})
        if text.strip():
            self.noise = [*self.noise[1 - _NOISE_LINES :], text]

    def _bad_frame(self, change: Change, line: bytes, error: BadFrame) -> None:
        """Handle a line that is no JSON-RPC message, or is past a limit. Whoever waits for it gets an error."""
        if not error.reason.startswith("limit."):
            self._skip(change, line)
            start = line.find(b'{"jsonrpc"', 1)
            if start > 0:
                self._frame_after_noise(change, line[start:])
            elif line.startswith(b'{"jsonrpc"'):
                self._warn_of_noise(change, "sent a frame that is not valid JSON")
            return
        change.note(error.reason, f"{error.message} It came from {change.record.agent}, and was skipped.")
        if error.request_id is not None and error.is_request:
            change.tell_agent(framing.refusal(error.request_id, error))
        elif error.request_id is not None:
            self._response(change, {"id": error.request_id, "error": error.to_wire()})
        elif not _NOT_THE_REPLY.search(error.head):
            lost = f"Part of the reply of {change.record.agent} is lost."
            message = f"{lost} {error.message} Ask for it in smaller parts."
            change.apply(on.TurnSpoiled(AcpmuxError(error.reason, message).summary()))

    def _frame_after_noise(self, change: Change, line: bytes) -> None:
        """Handle a frame that follows other text on its line.

        It may be a debug line's copy of a frame that also comes by itself. So only a response is taken, since that
        cannot count twice.
        """
        with suppress(BadFrame):
            message = framing.parse(line)
            if "method" not in message and str(message.get("id")).startswith(("turn-", "call-", steering.RPC_PREFIX)):
                self.take(change, line)
            else:
                self._warn_of_noise(change, "printed other text before a frame, on the same line")

    def _warn_of_noise(self, change: Change, what: str) -> None:
        """Tell the person that lines are skipped, at most once in a turn."""
        turn_id = change.state.turn.prompt_id if change.state.turn else ""
        if turn_id != self._warned_in:
            self._warned_in = turn_id
            change.note(
                "agent.noise", f"{change.record.agent} {what}. Such lines are skipped, and kept in `acpmux log`."
            )

    def _notification(self, change: Change, method: str, message: Json, line: bytes) -> None:
        params = message.get("params")
        if self._follow(change, params) and method != "session/update":
            return  # not logged, since it comes at each turn, and a note tells of any change
        kind = dig(params, "update", "sessionUpdate") if method == "session/update" else None
        if type(kind) is str and kind in acp.UPDATES and isinstance(params, dict):
            serving = change.state.serving
            if not serving and kind in acp.HISTORY_UPDATES and change.record.agent_has_memory:
                return  # a starting agent replays its history, which the log already has
            # A subagent's updates carry another id, and a starting agent's come before we know its own.
            if not serving or params.get("sessionId") == change.record.agent_session:
                if kind in own_turns.OUTPUT:
                    self._see_output(change)
                # The turn's error says the same in plain words, so a raw one is kept only for `acpmux log`.
                is_raw_error = _is_raw_error(change, kind, params["update"])
                change.log("agent_notification" if is_raw_error else kind, message, line)
                self._update(change, kind, params["update"])
                self._see_signs(change, activity.in_update(params["update"], change.now))
                return
        if method == activity.CLAUDE_MESSAGE and (signs := activity.Claude.in_message(dig(params, "message"))):
            self._see_signs(change, signs)
            return  # not logged, since it only repeats the reply and the status
        change.log("agent_notification", message, line)
        if method == quota.UPDATE and quota.has_meters(params):
            # Store the time, since an agent does not repeat it when the same limit refuses a later turn.
            offer = change.offer or self._chat.offer
            resets_at = quota.reset_in_update(params)
            if resets_at != offer.data.get("quotaResetsAt"):
                change.offer = AgentCapabilities(offer.data | {"quotaResetsAt": resets_at})
        elif method == "$/cancel_request":
            for request in change.state.requests:
                if request.agent_id == dig(params, "requestId"):
                    change.apply(on.RequestDecided(request, None, "agent"))

    def _follow(self, change: Change, params: Any) -> bool:
        """Note which session or folder the agent really works in. Return whether the notification said so."""
        if not change.state.serving or dig(params, "sessionId") != change.record.agent_session:
            return False
        spec = catalog.specs(self._config.last_good()).get(change.record.agent)
        return spec is not None and real_session.follow(self._chat.db.connection, change, spec, params)

    def _update(self, change: Change, kind: acp.UpdateKind, update: Json) -> None:
        """Act on a `session/update` that has just been logged."""
        turn = change.state.turn
        if kind in acp.HISTORY_UPDATES:
            change.touch()
        if kind in _STREAMED:
            if turn and turn.flagged:
                self._error_text = block_text(update.get("content"))
        elif kind in OpenToolCalls.KINDS:
            self.tool_calls.see(change.events[-1])
        elif kind == "session_info_update":
            title = update.get("title")
            if isinstance(title, str):
                change.update(title=labels.title(self._chat, title))
            model_retries.see_update(self._chat, change, update)
            if faults.flags_model_error(update):
                self._error_text = ""
                change.apply(on.ErrorFlagged())
        elif kind in acp.SETTING_UPDATES or kind == "available_commands_update":
            self._absorb_settings(change, update)

    def _absorb_settings(self, change: Change, source: Json) -> None:
        spec = catalog.specs(self._config.last_good()).get(change.record.agent)
        own_settings.absorb(self._chat, change, spec, source, self.pushed)

    def _request(self, change: Change, request_id: RequestId, method: str, params: Json) -> None:
        """Open a permission request or a question. Any other request of the agent's is refused."""
        try:
            acp_method, params = cursor_requests.as_acp(method, params)
            if acp_method == "session/request_permission":
                shown = open_requests.read_permission(params, self.tool_calls)
            elif acp_method == "elicitation/create":
                shown = open_requests.read_question(params)
            else:
                error = unknown_method(method)
                change.tell_agent(framing.refusal(request_id, error))
                return
        except (msgspec.ValidationError, UnicodeError) as problem:
            change.note("agent.bad_request", f"{change.record.agent} sent a wrong {method}: {problem}.")
            change.tell_agent(framing.refusal(request_id, invalid(str(problem))))
        else:
            config = self._config.last_good()
            open_requests.open_request(self._chat, change, config, request_id, method, shown, self.judgements)

    def _failure(self, change: Change, response: Json, *, flagged: bool) -> AcpmuxError | None:
        """The error that a prompt's response stands for, if any. Not all agents report one as a JSON-RPC error."""
        if response.get("error") is not None:
            said = response["error"]
        elif flagged:
            said = {"message": self._error_text}
        elif dig(response, "result", "stopReason") == "error":
            said = {"message": "the model failed"}
        elif self.hidden_failures.error:
            said = self.hidden_failures.error
        else:
            return None
        resets_at = (change.offer or self._chat.offer).data.get("quotaResetsAt")
        return faults.from_error(change.record.agent, said, change.record.mcp_servers, resets_at)

    def _response(self, change: Change, message: Json) -> None:
        """Act on a response: to a steering prompt, to a call of the daemon's, or to the prompt of the running turn."""
        turn = change.state.turn
        if str(message["id"]).startswith(steering.RPC_PREFIX):
            steering.take_answer(self._chat, change, message)
            return
        if str(message["id"]).startswith(own_settings.UNDO_PREFIX):
            own_settings.take_undo_answer(self._chat, change, message)
            return
        if not turn or turn.own or message["id"] != rpc_id(turn.prompt_id):
            result = message.get("result")
            if isinstance(result, dict):
                self._absorb_settings(change, result)
            self.responses.append(message)
            return
        error = self._failure(change, message, flagged=turn.flagged)
        reason = dig(message, "result", "stopReason")
        first = len(change.events)
        reason = reason if isinstance(reason, str) else "end_turn"
        answer = on.TurnAnswered(reason, error.summary() if error else None, change.now)
        if denials.follow_up(change, self._chat.rows.log, answer):
            return
        change.apply(answer)
        self.tool_calls.see(change.events[first])
