"""Following one prompt from the queue to the end of its turn."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

from acpmux.wire import link
from acpmux.wire.errors import SETUP_FAILED, AcpmuxError
from acpmux.wire.text import Reply

if TYPE_CHECKING:
    from acpmux.wire.events import Event, PromptRemoved, Steered
    from acpmux.wire.results import Accepted, Chat, Error, Queue


class Sent(TypedDict):
    """The result of a prompt whose turn has ended."""

    sessionId: str
    promptId: str
    reply: str
    stopReason: str
    advice: NotRequired[str]
    """What to tell an agent whose prompt is `held` or only `mailed`, and so has no reply."""


def _as_mail(chat: str, prompt_id: str, stop_reason: str, advice: str) -> Sent:
    return {"sessionId": chat, "promptId": prompt_id, "reply": "", "stopReason": stop_reason, "advice": advice}


def unwatched(accepted: Accepted) -> Sent | None:
    if "unwatched" not in accepted:
        return None
    stop_reason = "held" if accepted["status"] == "held" else "mailed"
    return _as_mail(accepted["sessionId"], accepted["promptId"], stop_reason, accepted["unwatched"])


def never_ran(chat: str, prompt_id: str) -> AcpmuxError:
    message = f"Prompt {prompt_id} was removed from the queue and never ran. To run it, send it with a new id."
    return AcpmuxError("prompt.removed", message, sessionId=chat, promptId=prompt_id)


CUT_SHORT = {
    "timeout": "Timed out",
    "interrupted": "Interrupted",
    "machine.disconnected": "The link was cut",
    "daemon.disconnected": "The daemon went away",
}
"""The reasons that leave open whether a call took effect."""


def unacknowledged(reason: str, prompt_id: str) -> AcpmuxError:
    message = (
        f"{CUT_SHORT[reason]} before the chat acknowledged the prompt, so it may or may not have been sent.\n"
        f"Send it again with `--prompt-id {prompt_id}`, and it runs only once."
    )
    return AcpmuxError(reason, message, retryable=True, promptId=prompt_id)


def _goes_on(chat: str, details: dict[str, Any]) -> AcpmuxError:
    message = f"Timed out, and the prompt goes on. `acpmux wait {chat}` waits for it."
    return AcpmuxError("timeout", message, retryable=True, **details)


class TurnWatch:
    """Reads a chat's events, and says when one prompt's turn has ended, and how."""

    def __init__(self, accepted: Accepted, chat: Chat, read_queue: Callable[[str], Queue]) -> None:
        """`chat` is the summary from when the stream of events began, which is after the prompt was accepted."""
        self._ids = {"sessionId": accepted["sessionId"], "promptId": accepted["promptId"]}
        self._machine = chat["machine"]
        self._name = link.address(chat["machine"], chat["name"])
        self._paused_at = chat["lastSeq"] if chat["status"] in ("failed", "closed") else 0
        error = chat["error"]
        self._failed_setup = error if error and error["reason"] == SETUP_FAILED else None
        self._read_queue = read_queue
        self._reply = Reply()
        self._turn_id = accepted["promptId"]
        self._behind_failure = False
        self.started = False

    def see(self, event: Event) -> Sent | None:
        """Take the next event, and return the result if it ends the turn.

        Raises if the turn failed, or the prompt was removed or is stuck in a paused queue.
        """
        if self.started and event["kind"] in Reply.KINDS:
            self._reply.add(event["kind"], event["data"])
        elif sent := self._see_progress(event):
            return sent
        if event["seq"] == self._paused_at and not self.started:
            self._check_stuck(self._failed_setup)
        return None

    def _see_progress(self, event: Event) -> Sent | None:
        if event["kind"] == "status_changed":
            if not self.started and event["data"]["status"] in ("failed", "closed"):
                self._check_stuck(None if self._behind_failure else event["data"]["error"])
        elif event["kind"] == "steered":
            if event["data"]["promptId"] == self._ids["promptId"]:
                return self._see_steered(event["data"])
        elif event["kind"] == "turn_started":
            if event["data"]["promptId"] == self._turn_id:
                self.started = True
            else:
                self._behind_failure = False
        elif event["kind"] == "turn_ended":
            if event["data"]["promptId"] == self._turn_id:
                return self._result(event["data"]["error"], event["data"]["stopReason"] or "cancelled")
            self._behind_failure = bool(event["data"]["error"])
        elif event["kind"] == "prompt_removed":
            if event["data"]["promptId"] == self._turn_id:
                return self._see_removed(event["data"])
            self._behind_failure = False
        return None

    def _see_steered(self, steered: Steered) -> Sent | None:
        if steered.get("error") or not steered["turnId"]:
            return self._result(steered.get("error"), "end_turn")
        self._turn_id = steered["turnId"]
        self.started = True
        return None

    def _see_removed(self, removed: PromptRemoved) -> Sent:
        if removed.get("delivery") != "held":
            raise never_ran(*self._ids.values())
        advice = f"The person has taken {self._name} over. The message is stored, and waits for them."
        return _as_mail(self._ids["sessionId"], removed["promptId"], "held", advice)

    def _result(self, error: Error | None, stop_reason: str) -> Sent:
        if error:
            message = link.advice_for(self._machine, error["message"])
            details = self._details() | {key: value for key, value in error.items() if key == "resetsAt"}
            raise AcpmuxError(error["reason"], message, retryable=bool(error["retryable"]), **details)
        chat, prompt = self._ids.values()
        return {"sessionId": chat, "promptId": prompt, "reply": self._reply.text, "stopReason": stop_reason}

    def _details(self) -> dict[str, Any]:
        return {**self._ids, "reply": self._reply.text}

    def _check_stuck(self, start_failure: Error | None) -> None:
        queue = self._read_queue(self._ids["sessionId"])
        if queue["paused"] and any(each["promptId"] == self._ids["promptId"] for each in queue["queue"]):
            why = start_failure or AcpmuxError("chat.needs_person", f"{self._name} failed or was stopped.").summary()
            kept = f"The prompt stays queued: `acpmux resume {self._name}` runs it."
            if why["reason"] == SETUP_FAILED:  # its message has the ways on
                kept = "The prompt stays queued until then."
            message = link.advice_for(self._machine, why["message"])
            raise AcpmuxError(why["reason"], f"{message}\n{kept}", **self._details())

    def timeout(self) -> AcpmuxError:
        return _goes_on(self._name, self._details())


def timed_out_unwatched(accepted: Accepted) -> AcpmuxError:
    """The error for a prompt whose time ran out before any of its events could be read."""
    details = {"sessionId": accepted["sessionId"], "promptId": accepted["promptId"], "reply": ""}
    return _goes_on(accepted["sessionId"], details)
