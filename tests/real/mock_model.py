"""A stand-in for four model APIs, on loopback. It keeps each request, so a test can see what an agent remembers."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.real.dialects import DIALECTS
from tests.real.directives import decide

# Gemini CLI asks a small model which model should take the turn, and retries until the answer is JSON.
_ROUTING = json.dumps(
    {"reasoning": "mock", "model_choice": "pro", "complexity_reasoning": "mock", "complexity_score": 99}
)


@dataclass
class Request:
    path: str
    body: dict

    @property
    def history(self):
        found = self.body.get("messages") or self.body.get("input") or self.body.get("contents")
        return found if isinstance(found, list) else []

    @property
    def model(self):
        return self.body.get("model") or self.path.rpartition("/")[2].partition(":")[0]

    @property
    def tools(self):
        """The offered tools by name. One in a namespace is `namespace.name`."""
        found = {}
        for tool in (tool for holder in (self.body, *self.history) for tool in holder.get("tools") or []):
            if tool.get("type") == "namespace":
                found |= {f"{tool['name']}.{inner['name']}": inner for inner in tool["tools"]}
            else:
                inners = tool.get("functionDeclarations") or [tool.get("function", tool)]
                found |= {inner.get("name") or inner.get("type", "?"): inner for inner in inners}
        return found

    @property
    def is_side(self):
        """Whether it is the agent's own housekeeping, such as making a title, or guessing the next prompt."""
        is_guess = "Reply with ONLY the suggestion" in json.dumps(self.history[-1:])
        return is_guess or not self.tools or "format" in (self.body.get("text") or {})

    def count(self, text):
        return json.dumps(self.history).count(text)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def _json(self, status, body, headers=None):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        for name, value in (headers or {}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def _error(self, status):
        kind = {401: "authentication_error", 429: "rate_limit_error"}.get(status, "api_error")
        error = {"type": kind, "code": status, "message": f"mock {status}"}
        # Or an agent would retry for minutes. Those that heed neither header have a setting in setups.py.
        self._json(status, {"type": "error", "error": error}, {"x-should-retry": "false", "retry-after-ms": 1})

    def _plan_used_up(self, resets_at):
        """With the headers of both Anthropic's and OpenAI's subscriptions."""
        kind = "usage_limit_reached" if self.path.endswith("/responses") else "rate_limit_error"
        headers = {
            "x-should-retry": "false",
            "anthropic-ratelimit-unified-status": "rejected",
            "anthropic-ratelimit-unified-reset": resets_at,
            "anthropic-ratelimit-unified-representative-claim": "five_hour",
            "x-codex-primary-used-percent": 100,
            "x-codex-primary-window-minutes": 300,
            "x-codex-primary-reset-at": resets_at,
        }
        error = {"type": kind, "message": "mock limit", "plan_type": "plus", "resets_at": resets_at}
        self._json(429, {"type": "error", "error": error}, headers)

    def _stream(self, events):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def _answer(self, request):
        path = self.path.partition("?")[0]
        if path.endswith(("/count_tokens", ":countTokens")):
            self._json(200, {"input_tokens": 10, "totalTokens": 10})
        elif path.endswith(":generateContent"):
            content = {"role": "model", "parts": [{"text": _ROUTING}]}
            self._json(200, {"candidates": [{"content": content, "finishReason": "STOP"}]})
        elif dialect := next((each for suffix, each in DIALECTS.items() if path.endswith(suffix)), None):
            if not request.is_side:
                self.server.requests.append(request)
            if (reply := decide(request, self.server.gate)).status == 200:
                self._stream(dialect(request, reply))
            elif reply.retry_after:
                self._json(429, {"error": {"message": "mock slow down"}}, {"retry-after": reply.retry_after})
            elif reply.resets_at:
                self._plan_used_up(reply.resets_at)
            else:
                self._error(reply.status)
        else:
            self._error(404)

    def do_GET(self):
        self._error(404)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or b"{}")
        with suppress(ConnectionError):  # the agent cancelled
            self._answer(Request(self.path, body))


class MockModel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.gate = threading.Event()
        self.requests = []
        """Those of the main conversation."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *exc):
        self.gate.set()
        self.shutdown()
        self.server_close()
