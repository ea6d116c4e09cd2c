"""Matches a command's words against a pattern: strictly for an allow rule, and loosely for a deny or ask rule."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from typing import Literal

from acpmux.chats.requests.matching import shell
from acpmux.chats.requests.matching.patterns import Pattern, fits
from acpmux.chats.requests.matching.shell import Command, Script, Word

_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "ash", "fish", "csh", "tcsh"}
_TAKE_LINES = {*_SHELLS, "eval", "trap", "su", "watch", "script", "parallel"}
_WRAPPERS = {
    *("env", "sudo", "doas", "pkexec", "runuser", "command", "builtin", "exec", "coproc", "noglob", "busybox"),
    *("time", "timeout", "nice", "ionice", "chrt", "taskset", "nohup", "setsid", "stdbuf", "unbuffer", "caffeinate"),
    *("xargs", "flock", "chroot", "unshare", "strace", "ltrace", "xvfb-run", "watch", "parallel"),
    *("npx", "bunx", "uvx"),
}
_FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_RUNNERS = {"uv", "poetry", "pipenv", "pipx", "pdm", "hatch", "conda", "pixi", "bundle", "npm", "pnpm", "yarn", "mise"}
_ANY_WORDS = Word("...", "unknown")
_MOST_COMMANDS = 2000


def program_of(words: Sequence[Word]) -> str:
    """The program's name without its folder, in lower case since a Mac finds it in any."""
    return os.path.basename(words[0].text).lower() if words else ""


def runs_any_command(words: Sequence[Word]) -> bool:
    """Whether the command's arguments are another command, as with `sudo`, `sh -c` and `find -exec`."""
    program = program_of(words)
    if program == "find":
        return any(word.text in _FIND_RUNS for word in words)
    return program in _WRAPPERS or program in _TAKE_LINES


def without_timer(command: Command) -> Command:
    """The command that `time` or `timeout 60` runs, since neither changes what it does."""
    texts = [word.text if word.form == "literal" else "" for word in command.words]
    skipped = 0
    if texts[:1] == ["time"]:
        skipped = 1
    elif len(texts) > 2 and texts[0] == "timeout" and re.fullmatch(r"[\d.]+[smh]?", texts[1]):
        skipped = 2
    if not skipped or len(texts) == skipped or texts[skipped] == "cd":
        return command
    return Command(command.words[skipped:], command.variables, command.has_input)


def _inner_starts(words: list[Word]) -> list[int]:
    """Where a command inside this one may begin. Each wrapper has its own options, so every place is tried."""
    program = program_of(words)
    texts = [word.text for word in words]
    if program == "find":
        return [index + 1 for index, text in enumerate(texts) if text in _FIND_RUNS]
    if re.fullmatch(r"python[\d.]*", program) and "-m" in texts:
        return [texts.index("-m") + 1]
    if program == "command" and texts[1:2] in (["-v"], ["-V"]):
        return []
    if program in _WRAPPERS:
        first = 1
    elif program in _RUNNERS and texts[1:2] in (["run"], ["exec"]):
        first = 2
    else:
        return []
    starts = []
    for index in range(first, len(words)):
        is_setting = re.match(r"-|!$|[^=]*=|[\d.]+[smhd]?$", texts[index])
        if is_setting:
            continue
        starts.append(index)
        may_be_value = texts[index - 1].startswith("-") or (index == 1 and program in ("flock", "chroot", "taskset"))
        if not may_be_value:
            break
    return starts


def _inner_lines(words: list[Word]) -> list[Word]:
    """The arguments that the program may read as shell lines. An unknown word stands for lines from elsewhere."""
    program = program_of(words)
    arguments = words[1:]
    if program in ("eval", "watch"):
        is_literal = all(word.form == "literal" for word in arguments)
        return [Word(" ".join(word.text for word in arguments)) if is_literal else _ANY_WORDS]
    if program in ("alias", "hash") or (program == "git" and any(word.text.startswith("alias.") for word in arguments)):
        return [_ANY_WORDS]
    if program == "env" and any(re.match(r"-\w*S|--split", word.text) for word in arguments):
        return [_ANY_WORDS]
    operands = [word for word in arguments if not word.text.startswith("-")]
    has_line = any(re.fullmatch(r"-\w*c\w*|--command", word.text) for word in arguments)
    if program in (*_SHELLS, "source", ".") and not has_line:
        from_input = not operands or any(word.text == "-s" for word in arguments)
        is_file = not from_input and operands[0].form == "literal" and not operands[0].text.startswith("/dev/")
        return [] if is_file else [_ANY_WORDS]
    return operands if program in _TAKE_LINES or (program == "flock" and has_line) else []


def unwrapped(script: Script) -> Script:
    """The script with each command that its commands run in turn, for deny and ask rules to look at."""
    whole = Script(list(script.commands), list(script.writes), is_opaque=script.is_opaque)
    for command in whole.commands:  # the list grows while it is read
        if len(whole.commands) > _MOST_COMMANDS:
            whole.is_opaque = True
            break
        added = [_ANY_WORDS] if program_of(command.words) in ("xargs", "parallel") else []
        for start in _inner_starts(command.words):
            whole.commands.append(Command([*command.words[start:], *added], command.variables))
        for line in _inner_lines(command.words):
            inner = shell.read(line.text) if line.form == "literal" else Script(is_opaque=True)
            whole.commands += inner.commands
            whole.writes += inner.writes
            whole.is_opaque |= inner.is_opaque
    return whole


def _split(pattern: Pattern) -> tuple[list[str], list[str]]:
    """The variables that a pattern begins with, and its words."""
    count = next((index for index, part in enumerate(pattern.parts) if not re.match(r"\w+=", part)), len(pattern.parts))
    return list(pattern.parts[:count]), list(pattern.parts[count:])


def allows(pattern: Pattern, command: Command, leads_out: Callable[[Word], bool]) -> bool:
    """Whether an allow rule covers the command. A lone `*` is any words, but no path outside the chat's folders."""
    variables, wanted = _split(pattern)
    if len(variables) != len(command.variables) or not command.words or command.words[0].form != "literal":
        return False
    if not all(
        word.form == "literal" and fits(name, word.text)
        for name, word in zip(variables, command.variables, strict=False)
    ):
        return False
    if wanted[1:] == ["*"] and runs_any_command(command.words):
        return False

    def is_named(part: str, word: Word) -> bool:
        if "*" not in part:
            return word.form == "literal" and part == word.text
        climbs = ".." in word.text.split("/") and ".." not in part
        is_path = part.startswith(("/", "~", "..")) or "=/" in part
        if word.form not in ("literal", "glob") or not fits(part, word.text):
            return False
        return (is_path and not climbs) or not leads_out(word)

    # These are the places in the pattern that the words so far can have reached.
    reached = {0}
    for word in command.words:
        reached = _past_stars(wanted, reached) - {len(wanted)}
        stays = {place for place in reached if wanted[place] == "*" and word.form != "unknown" and not leads_out(word)}
        reached = stays | {place + 1 for place in reached if wanted[place] != "*" and is_named(wanted[place], word)}
    return len(wanted) in _past_stars(wanted, reached)


def _past_stars(wanted: list[str], reached: set[int]) -> set[int]:
    """Adds the places after each lone `*`, which may stand for no word at all."""
    further = set(reached)
    for place, part in enumerate(wanted):
        if part == "*" and place in further:
            further.add(place + 1)
    return further


def _is_option(text: str) -> bool:
    return text.startswith("-") and len(text) > 1


def _may_be(part: str, word: Word, *, guesses: bool) -> bool:
    if fits(part, word.text) or (word.text and fits(part, os.path.normpath(word.path))):
        return True
    if not guesses or word.form == "literal":
        return False
    return word.form != "glob" or fnmatchcase(part, word.text)


def _has_option(option: str, words: list[Word], *, guesses: bool) -> bool:
    """Options count in any place, and `-rf` is also `-fr` and `-r -f`."""
    if any(_may_be(option, word, guesses=guesses) or word.text.startswith(f"{option}=") for word in words):
        return True
    letters = "".join(word.text for word in words if re.fullmatch(r"-[A-Za-z]+", word.text))
    return bool(re.fullmatch(r"-[A-Za-z]+", option)) and set(option) <= set(letters)


def _restricts(pattern: Pattern, command: Command, *, guesses: bool) -> bool:
    variables, wanted = _split(pattern)
    given = [*command.variables]
    if not command.words or not all(any(fits(name, word.text) for word in given) for name in variables):
        return False
    if not wanted:
        return True
    first, *arguments = command.words
    if guesses and first.form != "literal":
        return True
    if not fits(os.path.basename(wanted[0]).lower(), program_of(command.words)):
        return False
    rest = wanted if wanted[0] == "*" else wanted[1:]
    if not all(_has_option(part, arguments, guesses=guesses) for part in rest if _is_option(part)):
        return False
    operands = [part for part in rest if not _is_option(part)]
    reached = {0}
    may_be_value = False
    for word in arguments:
        reached = _past_stars(operands, reached)
        if guesses and word.form in ("output", "unknown") and reached:
            return True
        # An option is passed over, and so is the word after it, as in `git -C other push`.
        is_passed_over = may_be_value or _is_option(word.text)
        stays = {place for place in reached if is_passed_over or operands[place : place + 1] == ["*"]}
        unfinished = reached - {len(operands)}
        reached = stays | {place + 1 for place in unfinished if _may_be(operands[place], word, guesses=guesses)}
        may_be_value = _is_option(word.text) and "=" not in word.text
    return len(operands) in _past_stars(operands, reached)


def restricts(pattern: Pattern, command: Command) -> Literal["yes", "maybe", "no"]:
    """Whether a deny or ask rule covers the command. It is "maybe" if that depends on what the shell expands."""
    if _restricts(pattern, command, guesses=False):
        return "yes"
    return "maybe" if _restricts(pattern, command, guesses=True) else "no"
