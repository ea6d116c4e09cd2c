"""Writes the source files that repeat what is declared elsewhere. `make docs` runs it, and a test checks the result.

A command must start fast, so it cannot import the method table or the other commands to learn these things. The web
app is built without Python, and a type checker cannot see methods that a loop adds.
"""

import importlib
import inspect
import json
from pathlib import Path

from acpmux.cli import command
from acpmux.cli import main as cli
from acpmux.client import Client
from acpmux.wire import methods, retries
from acpmux.wire.table import Repeat

ROOT = Path(__file__).parents[1]
_NOTICE = "Written by `make docs`. Edit the source, not this file."
_NOT_LIFTED = ("attach", "close", "follow")
"""These concern one connection, and `AsyncClient` makes one for each call. Its `attach` is written by hand."""


def _repeatable():
    rows = sorted(methods.METHODS.items())
    return {name: method.repeat.needs for name, method in rows if method.repeat is not Repeat.NEVER}


def python_repeatable():
    yield '"""The columns of the method table that a client needs: what it may repeat, and what needs its shell."""\n'
    yield "REPEATABLE: dict[str, str | None] = {"
    for name, needed in _repeatable().items():
        yield f'    "{name}": {json.dumps(needed) if needed else None},'
    yield "}"
    yield '"""The methods that may be repeated, each with the parameter that a call needs for that, if any."""\n'
    yield "NEEDS_SHELL = {"
    yield from (f'    "{name}",' for name, method in sorted(methods.METHODS.items()) if method.needs_shell)
    yield "}"
    yield '"""The columns of the method table that a client needs: what it may repeat, and what needs its shell."""\n'
    yield "NEEDS_SHELL = {"
    yield from (f'    "{name}",' for name, method in sorted(methods.METHODS.items()) if method.needs_shell)
    yield "}"


def web_retries():
    yield "// src/acpmux/wire/retries.py says what these mean.\n"
    yield f"export const ATTEMPTS = {retries.ATTEMPTS};"
    yield f"export const DID_NOTHING = {json.dumps(retries.DID_NOTHING)};"
    yield f"export const OUTCOME_UNKNOWN = {json.dumps(retries.OUTCOME_UNKNOWN)};"
    yield "export const REPEATABLE: Record<string, string | null | undefined> = {"
    for name, needed in _repeatable().items():
        yield f'  "{name}": {json.dumps(needed)},'
    yield "};"


def async_client():
    yield '"""The asyncio client, which has the methods of the blocking one."""\n'
    yield "from acpmux.client.blocking import Client"
    yield "from acpmux.client.threaded import Threaded, lift\n\n"
    yield "class AsyncClient(Threaded):"
    yield '    """Calls may run at once. Cancelling one closes its connection, and never cancels a turn."""\n'
    for name, _ in inspect.getmembers(Client, inspect.isfunction):
        if not name.startswith("_") and name not in _NOT_LIFTED:
            yield f"    {name} = lift(Client.{name})"


def command_index():
    yield '"""The module under `commands/` that has each command, in the order of the help."""\n'
    yield "MODULE_OF = {"
    for topic in cli.HEADINGS:
        module = importlib.import_module(f"acpmux.cli.commands.{topic}")
        for name, declared in command.COMMANDS.items():
            if declared.action.__module__ == module.__name__:
                yield f'    "{name}": "{topic}",'
    yield "}"


def files():
    writers = {
        "src/acpmux/wire/repeatable.py": python_repeatable,
        "src/acpmux/client/asynchronous.py": async_client,
        "src/acpmux/cli/index.py": command_index,
        "web/src/wire/retries.ts": web_retries,
    }
    texts = {}
    for name, writer in writers.items():
        comment = "#" if name.endswith(".py") else "//"
        texts[ROOT / name] = "\n".join([f"{comment} {_NOTICE}", *writer(), ""])
    return texts


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
