"""Answering an agent's permission requests and questions."""

from __future__ import annotations

import argparse
import select
import sys
from typing import TYPE_CHECKING

from acpmux.cli.command import CHAT, Run, arg, command, flag, pair, usage
from acpmux.cli.conversation import live
from acpmux.cli.conversation.asker import Asker
from acpmux.cli.output import describe, display, request_text
from acpmux.cli.output.printer import Printer

if TYPE_CHECKING:
    from acpmux.wire.results import Decision, Request

_REQUEST = arg("request", nargs="?", metavar="REQUEST", help="its id; needed when several are open")
_OPTION = arg("--option", metavar="ID", help="choose this one of the agent's options, as `acpmux pending` lists them")


def _request_lines(request: Request) -> str:
    lines = [
        f"{describe.address(request)} {request['requestId']}: {describe.heading(request)}",
        request_text.details(request, whole=True),
        *map(display.indented, request_text.commands(request)),
    ]
    return "\n".join(filter(None, lines))


def _show(run: Run, decision: Decision) -> None:
    run.show(decision, f"{decision['outcome'].capitalize()}: {display.one_line(decision['title'], 200)}")
    run.warn(decision.get("advice", ""), "dim")


@command("pending", arg("chat", nargs="?", metavar="CHAT", help="default: all"))
def pending(run: Run) -> None:
    """List the permission requests and questions that wait for you.

    Examples:
      acpmux pending
      acpmux pending fix --json
    """
    listed = run.client.request("pending", {"sessionId": run.args.chat})
    nothing = "Nothing waits for you" + (" on the machines that answer." if listed["unreachable"] else ".")
    run.show(listed, lambda: "\n\n".join(map(_request_lines, listed["requests"])) or nothing)
    run.warn(describe.outages(listed["unreachable"]))


@command(
    "allow",
    CHAT,
    _REQUEST,
    flag("--always", help="also add a rule that allows later ones like it in this project"),
    arg("--rule", action="append", default=[], metavar="PATTERN", help="as --always, with this pattern; repeatable"),
    _OPTION,
)
def allow(run: Run) -> None:
    """Allow a permission request.

    Examples:
      acpmux allow fix
      acpmux allow fix r42 --always
      acpmux allow fix --rule 'pytest *'
      acpmux allow fix --option allow_for_session
    """
    args = run.args
    _show(run, run.client.allow(args.chat, args.request, always=args.always, option=args.option, rules=args.rule))


@command("deny", CHAT, _REQUEST, arg("-m", "--message", metavar="TEXT", help="tell the agent why"), _OPTION)
def deny(run: Run) -> None:
    """Deny a permission request, or decline a question.

    Examples:
      acpmux deny fix
      acpmux deny fix -m "Use make test instead"
    """
    _show(run, run.client.deny(run.args.chat, run.args.request, option=run.args.option, message=run.args.message))


@command(
    "answer", CHAT, arg("words", nargs="*", metavar="[REQUEST] FIELD=VALUE", help="as `acpmux pending` shows them")
)
def answer(run: Run) -> None:
    """Answer an agent's question.

    On a terminal, with no values, this asks for each field.

    Examples:
      acpmux answer fix
      acpmux answer fix database=postgres migrate=yes
    """
    words = run.args.words
    request = words.pop(0) if words and "=" not in words[0] else None
    try:
        content = dict(map(pair, words))
    except argparse.ArgumentTypeError as error:
        raise usage(f"{error}. See `acpmux answer --help`.") from None
    with live.person() as keyboard:
        still_open = run.client.pending(run.args.chat) if keyboard and not content and not run.args.json else []
        questions = [each for each in still_open if each["kind"] == "question" and request in (None, each["requestId"])]
        if not keyboard or not questions:
            _show(run, run.client.answer(run.args.chat, content, request))
            return
        asker = Asker(run.client, run.args.chat, Printer(None, sys.stderr), keyboard)
        asker.begin(questions[0])
        while asker.is_asking:
            select.select([keyboard.fd], [], [])
            asker.listen()
