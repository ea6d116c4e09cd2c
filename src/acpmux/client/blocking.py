"""The blocking client. Results are the dictionaries of `acpmux.wire.results`, and failures are AcpmuxError."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from acpmux.client.attention import AttentionCalls
from acpmux.client.calls import Path, Prompt, where
from acpmux.client.channel import Disconnected, deadline_in, remaining
from acpmux.client.doctor import DoctorCalls
from acpmux.client.folders import FolderCalls
from acpmux.client.lineage import LineageCalls
from acpmux.client.machines import MachineCalls
from acpmux.client.mail import MailCalls
from acpmux.client.stream import EventStream
from acpmux.client.turn import Sent, unwatched, watching
from acpmux.client.web import WebCalls
from acpmux.wire import link

if TYPE_CHECKING:
    from acpmux.wire import results
    from acpmux.wire.methods import environment as environment_methods


class Client(LineageCalls, AttentionCalls, DoctorCalls, FolderCalls, MachineCalls, MailCalls, WebCalls):
    """For one thread at a time. A `chat` is a name, MACHINE/NAME, an id or its prefix, or "@" inside a chat."""

    def new(
        self,
        *,
        agent: str | None = None,
        model: str | None = None,
        name: str | None = None,
        cwd: Path | None = None,
        machine: str | None = None,
        policy: results.Policy | None = None,
        tags: Mapping[str, str] | None = None,
        worktree: bool = False,
        sandbox: bool = False,
        key: str | None = None,
        timeout: float | None = None,
    ) -> results.ChatDetail:
        """Start a chat, and return when its agent is ready.

        On this machine it gets this process's variables. `cwd` defaults to the current folder.
        On another `machine` it is a path there, and defaults to a scratch folder.
        A `key` that made a chat before gives that chat. After a `timeout` the agent goes on starting.
        """
        chosen = {"agent": agent, "model": model, "name": name, "policy": policy, "tags": dict(tags or {})}
        chosen |= where(machine, (cwd or ".") if link.is_local(machine) else cwd)
        params = {"worktree": worktree, "key": os.urandom(12).hex() if key is None else key, **chosen}
        params |= {"sandbox": True} if sandbox else {}  # an older daemon refuses the key
        return cast("results.ChatDetail", self.call("_acpmux/new", params, repeatable=True, timeout=timeout))

    def submit(
        self, chat: str, prompt: Prompt, *, prompt_id: str | None = None, timeout: float | None = None
    ) -> results.Accepted:
        """Queue a prompt, and return once it is on disk. A `prompt_id` runs once, however often it is sent."""
        return cast("results.Accepted", self._prompt("send", chat, prompt, prompt_id, timeout))

    def send(
        self,
        chat: str,
        prompt: Prompt,
        *,
        prompt_id: str | None = None,
        timeout: float | None = None,
        on_event: Callable[[results.Event], None] | None = None,
    ) -> Sent:
        """Queue a prompt and wait for its reply. `on_event` gets each event of its turn."""
        deadline = deadline_in(timeout)
        accepted = self.submit(chat, prompt, prompt_id=prompt_id, timeout=timeout)
        if sent := unwatched(accepted):
            return sent
        with watching(self, accepted, deadline) as (stream, watch):
            while events := stream.read(remaining(deadline)):
                for event in events:
                    if on_event and watch.started:
                        on_event(event)
                    if sent := watch.see(event):
                        return sent
                if remaining(deadline) == 0:
                    break
            raise watch.timeout()

    def attach(self, chat: str, *, since: int | None = None, tail: int = 0) -> EventStream:
        """The chat's events after number `since`, or else from its last `tail` events on."""
        return EventStream(self._open, chat, since, tail, rejoin=False, by_agent=self._dialer.in_chat)

    def follow(self, accepted: results.Accepted) -> EventStream:
        """The chat's events from a submitted prompt on. If its machine is unreachable, they come when it is back."""
        chat, since, by_agent = accepted["sessionId"], accepted["seq"] - 1, self._dialer.in_chat
        return EventStream(self._open, chat, since, 0, rejoin=True, deadline=self.deadline, by_agent=by_agent)

    def wait(self, *chats: str, tags: Mapping[str, str] | None = None, timeout: float | None = None) -> results.Waited:
        """Wait until each chat has no turn and an empty queue, or one needs the person. No chats means all."""
        deadline = deadline_in(timeout)
        while True:
            try:
                params = {"sessionIds": chats, "tags": dict(tags or {}), "timeout": remaining(deadline)}
                return cast("results.Waited", self._once("wait", **params))
            except Disconnected:
                continue

    def chats(self, *, tags: Mapping[str, str] | None = None) -> list[results.Chat]:
        """Every chat that has these tags, oldest first."""
        return cast("list[results.Chat]", self._repeat("list", tags=dict(tags or {}))["sessions"])

    def info(self, chat: str) -> results.ChatDetail:
        """One chat, with its agent's settings."""
        return cast("results.ChatDetail", self._repeat("info", sessionId=chat))

    def history(self, chat: str, *, limit: int | None = None) -> list[results.Turn]:
        """The latest `limit` turns, oldest first."""
        return cast("list[results.Turn]", self._repeat("history", sessionId=chat, limit=limit)["turns"])

    def pending(self, chat: str | None = None) -> list[results.Request]:
        """Open permission requests and questions, of one chat or of all."""
        return cast("list[results.Request]", self._repeat("pending", sessionId=chat)["requests"])

    def allow(
        self, chat: str, request: str | None = None, *, always: bool = False, option: str | None = None
    ) -> results.Decision:
        """Allow a permission request. `request` is needed when several are open. `option` is an `optionId` of it."""
        return self._decide("allow", option, sessionId=chat, requestId=request, always=always)

    def deny(self, chat: str, request: str | None = None, *, option: str | None = None) -> results.Decision:
        """Deny a permission request, or decline a question."""
        return self._decide("deny", option, sessionId=chat, requestId=request)

    def _decide(self, name: str, option: str | None, /, **params: Any) -> results.Decision:
        chosen = {} if option is None else {"optionId": option}  # an older daemon refuses the key
        return cast("results.Decision", self._once(name, **params, **chosen))

    def answer(self, chat: str, content: Mapping[str, Any], request: str | None = None) -> results.Decision:
        """Answer a question with a value for each field of its form."""
        return cast("results.Decision", self._once("answer", sessionId=chat, requestId=request, content=dict(content)))

    def cancel(self, chat: str) -> results.Chat:
        """Cancel the running turn, and return when it has ended. The queue goes on."""
        return cast("results.Chat", self._once("cancel", sessionId=chat))

    def resume(self, chat: str) -> results.Chat:
        """Go on with a queue that a failure or a stop paused."""
        return cast("results.Chat", self._once("resume", sessionId=chat))

    def queue(self, chat: str) -> results.Queue:
        """The prompts that wait, in order."""
        return cast("results.Queue", self._repeat("queue", sessionId=chat))

    def dequeue(self, chat: str, prompt_id: str) -> results.Queue:
        """Remove a waiting prompt."""
        return cast("results.Queue", self._once("queue_remove", sessionId=chat, promptId=prompt_id))

    def reorder(self, chat: str, prompt_id: str, position: int) -> results.Queue:
        """Move a waiting prompt. The first position is 1."""
        return cast("results.Queue", self._once("queue_move", sessionId=chat, promptId=prompt_id, position=position))

    def set_draft(self, chat: str, text: str) -> results.Draft:
        """Replace the draft that all clients share. `info` reads it."""
        return cast("results.Draft", self._repeat("set_draft", sessionId=chat, text=text))

    def stop(self, chat: str) -> results.Chat:
        """End the agent and all that it started, which `ended` names. The chat and its queue stay."""
        return cast("results.Chat", self._repeat("stop", sessionId=chat))

    def give_variables(self, chat: str) -> environment_methods.Given:
        """Give a chat of this machine this process's variables, in place of those that it was made with."""
        return cast("environment_methods.Given", self._repeat("give_variables", sessionId=chat))

    def remove(self, chat: str) -> results.Removed:
        """Stop a chat and delete its history."""
        return cast("results.Removed", self._once("remove", sessionId=chat))

    def rename(self, chat: str, name: str) -> results.Chat:
        """Give a chat a name that no other has."""
        return cast("results.Chat", self._once("rename", sessionId=chat, name=name))

    def set(self, chat: str, values: Mapping[str, Path | bool]) -> results.ChatDetail:
        """Change `policy`, `mode`, `model`, `cwd`, or an option that `info` lists.

        For a chat on another machine `cwd` is a path there, and a relative one starts at the chat's folder.
        """
        sent = dict(values)
        for key, value in values.items():
            if key.lower() == "cwd" and value and not isinstance(value, bool):
                sent[key] = where(self.info(chat)["machine"], value)["cwd"]
        return cast("results.ChatDetail", self._repeat("set", sessionId=chat, values=sent))

    def tag(self, chat: str, tags: Mapping[str, str] | None = None, *, remove: Sequence[str] = ()) -> results.Chat:
        """Add and remove tags."""
        return cast("results.Chat", self._repeat("tag", sessionId=chat, tags=dict(tags or {}), remove=remove))

    def agents(self, machine: str | None = None) -> list[results.Agent]:
        """Every known agent, and what keeps it from being ready."""
        return cast("list[results.Agent]", self._repeat("agents", machine=machine)["agents"])

    def daemon(self) -> results.Daemon:
        """The daemon's pid, version and capabilities."""
        return cast("results.Daemon", self._repeat("hello"))
