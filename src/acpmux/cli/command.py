"""Declaring a command, and what it is given to run with."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from acpmux.cli.output import display
from acpmux.client import AcpmuxError, Client
from acpmux.wire import framing, limits
from acpmux.wire.text import visible

NEEDS_PERSON = 5


class Programs(NamedTuple):
    """The daemon, the demo and the terminal UI. They are passed in, since the CLI may not import their packages."""

    daemon: Callable[[bool], None]
    demo: Callable[[], None]
    tui: Callable[[str | None], None]


def has_screen() -> bool:
    """Whether the terminal UI can run here."""
    return os.isatty(0) and os.isatty(1) and os.isatty(2) and os.environ.get("TERM", "dumb") != "dumb"


class Run:
    """One run of a command: its parsed arguments, its client, and the two ways to print."""

    def __init__(self, args: argparse.Namespace, programs: Programs) -> None:
        self.args = args
        self.programs = programs
        self.client = Client()

    def show(self, result: object, text: str | Callable[[], str] = "") -> None:
        """Print the result for a program, or the text for a person."""
        if self.args.json:
            print(framing.dump(result).decode(), flush=True)
        elif shown := text if isinstance(text, str) else text():
            print(visible(shown), flush=True)

    def warn(self, text: str, style: str = "yellow") -> None:
        """Print an aside for a person on stderr. With --json it is left out, since the result has the same facts."""
        if text and not self.args.json:
            print(display.styled(visible(text), style, sys.stderr), file=sys.stderr, flush=True)


Argument = tuple[tuple[str, ...], dict[str, Any]]
Action = Callable[[Run], int | None]


class Command(NamedTuple):
    """A command's name, help text and arguments, and the function that runs it."""

    name: str
    about: str
    arguments: tuple[Argument, ...]
    action: Action

    @property
    def summary(self) -> str:
        return self.about.partition("\n")[0]

    def parse(self, words: list[str]) -> argparse.Namespace:
        parser = self.parser()
        # Intermixed parsing drops a `--` that no positional argument comes before.
        plain = "--" in words and sum(not flags[0].startswith("-") for flags, _ in self.arguments) == 1
        args, extra = parser.parse_known_args(words) if plain else parser.parse_known_intermixed_args(words)
        if extra:
            unquoted = getattr(args, "text", None) and not extra[0].startswith("-")
            hint = f'. Put the text in quotes, as "{args.text} {" ".join(extra)}"' if unquoted else ""
            parser.error(f"unrecognized arguments: {' '.join(extra)}{hint}")
        return args

    def parser(self) -> Parser:
        description, _, examples = self.about.partition("\n\nExamples:\n")
        parser = Parser(f"acpmux {self.name}", description, f"examples:\n{examples}")
        for flags, options in (*self.arguments, JSON):
            parser.add_argument(*flags, **options)
        return parser


COMMANDS: dict[str, Command] = {}


def arg(*flags: str, **options: Any) -> Argument:
    return flags, options


def flag(*flags: str, help: str) -> Argument:
    return arg(*flags, action="store_true", help=help)


def command(name: str, *arguments: Argument) -> Callable[[Action], Action]:
    """Declare a command. The function's docstring is its help: a summary line, more text, and `Examples:`."""

    def register(action: Action) -> Action:
        summary, *rest = (action.__doc__ or "").strip().splitlines()
        indent = min((len(line) - len(line.lstrip()) for line in rest if line), default=0)
        COMMANDS[name] = Command(name, "\n".join([summary, *(line[indent:] for line in rest)]), arguments, action)
        return action

    return register


def usage(message: str) -> AcpmuxError:
    return AcpmuxError("usage", message)


class _StoreOnce(argparse.Action):
    """Stores an option's value, and refuses a second one that differs. argparse would silently take the last."""

    _is_given = False

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, value: object, flag: str | None = None
    ) -> None:
        if flag and self._is_given and value != getattr(namespace, self.dest):
            raise argparse.ArgumentError(self, f"takes one value, but got {getattr(namespace, self.dest)} and {value}")
        self._is_given = True
        setattr(namespace, self.dest, value)


class Parser(argparse.ArgumentParser):
    """An argument parser that raises a usage error where argparse would print and exit."""

    def __init__(self, prog: str, description: str, epilog: str) -> None:
        # No abbreviations: a script that used one would break when a later flag made it ambiguous.
        super().__init__(prog, None, description, epilog, formatter_class=_formatter, allow_abbrev=False)
        self.register("action", None, _StoreOnce)

    def error(self, message: str) -> NoReturn:
        raise usage(f"{message}. See `{self.prog} --help`.")


def _formatter(prog: str) -> argparse.HelpFormatter:
    # With no width, argparse imports shutil, and with it three compressors, at every call.
    return argparse.RawDescriptionHelpFormatter(prog, max_help_position=28, width=100)


def pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, not {text!r}")
    return key.strip(), value


def count(text: str) -> int:
    if not text.isdecimal() or len(text) > 12:
        raise argparse.ArgumentTypeError(f"expected a whole number of at most 12 digits, not {text!r}")
    return int(text)


def positive(text: str) -> int:
    if not text.isdecimal() or not count(text):
        raise argparse.ArgumentTypeError(f"expected a whole number from 1, not {text!r}")
    return int(text)


def prompt_id(text: str) -> str:
    if not 0 < len(text) < 256 or not all("!" <= character <= "~" for character in text):
        raise argparse.ArgumentTypeError(f"expected 1 to 255 ASCII characters with no spaces, not {text!r}")
    return text


def seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal():
        raise argparse.ArgumentTypeError(f"expected a number of seconds, not {text!r}")
    return float(text)


def read_text(text: str) -> str:
    """The text of an argument, or all of stdin if the argument is `-`."""
    if text != "-":
        return text
    try:
        data = sys.stdin.buffer.read(limits.FRAME_BYTES + 1)
    except KeyboardInterrupt:
        raise AcpmuxError("interrupted", "Interrupted while reading stdin. Nothing was sent.", retryable=True) from None
    if len(data) > limits.FRAME_BYTES:
        raise AcpmuxError("limit.frame", f"The text is past the limit of {limits.FRAME_BYTES >> 20} MiB.")
    try:
        return io.StringIO(data.decode("utf-8-sig"), newline=None).read().rstrip("\n")
    except UnicodeDecodeError as error:
        message = f"The text on stdin is not UTF-8, at byte {error.start}. Save it as UTF-8."
        raise AcpmuxError("validation.invalid", message) from None


JSON = flag("--json", help="print one JSON object")
CHAT = arg("chat", metavar="CHAT", help="a name, MACHINE/NAME, an id or its prefix, or @ inside a chat")
MACHINE = arg("--machine", metavar="M", help="on that machine, not this one")
TIMEOUT = arg("--timeout", type=seconds, metavar="S", help="stop waiting after S seconds, with exit code 3")


def tags(help: str) -> Argument:
    return arg("--tag", type=pair, action="append", default=[], metavar="K=V", help=help)
