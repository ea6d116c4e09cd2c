"""Starting chats and prompting them."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

from acpmux.cli.command import (
    CHAT,
    MACHINE,
    TIMEOUT,
    Run,
    arg,
    command,
    flag,
    has_screen,
    prompt_id,
    read_text,
    tags,
    usage,
)
from acpmux.cli.conversation import live
from acpmux.cli.output import describe, display
from acpmux.client.channel import deadline_in, remaining
from acpmux.client.turn import never_ran, unacknowledged
from acpmux.wire.errors import invalid
from acpmux.wire.framing import Json

if TYPE_CHECKING:
    from acpmux.wire.results import Accepted

_POLICIES = ("deny-all", "ask", "approve-reads", "approve-edits", "approve-all")
POLICY = arg("--policy", type=str.lower, choices=_POLICIES, metavar="P", help=f"one of {', '.join(_POLICIES)}")
_TEXT_HELP = "the prompt, or - to read it from stdin"
_NEW_CHAT = (
    arg(
        "-m", "--agent", metavar="AGENT[/MODEL]", default="", help="default: default_agent, or the first that is ready"
    ),
    arg("-n", "--name", help="default: the agent's name and a number"),
    arg("--cwd", metavar="DIR", help="where it works (default: here; with --machine, a copy of this checkout)"),
    MACHINE,
    POLICY,
    arg("--mode", help="the agent's mode, such as plan"),
    flag("--worktree", help="give it a git worktree and a branch of its own"),
    arg("--base", metavar="REF", help="with --worktree: where it begins (default: the project's base, or HEAD)"),
    arg("--branch", metavar="NAME", help="with --worktree: its new branch (default: acpmux/ and the chat's name)"),
    flag("--sandbox", help="let it write only its folder, and hide your other files (Linux)"),
    tags("tag the chat; may be repeated"),
)
_DETACH = flag("-d", "--detach", help="do not attach")
_PLAIN = flag("--plain", help="attach as plain lines of text, not in the terminal UI")
_PROMPTING = (
    flag("--no-wait", help="return once the prompt is stored"),
    flag("-q", "--quiet", help="print only the reply"),
    arg("--prompt-id", type=prompt_id, metavar="ID", help="a chat runs an id once, however often it is sent"),
    arg("--attach", action="append", default=[], metavar="FILE", help="add an image or a file; may be repeated"),
    TIMEOUT,
)


def _prompt(text: str, files: list[str]) -> list[Json]:
    blocks = [{"type": "text", "text": text}] if (text := read_text(text)).strip() else []
    if files:
        from acpmux.cli.attachments import block_for  # imported late, since most commands do not need it

        blocks += map(block_for, files)
    if not blocks:
        raise invalid("The prompt is empty.")
    return blocks


def _submit(run: Run, chat: str, prompt: list[Json], given_id: str | None, deadline: float | None) -> Accepted:
    its_id = given_id or os.urandom(8).hex()
    submit = run.client.steer if getattr(run.args, "steer", False) else run.client.submit
    try:
        accepted = submit(chat, prompt, prompt_id=its_id, timeout=remaining(deadline))
    except KeyboardInterrupt:
        raise unacknowledged("interrupted", its_id) from None
    if accepted["status"] == "removed":
        raise never_ran(accepted["sessionId"], its_id)
    return accepted


def _follow(run: Run, accepted: Accepted, deadline: float | None) -> None:
    args, steered = run.args, {key: value for key, value in accepted.items() if key in ("joined", "why")}
    run.warn(str(steered.get("why") or ""))
    if args.no_wait:
        fate = "joined the running turn" if steered.get("joined") else f"is {accepted['status']}"
        run.show(accepted, "" if args.quiet else f"Prompt {accepted['promptId']} {fate}.")
        return
    sent = live.follow_turn(run.client, accepted, deadline, stream=not args.json, quiet=args.quiet or args.json)
    run.show({**sent, **steered})
    if sent["stopReason"] != "end_turn" and not args.json:
        print(f"acpmux: the turn ended: {display.one_line(sent['stopReason'])}", file=sys.stderr)


@command("new", arg("text", nargs="?", metavar="TEXT", help=_TEXT_HELP), *_NEW_CHAT, _DETACH, _PLAIN)
def new(run: Run) -> None:
    """Start a chat, and attach to it on a terminal.

    Examples:
      acpmux new
      acpmux new -m codex -n docs -d "Update the README"
      acpmux new -m claude/opus --cwd ~/src/app --policy approve-edits
      acpmux new --worktree --base origin/main --branch fix/cart --mode plan
      acpmux new --machine box --cwd ~/src/app
    """
    from acpmux.cli import starting  # imported late, since most commands do not need it
    from acpmux.cli.conversation import attached

    prompt = None if run.args.text is None else _prompt(run.args.text, [])
    chat = starting.start(run, prompt)
    if prompt:
        with starting.undone_if_refused(run.client, chat):
            _submit(run, chat["sessionId"], prompt, None, None)
        chat = run.client.info(chat["sessionId"])
    if run.args.detach or run.args.json or not (os.isatty(1) and live.on_terminal()):
        run.show(chat, describe.address(chat))
    elif has_screen() and not run.args.plain:
        run.programs.tui(chat["sessionId"])
    else:
        attached.attach(run.client, chat["sessionId"])


@command("run", arg("text", metavar="TEXT", help=_TEXT_HELP), *_NEW_CHAT, *_PROMPTING, _DETACH)
def run_once(run: Run) -> None:
    """Start a chat, send it a prompt, and print the reply.

    The chat stays, so you can go on with it. -d is the same as --no-wait, and with -q prints the chat's name.
    With --prompt-id, the same command in the same folder finds the chat that it made before.

    Examples:
      acpmux run "What does this project do?"
      git diff | acpmux run -q -m gemini --policy deny-all -
    """
    from acpmux.cli import starting  # imported late, since most commands do not need it

    args = run.args
    args.no_wait |= args.detach
    prompt, deadline = _prompt(args.text, args.attach), deadline_in(args.timeout)
    chat = starting.start(run, prompt, args.prompt_id, deadline)
    with starting.undone_if_refused(run.client, chat):
        accepted = _submit(run, chat["sessionId"], prompt, args.prompt_id, deadline)
    if args.quiet and args.no_wait:
        run.show(accepted, describe.address(chat))
        return
    run.warn("" if args.quiet else f"· {describe.address(chat)}", "dim")
    _follow(run, accepted, deadline)


@command(
    "send",
    CHAT,
    arg("text", metavar="TEXT", help=_TEXT_HELP),
    *_PROMPTING,
    flag("--steer", help="put it into the running turn if the agent can take it there, and else queue it"),
)
def send(run: Run) -> None:
    """Send a prompt, and stream the reply.

    A busy chat queues it, and a sleeping one wakes. The reply goes to stdout, and tool calls to stderr.
    On a terminal you answer requests in place; elsewhere this waits while another client answers.
    Ctrl-C stops the watching, not the turn.

    Examples:
      acpmux send fix "Now add a test"
      acpmux send fix --attach screenshot.png "Why is this misaligned?"
      acpmux send fix --steer "Leave the database alone"
      acpmux send fix --no-wait - < task.md
    """
    args = run.args
    prompt, deadline = _prompt(args.text, args.attach), deadline_in(args.timeout)
    _follow(run, _submit(run, args.chat, prompt, args.prompt_id, deadline), deadline)


@command("attach", CHAT, _PLAIN)
def attach(run: Run) -> None:
    """Watch a chat from its latest output, and type to it.

    On a terminal this opens the terminal UI.
    With --plain, Enter sends a prompt, and /cancel ends the turn. Ctrl-D leaves, and the chat goes on.
    From a pipe each line is a prompt, and the exit code is not 0 if one of them fails.

    Examples:
      acpmux attach fix
      acpmux attach --plain fix
    """
    if run.args.json:
        raise usage("attach has no JSON form. Use `acpmux log -f --json CHAT`.")
    if has_screen() and not run.args.plain:
        run.programs.tui(run.client.info(run.args.chat)["sessionId"])
        return
    from acpmux.cli.conversation import attached  # imported late, since most commands do not need it

    attached.attach(run.client, run.args.chat)
