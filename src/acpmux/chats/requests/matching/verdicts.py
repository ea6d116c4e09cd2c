"""Decides a request by the rules and the policy, and says why. This blocks, since it follows links and asks git.

Deny beats ask, and ask beats allow. Both hold under every policy, and `deny-all` beats every allow rule.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from acpmux.chats.requests.matching import commands, reading, shell
from acpmux.chats.requests.matching.actions import Action, host_in
from acpmux.chats.requests.matching.patterns import Effect, Kind, Pattern, Rule, fits
from acpmux.chats.requests.matching.places import DEVICES, UNKNOWN, Place
from acpmux.chats.requests.matching.shell import Command, Script, Word
from acpmux.wire.methods import tools
from acpmux.wire.results import Policy

_OWN_READING_TOOLS = [f"acpmux/{name}" for name, method in tools.TOOLS.items() if method in tools.READ_ONLY]
_WRITERS = ("rm", "rmdir", "unlink", "mv", "cp", "ln", "tee", "touch", "truncate", "chmod", "install")
_EVERY_COMMAND = Pattern("command", ("*",))


@dataclass(frozen=True)
class Verdict:
    """What happens to a request."""

    effect: Effect
    reason: str
    """One sentence for the person."""
    rules: tuple[Rule, ...] = ()
    """The rules that decided. There are none if the policy did, or if nothing allows the request."""
    is_restricted: bool = False
    """A deny or ask rule has a say, so no allow rule and no earlier "always" would help."""


_APPROVED = Verdict("allow", "The policy approve-all allows it.")


@dataclass
class Findings:
    """What allows each part of a request, and which parts nothing allows."""

    rules: list[Rule]
    problems: list[str]
    """Each is a clause that says why a part is asked."""
    commands: list[Command]
    """The commands that nothing allows. Each has one of `problems`."""


def _short(thing: object) -> str:
    text = " ".join(str(thing).split())
    return f"`{text}`" if len(text) <= 80 else f"`{text[:77]}...`"


def _names_tool(pattern: Pattern, action: Action) -> bool:
    """Agents differ in which characters of a name they turn into `_`, so all such characters count as the same."""

    def is_same(wanted: str, name: str) -> bool:
        return fits(re.sub(r"[^\w*]", "_", wanted), re.sub(r"\W", "_", name))

    return any(all(map(is_same, pattern.parts, names)) for names in action.tool_readings())


def _names_host(pattern: Pattern, host: str) -> bool:
    return fits(pattern.parts[0], host)


class Case:
    """One request, with the rules, the policy and the folders by which it is judged."""

    def __init__(self, rules: Sequence[Rule], action: Action, policy: Policy, folders: Sequence[str]) -> None:
        self.rules = rules
        self.action = action
        self.policy = policy
        self.folders = folders
        self.script = shell.read(action.command) if action.kind == "command" else Script()

    def place(self) -> Place:
        """A new view from where the request begins."""
        start = os.path.join(self.folders[0], self.action.folder).rstrip("/") or "/"
        return Place(self.folders, [start, *self.action.earlier_folders])

    def place_after(self, script: Script) -> Place:
        """A view from every folder that the shell may be in, during the script or after it."""
        place = self.place()
        if script.is_opaque and re.search(r"\b(cd|pushd|popd)\b", self.action.command):
            place.enter([])
        for command in script.commands:
            if commands.program_of(command.words) in ("cd", "pushd", "popd"):
                place.enter(command.words[1:])
        return place

    def _edited_paths(self) -> list[str]:
        return [os.path.join(self.folders[0], os.path.expanduser(path)) for path in self.action.paths]

    def restrictions(self) -> Iterator[tuple[Rule, str, bool]]:
        """Each deny or ask rule that has a say, with what it matches and whether it surely does."""
        rules = [rule for rule in self.rules if rule.effect != "allow"]
        script = commands.unwrapped(self.script) if rules else Script()
        place = self.place_after(script)
        for rule in rules:
            for subject, is_sure in self._matched(rule.pattern, script, place):
                yield rule, subject, is_sure

    def _matched(self, pattern: Pattern, script: Script, place: Place) -> Iterator[tuple[str, bool]]:
        action = self.action
        if action.kind == pattern.kind and action.is_vague:
            yield "a request that does not say all that it does", pattern == _EVERY_COMMAND
        if script.is_opaque and pattern.kind in ("command", "edit"):
            yield "a line that may hide other commands", pattern == _EVERY_COMMAND
        if pattern.kind == "command":
            for command in script.commands:
                answer = commands.restricts(pattern, command)
                if answer != "no":
                    yield _short(command), answer == "yes"
        elif pattern.kind == "edit":
            yield from self._matched_edits(pattern, script, place)
        elif pattern.kind == "mcp" and action.tool and _names_tool(pattern, action):
            yield f"the tool {_short(action.tool)}", True
        elif pattern.kind == "host":
            named = [host_in(word.text) for command in script.commands for word in command.words]
            for host in (action.host, *named):
                if host and _names_host(pattern, host):
                    yield f"the host {_short(host)}", True

    def _matched_edits(self, pattern: Pattern, script: Script, place: Place) -> Iterator[tuple[str, bool]]:
        for path in self._edited_paths():
            if place.restricts_edit(pattern, path):
                yield f"the edit of {_short(path)}", True
        arguments = []
        for command in script.commands:
            program = commands.program_of(command.words)
            in_place = program in ("sed", "perl") and any(re.match(r"-\w*i|--in", word.text) for word in command.words)
            if program in _WRITERS or in_place:
                arguments += [word for word in command.words[1:] if not word.text.startswith("-")]
        for word in (*script.writes, *arguments):
            paths = place.paths(word)
            if word.text not in DEVICES and (paths is None or any(place.restricts_edit(pattern, p) for p in paths)):
                yield f"a write to {_short(word.text)}", paths is not None and word in script.writes

    def _allowing(self, kind: Kind) -> list[Rule]:
        return [rule for rule in self.rules if rule.effect == "allow" and rule.pattern.kind == kind]

    def findings(self) -> Findings:
        """Looks for a rule or a policy that allows each part of the request."""
        found = Findings([], [], [])
        action = self.action
        allows_reads = self.policy != "ask"
        if action.is_vague:
            found.problems.append("the request does not say all that it does")
        elif action.kind == "command":
            self._check_script(found)
        elif action.kind == "edit":
            for path in self._edited_paths():
                self._check_edit(found, self.place(), path)
        elif action.kind == "mcp":
            if not (allows_reads and any(f"{s}/{t}" in _OWN_READING_TOOLS for s, t in action.tool_readings())):
                matching = [rule for rule in self._allowing("mcp") if _names_tool(rule.pattern, action)]
                self._note(found, matching, f"the tool {_short(action.tool)}")
        elif action.kind == "host":
            matching = [rule for rule in self._allowing("host") if _names_host(rule.pattern, action.host)]
            self._note(found, matching, f"the host {_short(action.host)}")
        elif action.kind != "read" or not allows_reads:
            found.problems.append("no rule can name this kind of request")
        return found

    def _note(self, found: Findings, matching: list[Rule], subject: str) -> None:
        if matching:
            found.rules.append(matching[0])
        else:
            found.problems.append(f"no rule allows {subject}")

    def _check_edit(self, found: Findings, place: Place, path: str) -> None:
        if self.policy == "approve-edits" and place.is_plain_edit(path):
            return
        matching = [rule for rule in self._allowing("edit") if place.allows_edit(rule.pattern, path)]
        subject = f"writing {_short(os.path.normpath(path))}"
        if not place.holds(path):
            subject += ", which is outside the chat's folder"
        elif not matching and not place.is_plain_edit(path):
            subject += ", a file that runs code"
        self._note(found, matching, subject)

    def _check_script(self, found: Findings) -> None:
        script = self.script
        place = self.place()
        if script.doubt or not script.commands:
            found.problems.append(script.doubt or "it has no command")
            return
        start = place.current[0]
        if not place.holds(start):
            self._check_entering(found, Word(os.path.normpath(start)))
        visited = list(place.current)
        for command in map(commands.without_timer, script.commands):
            if command.words[:1] == [Word("cd")] and not command.variables:
                self._check_cd(found, place, command)
            else:
                self._check_command(found, place, command)
            visited += place.current
        place = Place(self.folders, visited)  # it is not known before which `cd` a redirect comes
        for word in script.reads:
            paths = place.paths(word)
            if word.text != os.devnull and (paths is None or not all(map(place.holds, paths))):
                found.problems.append(f"it reads {_short(word.text)}, which may be outside the chat's folder")
        for word in script.writes:
            paths = place.paths(word) if word.form == "literal" else None
            if paths is None:
                found.problems.append(f"it is not known which file {_short(word.text)} is")
            elif word.text not in DEVICES:
                for path in paths:
                    self._check_edit(found, place, path)

    def _check_cd(self, found: Findings, place: Place, command: Command) -> None:
        targets = place.enter(command.words[1:])
        if targets is None:
            found.problems.append(f"it is not known where {_short(command)} leads")
        elif not all(map(place.holds, targets)):
            self._check_entering(found, command.words[1])
        if targets and command.is_condition and UNKNOWN not in place.current:
            place.current = list(dict.fromkeys(targets))

    def _check_entering(self, found: Findings, folder: Word) -> None:
        """A folder outside the chat's needs a rule that names it, as `cd /srv/app` does."""
        command = Command([Word("cd"), folder])
        matching = [rule for rule in self._allowing("command") if commands.allows(rule.pattern, command, _is_folder)]
        self._note(found, matching, f"{_short(command)}, which may leave the chat's folder")

    def _check_command(self, found: Findings, place: Place, command: Command) -> None:
        rules = self._allowing("command")
        matching = [rule for rule in rules if commands.allows(rule.pattern, command, place.leads_out)]
        if commands.program_of(command.words) in ("cd", "pushd", "popd", "builtin"):
            matching = []  # the later commands would be judged in the wrong folder
        folders = _git_folders(command, place)
        if not matching and folders:
            plain = Command([command.words[0], *command.words[3:]], command.variables, command.has_input)
            self._check_command(found, Place(self.folders, folders), plain)
            return
        if not matching and self.policy != "ask" and reading.only_reads(command, place):
            return
        subject = _short(command)
        if not matching:
            found.commands.append(command)
            outside = next((word for word in command.words[1:] if place.leads_out(word)), None)
            if command.variables:
                subject += ", which sets a variable"
            elif outside:
                verb = "may lead" if outside.form == "output" else "leads"
                subject += f", in which {_short(outside.text)} {verb} out of the chat's folder"
        self._note(found, matching, subject)


def _git_folders(command: Command, place: Place) -> list[str]:
    """Where `git -C DIR` may run, if that is inside the chat's folders. It then counts as `cd DIR && git`."""
    words = command.words
    if len(words) < 4 or words[:2] != [Word("git"), Word("-C")] or words[2].form != "literal":
        return []
    if words[3].text == "-C":  # each one is judged by a call of its own, so a long row would overflow the stack
        return []
    folders = [os.path.realpath(path) for path in place.paths(words[2]) or []]
    return folders if all(map(place.holds, folders)) else []


def _is_folder(word: Word) -> bool:
    return word.text != "cd"


def _restricted(case: Case) -> Verdict | None:
    """The verdict of the strictest deny or ask rule. If a deny rule only may match, the person is asked."""
    asked = None
    for rule, subject, is_sure in case.restrictions():
        if is_sure and rule.effect == "deny":
            return Verdict("deny", f"The rule {rule} matches {subject}.", (rule,), is_restricted=True)
        verb = "matches" if is_sure else "may match"
        asked = asked or Verdict("ask", f"The rule {rule} {verb} {subject}.", (rule,), is_restricted=True)
    return asked


def _decide(case: Case) -> Verdict:
    restricted = _restricted(case)
    if restricted:
        return restricted
    if case.policy == "approve-all":
        return _APPROVED
    found = case.findings()
    if found.problems:
        return Verdict("ask", f"It is asked because {found.problems[0]}.")
    rules = tuple(dict.fromkeys(found.rules))
    if len(rules) > 1:
        return Verdict("allow", f"The rules {' and '.join(map(str, rules))} allow it.", rules)
    if rules:
        return Verdict("allow", f"The rule {rules[0]} allows it.", rules)
    return Verdict("allow", f"The policy {case.policy} allows it.")


def judge(rules: Sequence[Rule], action: Action, policy: Policy, folders: Sequence[str]) -> Verdict:
    """Decides a request of a chat. `folders` are the chat's own folder, and then its additional ones."""
    if policy == "deny-all":
        return Verdict("deny", "The policy deny-all denies every request.")
    if policy == "approve-all" and all(rule.effect == "allow" for rule in rules):
        return _APPROVED
    try:
        return _decide(Case(rules, action, policy, folders))
    except (OSError, ValueError):  # such as a path with a null byte
        return Verdict("ask", "It is asked because it names a path that cannot be followed.", is_restricted=True)


def folders_after(action: Action, folders: Sequence[str]) -> list[str]:
    """The other folders that a shell may be left in by this command, for an agent whose `cd` lasts into later calls.

    Claude Code puts its shell back when it has left the chat's folders, so only those inside them count.
    """
    try:
        case = Case((), action, "ask", folders)
        place = case.place_after(commands.unwrapped(case.script))
        return [folder for folder in place.current[1:] if folder == UNKNOWN or place.holds(folder)]
    except (OSError, ValueError):
        return [UNKNOWN]
