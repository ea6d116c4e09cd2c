"""Opening the web app, and managing the browsers that are signed in to it."""

from __future__ import annotations

import io
import os
import subprocess
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from acpmux.cli.command import Run, arg, command, flag, usage
from acpmux.cli.output import display
from acpmux.wire import link
from acpmux.wire.errors import AcpmuxError

if TYPE_CHECKING:
    from acpmux.wire.methods.web import SignInLink

# The browser is opened by a process of its own. Otherwise a browser that starts would tie up this terminal.
_OPEN = "import sys, webbrowser; webbrowser.open(sys.stdin.read())"


def _has_desktop() -> bool:
    return sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))


def _open(url: str) -> None:
    quiet = subprocess.DEVNULL
    words = [sys.executable, "-I", "-c", _OPEN]
    opener = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True)
    with suppress(subprocess.TimeoutExpired):
        opener.communicate(url.encode(), timeout=1)


def _print_qr_code(url: str) -> None:
    import segno

    segno.make_qr(url, error="L").terminal(drawn := io.StringIO(), compact=True, border=2)
    for line in drawn.getvalue().splitlines():
        print(f"\x1b[97;40m{line}\x1b[0m")  # white on black, since a light theme would invert the code


def _way_there(made: SignInLink, machine: str | None) -> str:
    if made["public"]:
        return ""
    if not machine:
        return "It works on this machine. For a phone, set web.public_url in config.toml."
    forward = f"ssh with `-L {made['port']}:127.0.0.1:{made['port']}`"
    return f"It works on {machine}, or here through {forward}. For a phone, set web.public_url in its config.toml."


def _link(run: Run, chat: str | None, machine: str | None) -> SignInLink:
    try:
        return run.client.web_link(chat=chat, machine=machine)
    except AcpmuxError as error:
        if not (chat and machine and error.reason == "chat.not_found"):
            raise
        name = run.client.info(chat)["name"]  # this call fails with its own error if no machine has the chat
        message = f"{name} is not on {machine}. Move it there, or leave out --machine."
        raise AcpmuxError(error.reason, message) from None


def _sign_in(run: Run, machine: str | None) -> None:
    chat = run.args.chat
    made = _link(run, chat, machine)
    if opens := not (run.args.no_open or run.args.json or machine or chat) and _has_desktop():
        _open(run.client.web_link()["localUrl"])  # a link works once, so the browser gets a second one
    run.show(made, made["url"])
    if not run.args.json and sys.stdout.isatty() and (made["public"] or not opens):
        _print_qr_code(made["url"])
    scope = f" for {chat} and its descendants" if chat else ""
    opened = "Opening the app in your browser. " if opens else ""
    run.warn(f"{opened}This link signs one browser in{scope}, within 10 minutes.", "dim")
    run.warn(_way_there(made, machine), "dim")


def _list(run: Run, machine: str | None) -> None:
    sign_ins = run.client.sign_ins(machine)
    if run.args.json or not sign_ins:
        run.show({"signIns": sign_ins}, "No browser is signed in.")
        return
    names = {chat["sessionId"]: link.address(chat["machine"], chat["name"]) for chat in run.client.chats()}
    rows = [
        [
            each["id"],
            each["browser"],
            names.get(each["chat"], "a chat that is gone") if each["chat"] else "everything",
            f"{display.since(each['createdAt'])} ago",
            "now" if each["connected"] else f"{display.since(each['seenAt'])} ago",
        ]
        for each in sign_ins
    ]
    display.print_table([["ID", "BROWSER", "FOR", "SIGNED IN", "SEEN"], *rows])


@command(
    "web",
    arg("action", nargs="?", choices=["ls", "revoke"], help="list the browsers that are signed in, or sign one out"),
    arg("id", nargs="?", metavar="ID", help="with revoke: a sign-in, or all"),
    flag("--no-open", help="only show the link"),
    arg("--chat", metavar="CHAT", help="a link for only that chat and its descendants"),
    arg("--machine", metavar="M", help="serve it from that machine, so that it works while this one sleeps"),
)
def web(run: Run) -> None:
    """Open the web app, or make a link that signs a phone in.

    A link works once. The browser then stays signed in until you revoke it.

    Examples:
      acpmux web
      acpmux web --machine box
      acpmux web --chat fix
      acpmux web ls
      acpmux web revoke all
    """
    args = run.args
    machine = None if link.is_local(args.machine or None) else args.machine
    if args.action and args.chat is not None:
        raise usage(f"--chat makes a link, and does not go with {args.action}.")
    if (args.action == "revoke") != (args.id is not None):
        raise usage("Give revoke an id from `acpmux web ls`, or all." if args.id is None else "ls takes no id.")
    if args.action == "revoke":
        gone = run.client.revoke_sign_in(args.id, machine)
        lines = [f"Signed out {each['id']} ({each['browser']})." for each in gone]
        run.show({"signIns": gone}, "\n".join(lines) or "No browser was signed in.")
    elif args.action:
        _list(run, machine)
    else:
        _sign_in(run, machine)
