"""The deny and ask rules that a chat passes on to its children and forks, so that starting one is no way around them.

A chat's record names its elders, and not their rules. So a rule that is added or removed later counts at once.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from acpmux.chats.chat import Chat
from acpmux.chats.projects import trust
from acpmux.store.chats import Record
from acpmux.store.database import Database
from acpmux.store.elders import Elder, Elders
from acpmux.store.rules import RuleBook, covers
from acpmux.store.trust import TrustedFiles
from acpmux.wire.methods.rules import IN_FILE, StoredRule


def passed_on(db: Database, elder: Record, heir: Record) -> Record:
    """The record of a new child or fork of `elder`, with what it inherits."""
    projects = dict.fromkeys([*elder.elder_projects, elder.project])
    return replace(
        heir,
        dialers=RuleBook(db).dialers_of(elder),
        elders=[*elder.elders, elder.id],
        elder_projects=[project for project in projects if project],
    )


def known_elders(db: Database, chats: Iterable[Chat]) -> dict[str, Elder]:
    """What these chats pass on, and also the removed ones that started a child on another machine, by their ids."""
    return Elders(db).all() | {chat.id: Elder.of(chat.record) for chat in chats}


def for_elsewhere(db: Database, record: Elder, *, with_own_project: bool) -> Iterator[StoredRule]:
    """A chat's inherited deny and ask rules, made into rules of that chat, for a machine that lacks their projects."""
    projects = list(record.elder_projects)
    if with_own_project and record.project:
        projects.append(record.project)
    for rule in RuleBook(db).own():
        is_of_project = not rule.daemon_id and any(covers(rule, project) for project in projects)
        if rule.effect != "allow" and (is_of_project or rule.chat in record.elders):
            yield replace(rule, project=None, chat=record.id)
    in_files = trust.restrictions(TrustedFiles(db).here(), projects)
    yield from (StoredRule(IN_FILE, "ask", pattern, chat=record.id) for pattern in in_files.ask)
    yield from (StoredRule(IN_FILE, "deny", pattern, chat=record.id) for pattern in in_files.deny)
