"""What is said to the person to decide one request."""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING

from acpmux.cli.output import request_text
from acpmux.cli.output.printer import Printer
from acpmux.client import AcpmuxError, Client
from acpmux.wire.display import choices
from acpmux.wire.display.forms import fields_of

if TYPE_CHECKING:
    from acpmux.wire.display.rows import Answer
    from acpmux.wire.results import Request

Dialogue = Generator[None, str, None]
"""A dialogue is sent each line that the person types, and ends when the request is decided."""

_DECLINE = "/decline"
_WORDS = {"allow_once": "yes", "submit": "yes", "allow_always": "always"}


def about(request: Request, client: Client, printer: Printer) -> Dialogue:
    """The dialogue that decides a request: a field at a time for a form, and otherwise one choice."""
    if fields_of(request.get("schema")):
        return _form(request, client, printer)
    return _choice(request, client, printer)


def _words(answers: list[Answer]) -> dict[str, Answer]:
    """The answers that yes, always and no stand for. A word that could mean either of two stands for neither."""
    kinds = [answer["kind"] for answer in answers]
    words: dict[str, Answer] = {}
    for answer in answers:
        if not choices.KINDS[answer["kind"]].agrees:
            words.setdefault("no", answer)  # saying no must always be easy, so it takes the first way to refuse
        elif kinds.count(answer["kind"]) == 1:
            words[_WORDS[answer["kind"]]] = answer
    return words


def _question(request: Request, words: dict[str, Answer], *, has_numbers: bool) -> str:
    if request["kind"] == "question":
        return "Accept? y or n"
    keys = [f"{word[0]} = {word}" for word in words]
    if has_numbers:
        keys.append("or a number")
    return f"Allow? {', '.join(keys)}; n: TEXT tells it why"


def _choice(request: Request, client: Client, printer: Printer) -> Dialogue:
    """Ask for a word, its first letter or a number. Agreeing to a clipped request only shows the rest, and asks
    again."""
    details = request_text.details(request, whole=False)
    if details:
        printer.aside(details, None)
    unshown = request_text.clipped_details(request)

    answers = choices.offered(request, request["sessionId"])
    words = _words(answers)
    by_key = words | {word[0]: answer for word, answer in words.items()}
    has_numbers = request_text.needs_listing(answers)
    if has_numbers:
        for number, answer in enumerate(answers, 1):
            printer.aside(f"  {number}. {request_text.label(answer)}", None)
            by_key[str(number)] = answer

    while True:
        printer.aside(f"  {_question(request, words, has_numbers=has_numbers)}", "bold")
        typed = yield
        key, _, reason = (part.strip() for part in typed.partition(":"))
        chosen = by_key.get(key.lower())
        if not chosen or (reason and choices.KINDS[chosen["kind"]].agrees):
            continue
        if choices.can_choose(chosen, clipped=bool(unshown)):
            if chosen["kind"] == "allow_always" and (yield from _allow_by_rules(request, client, printer)):
                return
            method, params = choices.call_for(chosen, request["sessionId"], request["requestId"])
            if reason:
                params["message"] = reason
            client.call(method, params)
            return
        printer.aside(unshown, None)
        printer.aside("  That was the rest of it. Nothing is allowed yet.")
        unshown = ""


def _allow_by_rules(request: Request, client: Client, printer: Printer) -> Generator[None, str, bool]:
    """Let the person accept or replace each proposed pattern, and allow by them. Returns False if none is proposed."""
    chat = request["sessionId"]
    proposal = client.propose_rules(chat, request["requestId"])
    if not proposal["patterns"]:
        return False
    patterns = []
    for proposed in proposal["patterns"]:
        printer.aside(f"  Always allow `{proposed}` {proposal['scope']}? y = yes, n = no, or another pattern", "bold")
        typed = yield
        if typed.lower() in ("", "y", "yes"):
            patterns.append(proposed)
        elif typed.lower() not in ("n", "no"):
            patterns.append(typed)
    decision = client.allow(chat, request["requestId"], rules=patterns)
    printer.aside(f"· {decision.get('advice', 'It is allowed this once.')}")
    return True


def _form(request: Request, client: Client, printer: Printer) -> Dialogue:
    """Ask for each field, and then again for any that the daemon refuses."""
    printer.aside(f"  Type each answer, or {_DECLINE}.")
    chat = request["sessionId"]
    which = request["requestId"]
    schema = request["schema"]
    fields = fields_of(schema)
    typed: dict[str, str] = {}
    to_ask = list(fields)
    while True:
        for name in to_ask:
            printer.aside(f"  {request_text.field(name, fields[name], schema.get('required'))}", "bold")
            typed[name] = yield
            if typed[name] == _DECLINE:
                client.deny(chat, which)
                return
        try:
            client.answer(chat, {name: value for name, value in typed.items() if value}, which)
            return
        except AcpmuxError as error:
            wrong = str(error.details.get("field"))
            if wrong not in fields:
                raise
            problem = error.message if typed[wrong] else f"{wrong} needs an answer."
            printer.aside(f"✗ {problem}", "red")
            to_ask = [wrong]
