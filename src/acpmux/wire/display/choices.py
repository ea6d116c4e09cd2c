"""The ways to decide a permission request or a question. Every front end offers these, and no others.

`offered` makes the list: the daemon puts it into a request's row, and the CLI makes it from `pending`. A front end
asks `can_choose` before it takes a choice, and `call_for` what to send. The web app does the same in
web/src/wire/choices.ts, where `make lint-web` fails unless `KINDS` and `PASSED_ON` are just as they are here.

To let a choice carry something more, set the parameter in `offered` and name it in `PASSED_ON`. What the person types
for a choice, such as a form's `content`, is added to the parameters that `call_for` gives. So is the `message` of a
denial. For `allow_always`, a front end first asks `rule_propose`, and if that gives patterns, it lets the person edit
them and sends them as the `rules` of `allow`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from acpmux.wire.framing import Json

if TYPE_CHECKING:
    from acpmux.wire.display.rows import Answer


class Kind(NamedTuple):
    """What choosing an answer of one kind does."""

    verb: str
    """The name of the command, and of the `_acpmux/` method, that sends it."""
    agrees: bool
    """Whether it gives the agent what it asked for."""


KINDS = {
    "allow_once": Kind("allow", agrees=True),
    "allow_always": Kind("allow", agrees=True),
    "submit": Kind("answer", agrees=True),
    "reject_once": Kind("deny", agrees=False),
    "reject_always": Kind("deny", agrees=False),
    "decline": Kind("deny", agrees=False),
}
"""Every kind of answer, in the order in which they are shown."""
PASSED_ON = ("optionId", "always")
"""The parameters of an answer that a front end sends with it."""

_OPTION_KINDS = ("allow_once", "allow_always", "reject_once", "reject_always")


def offered(request: Mapping[str, Any], chat_id: str) -> list[Answer]:
    """The ways to decide an open request, in order. Their names are the agent's, and not yet safe to show."""

    def answer(kind: Any, name: str, **more: object) -> Answer:
        params = {"sessionId": chat_id, "requestId": request["requestId"], **more}
        return {"kind": kind, "name": name, "method": _method(kind), "params": params}

    if request["kind"] == "question":
        return [answer("submit", "Done" if "url" in request else "Answer"), answer("decline", "Decline")]

    options = [option for option in request["options"] if option["kind"] in _OPTION_KINDS]
    kinds = [option["kind"] for option in options]
    answers = [answer(option["kind"], option["name"], optionId=option["optionId"]) for option in options]
    # The daemon can remember an allowance for an agent that does not. Of two ways to allow, such as "staging" and
    # "production", it would have to guess which one is meant.
    if kinds.count("allow_once") == 1 and "allow_always" not in kinds:
        answers.append(answer("allow_always", "Always allow", always=True))
    # Saying no must always be possible.
    if "reject_once" not in kinds and "reject_always" not in kinds:
        answers.append(answer("reject_once", "Deny"))
    order = list(KINDS)
    return sorted(answers, key=lambda each: order.index(each["kind"]))


def can_choose(answer: Answer, *, clipped: bool) -> bool:
    """Nobody can agree to a request of which they were shown only a part. They can always refuse it."""
    return not (clipped and KINDS[answer["kind"]].agrees)


def call_for(answer: Answer, chat_id: str, request_id: str) -> tuple[str, Json]:
    """The method and the parameters that send an answer.

    A row may come from another machine. So the answer's own `method` is ignored, and so is the chat that it names, or
    that machine could have a key press run any method on any chat.
    """
    params = {key: value for key, value in answer["params"].items() if key in PASSED_ON}
    return _method(answer["kind"]), {"sessionId": chat_id, "requestId": request_id, **params}


def _method(kind: str) -> str:
    return f"_acpmux/{KINDS[kind].verb}"
