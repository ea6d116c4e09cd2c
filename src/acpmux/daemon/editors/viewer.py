"""A chat's log, as a standard ACP client sees it.

Responses to `session/load` and `session/prompt` are written from the same stream as the updates, which is what puts
all of a replay or a turn before its response, even for a client that lags.
"""

from __future__ import annotations

import asyncio

from acpmux.chats.attention import needs
from acpmux.chats.chat import Chat, in_progress, not_found
from acpmux.chats.feed import Subscription
from acpmux.chats.prompts import queue
from acpmux.daemon.editors import shapes
from acpmux.daemon.editors.asking import EditorRequests
from acpmux.daemon.editors.escaping import BREAKS, CHUNKS
from acpmux.daemon.editors.output import Output
from acpmux.daemon.editors.shapes import inert
from acpmux.store.log import Event
from acpmux.wire import acp
from acpmux.wire.editor_resume import TEXT, extended, with_text
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json, dig
from acpmux.wire.peer import Call, Peer


class Editor:
    """The standard ACP side of one connection: what the client can do, and the chats that it has open."""

    def __init__(self, peer: Peer) -> None:
        self.peer = peer
        self.capabilities: Json = {}
        self.viewers: dict[str, Viewer] = {}

    def answered(self, message: Json) -> None:
        """Give the client's response to the chat whose request it answers."""
        chat_id, _, request_id = str(message.get("id")).partition(":")
        if viewer := self.viewers.get(chat_id):
            viewer.asking.take_answer(request_id, message)

    def close(self) -> None:
        for viewer in self.viewers.values():
            viewer.unfollow()


class Viewer:
    """Shows one chat to one editor. It follows the chat's feed, and answers the editor's calls in step with it."""

    def __init__(self, editor: Editor, chat: Chat, *, is_person: bool) -> None:
        self._editor = editor
        self.chat = chat
        self._is_person = is_person
        self.output = Output(editor, chat)
        self.asking = EditorRequests(editor, chat, self.output, is_person=is_person)
        self._loading: Call | None = None
        """The `session/load` that waits for the end of its replay."""
        self._settings: Json = {}
        self.prompts: dict[str, list[Call]] = {}
        """The `session/prompt` calls that wait for their turn to end, by prompt id."""
        self.subscription: Subscription | None = None
        editor.viewers[chat.id] = self

    def follow(self, since: int) -> int:
        """Show every event after `since`. Returns that number, or the log's last if `since` is past the end."""
        self.unfollow()
        if self._loading:
            self._loading.fail(AcpmuxError("request.cancelled", "A newer request for this session replaced it."))
        self._loading = None
        self.subscription = Subscription(self.chat.feed, since, self, self._editor.peer)
        if self._is_person:
            needs.watch(self.chat, self.subscription)
        since = self.subscription.cursor
        self.output.begin_after(since)
        for prompt_id in list(self.prompts):
            self.answer_if_ended(prompt_id)
        return since

    def unfollow(self) -> None:
        if self.subscription:
            self.subscription.cancel()
        self.output.stop()

    def replay_for(self, call: Call, since: int) -> None:
        """Replay the log after `since`, and answer `call` at its present end, before any later event is shown."""
        since = self.follow(since)
        if since == self.chat.feed.last_seq:
            self.greet(call, since)
        else:
            self.output.take_up(call)
            self._loading = call
            self.output.replay_end = self.chat.feed.last_seq

    def greet(self, call: Call, seq: int, more: Json | None = None) -> None:
        """Answer a new, load or resume that has reached event `seq`, and then show what waits for the person."""
        self.output.take_up(call)
        self._greet(call, seq, more)

    def _greet(self, call: Call, seq: int, more: Json | None = None) -> None:
        self.output.flush()
        self._settings = shapes.session_state(self.chat, self._editor.capabilities)
        call.answer(self._settings | (more or {}) | {"_meta": {"acpmux": self.output.mark(seq)}})
        commands = self.chat.offer.data.get("commands")
        if seq and commands:
            self.output.update({"sessionUpdate": "available_commands_update", "availableCommands": inert(commands)})
        self.asking.catch_up(seq, is_new_tab=True)
        self.output.flush()

    def rejoin(self, call: Call, seq: int, asked: list[str], links: list[str]) -> None:
        """Resume for a client that lost its connection but not its screen, so that nothing is shown twice."""
        self.asking.take_seen(asked, links)
        self.output.take_up(call)
        if dig(call.params, "_meta", TEXT, "interrupted"):
            self.output.end_after_aside()
        call.answer({"_meta": {"acpmux": self.output.mark(seq)}})
        self.asking.catch_up(seq, is_new_tab=False)
        self.output.flush()

    def give_up(self) -> tuple[Json | None, list[tuple[Call, Json]]]:
        """Stop showing a chat that has moved away.

        Returns the parameters of a `session/resume` that goes on from here, and the prompts that still wait for an
        answer.
        """
        self.unfollow()
        del self._editor.viewers[self.chat.id]
        if self._loading:
            self._loading.fail(in_progress(self.chat.name))
        waiting = [(call, prompt_id) for prompt_id, calls in self.prompts.items() for call in calls if not call.done]
        prompts = [
            (call, extended({"params": call.params}, promptId=prompt_id)["params"]) for call, prompt_id in waiting
        ]
        if self._loading or not self.subscription:
            return None, prompts
        extension = {"since": self.subscription.cursor, "rejoin": self.asking.seen()}
        resume = {"sessionId": self.chat.id, "cwd": "/", "_meta": {"acpmux": extension}}
        return with_text(resume, {"origin": self.output.origin}), prompts

    def answer_if_ended(self, prompt_id: str) -> None:
        """Answer a prompt that was sent again, if the stream has already passed its end."""
        seen = self.chat.rows.prompts.get(prompt_id)
        stream = self.subscription
        if stream and seen and seen.last_seq and seen.last_seq <= stream.cursor:
            for call in self.prompts.pop(prompt_id):
                _answer_prompt(call, self.chat.rows.log.get(seen.last_seq), self.output.mark(stream.cursor))

    def deliver(self, events: list[Event]) -> None:
        for event in events:
            if event.kind in CHUNKS:
                self.output.show_chunk(event)
            else:
                if event.kind in BREAKS:
                    self.output.break_at(event)
                self._show(event, live=event.seq > self.output.replay_end)
            self.output.seq = event.seq
            if event.seq == self.output.replay_end and self._loading:
                call = self._loading
                self._loading = None
                self._greet(call, event.seq)
        self.output.flush()
        self.output.watch_quiet()

    def chat_removed(self) -> None:
        del self._editor.viewers[self.chat.id]
        self.asking.close_all()
        self.output.flush()
        for call in filter(None, [self._loading, *(call for calls in self.prompts.values() for call in calls)]):
            call.fail(not_found(self.chat.id))

    def _show(self, event: Event, *, live: bool) -> None:
        """Show an event that is not a chunk. `live` is False during a replay."""
        match event.kind:
            case "turn_started" if event.data.get("own"):
                self.output.tell("info", "The agent went on by itself.", event.seq, live=live)
            case "turn_started" | "steered" if not (live and event.data["promptId"] in self.prompts):
                prompt = shapes.inert_prompt(event.data)
                for number, block in enumerate(prompt, 1):
                    update = {"sessionUpdate": "user_message_chunk", "content": block}
                    self.output.update(update, event.seq, more=number < len(prompt))
            case "turn_ended" | "prompt_removed":
                self._end_prompt(event.data["promptId"], event, live=live)
            case "note":
                self.output.tell("warning", event.data["message"], event.seq, live=live)
            case "status_changed" if live and event.data["status"] in ("failed", "closed"):
                asyncio.get_running_loop().call_soon(self.drop_stuck_prompts)
            case "request_opened" if live:
                self.asking.opened(event.seq)
            case "request_closed":
                self.asking.closed(event.data["requestId"])
            case "agent_notification" if live and event.data["method"] == "elicitation/complete":
                self.asking.completed(event.data.get("params"))
            case "setting_changed" | "current_mode_update" | "config_option_update" | "agent_started":
                if live:
                    self._show_settings()
            case kind if kind in acp.UPDATES and self.output.takes(kind, live=live):
                params = shapes.inert_update(event.frame["params"])
                if acp.is_whole(params["update"]):  # a strict client may drop the connection over one that is not
                    self.output.update(params["update"], event.seq, params)

    def _show_settings(self) -> None:
        """Tell the editor of the mode and options, if they differ from what it was last told."""
        before = self._settings
        now = shapes.session_state(self.chat, self._editor.capabilities)
        self._settings = now
        mode = dig(now, "modes", "currentModeId")
        if mode and mode != dig(before, "modes", "currentModeId"):
            self.output.update({"sessionUpdate": "current_mode_update", "currentModeId": mode})
        if now["configOptions"] != before.get("configOptions"):
            self.output.update({"sessionUpdate": "config_option_update", "configOptions": now["configOptions"]})

    def _end_prompt(self, prompt_id: str, event: Event, *, live: bool) -> None:
        calls = [call for call in self.prompts.pop(prompt_id, []) if not call.done]
        if event.kind == "turn_ended" and event.data["error"] and not calls:
            self.output.tell("error", event.data["error"]["message"], event.seq, live=live)
        with self._editor.peer.at_once():
            self.output.flush()
            for call in calls:
                _answer_prompt(call, event, self.output.mark(event.seq))

    def drop_stuck_prompts(self) -> None:
        """Take this editor's prompts out of a queue that is paused.

        An editor cannot see the queue. The person would send the prompt again, and it would then run twice.
        """
        if not self.chat.state.paused:
            return
        for queued in self.chat.state.queue:
            if calls := [call for call in self.prompts.get(queued.prompt_id, []) if not call.done]:
                self._drop(queued.prompt_id, calls)

    def _drop(self, prompt_id: str, calls: list[Call]) -> None:
        """Remove a prompt from the queue, and only then fail its calls with the chat's failure.

        If the chat has not failed, the event of the removal answers the calls.
        """
        if failure := self.chat.state.failure:
            del self.prompts[prompt_id]
        try:
            queue.remove(self.chat, prompt_id)
        except AcpmuxError:
            self.prompts[prompt_id] = calls
            return
        if failure:
            for call in calls:
                call.fail(shapes.failure(dict(failure)))


def _answer_prompt(call: Call, ending: Event, mark: Json) -> None:
    """Answer a `session/prompt` from the last event of its prompt: `turn_ended`, `prompt_removed` or `steered`."""
    error = ending.data.get("error") if ending.kind == "turn_ended" or ending.kind == "steered" else None
    if error:
        call.fail(shapes.failure(dict(error), **mark))
    else:
        reason = ending.data["stopReason"] if ending.kind == "turn_ended" else "cancelled"
        reason = reason if reason in acp.STOP_REASONS else "end_turn"
        call.answer({"stopReason": reason, "_meta": {"acpmux": mark}})
