"""Finds the command, runs it, and turns its failure into a message and an exit code."""

from __future__ import annotations

import importlib
import io
import os
import sys
from contextlib import suppress

from acpmux import __version__
from acpmux.cli.command import COMMANDS, NEEDS_PERSON, Command, Programs, Run, has_screen, usage
from acpmux.cli.index import MODULE_OF
from acpmux.wire import framing
from acpmux.wire.errors import SETUP_FAILED, AcpmuxError, did_you_mean
from acpmux.wire.text import visible

# Each module under commands/, with its heading in the help. `make docs` lists their commands in index.py.
HEADINGS = {
    "talk": "Talk to an agent",
    "look": "See what chats do",
    "folders": "Review and tidy their work",
    "find": "Find and catch up",
    "decide": "Answer an agent",
    "projects": "Prepare a project",
    "rules": "Answer once and for all",
    "control": "Steer a chat",
    "mail": "Let agents work together",
    "lineage": "Go on from an earlier conversation",
    "machines": "Work on other machines",
    "moves": "Move chats and folders",
    "web": "Use a browser or a phone",
    "setup": "Set up",
    "completion": "Type less",
    "doctor": "Find what is wrong",
}
TOPICS = {
    module: (heading, [name for name in MODULE_OF if MODULE_OF[name] == module]) for module, heading in HEADINGS.items()
}
_EXIT_CODES = {"usage": 2, "timeout": 3, "chat.not_found": 4, "chat.needs_person": NEEDS_PERSON, "interrupted": 130}
_EXIT_CODES[SETUP_FAILED] = NEEDS_PERSON
_PIPE_CLOSED = 141  # the exit code of a process that SIGPIPE ended
# Other tools' names for some commands. "Did you mean" goes by spelling, and would not find these.
_SYNONYMS = {"list": "ls", "ps": "ls", "status": "ls", "remove": "rm", "delete": "rm", "kill": "stop", "start": "new"}

_INTRODUCTION = """\
usage: acpmux [--json] COMMAND ...

acpmux keeps chats with coding agents alive, and lets you drive them from any terminal or editor.
With no command it opens the terminal UI.
"""
_CLOSING = """\
examples:
  acpmux agents                          see which agents are ready
  acpmux new -m claude -n fix -d         start a chat in this folder
  acpmux send fix "Make the tests pass"  prompt it, and watch it work
  acpmux send --help                     more about one command

exit codes: 0 done, 1 error or refusal, 2 usage, 3 timeout, 4 no such chat,
  5 the chat needs you, 130 interrupted, 141 the output's pipe was closed"""


def find(name: str) -> Command:
    """Import only the module that has this command, so that a call starts fast."""
    if name not in MODULE_OF:
        raise usage(f"{name} is not a command. {did_you_mean(_SYNONYMS.get(name, name), list(MODULE_OF))}")
    importlib.import_module(f"acpmux.cli.commands.{MODULE_OF[name]}")
    return COMMANDS[name]


def overview() -> str:
    sections = [
        "\n".join([f"{heading}:", *(f"  {name:<12}{find(name).summary}" for name in names), ""])
        for heading, names in TOPICS.values()
    ]
    return "\n".join([_INTRODUCTION, *sections, _CLOSING])


def _dispatch(words: list[str], as_json: bool, programs: Programs) -> int:
    while words[:1] == ["--json"]:
        words = words[1:]
    if words[:1] == ["help"]:
        words = [*words[1:2], "--help"]
    if not words and not as_json and has_screen():
        programs.tui(None)
    elif not words or words[0] in ("-h", "--help"):
        print(overview())
    elif words[0] in ("-V", "--version"):
        print(framing.dump({"version": __version__}).decode() if as_json else f"acpmux {__version__}")
    else:
        command = find(words[0])
        args = command.parse(words[1:])
        args.json = as_json
        return command.action(Run(args, programs)) or 0
    return 0


def _fill_closed_streams() -> None:
    """Open /dev/null for each standard stream that is closed. Otherwise the daemon's socket would take its descriptor.

    Stdout is opened for reading, so that a write to it still fails.
    """
    for fd, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_WRONLY if fd == 2 else os.O_RDONLY), fd)
            os.set_inheritable(fd, True)
            setattr(sys, name, os.fdopen(fd, "w" if fd else "r", closefd=False))


def _drop_unwritable() -> None:
    """Point an output that cannot be written at /dev/null. Otherwise Python's last flush would complain and exit
    120."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _outcome(words: list[str], as_json: bool, programs: Programs) -> int | AcpmuxError:
    try:
        try:
            code = _dispatch(words, as_json, programs)
        except SystemExit:  # after --help
            sys.stdout.flush()
            raise
        sys.stdout.flush()
        return code
    except AcpmuxError as error:
        if error.reason == "method.unknown":
            error.message += ". The daemon is older than this command: run `acpmux daemon restart`. Turns go on."
        return error
    except KeyboardInterrupt:
        return AcpmuxError("interrupted", "Interrupted. Chats go on; `acpmux cancel` ends a turn.", retryable=True)
    except BrokenPipeError:  # as under `| head`
        return _PIPE_CLOSED
    except OSError as error:
        subject = error.filename or ("the current folder" if isinstance(error, FileNotFoundError) else "the output")
        return AcpmuxError("os_error", f"{error.strerror}: {subject}")
    finally:
        _drop_unwritable()


def run(words: list[str], programs: Programs) -> int:
    as_json = "--json" in (words[: words.index("--")] if "--" in words else words)
    _fill_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    if isinstance(outcome := _outcome(words, as_json, programs), int):
        return outcome
    with suppress(OSError):
        if as_json:
            print(framing.dump({"error": {**outcome.summary(), **outcome.details}}).decode(), file=sys.stderr)
        else:
            print(f"acpmux: {visible(outcome.message)}", file=sys.stderr)
    _drop_unwritable()
    return _EXIT_CODES.get(outcome.reason, 1)
