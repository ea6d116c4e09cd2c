"""Reads a shell line into the commands that it runs and the files that it redirects to, with tree-sitter's parser.

That parser is made for editors, so it forgives much and now and then differs from a shell. Only syntax that is known
to be read rightly passes without a doubt, and the text between the nodes is checked too.
"""

from __future__ import annotations

import itertools
import os
import re
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_LONGEST = 100_000
_GROUPS = ("program", "list", "pipeline", "subshell", "compound_statement", "negated_command")
_SUBSTITUTIONS = ("command_substitution", "process_substitution")
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_PUNCTUATION = (";", "&", "&&", "||", "|", "|&", "!", "(", ")", "{", "}", "$(", "`", "<(", ">(")
_RESERVED = ("{", "}", "!", "if", "then", "elif", "else", "fi", "while", "until", "do", "done", "esac")
_BLANK = re.compile(rb"([ \t\n]|(?<=[ \t])\\\n|\\\n(?=[ \t]))*")
_BLANK_IN_COMMAND = re.compile(rb"([ \t]|\\\n)*[ \t]([ \t]|\\\n)*")
_LONE_DASH = re.compile(rb"[ \t]+-[ \t]+")
_PLAIN_WORD = re.compile(r"""(\\[^\n]|[^\s\\'"`$;&|<>()])+""")
_BRACES = re.compile(r"\{.*(,|\.\.).*\}", re.DOTALL)
_PRINTED_HEREDOC = re.compile(
    r"""\$\(cat << ?(?P<quote>['"]?)(?P<marker>\w+)(?P=quote)\n(?P<body>.*)\n(?P=marker)\n[ \t]*\)""", re.DOTALL
)

Form = Literal["literal", "glob", "output", "unknown"]
_FORMS: tuple[Form, ...] = ("literal", "glob", "output", "unknown")


@dataclass(frozen=True)
class Word:
    """One word of a command, with its quotes taken off."""

    text: str
    form: Form = "literal"
    """A glob becomes names of files, "output" holds what a command prints, and "unknown" depends on a variable."""
    is_from_home: bool = False
    """The word begins with a `~` that the shell expands."""

    @property
    def path(self) -> str:
        return os.path.expanduser(self.text) if self.is_from_home else self.text


def _known_output(piece: Word) -> Word:
    """The text of a substitution in double quotes that only prints a here-document, as agents write commit messages."""
    found = _PRINTED_HEREDOC.fullmatch(piece.text) if piece.form == "output" else None
    if not found or found["marker"] in found["body"].split("\n"):
        return piece
    if not found["quote"] and re.search(r"[$`\\]", found["body"]):  # the shell expands these
        return piece
    return Word(found["body"].rstrip("\n"))


@dataclass
class Command:
    """A program with its arguments, and the variables that are set for it."""

    words: list[Word] = field(default_factory=list)
    variables: list[Word] = field(default_factory=list)
    """Each is NAME=VALUE."""
    has_input: bool = False
    """A pipe, a here-document or a file feeds the command."""
    is_condition: bool = False
    """The command runs in the line's own shell, and all later commands run only if it succeeds."""

    def __str__(self) -> str:
        return " ".join(word.text for word in (*self.variables, *self.words))


@dataclass
class Script:
    """All that a shell line does."""

    commands: list[Command] = field(default_factory=list)
    writes: list[Word] = field(default_factory=list)
    reads: list[Word] = field(default_factory=list)
    doubt: str = ""
    """Why no rule can allow the line, as a clause."""
    is_opaque: bool = False
    """The line may run commands that `commands` lacks."""


@cache
def _bash() -> Language:
    # These are imported late, so that a daemon which judges no command does not load them.
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def read(line: str) -> Script:
    """Reads a line. What is wrong with it is in the result, and is never raised."""
    from tree_sitter import Parser

    reader = _Reader(line.encode(errors="replace"))
    if len(line) > _LONGEST:
        reader.give_up("it is too long to read")
        return reader.script
    if re.search(r"[\x00-\x08\x0b-\x1f]", line):
        reader.give_up("it has a control character")
    root = Parser(_bash()).parse(reader.source).root_node
    if root.has_error or (reader.source[: root.start_byte] + reader.source[root.end_byte :]).strip():
        reader.give_up()
    try:
        reader.conditions = _conditions(root)
        reader.statement(root)
    except RecursionError:
        reader.give_up("it is nested too deeply to read")
    return reader.script


def _flattened(node: Node) -> list[Node]:
    """A chain's parts and operators in their written order, since the parser groups them wrongly around a redirect."""
    if node.type not in ("list", "pipeline", "redirected_statement"):
        return [node]
    return [part for child in node.children for part in _flattened(child)]


def _conditions(root: Node) -> set[int]:
    """Where each command begins that stands alone before an `&&`, in a line that only `&&` and pipes join."""
    if len(root.children) != 1:
        return set()
    parts = _flattened(root.children[0])
    kinds = [part.type for part in parts]
    if not set(kinds) <= {"command", "file_redirect", "&&", "|", "|&"}:
        return set()
    neighbours = zip(["&&", *kinds], parts, kinds[1:], strict=False)
    return {part.start_byte for before, part, after in neighbours if before == after == "&&"}


class _Reader:
    """Walks one syntax tree, and fills in `script`."""

    def __init__(self, source: bytes) -> None:
        self.source = source
        self.script = Script()
        self.conditions: set[int] = set()

    def doubt(self, why: str) -> None:
        self.script.doubt = self.script.doubt or why

    def give_up(self, why: str = "it cannot be read with certainty as a shell line") -> None:
        self.doubt(why)
        self.script.is_opaque = True

    def text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode(errors="replace")

    def gap(self, left: Node, right: Node) -> bytes:
        return self.source[left.end_byte : right.start_byte]

    def children(self, node: Node) -> list[Node]:
        """The node's children. The parser skips some text that a shell does not, such as an escaped space."""
        children = node.children
        for left, right in itertools.pairwise(children):
            if not _BLANK.fullmatch(self.gap(left, right)) and not self.has_lost_dash(node, left, right):
                self.give_up()
        return children

    def has_lost_dash(self, parent: Node, left: Node, right: Node) -> bool:
        """Whether the parser dropped a command's last word before a redirect, as it does in `python - <<EOF`."""
        if parent.type != "redirected_statement" or left.type in _REDIRECTS or right.type not in _REDIRECTS:
            return False
        while left.type in ("list", "pipeline"):
            left = left.children[-1]
        return left.type == "command" and bool(_LONE_DASH.fullmatch(self.gap(left, right)))

    def statement(self, node: Node) -> None:
        if node.type == "command":
            self.command(node)
        elif node.type == "redirected_statement":
            self.redirected(node)
        elif node.type in _REDIRECTS:
            self.redirect(node, None)
        elif node.type in (*_GROUPS, *_SUBSTITUTIONS):
            self.group(node)
        elif node.type != "comment":
            self.unsupported(node)
        elif not re.search(rb"(^|[^\\][ \t\n]|^[ \t\n])\Z", self.source[: node.start_byte][-3:]):
            self.give_up()  # to a shell, a `#` in the middle of a word begins no comment

    def group(self, node: Node) -> None:
        text = self.text(node)
        # A shell takes backslashes out from between backticks, and only then reads what is left.
        if text.startswith("`") and ("\\" in text or text.count("`") != 2):
            self.give_up()
        is_piped = False
        for child in self.children(node):
            is_piped = is_piped or child.type in ("|", "|&")
            if child.is_named:
                first = len(self.script.commands)
                self.statement(child)
                for command in self.script.commands[first:]:
                    command.has_input |= is_piped
            elif child.type not in _PUNCTUATION:
                self.doubt(f"it uses `{child.type}`, which no rule can name")
            elif child.type in ("{", "!") and not self.source[child.end_byte : child.end_byte + 1].isspace():
                self.give_up()

    def unsupported(self, node: Node) -> None:
        """Doubts a loop, a function, an assignment or the like. The commands in it still count for deny rules."""
        if node.type in ("variable_assignment", "variable_assignments", "declaration_command", "unset_command"):
            self.doubt("it sets a variable")
        else:
            self.doubt(f"it has a {node.type.replace('_', ' ')}, which no rule can name")
        if not node.children and re.search(r"`|\$\(", self.text(node)) and node.type != "raw_string":
            self.give_up()
        for child in node.named_children:
            self.statement(child)

    def command(self, node: Node) -> None:
        command = Command(is_condition=node.start_byte in self.conditions)
        previous = None
        for child in self.children(node):
            is_redirect = child.type in _REDIRECTS
            gap = self.gap(previous, child) if previous else b" "
            if not _BLANK_IN_COMMAND.fullmatch(gap) and (gap or not is_redirect):
                self.give_up()
            previous = child
            if is_redirect:
                self.redirect(child, command)
            elif child.type == "variable_assignment":
                command.variables.append(self.assignment(child))
            else:
                command.words.append(self.word(child.children[0] if child.type == "command_name" else child))
        if command.words and command.words[0].text in _RESERVED:  # the parser took `time { ...; }` for two commands
            self.give_up()
        self.script.commands.append(command)

    def assignment(self, node: Node) -> Word:
        name, operator, *values = node.children
        if name.type != "variable_name":
            self.unsupported(name)
        value = self.word(values[0]) if values else Word("")
        if values and self.gap(operator, values[0]):
            self.give_up()
        return Word(self.text(name) + self.text(operator) + value.text, value.form)

    def redirected(self, node: Node) -> None:
        """The parser hangs a chain's last redirect on the whole chain, and takes later arguments for more targets."""
        owner = None
        previous = None
        for child in self.children(node):
            if child.type in _REDIRECTS:
                if previous and b"\n" in self.gap(previous, child).replace(b"\\\n", b""):
                    self.give_up()
                if owner and previous and self.has_lost_dash(node, previous, child):
                    owner.words.append(Word("-"))
                self.redirect(child, owner)
            else:
                self.statement(child)
                owner = self.script.commands[-1] if self.script.commands else None
            previous = child

    def redirect(self, node: Node, owner: Command | None) -> None:
        if owner and re.match(r"0?<", self.text(node)):
            owner.has_input = True
        if node.type == "heredoc_redirect":
            self.heredoc(node, owner)
            return
        children = self.children(node)
        if any(b"\n" in self.gap(*pair) for pair in itertools.pairwise(children)):
            self.give_up()
        if children[0].type == "file_descriptor" and not self.text(children[0]).isdigit():
            self.give_up()
        operator = next((child.type for child in children if not child.is_named), "")
        named = [child for child in children if child.is_named and child.type != "file_descriptor"]
        if any(not self.gap(*pair) for pair in itertools.pairwise(named)):
            self.give_up()
        words = [self.word(child) for child in named]
        if words and operator not in (">&-", "<&-"):
            self.note_target(operator, words.pop(0))
        if owner:
            owner.words += words
        elif words:
            self.give_up()

    def note_target(self, operator: str, target: Word) -> None:
        is_descriptor = operator in (">&", "<&") and re.fullmatch(r"[0-9]|-", target.text)
        if operator == "<":
            self.script.reads.append(target)
        elif operator != "<<<" and not is_descriptor:
            self.script.writes.append(target)

    def heredoc(self, node: Node, owner: Command | None) -> None:
        """The parser misses backticks in a here-document, and may end it on another line than a shell does."""
        marker = ""
        for child in node.named_children:
            if child.type == "heredoc_start":
                marker = self.text(child)
            elif child.type in _REDIRECTS:
                self.redirect(child, owner)
            elif child.type in (*_GROUPS, "command", "redirected_statement"):
                self.statement(child)
            elif child.type not in ("heredoc_body", "heredoc_end", "file_descriptor"):
                self.give_up()
        found = re.fullmatch(r"""(['"]?)(\w+)\1""", marker)
        first, *lines = self.text(node).split("\n")
        if not found or first.endswith("\\") or not lines or lines[-1] != found[2]:
            self.give_up()
            return
        body = lines[:-1]
        after = self.source[node.end_byte : node.end_byte + 1]
        if any(line.strip().startswith(found[2]) for line in body) or after not in (b"", b"\n"):
            self.give_up()
        expanded = "" if found[1] else "\n".join([*body, ""])
        if re.search(r"`|\$[([]|\$\{(?!\w+\})|\\\n", expanded):
            self.give_up("the shell expands its here-document")
        elif "$" in expanded:
            self.doubt("the shell expands its here-document")

    def word(self, node: Node) -> Word:
        nodes = node.children if node.type == "concatenation" else [node]
        if any(self.gap(*pair) for pair in itertools.pairwise(nodes)):
            self.give_up()
        pieces = [self.piece(piece) for piece in nodes]
        forms = [piece.form for piece in pieces]
        unquoted = "".join(self.text(piece) if piece.type in ("word", "number") else "_" for piece in nodes)
        # zsh turns =NAME into a program's path, and ~+ or ~- is a folder that only the shell knows.
        if _BRACES.search(unquoted) or re.match(r"=.|~[^/]", unquoted):
            self.doubt(f"the shell expands {self.text(node)}")
            forms.append("unknown")
        text = "".join(piece.text for piece in pieces)
        if "glob" in forms and re.search(r"""['"\\].*[*?[]|[*?[].*['"\\]""", self.text(node)):
            quoted = [piece.text for piece in pieces if piece.form == "literal"]
            if "\\" in unquoted or re.search(r"[*?[]", "".join(quoted)):
                forms.append("unknown")
        return Word(text, max(forms, key=_FORMS.index), unquoted.startswith("~"))

    def piece(self, node: Node) -> Word:
        """Reads a part of a word that is quoted in one way."""
        text = self.text(node)
        if node.type in ("word", "number") and not node.children:
            if not _PLAIN_WORD.fullmatch(text):
                self.give_up()
            is_glob = re.search(r"[*?[]", re.sub(r"\\.", "", text))
            return Word(re.sub(r"\\(.)", r"\1", text), "glob" if is_glob else "literal")
        if node.type == "raw_string":
            return Word(text[1:-1])
        if node.type == "string":
            return self.string(node)
        if node.type in _SUBSTITUTIONS:
            self.group(node)
            return Word(text, "output")
        if text == "$?":
            return Word(text, "output")
        self.doubt(f"the shell expands {text}")
        self.unsupported(node)
        return Word(text, "unknown")

    def string(self, node: Node) -> Word:
        """Reads text in double quotes from the source, since the parser leaves out its line ends."""
        pieces = []
        position = node.start_byte + 1
        for child in node.named_children:
            if child.type != "string_content":
                pieces += [self.quoted_text(position, child.start_byte), _known_output(self.piece(child))]
                position = child.end_byte
        pieces.append(self.quoted_text(position, node.end_byte - 1))
        return Word("".join(piece.text for piece in pieces), max((piece.form for piece in pieces), key=_FORMS.index))

    def quoted_text(self, start: int, end: int) -> Word:
        text = self.source[start:end].decode(errors="replace")
        if re.search(r'[`"]|\$[^\s|)/]', re.sub(r"\\[^\n]", "_", text)):
            self.give_up()
        return Word(re.sub(r'\\([$`"\\])|\\\n', r"\1", text))
