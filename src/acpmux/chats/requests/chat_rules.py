"""The rules that hold for a chat: those that the person added, on any machine, and those of its project's file."""

from __future__ import annotations

from acpmux.chats.projects import trust
from acpmux.chats.requests.matching.patterns import Effect, Rule, parse_pattern
from acpmux.store.chats import Record
from acpmux.store.database import Database
from acpmux.store.rules import RuleBook
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods.rules import IN_FILE, StoredRule

_PROJECT_FILE = "from .acpmux.toml"


def _source(rule: StoredRule, record: Record) -> str:
    if rule.id == IN_FILE:
        return f"{_PROJECT_FILE}, inherited"
    if rule.chat in record.elders:
        return f"{rule.id}, inherited"
    if rule.chat:
        return f"{rule.id}, for this chat"
    return f"{rule.id}, for this project" if rule.project else f"{rule.id}, everywhere"


def of(db: Database, record: Record) -> list[Rule]:
    """A chat's rules. The agent's own settings are not among them."""
    written: list[tuple[Effect, str, str]] = []
    written += [(rule.effect, rule.pattern, _source(rule, record)) for rule in RuleBook(db).for_chat(record)]
    in_file = trust.rules_for(db, record)
    written += [("allow", pattern, _PROJECT_FILE) for pattern in in_file.allow]
    written += [("ask", pattern, _PROJECT_FILE) for pattern in in_file.ask]
    written += [("deny", pattern, _PROJECT_FILE) for pattern in in_file.deny]
    rules = []
    for effect, text, source in written:
        try:
            rules.append(Rule(effect, parse_pattern(text), source))
        except AcpmuxError:
            # A newer acpmux shared a kind of pattern that this one cannot read. What it restricts must not go through.
            if effect != "allow":
                rules += [Rule("ask", parse_pattern(wide), f"in place of {text}") for wide in trust.EVERYTHING]
    return rules
