"""The one error type that crosses the wire. Programs match on its `reason`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from acpmux.wire.results import Error

# ACP reserves -32768..-32000, and there -32000 means "log in", not "server error".
_REFUSED = 1000
_CODES = {
    "frame.unreadable": -32700,
    "frame.invalid": -32600,
    "limit.frame": -32600,
    "limit.depth": -32600,
    "method.unknown": -32601,
    "validation.invalid": -32602,
    "remote.cwd_not_checkout": -32602,
    "internal": -32603,
    "request.cancelled": -32800,
    "agent.login_required": -32000,
    "chat.not_found": -32002,
    "resource.not_found": -32002,
}
_END_CHARS = 4500

SETUP_FAILED = "setup.failed"
"""The reason of a chat that waits for the person because its folder's set-up failed."""


def _clipped(text: str) -> str:
    """Cut a huge text in its middle. An error may quote a huge value, with the way out before or after it."""
    return text if len(text) < 3 * _END_CHARS else f"{text[:_END_CHARS]} [...] {text[-_END_CHARS:]}"


class AcpmuxError(Exception):
    """A refusal or a failure, with a stable `reason` and a `message` for people."""

    def __init__(self, reason: str, message: str, *, retryable: bool = False, **details: Any) -> None:
        super().__init__(message := _clipped(message))
        self.reason = reason
        self.message = message
        self.retryable = retryable
        self.details: dict[str, Any] = {
            key: _clipped(each) if isinstance(each, str) else each for key, each in details.items()
        }

    @property
    def advice(self) -> str | None:
        """The end of the message that says what to do, if whoever raised the error has set it apart."""
        advice = self.details.get("advice")
        return advice if isinstance(advice, str) else None

    @property
    def problem(self) -> str:
        """The message without `advice`, for a front end that offers the way out in a form of its own."""
        return self.message.removesuffix(self.advice or "").rstrip()

    def summary(self) -> Error:
        summary: Error = {"reason": self.reason, "message": self.message, "retryable": self.retryable}
        if isinstance(resets_at := self.details.get("resetsAt"), int | float):
            summary["resetsAt"] = resets_at
        return summary

    def to_wire(self) -> dict[str, Any]:
        data = {"reason": self.reason, "retryable": self.retryable, **self.details}
        return {"code": _CODES.get(self.reason, _REFUSED), "message": self.message, "data": data}

    @classmethod
    def from_wire(cls, error: dict[str, Any]) -> AcpmuxError:
        return cls(message=error["message"], **error["data"])


class ProgramError(AcpmuxError):
    """A failure of another program. `output` is the end of what it printed, and does not cross the wire."""

    def __init__(self, reason: str, message: str, output: str, *, retryable: bool = False) -> None:
        super().__init__(reason, message, retryable=retryable)
        self.output = output


def advised(reason: str, problem: str, advice: str | None, *, retryable: bool = False) -> AcpmuxError:
    """An error whose message says what is wrong and then what to do, and which keeps the two apart."""
    if not advice:
        return AcpmuxError(reason, problem, retryable=retryable)
    return AcpmuxError(reason, f"{problem} {advice}", retryable=retryable, advice=advice)


def invalid(message: str) -> AcpmuxError:
    return AcpmuxError("validation.invalid", message)


def cancelled() -> AcpmuxError:
    return AcpmuxError("request.cancelled", "Request cancelled.")


def unknown_method(method: object) -> AcpmuxError:
    return AcpmuxError("method.unknown", f"Method not found: {method}")


def did_you_mean(word: str, choices: list[str], heading: str = "Choose from") -> str:
    """A sentence to append to an error: the nearest choice, or all of them."""
    import difflib  # imported late, since only a failure needs it

    if near := difflib.get_close_matches(word[:100].lower(), choices, n=1):
        return f"Did you mean {near[0]}?"
    return f"{heading}: {', '.join(choices)}." if choices else "There is nothing to choose from."
