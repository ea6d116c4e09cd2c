"""The blocking client. Results are the dictionaries of `acpmux.wire.results`, and failures are AcpmuxError."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import IO, TYPE_CHECKING, Any, Literal, Self, cast

from acpmux.client.calls import Calls, Progress
from acpmux.client.channel import Disconnected, deadline_in, remaining, with_grace
from acpmux.client.connector import Connector
from acpmux.client.stream import EventStream
from acpmux.client.turn import CUT_SHORT, Sent, TurnWatch, timed_out_unwatched, unacknowledged, unwatched
from acpmux.wire import link, retries
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json
from acpmux.wire.text import mend

if TYPE_CHECKING:
    from acpmux.wire import results
    from acpmux.wire.events import Event
    from acpmux.wire.methods import web
    from acpmux.wire.methods.attention import FamilyUsage, Found
    from acpmux.wire.methods.diff import Diff
    from acpmux.wire.methods.doctor import Finding, Findings
    from acpmux.wire.methods.environment import Given
    from acpmux.wire.methods.gc import Collected, Restored
    from acpmux.wire.methods.lineage import Adoptable, Exported, Format
    from acpmux.wire.methods.mail import Messages, Unsent
    from acpmux.wire.methods.moves import Abandoned, Moves, Synced, When
    from acpmux.wire.methods.projects import ProjectFile
    from acpmux.wire.methods.recovery import BackedUp, RestoredStore
    from acpmux.wire.methods.rules import Effect, Proposal, Rule, Rules, Tested
    from acpmux.wire.methods.steer import Steered
    from acpmux.wire.results import Message

Path = str | os.PathLike[str]
Prompt = str | list[Json]
"""Text, or ACP content blocks."""

_PIECE = 1 << 20
"""How many bytes of a bundle one call carries."""


def absolute(path: Path) -> str:
    return os.path.abspath(os.path.expanduser(path))


def where(machine: str | None, cwd: Path | None) -> Json:
    """The parameters that name a folder. On another machine it is a path there, so it is sent as it was given."""
    path = absolute if link.is_local(machine) else os.fspath
    return {"machine": machine, "cwd": None if cwd is None else path(cwd)}


def _project(folder: Path | None, chat: str | None) -> Json:
    """The parameters that name a project: by a chat, or by a folder here, which defaults to the current one."""
    if chat and not folder:
        return {"chat": chat}
    return {"folder": absolute(folder or "."), "chat": chat}


def _new_key() -> str:
    """A key by which the daemon recognizes a call that is sent again."""
    return os.urandom(12).hex()


class Client:
    """Calls the daemon, from one thread at a time.

    A `chat` is a name, MACHINE/NAME, an id or its prefix, or "@" inside a chat.
    """

    def __init__(self, home: Path | None = None, *, start: bool = True, env: Mapping[str, str] | None = None) -> None:
        """Connects at the first call, starting the daemon unless `start` is false.

        `env` is the variables of the chats that it starts on this machine, and defaults to this process's.
        """
        self._connector = Connector(home, start=start)
        self._calls = Calls(self._connector, env)
        self.deadline: float | None = None
        """While a turn is followed, every call gives up at this time. Otherwise a stalled link could outlast the
        timeout."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc: object) -> None:
        self.close()

    def close(self) -> None:
        """Close every connection, streams too. Chats go on."""
        self._calls.close()

    def call(
        self,
        method: str,
        params: Json | None = None,
        *,
        repeatable: bool = False,
        on_progress: Progress = None,
        timeout: float | None = None,
    ) -> Any:
        """Call any method by its whole name. A `repeatable` call is sent again if the daemon or a link is lost."""
        deadline = with_grace(self.deadline) if timeout is None else deadline_in(timeout)
        return self._calls.send(method, params or {}, repeatable=repeatable, on_progress=on_progress, deadline=deadline)

    def request(
        self, name: str, params: Json | None = None, *, on_progress: Progress = None, timeout: float | None = None
    ) -> Any:
        """Call the method `_acpmux/NAME`. The method table says whether it is sent again after a lost connection."""
        method = f"_acpmux/{name}"
        repeatable = retries.is_repeatable(method, params or {})
        return self.call(method, params, repeatable=repeatable, on_progress=on_progress, timeout=timeout)

    def _ask(self, name: str, /, **params: Any) -> Any:
        return self.request(name, params)

    def _prompt(self, name: str, chat: str, prompt: Prompt, prompt_id: str | None, timeout: float | None) -> Any:
        """Send a prompt under an id. If its fate stays unknown, the error says how to send it again safely."""
        blocks = [{"type": "text", "text": prompt}] if isinstance(prompt, str) else prompt
        if prompt_id is None:
            prompt_id = os.urandom(8).hex()
        params = {"sessionId": chat, "prompt": blocks, "promptId": prompt_id}
        timeout = remaining(with_grace(deadline_in(timeout)))  # a little longer, to learn the prompt's fate
        try:
            return self.request(name, params, timeout=timeout)
        except AcpmuxError as error:
            if error.reason in CUT_SHORT:
                raise unacknowledged(error.reason, prompt_id) from None
            lost = error.__cause__
            if isinstance(lost, AcpmuxError):  # an earlier attempt was cut short, and this error is the retry's
                message = f"{error.message}\n{unacknowledged(lost.reason, prompt_id).message}"
                raise AcpmuxError(error.reason, message, retryable=error.retryable, promptId=prompt_id) from None
            raise

    # Chats and their turns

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
        base: str | None = None,
        branch: str | None = None,
        mode: str | None = None,
        sandbox: bool = False,
        key: str | None = None,
        timeout: float | None = None,
    ) -> results.ChatDetail:
        """Start a chat, and return when its agent is ready.

        On this machine it gets this process's variables. `cwd` defaults to the current folder.
        On another `machine` it is a path there, and defaults to a scratch folder.
        A `worktree` begins at `base`, on the new branch `branch`. `mode` is the agent's mode.
        A `key` that made a chat before gives that chat. After a `timeout` the agent goes on starting.
        """
        chosen = {"agent": agent, "model": model, "name": name, "policy": policy, "tags": dict(tags or {})}
        chosen |= where(machine, (cwd or ".") if link.is_local(machine) else cwd)
        # A daemon that still runs an older release refuses these keys, so they are sent only when given.
        newer = {"base": base, "branch": branch, "mode": mode}
        chosen |= {key: value for key, value in newer.items() if value is not None}
        params = {"worktree": worktree, "sandbox": sandbox, "key": _new_key() if key is None else key, **chosen}
        return cast("results.ChatDetail", self.request("new", params, timeout=timeout))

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
        on_event: Callable[[Event], None] | None = None,
    ) -> Sent:
        """Queue a prompt and wait for its reply. `on_event` gets each event of its turn."""
        deadline = deadline_in(timeout)
        accepted = self.submit(chat, prompt, prompt_id=prompt_id, timeout=timeout)
        sent = unwatched(accepted)
        if sent:
            return sent
        with watching(self, accepted, deadline) as (stream, watch):
            while events := stream.read(remaining(deadline)):
                for event in events:
                    if on_event and watch.started:
                        on_event(event)
                    sent = watch.see(event)
                    if sent:
                        return sent
                if remaining(deadline) == 0:
                    break
            raise watch.timeout()

    def attach(self, chat: str, *, since: int | None = None, tail: int = 0) -> EventStream:
        """The chat's events after number `since`, or else from its last `tail` events on."""
        return EventStream(self._calls.open, chat, since, tail, rejoin=False, by_agent=self._connector.in_chat)

    def follow(self, accepted: results.Accepted) -> EventStream:
        """The chat's events from a submitted prompt on. If its machine is unreachable, they come when it is back."""
        chat = accepted["sessionId"]
        since = accepted["seq"] - 1
        by_agent = self._connector.in_chat
        return EventStream(self._calls.open, chat, since, 0, rejoin=True, deadline=self.deadline, by_agent=by_agent)

    def wait(self, *chats: str, tags: Mapping[str, str] | None = None, timeout: float | None = None) -> results.Waited:
        """Wait until each chat has no turn and an empty queue, or one needs the person. No chats means all."""
        deadline = deadline_in(timeout)
        while True:
            try:
                params = {"sessionIds": chats, "tags": dict(tags or {}), "timeout": remaining(deadline)}
                return cast("results.Waited", self.call("_acpmux/wait", params))
            except Disconnected:
                continue  # repeated here and not by `call`, so that each attempt gets only the time that is left

    def chats(self, *, tags: Mapping[str, str] | None = None) -> list[results.Chat]:
        """Every chat that has these tags, oldest first."""
        return cast("list[results.Chat]", self._ask("list", tags=dict(tags or {}))["sessions"])

    def info(self, chat: str) -> results.ChatDetail:
        """One chat, with its agent's settings."""
        return cast("results.ChatDetail", self._ask("info", sessionId=chat))

    def history(self, chat: str, *, limit: int | None = None) -> list[results.Turn]:
        """The latest `limit` turns, oldest first."""
        return cast("list[results.Turn]", self._ask("history", sessionId=chat, limit=limit)["turns"])

    def pending(self, chat: str | None = None) -> list[results.Request]:
        """Open permission requests and questions, of one chat or of all."""
        return cast("list[results.Request]", self._ask("pending", sessionId=chat)["requests"])

    def allow(
        self,
        chat: str,
        request: str | None = None,
        *,
        always: bool = False,
        option: str | None = None,
        rules: Sequence[str] = (),
    ) -> results.Decision:
        """Allow a permission request. `request` is needed when several are open. `option` is an `optionId` of it.

        `rules` are patterns to allow in the chat's project from now on, and `always` takes those of `propose_rules`.
        """
        params: Json = {"sessionId": chat, "requestId": request, "optionId": option, "always": always}
        if rules:
            params["rules"] = [rules] if isinstance(rules, str) else list(rules)
        return cast("results.Decision", self.request("allow", params))

    def deny(
        self, chat: str, request: str | None = None, *, option: str | None = None, message: str | None = None
    ) -> results.Decision:
        """Deny a permission request, or decline a question. The agent is told `message` as the reason."""
        params = {"sessionId": chat, "requestId": request, "optionId": option}
        if message:
            params["message"] = message
        return cast("results.Decision", self.request("deny", params))

    def propose_rules(self, chat: str, request: str | None = None) -> Proposal:
        """The patterns that `allow` with `always` would add for an open request."""
        return cast("Proposal", self._ask("rule_propose", chat=chat, requestId=request))

    def add_rule(
        self,
        effect: Effect,
        pattern: str,
        *,
        project: Path | None = None,
        project_of: str | None = None,
        chat: str | None = None,
    ) -> Rules:
        """Add a rule for a folder's project, for a chat's project or for a chat, and otherwise for everywhere."""
        folder = None if project is None else absolute(project)
        added = self._ask("rule_add", effect=effect, pattern=pattern, project=folder, projectOf=project_of, chat=chat)
        return cast("Rules", added)

    def rules(self, *, project: Path | None = None, chat: str | None = None) -> list[Rule]:
        """All rules, or those that hold in a folder's project or for a chat."""
        folder = None if project is None else absolute(project)
        return cast("list[Rule]", self._ask("rule_list", project=folder, chat=chat)["rules"])

    def remove_rule(self, rule: str) -> Rules:
        """Remove a rule by its id or its pattern."""
        return cast("Rules", self._ask("rule_remove", rule=rule))

    def test_rule(self, request: str, *, project: Path = ".", chat: str | None = None) -> Tested:
        """Say what a request would get in a chat, or else in a new chat in the folder `project`, and why."""
        folder = absolute(project) if chat is None else None
        return cast("Tested", self._ask("rule_test", request=request, sessionId=chat, project=folder))

    def answer(self, chat: str, content: Mapping[str, Any], request: str | None = None) -> results.Decision:
        """Answer a question with a value for each field of its form."""
        return cast("results.Decision", self._ask("answer", sessionId=chat, requestId=request, content=dict(content)))

    def cancel(self, chat: str) -> results.Chat:
        """Cancel the running turn, and return when it has ended. The queue goes on."""
        return cast("results.Chat", self._ask("cancel", sessionId=chat))

    def resume(self, chat: str) -> results.Chat:
        """Go on with a queue that a failure or a stop paused."""
        return cast("results.Chat", self._ask("resume", sessionId=chat))

    def queue(self, chat: str) -> results.Queue:
        """The prompts that wait, in order."""
        return cast("results.Queue", self._ask("queue", sessionId=chat))

    def dequeue(self, chat: str, prompt_id: str) -> results.Queue:
        """Remove a waiting prompt."""
        return cast("results.Queue", self._ask("queue_remove", sessionId=chat, promptId=prompt_id))

    def reorder(self, chat: str, prompt_id: str, position: int) -> results.Queue:
        """Move a waiting prompt. The first position is 1."""
        return cast("results.Queue", self._ask("queue_move", sessionId=chat, promptId=prompt_id, position=position))

    def set_draft(self, chat: str, text: str) -> results.Draft:
        """Replace the draft that all clients share. `info` reads it."""
        return cast("results.Draft", self._ask("set_draft", sessionId=chat, text=text))

    def stop(self, chat: str) -> results.Chat:
        """End the agent and all that it started, which `ended` names. The chat and its queue stay."""
        return cast("results.Chat", self._ask("stop", sessionId=chat))

    def give_variables(self, chat: str) -> Given:
        """Give a chat of this machine this process's variables, in place of those that it was made with."""
        return cast("Given", self._ask("give_variables", sessionId=chat))

    def remove(self, chat: str) -> results.Removed:
        """Stop a chat and delete its history."""
        return cast("results.Removed", self._ask("remove", sessionId=chat))

    def rename(self, chat: str, name: str) -> results.Chat:
        """Give a chat a name that no other has."""
        return cast("results.Chat", self._ask("rename", sessionId=chat, name=name))

    def set(self, chat: str, values: Mapping[str, Path | bool]) -> results.ChatDetail:
        """Change `policy`, `mode`, `model`, `cwd`, or an option that `info` lists.

        For a chat on another machine `cwd` is a path there, and a relative one starts at the chat's folder.
        """
        sent = dict(values)
        for key, value in values.items():
            if key.lower() == "cwd" and value and not isinstance(value, bool):
                sent[key] = where(self.info(chat)["machine"], value)["cwd"]
        return cast("results.ChatDetail", self._ask("set", sessionId=chat, values=sent))

    def tag(self, chat: str, tags: Mapping[str, str] | None = None, *, remove: Sequence[str] = ()) -> results.Chat:
        """Add and remove tags."""
        return cast("results.Chat", self._ask("tag", sessionId=chat, tags=dict(tags or {}), remove=remove))

    def agents(self, machine: str | None = None) -> list[results.Agent]:
        """Every known agent, and what keeps it from being ready."""
        return cast("list[results.Agent]", self._ask("agents", machine=machine)["agents"])

    def daemon(self) -> results.Daemon:
        """The daemon's pid, version and capabilities."""
        return cast("results.Daemon", self._ask("hello"))

    # What needs the person, search and usage

    def needs_me(self, *, tags: Mapping[str, str] | None = None) -> list[results.Chat]:
        """The chats that are blocked, failed, held or finished unread, longest wait first. `needs` says why."""
        return cast("list[results.Chat]", self._ask("needs_me", tags=dict(tags or {}))["sessions"])

    def mark_read(self, chat: str, seq: int | None = None) -> results.Chat:
        """Say that the person has seen a chat, as far as event `seq`."""
        return cast("results.Chat", self._ask("mark_read", sessionId=chat, seq=seq))

    def search(self, words: str, *, chats: Sequence[str] = (), limit: int = 20) -> Found:
        """The newest prompts, replies and messages that have all these words, on every machine."""
        return cast("Found", self._ask("search", words=mend(words), chats=chats, limit=limit))

    def family_usage(self, chat: str) -> FamilyUsage:
        """The tokens and cost of a chat and its descendants, on every machine."""
        return cast("FamilyUsage", self._ask("usage", chat=chat))

    # Mail, children and take-over

    def message(self, chat: str, text: str, *, key: str | None = None) -> Message:
        """Mail a chat, as the person or from inside a chat as that chat. A `key` sends once."""
        return cast("Message", self._ask("message", to=chat, text=text, key=key or _new_key()))

    def reply(self, message_id: str, text: str, *, thread: str | None = None, key: str | None = None) -> Message:
        """Answer a message. The person answers one between two chats in the place of the chat that got it."""
        key = key or _new_key()
        try:
            return cast("Message", self._ask("message", replyTo=message_id, threadId=thread, text=text, key=key))
        except AcpmuxError as error:
            place = error.details
            if error.reason != "thread_not_joined" or not place:
                raise
        reply_id = self._reply_in_place({**place, "replyTo": message_id, "text": text, "replyId": key})
        return cast("Message", self._ask("inbox", id=reply_id)["messages"][0])

    def _reply_in_place(self, params: dict[str, str], attempts: int = retries.ATTEMPTS) -> str:
        """Attach and reply on one connection. The pair may be repeated, since `replyId` makes the reply once."""
        try:
            with closing(self._calls.open()) as channel:
                channel.call("_acpmux/attach", {"sessionId": params["sessionId"]})
                return str(channel.call("_acpmux/app_reply", params)["agentMessage"]["id"])
        except AcpmuxError as error:
            if attempts == 1 or not retries.may_retry(error.reason, repeatable=True):
                raise
        return self._reply_in_place(params, attempts - 1)

    def unsend(self, message_id: str) -> Unsent:
        """Take a message back. Its `state` says how far that was possible."""
        return cast("Unsent", self._ask("unsend", id=message_id))

    def inbox(
        self,
        chat: str | None = None,
        *,
        sent: bool = False,
        held: bool = False,
        thread: str | None = None,
        limit: int = 100,
        before: float | None = None,
    ) -> Messages:
        """The latest messages to a chat, and with `sent` from it. With no chat: all, or inside a chat its own."""
        chosen = {"sent": sent, "held": held, "threadId": thread, "limit": limit, "before": before}
        return cast("Messages", self._ask("inbox", chat=chat, **chosen))

    def children(self, chat: str) -> list[results.Chat]:
        """A chat's descendants on every machine, oldest first."""
        found: list[results.Chat] = []
        page = {"nextCursor": None}
        while "nextCursor" in page:
            page = self._ask("children", sessionId=chat, cursor=page["nextCursor"])
            found += cast("list[results.Chat]", page["sessions"])
        return found

    def take_over(self, chat: str) -> results.Chat:
        """Hold the mail of a chat's managers, and keep other agents from controlling it."""
        return cast("results.Chat", self._ask("agent_hold", sessionId=chat, held=True))

    def hand_back(self, chat: str) -> results.Chat:
        """End a take-over, and deliver what it held."""
        return cast("results.Chat", self._ask("agent_hold", sessionId=chat, held=False))

    # Adopting, forking, steering, exporting and importing

    def _make(self, method: str, /, **params: object) -> results.ChatDetail:
        """Call a method that makes a chat, with a key so that a repeat makes no second one."""
        return cast("results.ChatDetail", self._ask(method, key=_new_key(), **params))

    def adoptable(self, *, agent: str | None = None, cwd: Path | None = None, machine: str | None = None) -> Adoptable:
        """The sessions that were begun in agents' own terminals and are no chats yet, newest first."""
        return cast("Adoptable", self._ask("adoptable", agent=agent, **where(machine, cwd)))

    def adopt(
        self,
        session: str,
        *,
        agent: str | None = None,
        name: str | None = None,
        cwd: Path | None = None,
        machine: str | None = None,
        policy: results.Policy | None = None,
    ) -> results.ChatDetail:
        """Continue a session that `adoptable` lists, as a chat. `session` is its id, or a unique prefix."""
        return self._make("adopt", agentSessionId=session, agent=agent, name=name, policy=policy, **where(machine, cwd))

    def fork(
        self,
        chat: str,
        *,
        name: str | None = None,
        agent: str | None = None,
        model: str | None = None,
        worktree: bool = False,
    ) -> results.ChatDetail:
        """Start a new chat with this one's history, an empty queue and the default policy.

        It works in the same folder, or in a new `worktree` that has this one's commits and uncommitted work.
        """
        newer = {"worktree": True} if worktree else {}
        return self._make("fork", sessionId=chat, name=name, agent=agent, model=model, **newer)

    def steer(
        self, chat: str, prompt: Prompt, *, prompt_id: str | None = None, timeout: float | None = None
    ) -> Steered:
        """Put a prompt into the running turn. If that cannot be, it is queued, and `why` says so."""
        return cast("Steered", self._prompt("steer", chat, prompt, prompt_id, timeout))

    def export(
        self,
        chat: str,
        file: IO[bytes],
        *,
        format: Format = "bundle",
        memory: bool = True,
        on_progress: Progress = None,
    ) -> Exported:
        """Write a chat to an open file, as a bundle for `import_bundle` or as Markdown."""
        import binascii  # imported late, since most commands do not need it

        exported: Exported = self._ask("export", sessionId=chat, format=format, memory=memory)
        done = 0
        while data := self._ask("export_read", machine=exported["machine"], offset=done)["data"]:
            done += file.write(binascii.a2b_base64(data))
            if on_progress:
                on_progress({"text": "Exporting", "done": done, "total": exported["size"]})
        return exported

    def import_bundle(
        self,
        file: IO[bytes],
        *,
        name: str | None = None,
        agent: str | None = None,
        cwd: Path | None = None,
        machine: str | None = None,
        memory: bool = True,
        on_progress: Progress = None,
    ) -> results.ChatDetail:
        """Make a new chat from a bundle, in an open file that can seek. `cwd` defaults to the folder that it had."""
        import binascii  # imported late, since most commands do not need it

        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        for offset in range(0, size or 1, _PIECE):
            data = binascii.b2a_base64(file.read(_PIECE), newline=False).decode()
            self._ask("import_write", machine=machine, size=size, offset=offset, data=data)
            if on_progress:
                on_progress({"text": "Importing", "done": offset, "total": size})
        return self._make("import", name=name, agent=agent, memory=memory, **where(machine, cwd))

    # What chats leave in folders

    def diff(self, chat: str, paths: Sequence[str] = (), *, patches: bool = True) -> Diff:
        """What changed in the chat's folder since the chat began, file by file."""
        return cast("Diff", self._ask("diff", sessionId=chat, paths=paths, patches=patches))

    def gc(self, machine: str | None = None, *, dry_run: bool = False, undo_days: int = 7) -> Collected:
        """Remove the copies, worktrees, undo snapshots and builds that nothing needs, and say what stays."""
        return cast("Collected", self._ask("gc", target=machine, dryRun=dry_run, undoDays=undo_days))

    def restore(self, kept_id: str, machine: str | None = None, *, to: Path | None = None) -> Restored:
        """Put back what a sync or an undo kept, as `gc` lists it. It overwrites no file, and moves no ref."""
        return cast("Restored", self._ask("restore", id=kept_id, target=machine, to=to and absolute(to)))

    def discard(self, *kept_ids: str, machine: str | None = None, dry_run: bool = False) -> Collected:
        """Delete what syncs and undos kept under these ids, or under "all", for good."""
        return cast("Collected", self._ask("discard", ids=kept_ids, target=machine, dryRun=dry_run))

    # A project's file and set-up

    def project_file(self, folder: Path | None = None, *, chat: str | None = None) -> ProjectFile:
        """The `.acpmux.toml` of a folder here or of a chat on any machine, and whether it is trusted."""
        return cast("ProjectFile", self._ask("project_file", **_project(folder, chat)))

    def trust(self, text: str, folder: Path | None = None, *, chat: str | None = None) -> ProjectFile:
        """Trust a project's file, if it still has the `text` that `project_file` gave."""
        return cast("ProjectFile", self._ask("trust", text=text, **_project(folder, chat)))

    def untrust(self, folder: Path | None = None, *, chat: str | None = None) -> ProjectFile:
        """Take back all trust in a project's file. That also lifts its deny and ask rules."""
        return cast("ProjectFile", self._ask("untrust", **_project(folder, chat)))

    def set_up(self, chat: str, *, skip: bool = False) -> results.Chat:
        """Run a chat's set-up again, or go on without it, and wait for that. Raises `setup.failed` if it fails."""
        return cast("results.Chat", self._ask("set_up", chat=chat, skip=skip, wait=True))

    # Machines, moves and syncs

    def machines(self) -> list[results.Machine]:
        """The machines that this one dials, in the order in which they were added."""
        return cast("list[results.Machine]", self._ask("machines")["machines"])

    def add_machine(
        self,
        name: str,
        destination: str | None = None,
        *,
        command: Sequence[str] = (),
        install: bool = False,
        on_progress: Progress = None,
    ) -> results.Added:
        """Add a machine by its ssh destination, which defaults to its name, or by a command that reaches it."""
        params = {"name": name, "destination": destination, "command": command, "install": install}
        return cast("results.Added", self.request("machine_add", params, on_progress=on_progress))

    def update_machine(self, name: str, *, on_progress: Progress = None) -> results.Machine:
        """Put this build on a machine, and restart its daemon. Turns go on."""
        return cast("results.Machine", self.request("machine_update", {"name": name}, on_progress=on_progress))

    def create_machine(self, name: str, provider: str | None = None, *, on_progress: Progress = None) -> results.Added:
        """Have a provider make a machine, and install this build on it."""
        params = {"name": name, "provider": provider}
        return cast("results.Added", self.request("machine_create", params, on_progress=on_progress))

    def remove_machine(self, name: str, *, force: bool = False) -> None:
        """Forget a machine. Unless forced, one that has chats or unsaved work is refused."""
        self._ask("machine_remove", name=name, force=force)

    def destroy_machine(self, name: str, *, force: bool = False, on_progress: Progress = None) -> None:
        """Have its provider delete a machine. Unless forced, one that has chats or unsaved work is refused."""
        self.request("machine_destroy", {"name": name, "force": force}, on_progress=on_progress)

    def move(
        self,
        *chats: str,
        machine: str | None = None,
        path: Path | None = None,
        when: When = "refuse",
        includes: Sequence[str] = (),
        back: bool = False,
        worktree: bool = False,
        dry_run: bool = False,
        wait: bool = True,
        create: bool = False,
        with_children: bool = False,
        on_progress: Progress = None,
    ) -> Moves:
        """Move chats, or with none named all, to a machine. With `back` they come to this one, from `machine`.

        A chat that does not get there is in `stops`, with its error. `create` lets a provider make a first machine.
        """
        params = {"sessionIds": chats, "all": not chats, "target": machine, "path": path and absolute(path)}
        params |= {"when": when, "includes": includes, "back": back, "worktree": worktree}
        params |= {"dryRun": dry_run, "wait": wait, "create": create, "withChildren": with_children}
        return cast("Moves", self.request("move", params, on_progress=on_progress))

    def abandon_move(self, chat: str) -> Abandoned:
        """Go on here as a new chat, when the machine that a chat went to is gone for good."""
        return cast("Abandoned", self._ask("move_abandon", chat=chat))

    def sync(
        self,
        action: Literal["push", "pull", "undo"],
        path: Path = ".",
        *,
        machine: str | None = None,
        includes: Sequence[str] = (),
        worktree: str | None = None,
        dry_run: bool = False,
        for_chat: bool = False,
        copy: str | None = None,
        into: Path | None = None,
        on_progress: Progress = None,
    ) -> Synced:
        """Send the working copy around `path` to a machine, take its changes, or undo the last of those.

        A push `for_chat` lands in a copy of its own if the one there has other work. `copy` names the copy to pull.
        A pull lands in the folder `into` instead, if that is given.
        """
        params: Json = {"action": action, "path": absolute(path), "target": machine, "includes": includes}
        params |= {"worktree": worktree, "dryRun": dry_run, "forChat": for_chat, "copy": copy}
        params |= {"into": into and absolute(into)}
        return cast("Synced", self.request("sync", params, on_progress=on_progress))

    # Examining machines, and their stores

    def doctor(self, machine: str | None = None) -> Findings:
        """What chats need on one machine, or on all, with the fix for each thing that is amiss."""
        try:
            return cast("Findings", self._ask("doctor", target=machine))
        except AcpmuxError as error:
            if error.reason != "store.damaged":  # which keeps the daemon that would examine the rest from starting
                raise
            detail = error.problem.removesuffix(".")
            found: Finding = {
                "machine": link.LOCAL,
                "check": "store",
                "state": "problem",
                "detail": detail,
                "fix": error.advice,
            }
            return {"ok": False, "findings": [found]}

    def back_up_store(self, machine: str | None = None) -> BackedUp:
        """Back up a machine's store now, beside its daily backups."""
        return cast("BackedUp", self._ask("backup", machine=machine))

    def restore_store(self, machine: str | None = None) -> RestoredStore:
        """Mend a machine's damaged store from its backups, and say what is lost. A sound one is left as it is."""
        if link.is_local(machine):
            return self._connector.restore()
        return cast("RestoredStore", self._ask("machine_daemon", name=machine, action="restore"))

    # The web app's sign-ins

    def web_link(self, *, chat: str | None = None, machine: str | None = None) -> web.SignInLink:
        """Serve the web app, and make a link that signs one browser in: for everything, or for `chat`'s family."""
        if chat is not None and machine is not None:  # the chat's name here may not be its name there, so send its id
            chat = self._ask("info", sessionId=chat)["sessionId"]
        return cast("web.SignInLink", self._ask("web_link", chat=chat, machine=machine))

    def sign_ins(self, machine: str | None = None) -> list[web.SignIn]:
        """The browsers that are signed in, oldest first."""
        return cast("list[web.SignIn]", self._ask("sign_ins", machine=machine)["signIns"])

    def revoke_sign_in(self, sign_in_id: str, machine: str | None = None) -> list[web.SignIn]:
        """Sign a browser out at once, or with "all" every one."""
        return cast("list[web.SignIn]", self._ask("sign_in_revoke", id=sign_in_id, machine=machine)["signIns"])


@contextmanager
def watching(
    client: Client, accepted: results.Accepted, deadline: float | None
) -> Iterator[tuple[EventStream, TurnWatch]]:
    """Follow a submitted prompt. Meanwhile the deadline applies to every call of the client."""
    earlier_deadline = client.deadline
    client.deadline = deadline
    watch = None
    try:
        with client.follow(accepted) as stream:
            watch = TurnWatch(accepted, stream.chat, client.queue)
            yield stream, watch
    except AcpmuxError as error:
        if error.reason != "timeout" or "promptId" in error.details:
            raise
        raise (watch.timeout() if watch else timed_out_unwatched(accepted)) from None
    finally:
        client.deadline = earlier_deadline
