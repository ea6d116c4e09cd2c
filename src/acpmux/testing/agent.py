"""The scripted agent's process. Its flags make it misbehave at start-up; its prompts, during a turn."""

from __future__ import annotations

import argparse
import json
import os
import sys
import threading
import time

from acpmux.testing.script import Turn
from acpmux.testing.session import Session, Stdout
from acpmux.wire import framing
from acpmux.wire.errors import AcpmuxError, unknown_method
from acpmux.wire.framing import Json

_FLAGS = {
    "--banner": "print a banner, an empty line and a bare number before the handshake",
    "--silent": "never answer",
    "--crash": "exit at every start",
    "--crash-on-load": "exit when asked to load its memory",
    "--no-resume": "offer session/load only, which replays",
    "--no-memory": "offer neither load nor resume",
    "--text-only": "take no images or embedded files",
    "--needs-login": "refuse sessions until it is logged in",
    "--terminal-login": "offer only the login on a terminal",
    "--log-in": "log in, and exit",
}
_LOGIN = "~/.acpmux-scripted/login"
_AUTH_METHODS: list[Json] = [
    {"id": "direct", "name": "Log in at once"},
    {"id": "terminal", "name": "Log in on a terminal", "type": "terminal", "args": ["--log-in"]},
]


def _log_in() -> None:
    os.makedirs(os.path.dirname(path := os.path.expanduser(_LOGIN)), exist_ok=True)
    with open(path, "w"):
        pass


class Agent:
    def __init__(self, flags: argparse.Namespace) -> None:
        self._flags = flags
        self._line = Stdout()
        self._scripts: dict[str, str] = {}
        if flags.scripts:
            with open(flags.scripts) as file:
                self._scripts = json.load(file)
        self._sessions: dict[str, Session] = {}

    def serve(self) -> None:
        for line in sys.stdin.buffer:
            message = json.loads(line)
            method, params = message.get("method"), message.get("params")
            if self._flags.silent:
                continue
            if method is None:
                if waiting := self._line.waiting.pop(message["id"], None):
                    waiting.put(message)
            elif method == "session/cancel":
                self._sessions[params["sessionId"]].cancelled.set()
            elif method == "session/prompt":
                (session := self._sessions[params["sessionId"]]).remember(params["prompt"])
                turn = Turn(session, message["id"], params["prompt"])
                threading.Thread(target=turn.run, args=[self._scripts], daemon=True).start()
            elif "id" in message:
                try:
                    self._line.write(framing.response(message["id"], self._answer(method, params)))
                except AcpmuxError as error:
                    refusal = {"code": error.to_wire()["code"], "message": error.message}
                    self._line.write(framing.dump({"jsonrpc": "2.0", "id": message["id"], "error": refusal}) + b"\n")

    def _answer(self, method: str, params: Json) -> Json:
        match method:
            case "initialize":
                return self._capabilities()
            case "authenticate":
                _log_in()
                return {}
            case "session/new" | "session/load" | "session/resume":
                return self._open(method, params)
            case "session/set_mode":
                self._sessions[params["sessionId"]].settings["mode"] = params["modeId"]
                return {}
            case "session/set_config_option":
                (session := self._sessions[params["sessionId"]]).settings[params["configId"]] = params["value"]
                return {"configOptions": session.state()["configOptions"]}
        raise unknown_method(method)

    def _capabilities(self) -> Json:
        flags = self._flags
        resume: Json = {} if flags.no_memory or flags.no_resume else {"resume": {}}
        capabilities = {
            "loadSession": not flags.no_memory,
            "promptCapabilities": {"image": not flags.text_only, "embeddedContext": not flags.text_only},
            "sessionCapabilities": resume | {"additionalDirectories": {}},
        }
        logins = [each for each in _AUTH_METHODS if each["id"] == "terminal" or not flags.terminal_login]
        return {"protocolVersion": 1, "agentCapabilities": capabilities, "authMethods": logins}

    def _open(self, method: str, params: Json) -> Json:
        if self._flags.needs_login and not os.path.exists(os.path.expanduser(_LOGIN)):
            raise AcpmuxError("agent.login_required", "Authentication required")
        session = Session(self._line, params.get("sessionId") or os.urandom(8).hex(), params | {"method": method})
        if method != "session/new" and self._flags.crash_on_load:
            sys.exit("scripted crash while loading")
        if method != "session/new" and not os.path.exists(session.file):
            raise AcpmuxError("resource.not_found", f"No session {session.id} in this home and folder")
        for prompt in session.prompts() if method == "session/load" else []:
            session.update("user_message_chunk", content=prompt[-1])
            session.say("(a replayed reply)")
        if method == "session/load" and self._flags.hold_load:
            self._line.write(b"All is replayed.\n")
            while not os.path.exists(self._flags.hold_load):
                time.sleep(0.005)
        self._sessions[session.id] = session
        return session.state() | ({"sessionId": session.id} if method == "session/new" else {})


def main(agent: type[Agent] = Agent) -> None:
    parser = argparse.ArgumentParser(prog="python -m acpmux.testing.agent", description="A scripted ACP agent.")
    for name, meaning in _FLAGS.items():
        parser.add_argument(name, action="store_true", help=meaning)
    parser.add_argument("--scripts", metavar="FILE", help="a JSON object from prompts to what it does for each")
    parser.add_argument("--hold-load", metavar="FILE", help="after a replay, answer only once this file exists")
    flags = parser.parse_args()
    if flags.banner:
        print("Scripted agent 1.0, not a model\n\n42", flush=True)
    if flags.crash:
        sys.exit("scripted crash at start")
    if flags.log_in:
        _log_in()
    else:
        agent(flags).serve()
        os._exit(0)  # a turn's thread may hold stdout


if __name__ == "__main__":
    main()
