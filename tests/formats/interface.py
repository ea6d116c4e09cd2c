"""What others rely on, as facts: `python -m tests.formats.interface` writes them to interface.json.

A pinned fact must stay true. One that begins with "needs" is a demand on the caller, so for those it is the other way
round: it may go, and a new one breaks what was pinned without it.
"""

import inspect
import json
import sys
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

from msgspec import NODEFAULT, Struct
from msgspec import inspect as types

from acpmux import client, testing
from acpmux.chats import turn
from acpmux.cli import main as cli
from acpmux.daemon.background.narrowing import Owed
from acpmux.daemon.views.action_table import ACTIONS
from acpmux.daemon.web.server import Server
from acpmux.machines.fleet import ForwardingAddress
from acpmux.mail import guard
from acpmux.moves.destination import Arrival
from acpmux.moves.endings import MoveEnding
from acpmux.moves.stored_move import Move
from acpmux.store import config
from acpmux.store.chats import Record
from acpmux.store.machines import MachineRecord
from acpmux.store.mail import MailEntry
from acpmux.wire import methods
from acpmux.wire.table import Access

PIN = Path(__file__).with_name("interface.json")
REWRITE = "python -m tests.formats.interface"

_BOUNDS = ("gt", "ge", "lt", "le", "min_length", "max_length", "pattern")
_CALLERS = {
    Access.ANYONE: ["person", "agent", "ancestor", "own agent"],
    Access.FAMILY: ["person", "ancestor", "own agent"],
    Access.DESCENDANTS: ["person", "ancestor"],
    Access.PERSON: ["person"],
    Access.LINK: ["link"],
}
_SPECIAL = ("__init__", "__enter__", "__iter__", "__aenter__", "__aiter__")


def _function(name, function):
    signature = inspect.signature(function)
    yield name, "is async" if inspect.iscoroutinefunction(function) else "is a function"
    yield name, f"gives {str(signature.return_annotation).rpartition('.')[2].rstrip(']')}"
    for place, each in enumerate(signature.parameters.values()):
        if each.name == "self":
            continue
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        yield name, f"takes {stars}{each.name}" + ("" if each.default is each.empty else f"={each.default!r}")
        if each.default is not each.empty:
            yield name, f"takes {each.name}"
        elif not stars:
            yield name, f"needs {each.name}"
        if each.kind not in (each.KEYWORD_ONLY, each.VAR_KEYWORD):
            yield name, f"has {each.name} at {place}"


def _python():
    for name in client.__all__:
        for member, value in inspect.getmembers(getattr(client, name), inspect.isfunction):
            if not member.startswith("_") or (member in _SPECIAL and (name, member) != ("EventStream", "__init__")):
                yield from _function(f"python {name}.{member}", value)
    for attribute in vars(client.AcpmuxError("", "")):
        yield "python AcpmuxError", f"has {attribute}"
    for function in (testing.agent_command, testing.agent_config):
        yield from _function(f"python testing.{function.__name__}", function)


def _commands():
    for name in (name for _, names in cli.TOPICS.values() for name in names):
        command, places = f"command {name}", 0
        yield command, "exists"
        for flags, options in cli.find(name).arguments:
            if is_positional := not flags[0].startswith("-"):
                flags = [f"argument {(places := places + 1)}"]  # noqa: PLW2901
            nargs, action = options.get("nargs"), options.get("action", "store")
            for flag in flags:
                yield command, f"takes {flag}" + (" with a value" * (not is_positional and "store_" not in action))
                if action == "append" or nargs in ("*", "+"):
                    yield command, f"takes {flag} many times"
                if options.get("required") or (is_positional and nargs not in ("?", "*")):
                    yield command, f"needs {flag}"
            for choice in options.get("choices", ()):
                yield command, f"takes {choice} as {flags[-1]}"
    for reason, code in (cli._EXIT_CODES | {"a closed pipe": cli._PIPE_CLOSED}).items():
        yield "exit codes", f"{code} for {reason}"


def _routes():
    server = Server(SimpleNamespace(daemon_id="", build=""), Path())
    for route in server._runner.app.router.routes():
        yield f"route {route.resource.canonical}", route.method


def _word(kind):
    return type(kind).__name__.removesuffix("Type").lower().replace("vartuple", "list")


def _taken(owner, kind):
    """Input may come to be of more types, and within wider bounds."""
    match kind:
        case types.Metadata(type=inner):
            yield from _taken(owner, inner)
        case types.UnionType(types=choices):
            for each in choices:
                yield from _taken(owner, each)
        case types.LiteralType(values=values):
            yield from ((owner, f"takes {each!r}") for each in values)
        case types.StructType(fields=fields):
            yield owner, "takes dict"
            for field in fields:
                yield from _taken(name := f"{owner} {field.encode_name}", field.type)
                if field.required:
                    yield owner, f"needs {field.encode_name}"
                elif field.default not in (NODEFAULT, None) and not isinstance(field.default, Struct):
                    yield name, f"defaults to {field.default!r}"
        case _:
            yield owner, f"takes {_word(kind)}"
            bounds = {name: value for name in _BOUNDS if (value := getattr(kind, name, None)) is not None}
            yield from ((owner, f"needs {name} {value}") for name, value in bounds.items())
            if inner := getattr(kind, "item_type", None) or getattr(kind, "value_type", None):
                yield from _taken(f"{owner}[]", inner)


def _given(kind, facts):
    """The name of a type of output, which a reader must be ready for all of. A set of words may grow."""
    match kind:
        case types.Metadata(type=inner):
            return _given(inner, facts)
        case types.UnionType(types=choices):
            return " or ".join(sorted({_given(each, facts) for each in choices}))
        case types.LiteralType(values=values):
            return type(values[0]).__name__
        case types.TypedDictType(cls=cls, fields=fields):
            for field in fields:
                facts.append((owner := f"result {cls.__name__}", f"{field.name}: {_given(field.type, facts)}"))
                facts += [(owner, f"{field.name} is always there")] * field.required
                choices = getattr(field.type, "types", [field.type])
                facts += [(owner, f"{field.name} may be {v}") for each in choices for v in getattr(each, "values", ())]
            return cls.__name__
    inner = getattr(kind, "item_type", None) or getattr(kind, "value_type", None)
    return f"{_word(kind)} of {_given(inner, facts)}" if inner else _word(kind)


def _methods():
    for method in methods.METHODS.values():
        owner, results = f"method {method.name}", []
        yield from _taken(owner, types.type_info(method.params))
        yield owner, f"gives {_given(types.type_info(method.result), results)}"
        yield owner, f"is in {method.capability}"
        yield from ((owner, f"for {who}") for who in _CALLERS[method.access])
        yield from results
    yield from (("result Action", f"id may be {which}") for which in ACTIONS)


def _config():
    yield from _taken("config", types.type_info(config.Config))
    kinds = {name: type(each) for name, each in config.BUILT_IN_PROVIDERS.items()}
    for name, kind in (kinds | {"NAME": config.CustomProviderConfig}).items():
        yield from _taken(f"config providers {name}", types.type_info(kind))


def _stored():
    """A saved store has only the values that it happened to hold, and an unknown key is dropped without a word."""
    for kind in (
        Record,
        turn.State,
        MailEntry,
        guard.Counts,
        MachineRecord,
        ForwardingAddress,
        Owed,
        Move,
        Arrival,
        MoveEnding,
    ):
        yield from _taken(f"stored {kind.__name__}", types.type_info(kind))


def present():
    facts = defaultdict(set)
    for part in (_python, _commands, _routes, _methods, _config, _stored):
        for owner, fact in part():
            facts[owner].add(fact)
    return {owner: sorted(facts[owner]) for owner in sorted(facts)}


def pinned():
    return json.loads(PIN.read_text())


def breaks(old, new):
    """Each way in which something written for `old` can fail with `new`."""
    found = []
    for owner, facts in old.items():
        if owner not in new:
            found.append(f"{owner}: it is gone")
            continue
        gone, added = (sorted(set(one) - set(other)) for one, other in ((facts, new[owner]), (new[owner], facts)))
        found += [f"{owner}: no longer true: {fact}" for fact in gone if not fact.startswith("needs ")]
        found += [f"{owner}: it now {fact}" for fact in added if fact.startswith("needs ")]
    return found


def complaint(found):
    way_out = f"Keep the old way working. Only if no caller can tell the difference, run: {REWRITE} --force"
    return "\n".join(["This change can break scripts, configs, stores or older machines:", *found, way_out])


if __name__ == "__main__":
    if "--force" not in sys.argv and (found := breaks(pinned(), present())):
        sys.exit(complaint(found))
    lines = (f"{json.dumps(owner)}: {json.dumps(facts)}" for owner, facts in present().items())
    PIN.write_text("{\n" + ",\n".join(lines) + "\n}\n")
