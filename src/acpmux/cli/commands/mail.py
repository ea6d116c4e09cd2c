"""Mail, children and take-over."""

from __future__ import annotations

import os
import sys
import time
from typing import TYPE_CHECKING

from acpmux.cli.command import CHAT, Run, arg, command, flag, positive, prompt_id, read_text, usage
from acpmux.cli.output import describe, display, tables
from acpmux.client.connector import Connector
from acpmux.wire import link

if TYPE_CHECKING:
    from acpmux.wire.results import Message

_UNSENT = {
    "unsent": "Unsent: it never reached the agent.",
    "retracted": "Retracted: the agent is working on it, and is told next.",
    "too_late": "Too late: it has been read.",
}


def _state(message: Message) -> str:
    return f"{message['state']} ({message['reason']})" if message["reason"] else message["state"]


@command(
    "message",
    arg("chat", nargs="?", metavar="CHAT", help="the recipient; leave it out with --reply-to"),
    arg("text", metavar="TEXT", help="the body, or - to read it from stdin"),
    arg("--reply-to", metavar="ID", help="answer this message, which decides where the answer goes"),
    arg("--thread", metavar="ID", help="with --reply-to: refuse unless it is in this thread"),
    arg("--key", type=prompt_id, metavar="K", help="send once, however often this is run"),
)
def message(run: Run) -> None:
    """Mail a chat, or answer a message.

    A message wakes an idle chat, and waits for a busy one. Inside a chat, it is from that chat.
    When you answer a message between two chats, you write in the place of the one that got it.

    Examples:
      acpmux message review "The branch is ready"
      acpmux message --reply-to msg_0123456789abcdef01234567 "Use the second option"
    """
    args = run.args
    if (args.chat is None) == (args.reply_to is None) or (args.thread and not args.reply_to):
        raise usage('Give CHAT "TEXT", or --reply-to ID "TEXT". Put the text in quotes.')
    text = read_text(args.text)
    if args.reply_to:
        sent = run.client.reply(args.reply_to, text, thread=args.thread, key=args.key)
    else:
        sent = run.client.message(args.chat, text, key=args.key)
    line = f"{sent['id']} to {sent['toName'] or 'the person'} is {_state(sent)}."
    run.show(sent, f"{line}\n{sent['advice']}" if "advice" in sent else line)


@command("unsend", arg("id", metavar="ID", help="as `message` and `inbox` print it"))
def unsend(run: Run) -> None:
    """Take a message back, or drop one that is held.

    Examples:
      acpmux unsend msg_0123456789abcdef01234567
    """
    result = run.client.unsend(run.args.id)
    run.show(result, _UNSENT[result["state"]])


def _message_lines(message: Message) -> str:
    sender = message["fromName"] or "the person"
    sender += " (typed by the person)" if message["byPerson"] and message["from"] else ""
    when = time.strftime("%b %d %H:%M", time.localtime(message["createdAt"]))
    heading = f"{message['id']}  {when}  {sender} → {message['toName'] or 'the person'}  {_state(message)}"
    return f"{display.one_line(heading)}\n{display.indented(message['body'], '  │ ')}"


@command(
    "inbox",
    arg("chat", nargs="?", metavar="CHAT", help="default: all mail, or inside a chat its own"),
    flag("--sent", help="also what the chat sent"),
    flag("--held", help="only what waits for you"),
    arg("--thread", metavar="ID", help="only this thread"),
    arg("-n", "--limit", type=positive, default=100, metavar="N", help="the last N messages (default: 100)"),
)
def inbox(run: Run) -> None:
    """List messages, oldest first.

    `resume` lets through what the guard holds, `hand-back` what a take-over holds, and `unsend` drops a message.

    Examples:
      acpmux inbox review
      acpmux inbox --held
    """
    args = run.args
    listed = run.client.inbox(args.chat, sent=args.sent, held=args.held, thread=args.thread, limit=args.limit)
    nothing = "No mail is held." if args.held else "No mail."
    run.show(listed, lambda: "\n\n".join(map(_message_lines, listed["messages"])) or nothing)
    run.warn(f"These are the last {args.limit}. -n shows more, up to 1000." if listed["more"] else "")
    run.warn(describe.outages(listed["unreachable"]))


@command("children", CHAT)
def children(run: Run) -> None:
    """List a chat's descendants, on every machine.

    Examples:
      acpmux children lead
    """
    found = run.client.children(run.args.chat)
    if run.args.json or not found:
        run.show({"sessions": found}, "It has no children.")
    else:
        tables.print_tree(found)


@command("take-over", CHAT)
def take_over(run: Run) -> None:
    """Take a chat over from the agents that manage it.

    Their mail is held until you hand it back, and no other agent can cancel, stop or change it. Its turn goes on.

    Examples:
      acpmux take-over worker
    """
    chat = run.client.take_over(run.args.chat)
    name, held = describe.address(chat), chat.get("heldMail", 0)
    already = f" `acpmux inbox {name} --held` shows what is held." if held else ""
    run.show(chat, f"{name} is yours. Mail from its managers waits for `acpmux hand-back {name}`.{already}")


@command("hand-back", CHAT)
def hand_back(run: Run) -> None:
    """End a take-over, and deliver the mail that it held.

    Examples:
      acpmux hand-back worker
    """
    chat = run.client.hand_back(run.args.chat)
    name = link.address(chat["machine"], chat["name"])
    guarded = f" The guard still holds mail, which `acpmux resume {name}` lets through." if chat.get("heldMail") else ""
    run.show(chat, f"{name} is handed back.{guarded}")


@command("mcp")
def mcp(run: Run) -> None:
    """Serve the tools for children and mail over MCP, on stdin and stdout.

    Every chat's agent is given this. Run from elsewhere, the tools act as you.

    Examples:
      acpmux mcp
    """
    if os.isatty(0) or run.args.json:
        raise usage("This is for an agent to run, and acpmux gives it to each of its own.")
    if not (path := os.environ.get("ACPMUX_SOCKET")):
        (connector := Connector()).open().close()
        path = connector.home.socket
    # The relay gets a fresh interpreter, so that it runs without all the modules that a command imports.
    relay = os.path.join(os.path.dirname(__file__), "..", "..", "mcp", "relay.py")
    os.execv(sys.executable, [sys.executable, "-I", "-S", os.path.normpath(relay), path])
