"""What is said to the person to decide one request."""

from __future__ import annotations

from collections.abc import Callable, Generator
from functools import partial
from typing import TYPE_CHECKING

from acpmux.cli.output import request_text
from acpmux.cli.output.printer import Printer
from acpmux.client import AcpmuxError, Client
from acpmux.wire.forms import fields_of

if TYPE_CHECKING:
    from acpmux.wire.results import Request

Dialogue = Generator[None, str, None]
"""Is sent each line that the person types, and ends when the request is decided."""
Choices = dict[str, Callable[[], object]]

_DECLINE = "/decline"


def about(request: Request, client: Client, printer: Printer) -> Dialogue:
    chat, which = request["sessionId"], request["requestId"]
    if fields_of(request.get("schema")):
        return _form(request, client, printer)
    if details := request_text.details(request, whole=False):
        printer.aside(details, None)
    if request["kind"] == "permission":
        return _permission(request, client, printer)
    choices: Choices = {"yes": partial(client.answer, chat, {}, which), "no": partial(client.deny, chat, which)}
    return _choose("Accept? y or n", choices, printer)


def _choose(question: str, choices: Choices, printer: Printer) -> Dialogue:
    choices |= {word[0]: choice for word, choice in choices.items() if word.isalpha()}
    while True:
        printer.aside(f"  {question}", "bold")
        if choice := choices.get((yield).lower()):
            choice()
            return


def _permission(request: Request, client: Client, printer: Printer) -> Dialogue:
    allow, deny = (
        partial(decide, request["sessionId"], request["requestId"]) for decide in (client.allow, client.deny)
    )
    kinds, options = [option["kind"] for option in request["options"]], request_text.real_choices(request)
    words: Choices = {}
    # A word that could mean either of two options is not offered. Saying no must always be easy.
    if kinds.count("allow_once") == 1:
        words["yes"] = allow
    if (kinds.count("allow_always") or kinds.count("allow_once")) == 1:
        words["always"] = partial(allow, always=True)
    words["no"] = deny
    numbers: Choices = {}
    for number, option in enumerate(options, 1):
        printer.aside(f"  {number}. {request_text.label(option)}", None)
        numbers[str(number)] = partial(
            allow if request_text.verb(option) == "allow" else deny, option=option["optionId"]
        )
    keys = ", ".join(f"{word[0]} = {word}" for word in words)
    return _choose(f"Allow? {keys}{', or a number' if numbers else ''}", words | numbers, printer)


def _form(request: Request, client: Client, printer: Printer) -> Dialogue:
    printer.aside(f"  Type each answer, or {_DECLINE}.")
    chat, which, schema = request["sessionId"], request["requestId"], request["schema"]
    fields, typed = fields_of(schema), {}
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
            if (wrong := str(error.details.get("field"))) not in fields:
                raise
            printer.aside(f"✗ {error.message if typed[wrong] else f'{wrong} needs an answer.'}", "red")
            to_ask = [wrong]
