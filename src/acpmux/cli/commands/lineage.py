"""Making a chat from an earlier conversation, and writing one out."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, TYPE_CHECKING

from acpmux.cli import starting
from acpmux.cli.command import CHAT, MACHINE, Run, arg, command, flag, usage
from acpmux.cli.commands.talk import POLICY
from acpmux.cli.output import describe, display, progress
from acpmux.wire import link
from acpmux.wire.errors import AcpmuxError

if TYPE_CHECKING:
    from acpmux.wire.methods.lineage import AgentSession
    from acpmux.wire.results import ChatDetail

_NEWEST = 20
_CANNOT_KNOW = (
    "· The secrets in the agent's variables and MCP servers are hidden. acpmux cannot know one that came from a file, a"
    " command or a prompt, or that was printed encoded or in part, so look before you share this."
)


def _show_made(run: Run, chat: ChatDetail, what: str) -> None:
    run.show(chat, describe.address(chat))
    run.warn(f"· {what}, in {describe.folder(chat)}, with the policy {chat['policy']}", "dim")
    if chat["memory"] == "transcript":
        run.warn(f"{chat['agent']} goes on from a transcript: the latest prompts and replies, with no tool calls.")


def _print_sessions(shown: list[AgentSession], machine: str) -> None:
    rows = [
        [
            each["agentSessionId"],
            each["agent"],
            display.since(each["activeAt"]) if each["activeAt"] else "",
            display.folder(each["cwd"]) if machine == link.LOCAL else each["cwd"],
            display.one_line(each["title"] or "", 50),
        ]
        for each in shown
    ]
    display.print_table([["SESSION", "AGENT", "ACTIVE", "FOLDER", "TITLE"], *rows])


def _list_sessions(run: Run) -> None:
    args = run.args
    if args.name or args.policy:
        raise usage("Give the SESSION to adopt. `acpmux adopt` lists them.")
    with progress.Bar(run) as bar:
        bar.show({"text": "Asking the agents", "done": 0, "total": 0})
        found = run.client.adoptable(agent=args.agent, cwd=args.cwd, machine=args.machine)
        if not found["sessions"] and (typed := starting.unexpanded(run)):
            found = run.client.adoptable(agent=args.agent, cwd=typed, machine=args.machine)
    sessions = found["sessions"]
    if args.json or not sessions:
        run.show(found, "No sessions to adopt.")
    else:
        _print_sessions(shown := sessions if args.all else sessions[:_NEWEST], found["machine"])
        more = f" --all lists {len(sessions) - len(shown)} more." if len(shown) < len(sessions) else ""
        there = f" --machine {args.machine}" if args.machine else ""
        run.warn(f"`acpmux adopt SESSION{there}` continues one as a chat.{more}", "dim")
    for each in found["problems"]:
        run.warn(f"{each['agent']} could not be asked: {link.advice_for(found['machine'], each['error']['message'])}")


@command(
    "adopt",
    arg("session", nargs="?", metavar="SESSION", help="an id from the list, or its start"),
    arg("-m", "--agent", metavar="AGENT", help="only this agent's sessions"),
    arg("-n", "--name", help="default: the agent's name and a number"),
    arg(
        "--cwd", metavar="DIR", help="list only sessions in or below it; or the folder of a SESSION that is not listed"
    ),
    MACHINE,
    POLICY,
    flag("--all", help=f"list more than the newest {_NEWEST}"),
)
def adopt(run: Run) -> None:
    """Continue a session from an agent's own terminal.

    With no SESSION, this lists them. The chat gets the session's history, and goes on in its folder.
    Quit the session in the agent's terminal first. `acpmux info` shows the command that goes back.

    Examples:
      acpmux adopt
      acpmux adopt --cwd . -m claude
      acpmux adopt 20b158fc -n fix
    """
    args = run.args
    if args.session is None:
        _list_sessions(run)
        return
    chosen = {key: getattr(args, key) for key in ("agent", "name", "machine", "policy")}
    chat = starting.in_given_folder(run, lambda cwd: run.client.adopt(args.session.strip(), cwd=cwd, **chosen))
    _show_made(run, chat, "adopted")


@command(
    "fork",
    CHAT,
    arg("-m", "--agent", metavar="AGENT[/MODEL]", default="", help="default: the chat's own"),
    arg("-n", "--name", help="default: the chat's name and a number"),
    flag("--worktree", help="give it a git worktree, with the chat's commits and uncommitted work"),
)
def fork(run: Run) -> None:
    """Start a new chat from a chat's history.

    Without --worktree, both work in the same folder. The fork has an empty queue and the default policy.
    Where the agent cannot fork its memory, and in another agent, it goes on from a transcript.

    Examples:
      acpmux fork fix
      acpmux fork fix --worktree
      acpmux fork fix -m codex -n second-opinion
    """
    agent, _, model = run.args.agent.partition("/")
    chat = run.client.fork(
        run.args.chat, name=run.args.name, agent=agent or None, model=model or None, worktree=run.args.worktree
    )
    _show_made(run, chat, f"a fork of {run.args.chat}")
    run.warn(chat.get("advice", ""))


@contextmanager
def _whole_or_not(path: str, *, replace: bool) -> Iterator[IO[bytes]]:
    if path == "-":
        yield sys.stdout.buffer
        return
    if os.path.lexists(path) and not (replace and os.path.isfile(path)):
        way_out = "Name another file, or replace it with --force" if os.path.isfile(path) else "Name a file"
        raise AcpmuxError("file.exists", f"That is there already. {way_out}: {path}")
    if not os.path.isdir(folder := os.path.dirname(os.path.realpath(path))):
        raise AcpmuxError("validation.invalid", f"No such folder: {folder}")
    with tempfile.TemporaryDirectory(prefix=".acpmux-", dir=folder) as scratch:
        with open(part := os.path.join(scratch, "part"), "wb") as file:
            os.chmod(part, 0o600)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(part, os.path.realpath(path))


@command(
    "export",
    CHAT,
    arg("file", nargs="?", metavar="FILE", help="default: NAME.acpmux, or stdout for Markdown; - is stdout"),
    flag("--markdown", help="for reading; the default for a FILE that ends in .md"),
    flag("--no-memory", help="leave the agent's own memory out of a bundle"),
    flag("--force", help="replace FILE"),
)
def export(run: Run) -> None:
    """Write a chat to a bundle, or to Markdown.

    A bundle has the history and the agent's memory, and `acpmux import` makes a chat of it.
    It has no files of the folder. The secrets that acpmux gave the agent are hidden. Whatever else the agent
    read or printed is in it, so look before you share it.

    Examples:
      acpmux export fix
      acpmux export fix notes.md
      acpmux export box/fix --markdown
    """
    args = run.args
    markdown = args.markdown or (args.file or "").lower().endswith((".md", ".markdown"))
    path = args.file or ("-" if markdown else f"{run.client.info(args.chat)['name']}.acpmux")
    if path == "-" and (args.json or (os.isatty(1) and not markdown)):
        raise usage("Give a FILE to write to.")
    with (
        _whole_or_not(path if path == "-" else os.path.expanduser(path), replace=args.force) as file,
        progress.Bar(run) as bar,
    ):
        exported = run.client.export(
            args.chat,
            file,
            format="markdown" if markdown else "bundle",
            memory=not args.no_memory,
            on_progress=None if path == "-" else bar.show,
        )
    if path != "-":
        run.show({**exported, "path": os.path.abspath(os.path.expanduser(path))}, path)
    run.warn("\n".join(exported["notes"]))
    run.warn(_CANNOT_KNOW, "dim")


@contextmanager
def _seekable(path: str) -> Iterator[IO[bytes]]:
    with open(0 if path == "-" else os.path.expanduser(path), "rb", closefd=path != "-") as file:
        if file.seekable():
            yield file
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            yield copy


@command(
    "import",
    arg("file", metavar="FILE", help="a bundle from `acpmux export`, or - for stdin"),
    arg("-m", "--agent", metavar="AGENT", help="default: the bundle's; another goes on from a transcript"),
    arg("-n", "--name", help="default: the name that it had, with a number if that is taken"),
    arg("--cwd", metavar="DIR", help="where it works (default: the folder that it had)"),
    MACHINE,
    flag("--no-memory", help="go on from a transcript, and not from the agent's memory in the bundle"),
)
def import_bundle(run: Run) -> None:
    """Make a new chat from a bundle.

    It has a new id, an empty queue and the default policy. A damaged bundle is refused whole.

    Examples:
      acpmux import fix.acpmux
      acpmux import fix.acpmux --machine box --cwd ~/src/app
    """
    chosen = {key: getattr(run.args, key) for key in ("agent", "name", "machine")}
    with _seekable(run.args.file) as file, progress.Bar(run) as bar:
        send = partial(run.client.import_bundle, file, memory=not run.args.no_memory, on_progress=bar.show, **chosen)
        chat = starting.in_given_folder(run, lambda cwd: send(cwd=cwd))
    _show_made(run, chat, "imported")
