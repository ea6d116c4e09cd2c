"""What may follow a half-typed command line. The shells' scripts only ask this, so they never go out of date."""

from __future__ import annotations

import re
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any, NoReturn

from acpmux.cli.command import JSON, Argument, Command
from acpmux.client import AcpmuxError, Client
from acpmux.wire import link

FILES = ":files"
"""This suggestion tells a shell's script to complete a path."""
_SECONDS = 2.0
# Only such plain words are suggested, since another machine names its own chats, and a shell must not expand a name.
_PLAIN = re.compile(r"[\w.@:/-]+")

SCRIPTS = {
    "bash": """\
_acpmux() {
  local IFS=$'\\n'
  COMPREPLY=($(printf '%s\\0' "${COMP_WORDS[@]:1:COMP_CWORD}" | command acpmux completion --suggest 2>/dev/null))
  if [[ ${COMPREPLY[0]-} == :files ]]; then
    COMPREPLY=()
    compopt -o default 2>/dev/null
  fi
}
complete -F _acpmux acpmux""",
    "zsh": """\
#compdef acpmux
_acpmux() {
  local -a found typed=("${(@Q)words[2,CURRENT-1]}" "$PREFIX")
  found=(${(f)"$(printf '%s\\0' "${typed[@]}" | command acpmux completion --suggest 2>/dev/null)"})
  if [[ ${found[1]-} == :files ]]; then compset -P 1 '--*='; _files; else compadd -a found; fi
}
if [[ ${funcstack[1]-} == _acpmux ]]; then _acpmux; else compdef _acpmux acpmux; fi""",
    "fish": """\
function __acpmux
    set -l current (commandline -ct)
    set -l words (commandline -opc) "$current"
    set -l found (printf '%s\\0' $words[2..-1] | command acpmux completion --suggest 2>/dev/null)
    if test "$found[1]" = :files
        set -l flag (string match -r -- '^--[^=]*=' "$current")
        printf '%s\\n' "$flag"(__fish_complete_path (string replace -r -- '^--[^=]*=' '' "$current"))
    else
        string join \\n -- $found
    end
end
complete -c acpmux -f -a '(__acpmux)'""",
}


def _give_up(*_: object) -> NoReturn:
    raise AcpmuxError("timeout", "The daemon did not answer.")


def _ask(question: Callable[[Client], list[str]]) -> list[str]:
    """Ask the daemon for suggestions. There are none if no daemon runs or it is stuck, and none is started."""
    signal.signal(signal.SIGALRM, _give_up)
    signal.setitimer(signal.ITIMER_REAL, _SECONDS)
    try:
        with closing(Client(start=False)) as client:
            return question(client)
    except AcpmuxError:
        return []
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _chats(client: Client) -> list[str]:
    chats = client.call("_acpmux/list")["sessions"]
    names = [chat["name"] for chat in chats]
    return [link.address(chat["machine"], chat["name"]) for chat in chats] + [n for n in names if names.count(n) == 1]


def _machines(client: Client) -> list[str]:
    return [machine["name"] for machine in client.machines()]


def _values(command: Command, options: dict[str, Any], given: Sequence[str]) -> list[str]:
    kind = options.get("metavar")
    if "choices" in options:
        return list(options["choices"])
    if kind == "CHAT":
        return _ask(_chats)
    if kind == "M" or (command.name == "machine" and kind == "NAME" and given[0] in ("rm", "update", "destroy")):
        return _ask(_machines)
    return [FILES] if kind in ("DIR", "FILE", "PATH") else []


def _in_command(command: Command, before: Sequence[str], current: str) -> list[str]:
    arguments: list[Argument] = [*command.arguments, JSON]
    flags = {flag: options for names, options in arguments for flag in names if flag.startswith("-")}
    positions = [options for names, options in arguments if not names[0].startswith("-")]
    given: list[str] = []
    waiting: dict[str, Any] | None = None
    for word in before:
        if word == "=":  # bash splits `--tag=a=b` at each equals sign
            waiting = waiting or {}
        elif waiting is not None:
            waiting = None
        elif word in flags:
            waiting = flags[word] if flags[word].get("action", "store") in ("store", "append") else None
        elif not word.startswith("-"):
            given.append(word)
    if waiting is not None:
        return _values(command, waiting, given)
    if current.startswith("-"):
        return [*flags, "--help"]
    if len(given) < len(positions):
        return _values(command, positions[len(given)], given)
    return _values(command, positions[-1], given) if positions and positions[-1].get("nargs") in ("*", "+") else []


def suggest(words: Sequence[str], names: Sequence[str], find: Callable[[str], Command]) -> Iterator[str]:
    """The completions of the last of `words`, which are what has been typed after `acpmux`."""
    before, current = [word for word in words[:-1] if word != "--json"], words[-1] if words else ""
    flag = ""
    if current == "=":  # bash cuts `--machine=box` in three, and replaces only what follows the sign
        current = ""
    elif current.startswith("--") and "=" in current:  # zsh and fish replace the whole word
        flag, _, current = current.partition("=")
        before += [flag, "="]
    if before in ([], ["help"]):
        found = ["--json", "--help", "--version"] if current.startswith("-") else list(names)
    else:
        found = _in_command(find(before[0]), before[1:], current) if before[0] in names else []
    for each in sorted(set(found)):
        if each == FILES:
            yield each
        elif each.startswith(current) and _PLAIN.fullmatch(each):
            yield f"{flag}={each}" if flag else each
