"""One session of the scripted agent: its memory, its settings, and its line to the client."""

from __future__ import annotations

import itertools
import json
import os
import re
import sys
import threading
from queue import SimpleQueue

from acpmux.wire import framing
from acpmux.wire.framing import Json

MODES = ("ask", "auto")
MODELS = ("small", "large")


class Stdout:
    """Stdout, shared by threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ids = itertools.count()
        self.waiting: dict[object, SimpleQueue[Json]] = {}

    def write(self, data: bytes) -> None:
        with self._lock:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()

    def ask(self, method: str, params: Json) -> tuple[int, SimpleQueue[Json]]:
        request_id = next(self._ids)
        response = self.waiting[request_id] = SimpleQueue()
        self.write(framing.request(request_id, method, params))
        return request_id, response


class Session:
    def __init__(self, line: Stdout, session_id: str, opened_with: Json) -> None:
        self.line = line
        self.id = session_id
        self.opened_with = opened_with
        self.cwd: str = opened_with["cwd"]
        # Like the real ones, it forgets these at every start.
        self.settings: dict[str, str | bool] = {"mode": MODES[0], "model": MODELS[0], "fast": False}
        self.cancelled = threading.Event()
        folder = re.sub(r"[^A-Za-z0-9]", "-", self.cwd)[-200:]
        self.file = os.path.expanduser(f"~/.acpmux-scripted/{folder}/{session_id}.jsonl")

    def remember(self, prompt: list[Json]) -> None:
        os.makedirs(os.path.dirname(self.file), exist_ok=True)
        with open(self.file, "ab") as file:
            file.write(framing.dump(prompt) + b"\n")

    def prompts(self) -> list[list[Json]]:
        """Every prompt that reached it. Raises FileNotFoundError in another home or folder."""
        with open(self.file, "rb") as file:
            return [json.loads(line) for line in file]

    def frame(self, kind: str, /, **fields: object) -> bytes:
        return framing.notification(
            "session/update", {"sessionId": self.id, "update": {"sessionUpdate": kind, **fields}}
        )

    def update(self, kind: str, /, **fields: object) -> None:
        self.line.write(self.frame(kind, **fields))

    def say(self, text: str, kind: str = "agent_message_chunk") -> None:
        self.update(kind, content={"type": "text", "text": text})

    def state(self) -> Json:
        models = [{"value": model, "name": model.title()} for model in MODELS]
        model = {"id": "model", "name": "Model", "category": "model", "type": "select", "options": models}
        return {
            "modes": {
                "currentModeId": self.settings["mode"],
                "availableModes": [{"id": mode, "name": mode.title()} for mode in MODES],
            },
            "configOptions": [
                model | {"currentValue": self.settings["model"]},
                {"id": "fast", "name": "Fast", "type": "boolean", "currentValue": self.settings["fast"]},
            ],
        }
