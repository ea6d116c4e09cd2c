"""The rules that are written in files, as the person sees them: a trusted `.acpmux.toml`, and an agent's settings."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from acpmux.agents import catalog
from acpmux.chats.chat import Chat
from acpmux.chats.projects import project_file, trust
from acpmux.chats.projects.project_file import ProjectRules
from acpmux.chats.requests.agent_start import OWN_SETTINGS
from acpmux.chats.requests.matching import claude_settings
from acpmux.daemon.context import Context
from acpmux.daemon.views import rule_views
from acpmux.daemon.views.rule_views import Scope
from acpmux.machines.directory import AnyChat
from acpmux.store.trust import TrustedFiles
from acpmux.wire.methods.rules import IN_FILE, LIST, Effect, Rule


def _shown(effect: Effect, pattern: str, project: str | None, scope: str) -> Rule:
    return {
        "id": IN_FILE,
        "effect": effect,
        "pattern": pattern,
        "project": project,
        "chat": None,
        "scope": scope,
        "sharedBy": None,
    }


def _of_project(rules: ProjectRules, project: str | None, where: str) -> list[Rule]:
    by_effect: dict[Effect, Sequence[str]] = {"allow": rules.allow, "ask": rules.ask, "deny": rules.deny}
    scope = f"{where}, from a trusted {project_file.NAME}"
    return [_shown(effect, pattern, project, scope) for effect, patterns in by_effect.items() for pattern in patterns]


def _of_settings(file: str, folders: Sequence[str], where: str) -> list[Rule]:
    rules = claude_settings.rules_in(Path(file), folders)
    return [_shown(rule.effect, rule.pattern.text, None, f"{where}, from {file}") for rule in rules]


async def _of_agents(ctx: Context, folder: str) -> list[Rule]:
    """The rules in the agents' settings that a chat would find if the caller started it in a folder."""
    env = await ctx.host.listing_environment(await ctx.shell())
    titles: dict[str, str] = {}
    for spec in catalog.specs(ctx.host.config.last_good()).values():
        if spec.own_rules_file:
            titles.setdefault(os.path.join(folder, catalog.expanded(spec.own_rules_file, env)), spec.title)
    return [rule for file, title in titles.items() for rule in _of_settings(file, [folder], f"in {title} chats")]


async def everything(ctx: Context) -> list[Rule]:
    """The rules of every trusted content, and of the agents' settings on this machine."""
    rules: list[Rule] = []
    for file in TrustedFiles(ctx.host.db).all():
        where = rule_views.in_words(ctx, Scope(file.project, file.daemon_id))
        listed = _of_project(trust.rules_in(file), file.project, where)
        if not file.daemon_id and not trust.is_current(file):
            for rule in listed:
                if rule["effect"] == "allow":
                    rule["scope"] += ", only where that is unchanged"
        rules += [rule for rule in listed if rule not in rules]
    return rules + await _of_agents(ctx, str(ctx.host.home.state))


async def for_folder(ctx: Context, folder: str) -> list[Rule]:
    """The rules that a chat would have from files if the person started it in a folder now."""
    file = trust.standing(ctx.host, folder)
    return _of_project(file.settings.rules, file.project, f"in {file.project}") + await _of_agents(ctx, folder)


def for_own_chat(chat: Chat) -> list[Rule]:
    """The rules that a chat of this machine has from files."""
    record = chat.record
    rules = _of_project(trust.rules_for(chat.db, record), record.project, "in this chat")
    settings = chat.offer.data.get(OWN_SETTINGS)
    if settings:
        rules += _of_settings(settings, [record.cwd, *record.additional_directories], "in this chat")
    return rules


async def for_chat(chat: AnyChat) -> list[Rule]:
    """The rules that a chat has from files. Only its own machine can list those, and only while it answers."""
    if isinstance(chat, Chat):
        return for_own_chat(chat)
    if not chat.machine.link:
        return []
    listed = await chat.machine.ask(LIST, {"chat": chat.id})
    return [rule for rule in listed["rules"] if rule["id"] == IN_FILE]
