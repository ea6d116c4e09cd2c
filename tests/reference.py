"""Writes the reference pages from the method table, the commands' help, and config and event types: `make docs`."""

import ast
import inspect
import json
import re
from itertools import pairwise
from pathlib import Path
from typing import get_args, get_origin

import msgspec

from acpmux.cli import main as cli
from acpmux.store import config
from acpmux.wire import events, methods

DOCS = Path(__file__).parents[1] / "docs"
_GENERATED = "<!-- Written by `make docs`. Edit the source, not this page. -->"
_KEYS_GENERATED = "<!-- Written by `make docs`. Edit the source, not this table. -->\n"

_COMMANDS = """\
# Commands

CHAT is a name, `MACHINE/NAME`, an id or at least its first four characters, or `@` for the caller's own chat.
TEXT may be `-` for stdin. Nothing asks a question without a terminal.
[Scripting](scripting.md) gives the JSON keys and exit codes.
"""
_PROTOCOL = """\
# Protocol

The daemon speaks JSON-RPC 2.0, one UTF-8 object a line, on the Unix socket that `acpmux daemon status` shows. A
connection begins with `initialize` or `_acpmux/hello`. `acpmux daemon schema` prints this table as JSON Schema.

`_acpmux/*` methods refuse unknown parameters. A `?` marks what may be left out. An error's `data` holds `reason` and
`retryable`. After `_acpmux/attach`, the daemon sends `_acpmux/events {sessionId, events}`, and
`_acpmux/removed {sessionId}` if the chat is removed. [Scripting](scripting.md) lists the kinds of event.

| Other notification | Sent |
|---|---|
| `_acpmux/link {sessionId, machine, up}` | To a client attached to a remote chat, when its link goes and is back |
| `_acpmux/descendant {sessionId, session}` | To an attached client: each descendant, and each change |
| `_acpmux/descendant {sessionId, removed}` | The same, with the id of one that is gone |
| `_acpmux/progress {text, done, total}` | During a long call. `total` is 0 when it is not known. |
| `_acpmux/terminal_output {data}` | During `_acpmux/terminal`, in base64. Send input only after the first. |

The person may call everything. The column Access says what an [agent](security.md) may call: `anyone`; `family`, for
its own chat and its descendants; `descendants`, for those alone; or `person`, never. `link` methods pass
only between two [linked daemons](machines.md). `scoped` also lets in a browser that is signed in for one chat, and
`dialed` a machine that this one dialed, about its chats' descendants. `not` keeps out a browser, a sandboxed agent, or
the machine that dialed this one.

The column Route says which daemon answers: the one that you called (`here`), the one in the parameter `machine`, or
the one that has the `chat` in `sessionId`. You always call your own daemon, which passes the call on.

The column Repeat says whether you may send a call again after a lost connection or `machine.disconnected`, when it may
have taken effect. Some may be repeated only if they carry the same `key` or `promptId`. Any call may be sent again
after `chat.transferred`.
"""


def _type(schema):
    if "$ref" in schema:
        return schema["$ref"].rpartition("/")[2]
    if "anyOf" in schema:
        return " or ".join(map(_type, schema["anyOf"]))
    if "enum" in schema:
        return " or ".join(f'"{each}"' for each in schema["enum"])
    if "prefixItems" in schema:
        return f"[{', '.join(map(_type, schema['prefixItems']))}]"
    return f"[{_type(schema['items'])}]" if "items" in schema else schema.get("type", "any")


def _fields(schema):
    required = schema.get("required", ())
    listed = schema["properties"].items()
    return ", ".join(f"`{name}{'' if name in required else '?'}` {_type(each)}" for name, each in listed) or "none"


def _row(name, row):
    access = ", ".join([row["access"], *row["alsoFor"], *(f"not {caller}" for caller in row["notFor"])])
    cells = [
        f"`{name}`",
        row["summary"],
        access,
        row["route"],
        row["repeat"],
        _type(row["params"]),
        _type(row["result"]),
    ]
    return f"| {' | '.join(cells)} |"


def protocol():
    schema = methods.schema()
    lines = [_PROTOCOL]
    for capability in methods.CAPABILITIES:
        heading = "| Method | Does | Access | Route | Repeat | Takes | Gives |"
        lines += [f"## Capability `{capability}`\n", heading, "|---" * 7 + "|"]
        lines += [_row(name, row) for name, row in schema["methods"].items() if row["capability"] == capability]
        lines.append("")
    lines += ["## Types\n", "| Type | Fields |", "|---|---|"]
    return [*lines, *(f"| {name} | {_fields(each)} |" for name, each in sorted(schema["$defs"].items()))]


def _command(name):
    """Not argparse's own layout, which differs between versions of Python."""
    command = cli.find(name)
    about, _, examples = command.about.partition("\n\nExamples:\n")
    lines = [f"### {name}\n", f"{about}\n"]
    for flags, options in command.arguments:
        metavar = options.get("metavar") or ("" if "action" in options else flags[-1].strip("-").upper())
        value = " or ".join(options["choices"]) if "choices" in options and "help" not in options else metavar
        value = " ".join(value) if isinstance(value, tuple) else value
        shown = f"{', '.join(flags)} {value}".strip() if flags[0].startswith("-") else value
        lines.append(f"- `{shown}`" + (f": {options['help']}" if "help" in options else ""))
    return [*lines, *[""] * bool(command.arguments), "```", *map(str.strip, examples.splitlines()), "```\n"]


def commands():
    lines = [_COMMANDS]
    for heading, names in cli.TOPICS.values():
        lines += [f"## {heading}\n", *(line for name in names for line in _command(name))]
    return lines


def _config_keys(kind, prefix=""):
    body = ast.parse(inspect.getsource(kind)).body[0].body
    texts = {key.target.id: text.value.value for key, text in pairwise(body) if isinstance(text, ast.Expr)}
    for field in msgspec.structs.fields(kind):
        key = prefix + field.name
        if isinstance(field.default, msgspec.Struct):
            yield from _config_keys(field.type, f"{key}.")
        elif field.name == "agents":
            yield from _config_keys(config.AgentConfig, f"{key}.NAME.")
        else:
            default = "" if field.default in (None, msgspec.NODEFAULT) else f"`{json.dumps(field.default)}`"
            named = ".NAME" * (get_origin(field.type) is dict)
            yield f"| `{key}{named}` | {default} | {' '.join(texts[field.name].split())} |"


def _with_config_keys(page):
    rows = [_KEYS_GENERATED, "| Key | Default | Meaning |", "|---|---|---|", *_config_keys(config.Config)]
    return re.sub(r"(?s)(?<=## Keys\n\n).*?(?=\n\n## )", lambda _: "\n".join(rows), page.read_text())


def _event_rows():
    for event in get_args(events.Event)[1:]:  # the first is for the agent's own frames
        kind, data = get_args(event)
        keys = ", ".join(f"`{key}{'?' if key in data.__optional_keys__ else ''}`" for key in data.__annotations__)
        yield f"| `{get_args(kind)[0]}` | {keys or 'none'} | {data.__doc__} |"


def _with_events(page):
    rows = [_KEYS_GENERATED, "| Kind | Data | Meaning |", "|---|---|---|", *_event_rows()]
    table = rf"(?s){re.escape(_KEYS_GENERATED)}\n\| Kind .*?(?=\n\n)"
    return re.sub(table, lambda _: "\n".join(rows), page.read_text())


def pages():
    whole = {page.__name__: "\n".join([_GENERATED, *page()]).strip() + "\n" for page in (commands, protocol)}
    texts = whole | {"config": _with_config_keys(DOCS / "config.md")}
    texts["scripting"] = _with_events(DOCS / "scripting.md")
    return {DOCS / f"{name}.md": text for name, text in texts.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
