"""What the scripted agent does with a prompt: each `@@VERB ARGUMENT@@` in its last text, in order.

A prompt with none is echoed. The verbs are the `do_` methods of Turn.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue

from acpmux.testing.session import Session
from acpmux.wire import framing
from acpmux.wire.framing import Json, RequestId, dig
from acpmux.wire.text import prompt_text

DIRECTIVE = re.compile(r"@@([a-z_]+) ?(.*?)@@", re.DOTALL)

_INTRODUCTION = "[You run in an acpmux chat"
# Not in the order that a client would guess, and with ids that mean nothing.
_OPTIONS = [
    {"optionId": "o1", "name": "Always", "kind": "allow_always"},
    {"optionId": "o2", "name": "No", "kind": "reject_once"},
    {"optionId": "o3", "name": "Yes", "kind": "allow_once"},
]
_FORM = {
    "type": "object",
    "properties": {
        "colour": {"type": "string", "title": "Colour", "enum": ["red", "green"]},
        "count": {"type": "integer", "minimum": 1, "default": 1},
    },
    "required": ["colour"],
}


class Turn:
    def __init__(self, session: Session, request_id: RequestId, prompt: list[Json]) -> None:
        self._session = session
        self._request_id: RequestId | None = request_id
        self._prompt = prompt
        self._cancelled = session.cancelled = threading.Event()

    def run(self, scripts: dict[str, str]) -> None:
        text = next((block["text"] for block in reversed(self._prompt) if block["type"] == "text"), "")
        for verb, argument in DIRECTIVE.findall(scripts.get(text, text)) or [("say", f"You said: {text}")]:
            if self._cancelled.is_set() and self._request_id is not None:
                break
            getattr(self, f"do_{verb}", self._unknown(verb))(argument)
        self.do_end("")

    def _unknown(self, verb: str) -> Callable[[str], None]:
        return lambda _: self._session.say(f"I have no verb {verb}.")

    def _respond(self, **outcome: object) -> None:
        if self._request_id is not None:
            self._session.line.write(framing.dump({"jsonrpc": "2.0", "id": self._request_id, **outcome}) + b"\n")
            self._request_id = None

    def do_end(self, reason: str) -> None:
        """End the turn, with this stop reason. Later verbs still run, as background work."""
        self._respond(result={"stopReason": "cancelled" if self._cancelled.is_set() else reason or "end_turn"})

    def do_working(self, _: str) -> None:
        """Say that it works, as Codex does. After `end`, that begins a turn of its own, which a cancel cuts short."""
        self._session.update("session_info_update", _meta={"codex": {"threadStatus": {"type": "active"}}})

    def do_resting(self, _: str) -> None:
        """Say that it has stopped working, as Codex does."""
        self._session.update("session_info_update", _meta={"codex": {"threadStatus": {"type": "idle"}}})

    def do_timer(self, seconds: str) -> None:
        """Say that it has set a timer for SECONDS from now, as Claude Code does. Nothing fires."""
        answer = {"scheduledFor": (time.time() + float(seconds)) * 1000}
        meta = {"claudeCode": {"toolName": "ScheduleWakeup", "toolResponse": answer}}
        self._session.update("tool_call", toolCallId=os.urandom(4).hex(), title="Timer", status="completed", _meta=meta)

    def do_spent(self, usage: str) -> None:
        """End the turn, and report a JSON object as the tokens that it used."""
        self._respond(result={"stopReason": "end_turn", "usage": json.loads(usage)})

    def do_say(self, text: str) -> None:
        """Send TEXT as one chunk."""
        self._session.say(text)

    def do_chunk(self, quoted: str) -> None:
        """Send a JSON string as one chunk, for text that a command line cannot carry."""
        self._session.say(json.loads(quoted))

    def do_think(self, text: str) -> None:
        """Send TEXT as a thought."""
        self._session.say(text, "agent_thought_chunk")

    def do_update(self, fields: str) -> None:
        """Send a JSON object as a session update."""
        update = json.loads(fields)
        self._session.update(update.pop("sessionUpdate"), **update)

    def do_flood(self, argument: str) -> None:
        """`COUNT [PAUSE]`: send the chunks "0 ", "1 " and so on, pausing that many seconds after each hundred."""
        count, _, pause = argument.partition(" ")
        for number in range(int(count)):
            self._session.say(f"{number} ")
            if number % 100 == 99 and self._cancelled.wait(float(pause or 0)):
                return

    def do_flood_asking(self, argument: str) -> None:
        """Flood with a permission request open, and then say "allowed" if it is."""
        call = self._start_call("other", "Go on")
        self.do_flood(argument)
        self._finish_call(*call, partial(self._session.say, "allowed"))

    def do_big(self, size: str) -> None:
        """Send one chunk of SIZE letters."""
        self._session.say("x" * int(size))

    def do_recall(self, _: str) -> None:
        """Say every earlier prompt in its memory, one a line, less acpmux's introduction."""
        earlier = [block for prompt in self._session.prompts()[:-1] for block in prompt]
        self._session.say(prompt_text(each for each in earlier if not each.get("text", "").startswith(_INTRODUCTION)))

    def do_report(self, _: str) -> None:
        """Say, as JSON, its settings, environment, pid, session parameters and this prompt."""
        session = self._session
        report = {"env": dict(os.environ), "pid": os.getpid(), "session": session.opened_with, "prompt": self._prompt}
        session.say(json.dumps(session.settings | report))

    def do_sleep(self, seconds: str) -> None:
        """Wait SECONDS, or with no number until cancelled."""
        self._cancelled.wait(float(seconds) if seconds else None)

    def do_gate(self, path: str) -> None:
        """Wait until the file PATH exists, or until cancelled."""
        while not os.path.exists(os.path.join(self._session.cwd, path)) and not self._cancelled.wait(0.005):
            pass

    def do_deaf(self, _: str) -> None:
        """Ignore every cancel from here on."""
        self._cancelled = threading.Event()

    def _start_call(self, kind: str, title: str, **fields: object) -> tuple[str, SimpleQueue[Json] | None]:
        call_id, session = f"call-{os.urandom(4).hex()}", self._session
        session.update("tool_call", toolCallId=call_id, title=title, kind=kind, status="pending", **fields)
        if session.settings["mode"] == "auto":
            return call_id, None
        params = {"sessionId": session.id, "toolCall": {"toolCallId": call_id}, "options": _OPTIONS}
        return call_id, session.line.ask("session/request_permission", params)[1]

    def _finish_call(self, call_id: str, response: SimpleQueue[Json] | None, work: Callable[[], object]) -> None:
        allowed = not response or dig(response.get(), "result", "outcome", "optionId") in ("o1", "o3")
        if allowed:
            self._session.update("tool_call_update", toolCallId=call_id, status="in_progress")
            work()
        self._session.update("tool_call_update", toolCallId=call_id, status="completed" if allowed else "failed")

    def do_edit(self, argument: str) -> None:
        """`PATH TEXT`: ask, and then write the file."""
        name, _, text = argument.partition(" ")
        path = os.path.join(self._session.cwd, name)

        def write() -> None:
            with open(path, "w") as file:
                file.write(text)

        diff = {"type": "diff", "path": path, "oldText": None, "newText": text}
        self._finish_call(*self._start_call("edit", f"Write {name}", content=[diff], locations=[{"path": path}]), write)

    def do_shell(self, command: str) -> None:
        """Ask, and then run COMMAND and say its output."""
        self._finish_call(
            *self._start_call("execute", command, rawInput={"command": command}), lambda: self.do_run(command)
        )

    def do_tools(self, kinds: str) -> None:
        """Ask at once for one tool call of each of these KINDS, and say the kind of each that is allowed."""
        for kind, call in [(kind, self._start_call(kind, f"Use {kind}")) for kind in kinds.split()]:
            self._finish_call(*call, partial(self._session.say, f"{kind} "))

    def do_ask(self, fields: str) -> None:
        """Ask permission with a JSON object's `toolCall` and any `options`, and say the id of the chosen option."""
        params = {"sessionId": self._session.id, "options": _OPTIONS} | json.loads(fields)
        params["toolCall"].setdefault("toolCallId", f"call-{os.urandom(4).hex()}")
        response = self._session.line.ask("session/request_permission", params)[1].get()
        self._session.say(f"chose {dig(response, 'result', 'outcome', 'optionId')}")

    def do_run(self, command: str) -> None:
        """Run COMMAND unasked, in its own process session, and say its output."""
        done = subprocess.run(
            command, shell=True, cwd=self._session.cwd, start_new_session=True, input=b"", capture_output=True
        )
        self._session.say((done.stdout + done.stderr).decode(errors="replace"))

    def do_mcp(self, argument: str) -> None:
        """`TOOL [ARGUMENTS]`: call a tool of the MCP server acpmux with a JSON object, and say its result."""
        tool, _, arguments = argument.partition(" ")
        server = next(each for each in self._session.opened_with["mcpServers"] if each["name"] == "acpmux")
        env = {each["name"]: each["value"] for each in server["env"]}
        call = {"name": tool, "arguments": json.loads(arguments or "{}")}
        self._session.update("tool_call", toolCallId=os.urandom(4).hex(), title=f"acpmux_{tool}", status="completed")
        pipe = subprocess.PIPE
        with subprocess.Popen([server["command"], *server["args"]], env=env, stdin=pipe, stdout=pipe) as process:
            assert process.stdin and process.stdout
            process.stdin.write(framing.request(1, "tools/call", call))
            process.stdin.flush()
            response = json.loads(process.stdout.readline())
        self._session.say(response["result"]["content"][0]["text"] if "result" in response else json.dumps(response))

    def do_work(self, title: str) -> None:
        """Report a tool call that is done, without asking."""
        self._session.update("tool_call", toolCallId=os.urandom(4).hex(), title=title or "Work", status="completed")

    def do_question(self, text: str) -> None:
        """Ask for a colour and a count, and say the answer as JSON."""
        params = {"requestId": self._request_id, "mode": "form", "message": text, "requestedSchema": _FORM}
        self._session.say(json.dumps(self._session.line.ask("elicitation/create", params)[1].get().get("result")))

    def do_link(self, url: str) -> None:
        """Ask the person to open URL, say the answer, and report the visit complete."""
        params = {"sessionId": self._session.id, "mode": "url", "message": "Sign in", "url": url, "elicitationId": "e1"}
        self._session.say(json.dumps(self._session.line.ask("elicitation/create", params)[1].get().get("result")))
        self._session.line.write(framing.notification("elicitation/complete", {"elicitationId": "e1"}))

    def do_call(self, frame: str) -> None:
        """`METHOD PARAMS`: send any request, and say the whole response."""
        method, _, params = frame.partition(" ")
        self._session.say(json.dumps(self._session.line.ask(method, json.loads(params))[1].get()))

    def do_withdraw(self, path: str) -> None:
        """Ask permission, withdraw the request once the file PATH exists, and say the response."""
        params = {"sessionId": self._session.id, "toolCall": {"toolCallId": "w", "title": "Maybe"}, "options": _OPTIONS}
        request_id, response = self._session.line.ask("session/request_permission", params)
        self.do_gate(path)
        self._session.line.write(framing.notification("$/cancel_request", {"requestId": request_id}))
        self._session.say(json.dumps(response.get()))

    def do_error(self, code: str) -> None:
        """Fail the turn with the JSON-RPC error CODE."""
        self._respond(error={"code": int(code), "message": f"scripted error {code}"})

    def do_soft_error(self, text: str) -> None:
        """Report a model error as Codex does: a flag, then TEXT as the reply of a normal turn."""
        self._session.update("session_info_update", _meta={"codex": {"threadStatus": {"type": "systemError"}}})
        self._session.say(text)

    def do_stdout(self, text: str) -> None:
        """Write TEXT to stdout as a line."""
        self._session.line.write(text.encode() + b"\n")

    def do_bytes(self, path: str) -> None:
        """Copy the file PATH to stdout, as it is."""
        with open(os.path.join(self._session.cwd, path), "rb") as file:
            self._session.line.write(file.read())

    def do_stderr(self, argument: str) -> None:
        """`SIZE TEXT`: write SIZE dots to stderr, and then TEXT."""
        size, _, text = argument.partition(" ")
        print("." * int(size), text, sep="\n", file=sys.stderr, flush=True)

    def do_complain(self, path: str) -> None:
        """Copy the file PATH to stderr, for text that must not be in the prompt."""
        with open(os.path.join(self._session.cwd, path)) as file:
            print(file.read(), file=sys.stderr, flush=True)

    def do_crash(self, status: str) -> None:
        """Exit at once with STATUS."""
        os._exit(int(status or 1))
