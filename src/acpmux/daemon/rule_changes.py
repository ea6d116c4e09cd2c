"""Adding and removing rules, and the rules that "Always allow" proposes, for a chat on any machine.

The machine that the person is at keeps every rule. The chat's own machine judges its requests.
"""

from __future__ import annotations

import asyncio
import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from acpmux.chats import settings
from acpmux.chats.chat import Chat
from acpmux.chats.requests import trials
from acpmux.chats.requests.matching.actions import read_action
from acpmux.chats.requests.matching.patterns import parse_pattern
from acpmux.chats.requests.matching.proposals import propose
from acpmux.daemon.context import Context
from acpmux.daemon.views import file_rules, rule_views
from acpmux.daemon.views.rule_views import Scope
from acpmux.machines.directory import AnyChat
from acpmux.machines.mirror import RemoteChat
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.methods import rules as methods
from acpmux.wire.methods.rules import IN_FILE, Draft, Effect, Rules, StoredRule


async def review_requests(ctx: Context) -> None:
    """Put the rules into effect in this machine's chats, which answers the open requests that they match."""
    for chat in list(ctx.roster.chats.values()):
        with suppress(AcpmuxError):  # the chat was removed meanwhile, or the disk is full and the request stays open
            await settings.review_requests(chat, ctx.host.config.last_good())


async def _spread(ctx: Context, verb: str, rules: list[StoredRule]) -> Rules:
    """Put a stored change into effect on every machine, and describe it."""
    shown = [rule_views.shown(ctx, rule) for rule in rules]
    _, behind = await asyncio.gather(review_requests(ctx), ctx.services.rule_sharer.share_all())
    lines = [f"{verb} the rule {rule['id']}: {rule['effect']} `{rule['pattern']}` {rule['scope']}." for rule in shown]
    for machine in behind:
        if machine.can(methods.SHARE.capability):
            lines.append(f"{machine.name} does not answer. Its chats keep their old rules until its link is back.")
        else:
            lines.append(f"{machine.name} is too old for rules. Run `acpmux machine update {machine.name}`.")
    return {"rules": shown, "advice": "\n".join(lines)}


async def add(ctx: Context, effect: Effect, patterns: Sequence[str], scope: Scope) -> Rules:
    """Add a rule for each pattern. One that is there already is kept, so the call can be repeated."""
    stored = {(rule.effect, rule.pattern, Scope.of(rule)): rule for rule in ctx.host.rules.own()}
    rules = []
    for text in dict.fromkeys(parse_pattern(pattern).text for pattern in patterns):
        new = StoredRule(os.urandom(4).hex(), effect, text, scope.project, scope.daemon_id, scope.chat)
        rules.append(stored.get((effect, text, scope), new))
    ctx.host.rules.put(rules)
    added = await _spread(ctx, "Added", rules)
    for rule in rules:
        pattern = parse_pattern(rule.pattern)
        if effect != "allow" and pattern.kind == "command" and "*" not in pattern.text:
            wider = shlex.quote(f"{pattern.text} *")
            added["advice"] += f"\nIt does not match that command with further arguments. The pattern {wider} does."
    return added


def _tidy(pattern: str) -> str:
    with suppress(AcpmuxError):
        return parse_pattern(pattern).text
    return pattern


async def remove(ctx: Context, reference: str) -> Rules:
    """Remove the rule with this id, or the only one with this pattern."""
    listed = [rule for rule in rule_views.everything(ctx) if rule["id"] != IN_FILE]
    pattern = _tidy(reference)
    found = [rule for rule in listed if rule["id"] == reference.strip().lower()]
    found = found or [rule for rule in listed if rule["pattern"] == pattern]
    if not found:
        if reference == IN_FILE or any(rule["pattern"] == pattern for rule in await file_rules.everything(ctx)):
            way_out = "Take it out of the file that `acpmux rule ls` names. An edited .acpmux.toml needs trust again."
            raise invalid(f"That rule is written in a file. {way_out}")
        raise AcpmuxError(
            "resource.not_found", f"No rule has the id or pattern {reference!r}. `acpmux rule ls` lists them."
        )
    own = [rule for rule in found if not rule["sharedBy"]]
    if not own:
        raise invalid(f"That rule came from {found[0]['sharedBy']}. Run `acpmux rule rm {found[0]['id']}` there.")
    if len(own) > 1:
        which = ", ".join(f"{rule['id']} ({rule['effect']} {rule['scope']})" for rule in own)
        raise invalid(f"Several rules have that pattern. Give the id of one: {which}")
    rules = [rule for rule in ctx.host.rules.own() if rule.id == own[0]["id"]]
    ctx.host.rules.remove(rules)
    return await _spread(ctx, "Removed", rules)


class Offer(NamedTuple):
    """The rules that would allow an open request from now on."""

    request_id: str
    title: str
    patterns: list[str]
    scope: Scope


async def _believed(chat: RemoteChat, draft: Draft) -> list[str]:
    """The patterns that another machine proposes, if the request that it showed the person calls for each of them.

    Otherwise that machine could have `allow --always` add any rule here.
    """
    request = next((asked for asked in chat.pending() if asked["requestId"] == draft["requestId"]), None)
    if not request or "toolCall" not in request:
        return []
    action = read_action(request["toolCall"], chat.last_seen["agent"])
    fitting: set[str] = set()
    for policy in ("ask", "approve-edits"):  # under the second, a line may also write to a file
        fitting.update(await asyncio.to_thread(propose, action, [], policy, [chat.last_seen["cwd"]]))
    return draft["patterns"] if fitting.issuperset(draft["patterns"]) else []


async def offer(ctx: Context, chat: AnyChat, request_id: str | None) -> Offer:
    """Work out what "Always allow" would add for a request."""
    if isinstance(chat, Chat):
        draft = await trials.draft(ctx.host, chat, request_id, None)
        patterns = draft["patterns"]
    else:
        draft = await chat.machine.ask(methods.DRAFT, {"sessionId": chat.id, "requestId": request_id})
        patterns = await _believed(chat, draft)
    # A project's rules do not count for a chat that someone began on the other machine itself.
    scope = rule_views.project_of(chat) if draft["isCallers"] else Scope(chat=chat.id)
    return Offer(draft["requestId"], draft["title"], patterns, scope)
