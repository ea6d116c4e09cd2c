"""Rules as the person sees them, and the scope that a new rule gets."""

from __future__ import annotations

from typing import NamedTuple

from acpmux.chats.chat import Chat
from acpmux.chats.requests import inheritance
from acpmux.daemon.context import Context
from acpmux.machines import directory
from acpmux.machines.directory import AnyChat
from acpmux.store.rules import covers
from acpmux.wire import link
from acpmux.wire.methods.rules import SHARE, Rule, StoredRule


class Scope(NamedTuple):
    """Where a rule holds, as the fields of `StoredRule` say it. The default is everywhere."""

    project: str | None = None
    daemon_id: str | None = None
    chat: str | None = None

    @classmethod
    def of(cls, rule: StoredRule) -> Scope:
        return cls(rule.project, rule.daemon_id, rule.chat)


def project_of(chat: AnyChat) -> Scope:
    """A chat's project. One that is on this machine too is named by its folder here."""
    if isinstance(chat, Chat):
        return Scope(chat.record.project or chat.record.cwd)
    chat.machine.check_capability(SHARE.capability)
    far_root = chat.last_seen.get("project") or chat.last_seen["cwd"]
    root = chat.machine.record.projects.get(far_root)
    return Scope(root) if root else Scope(far_root, chat.machine.daemon_id)


def in_words(ctx: Context, scope: Scope) -> str:
    """Where a rule holds, in words that can follow its pattern."""
    if scope.chat:
        chat = ctx.directory.get(scope.chat)
        return (
            f"in the chat {link.address(directory.machine_of(chat), chat.name)}" if chat else "in a chat that is gone"
        )
    if scope.daemon_id:
        machine = ctx.services.fleet.with_id(scope.daemon_id)
        return f"in {scope.project} on {machine.name if machine else 'a machine that was removed'}"
    return f"in {scope.project}" if scope.project else "everywhere"


def shown(ctx: Context, rule: StoredRule, shared_by: str | None = None) -> Rule:
    scope = in_words(ctx, Scope.of(rule))
    return {
        "id": rule.id,
        "effect": rule.effect,
        "pattern": rule.pattern,
        "project": rule.project,
        "chat": rule.chat,
        "scope": f"{scope}, for the chats of {shared_by}" if shared_by else scope,
        "sharedBy": shared_by,
    }


def everything(ctx: Context) -> list[Rule]:
    """This machine's rules, and then the rules that dialing machines have shared.

    A rule of a removed chat is left out, unless another chat still inherits it.
    """
    elders = {elder for chat in ctx.roster.chats.values() for elder in chat.record.elders}
    elders.update(elder for chat in ctx.services.fleet.chats() for elder in chat.last_seen.get("elders", []))

    def counts(rule: StoredRule) -> bool:
        is_inherited = rule.effect != "allow" and rule.chat in elders
        return not rule.chat or rule.chat not in ctx.roster.tombstones or is_inherited

    rules = [shown(ctx, rule) for rule in ctx.host.rules.own() if counts(rule)]
    for daemon_id, share in ctx.host.rules.shares().items():
        dialer = ctx.services.fleet.dialers.get(daemon_id)
        rules += [shown(ctx, rule, dialer.name if dialer else "another machine") for rule in share.rules]
    return rules


def for_chat(ctx: Context, chat: AnyChat) -> list[Rule]:
    """The rules that this machine knows to hold for a chat."""
    if isinstance(chat, Chat):
        held = {(rule.id, rule.project) for rule in ctx.host.rules.for_chat(chat.record)}
        return [rule for rule in everything(ctx) if (rule["id"], rule["project"]) in held]
    here = project_of(chat)
    far = Scope(chat.last_seen.get("project"), chat.machine.daemon_id)

    elders = chat.last_seen.get("elders", [])
    inherited = {rule.id for rule in ctx.host.rules.own() if rule.effect != "allow" and rule.chat in elders}
    known = inheritance.known_elders(ctx.host.db, [*ctx.roster.chats.values(), *ctx.roster.away.values()])
    for chat_id in (*elders, chat.id):
        if chat_id in known:
            passed = inheritance.for_elsewhere(ctx.host.db, known[chat_id], with_own_project=chat_id != chat.id)
            inherited.update(rule.id for rule in passed)

    def holds(rule: StoredRule) -> bool:
        if not rule.project:
            return rule.chat in (None, chat.id)
        return any(rule.daemon_id == scope.daemon_id and covers(rule, str(scope.project)) for scope in (here, far))

    return [shown(ctx, rule) for rule in ctx.host.rules.own() if holds(rule) or rule.id in inherited]
