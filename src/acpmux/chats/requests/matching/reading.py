"""The short list of commands that only read inside the chat's folders, which `approve-reads` allows. This blocks.

Each program has a list of the options that are known to be harmless. Any other may write, run a program, follow links
or take the names of files from a file, so it is asked.
"""

from __future__ import annotations

import os
import re

from acpmux import git_runner
from acpmux.chats.requests.matching.places import UNKNOWN, Place
from acpmux.chats.requests.matching.shell import Command

_SEARCH = (
    "--(color|include|exclude|exclude-dir|line-number|ignore-case|count|files-with-matches|fixed-strings|word-regexp"
    "|invert-match|only-matching|max-count|context|after-context|before-context)"
)
_OPTIONS = {
    "cat": "-[AbensTtv]+",
    "cut": "-[bcf][0-9,-]*|-d.?|-s",
    "grep": rf"-[ABCEFGHIabcehilmnoqrsvwx0-9]+|{_SEARCH}|--(recursive|extended-regexp)",
    "head": "-[cnqv0-9]+|--(lines|bytes)",
    "ls": "-[1AFRSacdhilnprstu]+|--(all|color|group-directories-first)",
    "nl": "-ba",
    "pwd": "-[LP]",
    "rg": rf"-[ABCFHINSTceghilmnoqstuvwx0-9]+|{_SEARCH}|--(files|glob|type|hidden|no-heading|no-ignore|smart-case)",
    "sort": "-[Vbfhnru]+|-k[0-9,nr]*",
    "tail": "-[cnqv0-9]+|--(lines|bytes)",
    "true": "",
    "wc": "-[Lclmw]+",
    "find": "-(i?name|i?path|type|maxdepth|mindepth|not|o|a|or|and|print0?|prune|empty|size|mtime|mmin|[0-9]+[kMG]?)",
}
_GIT_OPTIONS = (
    "-[0-9]+|-[MUn][0-9]*|-[bpsuvwz]+|-u(no|all)|--(short|branch|porcelain|untracked-files|ignored|cached|staged|stat"
    "|numstat|shortstat|name-only|name-status|patch|no-patch|unified|check|color|no-color|word-diff|diff-filter|oneline"
    "|graph|decorate|all|max-count|since|until|author|grep|reverse|follow|first-parent|no-merges|format|pretty|date"
    "|abbrev-ref|show-toplevel|others|exclude-standard|no-ext-diff|quiet|exit-code)"
)
_GIT_READS = ("status", "diff", "log", "show", "blame", "ls-files", "rev-parse")
_GIT_LISTS = r"branch( (-[arv]+|--(all|list|show-current)))*|stash list|worktree list"
_RUNS_PROGRAM = re.compile(
    r"core\.(fsmonitor|pager|alternaterefscommand)|pager\..*|diff\.external|diff\..*\.(command|textconv)"
    r"|filter\..*\.(clean|smudge|process)|gpg\.(.*\.)?program|hook\..*|extensions\.partialclone|remote\..*\.promisor"
)
_HARMLESS_VALUE = re.compile(r"true|false|git-lfs (clean -- %f|smudge -- %f|filter-process)")


def _has_only(options: str, arguments: list[str]) -> bool:
    for argument in arguments:
        name = argument.partition("=")[0] if argument.startswith("--") else argument
        if argument.startswith("-") and argument not in ("-", "--") and not re.fullmatch(options, name):
            return False
    return True


def _git_runs_nothing(folder: str) -> bool:
    """Whether the repository's own config and hooks run no program for a read. The person's global config is theirs."""
    # An agent can write the files of a bare repository with plain edits, so git must not take a folder for one.
    asking = ("-c", "safe.bareRepository=explicit", "rev-parse", "--git-path", "hooks/post-index-change")
    try:
        hook = git_runner.run(git_runner.READ_CONFIG, folder, *asking).stdout.removesuffix("\n")
        listed = git_runner.run(git_runner.READ_CONFIG, folder, "config", "-z", "--show-scope", "--list").stdout
    except (git_runner.GitError, OSError):
        return False
    fields = listed.split("\0")
    for scope, entry in zip(fields[::2], fields[1::2], strict=False):
        key, _, value = entry.partition("\n")
        if scope in ("local", "worktree") and _RUNS_PROGRAM.fullmatch(key):
            fetches = key.startswith(("extensions.", "remote."))
            if fetches or not _HARMLESS_VALUE.fullmatch(value):
                return False
    return not os.path.lexists(os.path.join(folder, hook))


def _git_only_reads(arguments: list[str], place: Place) -> bool:
    if arguments[:1] == ["--no-pager"]:
        arguments = arguments[1:]
    is_read = bool(arguments) and arguments[0] in _GIT_READS and _has_only(_GIT_OPTIONS, arguments)
    if not is_read and not re.fullmatch(_GIT_LISTS, " ".join(arguments)):
        return False
    return all(_git_runs_nothing(folder) for folder in place.current if os.path.isdir(folder))


def only_reads(command: Command, place: Place) -> bool:
    """Whether the command is on the list, with harmless options and no path that leads out of the chat's folders."""
    if command.variables or not command.words or command.words[0].form != "literal":
        return False
    first, *words = command.words
    program = first.text
    if program == "echo":
        return not any(word.form == "unknown" or (word.form == "glob" and place.leads_out(word)) for word in words)
    if UNKNOWN in place.current or not all(map(place.holds, place.current)):
        return False
    arguments = []
    for word in words:
        # A file's name can be an option, once a glob has put it among the arguments.
        names = place.expanded(word) if word.form in ("literal", "glob") else None
        if names is None or place.leads_out(word):
            return False
        arguments += names
    if program == "git":
        return _git_only_reads(arguments, place)
    if program == "sed":
        prints_lines = len(arguments) > 1 and arguments[0] == "-n" and re.fullmatch(r"\d+(,(\d+|\$))?p", arguments[1])
        return bool(prints_lines) and _has_only("", arguments[2:])
    return program in _OPTIONS and _has_only(_OPTIONS[program], arguments)
