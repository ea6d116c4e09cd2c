"""Searching chats, and marking them read."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from acpmux.cli.command import Run, arg, command, flag, positive, usage
from acpmux.cli.output import describe, display
from acpmux.wire import link
from acpmux.wire.text import visible

if TYPE_CHECKING:
    from acpmux.wire.methods.attention import Hit


def _print_hit(hit: Hit) -> None:
    name = display.styled(display.one_line(link.address(hit["machine"], hit["name"])), "cyan", sys.stdout)
    where = display.styled(f"{hit['kind']}, {display.since(hit['at'])} ago, event {hit['seq']}", "dim", sys.stdout)
    pieces = (
        display.styled(visible(each), "bold" if n % 2 else "", sys.stdout) for n, each in enumerate(hit["snippet"])
    )
    print(f"{name}  {where}\n{display.indented(''.join(pieces))}")


@command(
    "search",
    arg("words", nargs="+", metavar="WORDS", help="put -- before words that start with a dash"),
    arg("--chat", action="append", default=[], metavar="CHAT", help="only in this chat; may be repeated"),
    arg("-n", "--limit", type=positive, default=20, metavar="N", help="show the newest N (default: 20)"),
)
def search(run: Run) -> None:
    """Find words in the prompts, replies and mail of every machine.

    A hit has all the words, in any order, letter case and English ending. Nothing is an operator.
    The newest come first, and a machine that did not answer is named.

    Examples:
      acpmux search flaky login test
      acpmux search --chat box/fix -n 5 store.db
    """
    found = run.client.search(" ".join(run.args.words), chats=run.args.chat, limit=run.args.limit)
    if run.args.json or not found["hits"]:
        run.show(found, "Nothing has all of those words.")
    else:
        for hit in found["hits"]:
            _print_hit(hit)
        sys.stdout.flush()
    run.warn("There are older hits. Add words, or raise -n." if found["more"] else "", "dim")
    run.warn(describe.outages(found["unreachable"]))


@command(
    "read",
    arg("chats", nargs="*", metavar="CHAT", help="the chats to mark"),
    flag("--all", help="every chat that can be reached"),
)
def read(run: Run) -> None:
    """Mark chats as read, without showing them.

    `last`, `history`, `attach` and a new prompt do so too.

    Examples:
      acpmux read fix docs
      acpmux read --all
    """
    if bool(run.args.chats) == run.args.all:
        raise usage("Name the chats, or give --all. See `acpmux read --help`.")
    chats = run.args.chats or [
        chat["sessionId"]
        for chat in run.client.chats()
        if chat.get("unread") and chat["status"] not in ("unreachable", "moving")
    ]
    marked = [run.client.mark_read(chat) for chat in chats]
    run.show({"sessions": marked}, f"Read: {', '.join(map(describe.address, marked))}" if marked else "None is unread.")
